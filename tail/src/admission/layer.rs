//! Admission as a tower layer.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use goodput::RequestHandle;
use goodput::http::HttpHandle;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, Request, Response};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::{Admission, Admit, Permit};

/// A peer chooses the count, and each retry is a call.
const MAX_RETRIES: u64 = 10;

/// A server that asks for a longer pause than this, in seconds, has a quota and not a full batch.
const LONGEST_PAUSE: f64 = 5.0;

/// Gives the record the earlier tries that the SDKs of OpenAI and Anthropic declare in the header
/// `x-stainless-retry-count`. An [`AdmissionService`] calls this itself.
pub fn note_retries(request: &RequestHandle, headers: &HeaderMap) {
    for _ in 0..declared_retries(headers) {
        request.add_retry();
    }
}

fn declared_retries(headers: &HeaderMap) -> u64 {
    let count = headers.get("x-stainless-retry-count");
    let count = count.and_then(|count| count.to_str().ok()?.parse::<u64>().ok());
    count.unwrap_or(0).min(MAX_RETRIES)
}

/// Whether a server says that it is too busy just now, which calls for [`Permit::turned_away`].
///
/// That is a 429 or a 503, unless it asks for a pause of over five seconds or for no retry at all.
///
/// Either of those, a long `Retry-After` or `x-should-retry: false`, means a quota.
pub fn is_busy<B>(response: &Response<B>) -> bool {
    let pause = response.headers().get(RETRY_AFTER);
    let seconds = pause.map(|pause| pause.to_str().ok()?.parse::<f64>().ok());
    let is_brief = seconds.is_none_or(|seconds| seconds.is_some_and(|it| it <= LONGEST_PAUSE));
    let is_hopeless = (response.headers().get("x-should-retry")).is_some_and(|it| it == "false");
    matches!(response.status().as_u16(), 429 | 503) && is_brief && !is_hopeless
}

/// Puts an axum, hyper or tower service behind an [`Admission`].
///
/// It goes inside [`MonitorLayer`](goodput::http::MonitorLayer), which shows it the tokens. A request
/// that is not measured there, such as a health check, passes freely. A refused request gets
/// [a 429](crate::Refused::response), and an admitted one holds its permit to the end of its body.
///
/// It knows [a client's retry](Admission::admit_retry) by the header `x-stainless-retry-count`.
///
/// ```
/// use axum::{Router, routing::post};
/// use goodput::{Monitor, Preset, Slo, http::MonitorLayer};
/// use goodput_tail::{Admission, AdmissionLayer};
///
/// async fn chat() {}
///
/// let monitor = Monitor::new(Slo::preset(Preset::Chat).build().unwrap()).unwrap();
/// let app: Router = Router::new()
///     .route("/v1/chat/completions", post(chat))
///     .layer(AdmissionLayer::new(Admission::new(&monitor)))
///     .layer(MonitorLayer::new(monitor));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AdmissionLayer {
    admission: Admission,
    tenant_header: Option<HeaderName>,
}

impl AdmissionLayer {
    /// A layer whose services all share `admission`.
    pub fn new(admission: Admission) -> Self {
        Self {
            admission,
            tenant_header: None,
        }
    }

    /// Gives [equal shares](Admission::for_tenant) to the values of this request header. Only a
    /// gateway that you trust may set it.
    pub fn fair_by(mut self, header: HeaderName) -> Self {
        self.tenant_header = Some(header);
        self
    }

    /// Asks for a place as the layer would, for a gateway that forwards the request itself. Call
    /// [`note_retries`] first, for the record.
    pub fn admit(&self, request: &RequestHandle, headers: &HeaderMap) -> Admit {
        let name = (self.tenant_header.as_ref()).and_then(|header| headers.get(header));
        let of_tenant = name.map(|name| self.admission.for_tenant(name));
        let admission = of_tenant.as_ref().unwrap_or(&self.admission);
        admission.ask(request, declared_retries(headers) > 0)
    }
}

impl<S> Layer<S> for AdmissionLayer {
    type Service = AdmissionService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        AdmissionService {
            inner,
            layer: self.clone(),
        }
    }
}

/// A service wrapped by [`AdmissionLayer`].
///
/// It is always ready. A request waits for a clone of the inner service only once it is admitted.
#[derive(Clone, Debug)]
pub struct AdmissionService<S> {
    inner: S,
    layer: AdmissionLayer,
}

