use std::collections::VecDeque;

use tokio::time::Instant;

use super::circuit::Settings;

const SLICES_PER_WINDOW: u32 = 10;

/// The primary's recent calls and misses, in slices of time.
#[derive(Debug, Default)]
pub(super) struct Window {
    slices: VecDeque<Slice>,
    calls: u64,
    misses: u64,
}

#[derive(Debug)]
struct Slice {
    start: Instant,
    calls: u64,
    misses: u64,
}

impl Window {
    pub(super) fn add(&mut self, calls: u64, misses: u64, settings: &Settings, now: Instant) {
        match self.slices.back_mut() {
            Some(slice) if now - slice.start < settings.window / SLICES_PER_WINDOW => {
                slice.calls += calls;
                slice.misses += misses;
            }
            _ => self.slices.push_back(Slice {
                start: now,
                calls,
                misses,
            }),
        }
        self.calls += calls;
        self.misses += misses;
        self.forget(settings, now);
    }

    pub(super) fn is_failing(&self, settings: &Settings) -> bool {
        self.calls >= settings.min_samples
            && self.misses as f64 / self.calls as f64 >= settings.threshold
    }

    /// Drops what is older than the window, except for the calls needed to reach `min_samples`.
    fn forget(&mut self, settings: &Settings, now: Instant) {
        while let Some(oldest) = self.slices.front_mut() {
            if now - oldest.start <= settings.window {
                return;
            }
            let spare = self.calls.saturating_sub(settings.min_samples);
            if spare < oldest.calls {
                // Thin the slice, or one busy second would outweigh a long, quiet outage after it.
                let misses = (oldest.misses * spare).div_ceil(oldest.calls);
                oldest.calls -= spare;
                oldest.misses -= misses;
                self.calls -= spare;
                self.misses -= misses;
                return;
            }
            self.calls -= oldest.calls;
            self.misses -= oldest.misses;
            self.slices.pop_front();
        }
    }
}
