//! A limit on the requests that are on their way to one milestone: the first chunk, or the end.
//!
//! By Little's law, the requests on the way are the rate at which they get there, times the time
//! that it takes. So the window is that rate times the time that they can afford. It is in force
//! only once requests are late or bound to be, so it does not hold back a service that is on time.

use super::average::{Average, Rate};

/// The window comes into force when this share of recent requests was late.
const LATE_TO_ENGAGE: f64 = 0.15;

/// The share of late requests that the window aims for.
const LATE_TO_AIM_FOR: f64 = 0.01;

/// How much of the way from a lone request's time to the limit is used: least, at first, and most.
const FILL: [f64; 3] = [0.2, 0.4, 0.7];
const FILL_STEP: f64 = 0.01;

/// A window that has held nobody back for this many limits is lifted.
const LIFT_AFTER: f64 = 10.0;

/// One request that has reached the milestone.
pub(super) struct Passage {
    /// The share of its limit that it took once admitted.
    pub(super) share: f64,
    pub(super) limit: f64,
    pub(super) was_late: bool,
    /// No other request was on the way when it was admitted.
    pub(super) was_alone: bool,
}

#[derive(Debug)]
pub(super) struct Window {
    /// The limits of the requests that pass, added up, for each second with some on the way.
    throughput: Rate,
    /// The share of its limit that a request takes with none ahead. No window can shorten that.
    alone: Average,
    late: f64,
    fill: f64,
    /// While it is in force: when it last held someone back.
    needed_at: Option<f64>,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            throughput: Rate::default(),
            alone: Average::default(),
            late: 0.0,
            fill: FILL[1],
            needed_at: None,
        }
    }
}

impl Window {
    pub(super) fn size(&self) -> Option<usize> {
        self.needed_at?;
        let alone = self.alone.mean().unwrap_or(0.0);
        // Where even a lone request is late, a little more lateness is allowed.
        let share = alone + self.fill * (1.0 - alone).max(0.25 * alone);
        Some(((self.throughput.get().unwrap_or(0.0) * share).round() as usize).max(1))
    }

    /// Counts time in which some requests were on the way.
    pub(super) fn busy_for(&mut self, time: f64) {
        self.throughput.pass(time);
    }

    pub(super) fn passed(&mut self, passage: &Passage, now: f64) {
        self.throughput.add(passage.limit, 2.0 * passage.limit);
        if passage.was_alone {
            // One outlier must not set the standard for the rest.
            self.alone.add(passage.share.min(2.0));
        }
        let late = f64::from(u8::from(passage.was_late));
        self.late += (late - self.late) / 16.0;
        if let Some(needed_at) = self.needed_at {
            self.fill = (self.fill + FILL_STEP * (LATE_TO_AIM_FOR - late)).clamp(FILL[0], FILL[2]);
            if now - needed_at > LIFT_AFTER * passage.limit {
                self.needed_at = None;
            }
        }
        if self.late > LATE_TO_ENGAGE {
            self.needed_at = Some(now);
        }
    }

    /// Comes into force without waiting for late passages, if the next of those `on_the_way` has
    /// taken this `share` of its limit and the last of them cannot be on time.
    pub(super) fn look(&mut self, share: f64, on_the_way: usize, now: f64) {
        let is_slow = (self.alone.mean()).is_some_and(|alone| share > FILL[1].max(2.0 * alone));
        let is_crowded = (self.throughput.get()).is_some_and(|most| on_the_way as f64 > most);
        if share > 1.0 || (is_slow && is_crowded) {
            self.needed_at = Some(now);
        }
    }

    /// Notes that the window is holding requests back.
    pub(super) fn needed(&mut self, now: f64) {
        self.needed_at = self.needed_at.map(|_| now);
    }
}
