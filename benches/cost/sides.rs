//! Each way of measuring a request. All record TTFT, every gap, the duration and the token total,
//! labelled with a model. Tokens come with no pause, which is the best case for a bucket search
//! that starts at the lowest edge, as the alternatives' do.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use goodput::{Monitor, Outcome, Preset, Slo, Tracker};
use metrics_0_25 as metrics;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};
use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, TextEncoder};

const MODEL: &str = "smollm2";

/// The alternatives get a short list of the usual kind, where `goodput` has its 64.
const BUCKETS: [f64; 13] = [
    0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    RawClock,
    TokenPath,
    Install,
    Labelled,
    WithReader,
    StockExporter,
    LocalPrometheus,
    CachedPrometheus,
    CachedMetrics,
    OpenTelemetry,
    MetricsMacro,
}

pub struct Workload {
    pub batch: Box<dyn Fn() -> Batch + Sync>,
    pub scrape: Box<dyn Fn()>,
}

pub struct Batch {
    pub tokens: u64,
    /// CPU time that the side does not mean to measure.
    pub untimed: Duration,
}

impl Side {
    pub const ALL: [Self; 11] = [
        Self::RawClock,
        Self::TokenPath,
        Self::Install,
        Self::Labelled,
        Self::WithReader,
        Self::StockExporter,
        Self::LocalPrometheus,
        Self::CachedPrometheus,
        Self::CachedMetrics,
        Self::OpenTelemetry,
        Self::MetricsMacro,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::RawClock => "one raw clock read",
            Self::TokenPath => "goodput, the token path alone",
            Self::Install => "goodput, all in, prometheus::install",
            Self::Labelled => "the same, with two labels",
            Self::WithReader => "the same, with no label and `reader_wait`",
            Self::StockExporter => "goodput, all in, the user's stock exporter",
            Self::LocalPrometheus => "a request-local prometheus histogram, flushed every 64",
            Self::CachedPrometheus => "a cached prometheus histogram",
            Self::CachedMetrics => "a cached metrics handle",
            Self::OpenTelemetry => "the OpenTelemetry SDK",
            Self::MetricsMacro => "metrics::histogram! with labels on every token",
        }
    }

    pub fn set_up(self, tokens: u64) -> Workload {
        match self {
            Self::RawClock => raw_clock(),
            Self::TokenPath => token_path(tokens),
            Self::Install => installed(monitor(), tokens),
            Self::Labelled => {
                let config = "label = { tenant = {}, backend = {} }\nclass.c.preset = 'chat'";
                installed(Monitor::from_toml(config).unwrap(), tokens)
            }
            Self::WithReader => {
                let config = "class.c = { preset = 'chat', reader_wait = '1s' }";
                installed(Monitor::from_toml(config).unwrap(), tokens)
            }
            Self::StockExporter => {
                let monitor = monitor();
                let buckets = |builder: PrometheusBuilder, (name, edges): (&str, &[f64])| {
                    builder.set_buckets_for_metric(Matcher::Full(name.into()), edges)
                };
                let builder = monitor
                    .buckets()
                    .try_fold(PrometheusBuilder::new(), buckets);
                with_goodput(monitor, tokens, stock_exporter(builder.unwrap()))
            }
            Self::LocalPrometheus => with_prometheus(tokens, true),
            Self::CachedPrometheus => with_prometheus(tokens, false),
            Self::CachedMetrics => with_metrics(tokens, true),
            Self::MetricsMacro => with_metrics(tokens, false),
            Self::OpenTelemetry => with_opentelemetry(tokens),
        }
    }
}

/// Runs requests of `tokens` each, enough at a time that the harness's own clock does not count.
fn requests<T>(
    tokens: u64,
    request: impl Fn() + Sync + 'static,
    scrape: impl Fn() -> T + 'static,
) -> Workload {
    let count = 2_000_u64.div_ceil(tokens);
    Workload {
        batch: Box::new(move || {
            (0..count).for_each(|_| request());
            Batch {
                tokens: count * tokens,
                untimed: Duration::ZERO,
            }
        }),
        scrape: Box::new(move || drop(black_box(scrape()))),
    }
}

fn raw_clock() -> Workload {
    let clock = quanta::Clock::new();
    let read = move || (0..2_000).for_each(|_| _ = black_box(clock.raw()));
    requests(2_000, read, || ())
}

fn monitor() -> Monitor {
    Monitor::new(Slo::preset(Preset::Chat).build().unwrap()).unwrap()
}

fn push(tracker: &mut Tracker, tokens: u64) {
    for _ in 0..tokens {
        // As in a real loop, the tracker is in memory between tokens, not in registers.
        black_box(&mut *tracker).tokens(1);
    }
}

