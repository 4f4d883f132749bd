//! One request in flight: its owner's tracker, the handles of others, and what they share.

mod consumer;
mod details;
mod handle;
mod handoff;
#[cfg(test)]
mod handoff_model;
mod progress;
mod settle;
mod stages;
mod tracker;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use details::{Details, MAX_ATTRIBUTES};
pub use handle::RequestHandle;
pub(crate) use handoff::{Claim, Counted, Handoff, Observation};
pub use progress::RequestProgress;
pub use stages::StageGuard;
pub use tracker::Tracker;

use crate::Settled;
use crate::live::monitor::{Plan, Shard, Shared};
use crate::model::snapshot::OpenRequest;
use crate::support::clock::Tick;

/// What the hand-off is made of. Its model check builds the same file on `loom`'s.
mod sync {
    pub(super) use std::sync::Mutex;
    pub(super) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
}

/// What the tracker, the handles and upkeep all see of a request.
// In this order so that a token, and upkeep's look, touch as few cache lines as they can.
#[repr(C)]
pub(crate) struct Request {
    shard: Arc<Shard>,
    /// The config that it began with.
    pub(crate) plan: Arc<Plan>,
    pub(crate) handoff: Handoff<Details>,
    /// The result, kept only while someone could still ask for it.
    settled: OnceLock<Box<Settled>>,
}

impl Request {
    #[inline]
    pub(crate) fn new(
        shard: Arc<Shard>,
        plan: Arc<Plan>,
        arrival: Tick,
        started_unix_millis: u64,
    ) -> Self {
        Self {
            shard,
            handoff: Handoff::new(arrival, Details::new(started_unix_millis)),
            plan,
            settled: OnceLock::new(),
        }
    }

    #[inline]
    fn shared(&self) -> &Shared {
        self.shard.shared()
    }

    /// What it had reached by `now`, which must have been read before this call.
    #[inline]
    pub(crate) fn observe(&self, now: Tick) -> Observation {
        let paused = |details: &Details| details.paused_since_chunk(now);
        self.handoff
            .observe(now, self.shared().clock.scale(), paused)
    }

    /// The request as a user sees it, unless it has been settled.
    pub(crate) fn describe(&self, observed: &Observation) -> Option<OpenRequest> {
        let (class_name, class) = self.plan.config.by_id(self.handoff.class());
        self.handoff.with_open(|open| {
            let (details, seen) = (&open.details, open.seen().max(&observed.seen));
            let labels = details.labels.iter();
            OpenRequest {
                id: details.id.as_deref().map(str::to_owned),
                class: class_name.to_owned(),
                model: details.model.as_deref().map(str::to_owned),
                age: Duration::from_micros(observed.seen.e2e),
                silence: Duration::from_micros(observed.silence),
                chunks: self.handoff.chunks(),
                failed: class
                    .slo()
                    .broken_by(&self.handoff.judged(&seen))
                    .iter()
                    .collect(),
                labels: labels
                    .map(|(name, value)| (name.to_string(), value.to_string()))
                    .collect(),
            }
        })
    }
}
