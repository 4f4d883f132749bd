//! What is known of the answer so far, whatever its dialect.

use super::Reading;
use super::framing::Syntax;
use super::json::Json;
use crate::{Finish, Usage};

/// Choices past this share the last one's state.
const MAX_CHOICES: u64 = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Choice {
    #[default]
    Unseen,
    Open,
    Finished(Option<Finish>),
}

#[derive(Debug, Default)]
pub(super) struct Answer {
    pub(super) syntax: Syntax,
    /// Nearly every answer has one choice, which then needs no allocation.
    first_choice: Choice,
    other_choices: Vec<Choice>,
    seen: u16,
    finished: u16,
    expected: u16,
    finish_reasons: u32,
    finish_is_news: bool,
    is_document: bool,
    told_streamed: Option<bool>,
    has_output: bool,
    has_reasoning: bool,
    has_model: bool,
}

impl Answer {
    /// Notes the model, which `model` is only asked for while there is none.
    pub(super) fn name_model<'a>(
        &mut self,
        reading: &mut Reading,
        model: impl FnOnce() -> Json<'a>,
    ) {
        if !self.has_model {
            reading.model = model().string();
            self.has_model = reading.model.is_some();
        }
    }

    /// Whether `text` is output. If it is, the model's reasoning is being streamed.
    pub(super) fn reasoning(&mut self, text: Json<'_>) -> bool {
        self.has_reasoning |= text.has_text();
        text.has_text()
    }

    pub(super) fn expect_choices(&mut self, choices: u64) {
        self.expected = choices.min(MAX_CHOICES) as u16;
    }

    pub(super) fn open_choice(&mut self, index: u64) {
        if let Some(choice @ Choice::Unseen) = self.choice(index) {
            *choice = Choice::Open;
            self.seen += 1;
        }
    }

    /// A later reason for the same choice replaces an earlier one.
    pub(super) fn finish_choice(&mut self, index: u64, finish: Option<Finish>) {
        self.open_choice(index);
        let Some(choice) = self.choice(index) else {
            return;
        };
        let before = std::mem::replace(choice, Choice::Finished(finish));
        self.finished += u16::from(before == Choice::Open);
        self.finish_reasons = self.finish_reasons.wrapping_add(1);
        self.finish_is_news = true;
    }

    fn choice(&mut self, index: u64) -> Option<&mut Choice> {
        let Some(other) = (index.min(MAX_CHOICES - 1) as usize).checked_sub(1) else {
            return Some(&mut self.first_choice);
        };
        if self.other_choices.len() <= other {
            self.other_choices.resize(other + 1, Choice::Unseen);
        }
        self.other_choices.get_mut(other)
    }

    /// Changes whenever a finish reason is read.
    pub(super) fn finish_reasons(&self) -> u32 {
        self.finish_reasons
    }

    /// The event holds a complete answer rather than a piece of one.
    pub(super) fn mark_document_unless_sse(&mut self) {
        self.is_document = self.syntax != Syntax::ServerSentEvents;
    }

    pub(super) fn is_streamed(&self) -> bool {
        !self.is_document
    }

    pub(super) fn is_whole(&self) -> bool {
        self.is_document || self.finished >= self.seen.max(self.expected).max(1)
    }

    /// The server's counts as a report. All zeros means that it did not count.
    pub(super) fn usage(&self, counts: Counts) -> Option<Usage> {
        if counts.input.unwrap_or(0) == 0 && counts.output.unwrap_or(0) == 0 {
            return None;
        }
        let mut usage = Usage::new();
        usage.input_tokens = counts.input;
        usage.cached_tokens = counts.cached;
        usage.output_tokens = counts.output;
        // Once any reasoning is streamed, even a summary, the chunks span the time it all took.
        usage.unstreamed_tokens = counts
            .reasoning
            .map(|tokens| if self.has_reasoning { 0 } else { tokens });
        Some(usage)
    }

    /// Adds to an event's reading what only the answer as a whole can tell.
    pub(super) fn complete(&mut self, reading: &mut Reading) {
        let streamed = Some(self.is_streamed());
        if std::mem::replace(&mut self.told_streamed, streamed) != streamed {
            reading.streamed = streamed;
        }
        if self.is_document && self.has_output {
            reading.tokens = 0;
        }
        self.has_output |= reading.tokens > 0;
        if self.finish_is_news && (reading.end || self.is_whole()) {
            self.finish_is_news = false;
            reading.finish = self.worst_finish();
        }
        if self.seen > 1 && (reading.usage.is_some() || reading.finish.is_some()) {
            reading.usage.get_or_insert_with(Usage::new).choices = Some(self.seen.into());
        }
    }

    fn worst_finish(&self) -> Option<Finish> {
        [
            Finish::Filtered,
            Finish::Length,
            Finish::Other,
            Finish::Stop,
        ]
        .into_iter()
        .find(|&finish| {
            let wanted = Choice::Finished(Some(finish));
            self.first_choice == wanted || self.other_choices.contains(&wanted)
        })
    }
}

/// Token counts as a server reports them. `cached` is part of `input`, `reasoning` of `output`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) input: Option<u64>,
    pub(super) cached: Option<u64>,
    pub(super) output: Option<u64>,
    pub(super) reasoning: Option<u64>,
}

/// The sum of the parts that are known, if any is.
pub(super) fn sum<const N: usize>(parts: [Option<u64>; N]) -> Option<u64> {
    parts.into_iter().flatten().reduce(u64::saturating_add)
}
