//! What a run is checked for.

use std::collections::BTreeMap;

use goodput::Slo;
use serde::Serialize;

use crate::analysis::compare::{Difference, Metric};
use crate::analysis::evidence::{Evidence, Standing};
use crate::analysis::{ClassReport, ClassRun, Report, Run, limits};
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
    /// The share of a run that may say nothing.
    pub unjudged: f64,
}

#[derive(Debug, Serialize)]
pub struct ClassChecks {
    pub tiers: Vec<TargetCheck>,
    pub against_baseline: Vec<BaselineCheck>,
    pub evidence: Evidence,
    /// Each thing that keeps the class from passing.
    #[serde(skip)]
    pub findings: Vec<(Ruling, String)>,
}

#[derive(Debug, Serialize)]
pub struct TargetCheck {
    pub tier: String,
    pub limits: String,
    pub target: f64,
    /// A request with no data for a limit is not counted as good.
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
    /// `None` for a p99 that too few requests lie beyond. It is then left to the others.
    pub result: Option<Ruling>,
}

/// The checks of each class that has requests in either run.
pub fn of(
    (run, report): &(Run, Report),
    baseline: Option<&(Run, Report)>,
    tolerance: Tolerance,
) -> BTreeMap<String, ClassChecks> {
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
            tiers: Vec::new(),
            against_baseline: Vec::new(),
            evidence: report.evidence,
            findings: Vec::new(),
        };
        for ((_, slo), standing) in class.class.tiers().zip(&report.standings) {
            checks.check_target(slo, standing, report, tolerance);
        }
        if let Some((old, old_report)) = before(name) {
            let needed = class.class.slo().min_samples();
            let objection = old_report.evidence.objection(tolerance.unjudged);
            if let Some(why) = objection.or_else(|| too_few(judged(old_report), needed)) {
                checks.doubt(format!("the baseline shows nothing, as {why}"));
            } else if judged(report) >= needed {
                for metric in Metric::of_quality(class) {
                    checks.check_against(metric, class, old, tolerance, tail);
                }
            }
        }
        (name.clone(), checks)
    };
    classes.into_iter().map(check).collect()
}

fn judged(report: &ClassReport) -> u64 {
    report.figures.good + report.figures.miss
}

fn too_few(judged: u64, needed: u64) -> Option<String> {
    (judged < needed.max(1)).then(|| {
        let judged = counted(judged, "judged request");
        format!("it has {judged}, and {} are needed", count(needed.max(1)))
    })
}

impl ClassChecks {
    fn doubt(&mut self, reason: String) {
        self.findings.push((Ruling::Inconclusive, reason));
    }

    fn check_target(
        &mut self,
        slo: &Slo,
        standing: &Standing,
        report: &ClassReport,
        tolerance: Tolerance,
    ) {
        let counted = standing.good + standing.miss;
        let target = exact_percent(standing.target);
        let finding = if standing.is_surely_under_target() && counted >= standing.min_samples {
            let attainment = percent(standing.good as f64 / counted as f64);
            let at_most = if standing.good_but_unjudged > 0 {
                "at most "
            } else {
                ""
            };
            Some((
                Ruling::Fail,
                format!("attainment is {at_most}{attainment}, under the target of {target}"),
            ))
        } else {
            let objection = standing
                .evidence(report.evidence)
                .objection(tolerance.unjudged);
            objection
                .or_else(|| too_few(standing.judged(), standing.min_samples))
                .or_else(|| {
                    (!standing.meets_target()).then(|| {
                        let unjudged = count(standing.good_but_unjudged);
                        format!("it meets {target} only if the {unjudged} with no data for a limit were good")
                    })
                })
                .or_else(|| {
                    // One bad line is to be expected of a log that is being written.
                    let lost = report.evidence.lost_lines;
                    (lost > 1 && !standing.can_afford(lost)).then(|| {
                        format!("it is under {target} if the {} bad lines were misses", count(lost))
                    })
                })
                .map(|reason| (Ruling::Inconclusive, reason))
        };
        self.tiers.push(TargetCheck {
            tier: standing.tier.clone(),
            limits: limits::describe(slo),
            target: standing.target,
            attainment: standing.attainment(),
            judged: standing.judged(),
            min_samples: standing.min_samples,
            result: finding.as_ref().map_or(Ruling::Pass, |(ruling, _)| *ruling),
        });
        self.findings.extend(
            finding.map(|(ruling, reason)| match report.standings.len() {
                1 => (ruling, reason),
                _ => (ruling, format!("in tier {}, {reason}", standing.tier)),
            }),
        );
    }

    fn check_against(
        &mut self,
        metric: Metric,
        class: &ClassRun,
        baseline: &ClassRun,
        tolerance: Tolerance,
        tail: f64,
    ) {
        let Some(before) = metric.measure(baseline.rows.iter()) else {
            return;
        };
        let Some(after) = metric.measure(class.rows.iter()) else {
            if metric.is_median() {
                self.doubt(format!(
                    "the baseline has a {metric}, and this run has none"
                ));
            }
            return;
        };
        let difference = Difference::new(metric, &before, &after, tail);
        let tolerance = if metric.is_share() {
            tolerance.share
        } else {
            tolerance.latency
        };
        let went = format!(
            "{metric} went from {} to {}",
            metric.show(difference.baseline),
            metric.show(difference.value)
        );
        let result = match difference.worsening() {
            Some([least, _]) if least > tolerance && !difference.is_worse_throughout() => {
                let stretches = difference.worse_stretches;
                self.doubt(format!(
                    "{went}, but was worse in only {stretches} tenths of the run"
                ));
                Some(Ruling::Inconclusive)
            }
            Some([least, _]) if least > tolerance => {
                self.findings.push((Ruling::Fail, went));
                Some(Ruling::Fail)
            }
            _ if difference.may_have_doubled(tolerance) => {
                self.doubt(format!(
                    "{went}, and these runs cannot rule out that it doubled"
                ));
                Some(Ruling::Inconclusive)
            }
            interval => interval.map(|_| Ruling::Pass),
        };
        self.against_baseline.push(BaselineCheck {
            difference,
            tolerance,
            result,
        });
    }
}
