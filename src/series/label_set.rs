//! The series that share a class, a model and the values of the service's own labels.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::at_or_added;
use super::pushing::Handles;
use crate::collect::{Exemplar, borrowed};
use crate::support::lock::lock;

pub(crate) struct LabelSet {
    /// Its place in the catalog.
    #[cfg_attr(not(feature = "log"), allow(dead_code))]
    pub(crate) id: usize,
    /// The key of its class.
    pub(super) class: usize,
    pub(super) pairs: Vec<(String, String)>,
    /// The set that has its histograms, if some of its labels are not on those.
    pub(super) fewer: Option<Arc<LabelSet>>,
    /// False for a set that is only another's `fewer`.
    pub(super) has_counters: bool,
    pub(super) cells: Mutex<Cells>,
    /// Those that no thread is using.
    pub(super) handles: Mutex<Vec<Handles>>,
}

/// What has been counted, each series at its place.
#[derive(Clone, Default)]
pub(super) struct Cells {
    pub(super) counters: Vec<u64>,
    pub(super) exemplars: BTreeMap<usize, Exemplar>,
    /// Each histogram's buckets and then its sum; empty until it has a sample.
    pub(super) histograms: Vec<Vec<u64>>,
}

impl Cells {
    pub(super) fn count(&self, place: usize) -> u64 {
        self.counters.get(place).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, other: &Self) {
        let add = |sums: &mut Vec<u64>, counts: &[u64]| {
            for (place, count) in counts.iter().enumerate() {
                let sum = at_or_added(sums, place);
                *sum = sum.saturating_add(*count);
            }
        };
        add(&mut self.counters, &other.counters);
        for (place, buckets) in other.histograms.iter().enumerate() {
            add(at_or_added(&mut self.histograms, place), buckets);
        }
    }
}

impl LabelSet {
    pub(super) fn value(&self, label: &str) -> Option<&str> {
        let mut pairs = self.pairs.iter();
        pairs.find_map(|(name, value)| (name == label).then_some(&**value))
    }

    pub(super) fn labels(&self) -> Vec<(&str, &str)> {
        borrowed(&self.pairs)
    }

    pub(super) fn of_histograms(&self) -> &Self {
        self.fewer.as_deref().unwrap_or(self)
    }

    pub(super) fn cells(&self) -> Cells {
        lock(&self.cells).clone()
    }
}
