//! The primary's calls and misses, by the time at which the calls began.
//!
//! A stream can miss long after it began. Its miss is weighed against the calls that began with it,
//! not against those that begin now: the late failures of a burst would outnumber those.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::circuit::Settings;

const SLICES_PER_WINDOW: u32 = 10;

/// About a hundred windows of steady traffic. A call that is older counts as a new one.
const MAX_SLICES: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Window {
    slices: VecDeque<Slice>,
}

#[derive(Debug)]
struct Slice {
    start: Instant,
    calls: u64,
    misses: u64,
}

impl Window {
    /// Counts a call that begins now, and gives the place of its slice.
    pub(super) fn add_call(&mut self, settings: &Settings, now: Instant) -> usize {
        match self.slices.back_mut() {
            Some(slice) if now - slice.start < settings.window / SLICES_PER_WINDOW => {
                slice.calls += 1;
            }
            _ => {
                if self.slices.len() == MAX_SLICES {
                    self.slices.pop_front();
                }
                self.slices.push_back(Slice {
                    start: now,
                    calls: 1,
                    misses: 0,
                });
            }
        }
        self.slices.len() - 1
    }

    /// Counts the miss of a call that `began` earlier, or is new. Returns whether too many of the
    /// calls of its time have now missed.
    pub(super) fn add_miss(
        &mut self,
        began: Option<Instant>,
        settings: &Settings,
        now: Instant,
    ) -> bool {
        let after = |began| self.slices.partition_point(|slice| slice.start <= began);
        let known = began.and_then(|began| after(began).checked_sub(1));
        let place = known.unwrap_or_else(|| self.add_call(settings, now));
        self.slices[place].misses += 1;
        self.is_failing(place, settings)
    }

    /// Judges the window that ends with one slice. Short of `min_samples` calls it stretches back,
    /// and then forward.
    fn is_failing(&self, place: usize, settings: &Settings) -> bool {
        let (end, needed) = (self.slices[place].start, settings.min_samples as f64);
        let earlier = self.slices.range(..=place).rev();
        let earlier = earlier.map(|slice| (slice, end - slice.start <= settings.window));
        let later = self.slices.range(place + 1..).map(|slice| (slice, false));
        let (mut calls, mut misses) = (0.0, 0.0);
        for (slice, is_within) in earlier.chain(later) {
            // Only what is needed, or one busy second would outweigh a long, quiet outage after it.
            let wanted = if is_within { f64::MAX } else { needed - calls };
            if wanted <= 0.0 {
                break;
            }
            let taken = wanted.min(slice.calls as f64);
            calls += taken;
            misses += slice.misses as f64 * taken / slice.calls as f64;
        }
        calls >= needed && misses / calls >= settings.threshold
    }
}
