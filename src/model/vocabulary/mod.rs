//! What a server's statuses and finish words mean.

mod finish_words;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::support::error::{Error, Kind};
use crate::support::text;
use crate::{Finish, Outcome, Record};

const MAX_WORDS: usize = 256;

/// Whether it is what servers write as a finish reason while there is none.
pub(crate) fn is_no_reason(word: &[u8]) -> bool {
    let words: [&[u8]; 4] = [b"", b"null", b"none", b"finish_reason_unspecified"];
    (words.iter()).any(|none| word.trim_ascii().eq_ignore_ascii_case(none))
}

/// What a finish word means: that the answer is whole, or that it was broken off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// The answer is whole, and the model stopped for this reason.
    Finished(Finish),
    /// The answer was broken off, and the request has this outcome.
    Broken(Outcome),
}

impl From<Finish> for Ending {
    fn from(finish: Finish) -> Self {
        Self::Finished(finish)
    }
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Completed => Self::Finished(Finish::Stop),
            broken => Self::Broken(broken),
        }
    }
}

impl Ending {
    /// Reads the name of a [`Finish`] or of an [`Outcome`].
    pub(crate) fn named(name: &str) -> Result<Self, Error> {
        let finish = name.parse::<Finish>().map(Self::from);
        let either = finish.or_else(|_| name.parse::<Outcome>().map(Self::from));
        either.map_err(|_| {
            let finishes = Finish::ALL.iter().map(|finish| finish.as_str());
            let outcomes = Outcome::ALL.iter().map(|outcome| outcome.as_str());
            let known: Vec<_> = finishes.chain(outcomes).collect();
            text::unknown("a finish reason or an outcome", name, &known)
        })
    }
}

/// What HTTP statuses and finish words mean. A finish word is the server's own word for why it
/// stopped.
///
/// The meanings that a service adds come before the built-in ones. Give the vocabulary to
/// [`ConfigBuilder::vocabulary`](crate::ConfigBuilder::vocabulary).
///
/// ```
/// use goodput::{Ending, Finish, Outcome, Vocabulary};
///
/// let vocabulary = Vocabulary::new()
///     .status(404, Outcome::Failed)
///     .finish_word("preempted", Outcome::CutOff)
///     .finish_word("budget", Finish::Length);
/// assert_eq!(vocabulary.outcome_of(404), Some(Outcome::Failed));
/// assert_eq!(vocabulary.ending_of("BUDGET"), Ending::Finished(Finish::Length));
/// ```
#[doc = include_str!("finish_words.md")]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Vocabulary(pub(super) Option<Arc<Own>>);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Own {
    pub(super) statuses: BTreeMap<u16, Outcome>,
    /// Each word is in lower case.
    pub(super) words: BTreeMap<String, Ending>,
}

impl Vocabulary {
    /// A vocabulary with only the built-in meanings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `outcome` the outcome of every response with `status`, whatever its body says.
    ///
    /// A config refuses [`Outcome::Completed`] here, because a status does not show that an answer
    /// came.
    pub fn status(mut self, status: u16, outcome: Outcome) -> Self {
        self.own().statuses.insert(status, outcome);
        self
    }

    /// Gives a finish word a meaning, which is a [`Finish`] or an [`Outcome`]. Letter case is
    /// ignored.
    pub fn finish_word(mut self, word: &str, ending: impl Into<Ending>) -> Self {
        let word = word.trim().to_lowercase();
        self.own().words.insert(word, ending.into());
        self
    }

    /// The outcome of a response with this status, or `None` if the body decides the outcome.
    pub fn outcome_of(&self, status: u16) -> Option<Outcome> {
        let own = self.0.as_ref().and_then(|own| own.statuses.get(&status));
        own.copied().or_else(|| Outcome::from_status(status))
    }

    /// Gives a record the outcome and the finish reason that its status and its finish word stand
    /// for. A monitor does this for every request, and the command for every saved one.
    ///
    /// A status outranks a finish word. Both outrank only the outcomes that a request has by
    /// default, which are `completed` and `dropped`.
    ///
    /// ```
    /// use goodput::{Outcome, Record, Vocabulary};
    ///
    /// let mut record = Record::default();
    /// record.finish_word = Some("abort".into());
    /// Vocabulary::new().decide(&mut record);
    /// assert_eq!(record.outcome, Outcome::Failed);
    /// ```
    pub fn decide(&self, record: &mut Record) {
        if record.outcome_assumed {
            record.outcome = Outcome::Completed;
        }
        if !matches!(record.outcome, Outcome::Completed | Outcome::Dropped) {
            return;
        }
        let word = (record.finish_word.as_deref()).filter(|it| !is_no_reason(it.as_bytes()));
        let by_word = match word.map(|it| self.ending_of(it)) {
            Some(Ending::Broken(outcome)) => Some(outcome),
            Some(Ending::Finished(finish)) => {
                let stated = record.finish.filter(|&stated| stated != Finish::Other);
                record.finish = stated.or(Some(finish));
                None
            }
            None => None,
        };
        let by_status = record.status.and_then(|status| {
            self.outcome_of(status).or(match status {
                // 101 opens a WebSocket.
                101 | 200..300 => None,
                // The client sends the same call again, elsewhere.
                307 | 308 => Some(Outcome::Unreadable),
                _ => Some(Outcome::Failed),
            })
        });
        record.outcome = by_status.or(by_word).unwrap_or(record.outcome);
    }

    /// What a finish word means.
    ///
    /// If neither the service nor a known provider lists the word, its parts decide. A word that
    /// speaks of an error, an abort, a timeout or a lack of capacity is [`Ending::Broken`]. A word
    /// with no known part is [`Finish::Other`].
    pub fn ending_of(&self, word: &str) -> Ending {
        self.own_ending(word)
            .unwrap_or_else(|| finish_words::ending_of(word))
    }

    /// Whether a word is one that the service or a known provider lists, or is a single word with a
    /// known part.
    ///
    /// Only such a word goes from a response into a record. Any other text could be a key or a
    /// prompt that the server has echoed.
    pub fn knows(&self, word: &str) -> bool {
        self.own_ending(word).is_some() || finish_words::is_known(word)
    }

    /// The meaning that the service itself has given to a word.
    pub(crate) fn own_ending(&self, word: &str) -> Option<Ending> {
        let words = &self.0.as_ref()?.words;
        words.get(&word.trim().to_lowercase()).copied()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let Some(own) = &self.0 else { return Ok(()) };
        let words: Vec<_> = own.words.keys().map(String::as_str).collect();
        text::check_names("finish word", &words, MAX_WORDS)?;
        let mut statuses = own.statuses.iter();
        statuses.try_for_each(|(&status, &outcome)| check_status(status, outcome))
    }

    fn own(&mut self) -> &mut Own {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

/// A status alone is no evidence that an answer came, so none may stand for `completed`.
pub(crate) fn check_status(status: u16, outcome: Outcome) -> Result<(), Error> {
    match (status, outcome) {
        (..100 | 1000.., _) => Err(Kind::Status(status.to_string()).into()),
        (_, Outcome::Completed) => Err(Kind::CompletedStatus(status).into()),
        _ => Ok(()),
    }
}
