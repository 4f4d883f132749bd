//! Whether the slow starts wait ever longer, and ever more requests wait.
//!
//! That is a queue that moves nearly in order, as a pool's does, or one that quick requests skip. It may
//! also be a delay that drifts up.

use super::backlog::is_far_above;

/// So many slow starts can show it if none waits under this share of the longest wait before it. The
/// waits must then grow this many times, and the waiting requests by this many deviations.
const STARTS: u32 = 12;
const ALIKE: f64 = 0.5;
const FAR_LONGER: f64 = 3.0;
const MORE_WAIT: f64 = 2.5;

/// Beside quick starts, they must grow in this many steps of this factor. One jump is a change of traffic.
const STEPS: u32 = 6;
const STEP: f64 = 1.1;

#[derive(Debug, Default)]
pub(super) struct Growth {
    starts: u32,
    /// At the first of them.
    first_wait: f64,
    first_waiting: f64,
    longest_wait: f64,
    steps: u32,
    wait_at_step: f64,
    is_shown: bool,
    /// A request has started at once since they became late.
    is_skipped: bool,
}

impl Growth {
    /// A request has had its first chunk after `wait`, while others are still `waiting`.
    pub(super) fn started(&mut self, wait: f64, waiting: f64) {
        if self.starts == 0 || wait < ALIKE * self.longest_wait {
            *self = Self {
                first_wait: wait,
                first_waiting: waiting,
                ..Self::default()
            };
        }
        self.starts = self.starts.saturating_add(1);
        self.longest_wait = self.longest_wait.max(wait);
        if wait > STEP * self.wait_at_step {
            (self.steps, self.wait_at_step) = (self.steps + 1, wait);
        }
        self.is_shown = self.starts >= STARTS
            && wait > FAR_LONGER * self.first_wait
            && is_far_above(waiting, self.first_waiting, MORE_WAIT);
    }

    /// If others are `waiting`, it may only have skipped their queue.
    pub(super) fn started_at_once(&mut self, waiting: f64, deadline: f64) {
        match waiting > 0.0 {
            true => self.is_skipped |= self.longest_wait > deadline,
            false => *self = Self::default(),
        }
    }

    pub(super) fn is_shown(&self) -> bool {
        self.is_shown
    }

    pub(super) fn shows_skipped_queue(&self) -> bool {
        self.is_shown && self.is_skipped && self.steps > STEPS
    }
}
