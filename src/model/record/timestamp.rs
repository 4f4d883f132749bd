//! `started_at`, as RFC 3339 text.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use crate::support::keyword::Parsed;
use crate::support::text::bounded;

/// The first second of the year 10000, which the format cannot hold.
const END: u64 = 253_402_300_800;

pub(super) struct Timestamp(pub(super) SystemTime);

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(since) if since.as_secs() < END => {
                serializer.collect_str(&humantime::format_rfc3339_millis(self.0))
            }
            _ => Err(ser::Error::custom(
                "`started_at` is outside the years 1970 to 9999",
            )),
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Parsed::new("a time such as \"2026-01-05T09:30:00.125Z\""))
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text.trim()).map(Self).ok_or_else(|| {
            let shown = bounded(text);
            format!("`started_at` is {shown:?}, not a time such as \"2026-01-05T09:30:00.125Z\"")
        })
    }
}

/// `humantime` reads only UTC, so an offset is taken off first.
fn parse(text: &str) -> Option<SystemTime> {
    let (local, zone) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
    let (sign, offset) = zone.split_at_checked(1)?;
    if !matches!(sign, "+" | "-") {
        return humantime::parse_rfc3339_weak(text).ok();
    }
    let (hours, minutes) = offset.split_once(':')?;
    let minutes =
        u64::from(hours.parse::<u8>().ok()?) * 60 + u64::from(minutes.parse::<u8>().ok()?);
    let offset = Duration::from_secs(minutes * 60);
    let local = humantime::parse_rfc3339_weak(local).ok()?;
    match sign {
        "+" => local.checked_sub(offset),
        _ => local.checked_add(offset),
    }
}
