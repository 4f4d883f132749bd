//! When one request's chunks came, and the times that follow. Time is passed in; nothing is shared.

mod cuts;
mod gaps;
mod measure;
mod reader;
mod tokens;

use std::time::Duration;

use cuts::Cuts;
use gaps::Gaps;
pub(crate) use measure::Span;
use reader::Reader;
pub(crate) use tokens::Reports;

use crate::Finish;
use crate::model::content::{Content, TextBytes};
use crate::support::clock::{Scale, Tick};

// What every token touches comes first and together: with many requests open, each cache line is a miss.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Timeline {
    /// The last chunk, or before there is one, the arrival. It never moves back.
    last: Tick,
    chunks: u64,
    ordinary: Ordinary,
    gaps: Gaps,
    /// The tokens beyond one a chunk, so that a chunk of one need not add to them.
    extra_tokens: u64,
    /// The bytes of text in the first chunk and in the later ones, if chunks come as text.
    text: Option<[u32; 2]>,
    answer_bytes: u32,
    longest_gap: u64,
    first: Tick,
    /// The latest finish reason, once the answer is whole: the silence before it, in microseconds,
    /// and how many chunks had come.
    whole: Option<(u64, u64)>,
    first_chunk_tokens: u32,
    chunks_with_space: u16,
    cuts: Cuts,
    finish: Option<Finish>,
    /// Apart, because most requests have none and every open one would pay for the room.
    uncommon: Option<Box<Uncommon>>,
}

/// What the next chunk of text must be like to need nothing but counting.
#[derive(Debug, Clone, Copy)]
struct Ordinary {
    /// Its gap must be shorter than this many microseconds.
    gap_below: u32,
    /// Its tokens, or zero for any number.
    size: u32,
}

impl Ordinary {
    const NONE: Self = Self {
        gap_below: 0,
        size: 0,
    };

    #[inline]
    fn up_to(longest_gap: u64, size: u32) -> Self {
        let gap_below = u32::try_from(longest_gap.saturating_add(1)).unwrap_or(u32::MAX);
        Self { gap_below, size }
    }

    #[inline]
    fn has_size(self, tokens: u32) -> bool {
        self.size == 0 || self.size == tokens
    }
}

/// What only a request with reasoning, items, pauses, packed chunks or a reader needs.
#[derive(Debug, Default)]
struct Uncommon {
    reasoning_chunks: u64,
    reasoning_tokens: u64,
    item_chunks: u64,
    /// The sums of the [packing](crate::model::content::Packing) of the chunks after the first.
    further_words: u32,
    further_halves: u32,
    /// The answer's first chunk, if reasoning came before it.
    answer_after_reasoning: Option<Tick>,
    /// Ticks spent in pauses since the last chunk.
    paused_since_last: u64,
    interrupted: Interrupted,
    /// How many gaps ended with the start of a tool call, and their ticks.
    before_calls: (u32, u64),
    reading_pace: Option<Duration>,
    reader: Option<Reader>,
}

/// The sums of the gaps that had a pause.
#[derive(Debug, Clone, Copy, Default)]
struct Interrupted {
    gaps: u64,
    ticks: u64,
    paused_ticks: u64,
    /// The tokens of the chunks that ended them.
    resuming_tokens: u32,
}

impl Interrupted {
    /// More pauses than this, in most of the gaps, are no agent's tools.
    const MOST_TOOLS: u64 = 16;

    /// The ticks and the tokens that are no decode, of a stream with this many gaps.
    fn not_decode(self, all_gaps: u64) -> (u64, u32) {
        match self.gaps > Self::MOST_TOOLS.max(all_gaps / 2) {
            true => (self.paused_ticks, 0),
            false => (self.ticks, self.resuming_tokens),
        }
    }
}

/// What seldom changes of a timeline, as others may see it while the request is open.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Marks {
    pub(crate) first: Option<Tick>,
    pub(crate) first_answer: Option<Tick>,
    pub(crate) reasoning_chunks: u64,
    /// Once there is a chunk, the longest silence that another or the finish reason has ended.
    pub(crate) longest_silence: u64,
    /// How many chunks there were at the latest finish reason.
    pub(crate) chunks_when_whole: Option<u64>,
    pub(crate) finish: Option<Finish>,
}

impl Timeline {
    pub(crate) fn new(arrival: Tick) -> Self {
        Self {
            first: arrival,
            last: arrival,
            whole: None,
            finish: None,
            chunks: 0,
            extra_tokens: 0,
            text: None,
            answer_bytes: 0,
            first_chunk_tokens: 0,
            chunks_with_space: 0,
            cuts: Cuts::default(),
            longest_gap: 0,
            ordinary: Ordinary::NONE,
            gaps: Gaps::default(),
            uncommon: None,
        }
    }

