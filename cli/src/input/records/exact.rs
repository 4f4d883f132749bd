//! A line that the library can read as it stands. That is nearly every line of our own log, and
//! it is twice as fast as reading with allowances.

use std::fmt;

use goodput::{Grade, Record};
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::draft::Draft;
use super::fields::Field;
use super::signs::Sign;

/// `None` if the library refuses the line, or would pass over a key for the way it is spelled.
pub fn parse(line: &str) -> Option<Draft> {
    let mut deserializer = serde_json::Deserializer::from_str(line);
    let (record, seen) = deserializer.deserialize_map(RecordVisitor).ok()?;
    deserializer.end().ok()?;
    // An empty status can stand for no response, which the library does not know.
    if seen.status && record.status.is_none() {
        return None;
    }
    Draft::of(record, seen.verdict)
}

/// Keys that the record does not show to have been there.
#[derive(Default)]
struct Seen {
    verdict: Option<Grade>,
    status: bool,
}

struct RecordVisitor;

impl<'a> Visitor<'a> for RecordVisitor {
    type Value = (Record, Seen);

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a record")
    }

    fn visit_map<A: MapAccess<'a>>(self, entries: A) -> Result<Self::Value, A::Error> {
        let mut watched = Watched {
            entries,
            seen: Seen::default(),
        };
        let record = Record::deserialize(MapAccessDeserializer::new(&mut watched))?;
        Ok((record, watched.seen))
    }
}

/// Passes the entries on to the library, and looks at their keys on the way.
struct Watched<A> {
    entries: A,
    seen: Seen,
}

impl<'a, A: MapAccess<'a>> MapAccess<'a> for Watched<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        while let Some(key) = self.entries.next_key::<&str>()? {
            match Field::with_key(key) {
                Some(Field::Verdict) => self.seen.verdict = self.entries.next_value()?,
                // Ours lists objectives. In another program's log it is a flag.
                None if key == "failed" => drop(self.entries.next_value::<Vec<IgnoredAny>>()?),
                None if Field::named(key).is_some() => {
                    return Err(Error::custom("another spelling"));
                }
                field => {
                    self.seen.status |= matches!(field, Some(Field::Sign(Sign::Status)));
                    return seed.deserialize(StrDeserializer::new(key)).map(Some);
                }
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.entries.next_value_seed(seed)
    }
}
