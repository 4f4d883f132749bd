//! Telling the log of the open requests that have missed, or may be about to.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::details::Details;
use super::handoff::{Observation, Open};
use super::state::Request;
use crate::log::{NOTE_INTERVAL, RecordLog, Standing};
use crate::model::slo::SILENCE;
use crate::support::clock::Tick;
use crate::support::micros::SECOND;
use crate::{Outcome, Record};

/// A healthy stream may make up for so short a delay.
const GRACE: u64 = 2 * SECOND;
/// After that, a silence may be this many times as long as any of a good request.
const OF_LONGEST: f64 = 1.25;

impl Request {
    /// Under the request's lock, so that the note comes before the record.
    pub(super) fn note_in_log(
        &self,
        open: &mut Open<Details>,
        observed: &Observation,
        now: Tick,
        is_new_miss: bool,
        is_stalled: bool,
    ) {
        let Some(log) = &self.plan.shared.listeners.log else {
            return;
        };
        let standing = self.standing(log, open, observed, now);
        // A long silence is noted for a reader whose limits are stricter.
        let is_in_trouble = standing.has_missed
            || standing.is_overdue
            || standing.pace.is_some_and(|pace| self.is_too_slow(pace))
            || observed.silence > SILENCE;
        let is_noted = (open.details.extras.as_ref()).is_some_and(|it| it.log_key.is_some());
        if !is_in_trouble && !is_noted {
            return;
        }
        let (age, extras) = (observed.seen.e2e, open.details.extras());
        // A reader sees a stall only in notes that were made during it.
        let was_stalled = mem::replace(&mut extras.was_stalled, is_stalled);
        let is_old =
            Duration::from_micros(age.saturating_sub(extras.noted_at_age)) >= NOTE_INTERVAL;
        if is_noted && !(is_new_miss || is_old || (is_stalled && !was_stalled)) {
            return;
        }
        extras.noted_at_age = age;
        let so_far = self.record_so_far(open, observed, now);
        log.note_open(&mut open.details.extras().log_key, so_far, standing);
    }

    fn standing(
        &self,
        log: &RecordLog,
        open: &Open<Details>,
        observed: &Observation,
        now: Tick,
    ) -> Standing {
        let (details, seen) = (&open.details, &observed.seen);
        if open.has_missed() || observed.is_whole || seen.e2e <= GRACE {
            return Standing {
                has_missed: open.has_missed(),
                ..Standing::default()
            };
        }
        let model = (details.streamed != Some(false)).then(|| details.model.clone());
        let silence = match model {
            Some(_) => seen.max_gap,
            None => observed.silence,
        };
        let usual = log.usual(&(Some(Arc::clone(&self.class().name)), model));
        let after_grace = |micros: u64| Duration::from_micros(micros.saturating_sub(GRACE));

        let paused = (self.plan.clock.scale()).micros(Tick(0), Tick(details.paused_by(now)));
        let not_decoding = seen.ttft + open.marks.longest_silence + paused;
        let decoding = after_grace(seen.ttlt.saturating_sub(not_decoding));
        let tokens = observed.chunks as f64 * usual.tokens_a_chunk.unwrap_or(1.0);
        Standing {
            has_missed: false,
            pace: Duration::try_from_secs_f64(decoding.as_secs_f64() / tokens).ok(),
            is_overdue: after_grace(silence).div_f64(OF_LONGEST) > usual.longest_silence,
        }
    }

    fn is_too_slow(&self, pace: Duration) -> bool {
        (self.class().class.tiers()).any(|(_, slo)| !slo.allows_pace(pace))
    }

    fn record_so_far(&self, open: &Open<Details>, observed: &Observation, now: Tick) -> Record {
        let mut so_far = Record {
            class: Some(Arc::clone(&self.class().name)),
            replica: self.plan.shared.replica.clone(),
            ..Record::default()
        };
        let mut details = open.details.clone();
        details.move_to(&mut so_far, now, self.plan.clock.scale());
        (details.reports).count(observed.chunks, observed.tokens, &mut so_far);
        (open.marks).write_to(&mut so_far, &observed.seen.max(&open.claimed().1));
        // That leaves the outcome out of the line.
        (so_far.outcome, so_far.outcome_assumed) = (Outcome::Completed, true);
        so_far
    }
}
