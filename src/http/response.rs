use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::tap::Tap;
use crate::Outcome;

pub(super) type Polled<B> = Option<Result<Frame<<B as Body>::Data>, <B as Body>::Error>>;

pin_project! {
    /// The body of a response from a [`MonitorService`](super::MonitorService): the inner one's
    /// frames, unchanged.
    #[derive(Debug)]
    pub struct ResponseBody<B> {
        // Gone once the request is settled, and with it the reader's buffers.
        tap: Option<Box<Tap>>,
        // What is left of a declared length. hyper drops a body that has delivered it, unfinished.
        remaining: Option<u64>,
        #[pin]
        inner: B,
    }
}

impl<B: Body> ResponseBody<B> {
    pub(super) fn new(inner: B, mut tap: Option<Box<Tap>>, declared_length: Option<u64>) -> Self {
        let remaining = declared_length.or_else(|| inner.size_hint().exact());
        // hyper never polls a body that is empty from the start.
        if let Some(tap) = &mut tap
            && (remaining == Some(0) || inner.is_end_stream())
        {
            tap.end_of_body();
        }
        Self {
            tap: tap.filter(|tap| !tap.is_settled()),
            remaining,
            inner,
        }
    }

    /// How many bytes have been read for measuring, after decompression, and how many of them are
    /// held because their event has not ended. It is `None` once nothing more will be read.
    ///
    /// The work of a poll grows with both. So a server can use them to keep a huge or compressed
    /// body off the threads that carry other streams.
    pub fn bytes_read_and_held(&self) -> Option<(usize, usize)> {
        Some(self.tap.as_ref()?.reader.bytes_read_and_held())
    }

    #[inline]
    pub(super) fn poll_with(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        outcome_of: impl FnOnce(&B::Error) -> Outcome,
    ) -> Poll<Polled<B>>
    where
        B::Data: AsRef<[u8]>,
    {
        let mut this = self.project();
        let Some(tap) = this.tap else {
            return this.inner.poll_frame(cx);
        };
        tap.begin_poll();
        let poll = this.inner.as_mut().poll_frame(cx);
        tap.end_poll();
        match &poll {
            Poll::Pending => return poll,
            Poll::Ready(Some(Ok(frame))) => {
                if let Some(data) = frame.data_ref() {
                    let bytes = data.as_ref();
                    tap.read(bytes);
                    *this.remaining = this
                        .remaining
                        .map(|len| len.saturating_sub(bytes.len() as u64));
                }
                // In each case the consumer need not poll again.
                if frame.is_trailers() || *this.remaining == Some(0) || this.inner.is_end_stream() {
                    tap.end_of_body();
                }
            }
            Poll::Ready(Some(Err(error))) => tap.fail(outcome_of(error)),
            Poll::Ready(None) => tap.end_of_body(),
        }
        if tap.is_settled() {
            *this.tap = None;
        } else {
            tap.hand_over();
        }
        poll
    }
}

/// An empty body, for layers further out that answer some requests themselves.
impl<B: Default> Default for ResponseBody<B> {
    fn default() -> Self {
        Self {
            tap: None,
            remaining: None,
            inner: B::default(),
        }
    }
}

impl<B> Body for ResponseBody<B>
where
    B: Body<Data: AsRef<[u8]>>,
{
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        self.poll_with(cx, |_| Outcome::Failed)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
