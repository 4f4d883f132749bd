//! Whether two runs did the same work, without which they cannot be compared.

use goodput::{Finish, Grade, Objective, Outcome};

use super::finding::{Finding, Ground};
use super::losses;
use super::mean::{Mean, NOTABLE};
use crate::analysis::facts::{COMMAND, SIMULATION};
use crate::analysis::row::Row;
use crate::analysis::run::{ClassRun, Run};
use crate::render::format::{number, percent};

/// The ways in which a run's work differs from the baseline's.
pub fn differences(run: &Run, baseline: &Run) -> Vec<Finding> {
    let runs = [run, baseline];
    let stated = stated_load(runs);
    // In a closed loop the rate is a result.
    let is_closed = runs.iter().all(|it| it.facts.get("concurrency").is_some());
    // It has no text.
    let has_simulation = (runs.iter()).any(|it| it.facts.get(COMMAND) == Some(SIMULATION));
    let mut findings = Vec::new();
    for ((name, now), before) in run.classes.iter().zip(baseline.classes.values()) {
        if now.is_incidental() || before.is_incidental() {
            continue;
        }
        let mut found = differences_in_work([now, before]);
        let uncompared = uncompared_bytes([now, before]).filter(|_| !has_simulation);
        found.extend(uncompared.map(|it| Ground::Uncertain.because(it)));
        if stated.is_none() && !is_closed {
            let rates = [(now, run), (before, baseline)];
            let rates =
                rates.map(|(class, run)| Mean::arrival_rate(&class.rows, busy_replicas(run)));
            let differs = differing_amounts(rates, "arrivals a second for each replica");
            found.extend(differs.map(|what| unlike(Ground::OtherLoad, &what)));
        }
        findings.extend(found.into_iter().map(|it| it.about(name, None)));
    }
    let whole = stated.or_else(|| whole_load(runs).filter(|_| !is_closed));
    findings.extend(whole.map(|what| unlike(Ground::OtherLoad, &what)));
    findings
}

fn busy_replicas(run: &Run) -> f64 {
    f64::from(run.replicas()) * run.served_by.evenness()
}

/// The requests that `--where` leaves out slow the others all the same.
fn whole_load(runs: [&Run; 2]) -> Option<String> {
    runs.iter().find(|run| run.counts.other_load > 0)?;
    let load = |run: &Run| {
        let requests = (run.counts.measured + run.counts.other_load) as f64;
        let value = requests / run.timing.on_one_clock()?.arrival_seconds()? / busy_replicas(run);
        let error = value / requests.sqrt();
        Some(Mean { value, error })
    };
    let unit = "arrivals a second for each replica, counting those that --where leaves out";
    differing_amounts(runs.map(load), unit)
}

/// The share by which more requests of a class came to each replica than in the baseline.
pub fn extra_load(class: &str, run: &Run, baseline: &Run) -> f64 {
    let rate = |run: &Run| Mean::arrival_rate(&run.classes.get(class)?.rows, busy_replicas(run));
    let rates = rate(run).zip(rate(baseline));
    rates.map_or(0.0, |(now, before)| {
        (now.value / before.value - 1.0).max(0.0)
    })
}

fn unlike(ground: Ground, what: &str) -> Finding {
    ground.because(format!("the run is unlike its baseline, with {what}"))
}

/// What `bench` or `sim` was told to offer is exact, however short the run.
fn stated_load(runs: [&Run; 2]) -> Option<String> {
    if let [Some(now), Some(before)] = runs.map(|run| run.facts.get("load"))
        && now != before
    {
        return Some(format!("its {now} against the baseline's {before}"));
    }
    let are_open_loops = runs.iter().all(|run| run.facts.get("rate").is_some());
    for fact in ["arrivals", "burstiness", "burst", "ramp_to"] {
        let [now, before] = runs.map(|run| run.facts.get(fact).unwrap_or("none"));
        if are_open_loops && now != before {
            return Some(format!("{fact} {now} against the baseline's {before}"));
        }
    }
    let units = [
        ("rate", "arrivals a second for each replica"),
        ("concurrency", "concurrent requests for each replica"),
    ];
    units.into_iter().find_map(|(fact, unit)| {
        let load = |run: &Run| {
            let value = run.facts.get(fact)?.parse::<f64>().ok()? / f64::from(run.replicas());
            Some(Mean { value, error: 0.0 })
        };
        differing_amounts(runs.map(load), unit)
    })
}

fn differences_in_work(classes: [&ClassRun; 2]) -> Vec<Finding> {
    let [now, before] = classes.map(|class| class.rows.len());
    if (now == 0) != (before == 0) {
        let what = format!("{now} against {before} requests");
        return vec![unlike(Ground::OtherLoad, &what)];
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
        .map(|what| unlike(Ground::OtherWork, &what))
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

fn differing_amounts([now, before]: [Option<Mean>; 2], unit: &str) -> Option<String> {
    let (now, before) = (now?, before?);
    let differs = now.differs_from(&before, NOTABLE * now.value.min(before.value));
    let [now, before] = [now.value, before.value].map(number);
    differs.then(|| format!("{now} against {before} {unit}"))
}

fn differing_shares([now, before]: [Option<Mean>; 2], what: &str) -> Option<String> {
    let (now, before) = (now?, before?);
    let differs = now.differs_from(&before, NOTABLE);
    let [now, before] = [now.value, before.value].map(percent);
    differs.then(|| format!("{now} against {before} {what}"))
}
