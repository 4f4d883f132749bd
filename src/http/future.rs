use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::Response;
use http::header::CONTENT_LENGTH;
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;

use super::ResponseBody;
use super::waiting::Waiting;
use crate::Outcome;

pin_project! {
    /// The future of a [`MonitorService`](super::MonitorService). Dropping it cancels the request.
    #[must_use = "futures do nothing unless they are polled"]
    pub struct ResponseFuture<S, R>
    where
        S: Service<R>,
    {
        // Dropped first: a tracker that the handler has taken must learn why it is being dropped.
        waiting: Option<Waiting>,
        // Until the service is ready.
        queued: Option<(S, R)>,
        #[pin]
        called: Option<S::Future>,
    }
}

impl<S: Service<R>, R> ResponseFuture<S, R> {
    pub(super) fn new(service: S, request: R, waiting: Option<Waiting>) -> Self {
        Self {
            waiting,
            queued: Some((service, request)),
            called: None,
        }
    }

    fn poll_service(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<S::Response, S::Error>> {
        let mut this = self.project();
        if let Some((service, _)) = this.queued {
            ready!(service.poll_ready(cx))?;
        }
        if let Some((mut service, request)) = this.queued.take() {
            this.called.set(Some(service.call(request)));
        }
        this.called
            .as_pin_mut()
            .map_or(Poll::Pending, |future| future.poll(cx))
    }

    fn note_polling(self: Pin<&mut Self>, is_polling: bool) {
        if let Some(waiting) = self.project().waiting {
            waiting.is_polling = is_polling;
        }
    }
}

impl<S: Service<R>, R> fmt::Debug for ResponseFuture<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture")
            .field("waiting", &self.waiting)
            .finish_non_exhaustive()
    }
}

impl<S, R, B> Future for ResponseFuture<S, R>
where
    S: Service<R, Response = Response<B>>,
    B: Body,
{
    type Output = Result<Response<ResponseBody<B>>, S::Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.as_mut().note_polling(true);
        let poll = self.as_mut().poll_service(cx);
        self.as_mut().note_polling(false);
        let result = ready!(poll);

        let waiting = self.project().waiting.take();
        Poll::Ready(match result {
            Ok(response) => {
                // hyper tells a handler that its client has gone by failing the request's body, and
                // the handler's 400 or 502 then reaches nobody. A size or time limit fails it too,
                // but says so.
                if let Some(waiting) = &waiting
                    && waiting.handle.upload_broke()
                    && !matches!(response.status().as_u16(), ..400 | 408 | 413)
                {
                    waiting.end(Outcome::Cancelled);
                }
                let tap = waiting.and_then(|waiting| waiting.tap(&response));
                let length = response.headers().get(CONTENT_LENGTH);
                let length = length.and_then(|length| length.to_str().ok()?.parse().ok());
                Ok(response.map(|body| ResponseBody::new(body, tap, length)))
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
