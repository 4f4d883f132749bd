//! The monitor: it opens requests, adds up their verdicts and watches those that are still open.

mod builder;
mod core;
#[cfg(feature = "prometheus")]
pub(crate) mod registry;
mod submit;
mod upkeep;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use builder::MonitorBuilder;

pub(crate) use self::core::Core;
use crate::collect::Metrics;
use crate::live::plan::{Shared, Warning};
#[cfg(feature = "log")]
use crate::log::RecordLog;
use crate::model::snapshot::{OpenRequest, Snapshot};
use crate::series::{Counter, Gauge, Recent};
use crate::support::text;
use crate::support::text::bounded;
use crate::{Config, Error, Moment, Progress, Record, Settled, Tracker};

/// Judges a service's requests against its SLOs, and exports the figures.
///
/// Make one and clone it freely. It needs no async runtime: one thread, which ends with the last
/// clone and the last open request, counts hung requests four times a second, and refreshes the
/// gauges once a second.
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
///
#[doc = include_str!("../spans.md")]
#[derive(Clone)]
pub struct Monitor {
    life: Arc<Lifetime>,
    /// The class in which this clone starts requests, if that is not the default one.
    class: Option<Arc<str>>,
}

/// What ends with the last clone. Open requests do not hold it, and settle as usual.
struct Lifetime {
    core: Arc<Core>,
    _upkeep: Option<upkeep::Thread>,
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

    /// A clone that starts its requests in this class, and not in the default one. Make it once,
    /// when the service starts.
    ///
    /// # Errors
    ///
    /// If the config has no such class.
    pub fn in_class(&self, name: &str) -> Result<Self, Error> {
        let config = self.config();
        if config.class(name).is_none() {
            let known: Vec<_> = config.classes().map(|(name, _)| name).collect();
            return Err(text::unknown("a class", name, &known));
        }
        Ok(Self {
            class: Some(name.into()),
            ..self.clone()
        })
    }

    /// Opens a request. Call it when the request arrives, before it queues.
    pub fn start(&self) -> Tracker {
        self.start_aged(Duration::ZERO)
    }

    /// Opens a request that arrived earlier. An `arrival` in the future means now.
    ///
    /// A span cannot begin in the past, so the request's `tracing` span is too short.
    pub fn start_at(&self, arrival: Instant) -> Tracker {
        self.start_aged(self.shared().clock.age_of(arrival))
    }

    /// Reads the clock once, for a step of an engine that gives many requests a token.
    ///
    /// Reading the clock is about half of what a token costs. Call this when the step has ended,
    /// and pass the result to [`Tracker::tokens_at`] for each request in the batch.
    ///
    /// ```
    /// use goodput::{Monitor, Outcome, Preset, Slo};
    ///
    /// let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
    /// let mut batch = [monitor.start(), monitor.start()];
    /// for _step in 0..3 {
    ///     // The forward pass goes here.
    ///     let now = monitor.now();
    ///     for tracker in &mut batch {
    ///         tracker.tokens_at(now, 1);
    ///     }
    /// }
    /// for tracker in batch {
    ///     assert_eq!(tracker.finish(Outcome::Completed).record().output_tokens, Some(3));
    /// }
    /// # Ok::<(), goodput::Error>(())
    /// ```
    #[inline]
    pub fn now(&self) -> Moment {
        self.shared().clock.moment()
    }

    /// Every figure as of now, the misses of open requests included.
    ///
    /// It visits each open request and merges histograms, so it is for a display or a decision
    /// made now and then, not for every request.
    pub fn snapshot(&self) -> Snapshot {
        self.life.core.snapshot()
    }

    /// Every counter, gauge and histogram as of now, as plain data that prints as a Prometheus page.
    pub fn collect(&self) -> Metrics {
        self.core().collect()
    }

    /// The recent figures of a class, which are cheap enough to read on every request. It is `None`
    /// if there is no such class.
    pub fn recent(&self, class: &str) -> Option<Recent> {
        self.recent_of(class, None)
    }

    /// The recent figures of the requests of a class that have this value of a label. It is `None`
    /// if there is no such class, or if the label has no [windows](crate::Label::windows).
    pub fn recent_by(&self, class: &str, label: &str, value: &str) -> Option<Recent> {
        self.recent_of(class, Some((label, value)))
    }

    /// Whether output is coming, as of the last upkeep. It is cheap, so a readiness route can ask
    /// on every call.
    ///
    /// A monitor that is stalled or failing stays so until there is output. But a service that is
    /// out of rotation gets no requests. So 15 s after the last sign of trouble it is idle again,
    /// and the first request that it then gets decides.
    ///
    /// ```
    /// # let monitor = goodput::Monitor::new(goodput::Slo::preset(goodput::Preset::Chat).build()?)?;
    /// let status = if monitor.progress().is_ready() { 200 } else { 503 };
    /// assert_eq!(status, 200);
    /// # Ok::<(), goodput::Error>(())
    /// ```
    pub fn progress(&self) -> Progress {
        self.shared().watches.of_monitor()
    }

    /// The [progress](Self::progress) of the requests that have this value of a label, such as one
    /// backend of a gateway. It is `None` if the label has no [windows](crate::Label::windows), or
    /// if over 4,096 other values of it are in use.
    pub fn progress_by(&self, label: &str, value: &str) -> Option<Progress> {
        self.shared().watches.of_value(label, bounded(value))
    }

