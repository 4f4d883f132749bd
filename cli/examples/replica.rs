//! One replica of a small service, to try the rules and the dashboard on.
//!
//! The monitor, the exporter, the record log and the tail control are what a real service has. Only
//! the model is made up: it sleeps for its tokens, and now and then it fails.
//!
//! ```sh
//! cargo run -p goodput-cli --example replica -- --config slo.toml --log records.jsonl
//! curl -X POST 'http://127.0.0.1:8080/generate?class=chat&model=small'
//! ```

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use clap::Parser;
use futures_util::{Stream, StreamExt, stream};
use goodput::log::RecordLog;
use goodput::{Config, Monitor, RequestHandle, TrackExt, Usage};
use goodput_tail::{Breaker, Call, Hedge};
use statrs::distribution::{ContinuousCDF, Normal};
use tokio::net::TcpListener;
use tokio::time::sleep;

/// Long enough for a last scrape, at one a second.
const LINGER: Duration = Duration::from_millis(2_500);
const TYPICAL_GAP: Duration = Duration::from_millis(30);
const TOKENS: u32 = 6;

/// Serves made-up tokens at POST /generate?class=NAME&model=NAME, with LABEL=VALUE for each label
#[derive(Debug, Parser)]
struct Args {
    /// The classes and their limits
    #[arg(long)]
    config: PathBuf,
    /// The record log, which is appended to
    #[arg(long)]
    log: PathBuf,
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Where Prometheus scrapes
    #[arg(long, default_value = "127.0.0.1:9464")]
    metrics: SocketAddr,
    /// The median time to the first token
    #[arg(long, default_value = "100ms")]
    ttft: humantime::Duration,
}

struct Service {
    monitor: Monitor,
    hedge: Hedge,
    breakers: HashMap<String, Breaker>,
    ttft: Duration,
    next_number: AtomicU32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let text = std::fs::read_to_string(&args.config)
        .with_context(|| format!("cannot read {}", args.config.display()))?;
    let monitor = Monitor::builder(Config::from_toml(&text)?)
        .log(RecordLog::open(&args.log)?)
        .build()?;
    let exporter = goodput::prometheus::install(&monitor)?;
    exporter.serve(args.metrics)?;

    let mut breakers = HashMap::new();
    for (class, _) in monitor.config().classes() {
        let breaker = Breaker::new(&monitor, class)?.threshold(0.9)?;
        breakers.insert(class.to_owned(), breaker);
    }
    let service = Service {
        monitor: monitor.clone(),
        hedge: Hedge::at_p95(&monitor),
        breakers,
        ttft: args.ttft.into(),
        next_number: AtomicU32::new(0),
    };
    let app = Router::new()
        .route("/generate", post(generate))
        .route("/health", get("ok"))
        .with_state(Arc::new(service));
    let listener = TcpListener::bind(args.listen).await?.tap_io(|socket| {
        let _ = socket.set_nodelay(true);
    });
    axum::serve(listener, app)
        .with_graceful_shutdown(told_to_stop()?)
        .await?;

    monitor.flush()?;
    sleep(LINGER).await;
    Ok(())
}

#[cfg(unix)]
fn told_to_stop() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move { terminate.recv().await.unwrap_or(()) })
}

#[cfg(not(unix))]
fn told_to_stop() -> io::Result<impl Future<Output = ()>> {
    Ok(async { tokio::signal::ctrl_c().await.unwrap_or(()) })
}

async fn generate(
    State(service): State<Arc<Service>>,
    Query(asked): Query<HashMap<String, String>>,
) -> Body {
    let tracker = service.monitor.start();
    let request = tracker.handle();
    if let Some(class) = asked.get("class") {
        request.set_class(class);
    }
    if let Some(model) = asked.get("model") {
        request.set_model(model);
    }
    for (label, _) in service.monitor.config().labels() {
        if let Some(value) = asked.get(label) {
            request.set_label(label, value);
        }
    }

    let number = service.next_number.fetch_add(1, Ordering::Relaxed);
    let prompt = 200 + (1_800.0 * share(number, 7.0)) as u64;
    request.set_usage(Usage::new().input(prompt).cached(prompt / 4));

    let (typical, of_primary, of_fallback) = (service.ttft, request.clone(), request.clone());
    let primary = move |attempt| {
        let number = number ^ ((attempt as u32) << 20);
        model(of_primary.clone(), typical, number)
    };
    let mut call = Call::new(request, primary)
        .invalid_if(|_| false)
        .fallback(move || model(of_fallback, typical, !number))
        .hedge(&service.hedge);
    if let Some(breaker) = service.breakers.get(request.class()) {
        call = call.breaker(breaker);
    }
    Body::from_stream(call.track_results(tracker).without_end_marker())
}

/// One attempt at an answer.
fn model(
    request: RequestHandle,
    typical_ttft: Duration,
    number: u32,
) -> impl Stream<Item = io::Result<&'static str>> {
    let prefill = log_normal(typical_ttft, share(number, 2.0));
    let gap = log_normal(TYPICAL_GAP, share(number, 3.0));
    let fails = share(number, 5.0) < 0.02;
    let first = stream::once(async move {
        if fails {
            return Err(io::Error::other("out of memory"));
        }
        sleep(prefill).await;
        request.add_stage("prefill", prefill);
        Ok("la")
    });
    let rest = stream::iter(1..TOKENS).then(move |_| async move {
        sleep(gap).await;
        Ok(" la")
    });
    first.chain(rest)
}

/// A value from 0 to 1 that looks random. Multiples of an irrational number spread more evenly than
/// random ones, so even a short run has a smooth tail.
fn share(number: u32, prime: f64) -> f64 {
    ((f64::from(number) + 1.0) * prime.sqrt()).fract()
}

fn log_normal(median: Duration, quantile: f64) -> Duration {
    let deviations = Normal::standard().inverse_cdf(quantile.clamp(1e-6, 1.0 - 1e-6));
    median.mul_f64((0.5 * deviations).exp())
}
