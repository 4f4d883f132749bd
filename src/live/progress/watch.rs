//! The progress of a monitor, or of one value of a label. Times are the monitor's age, in microseconds.

use super::look::{Look, Output};
use crate::Progress;
use crate::support::micros::{MINUTE, SECOND};

const FAILURES_IN_A_ROW: u32 = 5;
/// A replica that is out gets no traffic, and so can show nothing. This long after the last sign of
/// its trouble, it is tried again.
const RETRY_AFTER: u64 = 15 * SECOND;
/// A wait or a failure that is this old says nothing about the present.
const MEMORY: u64 = 5 * MINUTE;
/// By how much upkeep and a record may differ on the time of one chunk.
const ROUNDING: u64 = 10;

#[derive(Debug, Default)]
pub(super) struct Watch {
    looked_at: u64,
    last_output: Option<u64>,
    /// Since that output, the time in which a request waited, and in which two did. They add up
    /// over requests, so that neither an arrival nor a client that gives up restarts them.
    waited: [u64; 2],
    unanswered: Unanswered,
    failures: u32,
    has_new_failure: bool,
    /// When a request last waited or failed.
    troubled_at: u64,
    is_awaited: bool,
    has_waiting_stream: bool,
    outage: Option<Outage>,
}

/// How long calls for a whole answer have been open since the last answer. Their clients may all
/// give up before any is due.
#[derive(Debug, Default)]
struct Unanswered {
    by_one: u64,
    /// As a share of the time that those two were allowed.
    by_two: f64,
}

/// It lasts until there is output, so the first request of a new try shows whether it goes on.
#[derive(Debug)]
struct Outage {
    state: Progress,
    since: u64,
    retry_at: u64,
    /// A server that takes no connections may still finish the streams that it has.
    needs_new_request: bool,
}

impl Outage {
    /// While one request finds out whether a stall goes on, no other need be risked. A failure
    /// shows at once, so there is no such wait after those.
    fn is_being_tried(&self, look: &Look) -> bool {
        self.state == Progress::Stalled
            && (look.waiting >= 2 || look.latest_arrival > Some(self.since))
    }
}

impl Watch {
    pub(super) fn progress(&self) -> Progress {
        match &self.outage {
            Some(outage) if self.looked_at < outage.retry_at => outage.state,
            _ if self.is_awaited => Progress::Flowing,
            _ => Progress::Idle,
        }
    }

    /// Whether a new watch would do as well.
    pub(super) fn is_blank(&self) -> bool {
        let has_waited = self.waited != [0; 2] || self.unanswered.by_one > 0;
        !self.is_awaited && self.outage.is_none() && self.failures == 0 && !has_waited
    }

    pub(super) fn note_output(&mut self, output: Output) {
        self.last_output = self.last_output.max(Some(output.at));
        (self.waited, self.unanswered) = Default::default();
        (self.failures, self.has_new_failure) = (0, false);
        let ends = |it: &mut Outage| !it.needs_new_request || output.arrival >= it.since;
        self.outage.take_if(ends);
    }

    /// For an answer with no chunk, such as an embedding, which a server may give while its
    /// generation is stuck.
    pub(super) fn note_bare_answer(&mut self, output: Output) {
        self.unanswered = Unanswered::default();
        if !self.has_waiting_stream {
            self.note_output(output);
        }
    }

    /// For a chunk that may have been noted before.
    pub(super) fn note_if_new(&mut self, output: Option<Output>) {
        let known = self.last_output.map(|at| at + ROUNDING);
        if let Some(output) = output.filter(|it| Some(it.at) > known) {
            self.note_output(output);
        }
    }

    /// It takes effect at the next look, which may find that other requests have had output.
    pub(super) fn note_failure(&mut self, now: u64) {
        self.failures = self.failures.saturating_add(1);
        (self.has_new_failure, self.troubled_at) = (true, now);
    }

    pub(super) fn note_refusal(&mut self, now: u64) {
        self.go_out(Progress::Failing, now).needs_new_request = true;
    }

    pub(super) fn look(&mut self, look: &Look, now: u64) {
        let now = now.max(self.looked_at);
        let step = now - std::mem::replace(&mut self.looked_at, now);
        self.note_if_new(look.output);
        if now.saturating_sub(self.troubled_at) > MEMORY {
            (self.waited, self.unanswered, self.failures, self.outage) = Default::default();
        }
        (self.is_awaited, self.has_waiting_stream) = (look.waiting > 0, look.has_stream);
        let time_of_two = look.time_of_two_whole();
        if self.is_awaited || time_of_two.is_some() {
            self.troubled_at = now;
        }

        let quiet = now.saturating_sub(self.last_output.unwrap_or(0));
        for (waited, silence) in self.waited.iter_mut().zip(look.silences) {
            *waited = (*waited + silence.min(step)).min(quiet);
        }
        let [first, second] = look.whole_silences.map(|it| it.min(step).min(quiet));
        self.unanswered.by_one += first;
        self.unanswered.by_two += time_of_two.map_or(0.0, |time| second as f64 / time as f64);
        let is_unanswered = time_of_two.is_some() && self.unanswered.by_two > 1.0 + 1e-9;
        // The age of a call includes its upload, in which it did not wait.
        let overdue = look.overdue.min(self.unanswered.by_one);
        let [by_one, by_two] = self.waited;
        let allowed = look.allowed_silence();
        // Beside one stuck stream, a newcomer gets the time for its first token.
        let is_stalled = look.waiting >= 2
            && by_one.max(overdue) > allowed
            && by_two >= look.first_token_limit.min(allowed);
        let has_failed = std::mem::take(&mut self.has_new_failure);
        if has_failed && self.failures >= FAILURES_IN_A_ROW {
            self.go_out(Progress::Failing, now);
        } else if is_stalled || is_unanswered {
            self.go_out(Progress::Stalled, now);
        } else if let Some(outage) = &self.outage
            && (has_failed || outage.is_being_tried(look))
        {
            self.go_out(outage.state, now);
        }
    }

    fn go_out(&mut self, state: Progress, now: u64) -> &mut Outage {
        self.troubled_at = now;
        let outage = self.outage.get_or_insert(Outage {
            state,
            since: now,
            retry_at: now,
            needs_new_request: false,
        });
        (outage.state, outage.retry_at) = (state, now + RETRY_AFTER);
        outage
    }
}
