//! What a class is checked for: its targets, and each of its figures against the baseline's.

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

    /// `tail` is the chance of a false alarm that each figure is allowed.
    pub fn compare(
        &mut self,
        name: &str,
        [before, now]: [&ClassRun; 2],
        tolerance: Tolerance,
        tail: f64,
    ) -> Findings {
        let mut findings = Findings::default();
        let mut check = |metric, [old, new]: [Option<Measurement>; 2], tier: Option<&str>| {
            let difference = Difference::new(metric, &old?, &new?, tail);
            let tolerance = match metric.is_share() {
                true => tolerance.share,
                false => tolerance.latency,
            };
            let tolerance = tolerance.max(difference.least_change(&now.class));
            let finding = finding(&difference, tolerance);
            let passed = difference.interval.map(|_| Ruling::Pass);
            let result = finding.as_ref().map(|it| it.ground.ruling()).or(passed);
            findings.extend(finding.map(|finding| finding.about(name, tier)));
            Some(BaselineCheck {
                difference,
                tolerance,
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

/// What keeps a figure from passing against the baseline's.
fn finding(difference: &Difference, tolerance: f64) -> Option<Finding> {
    let metric = difference.metric;
    let went = format!(
        "{metric} went from {} to {}",
        metric.show(difference.baseline),
        metric.show(difference.value)
    );
    let worsening = difference.worsening();
    let is_beyond_tolerance = worsening.is_some_and(|[least, _]| least > tolerance);
    if is_beyond_tolerance && difference.is_worse_throughout() {
        Some(Ground::WorseThanBaseline.because(went))
    } else if is_beyond_tolerance {
        let stretches = difference.worse_stretches;
        let reason = format!("{went}, but was worse in only {stretches} tenths of the run");
        Some(Ground::Uncertain.because(reason))
    } else if difference.may_have_doubled(tolerance) {
        let reason = format!("{went}, and these runs cannot rule out that it doubled");
        Some(Ground::Uncertain.because(reason))
    } else {
        None
    }
}
