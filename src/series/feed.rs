//! Giving one label set's counts to one sink.

use std::sync::Arc;

use super::catalog::LabelSet;
use super::counters::{ClassCounters, CounterName};
use super::sink::{Sink, SinkCounter, SinkHistogram};
use super::{Store, grown};
use crate::support::lock::lock;

/// One sink's series of one label set, each at the place that it has in the store.
///
/// The label set holds every one that has been made. A writer keeps those that it uses, so that it
/// need not take the set's lock for each request.
#[derive(Default)]
pub(super) struct SinkSeries {
    counters: Vec<Option<Arc<dyn SinkCounter>>>,
    histograms: Vec<Option<Arc<dyn SinkHistogram>>>,
}

/// One label set on one sink.
#[derive(Clone, Copy)]
pub(super) struct Feed<'a> {
    pub(super) store: &'a Store,
    pub(super) sink: &'a dyn Sink,
    /// The sink's place among the store's.
    pub(super) sink_index: usize,
    pub(super) set: &'a LabelSet,
    pub(super) counters: &'a ClassCounters,
}

impl Feed<'_> {
    /// Shows each counter that the config in force can add to.
    pub(super) fn show_counters(self) {
        if !self.set.has_counters {
            return;
        }
        let mut made = lock(&self.set.sink_series);
        let made = grown(&mut made, self.sink_index);
        let names = self.counters.names.iter().enumerate();
        for (place, name) in names.filter(|(_, name)| name.is_standing) {
            self.counter_in(made, place, name).show();
        }
    }

    #[inline]
    pub(super) fn add(self, kept: &mut SinkSeries, place: usize, amount: u64) {
        let Some(name) = self.counters.names.get(place).filter(|_| amount > 0) else {
            return;
        };
        let shared = || {
            let mut made = lock(&self.set.sink_series);
            Arc::clone(self.counter_in(grown(&mut made, self.sink_index), place, name))
        };
        let counter = grown(&mut kept.counters, place).get_or_insert_with(shared);
        counter.add(amount);
    }

    #[inline]
    pub(super) fn histogram(
        self,
        kept: &mut SinkSeries,
        place: usize,
    ) -> Option<&dyn SinkHistogram> {
        let histogram = grown(&mut kept.histograms, place);
        if histogram.is_none() {
            *histogram = self.shared_histogram(place);
        }
        histogram.as_deref()
    }

    fn counter_in<'m>(
        self,
        made: &'m mut SinkSeries,
        place: usize,
        name: &CounterName,
    ) -> &'m Arc<dyn SinkCounter> {
        let make = || (self.sink).counter(&name.family, &name.labels(&self.set.pairs()));
        grown(&mut made.counters, place).get_or_insert_with(make)
    }

    #[cold]
    fn shared_histogram(self, place: usize) -> Option<Arc<dyn SinkHistogram>> {
        let histograms = &self.store.histograms;
        let stages = lock(&self.store.catalog).stage_labels.clone();
        let labels = histograms.labels(place, &self.set.pairs(), &stages);
        let family = histograms.family(place)?;
        let mut made = lock(&self.set.sink_series);
        let histogram = grown(&mut grown(&mut made, self.sink_index).histograms, place);
        let make = || self.sink.histogram(family, &labels);
        Some(Arc::clone(histogram.get_or_insert_with(make)))
    }
}
