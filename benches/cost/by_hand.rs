//! The sides on which hand-written code measures the requests.

use std::hint::black_box;
use std::time::Instant;

use metrics_0_25 as metrics;
use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec};
use prometheus::{Opts, Registry, TextEncoder};

use crate::gaps::Gaps;
use crate::peers::{BUCKETS, CachedHandles, HISTOGRAMS, RawClock, seconds, stock_exporter};
use crate::workload::{BATCH, EXPORTER_UPKEEP, MODEL, Shape, Workload};

pub fn clock_alone(_: Shape) -> Workload {
    let clock = RawClock::new();
    let read = move || (0..2_000).for_each(|_| _ = black_box(clock.now()));
    Workload::new(2_000, read, || ())
}

/// The fastest way that we know: a request's gaps reach the shared histogram once, at its end.
pub fn local_prometheus(shape: Shape) -> Workload {
    with_local_histogram(on_counter(shape))
}

/// The same, on the clock that most code reads.
pub fn local_prometheus_on_instant(shape: Shape) -> Workload {
    let origin = Instant::now();
    let nanos = move || origin.elapsed().as_nanos() as u64;
    with_local_histogram(Stream::new(shape, 1e-9, nanos))
}

pub fn local_prometheus_batched(shape: Shape) -> Workload {
    let (handles, scrape) = Prometheus::new();
    let (clock, gaps) = (RawClock::new(), Gaps::log_normal(shape.tokens));
    let serve = move || {
        let open = |_| (clock.now(), None, handles.gaps.local());
        let mut batch = Vec::from_iter((0..BATCH).map(open));
        for delay in gaps.delays() {
            let now = clock.now() + delay * u64::from(shape.has_real_gaps);
            for (start, last, gaps) in black_box(&mut batch) {
                match last.replace(now) {
                    Some(last) => gaps.observe(clock.seconds(last, now)),
                    None => handles.ttft.observe(clock.seconds(*start, now)),
                }
            }
        }
        for (start, last, _flushed) in batch {
            handles.end(clock.seconds(start, last.unwrap_or(start)), shape);
        }
    };
    Workload::new(BATCH * shape.tokens, serve, scrape)
}

pub fn cached_prometheus(shape: Shape) -> Workload {
    let ((handles, scrape), stream) = (Prometheus::new(), on_counter(shape));
    let serve = move || {
        let duration = stream.time(
            |ttft| handles.ttft.observe(ttft),
            |gap| handles.gaps.observe(gap),
        );
        handles.end(duration, shape);
    };
    Workload::new(shape.tokens, serve, scrape)
}

pub fn cached_metrics(shape: Shape) -> Workload {
    with_metrics(shape, |handles, gap| handles.gaps.record(gap))
}

pub fn metrics_macro(shape: Shape) -> Workload {
    let model = MODEL.to_owned();
    with_metrics(shape, move |_, gap| {
        metrics::histogram!("gap", "model" => model.clone()).record(gap);
    })
}

pub fn opentelemetry(shape: Shape) -> Workload {
    let provider = SdkMeterProvider::builder()
        .with_periodic_exporter(InMemoryMetricExporter::default())
        .build();
    let meter = provider.meter("bench");
    let [ttft, gaps, durations] = HISTOGRAMS.map(|name| {
        let histogram = meter.f64_histogram(name);
        histogram.with_boundaries(BUCKETS.to_vec()).build()
    });
    let total = meter.u64_counter("tokens").build();
    let (labels, stream) = ([KeyValue::new("model", MODEL)], on_counter(shape));
    let serve = move || {
        let duration = stream.time(
            |time| ttft.record(time, &labels),
            |gap| gaps.record(gap, &labels),
        );
        durations.record(duration, &labels);
        total.add(shape.tokens as u64, &labels);
    };
    Workload::new(shape.tokens, serve, move || provider.force_flush())
}

