//! A judged request, small enough that ten million fit in memory.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use goodput::stage::{DECODE, PREFILL, QUEUE, UPSTREAM, UPSTREAM_QUEUE};
use goodput::{Cause, Finish, Grade, Objective, Outcome, Record, Slo, Verdict};

use super::names::NameId;
use super::packed::Packed;
use super::selection::MAX_BREAKDOWNS;

/// The attribute that numbers the turns of a conversation.
const TURN: &str = "turn";
/// Later turns are counted together.
pub const LAST_TURN_APART: u8 = 10;

const PARTS_OF_PROMPT: f64 = 64.0;

/// One value for each of [`Objective::TIMED`], in that order.
type PerTime<T> = [T; Objective::TIMED.len()];

fn per_time<T>(value: impl Fn(Objective) -> T) -> PerTime<T> {
    std::array::from_fn(|place| value(Objective::TIMED[place]))
}

fn place_of(objective: Objective) -> Option<usize> {
    Objective::TIMED.iter().position(|&time| time == objective)
}

/// Whether it had under nine tenths of the tokens that were asked for.
pub fn is_short_of_target(record: &Record) -> Option<bool> {
    let written = record.likely_output_tokens()?;
    let asked = (record.target_tokens?).saturating_mul(record.choices.unwrap_or(1));
    Some((written as f64) < 0.9 * asked as f64)
}

/// What is the request's own. Times are in microseconds.
#[derive(Clone, Debug)]
pub struct Row {
    /// One more than the start, so that none takes no room.
    start: Option<NonZeroU64>,
    /// The order of reading, which stands in for time where there is none.
    pub sequence: u32,
    times: PerTime<Option<Packed>>,
    /// In the service's queue and the engine's together.
    pub queue: Option<Packed>,
    pub prefill: Option<Packed>,
    /// The longest of the stages with other names, pauses aside.
    pub other_stage: Option<Packed>,
    input_tokens: Option<Packed>,
    output_tokens: Option<Packed>,
    chunks: Option<Packed>,
    answer_chunks: Option<Packed>,
    answer_bytes: Option<Packed>,
    text_bytes: Option<Packed>,
    tpot_bounds: [Option<Packed>; 2],
    pub kind: Arc<Kind>,
}

/// What many requests have in common, and so is kept once for all of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub outcome: Outcome,
    pub status: Option<u16>,
    pub finish: Option<Finish>,
    pub grade: Grade,
    /// Its grade in each tier besides `main`.
    pub further_grades: Vec<Grade>,
    pub cause: Option<Cause>,
    pub failed: Vec<Objective>,
    pub unjudged: Vec<Objective>,
    /// Which times count in percentiles.
    sampled: PerTime<bool>,
    /// Which times have a limit that applies to it.
    limited: PerTime<bool>,
    /// The judge reads these two only for a call that asks for no stream.
    target_tokens: Option<u64>,
    choices: Option<u64>,
    tokens_reported: Option<bool>,
    reading_pace: Option<Duration>,
    pub generates: Option<bool>,
    pub has_pauses: bool,
    pub has_engine_queue: bool,
    pub came_at_once: bool,
    pub is_short_of_target: Option<bool>,
    /// By its finish word, since the finish reason is `stop` either way.
    pub calls_tool: Option<bool>,
    /// By its chunks, since a forced call may finish with the word `stop` too.
    pub has_item: Option<bool>,
    /// It had missed, but not ended.
    pub is_open: bool,
    pub model: NameId,
    /// Before files are [joined](super::replicas::Replicas::of).
    pub replica: NameId,
    /// Its value for each name of `--by`.
    pub groups: [NameId; MAX_BREAKDOWNS],
    pub turn: Option<u8>,
    /// Whether most of the prompt came from the cache.
    pub is_warm: Option<bool>,
    /// In [`PARTS_OF_PROMPT`]. An exact count would make each request a kind of its own.
    cached_parts: u8,
    pub retried: bool,
    pub fallback: bool,
    pub streamed: Option<bool>,
}

