//! From differences to words: better, worse, or too uncertain to say.
//!
//! A figure is `probably_better` or `probably_worse` if only its own 95% interval excludes zero, or
//! a later start may have paid for a quicker `tpot`, or only the end came sooner. It is
//! `inconclusive` if it may have doubled, has tripled, is worse only for a while or is due to an
//! estimated `tpot`, or if the rule of evidence casts doubt on it.

use std::collections::BTreeMap;

use goodput::{Class, Objective};
use serde::Serialize;

use super::metric::Measurement;
use super::{Difference, Entry, Metric};
use crate::analysis::evidence::Findings;
use crate::analysis::stats::TAIL_OF_95;
use crate::analysis::{ClassRun, Figures};

/// If a run answers this much less of its requests, its times are those of the lucky ones.
const FEWER_ANSWERED: f64 = 0.05;
/// The bounds of an estimate are measured too, so a change must pass them by this share.
const BEYOND_BOUNDS: f64 = 0.05;
const MAX_REASONS: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub difference: Difference,
    pub reading: Reading,
    #[serde(skip)]
    may_have_doubled: bool,
    /// It was worse, but only for a while, or as an estimate whose bounds allow for no change.
    #[serde(skip)]
    may_be_worse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    Better,
    Worse,
    /// Beyond its own 95% interval only. Among many figures, chance alone does that to some.
    ProbablyBetter,
    ProbablyWorse,
    WithinChance,
    /// A time or a rate that changed by too little to matter.
    Negligible,
    /// A figure that may have doubled, or one on which the rule of evidence casts doubt.
    Inconclusive,
    TooFewRequests,
    /// The quicker run answered fewer of its requests.
    NotComparable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Better,
    Worse,
    Mixed,
    Same,
    Inconclusive,
}

impl Change {
    /// Takes back its reading, if it is an estimated time whose bounds allow for no change.
    pub(super) fn doubt_estimate(&mut self, [before, now]: [&ClassRun; 2]) {
        let Difference {
            metric,
            baseline,
            value,
            ..
        } = self.difference;
        let (runs, ratio) = match self.reading {
            Reading::Worse | Reading::ProbablyWorse => ([before, now], value / baseline),
            Reading::Better | Reading::ProbablyBetter => ([now, before], baseline / value),
            _ => return,
        };
        let error = metric.estimation_error(runs);
        if error > 0.0 && ratio <= (1.0 + error) * (1.0 + BEYOND_BOUNDS) {
            (self.reading, self.may_be_worse) = (Reading::Inconclusive, value > baseline);
        }
    }
}

type Measured<'a> = (&'a Figures, &'a [(Metric, Option<Measurement>)]);

/// `groups` is how many such lists are read together. They share the 5% chance of a wrong reading.
pub fn changes(
    (old_figures, old): Measured<'_>,
    (figures, new): Measured<'_>,
    limits: &Class,
    groups: usize,
) -> Vec<Change> {
    let strict_tail = TAIL_OF_95 / (groups * old.len()) as f64;
    let answered = |figures: &Figures| figures.answered_share().unwrap_or(0.0);
    let more_answered = answered(figures) - answered(old_figures);
    let change = |((metric, before), (_, after)): (&(Metric, Option<_>), &(Metric, Option<_>))| {
        let (before, after) = (before.as_ref()?, after.as_ref()?);
        let difference = Difference::new(*metric, before, after, TAIL_OF_95);
        let strict = Difference::new(*metric, before, after, strict_tail);
        let is_time = matches!(metric, Metric::Latency(..));
        let least_change = difference.least_change(limits);
        let is_negligible = difference.change.abs() < least_change;
        let has_tripled = difference.has_tripled(least_change);
        // A tail may come from one chance queue, which its interval does not allow for.
        let is_brief = |from, to| {
            is_time && !Difference::new(*metric, from, to, strict_tail).is_worse_throughout()
        };
        let reading = match difference.worsening().zip(strict.worsening()) {
            Some(([_, most], _)) if is_time && most < 0.0 && more_answered < -FEWER_ANSWERED => {
                Reading::NotComparable
            }
            Some(([least, _], _)) if is_time && least > 0.0 && more_answered > FEWER_ANSWERED => {
                Reading::NotComparable
            }
            Some(([least, most], _)) if is_negligible && (least > 0.0 || most < 0.0) => {
                Reading::Negligible
            }
            Some((_, [least, _])) if least > 0.0 && is_brief(before, after) => {
                Reading::Inconclusive
            }
            Some((_, [least, _])) if least > 0.0 => Reading::Worse,
            Some((_, [_, most])) if most < 0.0 && !is_brief(after, before) => Reading::Better,
            Some(_) if has_tripled => Reading::Inconclusive,
            Some(([least, _], _)) if least > 0.0 => Reading::ProbablyWorse,
            Some(([_, most], _)) if most < 0.0 => Reading::ProbablyBetter,
            Some(_) if difference.may_have_doubled(least_change) => Reading::Inconclusive,
            Some(_) => Reading::WithinChance,
            // No good request at all leaves nothing to take an interval of.
            None if *metric == Metric::Goodput
                && figures.good == 0
                && matches!(before, Measurement::Positive(_)) =>
            {
                Reading::Worse
            }
            None if *metric == Metric::Goodput
                && old_figures.good == 0
                && matches!(after, Measurement::Positive(_)) =>
            {
                Reading::Better
            }
            None => Reading::TooFewRequests,
        };
        Some(Change {
            may_have_doubled: reading != Reading::NotComparable
                && difference.may_have_doubled(least_change),
            may_be_worse: reading == Reading::Inconclusive
                && (has_tripled || strict.worsening().is_some_and(|[least, _]| least > 0.0)),
            difference,
            reading,
        })
    };
    let mut changes: Vec<_> = old.iter().zip(new).filter_map(change).collect();
    doubt_pace(&mut changes);
    doubt_ends(&mut changes);
    changes
}

