//! What else was going on at each replica, in all classes.

use std::collections::HashMap;

use goodput::{Cause, Objective};

use super::Crowds;
use super::spans::{Spans, phases};
use super::unloaded::Unloaded;
use crate::analysis::names::NameId;
use crate::analysis::replicas::Replicas;
use crate::analysis::row::Row;
use crate::analysis::run::Run;

/// A prompt can hold others up if it takes this many steps of decode to read.
const STEPS_TO_HOLD_UP: f64 = 5.0;
/// By how much a prompt may be slower to read than on an idle server. Any more is a stall.
const SLOWER_UNDER_LOAD: f64 = 3.0;

#[derive(Debug, Default)]
pub struct Surroundings {
    /// A prompt that can hold others up was being read.
    pub reading: Spans,
    /// One of those that is long as well.
    pub reading_long: Spans,
    /// A request was waiting for a start that was late.
    pub late_starts: Spans,
    /// A stream was running too slowly.
    pub slow_pace: Spans,
    /// The first token, the arrival and the reading time of each long prompt.
    long_prompts: Vec<[u64; 3]>,
}

/// For each request, whether a later one began long before it. A queue serves in order, so such a
/// request was waiting elsewhere.
pub fn overtaken(rows: &[Row], replicas: &Replicas) -> Vec<bool> {
    let mut overtaken = vec![false; rows.len()];
    let mut earliest_of_later = HashMap::new();
    for (row, is_overtaken) in rows.iter().zip(&mut overtaken).rev() {
        let Some([[start, first], _]) = phases(row) else {
            continue;
        };
        let earliest = earliest_of_later
            .entry(replicas.of(row))
            .or_insert(u64::MAX);
        *is_overtaken = *earliest < start.midpoint(first);
        if row.sample(Objective::Ttft).is_some() && row.is_completed() {
            *earliest = first.min(*earliest);
        }
    }
    overtaken
}

impl Surroundings {
    /// As they matter to the class whose requests are `usual`.
    pub fn by_replica(run: &Run, crowds: &Crowds, usual: &Unloaded) -> HashMap<NameId, Self> {
        let mut all = HashMap::<_, Self>::new();
        for (class, unloaded) in run.classes().values().zip(crowds.unloaded.values()) {
            for row in &class.rows {
                let replica = all.entry(run.served_by.of(row)).or_default();
                replica.add(row, unloaded, usual);
            }
        }
        all.values_mut().for_each(Self::finish);
        all
    }

    fn add(&mut self, row: &Row, unloaded: &Unloaded, usual: &Unloaded) {
        let Some([waiting @ [start, first], streaming]) = phases(row) else {
            return;
        };
        if matches!(row.kind.cause, Some(Cause::Waiting | Cause::Overload)) {
            self.late_starts.add(waiting);
        }
        if matches!(row.kind.cause, Some(Cause::Decoding | Cause::Overload)) {
            self.slow_pace.add(streaming);
        }
        if row.sample(Objective::Ttft).is_none() {
            return;
        }
        let at_most = SLOWER_UNDER_LOAD * unloaded.prefill(row);
        let took = unloaded.wait(row).prefill.min(at_most);
        if took > STEPS_TO_HOLD_UP * usual.tpot {
            self.reading.add([first.saturating_sub(took as u64), first]);
            if usual.is_long(row) {
                self.long_prompts.push([first, start, took as u64]);
            }
        }
    }

    fn finish(&mut self) {
        // Prompts that share a step get their first tokens together, but each takes its own time.
        self.long_prompts.sort_unstable();
        let mut next_began = u64::MAX;
        for [first, arrival, took] in self.long_prompts.drain(..).rev() {
            let end = first.min(next_began).max(arrival);
            let began = end.saturating_sub(took).max(arrival);
            self.reading.add([began, end]);
            self.reading_long.add([began, end]);
            next_began = began.min(next_began);
        }
        let reading = [&mut self.reading, &mut self.reading_long];
        let misses = [&mut self.late_starts, &mut self.slow_pace];
        reading.into_iter().chain(misses).for_each(Spans::sort);
    }
}
