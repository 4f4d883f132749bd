//! What upkeep finds among the open requests. Times are the monitor's age, in microseconds.

use std::cmp::Reverse;

use crate::model::verdict::Expected;
use crate::support::micros;
use crate::{Objective, Slo};

/// A request's latest chunk.
#[derive(Debug, Clone, Copy)]
pub(in crate::live) struct Output {
    pub(in crate::live) at: u64,
    /// When that request arrived.
    pub(in crate::live) arrival: u64,
}

/// How long a call that generates nothing may take, if its class does not say.
const LONGEST_EMBEDDING: u64 = 2 * micros::MINUTE;

/// A request that could have output now.
#[derive(Debug, Clone, Copy)]
pub(in crate::live) struct Waiter {
    silence: u64,
    /// The longest silence that its class allows a stream.
    gap_limit: u64,
    awaits: Awaited,
}

#[derive(Debug, Clone, Copy)]
enum Awaited {
    NextToken,
    FirstToken {
        limit: u64,
    },
    /// Such a call is silent by nature, so it waits only once its miss is certain.
    WholeAnswer {
        limit: u64,
        is_due: bool,
    },
}

impl Waiter {
    pub(in crate::live) fn new(
        slo: &Slo,
        expected: Expected,
        has_missed: bool,
        silence: u64,
        chunks: u64,
    ) -> Self {
        let limit = |objective| slo.limit_micros(objective);
        let gap_limit = limit(Objective::MaxGap).unwrap_or_else(|| slo.implied_gap());
        let whole = |limit| Awaited::WholeAnswer {
            limit,
            is_due: has_missed,
        };
        let awaits = match expected {
            Expected::Stream if chunks > 0 => Awaited::NextToken,
            Expected::Stream => Awaited::FirstToken {
                limit: (limit(Objective::Ttft).or(limit(Objective::Ttfa))).unwrap_or(gap_limit),
            },
            Expected::OnePiece { target_tokens } if slo.implies_e2e() => {
                whole(slo.unstreamed_deadline(target_tokens))
            }
            Expected::OnePiece { .. } => {
                whole((limit(Objective::E2e).or(limit(Objective::Ttlt))).unwrap_or(u64::MAX))
            }
            Expected::NoOutput => whole(limit(Objective::E2e).unwrap_or(LONGEST_EMBEDDING)),
        };
        Self {
            silence,
            gap_limit,
            awaits,
        }
    }

    pub(in crate::live) fn is_due(&self) -> bool {
        !matches!(self.awaits, Awaited::WholeAnswer { is_due: false, .. })
    }
}

/// The open requests of a monitor, or of one value of a label, taken together.
#[derive(Debug, Default)]
pub(super) struct Look {
    pub(super) latest_arrival: Option<u64>,
    /// The latest chunk, with the latest arrival that has had one.
    pub(super) output: Option<Output>,
    pub(super) waiting: u64,
    /// Whether one of those is a stream.
    pub(super) has_stream: bool,
    /// The two longest silences of those that wait.
    pub(super) silences: [u64; 2],
    /// The longest wait for a whole answer.
    pub(super) overdue: u64,
    /// The longest first-token limit of the streams that have not begun.
    pub(super) first_token_limit: u64,
    /// The two longest silences of the calls for a whole answer, due or not, and the two shortest
    /// times that they may take.
    pub(super) whole_silences: [u64; 2],
    whole_limits: [Option<Reverse<u64>>; 2],
    strictest_gap: Option<u64>,
    longest_start: u64,
}

impl Look {
    pub(super) fn add(&mut self, arrival: u64, last_chunk: Option<u64>, waiter: Option<Waiter>) {
        self.latest_arrival = self.latest_arrival.max(Some(arrival));
        if let Some(at) = last_chunk {
            let output = self.output.get_or_insert(Output { at, arrival });
            (output.at, output.arrival) = (output.at.max(at), output.arrival.max(arrival));
        }
        let Some(waiter) = waiter else {
            return;
        };
        if let Awaited::WholeAnswer { limit, .. } = waiter.awaits {
            keep_greatest(&mut self.whole_silences, waiter.silence);
            let limit = Reverse(limit.max(waiter.gap_limit));
            keep_greatest(&mut self.whole_limits, Some(limit));
        }
        if !waiter.is_due() {
            return;
        }
        self.waiting += 1;
        self.has_stream |= !matches!(waiter.awaits, Awaited::WholeAnswer { .. });
        keep_greatest(&mut self.silences, waiter.silence);
        let start = match waiter.awaits {
            Awaited::NextToken => {
                let strictest = self.strictest_gap.get_or_insert(waiter.gap_limit);
                *strictest = waiter.gap_limit.min(*strictest);
                return;
            }
            Awaited::FirstToken { limit } => {
                self.first_token_limit = self.first_token_limit.max(limit);
                limit
            }
            Awaited::WholeAnswer { limit, .. } => {
                self.overdue = self.overdue.max(waiter.silence);
                limit
            }
        };
        self.longest_start = self.longest_start.max(start).max(waiter.gap_limit);
    }

    /// The time in which two of the calls for a whole answer are due, if there are two.
    pub(super) fn time_of_two_whole(&self) -> Option<u64> {
        Some(self.whole_limits[1]?.0.max(self.first_token_limit))
    }

    /// How long these requests may all go without output.
    pub(super) fn allowed_silence(&self) -> u64 {
        self.strictest_gap.unwrap_or(self.longest_start)
    }
}

fn keep_greatest<T: Ord + Copy>(two: &mut [T; 2], value: T) {
    let [greatest, second] = *two;
    *two = [greatest.max(value), second.max(greatest.min(value))];
}
