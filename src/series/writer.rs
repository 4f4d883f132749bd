//! Counting. Each shard has a writer of its own, so that cores do not contend, and the store adds
//! them up when it is read.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};

use rapidhash::fast::RandomState;

use super::amounts::{Amounts, Ended, Samples};
use super::catalog::{LabelSet, Names, SetId};
use super::counters::{ClassCounters, Entry, LOG_DROPPED};
use super::feed::{Feed, SinkSeries};
use super::histograms::{GAPS, STAGES};
use super::values::Sighting;
use super::{Store, grown};
use crate::support::lock::lock;
use crate::support::micros;

pub(crate) struct Writer {
    store: Arc<Store>,
    counts: Arc<Mutex<Counts>>,
}

/// One writer's share of every series.
#[derive(Default)]
pub(super) struct Counts {
    /// By the label set's id.
    pub(super) cells: Vec<Cells>,
    known: Known,
    stage_places: Vec<(Box<str>, usize)>,
}

/// The sets that names have led to, so that a request need not ask the catalog, which all share.
#[derive(Default)]
struct Known {
    generation: u64,
    /// By class, for requests with no model and no label.
    unnamed: Vec<Option<SetId>>,
    named: HashMap<Box<[u8]>, SetId, RandomState>,
    key: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Cells {
    set: Option<Arc<LabelSet>>,
    pub(super) counters: Vec<u64>,
    /// Each histogram's buckets and then its sum; empty until it has a sample.
    pub(super) histograms: Vec<Vec<u64>>,
    /// By sink.
    sink_series: Vec<Option<SinkSeries>>,
}

impl Writer {
    pub(crate) fn new(store: &Arc<Store>) -> Self {
        let counts = Arc::default();
        lock(&store.writers).push(Arc::clone(&counts));
        let store = Arc::clone(store);
        Self { store, counts }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Counting<'_> {
        Counting {
            store: &self.store,
            is_fed: self.store.is_counted_by_a_sink(),
            counts: lock(&self.counts),
        }
    }
}

pub(crate) struct Counting<'a> {
    store: &'a Store,
    /// Whether any sink takes counts.
    is_fed: bool,
    counts: MutexGuard<'a, Counts>,
}

