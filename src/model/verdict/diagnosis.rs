//! A miss's cause, together with where its time went.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Cause, Verdict};
use crate::support::micros::Over;
use crate::{Class, Record};

/// Why a request probably missed. It prints as one line.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The likely cause.
    pub cause: Cause,
    /// The stages that went over their budgets.
    pub overruns: Vec<Overrun>,
    /// The tokens of the prompt that was being read, if that is the [cause](Cause::LongPromptNearby).
    nearby_prompt_tokens: Option<u64>,
    /// The [time outside the engine](Record::time_outside_engine), if it was most of a late start.
    outside_engine: Option<Duration>,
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
        let is_most_of_wait = |&time: &Duration| {
            cause == Cause::Waiting && record.ttft.is_some_and(|wait| time > wait / 2)
        };
        Some(Diagnosis {
            cause,
            overruns: overruns.collect(),
            nearby_prompt_tokens: (record.nearby_prompt_tokens)
                .filter(|_| cause == Cause::LongPromptNearby),
            outside_engine: record.time_outside_engine().filter(is_most_of_wait),
        })
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        if let Some(tokens) = self.nearby_prompt_tokens {
            write!(f, "; that prompt had about {tokens} tokens")?;
        }
        if let Some(time) = self.outside_engine {
            write!(
                f,
                "; {time:.1?} of the wait is in none of the engine's timings"
            )?;
        }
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
