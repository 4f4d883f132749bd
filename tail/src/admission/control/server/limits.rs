//! Which of the limits that have been learnt are at work.

use super::{Harm, Server};
use crate::admission::control::doubt::Doubt;
use crate::admission::control::line::Line;
use crate::admission::control::terms::{Tenant, Watched};

/// When nobody has been held back for this many first-token limits, an overload may be over. The limits on
/// starts then rest until a request is seen to wait again, or bursts of quick ones would keep them in force.
/// A cap that is certain does not, so that no burst can fill the server's queue ahead of other tenants.
const REST_AFTER: f64 = 2.0;

/// A limit on the pace rests if the server is idle, and has not been pressed for this many seconds.
const PACE_LASTS: f64 = 5.0;

impl<W: Watched> Server<W> {
    /// The most streams that may be open now, and what more would do, if the server has shown that.
    pub(in crate::admission::control) fn limit(&self) -> Option<(usize, Harm)> {
        self.limits().min_by_key(|&(limit, _)| limit)
    }

    /// Requests are spared while every limit has yet to show that it helps.
    pub(in crate::admission::control) fn doubt(&self) -> Option<&Doubt> {
        let is_for_starts = |(_, harm)| matches!(harm, Harm::FullBatch | Harm::LateStart);
        (self.starts.doubt()).filter(|_| self.limits().all(is_for_starts))
    }

    /// Whether no limit is lower than that on the line, and no call may be standing in it unseen.
    pub(in crate::admission::control) fn is_line_the_limit(&self) -> bool {
        let lowest = self.limit().map(|(limit, _)| (limit, Harm::LateStart));
        self.unconfirmed.is_empty() && self.limits().any(|it| Some(it) == lowest)
    }

    pub(in crate::admission::control) fn tenants_in_limited_line(
        &self,
    ) -> impl Iterator<Item = Tenant> {
        let line = (self.starting.iter()).take_while(|_| self.starts.line.is_in_force());
        line.filter_map(|id| Some(self.streams.get(id)?.request.tenant()))
    }

    /// Notes whether `any` request is being spared.
    pub(in crate::admission::control) fn spares(&mut self, any: bool) {
        self.starts.spares(any, self.now);
        if any {
            self.pressed_at = self.now;
        }
    }

    /// Notes that a request found no room, so that the limit that is at work stays in force.
    pub(in crate::admission::control) fn held_back(&mut self, harm: Harm) {
        self.pressed_at = self.now;
        match harm {
            Harm::FullBatch => self.starts.slots.needed(self.now),
            Harm::LateStart => self.starts.line.needed(self.now),
            Harm::SlowPace => self.gaps.needed(),
            Harm::LateEnd => self.ends.needed(),
            Harm::TurnedAway => {}
        }
    }

    pub(in crate::admission::control) fn limits(
        &self,
    ) -> impl Iterator<Item = (usize, Harm)> + use<W> {
        let deadline =
            (self.strictest.first).filter(|it| self.now - self.pressed_at < REST_AFTER * it);
        let for_certain = (self.strictest.first).filter(|_| self.starts.slots.is_certain());
        let slots =
            (deadline.or(for_certain)).and_then(|deadline| self.starts.slots.limit(deadline));
        let line = deadline.and_then(|deadline| self.starts.line.longest(deadline));
        let line = line.map(|longest| longest.saturating_add(self.open() - self.line().length));
        // A full batch explains the late starts that set both limits. Far below it, a short line would
        // only be blocked by requests that are slow by themselves.
        let proven = slots.filter(|_| self.starts.doubt().is_none());
        let line = line.map(|limit| limit.max(proven.unwrap_or(0) / 2));
        let limits = [
            (self.gaps.limit(), Harm::SlowPace),
            (slots, Harm::FullBatch),
            (line, Harm::LateStart),
            (self.ends.limit(), Harm::LateEnd),
            (self.own_limit.map(|(limit, _)| limit), Harm::TurnedAway),
        ];
        (limits.into_iter()).filter_map(|(limit, harm)| Some((limit?, harm)))
    }

    pub(super) fn note_pressure(&mut self, running: usize, line: Line, deadline: f64) {
        let is_near = |(limit, harm)| harm == Harm::FullBatch && 2 * running > limit;
        if self.limits().any(is_near) || line.wait > self.starts.line.affordable(deadline) {
            self.pressed_at = self.now;
        }
        self.pressed_at = self.pressed_at.max(self.starts.slots.found_full_at());
    }

    pub(super) fn rest_pace_if_idle(&mut self) {
        if self.streams.is_empty() && self.now - self.pressed_at > PACE_LASTS {
            self.gaps.rest();
        }
    }
}