impl Kind {
    /// `sampled` says whether its times may count in percentiles.
    pub fn new(
        record: &Record,
        slo: &Slo,
        verdict: &Verdict,
        sampled: bool,
        model: NameId,
        groups: [NameId; MAX_BREAKDOWNS],
    ) -> Self {
        let is_excluded = verdict.grade() == Grade::Excluded;
        let is_unstreamed = record.streamed == Some(false);
        let turn = turn_of(record);
        Self {
            outcome: record.outcome,
            status: record.status,
            finish: record.finish,
            grade: verdict.grade(),
            further_grades: Vec::new(),
            cause: verdict.cause(),
            failed: verdict.failed().collect(),
            unjudged: verdict.unjudged().filter(|_| !is_excluded).collect(),
            sampled: per_time(|time| sampled && record.sample(time).is_some()),
            limited: per_time(|time| slo.limit_for(time, record).is_some()),
            target_tokens: record.target_tokens.filter(|_| is_unstreamed),
            choices: record.choices,
            tokens_reported: record.tokens_reported,
            reading_pace: record.reading_pace,
            generates: record.generates,
            has_pauses: !record.pauses.is_empty(),
            has_engine_queue: record.stage(UPSTREAM_QUEUE).is_some(),
            came_at_once: record.came_at_once(),
            is_short_of_target: is_short_of_target(record),
            calls_tool: (record.finish_word.as_deref()).map(|word| {
                word.to_ascii_lowercase().starts_with("tool") || word == "function_call"
            }),
            has_item: record.answer_bytes.map(|_| record.item_chunks > Some(0)),
            is_open: false,
            model,
            replica: NameId::UNKNOWN,
            groups,
            turn: turn.map(|turn| turn.min(u64::from(LAST_TURN_APART) + 1) as u8),
            is_warm: record.cached_tokens.and_then(|cached| match cached {
                0 => Some(false),
                _ => Some(cached > record.input_tokens? / 2),
            }),
            cached_parts: (record.cached_tokens.zip(record.input_tokens))
                .map_or(0.0, |(cached, all)| {
                    cached.min(all) as f64 / all as f64 * PARTS_OF_PROMPT
                }) as u8,
            retried: record.retries > 0,
            fallback: record.fallback,
            streamed: record.streamed,
        }
    }

    /// Its grade in each tier, `main` first.
    pub fn grades(&self) -> impl Iterator<Item = Grade> {
        [self.grade]
            .into_iter()
            .chain(self.further_grades.iter().copied())
    }

    /// Whether the objective applies to it, and it has the data to meet or fail it.
    pub fn is_judged_on(&self, objective: Objective) -> bool {
        let applies = place_of(objective).is_none_or(|place| self.limited[place]);
        self.grade != Grade::Excluded
            && !self.unjudged.contains(&objective)
            && (applies || self.failed.contains(&objective))
    }

    /// Its status if that is an error, or else its outcome.
    pub fn ending(&self) -> String {
        match self.status {
            Some(status @ 400..) => status.to_string(),
            _ => self.outcome.to_string(),
        }
    }

    /// Whether the service ended it without an answer. A client's hang-up or mistake is not that.
    pub fn is_error(&self) -> bool {
        use Outcome::{CutOff, Dropped, Failed, Rejected, TimedOut};
        !self.is_open
            && matches!(
                self.outcome,
                Failed | CutOff | TimedOut | Rejected | Dropped
            )
    }
}

