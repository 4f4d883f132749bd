use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use super::settings::Settings;
use super::waiting::Waiting;
use super::{Measure, RequestBody, ResponseBody, ResponseFuture};
use crate::Monitor;
use crate::wire::ReadOptions;

/// Measures the LLM calls of an axum, hyper or tower service, whichever LLM format it speaks.
///
/// The clock starts when the request reaches the layer, so put it outside anything that queues,
/// sheds load or times out.
///
/// The status and the body decide most outcomes. These are the other cases:
///
/// | What happens | Outcome |
/// |---|---|
/// | The service or the body returns an error, even after a finish reason | `failed` |
/// | The client leaves before the answer is whole, even during the upload | `cancelled` |
/// | The handler or the body panics | `dropped` |
/// | The body is empty, though the request or the content type promised an answer | `cut_off` |
/// | A call to a model gets a web page, or a redirect other than 307 and 308 | `failed` |
/// | The status is 204, below 200 or any other redirect, or the method is HEAD or CONNECT | `unreadable` |
/// | The body has an encoding other than gzip | `unreadable` |
///
/// An unreadable response is recorded at once, and its bytes flow on. The layer warns of the reason at
/// most once a minute.
///
/// The inner service must be `Clone`, and receives a `Request<RequestBody<B>>`, which an axum router
/// accepts. If your service takes only one body type, convert the body with `map_request`, or use
/// `without_request_body`.
///
/// With hyper's `half_close`, the server notices that a client has left only when a write fails.
///
#[cfg_attr(not(doctest), doc = include_str!("samples/layer.md"))]
#[derive(Clone, Debug)]
#[must_use]
pub struct MonitorLayer<const READS_REQUEST_BODY: bool = true> {
    settings: Arc<Settings>,
}

impl MonitorLayer {
    /// A layer that measures each POST to a [known route](super::Route), and nothing else. For
    /// other paths, give it a closure with [`classify`](Self::classify).
    pub fn new(monitor: Monitor) -> Self {
        let settings = Arc::new(Settings::new(monitor));
        Self { settings }
    }

    /// Does not wrap the request's body, so its type stays the same. Use this for a service that
    /// takes only one type of body, such as hyper's `Incoming`.
    ///
    /// The model then comes from the response, the token cap stays unknown, and
    /// [`Measure::non_streamed_class`] has no effect. Until its response begins, a call is taken to
    /// have asked for a stream.
    pub fn without_request_body(self) -> MonitorLayer<false> {
        MonitorLayer {
            settings: self.settings,
        }
    }
}

impl<const READS_REQUEST_BODY: bool> MonitorLayer<READS_REQUEST_BODY> {
    /// Sets a closure that sees the method, path, headers and extensions of each request. The
    /// closure picks the class and labels of the request, or skips the request.
    pub fn classify(
        mut self,
        classify: impl Fn(&Parts) -> Measure + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.settings).classify = Arc::new(classify);
        self
    }

    /// Reads responses with these options, such as your own dialects or size limit.
    pub fn read_options(mut self, options: ReadOptions) -> Self {
        Arc::make_mut(&mut self.settings).read_options = options;
        self
    }
}

impl<S, const READS_REQUEST_BODY: bool> Layer<S> for MonitorLayer<READS_REQUEST_BODY> {
    type Service = MonitorService<S, READS_REQUEST_BODY>;

    fn layer(&self, inner: S) -> Self::Service {
        MonitorService {
            inner,
            settings: Arc::clone(&self.settings),
        }
    }
}

/// A service wrapped by [`MonitorLayer`].
///
/// It is always ready. Each request waits for a clone of the inner service inside its own future, so
/// that the wait is part of its times.
#[derive(Clone, Debug)]
pub struct MonitorService<S, const READS_REQUEST_BODY: bool = true> {
    inner: S,
    settings: Arc<Settings>,
}

impl<S, In, Out> Service<Request<In>> for MonitorService<S, true>
where
    S: Service<Request<RequestBody<In>>, Response = Response<Out>> + Clone,
    Out: Body,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, Request<RequestBody<In>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let waiting = Waiting::start(&self.settings, &mut head);
        let watch = waiting.as_ref().map(|it| it.watch(&head.headers));
        let request = Request::from_parts(head, RequestBody::new(body, watch));
        ResponseFuture::new(self.inner.clone(), request, waiting)
    }
}

impl<S, In, Out> Service<Request<In>> for MonitorService<S, false>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone,
    Out: Body,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, Request<In>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let waiting = Waiting::start(&self.settings, &mut head);
        ResponseFuture::new(self.inner.clone(), Request::from_parts(head, body), waiting)
    }
}
