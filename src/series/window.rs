//! Rolling windows over verdicts, in bounded memory. Times are microseconds of the monitor's age.

use std::collections::VecDeque;
use std::time::Duration;

use super::Entry;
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
    pub(super) fn of(entry: &Entry) -> Self {
        Self {
            good: (entry.grade == Some(Grade::Good)).into(),
            miss: (entry.grade == Some(Grade::Miss)).into(),
            good_tokens: entry.good_tokens,
        }
    }

    /// Good requests and their tokens per second, over `span`.
    pub(super) fn goodput(&self, span: u64) -> (f64, f64) {
        if span == 0 {
            return (0.0, 0.0);
        }
        let rate = |count| count as f64 / micros::to_seconds(span);
        (rate(self.good), rate(self.good_tokens))
    }

    fn combined(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            good: combine(self.good, other.good),
            miss: combine(self.miss, other.miss),
            good_tokens: combine(self.good_tokens, other.good_tokens),
        }
    }
}

/// One running total, and what it was at moments in the past. A window holds the difference.
#[derive(Default)]
pub(super) struct Windows {
    total: Sums,
    /// When the next slice of any window begins. Until then a count touches only the total.
    next_slice: u64,
    windows: Vec<Window>,
}

struct Window {
    length: u64,
    /// When it began to count.
    born: u64,
    /// The number of each slice in which something was counted, and the total before that.
    starts: VecDeque<(u64, Sums)>,
}

impl Windows {
    /// The standard lengths and the SLO's own, shortest first.
    pub(super) fn lengths_of(slo: &Slo) -> Vec<u64> {
        let mut lengths = STANDARD.to_vec();
        lengths.push(micros::round(slo.window()));
        lengths.sort_unstable();
        lengths.dedup();
        lengths
    }

    /// A window whose length is among these carries on.
    pub(super) fn set_lengths(&mut self, lengths: impl IntoIterator<Item = u64>, now: u64) {
        let mut old = std::mem::take(&mut self.windows);
        let window = |length| match old.iter().position(|window| window.length == length) {
            Some(kept) => old.swap_remove(kept),
            None => Window {
                length,
                born: now,
                starts: VecDeque::new(),
            },
        };
        (self.windows, self.next_slice) = (lengths.into_iter().map(window).collect(), 0);
    }

    #[inline]
    pub(super) fn add(&mut self, at: u64, sums: Sums) {
        if at >= self.next_slice {
            let ends = self.windows.iter_mut().map(|it| it.enter(at, self.total));
            self.next_slice = ends.min().unwrap_or(0);
        }
        self.total = self.total.combined(sums, u64::wrapping_add);
    }

    pub(super) fn figures(&self, slo: &Slo, now: u64) -> impl Iterator<Item = WindowSnapshot> {
        let windows = self.windows.iter();
        windows.map(move |window| window.figures(self.total, slo, now))
    }
}

impl Window {
    fn slice_length(&self) -> u64 {
        self.length / SLICES
    }

    /// Notes the total if `at` is in a new slice, and gives the end of that slice.
    fn enter(&mut self, at: u64, total: Sums) -> u64 {
        let number = at.max(self.born) / self.slice_length();
        if self.starts.back().is_none_or(|&(last, _)| last < number) {
            let forgotten = self.starts.partition_point(|(it, _)| it + SLICES <= number);
            self.starts.drain(..forgotten);
            self.starts.push_back((number, total));
        }
        (number + 1).saturating_mul(self.slice_length())
    }

    fn figures(&self, total: Sums, slo: &Slo, now: u64) -> WindowSnapshot {
        let oldest = (now / self.slice_length() + 1).saturating_sub(SLICES);
        let start = self.starts.iter().find(|(number, _)| *number >= oldest);
        let sums = total.combined(start.map_or(total, |start| start.1), u64::wrapping_sub);
        let judged = sums.good + sums.miss;
        let share = |of| (judged >= slo.min_samples().max(1)).then(|| of as f64 / judged as f64);
        let (goodput_rps, goodput_tps) =
            sums.goodput(now.saturating_sub(self.born.max(oldest * self.slice_length())));
        WindowSnapshot {
            name: Exact(self.length).to_string(),
            length: Duration::from_micros(self.length),
            covered: (now.saturating_sub(self.born) as f64 / self.length as f64).min(1.0),
            good: sums.good,
            miss: sums.miss,
            attainment: share(sums.good),
            burn_rate: share(sums.miss).map(|missed| missed / slo.error_budget()),
            goodput_rps,
            goodput_tps,
        }
    }
}
