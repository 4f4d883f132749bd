//! One monitor's store: everything that it has counted.
//!
//! A request is counted once, in the [`Count`] that goes to its [`LabelSet`]. Pages and snapshots
//! are read from the label sets. Only what depends on time is kept beside them, for each class:
//! its windows and percentiles.

mod catalog;
mod count;
mod counters;
mod extra;
mod figures;
mod gauges;
mod gen_ai;
mod histograms;
mod label_set;
mod ladder;
mod latency;
mod pushing;
mod recent;
mod totals;
mod twins;
mod values;
mod window;

use std::sync::{Arc, Mutex};

use catalog::Catalog;
pub(crate) use catalog::{ClassStore, Names};
pub(crate) use count::Count;
pub(crate) use counters::Entry;
use extra::Extra;
pub use extra::{Counter, Gauge};
pub(crate) use figures::Load;
pub(crate) use gen_ai::GenAi;
use histograms::Histograms;
pub(crate) use label_set::LabelSet;
use pushing::Pushed;
pub use recent::Recent;
use twins::Twin;

use crate::collect::Metrics;
use crate::push::Sink;
use crate::support::lock::lock;
use crate::{Config, Error};

/// None of its locks is held while another is taken, except that a reload holds the catalog's.
pub(crate) struct Store {
    prefix: String,
    has_log: bool,
    histograms: Histograms,
    catalog: Mutex<Catalog>,
    extras: Mutex<Vec<Arc<Extra>>>,
    sinks: Vec<Box<dyn Sink>>,
    pushed: Mutex<Pushed>,
    twin: Twin,
}

impl Store {
    /// A store with the names and buckets of `config`, which it has yet to [adopt](Self::adopt).
    pub(crate) fn new(
        config: &Config,
        gen_ai: Option<GenAi>,
        has_log: bool,
        sinks: Vec<Box<dyn Sink>>,
    ) -> Self {
        Self {
            prefix: config.prefix().to_owned(),
            has_log,
            histograms: Histograms::new(config, gen_ai),
            catalog: Mutex::default(),
            extras: Mutex::default(),
            sinks,
            pushed: Mutex::default(),
            twin: Twin::default(),
        }
    }

    /// Takes on a config's classes and bounds at the monitor's age `now`, or changes nothing.
    pub(crate) fn adopt(&self, config: &Config, now: u64) -> Result<Vec<Arc<ClassStore>>, Error> {
        lock(&self.catalog).adopt(config, self.has_log, now)
    }

    /// The label set of a request with these names. Those of one that was not served may be junk.
    pub(crate) fn set_of(
        &self,
        class: &ClassStore,
        names: Names<'_>,
        was_served: bool,
    ) -> Arc<LabelSet> {
        lock(&self.catalog).resolve(class.key, names, was_served)
    }

    /// The values of a label that have series of their own.
    pub(crate) fn values_of(&self, label: &str) -> Vec<String> {
        lock(&self.catalog).values_of(label)
    }

    pub(crate) fn buckets(&self) -> impl Iterator<Item = (&str, &[f64])> {
        self.histograms.buckets()
    }

    /// The counters and histograms.
    pub(crate) fn collect(&self) -> Metrics {
        let sets = lock(&self.catalog).sets.clone();
        let cells: Vec<_> = sets.iter().map(|set| set.cells()).collect();
        // Read last, so that it names every counter and stage that has a count.
        let catalog = lock(&self.catalog);
        let (classes, stages) = (catalog.classes.clone(), catalog.stage_labels.clone());
        drop(catalog);

        let mut metrics = Metrics::default();
        for (set, cells) in sets.iter().zip(cells) {
            let labels = set.labels();
            if let Some(class) = classes.get(set.class).filter(|_| set.has_counters) {
                class.counters.collect(&labels, &cells, &mut metrics);
            }
            self.histograms
                .collect(&labels, &stages, &cells.histograms, &mut metrics);
        }
        self.collect_extra_counters(&mut metrics);
        // OpenTelemetry's histograms have no `class`, so several sets add to one series.
        metrics.add_up_histograms();
        metrics
    }
}

/// The element at `index`, with defaults added to reach it.
#[inline]
pub(crate) fn at_or_added<T: Default>(vec: &mut Vec<T>, index: usize) -> &mut T {
    if vec.len() <= index {
        vec.resize_with(index + 1, T::default);
    }
    &mut vec[index]
}
