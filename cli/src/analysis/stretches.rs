//! Cuts a class's requests where the way that they fared changed.
//!
//! Each request gets one of a few marks. The cuts are those that make the marks most likely, if
//! each stretch has its own mix of marks and each cut has a price.

use std::collections::BTreeMap;
use std::ops::Range;

use goodput::{Cause, Grade, Objective};
use serde::Serialize;

use super::clock::{Clock, Span};
use super::row::{Row, timed};
use super::stats::ratio;

const MAX_STRETCHES: usize = 12;
/// Cuts are first sought between this many equal parts, and then moved to the very request.
const MAX_PARTS: usize = 400;
const MARKS: usize = 5;

type Counts = [u64; MARKS];

/// Requests that arrived one after another and fared alike.
#[derive(Clone, Debug, Serialize)]
pub struct Stretch {
    #[serde(flatten)]
    pub span: Span,
    pub requests: u64,
    pub attainment: Option<f64>,
    pub failed: BTreeMap<Objective, u64>,
    /// Those that did not complete, by status, or by outcome where the status was no error.
    pub errors: BTreeMap<String, u64>,
}

/// Of rows in order of arrival.
pub(super) fn of(rows: &[Row], clock: Clock) -> Vec<Stretch> {
    let rows = timed(rows);
    let marks: Vec<u8> = rows.iter().map(mark).collect();
    let cuts = cuts(&marks);
    let stretch = |ends: &[usize]| {
        let (from, to) = (
            rows[ends[0]].start()?,
            rows.get(ends[1]).or(rows.last())?.start()?,
        );
        Some(Stretch::of(&rows[ends[0]..ends[1]], clock.span(from, to)))
    };
    cuts.windows(2).filter_map(stretch).collect()
}

impl Stretch {
    fn of(rows: &[Row], span: Span) -> Self {
        let (mut failed, mut errors) = (BTreeMap::new(), BTreeMap::new());
        let (mut good, mut judged) = (0, 0);
        for row in rows {
            good += u64::from(row.is_good() == Some(true));
            judged += u64::from(row.is_good().is_some());
            for &objective in &row.kind.failed {
                *failed.entry(objective).or_default() += 1;
            }
            if !row.is_completed() {
                *errors.entry(row.kind.ending()).or_default() += 1;
            }
        }
        Self {
            span,
            requests: rows.len() as u64,
            attainment: ratio(good, judged),
            failed,
            errors,
        }
    }
}

fn mark(row: &Row) -> u8 {
    match (row.kind.grade, row.kind.cause) {
        (Grade::Good, _) => 0,
        (Grade::Excluded | Grade::Unjudged, _) => 1,
        _ if row.kind.is_error() => 2,
        (_, Some(Cause::Waiting | Cause::Overload)) => 3,
        _ => 4,
    }
}

/// The places at which stretches begin, and then the end.
pub(super) fn cuts(marks: &[u8]) -> Vec<usize> {
    let part = marks.len().div_ceil(MAX_PARTS).max(1);
    let mut totals = vec![[0; MARKS]];
    for marks in marks.chunks(part) {
        totals.push(add(totals[totals.len() - 1], marks));
    }
    let parts = totals.len() - 1;
    if totals[parts].iter().filter(|&&count| count > 0).count() < 2 {
        return if marks.is_empty() {
            Vec::new()
        } else {
            vec![0, marks.len()]
        };
    }

    let counts = |parts: Range<usize>| -> Counts {
        std::array::from_fn(|mark| totals[parts.end][mark] - totals[parts.start][mark])
    };
    let costs: Vec<Vec<f64>> = (0..=parts)
        .map(|end| (0..end).map(|start| surprise(counts(start..end))).collect())
        .collect();
    let mut price = 2.0 * (marks.len() as f64).ln() + 2.0;
    let coarse = loop {
        let cuts = cheapest(&costs, price);
        if cuts.len() <= MAX_STRETCHES + 1 {
            break cuts;
        }
        price *= 1.5;
    };

    let mut cuts = vec![0];
    for around in coarse.windows(3) {
        let earliest = ((around[1] - 1) * part).max(cuts[cuts.len() - 1]);
        let latest = ((around[1] + 1) * part).min(marks.len());
        let (before, after) = (counts(around[0]..around[1]), counts(around[1]..around[2]));
        cuts.push(earliest + best_place(&marks[earliest..latest], before, after));
    }
    cuts.push(marks.len());
    cuts.dedup();
    without_needless(&cuts, marks, price)
}

