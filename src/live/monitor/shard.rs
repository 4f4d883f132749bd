//! One thread's share of the open requests and the counts, so that cores do not contend.
//!
//! Locks are taken in this order: the shard, a request or a class's totals, then the store's.

use std::sync::{Arc, Mutex, MutexGuard};

use super::batch::Batches;
use super::open::{OpenSet, Slot};
use super::{Plan, Shared, Warning};
use crate::live::request::{Claim, Counted, Request};
use crate::model::class::MAX_TIERS;
use crate::model::config::ClassId;
use crate::model::objective::ObjectiveSet;
use crate::model::snapshot::OpenRequest;
use crate::series::{Ended, Entry, Names, SetId, Sighting, Writer, grown};
use crate::support::clock::Tick;
use crate::support::lock::lock;
use crate::{Grade, Outcome, Record, Settled};

// Aligned so that no two shards share a cache line, nor the pair that is fetched together.
#[repr(align(128))]
pub(crate) struct Shard {
    shared: Arc<Shared>,
    writer: Writer,
    state: Mutex<State>,
}

struct State {
    /// The shard's own copy of the plan in force, or of one that it has yet to find replaced.
    plan: Arc<Plan>,
    open: OpenSet<Arc<Request>>,
    batches: Batches,
}

/// A request as it ends.
pub(crate) struct Closing<'a> {
    /// `None` for one that was timed elsewhere.
    pub(crate) slot: Option<Slot>,
    pub(crate) plan: &'a Plan,
    pub(crate) class: ClassId,
    pub(crate) at: Tick,
    /// What upkeep counted while it was open, and where.
    pub(crate) counted: Counted,
    pub(crate) counted_in: Option<SetId>,
    pub(crate) settled: &'a Settled,
    pub(crate) gaps: &'a [u32],
}

/// What a walk over the open requests finds.
#[derive(Default)]
pub(super) struct Sweep {
    /// By the class's key.
    pub(super) loads: Vec<Load>,
    /// The requests whose miss of tier `main` became certain, if anybody listens for those.
    pub(super) misses: Vec<OpenRequest>,
}

/// One class's open requests.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Load {
    pub(super) in_flight: u64,
    pub(super) longest_silence: u64,
}

