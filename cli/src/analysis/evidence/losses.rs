//! What a release may take from its users while its times and its mean lengths stay as they were.
//!
//! A run is inconclusive if it may have lost answers. It then has more requests that are invalid,
//! empty, cut short, held back or hung, or half the tool calls, or it lacks a time or the
//! `answer_bytes` that the baseline has.

use goodput::{Finish, Objective, Outcome};

use super::NEGLIGIBLE;
use super::mean::{BEYOND_CHANCE, Mean, NOTABLE};
use crate::analysis::row::Row;
use crate::analysis::run::ClassRun;
use crate::analysis::stats::quantile;
use crate::render::format::{millis, number, percent};

/// A kind of bad answer counts once its share has grown by this much.
const NOTABLY_MORE: f64 = 0.01;
/// Requests that end with no answer are lost to their users, so they count on less evidence.
const LIKELY_EMPTIER: f64 = 2.0;

/// Each sign of a loss, in a run against its baseline.
pub(super) fn of(classes: [&ClassRun; 2]) -> impl Iterator<Item = String> {
    let signs = [
        new_refusals,
        lost_answers,
        lost_calls,
        cut_answers,
        hidden_slowdown,
        slower_text,
        held_back,
        new_hangs,
    ];
    signs.into_iter().filter_map(move |sign| sign(classes))
}

/// A request that the baseline would have served is not the caller's mistake, whatever its status says.
fn new_refusals(classes: [&ClassRun; 2]) -> Option<String> {
    let is_invalid = |row: &Row| u64::from(row.kind.outcome == Outcome::Invalid);
    let [now, before] = classes.map(|it| Mean::of(it.rows.iter().map(is_invalid)));
    let (now, before) = (now?, before?);
    let have_grown = now.exceeds(&before, NOTABLY_MORE, LIKELY_EMPTIER);
    let [now, before] = [now.value, before.value].map(percent);
    have_grown.then(|| format!("it refused {now} of its requests as invalid, against {before}"))
}

