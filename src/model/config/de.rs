//! Deserialising a [`Config`].
//!
//! Written by hand so that each check fails while its own key or value is being read, which is what
//! lets a format name the line, and so that a misspelt key gets a suggestion.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::values::{Target, Time};
use super::{Config, ConfigBuilder, check_max_models, check_models, check_prefix};
use crate::model::slo::{check_limit, check_window};
use crate::support::error::{Error, Kind};
use crate::support::text;
use crate::{Cancelled, Class, MissOn, Objective, Preset, Slo, SloBuilder};

const CONFIG_KEYS: &[&str] = &["default_class", "class", "prefix", "models", "max_models"];

/// The keys of a tier, beside one for each timed objective.
const TIER_KEYS: &[&str] = &[
    "preset",
    "completion_only",
    "target",
    "window",
    "min_samples",
    "cancelled",
    "miss_on",
];

/// The keys that only a class has.
const CLASS_KEYS: &[&str] = &["tier", "stages"];

fn tier_keys() -> impl Iterator<Item = &'static str> {
    let limits = Objective::TIMED.iter().map(|time| time.as_str());
    limits.chain(TIER_KEYS.iter().copied())
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Table(builder) = Table::<ConfigBuilder>::deserialize(deserializer)?;
        builder.build().map_err(de::Error::custom)
    }
}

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

impl FromTable for ConfigBuilder {
    fn read<'de, M: MapAccess<'de>>(mut map: M) -> Result<Self, M::Error> {
        let mut config = Config::builder();
        let mut keys = Keys::new("a top-level key", CONFIG_KEYS.iter().copied());
        while let Some(key) = keys.next(&mut map)? {
            config = match key {
                "default_class" => config.default_class(map.next_value::<String>()?),
                "prefix" => map.next_value_seed(checked(|prefix: String| {
                    check_prefix(&prefix).map(|()| config.prefix(prefix))
                }))?,
                "models" => map.next_value_seed(checked(|models: Vec<String>| {
                    check_models(&models).map(|()| config.models(models))
                }))?,
                "max_models" => map.next_value_seed(checked(|count: usize| {
                    check_max_models(count).map(|()| config.max_models(count))
                }))?,
                _ => {
                    let Table(Classes(classes)) = map.next_value()?;
                    let add =
                        |config: Self, (name, class): (String, Class)| config.class(name, class);
                    classes.into_iter().fold(config, add)
                }
            };
        }
        Ok(config)
    }
}

struct Classes(Vec<(String, Class)>);

impl FromTable for Classes {
    fn read<'de, M: MapAccess<'de>>(map: M) -> Result<Self, M::Error> {
        read_named(map, "class", |_, Table(class)| Ok(class)).map(Self)
    }
}

struct Tiers(Vec<(String, Slo)>);

impl FromTable for Tiers {
    fn read<'de, M: MapAccess<'de>>(map: M) -> Result<Self, M::Error> {
        let tier = |name: &str, Table(slo)| match name {
            crate::model::class::MAIN_TIER => Err(Kind::MainTier.into()),
            _ => Ok(slo),
        };
        read_named(map, "tier", tier).map(Self)
    }
}

struct Budgets(Vec<(String, Duration)>);

impl FromTable for Budgets {
    fn read<'de, M: MapAccess<'de>>(map: M) -> Result<Self, M::Error> {
        let budget = |name: &str, Time(budget)| match budget.as_micros() {
            0 => Err(Kind::ZeroBudget(name.to_owned()).into()),
            _ => Ok(budget),
        };
        read_named(map, "stage", budget).map(Self)
    }
}

/// Reads a table whose keys are the user's own names.
fn read_named<'de, M: MapAccess<'de>, V: Deserialize<'de>, T>(
    mut map: M,
    what: &'static str,
    check: impl Fn(&str, V) -> Result<T, Error>,
) -> Result<Vec<(String, T)>, M::Error> {
    let name = |name: String| text::check_name(what, &name).map(|()| name);
    let mut entries = Vec::new();
    while let Some(name) = map.next_key_seed(checked(name))? {
        let value = map.next_value_seed(checked(|value| check(&name, value)))?;
        entries.push((name, value));
    }
    Ok(entries)
}

