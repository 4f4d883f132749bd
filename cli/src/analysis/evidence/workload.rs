//! Whether two runs did the same work, without which they cannot be compared.

use goodput::{Finish, Grade, Objective, Outcome};
use statrs::statistics::Statistics;

use super::NEGLIGIBLE;
use super::finding::{Finding, Ground};
use crate::analysis::facts::{COMMAND, SIMULATION};
use crate::analysis::row::Row;
use crate::analysis::run::{ClassRun, Run};
use crate::analysis::stats::quantile;
use crate::render::format::{millis, number, percent};

/// A difference counts from this share of the smaller value on, or for shares from this many points…
const NOTABLE: f64 = 0.1;
/// …if it is also this many standard errors.
const BEYOND_CHANCE: f64 = 3.5;
/// Requests that end with no answer are lost to their users, so fewer of them count, on less evidence.
const NOTABLY_EMPTY: f64 = 0.01;
const LIKELY_EMPTIER: f64 = 2.0;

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
            let rates = rates.map(|(class, run)| Mean::arrival_rate(&class.rows, run.replicas()));
            let differs = differing_amounts(rates, "arrivals a second for each replica");
            found.extend(differs.map(|what| unlike(Ground::OtherLoad, &what)));
        }
        findings.extend(found.into_iter().map(|it| it.about(name, None)));
    }
    findings.extend(stated.map(|what| unlike(Ground::OtherLoad, &what)));
    findings
}

