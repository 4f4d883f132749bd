//! Readers of option values. clap puts the option's name in front of their messages.

use std::time::Duration;

/// Keeps every sum of times far from overflow.
const LONGEST_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// The most users, slots or open requests.
pub const MAX_COUNT: u32 = 1_000_000;

/// A time with its unit. A bare number is seconds.
pub fn time(text: &str) -> Result<Duration, String> {
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.filter(|&time| time <= LONGEST_TIME)
        .ok_or_else(|| "expected a time such as 500ms, 60s or 5m, of at most 30 days".into())
}

pub fn positive_time(text: &str) -> Result<Duration, String> {
    Some(time(text)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "must be longer than zero".into())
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
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse().map(|percent: f64| percent / 100.0),
        None => text.parse(),
    };
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| "expected a share from 0 to 1, such as 0.05 or 5%".into())
}

/// `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => Err("expected KEY=VALUE".into()),
    }
}
