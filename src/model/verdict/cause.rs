//! From a miss's record to its likely cause.

use std::fmt;
use std::time::Duration;

use super::{Verdict, Violation};
use crate::model::objective::Part;
use crate::model::record::stall_excess;
use crate::model::stage::{LOAD, UPSTREAM};
use crate::{Objective, Outcome, Record};

/// By how much a long prompt may be slower to read, for each token, than a short one was.
const LONG_PROMPTS_SLOWER: f64 = 2.0;
/// The most seconds for each token that the reading of a prompt is taken to need.
const SLOWEST_PREFILL: f64 = 0.01;

/// The likely cause of a miss, as far as its own record shows. It prints as a phrase for people.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// Only the first token was late: queueing or prefill.
    Waiting,
    /// Only the pace was too slow.
    Decoding,
    /// The first token was late, and the pace was too slow as well.
    Overload,
    /// Only the total time was over: a long answer, or slowness that no other limit covers.
    Length,
    /// It ended badly: an error, a cut, a hang-up, a fallback or an empty answer.
    Ending,
    /// The consumer was slow to take the output, by enough to account for the miss.
    SlowConsumer,
    /// It was refused, by admission control or by a quota.
    Shed,
    /// Its output was held back, and then came all at once or in bursts.
    Buffering,
    /// It stalled while a long prompt was being read. That is a coincidence, and no proof.
    LongPromptNearby,
    /// It stalled together with every other open request.
    Freeze,
    /// It stalled, and no other request was seen to.
    Stall,
}

impl Cause {
    /// Its name in a span and in a report.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Decoding => "slow_decode",
            Self::Overload => "overload",
            Self::Length => "output_length",
            Self::Ending => "errors",
            Self::SlowConsumer => "slow_consumer",
            Self::Shed => "shed",
            Self::Buffering => "buffering",
            Self::LongPromptNearby => "long_prompt_nearby",
            Self::Freeze => "freeze",
            Self::Stall => "stall",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Waiting => "late first token: look at queueing or prefill",
            Self::Decoding => "slow decode: look at batch size or prefill chunk size",
            Self::Overload => "late first token and slow decode: look for overload",
            Self::Length => "too long in all: look at output length",
            Self::Ending => "ended badly: look at the outcome and finish reason",
            Self::SlowConsumer => "slow consumer: look at the client and its network",
            Self::Shed => "shed: look at the load, and at what refused it",
            Self::Buffering => "buffering: look for a gateway that holds output back",
            Self::LongPromptNearby => "stalled beside a long prompt: look at prefill chunk size",
            Self::Freeze => "all streams stalled together: look at what stopped the server",
            Self::Stall => "stalled, and no other stream was seen to: look at it and its server",
        })
    }
}

impl Record {
    /// Whether a whole stream came at once, after a wait. Its TPOT and its gaps then say nothing
    /// of the engine.
    pub fn came_at_once(&self) -> bool {
        const FEWEST_TOKENS: u64 = 8;
        const WAIT_TO_STREAMING: u32 = 20;
        const QUICKEST_TPOT: Duration = Duration::from_millis(1);
        let is_sudden = |wait: Duration| match self.tpot {
            Some(tpot) => tpot < QUICKEST_TPOT && self.streaming() < wait / WAIT_TO_STREAMING,
            None => self.chunks == Some(1),
        };
        self.outcome == Outcome::Completed
            && self.output_tokens.max(self.chunks) >= Some(FEWEST_TOKENS)
            && self.sample(Objective::Ttft).is_some_and(is_sudden)
    }

    /// From the first chunk to the last.
    fn streaming(&self) -> Duration {
        let by_pace = || {
            let gaps = u32::try_from(self.output_tokens?.checked_sub(1)?).ok()?;
            self.tpot?.checked_mul(gaps)
        };
        let by_ends = || self.ttlt?.checked_sub(self.ttft?);
        by_ends().or_else(by_pace).unwrap_or_default()
    }

    /// Its longest gap, if that stands out from the others.
    fn stall(&self) -> Option<Duration> {
        let (longest, streaming) = (self.max_gap?, self.streaming());
        // The silence in which a stream ended is no part of its streaming.
        let others = streaming.checked_sub(longest).unwrap_or(streaming);
        let chunks = self.chunks.or(self.output_tokens)?;
        stall_excess(longest.as_secs_f64(), others.as_secs_f64(), chunks).map(|_| longest)
    }

    /// Whether the prompt that was being read was long enough to account for the shared stall.
    fn stalled_beside_long_prompt(&self, stall: Duration) -> bool {
        let own_wait = self.ttft.filter(|&wait| wait < stall);
        let own_pace = own_wait.zip(self.input_tokens.filter(|&tokens| tokens > 0));
        let pace = own_pace.map_or(SLOWEST_PREFILL, |(wait, tokens)| {
            SLOWEST_PREFILL.min(LONG_PROMPTS_SLOWER * wait.as_secs_f64() / tokens as f64)
        });
        (self.nearby_prompt_tokens)
            .is_some_and(|tokens| tokens as f64 * pace >= stall.as_secs_f64())
    }
}

