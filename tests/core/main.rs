//! The core, through its public API and on the manual clock.

mod batch;
mod causes;
mod collect;
mod config;
mod endings;
mod exemplars;
mod headroom;
mod implied;
mod judge;
mod labels;
mod life_cycle;
mod log;
mod metrics;
mod objectives;
mod open_requests;
#[path = "../support/page.rs"]
mod page;
mod pauses;
mod percentiles;
mod pins;
mod progress;
mod progress_under_load;
mod properties;
mod race;
mod reader;
mod record;
mod recorders;
#[path = "../support/rig.rs"]
mod rig;
mod snapshot;
mod stages;
mod stress;
mod timing;
mod uncounted;
mod windows;

impl rig::Rig {
    /// What the monitor collects, read back from its text.
    fn page(&self) -> page::Page {
        page::Page::parse(&self.monitor.collect().to_string())
    }
}
