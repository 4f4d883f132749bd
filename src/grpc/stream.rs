use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use pin_project_lite::pin_project;
use tonic::Status;

use super::Call;
use crate::Tracker;

pin_project! {
    /// The messages of a response, unchanged. See [`Call::track`].
    #[must_use = "dropping it settles its request as `cancelled`, which is a miss"]
    pub struct CallStream<S, F> {
        // First, so that the request ends before the time it takes to drop the source.
        call: Call,
        observe: F,
        #[pin]
        messages: S,
    }
}

impl<S, F> CallStream<S, F> {
    pub(super) fn new(call: Call, messages: S, observe: F) -> Self {
        Self {
            call,
            observe,
            messages,
        }
    }

    /// The inner stream, for example to call tonic's `Streaming::trailers`. Messages that you take
    /// from it directly are not measured.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.messages
    }
}

impl<S, T, F> Stream for CallStream<S, F>
where
    S: Stream<Item = Result<T, Status>>,
    F: FnMut(&T, &mut Tracker),
{
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        let call = this.call;
        call.is_polling = true;
        call.tracker.asked();
        let poll = this.messages.poll_next(cx);
        match &poll {
            Poll::Ready(Some(Ok(message))) => {
                call.has_message = true;
                (this.observe)(message, &mut call.tracker);
                call.tracker.handed_over();
            }
            Poll::Ready(Some(Err(status))) => call.fail(status),
            Poll::Ready(None) => call.end_of_stream(),
            Poll::Pending => {}
        }
        call.is_polling = false;
        poll
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.messages.size_hint()
    }
}

impl<S, F> fmt::Debug for CallStream<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallStream")
            .field("call", &self.call)
            .finish_non_exhaustive()
    }
}
