//! A small proxy that measures any LLM server behind it, and serves `/metrics`.
//!
//! ```sh
//! cargo run --release --all-features --example gateway -- --upstream http://127.0.0.1:8080
//! ```

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use clap::Parser;
use futures_util::stream::{self, BoxStream, StreamExt};
use goodput::http::{HttpHandle, Measure, MonitorLayer};
use goodput::log::RecordLog;
use goodput::{Config, Monitor, Preset, Slo};
use reqwest::Url;
use tokio::net::TcpListener;

/// A proxy that measures the LLM server behind it, and serves /metrics
#[derive(Debug, Parser)]
struct Args {
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
    listen: SocketAddr,

    /// The server, such as http://127.0.0.1:8080; each request's path is appended
    #[arg(long, value_name = "URL")]
    upstream: Url,

    /// Classes and their limits, as TOML [default: the chat preset]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Append one JSON line a request to this file
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,

    /// The class of calls that ask for no stream [default: the default class]
    #[arg(long, value_name = "NAME")]
    non_streamed_class: Option<String>,
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: Args) -> anyhow::Result<()> {
    // Writing a line for each miss would let a blocked terminal hold up requests.
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .init();
    let monitor = monitor(&args)?;
    let app = measured(proxy(&args.upstream)?, &monitor, args.non_streamed_class)?;

    let runtime = tokio::runtime::Runtime::new()?;
    runtime.block_on(async {
        let listener = TcpListener::bind(args.listen)
            .await
            .with_context(|| format!("cannot listen on {}", args.listen))?;
        println!("listening on http://{}", listener.local_addr()?);
        tokio::select! {
            result = serve(listener, app) => result,
            result = interrupted() => result,
        }?;
        anyhow::Ok(())
    })?;
    // This drops the open requests, so that they too are in the log.
    drop(runtime);
    monitor.flush()?;
    Ok(())
}

fn monitor(args: &Args) -> anyhow::Result<Monitor> {
    let config = match &args.config {
        None => Slo::preset(Preset::Chat).build()?.into(),
        Some(path) => {
            let context = || format!("cannot use the config {}", path.display());
            Config::from_toml(&std::fs::read_to_string(path).with_context(context)?)
                .with_context(context)?
        }
    };
    if let Some(name) = &args.non_streamed_class {
        ensure!(
            config.class(name).is_some(),
            "the config has no class {name:?}"
        );
    }
    let mut builder = Monitor::builder(config);
    if let Some(path) = &args.records {
        builder = builder.log(RecordLog::open(path)?);
    }
    Ok(builder.build()?)
}

/// All that measuring adds to the proxy.
pub fn measured(
    proxy: Router,
    monitor: &Monitor,
    non_streamed_class: Option<String>,
) -> anyhow::Result<Router> {
    let measure = match non_streamed_class {
        Some(class) => Measure::default().non_streamed_class(class),
        None => Measure::default(),
    };
    // Every call that generates is a POST; health checks and model lists are not.
    let layer = MonitorLayer::new(monitor.clone()).classify(move |request| {
        if request.method == Method::POST {
            measure.clone()
        } else {
            Measure::skip()
        }
    });
    let exporter = Arc::new(goodput::prometheus::install(monitor)?);
    Ok(proxy.layer(layer).route(
        "/metrics",
        get(move || async move {
            (
                [(header::CONTENT_TYPE, goodput::prometheus::CONTENT_TYPE)],
                exporter.render(),
            )
        }),
    ))
}

struct Upstream {
    client: reqwest::Client,
    base: String,
}

/// Forwards every request to `upstream`.
pub fn proxy(upstream: &Url) -> anyhow::Result<Router> {
    ensure!(
        matches!(upstream.scheme(), "http" | "https"),
        "--upstream must start with http:// or https://"
    );
    #[allow(
        deprecated,
        reason = "ring builds without CMake, unlike the post-quantum provider"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(10))
        .redirect(reqwest::redirect::Policy::none())
        .tcp_nodelay(true)
        // llama-server closes a connection after a stream without saying so, and the next request
        // on that connection would fail.
        .pool_max_idle_per_host(0)
        .no_proxy()
        .build()?;
    let base = upstream.as_str().trim_end_matches('/').to_owned();
    Ok(Router::new()
        .fallback(forward)
        .with_state(Arc::new(Upstream { client, base })))
}

