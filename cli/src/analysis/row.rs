//! A judged request, small enough that ten million fit in memory.

use std::num::NonZeroU64;
use std::time::{Duration, UNIX_EPOCH};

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

#[derive(Clone, Copy, Debug)]
pub struct Objectives(u16);

impl Objectives {
    fn new(objectives: impl Iterator<Item = Objective>) -> Self {
        Self(objectives.fold(0, |bits, objective| bits | 1 << objective as u16))
    }

    pub fn contains(self, objective: Objective) -> bool {
        self.0 & 1 << objective as u16 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Objective> {
        let candidates = if self.0 == 0 { &[] } else { Objective::ALL };
        candidates
            .iter()
            .copied()
            .filter(move |&objective| self.contains(objective))
    }
}

/// Times are in microseconds.
#[derive(Clone, Debug)]
pub struct Row {
    pub start: PackedOption,
    /// The order of reading, which stands in for time where there is none.
    pub sequence: u32,
    /// In the order of [`Objective::TIMED`].
    pub times: [PackedOption; 6],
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
    pub failed: Objectives,
    pub unjudged: Objectives,
    pub retried: bool,
    pub fallback: bool,
    pub streamed: Option<bool>,
    /// Whether its times count in percentiles.
    pub sampled: bool,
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
            times: std::array::from_fn(|index| time(record.time(Objective::TIMED[index]))),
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
            failed: Objectives::new(verdict.failed()),
            unjudged: Objectives::new(
                verdict
                    .unjudged()
                    .filter(|_| verdict.grade() != Grade::Excluded),
            ),
            retried: record.retries > 0,
            fallback: record.fallback,
            streamed: record.streamed,
            sampled,
        }
    }

    pub fn time(&self, objective: Objective) -> Option<u64> {
        self.times.get(objective as usize)?.get()
    }

    /// The time, if it belongs in percentiles. As in the live histograms, a body that was not
    /// streamed has no say in the times of a stream.
    pub fn sample(&self, objective: Objective) -> Option<u64> {
        let of_the_whole = matches!(objective, Objective::E2e | Objective::Ttlt);
        let counts = self.sampled && (of_the_whole || self.streamed != Some(false));
        self.time(objective).filter(|_| counts)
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
        let time = |objective| self.time(objective).map(Duration::from_micros);
        let mut record = Record::default();
        record.ttft = time(Objective::Ttft);
        record.ttlt = time(Objective::Ttlt);
        record.e2e = time(Objective::E2e);
        record.tpot = time(Objective::Tpot);
        record.max_gap = time(Objective::MaxGap);
        record.p99_gap = time(Objective::P99Gap);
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
