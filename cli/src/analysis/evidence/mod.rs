//! The rule of evidence: a run passes only what it has shown.
//!
//! `report`, `gate`, `compare`, sweeps and the search for capacity all take their ruling from here.
//!
//! A run of `bench` is no evidence if over 5% of its answers were cut a tenth short. An answer was
//! cut if it finished with `length` or `filtered`, or despite `--ignore-eos`.

mod finding;
mod habits;
mod load;
mod losses;
mod mean;
mod workload;

use std::time::Duration;

use goodput::{Class, Objective};

pub use self::finding::{Finding, Findings, Ground, Ruling};
pub(super) use self::load::extra_load;

use super::facts::COMMAND;
use super::limits;
use super::queue::Queue;
use super::run::{ClassRun, Run};
use super::stats::ratio;
use super::tier_counts::TierCounts;
use crate::render::format::{count, counted, exact_percent, percent, percent_beside};

/// The fact that says why a run of `bench` or `sim` lacks its end.
pub const CUT_SHORT: &str = "cut_short";
/// The fact that says that the user stopped it.
pub const INTERRUPTED: &str = "interrupted";
/// The fact that says how the answers fell far short of what `bench` asked for.
pub const UNANSWERED: &str = "unanswered";

/// A time that changes by less than this share of its limit has not changed, nor has a rate that
/// changes by less than this share of itself.
pub(super) const NEGLIGIBLE: f64 = 0.01;

/// What keeps a run from passing against its targets.
pub(super) fn of_run(run: &Run, queue: Queue) -> Findings {
    let gaps = gaps(run).into_iter();
    let mut findings: Findings = gaps.map(|why| Ground::Partial.because(why)).collect();
    if queue == Queue::Growing {
        findings.extend([Ground::GrowingQueue.because("the queue kept growing")]);
    }
    if run.lacks_limits && run.counts.former_misses > 0 {
        findings.extend([Ground::Unknown.because(format!(
            "{} missed the limits of the log's writer; give its --config, or --slo preset=chat for a proxy with none",
            counted(run.counts.former_misses, "request")
        ))]);
    }
    // A load test sets its own lengths, and reads no answer.
    let has_users = run.facts.get(COMMAND).is_none();
    // The requests that are lost could be all those of a class.
    let may_be_lost = run.input.lost_requests() > 0 && run.selection.conditions.is_empty();
    for (name, class) in &run.classes {
        if class.tiers.iter().all(|it| it.open == 0)
            && class.rows.is_empty()
            && (class.is_implied || !may_be_lost)
        {
            continue;
        }
        for (place, tier) in class.tiers.iter().enumerate() {
            let named = (class.tiers.len() > 1).then_some(&*tier.tier);
            let found = [
                (against_target(tier))
                    .map(|found| habits::may_be_packed(class, place).unwrap_or(found))
                    .or_else(|| habits::may_be_cut(class, place))
                    .or_else(|| habits::only_reasoned(class, place).filter(|_| has_users)),
                too_few(tier, class),
            ];
            findings.extend(found.into_iter().flatten().map(|it| it.about(name, named)));
        }
        findings.extend(too_many_invalid(run, class).map(|it| it.about(name, None)));
    }
    let unanswered = run.facts.get(UNANSWERED);
    findings.extend(unanswered.map(|why| Ground::Invalid.because(why)));
    findings
}

/// What keeps a run from passing against a baseline, whatever its figures are.
pub(super) fn of_pair(run: &Run, baseline: &Run, of_baseline: &Findings) -> Findings {
    // A baseline that was overloaded is still a fair thing to improve on.
    let doubts = of_baseline.doubts();
    let doubts = doubts.filter(|doubt| doubt.ground != Ground::GrowingQueue);
    let of_baseline = doubts.map(|doubt| Finding {
        ground: Ground::Uncertain,
        reason: format!("the baseline is no evidence, because {}", doubt.reason),
        ..doubt.clone()
    });
    let differences = workload::differences(run, baseline);
    differences.into_iter().chain(of_baseline).collect()
}

/// The milliseconds by which a time must differ from the baseline's for that to count.
pub(super) fn least_change_ms(class: &Class, time: Objective) -> f64 {
    let tightest = |time| {
        let stated = class.tiers().flat_map(|(_, slo)| limits::stated(slo));
        let limits = stated.filter(|&(limited, _)| limited == time);
        limits.map(|(_, limit)| limit).min()
    };
    // A change that is nothing to the first token is nothing to the whole request either.
    let limit = match time {
        Objective::E2e => tightest(time).or_else(|| tightest(Objective::Ttft)),
        _ => tightest(time),
    };
    limit.unwrap_or(Duration::ZERO).as_secs_f64() * 1e3 * NEGLIGIBLE
}

