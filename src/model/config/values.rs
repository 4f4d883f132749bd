//! Times and targets, as people write them.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};

use crate::model::slo::check_target;
use crate::support::parse::{parse_share, parse_time};
use crate::support::text::bounded;

/// A time with its unit: `1.5s`, `1500 ms`, `1h 30m`.
pub(super) struct Time(pub(super) Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "a time with a unit, such as \"1.5s\"";
        deserializer
            .deserialize_any(Scalar(expected, parse_time))
            .map(Self)
    }
}

/// A share: `99.9%` or `0.999`.
pub(super) struct Target(pub(super) f64);

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "a target, such as \"99%\" or 0.99";
        deserializer
            .deserialize_any(Scalar(expected, target))
            .map(Self)
    }
}

fn target(given: &str) -> Result<f64, String> {
    let shown = bounded(given);
    let share = parse_share(given)
        .map_err(|_| format!("{shown:?} is not a target: write \"99%\" or 0.99"))?;
    check_target(share).map_err(|error| error.to_string())
}

/// Hands a string, or a number as text, to a parser.
struct Scalar<T>(&'static str, fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for Scalar<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        (self.1)(text).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}
