//! Whole microseconds: the unit in which times are recorded, judged and shown.

use std::fmt;
use std::time::Duration;

pub(crate) const SECOND: u64 = 1_000_000;
pub(crate) const MINUTE: u64 = 60 * SECOND;
pub(crate) const HOUR: u64 = 60 * MINUTE;
pub(crate) const DAY: u64 = 24 * HOUR;

/// `duration` to the nearest microsecond.
#[inline]
pub(crate) fn round(duration: Duration) -> u64 {
    let fraction = u64::from((duration.subsec_nanos() + 500) / 1000);
    let whole = duration.as_secs().saturating_mul(SECOND);
    whole.saturating_add(fraction)
}

#[inline]
pub(crate) fn to_seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

pub(crate) fn to_millis(duration: Duration) -> f64 {
    round(duration) as f64 / 1e3
}

/// Shows a time exactly, in the largest unit that suits it: `18.391ms`, `1.5s`, `5m`, `28d`.
pub(crate) struct Exact(pub(crate) u64);

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = self.0;
        if micros < SECOND {
            return write!(f, "{}ms", micros as f64 / 1e3);
        }
        let units = [(DAY, 'd'), (HOUR, 'h'), (MINUTE, 'm')];
        match units.iter().find(|(unit, _)| micros.is_multiple_of(*unit)) {
            Some((unit, symbol)) => write!(f, "{}{symbol}", micros / unit),
            None => write!(f, "{}s", to_seconds(micros)),
        }
    }
}

/// Shows a time beside the limit that it is over: `1.182s > 1s`.
pub(crate) struct Over {
    pub(crate) measured: Duration,
    pub(crate) limit: Duration,
}

impl fmt::Display for Over {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (measured, limit) = (round(self.measured), round(self.limit));
        // Four digits are enough, unless they would hide the difference.
        let step = 10_u64.pow(measured.checked_ilog10().unwrap_or(0).saturating_sub(3));
        let short = measured.saturating_add(step / 2) / step * step;
        let shown = if short > limit { short } else { measured };
        write!(f, "{} > {}", Exact(shown), Exact(limit))
    }
}
