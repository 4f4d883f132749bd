//! The trial of a limit for which only growing waits spoke. Meanwhile, requests are spared: they
//! are held and not refused.
//!
//! A delay that drifts up for every request, or a spell of requests that are slow by themselves, can
//! look just like a queue. Only the requests that the limit lets in can tell them apart: behind a
//! shorter queue they start sooner.

use super::line::Line;

/// Requests are spared only for this many seconds of a trial, and none waits longer.
pub(super) const MAX_SPARED: f64 = 30.0;

/// A wait has shrunk if it is under this share of the one that raised the limit.
const SHRUNK: f64 = 0.5;

/// A limit that works keeps waits around its aim, so they are quick up to this many times that.
const OF_AIM: f64 = 1.5;

/// So many quick starts prove the limit, if they are this share of all that it has let in.
const FEWEST_QUICK: usize = 4;
const MOSTLY: f64 = 2.0 / 3.0;

/// The majority decides after so many slow starts, or as many as the crowd had requests.
const MOST_SLOW: usize = 16;

/// The crowd has drained when one in so many of its places is still taken, or just these few.
const DRAINED: usize = 5;
const FEW: usize = 2;

/// If the limit is lifted wrongly, all who were spared come at once. So they are at most this many for
/// each of the crowd, or this many in all. A real flood soon passes that.
const SPARED_FOR_EACH: usize = 8;
const SPARED_IN_ALL: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Doubt {
    since: f64,
    /// The requests that were waiting then, and when another first found most of them gone.
    crowd: usize,
    drained_at: Option<f64>,
    quick_within: f64,
    /// After the crowd, a request that is first in line for this long refutes the limit.
    stuck_after: f64,
    admitted: usize,
    quick: usize,
    slow: usize,
}

impl Doubt {
    /// One of the `crowd` has waited for `wait`, and the limit's `aim` is a shorter time.
    pub(super) fn new(crowd: usize, wait: f64, aim: f64, deadline: f64, now: f64) -> Self {
        Self {
            since: now,
            crowd,
            drained_at: None,
            quick_within: (OF_AIM * aim).max(SHRUNK * wait).min(deadline),
            stuck_after: deadline.max(SHRUNK * wait),
            admitted: 0,
            quick: 0,
            slow: 0,
        }
    }

    pub(super) fn most_spared(&self, now: f64) -> usize {
        match now - self.since < MAX_SPARED {
            true => (SPARED_FOR_EACH * self.crowd).max(SPARED_IN_ALL),
            false => 0,
        }
    }

    /// A request joins others that are `waiting`.
    pub(super) fn admitted(&mut self, waiting: usize, now: f64) {
        self.admitted += 1;
        if waiting <= (self.crowd / DRAINED).max(FEW) {
            self.drained_at.get_or_insert(now);
        }
    }

    pub(super) fn started(&mut self, admitted: f64, wait: f64) {
        if admitted > self.since {
            let is_quick = wait <= self.quick_within;
            self.quick += usize::from(is_quick);
            self.slow += usize::from(!is_quick);
        }
    }

    /// Whether the limit helps, once that is known.
    pub(super) fn helps(&self, line: Line, now: f64) -> Option<bool> {
        let is_stuck =
            line.wait > self.stuck_after && self.drained_at.is_some_and(|at| now - at >= line.wait);
        if is_stuck && self.quick == 0 {
            return Some(false);
        }
        if self.slow >= MOST_SLOW.max(self.crowd) {
            return Some(self.quick >= self.slow);
        }
        let is_mostly_quick = self.quick as f64 >= MOSTLY * self.admitted as f64;
        (self.quick >= FEWEST_QUICK && is_mostly_quick).then_some(true)
    }
}
