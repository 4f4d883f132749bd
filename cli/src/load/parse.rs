//! Readers of option values. clap puts the option's name in front of their messages.

use std::time::Duration;

use crate::shared::{parse_duration, parse_ratio};

/// Keeps every sum of times far from overflow.
const LONGEST_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// The most users, slots or open requests.
pub const MAX_COUNT: u32 = 1_000_000;

/// A time with its unit. A bare number is seconds, as other load tools have it.
pub fn positive_time(text: &str) -> Result<Duration, String> {
    let is_bare = text.parse::<f64>().is_ok();
    let time = parse_duration(&format!("{text}{}", if is_bare { "s" } else { "" }))?;
    if time > LONGEST_TIME {
        return Err("must be at most 30 days".into());
    }
    Ok(time)
}

/// The same, or zero.
pub fn time(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Ok(Duration::ZERO),
        _ => positive_time(text),
    }
}

pub fn positive(text: &str) -> Result<f64, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number.is_finite() && number > 0.0 => Ok(number),
        _ => Err(format!("`{text}` is not a number above zero")),
    }
}

pub fn count(text: &str) -> Result<u32, String> {
    match text.trim().parse() {
        Ok(count @ 1..=MAX_COUNT) => Ok(count),
        _ => Err(format!(
            "`{text}` is not a whole number from 1 to {MAX_COUNT}"
        )),
    }
}

/// `3x` or `3`.
pub fn factor(text: &str) -> Result<f64, String> {
    positive(text.trim_end_matches(['x', 'X']))
}

/// `5%` or `0.05`.
pub fn share(text: &str) -> Result<f64, String> {
    Some(parse_ratio(text)?)
        .filter(|&share| share <= 1.0)
        .ok_or_else(|| "must be at most 100%".into())
}

/// `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => Err("expected KEY=VALUE".into()),
    }
}
