//! Whether slow starts are those of a queue.
//!
//! A burst of requests that start late by themselves makes a crowd too, and a line. But a queue moves
//! in order, or as streams end, and its waits grow while more come than the server can take.

use super::starts::Start;

/// So many slow starts in a row can show a queue: in order, or with no more streams running than before.
const IN_ORDER: u32 = 2;
const IN_PLACE_OF_OTHERS: u32 = 3;

/// From then on, one must wait this many times as long as all before it.
const LONGER: f64 = 1.1;

/// The first chunks of one step reach us in any order, within this many seconds.
const ONE_STEP: f64 = 0.02;

/// The usual number of running streams is a mean over about this many first-token limits.
const USUAL_OVER: f64 = 3.0;

/// Chance varies that number by about its square root, and a flood by this many times as much.
const BEYOND_CHANCE: f64 = 3.5;

#[derive(Debug, Default)]
pub(super) struct Turns {
    in_order: Streak,
    latest_start: f64,
    /// Behind a balancer, each server has its own queue, so the starts are in no order.
    in_place: Streak,
    /// The streams that were running when that streak began.
    places: usize,
    usual_running: f64,
    usual_at: f64,
}

#[derive(Debug, Default)]
struct Streak {
    starts: u32,
    longest_wait: f64,
    shows_queue: bool,
}

impl Streak {
    fn extend(&mut self, wait: f64, fewest: u32) {
        self.starts = self.starts.saturating_add(1);
        self.shows_queue |= self.starts >= fewest && wait > LONGER * self.longest_wait;
        self.longest_wait = self.longest_wait.max(wait);
    }
}

impl Turns {
    /// Says whether far more streams run than is usual. Such a flood may fill the server before any
    /// of them ends, and its queue cannot move until then.
    pub(super) fn started_at_once(&mut self, start: Start, deadline: f64, now: f64) -> bool {
        (self.in_order, self.in_place) = Default::default();
        let running = start.running as f64;
        let kept = f64::exp((self.usual_at - now) / (USUAL_OVER * deadline));
        let usual = running + kept * (self.usual_running - running);
        (self.usual_running, self.usual_at) = (usual, now);
        !start.has_overtaken && running > usual + BEYOND_CHANCE * (usual + 1.0).sqrt()
    }

    pub(super) fn started_slowly(&mut self, start: Start) {
        self.usual_running = self.usual_running.max(start.running as f64 + 1.0);
        // Starts that are noticed together come here in the order of their admission.
        let at = start.admitted + start.wait;
        let is_in_order = at > self.latest_start - ONE_STEP;
        self.latest_start = self.latest_start.max(at);
        if is_in_order && !start.is_overtaken && !start.has_overtaken {
            self.in_order.extend(start.wait, IN_ORDER);
        } else {
            self.in_order = Streak::default();
        }
        if self.in_place.starts == 0 || start.running > self.places {
            (self.in_place, self.places) = (Streak::default(), start.running);
        }
        self.in_place.extend(start.wait, IN_PLACE_OF_OTHERS);
    }

    pub(super) fn show_a_queue(&self) -> bool {
        self.in_order.shows_queue || self.in_place.shows_queue
    }
}