impl Verdict {
    /// The likely cause. `None` unless it is a miss.
    pub fn cause(&self) -> Option<Cause> {
        self.cause
    }

    pub(super) fn find_cause(&self, record: &Record) -> Cause {
        // An empty answer fails `ttft` however soon it comes, and then nobody waited.
        let was_over = |objective: Objective| {
            self.measured.get(objective.place()) > self.limits.get(objective.place())
        };
        let [start, pace, total] = [Part::Start, Part::Pace, Part::Total].map(|part| {
            let mut times = Objective::TIMED.iter().copied();
            times.any(|time| time.part() == Some(part) && was_over(time))
        });
        let explains = |lost| self.violations().any(|it| it.is_due_to(lost, record));
        // All requests wait together for a model that is being loaded, and their records say so.
        let is_freeze = |&stall: &Duration| record.stage(LOAD) < Some(stall / 2);
        let shared_stall = record
            .shared_stall
            .filter(|it| explains(*it) && is_freeze(it));
        match (record.outcome, shared_stall) {
            _ if self.is_explained_by_consumer(record) => Cause::SlowConsumer,
            (Outcome::Rejected, _) => Cause::Shed,
            // A server that dies is slow first. A timeout or a hang-up only follows from slowness.
            (Outcome::Failed | Outcome::CutOff | Outcome::Dropped, _) => Cause::Ending,
            _ if !(start || pace || total) => Cause::Ending,
            _ if start && was_held_back(record) => Cause::Buffering,
            _ if self.is_explained_by_bursts(record) => Cause::Buffering,
            (_, Some(stall)) if record.stalled_beside_long_prompt(stall) => Cause::LongPromptNearby,
            (_, Some(_)) => Cause::Freeze,
            _ if start && pace => Cause::Overload,
            _ if start => Cause::Waiting,
            _ if record.stall().is_some_and(explains) => Cause::Stall,
            _ if pace => Cause::Decoding,
            _ => Cause::Length,
        }
    }

    /// Whether each broken limit would have held without the wait for one burst to fill. A stream
    /// that is quick but for one stall has two bursts too.
    fn is_explained_by_bursts(&self, record: &Record) -> bool {
        let waits = record
            .bursts
            .and_then(|it| u32::try_from(it).ok()?.checked_sub(1));
        let Some(wait) = waits.and_then(|waits| record.streaming().checked_div(waits)) else {
            return false;
        };
        let is_regular = record.max_gap <= wait.checked_mul(2)
            && (waits > Some(1) || record.ttft >= Some(wait / 2));
        let explains =
            |it: Violation| it.objective != Objective::Tpot && it.is_due_to(wait, record);
        is_regular && self.violations().all(explains)
    }

    /// Whether each broken limit would have held without the consumer's wait, and that wait was
    /// most of the time in question. Many short waits must not take the blame for one stall.
    fn is_explained_by_consumer(&self, record: &Record) -> bool {
        let Some(wait) = record.consumer_wait else {
            return false;
        };
        let explains = |violation: Violation| {
            // Nothing has been handed over before the first chunk.
            let span = violation
                .span(record)
                .filter(|_| violation.objective != Objective::Ttft);
            span.is_some_and(|(all, excess)| wait >= excess.max(all / 2))
        };
        self.violations().next().is_some() && self.violations().all(explains)
    }
}

impl Violation {
    /// The stretch of the request that the limit is about, and by how much that was too long.
    fn span(&self, record: &Record) -> Option<(Duration, Duration)> {
        let measured = self.measured?;
        let all = match self.objective {
            Objective::Tpot => record.streaming(),
            _ => measured,
        };
        let share_over = 1.0 - self.limit.div_duration_f64(measured);
        let excess = Duration::try_from_secs_f64(all.as_secs_f64() * share_over).ok()?;
        Some((all, excess))
    }

    /// Whether one loss of time was most of the excess, and no mere last straw. A stall that is
    /// seen from outside looks a little shorter than it was.
    fn is_due_to(&self, lost: Duration, record: &Record) -> bool {
        let unanswered = || Some((record.e2e?, record.e2e?.saturating_sub(self.limit)));
        let span = self.span(record).or_else(unanswered);
        span.is_some_and(|(all, excess)| lost >= (excess / 2).max(all / 5))
    }
}

/// Whether it came at once, after a wait that its stages do not account for.
fn was_held_back(record: &Record) -> bool {
    let stages = record.stages.iter().filter(|(name, _)| **name != *UPSTREAM);
    let staged = stages.fold(Duration::ZERO, |sum, &(_, took)| sum.saturating_add(took));
    record.came_at_once() && Some(staged.saturating_mul(2)) < record.ttft
}
