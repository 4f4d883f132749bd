//! Reads the body of an LLM response: its chunks, usage, model, finish, errors and logical end.
//!
//! A [`Reader`] recognises a format from the bytes alone: streamed or not, plain or gzip. It knows
//! nothing of HTTP or time; [`crate::http`] joins it to a tracker. Implement [`Dialect`] for a format
//! that is not listed here.
//!
#![doc = include_str!("formats.md")]

mod answer;
mod budget;
mod choices;
mod custom;
mod dialects;
mod errors;
mod event_stream;
mod framing;
mod gzip;
mod interpreter;
mod json;
mod lex;
mod output;
mod reader;
pub(crate) mod request;
mod timings;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub use self::budget::{Buffer, MemoryBudget};
use self::custom::AnyDialect;
pub use self::reader::Reader;
pub use crate::model::content::Content;
use crate::model::content::TextBytes;
use crate::{Finish, Outcome, Usage, Vocabulary};

pub(crate) const USUAL_EVENT_SIZE: usize = 16 << 20;
/// How many of the largest events a budget has room for, unless one is given.
const EVENTS_IN_BUDGET: usize = 16;

static SHARED_BUDGET: LazyLock<MemoryBudget> =
    LazyLock::new(|| MemoryBudget::new(EVENTS_IN_BUDGET * USUAL_EVENT_SIZE));

type OnEvent<'a> = &'a mut dyn FnMut(Event<'_>, &Reading);

/// One event of a body: a server-sent event that has data, a line of NDJSON, an element of a JSON
/// array, a binary frame, or the whole of a body that is not streamed.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    name: &'a [u8],
    data: &'a [u8],
}

impl<'a> Event<'a> {
    /// The `event` field of a server-sent event, if it has one, or the type of a binary frame.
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
    /// What the chunk holds, if the event is one.
    pub content: Content,
    /// The server's totals so far. They overwrite earlier ones field by field.
    pub usage: Option<Usage>,
    /// The engine's own timings, as [stages](crate::stage) to add to the request.
    pub stages: Vec<(&'static str, Duration)>,
    /// The model, on the first event that names it.
    pub model: Option<String>,
    /// Set once every choice has a finish reason. The answer is then whole, though usage or an
    /// error may follow.
    pub finish: Option<Finish>,
    /// The server's own word for the finish, or for what broke the answer. If your dialect sets
    /// this and not `finish`, the config's [`Vocabulary`] decides what the word
    /// means.
    pub finish_word: Option<String>,
    /// The server's message, if the event is an error. The response ends here, as `failed` unless
    /// `outcome` says otherwise.
    pub error: Option<String>,
    /// Set if the event ends the response with an outcome other than `completed`.
    pub outcome: Option<Outcome>,
    /// Whether the body is an embedding or a reranking.
    pub generates_nothing: bool,
    /// Whether the event is the format's end marker.
    pub end: bool,
    /// Whether the body is a stream, on the event that shows it.
    pub(crate) streamed: Option<bool>,
    /// The bytes of a chunk's text, if a built-in dialect has taken it for one token.
    pub(crate) text: Option<TextBytes>,
    /// Whether the event shows that the chunks before it were reasoning after all.
    pub(crate) all_was_reasoning: bool,
}

/// A response format of your own, carried in server-sent events or JSON objects.
///
/// Each response is read by a clone of its own, so a dialect can keep state between events.
///
/// Give it to [`ReadOptions::dialect`], and give those options to the layer's `read_options`.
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
    budget: Option<MemoryBudget>,
    starts_in_reasoning: bool,
    vocabulary: Vocabulary,
}

impl ReadOptions {
    /// The built-in dialects, and events of up to 16 MiB.
    pub fn new() -> Self {
        Self {
            dialects: None,
            max_event_size: USUAL_EVENT_SIZE,
            budget: None,
            starts_in_reasoning: false,
            vocabulary: Vocabulary::new(),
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
        if self.max_event_size > USUAL_EVENT_SIZE && self.budget.is_none() {
            let room = self.max_event_size.saturating_mul(EVENTS_IN_BUDGET);
            self.budget = Some(MemoryBudget::new(room));
        }
        self
    }

    /// Limits what all readers with these options hold together. An event that finds no room makes
    /// its response `unreadable`.
    ///
    /// By default all readers of the process share 256 MiB. If
    /// [`max_event_size`](Self::max_event_size) is raised, the default is 16 times that size.
    pub fn memory_budget(mut self, budget: MemoryBudget) -> Self {
        self.budget = Some(budget);
        self
    }

    /// Says whether the model's chat template writes `<think>` itself, so that the text is
    /// reasoning until `</think>`. Without this, that shows only when the closing tag comes within
    /// one chunk. It has no effect on a response whose reasoning has a field of its own.
    pub fn starts_in_reasoning(mut self, starts: bool) -> Self {
        self.starts_in_reasoning = starts;
        self
    }

    /// Gives a lone [`Reader`] a service's own finish words. A layer takes those of its monitor's
    /// config instead.
    pub fn vocabulary(mut self, vocabulary: &Vocabulary) -> Self {
        self.vocabulary = vocabulary.clone();
        self
    }

    pub(crate) fn buffer(&self) -> Buffer {
        self.budget.as_ref().unwrap_or(&SHARED_BUDGET).buffer()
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
enum ReadError {
    #[error("the body is neither server-sent events nor JSON objects")]
    UnknownSyntax,
    #[error("the body is a web page")]
    Page,
    #[error("the body is in no known dialect")]
    UnknownDialect,
    #[error("an event is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the JSON is nested more than {} levels deep", json::MAX_DEPTH)]
    TooDeep,
    #[error("an event has more than {} values", json::MAX_VALUES)]
    TooManyValues,
    #[error("the bodies that are being read have used up their memory budget")]
    NoRoom,
    #[error(
        "the gzip data inflates to more than {} times its size",
        gzip::MAX_RATIO
    )]
    Bomb,
    #[error("the gzip data is corrupt")]
    BrokenGzip,
    #[error("a binary frame is corrupt")]
    BrokenFrame,
}

impl ReadError {
    /// A body that is past our limits or in a format unknown to us may be fine for its client. One
    /// that is corrupt is not.
    fn outcome(self, has_dialect: bool) -> Outcome {
        match self {
            Self::UnknownSyntax if has_dialect => Outcome::Failed,
            Self::BrokenGzip => Outcome::Failed,
            Self::BrokenFrame => Outcome::Failed,
            _ => Outcome::Unreadable,
        }
    }
}
