//! The kinds of output that an event can hold, and a count of those that have come.

use super::Content;
use crate::Usage;
use crate::model::record::USUAL_TOKEN;

/// An event that holds several kinds counts as the one that comes last here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Output {
    #[default]
    None,
    /// Leading white space, or what may be the start of a tag.
    Undecided,
    /// An account of reasoning that is itself hidden.
    Summary,
    Reasoning,
    /// A tool call or an image.
    Item,
    Text,
}

impl Output {
    #[inline]
    pub(super) fn content(self) -> Content {
        match self {
            Self::Undecided | Self::Summary | Self::Reasoning => Content::Reasoning,
            Self::Item => Content::Item,
            Self::None | Self::Text => Content::Text,
        }
    }
}

/// Token counts as a server reports them. `cached` is part of `input`; `reasoning` and `discarded`
/// are parts of `output`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) input: Option<u64>,
    pub(super) cached: Option<u64>,
    pub(super) output: Option<u64>,
    pub(super) reasoning: Option<u64>,
    /// Billed, but no part of the answer: the rejected tokens of a prediction.
    pub(super) discarded: Option<u64>,
}

/// The sum of the parts that are known, if any is.
pub(super) fn sum<const N: usize>(parts: [Option<u64>; N]) -> Option<u64> {
    parts.into_iter().flatten().reduce(u64::saturating_add)
}

#[derive(Debug, Default)]
pub(super) struct Tally {
    chunks: u64,
    summary_tokens: u64,
    has_reasoning: bool,
    chunks_before_answer: Option<u64>,
}

impl Tally {
    /// `summary_len` is the length of a summary that may hold many tokens, or else 0.
    #[inline]
    pub(super) fn add(&mut self, output: Output, summary_len: usize) {
        match output {
            Output::None => return,
            Output::Undecided => {}
            // TPOT leaves the first chunk out, and takes it for one token.
            Output::Summary if self.chunks == 0 => self.summary_tokens += 1,
            Output::Summary => {
                self.summary_tokens += summary_len.div_ceil(USUAL_TOKEN).max(1) as u64;
            }
            Output::Reasoning => self.has_reasoning = true,
            Output::Item | Output::Text => {
                self.chunks_before_answer.get_or_insert(self.chunks);
            }
        }
        self.chunks += 1;
    }

    pub(super) fn take_all_for_reasoning(&mut self) {
        self.chunks_before_answer = None;
    }

    pub(super) fn has_reasoned(&self) -> bool {
        self.has_reasoning || self.summary_tokens > 0
    }

    pub(super) fn chunks(&self) -> u64 {
        self.chunks
    }

    /// `None` until the answer begins. What was undecided is then known to be its start.
    pub(super) fn reasoning_chunks(&self) -> Option<u64> {
        self.chunks_before_answer
            .map(|chunks| if self.has_reasoned() { chunks } else { 0 })
    }

    pub(super) fn usage(&self, counts: Counts) -> Usage {
        let hidden = counts.reasoning.map(|tokens| {
            if self.has_reasoning {
                0
            } else {
                tokens.saturating_sub(self.summary_tokens)
            }
        });
        let mut usage = Usage::new();
        usage.input_tokens = counts.input;
        usage.cached_tokens = counts.cached;
        usage.output_tokens = counts.output;
        usage.unstreamed_tokens = sum([hidden, counts.discarded]);
        // A server that leaves think tags in the text counts no reasoning.
        usage.reasoning_tokens = counts.reasoning.filter(|&tokens| tokens > 0);
        usage
    }
}