/// The share by which more requests of a class came to each replica than in the baseline.
pub fn extra_load(class: &str, run: &Run, baseline: &Run) -> f64 {
    let rate = |run: &Run| Mean::arrival_rate(&run.classes.get(class)?.rows, run.replicas());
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
    let answer = |row: &Row| row.answer_length().filter(|_| row.is_completed());
    let bytes = |row: &Row| row.answer_bytes().filter(|_| row.is_completed());
    // This varies far less than a length, so it shows lost text in a shorter run.
    let bytes_a_token = |row: &Row| {
        bytes(row)?
            .saturating_mul(100)
            .checked_div(row.reported_tokens()?)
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
    let doubts = [lost_answers, cut_answers, hidden_slowdown, longer_stalls];
    let doubts = doubts.into_iter().filter_map(|doubt| doubt(classes));
    findings.extend(doubts.map(|it| Ground::Uncertain.because(it)));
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

/// An estimate of `tpot` can fall while the pace gets slower, as when hidden tokens are no longer
/// reported. The most that it can be then still rises.
fn hidden_slowdown([now, before]: [&ClassRun; 2]) -> Option<String> {
    now.rows.iter().find(|row| row.has_estimated_tpot())?;
    let slowest = |row: &Row| Some(row.bounds(Objective::Tpot)?[1]);
    let [now, before] = [now, before].map(|it| Mean::of(it.rows.iter().filter_map(slowest)));
    let (now, before) = (now?, before?);
    let has_risen = now.exceeds(&before, NOTABLE * before.value, BEYOND_CHANCE);
    let [now, before] = [now, before].map(|it| millis(it.value / 1e3));
    has_risen.then(|| format!("its tpot is an estimate, and may be {now} against {before}"))
}

/// Equal counts can hide a broken parser, whose tokens all pass for reasoning or never arrive. Not
/// every log has the bytes that show it. Chunks do too, as far as that holds for any size of chunk.
fn lost_answers([now, before]: [&ClassRun; 2]) -> Option<String> {
    let mean = |class: &ClassRun, value: fn(&Row) -> Option<u64>| {
        let completed = class.rows.iter().filter(|row| row.is_completed());
        Mean::of(completed.filter_map(value))
    };
    let is_empty = |row: &Row| Some(u64::from(row.answer_chunks()? == 0));
    let (empty, were_empty) = (mean(now, is_empty)?, mean(before, is_empty)?);
    if empty.exceeds(&were_empty, NOTABLY_EMPTY, LIKELY_EMPTIER) {
        let [now, before] = [empty.value, were_empty.value].map(percent);
        return Some(format!(
            "{now} of its requests ended with no answer, against the baseline's {before}"
        ));
    }
    let most = mean(now, |row| {
        let unreasoned = row.answer_length()?.saturating_sub(row.reasoning_chunks()?);
        Some(unreasoned.max(row.answer_chunks()?))
    })?;
    let least = mean(before, Row::answer_chunks)?;
    let have_shrunk = least.exceeds(&most, NOTABLE * least.value, BEYOND_CHANCE);
    let [now, before] = [most.value, least.value].map(number);
    have_shrunk.then(|| {
        format!(
            "its answers showed at most {now} tokens on average, against the baseline's {before}"
        )
    })
}

/// A few answers that are cut to almost nothing hardly move a mean.
fn cut_answers(classes @ [_, before]: [&ClassRun; 2]) -> Option<String> {
    let lengths: [fn(&Row) -> Option<u64>; 2] = [Row::answer_length, Row::answer_bytes];
    lengths.into_iter().find_map(|length| {
        let all = |class: &ClassRun| -> Vec<_> {
            let completed = class.rows.iter().filter(|row| row.is_completed());
            completed.filter_map(length).collect()
        };
        let least = NOTABLE * quantile(&mut all(before), 0.5)?;
        let is_cut = |length| u64::from((length as f64) < least);
        let [now, before] = classes.map(|it| Mean::of(all(it).into_iter().map(is_cut)));
        let (now, before) = (now?, before?);
        let has_risen = now.exceeds(&before, NOTABLY_EMPTY, BEYOND_CHANCE);
        let [now, before] = [now.value, before.value].map(percent);
        has_risen.then(|| {
            format!("{now} of its answers had under a tenth of the usual length, against {before}")
        })
    })
}

/// A release that holds its output back keeps its `tpot`. Where a limit on the gaps is stated, they are
/// compared like any other time.
fn longer_stalls(classes @ [class, _]: [&ClassRun; 2]) -> Option<String> {
    let slo = class.class.slo();
    let limit = slo
        .limit(Objective::MaxGap)
        .filter(|_| slo.is_implied(Objective::MaxGap))?;
    let gaps = |class: &ClassRun| {
        Mean::of(
            class
                .rows
                .iter()
                .filter_map(|row| row.sample(Objective::MaxGap)),
        )
    };
    let [now, before] = classes.map(gaps);
    let (now, before) = (now?, before?);
    let notable = before.value.max(NEGLIGIBLE * limit.as_micros() as f64);
    let has_doubled = now.exceeds(&before, notable, BEYOND_CHANCE);
    let [now, before] = [now, before].map(|it| millis(it.value / 1e3));
    has_doubled.then(|| format!("its longest gaps average {now}, against {before}"))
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

struct Mean {
    value: f64,
    error: f64,
}

impl Mean {
    fn of(values: impl Iterator<Item = u64>) -> Option<Self> {
        let values: Vec<_> = values.map(|value| value as f64).collect();
        (values.len() > 1).then(|| Self {
            value: values.iter().mean(),
            error: (values.iter().variance() / values.len() as f64).sqrt(),
        })
    }

    /// Of rows in order of arrival. A later turn waits for an answer, so it is not offered load.
    fn arrival_rate(rows: &[Row], replicas: u32) -> Option<Self> {
        let is_opening = |row: &&Row| row.kind.turn.is_none_or(|turn| turn <= 1);
        let starts = rows.iter().filter(is_opening).filter_map(Row::start);
        let gaps = starts.clone().skip(1).zip(starts);
        let gap = Self::of(gaps.map(|(next, start)| next - start))?;
        let value = 1e6 / gap.value / f64::from(replicas);
        value.is_finite().then(|| Self {
            value,
            error: value * gap.error / gap.value,
        })
    }

    fn differs_from(&self, other: &Self, notable: f64) -> bool {
        self.exceeds(other, notable, BEYOND_CHANCE) || other.exceeds(self, notable, BEYOND_CHANCE)
    }

    fn exceeds(&self, other: &Self, notable: f64, errors: f64) -> bool {
        let distance = self.value - other.value;
        // The small term keeps a difference of just 10% from counting by an error of rounding.
        distance > notable + 1e-9 && distance > errors * self.error.hypot(other.error)
    }
}
