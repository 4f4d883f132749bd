//! What upkeep gives the sinks: the gauges, and the counters that no request has added to.
//!
//! A recorder that came after the monitor has none of these, and an exporter with an idle timeout
//! forgets a series that does not change. So all of them are given again from time to time.

use std::collections::BTreeMap;

use super::Store;
use super::feed::Feed;
use super::gauges::PushedGauges;
use crate::model::snapshot::ClassSnapshot;
use crate::support::lock::lock;

/// With more label sets than this they take turns, which bounds the cost of a push.
const MAX_RENEWED_SETS: usize = 128;
/// How many [`Renewal::InTurn`] it takes for every label set to have had its turn.
const TURNS: usize = 10;

/// How much of what has not changed is given again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Renewal {
    None,
    /// Every gauge, and the counters of some of the label sets.
    InTurn,
    All,
}

/// What the sinks have been given.
#[derive(Default)]
pub(crate) struct Pushed {
    /// By sink.
    recorders: Vec<usize>,
    gauges: PushedGauges,
    /// How many label sets have had their counters shown.
    shown_sets: usize,
    next_set: usize,
}

impl Store {
    pub(crate) fn push(
        &self,
        classes: &BTreeMap<String, ClassSnapshot>,
        mut renewal: Renewal,
        pushed: &mut Pushed,
    ) {
        let recorders = self.sinks.iter().map(|sink| sink.recorder());
        if !recorders.clone().eq(pushed.recorders.iter().copied()) {
            pushed.recorders = recorders.collect();
            (pushed.shown_sets, renewal) = (0, Renewal::All);
        }
        if renewal != Renewal::None {
            self.sinks.iter().for_each(|sink| sink.renew());
        }
        if self.is_counted_by_a_sink() {
            self.show_counters(renewal, pushed);
        }
        self.push_gauges(classes, renewal != Renewal::None, &mut pushed.gauges);
        self.push_extra_counters();
    }

    /// Shows the counters of each new label set, and of the older ones whose turn it is.
    fn show_counters(&self, renewal: Renewal, pushed: &mut Pushed) {
        let old = pushed.shown_sets;
        let turns = MAX_RENEWED_SETS.min(match renewal {
            Renewal::None => 0,
            Renewal::InTurn => old.div_ceil(TURNS),
            Renewal::All => old,
        });
        let due: Vec<_> = {
            let sets = &lock(&self.catalog).sets;
            let again = (0..old).cycle().skip(pushed.next_set).take(turns);
            pushed.shown_sets = sets.len();
            let due = again.chain(old..sets.len());
            due.filter_map(|index| sets.get(index).cloned()).collect()
        };
        pushed.next_set = (pushed.next_set + turns) % old.max(1);
        for set in &due {
            let Some(counters) = &self.counters_of(set.id) else {
                continue;
            };
            self.feeds(set, counters).for_each(Feed::show_counters);
        }
    }
}
