use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem, thread};

use super::consumer::Consumer;
use super::settle::Keep;
use super::{Details, RequestHandle};
use crate::live::monitor::{Shard, Slot};
use crate::model::content::Content;
use crate::series::Sighting;
use crate::support::clock::Tick;
use crate::timeline::Timeline;
use crate::{Finish, Moment, Outcome, Record, Settled};

/// Times one request, from [`Monitor::start`](crate::Monitor::start) to its end.
///
/// Hand it to a [stream or iterator adapter](crate::TrackExt), or push to it from a decode loop. It
/// has one owner, so a token costs a clock read and an append, and no lock.
///
/// The request is settled exactly once, by the first of [`end`](Self::end),
/// [`finish`](Self::finish) and being dropped. Dropping it means [`Outcome::Dropped`], unless the
/// answer was [whole](Self::finish_reason) or [`set_drop_outcome`](Self::set_drop_outcome) has chosen
/// another outcome.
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
    /// Only where the monitor times consumers.
    consumer: Option<Box<Consumer>>,
    /// The request's place among the open ones. `None` once it is settled.
    slot: Option<Slot>,
    timeline: Timeline,
    dropped_as: Outcome,
    span: tracing::Span,
}

impl Tracker {
    /// Opens a request that arrived `age` ago.
    pub(crate) fn start(shard: &Arc<Shard>, age: Duration) -> Self {
        let (arrival, started) = shard.shared().clock.ago(age);
        let (slot, request) = shard.open(arrival, started);
        Self {
            slot: Some(slot),
            handle: RequestHandle(request),
            consumer: shard.shared().times_consumers.then(Box::default),
            dropped_as: Outcome::Dropped,
            timeline: Timeline::new(arrival),
            span: tracing::Span::current(),
        }
    }

    /// Notes one chunk of the answer, now, that holds `count` tokens. With none it is not a chunk.
    #[inline]
    pub fn tokens(&mut self, count: u64) {
        self.chunk_at(self.now(), count, Content::Text);
    }

    /// As [`tokens`](Self::tokens), at a moment that a whole batch shares. See
    /// [`Monitor::now`](crate::Monitor::now).
    ///
    /// The tracker reads the clock itself if the moment cannot be this chunk's: if it is before the
    /// request's arrival or its last chunk, is from another clock, or follows a
    /// [pause](RequestHandle::pause).
    #[inline]
    pub fn tokens_at(&mut self, moment: Moment, count: u64) {
        let tick = self.handle.shared().clock.tick_of(moment);
        if !tick.is_some_and(|now| self.take_ordinary(now, count)) {
            self.other_chunk_at(moment, count, Content::Text);
        }
    }

    /// Notes one chunk of reasoning, now, that holds `count` tokens.
    ///
    /// It is output like any other for `ttft`, `tpot` and the gaps. Only `ttfa` and `reader_wait`
    /// wait for the answer.
    pub fn reasoning(&mut self, count: u64) {
        self.chunk_at(self.now(), count, Content::Reasoning);
    }

    /// As [`reasoning`](Self::reasoning), at a moment that a whole batch shares. The moment is
    /// taken as [`tokens_at`](Self::tokens_at) takes it.
    pub fn reasoning_at(&mut self, moment: Moment, count: u64) {
        self.other_chunk_at(moment, count, Content::Reasoning);
    }

    /// Sets the outcome that the request gets if this tracker is dropped before the answer is whole.
    ///
    /// A server drops a handler's future when the client leaves. A handler that holds the tracker
    /// across an `.await` can therefore choose [`Outcome::Cancelled`]. A drop during a panic is
    /// still [`Outcome::Dropped`].
    pub fn set_drop_outcome(&mut self, outcome: Outcome) {
        self.dropped_as = outcome;
    }

    /// Notes why the model stopped, which marks the answer whole.
    ///
    /// After this call, a consumer that leaves has not cancelled, and a source that ends is not cut
    /// off. Silence is not a gap unless more output comes. The request stays open, because usage or
    /// an error can still follow. With several choices, call it when all of them have finished.
    ///
    /// A [pause](RequestHandle::pause), or two more chunks, shows that the answer goes on. The answer
    /// is then not whole until the next finish reason.
    pub fn finish_reason(&mut self, finish: Finish) {
        self.set_whole(Some(finish));
    }

    /// Settles the request. The first call wins, and later tokens are ignored.
    pub fn end(&mut self, outcome: Outcome) {
        self.settle(outcome, Keep::Always, &mut Settled::blank());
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
        let mut settled = Settled::blank();
        if !self.settle(outcome, Keep::ForHandles, &mut settled) {
            settled = self.earlier_result();
        }
        settled
    }

