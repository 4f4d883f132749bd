//! What is known of the answer so far, whatever its dialect.
//!
//! A dialect tells an [`Answer`] what it finds in an event, and [`Answer::conclude`] turns that into
//! the event's [`Reading`].

mod chunks;
mod endings;

use std::mem;

use super::choices::Choices;
use super::framing::Syntax;
use super::json::Json;
use super::output::{Counts, Output, Tally};
use super::{ReadOptions, Reading, timings};
use crate::model::content::TextBytes;
use crate::{Finish, Outcome, Usage, Vocabulary};

#[derive(Debug, Default)]
pub(super) struct Answer {
    pub(super) tally: Tally,
    pub(super) choices: Choices,
    pub(super) syntax: Syntax,
    pub(super) vocabulary: Vocabulary,
    starts_in_reasoning: bool,
    pub(super) is_array_closed: bool,
    form: Form,
    told_streamed: Option<bool>,
    has_model: bool,
    has_usage: bool,
    has_timings: bool,
    has_reasoning_field: bool,
    /// The answer itself has an opening tag, so it only speaks of tags.
    has_opened_tag: bool,
    has_silent_item: bool,
    generates_nothing: bool,
    /// The worst finish that no reading has told yet, with the server's word for it.
    untold_finish: Option<(Option<Finish>, Option<String>)>,
    event: Findings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Form {
    #[default]
    Stream,
    Document,
    /// A stream of JSON objects, the first of which looked like a document.
    Sequence,
}

/// What the dialect has found in the event that it is reading.
#[derive(Debug, Default)]
struct Findings {
    output: Output,
    /// The length of a summary that may hold many tokens.
    summary_len: Option<usize>,
    text: TextBytes,
    all_was_reasoning: bool,
    counts: Option<Counts>,
    model: Option<String>,
    broken: Option<(Outcome, String)>,
    error: Option<String>,
    is_end: bool,
    /// What its error or its end means, if no word says so.
    outcome: Option<Outcome>,
}

pub(super) fn is_keep_alive_name(word: &[u8]) -> bool {
    let names = ["ping", "keepalive", "keep-alive", "keep_alive", "heartbeat"];
    names
        .iter()
        .any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
}

impl Answer {
    #[inline]
    pub(super) fn new(options: &ReadOptions) -> Self {
        Self {
            starts_in_reasoning: options.starts_in_reasoning,
            vocabulary: options.vocabulary.clone(),
            ..Self::default()
        }
    }

    /// Notes the model, which `model` is only asked for while there is none.
    pub(super) fn name_model<'a>(&mut self, model: impl FnOnce() -> Json<'a>) {
        if !self.has_model {
            // Some servers name a placeholder in the chunks that only keep a connection alive.
            let model = Some(model()).filter(|name| !is_keep_alive_name(name.word()));
            self.event.model = model.and_then(Json::string);
            self.has_model = self.event.model.is_some();
        }
    }

    /// Notes the server's counts, and says whether it has counted: all zeros means that it has not.
    pub(super) fn report(&mut self, counts: Counts) -> bool {
        let has_counted = counts.input > Some(0) || counts.output > Some(0);
        if has_counted {
            (self.event.counts, self.has_usage) = (Some(counts), true);
        }
        has_counted
    }

    /// An engine may repeat its timings, or give them for each choice. The first are those of the
    /// first token.
    #[inline]
    pub(super) fn take_timings(&mut self, json: Json<'_>, reading: &mut Reading) {
        if !self.has_timings && (self.event.counts.is_some() || self.event.is_end) {
            reading.stages = timings::stages_in(json);
            self.has_timings = !reading.stages.is_empty();
        }
    }

    pub(super) fn has_usage(&self) -> bool {
        self.has_usage
    }

    pub(super) fn mark_generates_nothing(&mut self) {
        self.generates_nothing = true;
    }

    /// The event holds a complete answer rather than a piece of one, unless its framing is a stream's.
    pub(super) fn mark_document(&mut self) {
        if self.form == Form::Stream && matches!(self.syntax, Syntax::Objects | Syntax::Array) {
            self.form = Form::Document;
        }
    }

    pub(super) fn is_streamed(&self) -> bool {
        self.form != Form::Document
    }

    pub(super) fn begin_event(&mut self) {
        if !self.is_streamed() && self.syntax == Syntax::Objects && !self.choices.all_finished() {
            self.form = Form::Sequence;
        }
    }

    /// Adds to `reading` what was found in the event, and what only the whole answer can tell.
    #[inline]
    pub(super) fn conclude(&mut self, reading: &mut Reading) {
        let event = &self.event;
        let has_ending = event.is_end || event.error.is_some() || event.broken.is_some();
        if has_ending || self.untold_finish.is_some() {
            self.tell_ending(reading);
        }
        if self.told_streamed.is_none() && (reading.end || reading.error.is_some()) {
            self.mark_document();
        }
        let streamed = Some(self.is_streamed());
        if mem::replace(&mut self.told_streamed, streamed) != streamed {
            reading.streamed = streamed;
        }
        if self.event.model.is_some() {
            reading.model = self.event.model.take();
        }
        reading.generates_nothing |= self.generates_nothing;

        if mem::take(&mut self.event.all_was_reasoning) {
            self.tally.take_all_for_reasoning();
            reading.all_was_reasoning = true;
        }
        let output = mem::take(&mut self.event.output);
        let summary_len = self.event.summary_len.take().unwrap_or(0);
        let text = mem::take(&mut self.event.text);
        if output != Output::None && (self.is_streamed() || self.tally.chunks() == 0) {
            self.tally.add(output, summary_len);
            reading.tokens = reading.tokens.max(1);
            reading.content = output.content();
            reading.text = Some(text);
        }
        if let Some(counts) = self.event.counts {
            (reading.usage, self.event.counts) = (Some(self.tally.usage(counts)), None);
        }
        let tells_more = reading.usage.is_some() || reading.finish.is_some();
        if tells_more && self.choices.seen() > 1 {
            reading.usage.get_or_insert_with(Usage::new).choices = Some(self.choices.seen());
        }
    }

    fn tell_ending(&mut self, reading: &mut Reading) {
        self.item(self.has_silent_item && !self.has_output() && self.event.error.is_none());
        reading.end |= mem::take(&mut self.event.is_end);
        if self.event.error.is_some() {
            reading.error = self.event.error.take();
        }
        if let Some((outcome, word)) = self.event.broken.take() {
            reading.outcome = Some(outcome);
            reading.error.get_or_insert_with(|| explain(outcome, &word));
            reading.finish_word = Some(word);
        } else if (reading.end || self.has_all_its_parts())
            && let Some((_, word)) = self.untold_finish.take()
        {
            reading.finish = self.choices.worst_finish();
            reading.finish_word = reading.finish.and(word);
        }
        reading.outcome = self.event.outcome.take().or(reading.outcome);
    }
}

fn explain(outcome: Outcome, word: &str) -> String {
    match outcome {
        Outcome::Invalid | Outcome::Unreadable => {
            format!("the response holds no answer: the server says `{word}`")
        }
        _ => format!("the server ended the answer with `{word}`"),
    }
}
