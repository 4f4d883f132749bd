//! Reads the body of an LLM response: its chunks, usage, model, finish, errors and logical end.
//!
//! A [`Reader`] recognises OpenAI chat, completions and Responses, Anthropic Messages, Gemini,
//! Ollama, TGI and llama.cpp from the bytes alone: streamed or not, plain or gzip. It knows nothing
//! of HTTP or time; [`crate::http`] joins it to a tracker. Implement [`Dialect`] for another format.

mod answer;
mod custom;
mod dialects;
mod framing;
mod gzip;
mod interpreter;
mod json;
mod lex;
mod reader;
pub(crate) mod request;
mod template;

use std::sync::Arc;

use self::custom::AnyDialect;
pub use self::reader::Reader;
use crate::{Finish, Usage};

/// One event of a body: a server-sent event that has data, a line of NDJSON, an element of a JSON
/// array, or the whole of a body that is not streamed.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    name: &'a [u8],
    data: &'a [u8],
}

impl<'a> Event<'a> {
    /// The `event` field of a server-sent event, if it has one.
    pub fn name(&self) -> Option<&'a str> {
        str::from_utf8(self.name)
            .ok()
            .filter(|name| !name.is_empty())
    }

    /// The payload, usually JSON.
    pub fn data(&self) -> &'a [u8] {
        self.data
    }
}

/// What one event says. The default says nothing, as for a ping.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// Above 0 if the event is a chunk, that is, if it carries generated output. The built-in
    /// dialects give 1, and leave the true count to `usage`.
    pub tokens: u64,
    /// The server's totals so far. They overwrite earlier ones field by field.
    pub usage: Option<Usage>,
    /// The model, on the first event that names it.
    pub model: Option<String>,
    /// Set once every choice has a finish reason. The answer is then whole, though usage or an
    /// error may follow.
    pub finish: Option<Finish>,
    /// The server's message, if the event is an error. The response ends as `failed`.
    pub error: Option<String>,
    /// Whether the event is the format's end marker.
    pub end: bool,
    /// Whether the body is a stream, on the event that shows it.
    pub(crate) streamed: Option<bool>,
}

/// A response format of your own, carried in server-sent events or JSON objects.
///
/// Each response is read by a clone of its own, so a dialect can keep state between events.
///
/// ```
/// use goodput::Outcome;
/// use goodput::wire::{Dialect, Event, ReadOptions, Reader, Reading};
///
/// #[derive(Clone)]
/// struct Words;
///
/// impl Dialect for Words {
///     fn name(&self) -> &'static str {
///         "words"
///     }
///
///     fn recognises(&self, event: Event<'_>) -> bool {
///         event.name() == Some("word")
///     }
///
///     fn read(&mut self, event: Event<'_>, reading: &mut Reading) {
///         match event.name() {
///             Some("word") => reading.tokens = 1,
///             Some("bye") => reading.end = true,
///             _ => {}
///         }
///     }
/// }
///
/// let mut reader = Reader::with_options(ReadOptions::new().dialect(Words));
/// reader.read(b"event: word\ndata: Hi\n\nevent: bye\ndata:\n\n", |_, _| {});
/// assert_eq!(reader.dialect(), Some("words"));
/// assert_eq!(reader.outcome(), Some(Outcome::Completed));
/// ```
pub trait Dialect: Clone + Send + Sync + 'static {
    /// What [`Reader::dialect`] calls it.
    fn name(&self) -> &'static str;

    /// Whether `event` shows the body to be in this format. Asked of each event until a dialect
    /// says yes; that one then reads this event and all the rest.
    fn recognises(&self, event: Event<'_>) -> bool;

    /// Fills in what `event` says. A body that ends before any `finish` or `end` is `cut_off`.
    fn read(&mut self, event: Event<'_>, reading: &mut Reading);
}

/// The settings of a [`Reader`]. Cheap to clone.
#[derive(Clone, Debug)]
#[must_use]
pub struct ReadOptions {
    dialects: Option<Arc<[Arc<dyn AnyDialect>]>>,
    max_event_size: usize,
}

impl ReadOptions {
    /// The built-in dialects, and events of up to 16 MiB.
    pub fn new() -> Self {
        Self {
            dialects: None,
            max_event_size: 16 << 20,
        }
    }

    /// Adds a dialect. Yours are tried in the order given, before the built-in ones.
    pub fn dialect(mut self, dialect: impl Dialect) -> Self {
        let added: Arc<dyn AnyDialect> = Arc::new(dialect);
        self.dialects = Some(self.dialects().iter().cloned().chain([added]).collect());
        self
    }

    /// Limits one event, or one body that is not streamed, after decompression. A larger one makes
    /// the response `unreadable`. A limit above 1 GiB counts as 1 GiB.
    pub fn max_event_size(mut self, bytes: usize) -> Self {
        self.max_event_size = bytes.min(1 << 30);
        self
    }

    fn dialects(&self) -> &[Arc<dyn AnyDialect>] {
        self.dialects.as_deref().unwrap_or_default()
    }
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// Why a reader gave up. No message quotes the body, which may hold a user's text.
#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Unreadable {
    #[error("the body is neither server-sent events nor JSON objects")]
    UnknownSyntax,
    #[error("the body is in no known dialect")]
    UnknownDialect,
    #[error("an event is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the JSON is nested more than {} levels deep", json::MAX_DEPTH)]
    TooDeep,
    #[error("the gzip data is corrupt")]
    BrokenGzip,
}
