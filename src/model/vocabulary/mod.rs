//! What a server's statuses and finish words mean.

mod finish_words;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::support::error::{Error, Kind};
use crate::support::text;
use crate::{Finish, Outcome};

const MAX_WORDS: usize = 256;

/// What a finish word says of an answer.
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

/// The meanings of HTTP statuses and finish words: a service's own, and then the built-in ones.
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
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Vocabulary(Option<Arc<Own>>);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Own {
    statuses: BTreeMap<u16, Outcome>,
    /// Each word is in lower case.
    words: BTreeMap<String, Ending>,
}

impl Vocabulary {
    /// The built-in meanings alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a response with this status this outcome, whatever its body says.
    pub fn status(mut self, status: u16, outcome: Outcome) -> Self {
        self.own().statuses.insert(status, outcome);
        self
    }

    /// Says what a finish word means, in any letter case: a [`Finish`] or an [`Outcome`].
    pub fn finish_word(mut self, word: &str, ending: impl Into<Ending>) -> Self {
        let word = word.trim().to_lowercase();
        self.own().words.insert(word, ending.into());
        self
    }

    /// The outcome that a status decides. `None` where the body does.
    pub fn outcome_of(&self, status: u16) -> Option<Outcome> {
        let own = self.0.as_ref().and_then(|own| own.statuses.get(&status));
        own.copied().or_else(|| Outcome::from_status(status))
    }

    /// What a finish word means.
    ///
    /// A word that neither the service nor a known provider lists is read by its parts: one that
    /// speaks of an error, an abort, a timeout or a lack of capacity is [`Ending::Broken`]. If its
    /// parts say nothing, it is [`Finish::Other`].
    pub fn ending_of(&self, word: &str) -> Ending {
        self.own_ending(word)
            .unwrap_or_else(|| finish_words::ending_of(word))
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
