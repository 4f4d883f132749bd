//! A monitor's demand, as a share of its capacity. Times are the monitor's age, in microseconds.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::model::headroom::{Estimator, Sample, keep_latest};
use crate::support::lock::lock;
use crate::support::micros::{self, MINUTE, SECOND};
use crate::{Outcome, Settled, Slo};

/// Demand is the rate of arrivals over this time.
const PERIOD: u64 = MINUTE;
const BETWEEN_MARKS: u64 = 5 * SECOND;
const BETWEEN_ESTIMATES: u64 = 15 * SECOND;

/// A request takes only the lock of `ended`, so it never waits for an estimate.
pub(super) struct Demand {
    ended: Mutex<Ended>,
    reckoning: Mutex<Reckoning>,
}

struct Ended {
    requests: u64,
    /// Those that the estimator has yet to get.
    samples: VecDeque<Sample>,
}

#[derive(Default)]
struct Reckoning {
    estimator: Estimator,
    has_news: bool,
    estimated_at: u64,
    capacity_rps: Option<f64>,
    /// Times, and how many requests had arrived by each.
    marks: VecDeque<(u64, u64)>,
    rps: f64,
}

impl Demand {
    pub(super) fn new() -> Self {
        Self {
            ended: Mutex::new(Ended {
                requests: 0,
                samples: VecDeque::with_capacity(Estimator::WINDOW),
            }),
            reckoning: Mutex::new(Reckoning {
                marks: [(0, 0)].into(),
                ..Reckoning::default()
            }),
        }
    }

    pub(super) fn note_end(&self, settled: &Settled, slo: &Slo, now: u64) {
        let record = settled.record();
        if record.outcome == Outcome::Invalid {
            return;
        }
        let took = record.e2e.or(record.ttlt).unwrap_or_default();
        let arrival = micros::to_seconds(now) - took.as_secs_f64();
        let sample = Sample::new(record, slo, settled.verdict(), arrival);
        let mut ended = lock(&self.ended);
        ended.requests += 1;
        if let Some(sample) = sample {
            keep_latest(&mut ended.samples, sample);
        }
    }

    /// What was learnt under other limits says nothing of these.
    pub(super) fn forget_capacity(&self) {
        let reckoning = &mut *lock(&self.reckoning);
        (reckoning.estimator, reckoning.capacity_rps) = (Estimator::default(), None);
        lock(&self.ended).samples.clear();
    }

    /// Open requests have arrived too. Without them, a growing queue would hide its own demand.
    pub(super) fn look(&self, open: u64, now: u64) {
        let reckoning = &mut *lock(&self.reckoning);
        let mut ended = lock(&self.ended);
        let arrived = ended.requests + open;
        reckoning.has_news |= !ended.samples.is_empty();
        for sample in ended.samples.drain(..) {
            reckoning.estimator.add_sample(sample);
        }
        drop(ended);

        reckoning.mark(arrived, now);
        if reckoning.has_news && now >= reckoning.estimated_at + BETWEEN_ESTIMATES {
            (reckoning.has_news, reckoning.estimated_at) = (false, now);
            reckoning.capacity_rps = reckoning.estimator.capacity().map(|it| it.rps);
        }
    }

    /// Demand over the estimated capacity, and over the cautious one.
    pub(super) fn ratios(&self) -> [Option<f64>; 2] {
        let reckoning = lock(&self.reckoning);
        let estimated = reckoning.capacity_rps;
        let cautious = reckoning.estimator.cautious_rps();
        let cautious = cautious.map(|it| it.min(estimated.unwrap_or(it)));
        // No demand is no share of whatever the capacity is.
        let idle = (reckoning.rps == 0.0).then_some(0.0);
        [estimated, cautious].map(|capacity| idle.or(capacity.map(|it| reckoning.rps / it)))
    }
}

impl Reckoning {
    fn mark(&mut self, arrived: u64, now: u64) {
        if (self.marks.back()).is_some_and(|&(at, _)| now >= at + BETWEEN_MARKS) {
            self.marks.push_back((now, arrived));
        }
        while self.marks.get(1).is_some_and(|&(at, _)| now >= at + PERIOD) {
            self.marks.pop_front();
        }
        if let Some(&(at, before)) = self.marks.front().filter(|(at, _)| *at < now) {
            self.rps = arrived.saturating_sub(before) as f64 / micros::to_seconds(now - at);
        }
    }
}
