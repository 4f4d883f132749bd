use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{Method, Request, Response};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use super::error::{BoxError, outcome_of_error};
use super::{ClientRequestBody, ClientResponseBody};
use crate::Monitor;
use crate::http::Measure;
use crate::http::settings::Settings;
use crate::http::waiting::Waiting;
use crate::wire::ReadOptions;

pub(super) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Measures an HTTP client's calls to a model as its caller sees them, whichever format they speak.
///
/// | Client | Feature | Use the layer as |
/// |---|---|---|
/// | a tower service of `http::Request`, such as hyper's | `http` | a tower layer |
/// | `reqwest::Client` | `reqwest-0_13` | a tower layer |
/// | `reqwest-middleware` | `reqwest-middleware-0_5` | a middleware, in `ClientBuilder::with` |
/// | `async-openai` | `async-openai-0_43` | a tower layer, in `Client::with_http_service` |
///
/// Put it outside any layer that retries, queues or times out. A call is then one request, timed
/// from its first attempt. The response's extensions hold the call's
/// [`HttpHandle`](crate::http::HttpHandle), which has the verdict once the body has been read.
///
/// | Client | What counts the record's `retries` |
/// |---|---|
/// | async-openai | `ClientLayer` |
/// | reqwest-middleware | `CountRetries`, after the middleware that retries |
/// | tower with `http::Request` | Your retry policy, with `add_retry` on the `HttpHandle` in the request's extensions |
/// | tower with `reqwest::Request` | Nothing, because that type has no public extensions |
///
/// A response ends as it does under [`MonitorLayer`](crate::http::MonitorLayer), or in one of these
/// ways:
///
/// | What happens | Outcome |
/// |---|---|
/// | The connection cannot be made, or it breaks | `failed` |
/// | The client or an inner layer times out | `timed_out` |
/// | tower's load shedding refuses the call | `rejected` |
/// | Your program drops the call, as a `tokio::time::timeout` around it does | `cancelled` |
///
/// A timeout is known by an I/O error of the kind `TimedOut`, or by the innermost error's message.
/// Any other error is `failed`.
///
/// ```
/// use goodput::http::{ClientLayer, Measure};
/// use goodput::{Monitor, Preset, Slo};
///
/// let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
/// let layer = ClientLayer::new(monitor).classify(|request| match request.uri.host() {
///     Some("llm.example") => Measure::by_route(request),
///     _ => Measure::skip(),
/// });
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientLayer {
    settings: Arc<Settings>,
}

impl ClientLayer {
    /// A layer that measures each POST to a [known route](crate::http::Route), and nothing else. For
    /// other paths, give it a closure with [`classify`](Self::classify).
    pub fn new(monitor: Monitor) -> Self {
        Self {
            settings: Arc::new(Settings::new(monitor)),
        }
    }

    /// Sets a closure that sees the URL, headers and extensions of each POST. The closure picks the
    /// class and labels of the call, or skips the call.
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

    /// Every call to a model is a POST. Model lists and health checks are not.
    pub(super) fn start(&self, head: &mut Parts) -> Option<Waiting> {
        (head.method == Method::POST).then(|| Waiting::start(&self.settings, head))?
    }
}

impl<S> Layer<S> for ClientLayer {
    type Service = ClientService<S>;

    fn layer(&self, inner: S) -> ClientService<S> {
        ClientService {
            inner,
            layer: self.clone(),
        }
    }
}

/// A client wrapped by [`ClientLayer`].
///
/// It is always ready. Each call waits for a clone of the inner service inside its own future, so
/// that the wait is part of its times. Dropping that future, or the response, cancels the request.
#[derive(Clone, Debug)]
pub struct ClientService<S> {
    pub(super) inner: S,
    pub(super) layer: ClientLayer,
}

impl<S, In, Out> Service<Request<In>> for ClientService<S>
where
    S: Service<Request<ClientRequestBody<In>>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    In: Body<Data: AsRef<[u8]> + Send, Error: Send> + Send + Unpin + 'static,
    Out: Body,
{
    type Response = Response<ClientResponseBody<Out>>;
    type Error = BoxError;
    type Future = BoxFuture<Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let waiting = self.layer.start(&mut head);
        let watch = waiting.as_ref().map(|it| it.watch(&head.headers));
        let body = ClientRequestBody::new(body, watch);
        let sent = send(self.inner.clone(), Request::from_parts(head, body));
        Box::pin(async move {
            let result: Result<_, BoxError> = sent.await.map_err(Into::into);
            if let (Err(error), Some(waiting)) = (&result, &waiting) {
                waiting.end(outcome_of_error(&waiting.handle, &**error));
            }
            result.map(|response| ClientResponseBody::wrap(response, waiting))
        })
    }
}

pub(super) async fn send<S: Service<R>, R>(
    mut service: S,
    request: R,
) -> Result<S::Response, S::Error> {
    poll_fn(|cx| service.poll_ready(cx)).await?;
    service.call(request).await
}
