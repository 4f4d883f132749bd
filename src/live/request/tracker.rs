use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem, thread};

use super::consumer::Consumer;
use super::details::Details;
use super::handoff::Open;
use super::open::Slot;
use super::state::Request;
use super::{OpenRequests, RequestHandle};
use crate::live::plan::Plan;
use crate::model::config::ClassId;
use crate::model::content::{Content, Packing, TextBytes};
use crate::support::clock::Tick;
use crate::timeline::Timeline;
use crate::{Finish, Moment, Objective, Outcome, Record, Settled};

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
    open_requests: Arc<OpenRequests>,
}

impl Tracker {
    /// Opens a request that arrived `age` ago.
    pub(in crate::live) fn start(
        plan: Arc<Plan>,
        class: ClassId,
        open: &Arc<OpenRequests>,
        age: Duration,
    ) -> Self {
        let (arrival, started) = plan.clock.ago(age);
        let consumer = plan.shared.times_consumers.then(Box::default);
        let request = Arc::new(Request::new(plan, class, arrival, started));
        Self {
            slot: Some(open.insert(Arc::clone(&request))),
            handle: RequestHandle(request),
            consumer,
            dropped_as: Outcome::Dropped,
            timeline: Timeline::new(arrival),
            open_requests: Arc::clone(open),
        }
    }

    /// Notes one chunk of the answer, now, that holds `count` tokens. With none it is not a chunk.
    #[inline]
    pub fn tokens(&mut self, count: u64) {
        self.chunk_at(self.now(), count, Content::Text);
    }

