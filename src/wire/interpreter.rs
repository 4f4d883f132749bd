//! Picks a body's dialect, has it read each event, and decides the outcome.

use super::answer::Answer;
use super::custom::AnyDialect;
use super::dialects::{Builtin, error_message};
use super::framing::{Fields, Syntax};
use super::json::{Document, Fault, Json, Kind};
use super::template::Template;
use super::{Event, ReadOptions, Reading, Unreadable};
use crate::Outcome;

/// A few events of a proxy's own may precede a known format. Waiting for more would let a stream
/// in an unknown one run into its TTFT limit, and count as a miss.
const MAX_UNRECOGNISED_EVENTS: u8 = 8;

const DONE: &[u8] = b"[DONE]";

#[derive(Debug)]
pub(super) struct Interpreter {
    options: ReadOptions,
    dialect: Chosen,
    answer: Answer,
    template: Template,
    outcome: Option<Outcome>,
    error: Option<Box<str>>,
}

#[derive(Debug)]
enum Chosen {
    NoneYet { unrecognised_events: u8 },
    Builtin(Builtin),
    Custom(Box<dyn AnyDialect>),
}

impl Interpreter {
    pub(super) fn new(options: ReadOptions) -> Self {
        Self {
            options,
            dialect: Chosen::NoneYet {
                unrecognised_events: 0,
            },
            answer: Answer::default(),
            template: Template::default(),
            outcome: None,
            error: None,
        }
    }

