//! A snapshot, read from the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::counters::{Counters, GOOD_TOKENS, LOG_DROPPED, OUTCOMES};
use super::label_set::Cells;
use super::window::Sums;
use super::{ClassStore, Store, at_or_added};
use crate::metric::label;
use crate::model::snapshot::{ClassSnapshot, ModelSnapshot, Percentiles, Snapshot, TierSnapshot};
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
        let mut by_class = Vec::<BTreeMap<&str, Cells>>::new();
        for set in &sets {
            let model = set.value(label::MODEL).unwrap_or_default();
            let sums = at_or_added(&mut by_class, set.class).entry(model);
            sums.or_default().add(&lock(&set.cells));
        }
        for class in self.classes() {
            let (models, mut all) = (at_or_added(&mut by_class, class.key), Cells::default());
            models.values().for_each(|cells| all.add(cells));
            snapshot.log_dropped += all.count(LOG_DROPPED);
            let Some(figures) = snapshot.classes.get_mut(&*class.name) else {
                continue;
            };
            for ((name, slo), &place) in class.class.tiers().zip(&class.counters.tiers) {
                let tier = figures.tiers.get_mut(name).unwrap_or(&mut figures.main);
                add_verdicts(tier, slo, place, &all);
            }
            let age = now.saturating_sub(lock(&class.totals).born);
            figures.outcomes = outcomes(&all);
            (figures.goodput_rps, figures.goodput_tps) = goodput(&figures.main, &all, age);
            lock(&class.totals).add_percentiles(figures, class.class.slo(), now);
            let used = models
                .iter()
                .filter(|(_, it)| it.counters.iter().any(|&count| count > 0));
            let of_model =
                |(model, cells): (&&str, _)| (model.to_string(), self.model(&class, cells, age));
            figures.models = used.map(of_model).collect();
        }
    }

    fn model(&self, class: &ClassStore, cells: &Cells, age: u64) -> ModelSnapshot {
        let (slo, mut main) = (class.class.slo(), TierSnapshot::default());
        (main.target, main.limits) = (slo.target(), slo.limits().collect());
        let place = class.counters.tiers.first().copied().unwrap_or_default();
        add_verdicts(&mut main, slo, place, cells);
        let (goodput_rps, goodput_tps) = goodput(&main, cells, age);
        let percentiles = |&time: &Objective| {
            let ladder = &self.histograms.family(time.place())?.ladder;
            let histogram = ladder.histogram(cells.histograms.get(time.place())?);
            let at = |share| {
                Some(Duration::from_micros(
                    (histogram.quantile(share)? * 1e6).round() as u64,
                ))
            };
            let (count, p50, p95, p99) = (histogram.count, at(0.5)?, at(0.95)?, at(0.99)?);
            Some((
                time,
                Percentiles {
                    count,
                    p50,
                    p95,
                    p99,
                },
            ))
        };
        ModelSnapshot {
            outcomes: outcomes(cells),
            goodput_rps,
            goodput_tps,
            main,
            latency: Objective::TIMED.iter().filter_map(percentiles).collect(),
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

fn outcomes(cells: &Cells) -> BTreeMap<Outcome, u64> {
    let places = Outcome::ALL.iter().copied().zip(OUTCOMES..);
    places.map(|(it, place)| (it, cells.count(place))).collect()
}

fn goodput(main: &TierSnapshot, cells: &Cells, age: u64) -> (f64, f64) {
    let sums = Sums {
        good: main.good,
        miss: main.miss,
        good_tokens: cells.count(GOOD_TOKENS),
    };
    sums.goodput(age)
}

fn add_verdicts(tier: &mut TierSnapshot, slo: &Slo, place: usize, cells: &Cells) {
    let graded = |grade| cells.count(Counters::of_grade(place, grade));
    (tier.good, tier.miss) = (graded(Grade::Good), graded(Grade::Miss));
    (tier.excluded, tier.unjudged) = (graded(Grade::Excluded), graded(Grade::Unjudged));
    tier.conclude();
    for &objective in Objective::ALL {
        let misses = cells.count(Counters::of_failure(place, objective));
        // A limit that a reload has taken away may have been missed before.
        if misses > 0 || slo.objectives().any(|judged| judged == objective) {
            tier.failed.insert(objective, misses);
        }
    }
}
