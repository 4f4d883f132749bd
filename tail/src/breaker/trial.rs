//! Judges the primary's part in one call.
//!
//! The request's own verdict will not do: it is good when a fallback saved it, and a miss when a
//! queue or a slow consumer spoiled it.

use std::time::Duration;

use goodput::{Objective, Outcome, Record};
use tokio::time::Instant;

use super::Breaker;
use super::circuit::{Epoch, News};
use crate::progress::Progress;

/// A value equal to its limit passes, so a miss is certain only after it.
const JUST_AFTER: Duration = Duration::from_micros(1);

pub(crate) struct Trial {
    breaker: Breaker,
    epoch: Epoch,
    began: bool,
}

impl Trial {
    pub(super) fn new(breaker: Breaker, epoch: Epoch) -> Self {
        Self {
            breaker,
            epoch,
            began: false,
        }
    }

    /// When a miss becomes certain if no more output comes.
    pub(crate) fn miss_due(&self, progress: &Progress) -> Option<Instant> {
        let limit = |objective| self.breaker.shared.slo.limit(objective);
        let from_start = |objective| progress.reaches(limit(objective)?);
        let waits = if progress.first_output.is_none() {
            [from_start(Objective::Ttft), from_start(Objective::Ttlt)]
        } else {
            let gap = limit(Objective::MaxGap).and_then(|gap| progress.silent_for(gap));
            [gap, None]
        };
        let due = waits.into_iter().chain([from_start(Objective::E2e)]);
        due.flatten().min()?.checked_add(JUST_AFTER)
    }

    pub(crate) fn output(&mut self, now: Instant) {
        if !std::mem::replace(&mut self.began, true) {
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
            _ if !self.began && !ended => return self.void(now),
            _ => {
                let own = own_record(progress, ended, request);
                self.breaker.shared.slo.judge(&own).is_miss()
            }
        };
        match (missed, self.began) {
            (true, _) => self.miss(now),
            (false, true) => self.report(News::Good, now),
            (false, false) => self.void(now),
        }
    }

    fn report(&self, news: News, now: Instant) {
        let Self { breaker, epoch, .. } = self;
        breaker.update(|circuit| {
            circuit.learn(*epoch, news, &breaker.settings, now);
        });
    }
}

/// The times that [`Trial::miss_due`] has not already watched.
///
/// The request's record knows how many tokens each item held, and `progress` leaves out the
/// consumer's delays. Each can only overstate the primary's time, so the lesser is the nearer.
fn own_record(progress: &Progress, ended: bool, request: Option<&Record>) -> Record {
    let mut own = Record::default();
    own.outcome = Outcome::Completed;
    own.chunks = Some(progress.outputs.into());
    own.ttft = progress.first_output;
    own.ttlt = progress.last_output;
    if let Some(request) = request {
        own.tpot = request.tpot.min(progress.mean_gap());
        own.p99_gap = request.p99_gap.min(progress.max_gap);
    } else if ended {
        own.tpot = progress.mean_gap();
    }
    own
}
