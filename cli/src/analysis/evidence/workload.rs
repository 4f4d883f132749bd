//! Whether two runs did the same work, without which they cannot be compared.
//!
//! Answers are measured in tokens, in bytes without reasoning, and in such bytes for each token.

use goodput::{Finish, Grade, Objective, Outcome};

use super::finding::{Finding, Ground};
use super::mean::{Mean, differing_amounts, differing_shares};
use super::{load, losses};
use crate::analysis::facts::{COMMAND, SIMULATION};
use crate::analysis::row::Row;
use crate::analysis::run::{ClassRun, Run};

/// The ways in which a run's work differs from the baseline's.
pub fn differences(run: &Run, baseline: &Run) -> Vec<Finding> {
    let runs = [run, baseline];
    // It has no text.
    let has_simulation = (runs.iter()).any(|it| it.facts.get(COMMAND) == Some(SIMULATION));
    let has_files = runs.iter().all(|it| it.facts.get("prompts").is_some());
    let mut findings = load::differences(runs);
    for ((name, now), before) in run.classes.iter().zip(baseline.classes.values()) {
        if now.is_incidental() || before.is_incidental() {
            continue;
        }
        let mut found = differences_in_work([now, before]);
        let cached = differing_caches([now, before]).filter(|_| has_files);
        found.extend(cached.map(|what| Ground::OtherWork.unlike(&what)));
        let uncompared = uncompared_bytes([now, before]).filter(|_| !has_simulation);
        found.extend(uncompared.map(|it| Ground::Uncertain.because(it)));
        findings.extend(found.into_iter().map(|it| it.about(name, None)));
    }
    findings
}

fn differences_in_work(classes: [&ClassRun; 2]) -> Vec<Finding> {
    let [now, before] = classes.map(|class| class.rows.len());
    if (now == 0) != (before == 0) {
        let what = format!("{now} against {before} requests");
        return vec![Ground::OtherLoad.unlike(&what)];
    }
    let means = |value: &dyn Fn(&Row) -> Option<u64>| {
        classes.map(|class| Mean::of(class.rows.iter().filter_map(value)))
    };
    let shares = |is: &dyn Fn(&Row) -> Option<bool>| means(&|row| is(row).map(u64::from));
    let answer = |row: &Row| row.comparable_length().filter(|_| row.is_completed());
    let bytes = |row: &Row| row.answer_bytes().filter(|_| row.is_completed());
    // This varies far less than a length, so it shows lost text in a shorter run.
    let bytes_a_token = |row: &Row| {
        let is_counted = row.is_completed() && !row.is_timed_by_chunks();
        row.bytes_in_100_tokens().filter(|_| is_counted)
    };
    let lengths = differing_amounts(means(&answer), "output tokens on average")
        .or_else(|| differing_amounts(means(&bytes), "bytes of answer on average"))
        .or_else(|| {
            differing_amounts(
                means(&bytes_a_token),
                "bytes of answer in 100 output tokens",
            )
        });
    let finish_reasons = Finish::ALL.iter().rev().find_map(|&finish| {
        let shares = shares(&|row| Some(row.kind.finish? == finish));
        differing_shares(shares, &format!("finishing with `{finish}`"))
    });
    let differences = [
        differing_amounts(means(&Row::input_tokens), "prompt tokens on average"),
        lengths,
        finish_reasons,
        differing_shares(shares(&|row| row.kind.calls_tool), "ending in a tool call"),
        differing_shares(
            shares(&|row| row.kind.has_item),
            "with a tool call or an image",
        ),
        differing_shares(
            shares(&|row| Some(says_nothing(row))),
            "that could not be judged",
        ),
    ];
    let differences = differences.into_iter().flatten();
    let mut findings: Vec<_> = differences
        .map(|what| Ground::OtherWork.unlike(&what))
        .collect();

    for time in [Objective::Ttft, Objective::Tpot, Objective::E2e] {
        let has = |class: &ClassRun| class.rows.iter().any(|row| row.sample(time).is_some());
        if classes.map(has) == [false, true] {
            let reason = format!("the baseline has a {time}, and this run has none");
            findings.push(Ground::Uncertain.because(reason));
        }
    }
    findings.extend(losses::of(classes).map(|it| Ground::Uncertain.because(it)));
    findings
}

/// The prompts of a file find the prefix cache as the last run left it.
fn differing_caches(classes: [&ClassRun; 2]) -> Option<String> {
    let is_warm = |row: &Row| row.kind.is_warm.map(u64::from);
    let shares = classes.map(|class| Mean::of(class.rows.iter().filter_map(is_warm)));
    differing_shares(shares, "of prompts in the server's cache")
}

/// Only the bytes show text that was lost at an equal count. Another tool's file has no chunks of
/// answer either, and is compared by its counts.
fn uncompared_bytes(classes: [&ClassRun; 2]) -> Option<String> {
    let has_bytes = classes.map(|it| it.rows.iter().any(|row| row.answer_bytes().is_some()));
    let (lacking, name) = match has_bytes {
        [false, true] => (classes[0], "the run"),
        [true, false] => (classes[1], "the baseline"),
        _ => return None,
    };
    let has_answers = lacking.rows.iter().any(|row| row.answer_chunks() > Some(0));
    has_answers.then(|| {
        format!("{name} has no answer_bytes, so lost text would not show; record it again")
    })
}

/// Whether it is invalid, unreadable, or unjudged in some tier.
fn says_nothing(row: &Row) -> bool {
    let is_unread = row.is_excluded() && row.kind.outcome != Outcome::Cancelled;
    is_unread || row.kind.grades().any(|grade| grade == Grade::Unjudged)
}
