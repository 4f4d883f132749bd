use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::Response;
use http_body::Body;
use pin_project_lite::pin_project;

use super::layer::Settings;
use super::tap::Tap;
use super::{HttpHandle, ResponseBody};
use crate::Outcome;
use crate::wire::Reader;

pin_project! {
    /// The future of a [`MonitorService`](super::MonitorService). Dropping it cancels the request.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are polled"]
    pub struct ResponseFuture<F> {
        // Dropped first, so that the stages which the handler has open are in the record.
        #[pin]
        inner: F,
        waiting: Option<Waiting>,
    }
}

impl<F> ResponseFuture<F> {
    pub(super) fn new(inner: F, waiting: Option<Waiting>) -> Self {
        Self { inner, waiting }
    }
}

impl<F, B, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut note_polling = |is_polling| {
            this.waiting
                .iter_mut()
                .for_each(|waiting| waiting.is_polling = is_polling)
        };
        note_polling(true);
        let poll = this.inner.poll(cx);
        note_polling(false);
        let result = ready!(poll);

        let waiting = this.waiting.take();
        Poll::Ready(match result {
            Ok(response) => {
                let tap = waiting.and_then(|waiting| waiting.tap(&response));
                Ok(ResponseBody::wrap(response, tap))
            }
            Err(error) => {
                if let Some(waiting) = waiting.filter(|waiting| !waiting.handle.upload_broke()) {
                    waiting.end(Outcome::Failed);
                }
                Err(error)
            }
        })
    }
}

/// A measured request that has no response yet.
#[derive(Debug)]
pub(super) struct Waiting {
    pub(super) handle: HttpHandle,
    settings: Arc<Settings>,
    /// hyper drops the body of a successful response to some methods, unread.
    is_bodiless: bool,
    /// Stays set if the handler panics, which may be caught before this is dropped.
    is_polling: bool,
}

impl Waiting {
    pub(super) fn new(handle: HttpHandle, settings: Arc<Settings>, is_bodiless: bool) -> Self {
        Self {
            handle,
            settings,
            is_bodiless,
            is_polling: false,
        }
    }

    fn tap<B>(self, response: &Response<B>) -> Option<Box<Tap>> {
        // hyper tells a handler that its client has gone by failing the request's body, and the
        // handler's 400 or 502 then reaches nobody. A size or time limit fails it too, but says so.
        if self.handle.upload_broke() && !matches!(response.status().as_u16(), ..400 | 408 | 413) {
            self.end(Outcome::Cancelled);
        }
        let Some(tracker) = self.handle.take_tracker() else {
            self.handle.set_status(response.status().as_u16());
            return None;
        };
        let mut reader = Reader::with_options(self.settings.read_options.clone());
        reader.expect_choices(self.handle.requested_choices());
        let warnings = Arc::clone(&self.settings.warnings);
        let mut tap = Tap::new(
            tracker,
            response.status(),
            response.headers(),
            reader,
            warnings,
        );
        if self.is_bodiless {
            tap.give_up("the response to HEAD or CONNECT holds no answer");
        }
        Some(Box::new(tap))
    }

    fn end(&self, outcome: Outcome) {
        if let Some(mut tracker) = self.handle.take_tracker() {
            tracker.end(outcome);
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let panicked = self.is_polling || std::thread::panicking();
        self.end(if panicked {
            Outcome::Dropped
        } else {
            Outcome::Cancelled
        });
    }
}