impl FromTable for Class {
    fn read<'de, M: MapAccess<'de>>(mut map: M) -> Result<Self, M::Error> {
        let (mut fields, mut tiers, mut budgets) = (SloFields::default(), Vec::new(), Vec::new());
        let mut keys = Keys::new(
            "a key of a class",
            tier_keys().chain(CLASS_KEYS.iter().copied()),
        );
        while let Some(key) = keys.next(&mut map)? {
            match key {
                "tier" => Table(Tiers(tiers)) = map.next_value()?,
                "stages" => Table(Budgets(budgets)) = map.next_value()?,
                _ => fields.read(key, &mut map)?,
            }
        }
        let mut class = Class::new(fields.build().map_err(de::Error::custom)?);
        for (name, slo) in tiers {
            class = class.tier(name, slo);
        }
        for (name, budget) in budgets {
            class = class.stage(name, budget);
        }
        class.check().map_err(de::Error::custom)?;
        Ok(class)
    }
}

impl FromTable for Slo {
    fn read<'de, M: MapAccess<'de>>(mut map: M) -> Result<Self, M::Error> {
        let mut fields = SloFields::default();
        let mut keys = Keys::new("a key of a tier", tier_keys());
        while let Some(key) = keys.next(&mut map)? {
            fields.read(key, &mut map)?;
        }
        fields.build().map_err(de::Error::custom)
    }
}

/// An SLO's keys, held until the table ends because `preset` may come after what overrides it.
#[derive(Default)]
struct SloFields {
    preset: Option<Preset>,
    changes: Vec<Box<dyn FnOnce(SloBuilder) -> SloBuilder>>,
}

impl SloFields {
    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        match key {
            "preset" => self.preset = Some(map.next_value()?),
            "completion_only" => {
                if map.next_value()? {
                    self.change(SloBuilder::completion_only);
                }
            }
            "target" => {
                let Target(target) = map.next_value()?;
                self.change(move |slo| slo.target(target));
            }
            "window" => {
                let window = map.next_value_seed(checked(|Time(window)| check_window(window)))?;
                self.change(move |slo| slo.window(window));
            }
            "min_samples" => {
                let requests = map.next_value()?;
                self.change(move |slo| slo.min_samples(requests));
            }
            "cancelled" => {
                let cancelled: Cancelled = map.next_value()?;
                self.change(move |slo| slo.cancelled(cancelled));
            }
            "miss_on" => {
                let events: Vec<MissOn> = map.next_value()?;
                self.change(|slo| {
                    events
                        .into_iter()
                        .fold(slo.clear_miss_on(), SloBuilder::miss_on)
                });
            }
            limit => {
                let objective: Objective = limit.parse().map_err(de::Error::custom)?;
                let check = |Time(limit)| check_limit(objective, limit).map(|_| limit);
                let limit = map.next_value_seed(checked(check))?;
                self.change(move |slo| slo.limit(objective, limit));
            }
        }
        Ok(())
    }

    fn change(&mut self, change: impl FnOnce(SloBuilder) -> SloBuilder + 'static) {
        self.changes.push(Box::new(change));
    }

    fn build(self) -> Result<Slo, Error> {
        let start = self.preset.map_or_else(Slo::builder, Slo::preset);
        let changes = self.changes.into_iter();
        changes.fold(start, |slo, change| change(slo)).build()
    }
}

/// The fixed keys of one table, each allowed once.
struct Keys {
    what: &'static str,
    known: Vec<&'static str>,
    seen: BTreeSet<&'static str>,
}

impl Keys {
    fn new(what: &'static str, known: impl IntoIterator<Item = &'static str>) -> Self {
        let (known, seen) = (known.into_iter().collect(), BTreeSet::new());
        Self { what, known, seen }
    }

    /// The next key, as it is spelt in `known`.
    fn next<'de, M: MapAccess<'de>>(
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
fn checked<V, T, F: FnOnce(V) -> Result<T, Error>>(check: F) -> Checked<V, F> {
    Checked(check, PhantomData)
}

struct Checked<V, F>(F, PhantomData<V>);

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
