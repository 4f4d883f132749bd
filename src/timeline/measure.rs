//! From a timeline to the times of a record.

use std::time::Duration;

use super::tokens::{LaterText, Output};
use super::{Marks, Reports, Timeline};
use crate::Record;
use crate::model::record::stall_excess;
use crate::model::verdict::Seen;
use crate::support::clock::{Scale, Tick};
use crate::support::micros;

/// A request's life, on one clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub(crate) arrival: Tick,
    pub(crate) end: Tick,
    pub(crate) scale: Scale,
}

impl Marks {
    /// Gives a record that has its counts the times that can be `seen` without the timeline.
    pub(crate) fn write_to(&self, record: &mut Record, seen: &Seen) {
        let time = Duration::from_micros;
        record.answer_chunks = record
            .chunks
            .map(|all| all.saturating_sub(self.reasoning_chunks));
        record.e2e = Some(time(seen.e2e.max(seen.ttlt)));
        record.ttft = self.first.and(Some(time(seen.ttft)));
        record.ttfa = self.first_answer.and(Some(time(seen.ttfa)));
        record.ttlt = self.first.and(Some(time(seen.ttlt)));
        record.max_gap = self
            .first
            .and(record.is_streamed().then_some(time(seen.max_gap)));
    }
}

impl Timeline {
    /// Fills in the times and counts of a request that ended at `span.end`.
    ///
    /// No time comes out under what upkeep has `seen` and counted, even if a token won the race.
    #[inline]
    pub(crate) fn measure(
        &mut self,
        span: Span,
        seen: &Seen,
        reports: &Reports,
        record: &mut Record,
    ) {
        let Span {
            arrival,
            end,
            scale,
        } = span;
        let mut output = reports.count(self.chunks, self.tokens(), record);
        record.answer_chunks = Some(self.chunks - self.reasoning_chunks());
        record.answer_bytes = (self.answer_bytes > 0).then_some(self.answer_bytes.into());
        record.item_chunks = (self.uncommon.as_ref().map(|it| it.item_chunks)).filter(|&it| it > 0);
        let uncounted = self.text.filter(|_| record.tokens_reported == Some(false));
        record.text_bytes = uncounted.map(|[_, later]| later.into());

        let since_arrival =
            |tick, seen| Duration::from_micros(scale.micros(arrival, tick).max(seen));
        record.e2e = Some(since_arrival(end.max(self.last), seen.e2e));
        if self.chunks == 0 {
            return;
        }
        record.ttft = Some(since_arrival(self.first, seen.ttft));
        record.ttfa = self
            .first_answer()
            .map(|first| since_arrival(first, seen.ttfa.max(seen.ttft)));
        record.ttlt = Some(since_arrival(self.last, seen.ttlt));

        let before_finish = self.silence_before_finish();
        let trailing = before_finish.unwrap_or_else(|| self.silence_until(end, scale));
        let max_gap = self.longest_gap.max(trailing).max(seen.max_gap);
        if !record.is_streamed() {
            return;
        }
        record.max_gap = Some(Duration::from_micros(max_gap));
        if let Some(text) = self.text_of_all() {
            output.fit_into(text);
        }
        if self.chunks > 1 {
            self.measure_tpot(output, scale, record);
        }
        if let Some(rest) = &self.uncommon {
            record.reading_pace = rest.reading_pace;
            let tokens_a_chunk = record.fewest_tokens_a_chunk();
            record.reader_wait = self.reader_wait(&output, reports, tokens_a_chunk, trailing);
        }
        if self.chunks > 1 {
            record.p99_gap = Some(Duration::from_micros(self.gaps.p99(self.longest_gap)));
            record.bursts = self.gaps.bursts();
        }
    }

    /// The bytes of the first chunk and of the rest, if each chunk had a length and no count.
    fn text_of_all(&self) -> Option<[u32; 2]> {
        (self.text).filter(|&[first, _]| first > 0 && self.first_chunk_tokens == 1)
    }

