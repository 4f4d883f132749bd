//! What the judge says of one request.

mod cause;
mod diagnosis;
mod judge;
mod seen;

use std::fmt;
use std::time::Duration;

pub use cause::Cause;
pub use diagnosis::{Diagnosis, Overrun};
pub(crate) use seen::{Expected, Seen};

use crate::model::objective::{ObjectiveSet, TIMES};
use crate::support::keyword::keyword_enum;
use crate::support::micros::{self, Exact, Over};
use crate::{Finish, Objective, Outcome};

keyword_enum! {
    /// A verdict in one word.
    pub enum Grade ("a verdict") {
        /// The request completed and met every limit.
        Good = "good",
        /// It failed at least one objective.
        Miss = "miss",
        /// It counts neither way, and is left out of attainment.
        Excluded = "excluded",
        /// It broke no limit, but lacks the data for one. It is in no attainment and no goodput.
        Unjudged = "unjudged",
    }
}

/// Whether a request was good, and if not, every objective that it failed.
///
/// It prints as one line, such as `miss: ttft 1.2s > 1s, completion (cancelled)`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Verdict {
    grade: Grade,
    failed: ObjectiveSet,
    unjudged: ObjectiveSet,
    /// The failed objectives whose `measured` is only how long the request went with no output.
    without_output: ObjectiveSet,
    measured: [u64; TIMES],
    limits: [u64; TIMES],
    outcome: Outcome,
    finish: Option<Finish>,
    cause: Option<Cause>,
}

/// One limit that a request broke.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// What was limited.
    pub objective: Objective,
    /// What was measured. `None` for a request that had no output, or no answer, to time.
    pub measured: Option<Duration>,
    /// The limit.
    pub limit: Duration,
}

impl Verdict {
    /// Good, miss, excluded or unjudged.
    pub fn grade(&self) -> Grade {
        self.grade
    }

    /// Whether the request completed and met every limit.
    pub fn is_good(&self) -> bool {
        self.grade == Grade::Good
    }

    /// Whether the request counts against the SLO. One that is excluded or unjudged is neither
    /// good nor a miss.
    pub fn is_miss(&self) -> bool {
        self.grade == Grade::Miss
    }

    /// Every objective that a miss failed.
    pub fn failed(&self) -> impl Iterator<Item = Objective> + use<> {
        self.failed.iter()
    }

    /// The failed objectives that are times, each with what was measured and its limit.
    pub fn violations(&self) -> impl Iterator<Item = Violation> + use<> {
        let verdict = *self;
        self.failed()
            .filter_map(move |objective| verdict.violation(objective))
    }

    /// The limits that the record lacks the data for. A request with any of these is not good.
    pub fn unjudged(&self) -> impl Iterator<Item = Objective> + use<> {
        self.unjudged.iter()
    }

    pub(crate) fn failed_set(&self) -> ObjectiveSet {
        self.failed
    }

    fn violation(&self, objective: Objective) -> Option<Violation> {
        let measured = Duration::from_micros(*self.measured.get(objective.place())?);
        Some(Violation {
            objective,
            measured: (!self.without_output.contains(objective)).then_some(measured),
            limit: Duration::from_micros(*self.limits.get(objective.place())?),
        })
    }

    fn fmt_failure(&self, objective: Objective, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.violation(objective), objective, self.finish) {
            (Some(violation), ..) => write!(f, "{violation}"),
            (_, Objective::Completion, _) => write!(f, "{objective} ({})", self.outcome),
            (_, Objective::Finish, Some(finish)) => write!(f, "{objective} ({finish})"),
            (_, Objective::Finish, None) => write!(f, "{objective} (unknown)"),
            _ => write!(f, "{objective}"),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.grade.as_str())?;
        if self.grade == Grade::Excluded {
            write!(f, ": {}", self.outcome)?;
        }
        for (index, objective) in self.failed().enumerate() {
            f.write_str(if index == 0 { ": " } else { ", " })?;
            self.fmt_failure(objective, f)?;
        }
        for (index, objective) in self.unjudged().enumerate() {
            f.write_str(match (index, self.grade) {
                (0, Grade::Unjudged) => ": ",
                (0, _) => "; unjudged: ",
                _ => ", ",
            })?;
            f.write_str(objective.as_str())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Verdict({self})")
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (objective, limit) = (self.objective, self.limit);
        match self.measured {
            Some(measured) => write!(f, "{objective} {}", Over { measured, limit }),
            None => write!(
                f,
                "{objective} (no output; limit {})",
                Exact(micros::round(limit))
            ),
        }
    }
}
