//! The recent p95 TTFT of each class, cached.
//!
//! The monitor sees TTFT after hedging. That does not drag the delay down: a hedge changes only
//! requests that were already later than the delay, and they stay later than it, so the share of
//! requests below the delay is what it would have been without hedging.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use goodput::{Monitor, Objective};
use tokio::time::Instant;

const REFRESH: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct RecentP95 {
    monitor: Monitor,
    cache: Mutex<Cache>,
}

#[derive(Debug, Default)]
struct Cache {
    read_at: Option<Instant>,
    by_class: BTreeMap<String, Duration>,
}

impl RecentP95 {
    pub(super) fn new(monitor: Monitor) -> Self {
        Self {
            monitor,
            cache: Mutex::default(),
        }
    }

    pub(super) fn get(&self, class: &str, now: Instant) -> Option<Duration> {
        let mut cache = self.lock();
        if cache.read_at.is_none_or(|at| now - at >= REFRESH) {
            // Other requests go on with the old values while this one takes the snapshot.
            cache.read_at = Some(now);
            drop(cache);
            let by_class = self.read();
            cache = self.lock();
            cache.by_class = by_class;
        }
        cache.by_class.get(class).copied()
    }

    fn read(&self) -> BTreeMap<String, Duration> {
        let config = self.monitor.config();
        let classes = self.monitor.snapshot().classes.into_iter();
        classes
            .filter_map(|(name, class)| {
                let ttft = class.recent_latency.get(&Objective::Ttft)?;
                let needed = config.class(&name)?.slo().min_samples();
                (ttft.count >= needed.max(1)).then_some((name, ttft.p95))
            })
            .collect()
    }

    fn lock(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
