//! The trial of a limit for which only growing waits spoke. Meanwhile, requests are spared: they
//! are held and not refused.
//!
//! A delay that drifts up for every request, or a spell of requests that are slow by themselves, can
//! look just like a queue. Only the requests that the limit lets in can tell them apart: behind a
//! shorter queue they start sooner. But so they do if the delay ends just then. So the trial goes on
//! until there has been no room for the spared requests for a while.

use super::line::Line;

/// Requests are spared only for this many seconds on end, and none waits longer.
pub(super) const MAX_SPARED: f64 = 30.0;

/// Starts must stay quick for this many first-token limits, while requests are spared.
const PROBATION: f64 = 6.0;

/// An overload leaves some request without room in this many of those limits.
const CALM: f64 = 2.0;

/// A wait has shrunk if it is under this share of the one that raised the limit.
const SHRUNK: f64 = 0.5;

/// A limit that works keeps waits around its aim, so they are quick up to this many times that.
const OF_AIM: f64 = 1.5;

/// So many quick starts prove the limit, if they are this share of all that it has let in.
const FEWEST_QUICK: usize = 4;
const MOSTLY: f64 = 2.0 / 3.0;

/// The majority decides after so many slow starts, or as many as the crowd had requests.
const MOST_SLOW: usize = 16;

/// A later round has no crowd to wait for. But it begins with a late start, as a pool has now and then,
/// so a request is stuck only after this many first-token limits.
const MOST_SLOW_AGAIN: usize = 10;
const STUCK_AGAIN: f64 = 2.0;

/// The crowd has drained when one in so many of its places is still taken, or just these few.
const DRAINED: usize = 5;
const FEW: usize = 2;

/// If the limit is lifted wrongly, all who were spared come at once. So they are at most this many for
/// each of the crowd, or this many in all. A real flood soon passes that.
const SPARED_FOR_EACH: usize = 8;
const SPARED_IN_ALL: usize = 512;

#[derive(Clone, Copy, Debug)]
pub(super) struct Doubt {
    deadline: f64,
    /// The requests that were waiting when the limit was set.
    crowd: usize,
    set_at: f64,
    crowd_in_time: usize,
    quick_within: f64,
    round: Round,
    /// Since when some request has been spared, and how many may be.
    sparing_since: Option<f64>,
    most_spared: usize,
}

/// One count of quick and slow starts. Another begins if starts that were quick become late.
#[derive(Clone, Copy, Debug, Default)]
struct Round {
    since: f64,
    /// When a request first found most of the crowd gone.
    drained_at: Option<f64>,
    /// After the crowd, a request that is first in line for this long refutes the limit.
    stuck_after: f64,
    admitted: usize,
    quick: usize,
    slow: usize,
    most_slow: usize,
    quick_since: Option<f64>,
}

impl Doubt {
    /// One of the `crowd` has waited for `wait`, and the limit's `aim` is a shorter time.
    pub(super) fn new(crowd: usize, wait: f64, aim: f64, deadline: f64, now: f64) -> Self {
        Self {
            deadline,
            crowd,
            set_at: now,
            crowd_in_time: 0,
            quick_within: (OF_AIM * aim).max(SHRUNK * wait).min(deadline),
            round: Round {
                since: now,
                stuck_after: deadline.max(SHRUNK * wait),
                most_slow: MOST_SLOW.max(crowd),
                ..Round::default()
            },
            sparing_since: None,
            most_spared: (SPARED_FOR_EACH * crowd).max(SPARED_IN_ALL),
        }
    }

    pub(super) fn most_spared(&self) -> usize {
        self.most_spared
    }

    pub(super) fn spares(&mut self, any: bool, now: f64) {
        self.sparing_since = any.then(|| self.sparing_since.unwrap_or(now));
        if self.has_run_out(now) {
            self.most_spared = 0;
        }
    }

    fn has_run_out(&self, now: f64) -> bool {
        self.sparing_since.is_some_and(|at| now - at > MAX_SPARED)
    }

    /// Whether spared requests may start, if there has been room for all others for this time. They are
    /// late already, and in an overload they would take the place of one that can be on time.
    pub(super) fn has_room_for_spared(&self, calm_for: f64) -> bool {
        // With no others to let in, the trial would never end, and they would wait beside an idle server.
        let calm = self.round.quick_since.map_or(PROBATION, |_| CALM);
        self.most_spared == 0 || calm_for > calm * self.deadline
    }

    /// A request joins others that are `waiting`.
    pub(super) fn admitted(&mut self, waiting: usize, now: f64) {
        self.round.admitted += 1;
        if waiting <= (self.crowd / DRAINED).max(FEW) {
            self.round.drained_at.get_or_insert(now);
        }
    }

    pub(super) fn started(&mut self, admitted: f64, wait: f64) {
        self.crowd_in_time += usize::from(admitted <= self.set_at && wait <= self.deadline);
        if admitted > self.round.since {
            let is_quick = wait <= self.quick_within;
            self.round.quick += usize::from(is_quick);
            self.round.slow += usize::from(!is_quick);
        }
    }

    /// Whether the limit helps, once that is known.
    pub(super) fn helps(&mut self, line: Line, now: f64) -> Option<bool> {
        // In an overload, those behind a late request are late too.
        if 2 * self.crowd_in_time > self.crowd {
            return Some(false);
        }
        let Some(quick_since) = self.round.quick_since else {
            // Nobody is refused for a limit that has had its chance, and has mostly failed.
            if self.most_spared > 0 && self.has_run_out(now) && self.round.is_failing(line, now) {
                return Some(false);
            }
            let is_quick = self.round.is_quick(line, now)?;
            self.round.quick_since = Some(now);
            return (!is_quick).then_some(false);
        };
        let spared_for = now - self.sparing_since.unwrap_or(now).max(quick_since);
        if self.most_spared == 0 || spared_for > PROBATION * self.deadline {
            return Some(true);
        }
        if line.wait > self.deadline {
            self.round = Round {
                since: now,
                stuck_after: STUCK_AGAIN * self.deadline,
                most_slow: MOST_SLOW_AGAIN,
                ..Round::default()
            };
        }
        None
    }
}

impl Round {
    fn is_failing(&self, line: Line, now: f64) -> bool {
        (self.drained_at.is_some() && self.slow > FEW + self.quick) || self.is_stuck(line, now)
    }

    fn is_stuck(&self, line: Line, now: f64) -> bool {
        line.wait > self.stuck_after && self.drained_at.is_some_and(|at| now - at >= line.wait)
    }

    fn is_quick(&self, line: Line, now: f64) -> Option<bool> {
        if self.is_stuck(line, now) && self.quick == 0 {
            return Some(false);
        }
        if self.slow >= self.most_slow {
            return Some(self.quick >= self.slow);
        }
        let is_mostly_quick = self.quick as f64 >= MOSTLY * self.admitted as f64;
        (self.quick >= FEWEST_QUICK && is_mostly_quick).then_some(true)
    }
}
