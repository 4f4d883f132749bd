//! Rolling windows over verdicts, in fixed memory. Times are microseconds of the monitor's age.

use std::time::Duration;

use crate::Slo;
use crate::model::snapshot::WindowSnapshot;
use crate::support::micros::{self, DAY, Exact, HOUR, MINUTE};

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
    slices: Box<[(u64, Sums)]>,
}

impl Window {
    /// The standard windows and the SLO's, shortest first.
    pub(super) fn all(slo: &Slo) -> Vec<Self> {
        let mut lengths = STANDARD.to_vec();
        lengths.push(micros::round(slo.window()));
        lengths.sort_unstable();
        lengths.dedup();
        let slices = || (0..SLICES).map(|_| (0, Sums::default())).collect();
        lengths
            .into_iter()
            .map(|length| Self {
                length,
                slices: slices(),
            })
            .collect()
    }

    fn slice_length(&self) -> u64 {
        self.length / SLICES
    }

    pub(super) fn add(&mut self, at: u64, sums: &Sums) {
        let number = at / self.slice_length();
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
        let (goodput_rps, goodput_tps) = sums.goodput(now - oldest * self.slice_length());
        WindowSnapshot {
            name: Exact(self.length).to_string(),
            length: Duration::from_micros(self.length),
            covered: (now as f64 / self.length as f64).min(1.0),
            good: sums.good,
            miss: sums.miss,
            attainment: shares.map(|(good, _)| good),
            burn_rate: shares.map(|(_, missed)| missed / slo.error_budget()),
            goodput_rps,
            goodput_tps,
        }
    }
}
