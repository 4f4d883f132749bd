//! A measured answer, as a part of its client's workload.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use goodput::http::ResponseBody;
use http_body::{Body, Frame, SizeHint};

use super::client::Client;
use super::forward::Reply;

/// Inflated bytes cost their sender nothing, so many clients can cause them in the same instant.
const INFLATED_WEIGHT: usize = 8;

/// The client is idle again once this is dropped.
pub struct Answer {
    body: ResponseBody<Reply>,
    client: Arc<Client>,
    /// By the layer, after decompression.
    bytes_read: usize,
}

impl Answer {
    pub fn new(body: ResponseBody<Reply>, client: Arc<Client>) -> Self {
        Self {
            body,
            client,
            bytes_read: 0,
        }
    }
}

impl Body for Answer {
    type Data = Bytes;
    type Error = <Reply as Body>::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        ready!(self.client.workload.poll_proceed(cx));
        let item = ready!(Pin::new(&mut self.body).poll_frame(cx));
        let frame = item.as_ref().and_then(|frame| frame.as_ref().ok());
        let passed = frame.and_then(Frame::data_ref).map_or(0, Bytes::len);
        let (read, held) = self.body.bytes_read_and_held().unwrap_or_default();
        let newly_read = read.saturating_sub(std::mem::replace(&mut self.bytes_read, read));
        let inflated = newly_read.saturating_sub(passed);
        (self.client.workload).note(passed + INFLATED_WEIGHT * inflated, held);
        Poll::Ready(item)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        self.client.workload.note(0, 0);
        self.client.set_idle(true);
    }
}
