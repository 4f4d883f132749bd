//! Whether slow starts are those of a queue.
//!
//! A burst of requests that start late by themselves makes a crowd too, and a line. But a queue moves
//! in order, and its waits grow while more come than the server can take. A pool's queues move nearly
//! in order. Where there is no order at all, only a `backlog` or a `handover` shows a queue.

use super::backlog::{Backlog, is_far_above};
use super::growth::Growth;
use super::handover::Handover;
use super::starts::Start;

/// So many slow starts in order can show a queue, unless others have been in no order within this many
/// first-token limits. From then on, one must wait this many times as long as all before it.
const IN_ORDER: u32 = 2;
const DISORDER_LASTS: f64 = 30.0;
const LONGER: f64 = 1.1;

/// A queue pulls apart those who came together, while a delay that drifts up grows with the time between
/// them. So the wait must also grow by this share of that time.
const PULLED_APART: f64 = 0.75;

/// One that is first in line for this share of the limit, and waits for no slot, is slow by itself.
/// That counts as disorder, since the next few may then be in order by chance.
const LONGEST_TURN: f64 = 0.75;

/// The first chunks of one step reach us in any order, within this many seconds.
const ONE_STEP: f64 = 0.02;

/// The usual number of running streams is a mean over about this many first-token limits.
const USUAL_OVER: f64 = 3.0;

/// Chance varies that number by about its square root, and a flood by this many times as much.
const BEYOND_CHANCE: f64 = 3.5;

/// A queue that is expected need not be shown for this many first-token limits, while this share of
/// the streams that gave reason to expect it still run.
const EXPECTED_FOR: f64 = 4.0;
const STILL_RUNNING: f64 = 0.6;

#[derive(Debug, Default)]
pub(super) struct Turns {
    in_order: Option<Streak>,
    /// Of the slow starts in the line since the last quick one.
    growth: Growth,
    /// Of all slow starts, also those that were overtaken. Any that are slow by themselves disturb it.
    pub(super) growth_of_all: Growth,
    pub(super) backlog: Backlog,
    pub(super) handover: Handover,
    /// Of the requests that have had a chunk.
    pub(super) latest_start: f64,
    /// When a slow start was last out of order.
    disorder_at: Option<f64>,
    usual_running: f64,
    usual_at: f64,
    /// Since when a queue is expected, and behind how many streams.
    expected: Option<(f64, usize)>,
}

#[derive(Debug)]
struct Streak {
    latest: Start,
    starts: u32,
    longest_wait: f64,
    shows_queue: bool,
}

impl Streak {
    fn new(start: Start) -> Self {
        Self {
            latest: start,
            starts: 0,
            longest_wait: 0.0,
            shows_queue: false,
        }
    }

    fn extend(&mut self, start: Start) {
        let apart = start.admitted - self.latest.admitted;
        let has_grown = start.wait > LONGER * self.longest_wait
            && start.wait - self.latest.wait > PULLED_APART * apart;
        self.starts = self.starts.saturating_add(1);
        self.shows_queue |= self.starts >= IN_ORDER && has_grown;
        self.latest = start;
        self.longest_wait = self.longest_wait.max(start.wait);
    }
}

impl Turns {
    /// The very first request may come in the middle of a flood, which would keep two streams running.
    pub(super) fn admitted(&mut self, now: f64) {
        self.expected.get_or_insert((now, 2));
    }

    pub(super) fn was_limited(&mut self, now: f64) {
        self.expected = Some((now, 0));
    }

    pub(super) fn started_at_once(&mut self, start: Start, deadline: f64, now: f64) {
        (self.in_order, self.growth) = (None, Growth::default());
        self.growth_of_all.started_at_once(start.waiting, deadline);
        self.latest_start = self.latest_start.max(start.at());
        let running = start.running as f64;
        let kept = f64::exp((self.usual_at - now) / (USUAL_OVER * deadline));
        let usual = running + kept * (self.usual_running - running);
        (self.usual_running, self.usual_at) = (usual, now);
        let is_mixed = start.has_overtaken || self.had_disorder_since(now - deadline);
        // A flood may fill the server before any stream ends, and its queue cannot move until then.
        if !is_mixed && is_far_above(running, usual, BEYOND_CHANCE) {
            self.expected = Some((now, start.streaming as usize));
        }
    }

    pub(super) fn started_slowly(&mut self, start: Start, follows_end: bool, deadline: f64) {
        self.usual_running = self.usual_running.max(start.running as f64 + 1.0);
        if !start.has_chunk {
            // It has been overtaken.
            return (self.in_order, self.disorder_at) = (None, Some(start.at()));
        }
        // Starts that are noticed together come here in the order of their admission.
        let (at, wait) = (start.at(), start.wait);
        let is_out_of_order =
            at <= self.latest_start - ONE_STEP || start.is_overtaken || start.has_overtaken;
        let was_held_up = follows_end && !start.had_slot;
        let was_first_for = wait.min(at - self.latest_start);
        if is_out_of_order || (!was_held_up && was_first_for > LONGEST_TURN * deadline) {
            (self.in_order, self.disorder_at) = (None, Some(at));
        }
        self.latest_start = self.latest_start.max(at);
        if !self.had_disorder_since(at - DISORDER_LASTS * deadline) {
            (self.in_order.get_or_insert(Streak::new(start))).extend(start);
        }
        self.growth.started(wait, start.waiting);
        self.growth_of_all.started(wait, start.waiting);
    }

    pub(super) fn expect_a_queue(&self, streaming: usize, deadline: f64, now: f64) -> bool {
        self.expected.is_some_and(|(at, ahead)| {
            now - at < EXPECTED_FOR * deadline && streaming as f64 >= STILL_RUNNING * ahead as f64
        })
    }

    pub(super) fn are_in_order(&self) -> bool {
        self.in_order.as_ref().is_some_and(|it| it.shows_queue)
    }

    /// Whether the waits grow as in a queue with no strict order, or as a delay that drifts up.
    pub(super) fn may_show_a_queue(&self) -> bool {
        self.growth.is_shown() || self.backlog.is_growing() || self.handover.shows_full_server()
    }

    /// Whether only their order speaks for a queue.
    pub(super) fn rest_on_order(&self) -> bool {
        self.are_in_order() && !self.may_show_a_queue()
    }

    pub(super) fn expect_no_queue(&mut self) {
        self.expected = Some((f64::MIN, 0));
    }

    pub(super) fn had_disorder_since(&self, time: f64) -> bool {
        self.disorder_at > Some(time)
    }
}
