//! Series that an extension, such as `goodput-tail`, keeps in a monitor's store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Store;
use crate::collect::{self, Metrics, borrowed, owned};
use crate::push::{Labels, Title};
use crate::support::lock::lock;

#[derive(Debug)]
pub(super) struct Extra {
    name: String,
    help: &'static str,
    labels: Vec<(String, String)>,
    /// A count, or the bits of a gauge's level.
    value: AtomicU64,
    /// How much of a count the sinks have. `None` for a gauge.
    pushed: Option<AtomicU64>,
}

impl Extra {
    pub(super) fn title(&self) -> Title<'_> {
        (&self.name, self.help)
    }

    pub(super) fn labels(&self) -> Vec<(&str, &str)> {
        borrowed(&self.labels)
    }
}

/// A gauge from [`Monitor::gauge`](crate::Monitor::gauge). It starts at zero, and is exported for
/// as long as it or a clone lives.
#[derive(Debug, Clone)]
pub struct Gauge(Arc<Extra>);

impl Gauge {
    /// Sets its level. NaN means that the level is unknown.
    pub fn set(&self, level: f64) {
        self.0.value.store(level.to_bits(), Relaxed);
    }
}

/// A counter from [`Monitor::counter`](crate::Monitor::counter).
#[derive(Debug, Clone)]
pub struct Counter(Arc<Extra>);

impl Counter {
    /// Adds to it.
    pub fn add(&self, count: u64) {
        self.0.value.fetch_add(count, Relaxed);
    }
}

impl Store {
    pub(crate) fn gauge(&self, name: &str, help: &'static str, labels: &Labels<'_>) -> Gauge {
        Gauge(self.extra(name, help, labels, None))
    }

    pub(crate) fn counter(&self, name: &str, help: &'static str, labels: &Labels<'_>) -> Counter {
        Counter(self.extra(name, help, labels, Some(AtomicU64::new(0))))
    }

    fn extra(
        &self,
        name: &str,
        help: &'static str,
        labels: &Labels<'_>,
        pushed: Option<AtomicU64>,
    ) -> Arc<Extra> {
        let (name, mut extras) = (format!("{}_{name}", self.prefix), lock(&self.extras));
        let is_same = |known: &&Arc<Extra>| {
            let are_counters = known.pushed.is_some() && pushed.is_some();
            are_counters && known.name == name && known.labels() == labels
        };
        extras.iter().find(is_same).cloned().unwrap_or_else(|| {
            let extra = Arc::new(Extra {
                name,
                help,
                labels: owned(labels),
                value: AtomicU64::new(0),
                pushed,
            });
            extras.push(Arc::clone(&extra));
            extra
        })
    }

    pub(super) fn collect_extra_gauges(&self, metrics: &mut Metrics) {
        let (mut extras, mut parts) = (lock(&self.extras), Metrics::default());
        extras.retain(|it| it.pushed.is_some() || Arc::strong_count(it) > 1);
        for extra in extras.iter().filter(|it| it.pushed.is_none()) {
            let level = Some(f64::from_bits(extra.value.load(Relaxed))).filter(|it| it.is_finite());
            collect::push(&mut parts.gauges, extra.title(), &extra.labels(), level);
        }
        metrics.gauges.extend(Metrics::sum([parts]).gauges);
    }

    pub(super) fn collect_extra_counters(&self, metrics: &mut Metrics) {
        for extra in lock(&self.extras).iter().filter(|it| it.pushed.is_some()) {
            let count = extra.value.load(Relaxed);
            collect::push(&mut metrics.counters, extra.title(), &extra.labels(), count);
        }
    }

    /// Each counter, and how much it has grown since the sinks were last told.
    pub(super) fn take_extra_counts(&self) -> Vec<(Arc<Extra>, u64)> {
        let unpushed = |extra: &Arc<Extra>| {
            let count = extra.value.load(Relaxed);
            let more = count.saturating_sub(extra.pushed.as_ref()?.swap(count, Relaxed));
            Some((Arc::clone(extra), more))
        };
        lock(&self.extras).iter().filter_map(unpushed).collect()
    }
}
