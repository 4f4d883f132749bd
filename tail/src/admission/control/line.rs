//! The limit of a server that is slow to read prompts, or that hangs.
//!
//! By Little's law, the requests that wait for a first chunk are the rate at which they get it, times
//! their wait. So the server's line may be as long as that rate times the wait that they can afford.

use super::average::{Average, Rate};

/// The share of the first-token limit that may be spent in the server's line.
const AFFORDABLE: f64 = 0.4;

/// Where a lone request takes longer, it may take this many times as long.
const OF_LONE_WAIT: f64 = 1.25;

/// A line is too slow only once it takes this many times as long as the last request that found none.
const OF_LATEST_ALONE: f64 = 1.5;

/// The line is long enough that all in it are slow by themselves with no more than this chance.
const CHANCE_OF_BLOCK: f64 = 0.01;

/// A very short line leaves nobody to overtake, and so hides them. So once a late request has been overtaken,
/// the line has at least this many places, for this many starts.
const SHORTEST_MIXED: f64 = 3.0;
const MIXED_FOR: u32 = 128;

/// A limit that has held nobody back for this many first-token limits is lifted.
const LIFT_AFTER: f64 = 10.0;

/// So is any other after this many, and must then be shown again. If requests have become evenly slow
/// by themselves meanwhile, their short line moves slowly, which looks like the overload.
const PROVE_AFTER: f64 = 120.0;

/// The traffic has changed if far more requests are overtaken now, by this share and this factor, than
/// since a limit was set. The first few that were also late do not count as usual, unless some were before.
const OFTEN_OVERTAKEN: f64 = 0.08;
const OF_USUAL: f64 = 7.0;
const UNUSUAL_LATE: u32 = 5;

/// The admitted requests that have no chunk yet, and that no later one has overtaken. One that has
/// been overtaken is slow for reasons of its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Line {
    pub(super) length: usize,
    /// How long the first of them has waited.
    pub(super) wait: f64,
    /// How many others have no chunk yet.
    pub(super) overtaken: usize,
}

#[derive(Debug, Default)]
pub(super) struct LineLimit {
    /// The starts in each second in which there is a line.
    starts: Rate,
    /// The wait of a request that found no line. No limit can shorten that.
    alone: Average,
    latest_alone: f64,
    /// The share of requests that are overtaken.
    overtaken: Average,
    /// The starts for which some requests are still taken to be late by themselves.
    mixed_for: u32,
    /// While it is in force: when it last held someone back.
    needed_at: Option<f64>,
    set_at: f64,
    order: Order,
}

/// How requests have started since a limit was set, on the line or on the slots.
#[derive(Debug, Default)]
struct Order {
    in_order: f64,
    overtaken: f64,
    late_and_overtaken: u32,
}

impl LineLimit {
    pub(super) fn longest(&self, deadline: f64) -> Option<usize> {
        self.needed_at?;
        let length = self.starts.get().unwrap_or(0.0) * self.affordable(deadline);
        let overtaken = self.overtaken.mean().unwrap_or(0.0).min(0.9);
        let shortest = if self.mixed_for > 0 {
            SHORTEST_MIXED
        } else {
            1.0
        };
        let least = CHANCE_OF_BLOCK.log(overtaken).max(shortest);
        Some(length.max(least).round() as usize)
    }

    pub(super) fn busy_for(&mut self, time: f64) {
        self.starts.pass(time);
    }

    pub(super) fn has_overtaking(&self) -> bool {
        self.overtaken.mean() > Some(CHANCE_OF_BLOCK)
    }

    pub(super) fn overtaken(&mut self, is_late: bool) {
        self.overtaken.add(1.0);
        if is_late {
            self.mixed_for = MIXED_FOR;
        }
        match is_late && self.order.late_and_overtaken < UNUSUAL_LATE {
            true => self.order.late_and_overtaken += 1,
            false => self.order.overtaken += 1.0,
        }
    }

    pub(super) fn started(&mut self, wait: f64, was_alone: bool, deadline: f64, now: f64) {
        // A hang that is over says little of how fast requests start now.
        self.starts.shorten_silence(self.affordable(deadline));
        self.starts.add(1.0, 2.0 * deadline);
        self.overtaken.add(0.0);
        self.mixed_for = self.mixed_for.saturating_sub(1);
        self.order.in_order += 1.0;
        if was_alone {
            self.latest_alone = wait.min(deadline);
            // One outlier must not set the standard for the rest.
            self.alone.add(wait.min(2.0 * self.affordable(deadline)));
        }
        (self.needed_at).take_if(|at| {
            now - *at > LIFT_AFTER * deadline || now - self.set_at > PROVE_AFTER * deadline
        });
    }

    /// Whether the limit is not in force, though the line is too slow.
    pub(super) fn is_due(&self, line: Line, deadline: f64) -> bool {
        let too_slow = (OF_LATEST_ALONE * self.latest_alone).max(self.affordable(deadline));
        self.needed_at.is_none() && line.wait > too_slow
    }

    /// Puts the limit in force, or keeps it so.
    pub(super) fn needed(&mut self, now: f64) {
        if self.needed_at.replace(now).is_none() {
            self.set_at = now;
        }
    }

    pub(super) fn has_order_changed(&self) -> bool {
        let overtaken = self.order.overtaken + 1.0;
        let usual = overtaken / (self.order.in_order + overtaken);
        self.overtaken.mean() > Some(OFTEN_OVERTAKEN + OF_USUAL * usual)
    }

    pub(super) fn forget_order(&mut self) {
        self.order = Order {
            late_and_overtaken: if self.mixed_for > 0 { UNUSUAL_LATE } else { 0 },
            ..Order::default()
        };
    }

    pub(super) fn is_in_force(&self) -> bool {
        self.needed_at.is_some()
    }

    pub(super) fn lift(&mut self) {
        self.needed_at = None;
    }

    pub(super) fn lone_wait(&self) -> f64 {
        self.alone.mean().unwrap_or(0.0)
    }

    pub(super) fn affordable(&self, deadline: f64) -> f64 {
        let alone = self.lone_wait();
        (alone + AFFORDABLE * (deadline - alone)).max(OF_LONE_WAIT * alone)
    }
}
