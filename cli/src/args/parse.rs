//! Readers of option values. clap puts the option's name in front of their messages.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use goodput::parse::{share as parse_share, time as parse_time};

use crate::analysis::Peak;

/// Keeps every sum of times far from overflow.
const LONGEST_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// The most users, slots or open requests.
pub const MAX_COUNT: u32 = 1_000_000;

/// A time above zero, such as `90s` or `1m30s`. A bare number is seconds, as in other tools.
pub fn period(text: &str) -> Result<Duration, String> {
    Some(seconds_or_time(text)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "must be more than zero".into())
}

/// A time within a run, which may be zero.
pub fn time(text: &str) -> Result<Duration, String> {
    Some(seconds_or_time(text)?)
        .filter(|&time| time <= LONGEST_TIME)
        .ok_or_else(|| "must be at most 30 days".into())
}

/// A time within a run, above zero.
pub fn positive_time(text: &str) -> Result<Duration, String> {
    period(text).and(time(text))
}

fn seconds_or_time(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<f64>() {
        Ok(_) => parse_time(&format!("{}s", text.trim())),
        Err(_) => parse_time(text),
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

/// `3x`, or a rate such as `200`.
pub fn peak(text: &str) -> Result<Peak, String> {
    match text.trim().strip_suffix(['x', 'X']) {
        Some(times) => positive(times).map(Peak::Times),
        None => positive(text).map(Peak::Rate),
    }
    .map_err(|_| "expected a multiple such as 3x, or requests a second such as 200".into())
}

/// `5%`, `0.05` or `150%`.
pub fn ratio(text: &str) -> Result<f64, String> {
    // A bare 5 is more likely meant as 5% than as 500%.
    parse_share(text)
        .ok()
        .filter(|&ratio| ratio < 1.0 || text.contains('%'))
        .filter(|ratio| ratio.is_finite() && *ratio >= 0.0)
        .ok_or_else(|| "write a percentage such as 5%, or a ratio below 1 such as 0.05".to_owned())
}

/// A ratio of at most 100%.
pub fn share(text: &str) -> Result<f64, String> {
    Some(ratio(text)?)
        .filter(|&share| share <= 1.0)
        .ok_or_else(|| "must be at most 100%".into())
}

/// A share that is neither nothing nor everything, such as a target.
pub fn proper_share(text: &str) -> Result<f64, String> {
    ratio(text)
        .ok()
        .filter(|&share| 0.0 < share && share < 1.0)
        .ok_or_else(|| "expected a share between 0% and 100%, such as 20% or 0.2".into())
}

pub fn price(text: &str) -> Result<f64, String> {
    text.trim()
        .trim_start_matches('$')
        .parse()
        .ok()
        .filter(|price: &f64| price.is_finite() && *price >= 0.0)
        .ok_or_else(|| "a price is a number of zero or more, such as 2.50".to_owned())
}

/// `HOST:PORT`, or a port of the loopback address.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text
        .trim_start_matches("localhost")
        .trim_start_matches(':')
        .parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .map_err(|_| "expected an address such as 127.0.0.1:8000, or a port")
}

/// `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => Err("expected KEY=VALUE".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_positive_and_a_bare_number_is_seconds() {
        assert_eq!(period("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(period("60"), Ok(Duration::from_secs(60)));
        assert!(period("5M").unwrap_err().contains("months"));
        assert!(period("0s").unwrap_err().contains("zero"));
    }
}