fn against_target(tier: &TierCounts) -> Option<Finding> {
    let (at_worst, at_best) = (tier.at_worst()?, tier.at_best()?);
    let target = exact_percent(tier.target);
    if at_best < tier.target {
        let at_most = if tier.unknown() > 0 { "at most " } else { "" };
        let at_best = percent_beside(at_best, tier.target);
        let reason = format!("attainment is {at_most}{at_best}, under the target of {target}");
        return Some(Ground::UnderTarget.because(reason));
    }
    let kinds = [
        (tier.unjudged - tier.open, "with no data for a limit"),
        (tier.open, "still open and slow"),
        (tier.unreadable, "unreadable"),
        (tier.lost, "on a bad line, undated or dropped from the log"),
    ];
    let kinds = kinds.iter().filter(|(requests, _)| *requests > 0);
    let kinds: Vec<_> = kinds
        .map(|(requests, kind)| format!("{} {kind}", count(*requests)))
        .collect();
    (at_worst < tier.target).then(|| {
        Ground::Unknown.because(format!(
            "if the unknown requests were misses, attainment would be {}, under {target} ({})",
            percent_beside(at_worst, tier.target),
            kinds.join(", ")
        ))
    })
}

fn too_few(tier: &TierCounts, class: &ClassRun) -> Option<Finding> {
    (!class.is_implied && tier.judged() < tier.min_samples).then(|| {
        Ground::TooFew.because(format!(
            "it has {}, and {} are needed to show {}",
            counted(tier.judged(), "judged request"),
            count(tier.min_samples),
            exact_percent(tier.target)
        ))
    })
}

fn too_many_invalid(run: &Run, class: &ClassRun) -> Option<Finding> {
    let main = class.tiers.first()?;
    // The implied class may have any few requests, so one of them must not be a large share.
    let requests = match class.is_implied {
        true => run.counts.measured,
        false => main.requests,
    };
    let share = ratio(main.invalid, requests).filter(|&share| share > run.max_invalid)?;
    Some(Ground::Invalid.because(format!(
        "{} of the requests say nothing ({} refused as invalid), and the limit is {}",
        percent(share),
        count(main.invalid),
        exact_percent(run.max_invalid)
    )))
}

/// Each reason to think that requests which belong to the run are not in it.
fn gaps(run: &Run) -> Vec<String> {
    let mut gaps = Vec::new();
    if let Some(how) = run.facts.get(CUT_SHORT) {
        gaps.push(format!("the run was cut short: {how}"));
    } else if run.facts.get(INTERRUPTED).is_some() {
        gaps.push("the run was cut short by a signal".to_owned());
    }
    if run.counts.held_back > 0 {
        let requests = counted(run.counts.held_back, "request");
        gaps.push(format!("bench held back {requests} at its own --max-open"));
    }
    if !run.input.incomplete_because.is_empty() {
        gaps.push("an unknown number of requests may be missing from the file".to_owned());
    }
    if run.counts.measured == 0 {
        let why = run.why_empty();
        let why = why.as_deref().unwrap_or("all are warm-up");
        gaps.push(format!("there are no requests: {why}"));
        return gaps;
    }
    let is_empty = |name: &&String| run.classes.get(*name).is_some_and(|it| it.rows.is_empty());
    for name in run.expected_classes.iter().filter(is_empty) {
        if run.counts.generating > 0 {
            gaps.push(format!("class {name} has no requests"));
        } else if run.rows().count() == implied_requests(run) && limits_e2e(&run.classes[name]) {
            // That limit was meant for these calls, and a pass would read as if they had met it.
            gaps.push(format!(
                "no call generates anything, so the e2e limit of class {name} judged none; \
                 put it in [class.embedding] of a --config file"
            ));
        }
    }
    gaps
}

fn implied_requests(run: &Run) -> usize {
    let implied = run.classes.values().filter(|class| class.is_implied);
    implied.map(|class| class.rows.len()).sum()
}

fn limits_e2e(class: &ClassRun) -> bool {
    class.class.slo().limit(Objective::E2e).is_some()
}
