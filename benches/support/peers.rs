//! The ways in which services measure a stream by hand, each with every advantage that we have.
//!
//! All record TTFT, every gap, the duration and the token total under a model label. Their handles
//! are made once, and they read the processor's counter, as `goodput` does.
#![allow(dead_code, reason = "each benchmark uses its own part")]

use std::thread;
use std::time::Duration;

use goodput::Monitor;
use metrics_0_25 as metrics;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

/// The peers get a short list of the usual kind, where `goodput` has its 64.
pub const BUCKETS: [f64; 13] = [
    0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5,
];

pub const HISTOGRAMS: [&str; 3] = ["ttft", "gap", "duration"];

/// The processor's counter. One multiplication makes seconds of its readings.
#[derive(Clone)]
pub struct RawClock {
    clock: quanta::Clock,
    pub seconds_a_tick: f64,
}

impl RawClock {
    pub fn new() -> Self {
        const SAMPLE: u64 = 1 << 40;
        let clock = quanta::Clock::new();
        let seconds_a_tick = clock.delta(0, SAMPLE).as_secs_f64() / SAMPLE as f64;
        Self {
            clock,
            seconds_a_tick,
        }
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.clock.raw()
    }

    #[inline]
    pub fn seconds(&self, from: u64, to: u64) -> f64 {
        seconds(from, to, self.seconds_a_tick)
    }
}

#[inline]
pub fn seconds(from: u64, to: u64, seconds_a_tick: f64) -> f64 {
    // A signed number converts in one instruction.
    to.wrapping_sub(from) as i64 as f64 * seconds_a_tick
}

/// One model's handles of the `metrics` facade.
pub struct CachedHandles {
    pub ttft: metrics::Histogram,
    pub gaps: metrics::Histogram,
    pub durations: metrics::Histogram,
    pub tokens: metrics::Counter,
}

impl CachedHandles {
    pub fn new(model: &'static str) -> Self {
        let [ttft, gaps, durations] =
            HISTOGRAMS.map(|name| metrics::histogram!(name, "model" => model));
        Self {
            ttft,
            gaps,
            durations,
            tokens: metrics::counter!("tokens", "model" => model),
        }
    }
}

/// Installs `metrics-exporter-prometheus` as a user would, with a monitor's buckets or the peers'.
pub fn stock_exporter(monitor: Option<&Monitor>, upkeep_every: Duration) -> PrometheusHandle {
    let mut builder = PrometheusBuilder::new().set_buckets(&BUCKETS).unwrap();
    for (name, edges) in monitor.into_iter().flat_map(Monitor::buckets) {
        let matcher = Matcher::Full(name.into());
        builder = builder.set_buckets_for_metric(matcher, edges).unwrap();
    }
    let handle = builder.install_recorder().unwrap();
    let upkeep = handle.clone();
    thread::spawn(move || {
        loop {
            thread::sleep(upkeep_every);
            upkeep.run_upkeep();
        }
    });
    handle
}
