//! How requests ended: their outcomes, statuses and finish words, and when each was seen.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use goodput::{Finish, Outcome, Record, Vocabulary};
use serde::Serialize;

use super::clock::{Clock, Span};
use super::names::{NameId, Names};
use super::row::Row;

const MAX_FINISH_WORDS: u16 = 32;

#[derive(Debug)]
pub struct Endings {
    words: Names,
    seen: BTreeMap<(Outcome, Option<u16>, NameId), Seen>,
}

#[derive(Debug, Default)]
struct Seen {
    requests: u64,
    first_and_last: Option<[u64; 2]>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub status: Option<u16>,
    /// The server's own word if it is a known one, or else the finish reason.
    pub finish: Option<String>,
    pub requests: u64,
    /// From the first request that ended so to the last.
    #[serde(flatten)]
    pub span: Option<Span>,
}

impl Default for Endings {
    fn default() -> Self {
        Self {
            words: Names::up_to(MAX_FINISH_WORDS),
            seen: BTreeMap::new(),
        }
    }
}

impl Endings {
    pub fn add(&mut self, record: &Record, row: &Row, vocabulary: &Vocabulary) {
        let word = record
            .finish_word
            .as_deref()
            .filter(|word| vocabulary.knows(word))
            .or(record.finish.map(Finish::as_str));
        let key = (record.outcome, record.status, self.words.id(word, true));
        let seen = self.seen.entry(key).or_default();
        seen.requests += 1;
        if let Some(end) = row.end() {
            let [first, last] = seen.first_and_last.unwrap_or([end; 2]);
            seen.first_and_last = Some([first.min(end), last.max(end)]);
        }
    }

    /// The commonest first.
    pub fn report(&self, clock: Option<Clock>) -> Vec<Ending> {
        let ending = |(&(outcome, status, word), seen): (&(_, _, _), &Seen)| Ending {
            outcome,
            status,
            finish: (word != NameId::UNKNOWN).then(|| self.words.name(word).to_owned()),
            requests: seen.requests,
            span: clock.zip(seen.first_and_last).map(|(clock, ends)| {
                // A stray start lies outside the run.
                let [from, to] = ends.map(|end| end.clamp(clock.first_arrival, clock.last_end));
                clock.span(from, to)
            }),
        };
        let mut endings: Vec<_> = self.seen.iter().map(ending).collect();
        endings.sort_by_key(|ending| Reverse(ending.requests));
        endings
    }
}
