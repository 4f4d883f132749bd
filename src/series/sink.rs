//! Metrics libraries that take only samples, and their side of each series.

use std::sync::Arc;

use super::family::{Family, HistogramFamily, Pairs};
use super::ladder::Ladder;

/// Makes series. Each is made once, and must go on working whatever its library forgets.
pub(crate) trait Sink: Send + Sync {
    /// False while it reads the counters and histograms from the store instead.
    fn takes_counts(&self) -> bool {
        true
    }

    /// Changes when another recorder takes over, which knows nothing of the series so far.
    fn recorder(&self) -> usize {
        0
    }

    /// Allows for a recorder that is new, or that has forgotten series.
    fn renew(&self) {}

    fn counter(&self, family: &Family, labels: &Pairs<'_>) -> Arc<dyn SinkCounter>;

    fn histogram(&self, of: &HistogramFamily, labels: &Pairs<'_>) -> Arc<dyn SinkHistogram>;

    fn gauge(&self, family: &Family, labels: &Pairs<'_>) -> Box<dyn SinkGauge>;
}

pub(crate) trait SinkCounter: Send + Sync {
    fn add(&self, count: u64);

    /// Puts it on the page before its first increment, or keeps it there.
    fn show(&self) {
        self.add(0);
    }
}

pub(crate) trait SinkHistogram: Send + Sync {
    fn record(&self, value: f64);

    /// Here so that a request's gaps cost one dynamic call, and not one each.
    fn record_all(&self, values: &[u32], ladder: &Ladder) {
        for &value in values {
            self.record(ladder.exported(value.into()));
        }
    }
}

pub(crate) trait SinkGauge: Send + Sync {
    fn set(&self, level: f64);
}