    /// Reads one complete frame.
    pub(super) fn read(
        &mut self,
        syntax: Syntax,
        frame: &[u8],
        on_event: &mut dyn FnMut(Event<'_>, &Reading),
    ) -> Result<(), Unreadable> {
        let fields = Fields::parse(syntax, frame);
        if !fields.has_data() {
            return if fields.is_foreign() {
                self.count_unrecognised()
            } else {
                Ok(())
            };
        }
        let event = fields.event();
        let document = match self.dialect {
            Chosen::Custom(_) => None,
            _ => match Document::parse(event.data) {
                Ok(document) => Some(document),
                Err(Fault::Malformed) => None,
                Err(Fault::TooDeep) => return Err(Unreadable::TooDeep),
            },
        };
        let json = document.as_ref().map(Document::root).unwrap_or_default();

        let is_first = matches!(self.dialect, Chosen::NoneYet { .. });
        if is_first && !self.choose_dialect(syntax, event, json) {
            on_event(event, &Reading::default());
            return if is_keep_alive(event, json) {
                Ok(())
            } else {
                self.count_unrecognised()
            };
        }
        let finish_reasons = self.answer.finish_reasons();
        let reading = self.interpret(event, json, is_first);
        on_event(event, &reading);

        if let Some(message) = reading.error {
            (self.outcome, self.error) = (Some(Outcome::Failed), Some(message.into()));
        } else if reading.end {
            self.outcome = Some(Outcome::Completed);
        } else if let (Some(document), Chosen::Builtin(_)) = (&document, &self.dialect) {
            let only_output = reading.tokens == 1
                && reading.usage.is_none()
                && self.answer.finish_reasons() == finish_reasons;
            if only_output && self.answer.is_streamed() {
                self.template.learn(frame, &fields, document);
            }
        }
        Ok(())
    }

    /// Reads a last server-sent event that has no blank line after it, unless it was cut short.
    pub(super) fn read_unclosed(
        &mut self,
        frame: &[u8],
        on_event: &mut dyn FnMut(Event<'_>, &Reading),
    ) -> Result<(), Unreadable> {
        let fields = Fields::parse(Syntax::ServerSentEvents, frame);
        let data = fields.event().data.trim_ascii();
        let is_complete = !fields.has_data()
            || frame.ends_with(b"\n")
            || data == DONE
            || Document::parse(data).is_ok();
        if is_complete {
            self.read(Syntax::ServerSentEvents, frame, on_event)
        } else {
            Ok(())
        }
    }

    fn choose_dialect(&mut self, syntax: Syntax, event: Event<'_>, json: Json<'_>) -> bool {
        let custom = self
            .options
            .dialects()
            .iter()
            .find_map(|dialect| dialect.claim(event));
        let nothing_came_before = matches!(
            self.dialect,
            Chosen::NoneYet {
                unrecognised_events: 0
            }
        );
        self.dialect = if let Some(dialect) = custom {
            Chosen::Custom(dialect)
        } else if let Some(builtin) = Builtin::recognise(syntax, event, json) {
            Chosen::Builtin(builtin)
        } else if nothing_came_before && event.data.trim_ascii() == DONE {
            Chosen::Builtin(Builtin::openai())
        } else {
            return false;
        };
        self.answer.syntax = syntax;
        true
    }

    fn count_unrecognised(&mut self) -> Result<(), Unreadable> {
        if let Chosen::NoneYet {
            unrecognised_events,
        } = &mut self.dialect
        {
            *unrecognised_events += 1;
            if *unrecognised_events == MAX_UNRECOGNISED_EVENTS {
                return Err(Unreadable::UnknownDialect);
            }
        }
        Ok(())
    }

    fn interpret(&mut self, event: Event<'_>, json: Json<'_>, is_first: bool) -> Reading {
        let mut reading = Reading::default();
        match &mut self.dialect {
            Chosen::NoneYet { .. } => {}
            Chosen::Builtin(builtin) if event.data.trim_ascii() == DONE => {
                reading.end = builtin.ends_with_done() || self.answer.is_whole();
            }
            Chosen::Builtin(builtin) => {
                builtin.read(json, &mut self.answer, &mut reading);
                reading.error = error_message(event, json).or(reading.error);
            }
            Chosen::Custom(dialect) => {
                dialect.read_event(event, &mut reading);
                if let Some(finish) = reading.finish.take() {
                    self.answer.finish_choice(0, Some(finish));
                }
                reading.end |=
                    is_first && self.answer.syntax == Syntax::Objects && self.answer.is_whole();
            }
        }
        if is_first && (reading.end || reading.error.is_some()) {
            self.answer.mark_document_unless_sse();
        }
        self.answer.complete(&mut reading);
        reading
    }

    pub(super) fn give_up(&mut self, why: Unreadable) {
        if self.outcome.is_none() {
            (self.outcome, self.error) = (Some(Outcome::Unreadable), Some(why.to_string().into()));
        }
    }

    pub(super) fn end(&mut self) -> Outcome {
        if let Chosen::NoneYet {
            unrecognised_events: 1..,
        } = self.dialect
        {
            self.give_up(Unreadable::UnknownDialect);
        }
        let whole = self.answer.is_whole();
        *self.outcome.get_or_insert(if whole {
            Outcome::Completed
        } else {
            Outcome::CutOff
        })
    }

    #[inline]
    pub(super) fn template(&self) -> &Template {
        &self.template
    }

    #[inline]
    pub(super) fn outcome(&self) -> Option<Outcome> {
        self.outcome
    }

    pub(super) fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    pub(super) fn dialect(&self) -> Option<&'static str> {
        match &self.dialect {
            Chosen::NoneYet { .. } => None,
            Chosen::Builtin(builtin) => Some(builtin.name()),
            Chosen::Custom(dialect) => Some(dialect.label()),
        }
    }

    pub(super) fn is_streamed(&self) -> Option<bool> {
        (!matches!(self.dialect, Chosen::NoneYet { .. })).then(|| self.answer.is_streamed())
    }

    pub(super) fn expect_choices(&mut self, choices: u64) {
        self.answer.expect_choices(choices);
    }
}

/// A server may send any number of these while a request queues. They say nothing of the format.
fn is_keep_alive(event: Event<'_>, json: Json<'_>) -> bool {
    const NAMES: [&[u8]; 5] = [
        b"ping",
        b"keepalive",
        b"keep-alive",
        b"keep_alive",
        b"heartbeat",
    ];
    let data = event.data.trim_ascii();
    data.is_empty()
        || (json.is(Kind::Object) && !json.has_children())
        || [event.name, data, json.get("type").word()]
            .iter()
            .any(|word| NAMES.iter().any(|name| word.eq_ignore_ascii_case(name)))
}
