//! Rolling windows over verdicts, in fixed memory. Times are microseconds of the monitor's age.

use std::time::Duration;

use crate::model::snapshot::WindowSnapshot;
use crate::support::micros::{self, DAY, Exact, HOUR, MINUTE};
use crate::{Grade, Slo};

/// The windows that every tier has, beside its SLO's own.
const STANDARD: [u64; 6] = [MINUTE, 5 * MINUTE, 30 * MINUTE, HOUR, 6 * HOUR, 3 * DAY];

/// A window forgets in steps of one part in this many.
const SLICES: u64 = 120;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sums {
    pub(super) good: u64,
    pub(super) miss: u64,
    pub(super) good_tokens: u64,
}

impl Sums {
    #[inline]
    pub(super) fn count(&mut self, grade: Option<Grade>) {
        self.good += u64::from(grade == Some(Grade::Good));
        self.miss += u64::from(grade == Some(Grade::Miss));
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.good += other.good;
        self.miss += other.miss;
        self.good_tokens = self.good_tokens.saturating_add(other.good_tokens);
    }

    /// The shares that were good and that missed, given at least `min_samples` and at least one.
    pub(super) fn shares(&self, min_samples: u64) -> Option<(f64, f64)> {
        let judged = self.good + self.miss;
        let share = |count| count as f64 / judged as f64;
        (judged >= min_samples.max(1)).then(|| (share(self.good), share(self.miss)))
    }

    /// Good requests and their tokens per second, over `span`.
    pub(super) fn goodput(&self, span: u64) -> (f64, f64) {
        if span == 0 {
            return (0.0, 0.0);
        }
        let rate = |count| count as f64 / micros::to_seconds(span);
        (rate(self.good), rate(self.good_tokens))
    }
}

/// A ring of slices. Each knows its number, so nothing needs rotating, and an idle window decays.
pub(super) struct Window {
    length: u64,
    /// When it began to count.
    born: u64,
    /// Empty until there is something to count.
    slices: Vec<(u64, Sums)>,
}

impl Window {
    pub(super) fn new(length: u64, born: u64) -> Self {
        let slices = Vec::new();
        Self {
            length,
            born,
            slices,
        }
    }

    /// The standard windows and the SLO's, shortest first. Those among the `old` ones carry on.
    pub(super) fn all(slo: &Slo, mut old: Vec<Self>, now: u64) -> Vec<Self> {
        let mut lengths = STANDARD.to_vec();
        lengths.push(micros::round(slo.window()));
        lengths.sort_unstable();
        lengths.dedup();
        let window = |length| match old.iter().position(|window| window.length == length) {
            Some(kept) => old.swap_remove(kept),
            None => Self::new(length, now),
        };
        lengths.into_iter().map(window).collect()
    }

    pub(super) fn shortest_slice(slo: &Slo) -> u64 {
        micros::round(slo.window()).min(MINUTE) / SLICES
    }

    fn slice_length(&self) -> u64 {
        self.length / SLICES
    }

    pub(super) fn add(&mut self, at: u64, sums: &Sums) {
        self.slices.resize(SLICES as usize, (0, Sums::default()));
        let number = at.max(self.born) / self.slice_length();
        let Some((held, slice)) = self.slices.get_mut((number % SLICES) as usize) else {
            return;
        };
        if *held < number {
            (*held, *slice) = (number, Sums::default());
        }
        // Counts that waited in a shard for longer than the whole window are too old for it.
        if *held == number {
            slice.add(sums);
        }
    }

    pub(super) fn figures(&self, slo: &Slo, now: u64) -> WindowSnapshot {
        let oldest = (now / self.slice_length() + 1).saturating_sub(SLICES);
        let mut sums = Sums::default();
        for (_, slice) in self.slices.iter().filter(|(number, _)| *number >= oldest) {
            sums.add(slice);
        }
        let shares = sums.shares(slo.min_samples());
        let (goodput_rps, goodput_tps) =
            sums.goodput(now.saturating_sub(self.born.max(oldest * self.slice_length())));
        WindowSnapshot {
            name: Exact(self.length).to_string(),
            length: Duration::from_micros(self.length),
            covered: (now.saturating_sub(self.born) as f64 / self.length as f64).min(1.0),
            good: sums.good,
            miss: sums.miss,
            attainment: shares.map(|(good, _)| good),
            burn_rate: shares.map(|(_, missed)| missed / slo.error_budget()),
            goodput_rps,
            goodput_tps,
        }
    }
}
