//! Verdicts that a record alone supports, but that its server's other answers put in doubt.
//!
//! A run is inconclusive in these cases:
//!
//! - It meets the target only with responses that have no finish reason, where others have one. A
//!   gateway may have closed them early. Outside a load test, the same holds for answers that were
//!   nothing but reasoning.
//! - It misses the target only by answers whose chunks were taken for tokens, where at least a
//!   quarter as many were plainly packed. Such a run does not fail either.

use goodput::{Grade, Objective};

use super::finding::{Finding, Ground};
use crate::analysis::row::Row;
use crate::analysis::run::ClassRun;
use crate::analysis::stats::ratio;
use crate::render::format::counted;

/// The bytes of a token, in all but the densest text.
const SHORTEST_TOKEN: f64 = 2.0;

/// One answer that was plainly packed casts doubt on this many misses.
const FOR_EACH_SIGN: u64 = 4;

/// A gateway may close an answer that broke off with its end marker. Some servers never give a finish
/// reason, but where one does, an answer without it has not been shown to be whole.
pub(super) fn may_be_cut(class: &ClassRun, place: usize) -> Option<Finding> {
    let has_finish = |row: &Row| row.is_read_response() && row.kind.finish.is_some();
    class.rows.iter().find(|row| has_finish(row))?;
    let what = "ended with no finish reason, where the others have one, and may have been cut";
    needs(class, place, what, |row| {
        row.is_read_response() && !has_finish(row)
    })
}

/// Reasoning meets `ttft` and `tpot`, though its user may never get an answer.
pub(super) fn only_reasoned(class: &ClassRun, place: usize) -> Option<Finding> {
    needs(class, place, "had nothing but reasoning", |row| {
        row.answer_chunks() == Some(0) && row.reasoning_chunks() > Some(0)
    })
}

/// If the tier meets its target only with the good answers that are doubted.
fn needs(
    class: &ClassRun,
    place: usize,
    what: &str,
    is_doubted: impl Fn(&Row) -> bool,
) -> Option<Finding> {
    let is_good = |row: &&Row| row.kind.grades().nth(place) == Some(Grade::Good);
    let doubted = class
        .rows
        .iter()
        .filter(is_good)
        .filter(|row| is_doubted(row))
        .count() as u64;
    let tier = class.tiers.get(place)?;
    let at_worst = ratio(
        tier.good.saturating_sub(doubted),
        tier.judged() + tier.unknown(),
    )?;
    (at_worst < tier.target)
        .then(|| Ground::Unknown.because(format!("{} {what}", counted(doubted, "answer"))))
}

/// With no count, a short answer may show no sign that its chunks held several tokens. If a fair
/// share of them did show that, its miss rests on a guess.
pub(super) fn may_be_packed(class: &ClassRun, place: usize) -> Option<Finding> {
    let (tier, (_, slo)) = (class.tiers.get(place)?, class.class.tiers().nth(place)?);
    let uncounted = |grade| {
        let rows = class.rows.iter().filter(|row| row.is_timed_by_chunks());
        rows.filter(move |row| row.kind.grades().nth(place) == Some(grade))
    };
    let if_packed = uncounted(Grade::Miss).filter_map(|row| {
        let tokens_a_chunk = row.bytes_in_100_tokens()? as f64 / 100.0 / SHORTEST_TOKEN;
        let mut record = row.to_record();
        record.tpot_least = Some(record.tpot?.div_f64(tokens_a_chunk.max(1.0)));
        Some(slo.judge(&record).grade())
    });
    let doubted = if_packed.filter(|&grade| grade != Grade::Miss).count() as u64;
    let packed =
        uncounted(Grade::Unjudged).filter(|row| row.kind.unjudged.contains(&Objective::Tpot));
    let at_best = ratio(
        tier.good + tier.unknown() + doubted,
        tier.judged() + tier.unknown(),
    )?;
    let is_doubted =
        (1..=FOR_EACH_SIGN * packed.count() as u64).contains(&doubted) && at_best >= tier.target;
    is_doubted.then(|| {
        Ground::Unknown.because(format!(
            "the server packs its chunks and counts no tokens, so {} may have been in time",
            counted(doubted, "slow answer")
        ))
    })
}
