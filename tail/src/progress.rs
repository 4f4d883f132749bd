use std::time::Duration;

use tokio::time::Instant;

/// The timing of the primary or the fallback, from its own start.
///
/// The clock stands still while the consumer holds an item, so that a slow reader is never taken
/// for a slow upstream.
pub(crate) struct Progress {
    start: Instant,
    /// The start, moved forward by each pause.
    origin: Instant,
    paused_at: Option<Instant>,
    pub(crate) first_output: Option<Duration>,
    pub(crate) last_output: Option<Duration>,
    pub(crate) max_gap: Option<Duration>,
    pub(crate) outputs: u32,
}

impl Progress {
    pub(crate) fn new(start: Instant) -> Self {
        Self {
            start,
            origin: start,
            paused_at: None,
            first_output: None,
            last_output: None,
            max_gap: None,
            outputs: 0,
        }
    }

    pub(crate) fn pause(&mut self, now: Instant) {
        self.paused_at = Some(now);
    }

    pub(crate) fn resume(&mut self) {
        if let Some(paused_at) = self.paused_at.take() {
            self.origin += paused_at.elapsed();
        }
    }

    fn elapsed(&self, now: Instant) -> Duration {
        self.paused_at.unwrap_or(now).duration_since(self.origin)
    }

    /// Whether the consumer has taken more of the time than the upstream.
    pub(crate) fn was_held_up(&self, now: Instant) -> bool {
        self.origin - self.start > self.elapsed(now)
    }

    pub(crate) fn output(&mut self, now: Instant) {
        let at = self.elapsed(now);
        let gap = self.last_output.map(|last| at.saturating_sub(last));
        self.max_gap = self.max_gap.max(gap);
        self.first_output.get_or_insert(at);
        self.last_output = Some(at);
        self.outputs = self.outputs.saturating_add(1);
    }

    /// When `limit` will have elapsed, if the clock runs on.
    pub(crate) fn reaches(&self, limit: Duration) -> Option<Instant> {
        self.origin.checked_add(limit)
    }

    /// When the present silence will have lasted for `limit`. There is none before the first output.
    pub(crate) fn silent_for(&self, limit: Duration) -> Option<Instant> {
        self.reaches(self.last_output?.checked_add(limit)?)
    }

    /// The mean time from one output to the next.
    pub(crate) fn mean_gap(&self) -> Option<Duration> {
        let span = self.last_output?.saturating_sub(self.first_output?);
        span.checked_div(self.outputs.saturating_sub(1))
    }
}
