//! Telling the log of the open requests that have missed, or may be about to.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::details::Details;
use super::handoff::{Observation, Open};
use super::state::Request;
use crate::log::{NOTE_INTERVAL, RecordLog, Spread, Standing, Usual};
use crate::model::slo::SILENCE;
use crate::support::clock::Tick;
use crate::support::micros::SECOND;
use crate::{Outcome, Record};

/// A healthy stream may make up for so short a delay.
const GRACE: u64 = 2 * SECOND;
/// After that, a time may be this many times as long as those of good requests.
const OF_USUAL: f64 = 1.25;

impl Request {
    /// Under the request's lock, so that the note comes before the record.
    pub(super) fn note_in_log(
        &self,
        open: &mut Open<Details>,
        observed: &Observation,
        now: Tick,
        is_new_miss: bool,
        is_stalled: bool,
        lingering: &mut u64,
    ) {
        let Some(log) = &self.plan.shared.listeners.log else {
            return;
        };
        let standing = self.standing(log, open, observed, now, lingering);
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
        let file = log.rotations();
        let is_gone = mem::replace(&mut extras.noted_in_file, file) != file;
        if is_noted && !(is_new_miss || is_old || is_gone || (is_stalled && !was_stalled)) {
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
        lingering: &mut u64,
    ) -> Standing {
        let (details, seen) = (&open.details, &observed.seen);
        let silence = match observed.chunks {
            0 => observed.silence,
            _ => seen.max_gap,
        };
        let paused = (self.plan.clock.scale()).micros(Tick(0), Tick(details.paused_by(now)));
        let not_decoding = seen.ttft + open.marks.longest_silence + paused;
        let (age, decoding) = (
            seen.e2e.saturating_sub(paused),
            seen.ttlt.saturating_sub(not_decoding),
        );
        let [silence, age, decoding] = [silence, age, decoding]
            .map(|micros| Duration::from_micros(micros.saturating_sub(GRACE)));
        let pace = |tokens: f64| Duration::try_from_secs_f64(decoding.as_secs_f64() / tokens).ok();
        let mut standing = Standing {
            has_missed: open.has_missed(),
            pace: pace(observed.tokens as f64),
            is_overdue: false,
        };
        if !age.is_zero() && !standing.has_missed {
            let (class, model) = (Arc::clone(&self.class().name), details.model.clone());
            let usual = log.usual((class, details.streamed != Some(false), model));
            let silences = [&usual.starts, &usual.gaps][usize::from(observed.chunks > 0)];
            let exceeds = |bound: fn(&Spread) -> Option<f64>| {
                let mut times = [(silence, silences), (age, &usual.ends)].into_iter();
                times.any(|(time, usual)| {
                    time.as_secs_f64() > OF_USUAL * bound(usual).unwrap_or(0.0)
                })
            };
            let lingers = exceeds(|it| it.median);
            *lingering += u64::from(lingers);
            standing.is_overdue = lingers && (log.is_piling_up() || exceeds(|it| it.high));
            standing.pace = pace(self.likely_tokens(observed, &usual));
        }
        // A whole answer has no pace to keep, but may still never end.
        standing.pace.take_if(|_| observed.is_whole);
        standing
    }

    /// A server may pack fewer tokens into a chunk when it slows down, and some texts have longer tokens
    /// than others. So this takes the lower of two guesses.
    fn likely_tokens(&self, observed: &Observation, usual: &Usual) -> f64 {
        let by_chunks = (usual.tokens_a_chunk.median).map(|it| it * observed.chunks as f64);
        let bytes = f64::from(self.handoff.later_text());
        let by_bytes = usual.tokens_a_byte.median.map(|it| it * bytes);
        let guess = by_chunks.into_iter().chain(by_bytes).reduce(f64::min);
        guess.unwrap_or(0.0).max(observed.tokens as f64)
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
