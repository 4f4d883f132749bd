//! Soft and hard deadlines.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use crate::progress::Progress;

/// What a timeout limits. Each is named after the [`Objective`](goodput::Objective) that it guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Deadline {
    /// The time from the request's arrival to its first output.
    Ttft,
    /// Any wait for more after the first output. Pings do not end a silence, and time that the
    /// consumer takes between items does not count. Nor does a [pause](goodput::RequestHandle::pause).
    MaxGap,
    /// The time from the request's arrival to the end of the stream.
    E2e,
    /// The time from the request's arrival to the first output that is not reasoning. The request's
    /// tracker tells the two apart.
    Ttfa,
}

impl fmt::Display for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ttft => "first-token",
            Self::MaxGap => "silence",
            Self::E2e => "total",
            Self::Ttfa => "first-answer",
        })
    }
}

/// The deadlines of a [`Call`](crate::Call). Each [`Deadline`] can have a soft limit, a hard one, or
/// both. A request that either kind cuts short is recorded as `timed_out`.
///
/// ```
/// use goodput_tail::{Deadline, Timeouts};
/// use std::time::Duration;
///
/// let timeouts = Timeouts::new()
///     .soft(Deadline::Ttft, Duration::from_secs(2)) // then try the fallback
///     .hard(Deadline::Ttft, Duration::from_secs(3)) // then give up
///     .soft(Deadline::MaxGap, Duration::from_secs(5)) // keep what has come
///     .hard(Deadline::E2e, Duration::from_secs(120));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Timeouts {
    soft: Limits,
    hard: Limits,
}

impl Timeouts {
    /// No deadlines yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Past `limit`, switches to the [fallback](crate::Call::fallback) if nothing has been sent yet.
    /// Otherwise the stream ends with what it has sent, and no error.
    ///
    /// For the fallback, the soft first-token and first-answer limits run again from its own start.
    /// The soft total limit also starts again if it has already passed.
    pub fn soft(mut self, deadline: Deadline, limit: Duration) -> Self {
        self.soft.set(deadline, limit);
        self
    }

    /// Past `limit`, ends the stream with [`Error::TimedOut`](crate::Error::TimedOut), whether the
    /// primary or the fallback is running.
    pub fn hard(mut self, deadline: Deadline, limit: Duration) -> Self {
        self.hard.set(deadline, limit);
        self
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Limits {
    first_token: Option<Duration>,
    first_answer: Option<Duration>,
    silence: Option<Duration>,
    total: Option<Duration>,
}

impl Limits {
    fn set(&mut self, deadline: Deadline, limit: Duration) {
        *match deadline {
            Deadline::Ttft => &mut self.first_token,
            Deadline::Ttfa => &mut self.first_answer,
            Deadline::MaxGap => &mut self.silence,
            Deadline::E2e => &mut self.total,
        } = Some(limit);
    }
}

/// Ordered so that a hard deadline goes before a soft one at the same instant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Severity {
    Hard,
    Soft,
}

#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    pub(crate) at: Instant,
    pub(crate) severity: Severity,
    pub(crate) deadline: Deadline,
}

/// One request's deadlines as instants. A limit too long for the clock never expires.
pub(crate) struct Schedule {
    soft: Tier,
    hard: Tier,
}

struct Tier {
    severity: Severity,
    limits: Limits,
    first_token: Option<Instant>,
    first_answer: Option<Instant>,
    total: Option<Instant>,
}

impl Schedule {
    /// The schedule of a request that arrived `age` before `now`.
    pub(crate) fn new(timeouts: Timeouts, now: Instant, age: Duration) -> Self {
        let from_arrival = |limit: Option<Duration>| now.checked_add(limit?.saturating_sub(age));
        let tier = |severity, limits: Limits| Tier {
            severity,
            limits,
            first_token: from_arrival(limits.first_token),
            first_answer: from_arrival(limits.first_answer),
            total: from_arrival(limits.total),
        };
        Self {
            soft: tier(Severity::Soft, timeouts.soft),
            hard: tier(Severity::Hard, timeouts.hard),
        }
    }

    pub(crate) fn restart_for_fallback(&mut self, now: Instant) {
        let afresh = |limit: Option<Duration>| now.checked_add(limit?);
        self.soft.first_token = afresh(self.soft.limits.first_token);
        self.soft.first_answer = afresh(self.soft.limits.first_answer);
        if self.soft.total.is_some_and(|total| total <= now) {
            self.soft.total = afresh(self.soft.limits.total);
        }
    }

    /// The deadline that passes next if no more output comes.
    pub(crate) fn next(&self, progress: &Progress) -> Option<Expiry> {
        let soft = self.soft.next(progress);
        let hard = self.hard.next(progress);
        soft.into_iter().chain(hard).min_by_key(Expiry::order)
    }
}

impl Tier {
    fn next(&self, progress: &Progress) -> Option<Expiry> {
        let expiry = |deadline, at: Option<Instant>| {
            at.map(|at| Expiry {
                at,
                severity: self.severity,
                deadline,
            })
        };
        let wait = if progress.first_output.is_none() {
            expiry(Deadline::Ttft, self.first_token)
        } else {
            let silence = self.limits.silence;
            expiry(
                Deadline::MaxGap,
                silence.and_then(|limit| progress.silent_for(limit)),
            )
        };
        let total = expiry(Deadline::E2e, self.total);
        let answer = expiry(
            Deadline::Ttfa,
            self.first_answer.filter(|_| progress.awaits_answer()),
        );
        [wait, answer, total]
            .into_iter()
            .flatten()
            .min_by_key(Expiry::order)
    }
}

impl Expiry {
    fn order(&self) -> (Instant, Severity) {
        (self.at, self.severity)
    }
}
