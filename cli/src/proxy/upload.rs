//! A request's body on its way to the upstream.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use goodput::http::RequestBody;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::failure::Failure;
use super::patience::Patience;

/// The most of one body that is read before it is forwarded or refused.
const MOST_HELD_BYTES: usize = 16 << 20;
/// The most that all requests together hold so.
pub const HOLDING_BUDGET_BYTES: usize = 256 << 20;

pub struct Upload {
    /// What was read ahead, and then the frame at which that stopped.
    held: Option<Held>,
    unheld: Option<Frame<Bytes>>,
    /// `None` once it has ended.
    source: Option<RequestBody<Incoming>>,
    patience: Patience,
    activity: Arc<Activity>,
}

/// Bytes that count against the budget until they have been written.
struct Held {
    bytes: Vec<u8>,
    share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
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
    pub fn new(source: RequestBody<Incoming>, client_timeout: Duration) -> Self {
        Self {
            held: None,
            unheld: None,
            source: (!source.is_end_stream()).then_some(source),
            patience: Patience::new(client_timeout),
            activity: Arc::default(),
        }
    }

    pub fn activity(&self) -> Arc<Activity> {
        Arc::clone(&self.activity)
    }

    /// Reads ahead, and gives the body if all of it fitted. One that does not is still forwarded whole.
    pub async fn hold(&mut self, budget: &Arc<Semaphore>) -> Result<Option<&mut Vec<u8>>, Failure> {
        while let Some(frame) = std::future::poll_fn(|cx| self.poll_source(cx)).await {
            let frame = frame?;
            if !(frame.data_ref()).is_some_and(|data| self.try_hold(data, budget)) {
                self.unheld = Some(frame);
                return Ok(None);
            }
        }
        Ok(self.held.as_mut().map(|held| &mut held.bytes))
    }

    fn try_hold(&mut self, data: &[u8], budget: &Arc<Semaphore>) -> bool {
        if self.held.as_ref().map_or(0, |held| held.bytes.len()) + data.len() > MOST_HELD_BYTES {
            return false;
        }
        let Ok(share) = Arc::clone(budget).try_acquire_many_owned(data.len() as u32) else {
            return false;
        };
        if let Some(held) = &mut self.held {
            held.bytes.extend_from_slice(data);
            held.share.merge(share);
        } else {
            let bytes = data.to_vec();
            self.held = Some(Held { bytes, share });
        }
        true
    }

    /// Reads a body that goes nowhere. The layer so learns its model and class, and the client is not
    /// reset before it can read the refusal.
    pub async fn discard(mut self, within: Duration) {
        let reading = async {
            let mut read = 0;
            while read <= MOST_HELD_BYTES
                && let Some(Ok(frame)) = self.frame().await
            {
                read += frame.data_ref().map_or(0, Bytes::len);
            }
        };
        let _ = tokio::time::timeout(within, reading).await;
    }

    fn poll_source(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Some(source) = &mut self.source else {
            return Poll::Ready(None);
        };
        let poll = Pin::new(&mut *source).poll_frame(cx);
        (self.activity.awaits_client).store(poll.is_pending(), Ordering::Relaxed);
        let item = match poll {
            Poll::Ready(item) => item.map(|frame| frame.map_err(|_| Failure::UploadBroke)),
            Poll::Pending => {
                ready!(self.patience.poll_exhausted(cx));
                Some(Err(Failure::UploadStalled))
            }
        };
        self.patience.progress();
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
        let held = self.held.take().map(Bytes::from_owner).map(Frame::data);
        match held.or_else(|| self.unheld.take()) {
            Some(frame) => Poll::Ready(Some(Ok(frame))),
            None => self.poll_source(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_none() && self.unheld.is_none() && self.source.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let held = self.held.as_ref().map_or(0, |held| held.bytes.len());
        let unheld = (self.unheld.as_ref()).and_then(|frame| Some(frame.data_ref()?.len()));
        let rest = (self.source.as_ref()).map_or(Some(0), |source| source.size_hint().exact());
        match rest {
            Some(rest) => SizeHint::with_exact(rest + (held + unheld.unwrap_or(0)) as u64),
            None => SizeHint::default(),
        }
    }
}
