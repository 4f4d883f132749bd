//! Percentiles of each latency since the start, and of every histogram for recent traffic.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

use super::histograms::{GAPS, is_gen_ai};
use super::{Count, at_or_added};
use crate::Objective;
use crate::model::objective::TIMES;
use crate::model::snapshot::Percentiles;
use crate::support::micros::{DAY, MINUTE};

/// Recent traffic is that of this minute and the four before it.
const RECENT_MINUTES: u64 = 5;

/// A minute's gaps are all recorded up to this many, then every second one, then every third, and
/// so on. So a quiet class loses none, and a busy one spends next to nothing on a request.
const GAPS_PER_STRIDE: u64 = 1 << 14;

type ByObjective = BTreeMap<Objective, Percentiles>;

#[derive(Default)]
pub(super) struct Latencies {
    /// A ring of minutes, each with its number.
    minutes: [(u64, Spreads); RECENT_MINUTES as usize],
    /// The times that have left the ring, so that a sample is recorded only once.
    older: Spreads,
    /// How many more gaps the last one that was sampled stands for.
    gaps_to_skip: usize,
    /// The place of each histogram that has recent samples, with its p50, p95 and p99.
    recent: Vec<(usize, [u64; 3])>,
    /// The minute in which `recent` was worked out, unless a sample has come since.
    recent_minute: Option<u64>,
}

impl Latencies {
    /// Takes every time, and the samples of the other histograms that are exported.
    pub(super) fn add(&mut self, count: &Count<'_>) {
        let number = count.at / MINUTE;
        let Some((held, minute)) = self.minutes.get_mut((number % RECENT_MINUTES) as usize) else {
            return;
        };
        if *held < number {
            self.older.merge_times(minute);
            minute.clear();
            (*held, self.gaps_to_skip) = (number, 0);
        }
        let spreads = if *held == number {
            minute
        } else {
            &mut self.older
        };
        for &(place, value) in &count.samples {
            if place < TIMES || (count.class.exports(place) && !is_gen_ai(place)) {
                spreads.record(place, value, 1);
            }
        }
        if let Some(gaps) = count.exported_gaps() {
            self.gaps_to_skip = spreads.sample_gaps(gaps, self.gaps_to_skip);
        }
        self.recent_minute = None;
    }

    /// The recent percentiles of every histogram, worked out again only if they can have changed.
    pub(super) fn recent(&mut self, now: u64) -> &[(usize, [u64; 3])] {
        if self.recent_minute.replace(now / MINUTE) == Some(now / MINUTE) {
            return &self.recent;
        }
        let minutes = self.minutes.iter().filter(|it| is_recent(it.0, now));
        let places = minutes.clone().map(|(_, minute)| minute.0.len()).max();
        let percentiles = |place| {
            let spreads = minutes.clone().filter_map(|(_, minute)| minute.get(place));
            let mut spreads = spreads.filter(|spread| !spread.histogram.is_empty());
            let mut all = spreads.next()?.clone();
            spreads.for_each(|spread| all.merge(spread));
            Some((place, all.p50_p95_p99()))
        };
        self.recent = (0..places.unwrap_or(0)).filter_map(percentiles).collect();
        &self.recent
    }

    /// The percentiles since the start, and those of recent traffic.
    pub(super) fn percentiles(&self, now: u64) -> (ByObjective, ByObjective) {
        let (mut all, mut recent) = (self.older.clone(), Spreads::default());
        for (number, minute) in &self.minutes {
            match is_recent(*number, now) {
                true => recent.merge_times(minute),
                false => all.merge_times(minute),
            }
        }
        all.merge_times(&recent);
        (all.percentiles(), recent.percentiles())
    }
}

fn is_recent(minute: u64, now: u64) -> bool {
    minute + RECENT_MINUTES > now / MINUTE
}

/// By the histograms' places. Each is made at its first sample, since it takes about 30 kB.
#[derive(Clone, Default)]
struct Spreads(Vec<Option<Spread>>);

impl Spreads {
    fn get(&self, place: usize) -> Option<&Spread> {
        self.0.get(place)?.as_ref()
    }

    #[inline]
    fn record(&mut self, place: usize, value: u64, weight: u64) {
        let spread = at_or_added(&mut self.0, place);
        if spread.is_none() {
            *spread = Spread::new();
        }
        if let Some(spread) = spread {
            spread.record(value, weight);
        }
    }

    /// Records some gaps after the first `skip`, each with the weight of those that it stands for.
    /// Gives the `skip` of the next gaps, so that no position in an answer is favoured.
    fn sample_gaps(&mut self, gaps: &[u32], mut skip: usize) -> usize {
        while let Some(&gap) = gaps.get(skip) {
            let so_far = self.get(GAPS).map_or(0, |spread| spread.histogram.len());
            let stride = 1 + so_far / GAPS_PER_STRIDE;
            self.record(GAPS, gap.into(), stride);
            skip += stride as usize;
        }
        skip - gaps.len()
    }

    fn merge_times(&mut self, other: &Self) {
        for (place, other) in other.0.iter().enumerate().take(TIMES) {
            match (at_or_added(&mut self.0, place), other) {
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
    fn new() -> Option<Self> {
        Some(Self {
            histogram: Histogram::new_with_bounds(1, DAY, 2).ok()?,
            least: u64::MAX,
            most: 0,
        })
    }

    fn merge(&mut self, other: &Self) {
        // Adding fails only between histograms of different bounds.
        let _ = self.histogram.add(&other.histogram);
        self.least = self.least.min(other.least);
        self.most = self.most.max(other.most);
    }

    #[inline]
    fn record(&mut self, value: u64, weight: u64) {
        self.histogram.saturating_record_n(value, weight);
        self.least = self.least.min(value);
        self.most = self.most.max(value);
    }

    fn p50_p95_p99(&self) -> [u64; 3] {
        [0.5, 0.95, 0.99].map(|quantile| {
            let value = self.histogram.value_at_quantile(quantile);
            let middle = self.histogram.median_equivalent(value);
            middle.max(self.least).min(self.most)
        })
    }

    fn percentiles(&self) -> Percentiles {
        let [p50, p95, p99] = self.p50_p95_p99().map(Duration::from_micros);
        Percentiles {
            count: self.histogram.len(),
            p50,
            p95,
            p99,
        }
    }
}
