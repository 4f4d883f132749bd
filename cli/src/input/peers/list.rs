//! A list in another tool's result. Two bytes of JSON can make an entry, so its length is limited.

use std::fmt;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The most requests in a result, and the most gaps of one request.
pub const MAX_ENTRIES: usize = 1_000_000;
pub const TOO_MANY: &str = "there are more than the limit of 1,000,000 requests or gaps";

pub struct List<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = List<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut given: A) -> Result<List<T>, A::Error> {
        while let Some(entry) = given.next_element()? {
            if self.0.len() == MAX_ENTRIES {
                return Err(A::Error::custom(TOO_MANY));
            }
            self.0.push(entry);
        }
        Ok(self)
    }
}
