use crate::support::clock::{Clock, Tick};

/// The time in which a stream's consumer had been handed an item and had not asked for the next.
#[derive(Debug, Default)]
pub(crate) struct Consumer {
    /// When it was last handed one, until it asks again.
    handed: Option<Tick>,
    /// The ticks that it has taken, once it has been handed anything.
    took: Option<u64>,
}

impl Consumer {
    pub(super) fn asked(&mut self, clock: &Clock) {
        if self.handed.is_some() {
            self.took = self.ticks_by(clock.now());
            self.handed = None;
        }
    }

    pub(super) fn handed_over(&mut self, now: Tick) {
        self.handed = Some(now);
        self.took.get_or_insert(0);
    }

    /// `None` if nothing was handed over, as when tokens are pushed to the tracker.
    pub(super) fn ticks_by(&self, now: Tick) -> Option<u64> {
        let waiting = self.handed.map_or(0, |since| now.0.saturating_sub(since.0));
        Some(self.took?.saturating_add(waiting))
    }
}
