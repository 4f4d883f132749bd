//! What the requests that have ended were like, by which an open one shows itself to be in trouble.
//!
//! After a grace of 2 s, a request is measured against the latest 64 of its class and model, or of its
//! class if that model has none. `pace_ms` is a stream's time for each token without its longest gap,
//! with their tokens in a chunk or in a byte, whichever gives fewer. It is behind if that is over its
//! `tpot` limit, or else its reading pace, or else 1 s. It is `overdue` if its wait for output, its
//! longest gap or its age is a quarter longer than in all good ones but one. If over four fifths of the
//! open requests, and at least 16, are that far beyond the median, they are all overdue.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::{Outcome, Record, Settled};

const LATEST: usize = 64;
const MOST_KINDS: usize = 1024;

/// A class, whether the calls are streamed, and a model. With no model, it stands for all of them.
pub(crate) type Kind = (Arc<str>, bool, Option<Arc<str>>);

/// Of one kind of request. A server counts the tokens of a stream only at its end.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usual<T = Spread> {
    pub(crate) tokens_a_chunk: T,
    pub(crate) tokens_a_byte: T,
    /// Of good requests, in seconds: the time to the first output, the longest gap after it, and the
    /// whole time.
    pub(crate) starts: T,
    pub(crate) gaps: T,
    pub(crate) ends: T,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Spread {
    pub(crate) median: Option<f64>,
    /// The second largest, since one odd request must not set the standard.
    pub(crate) high: Option<f64>,
}

#[derive(Default)]
struct Latest {
    samples: VecDeque<f32>,
    /// Worked out when it is first needed, since every open request asks at every sweep.
    spread: Option<Spread>,
}

impl Latest {
    fn spread(&mut self) -> Spread {
        *self.spread.get_or_insert_with(|| {
            let mut values = Vec::from(self.samples.clone());
            values.sort_unstable_by(|a, b| b.total_cmp(a));
            let by_rank = |rank: usize| values.get(rank).map(|&it| f64::from(it));
            Spread {
                median: by_rank(values.len() / 2),
                high: by_rank(1),
            }
        })
    }

    fn add(&mut self, sample: Option<f64>) {
        if let Some(sample) = sample.filter(|it| it.is_finite()) {
            self.samples.truncate(LATEST - 1);
            self.samples.push_front(sample as f32);
            self.spread = None;
        }
    }
}

#[derive(Default)]
pub(super) struct UsualByKind(HashMap<Kind, Usual<Latest>>);

impl UsualByKind {
    /// A call in one piece may end under another name of its model than it began with.
    pub(super) fn get(&mut self, mut kind: Kind) -> Option<Usual> {
        if !self.0.contains_key(&kind) {
            kind.2 = None;
        }
        let latest = self.0.get_mut(&kind)?;
        Some(Usual {
            tokens_a_chunk: latest.tokens_a_chunk.spread(),
            tokens_a_byte: latest.tokens_a_byte.spread(),
            starts: latest.starts.spread(),
            gaps: latest.gaps.spread(),
            ends: latest.ends.spread(),
        })
    }

    pub(super) fn learn(&mut self, settled: &Settled) {
        let record = settled.record();
        // Anybody can name a model, but only a real one answers.
        let Some(class) = (record.class.as_ref()).filter(|_| record.outcome == Outcome::Completed)
        else {
            return;
        };
        if self.0.len() >= MOST_KINDS {
            self.0.clear();
        }
        for model in record.model.clone().map(Some).into_iter().chain([None]) {
            let kind = (Arc::clone(class), record.is_streamed(), model);
            self.0.entry(kind).or_default().learn(settled);
        }
    }
}

impl Usual<Latest> {
    fn learn(&mut self, settled: &Settled) {
        let record = settled.record();
        let tokens_per = |count: Option<u64>| Some(decoded_tokens(record)? / count? as f64);
        let gaps = record.chunks.map(|it| it.saturating_sub(1));
        self.tokens_a_chunk.add(tokens_per(gaps));
        self.tokens_a_byte.add(tokens_per(record.answer_bytes));
        if settled.verdict().is_good() {
            let seconds = |time: Option<Duration>| time.as_ref().map(Duration::as_secs_f64);
            let start = record.ttft.filter(|_| record.is_streamed());
            self.starts.add(seconds(start.or(record.e2e)));
            self.gaps.add(seconds(record.max_gap));
            self.ends.add(seconds(record.e2e));
        }
    }
}

/// The divisor of its `tpot`.
fn decoded_tokens(record: &Record) -> Option<f64> {
    let streaming = record.ttlt?.checked_sub(record.ttft?)?;
    (record.pauses.is_empty()).then_some(streaming.div_duration_f64(record.tpot?))
}
