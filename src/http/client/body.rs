use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use bytes::Buf;
use http::{HeaderMap, Response};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::error::{as_error, outcome_of_breakdown};
use crate::Outcome;
use crate::http::ResponseBody;
use crate::http::request::Watch;
use crate::http::response::Polled;
use crate::http::waiting::Waiting;

pin_project! {
    /// The body of a request inside a [`ClientService`](super::ClientService): the caller's frames,
    /// unchanged. It can be cloned for a retry if the caller's body can.
    pub struct ClientRequestBody<B>
    where
        B: Body,
    {
        ahead: Option<Ahead<B::Data, B::Error>>,
        watch: Option<Box<Watch>>,
        #[pin]
        inner: B,
    }
}

/// The result of a poll, in a form that can be cloned.
#[derive(Clone)]
enum Ahead<D, E> {
    Data(D),
    Trailers(HeaderMap),
    Error(E),
    End,
}

impl<B: Body<Data: AsRef<[u8]>> + Unpin> ClientRequestBody<B> {
    /// Reads a body that is in memory at once: a call that cannot connect never sends its body, and
    /// still needs its model and class.
    pub(super) fn new(inner: B, watch: Option<Watch>) -> Self {
        let may_be_in_memory = !inner.is_end_stream() && inner.size_hint().exact().is_some();
        let mut body = Self {
            ahead: None,
            watch: watch.map(Box::new),
            inner,
        };
        let mut cx = Context::from_waker(Waker::noop());
        if may_be_in_memory
            && body.watch.is_some()
            && let Poll::Ready(polled) = Pin::new(&mut body).poll_frame(&mut cx)
        {
            body.ahead = match polled.map(|result| result.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => Some(Ahead::Data(data)),
                Some(Ok(Err(frame))) => frame.into_trailers().ok().map(Ahead::Trailers),
                Some(Err(error)) => Some(Ahead::Error(error)),
                None => Some(Ahead::End),
            };
        }
        body
    }
}

impl<B: Body<Data: AsRef<[u8]>>> Body for ClientRequestBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled<B>> {
        let mut this = self.project();
        if let Some(ahead) = this.ahead.take() {
            return Poll::Ready(match ahead {
                Ahead::Data(data) => Some(Ok(Frame::data(data))),
                Ahead::Trailers(trailers) => Some(Ok(Frame::trailers(trailers))),
                Ahead::Error(error) => Some(Err(error)),
                Ahead::End => None,
            });
        }
        let poll = this.inner.as_mut().poll_frame(cx);
        if let (Some(watch), Poll::Ready(item)) = (this.watch, &poll) {
            watch.read_item(item, this.inner.is_end_stream());
        }
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_none() && self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.inner.size_hint();
        let Some(Ahead::Data(data)) = &self.ahead else {
            return rest;
        };
        let (held, mut hint) = (data.remaining() as u64, SizeHint::new());
        hint.set_lower(rest.lower().saturating_add(held));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(held));
        }
        hint
    }
}

impl<B: Body<Data: Clone, Error: Clone> + Clone> Clone for ClientRequestBody<B> {
    fn clone(&self) -> Self {
        Self {
            ahead: self.ahead.clone(),
            watch: self.watch.clone(),
            inner: self.inner.clone(),
        }
    }
}

impl<B: Body> fmt::Debug for ClientRequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientRequestBody").finish_non_exhaustive()
    }
}

pin_project! {
    /// The body of a response from a [`ClientService`](super::ClientService): the server's frames,
    /// unchanged.
    #[derive(Debug)]
    pub struct ClientResponseBody<B> {
        #[pin]
        inner: ResponseBody<B>,
    }
}

impl<B: Body> ClientResponseBody<B> {
    pub(super) fn wrap(mut response: Response<B>, waiting: Option<Waiting>) -> Response<Self> {
        let tap = waiting.and_then(|waiting| {
            response.extensions_mut().insert(waiting.handle.clone());
            waiting.tap(&response)
        });
        // Not `Content-Length`, which may be the length before decompression.
        response.map(|body| Self {
            inner: ResponseBody::new(body, tap, None),
        })
    }
}

impl<B: Body<Data: AsRef<[u8]>, Error: 'static>> Body for ClientResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled<B>> {
        self.project().inner.poll_with(cx, |error| {
            as_error(error).map_or(Outcome::Failed, outcome_of_breakdown)
        })
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
