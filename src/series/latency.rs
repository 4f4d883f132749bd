//! Percentiles of each latency, since the start and for recent traffic.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::Objective;
use crate::model::objective::TIMES;
use crate::model::snapshot::Percentiles;
use crate::support::micros::{DAY, MINUTE};

/// Recent traffic is that of this minute and the four before it.
const RECENT_MINUTES: u64 = 5;

type ByObjective = BTreeMap<Objective, Percentiles>;

#[derive(Default)]
pub(super) struct Latencies {
    /// A ring of minutes, each with its number.
    minutes: [(u64, Spreads); RECENT_MINUTES as usize],
    /// Everything that has left the ring, so that a sample is recorded only once.
    older: Spreads,
}

impl Latencies {
    /// Takes the samples whose places are those of times.
    pub(super) fn add(&mut self, at: u64, samples: &[(usize, u64)]) {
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
        for &(place, time) in samples {
            match spreads.0.get_mut(place) {
                Some(Some(spread)) => spread.record(time),
                Some(none) => *none = Spread::of(time),
                None => {}
            }
        }
    }

    /// The percentiles since the start, and those of recent traffic.
    pub(super) fn percentiles(&self, now: u64) -> (ByObjective, ByObjective) {
        let (mut all, mut recent) = (self.older.clone(), Spreads::default());
        for (number, minute) in &self.minutes {
            let is_recent = number + RECENT_MINUTES > now / MINUTE;
            if is_recent { &mut recent } else { &mut all }.merge(minute);
        }
        all.merge(&recent);
        (all.percentiles(), recent.percentiles())
    }
}

/// Each is made at its first sample, since it takes about 30 kB.
#[derive(Clone, Default)]
struct Spreads([Option<Spread>; TIMES]);

impl Spreads {
    fn merge(&mut self, other: &Self) {
        for pair in self.0.iter_mut().zip(&other.0) {
            match pair {
                (Some(spread), Some(other)) => spread.merge(other),
                (none @ None, other) => none.clone_from(other),
                (Some(_), None) => {}
            }
        }
    }

    fn clear(&mut self) {
        for spread in self.0.iter_mut().flatten() {
            spread.histogram.reset();
            (spread.least, spread.most) = (u64::MAX, 0);
        }
    }

    fn percentiles(&self) -> ByObjective {
        let spreads = Objective::TIMED.iter().zip(&self.0);
        let made = spreads.filter_map(|(time, spread)| Some((time, spread.as_ref()?)));
        let filled = made.filter(|(_, spread)| !spread.histogram.is_empty());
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
    /// `None` only for bounds that `hdrhistogram` refuses, which these are not.
    fn of(first: u64) -> Option<Self> {
        let mut histogram = Histogram::new_with_bounds(1, DAY, 2).ok()?;
        histogram.saturating_record(first);
        Some(Self {
            histogram,
            least: first,
            most: first,
        })
    }

    fn merge(&mut self, other: &Self) {
        // Adding fails only between histograms of different bounds.
        let _ = self.histogram.add(&other.histogram);
        self.least = self.least.min(other.least);
        self.most = self.most.max(other.most);
    }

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
