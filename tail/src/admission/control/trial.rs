//! What would show that a new limit on starts was set by chance.

use super::line::Line;
use super::turns::Turns;

/// A new limit is lifted if its evidence does not last for this many admissions.
const ADMISSIONS: u32 = 64;

/// A few starts may be in order by chance, so that order must last for this many first-token limits.
const ORDER_ON_TRIAL: f64 = 2.0;

#[derive(Debug, Default)]
pub(super) struct Trial {
    admissions_left: u32,
    /// The line that the limit was set for has not moved.
    pub(super) is_unproven: bool,
    /// No stream was making progress when it was set.
    pub(super) is_for_hang: bool,
    /// When it was set, if only a few starts in order spoke for it.
    for_order_at: Option<f64>,
    /// When it was set on the line alone, unless someone in that line has been late since.
    in_time_since: Option<f64>,
}

impl Trial {
    pub(super) fn new(turns: &Turns, is_for_hang: bool, is_line_alone: bool, now: f64) -> Self {
        Self {
            admissions_left: ADMISSIONS,
            is_unproven: true,
            is_for_hang,
            for_order_at: turns.rest_on_order().then_some(now),
            in_time_since: (is_line_alone && !is_for_hang).then_some(now),
        }
    }

    pub(super) fn admitted(&mut self) {
        self.admissions_left = self.admissions_left.saturating_sub(1);
    }

    pub(super) fn goes_on(&self) -> bool {
        self.admissions_left > 0
    }

    /// Whether the order that spoke for the limit has broken.
    pub(super) fn has_lost_order(&mut self, turns: &Turns, deadline: f64, now: f64) -> bool {
        (self.for_order_at).take_if(|at| now - *at > ORDER_ON_TRIAL * deadline);
        (self.for_order_at).is_some_and(|at| turns.had_disorder_since(at))
    }

    /// Whether the whole line that it was set for has started in time. In an overload, the last of that
    /// line would have waited far longer than the first.
    pub(super) fn was_in_time(
        &mut self,
        line: Line,
        is_limited: bool,
        deadline: f64,
        now: f64,
    ) -> bool {
        self.in_time_since
            .take_if(|_| line.wait > deadline || !is_limited);
        self.in_time_since.is_some_and(|at| now - line.wait > at)
    }
}
