//! The monitor: it opens requests, adds up their verdicts and watches those that are still open.

mod builder;
mod clash;
mod core;
mod engine;
mod latency;
mod ledger;
mod open;
mod shard;
mod upkeep;
mod window;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use builder::MonitorBuilder;
pub(crate) use engine::Engine;
pub(crate) use ledger::Entry;
pub(crate) use open::Slot;
pub(crate) use shard::{Ending, Shard};

pub(crate) use self::core::Core;
use crate::model::snapshot::{OpenRequest, Snapshot};
use crate::{Config, Error, Tracker};

/// Judges a service's requests against its SLOs, and exports the figures.
///
/// Make one and clone it freely. It needs no async runtime: one thread, which ends with the last
/// clone, counts hung requests and refreshes the gauges four times a second.
///
/// ```
/// use goodput::{Monitor, Outcome, Preset, Slo};
///
/// let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
/// monitor.start().finish(Outcome::Rejected);
///
/// let snapshot = monitor.snapshot();
/// assert_eq!(snapshot.classes["default"].main.miss, 1);
/// println!("{snapshot}");
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Clone)]
pub struct Monitor(Arc<Owner>);

/// What ends with the last clone. Open requests hold only the engine's parts, and settle as usual.
struct Owner {
    engine: Arc<Engine>,
    _upkeep: Option<upkeep::Thread>,
    _names: clash::Names,
}

impl Monitor {
    /// A monitor for a [`Config`], or for one [`Slo`](crate::Slo) as the class `default`.
    ///
    /// # Errors
    ///
    /// As [`MonitorBuilder::build`].
    pub fn new(config: impl Into<Config>) -> Result<Self, Error> {
        Self::builder(config).build()
    }

    /// A monitor for a configuration file's text.
    ///
    /// # Errors
    ///
    /// As [`Config::from_toml`] and [`MonitorBuilder::build`].
    #[cfg(feature = "toml")]
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        Self::new(Config::from_toml(text)?)
    }

    /// Starts a monitor that needs a callback, a log or another clock.
    pub fn builder(config: impl Into<Config>) -> MonitorBuilder {
        MonitorBuilder::new(config.into())
    }

    /// Opens a request of the default class. Call it when the request arrives, before it queues.
    pub fn start(&self) -> Tracker {
        Tracker::start(self.0.engine.local_shard(), Duration::ZERO)
    }

    /// Opens a request that arrived earlier. An `arrival` in the future means now.
    pub fn start_at(&self, arrival: Instant) -> Tracker {
        let engine = &self.0.engine;
        Tracker::start(engine.local_shard(), engine.core().clock.age_of(arrival))
    }

    /// Every figure as of now, the misses of open requests included.
    ///
    /// It visits each open request and merges histograms, so it is for a display or a decision
    /// made now and then, not for every request.
    pub fn snapshot(&self) -> Snapshot {
        self.0.engine.snapshot()
    }

    /// The requests that are open, the longest silent first.
    pub fn open_requests(&self) -> Vec<OpenRequest> {
        self.0.engine.open_requests()
    }

    /// Counts the misses of open requests and refreshes the gauges.
    ///
    /// The monitor's thread does this. With [`MonitorBuilder::manual_upkeep`], call it at least
    /// once a second.
    pub fn upkeep(&self) {
        self.0.engine.upkeep();
    }

    /// Waits, for up to five seconds, until the [record log](MonitorBuilder::log) has written every
    /// request settled so far. Dropping the last clone of the monitor does the same.
    ///
    /// # Errors
    ///
    /// If the time ran out. Records that could not be written at all are counted in
    /// [`Snapshot::log_dropped`] instead.
    #[cfg(feature = "log")]
    pub fn flush(&self) -> Result<(), Error> {
        self.0.engine.core().flush()
    }

    /// The classes and naming that the monitor was built with.
    pub fn config(&self) -> &Config {
        &self.0.engine.core().config
    }

    /// Each histogram's name and bucket edges, for an exporter of your own.
    ///
    /// Without them `metrics-exporter-prometheus` makes summaries, which replicas cannot add up.
    ///
    /// ```
    /// # let monitor = goodput::Monitor::new(goodput::Slo::preset(goodput::Preset::Chat).build()?)?;
    /// # #[cfg(feature = "prometheus")] {
    /// use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};
    ///
    /// let builder = monitor.buckets().try_fold(PrometheusBuilder::new(), |builder, (name, edges)| {
    ///     builder.set_buckets_for_metric(Matcher::Full(name.into()), edges)
    /// })?;
    /// # }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn buckets(&self) -> impl Iterator<Item = (&str, &[f64])> {
        self.0.engine.core().export.buckets()
    }

    #[cfg(feature = "prometheus")]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }
}

#[cfg(feature = "log")]
impl Drop for Owner {
    fn drop(&mut self) {
        if let Err(error) = self.engine.core().flush() {
            tracing::warn!(target: "goodput", %error, "the monitor was dropped with records unwritten");
        }
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor")
            .field("config", self.config())
            .finish_non_exhaustive()
    }
}