    /// Notes one chunk of the answer, now, whose tokens nobody has counted. Empty text is no chunk.
    ///
    /// It counts as one token. If the chunks may have held more, by their text, and no
    /// [usage](RequestHandle::set_usage) comes, a TPOT that fails only for that reason is unjudged.
    #[inline]
    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.note_text(TextBytes {
                all: text.len(),
                of_answer: text.len(),
                packing: Packing::of(text.bytes()),
            });
            self.tokens(1);
        }
    }

    /// As [`tokens`](Self::tokens), at a moment that a whole batch shares. See
    /// [`Monitor::now`](crate::Monitor::now).
    ///
    /// The tracker reads the clock itself if the moment cannot be this chunk's: if it is before the
    /// request's arrival or its last chunk, is from another clock, or follows a
    /// [pause](RequestHandle::pause).
    #[inline]
    pub fn tokens_at(&mut self, moment: Moment, count: u64) {
        let tick = self.handle.0.plan.clock.tick_of(moment);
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
    ///
    /// An answer that is [not streamed](RequestHandle::set_streamed) needs no call of `tokens` if its
    /// usage has been given.
    pub fn end(&mut self, outcome: Outcome) {
        self.take_counted_answer(outcome);
        self.end_as_read(outcome);
    }

    /// For a reader of the answer's bytes, which has seen every chunk that there was.
    pub(crate) fn end_as_read(&mut self, outcome: Outcome) {
        self.settle(outcome, true);
    }

    /// Takes the engine's count of a whole answer for its one chunk.
    fn take_counted_answer(&mut self, outcome: Outcome) {
        if outcome == Outcome::Completed && self.timeline.chunks() == 0 {
            let counted = |open: &mut Open<Details>| {
                let is_one_piece = open.details.streamed == Some(false);
                open.details.reports.output.filter(|_| is_one_piece)
            };
            let tokens = self.handle.0.handoff.with_open(counted).flatten();
            self.tokens(tokens.unwrap_or(0).into());
        }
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
        self.take_counted_answer(outcome);
        let settled = self.settle(outcome, false);
        settled.unwrap_or_else(|| self.earlier_result())
    }

    /// The request's handle, to add its class, model, usage or stages. Clone it to keep it.
    pub fn handle(&self) -> &RequestHandle {
        &self.handle
    }

    /// Whether the answer has a [finish reason](Self::finish_reason), and has not gone on since.
    pub fn is_whole(&self) -> bool {
        self.timeline.is_whole() && !self.timeline.has_resumed() && !self.has_paused_since_whole()
    }

    pub(crate) fn has_paused_since_whole(&self) -> bool {
        let has_paused = |open: &mut Open<Details>| {
            open.details.is_paused() || open.marks.chunks_when_whole.is_none()
        };
        let handoff = &self.handle.0.handoff;
        // A pause sets the flag, and only the next chunk clears it.
        self.timeline.is_whole()
            && handoff.needs_lock()
            && handoff.with_open(has_paused) == Some(true)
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
        self.handle.0.plan.clock.now()
    }

    #[inline]
    pub(crate) fn chunk_at(&mut self, now: Tick, count: u64, content: Content) {
        if content != Content::Text || !self.take_ordinary(now, count) {
            self.other_chunk(now, count, content);
        }
    }

    /// See [`Timeline::note_text`].
    #[inline]
    pub(crate) fn note_text(&mut self, bytes: TextBytes) {
        if !self.has_ended_output() {
            self.timeline.note_text(bytes);
        }
    }

    /// Notes that the chunk which comes next, at `now`, begins a tool call.
    #[cfg(feature = "http")]
    pub(crate) fn note_call(&mut self, now: Tick) {
        if !self.has_ended_output() {
            self.timeline.note_call(now);
        }
    }

    #[inline]
    fn has_ended_output(&self) -> bool {
        let has_ended = |open: &mut Open<Details>| {
            (open.details.extras.as_ref()).is_some_and(|it| it.has_ended_output)
        };
        let handoff = &self.handle.0.handoff;
        handoff.needs_lock() && handoff.with_open(has_ended) == Some(true)
    }

    /// Moves the open request to a new tracker, and leaves this one with nothing to settle.
    pub(crate) fn take(&mut self) -> Self {
        let empty = Timeline::new(self.handle.0.handoff.arrival);
        Self {
            handle: self.handle.clone(),
            consumer: self.consumer.take(),
            slot: self.slot.take(),
            timeline: mem::replace(&mut self.timeline, empty),
            dropped_as: self.dropped_as,
            open_requests: Arc::clone(&self.open_requests),
        }
    }

    /// All that nearly every token does.
    #[inline]
    fn take_ordinary(&mut self, now: Tick, count: u64) -> bool {
        let request = &*self.handle.0;
        let Ok(count @ 1..) = u32::try_from(count) else {
            return false;
        };
        let scale = request.plan.clock.scale();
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
        let tick = request.plan.clock.tick_of(moment).filter(is_usable);
        self.other_chunk(tick.unwrap_or_else(|| self.now()), count, content);
    }

    /// A first chunk, or one that is not plain text, or that follows a pause or the longest gap yet.
    #[inline(never)]
    fn other_chunk(&mut self, now: Tick, count: u64, content: Content) {
        if count == 0 || self.is_settled() {
            return;
        }
        let (request, count) = (&*self.handle.0, u32::try_from(count).unwrap_or(u32::MAX));
        let (class, scale) = (request.class(), request.plan.clock.scale());
        if self.timeline.chunks() == 0 && class.class.uses(Objective::ReaderWait) {
            self.timeline.read_at(class.class.slo().reading_pace());
        }
        self.timeline.make_room(|gaps| {
            let (store, at) = (&request.plan.shared.store, request.plan.shared.age(now));
            let set_of = |open: &mut Open<Details>| request.label_set(&open.details);
            if let Some(set) = request.handoff.with_open(set_of) {
                store.push(store.count_gaps(class, set, at, gaps));
            }
        });
        self.change_timeline(now, |timeline, has_ended_output| {
            if !has_ended_output {
                timeline.push(now, count, content, scale);
            }
        });
    }

    /// Notes that the consumer asks for an item.
    #[inline]
    pub(crate) fn asked(&mut self) {
        self.handle.0.handoff.set_awaits_client(false);
        if let Some(consumer) = &mut self.consumer {
            consumer.asked(&self.handle.0.plan.clock);
        }
    }

    /// Notes that the consumer is handed one.
    #[inline]
    pub(crate) fn handed_over(&mut self) {
        self.handle.0.handoff.set_awaits_client(true);
        if let Some(consumer) = &mut self.consumer {
            consumer.handed_over(self.handle.0.plan.clock.now());
        }
    }

    /// Marks the answer whole where there is no finish reason.
    #[cfg(feature = "http")]
    pub(crate) fn mark_whole(&mut self) {
        self.set_whole(None);
    }

    /// Notes that the answer has not begun after all.
    #[cfg(feature = "http")]
    pub(crate) fn take_all_for_reasoning(&mut self) {
        self.change_timeline(self.now(), |timeline, _| timeline.take_all_for_reasoning());
    }

    /// Settles for an owner that will not ask for the result.
    fn close(&mut self, outcome: Outcome) {
        self.take_counted_answer(outcome);
        self.settle(outcome, false);
    }

    /// Settles for an adapter whose source has ended. `unmarked` is for an answer that is not whole.
    pub(crate) fn close_at_end(&mut self, unmarked: Outcome) {
        self.end(if self.is_whole() {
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
        } else if self.is_whole() || self.handle.told_outcome() == Some(Outcome::Completed) {
            Outcome::Completed
        } else {
            unfinished
        }
    }

    fn set_whole(&mut self, finish: Option<Finish>) {
        let (now, scale) = (self.now(), self.handle.0.plan.clock.scale());
        self.change_timeline(now, |timeline, _| timeline.mark_whole(now, finish, scale));
    }

    /// Takes any pause out of the timeline, changes it and publishes it, all under the request's
    /// lock. `change` is told whether the output has been ended.
    fn change_timeline(&mut self, now: Tick, change: impl FnOnce(&mut Timeline, bool)) {
        let (handoff, timeline) = (&self.handle.0.handoff, &mut self.timeline);
        handoff.with_open(|open| {
            if open.marks.chunks_when_whole.is_none() {
                timeline.reopen();
            }
            let Some(extras) = open.details.extras.as_deref_mut() else {
                change(timeline, false);
                return handoff.publish(open, timeline);
            };
            let (chunks, pauses) = (timeline.chunks(), &mut extras.stages.pauses);
            timeline.skip(pauses.tell(now));
            change(timeline, extras.has_ended_output);
            if timeline.chunks() == chunks {
                // Upkeep still measures the silence from the same chunk.
                pauses.untell(timeline.unskip());
            } else {
                handoff.set_needs_lock(pauses.is_running() || extras.has_ended_output);
            }
            handoff.publish(open, timeline);
        });
    }

    /// Ends the request for its owner, unless it has ended. The result stays with the request if
    /// the owner `keeps_handle`, or if another handle is about.
    fn settle(&mut self, outcome: Outcome, keeps_handle: bool) -> Option<Settled> {
        let (slot, request) = (self.slot.take()?, &self.handle.0);
        let consumer = self.consumer.take();
        let ended = request.settle(outcome, &mut self.timeline, consumer.as_deref());
        self.timeline.release();
        let (settled, trace) = ended?;
        // Only now that it is counted and logged, since a shutdown waits for this.
        self.open_requests.remove(slot);
        if keeps_handle || Arc::strong_count(request) > 1 {
            request.settled.get_or_init(|| Box::new(settled.clone()));
        }
        let listeners = &request.plan.shared.listeners;
        listeners.tell_of_record(&settled, trace);
        Some(settled)
    }

    #[cold]
    fn earlier_result(&self) -> Settled {
        self.handle.settled().cloned().unwrap_or_else(|| {
            // Only a panic in the user's own clock can have lost the first result.
            let record = Record {
                outcome: Outcome::Dropped,
                ..Record::default()
            };
            Settled::new(record, &self.handle.0.class().class)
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
