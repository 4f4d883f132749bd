//! A service that has its SLO in code, and tells its exporter nothing about the monitor.
//!
//! It plays the same requests once a second, on a clock of its own. So their true percentiles are
//! known, however busy the machine is.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use axum::Router;
use axum::routing::get;
use axum_prometheus::PrometheusMetricLayer;
use clap::{Parser, ValueEnum};
use goodput::{Class, Config, Label, ManualClock, Monitor, Outcome, Slo, Usage};
use metrics_exporter_prometheus::PrometheusBuilder;

const ROUNDS: usize = 300;
const SERVICE_WIDE: [f64; 11] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
];

#[derive(Parser)]
enum Command {
    /// Prints the configuration
    Config,
    /// Plays the requests of a JSON file, and serves the metrics
    Serve {
        exporter: Exporter,
        address: SocketAddr,
        requests: PathBuf,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Exporter {
    Install,
    AxumPrometheus,
    ServiceWideBuckets,
    /// The monitor's own page, to compare with
    OwnBuckets,
}

#[derive(serde::Deserialize)]
struct Request {
    input_tokens: u64,
    queue_us: u64,
    /// When each token comes, from the request's arrival.
    tokens_us: Vec<u64>,
}

fn config() -> Result<Config, goodput::Error> {
    let ms = Duration::from_millis;
    let slo = Slo::builder().ttft(ms(1000)).tpot(ms(40)).build()?;
    Config::builder()
        .class("chat", Class::new(slo).stage("queue", ms(200)))
        .label("backend", Label::new().histograms())
        .build()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Command::Serve {
        exporter,
        address,
        requests,
    } = Command::parse()
    else {
        print!("{}", config()?.to_toml());
        return Ok(());
    };
    let requests: Vec<Request> = serde_json::from_slice(&fs::read(requests)?)?;
    let clock = ManualClock::new();
    let monitor = Monitor::builder(config()?).clock(clock.clone()).build()?;
    export(exporter, address, &monitor).await?;
    let traffic = move || {
        for _ in 0..ROUNDS {
            play(&requests, &monitor, &clock);
            // On the system's clock, the monitor's own thread does this.
            monitor.upkeep();
            thread::sleep(Duration::from_secs(1));
        }
    };
    Ok(tokio::task::spawn_blocking(traffic).await?)
}

async fn export(exporter: Exporter, address: SocketAddr, monitor: &Monitor) -> anyhow::Result<()> {
    let page = match exporter {
        Exporter::Install => {
            let builder = exporter_0_18::PrometheusBuilder::new();
            return Ok(builder.with_http_listener(address).install()?);
        }
        Exporter::AxumPrometheus => {
            let (layer, handle) = PrometheusMetricLayer::pair();
            get(async move || handle.render()).layer(layer)
        }
        Exporter::ServiceWideBuckets => {
            let builder = PrometheusBuilder::new().set_buckets(&SERVICE_WIDE)?;
            let handle = builder.install_recorder()?;
            get(async move || handle.render())
        }
        Exporter::OwnBuckets => {
            let monitor = monitor.clone();
            get(async move || monitor.collect().to_string())
        }
    };
    let listener = tokio::net::TcpListener::bind(address).await?;
    tokio::spawn(axum::serve(listener, Router::new().route("/metrics", page)).into_future());
    Ok(())
}

/// Starts all the requests at once, and then makes one call that generates nothing.
fn play(requests: &[Request], monitor: &Monitor, clock: &ManualClock) {
    let (mut trackers, mut tokens) = (Vec::new(), Vec::new());
    for (index, request) in requests.iter().enumerate() {
        let tracker = monitor.start();
        let handle = tracker.handle();
        handle.set_model("small").set_label("backend", "a");
        handle.set_usage(Usage::new().input(request.input_tokens));
        handle.add_stage("queue", Duration::from_micros(request.queue_us));
        trackers.push(Some(tracker));
        tokens.extend(request.tokens_us.iter().map(|&at| (at, index)));
    }
    tokens.sort_unstable();
    let mut now = 0;
    for (at, index) in tokens {
        clock.advance(Duration::from_micros(at - now));
        now = at;
        let tracker = &mut trackers[index];
        tracker.iter_mut().for_each(|tracker| tracker.tokens(1));
        if let Some(whole) = tracker.take_if(|_| requests[index].tokens_us.last() == Some(&at)) {
            whole.finish(Outcome::Completed);
        }
    }
    let embedding = monitor.start();
    embedding.handle().set_generates_nothing(None);
    embedding.finish(Outcome::Completed);
}