fn with_local_histogram(stream: Stream<impl Fn() -> u64 + Sync + 'static>) -> Workload {
    let ((handles, scrape), shape) = (Prometheus::new(), stream.shape);
    let serve = move || {
        let gaps = handles.gaps.local();
        let duration = stream.time(|ttft| handles.ttft.observe(ttft), |gap| gaps.observe(gap));
        handles.end(duration, shape);
    };
    Workload::new(shape.tokens, serve, scrape)
}

fn with_metrics(
    shape: Shape,
    record_gap: impl Fn(&CachedHandles, f64) + Sync + 'static,
) -> Workload {
    let exporter = stock_exporter(None, EXPORTER_UPKEEP);
    let (handles, stream) = (CachedHandles::new(MODEL), on_counter(shape));
    let serve = move || {
        let duration = stream.time(
            |ttft| handles.ttft.record(ttft),
            |gap| record_gap(&handles, gap),
        );
        handles.durations.record(duration);
        handles.tokens.increment(shape.tokens as u64);
    };
    Workload::new(shape.tokens, serve, move || exporter.render())
}

fn on_counter(shape: Shape) -> Stream<impl Fn() -> u64 + Sync> {
    let clock = RawClock::new();
    Stream::new(shape, clock.seconds_a_tick, move || clock.now())
}

/// The loop that the sides share.
struct Stream<C> {
    shape: Shape,
    gaps: Gaps,
    seconds_a_tick: f64,
    now: C,
}

impl<C: Fn() -> u64> Stream<C> {
    fn new(shape: Shape, seconds_a_tick: f64, now: C) -> Self {
        Self {
            shape,
            gaps: Gaps::in_ticks_of(seconds_a_tick, shape.tokens),
            seconds_a_tick,
            now,
        }
    }

    /// Gives the request's duration. All times are in seconds.
    #[inline]
    fn time(&self, first: impl FnOnce(f64), gap: impl FnMut(f64)) -> f64 {
        let (now, start) = (&self.now, (self.now)());
        let last = if self.shape.has_real_gaps {
            self.walk(
                start,
                self.gaps.delays().map(|delay| now() + delay),
                first,
                gap,
            )
        } else {
            self.walk(start, (0..self.shape.tokens).map(|_| now()), first, gap)
        };
        self.seconds(start, last.max(now()))
    }

    #[inline]
    fn seconds(&self, from: u64, to: u64) -> f64 {
        seconds(from, to, self.seconds_a_tick)
    }

    #[inline]
    fn walk(
        &self,
        start: u64,
        mut tokens: impl Iterator<Item = u64>,
        first: impl FnOnce(f64),
        mut gap: impl FnMut(f64),
    ) -> u64 {
        let mut last = tokens.next().unwrap();
        first(self.seconds(start, last));
        for now in tokens {
            gap(self.seconds(last, now));
            last = now;
        }
        last
    }
}

/// One model's handles of the `prometheus` crate.
struct Prometheus {
    ttft: Histogram,
    gaps: Histogram,
    durations: Histogram,
    tokens: IntCounter,
}

impl Prometheus {
    /// With what scrapes them.
    fn new() -> (Self, impl Fn() -> String) {
        let registry = Registry::new();
        let [ttft, gaps, durations] = HISTOGRAMS.map(|name| {
            let options = HistogramOpts::new(name, name).buckets(BUCKETS.to_vec());
            let family = HistogramVec::new(options, &["model"]).unwrap();
            registry.register(Box::new(family.clone())).unwrap();
            family.with_label_values(&[MODEL])
        });
        let tokens = IntCounterVec::new(Opts::new("tokens", "tokens"), &["model"]).unwrap();
        registry.register(Box::new(tokens.clone())).unwrap();
        let handles = Self {
            ttft,
            gaps,
            durations,
            tokens: tokens.with_label_values(&[MODEL]),
        };
        let scrape = move || {
            TextEncoder::new()
                .encode_to_string(&registry.gather())
                .unwrap()
        };
        (handles, scrape)
    }

    fn end(&self, duration: f64, shape: Shape) {
        self.durations.observe(duration);
        self.tokens.inc_by(shape.tokens as u64);
    }
}
