//! The batches in which a shard hands its counts to each class's totals.

use std::sync::{Arc, Mutex};

use super::plan::ClassPlan;
use super::recent::Event;
use super::totals::{ClassTotals, Outcomes, Tally};
use crate::model::objective::ObjectiveSet;
use crate::model::record::Times;
use crate::series::{Entry, SetId, Store, grown};
use crate::support::lock::lock;
use crate::support::micros;
use crate::{Objective, Settled};

const MAX_REQUESTS: usize = 128;

/// By the class's key.
#[derive(Default)]
pub(super) struct Batches(Vec<Option<Batch>>);

/// A shard's counts for one class, all from one moment, that the totals do not have yet.
pub(super) struct Batch {
    totals: Arc<Mutex<ClassTotals>>,
    /// When the first was counted; `None` while there are none.
    since: Option<u64>,
    /// When its moment is over.
    until: u64,
    /// Each tier's key and counts.
    pub(super) tiers: Vec<(usize, Tally)>,
    pub(super) outcomes: Outcomes,
    pub(super) samples: Vec<Times>,
    /// Which of their times have percentiles.
    pub(super) shown: ObjectiveSet,
    pub(super) events: Vec<Event>,
}

impl Batches {
    /// A class's batch for counts from `now`. One that is full, or is from another moment or
    /// config, is handed over first.
    #[inline]
    pub(super) fn at(&mut self, class: &ClassPlan, now: u64, store: &Store) -> &mut Batch {
        let batch = grown(&mut self.0, class.counters.key).get_or_insert_with(|| Batch {
            totals: Arc::clone(&class.totals),
            since: None,
            until: 0,
            tiers: Vec::new(),
            outcomes: Outcomes::default(),
            samples: Vec::new(),
            shown: class.shown,
            events: Vec::new(),
        });
        let is_full = batch.events.len() == MAX_REQUESTS;
        if batch.since.is_none() || now >= batch.until || is_full || batch.shown != class.shown {
            batch.flush(store);
            batch.shown = class.shown;
            batch.since = Some(now);
            batch.until = (now / class.moment + 1).saturating_mul(class.moment);
        }
        batch
    }

    pub(super) fn flush(&mut self, store: &Store) {
        self.0
            .iter_mut()
            .flatten()
            .for_each(|batch| batch.flush(store));
    }
}

impl Batch {
    /// Adds the verdicts of a request, and the rest of it if it is `settled`.
    #[inline]
    pub(super) fn add(
        &mut self,
        class: &ClassPlan,
        set: SetId,
        entries: &[Entry],
        settled: Option<(&Settled, &Times)>,
    ) {
        let mut event = Event {
            set,
            grade: None,
            good_tokens: 0,
            ttft: None,
        };
        for entry in entries {
            let Some(&key) = class.counters.tiers.get(entry.tier) else {
                continue;
            };
            let place = self.tiers.iter().position(|(known, _)| *known == key);
            let place = place.unwrap_or(self.tiers.len());
            let (known_as, tally) = grown(&mut self.tiers, place);
            *known_as = key;
            tally.count(entry);
            if entry.tier == 0 {
                (event.grade, event.good_tokens) = (entry.grade, entry.good_tokens);
            }
        }
        if let Some((settled, times)) = settled {
            let record = settled.record();
            self.outcomes[record.outcome as usize] += 1;
            self.samples.push(*times);
            // Were those that waited in vain left out, a backend that hangs would look quick.
            let waited = || {
                let is_late = settled.verdict().failed_set().contains(Objective::Ttft);
                record
                    .e2e
                    .filter(|_| is_late && record.ttft.is_none())
                    .map(micros::round)
            };
            let ttft = times.get(Objective::Ttft.place()).or_else(waited);
            event.ttft = ttft.map(|ttft| u32::try_from(ttft).unwrap_or(u32::MAX));
        }
        self.events.push(event);
    }

    fn flush(&mut self, store: &Store) {
        let Some(at) = self.since.take() else { return };
        lock(&self.totals).add(at, self, store);
        self.tiers.clear();
        self.outcomes = Outcomes::default();
        self.samples.clear();
        self.events.clear();
    }
}
