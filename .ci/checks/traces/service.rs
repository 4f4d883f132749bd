//! A chat service that behaves as each request's header `x-script` says.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use futures_util::{StreamExt, stream};
use goodput::collect::Format;
use goodput::http::{HttpHandle, MonitorLayer};
use goodput::{Config, Monitor};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::time::sleep;
use tracing::Instrument;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

const TOKEN: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"a\"}}]}\n\n";
const END: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n\
                   data: [DONE]\n\n";

pub async fn run(address: &str, page: &str, config: &str) -> anyhow::Result<()> {
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_tonic();
    let provider = SdkTracerProvider::builder().with_batch_exporter(exporter.build()?);
    let spans = tracing_opentelemetry::layer().with_tracer(provider.build().tracer("service"));
    let subscriber = tracing_subscriber::registry().with(LevelFilter::INFO);
    subscriber.with(spans).init();

    let monitor = Monitor::builder(Config::from_toml(&std::fs::read_to_string(config)?)?)
        .trace_id_from(|span| {
            let context = span.context().span().span_context().clone();
            context.is_sampled().then(|| context.trace_id().to_string())
        })
        .build()?;
    let exporter = goodput::prometheus::install(&monitor)?;
    add_own_metrics();
    exporter.serve(page)?;

    let mut registry = prometheus_client::registry::Registry::default();
    registry.register_collector(monitor.prometheus_client_0_26());
    let registry = Arc::new(registry);
    let collector = async move || {
        let mut page = String::new();
        prometheus_client::encoding::text::encode(&mut page, &registry).unwrap();
        ([(CONTENT_TYPE, Format::OpenMetrics.content_type())], page)
    };
    let app = Router::new()
        .route("/v1/chat/completions", post(chat))
        .layer(MonitorLayer::new(monitor))
        .layer(from_fn(in_server_span))
        .route("/collector", get(collector))
        .route("/text", get(async move || exporter.render()));
    Ok(axum::serve(tokio::net::TcpListener::bind(address).await?, app).await?)
}

/// Each kind that OpenMetrics treats differently from the text format.
fn add_own_metrics() {
    use metrics_0_25::{counter, describe_counter, gauge, histogram};

    describe_counter!("own_jobs_total", "Jobs, \"quoted\", \\ and\non two lines.");
    counter!("own_jobs_total", "name" => "a \"b\" # {c}\n\\ d\r\0 é").increment(1);
    counter!("own_logins").increment(2);
    counter!("own_queue_total").increment(3);
    gauge!("own_queue").set(f64::INFINITY);
    counter!("own_wait_total").increment(4);
    histogram!("own_wait").record(0.5);
}

/// As a service's own tracing layer: its span is last entered when the response's head is ready.
async fn in_server_span(request: Request, next: Next) -> Response {
    let header = request.headers().get("traceparent");
    let header = header.map(|it| ("traceparent".to_owned(), it.to_str().unwrap().to_owned()));
    let caller = TraceContextPropagator::new().extract(&HashMap::<_, _>::from_iter(header));
    let span = tracing::info_span!("server");
    span.set_parent(caller).unwrap();
    next.run(request).instrument(span).await
}

async fn chat(request: Extension<HttpHandle>, headers: HeaderMap, _: Bytes) -> Response {
    let script = headers["x-script"].to_str().unwrap();
    let queue = request.stage("queue");
    sleep(Duration::from_millis(if script == "late" {
        1500
    } else {
        20
    }))
    .await;
    drop(queue);
    request.add_stage("prefill", Duration::from_millis(7));
    let rest = match script {
        "fail" => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        "hang" => stream::pending().boxed(),
        _ => stream::iter([TOKEN, END]).boxed(),
    };
    let events = stream::iter([TOKEN]).chain(rest).map(Ok::<_, Infallible>);
    let body = Body::from_stream(events);
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}