    /// The requests that are open, the longest silent first.
    pub fn open_requests(&self) -> Vec<OpenRequest> {
        self.life.core.open.list(&self.shared().clock)
    }

    /// Counts the misses of open requests and refreshes the gauges.
    ///
    /// The monitor's thread does this. With [`MonitorBuilder::manual_upkeep`], call it at least
    /// once a second.
    pub fn upkeep(&self) {
        self.life.core.upkeep(true);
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
        let log = self.shared().listeners.log.as_ref();
        log.map_or(Ok(()), RecordLog::flush)
    }

    /// The config in force, which a [reload](Self::reload) replaces.
    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.life.core.plan().config)
    }

    /// The same as [`config`](Self::config).
    pub fn current_config(&self) -> Arc<Config> {
        self.config()
    }

    /// Puts another config in force. A request is judged by the config that it began with.
    ///
    /// Limits, targets, tiers, stage budgets, classes and the lists of models and label values can
    /// change. Counters carry on, and so does each window that stays. A new limit is judged exactly
    /// at once, but becomes a bucket edge only at a restart.
    ///
    /// No model or label value loses its series, so if each reload lists new names, the page grows until
    /// a restart. A `metrics` recorder cannot remove the gauges of a removed class or tier. Amounts
    /// become 0, and the others NaN.
    ///
    /// # Errors
    ///
    /// If it changes the prefix, the labels' names, their `histograms` or `windows`, or the key
    /// `histograms`, or if reloads have brought too many new names of classes, tiers or stages. The old
    /// config then stays in force, unchanged.
    pub fn reload(&self, config: impl Into<Config>) -> Result<(), Error> {
        self.life.core.reload(config.into())
    }

    /// Settles every open request and writes out the log. Call it last before the process exits.
    ///
    /// A request is [`CutOff`](crate::Outcome::CutOff), unless its answer was whole or an outcome
    /// had been set. Its stream is left alone, and nothing that its tracker does later is counted.
    ///
    /// The gaps that a tracker holds cannot be read. So most are missing from the histogram, and the
    /// record has no `tpot`, `p99_gap` or `reader_wait`. A whole answer is unjudged if its class limits
    /// one of those.
    ///
    /// # Errors
    ///
    /// If the log has not been written within five seconds.
    pub fn shutdown(&self) -> Result<(), Error> {
        self.life.core.open.shut_down(|| {
            // More may be open than the log's queue holds, and here there is time to wait.
            #[cfg(feature = "log")]
            self.shared()
                .listeners
                .log
                .iter()
                .for_each(RecordLog::wait_for_room);
        });
        #[cfg(feature = "log")]
        let flushed = self.flush();
        #[cfg(not(feature = "log"))]
        let flushed = Ok(());
        self.upkeep();
        flushed
    }

    /// Judges, counts and logs a request that was timed elsewhere, by the config in force.
    ///
    /// A span cannot begin in the past, so the request has only its `tracing` event.
    ///
    /// # Errors
    ///
    /// If the record completed and has no time at all, though its class limits one. The record is
    /// then not counted.
    pub fn submit(&self, mut record: Record) -> Result<Settled, Error> {
        record.class = record.class.or_else(|| self.class.clone());
        self.life.core.plan().submit(record)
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
        self.shared().store.buckets()
    }

    /// How long the monitor has lived, by its own clock.
    pub fn uptime(&self) -> Duration {
        Duration::from_micros(self.shared().age_now())
    }

    /// A gauge of your own, which every export of the monitor then has. The monitor's prefix is
    /// put before `name`. Gauges with the same name and labels are exported as one, as
    /// [`Metrics::merge`] would combine them. Choose no name of [`metric`](crate::metric)'s, or it
    /// would take that metric's place.
    pub fn gauge(&self, name: &str, help: &'static str, labels: &[(&str, &str)]) -> Gauge {
        self.shared().store.gauge(name, help, labels)
    }

    /// As [`gauge`](Self::gauge), for a counter.
    pub fn counter(&self, name: &str, help: &'static str, labels: &[(&str, &str)]) -> Counter {
        self.shared().store.counter(name, help, labels)
    }

    fn start_aged(&self, age: Duration) -> Tracker {
        let plan = self.life.core.plan();
        let class = self.class.as_deref().and_then(|name| plan.class_id(name));
        Tracker::start(plan, class.unwrap_or_default(), &self.life.core.open, age)
    }

    fn recent_of(&self, class: &str, value: Option<(&str, &str)>) -> Option<Recent> {
        let plan = self.life.core.plan();
        let class = plan.class(plan.config.id_of(class)?);
        class.recent(value, self.shared().age_now())
    }

    /// For a destination that pulls, which makes a recorder needless.
    pub(crate) fn core(&self) -> &Arc<Core> {
        self.shared().silence(Warning::NoRecorder);
        &self.life.core
    }

    #[inline]
    fn shared(&self) -> &Shared {
        &self.life.core.shared
    }
}

#[cfg(feature = "log")]
impl Drop for Lifetime {
    fn drop(&mut self) {
        if let Some(log) = &self.core.shared.listeners.log {
            log.orphan();
        }
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor")
            .field("config", &self.config())
            .finish_non_exhaustive()
    }
}
