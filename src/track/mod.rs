//! Adapters that time a stream or an iterator and change nothing in it.

mod token;
mod tracked;
mod voucher;

use futures_core::Stream;

pub use token::Token;
pub use tracked::Tracked;
pub use voucher::Voucher;

use crate::{Outcome, Tracker};
use sealed::Source;

/// Adds `track_items`, `track_results` and `track_with` to every [`Stream`] and [`Iterator`].
///
/// The adapter passes on each item unchanged, in the same poll, and times it when the consumer
/// takes it. So a slow consumer's back-pressure counts; to judge the engine alone, push to the
/// [`Tracker`] on the producer's side. Dropping the adapter early is [`Outcome::Cancelled`].
///
/// The parameter `M` only tells streams from iterators, and is always inferred.
pub trait TrackExt<M>: Source<M> + Sized {
    /// Times a source of [tokens](Token), such as text or token ids.
    ///
    /// A source's end proves nothing, because a dead sender looks the same. So follow this with
    /// [`until_vouched`](Tracked::until_vouched) or
    /// [`without_end_marker`](Tracked::without_end_marker).
    ///
    /// ```
    /// use goodput::{Monitor, Outcome, Preset, Slo, TrackExt};
    ///
    /// let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
    /// let (sender, tokens) = std::sync::mpsc::channel();
    /// let (tokens, ending) = tokens.into_iter().track_items(monitor.start()).until_vouched();
    /// let request = tokens.handle().clone();
    ///
    /// let engine = std::thread::spawn(move || {
    ///     sender.send("Good").unwrap();
    ///     ending.vouch();
    /// });
    /// assert_eq!(tokens.collect::<String>(), "Good");
    /// engine.join().unwrap();
    /// assert_eq!(request.settled().unwrap().record().outcome, Outcome::Completed);
    /// # Ok::<(), goodput::Error>(())
    /// ```
    fn track_items(
        self,
        tracker: Tracker,
    ) -> Tracked<Self, Items, NeedsUntilVouchedOrWithoutEndMarker>
    where
        Self::Item: Token,
    {
        Tracked::new(self, Items(()), tracker)
    }

    /// As [`track_items`](Self::track_items), for `Result`s. The first `Err` fails the request.
    fn track_results<T: Token, E>(
        self,
        tracker: Tracker,
    ) -> Tracked<Self, Results, NeedsUntilVouchedOrWithoutEndMarker>
    where
        Self: Source<M, Item = Result<T, E>>,
    {
        Tracked::new(self, Results(()), tracker)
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
    ///     Event::Token(text) => tracker.text(text),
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
        Tracked::new(self, observe, tracker)
    }
}

impl<M, S: Source<M>> TrackExt<M> for S {}

/// Marks a [`Tracked`] that came from [`TrackExt::track_items`].
#[derive(Debug)]
pub struct Items(());

/// Marks a [`Tracked`] that came from [`TrackExt::track_results`].
#[derive(Debug)]
pub struct Results(());

/// Marks a [`Tracked`] that can tell a whole answer from one that was cut off.
#[derive(Debug)]
pub enum EndIsKnown {}

/// Marks a [`Tracked`] that cannot yet, and so is neither a stream nor an iterator. Its name is
/// what the compiler's message shows.
#[derive(Debug)]
pub enum NeedsUntilVouchedOrWithoutEndMarker {}

mod sealed {
    use super::{EndIsKnown, Items, Outcome, Results, Stream, Token, Tracker};

    #[diagnostic::on_unimplemented(
        message = "say what shows that the answer is whole: the end of a source does not",
        note = "for a channel, call `.until_vouched()`, and have the producer call `vouch()`",
        note = "for a source that cannot end early, call `.without_end_marker()`"
    )]
    pub trait KnowsItsEnd {}

    impl KnowsItsEnd for EndIsKnown {}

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

    impl<T: Token> Observe<T> for Items {
        #[inline]
        fn observe(&mut self, item: &T, tracker: &mut Tracker) {
            match item.token_text() {
                Some(text) => tracker.text(text),
                None => tracker.tokens(item.token_count()),
            }
        }
    }

    impl<T: Token, E> Observe<Result<T, E>> for Results {
        #[inline]
        fn observe(&mut self, item: &Result<T, E>, tracker: &mut Tracker) {
            match item {
                Ok(token) => Items(()).observe(token, tracker),
                Err(_) => {
                    let told = tracker.handle().told_outcome();
                    let failure = told.filter(|&outcome| outcome != Outcome::Completed);
                    tracker.end(failure.unwrap_or(Outcome::Failed));
                }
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
