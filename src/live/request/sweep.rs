//! Looking at the open requests, and counting each miss as soon as it is certain.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::OpenRequests;
use super::details::Details;
use super::handoff::{Observation, Open};
use super::shared_stall::Replicas;
use super::state::Request;
use crate::live::listeners::NewMiss;
use crate::live::plan::Shared;
use crate::live::progress::{Looks, Waiter};
use crate::model::snapshot::OpenRequest;
use crate::series::{Count, Entry, Load, at_or_added};
use crate::support::clock::Tick;
use crate::{Clock, Grade, Progress};

impl OpenRequests {
    /// Counts the misses that have become certain, adds each request to `looks`, and gives the load
    /// of each class by its key.
    pub(in crate::live) fn sweep(&self, shared: &Shared, looks: &mut Looks) -> Vec<Load> {
        let (mut loads, mut replicas) = (Vec::<Load>::new(), Replicas::default());
        let is_stalled = shared.watches.of_monitor() == Progress::Stalled;
        #[cfg(feature = "log")]
        let mut lingering = 0;
        for block in self.blocks() {
            let now = shared.clock.now();
            for (_, request) in &block {
                let looked = request.handoff.with_open(|open| {
                    let observed = request.observe(open, now);
                    let load = at_or_added(&mut loads, request.class().key);
                    load.in_flight += 1;
                    load.longest_silence = load.longest_silence.max(observed.silence);
                    request.make_series(&mut open.details, &observed);
                    let missed = request.count_misses(open, &observed, now);
                    #[cfg(feature = "log")]
                    request.note_in_log(
                        open,
                        &observed,
                        now,
                        missed.is_some(),
                        is_stalled,
                        &mut lingering,
                    );
                    let is_waiting = request.show_progress(open, &observed, looks);
                    replicas.add(request, &open.details, &observed, is_waiting);
                    missed
                });
                if let Some((count, new_miss)) = looked.flatten() {
                    shared.store.push(count);
                    if let Some(miss) = new_miss {
                        shared.listeners.tell_of_miss(miss);
                    }
                }
            }
        }
        #[cfg(feature = "log")]
        if let Some(log) = &shared.listeners.log {
            log.swept(loads.iter().map(|load| load.in_flight).sum(), lingering);
        }
        replicas.note(shared.age_now(), is_stalled);
        loads
    }

    /// The longest silent first.
    pub(in crate::live) fn list(&self, clock: &Clock) -> Vec<OpenRequest> {
        let mut listed = Vec::new();
        for block in self.blocks() {
            let now = clock.now();
            for (_, request) in &block {
                let describe = |open: &mut _| request.describe(open, &request.observe(open, now));
                listed.extend(request.handoff.with_open(describe));
            }
        }
        listed.sort_by_key(|request| Reverse((request.silence, request.age)));
        listed
    }
}

impl Request {
    /// Makes its series, so that a scrape can see their first increment. One that still lacks a
    /// label waits, or each label would bring a combination that nothing is counted in.
    fn make_series(&self, details: &mut Details, observed: &Observation) {
        let is_named = || details.labels.len() == self.plan.config.labels().count();
        if details.is_newly_named && (observed.chunks > 0 || is_named()) {
            details.is_newly_named = false;
            self.label_set(details);
        }
    }

    /// Counts under the request's lock, so that its end finds the miss in the store. If it has just
    /// missed tier `main`, it is described too.
    fn count_misses(
        &self,
        open: &mut Open<Details>,
        observed: &Observation,
        now: Tick,
    ) -> Option<(Count<'_>, Option<NewMiss>)> {
        let (class, shared) = (self.class(), &self.plan.shared);
        let (before, after) = open.claim(&class.class, &observed.seen, open.details.expected())?;
        let tiers = before.into_iter().zip(after).enumerate();
        let entries: Vec<_> = tiers
            .filter(|(_, (before, after))| before != after)
            .map(|(tier, (before, after))| Entry::new(tier, Grade::Miss, after, before))
            .collect();
        let set = self.label_set(&open.details);
        open.details.counted_in = Some(Arc::clone(&set));
        let recorded = open.details.trace_id.as_ref().filter(|id| id.is_sampled);
        let (at, recorded) = (shared.age(now), recorded.map(|id| &*id.digits));
        let count = shared
            .store
            .count_misses(class, set, at, &entries, recorded);
        let new_miss = (before[0].is_empty() && !after[0].is_empty()).then(|| NewMiss {
            request: self.describe(open, observed),
            trace: open.details.trace.clone(),
        });
        Some((count, new_miss))
    }

    /// Says whether its output is due.
    fn show_progress(
        &self,
        open: &Open<Details>,
        observed: &Observation,
        looks: &mut Looks,
    ) -> bool {
        let (details, slo) = (&open.details, self.class().class.slo());
        let (expected, has_missed) = (details.expected(), !open.claimed().0[0].is_empty());
        let is_excused = observed.is_whole || details.is_paused() || self.handoff.awaits_client();
        let waiter = (!is_excused)
            .then(|| Waiter::new(slo, expected, has_missed, observed.silence, observed.chunks));
        let arrival = self.plan.shared.age(self.handoff.arrival);
        let last_chunk = open.marks.first.map(|_| arrival + observed.seen.ttlt);
        looks.add(&details.labels, arrival, last_chunk, waiter);
        waiter.is_some_and(|waiter| waiter.is_due())
    }

    fn describe(&self, open: &Open<Details>, observed: &Observation) -> OpenRequest {
        let (class, details) = (self.class(), &open.details);
        let seen = open.claimed().1.max(&observed.seen);
        let failed = class.class.slo().broken_by(&seen, details.expected());
        let labels = details.labels.iter();
        OpenRequest {
            id: details.id.as_deref().map(str::to_owned),
            trace_id: details.trace_id.as_ref().map(|id| id.digits.to_string()),
            class: class.name.to_string(),
            model: details.model.as_deref().map(str::to_owned),
            age: Duration::from_micros(observed.seen.e2e),
            silence: Duration::from_micros(observed.silence),
            chunks: observed.chunks,
            failed: failed.iter().collect(),
            labels: labels
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
        }
    }
}
