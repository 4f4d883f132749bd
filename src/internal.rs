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
use crate::{Config, Monitor, Objective, Record, RequestHandle, SloBuilder};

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

/// How far a request has come.
pub fn progress(request: &RequestHandle) -> Progress {
    request.progress()
}

/// Has a request's tracker ignore every later chunk.
pub fn end_output(request: &RequestHandle) {
    request.end_output();
}