    #[inline]
    fn measure_tpot(&self, mut output: Output, scale: Scale, record: &mut Record) {
        let rest = self.uncommon.as_deref();
        let (mut ticks, mut left_out) =
            rest.map_or((0, 0), |it| it.interrupted.not_decode(self.chunks - 1));
        // An engine generates the framing of a tool call, but never streams it. Where the chunks are
        // as short as tokens, a turn has their pace, and so has an answer that nobody counted.
        let later = self.text.map(|[_, bytes]| LaterText {
            chunks: (self.chunks - 1) as f64,
            chunks_with_space: self.chunks_with_space.into(),
            odd_cuts: self.cuts.odd(self.chunks),
            bytes: bytes.into(),
            further_words: rest.map_or(0, |it| it.further_words).into(),
            further_halves: rest.map_or(0, |it| it.further_halves).into(),
        });
        if later.is_some_and(LaterText::has_short_chunks) {
            if left_out > 0 {
                output.believe_chunks();
            } else if let Some(rest) = rest.filter(|_| record.text_bytes.is_some() && ticks == 0) {
                (left_out, ticks) = rest.before_calls;
            }
        }
        let undecoded = self.first_chunk_tokens.saturating_add(left_out);
        let text = self.text_of_all();
        let Some(decoded) = output.decoded(undecoded, text) else {
            return;
        };
        let decoding = scale.exact_micros(Tick(self.first.0 + ticks), self.last);
        let time = |micros: f64| Some(Duration::from_micros((micros + 0.5) as u64));
        let tpot = decoding / decoded;
        record.tpot = time(tpot);

        let has_call = rest.is_some_and(|rest| rest.item_chunks > 0);
        let doubt = (text.zip(later))
            .and_then(|([first, _], later)| output.doubt(undecoded, first, later, has_call));
        let bounds = doubt.unwrap_or([decoded; 2]);
        // Some servers do not hold reasoning to the cap.
        let cap = (record.target_tokens).filter(|_| self.reasoning_chunks() == 0);
        let uncounted = record.text_bytes.and(later);
        let [fewest, most] = uncounted.map_or(bounds, |it| it.widen(bounds, cap, record.finish));
        // Hidden reasoning may lie in the middle of an answer, where it looks like a stall.
        let hidden = output.hidden_per_choice();
        let visible =
            (decoding - self.stall(decoding)).max(decoding * decoded / (decoded + hidden));
        let least = time(visible / most.max(decoded));
        // Wherever the hidden tokens were, the engine had made them all by the end. But text that
        // belies the count shows its own pace, which a filter may have slowed.
        let is_belied = cap.is_some_and(|cap| output.exceeds(cap))
            || later.is_some_and(|it| it.belies(output.of_all_choices(decoded)));
        let steps = (output.total_per_choice() - 1.0).max(1.0);
        let slowest = match (is_belied && !has_call) || uncounted.is_some() {
            true => f64::INFINITY,
            false => record.e2e.map_or(0, micros::round) as f64 / steps,
        };
        let most = time((decoding / fewest).min(slowest).max(tpot));
        if least != most {
            (record.tpot_least, record.tpot_most) = (least, most);
        }
    }

    /// By how much the longest gap is longer than the others, if there are any and it stands out.
    fn stall(&self, decoding: f64) -> f64 {
        let longest = self.longest_gap as f64;
        let excess = stall_excess(longest, (decoding - longest).max(0.0), self.chunks);
        excess.filter(|_| self.chunks > 2).unwrap_or(0.0)
    }

    fn reader_wait(
        &mut self,
        output: &Output,
        reports: &Reports,
        tokens_a_chunk: f64,
        trailing: u64,
    ) -> Option<Duration> {
        let rest = self.uncommon.as_ref()?;
        let has_text = self.chunks > rest.reasoning_chunks + rest.item_chunks;
        let reader = rest.reader.as_ref().filter(|_| has_text)?;
        let counted = self.tokens().saturating_sub(rest.reasoning_tokens).max(1);
        let read =
            reports.answer_per_choice(output, counted, rest.reasoning_tokens) * tokens_a_chunk;
        let pace = micros::round(rest.reading_pace?) as f64 * read / counted as f64;
        let wait = reader.longest_wait(self.gaps.kept(), trailing, pace);
        Some(Duration::from_micros(wait))
    }
}
