//! The room that a flood leaves free for lighter tenants.
//!
//! To go first is not enough where answers are so long that a slot may not come free in time. Each free
//! slot costs goodput, so there are only as many as refusals have shown to be needed.

/// The share of a light tenant's requests that may be refused.
const REFUSALS_TO_AIM_FOR: f64 = 0.02;

/// It ends when no light tenant has come for this many seconds.
const LASTS: f64 = 30.0;

#[derive(Debug, Default)]
pub(super) struct Reserve {
    slots: f64,
    needed_at: f64,
}

impl Reserve {
    pub(super) fn slots(&self, now: f64) -> usize {
        match now - self.needed_at < LASTS {
            true => self.slots.ceil() as usize,
            false => 0,
        }
    }

    /// Learns from what a light tenant's request got.
    pub(super) fn decided(&mut self, is_refused: bool, most: usize, now: f64) {
        let change = f64::from(is_refused) - REFUSALS_TO_AIM_FOR;
        self.slots = (self.slots + change).clamp(0.0, most as f64);
        self.needed_at = now;
    }
}