    /// Has `reader_wait` worked out at this pace. It must come before the first chunk.
    pub(crate) fn read_at(&mut self, pace: Duration) {
        self.uncommon().reading_pace = Some(pace);
    }

    /// Notes the length of the chunk that comes next. Beside a chunk with none, such as an image,
    /// the first chunk's length no longer tells its share of the tokens.
    #[inline]
    pub(crate) fn note_text(&mut self, bytes: TextBytes) {
        let add = |sum: &mut u32, bytes| {
            *sum = sum.saturating_add(u32::try_from(bytes).unwrap_or(u32::MAX));
        };
        let text = self.text.get_or_insert_default();
        if bytes.all == 0 {
            text[0] = 0;
        }
        add(&mut text[usize::from(self.chunks > 0)], bytes.all);
        add(&mut self.answer_bytes, bytes.of_answer);
        let packing = bytes.packing;
        self.chunks_with_space = (self.chunks_with_space).saturating_add(packing.has_space.into());
        self.cuts.note(packing);
        if packing.further_halves > 0 && self.chunks > 0 {
            let rest = self.uncommon();
            add(&mut rest.further_words, packing.further_words);
            add(&mut rest.further_halves, packing.further_halves);
        }
    }

    /// Notes that the chunk which comes next begins a tool call, whose framing came in the gap.
    #[cfg(feature = "http")]
    pub(crate) fn note_call(&mut self, now: Tick) {
        if self.chunks > 0 {
            let gap = now.0.saturating_sub(self.last.0);
            let (calls, ticks) = &mut self.uncommon().before_calls;
            (*calls, *ticks) = (calls.saturating_add(1), *ticks + gap);
        }
    }

    /// Takes an ordinary chunk of text: not the answer's first, not after the longest gap yet, and
    /// with room for its gap. Any other is declined.
    #[inline]
    pub(crate) fn try_push(&mut self, now: Tick, tokens: u32, scale: Scale) -> bool {
        let gap = scale.wrapping_micros(self.last, now);
        let taken = gap < self.ordinary.gap_below.into()
            && self.ordinary.has_size(tokens)
            && self.gaps.try_push(gap as u32);
        if taken {
            self.advance(now, tokens);
        }
        taken
    }

    /// Gives `spill` the gaps, and forgets them, if there is no room to keep another.
    pub(crate) fn make_room(&mut self, spill: impl FnOnce(&[u32])) {
        if self.gaps.is_full() {
            spill(self.gaps.kept());
            if let Some(reader) = self.uncommon.as_mut().and_then(|rest| rest.reader.as_mut()) {
                reader.fold(self.gaps.kept());
            }
            self.gaps.summarise();
        }
    }

    /// Takes any chunk, after [`Self::make_room`].
    pub(crate) fn push(&mut self, now: Tick, tokens: u32, content: Content, scale: Scale) {
        let now = now.max(self.last);
        if self.chunks == 0 {
            (self.first, self.first_chunk_tokens) = (now, tokens);
        } else {
            let gap = self.silence_until(now, scale);
            self.longest_gap = self.longest_gap.max(gap);
            self.gaps.try_push(u32::try_from(gap).unwrap_or(u32::MAX));
        }
        self.ordinary = Ordinary::up_to(self.longest_gap, 0);
        if content != Content::Text || self.uncommon.is_some() {
            self.push_uncommon(now, tokens, content);
        }
        self.advance(now, tokens);
    }

    fn push_uncommon(&mut self, now: Tick, tokens: u32, content: Content) {
        let (chunks, elapsed) = (self.chunks, now.0 - self.last.0);
        let rest = self.uncommon.get_or_insert_default();
        let paused = std::mem::take(&mut rest.paused_since_last);
        if paused > 0 && chunks > 0 {
            let sums = &mut rest.interrupted;
            (sums.gaps, sums.ticks) = (sums.gaps + 1, sums.ticks + elapsed);
            sums.paused_ticks += paused.min(elapsed);
            sums.resuming_tokens = sums.resuming_tokens.saturating_add(tokens);
        }
        rest.item_chunks += u64::from(content == Content::Item);
        let mut size = tokens;
        if content == Content::Reasoning {
            rest.reasoning_chunks += 1;
            rest.reasoning_tokens = rest.reasoning_tokens.saturating_add(tokens.into());
            (size, self.ordinary) = (0, Ordinary::NONE);
        } else if chunks > 0 && chunks == rest.reasoning_chunks {
            rest.answer_after_reasoning = Some(now);
        }
        match &mut rest.reader {
            Some(reader) => reader.note_size(chunks, size),
            None => rest.reader = rest.reading_pace.map(|_| Reader::new(size)),
        }
        if rest.reader.is_some() && size > 0 {
            self.ordinary.size = size;
        }
    }