/// Where neither the start nor the pace is better, answers end sooner only because they are shorter.
fn doubt_ends(changes: &mut [Change]) {
    let time = |change: &Change| match change.difference.metric {
        Metric::Latency(time, _) => Some(time),
        _ => None,
    };
    let is_end = |it: &Change| matches!(time(it), Some(Objective::E2e | Objective::Ttlt));
    let has_pace = changes.iter().any(|it| time(it) == Some(Objective::Tpot));
    let mut gains: Vec<_> = (changes.iter_mut())
        .filter(|it| time(it).is_some() && it.reading == Reading::Better)
        .collect();
    if has_pace && gains.iter().all(|it| is_end(it)) {
        (gains.iter_mut()).for_each(|it| it.reading = Reading::ProbablyBetter);
    }
}

/// Holding back the first tokens shortens `tpot`, though no token comes sooner. So a quicker pace is
/// a gain only if it saves more than the start may have lost unseen.
fn doubt_pace(changes: &mut [Change]) {
    let median =
        |time| (changes.iter()).find(|it| it.difference.metric == Metric::Latency(time, 50));
    let start = median(Objective::Ttft).filter(|it| it.reading != Reading::Worse);
    let (Some(start), Some(end)) = (start, median(Objective::E2e)) else {
        return;
    };
    let (start, end) = (&start.difference, &end.difference);
    let lost = start.worsening().map_or(0.0, |[_, most]| most) * start.baseline;
    let streaming = end.baseline - start.baseline;
    for it in changes
        .iter_mut()
        .filter(|it| it.reading == Reading::Better)
    {
        let is_pace = matches!(it.difference.metric, Metric::Latency(Objective::Tpot, _));
        if is_pace && -it.difference.change * streaming < lost {
            it.reading = Reading::ProbablyBetter;
        }
    }
}

/// The verdict on one run against the first, and a sentence that gives it.
pub fn of_run(
    run: usize,
    names: &[String],
    classes: &BTreeMap<String, Vec<Entry>>,
    findings: &Findings,
) -> (Verdict, String) {
    let (name, baseline) = (&names[run], &names[0]);
    let place = |class: &str| match classes.len() {
        1 => String::new(),
        _ => format!(" in class {class}"),
    };
    let list = |is_wanted: &dyn Fn(&Change) -> bool| {
        let mut reasons = Vec::new();
        for (class, entries) in classes {
            let entry = &entries[run];
            let of_tiers = entry.tiers.iter().flat_map(|(name, tier)| {
                let changes = tier.differences.iter();
                changes.map(move |change| (change, format!(" in tier {name}")))
            });
            let of_class = entry
                .differences
                .iter()
                .map(|change| (change, String::new()));
            for (change, tier) in of_tiers
                .chain(of_class)
                .filter(|(change, _)| is_wanted(change))
            {
                let Difference { metric, change, .. } = change.difference;
                reasons.push(format!(
                    "{metric} {}{tier}{}",
                    metric.show_change(change),
                    place(class)
                ));
            }
        }
        reasons.truncate(MAX_REASONS);
        Some(reasons.join(", ")).filter(|reasons| !reasons.is_empty())
    };
    let doubt = findings.doubts().next();
    let doubt = doubt.map(|it| it.clause(classes.len() > 1)).or_else(|| {
        let medians = list(&|change| change.may_have_doubled)?;
        Some(format!("a doubled median cannot be ruled out ({medians})"))
    });
    let doubt = doubt.or_else(|| {
        let times = list(&|change| change.may_be_worse)?;
        Some(format!(
            "it was slower only for a while, or by an estimate ({times})"
        ))
    });
    let worse = list(&|change| change.reading == Reading::Worse);
    let better = list(&|change| change.reading == Reading::Better);
    // Where times moved both ways, the user's own limits say which of them matter.
    let [fewer_good, more_good] = [Reading::Worse, Reading::Better].map(|reading| {
        list(&|change| change.reading == reading && change.difference.metric == Metric::Attainment)
            .is_some()
    });
    let (verdict, words) = match (worse, better, doubt) {
        (Some(worse), Some(better), _) if fewer_good && !more_good => (
            Verdict::Worse,
            format!("is worse than {baseline}: {worse}, despite {better}"),
        ),
        (Some(worse), Some(better), None) if more_good && !fewer_good => (
            Verdict::Better,
            format!("is better than {baseline}: {better}, despite {worse}"),
        ),
        (Some(worse), Some(better), _) => (
            Verdict::Mixed,
            format!("is worse than {baseline} in {worse}, and better in {better}"),
        ),
        (Some(worse), None, _) => (Verdict::Worse, format!("is worse than {baseline}: {worse}")),
        (None, _, Some(doubt)) => (
            Verdict::Inconclusive,
            format!("against {baseline} is inconclusive: {doubt}"),
        ),
        (None, Some(better), None) => (
            Verdict::Better,
            format!("is better than {baseline}: {better}"),
        ),
        (None, None, None) => (
            Verdict::Same,
            format!("does not clearly differ from {baseline}"),
        ),
    };
    (verdict, format!("{name} {words}."))
}
