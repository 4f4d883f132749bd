//! The figures that runs are compared on, and how sure each is.

use std::fmt;

use goodput::{Grade, Objective, Outcome};
use serde::{Serialize, Serializer};
use statrs::statistics::Statistics;

use super::bootstrap::{Blocks, Estimate};
use crate::analysis::row::timed;
use crate::analysis::stats::{BLOCKS, Share, quantile};
use crate::analysis::{ClassRun, Row, limits};
use crate::render::format;

/// A figure that runs are compared on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Attainment,
    Goodput,
    FallbackRate,
    /// A percentile of a time.
    Latency(Objective, u8),
}

impl Metric {
    /// Attainment, the fallback rate, and the median and p99 of TTFT, TPOT, end-to-end time and
    /// every other time on which some tier states a limit.
    pub fn of_quality(class: &ClassRun) -> Vec<Self> {
        let is_wanted = |&&objective: &&Objective| {
            matches!(
                objective,
                Objective::Ttft | Objective::Tpot | Objective::E2e
            ) || (class.class.tiers())
                .any(|(_, slo)| limits::stated(slo).any(|(it, _)| it == objective))
        };
        let times = Objective::TIMED.iter().filter(is_wanted);
        let latencies = times
            .flat_map(|&objective| [50, 99].map(|percentile| Self::Latency(objective, percentile)));
        [Self::Attainment]
            .into_iter()
            .chain(latencies)
            .chain([Self::FallbackRate])
            .collect()
    }

    /// Whether it is a share of requests. A change in one is a difference, and otherwise relative.
    pub fn is_share(self) -> bool {
        matches!(self, Self::Attainment | Self::FallbackRate)
    }

    pub(super) fn is_better_higher(self) -> bool {
        matches!(self, Self::Attainment | Self::Goodput)
    }

    pub fn is_median(self) -> bool {
        matches!(self, Self::Latency(_, 50))
    }

    /// Its value for rows in order of arrival, if they have one. Goodput needs more than rows.
    pub fn measure<'a>(self, rows: impl ExactSizeIterator<Item = &'a Row>) -> Option<Measurement> {
        let share = match self {
            Self::Attainment => Share::of(rows.map(Row::is_good)),
            Self::FallbackRate => Share::of(rows.map(|row| Some(row.kind.fallback))),
            Self::Goodput => return None,
            Self::Latency(objective, percentile) => {
                let times = rows.filter_map(|row| comparable_time(row, objective));
                return Measurement::of_percentile(times.collect(), percentile);
            }
        };
        (share.trials() > 0).then_some(Measurement::Share(share))
    }

    /// The share by which the first run may only seem quicker than the second, where `tpot` is an
    /// estimate: a count has hidden tokens, or one run has none and the second has larger chunks.
    pub fn estimation_error(self, [quicker, slower]: [&ClassRun; 2]) -> f64 {
        let Self::Latency(Objective::Tpot, percentile) = self else {
            return 0.0;
        };
        let share = f64::from(percentile) / 100.0;
        let bound_to_estimate = |class: &ClassRun, end: usize| {
            class.rows.iter().find(|row| row.has_estimated_tpot())?;
            let times = class.rows.iter().filter_map(|row| {
                let estimate = comparable_time(row, Objective::Tpot)?;
                Some((row.bounds(Objective::Tpot)?[end], estimate))
            });
            let (mut bounds, mut estimates): (Vec<_>, Vec<_>) = times.unzip();
            Some(quantile(&mut bounds, share)? / quantile(&mut estimates, share)?.max(1.0))
        };
        let [most, least] = [(quicker, 1), (slower, 0)]
            .map(|(class, end)| bound_to_estimate(class, end).unwrap_or(1.0));
        let [smaller, larger] = [quicker, slower].map(|class| {
            let mut sizes: Vec<_> = class
                .rows
                .iter()
                .filter_map(Row::bytes_in_100_tokens)
                .collect();
            quantile(&mut sizes, share).filter(|&size| size > 0.0)
        });
        let packed = larger
            .filter(|_| quicker.lacks_counts() || slower.lacks_counts())
            .zip(smaller)
            .map_or(1.0, |(larger, smaller)| larger / smaller);
        (most / least * packed.max(1.0) - 1.0).max(0.0)
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Self::Attainment | Self::FallbackRate => format::percent(value),
            Self::Goodput => format!("{} req/s", format::number(value)),
            Self::Latency(..) => format::millis(value),
        }
    }

    pub fn show_change(self, change: f64) -> String {
        if change >= 2.0 {
            return format!("×{}", format::number(change + 1.0));
        }
        format!(
            "{:+.1}{}",
            change * 100.0,
            if self.is_share() { " pt" } else { "%" }
        )
    }

    pub fn show_interval(self, interval: Option<[f64; 2]>) -> String {
        match interval {
            Some([low, high]) => format!("{} to {}", self.show_change(low), self.show_change(high)),
            None => format::DASH.to_owned(),
        }
    }
}

