//! Telling the log of the open requests that have missed, or may be about to.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::details::Details;
use super::handoff::{Observation, Open};
use super::state::Request;
use crate::log::{NOTE_INTERVAL, Standing};
use crate::model::record::USUAL_TOKEN;
use crate::model::slo::SILENCE;
use crate::model::verdict::Expected;
use crate::support::clock::Tick;
use crate::support::micros::SECOND;
use crate::{Outcome, Record};

/// A healthy stream may make up for so short a delay.
const GRACE: u64 = 2 * SECOND;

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
        let pace = self.pace_so_far(&open.details, observed, now);
        let mut tiers = self.class().class.tiers();
        let is_behind = pace.is_some_and(|pace| tiers.any(|(_, slo)| !slo.allows_pace(pace)));
        // A long silence is noted for a reader whose limits are stricter.
        let is_in_trouble = open.has_missed() || is_behind || observed.silence > SILENCE;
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
        let standing = match open.has_missed() {
            true => Standing::Missed,
            false => Standing::Slow { pace },
        };
        let so_far = self.record_so_far(open, observed, now);
        log.note_open(&mut open.details.extras().log_key, so_far, standing);
    }

    /// The time for each token of a stream that has begun, or its silence if that is longer.
    fn pace_so_far(
        &self,
        details: &Details,
        observed: &Observation,
        now: Tick,
    ) -> Option<Duration> {
        let has_pace = observed.chunks > 0 && matches!(details.expected(), Expected::Stream);
        let paused = (self.plan.clock.scale()).micros(Tick(0), Tick(details.paused_by(now)));
        let decoding = (observed.seen.e2e).saturating_sub(observed.seen.ttft + paused + GRACE);
        // A server counts its tokens only at the end, and a chunk may hold many.
        let by_text = u64::from(self.handoff.later_text()) / USUAL_TOKEN as u64;
        let mean = decoding / observed.tokens.max(by_text).max(1);
        let pace = mean.max(observed.silence.saturating_sub(GRACE));
        (has_pace && !observed.is_whole).then(|| Duration::from_micros(pace))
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
