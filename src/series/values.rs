//! The values of one label, bounded so that requests cannot make series without end.

use std::collections::{HashMap, HashSet};

use rapidhash::fast::RandomState;

pub(super) const UNKNOWN: &str = "unknown";
pub(super) const OTHER: &str = "other";

#[derive(Debug, Default)]
pub(super) struct Values {
    listed: HashSet<Box<str>, RandomState>,
    /// How many values that are not listed keep their names.
    room: usize,
    /// Those values, and whether a request that named each has been served.
    unlisted: HashMap<Box<str>, bool, RandomState>,
    served: usize,
}

impl Values {
    pub(super) fn set_bounds<'a>(&mut self, listed: impl Iterator<Item = &'a str>, room: usize) {
        self.listed = listed.chain([UNKNOWN, OTHER]).map(Box::from).collect();
        self.room = room;
    }

    pub(super) fn named(&self) -> impl Iterator<Item = &str> {
        let all = self.listed.iter().chain(self.unlisted.keys());
        all.map(|it| &**it)
            .filter(|it| ![UNKNOWN, OTHER].contains(it))
    }

    /// The label for a value.
    ///
    /// A value that has never been served may be junk, so it takes no room from one that has. A
    /// series cannot be taken back, so there may be twice as many as there is room for, but no more.
    pub(super) fn label<'a>(&mut self, value: Option<&'a str>, was_served: bool) -> &'a str {
        let value = value.filter(|value| !value.is_empty()).unwrap_or(UNKNOWN);
        if let Some(is_served) = self.unlisted.get_mut(value) {
            self.served += usize::from(was_served && !*is_served);
            *is_served |= was_served;
        } else if !self.listed.contains(value) {
            let taken = match was_served {
                true => self.served,
                false => self.unlisted.len(),
            };
            if taken >= self.room {
                return OTHER;
            }
            self.unlisted.insert(value.into(), was_served);
            self.served += usize::from(was_served);
        }
        value
    }
}