    /// Counts every chunk so far as reasoning, of which a reader has read nothing.
    #[cfg(feature = "http")]
    pub(crate) fn take_all_for_reasoning(&mut self) {
        let (chunks, tokens) = (self.chunks, self.tokens());
        (self.ordinary, self.answer_bytes) = (Ordinary::NONE, 0);
        let rest = self.uncommon();
        (rest.reasoning_chunks, rest.reasoning_tokens) = (chunks, tokens);
        (rest.item_chunks, rest.answer_after_reasoning) = (0, None);
        rest.reader.iter_mut().for_each(Reader::forget_answer);
    }

    #[inline]
    fn advance(&mut self, now: Tick, tokens: u32) {
        self.last = now;
        self.chunks += 1;
        if tokens > 1 {
            self.extra_tokens = self.extra_tokens.saturating_add(u64::from(tokens - 1));
        }
    }

    /// Takes this many ticks of a pause out of the silence since the last chunk.
    pub(crate) fn skip(&mut self, ticks: u64) {
        if ticks > 0 {
            let paused = &mut self.uncommon().paused_since_last;
            *paused = paused.saturating_add(ticks);
            self.ordinary = Ordinary::NONE;
        }
    }

    /// Gives back what has been [skipped](Self::skip) since the last chunk.
    pub(crate) fn unskip(&mut self) -> u64 {
        let rest = self.uncommon.as_mut();
        rest.map_or(0, |rest| std::mem::take(&mut rest.paused_since_last))
    }

    fn uncommon(&mut self) -> &mut Uncommon {
        self.uncommon.get_or_insert_default()
    }

    /// Microseconds since the last chunk in which output was due.
    fn silence_until(&self, now: Tick, scale: Scale) -> u64 {
        let paused = self
            .uncommon
            .as_ref()
            .map_or(0, |rest| rest.paused_since_last);
        scale.micros(Tick(self.last.0.saturating_add(paused)), now)
    }

    pub(crate) fn mark_whole(&mut self, now: Tick, finish: Option<Finish>, scale: Scale) {
        // A finish reason that is only repeated does not lengthen the silence before it.
        if self.silence_before_finish().is_none() {
            self.whole = Some((self.silence_until(now, scale), self.chunks));
        }
        self.finish = finish.or(self.finish);
    }

    /// Forgets that the answer was whole.
    pub(crate) fn reopen(&mut self) {
        self.whole = None;
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.whole.is_some()
    }

    /// Whether the answer has gone on since its finish reason. One chunk does not show that, since
    /// a caller may note the finish reason of an event before its tokens.
    pub(crate) fn has_resumed(&self) -> bool {
        self.whole
            .is_some_and(|(_, chunks)| self.chunks.saturating_sub(chunks) > 1)
    }

    /// `None` with no finish reason, or if output has followed it: then more may be awaited.
    #[inline]
    pub(crate) fn silence_before_finish(&self) -> Option<u64> {
        let (silence, chunks) = self.whole?;
        (chunks == self.chunks).then_some(silence)
    }

    pub(crate) fn marks(&self) -> Marks {
        Marks {
            first: (self.chunks > 0).then_some(self.first),
            first_answer: self.first_answer(),
            reasoning_chunks: self.reasoning_chunks(),
            longest_silence: self
                .longest_gap
                .max(self.silence_before_finish().unwrap_or(0)),
            chunks_when_whole: self.whole.map(|(_, chunks)| chunks),
            finish: self.finish,
        }
    }

    fn reasoning_chunks(&self) -> u64 {
        self.uncommon
            .as_ref()
            .map_or(0, |rest| rest.reasoning_chunks)
    }

    fn first_answer(&self) -> Option<Tick> {
        let after_reasoning = self
            .uncommon
            .as_ref()
            .and_then(|rest| rest.answer_after_reasoning);
        (self.chunks > self.reasoning_chunks()).then(|| after_reasoning.unwrap_or(self.first))
    }

    #[inline]
    pub(crate) fn last(&self) -> Tick {
        self.last
    }

    #[inline]
    pub(crate) fn chunks(&self) -> u64 {
        self.chunks
    }

    #[inline]
    pub(crate) fn extra_tokens(&self) -> u64 {
        self.extra_tokens
    }

    /// The bytes of text after the first chunk.
    #[inline]
    pub(crate) fn later_text(&self) -> u32 {
        self.text.map_or(0, |[_, later]| later)
    }

    fn tokens(&self) -> u64 {
        self.chunks.saturating_add(self.extra_tokens)
    }

    /// The gaps that have not been spilled, in microseconds.
    #[inline]
    pub(crate) fn gaps(&mut self) -> &[u32] {
        self.gaps.kept()
    }

    /// Frees the gaps. From here on no chunk is ordinary.
    pub(crate) fn release(&mut self) {
        self.ordinary = Ordinary::NONE;
        self.gaps = Gaps::default();
    }
}
