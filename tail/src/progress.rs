use std::time::Duration;

use goodput::RequestHandle;
use tokio::time::Instant;

/// Nothing says when a pause ends, so a call that is in one looks again: at most this often.
const PAUSE_CHECK: Duration = Duration::from_millis(10);

/// The timing of the primary or the fallback, from its own start.
///
/// The clock stands still while the consumer holds an item, and during the request's
/// [pauses](RequestHandle::pause). So neither a slow reader nor a slow tool is taken for a slow
/// upstream.
pub(crate) struct Progress {
    start: Instant,
    /// The start, moved forward by the time that the clock stood still.
    origin: Instant,
    held_at: Option<Instant>,
    /// The request's pauses so far, as last read.
    paused: Duration,
    is_paused: bool,
    /// Whether the caller asked for a stream, as last read.
    pub(crate) is_streamed: bool,
    /// Whether the request's tracker has seen any output.
    is_tracked: bool,
    /// The first output that the tracker took for the answer, and not for reasoning.
    pub(crate) first_answer: Option<Duration>,
    pub(crate) first_output: Option<Duration>,
    pub(crate) last_output: Option<Duration>,
    pub(crate) max_gap: Option<Duration>,
    pub(crate) outputs: u32,
}

impl Progress {
    pub(crate) fn new(request: &RequestHandle, start: Instant) -> Self {
        Self {
            start,
            origin: start,
            held_at: None,
            paused: request.progress().paused,
            is_paused: false,
            is_streamed: true,
            is_tracked: false,
            first_answer: None,
            first_output: None,
            last_output: None,
            max_gap: None,
            outputs: 0,
        }
    }

    /// Reads what only the request knows: its pauses, and whether its answer has begun.
    pub(crate) fn follow(&mut self, request: &RequestHandle) {
        let seen = request.progress();
        let paused = seen.paused.saturating_sub(self.paused);
        self.paused = self.paused.max(seen.paused);
        (self.is_paused, self.is_streamed) = (seen.is_paused, seen.streamed);
        // A pause while the consumer held an item is already part of that time.
        self.origin += self.held_at.take().map_or(paused, |at| at.elapsed());
        self.is_tracked = seen.chunks > 0;
        if seen.answered {
            self.first_answer = self.first_answer.or(self.last_output);
        }
    }

    /// Output that no tracker has seen may be the answer, for all that anyone knows.
    pub(crate) fn awaits_answer(&self) -> bool {
        self.first_answer.is_none() && (self.is_tracked || self.outputs == 0)
    }

    /// The consumer has an item, until the next [`Self::follow`].
    pub(crate) fn hand_over(&mut self, now: Instant) {
        self.held_at = Some(now);
    }

    fn elapsed(&self, now: Instant) -> Duration {
        self.held_at.unwrap_or(now).duration_since(self.origin)
    }

    /// For how long the clock has stood still.
    pub(crate) fn stood_still(&self) -> Duration {
        self.origin - self.start
    }

    /// Whether the consumer and pauses have taken more of the time than the upstream.
    pub(crate) fn was_held_up(&self, now: Instant) -> bool {
        self.stood_still() > self.elapsed(now)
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
        let not_yet = if self.is_paused {
            PAUSE_CHECK
        } else {
            Duration::ZERO
        };
        self.origin.checked_add(limit)?.checked_add(not_yet)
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
