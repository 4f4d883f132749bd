//! Registering series with the sinks again, off the request path.
//!
//! A handle is dead for good if it predates the recorder, or if an exporter's idle timeout has
//! dropped its series.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::catalog::LabelSet;
use super::sink::Handles;
use super::writer::Counts;
use super::{Store, grown};
use crate::support::lock::lock;

/// With more label sets than this they take turns, which bounds the cost of a round.
const SETS_PER_ROUND: usize = 128;

#[derive(Default)]
pub(super) struct Renewal {
    /// How many sets have been registered at least once.
    registered: usize,
    next: usize,
}

impl Store {
    /// Puts the counters of new label sets on the sinks at zero, so that a scrape can see their
    /// first increment. If it `renews`, older ones are registered again.
    pub(crate) fn register(&self, renews: bool) {
        if !self.is_counted_by_a_sink() {
            return;
        }
        let due: Vec<_> = {
            let (mut renewal, catalog) = (lock(&self.renewal), lock(&self.catalog));
            let old = renewal.registered;
            let turns = usize::from(renews) * old.min(SETS_PER_ROUND);
            let again = (0..old).cycle().skip(renewal.next).take(turns);
            let due = again.chain(old..catalog.sets.len());
            let due = due
                .filter_map(|index| catalog.sets.get(index).cloned())
                .collect();
            renewal.next = (renewal.next + turns) % old.max(1);
            renewal.registered = catalog.sets.len();
            due
        };
        let writers = lock(&self.writers).clone();
        for set in due {
            (0..self.sinks.len()).for_each(|sink| _ = self.renew(sink, &set, &writers));
        }
    }

    fn renew(&self, index: usize, set: &LabelSet, writers: &[Arc<Mutex<Counts>>]) -> Option<()> {
        let sink = &**self.sinks.get(index).filter(|sink| sink.takes_counts())?;
        let for_each_held = |visit: &mut dyn FnMut(&mut Option<Handles>)| {
            for writer in writers {
                let mut counts = lock(writer);
                let cells = counts.cells.get_mut(set.id.index());
                cells
                    .and_then(|cells| cells.handles.get_mut(index))
                    .map(&mut *visit);
            }
        };
        let mut in_use = BTreeSet::new();
        for_each_held(&mut |held| {
            let histograms = held
                .iter()
                .flat_map(|held| held.histograms.iter().enumerate());
            in_use
                .extend(histograms.filter_map(|(place, handle)| handle.as_ref().and(Some(place))));
        });

        let counters = self.counters_of(set.id)?;
        let names = if set.has_counters {
            &counters.names[..]
        } else {
            &[]
        };
        let mut fresh = Handles::register(sink, names, &set.pairs());
        for place in in_use {
            *grown(&mut fresh.histograms, place) = self.register_histogram(sink, set, place);
        }
        // A writer whose thread has another recorder than this one registers for itself.
        for_each_held(&mut |held| {
            let shares_recorder = held
                .as_ref()
                .is_some_and(|held| held.recorder == fresh.recorder);
            *held = shares_recorder.then(|| fresh.clone());
        });
        Some(())
    }
}
