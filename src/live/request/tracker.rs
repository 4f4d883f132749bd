use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem, thread};

use super::{Details, Request, RequestHandle};
use crate::export::SeriesId;
use crate::live::monitor::{Ending, Shard, Slot};
use crate::support::clock::Tick;
use crate::timeline::{Span, Timeline};
use crate::{Finish, Outcome, Record, Settled};

/// Times one request, from [`Monitor::start`](crate::Monitor::start) to its end.
///
/// Hand it to a [stream or iterator adapter](crate::TrackExt), or push to it from a decode loop. It
/// has one owner, so a token costs a clock read and an append, and no lock.
///
/// The request is settled exactly once, by the first of [`end`](Self::end),
/// [`finish`](Self::finish) and being dropped. Dropping it means [`Outcome::Dropped`], unless the
/// answer was [whole](Self::finish_reason) and no panic is under way.
///
/// ```
/// use goodput::{Monitor, Outcome, Preset, Slo};
///
/// let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
/// let mut tracker = monitor.start();
/// for _token in ["Good", " morning"] {
///     tracker.tokens(1);
/// }
/// let done = tracker.finish(Outcome::Completed);
/// assert_eq!(done.record().output_tokens, Some(2));
/// println!("{}", done.verdict());
/// # Ok::<(), goodput::Error>(())
/// ```
#[must_use = "dropping a tracker settles its request as `dropped`, which is a miss"]
#[cfg_attr(not(doc), repr(C))] // For the cache, as `Timeline` is; no promise to users.
pub struct Tracker {
    handle: RequestHandle,
    timeline: Timeline,
    /// The request's place among the open ones. `None` once it is settled.
    slot: Option<Slot>,
    span: tracing::Span,
}

impl Tracker {
    /// Opens a request that arrived `age` ago.
    pub(crate) fn start(shard: &Arc<Shard>, age: Duration) -> Self {
        let (arrival, started) = shard.core().clock.ago(age);
        let request = Arc::new(Request::new(
            Arc::clone(shard),
            arrival,
            Details::new(started),
        ));
        Self {
            slot: Some(shard.open(Arc::clone(&request))),
            handle: RequestHandle(request),
            timeline: Timeline::new(arrival),
            span: tracing::Span::current(),
        }
    }

    /// Notes one chunk of output, now, that holds `count` tokens. With none it is not a chunk.
    #[inline]
    pub fn tokens(&mut self, count: u64) {
        self.tokens_at(self.now(), count);
    }

    /// Notes why the model stopped, which marks the answer whole.
    ///
    /// From here on a consumer that leaves has not cancelled, a source that ends is not cut off,
    /// and silence is no gap unless more output comes. The request stays open, since usage or an
    /// error can still follow. With several choices, call it once all have finished.
    pub fn finish_reason(&mut self, finish: Finish) {
        self.set_whole(Some(finish));
    }

    /// Settles the request. The first call wins, and later tokens are ignored.
    pub fn end(&mut self, outcome: Outcome) {
        self.settle(outcome, Keep::Always);
    }

    /// Settles the request as one whose consumer has left.
    ///
    /// That is [`Outcome::Cancelled`], but `Completed` if the answer was already whole and
    /// `Dropped` in a panic. The adapters do this when they are dropped.
    pub fn abandon(&mut self) {
        self.end(self.left_as(Outcome::Cancelled));
    }

    /// [Ends](Self::end) the request, and gives its record and verdict.
    pub fn finish(mut self, outcome: Outcome) -> Settled {
        let settled = self.settle(outcome, Keep::ForHandles);
        settled
            .or_else(|| self.handle.settled().cloned())
            .unwrap_or_else(|| {
                // Only a panic in the user's own recorder or clock can have lost the first result.
                let record = Record {
                    outcome: Outcome::Dropped,
                    ..Record::default()
                };
                Settled::new(
                    record,
                    self.handle
                        .core()
                        .config
                        .by_id(self.handle.0.handoff.class())
                        .1,
                )
            })
    }

    /// The request's handle, to add its class, model, usage or stages. Clone it to keep it.
    pub fn handle(&self) -> &RequestHandle {
        &self.handle
    }

    /// Whether the answer has been marked whole.
    pub fn is_whole(&self) -> bool {
        self.timeline.is_whole()
    }

    /// Whether the request has been settled.
    pub fn is_settled(&self) -> bool {
        self.slot.is_none()
    }

