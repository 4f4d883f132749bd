//! Which count of output tokens to believe: the engine's, or the chunks'.

use crate::model::record::{LONGEST_MEAN_TOKEN, PLAINLY_PACKED, SHORTEST_MEAN_TOKEN, USUAL_TOKEN};
use crate::{Finish, Record, Usage};

/// So many chunks show how a stream is made.
const CHUNKS_TO_SHOW: f64 = 16.0;

/// Chunks are not tokens if this share of them, and more than one, are cut as tokens are not.
const ODDLY_CUT: f64 = 0.06;

/// The mean bytes of a token, where a large vocabulary has whole words of Russian or Thai.
const LONGEST_IN_ANY_SCRIPT: f64 = 16.0;

/// Prose in Latin letters has room for no more tokens than this in a byte.
const PROSE: f64 = 0.6;

/// The text of the chunks after the first.
#[derive(Clone, Copy)]
pub(super) struct LaterText {
    pub(super) chunks: f64,
    pub(super) chunks_with_space: f64,
    pub(super) odd_cuts: f64,
    pub(super) bytes: f64,
    pub(super) further_words: f64,
    pub(super) further_halves: f64,
}

impl LaterText {
    pub(super) fn has_short_chunks(self) -> bool {
        self.bytes <= LONGEST_MEAN_TOKEN * self.chunks
    }

    /// With no count, chunks may be whole words or slices of them. The `cap` is then evidence too.
    pub(super) fn widen(
        self,
        [fewest, most]: [f64; 2],
        cap: Option<u64>,
        finish: Option<Finish>,
    ) -> [f64; 2] {
        let fewest = self.if_sliced().map_or(fewest, |it| it.min(fewest));
        let Some(allowed) = cap.map(|cap| (cap as f64 - 1.0).max(1.0)) else {
            return [fewest, most];
        };
        let most = match finish {
            Some(Finish::Length) => most.max(allowed.min(self.bytes / SHORTEST_MEAN_TOKEN)),
            _ => most,
        };
        [fewest.min(allowed), most]
    }

    /// How few tokens it may be, if the chunks' edges are not those of tokens. Only its text then tells.
    fn if_sliced(self) -> Option<f64> {
        let is_sliced = self.odd_cuts > (ODDLY_CUT * self.chunks).max(1.0);
        let words = self.chunks_with_space.max(self.further_words);
        is_sliced.then(|| words.max(self.bytes / LONGEST_IN_ANY_SCRIPT))
    }

    fn fewest_tokens(self) -> f64 {
        self.chunks + self.further_words
    }

    /// Once a server has been seen to pack its chunks, even a lone word may be several tokens, so the
    /// bytes decide.
    fn most_tokens(self) -> f64 {
        let by_packing = self.chunks + self.further_halves / 2.0;
        let is_packed = self.further_words > 0.0 || by_packing > PLAINLY_PACKED * self.chunks;
        if self.has_short_chunks() && !is_packed {
            by_packing
        } else if by_packing <= PROSE * self.bytes {
            self.bytes / SHORTEST_MEAN_TOKEN
        } else {
            self.bytes
        }
    }

    /// Whether it shows that not all of so many tokens were in it: they do not fit, or its words came
    /// one by one. Chunks of several tokens would not split so many apart for each pair that they join.
    pub(super) fn belies(self, tokens: f64) -> bool {
        let is_by_word = self.chunks_with_space >= CHUNKS_TO_SHOW * (1.0 + self.further_words);
        is_by_word || (self.chunks >= CHUNKS_TO_SHOW && tokens > self.most_tokens())
    }
}

/// The engine's latest counts. They are narrow because every open request holds them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reports {
    pub(crate) input: Option<u32>,
    pub(crate) cached: Option<u32>,
    pub(crate) output: Option<u32>,
    unstreamed: u32,
    reasoning: u32,
    pub(crate) choices: u32,
    /// How many chunks had come when `output` was reported.
    chunks_at_output: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Output {
    total: u64,
    is_reported: bool,
    /// What the engine does not admit to be hidden.
    claimed: u64,
    streamed: u64,
    summed: u64,
    choices: u32,
}

impl Output {
    /// Takes the chunks' own count for what was streamed.
    pub(super) fn believe_chunks(&mut self) {
        (self.claimed, self.streamed) = (self.summed, self.summed);
    }

    /// A token has at least one byte. If the count is larger than that allows, the engine has hidden
    /// some without saying so, and the length of the text is the better guide.
    pub(super) fn fit_into(&mut self, [first, later]: [u32; 2]) {
        let bytes = u64::from(first) + u64::from(later);
        if self.streamed > bytes.max(self.summed) + self.end_tokens() {
            self.streamed = self.summed.max(bytes / USUAL_TOKEN as u64);
        }
    }

    /// Most engines count the token that ends an answer, which has no text.
    fn end_tokens(&self) -> u64 {
        self.choices.into()
    }

    /// Whether the engine claims to have streamed more than the caller let it make.
    pub(super) fn exceeds(&self, cap: u64) -> bool {
        let claimed = self.claimed.saturating_sub(self.end_tokens());
        self.per_choice(claimed as f64) > cap as f64
    }

    pub(super) fn of_all_choices(&self, tokens: f64) -> f64 {
        tokens * f64::from(self.choices)
    }

    pub(super) fn total_per_choice(&self) -> f64 {
        self.per_choice(self.total as f64)
    }

