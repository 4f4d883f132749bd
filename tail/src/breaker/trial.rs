//! Judges the primary's part in one call.
//!
//! The request's own verdict will not do: it is good when a fallback saved it, and a miss when a
//! queue or a slow consumer spoiled it.

use std::sync::Arc;
use std::time::Duration;

use goodput::{Objective, Outcome, Record, Slo};
use tokio::time::Instant;

use super::Breaker;
use super::circuit::{Epoch, News};
use crate::progress::Progress;

/// A value equal to its limit passes, so a miss is certain only after it.
const JUST_AFTER: Duration = Duration::from_micros(1);

pub(crate) struct Trial {
    breaker: Breaker,
    epoch: Epoch,
    /// The limits that were in force when the call started.
    slo: Arc<Slo>,
    /// When its first output came.
    began: Option<Instant>,
}

impl Trial {
    pub(super) fn new(breaker: Breaker, epoch: Epoch, slo: Arc<Slo>) -> Self {
        Self {
            breaker,
            epoch,
            slo,
            began: None,
        }
    }

    /// When a miss becomes certain if no more output comes. For a limit that grows, that is its most.
    pub(crate) fn miss_due(&self, progress: &Progress) -> Option<Instant> {
        let mut so_far = Record::default();
        so_far.streamed = Some(progress.is_streamed);
        let limit = |objective| self.slo.limit_for(objective, &so_far);
        let from_start = |objective| progress.reaches(limit(objective)?);
        let waits = if progress.first_output.is_none() {
            [from_start(Objective::Ttft), from_start(Objective::Ttlt)]
        } else {
            let gap = limit(Objective::MaxGap).and_then(|gap| progress.silent_for(gap));
            [gap, None]
        };
        let answer = from_start(Objective::Ttfa).filter(|_| progress.awaits_answer());
        let due = waits
            .into_iter()
            .chain([answer, from_start(Objective::E2e)]);
        due.flatten().min()?.checked_add(JUST_AFTER)
    }

    pub(crate) fn output(&mut self, now: Instant) {
        if self.began.is_none() {
            self.began = Some(now);
            self.report(News::Began, now);
        }
    }

    pub(crate) fn miss(self, now: Instant) {
        self.report(News::Missed { began: self.began }, now);
    }

    pub(crate) fn void(self, now: Instant) {
        self.report(News::Void, now);
    }

    /// Judges a primary that has not missed so far. It `ended` by itself or the consumer left, and
    /// `request` is the request's record if that is settled.
    pub(crate) fn conclude(self, progress: &Progress, ended: bool, request: Option<&Record>) {
        let now = Instant::now();
        // The tracker sees more than this crate does: errors inside a stream, and a missing end.
        let missed = match request.map(|record| record.outcome) {
            Some(Outcome::Failed | Outcome::CutOff | Outcome::Rejected | Outcome::TimedOut) => true,
            Some(Outcome::Invalid) => return self.void(now),
            _ if self.began.is_none() && !ended => return self.void(now),
            _ => {
                let own = own_record(&self.slo, progress, ended, request);
                self.slo.judge(&own).is_miss()
            }
        };
        match (missed, self.began.is_some()) {
            (true, _) => self.miss(now),
            (false, true) => self.report(News::Good, now),
            (false, false) => self.void(now),
        }
    }

    fn report(&self, news: News, now: Instant) {
        let settings = self.breaker.settings.under(&self.slo);
        self.breaker.update(|circuit| {
            circuit.learn(self.epoch, news, &settings, now);
        });
    }
}

/// The times that [`Trial::miss_due`] has not already watched.
///
/// The request's record knows how many tokens each item held, and `progress` leaves out the
/// consumer's delays. Each can only overstate the primary's time, so the lesser is the nearer.
fn own_record(slo: &Slo, progress: &Progress, ended: bool, request: Option<&Record>) -> Record {
    let mut own = Record::default();
    own.streamed = Some(progress.is_streamed);
    own.chunks = Some(progress.outputs.into());
    // A limit that grows needs the final counts, which only a whole, tracked answer has.
    let whole = request.filter(|request| request.outcome == Outcome::Completed);
    let can_judge = |objective| whole.is_some() || slo.growing(objective).is_none();
    own.ttft = progress.first_output.filter(|_| can_judge(Objective::Ttft));
    own.ttlt = progress.last_output.filter(|_| can_judge(Objective::Ttlt));
    if let Some(request) = request {
        own.tpot = request.tpot_least.or(request.tpot).min(progress.mean_gap());
        own.p99_gap = request.p99_gap.min(progress.max_gap);
        own.reading_pace = request.reading_pace;
        own.reader_wait =
            (request.reader_wait).map(|wait| wait.saturating_sub(progress.stood_still()));
    } else if ended {
        own.tpot = progress.mean_gap();
    }
    if let Some(request) = whole {
        (own.input_tokens, own.output_tokens) = (request.input_tokens, request.output_tokens);
        (own.tokens_reported, own.text_bytes) = (request.tokens_reported, request.text_bytes);
        own.answer_chunks = request.answer_chunks;
        own.ttfa = progress.first_answer;
        own.e2e = progress.last_output;
    }
    own
}
