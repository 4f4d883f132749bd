//! Monitors with the same prefix and class set the same gauges of a recorder. So that none
//! overwrites another, each sets the level of them all.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};

use crate::collect::Combine;
use crate::support::lock::lock;

/// A recorder, and a gauge's name and labels.
type Key = (usize, String, Vec<(String, String)>);
/// Each monitor's number, and its level.
type Levels = Vec<(u64, Option<f64>)>;

static LEVELS: LazyLock<Mutex<HashMap<Key, Levels>>> = LazyLock::new(Mutex::default);

/// One monitor's share in those gauges, which ends when this is dropped.
pub(super) struct Twin(u64);

impl Default for Twin {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Twin {
    /// Notes this monitor's level, or with `None` that it no longer has the gauge. Gives what the
    /// recorder should show.
    pub(super) fn level(&self, gauge: Key, own: Option<Option<f64>>) -> f64 {
        let rule = Combine::of(&gauge.1);
        let mut all = lock(&LEVELS);
        let levels = all.entry(gauge).or_default();
        levels.retain(|(monitor, _)| *monitor != self.0);
        levels.extend(own.map(|own| (self.0, own)));
        let levels = levels.iter().map(|(_, level)| *level);
        let combined = levels.reduce(|one, other| rule.apply(one?, other?));
        // A recorder cannot forget a gauge that is gone, so that is set to nothing, or to unknown.
        let gone = matches!(rule, Combine::Sum | Combine::Largest).then_some(0.0);
        combined.unwrap_or(gone).unwrap_or(f64::NAN)
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        lock(&LEVELS).retain(|_, levels| {
            levels.retain(|(monitor, _)| *monitor != self.0);
            !levels.is_empty()
        });
    }
}
