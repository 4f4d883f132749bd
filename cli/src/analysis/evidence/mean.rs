//! A mean with its standard error, and when two of them differ.

use statrs::statistics::Statistics;

use crate::render::format::{number, percent};

/// A difference counts from this share of the smaller value on, or for shares from this many points…
pub(super) const NOTABLE: f64 = 0.1;
/// …if it is also this many standard errors.
pub(super) const BEYOND_CHANCE: f64 = 3.5;
const STRETCHES: usize = 20;

pub(super) struct Mean {
    pub(super) value: f64,
    pub(super) error: f64,
}

impl Mean {
    pub(super) fn of(values: impl Iterator<Item = u64>) -> Option<Self> {
        let values: Vec<_> = values.map(|value| value as f64).collect();
        (values.len() > 1).then(|| Self {
            value: values.iter().mean(),
            error: (values.iter().variance() / values.len() as f64).sqrt(),
        })
    }

    /// Of values in order of time, where one event may touch many neighbours.
    pub(super) fn of_stretches(values: &[u64]) -> Option<Self> {
        let stretches = values.chunks_exact((values.len() / STRETCHES).max(1));
        let size = values.len() / stretches.len().max(1);
        let by_stretch = Self::of(stretches.map(|it| it.iter().sum()))?;
        let each = Self::of(values.iter().copied())?;
        let error = each.error.max(by_stretch.error / size as f64);
        Some(Self { error, ..each })
    }

    pub(super) fn differs_from(&self, other: &Self, notable: f64) -> bool {
        self.exceeds(other, notable, BEYOND_CHANCE) || other.exceeds(self, notable, BEYOND_CHANCE)
    }

    pub(super) fn exceeds(&self, other: &Self, notable: f64, errors: f64) -> bool {
        let distance = self.value - other.value;
        // The small term keeps a difference of just 10% from counting by an error of rounding.
        distance > notable + 1e-9 && distance > errors * self.error.hypot(other.error)
    }
}

pub(super) fn differing_amounts([now, before]: [Option<Mean>; 2], unit: &str) -> Option<String> {
    let (now, before) = (now?, before?);
    let differs = now.differs_from(&before, NOTABLE * now.value.min(before.value));
    let [now, before] = [now.value, before.value].map(number);
    differs.then(|| format!("{now} against {before} {unit}"))
}

pub(super) fn differing_shares([now, before]: [Option<Mean>; 2], what: &str) -> Option<String> {
    let (now, before) = (now?, before?);
    let differs = now.differs_from(&before, NOTABLE);
    let [now, before] = [now.value, before.value].map(percent);
    differs.then(|| format!("{now} against {before} {what}"))
}