/// Equal counts can hide a broken parser, whose tokens all pass for reasoning or never arrive. Not
/// every log has the bytes that show it. Chunks do too, as far as that holds for any size of chunk.
fn lost_answers([now, before]: [&ClassRun; 2]) -> Option<String> {
    let mean = |class, value: fn(&Row) -> Option<u64>| Mean::of(completed(class).filter_map(value));
    let is_empty = |row: &Row| Some(u64::from(row.answer_chunks()? == 0));
    let (empty, were_empty) = (mean(now, is_empty)?, mean(before, is_empty)?);
    if empty.exceeds(&were_empty, NOTABLY_MORE, LIKELY_EMPTIER) {
        let [now, before] = [empty.value, were_empty.value].map(percent);
        return Some(format!(
            "{now} of its requests ended with no answer, against the baseline's {before}"
        ));
    }
    // Where both runs have the bytes, those tell, and smaller or larger chunks mean nothing.
    let has_bytes = |class| completed(class).any(|row| row.answer_bytes().is_some());
    if has_bytes(now) && has_bytes(before) {
        return None;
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

/// A broken parser gives a tool call as text, and calls may be too rare to shift the mix by much.
fn lost_calls(classes: [&ClassRun; 2]) -> Option<String> {
    let flags =
        |class| completed(class).filter_map(|row| row.kind.has_item.or(row.kind.calls_tool));
    let [now, before] = classes.map(|it| Mean::of(flags(it).map(u64::from)));
    let (now, before) = (now?, before?);
    is_double(&before, &now).then(|| shares([now, before], "had a tool call or an image"))
}

/// A few answers that are cut hardly move a mean, and make the slowest ones look quicker.
fn cut_answers(classes @ [_, before]: [&ClassRun; 2]) -> Option<String> {
    let doubled = |what: &str, is: &dyn Fn(&Row) -> Option<bool>| {
        let flags = |class| completed(class).filter_map(is).map(u64::from);
        has_doubled(classes.map(|it| Mean::of(flags(it))), what)
    };
    let far_shorter = |length: fn(&Row) -> Option<u64>| {
        let mut lengths: Vec<_> = completed(before).filter_map(length).collect();
        let least = (0.1 * quantile(&mut lengths, 0.5)?).max(0.8 * quantile(&mut lengths, 0.01)?);
        doubled("were far shorter than usual", &|row| {
            Some((length(row)? as f64) < least)
        })
    };
    let finished = |finish| {
        doubled(&format!("finished with `{finish}`"), &|row| {
            Some(row.kind.finish? == finish)
        })
    };
    far_shorter(Row::comparable_length)
        .or_else(|| far_shorter(Row::answer_bytes))
        .or_else(|| finished(Finish::Length))
        .or_else(|| finished(Finish::Filtered))
        .or_else(|| finished(Finish::Other))
        .or_else(|| {
            doubled("had no finish reason", &|row| {
                Some(row.kind.finish.is_none())
            })
        })
        .or_else(|| {
            doubled("fell short of the tokens asked for", &|row| {
                row.kind.is_short_of_target
            })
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

/// With no count, smaller chunks make a run look quick. The time for a byte needs no count.
fn slower_text(classes: [&ClassRun; 2]) -> Option<String> {
    classes.iter().find(|it| it.lacks_counts())?;
    let for_100_bytes = |row: &Row| {
        let tpot = row.sample(Objective::Tpot)?.saturating_mul(100 * 100);
        tpot.checked_div(row.bytes_in_100_tokens()?)
    };
    let [now, before] = classes.map(|it| Mean::of(completed(it).filter_map(for_100_bytes)));
    let (now, before) = (now?, before?);
    let has_risen = now.exceeds(&before, NOTABLE * before.value, BEYOND_CHANCE);
    let [now, before] = [now, before].map(|it| millis(it.value / 1e3));
    has_risen.then(|| format!("100 bytes of its text took {now}, against {before}"))
}

/// A stream that is held back keeps its `tpot`. Where a limit on the gaps is stated, they are compared
/// like any other time.
fn held_back(classes @ [class, _]: [&ClassRun; 2]) -> Option<String> {
    let slo = class.class.slo();
    let limit = (slo.limit(Objective::MaxGap)).filter(|_| slo.is_implied(Objective::MaxGap))?;
    let gaps = classes.map(|class| -> Vec<_> {
        let rows = class.rows.iter();
        rows.filter_map(|row| row.sample(Objective::MaxGap))
            .collect()
    });
    let usual = quantile(&mut gaps[1].clone(), 0.5)?;
    let long = (2.0 * usual).max(NEGLIGIBLE * limit.as_micros() as f64);
    // One pause of the server falls into every open stream.
    let shares = gaps.map(|gaps| {
        let flags = gaps.iter().map(|&gap| u64::from(gap as f64 > long));
        Mean::of_stretches(&flags.collect::<Vec<_>>())
    });
    has_doubled(shares, &format!("had a gap of over {}", millis(long / 1e3)))
}

/// With no limits, a rare hang is no miss, and lies beyond every percentile.
fn new_hangs(classes @ [class, _]: [&ClassRun; 2]) -> Option<String> {
    const HANG: u64 = 30_000_000;
    if class.class.slo().limits().next().is_some() {
        return None;
    }
    let hangs = |row: &Row| {
        let after_last = row.length().zip(row.sample(Objective::Ttlt));
        let after_last = after_last.map(|(end, last)| end.saturating_sub(last));
        let waits = [Objective::Ttft, Objective::MaxGap].map(|it| row.sample(it));
        u64::from(
            waits
                .into_iter()
                .chain([after_last])
                .any(|it| it > Some(HANG)),
        )
    };
    let [now, before] = classes.map(|it| Mean::of(it.rows.iter().map(hangs)));
    let (now, before) = (now?, before?);
    let have_grown = now.exceeds(&before, before.value, LIKELY_EMPTIER);
    have_grown.then(|| shares([now, before], "were silent for over 30 s"))
}

fn completed(class: &ClassRun) -> impl Iterator<Item = &Row> {
    class.rows.iter().filter(|row| row.is_completed())
}

fn has_doubled([now, before]: [Option<Mean>; 2], what: &str) -> Option<String> {
    let (now, before) = (now?, before?);
    is_double(&now, &before).then(|| shares([now, before], what))
}

fn is_double(larger: &Mean, smaller: &Mean) -> bool {
    larger.exceeds(smaller, smaller.value.max(NOTABLY_MORE), BEYOND_CHANCE)
}

fn shares(means: [Mean; 2], what: &str) -> String {
    let [now, before] = means.map(|it| percent(it.value));
    format!("{now} of its answers {what}, against {before}")
}
