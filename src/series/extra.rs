//! Series that `goodput-tail` keeps in a monitor's store, so that every export has them.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::family::{Family, Pairs};
use super::{SinkCounter, Store};
use crate::collect::{self, Metrics, borrowed, owned};
use crate::support::lock::lock;

pub(super) struct Extra {
    family: Family,
    labels: Vec<(String, String)>,
    /// A count, or the bits of a gauge's level.
    value: AtomicU64,
    /// How much of a count the sinks have. `None` for a gauge.
    pushed: Option<AtomicU64>,
    /// A count's series, by sink.
    sink_series: OnceLock<Vec<Arc<dyn SinkCounter>>>,
}

impl Extra {
    fn pairs(&self) -> Vec<(&str, &str)> {
        borrowed(&self.labels)
    }
}

impl fmt::Debug for Extra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.family.name, self.labels)
    }
}

/// A gauge in a monitor's store. It starts at zero.
#[derive(Debug, Clone)]
pub struct Gauge(Arc<Extra>);

impl Gauge {
    /// Sets its level.
    pub fn set(&self, level: f64) {
        self.0.value.store(level.to_bits(), Relaxed);
    }
}

/// A counter in a monitor's store.
#[derive(Debug, Clone)]
pub struct Counter(Arc<Extra>);

impl Counter {
    /// Adds to it.
    pub fn add(&self, count: u64) {
        self.0.value.fetch_add(count, Relaxed);
    }
}

impl Store {
    pub(crate) fn gauge(&self, name: &str, help: &'static str, labels: &Pairs<'_>) -> Gauge {
        Gauge(self.extra(Family::with_help(&self.prefix, name, help), labels, None))
    }

    pub(crate) fn counter(&self, name: &str, help: &'static str, labels: &Pairs<'_>) -> Counter {
        let pushed = Some(AtomicU64::new(0));
        Counter(self.extra(Family::with_help(&self.prefix, name, help), labels, pushed))
    }

    fn extra(&self, family: Family, labels: &Pairs<'_>, pushed: Option<AtomicU64>) -> Arc<Extra> {
        let mut extras = lock(&self.extras);
        let is_same =
            |known: &&Arc<Extra>| known.family.name == family.name && known.pairs() == labels;
        extras.iter().find(is_same).cloned().unwrap_or_else(|| {
            let extra = Arc::new(Extra {
                family,
                labels: owned(labels),
                value: AtomicU64::new(0),
                pushed,
                sink_series: OnceLock::new(),
            });
            extras.push(Arc::clone(&extra));
            extra
        })
    }

    pub(super) fn for_each_extra_gauge(
        &self,
        see: &mut impl FnMut(&Family, &Pairs<'_>, Option<f64>),
    ) {
        let extras = lock(&self.extras).clone();
        for extra in extras.iter().filter(|extra| extra.pushed.is_none()) {
            let level = f64::from_bits(extra.value.load(Relaxed));
            see(
                &extra.family,
                &extra.pairs(),
                level.is_finite().then_some(level),
            );
        }
    }

    pub(super) fn collect_extra_counters(&self, metrics: &mut Metrics) {
        for extra in lock(&self.extras)
            .iter()
            .filter(|extra| extra.pushed.is_some())
        {
            let count = extra.value.load(Relaxed);
            collect::push(
                &mut metrics.counters,
                extra.family.title(),
                &extra.pairs(),
                count,
            );
        }
    }

    pub(super) fn push_extra_counters(&self) {
        let extras = lock(&self.extras).clone();
        for extra in extras {
            let Some(pushed) = &extra.pushed else {
                continue;
            };
            let count = extra.value.load(Relaxed);
            let more = count.saturating_sub(pushed.swap(count, Relaxed));
            let series = extra.sink_series.get_or_init(|| {
                let sinks = self.sinks.iter();
                Vec::from_iter(sinks.map(|sink| sink.counter(&extra.family, &extra.pairs())))
            });
            for (sink, counter) in self.sinks.iter().zip(series) {
                if sink.takes_counts() {
                    counter.add(more);
                }
            }
        }
    }
}
