//! What a run is checked for.

use std::collections::BTreeMap;

use goodput::Slo;
use serde::Serialize;

use crate::analysis::compare::{Difference, Measurement, Metric};
use crate::analysis::evidence::{Evidence, TierCounts};
use crate::analysis::{ClassReport, ClassRun, Report, Run, limits};
use crate::render::format::{count, exact_percent, percent};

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
    /// The share of a run that may be invalid, unreadable or unjudged.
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
    /// A request with no data for a limit is in neither this nor `judged`.
    pub attainment: Option<f64>,
    pub judged: u64,
    pub min_samples: u64,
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

/// One class of one run.
#[derive(Clone, Copy)]
struct Sample<'a> {
    run: &'a ClassRun,
    report: &'a ClassReport,
}

impl<'a> Sample<'a> {
    fn of((run, report): &'a (Run, Report), class: &str) -> Self {
        Self {
            run: &run.classes()[class],
            report: &report.classes[class],
        }
    }

    /// Why its figures cannot be compared with another run's, if they cannot.
    fn too_few(self) -> Option<String> {
        // A request that lacks one time still has the others.
        self.report.tier_counts[0].at_best().too_few()
    }
}

/// The checks of each class that has requests in either run.
pub fn of(
    candidate: &(Run, Report),
    baseline: Option<&(Run, Report)>,
    tolerance: Tolerance,
) -> BTreeMap<String, ClassChecks> {
    let has_requests = |name: &&String| {
        let mut runs = [candidate].into_iter().chain(baseline);
        !candidate.0.classes()[*name].is_absent()
            && runs.any(|(run, _)| !run.classes()[*name].rows.is_empty())
    };
    let names: Vec<_> = candidate.0.classes().keys().filter(has_requests).collect();
    // Every comparison is another chance of a false alarm, so they share the allowance.
    let comparisons = |name: &&String| {
        let class = &candidate.0.classes()[*name];
        Metric::of_quality(class).len() + class.class.tiers().skip(1).count()
    };
    let tail = FALSE_ALARM_RATE / names.iter().map(comparisons).sum::<usize>() as f64;

    let check = |name: &String| {
        let now = Sample::of(candidate, name);
        let mut checks = ClassChecks {
            tiers: Vec::new(),
            against_baseline: Vec::new(),
            evidence: now.report.evidence,
            findings: Vec::new(),
        };
        for ((_, slo), counts) in now.run.class.tiers().zip(&now.report.tier_counts) {
            checks.check_target(slo, counts, now.report, tolerance);
        }
        let is_compared = |(before, _): &&(Run, Report)| {
            !now.run.is_incidental() && !before.classes()[name].is_incidental()
        };
        if let Some(baseline) = baseline.filter(is_compared) {
            checks.check_baseline(now, Sample::of(baseline, name), tolerance, tail);
        }
        (name.clone(), checks)
    };
    names.into_iter().map(check).collect()
}

/// What keeps a tier from passing against its target.
fn target_finding(
    counts: &TierCounts,
    class: Evidence,
    max_unjudged: f64,
) -> Option<(Ruling, String)> {
    let target = exact_percent(counts.target);
    let at_best = counts.at_best();
    if at_best.is_under_target() && at_best.too_few().is_none() {
        let attainment = percent(at_best.attainment()?);
        let at_most = match counts.unjudged {
            0 => "",
            _ => "at most ",
        };
        let reason = format!("attainment is {at_most}{attainment}, under the target of {target}");
        return Some((Ruling::Fail, reason));
    }
    let objection = counts.evidence(class).objection(max_unjudged);
    let doubt = if let Some(why) = objection.or_else(|| counts.too_few()) {
        why
    } else if !counts.meets_target() {
        let unjudged = count(counts.unjudged);
        format!("it meets {target} only if the {unjudged} with no data for a limit were good")
    } else if counts.depends_on_lost_lines(class) {
        let lines = count(class.lost_lines);
        format!("it is under {target} if the {lines} bad lines were misses")
    } else {
        return None;
    };
    Some((Ruling::Inconclusive, doubt))
}

/// What keeps a figure from passing against the baseline's.
fn baseline_finding(difference: &Difference, tolerance: f64) -> Option<(Ruling, String)> {
    let metric = difference.metric;
    let went = format!(
        "{metric} went from {} to {}",
        metric.show(difference.baseline),
        metric.show(difference.value)
    );
    let is_beyond_tolerance = (difference.worsening()).is_some_and(|[least, _]| least > tolerance);
    if is_beyond_tolerance && difference.is_worse_throughout() {
        Some((Ruling::Fail, went))
    } else if is_beyond_tolerance {
        let stretches = difference.worse_stretches;
        let reason = format!("{went}, but was worse in only {stretches} tenths of the run");
        Some((Ruling::Inconclusive, reason))
    } else if difference.may_have_doubled(tolerance) {
        let reason = format!("{went}, and these runs cannot rule out that it doubled");
        Some((Ruling::Inconclusive, reason))
    } else {
        None
    }
}

