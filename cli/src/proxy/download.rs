//! The upstream's answer on its way to the client.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use goodput::RequestHandle;
use goodput_tail::Permit;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::failure::Failure;
use super::journal::Journal;
use super::lanes::Workload;
use super::link::Link;
use super::stall_timer::StallTimer;
use super::upstream::Upstream;
use super::wake_filter::WakeFilter;

/// The first byte of gzip, and of no text.
const GZIP: u8 = 0x1f;
/// A byte of gzip can inflate to a thousand. So until the client is in the slow lane, the layer
/// gets gzip in pieces of this size, and the work that one of them gives is small.
const GZIP_PIECE_BYTES: usize = 16;

/// It owns the upstream's connection, so a client that leaves closes that at once. Nothing is read
/// from the upstream while the client's buffer is full.
pub struct Download {
    filter: WakeFilter,
    source: Source,
    workload: Arc<Workload>,
    /// Known from the first byte on.
    is_gzip: Option<bool>,
    /// What is left of the last frame.
    rest: Bytes,
    peeked: Option<Result<Frame<Bytes>, Failure>>,
    /// Kept for the next poll.
    failure: Option<Failure>,
    request: Option<RequestHandle>,
    journal: Arc<Journal>,
    permit: Option<Permit>,
}

struct Source {
    body: Incoming,
    link: Option<Link>,
    stall_timer: StallTimer,
    has_begun: bool,
    is_whole: bool,
    upstream: Arc<Upstream>,
}

impl Download {
    /// `first_byte` is the wait that began with the request, and goes on past the head.
    pub fn new(
        body: Incoming,
        link: Link,
        first_byte: StallTimer,
        upstream: Arc<Upstream>,
        workload: Arc<Workload>,
        request: Option<RequestHandle>,
        journal: Arc<Journal>,
    ) -> Self {
        Self {
            filter: WakeFilter::new(),
            source: Source {
                body,
                link: Some(link),
                stall_timer: first_byte,
                has_begun: false,
                is_whole: false,
                upstream,
            },
            workload,
            is_gzip: None,
            rest: Bytes::new(),
            peeked: None,
            failure: None,
            request,
            journal,
            permit: None,
        }
    }

    /// Keeps the request's place on the upstream for as long as its connection.
    pub fn hold(&mut self, permit: Permit) {
        self.permit = Some(permit);
    }

    /// Waits until `deadline` for more of the body, and leaves it to be passed on. It is empty if none
    /// came in time, and `None` if the body has ended or broken.
    pub async fn peek(&mut self, deadline: Instant) -> Option<Bytes> {
        let next = std::future::poll_fn(|cx| self.source.poll(cx, self.request.as_ref()));
        let Ok(next) = tokio::time::timeout_at(deadline, next).await else {
            return Some(Bytes::new());
        };
        let Some(data) = next.as_ref()?.as_ref().ok().and_then(Frame::data_ref) else {
            self.peeked = next;
            return None;
        };
        self.rest = [&*self.rest, data].concat().into();
        Some(data.clone())
    }

    fn next_piece(&mut self) -> Frame<Bytes> {
        self.is_gzip = self.is_gzip.or(self.rest.first().map(|&it| it == GZIP));
        if self.is_gzip == Some(true) && !self.workload.is_in_slow_lane() {
            return Frame::data(self.rest.split_to(self.rest.len().min(GZIP_PIECE_BYTES)));
        }
        Frame::data(std::mem::take(&mut self.rest))
    }
}

impl Source {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        request: Option<&RequestHandle>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        if let Some(link) = &mut self.link {
            link.drive(cx);
        }
        let Poll::Ready(item) = Pin::new(&mut self.body).poll_frame(cx) else {
            ready!(self.stall_timer.poll_expired(cx, request));
            return Poll::Ready(Some(Err(if self.has_begun {
                Failure::SilenceTimeout
            } else {
                Failure::FirstByteTimeout
            })));
        };
        self.has_begun = true;
        self.is_whole = item.is_none();
        self.stall_timer
            .progress_and_allow(self.upstream.limits.silence_timeout());
        Poll::Ready(item.map(|frame| frame.map_err(Failure::from)))
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if let Some(link) = self.link.take()
            && (self.is_whole || self.body.is_end_stream())
        {
            self.upstream.keep(link);
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let this = self.get_mut();
        if let Some(failure) = this.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        if !this.rest.is_empty() {
            return Poll::Ready(Some(Ok(this.next_piece())));
        }
        let request = this.request.as_ref();
        let item = match this.peeked.take() {
            None => ready!(this.filter.poll(cx, |cx| this.source.poll(cx, request))),
            peeked => peeked,
        };
        match item {
            Some(Err(failure)) => {
                this.journal.note(&failure, this.request.as_ref());
                // At an error hyper drops what it has buffered. This lets it write that first.
                this.failure = Some(failure);
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Some(Ok(frame)) => Poll::Ready(Some(Ok(match frame.into_data() {
                Ok(data) => {
                    this.rest = data;
                    this.next_piece()
                }
                Err(trailers) => trailers,
            }))),
            None => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.peeked.is_none() && self.source.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let unread = self.source.body.size_hint().exact();
        let unread = unread.filter(|_| self.peeked.is_none());
        let length = unread.map(|unread| unread + self.rest.len() as u64);
        length.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}