impl Shard {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            writer: Writer::new(&shared.store),
            state: Mutex::new(State {
                plan: Arc::new(shared.plan().local_copy()),
                open: OpenSet::new(),
                batches: Batches::default(),
            }),
            shared,
        }
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }

    pub(crate) fn writer(&self) -> &Writer {
        &self.writer
    }

    #[inline]
    fn up_to_date(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        if !self.shared.is_in_force(&state.plan) {
            state.plan = Arc::new(self.shared.plan().local_copy());
        }
        state
    }

    pub(super) fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.up_to_date().plan)
    }

    #[inline]
    pub(crate) fn open(
        self: &Arc<Self>,
        arrival: Tick,
        started_unix_millis: u64,
    ) -> (Slot, Arc<Request>) {
        let mut state = self.up_to_date();
        let plan = Arc::clone(&state.plan);
        let request = Arc::new(Request::new(
            Arc::clone(self),
            plan,
            arrival,
            started_unix_millis,
        ));
        (state.open.insert(Arc::clone(&request)), request)
    }

    /// Counts all that upkeep has not, logs the request, and only then takes it out of the open
    /// ones: a shutdown waits for that.
    pub(crate) fn close(&self, closing: Closing<'_>) {
        let Closing {
            plan,
            settled,
            gaps,
            ..
        } = closing;
        let (record, class) = (settled.record(), plan.config.by_id(closing.class).1);
        let Some(class_plan) = plan.class(closing.class) else {
            return;
        };

        let (mut entries, mut tiers) = ([Entry::default(); MAX_TIERS], 0);
        for (place, (_, slo)) in entries.iter_mut().zip(class.tiers()) {
            let (grade, failed) = if tiers == 0 {
                settled.verdict().brief()
            } else {
                slo.judge(record).brief()
            };
            *place = entry(tiers, grade, failed, closing.counted);
            if place.grade == Some(Grade::Good) {
                place.good_tokens = record.output_tokens.unwrap_or(0);
            }
            if slo.lacks_count(record) && record.outcome == Outcome::Completed {
                self.shared.warn(Warning::NoCount, &class_plan.name);
            }
            tiers += 1;
        }
        let (entries, times) = (entries.get(..tiers).unwrap_or_default(), &record.times());

        let mut counting = self.writer.lock();
        let names = Names {
            model: record.model.as_deref(),
            labels: &record.labels,
        };
        let named = || counting.set_of(&class_plan.counters, names, sighting(record));
        let set = closing.counted_in.unwrap_or_else(named);
        counting.request(
            set,
            &class_plan.counters,
            Ended {
                class,
                record,
                times,
                entries,
                gaps,
            },
        );
        drop(counting);
        if let Some(log) = &self.shared.listeners.log {
            log.send(set, settled);
        }

        let mut state = lock(&self.state);
        if let Some(slot) = closing.slot {
            state.open.remove(slot);
        }
        let batch = state
            .batches
            .at(class_plan, self.shared.age(closing.at), &self.shared.store);
        batch.add(class_plan, set, entries, Some((settled, times)));
    }

    /// Counts the misses that have become certain, adds the open requests to each class's load, and
    /// brings the totals up to date.
    pub(super) fn sweep(&self, sweep: &mut Sweep) {
        let (mut claimed, shared) = (Vec::new(), &*self.shared);
        self.walk(|_, request, now| {
            let (observed, plan) = (request.observe(now), &request.plan);
            if let Some(class) = plan.class(request.handoff.class()) {
                let load = grown(&mut sweep.loads, class.counters.key);
                load.in_flight += 1;
                load.longest_silence = load.longest_silence.max(observed.silence);
            }
            if request.handoff.is_newly_named() {
                self.make_series(request);
            }
            let claim = request
                .handoff
                .claim(&plan.config, &observed.seen, |class, details| {
                    let counters = &plan.class(class)?.counters;
                    let named = || {
                        self.writer
                            .lock()
                            .set_of(counters, details.names(), Sighting::Open)
                    };
                    details.counted_in = Some(details.counted_in.unwrap_or_else(named));
                    details.counted_in
                });
            let Some(claim) = claim else { return };
            let is_new_miss = claim.before.tier(0).is_empty() && !claim.after.tier(0).is_empty();
            if is_new_miss && !shared.listeners.on_miss.is_empty() {
                sweep.misses.extend(request.describe(&observed));
            }
            claimed.push((Arc::clone(plan), claim, now));
        });
        for (plan, claim, at) in claimed {
            self.count_early(&plan, &claim, at);
        }
        self.flush();
    }

    pub(super) fn flush(&self) {
        lock(&self.state).batches.flush(&self.shared.store);
    }

    /// Makes an open request's series, so that a scrape can see their first increment. One that
    /// still lacks a label waits, or each label would bring a combination that nothing is counted in.
    fn make_series(&self, request: &Request) {
        let (handoff, plan) = (&request.handoff, &request.plan);
        handoff.with_open(|open| {
            let is_named = open.details.labels.len() == plan.config.labels().count();
            if let Some(class) = plan
                .class(handoff.class())
                .filter(|_| is_named || handoff.chunks() > 0)
            {
                handoff.set_newly_named(false);
                if open.details.counted_in.is_none() {
                    self.writer.lock().set_of(
                        &class.counters,
                        open.details.names(),
                        Sighting::Open,
                    );
                }
            }
        });
    }

    fn count_early(&self, plan: &Plan, claim: &Claim<Option<SetId>>, at: Tick) {
        let (Some(class), Some(set)) = (plan.class(claim.class), claim.detail) else {
            return;
        };
        let Claim { before, after, .. } = *claim;
        let tiers =
            (0..class.counters.tiers.len()).filter(|&tier| after.tier(tier) != before.tier(tier));
        let entries =
            Vec::from_iter(tiers.map(|tier| entry(tier, Grade::Miss, after.tier(tier), before)));
        self.writer.lock().verdicts(set, &class.counters, &entries);
        let mut state = lock(&self.state);
        let batch = state
            .batches
            .at(class, self.shared.age(at), &self.shared.store);
        batch.add(class, set, &entries, None);
    }

    /// Whether `request` is still among the open ones.
    pub(super) fn holds(&self, slot: Slot, request: &Arc<Request>) -> bool {
        lock(&self.state)
            .open
            .get(slot)
            .is_some_and(|held| Arc::ptr_eq(held, request))
    }

    /// Visits each open request, with a time read before it is looked at. It lets go of the lock
    /// between blocks, so that requests can start and end meanwhile.
    pub(super) fn walk(&self, mut visit: impl FnMut(Slot, &Arc<Request>, Tick)) {
        for index in 0.. {
            let state = lock(&self.state);
            let Some(block) = state.open.block(index) else {
                return;
            };
            let now = self.shared.clock.now();
            block.for_each(|(slot, request)| visit(slot, request, now));
        }
    }
}

#[inline]
fn sighting(record: &Record) -> Sighting {
    match record.outcome {
        Outcome::Completed => Sighting::Served,
        _ if record.chunks.is_some_and(|chunks| chunks > 0) => Sighting::Served,
        Outcome::Invalid => Sighting::Invalid,
        _ => Sighting::Unserved,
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
