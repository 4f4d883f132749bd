//! One thread's share of the open requests and the counts, so that cores do not contend.
//!
//! Locks are taken in this order: the shard, then a request or a ledger.

use std::sync::{Arc, Mutex};

use super::Core;
use super::ledger::{Entry, Pending};
use super::open::{OpenSet, Slot};
use crate::export::{SeriesCache, SeriesId};
use crate::live::request::{Counted, Request};
use crate::model::config::ClassId;
use crate::model::objective::ObjectiveSet;
use crate::support::clock::Tick;
use crate::support::lock::lock;
use crate::{Grade, Settled};

// Aligned so that no two shards share a cache line, nor the pair that is fetched together.
#[repr(align(128))]
pub(crate) struct Shard {
    core: Arc<Core>,
    /// The shard's own copies, for records, so that cores do not share a reference count.
    class_names: Box<[Arc<str>]>,
    state: Mutex<State>,
}

struct State {
    open: OpenSet<Arc<Request>>,
    counts: Counts,
}

struct Counts {
    /// One for each class.
    pending: Box<[Pending]>,
    series: SeriesCache,
}

/// A request as it ends.
pub(crate) struct Ending<'a> {
    pub(crate) series: SeriesId,
    pub(crate) at: Tick,
    /// What upkeep counted while it was open.
    pub(crate) counted: Counted,
    pub(crate) settled: &'a Settled,
    pub(crate) gaps: &'a [u32],
}

/// One class's open requests.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    pub(crate) in_flight: u64,
    pub(crate) longest_silence: u64,
}

impl Shard {
    pub(super) fn new(core: Arc<Core>) -> Self {
        let classes = || core.config.classes();
        let counts = Counts {
            pending: classes().map(|(_, class)| Pending::new(class)).collect(),
            series: SeriesCache::default(),
        };
        Self {
            class_names: classes().map(|(name, _)| name.into()).collect(),
            state: Mutex::new(State {
                open: OpenSet::new(),
                counts,
            }),
            core,
        }
    }

    #[inline]
    pub(crate) fn core(&self) -> &Core {
        &self.core
    }

    pub(crate) fn class_name(&self, class: ClassId) -> Option<Arc<str>> {
        self.class_names.get(class.index()).cloned()
    }

    pub(crate) fn open(&self, request: Arc<Request>) -> Slot {
        lock(&self.state).open.insert(request)
    }

    /// Takes a request out of the open ones and counts all that upkeep has not.
    pub(crate) fn close(&self, slot: Slot, ending: &Ending<'_>) {
        let core = self.core();
        let record = ending.settled.record();
        let class = core.config.by_id(ending.series.class).1;

        let mut state = lock(&self.state);
        state.open.remove(slot);
        let Counts { pending, series } = &mut state.counts;
        let Some(pending) = pending.get_mut(ending.series.class.index()) else {
            return;
        };
        pending.make_room(core.age(ending.at), || core.ledger(ending.series.class));
        pending.add_request(record);
        let series = series.get(&core.export, &core.config, ending.series);

        for (tier, (_, slo)) in class.tiers().enumerate() {
            let verdict = if tier == 0 {
                *ending.settled.verdict()
            } else {
                slo.judge(record)
            };
            let mut entry = entry(tier, verdict.grade(), verdict.failed_set(), ending.counted);
            if entry.grade == Some(Grade::Good) {
                entry.good_tokens = record.output_tokens.unwrap_or(0);
            }
            pending.add(&entry);
            series.count_verdict(&entry);
        }
        series.count_request(&core.export, class, record, ending.gaps);
    }

    /// Puts a series' counters on the page at zero, so that a scrape can see their first increment.
    pub(crate) fn expect(&self, id: SeriesId) {
        let Core { export, config, .. } = self.core();
        lock(&self.state).counts.series.get(export, config, id);
    }

    /// Exports gaps that an open request has no more room to keep.
    pub(crate) fn count_gaps(&self, id: SeriesId, gaps: &[u32]) {
        let Core { export, config, .. } = self.core();
        lock(&self.state)
            .counts
            .series
            .get(export, config, id)
            .count_gaps(export, gaps);
    }

    pub(super) fn count_dropped_records(&self, id: SeriesId, records: u64) {
        let Core { export, config, .. } = self.core();
        lock(&self.state)
            .counts
            .series
            .get(export, config, id)
            .count_dropped_records(records);
    }

    /// Counts the misses that have become certain, adds the open requests to each class's load, and
    /// brings the ledgers up to date.
    pub(super) fn sweep(&self, loads: &mut [Load]) {
        let core = self.core();
        self.walk(|request, now, counts| {
            let look = request.handoff.look(now, core.clock.scale());
            if let Some(load) = loads.get_mut(request.handoff.class().index()) {
                load.in_flight += 1;
                load.longest_silence = load.longest_silence.max(look.silence);
            }
            let claim = request
                .handoff
                .claim(&core.config, &look.seen, |details| details.label);
            if let Some(claim) = claim {
                let id = SeriesId {
                    class: claim.class,
                    model: claim.detail,
                };
                counts.add_early(core, id, now, claim.before, claim.after);
            }
        });
        let mut state = lock(&self.state);
        for (class, pending) in core.config.ids().zip(&mut state.counts.pending) {
            pending.flush(|| core.ledger(class));
        }
    }

    /// Visits each open request, with a time read before it is looked at.
    pub(super) fn for_each_open(&self, mut visit: impl FnMut(&Request, Tick)) {
        self.walk(|request, now, _| visit(request, now));
    }

    /// Lets go of the lock between blocks, so that requests can start and end meanwhile.
    fn walk(&self, mut visit: impl FnMut(&Request, Tick, &mut Counts)) {
        for index in 0.. {
            let State { open, counts } = &mut *lock(&self.state);
            let Some(block) = open.block(index) else {
                return;
            };
            let now = self.core.clock.now();
            block.for_each(|request| visit(request, now, counts));
        }
    }
}

impl Counts {
    fn add_early(&mut self, core: &Core, id: SeriesId, now: Tick, before: Counted, after: Counted) {
        let Some(pending) = self.pending.get_mut(id.class.index()) else {
            return;
        };
        pending.make_room(core.age(now), || core.ledger(id.class));
        let series = self.series.get(&core.export, &core.config, id);
        for tier in 0..pending.tiers() {
            if after.tier(tier) != before.tier(tier) {
                let entry = entry(tier, Grade::Miss, after.tier(tier), before);
                pending.add(&entry);
                series.count_verdict(&entry);
            }
        }
    }
}

/// What a tier's verdict adds to what was `counted` before: an early miss stays the one miss.
#[inline]
fn entry(tier: usize, grade: Grade, failed: ObjectiveSet, counted: Counted) -> Entry {
    let counted = counted.tier(tier);
    Entry {
        tier,
        grade: counted.is_empty().then_some(grade),
        failed: failed.without(counted),
        good_tokens: 0,
    }
}
