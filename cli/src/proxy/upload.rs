//! A request's body on its way to the upstream.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use goodput::http::RequestBody;
use goodput::wire::MemoryBudget;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::failure::Failure;
use super::lanes::Workload;
use super::stall_timer::StallTimer;

/// The most of one body that is read before it is forwarded or refused.
const MOST_HELD_BYTES: usize = 16 << 20;

pub struct Upload {
    /// What was read ahead. It counts against the budget until it has been written.
    held: VecDeque<Frame<Bytes>>,
    /// `None` once it has ended.
    source: Option<RequestBody<Incoming>>,
    workload: Arc<Workload>,
    stall_timer: StallTimer,
    activity: Arc<Activity>,
}

/// Lets the wait for an answer leave out the time that the client takes to upload.
#[derive(Debug, Default)]
pub struct Activity {
    has_moved: AtomicBool,
    awaits_client: AtomicBool,
}

impl Activity {
    /// Whether the upstream has taken more of the body since the last call.
    pub fn take_progress(&self) -> bool {
        self.has_moved.swap(false, Ordering::Relaxed)
    }

    pub fn awaits_client(&self) -> bool {
        self.awaits_client.load(Ordering::Relaxed)
    }
}

impl Upload {
    pub fn new(
        source: RequestBody<Incoming>,
        workload: Arc<Workload>,
        client_timeout: Duration,
    ) -> Self {
        Self {
            held: VecDeque::new(),
            workload,
            source: (!source.is_end_stream()).then_some(source),
            stall_timer: StallTimer::new(client_timeout),
            activity: Arc::default(),
        }
    }

    pub fn activity(&self) -> Arc<Activity> {
        Arc::clone(&self.activity)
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
        self.workload.note(0, 0);
        let body = Bytes::from_owner(buffer);
        let whole = unheld.is_none().then(|| body.clone());
        self.replace_held([body]);
        self.held.extend(unheld);
        Ok(whole)
    }

    /// Sends these pieces in place of what was read ahead.
    pub fn replace_held(&mut self, pieces: impl IntoIterator<Item = Bytes>) {
        let pieces = pieces.into_iter().filter(|piece| !piece.is_empty());
        self.held = pieces.map(Frame::data).collect();
    }

    /// Reads a body that goes nowhere. The layer so learns its model and class, and the client is not
    /// reset before it can read the refusal.
    pub async fn discard(mut self, within: Duration) {
        let reading = async {
            let mut read = 0;
            while read <= MOST_HELD_BYTES
                && let Some(Ok(frame)) = self.frame().await
            {
                read += length_of(&frame);
            }
        };
        let _ = tokio::time::timeout(within, reading).await;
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
        ready!(self.workload.poll_proceed(cx));
        let poll = Pin::new(&mut *source).poll_frame(cx);
        (self.activity.awaits_client).store(poll.is_pending(), Ordering::Relaxed);
        let item = match poll {
            Poll::Ready(item) => item.map(|frame| frame.map_err(|_| Failure::UploadBroke)),
            Poll::Pending => {
                ready!(self.stall_timer.poll_expired(cx));
                Some(Err(Failure::UploadStalled))
            }
        };
        if let Some(Ok(frame)) = &item {
            self.workload.note(length_of(frame), held);
        }
        self.stall_timer.progress();
        self.activity.has_moved.store(true, Ordering::Relaxed);
        if !matches!(item, Some(Ok(_))) || source.is_end_stream() {
            self.source = None;
        }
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
        let rest = (self.source.as_ref()).map_or(Some(0), |source| source.size_hint().exact());
        match rest {
            Some(rest) => SizeHint::with_exact(rest + held as u64),
            None => SizeHint::default(),
        }
    }
}

fn length_of(frame: &Frame<Bytes>) -> usize {
    frame.data_ref().map_or(0, Bytes::len)
}
