//! A streaming chat server on candle, measured by `goodput`. See `chat.rs` for the measuring.

mod chat;
mod engine;
mod model;

use std::fs;
use std::io::IsTerminal;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use clap::Parser;
use goodput::log::RecordLog;
use goodput::{Config, Monitor, prometheus};
use tokio::net::TcpListener;

use crate::chat::Service;
use crate::engine::{Engine, Faults};
use crate::model::Model;

/// Prompts are tokenised on the runtime's threads, so they must stay small.
const MAX_BODY_BYTES: usize = 64 * 1024;

/// Serves /v1/chat/completions from a model on the CPU, and its goodput on /metrics.
#[derive(Debug, Parser)]
struct Args {
    /// A model's name on Hugging Face, or a folder with its files
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// End each prompt with <think>, for a reasoning model that expects it
    #[arg(long)]
    think: bool,
    /// The address to serve on
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// How many requests may wait; further ones get a 503
    #[arg(long, default_value = "8")]
    queue: NonZeroUsize,
    /// The limits, in place of this example's slo.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Append one line of JSON for each request to this file
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,
    #[command(flatten)]
    faults: Faults,
}

fn main() -> Result<()> {
    let args = Args::parse();
    tracing_subscriber::fmt()
        .with_ansi(std::io::stdout().is_terminal())
        .init();

    let monitor = build_monitor(&args)?;
    let exporter = prometheus::install(&monitor)?;

    let model = Model::load(&args.model, args.think)
        .with_context(|| format!("cannot load {}", args.model))?;
    let model = Arc::new(model);
    let service = Service {
        monitor: monitor.clone(),
        engine: Engine::start(Arc::clone(&model), args.queue, args.faults),
        model,
        model_name: args.model,
    };
    let metrics = async move || {
        (
            [(CONTENT_TYPE, prometheus::CONTENT_TYPE)],
            exporter.render(),
        )
    };
    let watched = monitor.clone();
    let ready = async move || match watched.progress() {
        progress if progress.is_ready() => (StatusCode::OK, progress.as_str()),
        progress => (StatusCode::SERVICE_UNAVAILABLE, progress.as_str()),
    };
    let routes = Router::new()
        .route("/v1/chat/completions", post(chat::answer))
        .route("/metrics", get(metrics))
        .route("/ready", get(ready))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(service));
    serve(args.listen, routes)?;

    monitor.flush()?;
    println!("{}", monitor.snapshot());
    Ok(())
}

fn build_monitor(args: &Args) -> Result<Monitor> {
    let config = match &args.config {
        Some(path) => {
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => include_str!("../slo.toml").to_owned(),
    };
    let mut builder = Monitor::builder(Config::from_toml(&config)?);
    if let Some(path) = &args.records {
        builder = builder.log(RecordLog::open(path)?);
    }
    Ok(builder.build()?)
}

/// Serves until Ctrl-C, and then until the open requests have ended.
#[tokio::main]
async fn serve(address: SocketAddr, routes: Router) -> Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    // Without this, the kernel holds a small event back for some 40 ms.
    let listener = listener.tap_io(|socket| {
        if let Err(error) = socket.set_nodelay(true) {
            tracing::warn!(%error, "cannot set TCP_NODELAY");
        }
    });
    let interrupted = async {
        let _ = tokio::signal::ctrl_c().await;
    };
    axum::serve(listener, routes)
        .with_graceful_shutdown(interrupted)
        .await?;
    Ok(())
}