    #[inline]
    pub(crate) fn now(&self) -> Tick {
        self.handle.core().clock.now()
    }

    #[inline]
    pub(crate) fn tokens_at(&mut self, now: Tick, count: u64) {
        if count == 0 {
            return;
        }
        if self
            .timeline
            .try_push(now, count, self.handle.core().clock.scale())
        {
            self.publish_chunk();
        } else {
            self.rare_chunk(now, count);
        }
    }

    /// Marks the answer whole where there is no finish reason.
    #[cfg(feature = "http")]
    pub(crate) fn mark_whole(&mut self) {
        self.set_whole(None);
    }

    /// Settles for an owner that will not ask for the result.
    pub(crate) fn close(&mut self, outcome: Outcome) {
        self.settle(outcome, Keep::ForHandles);
    }

    /// The outcome of a request that is being let go, which is `unfinished` in the plain case.
    pub(crate) fn left_as(&self, unfinished: Outcome) -> Outcome {
        if thread::panicking() {
            Outcome::Dropped
        } else if self.is_whole() {
            Outcome::Completed
        } else {
            unfinished
        }
    }

    #[inline]
    fn publish_chunk(&self) {
        (self.handle.0.handoff).publish_chunk(self.timeline.last(), self.timeline.chunks());
    }

    fn publish_state(&self) {
        let silence = self
            .timeline
            .longest_silence(self.handle.core().clock.scale());
        (self.handle.0.handoff).publish_state(
            self.timeline.first(),
            silence,
            self.timeline.chunks_when_whole(),
        );
    }

    /// The first chunk, one after the longest gap yet, or one that needs room.
    #[cold]
    fn rare_chunk(&mut self, now: Tick, count: u64) {
        if self.is_settled() {
            return;
        }
        let Request { shard, handoff, .. } = &*self.handle.0;
        self.timeline
            .push(now, count, shard.core().clock.scale(), |gaps| {
                if let Some(model) = handoff.with_open(|open| open.details.label) {
                    shard.count_gaps(
                        SeriesId {
                            class: handoff.class(),
                            model,
                        },
                        gaps,
                    );
                }
            });
        self.publish_state();
        self.publish_chunk();
    }

    fn set_whole(&mut self, finish: Option<Finish>) {
        if !self.is_settled() {
            self.timeline.mark_whole(self.now(), finish);
            self.publish_state();
        }
    }

    /// The one path on which every request ends.
    fn settle(&mut self, outcome: Outcome, keep: Keep) -> Option<Settled> {
        let slot = self.slot.take()?;
        let request = &self.handle.0;
        let (shard, core) = (&request.shard, request.shard.core());
        let mut open = request.handoff.close()?;
        let series = SeriesId {
            class: request.handoff.class(),
            model: open.details.label,
        };
        let span = Span {
            arrival: request.handoff.arrival(),
            end: core.clock.now(),
            scale: core.clock.scale(),
        };

        let mut record = open.details.take_record(span.end, span.scale);
        record.class = shard.class_name(series.class);
        record.outcome = open.details.outcome.unwrap_or(outcome);
        self.timeline
            .measure(span, &open.seen, &open.details.reports, &mut record);
        let settled = Settled::new(record, core.config.by_id(series.class).1);

        shard.close(
            slot,
            &Ending {
                series,
                at: span.end,
                counted: request.handoff.counted(),
                settled: &settled,
                gaps: self.timeline.gaps(),
            },
        );
        self.timeline.release();

        let span = mem::replace(&mut self.span, tracing::Span::none());
        match keep {
            Keep::Always => {
                core.announce(
                    request.settled.get_or_init(|| Box::new(settled)),
                    series,
                    &span,
                );
                None
            }
            Keep::ForHandles => {
                if Arc::strong_count(request) > 1 {
                    request.settled.get_or_init(|| Box::new(settled.clone()));
                }
                core.announce(&settled, series, &span);
                Some(settled)
            }
        }
    }
}

/// For whom a result is kept with the request, which costs an allocation.
enum Keep {
    /// The tracker's owner may yet call `finish` or ask its handle.
    Always,
    /// Only for handles that are still about. The caller gets the result.
    ForHandles,
}

impl Drop for Tracker {
    fn drop(&mut self) {
        if !self.is_settled() {
            self.close(self.left_as(Outcome::Dropped));
        }
    }
}

impl fmt::Debug for Tracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracker").field(&self.handle).finish()
    }
}
