//! How a dialect tells of an event's output.

use super::Answer;
use crate::model::content::Packing;
use crate::model::record::CALL_FRAMING;
use crate::model::think::{Place, THINK_TAGS};
use crate::wire::json::Json;
use crate::wire::lex::{ascii_of, take_ascii, unescaped_len, unescaped_shape};
use crate::wire::output::Output;

impl Answer {
    /// Text of a choice, in which think tags may mark reasoning.
    #[inline]
    pub(in crate::wire) fn text(&mut self, index: u64, text: Json<'_>) {
        if text.has_text() {
            self.written_text(index, text.word());
        }
    }

    /// As [`Self::text`], for what stands between a JSON string's quotes.
    pub(in crate::wire) fn written_text(&mut self, index: u64, written: &[u8]) {
        if written.is_empty() {
            return;
        }
        let place = self.choices.place(index).get_or_insert_with(|| {
            match (self.has_reasoning_field, self.starts_in_reasoning) {
                // The server has taken the reasoning out of the text itself.
                (true, _) if ascii_of(written).next() != Some(b'<') => Place::Answer,
                (false, true) => Place::IN_THINK,
                _ => Place::START,
            }
        });
        let is_untagged = matches!(*place, Place::START | Place::Answer);
        if is_untagged && !self.has_opened_tag && !self.tally.has_reasoned() {
            // Each tag is one token. One that closes what nothing opened was opened by the template.
            let [opens, closes] = first_think_tag(written);
            self.has_opened_tag = opens;
            if closes && index == 0 {
                (*place, self.event.all_was_reasoning) = (Place::IN_THINK, true);
            }
        }
        // The place takes no character after the one that begins the answer.
        let (mut rest, mut from_last_taken) = (written, written);
        place.advance(std::iter::from_fn(|| {
            from_last_taken = rest;
            take_ascii(&mut rest)
        }));
        let output = match *place {
            Place::Answer => Output::Text,
            Place::Inside(_) | Place::AfterClosing => Output::Reasoning,
            Place::BeforeOpening(_) => Output::Undecided,
        };
        let len = self.add_len(written);
        self.event.text.of_answer += match from_last_taken.len() == written.len() {
            true => len,
            false => unescaped_len(from_last_taken),
        };
        self.found(output, true);
    }

    /// Text that is never reasoning, such as a refusal.
    pub(in crate::wire) fn plain_text(&mut self, text: Json<'_>) {
        self.found_text(Output::Text, text);
    }

    #[inline]
    pub(in crate::wire) fn reasoning(&mut self, text: Json<'_>) {
        self.has_reasoning_field |= text.has_text();
        self.found_text(Output::Reasoning, text);
    }

    /// A summary of the reasoning that is streamed a token at a time.
    pub(in crate::wire) fn summary(&mut self, text: Json<'_>) {
        self.has_reasoning_field |= text.has_text();
        self.found_text(Output::Summary, text);
    }

    /// A summary of the reasoning that is streamed many tokens at a time.
    pub(in crate::wire) fn packed_summary(&mut self, text: Json<'_>) {
        self.summary(text);
        if text.has_text() {
            self.event.summary_len.get_or_insert(text.word().len());
        }
    }

    /// The name that begins a tool call. It stands for the call's framing too.
    pub(in crate::wire) fn call_name(&mut self, name: Json<'_>) {
        self.event.text.all += CALL_FRAMING * usize::from(name.has_text());
        self.found_text(Output::Item, name);
    }

    /// A piece of a tool call's arguments as text, or all of them as JSON.
    pub(in crate::wire) fn arguments(&mut self, arguments: Json<'_>) {
        if arguments.is_filled() {
            self.event.text.of_answer += self.add_len(arguments.written());
            self.item(true);
        }
    }

    /// Output whose length says nothing of its tokens, such as an image.
    pub(in crate::wire) fn item(&mut self, is_there: bool) {
        self.found(Output::Item, is_there);
    }

    /// Output that is no chunk, unless the answer ends with nothing else.
    pub(in crate::wire) fn silent_item(&mut self, is_there: bool) {
        self.has_silent_item |= is_there;
    }

    #[inline]
    pub(in crate::wire) fn found(&mut self, output: Output, is_there: bool) {
        if is_there {
            self.event.output = self.event.output.max(output);
        }
    }

    #[inline]
    fn found_text(&mut self, output: Output, text: Json<'_>) {
        let len = self.add_len(text.word());
        self.event.text.of_answer += if output >= Output::Item { len } else { 0 };
        self.found(output, text.has_text());
    }

    #[inline]
    fn add_len(&mut self, written: &[u8]) -> usize {
        let len = unescaped_len(written);
        self.event.text.all += len;
        if self.is_streamed() {
            (self.event.text.packing).add(Packing::of(unescaped_shape(written)));
        }
        len
    }

    /// Whether the event that is being read has output.
    pub(in crate::wire) fn is_chunk(&self) -> bool {
        self.event.output != Output::None
    }

    pub(in crate::wire) fn has_output(&self) -> bool {
        self.tally.chunks() > 0 || self.is_chunk()
    }
}

/// Whether the first of [`THINK_TAGS`] in a text opens, and whether it closes.
#[inline]
fn first_think_tag(mut written: &[u8]) -> [bool; 2] {
    loop {
        let from_here = written;
        let starts_with = |tag: &[u8]| ascii_of(from_here).take(tag.len()).eq(tag.iter().copied());
        match take_ascii(&mut written) {
            None => return [false; 2],
            Some(b'<') if THINK_TAGS.into_iter().any(starts_with) => {
                return THINK_TAGS.map(starts_with);
            }
            Some(_) => {}
        }
    }
}