    /// The tokens that the engine says were never streamed.
    pub(super) fn hidden_per_choice(&self) -> f64 {
        self.per_choice(self.total.saturating_sub(self.claimed) as f64)
    }

    fn per_choice(&self, tokens: f64) -> f64 {
        tokens / f64::from(self.choices)
    }

    /// The smallest and the largest that TPOT's divisor can be. An engine's count may hold tokens that
    /// no chunk showed, such as a tool call's framing or reasoning that is not told apart. With no
    /// count, a chunk may have held more than its one token.
    pub(super) fn doubt(
        &self,
        first: u32,
        first_text: u32,
        later: LaterText,
        has_call: bool,
    ) -> Option<[f64; 2]> {
        let (claimed, summed) = (self.claimed as f64, self.summed as f64 - 1.0);
        let divisor =
            |later: f64| (self.per_choice(later.max(summed) + 1.0) - f64::from(first)).max(1.0);
        if !self.is_reported {
            return Some([summed, later.most_tokens()].map(divisor));
        }
        if self.claimed <= self.summed + self.end_tokens() {
            return None;
        }
        let bytes = f64::from(first_text) + later.bytes;
        // Tokens that the text cannot hold may have been made at any time.
        let room = if has_call {
            bytes / SHORTEST_MEAN_TOKEN
        } else {
            bytes
        };
        let most = match claimed > room + self.end_tokens() as f64 {
            true => claimed,
            false if has_call => later.most_tokens().max(later.bytes / SHORTEST_MEAN_TOKEN),
            false => 0.0,
        };
        Some([later.fewest_tokens(), most].map(|later| divisor(later.min(claimed - 1.0))))
    }

    /// TPOT's divisor: the tokens that one reader saw, less those `first` that began a call.
    ///
    /// The engine's count is shared out by the `text` of the first chunk and of the rest, as far as
    /// that leaves each chunk the tokens that were counted in it.
    #[inline]
    pub(super) fn decoded(&self, first: u32, text: Option<[u32; 2]>) -> Option<f64> {
        let after_first = |tokens: u64| self.per_choice(tokens as f64) - f64::from(first);
        let uncounted = self.streamed.saturating_sub(self.summed);
        let [first_text, later_text] = text.unwrap_or_default().map(u64::from);
        let in_first = (self.streamed * first_text).checked_div(first_text + later_text);
        let uncounted_in_first = in_first.unwrap_or(0).saturating_sub(1).min(uncounted);
        let by_count = after_first(self.streamed - uncounted_in_first);
        if by_count >= 1.0 {
            return Some(by_count);
        }
        // One token can be split over two chunks. More output than that shows the engine's count
        // to be wrong, and an undefined TPOT would pass however slowly the chunks came.
        Some(after_first(self.summed)).filter(|&by_chunks| by_chunks >= 2.0)
    }
}

impl Reports {
    pub(crate) fn update(&mut self, usage: &Usage, chunks: u64) {
        let narrow = |count: Option<u64>| count.map(|n| u32::try_from(n).unwrap_or(u32::MAX));
        self.input = narrow(usage.input_tokens).or(self.input);
        self.cached = narrow(usage.cached_tokens).or(self.cached);
        self.unstreamed = narrow(usage.unstreamed_tokens).unwrap_or(self.unstreamed);
        self.reasoning = narrow(usage.reasoning_tokens).unwrap_or(self.reasoning);
        self.choices = narrow(usage.choices).unwrap_or(self.choices);
        if let Some(output) = narrow(usage.output_tokens) {
            self.output = Some(output);
            self.chunks_at_output = chunks;
        }
    }

    /// Gives a record the counts of a request whose `chunks` added up to `summed` tokens.
    pub(crate) fn count(&self, chunks: u64, summed: u64, record: &mut Record) -> Output {
        let output = self.output(chunks, summed);
        record.chunks = Some(chunks);
        record.output_tokens = Some(output.total);
        record.tokens_reported = Some(output.is_reported);
        output
    }

    fn output(&self, chunks: u64, summed: u64) -> Output {
        let summed = summed.min(u32::MAX.into());
        // Zero after some output is a default that nobody filled in, not a count.
        let is_final = self.chunks_at_output == chunks && self.output != Some(0);
        let reported = self
            .output
            .map(u64::from)
            .filter(|&count| is_final || count >= summed);
        // Each chunk held a token, so the hidden ones cannot be more than the rest.
        let hidden = |count: u64| count.saturating_sub(chunks).min(self.unstreamed.into());
        let streamed = reported.map_or(summed, |count| count - hidden(count));
        Output {
            total: reported.unwrap_or(summed),
            is_reported: reported.is_some(),
            claimed: streamed,
            streamed,
            summed,
            choices: self.choices.max(1),
        }
    }

    /// The tokens of the answer that one reader saw, given how many were counted in its chunks and
    /// in those of reasoning.
    pub(super) fn answer_per_choice(&self, output: &Output, answer: u64, reasoning: u64) -> f64 {
        let tokens = if output.is_reported && self.reasoning > 0 {
            let without_reasoning = output.total.saturating_sub(self.reasoning.into());
            without_reasoning.min(output.streamed.saturating_sub(reasoning)) as f64
        } else {
            output.streamed as f64 * answer as f64 / (answer as f64 + reasoning as f64)
        };
        output.per_choice(tokens)
    }
}
