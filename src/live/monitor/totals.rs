//! One class's running totals, windows and percentiles.

use std::time::Duration;

use super::batch::Batch;
use super::latency::Latencies;
use super::recent::Recents;
use super::shard::Load;
use super::window::{Sums, Window};
use crate::model::snapshot::{ClassSnapshot, TierSnapshot};
use crate::series::{Entry, Store};
use crate::support::micros;
use crate::{Class, Config, Grade, Objective, Outcome, Recent, Slo};

/// The verdicts of one tier.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
    sums: Sums,
    excluded: u64,
    failed: [u64; Objective::ALL.len()],
}

pub(super) type Outcomes = [u64; Outcome::ALL.len()];

impl Tally {
    #[inline]
    pub(super) fn count(&mut self, entry: &Entry) {
        self.sums.count(entry.grade);
        self.excluded += u64::from(entry.grade == Some(Grade::Excluded));
        self.sums.good_tokens = self.sums.good_tokens.saturating_add(entry.good_tokens);
        for objective in entry.failed.iter() {
            self.failed[objective as usize] += 1;
        }
    }
}

fn add_each<const N: usize>(totals: &mut [u64; N], more: &[u64; N]) {
    for (total, more) in totals.iter_mut().zip(more) {
        *total += more;
    }
}

pub(super) struct ClassTotals {
    pub(super) name: String,
    /// As the latest config that had it said.
    class: Class,
    /// The monitor's age when the class first appeared.
    born: u64,
    /// In the order of the class's tiers.
    tiers: Vec<TierTotals>,
    outcomes: Outcomes,
    latencies: Latencies,
    recents: Recents,
}

struct TierTotals {
    key: usize,
    total: Tally,
    windows: Vec<Window>,
}

impl ClassTotals {
    /// Totals with no tiers, until they [adopt](Self::adopt) the class.
    pub(super) fn new(name: &str, class: &Class, config: &Config, now: u64) -> Self {
        Self {
            name: name.to_owned(),
            class: class.clone(),
            born: now,
            tiers: Vec::new(),
            outcomes: Outcomes::default(),
            latencies: Latencies::default(),
            recents: Recents::new(config, now),
        }
    }

    /// Takes on the class as a config has it, with its tiers' `keys`. What stays carries on.
    pub(super) fn adopt(&mut self, class: &Class, keys: &[usize], now: u64) {
        let mut old = std::mem::take(&mut self.tiers);
        for ((_, slo), &key) in class.tiers().zip(keys) {
            let kept = old
                .iter()
                .position(|tier| tier.key == key)
                .map(|at| old.swap_remove(at));
            let (total, windows) = kept
                .map(|tier| (tier.total, tier.windows))
                .unwrap_or_default();
            let windows = Window::all(slo, windows, now);
            self.tiers.push(TierTotals {
                key,
                total,
                windows,
            });
        }
        self.class = class.clone();
    }

    pub(super) fn add(&mut self, at: u64, batch: &Batch, store: &Store) {
        for (key, tally) in &batch.tiers {
            if let Some(tier) = self.tiers.iter_mut().find(|tier| tier.key == *key) {
                tier.add(at, tally);
            }
        }
        add_each(&mut self.outcomes, &batch.outcomes);
        self.latencies.add(at, &batch.samples, batch.shown);
        self.recents.add(at, &batch.events, store);
    }

    /// The recent figures of the class, or of one value of a label that has windows.
    pub(super) fn recent(
        &mut self,
        of: Option<(&str, &str)>,
        now: impl FnOnce() -> u64,
    ) -> Option<Recent> {
        self.recents.handle(of, self.class.slo(), now)
    }

    pub(super) fn refresh_recents(&mut self, now: u64) {
        self.recents.refresh(self.class.slo(), now);
    }

    /// The class's figures at `now`, but for the percentiles and labels, which no gauge needs.
    pub(super) fn figures(&self, load: Load, now: u64) -> ClassSnapshot {
        let mut tiers = (self.class.tiers().zip(&self.tiers))
            .map(|((name, slo), tier)| (name.to_owned(), tier.figures(slo, now)));
        let main = self.tiers.first().map(|main| main.total.sums);
        let (goodput_rps, goodput_tps) = main
            .unwrap_or_default()
            .goodput(now.saturating_sub(self.born));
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

    pub(super) fn add_details(&self, figures: &mut ClassSnapshot, now: u64) {
        (figures.latency, figures.recent_latency) = self.latencies.percentiles(now);
        figures.labels = self.recents.figures(self.class.slo(), now);
    }
}

impl TierTotals {
    fn add(&mut self, at: u64, tally: &Tally) {
        self.total.sums.add(&tally.sums);
        self.total.excluded += tally.excluded;
        add_each(&mut self.total.failed, &tally.failed);
        for window in &mut self.windows {
            window.add(at, &tally.sums);
        }
    }

    fn figures(&self, slo: &Slo, now: u64) -> TierSnapshot {
        let Tally {
            sums,
            excluded,
            failed,
        } = self.total;
        let windows = Vec::from_iter(self.windows.iter().map(|window| window.figures(slo, now)));
        let own_length = Duration::from_micros(micros::round(slo.window()));
        let own = windows.iter().find(|window| window.length == own_length);
        // A limit that a reload has taken away may have been missed before.
        let is_shown = |&(objective, misses): &(Objective, u64)| {
            misses > 0 || slo.objectives().any(|judged| judged == objective)
        };
        TierSnapshot {
            target: slo.target(),
            good: sums.good,
            miss: sums.miss,
            excluded,
            attainment: sums.shares(1).map(|(good, _)| good),
            failed: Objective::ALL
                .iter()
                .copied()
                .zip(failed)
                .filter(is_shown)
                .collect(),
            budget_remaining: own.and_then(|own| Some(1.0 - own.burn_rate? * own.covered)),
            windows,
            limits: slo.limits().collect(),
        }
    }
}