impl Row {
    pub fn new(record: &Record, sequence: u32, kind: Arc<Kind>) -> Self {
        let time = |time: Option<Duration>| time.map(|time| micros(time).into());
        let stages = |names: &'static [&str], is_among: bool| {
            let stages = record.stages.iter().filter(move |(name, _)| {
                names.iter().any(|it| name.eq_ignore_ascii_case(it)) == is_among
                    && !is_pause(record, name)
            });
            stages.map(|&(_, time)| time)
        };
        let known = &[QUEUE, UPSTREAM_QUEUE, PREFILL, DECODE, UPSTREAM];
        Self {
            start: start_of(record).map(|start| NonZeroU64::MIN.saturating_add(start)),
            sequence,
            times: per_time(|objective| time(record.time(objective))),
            queue: time(stages(&[QUEUE, UPSTREAM_QUEUE], true).reduce(Duration::saturating_add)),
            prefill: time(stages(&[PREFILL], true).max()),
            other_stage: time(stages(known, false).max()),
            input_tokens: record.input_tokens.map(Packed::from),
            output_tokens: record.output_tokens.map(Packed::from),
            chunks: record.chunks.map(Packed::from),
            answer_chunks: record.answer_chunks.map(Packed::from),
            answer_bytes: record.answer_bytes.map(Packed::from),
            text_bytes: record.text_bytes.map(Packed::from),
            tpot_bounds: [record.tpot_least, record.tpot_most].map(time),
            kind,
        }
    }

    pub fn start(&self) -> Option<u64> {
        self.start.map(|stored| stored.get() - 1)
    }

    pub fn forget_start(&mut self) {
        self.start = None;
    }

    /// The latest moment that is known.
    pub fn end(&self) -> Option<u64> {
        Some(self.start()?.saturating_add(self.length().unwrap_or(0)))
    }

    pub fn input_tokens(&self) -> Option<u64> {
        self.input_tokens.map(u64::from)
    }

    pub fn output_tokens(&self) -> Option<u64> {
        self.output_tokens.map(u64::from)
    }

    /// Its tokens, or else its chunks if it was streamed.
    pub fn answer_length(&self) -> Option<u64> {
        let chunks = self.chunks.filter(|_| self.kind.streamed != Some(false));
        self.output_tokens.or(chunks).map(u64::from)
    }

    /// Its length, unless that only counts chunks and its bytes can tell instead.
    pub fn comparable_length(&self) -> Option<u64> {
        let has_only_bytes = self.text_bytes.is_some() && self.answer_bytes.is_some();
        self.answer_length().filter(|_| !has_only_bytes)
    }

    /// Those that were not reasoning. Each held at least one token.
    pub fn answer_chunks(&self) -> Option<u64> {
        self.answer_chunks.map(u64::from)
    }

    pub fn answer_bytes(&self) -> Option<u64> {
        self.answer_bytes.map(u64::from)
    }

    pub fn reasoning_chunks(&self) -> Option<u64> {
        u64::from(self.chunks?).checked_sub(self.answer_chunks()?)
    }

    /// The engine's own count, if it gave one.
    pub fn reported_tokens(&self) -> Option<u64> {
        self.output_tokens()
            .filter(|_| self.kind.tokens_reported == Some(true))
    }

    pub fn time(&self, objective: Objective) -> Option<u64> {
        self.times[place_of(objective)?].map(u64::from)
    }

    /// The time, if it belongs in percentiles. As in the live histograms, a body that was not
    /// streamed has no say in the times of a stream.
    pub fn sample(&self, objective: Objective) -> Option<u64> {
        self.packed_sample(objective).map(u64::from)
    }

    /// Whether each chunk of its text was taken for one token.
    pub fn is_timed_by_chunks(&self) -> bool {
        self.text_bytes.is_some()
    }

    pub fn is_slow_by_chunks(&self) -> bool {
        self.is_timed_by_chunks() && self.kind.failed.contains(&Objective::Tpot)
    }

    /// Of the tokens that its `tpot` counts. Those of reasoning have no bytes, unless they are chunks.
    pub fn bytes_in_100_tokens(&self) -> Option<u64> {
        let (bytes, tokens) = match self.text_bytes {
            Some(bytes) => (bytes, u64::from(self.chunks?).checked_sub(1)?),
            None => (self.answer_bytes?, self.reported_tokens()?),
        };
        u64::from(bytes).saturating_mul(100).checked_div(tokens)
    }

    pub fn has_estimated_tpot(&self) -> bool {
        self.tpot_bounds.iter().any(Option::is_some)
    }

    /// The least and the most that a sampled time can be. They differ only for an estimated `tpot`.
    pub fn bounds(&self, objective: Objective) -> Option<[u64; 2]> {
        let time = self.sample(objective)?;
        let bounds = (self.tpot_bounds).map(|bound| bound.filter(|_| objective == Objective::Tpot));
        let [least, most] = bounds.map(|bound| bound.map_or(time, u64::from));
        Some([least, most.max(time)])
    }

    pub fn packed_sample(&self, objective: Objective) -> Option<Packed> {
        let place = place_of(objective)?;
        self.times[place].filter(|_| self.kind.sampled[place])
    }

    /// From arrival to the latest moment that is known.
    pub fn length(&self) -> Option<u64> {
        [Objective::E2e, Objective::Ttlt, Objective::Ttft]
            .map(|objective| self.time(objective))
            .into_iter()
            .max()?
    }

    /// How long its user waited for the first output, or else for the end.
    pub fn wait(&self) -> Option<u64> {
        self.time(Objective::Ttft).or_else(|| self.length())
    }

    /// Whether it is no later turn of a conversation.
    pub fn is_opening(&self) -> bool {
        self.kind.turn.is_none_or(|turn| turn <= 1)
    }

    pub fn is_completed(&self) -> bool {
        self.kind.outcome == Outcome::Completed
    }

    /// Whether its answer was read from an HTTP response, so that any finish reason was seen.
    pub fn is_read_response(&self) -> bool {
        self.kind.status.is_some() && self.answer_bytes.is_some()
    }

    /// `Some(true)` for a good request and `Some(false)` for a miss.
    pub fn is_good(&self) -> Option<bool> {
        match self.kind.grade {
            Grade::Good => Some(true),
            Grade::Miss => Some(false),
            Grade::Excluded | Grade::Unjudged => None,
        }
    }

    pub fn is_excluded(&self) -> bool {
        self.kind.grade == Grade::Excluded
    }

    /// As much of the record as the judge and the estimate of headroom read.
    pub fn to_record(&self) -> Record {
        let (mut record, kind) = (Record::default(), &self.kind);
        for &objective in Objective::TIMED {
            let time = self.time(objective).map(Duration::from_micros);
            record.set_time(objective, time);
        }
        record.outcome = kind.outcome;
        record.finish = kind.finish;
        record.fallback = kind.fallback;
        record.streamed = kind.streamed;
        record.chunks = self.chunks.map(u64::from);
        record.text_bytes = self.text_bytes.map(u64::from);
        [record.tpot_least, record.tpot_most] =
            (self.tpot_bounds).map(|bound| bound.map(|it| Duration::from_micros(it.into())));
        record.answer_chunks = self.answer_chunks();
        (record.target_tokens, record.choices) = (kind.target_tokens, kind.choices);
        record.tokens_reported = kind.tokens_reported;
        record.reading_pace = kind.reading_pace;
        record.generates = kind.generates;
        record.input_tokens = self.input_tokens();
        let cached = |all: u64| all as f64 * f64::from(kind.cached_parts) / PARTS_OF_PROMPT;
        record.cached_tokens = self.input_tokens().map(|all| cached(all) as u64);
        record.output_tokens = self.output_tokens();
        record
    }
}

