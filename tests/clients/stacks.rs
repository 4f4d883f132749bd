//! Each kind of client, stacked as the manual says: the layer, a deadline and one retry.

use std::future::{Ready, ready};
use std::net::SocketAddr;
use std::time::Duration;

use async_openai::config::OpenAIConfig;
use async_openai::middleware::ReqwestService;
use async_openai::middleware::retry::OpenAIRetryLayer;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use goodput::http::{ClientLayer, CountRetries, HttpHandle};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioExecutor;
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use serde_json::{Value, json};
use tower::retry::Policy;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::DEADLINE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stack {
    Hyper,
    Reqwest,
    Middleware,
    OpenAi,
}

/// One item for each piece of the answer that the caller gets.
pub type Pieces = BoxStream<'static, Result<(), BoxError>>;

impl Stack {
    pub const ALL: [Self; 4] = [Self::Hyper, Self::Reqwest, Self::Middleware, Self::OpenAi];

    pub async fn chat(
        self,
        layer: ClientLayer,
        address: SocketAddr,
        body: Value,
    ) -> Result<Pieces, BoxError> {
        let url = format!("http://{address}/v1/chat/completions");
        let measured = ServiceBuilder::new().layer(layer.clone());
        Ok(match self {
            Self::Hyper => {
                let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
                let client = (measured.timeout(DEADLINE).retry(RetryOnce(false)))
                    .service(client.build_http());
                let request = http::Request::post(url)
                    .header("content-type", "application/json")
                    .body(Full::<Bytes>::from(body.to_string()))?;
                let response = client.oneshot(request).await?;
                pieces(response.into_body().into_data_stream())
            }
            Self::Reqwest => {
                let client = measured.retry(RetryOnce(false)).service(reqwest_client());
                let request = reqwest_client().post(url).json(&body).build()?;
                pieces(client.oneshot(request).await?.bytes_stream())
            }
            Self::Middleware => {
                let once = ExponentialBackoff::builder()
                    .retry_bounds(Duration::ZERO, Duration::ZERO)
                    .build_with_max_retries(u32::from(body["model"] != "hang"));
                let client = reqwest_middleware::ClientBuilder::new(reqwest_client())
                    .with(layer)
                    .with(RetryTransientMiddleware::new_with_policy(once))
                    .with(CountRetries::new())
                    .build();
                pieces(client.post(url).json(&body).send().await?.bytes_stream())
            }
            Self::OpenAi => {
                let service = (measured.layer(OpenAIRetryLayer::new(1)))
                    .service(ReqwestService::new(reqwest_client()));
                let config = OpenAIConfig::new()
                    .with_api_base(format!("http://{address}/v1"))
                    .with_api_key("none");
                let client = async_openai::Client::build(reqwest_client(), config)
                    .with_http_service(service);
                let (is_streamed, request) =
                    (body["stream"] == true, serde_json::from_value(body)?);
                if is_streamed {
                    pieces(client.chat().create_stream(request).await?)
                } else {
                    pieces(stream::iter([client.chat().create(request).await]))
                }
            }
        })
    }
}

pub fn request(model: &str, is_streamed: bool) -> Value {
    json!({"model": model, "stream": is_streamed, "max_completion_tokens": 7, "messages": []})
}

pub fn reqwest_client() -> reqwest::Client {
    #[allow(
        deprecated,
        reason = "ring builds without CMake, unlike the post-quantum provider"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // With no roots to load, a client is made at once.
    let client = reqwest::Client::builder().tls_certs_only([]);
    client.no_proxy().timeout(DEADLINE).build().unwrap()
}

fn pieces<T, E: Into<BoxError>>(
    items: impl Stream<Item = Result<T, E>> + Send + 'static,
) -> Pieces {
    items.map(|item| item.map(drop).map_err(Into::into)).boxed()
}

/// Tries again after a 503, if it has not yet.
#[derive(Clone)]
struct RetryOnce(bool);

impl RetryOnce {
    fn after(&mut self, status: http::StatusCode) -> Option<Ready<()>> {
        (status == 503 && !std::mem::replace(&mut self.0, true)).then(|| ready(()))
    }
}

impl<In: Clone, Out, E> Policy<http::Request<In>, http::Response<Out>, E> for RetryOnce {
    type Future = Ready<()>;

    fn retry(
        &mut self,
        request: &mut http::Request<In>,
        result: &mut Result<http::Response<Out>, E>,
    ) -> Option<Ready<()>> {
        let retry = self.after(result.as_ref().ok()?.status())?;
        request.extensions().get::<HttpHandle>()?.add_retry();
        Some(retry)
    }

    fn clone_request(&mut self, request: &http::Request<In>) -> Option<http::Request<In>> {
        Some(request.clone())
    }
}

impl<E> Policy<reqwest::Request, reqwest::Response, E> for RetryOnce {
    type Future = Ready<()>;

    fn retry(
        &mut self,
        _: &mut reqwest::Request,
        result: &mut Result<reqwest::Response, E>,
    ) -> Option<Ready<()>> {
        self.after(result.as_ref().ok()?.status())
    }

    fn clone_request(&mut self, request: &reqwest::Request) -> Option<reqwest::Request> {
        request.try_clone()
    }
}
