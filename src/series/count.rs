//! What one request adds to the store, worked out once for the store and for every sink.

use std::sync::Arc;
use std::time::SystemTime;

use super::histograms::GAPS;
use super::{ClassStore, Entry, LabelSet, Store, at_or_added};
use crate::collect::Exemplar;
use crate::support::lock::lock;
use crate::support::micros;
use crate::{Objective, Record, Settled};

/// Enough for a usual request, so that neither list has to grow.
const USUAL_LENGTH: usize = 10;

/// It is in the store already. [`Store::push`] must still give it to the sinks, under no lock.
#[must_use]
pub(crate) struct Count<'a> {
    pub(super) class: &'a ClassStore,
    pub(super) set: Arc<LabelSet>,
    /// The monitor's age when it was counted.
    pub(super) at: u64,
    /// Each counter's place, and what is added to it.
    pub(super) amounts: Vec<(usize, u64)>,
    /// Each histogram's place, and its sample.
    pub(super) samples: Vec<(usize, u64)>,
    pub(super) gaps: &'a [u32],
}

impl<'a> Count<'a> {
    fn new(class: &'a ClassStore, set: Arc<LabelSet>, at: u64, entries: &[Entry]) -> Self {
        let mut amounts = Vec::with_capacity(USUAL_LENGTH);
        for entry in entries {
            class.counters.add_verdict(entry, &mut amounts);
        }
        Self {
            class,
            set,
            at,
            amounts,
            samples: Vec::new(),
            gaps: &[],
        }
    }

    /// The samples of the histograms that are exported.
    pub(super) fn exported_samples(&self) -> impl Iterator<Item = (usize, u64)> {
        let samples = self.samples.iter().copied();
        samples.filter(|&(place, _)| self.class.exports(place))
    }

    pub(super) fn exported_gaps(&self) -> Option<&[u32]> {
        Some(self.gaps).filter(|gaps| !gaps.is_empty() && self.class.exports(GAPS))
    }
}

impl Store {
    /// Counts a request that ended at the monitor's age `at`.
    pub(crate) fn count_end<'a>(
        &self,
        class: &'a ClassStore,
        set: Arc<LabelSet>,
        at: u64,
        entries: &[Entry],
        settled: &Settled,
        gaps: &'a [u32],
    ) -> Count<'a> {
        let (record, mut count) = (settled.record(), Count::new(class, set, at, entries));
        class
            .counters
            .add_record(&class.class, record, &mut count.amounts);
        count.samples = self.samples_of(class, record);
        count.gaps = if record.is_streamed() { gaps } else { &[] };
        lock(&class.totals).add(entries, &count, wait_for_output(settled));
        self.add(count, record.recorded_trace())
    }

    /// Counts the misses of a request that is still open.
    pub(crate) fn count_misses<'a>(
        &self,
        class: &'a ClassStore,
        set: Arc<LabelSet>,
        at: u64,
        entries: &[Entry],
        trace_id: Option<&str>,
    ) -> Count<'a> {
        let count = Count::new(class, set, at, entries);
        lock(&class.totals).add(entries, &count, None);
        self.add(count, trace_id)
    }

    /// Counts gaps that an open request has no room to keep.
    pub(crate) fn count_gaps<'a>(
        &self,
        class: &'a ClassStore,
        set: Arc<LabelSet>,
        at: u64,
        gaps: &'a [u32],
    ) -> Count<'a> {
        let count = Count {
            gaps,
            ..Count::new(class, set, at, &[])
        };
        lock(&class.totals).latencies.add(&count);
        self.add(count, None)
    }

    /// Counts records that the log could not write, by their set's id, and tells the sinks.
    #[cfg(feature = "log")]
    pub(crate) fn count_dropped_records(&self, set: usize, records: u64, at: u64) {
        let catalog = lock(&self.catalog);
        let set = catalog.sets.get(set).cloned();
        let class = set
            .as_ref()
            .and_then(|set| catalog.classes.get(set.class).cloned());
        drop(catalog);
        if let Some((class, set)) = class.as_ref().zip(set) {
            let mut count = Count::new(class, set, at, &[]);
            count.amounts.push((super::counters::LOG_DROPPED, records));
            self.push(self.add(count, None));
        }
    }

    fn samples_of(&self, class: &ClassStore, record: &Record) -> Vec<(usize, u64)> {
        let mut samples = Vec::with_capacity(USUAL_LENGTH);
        self.histograms
            .add_samples(class.sampled_times, record, &mut samples);
        for (stage, took) in &record.stages {
            samples.push((lock(&self.catalog).stage(stage), micros::round(*took)));
        }
        samples
    }

    fn add<'a>(&self, count: Count<'a>, trace_id: Option<&str>) -> Count<'a> {
        let mut cells = lock(&count.set.cells);
        for &(place, amount) in &count.amounts {
            let counter = at_or_added(&mut cells.counters, place);
            *counter = counter.saturating_add(amount);
            if let Some(id) = trace_id.filter(|_| count.class.counters.counts_misses(place)) {
                let (trace_id, at) = (id.to_owned(), SystemTime::now());
                cells.exemplars.insert(place, Exemplar { trace_id, at });
            }
        }
        if let Some(fewer) = &count.set.fewer {
            drop(cells);
            cells = lock(&fewer.cells);
        }
        for (place, value) in count.exported_samples() {
            if let Some(of) = self.histograms.family(place) {
                of.ladder
                    .count(at_or_added(&mut cells.histograms, place), [value]);
            }
        }
        if let Some((of, gaps)) = self.histograms.family(GAPS).zip(count.exported_gaps()) {
            let gaps = gaps.iter().map(|&gap| gap.into());
            of.ladder
                .count(at_or_added(&mut cells.histograms, GAPS), gaps);
        }
        drop(cells);
        count
    }
}

/// The TTFT, or how long a request that missed it waited in vain. Were those left out, a backend
/// that hangs would look quick.
fn wait_for_output(settled: &Settled) -> Option<u64> {
    let record = settled.record();
    let is_late = || settled.verdict().failed_set().contains(Objective::Ttft);
    let in_vain = || record.e2e.filter(|_| record.ttft.is_none() && is_late());
    let waited = record.sample(Objective::Ttft).or_else(in_vain);
    waited.map(micros::round)
}
