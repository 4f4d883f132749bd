//! Adapters that time a stream or an iterator and change nothing in it.

use std::fmt;
use std::iter::FusedIterator;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use crate::{Outcome, Tracker};
use sealed::{Observe, Source};

/// Adds `track_items`, `track_results` and `track_with` to every [`Stream`] and [`Iterator`].
///
/// The adapter passes on each item unchanged, in the same poll, and times it when the consumer
/// takes it. So a slow consumer's back-pressure counts; to judge the engine alone, push to the
/// [`Tracker`] on the producer's side. Dropping the adapter early is [`Outcome::Cancelled`].
///
/// The parameter `M` only tells streams from iterators, and is always inferred.
pub trait TrackExt<M>: Source<M> + Sized {
    /// Counts every item as one token, and the source's end as the answer's.
    ///
    /// It cannot see a cut-off, such as a channel whose sender died:
    /// [`track_with`](Self::track_with) can.
    ///
    /// ```
    /// use goodput::{Monitor, Preset, Slo, TrackExt};
    ///
    /// let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
    /// let tokens = ["Good", " morning"].into_iter();
    /// let text: String = tokens.track_items(monitor.start()).collect();
    /// assert_eq!(text, "Good morning");
    /// # Ok::<(), goodput::Error>(())
    /// ```
    fn track_items(self, tracker: Tracker) -> Tracked<Self, Items> {
        Tracked::new(self, Items(()), tracker, Outcome::Completed)
    }

    /// Counts every `Ok` as one token, and fails the request at the first `Err`.
    ///
    /// Like [`track_items`](Self::track_items), it takes the source's end as the answer's.
    fn track_results<T, E>(self, tracker: Tracker) -> Tracked<Self, Results>
    where
        Self: Source<M, Item = Result<T, E>>,
    {
        Tracked::new(self, Results(()), tracker, Outcome::Completed)
    }

    /// Shows every item to `observe`, which tells the tracker of tokens, usage and the end.
    ///
    /// A source that ends with neither [`Tracker::finish_reason`] nor [`Tracker::end`] called is
    /// [`Outcome::CutOff`], unless it is [`without_end_marker`](Tracked::without_end_marker).
    ///
    /// ```
    /// use goodput::{Finish, Monitor, Outcome, Preset, Slo, TrackExt};
    ///
    /// enum Event { Token(&'static str), Done, Error }
    ///
    /// let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
    /// let tracker = monitor.start();
    /// let request = tracker.handle().clone();
    ///
    /// // The engine died before it said `Done`.
    /// let events = [Event::Token("Good"), Event::Token(" mor")].into_iter();
    /// let events = events.track_with(tracker, |event, tracker| match event {
    ///     Event::Token(_) => tracker.tokens(1),
    ///     Event::Done => tracker.finish_reason(Finish::Stop),
    ///     Event::Error => tracker.end(Outcome::Failed),
    /// });
    /// assert_eq!(events.count(), 2);
    /// assert_eq!(request.settled().unwrap().record().outcome, Outcome::CutOff);
    /// # Ok::<(), goodput::Error>(())
    /// ```
    fn track_with<F>(self, tracker: Tracker, observe: F) -> Tracked<Self, F>
    where
        F: FnMut(&Self::Item, &mut Tracker),
    {
        Tracked::new(self, observe, tracker, Outcome::CutOff)
    }
}

impl<M, S: Source<M>> TrackExt<M> for S {}

/// Marks a [`Tracked`] that came from [`TrackExt::track_items`].
#[derive(Debug)]
pub struct Items(());

/// Marks a [`Tracked`] that came from [`TrackExt::track_results`].
#[derive(Debug)]
pub struct Results(());

mod sealed {
    use super::{Items, Outcome, Results, Stream, Tracker};

    #[diagnostic::on_unimplemented(message = "`{Self}` is neither a `Stream` nor an `Iterator`")]
    pub trait Source<M> {
        type Item;
    }

    #[derive(Debug)]
    pub enum IsStream {}

    #[derive(Debug)]
    pub enum IsIterator {}

