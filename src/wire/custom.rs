//! Holds users' dialects of different types in one list, and takes in what they read.

use std::fmt;

use super::answer::Answer;
use super::output::Output;
use super::{Content, Dialect, Event, Reading};
use crate::support::text::bounded;

/// [`Dialect`] as a trait object, which `Clone` rules out for the trait itself.
pub(super) trait AnyDialect: Send + Sync {
    fn label(&self) -> &'static str;

    /// A clone to read the response with, if `event` is in this dialect.
    fn claim(&self, event: Event<'_>) -> Option<Box<dyn AnyDialect>>;

    fn read_event(&mut self, event: Event<'_>, reading: &mut Reading);
}

impl<D: Dialect> AnyDialect for D {
    fn label(&self) -> &'static str {
        self.name()
    }

    fn claim(&self, event: Event<'_>) -> Option<Box<dyn AnyDialect>> {
        self.recognises(event).then(|| Box::new(self.clone()) as _)
    }

    fn read_event(&mut self, event: Event<'_>, reading: &mut Reading) {
        self.read(event, reading);
    }
}

/// Tells `answer` what a user's dialect has read.
pub(super) fn take_in(reading: &mut Reading, answer: &mut Answer) {
    let output = match reading.content {
        Content::Text => Output::Text,
        Content::Reasoning => Output::Reasoning,
        Content::Item => Output::Item,
    };
    answer.found(output, reading.tokens > 0);
    let word = reading.finish_word.take();
    let word = word.as_deref().map(bounded);
    match (reading.finish.take(), word) {
        (None, None) => {}
        (None, Some(word)) if reading.error.is_some() || reading.outcome.is_some() => {
            reading.finish_word = Some(word.to_owned());
        }
        (Some(finish), None) => answer.close(0, Some(finish), None),
        (finish, Some(word)) => answer.finish_with(0, word.as_bytes(), finish.map(Into::into)),
    }
    if reading.end {
        answer.end();
    }
}

impl fmt::Debug for dyn AnyDialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.label())
    }
}