/// Only the calls to `tokens`, with the growth of their buffer.
fn token_path(tokens: u64) -> Workload {
    let monitor = monitor();
    let count = 100_000_u64.div_ceil(tokens).min(1_000);
    let batch = move || {
        let start = ThreadTime::now();
        let mut trackers: Vec<_> = (0..count).map(|_| monitor.start()).collect();
        let pushing = ThreadTime::now();
        trackers
            .iter_mut()
            .for_each(|tracker| push(tracker, tokens));
        let pushed = pushing.elapsed();
        drop(trackers);
        Batch {
            tokens: count * tokens,
            untimed: start.elapsed() - pushed,
        }
    };
    Workload {
        batch: Box::new(batch),
        scrape: Box::new(|| ()),
    }
}

fn installed(monitor: Monitor, tokens: u64) -> Workload {
    let exporter = goodput::prometheus::install(&monitor).unwrap();
    with_goodput(monitor, tokens, move || exporter.render())
}

fn with_goodput(monitor: Monitor, tokens: u64, scrape: impl Fn() -> String + 'static) -> Workload {
    let has_labels = monitor.config().labels().next().is_some();
    let request = move || {
        let mut tracker = monitor.start();
        tracker.handle().set_model(MODEL);
        if has_labels {
            tracker
                .handle()
                .set_label("tenant", "blue")
                .set_label("backend", "gpu-1");
        }
        push(&mut tracker, tokens);
        black_box(tracker.finish(Outcome::Completed));
    };
    requests(tokens, request, scrape)
}

/// The hand-written loop that every alternative shares. It gives the request's duration.
fn by_hand(tokens: u64, first: impl FnOnce(f64), mut gap: impl FnMut(u64, f64)) -> f64 {
    let start = Instant::now();
    let mut last = Instant::now();
    first((last - start).as_secs_f64());
    for token in 1..tokens {
        let now = Instant::now();
        gap(token, (now - last).as_secs_f64());
        last = now;
    }
    start.elapsed().as_secs_f64()
}

fn with_prometheus(tokens: u64, local: bool) -> Workload {
    let registry = Registry::new();
    let [ttft, gaps, durations] = ["ttft", "gap", "duration"].map(|name| {
        let options = HistogramOpts::new(name, name).buckets(BUCKETS.to_vec());
        let family = HistogramVec::new(options, &["model"]).unwrap();
        registry.register(Box::new(family.clone())).unwrap();
        family.with_label_values(&[MODEL])
    });
    let total = IntCounterVec::new(Opts::new("tokens", "tokens"), &["model"]).unwrap();
    registry.register(Box::new(total.clone())).unwrap();
    let total = total.with_label_values(&[MODEL]);

    let request = move || {
        let first = |seconds| ttft.observe(seconds);
        let duration = if local {
            let gaps = gaps.local();
            by_hand(tokens, first, |token, seconds| {
                gaps.observe(seconds);
                if token.is_multiple_of(64) {
                    gaps.flush();
                }
            })
        } else {
            by_hand(tokens, first, |_, seconds| gaps.observe(seconds))
        };
        durations.observe(duration);
        total.inc_by(tokens);
    };
    requests(tokens, request, move || {
        TextEncoder::new().encode_to_string(&registry.gather())
    })
}

/// Installs the exporter with its upkeep, which runs often because samples come very fast here.
fn stock_exporter(builder: PrometheusBuilder) -> impl Fn() -> String {
    let handle = builder.install_recorder().unwrap();
    let upkeep = handle.clone();
    thread::spawn(move || {
        loop {
            thread::sleep(Duration::from_millis(20));
            upkeep.run_upkeep();
        }
    });
    move || handle.render()
}

fn with_metrics(tokens: u64, cached: bool) -> Workload {
    let scrape = stock_exporter(PrometheusBuilder::new().set_buckets(&BUCKETS).unwrap());
    let [ttft, gaps, durations] =
        ["ttft", "gap", "duration"].map(|name| metrics::histogram!(name, "model" => MODEL));
    let total = metrics::counter!("tokens", "model" => MODEL);
    let model = MODEL.to_owned();

    let request = move || {
        let first = |seconds| ttft.record(seconds);
        let duration = if cached {
            by_hand(tokens, first, |_, seconds| gaps.record(seconds))
        } else {
            by_hand(tokens, first, |_, seconds| {
                metrics::histogram!("gap", "model" => model.clone()).record(seconds);
            })
        };
        durations.record(duration);
        total.increment(tokens);
    };
    requests(tokens, request, scrape)
}

fn with_opentelemetry(tokens: u64) -> Workload {
    let exporter = InMemoryMetricExporter::default();
    let provider = SdkMeterProvider::builder()
        .with_periodic_exporter(exporter)
        .build();
    let meter = provider.meter("bench");
    let [ttft, gaps, durations] = ["ttft", "gap", "duration"].map(|name| {
        meter
            .f64_histogram(name)
            .with_boundaries(BUCKETS.to_vec())
            .build()
    });
    let total = meter.u64_counter("tokens").build();
    let labels = [KeyValue::new("model", MODEL)];

    let request = move || {
        let first = |seconds| ttft.record(seconds, &labels);
        let duration = by_hand(tokens, first, |_, seconds| gaps.record(seconds, &labels));
        durations.record(duration, &labels);
        total.add(tokens, &labels);
    };
    requests(tokens, request, move || provider.force_flush())
}
