use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::{FusedStream, Stream};
use goodput::RequestHandle;

use crate::attempt::Reading;
use crate::flight::{Flight, Setup};
use crate::stated::{Stated, TellsInvalid, TellsOutput, Unstated};
use crate::{Breaker, Deadline, Error, Hedge, Timeouts};

/// The stream that answers one request, from whichever attempt serves it.
///
/// Set it up, then track it like any other stream, or return it as a body under goodput's HTTP
/// layer. Track the call, never its attempts. The [crate's page](crate) has an example.
///
/// Nothing starts until the first poll, and settings made after that have no effect. An error is
/// the last item. While another attempt could still take over, items that are not
/// [output](Self::output_if) are held back; the chosen attempt's are then passed on in order. An
/// attempt that sends 1,024 of them is chosen as it stands.
///
/// # Panics
///
/// Like any tokio timer, when it has to wait outside a tokio runtime with time enabled.
#[must_use = "streams do nothing unless polled"]
pub struct Call<'a, T, E, Output = Stated, Invalid = Stated> {
    /// Present until the first poll, which turns it into the flight.
    setup: Option<Setup<'a, T, E>>,
    flight: Option<Flight<'a, T, E>>,
    stated: PhantomData<(Output, Invalid)>,
}

impl<'a, T, E> Call<'a, T, E, Unstated, Unstated> {
    /// A call on behalf of `request`.
    ///
    /// `primary` starts an attempt, given its number: 0, and then 1 for a hedge or a retry, which
    /// is best sent to another replica. Dropping the stream must stop the attempt. For a client
    /// whose `async fn` returns a stream, use `try_flatten_stream` from `futures`.
    pub fn new<S>(request: &RequestHandle, mut primary: impl FnMut(usize) -> S + Send + 'a) -> Self
    where
        S: Stream<Item = Result<T, E>> + Send + 'a,
    {
        let setup = Setup {
            request: request.clone(),
            primary: Box::new(move |attempt| Box::pin(primary(attempt))),
            fallback: None,
            closing: None,
            reading: Reading {
                output_if: None,
                is_token: |_| true,
                is_invalid: Box::new(|_| false),
            },
            hedge: None,
            timeouts: Timeouts::new(),
            breaker: None,
        };
        Self {
            setup: Some(setup),
            flight: None,
            stated: PhantomData,
        }
    }
}

impl<'a, T, E, Output, Invalid> Call<'a, T, E, Output, Invalid> {
    /// Starts a second attempt if the first has no output in time, or at once if it fails before
    /// any (a retry). The first to produce output wins, and the other is dropped.
    ///
    /// Use it only for a request that is safe to run twice.
    ///
    /// There is never a third attempt.
    pub fn hedge(self, hedge: &Hedge) -> Self
    where
        Output: TellsOutput<T>,
    {
        self.steer(|setup| setup.hedge = Some(hedge.clone()))
    }

    /// Limits the wait for the first token, any silence, and the whole.
    pub fn timeouts(self, timeouts: Timeouts) -> Self
    where
        Output: TellsOutput<T>,
    {
        self.steer(|setup| setup.timeouts = timeouts)
    }

    /// Skips the primary while `breaker` is open, and otherwise tells it how the primary did.
    ///
    /// A call with no [fallback](Self::fallback) is then shed with [`Error::BreakerOpen`].
    pub fn breaker(self, breaker: &Breaker) -> Self
    where
        Output: TellsOutput<T>,
        Invalid: TellsInvalid,
    {
        self.steer(|setup| setup.breaker = Some(breaker.clone()))
    }

    /// What to run instead of the primary, such as a smaller model or fewer tokens.
    ///
    /// It starts if the breaker is open, or if the primary fails or passes a soft deadline before
    /// anything was sent. The primary is dropped first, and never tried again.
    pub fn fallback<S>(self, fallback: impl FnOnce() -> S + Send + 'a) -> Self
    where
        S: Stream<Item = Result<T, E>> + Send + 'a,
        Output: TellsOutput<T>,
    {
        self.steer(|setup| setup.fallback = Some(Box::new(move || Box::pin(fallback()))))
    }

    /// Tells generated output from roles, pings and usage. Unless the items are
    /// [tokens](goodput::Token), call this before any other setting.
    ///
    /// Only output wins a race, meets the first-token deadline or ends a silence.
    ///
    /// A stream with neither output nor an error is an empty answer.
    pub fn output_if(
        self,
        is_output: impl Fn(&T) -> bool + Send + 'a,
    ) -> Call<'a, T, E, Stated, Invalid> {
        self.with(|setup| setup.reading.output_if = Some(Box::new(is_output)))
    }

    /// Tells which errors are the caller's own mistake, such as a prompt that is too long. Call
    /// this before [`breaker`](Self::breaker).
    ///
    /// Before any output, such an error ends the call at once, with no retry or fallback. The breaker ignores it, and
    /// the request is recorded as `invalid`.
    pub fn invalid_if(
        self,
        is_invalid: impl Fn(&E) -> bool + Send + 'a,
    ) -> Call<'a, T, E, Output, Stated> {
        self.with(|setup| setup.reading.is_invalid = Box::new(is_invalid))
    }

    /// Makes one last item for a stream that a soft deadline ends, such as the protocol's end
    /// marker or a note that the answer is partial. The request is still `timed_out`, and the item is
    /// not timed as a token.
    pub fn soft_end(self, last_item: impl FnOnce(Deadline) -> T + Send + 'a) -> Self {
        self.with(|setup| setup.closing = Some(Box::new(last_item)))
    }

    /// Makes a setting that depends on which items are output.
    fn steer(self, change: impl FnOnce(&mut Setup<'a, T, E>)) -> Self
    where
        Output: TellsOutput<T>,
    {
        self.with(|setup| {
            setup.reading.is_token = Output::is_output;
            change(setup);
        })
    }

    fn with<O, I>(mut self, change: impl FnOnce(&mut Setup<'a, T, E>)) -> Call<'a, T, E, O, I> {
        if let Some(setup) = &mut self.setup {
            change(setup);
        }
        Call {
            setup: self.setup,
            flight: self.flight,
            stated: PhantomData,
        }
    }
}

// The attempts are pinned in boxes of their own, and no item is ever pinned.
impl<T, E, O, I> Unpin for Call<'_, T, E, O, I> {}

impl<T, E, O, I> Stream for Call<'_, T, E, O, I> {
    type Item = Result<T, Error<E>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(setup) = self.setup.take() {
            self.flight = Some(Flight::start(setup));
        }
        match &mut self.flight {
            Some(flight) => flight.poll_next(cx),
            None => Poll::Ready(None),
        }
    }
}

impl<T, E, O, I> FusedStream for Call<'_, T, E, O, I> {
    fn is_terminated(&self) -> bool {
        self.flight.as_ref().is_some_and(Flight::is_over)
    }
}

impl<T, E, O, I> fmt::Debug for Call<'_, T, E, O, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("started", &self.setup.is_none())
            .field("terminated", &self.is_terminated())
            .finish_non_exhaustive()
    }
}
