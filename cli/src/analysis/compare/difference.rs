//! The difference between two runs in one figure, with its confidence interval.
//!
//! A share has Wilson's interval, widened if the stretches differ, and a difference of shares has
//! Newcombe's. A percentile's error comes from resampling whole stretches, and a ratio has Welch's
//! interval on the logarithms. Two runs that rise and fall together are compared stretch by stretch.

use goodput::{Class, Objective};
use serde::Serialize;

use super::bootstrap::Estimate;
use super::metric::{Measurement, Metric};
use crate::analysis::evidence::{NEGLIGIBLE, least_change_ms};
use crate::analysis::stats::{BLOCKS, student};

/// Times are whole microseconds, so below that lies only zero, which has no ratio.
const LEAST: f64 = 1e-3;

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub metric: Metric,
    pub baseline: f64,
    pub value: f64,
    /// For a share, the value less the baseline. Otherwise their ratio, less 1.
    pub change: f64,
    /// `None` if a run has too few requests.
    pub interval: Option<[f64; 2]>,
    /// In how many of its stretches of time the run is worse than the baseline.
    pub worse_stretches: usize,
    #[serde(skip)]
    is_masked: bool,
}

impl Difference {
    /// With the chance `tail` left on each side of the interval.
    pub fn new(metric: Metric, baseline: &Measurement, other: &Measurement, tail: f64) -> Self {
        let (before, after) = (baseline.value(), other.value());
        let change = match metric.is_share() {
            true => after - before,
            false => after.max(LEAST) / before.max(LEAST) - 1.0,
        };
        let paired = match (baseline, other) {
            (Measurement::Positive(a), Measurement::Positive(b)) => {
                a.paired_error(b).map(|error| (error, a.by_block))
            }
            _ => None,
        };
        let interval = match (baseline, other) {
            // Newcombe's interval, from the two runs' own.
            (Measurement::Share(a), Measurement::Share(b)) => a
                .interval(tail)
                .zip(b.interval(tail))
                .map(|([a_low, a_high], [b_low, b_high])| {
                    [
                        change - (after - b_low).hypot(a_high - before),
                        change + (b_high - after).hypot(before - a_low),
                    ]
                }),
            // A rate can be near zero, where its logarithm has no useful error.
            (Measurement::Positive(a), Measurement::Positive(b)) if metric == Metric::Goodput => {
                let half = welch(a.log_error, b.log_error * (change + 1.0), tail);
                Some([(change - half).max(-1.0), change + half])
            }
            (Measurement::Positive(a), Measurement::Positive(b)) => {
                let half = match paired {
                    Some((error, _)) => welch(error, 0.0, tail),
                    None => welch(a.log_error, b.log_error, tail),
                };
                Some([-half, half].map(|half| (change + 1.0) * half.exp() - 1.0))
            }
            _ => None,
        };
        let by_block = match other {
            Measurement::Share(share) => share.by_block(),
            Measurement::Positive(estimate) => estimate.by_block,
            Measurement::Bare(_) => [f64::NAN; BLOCKS],
        };
        let standards = paired.map_or([before; BLOCKS], |(_, by_block)| by_block);
        let is_worse = |&(value, before): &(f64, f64)| {
            if metric.is_better_higher() {
                value < before
            } else {
                value > before
            }
        };
        Self {
            is_masked: matches!(
                (baseline, other),
                (Measurement::Positive(a), Measurement::Positive(b)) if queue_masks_change(a, b)
            ),
            worse_stretches: by_block.into_iter().zip(standards).filter(is_worse).count(),
            metric,
            baseline: before,
            value: after,
            change,
            interval,
        }
    }

    /// The smallest `change` that matters under the limits of `class`.
    pub fn least_change(&self, class: &Class) -> f64 {
        match self.metric {
            Metric::Latency(time, _) => least_change_ms(class, time) / self.baseline.max(LEAST),
            Metric::Goodput => NEGLIGIBLE,
            Metric::Attainment | Metric::FallbackRate => 0.0,
        }
    }

