//! A request's body on its way to the upstream.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use goodput::http::RequestBody;
use goodput::wire::MemoryBudget;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::client::Client;
use super::failure::Failure;
use super::stall_timer::{StallTimer, Timeout};

/// The most of one body that is read before it is forwarded or refused.
const MOST_HELD_BYTES: usize = 16 << 20;

pub struct Upload {
    /// What was read ahead. It counts against the budget until it has been written.
    held: VecDeque<Frame<Bytes>>,
    /// `None` once it has ended.
    source: Option<Box<Source>>,
}

struct Source {
    body: RequestBody<Incoming>,
    client: Arc<Client>,
    /// Its last frame has the layer inflate all of it, which is much work whatever its size.
    is_compressed: bool,
    stall_timer: StallTimer,
}

/// How far a client has got with its body.
#[derive(Debug, Default)]
pub struct Activity {
    has_moved: AtomicBool,
    awaits_client: AtomicBool,
    is_unfinished: AtomicBool,
}

impl Activity {
    /// Whether the upstream has taken more of the body since the last call.
    pub fn take_progress(&self) -> bool {
        self.has_moved.swap(false, Ordering::Relaxed)
    }

    pub fn awaits_client(&self) -> bool {
        self.awaits_client.load(Ordering::Relaxed)
    }

    /// Whether some of the body has not been read.
    pub fn is_unfinished(&self) -> bool {
        self.is_unfinished.load(Ordering::Relaxed)
    }
}

impl Upload {
    pub fn new(
        headers: &HeaderMap,
        body: RequestBody<Incoming>,
        client: &Arc<Client>,
        client_timeout: Timeout,
    ) -> Self {
        let has_body = !body.is_end_stream();
        (client.upload.is_unfinished).store(has_body, Ordering::Relaxed);
        (client.upload.awaits_client).store(false, Ordering::Relaxed);
        let source = || Source {
            body,
            client: Arc::clone(client),
            is_compressed: headers.contains_key(CONTENT_ENCODING),
            stall_timer: StallTimer::new(client_timeout),
        };
        Self {
            held: VecDeque::new(),
            source: has_body.then(source).map(Box::new),
        }
    }

    pub fn of(pieces: impl IntoIterator<Item = Bytes>) -> Self {
        let pieces = pieces.into_iter().filter(|piece| !piece.is_empty());
        Self {
            held: pieces.map(Frame::data).collect(),
            source: None,
        }
    }

    /// The same body once more, if all of it is held.
    pub fn copy(&self) -> Option<Self> {
        let is_whole = self.source.is_none() && self.held.iter().all(Frame::is_data);
        is_whole.then(|| Self::of(self.held.iter().filter_map(Frame::data_ref).cloned()))
    }

    /// Reads ahead, and gives the body if all of it fitted. One that does not is still forwarded whole.
    pub async fn hold(&mut self, budget: &MemoryBudget) -> Result<Option<Bytes>, Failure> {
        let (mut buffer, mut unheld) = (budget.buffer(), None);
        while unheld.is_none()
            && let Some(frame) = poll_fn(|cx| self.poll_source(cx, buffer.len())).await
        {
            let frame = frame?;
            let fits = buffer.len() + length_of(&frame) <= MOST_HELD_BYTES
                && frame.data_ref().is_some_and(|data| buffer.try_extend(data));
            unheld = (!fits).then_some(frame);
        }
        if let Some(source) = &self.source {
            source.client.workload.note(0, 0);
        }
        let body = Bytes::from_owner(buffer);
        let whole = unheld.is_none().then(|| body.clone());
        self.held = Self::of([body]).held;
        self.held.extend(unheld);
        Ok(whole)
    }

    /// `held` is how much has been read ahead before this frame.
    fn poll_source(
        &mut self,
        cx: &mut Context<'_>,
        held: usize,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Some(source) = &mut self.source else {
            return Poll::Ready(None);
        };
        let item = ready!(source.poll(cx, held));
        let is_whole = item.is_none() || source.body.is_end_stream();
        (source.client.upload.is_unfinished).store(!is_whole, Ordering::Relaxed);
        if is_whole || matches!(item, Some(Err(_))) {
            source.client.workload.note(0, 0);
            self.source = None;
        }
        Poll::Ready(item)
    }
}

impl Source {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        held: usize,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Client {
            workload, upload, ..
        } = &*self.client;
        if self.is_compressed {
            workload.note(0, usize::MAX);
        }
        ready!(workload.poll_proceed(cx));
        let poll = Pin::new(&mut self.body).poll_frame(cx);
        (upload.awaits_client).store(poll.is_pending(), Ordering::Relaxed);
        let item = match poll {
            Poll::Ready(item) => item.map(|frame| frame.map_err(|_| Failure::UploadBroke)),
            Poll::Pending => {
                let request = self.client.request();
                ready!(self.stall_timer.poll_expired(cx, request.as_ref()));
                Some(Err(Failure::UploadStalled))
            }
        };
        if let Some(Ok(frame)) = &item {
            workload.note(length_of(frame), held);
        }
        self.stall_timer.progress();
        upload.has_moved.store(true, Ordering::Relaxed);
        Poll::Ready(item)
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        match self.held.pop_front() {
            Some(frame) => Poll::Ready(Some(Ok(frame))),
            None => self.poll_source(cx, 0),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.source.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let held: usize = self.held.iter().map(length_of).sum();
        let rest = (self.source.as_ref()).map_or(Some(0), |source| source.body.size_hint().exact());
        match rest {
            Some(rest) => SizeHint::with_exact(rest + held as u64),
            None => SizeHint::default(),
        }
    }
}

fn length_of(frame: &Frame<Bytes>) -> usize {
    frame.data_ref().map_or(0, Bytes::len)
}
