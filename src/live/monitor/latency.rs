//! Percentiles of each latency, since the start and for recent traffic.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::model::objective::TIMES;
use crate::model::snapshot::Percentiles;
use crate::support::error::{Error, Kind};
use crate::support::micros::{self, DAY, MINUTE};
use crate::{Objective, Record};

/// Recent traffic is that of this minute and the four before it.
const RECENT_MINUTES: u64 = 5;

type ByObjective = BTreeMap<Objective, Percentiles>;

/// One request's latencies in microseconds.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample([u64; TIMES]);

impl Sample {
    const NONE: u64 = u64::MAX;

    #[inline]
    pub(super) fn of(record: &Record) -> Self {
        Self(std::array::from_fn(|index| {
            record
                .sample(Objective::TIMED[index])
                .map_or(Self::NONE, micros::round)
        }))
    }
}

pub(super) struct Latencies {
    /// A ring of minutes, each with its number.
    minutes: Box<[(u64, Spreads)]>,
    /// Everything that has left the ring, so that a sample is recorded only once.
    older: Spreads,
}

impl Latencies {
    pub(super) fn new() -> Result<Self, Error> {
        let histogram = Histogram::new_with_bounds(1, DAY, 2).map_err(Kind::Histogram)?;
        let spread = Spread {
            histogram,
            least: u64::MAX,
            most: 0,
        };
        let older = Spreads(std::array::from_fn(|_| spread.clone()));
        let minutes = (0..RECENT_MINUTES).map(|_| (0, older.clone())).collect();
        Ok(Self { minutes, older })
    }

    pub(super) fn add(&mut self, at: u64, samples: &[Sample]) {
        let number = at / MINUTE;
        let Some((held, minute)) = self.minutes.get_mut((number % RECENT_MINUTES) as usize) else {
            return;
        };
        if *held < number {
            self.older.merge(minute);
            minute.clear();
            *held = number;
        }
        let spreads = if *held == number {
            minute
        } else {
            &mut self.older
        };
        for (index, spread) in spreads.0.iter_mut().enumerate() {
            let times = samples.iter().map(|sample| sample.0[index]);
            times
                .filter(|&time| time != Sample::NONE)
                .for_each(|time| spread.record(time));
        }
    }

    /// The percentiles since the start, and those of recent traffic.
    pub(super) fn percentiles(&self, now: u64) -> (ByObjective, ByObjective) {
        let (mut all, mut recent) = (self.older.clone(), self.older.clone());
        recent.clear();
        for (number, minute) in &self.minutes {
            let is_recent = number + RECENT_MINUTES > now / MINUTE;
            if is_recent { &mut recent } else { &mut all }.merge(minute);
        }
        all.merge(&recent);
        (all.percentiles(), recent.percentiles())
    }
}

#[derive(Clone)]
struct Spreads([Spread; TIMES]);

impl Spreads {
    fn merge(&mut self, other: &Self) {
        let pairs = self.0.iter_mut().zip(&other.0);
        for (spread, other) in pairs.filter(|(_, other)| !other.histogram.is_empty()) {
            // Adding fails only between histograms of different bounds.
            let _ = spread.histogram.add(&other.histogram);
            spread.least = spread.least.min(other.least);
            spread.most = spread.most.max(other.most);
        }
    }

    fn clear(&mut self) {
        for spread in self
            .0
            .iter_mut()
            .filter(|spread| !spread.histogram.is_empty())
        {
            spread.histogram.reset();
            (spread.least, spread.most) = (u64::MAX, 0);
        }
    }

    fn percentiles(&self) -> ByObjective {
        let spreads = Objective::TIMED.iter().zip(&self.0);
        let filled = spreads.filter(|(_, spread)| !spread.histogram.is_empty());
        filled
            .map(|(&objective, spread)| (objective, spread.percentiles()))
            .collect()
    }
}

/// A histogram, with the exact extremes that it blurs.
#[derive(Clone)]
struct Spread {
    histogram: Histogram<u64>,
    least: u64,
    most: u64,
}

impl Spread {
    #[inline]
    fn record(&mut self, time: u64) {
        self.histogram.saturating_record(time);
        self.least = self.least.min(time);
        self.most = self.most.max(time);
    }

    fn percentiles(&self) -> Percentiles {
        let at = |quantile| {
            let middle = self
                .histogram
                .median_equivalent(self.histogram.value_at_quantile(quantile));
            Duration::from_micros(middle.max(self.least).min(self.most))
        };
        Percentiles {
            count: self.histogram.len(),
            p50: at(0.5),
            p95: at(0.95),
            p99: at(0.99),
        }
    }
}
