//! The times of a class's named stages.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use goodput::stage::{QUEUE, UPSTREAM, UPSTREAM_QUEUE};
use goodput::{Class, Record};
use serde::Serialize;

use super::packed::Packed;
use super::row::{Row, is_pause, micros, millis};
use super::stats::Spread;

const MAX_STAGES: usize = 32;
/// Shown among the stages, where the records have the engine's own timings.
const OUTSIDE_ENGINE: &str = "outside_engine";
const OUTSIDE_OR_QUEUED: &str = "outside_engine_or_in_its_queue";

#[derive(Debug, Default)]
pub struct Stages {
    times: BTreeMap<Arc<str>, Vec<Packed>>,
    pauses: BTreeMap<Arc<str>, Pause>,
}

#[derive(Debug, Default)]
struct Pause {
    time_in_good_requests: f64,
    /// Each miss's [sequence](Row::sequence), and its time in this pause.
    in_misses: Vec<(u32, Packed)>,
}

/// Of a miss's pauses, the one that went furthest beyond what good requests spend in it.
#[derive(Clone, Copy, Debug)]
pub struct LongPause<'a> {
    pub name: &'a str,
    pub time: f64,
    pub extra_time: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct StageReport {
    /// Whether it is a pause, such as an agent's tool.
    pub pause: bool,
    pub budget_ms: Option<f64>,
    pub overruns: Option<u64>,
    pub time_ms: Spread,
}

impl Stages {
    pub fn add(&mut self, record: &Record, row: &Row) {
        let stages = record.stages.iter().map(|(name, time)| (&**name, *time));
        let has_queue = |name| record.stage(name).is_some();
        let name = match [UPSTREAM_QUEUE, UPSTREAM].into_iter().any(has_queue) {
            true => OUTSIDE_ENGINE,
            false => OUTSIDE_OR_QUEUED,
        };
        // A service that times its own queue and prefill is the engine.
        let outside = record
            .time_outside_engine()
            .filter(|_| !has_queue(QUEUE) || name == OUTSIDE_ENGINE);
        let outside = outside.map(|time| (name, time));
        for (name, time) in stages.chain(outside) {
            let time = micros(time).into();
            if let Some(times) = self.times.get_mut(name) {
                times.push(time);
            } else if self.times.len() < MAX_STAGES {
                self.times.insert(name.into(), vec![time]);
            } else {
                continue;
            }
            if is_pause(record, name) {
                let pause = self.pauses.entry(name.into()).or_default();
                match row.is_good() {
                    Some(true) => pause.time_in_good_requests += u64::from(time) as f64,
                    Some(false) => pause.in_misses.push((row.sequence, time)),
                    None => {}
                }
            }
        }
    }

    /// By the miss's sequence, in a class with `good` good requests.
    pub fn long_pauses(&self, good: u64) -> HashMap<u32, LongPause<'_>> {
        let mut longest: HashMap<u32, LongPause<'_>> = HashMap::new();
        for (name, pause) in &self.pauses {
            let usual = pause.time_in_good_requests / good.max(1) as f64;
            for &(sequence, time) in &pause.in_misses {
                let time = u64::from(time) as f64;
                let pause = LongPause {
                    name,
                    time,
                    extra_time: time - usual,
                };
                let known = longest.entry(sequence).or_insert(pause);
                if pause.extra_time > known.extra_time {
                    *known = pause;
                }
            }
        }
        longest
    }

    pub fn reports(&self, class: &Class) -> BTreeMap<String, StageReport> {
        let report = |(name, times): (&Arc<str>, &Vec<Packed>)| {
            let budget = class.stages().find(|(stage, _)| *stage == &**name);
            let budget = budget.map(|(_, budget)| budget);
            let overruns = |budget| {
                let budget = Packed::from(micros(budget));
                times.iter().filter(|&&time| time > budget).count() as u64
            };
            let report = StageReport {
                pause: self.pauses.contains_key(name),
                budget_ms: budget.map(millis),
                overruns: budget.map(overruns),
                time_ms: Spread::of(&mut times.clone())?,
            };
            Some((name.to_string(), report))
        };
        self.times.iter().filter_map(report).collect()
    }
}
