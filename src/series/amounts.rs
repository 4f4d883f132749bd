//! What a writer counts, in a form that it can go through once for the store and once for each sink.

use super::Store;
use super::counters::{ClassCounters, Entry};
use crate::model::record::Times;
use crate::{Class, Record};

/// A request as it ends.
#[derive(Clone, Copy)]
pub(crate) struct Ended<'a> {
    pub(crate) class: &'a Class,
    pub(crate) record: &'a Record,
    pub(crate) times: &'a Times,
    pub(crate) entries: &'a [Entry],
    pub(crate) gaps: &'a [u32],
}

/// Amounts to add to counters, each with its counter's place.
pub(super) trait Amounts: Copy {
    fn for_each(self, counters: &ClassCounters, add: &mut impl FnMut(usize, u64));
}

/// Samples for histograms, each with its histogram's place.
pub(super) trait Samples: Copy {
    fn for_each(self, store: &Store, counters: &ClassCounters, sample: &mut impl FnMut(usize, u64));
}

impl Amounts for &[Entry] {
    #[inline]
    fn for_each(self, counters: &ClassCounters, add: &mut impl FnMut(usize, u64)) {
        self.iter()
            .for_each(|entry| counters.for_verdict(entry, add));
    }
}

impl Amounts for Ended<'_> {
    #[inline]
    fn for_each(self, counters: &ClassCounters, add: &mut impl FnMut(usize, u64)) {
        self.entries.for_each(counters, add);
        counters.for_record(self.class, self.record, add);
    }
}

impl Amounts for (usize, u64) {
    fn for_each(self, _: &ClassCounters, add: &mut impl FnMut(usize, u64)) {
        add(self.0, self.1);
    }
}

impl Samples for Ended<'_> {
    #[inline]
    fn for_each(
        self,
        store: &Store,
        counters: &ClassCounters,
        sample: &mut impl FnMut(usize, u64),
    ) {
        store
            .histograms
            .for_record(counters.histograms, self.record, self.times, sample);
    }
}

impl Samples for (usize, u64) {
    fn for_each(self, _: &Store, _: &ClassCounters, sample: &mut impl FnMut(usize, u64)) {
        sample(self.0, self.1);
    }
}