impl Counting<'_> {
    /// The label set of a request with these names.
    #[inline]
    pub(crate) fn set_of(
        &mut self,
        class: &ClassCounters,
        names: Names<'_>,
        seen: Sighting,
    ) -> SetId {
        let (known, generation) = (&mut self.counts.known, self.store.generation());
        if known.generation != generation {
            *known = Known {
                generation,
                ..Known::default()
            };
        }
        let resolve = || lock(&self.store.catalog).resolve(class.key, names, seen);
        if names.model.is_none() && names.labels.is_empty() {
            return *grown(&mut known.unnamed, class.key).get_or_insert_with(|| resolve().0);
        }

        // No text holds this byte, so two lists of names never make the same key.
        const END: u8 = 0xff;
        known.key.clear();
        known.key.extend((class.key as u16).to_le_bytes());
        known.key.extend(names.model.unwrap_or_default().as_bytes());
        for text in names.labels.iter().flat_map(|(name, value)| [name, value]) {
            known.key.push(END);
            known.key.extend(text.as_bytes());
        }
        known.named.get(&*known.key).copied().unwrap_or_else(|| {
            let (set, is_final) = resolve();
            known
                .named
                .extend(is_final.then(|| (known.key.as_slice().into(), set)));
            set
        })
    }

    /// Counts the verdicts of a request that is still open.
    pub(crate) fn verdicts(&mut self, set: SetId, counters: &ClassCounters, entries: &[Entry]) {
        self.count(set, counters, entries);
    }

    /// Counts a request that has ended.
    #[inline]
    pub(crate) fn request(&mut self, set: SetId, counters: &ClassCounters, request: Ended<'_>) {
        self.count(set, counters, request);
        let Ended { record, gaps, .. } = request;
        if record.unclassed {
            return;
        }
        self.sample(set, counters, request);
        if counters.histograms & 1 << STAGES != 0 {
            for (stage, took) in &record.stages {
                let place = self.stage_place(stage);
                self.sample(set, counters, (place, micros::round(*took)));
            }
        }
        if record.is_streamed() {
            self.gaps(set, counters, gaps);
        }
    }

    #[inline]
    pub(crate) fn gaps(&mut self, set: SetId, counters: &ClassCounters, gaps: &[u32]) {
        let family = self.store.histograms.family(GAPS);
        let is_wanted = !gaps.is_empty() && counters.histograms & 1 << GAPS != 0;
        let Some(ladder) = family.filter(|_| is_wanted).map(|of| &of.ladder) else {
            return;
        };
        let (store, is_fed) = (self.store, self.is_fed);
        let cells = self.histogram_cells(set);
        ladder.count(
            grown(&mut cells.histograms, GAPS),
            gaps.iter().map(|&gap| gap.into()),
        );
        if !is_fed {
            return;
        }
        cells.feed(store, counters, |feed, kept| {
            if let Some(histogram) = feed.histogram(kept, GAPS) {
                histogram.record_all(gaps, ladder);
            }
        });
    }

    pub(crate) fn dropped_records(&mut self, set: SetId, records: u64) {
        if let Some(counters) = self.store.counters_of(set) {
            self.count(set, &counters, (LOG_DROPPED, records));
        }
    }

    #[inline]
    fn count(&mut self, set: SetId, counters: &ClassCounters, amounts: impl Amounts) {
        let (store, is_fed) = (self.store, self.is_fed);
        let cells = self.cells(set);
        grown(&mut cells.counters, counters.names.len());
        amounts.for_each(counters, &mut |place, amount| {
            if let Some(count) = cells.counters.get_mut(place) {
                *count = count.saturating_add(amount);
            }
        });
        if !is_fed {
            return;
        }
        cells.feed(store, counters, |feed, kept| {
            amounts.for_each(counters, &mut |place, amount| feed.add(kept, place, amount));
        });
    }

    #[inline]
    fn sample(&mut self, set: SetId, counters: &ClassCounters, samples: impl Samples) {
        let (store, is_fed) = (self.store, self.is_fed);
        let cells = self.histogram_cells(set);
        samples.for_each(store, counters, &mut |place, value| {
            if let Some(of) = store.histograms.family(place) {
                of.ladder
                    .count(grown(&mut cells.histograms, place), [value]);
            }
        });
        if !is_fed {
            return;
        }
        cells.feed(store, counters, |feed, kept| {
            samples.for_each(store, counters, &mut |place, value| {
                if let Some((of, histogram)) = store
                    .histograms
                    .family(place)
                    .zip(feed.histogram(kept, place))
                {
                    histogram.record(of.ladder.exported(value));
                }
            });
        });
    }

    #[inline]
    fn cells(&mut self, set: SetId) -> &mut Cells {
        let cells = grown(&mut self.counts.cells, set.index());
        if cells.set.is_none() {
            cells.set = self.store.set(set);
        }
        cells
    }

    #[inline]
    fn histogram_cells(&mut self, set: SetId) -> &mut Cells {
        let fewer = self
            .cells(set)
            .set
            .as_ref()
            .map_or(set, |set| set.histograms);
        self.cells(fewer)
    }

    fn stage_place(&mut self, stage: &str) -> usize {
        let places = &mut self.counts.stage_places;
        let known = places.iter().find(|(name, _)| **name == *stage);
        known.map(|&(_, place)| place).unwrap_or_else(|| {
            let (place, is_own) = lock(&self.store.catalog).stage(stage);
            places.extend(is_own.then(|| (stage.into(), place)));
            place
        })
    }
}

impl Cells {
    /// Runs `give` for each sink that takes counts.
    #[inline(never)]
    fn feed(
        &mut self,
        store: &Store,
        counters: &ClassCounters,
        mut give: impl FnMut(Feed<'_>, &mut SinkSeries),
    ) {
        let Some(set) = &self.set else { return };
        for feed in store.feeds(set, counters) {
            let first_use = || {
                // So that the other counters are at zero beside the first that is not.
                feed.show_counters();
                SinkSeries::default()
            };
            let kept = grown(&mut self.sink_series, feed.sink_index);
            // A panic in the user's recorder must not reach the stream. The panic hook reports it.
            let _ = catch_unwind(AssertUnwindSafe(|| {
                give(feed, kept.get_or_insert_with(first_use));
            }));
        }
    }
}