    /// The request's handle, to add its class, model, usage or stages. Clone it to keep it.
    pub fn handle(&self) -> &RequestHandle {
        &self.handle
    }

    /// Whether the answer has a [finish reason](Self::finish_reason), and has not gone on since.
    pub fn is_whole(&self) -> bool {
        self.has_finish_reason() && !self.timeline.has_resumed()
    }

    fn has_finish_reason(&self) -> bool {
        self.timeline.is_whole() && !self.has_paused_since_whole()
    }

    pub(crate) fn has_paused_since_whole(&self) -> bool {
        let request = &*self.handle.0;
        // In this order, or a pause that ends between the two would be missed by both.
        self.timeline.is_whole() && (request.is_paused() || !request.handoff.has_finish())
    }

    /// Whether the request has been settled.
    #[inline]
    pub fn is_settled(&self) -> bool {
        // A shutdown sets the flag first, which spares each token a look at the result's cache line.
        let was_shut_down =
            || self.handle.0.handoff.needs_lock() && self.handle.settled().is_some();
        self.slot.is_none() || was_shut_down()
    }

    #[inline]
    pub(crate) fn now(&self) -> Tick {
        self.handle.shared().clock.now()
    }

    #[inline]
    pub(crate) fn chunk_at(&mut self, now: Tick, count: u64, content: Content) {
        if content != Content::Text || !self.take_ordinary(now, count) {
            self.other_chunk(now, count, content);
        }
    }

    /// All that nearly every token does.
    #[inline]
    fn take_ordinary(&mut self, now: Tick, count: u64) -> bool {
        let request = &*self.handle.0;
        let Ok(count @ 1..) = u32::try_from(count) else {
            return false;
        };
        let scale = request.shared().clock.scale();
        let taken = !request.handoff.needs_lock() && self.timeline.try_push(now, count, scale);
        if taken {
            request.handoff.publish_chunk(&self.timeline, count);
        }
        taken
    }

    #[inline(never)]
    fn other_chunk_at(&mut self, moment: Moment, count: u64, content: Content) {
        let request = &*self.handle.0;
        // A pause may have run on after the moment, and would then be taken out of the wrong gap.
        let is_usable =
            |&tick: &Tick| tick >= self.timeline.last() && !request.handoff.needs_lock();
        let tick = request.shared().clock.tick_of(moment).filter(is_usable);
        self.other_chunk(tick.unwrap_or_else(|| self.now()), count, content);
    }

    #[inline(never)]
    fn other_chunk(&mut self, now: Tick, count: u64, content: Content) {
        if count == 0 {
            return;
        }
        let (request, count) = (&*self.handle.0, u32::try_from(count).unwrap_or(u32::MAX));
        let (handoff, scale) = (&request.handoff, request.shared().clock.scale());
        if content == Content::Text
            && !handoff.needs_lock()
            && self.timeline.try_push_growing(now, count, scale)
        {
            handoff.publish_longest_silence(&self.timeline);
            handoff.publish_chunk(&self.timeline, count);
        } else {
            self.rare_chunk(now, count, content);
        }
    }

    /// Notes that the consumer asks for an item.
    #[inline]
    pub(crate) fn asked(&mut self) {
        if let Some(consumer) = &mut self.consumer {
            consumer.asked(&self.handle.shared().clock);
        }
    }

    /// Notes that the consumer is handed one.
    #[inline]
    pub(crate) fn handed_over(&mut self) {
        if let Some(consumer) = &mut self.consumer {
            consumer.handed_over(self.handle.shared().clock.now());
        }
    }

    /// Marks the answer whole where there is no finish reason.
    #[cfg(feature = "http")]
    pub(crate) fn mark_whole(&mut self) {
        self.set_whole(None);
    }

    /// Settles for an owner that will not ask for the result.
    pub(crate) fn close(&mut self, outcome: Outcome) {
        self.settle(outcome, Keep::ForHandles, &mut Settled::blank());
    }

    /// Settles for an adapter whose source has ended. `unmarked` is for an answer that is not whole.
    pub(crate) fn close_at_end(&mut self, unmarked: Outcome) {
        self.close(if self.is_whole() {
            Outcome::Completed
        } else {
            unmarked
        });
    }

    /// Settles for an adapter that is dropped. If it `was_polling`, its source has panicked.
    pub(crate) fn close_on_drop(&mut self, unfinished: Outcome, was_polling: bool) {
        self.close(if was_polling {
            Outcome::Dropped
        } else {
            self.left_as(unfinished)
        });
    }

