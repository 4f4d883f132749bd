//! Whether ever more requests wait while the number that stream stays the same.
//!
//! That is a full server, in whatever order it serves its queue. Where requests start late by
//! themselves, more come to stream as more wait, or others start with no need of a free place.

use super::starts::Start;

/// The waiting requests must grow this many times, since one burst makes them grow once.
const RISES: u32 = 2;

/// A rise is by this many deviations, over starts of this much weight. It takes at least this share of
/// the first-token limit, and of a wait: those who came meanwhile must have had their chance to start.
const RISE: f64 = 2.0;
const WEIGHT_OF_RISE: f64 = 2.5;
const TIME_OF_RISE: f64 = 0.75;

/// A start that needed no stream to end undoes this many slow ones. It need not undo all, since a place
/// stays free until the server's next step.
const WEIGHT_OF_ROOM: f64 = 2.0;

/// What is usual is a mean over about this many first-token limits.
const USUAL_OVER: f64 = 5.0;

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// The start at which the present rise began. It counts as the first of that rise.
    since: Option<Start>,
    weight: f64,
    rises: u32,
    usual: Usual,
}

/// The mean numbers of requests that stream and that wait, as of some time.
#[derive(Clone, Copy, Debug, Default)]
struct Usual {
    streaming: f64,
    waiting: f64,
    at: f64,
}

impl Usual {
    fn follow(&mut self, start: Start, deadline: f64) {
        let at = self.at.max(start.at());
        let gain = 1.0 - f64::exp((self.at - at) / (USUAL_OVER * deadline));
        self.streaming += gain * (start.streaming - self.streaming);
        self.waiting += gain * (start.waiting - self.waiting);
        self.at = at;
    }
}

impl Backlog {
    /// Streams end at about the `rate` at which they start.
    pub(super) fn started(&mut self, start: Start, is_quick: bool, rate: f64, deadline: f64) {
        self.weight += match (start.had_room, is_quick) {
            (true, _) => -WEIGHT_OF_ROOM,
            // With room, this would be its chance to start before the next end.
            (false, true) => f64::exp(-rate * start.wait),
            (false, false) => 1.0,
        };
        let holds = |since: &Start| {
            !is_far_above(start.streaming, since.streaming, 1.0)
                && !is_far_above(since.streaming, start.streaming, 1.0)
                && !is_far_above(since.waiting, start.waiting, 1.0)
        };
        self.usual.follow(start, deadline);
        let usual = self.usual;
        // To come back from a trough is no rise, and a full server streams as many as ever.
        let goes_on = self.weight >= 0.0
            && start.waiting > usual.waiting
            && !is_far_above(usual.streaming, start.streaming, 2.0);
        let Some(since) = self.since.filter(|it| goes_on && holds(it)) else {
            return *self = Self {
                since: goes_on.then_some(start),
                usual,
                ..Self::default()
            };
        };
        if self.weight > WEIGHT_OF_RISE
            && start.at() - since.at() > TIME_OF_RISE * deadline.max(start.wait)
            && is_far_above(start.waiting, since.waiting, RISE)
        {
            (self.since, self.weight) = (Some(start), 1.0);
            self.rises = self.rises.saturating_add(1);
        }
    }

    pub(super) fn is_growing(&self) -> bool {
        self.rises >= RISES
    }
}

/// Chance varies a number of requests by about its square root.
pub(super) fn is_far_above(count: f64, before: f64, deviations: f64) -> bool {
    count > before + deviations * (before + 1.0).sqrt()
}
