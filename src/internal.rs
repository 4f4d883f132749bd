//! What the command and `goodput-tail` share with the library, so that neither keeps a copy.
//!
//! This is not part of the API. It can change in any release, so both name our exact version.

use std::sync::Arc;
use std::time::Duration;

pub use crate::live::request::Progress;
pub use crate::model::objective::{ObjectiveSet, PerTime};
pub use crate::series::{Counter, Gauge};
pub use crate::support::parse::{parse_share, parse_time};
pub use crate::support::rank::nearest_rank;
pub use crate::support::text::bounded;
#[cfg(feature = "http")]
use crate::wire::Reader;
use crate::{Config, Moment, Monitor, Objective, Record, RequestHandle, Slo, SloBuilder};

/// A record's time as a histogram takes it.
pub fn sample(record: &Record, objective: Objective) -> Option<Duration> {
    record.sample(objective)
}

/// Sets the time of any timed objective.
pub fn set_time(record: &mut Record, objective: Objective, time: Option<Duration>) {
    record.set_time(objective, time);
}

/// Sets the limit of any timed objective.
pub fn set_limit(slo: SloBuilder, objective: Objective, limit: Duration) -> SloBuilder {
    slo.limit(objective, limit)
}

/// The limit that applies to one request, where a limit may grow with it.
pub fn limit_for(slo: &Slo, objective: Objective, record: &Record) -> Option<Duration> {
    (slo.limit_micros_for(objective, record)).map(Duration::from_micros)
}

/// Whether the histogram of this name is exported.
pub fn has_histogram(config: &Config, name: &str) -> bool {
    config.has_histogram(name)
}

/// Whether the service's own label of this name is on the histograms.
pub fn is_on_histograms(config: &Config, name: &str) -> bool {
    (config.labels()).any(|(known, label)| known == name && label.has_histograms())
}

/// Has a reader that has read nothing yet take a service's own finish words first.
#[cfg(feature = "http")]
pub fn set_vocabulary(reader: &mut Reader, vocabulary: &crate::Vocabulary) {
    reader.set_vocabulary(vocabulary);
}

/// How many chunks of reasoning came before the answer, once the answer has begun.
#[cfg(feature = "http")]
pub fn reasoning_chunks(reader: &Reader) -> Option<u64> {
    reader.reasoning_chunks()
}

/// A gauge in the monitor's store, by its name after the prefix. Asking again gives the same one.
pub fn gauge(monitor: &Monitor, name: &str, help: &'static str, labels: &[(&str, &str)]) -> Gauge {
    monitor.shared().store.gauge(name, help, labels)
}

/// The same, for a counter.
pub fn counter(
    monitor: &Monitor,
    name: &str,
    help: &'static str,
    labels: &[(&str, &str)],
) -> Counter {
    monitor.shared().store.counter(name, help, labels)
}

/// Gives the config in force, without keeping the monitor's thread and log alive as a clone would.
pub fn config_source(monitor: &Monitor) -> impl Fn() -> Option<Arc<Config>> + Send + Sync + use<> {
    monitor.config_source()
}

/// How long the monitor has lived, by its own clock.
pub fn uptime(monitor: &Monitor) -> Duration {
    monitor.uptime()
}

/// The config that judges a request, which is the one in force when it began.
pub fn config_of(request: &RequestHandle) -> &Config {
    request.config()
}

/// A moment this many raw ticks later, so that a benchmark can have real gaps without waiting.
#[inline]
pub fn delayed(mut moment: Moment, ticks: u64) -> Moment {
    moment.tick.0 += ticks;
    moment
}

/// How far a request has come.
pub fn progress(request: &RequestHandle) -> Progress {
    request.progress()
}

/// Has a request's tracker ignore every later chunk.
pub fn end_output(request: &RequestHandle) {
    request.end_output();
}
