use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{Method, Request, Response};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use super::future::Waiting;
use super::request::{Watch, model_in_path};
use super::warnings::Warnings;
use super::{HttpHandle, Measure, RequestBody, ResponseBody, ResponseFuture};
use crate::Monitor;
use crate::wire::ReadOptions;

/// Measures every request of an axum, hyper or tower service, whichever LLM format it speaks.
///
/// The clock starts when the request reaches the layer, so put it outside anything that queues,
/// sheds load or times out.
///
#[cfg_attr(not(doctest), doc = include_str!("samples/layer.md"))]
#[derive(Clone, Debug)]
#[must_use]
pub struct MonitorLayer<const READS_REQUEST_BODY: bool = true> {
    settings: Arc<Settings>,
}

type Classify = dyn Fn(&Parts) -> Measure + Send + Sync;

#[derive(Clone)]
pub(super) struct Settings {
    monitor: Monitor,
    classify: Option<Arc<Classify>>,
    pub(super) read_options: ReadOptions,
    pub(super) warnings: Arc<Warnings>,
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("monitor", &self.monitor)
            .field("read_options", &self.read_options)
            .finish_non_exhaustive()
    }
}

impl MonitorLayer {
    /// A layer that measures every request in the monitor's default class.
    pub fn new(monitor: Monitor) -> Self {
        let settings = Settings {
            monitor,
            classify: None,
            read_options: ReadOptions::new(),
            warnings: Arc::default(),
        };
        Self {
            settings: Arc::new(settings),
        }
    }

    /// Leaves the request's body, and so its type, alone: for a service that takes only one type,
    /// such as hyper's `Incoming`.
    ///
    /// The model then comes from the response, the token cap stays unknown, and
    /// [`Measure::non_streamed_class`] has no effect.
    pub fn without_request_body(self) -> MonitorLayer<false> {
        MonitorLayer {
            settings: self.settings,
        }
    }
}

impl<const READS_REQUEST_BODY: bool> MonitorLayer<READS_REQUEST_BODY> {
    /// Skips a request, or picks its class, from its method, path, headers and extensions.
    pub fn classify(
        mut self,
        classify: impl Fn(&Parts) -> Measure + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.settings).classify = Some(Arc::new(classify));
        self
    }

    /// Reads responses with your own dialects or size limit.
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

impl<S, const READS_REQUEST_BODY: bool> MonitorService<S, READS_REQUEST_BODY> {
    /// Starts measuring, unless the request is skipped. Also gives its class if not streamed.
    fn start(&self, head: &mut Parts) -> (Option<Waiting>, Option<Cow<'static, str>>) {
        let measure = self
            .settings
            .classify
            .as_ref()
            .map(|classify| classify(head))
            .unwrap_or_default();
        if measure.skip {
            return (None, None);
        }
        let handle = HttpHandle::new(self.settings.monitor.start());
        // Never the query, which may hold an API key.
        handle.set_route(head.uri.path());
        if let Some(class) = &measure.class {
            handle.set_class(class);
        }
        if let Some(model) = model_in_path(head.uri.path()) {
            handle.suggest_model(model);
        }
        head.extensions.insert(handle.clone());
        let waiting = Waiting::new(
            handle,
            Arc::clone(&self.settings),
            matches!(head.method, Method::HEAD | Method::CONNECT),
        );
        (Some(waiting), measure.non_streamed_class)
    }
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
        let (waiting, non_streamed_class) = self.start(&mut head);
        let watch = waiting
            .as_ref()
            .map(|waiting| Watch::new(waiting.handle.clone(), head.uri.path(), non_streamed_class));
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
        let (waiting, _) = self.start(&mut head);
        ResponseFuture::new(self.inner.clone(), Request::from_parts(head, body), waiting)
    }
}
