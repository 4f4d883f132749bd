use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use goodput::RequestHandle;
use pin_project_lite::pin_project;

use super::Admit;
use super::control::StreamId;
use super::shared_controller::SharedController;

/// A request's place on the server. Keep it until the answer has ended. Dropping it gives the place
/// back.
#[must_use = "dropping it gives the place back, while the answer may still be running"]
pub struct Permit {
    controller: Arc<SharedController>,
    request: RequestHandle,
    stream: StreamId,
}

impl Permit {
    pub(super) fn new(
        controller: Arc<SharedController>,
        request: &RequestHandle,
        stream: StreamId,
    ) -> Self {
        Self {
            controller,
            request: request.clone(),
            stream,
        }
    }

    /// Says that the server was too busy to take the request, as with a 429 or a 503. Admission
    /// learns the server's own limit from that.
    ///
    /// The result gives a new permit once fewer streams are open, if the request can then still be on
    /// time. Drop it if you cannot send the request again.
    pub fn turned_away(self) -> Admit {
        let ticket = self.controller.turn_away(&self.request, self.stream);
        Admit::new(Arc::clone(&self.controller), &self.request, ticket)
    }

    /// Keeps the permit until `stream` ends or is dropped. Its items pass unchanged.
    pub fn hold<S: Stream>(self, stream: S) -> Held<S> {
        Held {
            stream,
            permit: Some(self),
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.controller.release(self.stream);
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

pin_project! {
    /// A stream that holds a [`Permit`] to its end. See [`Permit::hold`].
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Held<S> {
        // Dropped first, so that the server's slot is free before another request is sent to it.
        #[pin]
        stream: S,
        permit: Option<Permit>,
    }
}

impl<S: Stream> Stream for Held<S> {
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        let item = ready!(this.stream.poll_next(cx));
        if item.is_none() {
            *this.permit = None;
        }
        Poll::Ready(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.stream.size_hint()
    }
}
