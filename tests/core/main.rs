//! The core, through its public API and on the manual clock.

mod config;
mod endings;
mod judge;
mod log;
mod metrics;
mod open_requests;
#[path = "../support/page.rs"]
mod page;
mod properties;
mod race;
mod record;
#[path = "../support/rig.rs"]
mod rig;
mod snapshot;
mod stages;
mod timing;
mod windows;
