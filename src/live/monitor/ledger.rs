//! One class's running totals, and the batches in which shards hand them over.

use std::ops::DerefMut;
use std::time::Duration;

use super::latency::{Latencies, Sample};
use super::shard::Load;
use super::window::{Sums, Window};
use crate::model::objective::ObjectiveSet;
use crate::model::snapshot::{ClassSnapshot, TierSnapshot};
use crate::support::micros::{self, SECOND};
use crate::{Class, Error, Grade, Objective, Outcome, Record, Slo};

/// What one request adds to one tier's counts, at its end or when a miss becomes certain.
pub(crate) struct Entry {
    pub(crate) tier: usize,
    /// `None` if the request has been counted as a miss already.
    pub(crate) grade: Option<Grade>,
    pub(crate) failed: ObjectiveSet,
    pub(crate) good_tokens: u64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    sums: Sums,
    excluded: u64,
    failed: [u64; Objective::ALL.len()],
}

type Outcomes = [u64; Outcome::ALL.len()];

fn add_each<const N: usize>(totals: &mut [u64; N], more: &[u64; N]) {
    totals
        .iter_mut()
        .zip(more)
        .for_each(|(total, more)| *total += more);
}

/// A shard's counts for one class, all from one moment, that the ledger does not have yet.
pub(super) struct Pending {
    /// When the first was counted; `None` while there are none.
    since: Option<u64>,
    tiers: Box<[Tally]>,
    outcomes: Outcomes,
    samples: Vec<Sample>,
}

impl Pending {
    /// What counts as one moment: a slice of the shortest standard window.
    const MOMENT: u64 = SECOND / 2;
    const MAX_SAMPLES: usize = 128;

    pub(super) fn new(class: &Class) -> Self {
        Self {
            since: None,
            tiers: class.tiers().map(|_| Tally::default()).collect(),
            outcomes: Outcomes::default(),
            samples: Vec::new(),
        }
    }

    pub(super) fn tiers(&self) -> usize {
        self.tiers.len()
    }

    /// Makes ready for counts from `now`, handing over the batch if it is full or its moment is past.
    #[inline]
    pub(super) fn make_room<L>(&mut self, now: u64, ledger: impl FnOnce() -> Option<L>)
    where
        L: DerefMut<Target = Ledger>,
    {
        let is_current = self
            .since
            .is_some_and(|since| since / Self::MOMENT == now / Self::MOMENT);
        if !is_current || self.samples.len() == Self::MAX_SAMPLES {
            self.flush(ledger);
            self.since = Some(now);
        }
    }

    #[inline]
    pub(super) fn add_request(&mut self, record: &Record) {
        self.outcomes[record.outcome as usize] += 1;
        self.samples.push(Sample::of(record));
    }

    #[inline]
    pub(super) fn add(&mut self, entry: &Entry) {
        let Some(tally) = self.tiers.get_mut(entry.tier) else {
            return;
        };
        match entry.grade {
            Some(Grade::Good) => tally.sums.good += 1,
            Some(Grade::Miss) => tally.sums.miss += 1,
            Some(Grade::Excluded) => tally.excluded += 1,
            None => {}
        }
        tally.sums.good_tokens = tally.sums.good_tokens.saturating_add(entry.good_tokens);
        entry
            .failed
            .iter()
            .for_each(|objective| tally.failed[objective as usize] += 1);
    }

    pub(super) fn flush<L>(&mut self, ledger: impl FnOnce() -> Option<L>)
    where
        L: DerefMut<Target = Ledger>,
    {
        let Some(at) = self.since.take() else { return };
        let Some(mut ledger) = ledger() else { return };
        for (tier, tally) in ledger.tiers.iter_mut().zip(&mut self.tiers) {
            tier.add(at, &std::mem::take(tally));
        }
        add_each(&mut ledger.outcomes, &std::mem::take(&mut self.outcomes));
        ledger.latencies.add(at, &self.samples);
        self.samples.clear();
    }
}

pub(super) struct Ledger {
    tiers: Box<[TierLedger]>,
    outcomes: Outcomes,
    latencies: Latencies,
}

struct TierLedger {
    total: Tally,
    windows: Vec<Window>,
}

impl Ledger {
    pub(super) fn new(class: &Class) -> Result<Self, Error> {
        let tier = |(_, slo)| TierLedger {
            total: Tally::default(),
            windows: Window::all(slo),
        };
        Ok(Self {
            tiers: class.tiers().map(tier).collect(),
            outcomes: Outcomes::default(),
            latencies: Latencies::new()?,
        })
    }

    pub(super) fn latencies(&self) -> &Latencies {
        &self.latencies
    }

    /// The class's figures at `now`, but for its latencies.
    pub(super) fn figures(&self, class: &Class, load: Load, now: u64) -> ClassSnapshot {
        let mut tiers = (class.tiers().zip(&self.tiers))
            .map(|((name, slo), tier)| (name.to_owned(), tier.figures(slo, now)));
        let main_sums = self
            .tiers
            .first()
            .map(|main| main.total.sums)
            .unwrap_or_default();
        let (goodput_rps, goodput_tps) = main_sums.goodput(now);
        ClassSnapshot {
            in_flight: load.in_flight,
            longest_silence: Duration::from_micros(load.longest_silence),
            outcomes: Outcome::ALL.iter().copied().zip(self.outcomes).collect(),
            goodput_rps,
            goodput_tps,
            main: tiers.next().map(|(_, main)| main).unwrap_or_default(),
            tiers: tiers.collect(),
            ..ClassSnapshot::default()
        }
    }
}

impl TierLedger {
    fn add(&mut self, at: u64, tally: &Tally) {
        self.total.sums.add(&tally.sums);
        self.total.excluded += tally.excluded;
        add_each(&mut self.total.failed, &tally.failed);
        self.windows
            .iter_mut()
            .for_each(|window| window.add(at, &tally.sums));
    }

    fn figures(&self, slo: &Slo, now: u64) -> TierSnapshot {
        let Tally {
            sums,
            excluded,
            failed,
        } = self.total;
        let windows: Vec<_> = self
            .windows
            .iter()
            .map(|window| window.figures(slo, now))
            .collect();
        let own_length = Duration::from_micros(micros::round(slo.window()));
        let own = windows.iter().find(|window| window.length == own_length);
        TierSnapshot {
            target: slo.target(),
            good: sums.good,
            miss: sums.miss,
            excluded,
            attainment: sums.shares(1).map(|(good, _)| good),
            failed: slo
                .objectives()
                .map(|objective| (objective, failed[objective as usize]))
                .collect(),
            budget_remaining: own.and_then(|own| Some(1.0 - own.burn_rate? * own.covered)),
            windows,
            limits: slo.limits().collect(),
        }
    }
}
