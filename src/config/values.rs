//! Times and targets, as people write them.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};

use crate::slo::check_target;
use crate::text::bounded;

/// A time with its unit: `1.5s`, `1500 ms`, `1h 30m`.
pub(super) struct Time(pub(super) Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "a time with a unit, such as \"1.5s\"";
        deserializer
            .deserialize_any(Scalar(expected, time))
            .map(Self)
    }
}

fn time(given: &str) -> Result<Duration, String> {
    let text = given.trim();
    let shown = bounded(text);
    if text.parse::<f64>().is_ok() {
        return Err(format!(
            "{shown} has no unit: write \"{shown}ms\" or \"{shown}s\""
        ));
    }
    let mut units = text.split(|c: char| !c.is_alphabetic());
    if units.any(|unit| unit == "M") {
        return Err(format!(
            "{shown:?} could be minutes or months: write `m` or `d`"
        ));
    }
    let text = with_decimal_point(text)?.to_lowercase().replace('μ', "µ");
    humantime::parse_duration(&text.replace('\u{a0}', " ")).map_err(|_| {
        format!("{shown:?} is not a time: write a number and one of us, ms, s, m, h or d")
    })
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
    // No target is in the thousands, so a comma can only be a decimal one.
    let text = given.trim().replace(',', ".");
    // Shifting the exponent, where dividing would round, makes 99.9% the same number as 0.999.
    let number = match text.strip_suffix('%') {
        Some(percent) => format!("{}e-2", percent.trim_end()).parse(),
        None => text.parse(),
    };
    let shown = bounded(given);
    let number = number.map_err(|_| format!("{shown:?} is not a target: write \"99%\" or 0.99"))?;
    check_target(number).map_err(|error| error.to_string())
}

/// Reads `1,5` as `1.5`, and refuses `1,500`, which half the world reads another way.
fn with_decimal_point(text: &str) -> Result<String, String> {
    let digits_after = |part: &str| part.bytes().take_while(u8::is_ascii_digit).count();
    if text.split(',').skip(1).any(|part| digits_after(part) == 3) {
        let shown = bounded(text);
        return Err(format!(
            "the comma in {shown:?} is ambiguous: leave it out, or use a point"
        ));
    }
    Ok(text.replace(',', "."))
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
