//! A metric, before its labels.

use super::ladder::Ladder;
use crate::metric;

/// A series' label names and values.
pub(crate) type Pairs<'a> = [(&'a str, &'a str)];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Family {
    pub(crate) name: String,
    pub(crate) help: &'static str,
    pub(crate) is_time: bool,
}

impl Family {
    /// One of the names in [`metric`].
    pub(super) fn new(prefix: &str, name: &str) -> Self {
        let described = metric::HELP.iter().find(|(known, _)| *known == name);
        Self::with_help(prefix, name, described.map_or("", |(_, help)| help))
    }

    pub(super) fn with_help(prefix: &str, name: &str, help: &'static str) -> Self {
        Self {
            name: [prefix, name].join("_"),
            help,
            is_time: name.ends_with("_seconds"),
        }
    }

    pub(super) fn title(&self) -> (&str, &str) {
        (&self.name, self.help)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct HistogramFamily {
    pub(crate) family: Family,
    pub(crate) ladder: Ladder,
}
