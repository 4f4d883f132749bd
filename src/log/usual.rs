//! What the requests that have ended were like, by which an open one shows itself to be in trouble.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::{Outcome, Record, Settled};

/// Each request moves the median by this factor, and lets the longest silence fade by this one.
const STEP: f64 = 1.02;
const FADING: f64 = 0.999;
const MOST_KINDS: usize = 1024;

/// A class, and for streams their model. A call in one piece names its model only at its end.
pub(crate) type Kind = (Option<Arc<str>>, Option<Option<Arc<str>>>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Usual {
    /// A running median. A server counts the tokens of a stream only at its end.
    pub(crate) tokens_a_chunk: Option<f64>,
    /// Of good requests: a gap, or the whole time of a call in one piece.
    pub(crate) longest_silence: Duration,
}

#[derive(Default)]
pub(super) struct UsualByKind(HashMap<Kind, Usual>);

impl UsualByKind {
    pub(super) fn get(&self, kind: &Kind) -> Usual {
        self.0.get(kind).copied().unwrap_or_default()
    }

    pub(super) fn learn(&mut self, settled: &Settled) {
        let record = settled.record();
        // Anybody can name a model, but only a real one answers.
        if record.outcome != Outcome::Completed {
            return;
        }
        let model = record.is_streamed().then(|| record.model.clone());
        let kind = (record.class.clone(), model);
        if self.0.len() >= MOST_KINDS && !self.0.contains_key(&kind) {
            self.0.clear();
        }
        let usual = self.0.entry(kind).or_default();
        if let Some(sample) = tokens_a_chunk(record) {
            let median = usual.tokens_a_chunk.unwrap_or(sample);
            usual.tokens_a_chunk = Some(sample.max(median / STEP).min(median * STEP));
        }
        if settled.verdict().is_good() {
            let silence = record.max_gap.or(record.e2e).unwrap_or_default();
            usual.longest_silence = silence.max(usual.longest_silence.mul_f64(FADING));
        }
    }
}

fn tokens_a_chunk(record: &Record) -> Option<f64> {
    let streaming = record.ttlt?.checked_sub(record.ttft?)?;
    let tokens = streaming.div_duration_f64(record.tpot?);
    let gaps = record.chunks?.checked_sub(1)? as f64;
    Some(tokens / gaps).filter(|it| it.is_normal() && record.pauses.is_empty())
}
