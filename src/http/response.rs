use std::pin::Pin;
use std::task::{Context, Poll};

use http::Response;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::tap::Tap;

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
    pub(super) fn wrap(response: Response<B>, mut tap: Option<Box<Tap>>) -> Response<Self> {
        let declared = response
            .headers()
            .get(CONTENT_LENGTH)
            .and_then(|len| len.to_str().ok()?.parse().ok());
        response.map(|inner| {
            let remaining = declared.or_else(|| inner.size_hint().exact());
            // hyper never polls a body that is empty from the start.
            if let Some(tap) = &mut tap
                && (remaining == Some(0) || inner.is_end_stream())
            {
                tap.end_of_body();
            }
            let tap = tap.filter(|tap| !tap.is_settled());
            Self {
                tap,
                remaining,
                inner,
            }
        })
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
        let mut this = self.project();
        let Some(tap) = this.tap else {
            return this.inner.poll_frame(cx);
        };
        tap.is_polling = true;
        let poll = this.inner.as_mut().poll_frame(cx);
        tap.is_polling = false;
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
            Poll::Ready(Some(Err(_))) => tap.fail(),
            Poll::Ready(None) => tap.end_of_body(),
        }
        if tap.is_settled() {
            *this.tap = None;
        }
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