/// Of rows in order of arrival, those that have a start.
pub fn timed(rows: &[Row]) -> &[Row] {
    &rows[rows.partition_point(|row| row.start.is_none())..]
}

/// In microseconds since 1970.
pub fn start_of(record: &Record) -> Option<u64> {
    Some(micros(record.started_at?.duration_since(UNIX_EPOCH).ok()?))
}

pub fn turn_of(record: &Record) -> Option<u64> {
    attribute(record, TURN)?.trim().parse().ok()
}

pub fn is_pause(record: &Record, stage: &str) -> bool {
    record.pauses.iter().any(|pause| **pause == *stage)
}

pub fn attribute<'a>(record: &'a Record, name: &str) -> Option<&'a str> {
    entry(&record.attributes, name)
}

/// A table's header may have been saved in another case.
pub fn entry<'a>(entries: &'a [(Arc<str>, Arc<str>)], name: &str) -> Option<&'a str> {
    let exact = entries.iter().find(|(key, _)| **key == *name);
    let alike = || {
        entries
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
    };
    exact.or_else(alike).map(|(_, value)| &**value)
}

pub fn micros(time: Duration) -> u64 {
    u64::try_from(time.as_micros()).unwrap_or(u64::MAX)
}

pub fn millis(time: Duration) -> f64 {
    micros(time) as f64 / 1e3
}

#[cfg(test)]
mod tests {
    /// Ten million rows and the work on them must fit in about 1.5 GB. This is no compile-time check,
    /// because a later library with one more time must not break the build.
    #[test]
    fn a_row_is_small() {
        assert!(size_of::<super::Row>() <= 96);
    }
}
