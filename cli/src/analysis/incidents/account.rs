//! Whether a silence was a freeze, an outage, or neither.

use std::collections::BTreeMap;

use goodput::Outcome;

use super::silence::{Request, Silence, Usual};
use crate::analysis::clock::SECOND;

const FEWEST_ERRORS: u64 = 5;
/// In microseconds of work.
const LONG_PROMPT: f64 = 500_000.0;

/// What the requests say of one silence.
#[derive(Default)]
pub struct Account {
    pub stalled: u64,
    pub waiting: u64,
    stuck: Option<[u64; 2]>,
    /// The least of the longest gaps of the streams that lived through it.
    shortest_stall: Option<f64>,
    /// The longest wait that the size of a request explains, such as a huge prompt's.
    work: f64,
    /// When the first of the long prompts arrived, and the wait that they explain together.
    long_prompts: Option<(u64, f64)>,
    pub errors: Failures,
    pub errors_but_timeouts: Failures,
    pub someone_got_through: bool,
}

impl Account {
    pub fn add(&mut self, request: &Request<'_>, silence: Silence, usual: &Usual) {
        if let Some(stuck) = request.stuck_in(silence, usual) {
            self.stalled += u64::from(stuck.had_output);
            self.waiting += u64::from(!stuck.had_output);
            let [from, to] = self.stuck.unwrap_or([stuck.from, stuck.to]);
            self.stuck = Some([from.min(stuck.from), to.max(stuck.to)]);
        }
        if request.fails_in(silence) {
            self.errors.add(request);
            if request.row.kind.outcome != Outcome::TimedOut {
                self.errors_but_timeouts.add(request);
            }
        }
    }

    /// Looks for signs that the server was at work after all.
    pub fn cross_check(&mut self, request: &Request<'_>, silence: Silence, usual: &Usual) {
        let Some([first, _]) = request.output.filter(|_| !request.row.kind.has_pauses) else {
            return;
        };
        if request.streams_through(silence) {
            let gap = request.longest_gap(usual);
            self.shortest_stall = Some(self.shortest_stall.map_or(gap, |known| known.min(gap)));
        } else if first >= silence.to {
            let work = usual.work_before_output(request.row);
            self.work = self.work.max(work);
            if work >= LONG_PROMPT && request.row.kind.streamed != Some(false) {
                let (first, all) = self.long_prompts.unwrap_or((request.start, 0.0));
                self.long_prompts = Some((first.min(request.start), all + work));
            }
        }
        self.someone_got_through |= request.start <= self.errors.first && request.end >= silence.to;
    }

    pub fn freeze(&self, usual: &Usual) -> Option<[u64; 2]> {
        let [from, to] = self.stuck?;
        let length = (to - from) as f64;
        let stall = self.shortest_stall.unwrap_or(length).min(length);
        // One request that hangs says nothing about the server, and a stall says more than a wait.
        let has_witnesses = self.stalled + self.waiting >= if self.stalled > 0 { 2 } else { 3 };
        // Prompts pile up in any freeze, so they must have begun it and must fill it.
        let is_work = self.work >= stall / 2.0
            || self.long_prompts.is_some_and(|(first, all)| {
                all.min(to.saturating_sub(first) as f64) >= 0.9 * stall
            });
        let is_freeze = has_witnesses && stall >= usual.stall().max(length / 2.0) && !is_work;
        // Those who waited got their output as it ended, so its end is the better known.
        let from = if self.waiting > 0 {
            to - stall as u64
        } else {
            from
        };
        is_freeze.then_some([from, to])
    }
}

#[derive(Default)]
pub struct Failures {
    pub count: u64,
    pub first: u64,
    pub last: u64,
    pub by_name: BTreeMap<String, u64>,
}

impl Failures {
    pub fn add(&mut self, request: &Request<'_>) {
        self.first = if self.count == 0 {
            request.end
        } else {
            self.first.min(request.end)
        };
        self.last = self.last.max(request.end);
        self.count += 1;
        *self.by_name.entry(request.row.kind.ending()).or_default() += 1;
    }

    /// Where many requests fail all the time, some fail in a row by chance.
    pub fn is_outage(&self, all_errors: u64, all_requests: u64, recovered: bool) -> bool {
        let rate_elsewhere =
            (all_errors - self.count) as f64 / (all_requests - self.count).max(1) as f64;
        let by_chance = rate_elsewhere.powf(self.count as f64) * all_requests as f64;
        let has_lasted = !recovered || self.last - self.first >= SECOND;
        self.count >= FEWEST_ERRORS && by_chance < 0.01 && has_lasted
    }
}