impl ClassChecks {
    fn doubt(&mut self, reason: String) {
        self.findings.push((Ruling::Inconclusive, reason));
    }

    fn check_target(
        &mut self,
        slo: &Slo,
        counts: &TierCounts,
        report: &ClassReport,
        tolerance: Tolerance,
    ) {
        let finding = target_finding(counts, report.evidence, tolerance.unjudged);
        self.tiers.push(TargetCheck {
            tier: counts.tier.clone(),
            limits: limits::describe(slo),
            target: counts.target,
            attainment: counts.attainment(),
            judged: counts.judged(),
            min_samples: counts.min_samples,
            result: finding.as_ref().map_or(Ruling::Pass, |(ruling, _)| *ruling),
            against_baseline: None,
        });
        let named = finding.map(|(ruling, reason)| (ruling, report.in_tier(counts, reason)));
        self.findings.extend(named);
    }

    fn check_baseline(
        &mut self,
        now: Sample<'_>,
        before: Sample<'_>,
        tolerance: Tolerance,
        tail: f64,
    ) {
        let objection = before.report.evidence.objection(tolerance.unjudged);
        if let Some(why) = objection.or_else(|| before.too_few()) {
            return self.doubt(format!("the baseline is no evidence, because {why}"));
        }
        if now.too_few().is_some() {
            // The check of the target has said so.
            return;
        }
        // A run that is no evidence at all has been told so, in better words.
        if now.report.objection(tolerance.unjudged).is_none()
            && let Some(why) = now.report.evidence_lost_against(before.report)
        {
            self.doubt(why);
        }
        for metric in Metric::of_quality(now.run) {
            self.check_figure(metric, now, before, tolerance, tail);
        }
        self.check_further_tiers(now, before, tolerance, tail);
    }

    fn check_figure(
        &mut self,
        metric: Metric,
        now: Sample<'_>,
        before: Sample<'_>,
        tolerance: Tolerance,
        tail: f64,
    ) {
        match [before, now].map(|sample| metric.measure(sample.run.rows.iter())) {
            [Some(before), Some(now)] => {
                let difference = Difference::new(metric, &before, &now, tail);
                let (check, finding) = BaselineCheck::of(difference, tolerance);
                self.against_baseline.push(check);
                self.findings.extend(finding);
            }
            [Some(_), None] if metric.is_median() => {
                self.doubt(format!(
                    "the baseline has a {metric}, and this run has none"
                ));
            }
            _ => {}
        }
    }

    fn check_further_tiers(
        &mut self,
        now: Sample<'_>,
        before: Sample<'_>,
        tolerance: Tolerance,
        tail: f64,
    ) {
        let tiers = now.run.class.tiers().zip(&before.report.tier_counts);
        for (index, ((_, slo), old)) in tiers.enumerate().skip(1) {
            let objection = (old.evidence(before.report.evidence)).objection(tolerance.unjudged);
            if let Some(why) = objection.or_else(|| old.too_few()) {
                let reason = format!("the baseline is no evidence, because {why}");
                self.doubt(now.report.in_tier(old, reason));
            } else if self.tiers[index].judged >= old.min_samples
                && let [Some(old_share), Some(share)] =
                    [before, now].map(|sample| Measurement::of_tier(slo, &sample.run.rows))
            {
                let difference = Difference::new(Metric::Attainment, &old_share, &share, tail);
                let (check, finding) = BaselineCheck::of(difference, tolerance);
                self.tiers[index].against_baseline = Some(check);
                let named = finding.map(|(ruling, why)| (ruling, now.report.in_tier(old, why)));
                self.findings.extend(named);
            }
        }
    }
}

impl BaselineCheck {
    /// The check, and what it found unless the figure passes.
    fn of(difference: Difference, tolerance: Tolerance) -> (Self, Option<(Ruling, String)>) {
        let tolerance = if difference.metric.is_share() {
            tolerance.share
        } else {
            tolerance.latency
        };
        let finding = baseline_finding(&difference, tolerance);
        let result = match &finding {
            Some((ruling, _)) => Some(*ruling),
            None => difference.interval.map(|_| Ruling::Pass),
        };
        let check = Self {
            difference,
            tolerance,
            result,
        };
        (check, finding)
    }
}
