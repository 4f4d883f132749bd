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
        let (handoff, clock) = (&self.0.handoff, &self.shared().clock);
        let between = |from, to| Duration::from_micros(clock.scale().micros(from, to));
        let timeline = handoff.published();
        let mut progress = RequestProgress {
            chunks: timeline.chunks(),
            first: between(handoff.arrival(), timeline.marks().first),
            last: between(handoff.arrival(), timeline.last()),
            answered: timeline.marks().first_answer.is_some(),
            streamed: true,
            ..RequestProgress::default()
        };
        self.update(|details| {
            progress.streamed = !details.is_unstreamed;
            progress.input_tokens = details.reports.input.map(u64::from);
            if let Some(pauses) = details.extras.as_ref().map(|extras| &extras.stages.pauses) {
                progress.paused = between(Tick(0), Tick(pauses.ticks_by(clock.now())));
                progress.is_paused = pauses.is_running();
            }
        });
        if let Some(record) = self.settled().map(|settled| settled.record()) {
            progress.streamed = record.is_streamed();
            progress.input_tokens = record.input_tokens;
            progress.paused = paused(record);
        }
        progress
    }
}

fn paused(record: &Record) -> Duration {
    let times = record.pauses.iter().filter_map(|name| record.stage(name));
    times.fold(Duration::ZERO, Duration::saturating_add)
}
