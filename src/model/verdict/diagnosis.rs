//! From the objectives that a request failed to the place to look.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Verdict, Violation};
use crate::model::objective::Part;
use crate::support::micros::Over;
use crate::{Class, Objective, Record};

/// The likely cause of a miss, going by the objectives that failed. It prints as a phrase for
/// people.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// Only the first token was late: queueing or prefill.
    Waiting,
    /// Only TPOT or the gaps were over: the batch size or the prefill chunk size.
    Decoding,
    /// The first token was late, and TPOT or the gaps were over too: overload.
    Overload,
    /// Only the total time was over: a long answer, or slowness that no other limit covers.
    Length,
    /// It was in time but ended badly: an error, a cut, a hang-up, a fallback or an empty answer.
    Ending,
    /// The consumer was slow to take the output, by enough to account for the miss.
    SlowConsumer,
}

/// Why a request probably missed. It prints as one line.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Where the failed objectives point.
    pub cause: Cause,
    /// The stages that went over their budgets.
    pub overruns: Vec<Overrun>,
}

/// A stage that took longer than its budget.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overrun {
    /// The stage's name.
    pub stage: Arc<str>,
    /// How long it took.
    pub measured: Duration,
    /// How long it should have.
    pub budget: Duration,
}

impl Verdict {
    /// Where the failed objectives point. `None` unless it is a miss.
    pub fn cause(&self) -> Option<Cause> {
        // An empty answer fails `ttft` however soon it comes, and then nobody waited.
        let was_over = |objective: Objective| {
            self.measured.get(objective.place()) > self.limits.get(objective.place())
        };
        let any_over = |part| {
            let mut times = Objective::TIMED.iter().copied();
            times.any(|time| time.part() == Some(part) && was_over(time))
        };
        self.is_miss()
            .then(|| match (any_over(Part::Start), any_over(Part::Pace)) {
                _ if self.waited_for_consumer => Cause::SlowConsumer,
                (true, true) => Cause::Overload,
                (true, false) => Cause::Waiting,
                (false, true) => Cause::Decoding,
                _ if any_over(Part::Total) => Cause::Length,
                _ => Cause::Ending,
            })
    }

    /// Whether each broken limit would have held without the consumer's wait, and that wait was
    /// most of the time in question. Many short waits must not take the blame for one stall.
    pub(super) fn is_explained_by_consumer(&self, record: &Record) -> bool {
        let Some(wait) = record.consumer_wait.map(|wait| wait.as_secs_f64()) else {
            return false;
        };
        let streaming =
            (record.ttlt.unwrap_or_default()).saturating_sub(record.ttft.unwrap_or_default());
        let explains = |violation: Violation| {
            let Some(measured) = violation.measured else {
                return false;
            };
            let span = match violation.objective {
                // Nothing has been handed over before the first chunk.
                Objective::Ttft => return false,
                Objective::Tpot => streaming,
                _ => measured,
            };
            let share_over = 1.0 - violation.limit.div_duration_f64(measured);
            wait >= span.as_secs_f64() * share_over.max(0.5)
        };
        self.violations().next().is_some() && self.violations().all(explains)
    }
}

impl Class {
    /// Explains why a request missed tier `main`. `None` if it did not.
    pub fn diagnose(&self, record: &Record) -> Option<Diagnosis> {
        self.explain(record, &self.slo().judge(record))
    }

    pub(crate) fn explain(&self, record: &Record, verdict: &Verdict) -> Option<Diagnosis> {
        let cause = verdict.cause()?;
        let overruns = record.stages.iter().filter_map(|(stage, measured)| {
            Some(Overrun {
                budget: self.overrun_budget(stage, *measured)?,
                stage: Arc::clone(stage),
                measured: *measured,
            })
        });
        let overruns = overruns.collect();
        Some(Diagnosis { cause, overruns })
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
        })
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        self.overruns
            .iter()
            .try_for_each(|overrun| write!(f, "; {overrun}"))
    }
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (measured, limit) = (self.measured, self.budget);
        write!(f, "stage {} took {}", self.stage, Over { measured, limit })
    }
}
