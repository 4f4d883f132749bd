//! Turns a request's limits and progress into the controller's terms.

use std::time::Duration;

use goodput::{Objective, Outcome, Record, RequestHandle, Slo, internal};

use super::control::{Average, Progress, Terms, Watched};

/// The objectives that a request fails if its first chunk comes after their limit.
const FIRST: [Objective; 4] = [
    Objective::Ttft,
    Objective::Ttfa,
    Objective::Ttlt,
    Objective::E2e,
];

const WHOLE: [Objective; 2] = [Objective::Ttlt, Objective::E2e];

/// What the answers of one class have been like. Some limits mean little without it.
#[derive(Debug, Default)]
pub(super) struct Experience {
    tokens_per_chunk: Average,
    input_tokens: Average,
    reasoning_chunks: Average,
}

impl Experience {
    pub(super) fn learn(&mut self, record: &Record) {
        if record.outcome != Outcome::Completed {
            return;
        }
        self.input_tokens
            .add(record.input_tokens.unwrap_or(0) as f64);
        if let Some(tokens) = tokens_per_chunk(record) {
            self.tokens_per_chunk.add(tokens);
        }
        if let (Some(all), Some(answer)) = (record.chunks, record.answer_chunks) {
            self.reasoning_chunks.add(all.saturating_sub(answer) as f64);
        }
    }

    pub(super) fn typical(&self) -> Typical {
        Typical {
            tokens_per_chunk: self.tokens_per_chunk.mean().unwrap_or(1.0),
            input_tokens: self.input_tokens.mean().map(|tokens| tokens as u64),
            reasoning_chunks: self.reasoning_chunks.mean().unwrap_or(0.0),
        }
    }
}

/// The mean gap between chunks ÷ TPOT, which counts tokens just as the judge does.
fn tokens_per_chunk(record: &Record) -> Option<f64> {
    let gaps = record.chunks?.checked_sub(1)? as f64;
    let span = record.ttlt?.checked_sub(record.ttft?)?;
    let tokens = span.div_duration_f64(record.tpot?) / gaps;
    (record.pauses.is_empty() && tokens.is_normal()).then_some(tokens)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Typical {
    tokens_per_chunk: f64,
    input_tokens: Option<u64>,
    reasoning_chunks: f64,
}

#[derive(Debug)]
pub(super) struct Request {
    pub(super) handle: RequestHandle,
    pub(super) typical: Typical,
}

impl Request {
    /// Whether it would miss even if the whole answer came now.
    pub(super) fn is_late(&self, age: Duration) -> bool {
        let passed = |slo: &Slo, objective| slo.limit(objective).is_some_and(|limit| age > limit);
        (self.slo()).is_some_and(|slo| FIRST.into_iter().any(|objective| passed(slo, objective)))
    }

    fn slo(&self) -> Option<&Slo> {
        let config = internal::config_of(&self.handle);
        Some(config.class(self.handle.class())?.slo())
    }

    /// A limit that grows with the prompt is taken at this prompt's length, or else a typical one.
    /// The answer's length is not known yet, so growth with that is a limit on the pace.
    fn limit(&self, slo: &Slo, objective: Objective, input_tokens: Option<u64>) -> Option<f64> {
        let input_tokens = input_tokens.or(self.typical.input_tokens);
        let limit = if slo.growing(objective).is_some() && input_tokens.is_some() {
            internal::limit_for(slo, objective, &sized(input_tokens, u32::MAX.into()))
        } else {
            slo.limit(objective)
        };
        limit.map(|limit| limit.as_secs_f64())
    }

    fn pace(&self, slo: &Slo) -> Option<f64> {
        let limit = |objective| slo.limit(objective).map(|limit| limit.as_secs_f64());
        let growth = |objective| {
            let with = |output| internal::limit_for(slo, objective, &sized(Some(0), output));
            let growth = with(1)?.checked_sub(with(0)?)?;
            (!growth.is_zero()).then_some(growth.as_secs_f64())
        };
        let reading = limit(Objective::ReaderWait).map(|_| slo.reading_pace().as_secs_f64());
        let per_token = [limit(Objective::Tpot), reading].into_iter();
        let per_token = least(per_token.chain(WHOLE.map(growth)));
        // Gaps vary, and so does the length of reasoning. Half leaves room for the longer ones.
        let reasoning = self.typical.reasoning_chunks.max(1.0);
        let per_chunk = least([
            limit(Objective::P99Gap),
            limit(Objective::MaxGap),
            limit(Objective::Ttfa).map(|limit| limit / reasoning),
        ]);
        least([
            per_token.map(|time| time * self.typical.tokens_per_chunk),
            per_chunk.map(|time| time / 2.0),
        ])
    }
}

impl Watched for Request {
    fn terms(&self) -> Terms {
        let Some(slo) = self.slo() else {
            return Terms::default();
        };
        let progress = internal::progress(&self.handle);
        let limit = |objective| self.limit(slo, objective, progress.input_tokens);
        let first = least(FIRST.map(limit));
        if progress.streamed {
            let (pace, whole) = (self.pace(slo), least(WHOLE.map(limit)));
            Terms { first, pace, whole }
        } else {
            // Its one chunk comes at its end.
            let (pace, whole) = (None, first);
            Terms { first, pace, whole }
        }
    }

    fn progress(&self) -> Progress {
        let progress = internal::progress(&self.handle);
        // Its bytes go on flowing, unread.
        let is_unreadable = (self.handle.settled())
            .is_some_and(|settled| settled.record().outcome == Outcome::Unreadable);
        Progress {
            chunks: progress.chunks,
            first: progress.first.as_secs_f64(),
            last: progress.last.as_secs_f64(),
            // While a tool runs, the wait for a first chunk says nothing about the server.
            is_opaque: progress.chunks == 0
                && (!progress.streamed || progress.is_paused || is_unreadable),
        }
    }
}

fn sized(input_tokens: Option<u64>, output_tokens: u64) -> Record {
    let mut record = Record::default();
    record.input_tokens = input_tokens;
    record.output_tokens = Some(output_tokens);
    record
}

fn least(limits: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    limits.into_iter().flatten().reduce(f64::min)
}