async fn forward(State(upstream): State<Arc<Upstream>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let id = head
        .headers
        .get("x-request-id")
        .and_then(|id| id.to_str().ok());
    if let (Some(handle), Some(id)) = (head.extensions.get::<HttpHandle>(), id) {
        handle.set_id(id);
    }
    // Anything else, such as `*`, would run into the upstream's host name.
    let Some(path) = head
        .uri
        .path_and_query()
        .filter(|path| path.as_str().starts_with('/'))
    else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    remove_hop_by_hop(&mut head.headers);
    head.headers.remove(header::HOST);
    accept_only_gzip(&mut head.headers);

    let mut request = upstream
        .client
        .request(head.method, format!("{}{path}", upstream.base))
        .headers(head.headers);
    let has_body = !body.is_end_stream();
    let upload = resumable(body);
    if has_body {
        request = request.body(reqwest::Body::wrap_stream(upload()));
    }
    match request.send().await {
        Ok(response) => {
            let mut response = axum::http::Response::from(response).map(Body::new);
            remove_hop_by_hop(response.headers_mut());
            *response.version_mut() = head.version;
            response
        }
        Err(error) => {
            // The layer learns the model and the class only from what is read of the request.
            let rest = upload().take_while(|bytes| std::future::ready(bytes.is_ok()));
            let _ = tokio::time::timeout(Duration::from_secs(1), rest.count()).await;
            let status = if error.is_timeout() {
                StatusCode::GATEWAY_TIMEOUT
            } else {
                StatusCode::BAD_GATEWAY
            };
            let message = format!(
                "the upstream did not answer: {:#}",
                anyhow::Error::new(error.without_url())
            );
            (
                status,
                axum::Json(serde_json::json!({ "error": { "message": message } })),
            )
                .into_response()
        }
    }
}

/// Makes streams of a body's bytes, each of which goes on where the one before has stopped.
fn resumable(body: Body) -> impl Fn() -> BoxStream<'static, Result<Bytes, axum::Error>> {
    let body = Arc::new(Mutex::new(body.into_data_stream().fuse()));
    move || {
        let body = Arc::clone(&body);
        stream::poll_fn(move |cx| {
            let mut body = body.lock().unwrap_or_else(PoisonError::into_inner);
            body.poll_next_unpin(cx)
        })
        .boxed()
    }
}

/// These headers describe one connection, and a proxy has two.
fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let mut names = "connection,keep-alive,proxy-authenticate,proxy-authorization,proxy-connection,te,transfer-encoding,upgrade".to_owned();
    for listed in headers.get_all(header::CONNECTION) {
        names.extend([",", listed.to_str().unwrap_or_default()]);
    }
    for name in names.split(',') {
        headers.remove(name.trim());
    }
}

/// An answer in Brotli or Zstandard would be `unreadable`, so those are not offered.
fn accept_only_gzip(headers: &mut HeaderMap) {
    let Some(offer) = headers.remove(header::ACCEPT_ENCODING) else {
        return;
    };
    let mut codings = offer.to_str().unwrap_or_default().split(',').map(str::trim);
    let gzip = codings.find(|coding| coding.starts_with("gzip"));
    if let Ok(value) = HeaderValue::from_str(gzip.unwrap_or("identity")) {
        headers.insert(header::ACCEPT_ENCODING, value);
    }
}

/// Serves `app` until the future is dropped.
pub async fn serve(listener: TcpListener, app: Router) -> std::io::Result<()> {
    // Without this a small event can wait 40 ms to be sent.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    axum::serve(listener, app).await
}

async fn interrupted() -> std::io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            result = tokio::signal::ctrl_c() => result,
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await
}