    /// By how much it is worse than the baseline at the least and at the most. Negative is better.
    pub fn worsening(&self) -> Option<[f64; 2]> {
        let [low, high] = self.interval?;
        Some(if self.metric.is_better_higher() {
            [-high, -low]
        } else {
            [low, high]
        })
    }

    /// Whether the run is worse nearly throughout. Near saturation, a queue that builds up by
    /// chance lasts for several stretches, which the interval takes for independent.
    pub fn is_worse_throughout(&self) -> bool {
        // In one stretch, a tail or a small share is less sure to show than a median.
        self.worse_stretches >= if self.metric.is_median() { 8 } else { 7 }
    }

    /// Whether it is a steady figure that could be twice the baseline's, and beyond `tolerance` too.
    pub fn may_have_doubled(&self, tolerance: f64) -> bool {
        let is_ruled_out = |[_, most]: [f64; 2]| {
            // An interval that reaches over twice its estimate comes from a queue that wandered,
            // and is then still too narrow. So it is widened by half, on the logarithms.
            let reach = (most + 1.0) / (self.change + 1.0);
            let most = if reach > 2.0 {
                (most + 1.0) * reach.sqrt() - 1.0
            } else {
                most
            };
            most < 1.0 || most <= tolerance
        };
        // The tail of a wait often doubles by chance, but that of the pace seldom gains even half.
        let is_pace = matches!(self.metric, Metric::Latency(Objective::Tpot, _));
        let is_steady = self.metric.is_median() || (is_pace && self.change > 0.5);
        is_steady && (self.is_masked || !self.worsening().is_some_and(is_ruled_out))
    }

    /// Whether a time has tripled and grown by a quarter of its limit, given the `negligible` change.
    /// That is too much to pass, even if it may be chance.
    pub fn has_tripled(&self, negligible: f64) -> bool {
        let of_limit = 0.25 * negligible / NEGLIGIBLE;
        self.interval.is_some() && self.observed_worsening() > of_limit.max(2.0)
    }

    /// By how much it is worse than the baseline as measured.
    pub fn observed_worsening(&self) -> f64 {
        if self.metric.is_better_higher() {
            -self.change
        } else {
            self.change
        }
    }
}

/// Near saturation, a baseline can spend most of its time in a queue that built up by chance, and
/// then a slower build looks quick beside it. The requests that met no queue still tell them apart.
fn queue_masks_change(baseline: &Estimate, other: &Estimate) -> bool {
    let has_queued = baseline.by_block.iter().any(|it| baseline.value > 2.0 * it);
    has_queued && other.floor > baseline.floor.map(|floor| 1.5 * floor)
}

/// Half the width of Welch's interval on a difference of two figures with these standard errors.
fn welch(a: f64, b: f64, tail: f64) -> f64 {
    let (a, b) = (a * a, b * b);
    if a + b <= 1e-18 {
        return 0.0;
    }
    let freedom = (BLOCKS - 1) as f64 * (a + b).powi(2) / (a * a + b * b);
    student(tail, freedom) * (a + b).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_have_doubled(metric: Metric, (ratio, reach): (f64, f64)) -> bool {
        let difference = Difference {
            metric,
            baseline: 1.0,
            value: ratio,
            change: ratio - 1.0,
            interval: Some([ratio / reach - 1.0, ratio * reach - 1.0]),
            worse_stretches: 0,
            is_masked: false,
        };
        difference.may_have_doubled(0.05)
    }

    #[test]
    fn a_very_wide_interval_must_clear_a_doubling_by_more() {
        let cases = [(1.0, 1.9), (1.1, 1.9), (0.14, 12.0), (0.002, 12.0)];
        let median = Metric::Latency(Objective::Ttft, 50);
        let found = cases.map(|case| may_have_doubled(median, case));
        assert_eq!(found, [false, true, true, false]);
    }

    #[test]
    fn of_the_tails_only_a_pace_that_was_measured_far_slower_may_have_doubled() {
        let [wait, pace] = [Objective::Ttft, Objective::Tpot].map(|it| Metric::Latency(it, 99));
        assert!(may_have_doubled(pace, (1.9, 2.3)));
        assert!(!may_have_doubled(pace, (1.2, 2.3)));
        assert!(!may_have_doubled(wait, (1.9, 2.3)));
    }
}
