//! A judged request, small enough that ten million fit in memory.

use std::num::NonZeroU64;
use std::time::{Duration, UNIX_EPOCH};

use goodput::internal::{ObjectiveSet, PerTime, sample, set_time};
use goodput::{Cause, Finish, Grade, Objective, Outcome, Record, Verdict};

pub const QUEUE: &str = "queue";
pub const PREFILL: &str = "prefill";
const DECODE: &str = "decode";

/// An `Option<u64>` in eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PackedOption(Option<NonZeroU64>);

impl PackedOption {
    fn new(value: Option<u64>) -> Self {
        Self(value.map(|value| NonZeroU64::MIN.saturating_add(value)))
    }

    pub fn get(self) -> Option<u64> {
        self.0.map(|stored| stored.get() - 1)
    }
}

/// Times are in microseconds.
#[derive(Clone, Debug)]
pub struct Row {
    pub start: PackedOption,
    /// The order of reading, which stands in for time where there is none.
    pub sequence: u32,
    pub times: PerTime<PackedOption>,
    pub queue: PackedOption,
    pub prefill: PackedOption,
    /// The longest of the stages with other names.
    pub other_stage: PackedOption,
    pub input_tokens: PackedOption,
    pub output_tokens: PackedOption,
    /// The judge only tells none, one and several apart.
    chunks: Option<u8>,
    pub model: u8,
    pub cache_hit: Option<bool>,
    pub outcome: Outcome,
    finish: Option<Finish>,
    pub grade: Grade,
    pub cause: Option<Cause>,
    pub failed: ObjectiveSet,
    pub unjudged: ObjectiveSet,
    pub retried: bool,
    pub fallback: bool,
    pub streamed: Option<bool>,
    /// The times that count in percentiles.
    sampled: ObjectiveSet,
}

impl Row {
    pub fn new(
        record: &Record,
        verdict: &Verdict,
        sequence: u32,
        model: u8,
        sampled: bool,
    ) -> Self {
        let time = |time: Option<Duration>| PackedOption::new(time.map(micros));
        let stage = |is_wanted: fn(&str) -> bool| {
            let stages = record.stages.iter().filter(|(name, _)| is_wanted(name));
            time(stages.map(|&(_, time)| time).max())
        };
        Self {
            start: time(
                record
                    .started_at
                    .and_then(|start| start.duration_since(UNIX_EPOCH).ok()),
            ),
            sequence,
            times: PerTime::from_fn(|objective| time(record.time(objective))),
            queue: stage(|name| name.eq_ignore_ascii_case(QUEUE)),
            prefill: stage(|name| name.eq_ignore_ascii_case(PREFILL)),
            other_stage: stage(|name| {
                ![QUEUE, PREFILL, DECODE]
                    .iter()
                    .any(|known| name.eq_ignore_ascii_case(known))
            }),
            input_tokens: PackedOption::new(record.input_tokens),
            output_tokens: PackedOption::new(record.output_tokens),
            chunks: record
                .chunks
                .map(|chunks| u8::try_from(chunks).unwrap_or(u8::MAX)),
            model,
            cache_hit: record.cached_tokens.map(|tokens| tokens > 0),
            outcome: record.outcome,
            finish: record.finish,
            grade: verdict.grade(),
            cause: verdict.cause(),
            failed: ObjectiveSet::from_iter(verdict.failed()),
            unjudged: ObjectiveSet::from_iter(
                verdict
                    .unjudged()
                    .filter(|_| verdict.grade() != Grade::Excluded),
            ),
            retried: record.retries > 0,
            fallback: record.fallback,
            streamed: record.streamed,
            sampled: Objective::TIMED
                .iter()
                .copied()
                .filter(|&objective| sampled && sample(record, objective).is_some())
                .collect(),
        }
    }

    pub fn time(&self, objective: Objective) -> Option<u64> {
        self.times.get(objective)?.get()
    }

    /// The time, if it belongs in percentiles. As in the live histograms, a body that was not
    /// streamed has no say in the times of a stream.
    pub fn sample(&self, objective: Objective) -> Option<u64> {
        self.time(objective)
            .filter(|_| self.sampled.contains(objective))
    }

    /// From arrival to the latest moment that is known.
    pub fn length(&self) -> Option<u64> {
        [Objective::E2e, Objective::Ttlt, Objective::Ttft]
            .into_iter()
            .filter_map(|objective| self.time(objective))
            .max()
    }

    /// `Some(true)` for a good request and `Some(false)` for a miss.
    pub fn is_good(&self) -> Option<bool> {
        (self.grade != Grade::Excluded).then_some(self.grade == Grade::Good)
    }

    /// As much of the record as the judge reads.
    pub fn to_record(&self) -> Record {
        let mut record = Record::default();
        for (objective, time) in self.times.iter() {
            set_time(
                &mut record,
                objective,
                time.get().map(Duration::from_micros),
            );
        }
        record.outcome = self.outcome;
        record.finish = self.finish;
        record.fallback = self.fallback;
        record.streamed = self.streamed;
        record.chunks = self.chunks.map(u64::from);
        record.output_tokens = self.output_tokens.get();
        record
    }
}

pub fn micros(time: Duration) -> u64 {
    u64::try_from(time.as_micros()).unwrap_or(u64::MAX)
}

pub fn millis(time: Duration) -> f64 {
    micros(time) as f64 / 1e3
}
