//! Adding up the snapshots of several replicas.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{ClassSnapshot, ModelSnapshot, Percentiles, RecentSnapshot};
use super::{Snapshot, TierSnapshot, WindowSnapshot};
use crate::Progress;

impl Snapshot {
    /// Adds another replica's figures to these.
    ///
    /// Counts and rates add up, and attainment, burn rate and the budget are worked out again.
    /// Percentiles cannot be added up, so each is the worse of the two, which the true one does not
    /// exceed. Where targets or limits differ, the stricter is kept. Progress and the ratios of demand
    /// are the worse of the two.
    pub fn merge(&mut self, other: &Self) {
        self.uptime = self.uptime.max(other.uptime);
        self.log_dropped.add(&other.log_dropped);
        self.classes.add(&other.classes);
        self.replica
            .take_if(|own| other.replica.as_ref() != Some(own));
        self.progress = self.progress.max(other.progress);
        self.progress_by.add(&other.progress_by);
        let higher = |own: Option<f64>, theirs| own.into_iter().chain(theirs).reduce(f64::max);
        self.demand_ratio = higher(self.demand_ratio, other.demand_ratio);
        self.cautious_demand_ratio =
            higher(self.cautious_demand_ratio, other.cautious_demand_ratio);
    }
}

trait Add: Clone {
    fn add(&mut self, other: &Self);
}

impl Add for u64 {
    fn add(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }
}

impl Add for Progress {
    fn add(&mut self, other: &Self) {
        *self = (*self).max(*other);
    }
}

impl<K: Ord + Clone, V: Add> Add for BTreeMap<K, V> {
    fn add(&mut self, other: &Self) {
        for (key, value) in other {
            let own = self.entry(key.clone()).and_modify(|own| own.add(value));
            own.or_insert_with(|| value.clone());
        }
    }
}

impl Add for ClassSnapshot {
    fn add(&mut self, other: &Self) {
        self.in_flight.add(&other.in_flight);
        self.longest_silence = self.longest_silence.max(other.longest_silence);
        self.outcomes.add(&other.outcomes);
        self.goodput_rps += other.goodput_rps;
        self.goodput_tps += other.goodput_tps;
        self.main.add(&other.main);
        self.tiers.add(&other.tiers);
        self.latency.add(&other.latency);
        self.recent_latency.add(&other.recent_latency);
        self.models.add(&other.models);
        self.labels.add(&other.labels);
    }
}

impl Add for ModelSnapshot {
    fn add(&mut self, other: &Self) {
        self.outcomes.add(&other.outcomes);
        self.goodput_rps += other.goodput_rps;
        self.goodput_tps += other.goodput_tps;
        self.main.add(&other.main);
        self.latency.add(&other.latency);
    }
}

impl Add for TierSnapshot {
    fn add(&mut self, other: &Self) {
        self.target = self.target.max(other.target);
        self.good.add(&other.good);
        self.miss.add(&other.miss);
        self.excluded.add(&other.excluded);
        self.unjudged.add(&other.unjudged);
        self.failed.add(&other.failed);
        for (&objective, &limit) in &other.limits {
            let own = self.limits.entry(objective).or_insert(Duration::MAX);
            *own = limit.min(*own);
        }
        // A window that only one of them has would pass for that of both.
        self.windows.retain_mut(|own| {
            let theirs = other.window(&own.name);
            theirs.inspect(|theirs| own.add(theirs)).is_some()
        });
        self.min_samples = self.min_samples.max(other.min_samples);
        for window in &mut self.windows {
            let judged = window.good.saturating_add(window.miss);
            if self.min_samples.is_some_and(|least| judged >= least) {
                window.attainment = Some(window.good as f64 / judged as f64);
            }
            window.burn_rate = window
                .attainment
                .map(|good| (1.0 - good) / (1.0 - self.target));
        }
        self.conclude();
    }
}

impl Add for WindowSnapshot {
    fn add(&mut self, other: &Self) {
        self.covered = self.covered.max(other.covered);
        self.good.add(&other.good);
        self.miss.add(&other.miss);
        self.goodput_rps += other.goodput_rps;
        self.goodput_tps += other.goodput_tps;
        // Either has the samples that its SLO asks for, or only a tier knows whether both together do.
        let attainment = self.good as f64 / (self.good as f64 + self.miss as f64);
        self.attainment = self.attainment.or(other.attainment).and(Some(attainment));
        // It needs the target, which only a tier has.
        self.burn_rate = None;
    }
}

impl Add for RecentSnapshot {
    fn add(&mut self, other: &Self) {
        self.window.add(&other.window);
        match (&mut self.ttft, other.ttft) {
            (Some(own), Some(theirs)) => own.add(&theirs),
            (own, theirs) => *own = own.or(theirs),
        }
    }
}

impl Add for Percentiles {
    fn add(&mut self, other: &Self) {
        self.count.add(&other.count);
        self.p50 = self.p50.max(other.p50);
        self.p95 = self.p95.max(other.p95);
        self.p99 = self.p99.max(other.p99);
    }
}