/// A part that straddled a change got two cuts, and needs only one once that has been moved.
fn without_needless(cuts: &[usize], marks: &[u8], price: f64) -> Vec<usize> {
    let mut kept = vec![0];
    let mut open = add([0; MARKS], &marks[..cuts[1]]);
    for ends in cuts[1..].windows(2) {
        let next = add([0; MARKS], &marks[ends[0]..ends[1]]);
        let joined = std::array::from_fn(|mark| open[mark] + next[mark]);
        if surprise(joined) > surprise(open) + surprise(next) + price {
            kept.push(ends[0]);
            open = next;
        } else {
            open = joined;
        }
    }
    kept.push(marks.len());
    kept
}

fn add(mut counts: Counts, marks: &[u8]) -> Counts {
    for &mark in marks {
        counts[usize::from(mark)] += 1;
    }
    counts
}

/// The negative log-likelihood of marks under their own mix.
fn surprise(counts: Counts) -> f64 {
    let total = counts.iter().sum::<u64>() as f64;
    let present = counts
        .iter()
        .filter(|&&count| count > 0)
        .map(|&count| count as f64);
    present.map(|count| count * (total / count).ln()).sum()
}

/// `costs[end][start]` is the cost of one stretch over those parts.
fn cheapest(costs: &[Vec<f64>], price: f64) -> Vec<usize> {
    let mut best: Vec<(f64, usize)> = Vec::new();
    for costs in costs {
        let options = costs
            .iter()
            .enumerate()
            .map(|(start, cost)| (best[start].0 + cost + price, start));
        best.push(
            options
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .unwrap_or((0.0, 0)),
        );
    }
    let mut cuts: Vec<_> =
        std::iter::successors(Some(best.len() - 1), |&end| (end > 0).then(|| best[end].1))
            .collect();
    cuts.reverse();
    cuts
}

/// How many of `marks` fit the mix before a cut better than the mix after it.
fn best_place(marks: &[u8], before: Counts, after: Counts) -> usize {
    let log_share = |counts: Counts, mark: usize| {
        ((counts[mark] as f64 + 0.01) / counts.iter().sum::<u64>() as f64).ln()
    };
    let gains: [f64; MARKS] =
        std::array::from_fn(|mark| log_share(before, mark) - log_share(after, mark));
    let (mut gain, mut best) = (0.0, (0.0, 0));
    for (place, &mark) in marks.iter().enumerate() {
        gain += gains[usize::from(mark)];
        if gain > best.0 {
            best = (gain, place + 1);
        }
    }
    best.1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_on_the_very_request_and_scattered_misses_make_none() {
        let burst = |index| if (4321..4567).contains(&index) { 2 } else { 0 };
        assert_eq!(
            cuts(&Vec::from_iter((0..10_000).map(burst))),
            [0, 4321, 4567, 10_000]
        );
        let scattered = |index: u32| u8::from(index.is_multiple_of(17)) * 3;
        assert_eq!(
            cuts(&Vec::from_iter((0..10_000).map(scattered))),
            [0, 10_000]
        );
    }

    #[test]
    fn there_are_never_too_many_nor_empty_ones() {
        for length in [0, 1, 2, 399, 401, 1234, 5000] {
            let cuts = cuts(&Vec::from_iter(
                (0..length).map(|index| (index / 37 % 5) as u8),
            ));
            assert!(cuts.len() <= MAX_STRETCHES + 1 && cuts.is_sorted_by(|a, b| a < b));
        }
    }
}
