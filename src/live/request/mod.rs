//! One request in flight: its owner's tracker, the handles of others, and what they share.
//!
//! `tracker` starts a request and takes its tokens, `sweep` looks at it while it is open, and
//! `settle` ends it.

mod consumer;
mod details;
mod handle;
mod handoff;
#[cfg(test)]
mod handoff_model;
#[cfg(feature = "log")]
mod log_notes;
mod open;
mod progress;
mod settle;
mod shared_stall;
mod stages;
mod state;
mod sweep;
mod tracker;

pub(super) use details::MAX_ATTRIBUTES;
pub use handle::{RequestHandle, StageGuard};
pub(super) use open::OpenRequests;
pub use progress::RequestProgress;
pub use tracker::Tracker;

/// What the hand-off is made of. Its model check builds the same file on `loom`'s.
mod sync {
    pub(super) use std::sync::Mutex;
    pub(super) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
}
