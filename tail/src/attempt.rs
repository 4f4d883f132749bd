//! One try at an answer, and what it has produced that the consumer has not seen.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;

/// An attempt that sends this many items with no output among them is chosen as it stands, which
/// bounds memory and loses nothing.
const MAX_HELD: usize = 1024;

pub(crate) type Source<'a, T, E> = Pin<Box<dyn Stream<Item = Result<T, E>> + Send + 'a>>;
type Predicate<'a, V> = Box<dyn Fn(&V) -> bool + Send + 'a>;

/// How the caller's items and errors are to be understood.
pub(crate) struct Reading<'a, T, E> {
    pub(crate) output_if: Option<Predicate<'a, T>>,
    /// Decides where there is no `output_if`.
    pub(crate) is_token: fn(&T) -> bool,
    pub(crate) is_invalid: Predicate<'a, E>,
}

impl<T, E> Reading<'_, T, E> {
    fn is_output(&self, item: &T) -> bool {
        match &self.output_if {
            Some(output_if) => output_if(item),
            None => (self.is_token)(item),
        }
    }
}

pub(crate) enum Event<T, E> {
    Output(T),
    /// A role, a ping, usage: anything but generated output.
    Other(T),
    Failed(E),
    /// The caller's own mistake, which any other attempt would meet too.
    Invalid(E),
    End,
}

/// How an attempt's wait for its first output ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opening {
    Output,
    Invalid,
    /// Too many items came before any output.
    Overflow,
    /// It ended with neither output nor an error.
    Empty,
    Failed,
}

impl Opening {
    /// Whether this attempt is the answer, whatever a rival might do.
    pub(crate) fn is_decisive(self) -> bool {
        !matches!(self, Self::Empty | Self::Failed)
    }
}

pub(crate) struct Attempt<'a, T, E> {
    source: Option<Source<'a, T, E>>,
    held: VecDeque<Event<T, E>>,
}

impl<'a, T, E> Attempt<'a, T, E> {
    pub(crate) fn new(source: Source<'a, T, E>) -> Self {
        Self {
            source: Some(source),
            held: VecDeque::new(),
        }
    }

    /// Reads up to the first output or the end, and keeps all of it for [`Self::poll_event`].
    pub(crate) fn poll_opening(
        &mut self,
        reading: &Reading<'a, T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Opening> {
        while self.held.len() < MAX_HELD {
            let event = ready!(self.poll_source(reading, cx));
            let opening = match event {
                Event::Output(_) => Some(Opening::Output),
                Event::Invalid(_) => Some(Opening::Invalid),
                Event::Failed(_) => Some(Opening::Failed),
                Event::End => Some(Opening::Empty),
                Event::Other(_) => None,
            };
            self.held.push_back(event);
            if let Some(opening) = opening {
                return Poll::Ready(opening);
            }
        }
        Poll::Ready(Opening::Overflow)
    }

    pub(crate) fn poll_event(
        &mut self,
        reading: &Reading<'a, T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Event<T, E>> {
        match self.held.pop_front() {
            Some(event) => Poll::Ready(event),
            None => self.poll_source(reading, cx),
        }
    }

    /// Whether items that have already arrived are waiting for the consumer.
    pub(crate) fn has_backlog(&self) -> bool {
        !self.held.is_empty()
    }

    fn poll_source(
        &mut self,
        reading: &Reading<'a, T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Event<T, E>> {
        let Some(source) = &mut self.source else {
            return Poll::Ready(Event::End);
        };
        let last = match ready!(source.as_mut().poll_next(cx)) {
            Some(Ok(item)) if reading.is_output(&item) => {
                return Poll::Ready(Event::Output(item));
            }
            Some(Ok(item)) => return Poll::Ready(Event::Other(item)),
            Some(Err(error)) if (reading.is_invalid)(&error) => Event::Invalid(error),
            Some(Err(error)) => Event::Failed(error),
            None => Event::End,
        };
        self.source = None;
        Poll::Ready(last)
    }
}
