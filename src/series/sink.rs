//! Metrics libraries that take only samples, and the handles that a store keeps of them.

use std::sync::Arc;

use super::counters::CounterName;
use super::family::{Family, HistogramFamily, Pairs};
use super::grown;
use super::ladder::Ladder;

pub(crate) trait Sink: Send + Sync {
    /// False while it reads the counters and histograms from the store instead.
    fn takes_counts(&self) -> bool {
        true
    }

    /// Tells apart the recorders that different threads, or different times, may have.
    fn recorder(&self) -> usize {
        0
    }

    fn counter(&self, family: &Family, labels: &Pairs<'_>) -> Arc<dyn CounterHandle>;

    fn histogram(&self, of: &HistogramFamily, labels: &Pairs<'_>) -> Arc<dyn HistogramHandle>;

    fn set_gauge(&self, family: &Family, labels: &Pairs<'_>, value: f64);
}

pub(crate) trait CounterHandle: Send + Sync {
    fn add(&self, count: u64);
}

pub(crate) trait HistogramHandle: Send + Sync {
    fn record(&self, value: f64);

    /// Here so that a request's gaps cost one dynamic call, and not one each.
    fn record_all(&self, values: &[u32], ladder: &Ladder) {
        for &value in values {
            self.record(ladder.exported(value.into()));
        }
    }
}

/// One sink's handles for one label set, each at the place that its series has in the store.
#[derive(Clone, Default)]
pub(super) struct Handles {
    pub(super) recorder: usize,
    counters: Vec<Option<Arc<dyn CounterHandle>>>,
    pub(super) histograms: Vec<Option<Arc<dyn HistogramHandle>>>,
}

impl Handles {
    /// Registers the standing counters together, so that all exist at zero.
    #[cold]
    pub(super) fn register(sink: &dyn Sink, names: &[CounterName], set: &Pairs<'_>) -> Self {
        let standing = |name: &CounterName| {
            let counter = name
                .is_standing
                .then(|| sink.counter(&name.family, &name.labels(set)))?;
            // Registering alone does not hold off an exporter's idle timeout.
            counter.add(0);
            Some(counter)
        };
        Self {
            recorder: sink.recorder(),
            counters: names.iter().map(standing).collect(),
            histograms: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn counter(&mut self, place: usize) -> &mut Option<Arc<dyn CounterHandle>> {
        grown(&mut self.counters, place)
    }
}
