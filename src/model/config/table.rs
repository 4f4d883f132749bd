//! Reading tables so that each check fails while its own key or value is being read, which is what
//! lets a format name the line, and so that a misspelt key gets a suggestion.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};

use crate::support::error::{Error, Kind};
use crate::support::text;

/// Something that is written as a table.
pub(super) trait FromTable: Sized {
    fn read<'de, M: MapAccess<'de>>(map: M) -> Result<Self, M::Error>;
}

pub(super) struct Table<T>(pub(super) T);

impl<'de, T: FromTable> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TableVisitor<T>(PhantomData<T>);

        impl<'de, T: FromTable> Visitor<'de> for TableVisitor<T> {
            type Value = Table<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table")
            }

            fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Table<T>, M::Error> {
                T::read(map).map(Table)
            }
        }

        deserializer.deserialize_map(TableVisitor(PhantomData))
    }
}

/// Reads the next value: a table whose keys are the user's own names.
pub(super) fn next_named<'de, M: MapAccess<'de>, V: Deserialize<'de>, T>(
    map: &mut M,
    what: &'static str,
    check: impl Fn(&str, V) -> Result<T, Error>,
) -> Result<Vec<(String, T)>, M::Error> {
    map.next_value_seed(Named(what, &check))
}

struct Named<'a, V, T>(&'static str, &'a dyn Fn(&str, V) -> Result<T, Error>);

impl<'de, V: Deserialize<'de>, T> DeserializeSeed<'de> for Named<'_, V, T> {
    type Value = Vec<(String, T)>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, V: Deserialize<'de>, T> Visitor<'de> for Named<'_, V, T> {
    type Value = Vec<(String, T)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let Self(what, check) = self;
        let name = |name: String| text::check_name(what, &name).map(|()| name);
        let mut entries = Vec::new();
        while let Some(name) = map.next_key_seed(checked(name))? {
            let value = map.next_value_seed(checked(|value| check(&name, value)))?;
            entries.push((name, value));
        }
        Ok(entries)
    }
}

/// The fixed keys of one table, each allowed once.
pub(super) struct Keys {
    what: &'static str,
    known: Vec<&'static str>,
    seen: BTreeSet<&'static str>,
}

impl Keys {
    pub(super) fn new(what: &'static str, known: impl IntoIterator<Item = &'static str>) -> Self {
        let (known, seen) = (known.into_iter().collect(), BTreeSet::new());
        Self { what, known, seen }
    }

    /// The next key, as it is spelt in `known`.
    pub(super) fn next<'de, M: MapAccess<'de>>(
        &mut self,
        map: &mut M,
    ) -> Result<Option<&'static str>, M::Error> {
        map.next_key_seed(checked(|name: String| {
            let mut known = self.known.iter().copied();
            match known.find(|key| text::is_keyword(&name, key)) {
                Some(key) if self.seen.insert(key) => Ok(key),
                Some(_) => Err(Kind::Duplicate { what: "key", name }.into()),
                None => Err(text::unknown(self.what, &name, &self.known)),
            }
        }))
    }
}

/// Deserialises a `V` and checks it on the spot.
pub(super) fn checked<V, T, F: FnOnce(V) -> Result<T, Error>>(check: F) -> Checked<V, F> {
    Checked(check, PhantomData)
}

pub(super) struct Checked<V, F>(F, PhantomData<V>);

impl<'de, V, T, F> DeserializeSeed<'de> for Checked<V, F>
where
    V: Deserialize<'de>,
    F: FnOnce(V) -> Result<T, Error>,
{
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        (self.0)(V::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
