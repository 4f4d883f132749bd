//! The monitors of this process that use the `metrics` facade.

use std::sync::{Arc, LazyLock, Mutex, Weak};

use super::Core;
use crate::collect::Metrics;
use crate::series::Store;
use crate::support::lock::lock;

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Registry {
    monitors: Vec<Weak<Core>>,
    /// Once there is a page for them all, counts outlive their monitors.
    kept: Option<Kept>,
}

#[derive(Default)]
struct Kept {
    stores: Vec<Arc<Store>>,
    /// What had been counted in the stores that nobody writes any more.
    retired: Metrics,
}

pub(super) fn enlist(core: &Arc<Core>) {
    let mut registry = lock(&REGISTRY);
    registry.monitors.retain(|core| core.strong_count() > 0);
    registry.monitors.push(Arc::downgrade(core));
    if let Some(kept) = &mut registry.kept {
        kept.retire();
        kept.stores.push(Arc::clone(&core.shared.store));
    }
}

pub(crate) fn is_enlisted(core: &Arc<Core>) -> bool {
    let is_it = |known: &Weak<Core>| known.as_ptr() == Arc::as_ptr(core);
    lock(&REGISTRY).monitors.iter().any(is_it)
}

/// From now on, the counts of a monitor outlive it.
pub(crate) fn keep_counts() {
    let mut registry = lock(&REGISTRY);
    let living = registry.living();
    let stores = living.iter().map(|core| Arc::clone(&core.shared.store));
    registry.kept.get_or_insert_default().stores = stores.collect();
    // A monitor may end with these, and drop the user's callbacks.
    drop(registry);
}

/// The metrics of every monitor.
pub(crate) fn collect_all() -> Metrics {
    let mut registry = lock(&REGISTRY);
    let living = registry.living();
    let kept = registry.kept.get_or_insert_default();
    kept.retire();
    let (stores, retired) = (kept.stores.clone(), kept.retired.clone());
    drop(registry);
    let gauges = living.iter().map(|core| core.gauges());
    let counts = stores.iter().map(|store| store.collect());
    Metrics::sum(gauges.chain(counts).chain([retired]))
}

impl Registry {
    fn living(&self) -> Vec<Arc<Core>> {
        self.monitors.iter().filter_map(Weak::upgrade).collect()
    }
}

impl Kept {
    /// Keeps only the totals of stores that nobody else holds, so that they do not pile up.
    fn retire(&mut self) {
        let gone = self.stores.extract_if(.., |it| Arc::strong_count(it) == 1);
        let mut counts: Vec<_> = gone.map(|store| store.collect()).collect();
        if !counts.is_empty() {
            counts.push(std::mem::take(&mut self.retired));
            self.retired = Metrics::sum(counts);
        }
    }
}
