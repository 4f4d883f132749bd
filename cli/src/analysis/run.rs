//! Judges records as they come, and keeps what a report needs of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use goodput::{Class, Config, Outcome, Record};

use super::facts::Facts;
use super::input_summary::Input;
use super::row::{Row, micros};
use super::worst::WorstRequests;

/// The attribute that marks a warm-up request, with the value [`WARM_UP`].
pub const PHASE: &str = "phase";
pub const WARM_UP: &str = "warmup";

const MAX_MODELS: usize = 32;
const MAX_STAGES: usize = 32;

/// The requests of one run.
#[derive(Debug)]
pub struct Run {
    pub facts: Facts,
    pub input: Input,
    pub classes: BTreeMap<String, ClassRun>,
    default_class: String,
    /// The names behind [`Row::model`].
    pub models: Vec<Arc<str>>,
    pub timing: Timing,
    pub counts: Counts,
}

/// Where a record comes from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<'a> {
    pub file: &'a str,
    pub line: Option<u64>,
    /// Its start counts from the beginning of the benchmark, not from 1970.
    pub relative_clock: bool,
    /// The tool that wrote it leaves failures out of its percentiles, so we do too.
    pub samples_successes_only: bool,
}

/// Counts of what a reader of the report should be told.
#[derive(Debug, Default)]
pub struct Counts {
    pub measured: u64,
    pub warm_up: u64,
    pub outcome_assumed: u64,
    pub unknown_class: u64,
    pub untimed: u64,
}

#[derive(Debug)]
pub struct ClassRun {
    pub class: Class,
    /// In order of arrival, once the run has been reported on.
    pub rows: Vec<Row>,
    pub warm_up: Vec<Row>,
    /// Good, missed and partly unjudged requests of the tiers after `main`.
    pub tiers: Vec<[u64; 3]>,
    pub stages: Vec<(Arc<str>, Vec<u64>)>,
    pub worst: WorstRequests,
}

impl Run {
    pub fn new(config: &Config) -> Self {
        let classes = config
            .classes()
            .map(|(name, class)| (name.to_owned(), ClassRun::new(class)));
        Self {
            facts: Facts::default(),
            input: Input::default(),
            classes: classes.collect(),
            default_class: config.default_class().to_owned(),
            models: Vec::new(),
            timing: Timing::default(),
            counts: Counts::default(),
        }
    }

    /// Judges one request. A warm-up request is kept apart from all figures.
    pub fn add(&mut self, record: &Record) {
        self.add_from(record, Origin::default());
    }

    pub fn add_from(&mut self, record: &Record, origin: Origin<'_>) {
        let model = self.model_index(record.model.as_ref());
        let known = record
            .class
            .as_deref()
            .filter(|name| self.classes.contains_key(*name));
        let has_choice = self.classes.len() > 1 || self.default_class != "default";
        self.counts.unknown_class +=
            u64::from(has_choice && known.is_none() && record.class.is_some());
        let Some(class) = self.classes.get_mut(known.unwrap_or(&self.default_class)) else {
            return;
        };

        let verdict = class.class.slo().judge(record);
        let sampled = !origin.samples_successes_only || record.outcome == Outcome::Completed;
        let sequence = u32::try_from(self.counts.measured).unwrap_or(u32::MAX);
        let row = Row::new(record, &verdict, sequence, model, sampled);
        if record
            .attributes
            .iter()
            .any(|(key, value)| &**key == PHASE && &**value == WARM_UP)
        {
            self.counts.warm_up += 1;
            class.warm_up.push(row);
            return;
        }

        self.counts.measured += 1;
        self.counts.outcome_assumed += u64::from(record.outcome_assumed);
        match row.start.get() {
            Some(start) => {
                self.timing
                    .cover(start, row.length().unwrap_or(0), origin.relative_clock)
            }
            None => self.counts.untimed += 1,
        }
        class.worst.offer(record, &verdict, origin);
        class.add(record, row);
    }

    /// The number of replicas that the facts state, or else 1.
    pub fn replicas(&self) -> u32 {
        self.facts
            .get("replicas")
            .and_then(|count| count.parse().ok())
            .unwrap_or(1)
    }

    pub fn classes(&self) -> &BTreeMap<String, ClassRun> {
        &self.classes
    }

    pub fn sort_by_arrival(&mut self) {
        for class in self.classes.values_mut() {
            class
                .rows
                .sort_unstable_by_key(|row| (row.start, row.sequence));
        }
    }

    /// Names past the limit share the index after the last, and no name has the one after that.
    fn model_index(&mut self, model: Option<&Arc<str>>) -> u8 {
        let Some(model) = model else {
            return MAX_MODELS as u8 + 1;
        };
        let index = self
            .models
            .iter()
            .position(|known| known == model)
            .unwrap_or(self.models.len());
        if index == self.models.len() && index < MAX_MODELS {
            self.models.push(model.clone());
        }
        index as u8
    }

    pub fn model_name(&self, index: usize) -> &str {
        match self.models.get(index) {
            Some(name) => name,
            None if index == MAX_MODELS => "other",
            None => "unknown",
        }
    }
}

impl ClassRun {
    fn new(class: &Class) -> Self {
        Self {
            class: class.clone(),
            rows: Vec::new(),
            warm_up: Vec::new(),
            tiers: vec![[0; 3]; class.tiers().count() - 1],
            stages: Vec::new(),
            worst: WorstRequests::default(),
        }
    }

    fn add(&mut self, record: &Record, row: Row) {
        self.rows.push(row);
        for ((_, slo), [good, miss, unjudged]) in self.class.tiers().skip(1).zip(&mut self.tiers) {
            let verdict = slo.judge(record);
            *good += u64::from(verdict.is_good());
            *miss += u64::from(verdict.is_miss());
            *unjudged += u64::from(verdict.unjudged().next().is_some());
        }
        for (name, time) in &record.stages {
            match self.stages.iter().position(|(known, _)| known == name) {
                Some(index) => self.stages[index].1.push(micros(*time)),
                None if self.stages.len() < MAX_STAGES => {
                    self.stages.push((name.clone(), vec![micros(*time)]));
                }
                None => {}
            }
        }
    }
}

/// The time that a run covers, in microseconds.
#[derive(Debug, Default)]
pub struct Timing {
    pub wall: Option<Extent>,
    /// Benchmarks with clocks of their own, laid end to end.
    pub relative: Option<Extent>,
    /// The stated length of benchmarks that give no start times, and their requests.
    pub stated: Duration,
    pub stated_requests: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub first_arrival: u64,
    pub last_arrival: u64,
    pub last_end: u64,
}

impl Timing {
    fn cover(&mut self, start: u64, length: u64, relative: bool) {
        let clock = if relative {
            &mut self.relative
        } else {
            &mut self.wall
        };
        let extent = clock.get_or_insert(Extent {
            first_arrival: start,
            last_arrival: start,
            last_end: start,
        });
        extent.first_arrival = extent.first_arrival.min(start);
        extent.last_arrival = extent.last_arrival.max(start);
        extent.last_end = extent.last_end.max(start.saturating_add(length));
    }

    /// From the first arrival to the last end.
    pub fn seconds(&self) -> Option<f64> {
        let extents = self.wall.iter().chain(&self.relative);
        let measured: f64 = extents
            .map(|extent| (extent.last_end - extent.first_arrival) as f64)
            .sum();
        Some(measured / 1e6 + self.stated.as_secs_f64()).filter(|&seconds| seconds > 0.0)
    }

    /// The extent, if all start times are on one clock.
    pub fn on_one_clock(&self) -> Option<Extent> {
        self.wall.xor(self.relative)
    }
}
