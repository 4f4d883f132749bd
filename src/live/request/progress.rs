use std::time::Duration;

use super::RequestHandle;
use crate::Record;
use crate::support::clock::Tick;

/// How far a request has come, from [`RequestHandle::progress`]. Its times are from its arrival.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestProgress {
    /// How many chunks it has had.
    pub chunks: u64,
    /// When the first came.
    pub first: Duration,
    /// When the last came.
    pub last: Duration,
    /// Whether one of them was of the answer.
    pub answered: bool,
    /// Whether it is streamed, as it is taken to be.
    pub streamed: bool,
    /// The prompt's tokens, if they have been reported.
    pub input_tokens: Option<u64>,
    /// All of its pauses so far, a running one included.
    pub paused: Duration,
    /// Whether a pause is running.
    pub is_paused: bool,
}

impl RequestHandle {
    /// How far the request has come, for code that steers it, such as a timeout.
    pub fn progress(&self) -> RequestProgress {
        let (now, scale) = (self.0.plan.clock.now(), self.0.plan.clock.scale());
        let while_open = self.0.handoff.with_open(|open| {
            let (observed, details) = (self.0.observe(open, now), &open.details);
            let of_output = |time| Duration::from_micros(open.marks.first.map_or(0, |_| time));
            RequestProgress {
                chunks: observed.chunks,
                first: of_output(observed.seen.ttft),
                last: of_output(observed.seen.ttlt),
                answered: open.marks.first_answer.is_some(),
                streamed: details.streamed != Some(false),
                input_tokens: details.reports.input.map(u64::from),
                paused: Duration::from_micros(scale.micros(Tick(0), Tick(details.paused_by(now)))),
                is_paused: details.is_paused(),
            }
        });
        let settled = || Some(at_the_end(self.settled()?.record()));
        // For the moment in which it is being counted, it is neither open nor settled.
        while_open.or_else(settled).unwrap_or(RequestProgress {
            chunks: self.0.handoff.chunks(),
            streamed: true,
            ..RequestProgress::default()
        })
    }
}

fn at_the_end(record: &Record) -> RequestProgress {
    let pauses = record.pauses.iter().filter_map(|name| record.stage(name));
    RequestProgress {
        chunks: record.chunks.unwrap_or(0),
        first: record.ttft.unwrap_or_default(),
        last: record.ttlt.unwrap_or_default(),
        answered: record.ttfa.is_some(),
        streamed: record.is_streamed(),
        input_tokens: record.input_tokens,
        paused: pauses.fold(Duration::ZERO, Duration::saturating_add),
        is_paused: false,
    }
}
