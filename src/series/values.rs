//! The values of one label, bounded so that requests cannot make series without end.

use std::collections::{HashMap, HashSet};

pub(super) const UNKNOWN: &str = "unknown";
pub(super) const OTHER: &str = "other";

/// What a request shows of the values that it names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sighting {
    /// Nothing yet.
    Open,
    /// It was the caller's mistake, so they may be junk.
    Invalid,
    /// It ended with no answer, for another reason.
    Unserved,
    /// It was served, so they are real.
    Served,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Standing {
    Untried,
    Junk,
    Real,
}

#[derive(Debug, Default)]
pub(super) struct Values {
    listed: HashSet<Box<str>>,
    /// How many values that are not listed keep their names.
    room: usize,
    unlisted: HashMap<Box<str>, Standing>,
    junk: usize,
}

impl Values {
    pub(super) fn set_bounds<'a>(&mut self, listed: impl Iterator<Item = &'a str>, room: usize) {
        self.listed = listed.chain([UNKNOWN, OTHER]).map(Box::from).collect();
        self.room = room;
    }

    /// The label for a value, and whether that is final: it is its own, and known to be no junk.
    ///
    /// Values that only invalid requests have named give their room to served ones. A series cannot
    /// be taken back, so there may be twice as many as there is room for, and never more.
    pub(super) fn label<'a>(&mut self, value: Option<&'a str>, seen: Sighting) -> (&'a str, bool) {
        let value = value.filter(|value| !value.is_empty()).unwrap_or(UNKNOWN);
        if self.listed.contains(value) {
            return (value, true);
        }
        if !self.unlisted.contains_key(value) {
            let lent = usize::from(seen == Sighting::Served) * self.junk.min(self.room);
            if self.unlisted.len() >= self.room + lent {
                return (OTHER, false);
            }
            self.unlisted.insert(value.into(), Standing::Untried);
        }
        let Some(standing) = self.unlisted.get_mut(value) else {
            return (OTHER, false);
        };
        self.junk -= usize::from(*standing == Standing::Junk);
        *standing = match (*standing, seen) {
            (_, Sighting::Served) | (Standing::Untried, Sighting::Unserved) => Standing::Real,
            (Standing::Untried, Sighting::Invalid) => Standing::Junk,
            (unchanged, _) => unchanged,
        };
        self.junk += usize::from(*standing == Standing::Junk);
        (value, *standing == Standing::Real)
    }
}
