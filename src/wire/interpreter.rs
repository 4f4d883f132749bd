//! Picks a body's dialect, has it read each event, and decides the outcome.

use super::answer::{Answer, is_keep_alive_name};
use super::custom::{self, AnyDialect};
use super::dialects::Builtin;
use super::errors::read_error;
use super::framing::{Fields, Syntax};
use super::json::{Document, Fault, Json, Kind};
use super::{Event, OnEvent, ReadError, ReadOptions, Reading};
use crate::Outcome;

/// A few events of a proxy's own may precede a known format. Waiting for more would let a stream
/// in an unknown one run into its TTFT limit, and count as a miss.
const MAX_UNRECOGNISED_EVENTS: u8 = 8;

const DONE: &[u8] = b"[DONE]";

#[derive(Debug)]
pub(super) struct Interpreter {
    outcome: Option<Outcome>,
    /// Whether some data was not understood. It may have been an error, so only a finish reason
    /// then shows the answer to be whole.
    has_strange_data: bool,
    pub(super) answer: Answer,
    options: ReadOptions,
    dialect: Chosen,
    error: Option<Box<str>>,
}

#[derive(Debug)]
enum Chosen {
    NoneYet { unrecognised_events: u8 },
    Builtin(Builtin),
    Custom(Box<dyn AnyDialect>),
}

impl Interpreter {
    #[inline]
    pub(super) fn new(options: ReadOptions) -> Self {
        Self {
            answer: Answer::new(&options),
            options,
            dialect: Chosen::NoneYet {
                unrecognised_events: 0,
            },
            has_strange_data: false,
            outcome: None,
            error: None,
        }
    }

    /// Reads one complete frame.
    pub(super) fn read(
        &mut self,
        syntax: Syntax,
        frame: &[u8],
        on_event: OnEvent<'_>,
    ) -> Result<(), ReadError> {
        if syntax == Syntax::EventStream {
            return self.read_binary(frame, on_event);
        }
        let fields = Fields::parse(syntax, frame);
        if let Some(event) = fields.event() {
            self.read_event(syntax, event, on_event)
        } else if fields.is_foreign() {
            self.has_strange_data = true;
            self.count_unrecognised()
        } else {
            Ok(())
        }
    }

    fn read_binary(&mut self, frame: &[u8], on_event: OnEvent<'_>) -> Result<(), ReadError> {
        let message = super::event_stream::Message::parse(frame)?;
        if let Some(error) = &message.error {
            self.answer.fail_as(message.event().name, error.clone());
        }
        if let Chosen::NoneYet { .. } = self.dialect {
            self.answer.syntax = Syntax::EventStream;
            if message.error.is_some() {
                self.dialect = Chosen::Builtin(Builtin::Converse);
            }
        }
        self.read_event(Syntax::EventStream, message.event(), on_event)
    }

    pub(super) fn read_event(
        &mut self,
        syntax: Syntax,
        event: Event<'_>,
        on_event: OnEvent<'_>,
    ) -> Result<(), ReadError> {
        let document = match &self.dialect {
            Chosen::Builtin(builtin) if builtin.says_nothing(event.data) => {
                on_event(event, &Reading::default());
                return Ok(());
            }
            Chosen::Custom(_) => None,
            _ => match Document::parse(event.data) {
                Ok(document) => Some(document),
                Err(Fault::Malformed) => None,
                Err(Fault::TooDeep) => return Err(ReadError::TooDeep),
                Err(Fault::TooManyValues) => return Err(ReadError::TooManyValues),
            },
        };
        let json = document.as_ref().map(Document::root).unwrap_or_default();

        let is_first = matches!(self.dialect, Chosen::NoneYet { .. });
        if is_first && !self.choose_dialect(syntax, event, json) {
            on_event(event, &Reading::default());
            // JSON that breaks off is no sign of a format that we do not know.
            if document.is_none() && event.data.starts_with(b"{\"") {
                self.has_strange_data = true;
            } else if !is_keep_alive(event, json) {
                self.count_unrecognised()?;
            }
            return Ok(());
        }
        let mut reading = Reading::default();
        self.interpret(event, json, is_first, &mut reading);
        on_event(event, &reading);

        if reading.error.is_some() || reading.outcome.is_some() {
            let outcome = reading.outcome.filter(|&it| it != Outcome::Completed);
            self.outcome = Some(outcome.unwrap_or(Outcome::Failed));
            self.error = reading.error.map(Into::into);
        } else if reading.end {
            self.outcome = Some(Outcome::Completed);
        }
        Ok(())
    }