    impl<S: Stream> Source<IsStream> for S {
        type Item = S::Item;
    }

    impl<I: Iterator> Source<IsIterator> for I {
        type Item = I::Item;
    }

    pub trait Observe<T> {
        fn observe(&mut self, item: &T, tracker: &mut Tracker);
    }

    impl<T> Observe<T> for Items {
        #[inline]
        fn observe(&mut self, _: &T, tracker: &mut Tracker) {
            tracker.tokens(1);
        }
    }

    impl<T, E> Observe<Result<T, E>> for Results {
        #[inline]
        fn observe(&mut self, item: &Result<T, E>, tracker: &mut Tracker) {
            match item {
                Ok(_) => tracker.tokens(1),
                Err(_) => tracker.close(Outcome::Failed),
            }
        }
    }

    impl<T, F: FnMut(&T, &mut Tracker)> Observe<T> for F {
        #[inline]
        fn observe(&mut self, item: &T, tracker: &mut Tracker) {
            self(item, tracker);
        }
    }
}

pin_project! {
    /// A stream or iterator that is being timed. See [`TrackExt`].
    #[must_use = "dropping it settles its request as `cancelled`, which is a miss"]
    pub struct Tracked<S, F> {
        // First, so that the request ends before the time it takes to drop the source.
        watch: Watch,
        observer: F,
        #[pin]
        source: S,
    }
}

impl<S, F> Tracked<S, F> {
    fn new(source: S, observer: F, tracker: Tracker, at_unmarked_end: Outcome) -> Self {
        let watch = Watch {
            tracker,
            at_unmarked_end,
            is_polling: false,
            source_ended: AtomicBool::new(false),
        };
        Self {
            watch,
            observer,
            source,
        }
    }

    /// Says that the source has no end marker, so that its end completes the answer.
    pub fn without_end_marker(mut self) -> Self {
        self.watch.at_unmarked_end = Outcome::Completed;
        self
    }
}

#[derive(Debug)]
struct Watch {
    tracker: Tracker,
    at_unmarked_end: Outcome,
    /// Stays set after a panic in the source, which may be caught long before the adapter drops.
    is_polling: bool,
    /// The consumer was told that the stream is over, without polling for its end.
    source_ended: AtomicBool,
}

impl Watch {
    #[inline]
    fn see<T>(&mut self, item: Option<&T>, observer: &mut impl Observe<T>) {
        match item {
            Some(item) => {
                observer.observe(item, &mut self.tracker);
                self.tracker.handed_over();
            }
            None => self.tracker.close_at_end(self.at_unmarked_end),
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let unfinished = if *self.source_ended.get_mut() {
            self.at_unmarked_end
        } else {
            Outcome::Cancelled
        };
        self.tracker.close_on_drop(unfinished, self.is_polling);
    }
}

impl<S: Stream, F: Observe<S::Item>> Stream for Tracked<S, F> {
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        this.watch.is_polling = true;
        this.watch.tracker.asked();
        let polled = this.source.poll_next(cx);
        if let Poll::Ready(item) = &polled {
            this.watch.see(item.as_ref(), this.observer);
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
            // A source may say so with its last item, and then nobody polls for its end.
            self.watch.source_ended.store(true, Ordering::Relaxed);
        }
        is_terminated
    }
}

impl<I: Iterator, F: Observe<I::Item>> Iterator for Tracked<I, F> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.watch.is_polling = true;
        self.watch.tracker.asked();
        let item = self.source.next();
        self.watch.see(item.as_ref(), &mut self.observer);
        self.watch.is_polling = false;
        item
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.source.size_hint()
    }
}

impl<I: FusedIterator, F: Observe<I::Item>> FusedIterator for Tracked<I, F> {}

impl<I: ExactSizeIterator, F: Observe<I::Item>> ExactSizeIterator for Tracked<I, F> {}

impl<S: fmt::Debug, F> fmt::Debug for Tracked<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracked")
            .field("source", &self.source)
            .field("tracker", &self.watch.tracker)
            .finish_non_exhaustive()
    }
}
