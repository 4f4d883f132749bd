//! What can be said of a request while it is still open.

use crate::model::objective::ObjectiveSet;
use crate::{Objective, Slo};

/// What an open request's times have reached, in microseconds. They can only grow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Seen {
    pub(crate) ttft: u64,
    pub(crate) ttfa: u64,
    pub(crate) ttlt: u64,
    pub(crate) e2e: u64,
    pub(crate) max_gap: u64,
}

/// What the caller waits for, which decides the limits that apply.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Expected {
    Stream,
    OnePiece { target_tokens: Option<u64> },
    NoOutput,
}

impl Seen {
    pub(crate) fn max(self, other: &Self) -> Self {
        Self {
            ttft: self.ttft.max(other.ttft),
            ttfa: self.ttfa.max(other.ttfa),
            ttlt: self.ttlt.max(other.ttlt),
            e2e: self.e2e.max(other.e2e),
            max_gap: self.max_gap.max(other.max_gap),
        }
    }
}

impl Slo {
    /// The limits that an open request has broken for certain, however it goes on.
    #[inline]
    pub(crate) fn broken_by(&self, seen: &Seen, expected: Expected) -> ObjectiveSet {
        let mut broken = ObjectiveSet::default();
        let mut check = |objective, at_least| {
            let limit = self.limit_micros(objective);
            broken.insert_if(objective, limit.is_some_and(|limit| at_least > limit));
        };
        check(Objective::E2e, seen.e2e);
        match expected {
            Expected::Stream => {
                check(Objective::Ttft, seen.ttft);
                check(Objective::Ttfa, seen.ttfa);
                check(Objective::Ttlt, seen.ttlt);
                check(Objective::MaxGap, seen.max_gap);
                let hangs = self.implied_ttft().is_some_and(|limit| seen.ttft > limit);
                broken.insert_if(Objective::Ttft, hangs);
            }
            Expected::OnePiece { target_tokens } if self.implies_e2e() => {
                let is_late = seen.e2e > self.unstreamed_deadline(target_tokens);
                broken.insert_if(Objective::E2e, is_late);
            }
            Expected::OnePiece { .. } => check(Objective::Ttlt, seen.ttlt),
            Expected::NoOutput => {}
        }
        broken
    }
}