    /// Reads a last server-sent event that has no blank line after it, unless it was cut short.
    pub(super) fn read_unclosed(
        &mut self,
        frame: &[u8],
        on_event: OnEvent<'_>,
    ) -> Result<(), ReadError> {
        let fields = Fields::parse(Syntax::ServerSentEvents, frame);
        let is_complete = fields.event().is_none_or(|event| {
            let data = event.data.trim_ascii();
            frame.ends_with(b"\n") || data == DONE || Document::parse(data).is_ok()
        });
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

    fn count_unrecognised(&mut self) -> Result<(), ReadError> {
        if let Chosen::NoneYet {
            unrecognised_events,
        } = &mut self.dialect
        {
            *unrecognised_events += 1;
            if *unrecognised_events == MAX_UNRECOGNISED_EVENTS {
                return Err(ReadError::UnknownDialect);
            }
        }
        Ok(())
    }

    fn interpret(
        &mut self,
        event: Event<'_>,
        json: Json<'_>,
        is_first: bool,
        reading: &mut Reading,
    ) {
        let answer = &mut self.answer;
        answer.begin_event();
        match &mut self.dialect {
            Chosen::NoneYet { .. } => {}
            Chosen::Builtin(builtin) if event.data.trim_ascii() == DONE => {
                if answer.is_whole() || (builtin.ends_with_done() && !self.has_strange_data) {
                    answer.end();
                } else if self.has_strange_data {
                    reading.outcome = Some(Outcome::Failed);
                } else {
                    reading.outcome = Some(Outcome::CutOff);
                }
            }
            Chosen::Builtin(builtin) => {
                read_error(event, json, answer);
                builtin.read(event, json, answer);
                answer.take_timings(json, reading);
                if json.kind().is_none() && event.data.trim_ascii().starts_with(b"{") {
                    answer.fail("an event is broken JSON".to_owned());
                }
                self.has_strange_data |= !builtin.understands(json) && !is_keep_alive(event, json);
            }
            Chosen::Custom(dialect) => {
                dialect.read_event(event, reading);
                custom::take_in(reading, answer);
                if is_first && answer.syntax == Syntax::Objects {
                    answer.end_if_whole();
                }
            }
        }
        self.answer.conclude(reading);
    }

    pub(super) fn give_up(&mut self, why: ReadError) {
        if self.outcome.is_none() {
            let outcome = why.outcome(self.dialect().is_some());
            (self.outcome, self.error) = (Some(outcome), Some(why.to_string().into()));
        }
    }

    pub(super) fn end(&mut self) -> Outcome {
        if let Chosen::NoneYet {
            unrecognised_events: 1..,
        } = self.dialect
        {
            self.give_up(ReadError::UnknownDialect);
        }
        let whole = self.answer.is_whole();
        *self.outcome.get_or_insert(if whole {
            Outcome::Completed
        } else {
            Outcome::CutOff
        })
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
        self.dialect().map(|_| self.answer.is_streamed())
    }
}

/// A server may send any number of these while a request queues. They say nothing of the format.
fn is_keep_alive(event: Event<'_>, json: Json<'_>) -> bool {
    let data = event.data.trim_ascii();
    data.is_empty()
        || (json.is(Kind::Object) && !json.has_children())
        || [event.name, data, json.get("type").word()]
            .iter()
            .any(|word| is_keep_alive_name(word))
}
