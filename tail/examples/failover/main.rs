//! A gateway for streamed chat completions, with two upstreams and a fallback.
//!
//! ```sh
//! cargo run --release -p goodput-tail --example failover -- \
//!     --upstream http://127.0.0.1:8001 --upstream http://127.0.0.1:8002 \
//!     --fallback http://127.0.0.1:8003
//! ```
//!
//! A request that has an `Idempotency-Key` header may be hedged. The metrics are at `/metrics`.

mod gateway;
mod upstream;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use axum::routing::get;
use axum::serve::ListenerExt;
use clap::Parser;
use goodput::{Monitor, Slo};
use goodput_tail::{Breaker, Deadline, Hedge, Timeouts};
use reqwest::Url;
use tokio::net::TcpListener;

use gateway::Gateway;
use upstream::Upstream;

/// A gateway for streamed chat completions that hedges, times out and falls back
#[derive(Parser)]
struct Args {
    /// The address to serve on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// An OpenAI-compatible server; give two
    #[arg(long, value_name = "URL", required = true, value_parser = http_url)]
    upstream: Vec<Url>,
    /// The server to use when both are slow or failing
    #[arg(long, value_name = "URL", value_parser = http_url)]
    fallback: Url,
    /// The model to ask the fallback for, instead of the request's
    #[arg(long, value_name = "NAME")]
    fallback_model: Option<String>,
}

fn http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("expected a URL such as http://127.0.0.1:8001")
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let [first, second] = &args.upstream[..] else {
        anyhow::bail!("give --upstream exactly twice");
    };
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();

    let seconds = Duration::from_secs;
    let monitor = Monitor::new(
        Slo::builder()
            .ttft(seconds(3))
            .max_gap(seconds(5))
            .build()?,
    )?;
    let exporter = goodput::prometheus::install(&monitor)?;

    #[allow(deprecated, reason = "ring builds without CMake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tcp_nodelay(true)
        .build()?;
    let gateway = Gateway {
        primaries: [first, second].map(|url| Upstream::new(&client, url)),
        fallback: Upstream::new(&client, &args.fallback),
        fallback_model: args.fallback_model,
        // Each step leaves the next one time to meet the TTFT limit.
        hedge: Hedge::at_p95(&monitor).max_delay(seconds(1)),
        timeouts: Timeouts::new()
            .soft(Deadline::Ttft, seconds(2))
            .hard(Deadline::Ttft, seconds(4))
            .soft(Deadline::MaxGap, seconds(10))
            .hard(Deadline::E2e, seconds(300)),
        breaker: Breaker::new(&monitor, "default")?,
        turn: Default::default(),
    };
    let metrics = get(move || std::future::ready(exporter.render()));
    let app = gateway.into_router(&monitor).route("/metrics", metrics);

    let listener = TcpListener::bind(args.listen)
        .await
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, app).await?)
}
