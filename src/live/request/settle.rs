//! How a request ends: its record is made and judged under its lock, and then it is counted.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::OpenRequests;
use super::consumer::Consumer;
use super::details::Details;
use super::handoff::Open;
use super::open::Slot;
use super::state::Request;
use crate::live::plan::EarlyMisses;
use crate::live::trace::Trace;
use crate::support::clock::Tick;
use crate::timeline::{Span, Timeline};
use crate::{Outcome, Record, Settled};

/// How long a shutdown waits for requests that their trackers are settling just then.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(5);

impl Request {
    /// Ends and counts the request for its tracker, unless a shutdown has.
    #[inline]
    pub(super) fn settle(
        &self,
        outcome: Outcome,
        timeline: &mut Timeline,
        consumer: Option<&Consumer>,
    ) -> Option<(Settled, Option<Arc<Trace>>)> {
        let (end, scale) = (self.plan.clock.now(), self.plan.clock.scale());
        let mut record = Record::default();
        let (early, trace) = self.handoff.close(|open| {
            timeline.skip(open.details.paused_since_chunk(end));
            if open.marks.chunks_when_whole.is_none() {
                timeline.reopen();
            }
            // The consumer may be what runs the tools, and a pause is nobody's slowness.
            let paused = Tick(open.details.paused_by(end));
            let waited = consumer.and_then(|consumer| consumer.ticks_by(end));
            record.consumer_wait =
                waited.map(|ticks| Duration::from_micros(scale.micros(paused, Tick(ticks))));

            let early = self.fill(&mut record, open, outcome, end);
            let span = Span {
                arrival: self.handoff.arrival,
                end,
                scale,
            };
            timeline.measure(span, &open.claimed().1, &open.details.reports, &mut record);
            (early, open.details.trace.take())
        })?;
        let class = self.class();
        let settled = Settled::new(record, &class.class);
        self.plan
            .count(class, &settled, end, early, timeline.gaps());
        Some((settled, trace))
    }

    /// Ends and counts the request without its tracker, from what upkeep can see. That leaves out
    /// its pace, so a whole answer is unjudged on a limit such as `tpot`.
    fn shut_down(&self) -> Option<(&Settled, Option<Arc<Trace>>)> {
        let end = self.plan.clock.now();
        let (settled, early, trace) = self.handoff.close(|open| {
            self.handoff.set_needs_lock(true);
            let (observed, marks) = (self.observe(open, end), open.marks);
            let outcome = match observed.is_whole && !open.details.is_paused() {
                true => Outcome::Completed,
                false => Outcome::CutOff,
            };
            let mut record = Record::default();
            let early = self.fill(&mut record, open, outcome, end);
            open.details
                .reports
                .count(observed.chunks, observed.tokens, &mut record);
            marks.write_to(&mut record, &observed.seen.max(&open.claimed().1));
            // Under the lock, so that a tracker that finds the request closed finds its result.
            let judged = || Box::new(Settled::new(record, &self.class().class));
            let settled = self.settled.get_or_init(judged);
            (settled, early, open.details.trace.take())
        })?;
        self.plan.count(self.class(), settled, end, early, &[]);
        Some((settled, trace))
    }

    /// Gives a record all but its times and its output.
    #[inline]
    fn fill(
        &self,
        record: &mut Record,
        open: &mut Open<Details>,
        outcome: Outcome,
        end: Tick,
    ) -> EarlyMisses {
        record.class = Some(Arc::clone(&self.class().name));
        record.replica.clone_from(&self.plan.shared.replica);
        record.outcome = outcome;
        record.finish = open.marks.finish;
        #[cfg(feature = "log")]
        let log_key = open.details.extras.as_ref().and_then(|it| it.log_key);
        open.details.move_to(record, end, self.plan.clock.scale());
        self.plan.config.vocabulary().decide(record);
        EarlyMisses {
            by_tier: open.claimed().0,
            set: open.details.counted_in.take(),
            #[cfg(feature = "log")]
            log_key,
        }
    }
}

impl OpenRequests {
    /// Ends every request that is open, and returns once each has been counted and sent to the log.
    pub(in crate::live) fn shut_down(&self, before_each: impl Fn()) {
        let mut settling = Vec::<(Slot, _)>::new();
        for (slot, request) in self.blocks().flatten() {
            before_each();
            let Some((settled, trace)) = request.shut_down() else {
                settling.push((slot, request));
                continue;
            };
            self.remove(slot);
            let listeners = &request.plan.shared.listeners;
            listeners.tell_of_record(settled, trace);
        }
        let started = Instant::now();
        for (slot, request) in settling {
            while self.holds(slot, &request) && started.elapsed() < SETTLING_TIMEOUT {
                thread::yield_now();
            }
        }
    }
}
