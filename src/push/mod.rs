//! Metrics libraries that take only samples, and so must be given each count as it is made.
//!
//! Everything here may run the user's recorder, so no caller holds a lock.

#[cfg(any(
    feature = "metrics-0_23",
    feature = "metrics-0_24",
    feature = "metrics-0_25"
))]
pub(crate) mod facade;
#[cfg(feature = "opentelemetry-0_33")]
pub(crate) mod opentelemetry;

use std::sync::atomic::{AtomicBool, Ordering};

/// Set by `prometheus::install`, whose page pulls from the monitors. Pushing to its recorders as
/// well would count everything twice.
pub(crate) static IS_PULLED: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_pulled() -> bool {
    IS_PULLED.load(Ordering::SeqCst)
}

/// A metric's full name, and its help.
pub(crate) type Title<'a> = (&'a str, &'a str);
/// A series' label names and values.
pub(crate) type Labels<'a> = [(&'a str, &'a str)];

pub(crate) type CounterHandle = Box<dyn Fn(u64) + Send>;
pub(crate) type HistogramHandle = Box<dyn Fn(f64) + Send>;

/// One such library.
pub(crate) trait Sink: Send + Sync {
    /// Tells apart the recorders that it may have over time. `None` while it has none.
    fn recorder(&self) -> Option<usize>;

    fn counter(&self, title: Title<'_>, labels: &Labels<'_>) -> CounterHandle;

    fn histogram(&self, title: Title<'_>, labels: &Labels<'_>, edges: &[f64]) -> HistogramHandle;

    fn set_gauge(&self, title: Title<'_>, labels: &Labels<'_>, level: f64);
}

/// A sink for each version of `metrics` that is enabled.
pub(crate) fn facades() -> Vec<Box<dyn Sink>> {
    vec![
        #[cfg(feature = "metrics-0_23")]
        Box::new(facade::v0_23::Facade),
        #[cfg(feature = "metrics-0_24")]
        Box::new(facade::v0_24::Facade),
        #[cfg(feature = "metrics-0_25")]
        Box::new(facade::v0_25::Facade),
    ]
}

#[allow(dead_code, reason = "only sinks ask, and each is a feature")]
fn is_in_seconds(name: &str) -> bool {
    name.ends_with("_seconds") || name.starts_with("gen_ai.server.")
}
