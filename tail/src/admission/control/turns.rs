//! Whether slow starts are those of a queue.
//!
//! A burst of requests that start late by themselves makes a crowd too, and a line. But a queue moves
//! in order, and its waits grow while more come than the server can take. A pool's queues move nearly
//! in order. Where there is no order at all, only a `backlog` or a `handover` shows a queue.

use super::backlog::{Backlog, is_far_above};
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

/// So many slow starts can show a queue if none waits under this share of the longest wait before it.
/// The waits must then grow this many times, and the waiting requests by this many deviations.
const NEARLY_IN_ORDER: u32 = 12;
const ALIKE: f64 = 0.5;
const FAR_LONGER: f64 = 3.0;
const MORE_WAIT: f64 = 2.5;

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
    nearly_in_order: Option<Streak>,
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
    first: Start,
    latest: Start,
    starts: u32,
    longest_wait: f64,
    shows_queue: bool,
}

impl Streak {
    fn is_queue(streak: Option<&Self>) -> bool {
        streak.is_some_and(|it| it.shows_queue)
    }

    fn extend(streak: &mut Option<Self>, start: Start, shows_queue: impl Fn(&Self) -> bool) {
        let streak = streak.get_or_insert(Self {
            first: start,
            latest: start,
            starts: 0,
            longest_wait: 0.0,
            shows_queue: false,
        });
        streak.starts = streak.starts.saturating_add(1);
        streak.shows_queue = shows_queue(streak);
        streak.latest = start;
        streak.longest_wait = streak.longest_wait.max(start.wait);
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
        (self.in_order, self.nearly_in_order) = (None, None);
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
            Streak::extend(&mut self.in_order, start, |it| {
                let has_grown = wait > LONGER * it.longest_wait
                    && wait - it.latest.wait > PULLED_APART * (start.admitted - it.latest.admitted);
                it.shows_queue || (it.starts >= IN_ORDER && has_grown)
            });
        }
        (self.nearly_in_order).take_if(|it| wait < ALIKE * it.longest_wait);
        Streak::extend(&mut self.nearly_in_order, start, |it| {
            it.starts >= NEARLY_IN_ORDER
                && wait > FAR_LONGER * it.first.wait
                && is_far_above(start.waiting, it.first.waiting, MORE_WAIT)
        });
    }

    pub(super) fn expect_a_queue(&self, streaming: usize, deadline: f64, now: f64) -> bool {
        self.expected.is_some_and(|(at, ahead)| {
            now - at < EXPECTED_FOR * deadline && streaming as f64 >= STILL_RUNNING * ahead as f64
        })
    }

    pub(super) fn are_in_order(&self) -> bool {
        Streak::is_queue(self.in_order.as_ref())
    }

    /// Whether the waits grow as in a queue with no strict order, or as a delay that drifts up.
    pub(super) fn may_show_a_queue(&self) -> bool {
        Streak::is_queue(self.nearly_in_order.as_ref())
            || self.backlog.is_growing()
            || self.handover.shows_full_server()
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
