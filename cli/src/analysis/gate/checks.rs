//! What a run is checked for.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::compare::{Difference, Metric};
use crate::analysis::{ClassReport, ClassRun, Report, Run};
use crate::render::format::{count, counted, exact_percent, percent};

/// The most often that a run no worse than its baseline may fail by chance, over all checks.
const FALSE_ALARM_RATE: f64 = 0.05;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Pass,
    Inconclusive,
    Fail,
}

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
    /// What could not be checked, and keeps the class from passing.
    #[serde(skip)]
    gaps: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct TargetCheck {
    pub tier: String,
    pub target: f64,
    pub attainment: Option<f64>,
    pub judged: u64,
    pub min_samples: u64,
    pub result: Ruling,
}

#[derive(Debug, Serialize)]
pub struct BaselineCheck {
    #[serde(flatten)]
    pub difference: Difference,
    pub tolerance: f64,
    /// `None` for a percentile that too few requests lie beyond. It is then left to the others.
    pub result: Option<Ruling>,
}

/// The checks of each class that has requests in either run.
pub fn of(
    candidate: &(Run, Report),
    baseline: Option<&(Run, Report)>,
    tolerance: Tolerance,
) -> BTreeMap<String, ClassChecks> {
    let (run, report) = candidate;
    let before =
        |name: &str| baseline.map(|(run, report)| (&run.classes()[name], &report.classes[name]));
    let classes: Vec<_> = run
        .classes()
        .iter()
        .filter(|(name, class)| {
            !class.rows.is_empty() || before(name).is_some_and(|(class, _)| !class.rows.is_empty())
        })
        .collect();
    // Every comparison is another chance of a false alarm, so they share the allowance.
    let comparisons: usize = classes
        .iter()
        .map(|(_, class)| Metric::of_quality(class).len())
        .sum();
    let tail = FALSE_ALARM_RATE / comparisons as f64;

    let check = |(name, class): (&String, &ClassRun)| {
        let report = &report.classes[name];
        let mut checks = ClassChecks {
            tiers: target_checks(class, report),
            against_baseline: Vec::new(),
            gaps: unjudged_limits(report),
        };
        if let Some((old, old_report)) = before(name) {
            let needed = class.class.slo().min_samples();
            if judged(old_report) < needed {
                let has = counted(judged(old_report), "judged request");
                checks.gaps.push(format!(
                    "the baseline has {has}, and {} are needed",
                    count(needed)
                ));
            } else if judged(report) >= needed {
                checks.against_baseline = baseline_checks(class, old, tolerance, tail);
            }
        }
        (name.clone(), checks)
    };
    classes.into_iter().map(check).collect()
}

fn judged(report: &ClassReport) -> u64 {
    report.figures.good + report.figures.miss
}

fn target_checks(class: &ClassRun, report: &ClassReport) -> Vec<TargetCheck> {
    let check = |(tier, slo): (&str, &goodput::Slo)| {
        let (attainment, judged, unjudged) = match report.tiers.get(tier) {
            Some(tier) => (tier.attainment, tier.good + tier.miss, tier.unjudged),
            None => (report.figures.attainment, judged(report), 0),
        };
        let result = match attainment.filter(|_| judged >= slo.min_samples()) {
            Some(attainment) if attainment < slo.target() => Ruling::Fail,
            Some(_) if unjudged * 2 <= judged => Ruling::Pass,
            _ => Ruling::Inconclusive,
        };
        TargetCheck {
            tier: tier.to_owned(),
            target: slo.target(),
            attainment,
            judged,
            min_samples: slo.min_samples(),
            result,
        }
    };
    class.class.tiers().map(check).collect()
}

/// A limit that most requests have no data for has not been passed.
fn unjudged_limits(report: &ClassReport) -> Vec<String> {
    let unjudged = report.figures.unjudged.iter();
    unjudged
        .filter(|&(objective, &requests)| {
            requests * 2 > judged(report) || report.objectives[objective].attainment.is_none()
        })
        .map(|(objective, &requests)| {
            format!(
                "the {objective} limit is unjudged in {}",
                counted(requests, "request")
            )
        })
        .collect()
}

fn baseline_checks(
    class: &ClassRun,
    baseline: &ClassRun,
    tolerance: Tolerance,
    tail: f64,
) -> Vec<BaselineCheck> {
    let check = |metric: Metric| {
        let (before, after) = (
            metric.measure(&baseline.rows, None)?,
            metric.measure(&class.rows, None)?,
        );
        let difference = Difference::new(metric, &before, &after, tail);
        let tolerance = if metric.is_share() {
            tolerance.share
        } else {
            tolerance.latency
        };
        let result = difference.worsening().map(|[least, _]| {
            if least > tolerance {
                Ruling::Fail
            } else {
                Ruling::Pass
            }
        });
        Some(BaselineCheck {
            difference,
            tolerance,
            result,
        })
    };
    Metric::of_quality(class)
        .into_iter()
        .filter_map(check)
        .collect()
}

impl ClassChecks {
    /// Each thing that keeps the class from passing, as a sentence.
    pub fn findings(&self, class: &str) -> Vec<(Ruling, String)> {
        let mut findings = Vec::new();
        for check in &self.tiers {
            let tier = if self.tiers.len() > 1 {
                format!(" in tier {}", check.tier)
            } else {
                String::new()
            };
            let reason = match (check.result, check.attainment) {
                (Ruling::Pass, _) => continue,
                (Ruling::Fail, Some(attainment)) => format!(
                    "attainment{tier} is {}, under the target of {}",
                    percent(attainment),
                    exact_percent(check.target)
                ),
                _ if check.judged >= check.min_samples.max(1) => {
                    format!("most requests have no data for a limit{tier}")
                }
                _ => format!(
                    "it has {}{tier}, and {} are needed",
                    counted(check.judged, "judged request"),
                    count(check.min_samples)
                ),
            };
            findings.push((check.result, reason));
        }
        for check in self
            .against_baseline
            .iter()
            .filter(|check| check.result == Some(Ruling::Fail))
        {
            let Difference {
                metric,
                baseline,
                value,
                ..
            } = check.difference;
            findings.push((
                Ruling::Fail,
                format!(
                    "{metric} went from {} to {}",
                    metric.show(baseline),
                    metric.show(value)
                ),
            ));
        }
        findings.extend(
            self.gaps
                .iter()
                .map(|gap| (Ruling::Inconclusive, gap.clone())),
        );
        findings
            .into_iter()
            .map(|(ruling, reason)| (ruling, format!("Class {class}: {reason}.")))
            .collect()
    }
}
