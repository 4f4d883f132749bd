//! What a class is checked for: its targets, and each of its figures against the baseline's.
//!
//! A figure that does not fail is still inconclusive in these cases:
//!
//! - Its interval is beyond the tolerance but it is not worse throughout, or a time fails by no more
//!   than twice the run's extra load.
//! - `tpot` is an estimate, and its bounds allow for no change.
//! - It was measured three tolerances worse, and is surely worse or is the median of `tpot`.
//! - A time has tripled, and grown by a quarter of its limit.
//! - A median may have doubled, or so may a tail of `tpot` that was measured half as slow again.
//! - The interval of the median `tpot` reaches beyond 40%.
//! - A queue in the baseline hides that the quickest requests take 1.5 times as long.

use goodput::Objective;
use serde::Serialize;

use crate::analysis::compare::{Difference, Measurement, Metric};
use crate::analysis::evidence::{Finding, Findings, Ground, Ruling};
use crate::analysis::tier_counts::TierCounts;
use crate::analysis::{ClassReport, ClassRun, limits};

#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// Relative to the baseline.
    pub latency: f64,
    /// As a difference of shares.
    pub share: f64,
}

/// A time grows by about this many times as much as the load does, short of saturation.
const TIME_PER_LOAD: f64 = 2.0;
/// A figure that is surely worse cannot pass if it was measured this many tolerances worse.
const PLAINLY_WORSE: f64 = 3.0;
/// Steady runs rule out that the median pace is this much slower, even near the capacity.
const SLOWEST_PACE_IN_DOUBT: f64 = 0.4;

#[derive(Debug, Serialize)]
pub struct ClassChecks {
    pub tiers: Vec<TargetCheck>,
    pub against_baseline: Vec<BaselineCheck>,
    evidence: TierCounts,
}

#[derive(Debug, Serialize)]
pub struct TargetCheck {
    #[serde(flatten)]
    pub counts: TierCounts,
    pub limits: String,
    judged: u64,
    attainment: Option<f64>,
    at_worst: Option<f64>,
    at_best: Option<f64>,
    /// Against the target.
    pub result: Ruling,
    /// A further tier's attainment. That of `main` is among the figures of the class.
    pub against_baseline: Option<BaselineCheck>,
}

#[derive(Debug, Serialize)]
pub struct BaselineCheck {
    #[serde(flatten)]
    pub difference: Difference,
    pub tolerance: f64,
    /// `None` for a p99 of too few requests. The other figures then decide.
    pub result: Option<Ruling>,
}

impl ClassChecks {
    pub fn of_targets(run: &ClassRun, report: &ClassReport) -> Self {
        let check = |((_, slo), counts): (_, &TierCounts)| TargetCheck {
            counts: counts.clone(),
            limits: limits::describe(slo),
            judged: counts.judged(),
            attainment: counts.attainment(),
            at_worst: counts.at_worst(),
            at_best: counts.at_best(),
            result: report.findings.of_tier(&counts.tier).ruling(),
            against_baseline: None,
        };
        let tiers = run.class.tiers().zip(&report.tier_counts);
        Self {
            tiers: tiers.map(check).collect(),
            against_baseline: Vec::new(),
            evidence: report.tier_counts[0].clone(),
        }
    }

    /// `tail` is the chance of a false alarm that each figure is allowed, and `extra_load` the share
    /// by which the run had more than its baseline.
    pub fn compare(
        &mut self,
        name: &str,
        [before, now]: [&ClassRun; 2],
        tolerance: Tolerance,
        tail: f64,
        extra_load: f64,
    ) -> Findings {
        let mut findings = Findings::default();
        let mut check =
            |metric: Metric, [old, new]: [Option<Measurement>; 2], tier: Option<&str>| {
                let difference = Difference::new(metric, &old?, &new?, tail);
                let (tolerance, by_load) = match metric.is_share() {
                    true => (tolerance.share, 0.0),
                    false => (tolerance.latency, TIME_PER_LOAD * extra_load),
                };
                let negligible = difference.least_change(&now.class);
                let by_estimate = metric.estimation_error([before, now]);
                let finding = finding(&difference, tolerance, [by_load, by_estimate], negligible);
                let passed = difference.interval.map(|_| Ruling::Pass);
                let result = finding.as_ref().map(|it| it.ground.ruling()).or(passed);
                findings.extend(finding.map(|finding| finding.about(name, tier)));
                Some(BaselineCheck {
                    difference,
                    tolerance: tolerance.max(negligible),
                    result,
                })
            };
        for metric in Metric::of_quality(now) {
            let measured = [before, now].map(|run| metric.measure(run.rows.iter()));
            self.against_baseline.extend(check(metric, measured, None));
        }
        for (index, tier) in self.tiers.iter_mut().enumerate().skip(1) {
            let measured = [before, now].map(|run| Measurement::of_tier(index, &run.rows));
            tier.against_baseline = check(Metric::Attainment, measured, Some(&tier.counts.tier));
        }
        findings
    }
}

/// What keeps a figure from passing against the baseline's. More load may explain `by_load` of a change,
/// and an estimate `by_estimate`.
fn finding(
    difference: &Difference,
    tolerance: f64,
    [by_load, by_estimate]: [f64; 2],
    negligible: f64,
) -> Option<Finding> {
    let metric = difference.metric;
    let [tolerance, too_much] = [tolerance, PLAINLY_WORSE * tolerance].map(|it| it.max(negligible));
    let went = format!(
        "{metric} went from {} to {}",
        metric.show(difference.baseline),
        metric.show(difference.value)
    );
    let [least, most] = difference.worsening().unwrap_or([f64::NAN; 2]);
    let observed = difference.observed_worsening();
    // Chance moves the median pace least of all, so there a wide interval is no excuse.
    let is_pace = metric == Metric::Latency(Objective::Tpot, 50);
    let doubt = if least > tolerance && least <= by_estimate {
        "but is an estimate, whose bounds allow for no change".to_owned()
    } else if least > tolerance + by_load && difference.is_worse_throughout() {
        return Some(Ground::WorseThanBaseline.because(went));
    } else if least > tolerance + by_load {
        let stretches = difference.worse_stretches;
        format!("but was worse in only {stretches} tenths of the run")
    } else if least > tolerance {
        "but the run had more load than its baseline".to_owned()
    } else if difference.may_have_doubled(tolerance) {
        "and these runs cannot rule out that it doubled".to_owned()
    } else if ((least > 0.0 || is_pace) && observed > too_much)
        || (difference.has_tripled(negligible) && observed > tolerance)
    {
        "which is too much to pass, though these runs do not prove it".to_owned()
    } else if is_pace && most > SLOWEST_PACE_IN_DOUBT.max(too_much) {
        format!(
            "and these runs cannot rule out {}",
            metric.show_change(most)
        )
    } else {
        return None;
    };
    Some(Ground::Uncertain.because(format!("{went}, {doubt}")))
}
