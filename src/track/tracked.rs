//! The adapter itself.

use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::thread;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::sealed::{KnowsItsEnd, Observe};
use super::voucher::{Arrived, Meeting};
use super::{EndIsKnown, Voucher};
use crate::{Outcome, RequestHandle, Tracker};

pin_project! {
    /// A stream or iterator that is being timed. See [`TrackExt`](super::TrackExt).
    #[must_use = "dropping it settles its request as `cancelled`, which is a miss"]
    pub struct Tracked<S, F, End = EndIsKnown> {
        // First, so that the request ends before the time it takes to drop the source.
        watch: Watch,
        observer: F,
        end: PhantomData<End>,
        #[pin]
        source: S,
    }
}

impl<S, F, End> Tracked<S, F, End> {
    pub(super) fn new(source: S, observer: F, tracker: Tracker) -> Self {
        let watch = Watch {
            tracker,
            at_end: AtEnd::Is(Outcome::CutOff),
            is_polling: false,
            source_ended: AtomicBool::new(false),
        };
        Self {
            watch,
            observer,
            end: PhantomData,
            source,
        }
    }

    /// Says that the source's end shows the answer to be whole.
    ///
    /// That is true of a generator that runs when it is polled. It is false of a channel, whose
    /// end looks the same when its sender has died: use [`until_vouched`](Self::until_vouched).
    pub fn without_end_marker(self) -> Tracked<S, F> {
        self.ending(AtEnd::Is(Outcome::Completed))
    }

    /// Leaves it to the producer to say that the answer is whole, with the [`Voucher`].
    ///
    /// The request is settled once the source has ended and the voucher is used or dropped. Until
    /// then the stream counts as silent. A consumer that leaves before the source's end has cancelled.
    pub fn until_vouched(self) -> (Tracked<S, F>, Voucher) {
        let meeting = Meeting::default();
        let voucher = Voucher::new(meeting.clone());
        (self.ending(AtEnd::Vouched(meeting)), voucher)
    }

    /// The request's handle, to add its model or usage, or to fetch its verdict.
    pub fn handle(&self) -> &RequestHandle {
        self.watch.tracker.handle()
    }

    fn ending(mut self, at_end: AtEnd) -> Tracked<S, F> {
        self.watch.at_end = at_end;
        Tracked {
            watch: self.watch,
            observer: self.observer,
            end: PhantomData,
            source: self.source,
        }
    }
}

/// What the source's end means for an answer that has no finish reason.
#[derive(Debug)]
enum AtEnd {
    Is(Outcome),
    Vouched(Meeting),
}

#[derive(Debug)]
struct Watch {
    tracker: Tracker,
    at_end: AtEnd,
    /// Stays set after a panic in the source, which may be caught long before the adapter drops.
    is_polling: bool,
    /// The source has said that it has no more, so the consumer need not poll for its end.
    source_ended: AtomicBool,
}

impl Watch {
    #[inline]
    fn see<T>(&mut self, item: Option<&T>, observer: &mut impl Observe<T>, left: Option<usize>) {
        match item {
            Some(item) => {
                observer.observe(item, &mut self.tracker);
                self.tracker.handed_over();
                *self.source_ended.get_mut() = left == Some(0);
            }
            None => self.end(),
        }
    }

    fn end(&mut self) {
        match (&self.at_end, self.tracker.handle().told_outcome()) {
            _ if self.tracker.is_settled() => {}
            (_, Some(told)) => self.tracker.end(told),
            (AtEnd::Is(outcome), None) => self.tracker.close_at_end(*outcome),
            (AtEnd::Vouched(meeting), None) => {
                meeting.arrive(Arrived::SourceEnd(Box::new(self.tracker.take())));
            }
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if *self.source_ended.get_mut() && !self.is_polling && !thread::panicking() {
            self.end();
        }
        let was_cut_off = matches!(&self.at_end, AtEnd::Vouched(it) if it.has_lost_producer());
        let told = self.tracker.handle().told_outcome();
        let known = told.or(was_cut_off.then_some(Outcome::CutOff));
        let unfinished = known.unwrap_or(Outcome::Cancelled);
        self.tracker.close_on_drop(unfinished, self.is_polling);
    }
}

impl<S: Stream, F: Observe<S::Item>, End: KnowsItsEnd> Stream for Tracked<S, F, End> {
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let mut this = self.project();
        this.watch.is_polling = true;
        this.watch.tracker.asked();
        let polled = this.source.as_mut().poll_next(cx);
        if let Poll::Ready(item) = &polled {
            let left = item.as_ref().and_then(|_| this.source.size_hint().1);
            this.watch.see(item.as_ref(), this.observer, left);
        }
        this.watch.is_polling = false;
        polled
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.source.size_hint()
    }
}

impl<S: FusedStream, F: Observe<S::Item>> FusedStream for Tracked<S, F> {
    fn is_terminated(&self) -> bool {
        let is_terminated = self.source.is_terminated();
        if is_terminated {
            self.watch.source_ended.store(true, Ordering::Relaxed);
        }
        is_terminated
    }
}

impl<I: Iterator, F: Observe<I::Item>, End: KnowsItsEnd> Iterator for Tracked<I, F, End> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.watch.is_polling = true;
        self.watch.tracker.asked();
        let item = self.source.next();
        let left = self.source.size_hint().1;
        self.watch.see(item.as_ref(), &mut self.observer, left);
        self.watch.is_polling = false;
        item
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.source.size_hint()
    }
}

impl<I: FusedIterator, F: Observe<I::Item>> FusedIterator for Tracked<I, F> {}

impl<I: ExactSizeIterator, F: Observe<I::Item>> ExactSizeIterator for Tracked<I, F> {}

impl<S: fmt::Debug, F, End> fmt::Debug for Tracked<S, F, End> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracked")
            .field("source", &self.source)
            .field("tracker", &self.watch.tracker)
            .finish_non_exhaustive()
    }
}
