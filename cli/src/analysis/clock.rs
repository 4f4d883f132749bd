//! Moments of a run, as the clock on the wall had them.

use std::fmt;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

pub const SECOND: u64 = 1_000_000;
pub const DAY: u64 = 86_400 * SECOND;

/// Microseconds since 1970. It prints as RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WallTime(pub u64);

impl WallTime {
    fn timestamp(self) -> Timestamp {
        let micros = i64::try_from(self.0).unwrap_or(i64::MAX);
        Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX)
    }

    pub fn time_of_day(self) -> String {
        self.timestamp().strftime("%H:%M:%S").to_string()
    }
}

impl fmt::Display for WallTime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(formatter)
    }
}

impl Serialize for WallTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// How the moments of one run are shown to people.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub first_arrival: u64,
    pub last_end: u64,
    /// False for a benchmark that counts from its own beginning.
    pub is_wall: bool,
}

impl Clock {
    /// In UTC, with the date if the run has more than one.
    pub fn show(&self, at: u64) -> String {
        if !self.is_wall {
            return format!("{:.1} s", self.seconds_into_run(at));
        }
        let format = if self.first_arrival / DAY != self.last_end / DAY {
            "%Y-%m-%d %H:%M:%S"
        } else if self.last_end - self.first_arrival < 20 * SECOND {
            "%H:%M:%S%.3f"
        } else {
            "%H:%M:%S"
        };
        WallTime(at).timestamp().strftime(format).to_string()
    }

    /// What follows a time that [`show`](Self::show) gave.
    pub fn zone(&self) -> &'static str {
        if self.is_wall { "UTC" } else { "into the run" }
    }

    pub fn span(&self, from: u64, to: u64) -> Span {
        Span {
            from: self.is_wall.then_some(WallTime(from)),
            to: self.is_wall.then_some(WallTime(to)),
            from_s: self.seconds_into_run(from),
            to_s: self.seconds_into_run(to),
            micros: [from, to],
        }
    }

    fn seconds_into_run(&self, at: u64) -> f64 {
        at.saturating_sub(self.first_arrival) as f64 / 1e6
    }
}

/// A stretch of a run, by the clock and in seconds from its first arrival.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Span {
    pub from: Option<WallTime>,
    pub to: Option<WallTime>,
    pub from_s: f64,
    pub to_s: f64,
    #[serde(skip)]
    pub micros: [u64; 2],
}
