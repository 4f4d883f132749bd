//! The stores that the page of `prometheus::install` shows.
//!
//! Through the facade, every gap is a sample that the exporter queues and later sorts into a bucket.
//! A store has counted them already, so this page reads the stores instead.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, Weak};

use crate::collect::Metrics;
use crate::series::Store;
use crate::support::lock::lock;

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
static PAGE: LazyLock<Mutex<Page>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Page {
    /// Those of monitors that were built before the page was installed, which it may never be.
    waiting: Vec<Weak<Store>>,
    shown: Vec<Arc<Store>>,
    /// What the monitors that have gone had counted.
    retired: Metrics,
}

#[inline]
pub(super) fn is_installed() -> bool {
    IS_INSTALLED.load(Ordering::Relaxed)
}

/// Shows a new monitor's store on the page, now or once there is one.
pub(crate) fn enlist(store: &Arc<Store>) {
    let mut page = lock(&PAGE);
    if is_installed() {
        page.retire();
        page.shown.push(Arc::clone(store));
    } else {
        page.waiting.retain(|store| store.strong_count() > 0);
        page.waiting.push(Arc::downgrade(store));
    }
}

pub(crate) fn install() {
    let page = &mut *lock(&PAGE);
    IS_INSTALLED.store(true, Ordering::Relaxed);
    page.shown
        .extend(page.waiting.drain(..).filter_map(|store| store.upgrade()));
}

/// Every monitor's counters and histograms.
pub(crate) fn collect() -> Metrics {
    let mut page = lock(&PAGE);
    page.retire();
    let mut all = page.retired.clone();
    page.shown
        .iter()
        .for_each(|store| all.merge(&store.collect()));
    all
}

impl Page {
    /// Keeps only the totals of stores that nobody writes any more, so that they do not pile up.
    fn retire(&mut self) {
        self.shown.retain(|store| {
            let is_gone = Arc::strong_count(store) == 1;
            if is_gone {
                self.retired.merge(&store.collect());
            }
            !is_gone
        });
    }
}
