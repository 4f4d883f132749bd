use std::sync::Mutex;
use std::task::{Context, Poll};

use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use http::Extensions;
use reqwest::{Request, Response};
use tower_service::Service;

use super::ClientService;
use super::layer::{BoxFuture, send};
use super::reqwest::{finish, start};
use crate::http::HttpHandle;
use crate::support::lock::lock;

impl<S> Service<HttpRequestFactory> for ClientService<S>
where
    S: Service<HttpRequestFactory, Response = Response> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<OpenAIError>,
{
    type Response = Response;
    type Error = OpenAIError;
    type Future = BoxFuture<Result<Response, OpenAIError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), OpenAIError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, factory: HttpRequestFactory) -> Self::Future {
        let Self { inner, layer } = self.clone();
        Box::pin(async move {
            let mut request = factory.build().await?;
            let waiting = start(&layer, &mut request, Extensions::new());
            let handle = waiting.as_ref().map(|waiting| waiting.handle.clone());
            let result = send(inner, beginning_with(request, factory, handle)).await;
            finish(waiting, result.map_err(Into::into), |error| Some(error))
        })
    }
}

/// A factory that gives `first`, so that no upload is built twice. Each further request is a retry.
fn beginning_with(
    first: Request,
    factory: HttpRequestFactory,
    handle: Option<HttpHandle>,
) -> HttpRequestFactory {
    let first = Mutex::new(Some(first));
    HttpRequestFactory::new(move || {
        let (first, factory) = (lock(&first).take(), factory.clone());
        if let (None, Some(handle)) = (&first, &handle) {
            handle.add_retry();
        }
        async move {
            match first {
                Some(request) => Ok(request),
                None => factory.build().await,
            }
        }
    })
}
