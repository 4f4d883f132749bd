//! What else was going on at each replica, in all classes.

use std::collections::HashMap;

use goodput::{Cause, Objective};

use super::spans::Spans;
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
    /// Some request was getting output.
    pub busy: Spans,
    /// A prompt that can hold others up was being read.
    pub reading: Spans,
    /// One of those that is long as well.
    pub reading_long: Spans,
    /// A request was waiting for a start that was late.
    pub late_starts: Spans,
    /// A stream was running too slowly.
    pub slow_pace: Spans,
}

/// From a request's arrival to its first output, and from that to its end.
pub fn phases(row: &Row) -> Option<[[u64; 2]; 2]> {
    let (start, end) = (row.start()?, row.end()?);
    let first = start.saturating_add(row.wait()?);
    Some([[start, first], [first, end]])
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
    pub fn by_replica(run: &Run, usual: &Unloaded) -> HashMap<NameId, Self> {
        let mut all = HashMap::<_, Self>::new();
        for class in run.classes().values() {
            let unloaded = Unloaded::of(&class.rows);
            for row in &class.rows {
                let replica = all.entry(run.served_by.of(row)).or_default();
                replica.add(row, &unloaded, usual);
            }
        }
        for it in all.values_mut() {
            let (reading, misses) = (
                [&mut it.reading, &mut it.reading_long],
                [&mut it.late_starts, &mut it.slow_pace],
            );
            let spans = reading.into_iter().chain(misses).chain([&mut it.busy]);
            spans.for_each(Spans::sort);
        }
        all
    }

    fn add(&mut self, row: &Row, unloaded: &Unloaded, usual: &Unloaded) {
        let Some([waiting @ [start, first], streaming @ [_, end]]) = phases(row) else {
            return;
        };
        if matches!(row.kind.cause, Some(Cause::Waiting | Cause::Overload)) {
            self.late_starts.add(waiting);
        }
        if matches!(row.kind.cause, Some(Cause::Decoding | Cause::Overload)) {
            self.slow_pace.add(streaming);
        }
        if row.sample(Objective::Ttft).is_none() {
            if row.is_completed() {
                self.busy.add([start, end]);
            }
            return;
        }
        self.busy.add(streaming);
        let at_most = SLOWER_UNDER_LOAD * unloaded.prefill(row);
        let took = unloaded.wait(row).prefill.min(at_most);
        if took > STEPS_TO_HOLD_UP * usual.tpot {
            let reading = [first.saturating_sub(took as u64), first];
            self.reading.add(reading);
            if usual.is_long(row) {
                self.reading_long.add(reading);
            }
        }
    }
}
