//! The one path on which every request ends.

use std::sync::Arc;
use std::time::Duration;

use super::consumer::Consumer;
use super::handoff::{Judged, Open};
use super::{Details, Request};
use crate::live::monitor::{Closing, Slot};
use crate::series::SetId;
use crate::support::clock::Tick;
use crate::timeline::{Span, Timeline};
use crate::{Class, Outcome, Record, Settled};

/// For whom a result is kept with the request, which costs an allocation.
#[derive(PartialEq, Eq)]
pub(super) enum Keep {
    /// The tracker's owner may yet call `finish` or ask its handle.
    Always,
    /// Only for handles that are still about. The caller gets the result.
    ForHandles,
}

impl Request {
    /// Ends the request for its tracker, and fills in a blank `settled`. False if it had ended.
    ///
    /// That is done in place, since moving a record is a good part of what a short request costs.
    #[inline]
    pub(super) fn settle(
        &self,
        slot: Slot,
        outcome: Outcome,
        timeline: &mut Timeline,
        consumer: Option<&Consumer>,
        settled: &mut Settled,
    ) -> bool {
        let closed = self.handoff.close(|open| {
            let (end, record) = (self.shared().clock.now(), settled.record_mut());
            record.outcome = outcome;
            self.fill(record, open, end, timeline, consumer);
            (end, open.details.counted_in)
        });
        closed.is_some_and(|(end, counted_in)| {
            settled.judge(self.class());
            self.count(slot, settled, end, counted_in, timeline.gaps());
            true
        })
    }

    #[inline]
    pub(super) fn keep_and_announce(
        self: &Arc<Self>,
        settled: &Settled,
        keep: Keep,
        span: tracing::Span,
    ) {
        if keep == Keep::Always || Arc::strong_count(self) > 1 {
            self.settled.get_or_init(|| Box::new(settled.clone()));
        }
        self.shared().announce(settled, span);
    }

    /// Ends the request without its tracker, from what that has published. False if it had ended.
    pub(crate) fn shut_down(&self, slot: Slot) -> bool {
        let closed = self.handoff.close(|open| {
            let (end, published) = (self.shared().clock.now(), self.handoff.published());
            self.handoff.set_needs_lock(true);
            let extras = open.details.extras();
            let has_paused = extras.stages.pauses.ticks_by(end) > 0;
            // A later chunk, pause or finish reason leaves the copy out of date.
            let ending = |timeline: &Timeline| {
                let marks = timeline.marks();
                (timeline.chunks(), marks.chunks_when_whole, marks.finish)
            };
            let exact =
                (extras.whole_timeline.take()).filter(|kept| ending(kept) == ending(&published));
            let is_exact = exact.is_some();
            let mut timeline = exact.map_or(published, |kept| *kept);

            // Without its gaps, an answer cannot be shown to have met a limit on them. Nor
            // can its pauses be taken out of its TPOT.
            let class = self.plan.class(self.handoff.class());
            let can_judge =
                is_exact || !(has_paused || class.is_some_and(|class| class.needs_gaps));
            let is_whole =
                timeline.silence_before_finish().is_some() && !extras.stages.pauses.is_running();
            let mut record = Record {
                outcome: if is_whole && can_judge {
                    Outcome::Completed
                } else {
                    Outcome::CutOff
                },
                ..Record::default()
            };
            self.fill(&mut record, open, end, &mut timeline, None);
            if !is_exact {
                record.p99_gap = None;
                record.tpot = record.tpot.filter(|_| !has_paused);
            }
            // Under the lock, so that a tracker that finds the request closed finds its result.
            let settled = self
                .settled
                .get_or_init(|| Box::new(Settled::new(record, self.class())));
            (settled, end, open.details.counted_in, timeline)
        });
        closed.is_some_and(|(settled, end, counted_in, mut timeline)| {
            self.count(slot, settled, end, counted_in, timeline.gaps());
            self.shared().announce(settled, tracing::Span::none());
            true
        })
    }

    pub(super) fn is_paused(&self) -> bool {
        let is_paused = |open: &mut Open<Details>| open.details.extras().stages.pauses.is_running();
        self.handoff.needs_lock() && self.handoff.with_open(is_paused) == Some(true)
    }

    /// Fills in a record that has only the outcome that its tracker gives it.
    #[inline]
    fn fill(
        &self,
        record: &mut Record,
        open: &mut Open<Details>,
        end: Tick,
        timeline: &mut Timeline,
        consumer: Option<&Consumer>,
    ) {
        let (seen, details) = (open.seen(), &mut open.details);
        let (arrival, scale) = (self.handoff.arrival(), self.shared().clock.scale());
        let paused =
            (details.extras.as_ref()).map_or(0, |extras| extras.stages.pauses.ticks_by(end));
        timeline.skip(details.paused_since_chunk(end));
        if !self.handoff.has_finish() {
            timeline.reopen();
        }

        details.move_to(record, end, scale);
        record.class = (self.plan.class(self.handoff.class())).map(|class| Arc::clone(&class.name));
        record.outcome = details.outcome.unwrap_or(record.outcome);
        let judged = self.handoff.how_judged();
        record.generates = (judged != Judged::Wholly).then_some(false);
        record.unclassed = judged == Judged::Not;
        // The consumer may be what runs the tools, and a pause is nobody's slowness.
        let waited = consumer.and_then(|consumer| consumer.ticks_by(end));
        record.consumer_wait =
            waited.map(|ticks| Duration::from_micros(scale.micros(Tick(paused), Tick(ticks))));
        timeline.measure(
            Span {
                arrival,
                end,
                scale,
            },
            &seen,
            &details.reports,
            record,
        );
    }

    #[inline]
    pub(super) fn class(&self) -> &Class {
        self.plan.config.by_id(self.handoff.class()).1
    }

    #[inline]
    fn count(
        &self,
        slot: Slot,
        settled: &Settled,
        at: Tick,
        counted_in: Option<SetId>,
        gaps: &[u32],
    ) {
        self.shard.close(Closing {
            slot: Some(slot),
            plan: &self.plan,
            class: self.handoff.class(),
            at,
            counted: self.handoff.counted(),
            counted_in,
            settled,
            gaps,
        });
    }
}