impl<S, In, Out> Service<Request<In>> for AdmissionService<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone,
{
    type Response = Response<AdmissionBody<Out>>;
    type Error = S::Error;
    type Future = AdmissionFuture<S, Request<In>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let handle = request.extensions().get::<HttpHandle>();
        let handle = handle.inspect(|handle| note_retries(handle, request.headers()));
        AdmissionFuture {
            admit: handle.map(|handle| self.layer.admit(handle, request.headers())),
            queued: Some((self.inner.clone(), request)),
            called: None,
            permit: None,
        }
    }
}

pin_project! {
    /// The future of an [`AdmissionService`]. Dropping it leaves the queue, or gives the permit back.
    #[must_use = "futures do nothing unless they are polled"]
    pub struct AdmissionFuture<S, R>
    where
        S: Service<R>,
    {
        admit: Option<Admit>,
        queued: Option<(S, R)>,
        #[pin]
        called: Option<S::Future>,
        permit: Option<Permit>,
    }
}

impl<S, R, B> Future for AdmissionFuture<S, R>
where
    S: Service<R, Response = Response<B>>,
{
    type Output = Result<Response<AdmissionBody<B>>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(admit) = this.admit {
            let answer = ready!(Pin::new(admit).poll(cx));
            *this.admit = None;
            match answer {
                Ok(permit) => *this.permit = Some(permit),
                Err(refused) => {
                    *this.queued = None;
                    return Poll::Ready(Ok(refused.response().map(AdmissionBody::refusal)));
                }
            }
        }
        if let Some((service, _)) = this.queued {
            ready!(service.poll_ready(cx)).inspect_err(|_| *this.permit = None)?;
        }
        if let Some((mut service, request)) = this.queued.take() {
            this.called.set(Some(service.call(request)));
        }
        let Some(called) = this.called.as_pin_mut() else {
            return Poll::Pending;
        };
        let response = ready!(called.poll(cx));
        let (mut permit, response) = (this.permit.take(), response?);
        if is_busy(&response) {
            // Its body has been used, so it cannot be sent again.
            drop(permit.take().map(Permit::turned_away));
        }
        Poll::Ready(Ok(response.map(|it| AdmissionBody::answer(it, permit))))
    }
}

impl<S: Service<R>, R> fmt::Debug for AdmissionFuture<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdmissionFuture")
            .field("admit", &self.admit)
            .finish_non_exhaustive()
    }
}

pin_project! {
    /// The body of a response from an [`AdmissionService`]: the inner one's frames, unchanged, or
    /// the text of a refusal.
    #[derive(Debug)]
    pub struct AdmissionBody<B> {
        #[pin]
        inner: Option<B>,
        permit: Option<Permit>,
        refusal: Option<&'static str>,
    }
}

impl<B> AdmissionBody<B> {
    fn answer(inner: B, permit: Option<Permit>) -> Self {
        Self {
            inner: Some(inner),
            permit,
            refusal: None,
        }
    }

    fn refusal(text: &'static str) -> Self {
        Self {
            refusal: Some(text),
            ..Self::default()
        }
    }
}

/// An empty body, for layers further out that answer some requests themselves.
impl<B> Default for AdmissionBody<B> {
    fn default() -> Self {
        Self {
            inner: None,
            permit: None,
            refusal: None,
        }
    }
}

impl<B> Body for AdmissionBody<B>
where
    B: Body<Data: From<&'static [u8]>>,
{
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let Some(inner) = this.inner.as_pin_mut() else {
            let text = this.refusal.take();
            return Poll::Ready(text.map(|text| Ok(Frame::data(text.as_bytes().into()))));
        };
        let frame = ready!(inner.poll_frame(cx));
        // After a last frame the permit stays until the body is dropped, so that the layer outside
        // has read that frame by then.
        if !matches!(frame, Some(Ok(_))) {
            *this.permit = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        (self.inner.as_ref()).map_or(self.refusal.is_none(), Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let refusal = || SizeHint::with_exact(self.refusal.map_or(0, str::len) as u64);
        self.inner.as_ref().map_or_else(refusal, Body::size_hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_is_not_a_busy_server() {
        for (status, (name, value), wanted) in [
            (429, ("server", "any"), true),
            (503, ("retry-after", "5"), true),
            (429, ("retry-after", "60"), false),
            (429, ("retry-after", "Fri, 01 Jan 2027 00:00:00 GMT"), false),
            (429, ("x-should-retry", "false"), false),
            (500, ("x-should-retry", "true"), false),
        ] {
            let response = Response::builder().status(status).header(name, value);
            let is_busy = is_busy(&response.body(()).unwrap());
            assert_eq!(is_busy, wanted, "{status} {name}: {value}");
        }
    }
}
