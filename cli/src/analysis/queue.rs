//! Whether the server kept up, or fell further and further behind.

use std::ops::Range;

use goodput::Outcome;
use serde::Serialize;

use super::packed::Packed;
use super::row::Row;
use super::run::Run;
use super::stats::quantile;
use super::timing::Extent;

/// The arrivals are cut into this many equal stretches of time.
const PARTS: usize = 10;
/// The server fills up in the first parts, which therefore say nothing.
const EARLY: Range<usize> = 2..5;
const MIDDLE: Range<usize> = 5..8;
const LATE: Range<usize> = 8..PARTS;
const LAST: Range<usize> = 9..PARTS;
/// From the middle of the early parts to the middle of the late ones, as a share of the run.
const EARLY_TO_LATE: f64 = 0.55;

/// A run shows a steady state if its arrivals span this many times the median request.
const LONG_ENOUGH: f64 = 10.0;
const FEWEST_WAITS: usize = 5;
/// A wait that grows by this much for each second means 2% more work than the server can do.
const WAIT_GROWTH: f64 = 0.02;
/// The load has risen if this many times as many requests arrive.
const RISEN: f64 = 1.2;
/// Short of the capacity, requests lengthen by less than this many times as much as the load grows,
/// and their waits by less than this share of a request.
const SLOWING_PER_LOAD: f64 = 1.5;
const NO_QUEUE: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Queue {
    Steady,
    Growing,
    /// It was not seen to grow, but the arrivals span less than ten times the median request.
    TooShort,
    /// The records lack start times or lengths.
    Unknown,
}

impl Queue {
    pub(super) fn of(run: &Run) -> Self {
        let extent = run.timing.on_one_clock();
        let Some(extent) = extent.filter(|_| run.timing.stated_requests == 0) else {
            return Self::Unknown;
        };
        let mut lengths: Vec<Packed> = run
            .rows()
            .filter(|row| !row.is_excluded() && run.shows_health(row))
            .filter_map(|row| row.length().map(Packed::from))
            .collect();
        let Some(median_length) = quantile(&mut lengths, 0.5) else {
            return Self::Unknown;
        };
        drop(lengths);

        // Once no more conversations begin, a queue drains while their later turns still arrive.
        let openings = run.rows().filter(|row| row.is_opening());
        let last_opening = openings.filter_map(Row::start).max();
        let extent = Extent {
            last_arrival: last_opening.unwrap_or(extent.last_arrival),
            ..extent
        };
        let parts = Parts { run, extent };
        let is_long = parts.span() > 0.0 && parts.span() >= LONG_ENOUGH * median_length;
        if parts.span() > 0.0 && (parts.waits_grow() || is_long && parts.backlog_grows()) {
            Self::Growing
        } else if is_long {
            Self::Steady
        } else {
            Self::TooShort
        }
    }
}

struct Parts<'a> {
    run: &'a Run,
    extent: Extent,
}

impl Parts<'_> {
    fn span(&self) -> f64 {
        (self.extent.last_arrival - self.extent.first_arrival) as f64
    }

    fn bounds(&self, parts: Range<usize>) -> [u64; 2] {
        [parts.start, parts.end].map(|part| {
            let offset = self.span() * part as f64 / PARTS as f64;
            self.extent.first_arrival.saturating_add(offset as u64)
        })
    }

    /// Requests wait longer and longer for their first output. A short run can show this too.
    fn waits_grow(&self) -> bool {
        self.medians(Row::wait)
            .is_some_and(|[early, middle, late]| {
                let rise = late - early;
                late > middle
                    && rise > early / 2.0
                    && rise > WAIT_GROWTH * EARLY_TO_LATE * self.span()
            })
    }

    /// More and more requests are open, and not just because more arrive. This sees a slow growth
    /// in a long run, and a batch that swells where there is no queue in front of it.
    fn backlog_grows(&self) -> bool {
        let [early, middle, late] = [EARLY, MIDDLE, LATE].map(|parts| self.mean_open(parts));
        // By chance alone, the number of open requests varies by about its square root.
        let is_beyond_chance = late - early > 3.0 * (early + 1.0).sqrt();
        let slows = |[early, _, late]: [f64; 3]| late > 1.25 * early;
        is_beyond_chance
            && early < middle
            && middle < late
            && self.medians(Row::length).is_some_and(slows)
            && self.only_follows_load() != Some(true)
    }

    /// More arrivals swell a batch and slow it too, but only so far, and nobody queues for that.
    fn only_follows_load(&self) -> Option<bool> {
        let [before, now] = [EARLY, LATE].map(|parts| self.arrivals_a_part(parts));
        let (length, wait) = (
            self.median(EARLY, Row::length)?,
            self.median(EARLY, Row::wait)?,
        );
        let is_unqueued = self.median(LAST, Row::wait)? - wait < NO_QUEUE * length;
        let slowing = self.median(LAST, Row::length)? / length;
        Some(now > RISEN * before && is_unqueued && slowing < SLOWING_PER_LOAD * now / before)
    }

    /// Of the early, middle and late arrivals.
    fn medians(&self, time: fn(&Row) -> Option<u64>) -> Option<[f64; 3]> {
        let [early, middle, late] = [EARLY, MIDDLE, LATE].map(|parts| self.median(parts, time));
        Some([early?, middle?, late?])
    }

    /// A request that failed did not wait its turn.
    fn median(&self, parts: Range<usize>, time: fn(&Row) -> Option<u64>) -> Option<f64> {
        let [from, to] = self.bounds(parts);
        let mut times: Vec<Packed> = self
            .run
            .arrived_between(from, to)
            .filter(|row| !row.is_excluded() && self.run.shows_health(row))
            .filter(|row| !row.kind.is_error() || row.kind.outcome == Outcome::TimedOut)
            .filter_map(|row| time(row).map(Packed::from))
            .collect();
        quantile(&mut times, 0.5).filter(|_| times.len() >= FEWEST_WAITS)
    }

    fn arrivals_a_part(&self, parts: Range<usize>) -> f64 {
        let [from, to] = self.bounds(parts.clone());
        self.run.arrived_between(from, to).count() as f64 / parts.len() as f64
    }

    fn mean_open(&self, parts: Range<usize>) -> f64 {
        let [from, to] = self.bounds(parts);
        let overlap = |row: &Row| Some(row.end()?.min(to).saturating_sub(row.start()?.max(from)));
        let overlaps = self.run.arrived_between(0, to).filter_map(overlap);
        overlaps.map(|time| time as f64).sum::<f64>() / (to - from).max(1) as f64
    }
}