    /// The outcome of a request that is being let go, which is `unfinished` in the plain case.
    fn left_as(&self, unfinished: Outcome) -> Outcome {
        if thread::panicking() {
            Outcome::Dropped
        } else if self.is_whole() {
            Outcome::Completed
        } else {
            unfinished
        }
    }

    /// A first chunk, or one that is not plain text, follows a pause or finds the gaps full.
    #[inline(never)]
    fn rare_chunk(&mut self, now: Tick, count: u32, content: Content) {
        if self.is_settled() {
            return;
        }
        let request = &*self.handle.0;
        let (handoff, scale) = (&request.handoff, request.shared().clock.scale());
        let Some(class) = request.plan.class(handoff.class()) else {
            return;
        };
        if let Some(pace) = class.reading_pace.filter(|_| self.timeline.chunks() == 0) {
            self.timeline.read_at(pace);
        }
        self.timeline.make_room(|gaps| {
            handoff.with_open(|open| {
                let mut counting = request.shard.writer().lock();
                let named =
                    || counting.set_of(&class.counters, open.details.names(), Sighting::Served);
                let set = open.details.counted_in.unwrap_or_else(named);
                counting.gaps(set, &class.counters, gaps);
            });
        });
        self.change_timeline(now, false, |timeline, details| {
            let extras = details.and_then(|details| details.extras.as_deref());
            if !extras.is_some_and(|extras| extras.has_ended_output) {
                timeline.push(now, count, content, scale);
            }
        });
    }

    fn set_whole(&mut self, finish: Option<Finish>) {
        if self.is_settled() {
            return;
        }
        let (now, request) = (self.now(), &*self.handle.0);
        let scale = request.shared().clock.scale();
        let class = request.plan.class(request.handoff.class());
        let needs_gaps = class.is_some_and(|class| class.needs_gaps);
        // A server may repeat its finish reason with every chunk, and each copy is of every gap.
        let is_repeated = self.timeline.chunks() > 1024 && self.has_finish_reason();
        let copies = (needs_gaps || !self.timeline.is_plain()) && !is_repeated;
        self.change_timeline(now, copies, |timeline, details| {
            timeline.mark_whole(now, finish, scale);
            if let Some(details) = details.filter(|_| !is_repeated) {
                details.extras().whole_timeline = Some(Box::new(timeline.clone()));
            }
        });
    }

    /// Changes the timeline and publishes it. That is done under the request's lock, with its
    /// details, if the caller `needs_details` or a pause has to be taken out first.
    fn change_timeline(
        &mut self,
        now: Tick,
        needs_details: bool,
        change: impl FnOnce(&mut Timeline, Option<&mut Details>),
    ) {
        let (handoff, timeline) = (&self.handle.0.handoff, &mut self.timeline);
        if !needs_details && !handoff.needs_lock() {
            change(timeline, None);
            return handoff.publish(timeline);
        }
        handoff.with_open(|open| {
            let chunks = timeline.chunks();
            if !handoff.has_finish() {
                timeline.reopen();
            }
            timeline.skip(open.details.extras().stages.pauses.tell(now));
            change(timeline, Some(&mut open.details));
            handoff.publish(timeline);
            let extras = open.details.extras();
            if timeline.chunks() == chunks {
                // Upkeep still measures the silence from the same chunk.
                extras.stages.pauses.untell(timeline.unskip());
            } else {
                handoff
                    .set_needs_lock(extras.stages.pauses.is_running() || extras.has_ended_output);
            }
        });
    }

    /// Ends the request for its owner, unless it has ended. Says whether it filled in `settled`.
    fn settle(&mut self, outcome: Outcome, keep: Keep, settled: &mut Settled) -> bool {
        let Some(slot) = self.slot.take() else {
            return false;
        };
        let span = mem::replace(&mut self.span, tracing::Span::none());
        let (request, consumer) = (&self.handle.0, self.consumer.take());
        let was_open = request.settle(
            slot,
            outcome,
            &mut self.timeline,
            consumer.as_deref(),
            settled,
        );
        self.timeline.release();
        if was_open {
            request.keep_and_announce(settled, keep, span);
        } else {
            request.shared().forget(span);
        }
        was_open
    }

    #[cold]
    fn earlier_result(&self) -> Settled {
        self.handle.settled().cloned().unwrap_or_else(|| {
            // Only a panic in the user's own recorder or clock can have lost the first result.
            let record = Record {
                outcome: Outcome::Dropped,
                ..Record::default()
            };
            Settled::new(record, self.handle.0.class())
        })
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        if self.slot.is_some() {
            self.close(self.left_as(self.dropped_as));
        }
    }
}

impl fmt::Debug for Tracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracker").field(&self.handle).finish()
    }
}
