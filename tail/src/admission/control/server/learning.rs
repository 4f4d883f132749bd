//! When slow gaps and late ends count as evidence against a crowd.

use super::{Server, Stream};
use crate::admission::control::evidence::{Evidence, LIKELY, POSSIBLE, SURE};
use crate::admission::control::paces::{Pace, Paces};
use crate::admission::control::slowdown::Look;
use crate::admission::control::terms::{Progress, Watched};

/// The ends of all open streams together tell as much as this many gaps, within bounds for each.
const WEIGHT_OF_ROUND: f64 = 16.0;
const WEIGHT_OF_END: [f64; 2] = [2.0, 6.0];

/// Below this share of their limit, gaps that only grow with the crowd may do so by chance.
const NEARLY_LATE: f64 = 0.95;

impl<W: Watched> Server<W> {
    pub(super) fn learn_from_end(&mut self, stream: &Stream<W>, seen: Progress) {
        let (took, now) = (self.now - stream.admitted, self.now);
        let allowed = stream.request.final_whole().or(stream.terms.whole);
        // One that failed at once says nothing about how fast the server is.
        let has_answer = took > 0.0 && (seen.chunks > 0 || seen.is_opaque);
        let limited_since = self.ends.limited_since();
        // Or the quick ends of streams would make calls of another kind look slowed by the crowd.
        if allowed.is_none() {
            return self.ends.evidence.leave_out(stream.end);
        }
        self.ends.evidence.end(stream.end, took);
        if has_answer && limited_since.is_none() && allowed > Some(2.0 * took) {
            self.ends.evidence.was_fast(stream.end, 2.0 * took, now);
        }
        // Ends come long after their cause, so a limit is judged only by those that it let in.
        let is_current = limited_since.is_none_or(|since| stream.admitted >= since);
        let Some(allowed) = allowed.filter(|&it| is_current && (has_answer || took > it)) else {
            return;
        };
        (self.ends).ended((now - stream.arrived) / allowed, stream.admitted, now);
        let open = stream.open_before + 1;
        let [least, most] = WEIGHT_OF_END;
        let look = Look {
            time: took / allowed,
            count: (WEIGHT_OF_ROUND / open as f64).clamp(least, most),
            allowed,
            open,
            running: open,
        };
        if took > allowed {
            self.late_end_at = now;
        }
        // Longer answers make a larger crowd too, so where they get more time, some must be late. But
        // ends are too rare in an overload to wait until they show a gradient.
        let is_fixed = stream.terms.whole == Some(allowed);
        let is_pressed = is_fixed || now - self.late_end_at < allowed;
        let would_help =
            |it: &Evidence, harmless| is_pressed && it.harmful_crowd(harmless, SURE, now).is_some();
        self.ends.look(look, would_help, now);
        if self.ends.limited_since() > limited_since {
            self.ends.forget();
        }
    }

    pub(super) fn learn_from_gaps(&mut self, paces: &Paces) {
        let Some(allowed) = self.strictest.pace else {
            return self.gaps.lift();
        };
        // Only a limit that has been shown to help may trust the slower streams too.
        let pace = match self.gaps.limit() {
            Some(_) => paces.of_pool(),
            None => paces.of_server(),
        };
        let Some(Pace { gap, count, .. }) = pace else {
            return;
        };
        let (open, line, now) = (self.open(), self.line(), self.now);
        let look = Look {
            time: gap / allowed,
            count,
            allowed,
            open,
            running: self.running(),
        };
        // Any sign will do that this server suffers from a crowd.
        let is_full =
            self.limit().is_some_and(|(limit, _)| open >= limit) && self.starts.doubt().is_none();
        // If no stream has ever kept the pace, all may be slow by themselves, and start late too.
        let significant = if paces.has_kept(allowed) {
            POSSIBLE
        } else {
            LIKELY
        };
        let has_queue =
            |deadline| (self.starts).has_queue(look.running, line, significant, deadline, now);
        let would_help = |evidence: &Evidence, harmless| {
            let is_shared = || {
                paces.have_slowed_together(allowed)
                    || (look.time >= NEARLY_LATE
                        && paces.are_all_slow()
                        && evidence.grows_with_crowd(harmless, now))
            };
            is_full
                || self.strictest.first.is_some_and(has_queue)
                || (paces.are_young_ones_slow() && is_shared())
        };
        self.gaps.look(look, would_help, now);
    }
}
