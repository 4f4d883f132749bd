//! What the tracker, the handles and upkeep all see of a request.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::details::Details;
use super::handoff::{Handoff, Observation, Open};
use crate::Settled;
use crate::live::plan::Plan;
use crate::model::config::ClassId;
use crate::series::{ClassStore, LabelSet};
use crate::support::clock::Tick;

// In this order, so that a token touches one cache line.
#[repr(C)]
pub(in crate::live) struct Request {
    /// The config that it began with.
    pub(super) plan: Arc<Plan>,
    pub(super) handoff: Handoff<Details>,
    /// Written only under the lock.
    class: AtomicU16,
    pub(super) settled: OnceLock<Box<Settled>>,
}

impl Request {
    #[inline]
    pub(super) fn new(
        plan: Arc<Plan>,
        class: ClassId,
        arrival: Tick,
        started_unix_millis: u64,
    ) -> Self {
        let (trace, trace_id) = plan.shared.listeners.tell_of_start();
        let details = Details {
            started_unix_millis,
            trace,
            trace_id,
            ..Details::default()
        };
        Self {
            plan,
            handoff: Handoff::new(arrival, details),
            class: AtomicU16::new(class.0),
            settled: OnceLock::new(),
        }
    }

    pub(super) fn class(&self) -> &ClassStore {
        self.plan.class(self.class_id())
    }

    pub(super) fn class_id(&self) -> ClassId {
        ClassId(self.class.load(Relaxed))
    }

    pub(super) fn set_class(&self, open: &mut Open<Details>, class: ClassId) {
        self.class.store(class.0, Relaxed);
        open.details.is_newly_named = true;
    }

    /// What it had reached by `now`, which must have been read before the lock was taken.
    pub(super) fn observe(&self, open: &Open<Details>, now: Tick) -> Observation {
        let (scale, paused) = (
            self.plan.clock.scale(),
            open.details.paused_since_chunk(now),
        );
        self.handoff.observe(&open.marks, now, scale, paused)
    }

    /// Where it is counted while it is open.
    pub(super) fn label_set(&self, details: &Details) -> Arc<LabelSet> {
        let (store, was_served) = (&self.plan.shared.store, self.handoff.chunks() > 0);
        let by_names = || store.set_of(self.class(), details.names(), was_served);
        details.counted_in.clone().unwrap_or_else(by_names)
    }
}
