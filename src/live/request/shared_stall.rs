//! Tells a stall that all of a replica's requests share from one stream's own, as upkeep sees them.
//! Times are in microseconds.

use std::collections::HashMap;
use std::sync::Arc;

use super::details::Details;
use super::handoff::Observation;
use super::state::Request;

/// A shorter silence is an ordinary gap.
const SHORTEST_STALL: u64 = 200_000;
/// The fewest tokens of a prompt that can hold others up, as it can on a CPU.
const LONG_PROMPT: u64 = 128;

/// What a request has been seen to share.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SharedStall {
    pub(super) longest: u64,
    pub(super) nearby_prompt: Option<u64>,
    /// The monitor's age at the latest output of its replica, which may be of a request that has
    /// since ended.
    replica_heard_at: u64,
}

/// The open requests of one round of upkeep, by the replica that a gateway has named for them.
#[derive(Default)]
pub(super) struct Replicas(HashMap<Option<Arc<str>>, Replica>);

#[derive(Default)]
struct Replica {
    heard_at: u64,
    silent: Vec<Silent>,
}

struct Silent {
    request: Arc<Request>,
    silence: u64,
    has_begun: bool,
    prompt: Option<u64>,
}

impl Replicas {
    /// `is_waiting` says that the request's output is due.
    pub(super) fn add(
        &mut self,
        request: &Arc<Request>,
        details: &Details,
        observed: &Observation,
        is_waiting: bool,
    ) {
        let (extras, has_begun) = (details.extras.as_deref(), observed.chunks > 0);
        let name = extras.and_then(|it| it.replica.clone());
        let replica = self.0.entry(name).or_default();
        let arrival = request.plan.shared.age(request.handoff.arrival);
        let own_output = u64::from(has_begun) * (arrival + observed.seen.ttlt);
        let remembered = extras.map_or(0, |it| it.shared_stall.replica_heard_at);
        replica.heard_at = replica.heard_at.max(own_output).max(remembered);
        if is_waiting && observed.silence >= SHORTEST_STALL {
            let prompt = details.reports.input.or(details.guessed_input_tokens);
            replica.silent.push(Silent {
                request: Arc::clone(request),
                silence: observed.silence,
                has_begun,
                prompt: prompt.map(u64::from).filter(|_| !has_begun),
            });
        }
    }

    /// Tells each silent request what it shares. Requests that wait for a first token may only be
    /// queueing, so it takes a stream that has stopped, or a monitor that `is_stalled`.
    pub(super) fn note(self, now: u64, is_stalled: bool) {
        for mut replica in self.0.into_values() {
            if is_stalled || replica.silent.iter().any(|it| it.has_begun) {
                replica.silent.sort_by_key(|it| it.silence);
                replica.note(now);
            }
        }
    }
}

impl Replica {
    fn note(&self, now: u64) {
        let second_longest = self.silent.iter().nth_back(1).map_or(0, |it| it.silence);
        let quiet = now.saturating_sub(self.heard_at);
        let together = second_longest.min(quiet);
        // A prompt that came after the stall began is not what began it.
        let from_the_start = self.silent.iter().filter(|it| it.silence >= quiet / 5 * 4);
        let longest_prompt = from_the_start.filter_map(|it| it.prompt).max();
        let long_prompt = longest_prompt.filter(|&tokens| tokens >= LONG_PROMPT);
        for silent in &self.silent {
            let shared = silent.silence.min(together);
            let is_the_long_one = long_prompt.is_some() && silent.prompt == long_prompt;
            silent.request.handoff.with_open(|open| {
                let stall = &mut open.details.extras().shared_stall;
                stall.replica_heard_at = self.heard_at;
                if shared >= SHORTEST_STALL.max(stall.longest) && !is_the_long_one {
                    (stall.longest, stall.nearby_prompt) = (shared, long_prompt);
                }
            });
        }
    }
}
