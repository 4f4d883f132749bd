//! What is known about a run as a whole.

use std::fmt::{self, Display};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The fact that names the subcommand that made a run, and its value for one in virtual time.
pub const COMMAND: &str = "command";
pub const SIMULATION: &str = "goodput sim";

const MAX_FACTS: usize = 1000;
/// A merged fact takes no further values once it is this long.
const MAX_MERGED_BYTES: usize = 1000;

/// A run's seed, parameters, hardware and so on, in the order in which they were set.
///
/// They are stored beside the record log, in `LOG.meta.json`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts(Vec<(String, String)>);

impl Facts {
    pub fn set(&mut self, key: impl Display, value: impl Display) -> &mut Self {
        let (key, value) = (key.to_string(), value.to_string());
        match self.0.iter_mut().find(|(known, _)| *known == key) {
            Some((_, old)) => *old = value,
            None => self.0.push((key, value)),
        }
        self
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter()
            .find(|(known, _)| *known == key)
            .map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Adds another run's facts. Where the two differ, both values are kept while there is room.
    pub fn merge(&mut self, other: &Self) {
        for (key, value) in other.iter() {
            match self.get(key) {
                None if self.0.len() >= MAX_FACTS => continue,
                None => self.set(key, value),
                Some(old) if old.len() >= MAX_MERGED_BYTES => continue,
                Some(old) if old.split("; ").any(|old| old == value) || old == value => continue,
                Some(old) => self.set(key, format!("{old}; {value}")),
            };
        }
    }
}

impl Serialize for Facts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Facts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Facts {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object of facts")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, serde_json::Value>()? {
            if self.0.len() == MAX_FACTS {
                return Err(serde::de::Error::custom("more than 1,000 facts"));
            }
            match value.as_str() {
                Some(text) => self.set(key, text),
                None => self.set(key, value),
            };
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_facts_of_many_runs_stay_bounded() {
        let mut all = Facts::default();
        for run in 0..2 * MAX_FACTS {
            all.merge(Facts::default().set("date", run).set(run, "own"));
        }
        assert_eq!(all.iter().count(), MAX_FACTS);
        let dates = all.get("date").unwrap();
        assert!(dates.starts_with("0; 1; 2") && dates.len() < MAX_MERGED_BYTES + 10);
    }
}
