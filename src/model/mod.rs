//! What is promised, what is recorded, and the judge between them. Nothing here reads a clock or
//! does I/O.

pub(crate) mod class;
pub(crate) mod config;
pub(crate) mod content;
pub mod headroom;
mod known;
pub(crate) mod label;
pub(crate) mod objective;
pub(crate) mod outcome;
pub(crate) mod progress;
pub(crate) mod record;
pub(crate) mod settled;
pub(crate) mod slo;
pub mod snapshot;
pub mod stage;
pub(crate) mod think;
mod units;
pub(crate) mod usage;
pub(crate) mod verdict;
pub(crate) mod vocabulary;
