//! Makes the same calls with async-openai and with reqwest, each under the client layer.
//!
//! Usage: check-clients BASE_URL CONFIG_FILE RECORDS_FILE

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_openai::config::OpenAIConfig;
use async_openai::middleware::ReqwestService;
use async_openai::middleware::retry::OpenAIRetryLayer;
use futures_util::StreamExt;
use goodput::http::{ClientLayer, Measure};
use goodput::log::RecordLog;
use goodput::{Config, Monitor};
use http::HeaderName;
use serde_json::{Value, json};
use tower::ServiceBuilder;

/// The gateway's record has it as its id, and the client's as a label.
const ID: HeaderName = HeaderName::from_static("x-request-id");

struct Call {
    body: Value,
    /// How many pieces to read before hanging up.
    pieces: usize,
    is_valid: bool,
}

fn call(prompt: &str, tokens: usize, is_streamed: bool) -> Call {
    let mut body = json!({
        "model": "asked-for",
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": tokens,
        "temperature": 0,
    });
    if is_streamed {
        body["stream"] = true.into();
        body["stream_options"] = json!({"include_usage": true});
    }
    Call {
        body,
        pieces: usize::MAX,
        is_valid: true,
    }
}

fn calls() -> Vec<Call> {
    let story = "Tell a long story.";
    let mut calls: Vec<_> = (0..20).map(|n| call(story, 2 + n % 3, true)).collect();
    calls.extend([call(story, 2, false), call(story, 3, false)]);
    calls.push(Call {
        is_valid: false,
        ..call(&"word ".repeat(2000), 1, true)
    });
    calls.push(Call {
        pieces: 2,
        ..call(story, 500, true)
    });
    calls
}

struct Clients {
    base: String,
    http: reqwest::Client,
    layer: ClientLayer,
}

impl Clients {
    async fn with_async_openai(&self, id: &str, call: &Call) -> Result<()> {
        let service = ServiceBuilder::new()
            .layer(self.layer.clone())
            .layer(OpenAIRetryLayer::default())
            .service(ReqwestService::new(self.http.clone()));
        let config = OpenAIConfig::new().with_api_base(&self.base);
        let config = config.with_api_key("none").with_header(ID, id)?;
        let client =
            async_openai::Client::build(self.http.clone(), config).with_http_service(service);

        let request = serde_json::from_value(call.body.clone())?;
        if call.body["stream"] != true {
            client.chat().create(request).await?;
            return Ok(());
        }
        let mut events = client
            .chat()
            .create_stream(request)
            .await?
            .take(call.pieces);
        while events.next().await.transpose()?.is_some() {}
        Ok(())
    }

    async fn with_reqwest(&self, id: &str, call: &Call) -> Result<()> {
        let client = reqwest_middleware::ClientBuilder::new(self.http.clone())
            .with(self.layer.clone())
            .build();
        let request = client.post(format!("{}/chat/completions", self.base));
        let response = request.header(ID, id).json(&call.body).send().await?;
        let mut pieces = response
            .error_for_status()?
            .bytes_stream()
            .take(call.pieces);
        while pieces.next().await.transpose()?.is_some() {}
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [base, config, records] = arguments.try_into().ok().context("three arguments")?;
    let config = std::fs::read_to_string(config)? + "label.call.max_values = 100\n";
    let monitor = Monitor::builder(Config::from_toml(&config)?)
        .log(RecordLog::open(records)?)
        .build()?;

    #[allow(
        deprecated,
        reason = "ring builds without CMake, unlike the post-quantum provider"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let clients = Clients {
        base,
        http: reqwest::Client::builder().no_proxy().build()?,
        layer: ClientLayer::new(monitor.clone()).classify(|request| {
            let id = request.headers.get(ID).and_then(|id| id.to_str().ok());
            let measure = Measure::default().non_streamed_class("whole");
            measure.label("call", id.unwrap_or_default().to_owned())
        }),
    };
    for (number, call) in calls().iter().enumerate() {
        for library in ["async-openai", "reqwest"] {
            let id = format!("{library}/{number}");
            let result = match library {
                "reqwest" => clients.with_reqwest(&id, call).await,
                _ => clients.with_async_openai(&id, call).await,
            };
            ensure!(result.is_ok() == call.is_valid, "{id}: {result:?}");
            // llama-server closes a connection after a stream without saying so. The gateway must
            // see that before it sends the next call.
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
    // async-openai lets go of a stream in a task of its own.
    while !monitor.open_requests().is_empty() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(monitor.flush()?)
}
