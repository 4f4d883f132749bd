//! When one request's chunks came, and the times that follow. Time is passed in; nothing is shared.

mod gaps;
mod tokens;

use std::time::Duration;

use gaps::Gaps;
pub(crate) use tokens::Reports;

use crate::model::verdict::Seen;
use crate::support::clock::{Scale, Tick};
use crate::{Finish, Record};

// What every token touches comes first and together: with many requests open, each cache line is a miss.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Timeline {
    /// The last chunk, or before there is one, the arrival. It never moves back.
    last: Tick,
    chunks: u64,
    tokens: u64,
    longest_gap: u64,
    gaps: Gaps,
    first: Tick,
    /// The latest finish reason, once the answer is whole: when, and after how many chunks.
    whole: Option<(Tick, u64)>,
    first_chunk_tokens: u32,
    finish: Option<Finish>,
}

impl Timeline {
    pub(crate) fn new(arrival: Tick) -> Self {
        Self {
            first: arrival,
            last: arrival,
            whole: None,
            finish: None,
            chunks: 0,
            tokens: 0,
            first_chunk_tokens: 0,
            longest_gap: 0,
            gaps: Gaps::default(),
        }
    }

    /// Takes an ordinary chunk: not the first, not after the longest gap yet, with room to spare.
    /// Any other is declined, and goes to [`Self::push`].
    #[inline]
    pub(crate) fn try_push(&mut self, now: Tick, tokens: u64, scale: Scale) -> bool {
        let now = now.max(self.last);
        let gap = scale.micros(self.last, now);
        let taken = gap <= self.longest_gap && self.gaps.try_push(gap);
        if taken {
            self.advance(now, tokens);
        }
        taken
    }

    /// Takes any chunk. Gaps that it has no more room to keep go to `spill`.
    pub(crate) fn push(
        &mut self,
        now: Tick,
        tokens: u64,
        scale: Scale,
        spill: impl FnOnce(&[u32]),
    ) {
        let now = now.max(self.last);
        if self.chunks == 0 {
            self.first = now;
            self.first_chunk_tokens = u32::try_from(tokens).unwrap_or(u32::MAX);
        } else {
            let gap = scale.micros(self.last, now);
            self.longest_gap = self.longest_gap.max(gap);
            self.gaps.push(gap, spill);
        }
        self.advance(now, tokens);
    }

    #[inline]
    fn advance(&mut self, now: Tick, tokens: u64) {
        self.last = now;
        self.chunks += 1;
        self.tokens = self.tokens.saturating_add(tokens);
    }

    pub(crate) fn mark_whole(&mut self, now: Tick, finish: Option<Finish>) {
        // A finish reason that is only repeated does not lengthen the silence before it.
        if self.finished_at().is_none() {
            self.whole = Some((now, self.chunks));
        }
        self.finish = finish.or(self.finish);
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.whole.is_some()
    }

    /// How many chunks there were at the latest finish reason.
    pub(crate) fn chunks_when_whole(&self) -> Option<u64> {
        self.whole.map(|(_, chunks)| chunks)
    }

    /// When the finish reason came, unless output has followed it: then more may be awaited.
    fn finished_at(&self) -> Option<Tick> {
        let (at, chunks) = self.whole?;
        (chunks == self.chunks).then_some(at)
    }

    pub(crate) fn first(&self) -> Tick {
        self.first
    }

    #[inline]
    pub(crate) fn last(&self) -> Tick {
        self.last
    }

    #[inline]
    pub(crate) fn chunks(&self) -> u64 {
        self.chunks
    }

    /// Once there is a chunk, the longest silence that another or the finish reason has ended.
    pub(crate) fn longest_silence(&self, scale: Scale) -> u64 {
        let trailing = self
            .finished_at()
            .map_or(0, |at| scale.micros(self.last, at));
        self.longest_gap.max(trailing)
    }

    /// The gaps that have not been spilled, in microseconds.
    pub(crate) fn gaps(&self) -> &[u32] {
        self.gaps.kept()
    }

    /// Frees the gaps. From here on [`Self::try_push`] declines every chunk.
    pub(crate) fn release(&mut self) {
        self.gaps = Gaps::default();
    }

    /// Fills in the times and counts of a request that ended at `span.end`.
    ///
    /// No time comes out under what upkeep has `seen` and counted, even if a token won the race.
    #[inline]
    pub(crate) fn measure(&self, span: Span, seen: &Seen, reports: &Reports, record: &mut Record) {
        let Span {
            arrival,
            end,
            scale,
        } = span;
        let output = reports.output(self.chunks, self.tokens);
        record.finish = self.finish;
        record.chunks = Some(self.chunks);
        record.output_tokens = Some(output.total);
        record.tokens_reported = Some(output.is_reported);

        let e2e = scale.micros(arrival, end.max(self.last)).max(seen.e2e);
        record.e2e = Some(Duration::from_micros(e2e));
        if self.chunks == 0 {
            return;
        }
        let since_arrival = |tick, seen: u64| scale.micros(arrival, tick).max(seen);
        record.ttft = Some(Duration::from_micros(since_arrival(self.first, seen.ttft)));
        record.ttlt = Some(Duration::from_micros(since_arrival(self.last, seen.ttlt)));

        let trailing = scale.micros(self.last, self.finished_at().unwrap_or(end));
        let max_gap = self.longest_gap.max(trailing).max(seen.max_gap);
        if record.is_streamed() || seen.max_gap > 0 {
            record.max_gap = Some(Duration::from_micros(max_gap));
        }
        if self.chunks == 1 || !record.is_streamed() {
            return;
        }
        record.p99_gap = Some(Duration::from_micros(self.gaps.p99(self.longest_gap)));
        let after_first = output.streamed_per_choice - f64::from(self.first_chunk_tokens);
        if after_first >= 1.0 {
            let tpot = scale.exact_micros(self.first, self.last) / after_first;
            record.tpot = Some(Duration::from_micros((tpot + 0.5) as u64));
        }
    }
}

/// A request's life, on one clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub(crate) arrival: Tick,
    pub(crate) end: Tick,
    pub(crate) scale: Scale,
}
