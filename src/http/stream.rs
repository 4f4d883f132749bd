use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use futures_core::{FusedStream, Stream};
use http::{HeaderMap, StatusCode};
use pin_project_lite::pin_project;

use super::tap::Tap;
use super::warnings::Warnings;
use crate::wire::ReadOptions;
use crate::{Outcome, Tracker};

static WARNINGS: LazyLock<Arc<Warnings>> = LazyLock::new(Arc::default);

/// Measures a response as its caller sees it, from any stream of its body's bytes.
///
/// To measure every call of a client, use [`ClientLayer`](super::ClientLayer) instead.
///
/// Start the tracker before sending the request. An error status settles it at once; otherwise the
/// body does, or dropping the stream. Say [whether the call asked for a stream](crate::RequestHandle::set_streamed),
/// or the response decides that.
///
#[cfg_attr(not(doctest), doc = include_str!("samples/client.md"))]
pub fn track_response<S, B, E>(
    tracker: Tracker,
    status: StatusCode,
    headers: &HeaderMap,
    body: S,
) -> ResponseStream<S>
where
    S: Stream<Item = Result<B, E>>,
    B: AsRef<[u8]>,
{
    let warnings = Arc::clone(&WARNINGS);
    let tap = Tap::new(tracker, status, headers, ReadOptions::new(), None, warnings);
    ResponseStream {
        body,
        tap: Box::new(tap),
        is_error_body: !status.is_success(),
    }
}

pin_project! {
    /// The bytes of a response, unchanged. See [`track_response`].
    #[derive(Debug)]
    #[must_use = "dropping the stream cancels the request"]
    pub struct ResponseStream<S> {
        // First, so that the request is settled before the connection is torn down.
        tap: Box<Tap>,
        #[pin]
        body: S,
        is_error_body: bool,
    }
}

impl<S> ResponseStream<S> {
    /// Reads with these options, such as your own dialects. Call it before the first poll.
    pub fn read_options(mut self, options: ReadOptions) -> Self {
        self.tap.set_options(options);
        self
    }

    /// The server's own message, from an error event or from the body of an error status, once
    /// that has been read; or the reason why a body was unreadable.
    pub fn error(&self) -> Option<&str> {
        let reader = &self.tap.reader;
        let has_no_message = self.is_error_body && reader.outcome() == Some(Outcome::Unreadable);
        reader.error().filter(|_| !has_no_message)
    }

    /// The request's tracker, whose handle has the record and verdict once it is settled.
    pub fn tracker(&self) -> &Tracker {
        &self.tap.meter.tracker
    }

    /// The request's tracker, to end it as `timed_out` when a deadline of yours passes.
    pub fn tracker_mut(&mut self) -> &mut Tracker {
        &mut self.tap.meter.tracker
    }
}

impl<S, B, E> Stream for ResponseStream<S>
where
    S: Stream<Item = Result<B, E>>,
    B: AsRef<[u8]>,
{
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        this.tap.begin_poll();
        let poll = this.body.poll_next(cx);
        this.tap.end_poll();
        match &poll {
            Poll::Ready(Some(Ok(bytes))) if *this.is_error_body => {
                this.tap.reader.read(bytes.as_ref(), |_, _| {})
            }
            _ if this.tap.is_settled() => {}
            Poll::Ready(Some(Ok(bytes))) => this.tap.read(bytes.as_ref()),
            Poll::Ready(Some(Err(_))) => this.tap.fail(Outcome::Failed),
            Poll::Ready(None) => this.tap.end_of_body(),
            Poll::Pending => {}
        }
        if poll.is_ready() {
            this.tap.hand_over();
        }
        poll
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.body.size_hint()
    }
}

impl<S, B, E> FusedStream for ResponseStream<S>
where
    S: FusedStream<Item = Result<B, E>>,
    B: AsRef<[u8]>,
{
    fn is_terminated(&self) -> bool {
        self.body.is_terminated()
    }
}
