//! A snapshot, read from the store.

use std::sync::Arc;
use std::time::Duration;

use super::counters::{Counters, GOOD_TOKENS, LOG_DROPPED, OUTCOMES};
use super::window::Sums;
use super::{ClassStore, Store};
use crate::model::snapshot::{ClassSnapshot, Snapshot, TierSnapshot};
use crate::support::lock::lock;
use crate::support::micros;
use crate::{Config, Grade, Objective, Outcome, Slo};

/// One class's open requests.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    pub(crate) in_flight: u64,
    pub(crate) longest_silence: u64,
}

impl Store {
    /// What the gauges show at the monitor's age `now`, given the load of each class by its key.
    ///
    /// It has the classes in force, and any that a reload has removed but that has open requests.
    pub(crate) fn levels(&self, config: &Config, loads: &[Load], now: u64) -> Snapshot {
        let mut snapshot = Snapshot {
            uptime: Duration::from_micros(now),
            ..Snapshot::default()
        };
        for class in self.classes() {
            let load = loads.get(class.key).copied().unwrap_or_default();
            let is_used =
                || config.class(&class.name).is_some() && lock(&class.totals).has_requests();
            if load.in_flight > 0 || config.defines(&class.name) || is_used() {
                let mut tiers = lock(&class.totals).tiers(&class, now).into_iter();
                let figures = ClassSnapshot {
                    in_flight: load.in_flight,
                    longest_silence: Duration::from_micros(load.longest_silence),
                    main: tiers.next().map(|(_, main)| main).unwrap_or_default(),
                    tiers: tiers.collect(),
                    ..ClassSnapshot::default()
                };
                snapshot.classes.insert(class.name.to_string(), figures);
            }
        }
        snapshot
    }

    /// Adds the counts and percentiles to what [`Self::levels`] gave.
    pub(crate) fn complete(&self, snapshot: &mut Snapshot) {
        let now = micros::round(snapshot.uptime);
        let sets = lock(&self.catalog).sets.clone();
        let mut by_class = Vec::<Vec<u64>>::new();
        for set in sets {
            let sums = super::at_or_added(&mut by_class, set.class);
            for (place, count) in lock(&set.cells).counters.iter().enumerate() {
                let sum = super::at_or_added(sums, place);
                *sum = sum.saturating_add(*count);
            }
        }
        for class in self.classes() {
            let counts = by_class.get(class.key);
            let count = |place| counts.and_then(|it| it.get(place)).copied().unwrap_or(0);
            snapshot.log_dropped += count(LOG_DROPPED);
            if let Some(figures) = snapshot.classes.get_mut(&*class.name) {
                add_counts(figures, &class, count, now);
                lock(&class.totals).add_percentiles(figures, class.class.slo(), now);
            }
        }
    }

    /// Brings up to date what each [`Recent`](super::Recent) reads.
    pub(crate) fn refresh_recents(&self, now: u64) {
        for class in self.classes() {
            lock(&class.totals).refresh_recents(class.class.slo(), now);
        }
    }

    fn classes(&self) -> Vec<Arc<ClassStore>> {
        lock(&self.catalog).classes.clone()
    }
}

fn add_counts(
    figures: &mut ClassSnapshot,
    class: &ClassStore,
    count: impl Fn(usize) -> u64,
    now: u64,
) {
    let outcomes = Outcome::ALL.iter().copied().zip(OUTCOMES..);
    figures.outcomes = outcomes.map(|(it, place)| (it, count(place))).collect();
    for ((name, slo), &place) in class.class.tiers().zip(&class.counters.tiers) {
        let tier = figures.tiers.get_mut(name).unwrap_or(&mut figures.main);
        add_verdicts(tier, slo, place, &count);
    }
    let sums = Sums {
        good: figures.main.good,
        miss: figures.main.miss,
        good_tokens: count(GOOD_TOKENS),
    };
    let age = now.saturating_sub(lock(&class.totals).born);
    (figures.goodput_rps, figures.goodput_tps) = sums.goodput(age);
}

fn add_verdicts(tier: &mut TierSnapshot, slo: &Slo, place: usize, count: impl Fn(usize) -> u64) {
    let graded = |grade| count(Counters::of_grade(place, grade));
    (tier.good, tier.miss) = (graded(Grade::Good), graded(Grade::Miss));
    (tier.excluded, tier.unjudged) = (graded(Grade::Excluded), graded(Grade::Unjudged));
    let judged = tier.good + tier.miss;
    tier.attainment = (judged > 0).then(|| tier.good as f64 / judged as f64);
    for &objective in Objective::ALL {
        let misses = count(Counters::of_failure(place, objective));
        // A limit that a reload has taken away may have been missed before.
        if misses > 0 || slo.objectives().any(|judged| judged == objective) {
            tier.failed.insert(objective, misses);
        }
    }
}
