//! One request in flight: its owner's tracker, the handles of others, and what they share.

mod details;
mod handle;
mod handoff;
#[cfg(test)]
mod handoff_model;
mod tracker;

use std::sync::{Arc, OnceLock};

pub(crate) use details::Details;
pub use handle::{RequestHandle, StageGuard};
pub(crate) use handoff::{Counted, Handoff};
pub use tracker::Tracker;

use crate::Settled;
use crate::live::monitor::Shard;
use crate::support::clock::Tick;

/// What the hand-off is made of. Its model check builds the same file on `loom`'s.
mod sync {
    pub(super) use std::sync::Mutex;
    pub(super) use std::sync::atomic::{AtomicU16, AtomicU64};
}

/// What the tracker, the handles and upkeep all see of a request.
// In this order so that a token, and upkeep's look, touch as few cache lines as they can.
#[repr(C)]
pub(crate) struct Request {
    shard: Arc<Shard>,
    pub(crate) handoff: Handoff<Details>,
    /// The result, kept only while someone could still ask for it.
    settled: OnceLock<Box<Settled>>,
}

impl Request {
    fn new(shard: Arc<Shard>, arrival: Tick, details: Details) -> Self {
        Self {
            shard,
            handoff: Handoff::new(arrival, details),
            settled: OnceLock::new(),
        }
    }
}
