//! What the estimate keeps of a request. Times are in seconds.

use std::time::Duration;

use crate::model::objective::Part;
use crate::{Objective, Outcome, Record, Slo, Verdict};

/// A stream that is this many times as slow as those beside it is apart from them.
const APART: f32 = 1.4;
/// With fewer, one stall that all shared could make it so.
const FEWEST_TOKENS: f32 = 30.0;

/// A request that has ended, if it shows anything about load.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Sample {
    Served {
        stream: Stream,
        is_late: bool,
    },
    /// It was refused, or waited past a limit and got nothing.
    Unserved {
        arrival: f64,
    },
}

/// A request that was served. An answer in one piece, or an embedding, counts as a stream that
/// began on arrival.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stream {
    pub(super) arrival: f64,
    /// Until its first token.
    pub(super) wait: f32,
    /// From its first token to its last.
    pub(super) length: f32,
    /// The tokens in that time, or zero if they are unknown.
    pub(super) tokens: f32,
    /// The prompt's tokens that no cache had, and at least one.
    pub(super) prompt: f32,
    /// How much longer it could have waited, and still have been good.
    pub(super) spare_wait: f32,
    /// How many times slower its tokens could have come.
    pub(super) spare_pace: f32,
    /// A hash of its class's name.
    pub(super) class: u32,
    /// The share of that class that may miss.
    pub(super) budget: f32,
    /// Its time for a token, as a multiple of that of the streams beside it. A window works it out.
    pub(super) slowness: f32,
}

impl Sample {
    pub(crate) fn new(record: &Record, slo: &Slo, verdict: &Verdict, arrival: f64) -> Option<Self> {
        let is_late = verdict.violations().next().is_some();
        let has_output = record.outcome == Outcome::Completed || record.chunks > Some(0);
        if has_output {
            let stream = Stream::new(record, slo, verdict, arrival)?;
            Some(Self::Served { stream, is_late })
        } else {
            (is_late || record.outcome == Outcome::Rejected).then_some(Self::Unserved { arrival })
        }
    }
}

impl Stream {
    fn new(record: &Record, slo: &Slo, verdict: &Verdict, arrival: f64) -> Option<Self> {
        let seconds = |objective| Some(record.sample(objective)?.as_secs_f32());
        let (wait, tokens) = match seconds(Objective::Ttft) {
            Some(wait) => (wait, record.output_tokens.map(|it| it.saturating_sub(1))),
            None => (0.0, record.counted_output()),
        };
        let tokens = tokens.unwrap_or(0) as f32;
        // TPOT leaves out the pauses, in which the server does nothing for the request.
        let by_pace = seconds(Objective::Tpot).filter(|_| tokens > 0.0 && wait > 0.0);
        let by_end = || Some(seconds(Objective::Ttlt).or(seconds(Objective::E2e))? - wait);
        let length = by_pace.map(|it| it * tokens).or_else(by_end)?.max(0.0);

        let (mut spare_wait, mut spare_pace) = (f32::INFINITY, f32::INFINITY);
        let mut limited = slo.limited();
        limited.insert(Objective::E2e);
        for objective in limited.iter() {
            let limit = slo
                .limit_for(objective, record)
                .as_ref()
                .map(Duration::as_secs_f32);
            let is_judged = |_: &_| verdict.unjudged().all(|it| it != objective);
            let Some((limit, time)) = limit.filter(is_judged).zip(seconds(objective)) else {
                continue;
            };
            let part = objective.part();
            if part != Some(Part::Pace) {
                spare_wait = spare_wait.min(limit - time);
            }
            spare_pace = spare_pace.min(match (objective, part) {
                (Objective::ReaderWait, _) => {
                    (limit + tokens * slo.reading_pace().as_secs_f32()) / length
                }
                // A long gap is a stall on top of a step, and load lengthens only the step.
                (Objective::MaxGap | Objective::P99Gap, _) if tokens > 0.0 => {
                    1.0 + (limit - time) * tokens / length
                }
                (_, Some(Part::Pace)) => limit / time,
                _ if time > wait => (limit - wait) / (time - wait),
                _ => f32::INFINITY,
            });
        }
        let prompt = record.input_tokens.unwrap_or(0);
        let class = record.class.as_deref().unwrap_or_default();
        Some(Self {
            arrival,
            wait,
            length,
            tokens,
            prompt: prompt
                .saturating_sub(record.cached_tokens.unwrap_or(0))
                .max(1) as f32,
            spare_wait,
            spare_pace,
            class: rapidhash::v3::rapidhash_v3(class.as_bytes()) as u32,
            budget: slo.error_budget() as f32,
            slowness: 1.0,
        })
    }

    pub(super) fn is_late(&self) -> bool {
        self.spare_wait < 0.0 || self.spare_pace < 1.0
    }

    /// The time for one of its tokens.
    pub(super) fn pace(&self) -> Option<f64> {
        Some(f64::from(self.length / self.tokens)).filter(|it| it.is_normal())
    }

    /// Streams share their steps. One that is far slower has a slow reader, or another model.
    pub(super) fn is_slow_by_itself(&self) -> bool {
        self.slowness > APART && self.tokens >= FEWEST_TOKENS
    }

    /// One that is far quicker has not met the server, as an answer from a cache.
    pub(super) fn is_quick_by_itself(&self) -> bool {
        self.slowness < 1.0 / (APART * APART)
    }

    /// When it had output.
    pub(super) fn span(&self) -> [f64; 2] {
        let first = self.arrival + f64::from(self.wait);
        [first, first + f64::from(self.length)]
    }
}
