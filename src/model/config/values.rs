//! Times and targets, as people write them.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

use super::table::Keys;
use crate::Growing;
use crate::model::slo::check_target;
use crate::parse;
use crate::support::keyword::Parsed;
use crate::support::text::{bounded, is_keyword};

/// A time with its unit: `1.5s`, `1500 ms`, `1h 30m`.
pub(super) struct Time(pub(super) Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TIME).map(Self)
    }
}

const TIME: Parsed<Duration, String> = Parsed("a time with a unit, such as \"1.5s\"", parse::time);

/// A time, a table that says how it grows, or `none`.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Fixed(Duration),
    Growing(Growing),
    None,
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LimitVisitor)
    }
}

struct LimitVisitor;

macro_rules! visit_as_time {
    ($($method:ident: $kind:ty),+) => {$(
        fn $method<E: de::Error>(self, value: $kind) -> Result<Limit, E> {
            TIME.$method(value).map(Limit::Fixed)
        }
    )+};
}

impl<'de> Visitor<'de> for LimitVisitor {
    type Value = Limit;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TIME.expecting(f)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Limit, E> {
        match is_keyword(text, "none") {
            true => Ok(Limit::None),
            false => TIME.visit_str(text).map(Limit::Fixed),
        }
    }

    visit_as_time!(visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Limit, M::Error> {
        let (mut base, mut max) = (None, None);
        let mut growing = Growing::new(Duration::ZERO, Duration::ZERO);
        let known = ["base", "per_1k_input", "per_output_token", "max"];
        let mut keys = Keys::new("a key of a growing limit", known);
        while let Some(key) = keys.next(&mut map)? {
            let Time(time) = map.next_value()?;
            match key {
                "base" => base = Some(time),
                "max" => max = Some(time),
                "per_1k_input" => growing.per_1k_input = time,
                _ => growing.per_output_token = time,
            }
        }
        let needs = |key| de::Error::custom(format_args!("a growing limit needs `{key}`"));
        growing.base = base.ok_or_else(|| needs("base"))?;
        growing.max = max.ok_or_else(|| needs("max"))?;
        Ok(Limit::Growing(growing))
    }
}

/// A share: `99.9%` or `0.999`.
pub(super) struct Target(pub(super) f64);

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "a target, such as \"99%\" or 0.99";
        deserializer
            .deserialize_any(Parsed(expected, target))
            .map(Self)
    }
}

fn target(given: &str) -> Result<f64, String> {
    let shown = bounded(given);
    let share = parse::share(given)
        .map_err(|_| format!("{shown:?} is not a target: write \"99%\" or 0.99"))?;
    check_target(share).map_err(|error| error.to_string())
}
