//! Calls whose request and response are reqwest's, which its middleware and async-openai share.

use std::task::{Context, Poll};

use http::Extensions;
use reqwest::{Body, Request, Response, ResponseBuilderExt};
use tower_service::Service;

use super::error::{as_error, outcome_of_error};
use super::layer::{BoxFuture, send};
use super::{ClientLayer, ClientResponseBody, ClientService};
use crate::Outcome;
use crate::http::RequestBody;
use crate::http::waiting::Waiting;

impl<S> Service<Request> for ClientService<S>
where
    S: Service<Request, Response = Response> + Clone + Send + 'static,
    S::Future: Send,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<Result<Response, S::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        let waiting = start(&self.layer, &mut request, Extensions::new());
        let sent = send(self.inner.clone(), request);
        Box::pin(async move {
            let result = sent.await;
            finish(waiting, result, |error| as_error(error))
        })
    }
}

/// Starts measuring `request`, unless it is skipped.
pub(super) fn start(
    layer: &ClientLayer,
    request: &mut Request,
    extensions: Extensions,
) -> Option<Waiting> {
    let (mut head, ()) = http::Request::new(()).into_parts();
    let url = request.url();
    head.method = request.method().clone();
    head.uri = (url.as_str().parse().or_else(|_| url.path().parse())).unwrap_or_default();
    head.version = request.version();
    head.headers = request.headers().clone();
    head.extensions = extensions;

    let waiting = layer.start(&mut head)?;
    let mut watch = waiting.watch(request.headers());
    if let Some(bytes) = request.body().and_then(Body::as_bytes) {
        watch.read(Some(bytes), true);
    } else if let Some(stream) = request.body_mut().take() {
        *request.body_mut() = Some(Body::wrap(RequestBody::new(stream, Some(watch))));
    }
    Some(waiting)
}

/// Settles the request by its error, or has the response's body do so.
pub(super) fn finish<E>(
    waiting: Option<Waiting>,
    result: Result<Response, E>,
    inspect: fn(&E) -> Option<&(dyn std::error::Error + 'static)>,
) -> Result<Response, E> {
    let Some(waiting) = waiting else {
        return result;
    };
    let response = result.inspect_err(|error| {
        let outcome = inspect(error).map(|error| outcome_of_error(&waiting.handle, error));
        waiting.end(outcome.unwrap_or(Outcome::Failed));
    })?;

    // The URL survives the two conversions only as an extension, which only a builder can make.
    let with_url = http::Response::builder().url(response.url().clone());
    let mut response = http::Response::from(response);
    if let Some(extensions) = with_url.extensions_ref() {
        response.extensions_mut().extend(extensions.clone());
    }
    let response = ClientResponseBody::wrap(response, Some(waiting));
    Ok(response.map(Body::wrap).into())
}