/// A request that broke off has a short total time, which must not count as speed. One that timed
/// out would have taken even longer, so its time still counts. An answer that came at once has no pace.
fn comparable_time(row: &Row, objective: Objective) -> Option<u64> {
    let is_total = matches!(objective, Objective::E2e | Objective::Ttlt);
    let is_start = matches!(objective, Objective::Ttft | Objective::Ttfa);
    let counts = match row.kind.outcome {
        _ if row.kind.came_at_once => is_start || is_total,
        Outcome::Completed => true,
        Outcome::TimedOut => objective != Objective::Ttlt,
        _ => !is_total && row.output_tokens() != Some(0),
    };
    row.sample(objective)
        .filter(|_| counts && !row.is_excluded())
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attainment => formatter.write_str("attainment"),
            Self::Goodput => formatter.write_str("goodput"),
            Self::FallbackRate => formatter.write_str("fallback rate"),
            Self::Latency(objective, percentile) => write!(formatter, "{objective} p{percentile}"),
        }
    }
}

/// As the path of the figure in a report's JSON.
impl Serialize for Metric {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Attainment => serializer.serialize_str("attainment"),
            Self::Goodput => serializer.serialize_str("goodput_rps"),
            Self::FallbackRate => serializer.serialize_str("fallback_rate"),
            Self::Latency(objective, percentile) => {
                serializer.collect_str(&format_args!("{objective}_ms.p{percentile}"))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub enum Measurement {
    Share(Share),
    Positive(Estimate),
    /// From too few requests to say how far off it may be.
    Bare(f64),
}

impl Measurement {
    fn of_percentile(mut times: Vec<u64>, percentile: u8) -> Option<Self> {
        let share = f64::from(percentile) / 100.0;
        // With nothing beyond a percentile, resampling cannot tell how far off it is.
        let has_tail = times.len() * usize::from(100 - percentile) >= 100;
        match has_tail
            .then(|| Blocks::of(&times).estimate(share))
            .flatten()
        {
            Some(estimate) => Some(Self::Positive(estimate)),
            None => quantile(&mut times, share).map(|time| Self::Bare(time / 1e3)),
        }
    }

    /// The attainment in the tier at this place among its class's.
    pub fn of_tier(tier: usize, rows: &[Row]) -> Option<Self> {
        let share = Share::of(rows.iter().map(|row| match row.kind.grades().nth(tier)? {
            Grade::Good => Some(true),
            Grade::Miss => Some(false),
            Grade::Excluded | Grade::Unjudged => None,
        }));
        (share.trials() > 0).then_some(Self::Share(share))
    }

    /// Its error comes from the good requests that arrived in each of equal stretches of time.
    /// `drain_share` of the time that it divides by may be due to a single slow request.
    pub fn of_goodput(rows: &[Row], value: f64, drain_share: f64) -> Self {
        let rows = timed(rows);
        let starts = || {
            rows.iter()
                .filter(|row| row.is_good() == Some(true))
                .filter_map(Row::start)
        };
        let ends = [rows.first(), rows.last()].map(|row| row?.start());
        let ([Some(first), Some(last)], BLOCKS..) = (ends, starts().count()) else {
            return Self::Bare(value);
        };
        let mut counts = [0.0; BLOCKS];
        for start in starts() {
            counts[((start - first) / ((last - first) / BLOCKS as u64 + 1)) as usize] += 1.0;
        }
        let of_arrivals = (counts.variance() / BLOCKS as f64).sqrt() / counts.mean();
        let of_drain = (1.0 - drain_share.min(0.999)).ln() / 2.0;
        let log_error = of_arrivals.hypot(of_drain);
        Self::Positive(Estimate {
            value,
            log_error,
            floor: None,
            resampled: Vec::new(),
            by_block: counts.map(|count| value * count / counts.mean()),
        })
    }

    pub fn value(&self) -> f64 {
        match self {
            Self::Share(share) => share.ratio().unwrap_or(f64::NAN),
            Self::Positive(estimate) => estimate.value,
            Self::Bare(value) => *value,
        }
    }
}
