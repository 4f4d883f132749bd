//! Which histograms a monitor exports.

use std::collections::BTreeSet;

use crate::metric;
use crate::model::objective::TIME_TABLE;
use crate::support::error::Error;
use crate::support::text;

/// The histograms that are not one objective's time.
const OTHERS: [&str; 4] = [
    metric::GAP_SECONDS,
    metric::STAGE_SECONDS,
    metric::REQUEST_INPUT_TOKENS,
    metric::REQUEST_OUTPUT_TOKENS,
];

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Histograms {
    /// The full names. `None` keeps the usual ones.
    pub(super) keep: Option<BTreeSet<String>>,
    pub(super) is_coarse: bool,
}

impl Histograms {
    /// Spells and orders the names in one way, so that a reload sees two lists of the same
    /// histograms as equal. An unknown name stays as it is, for the config's check to refuse.
    pub(super) fn keep_only(&mut self, names: impl IntoIterator<Item = String>) {
        let full = |given: String| named(&given).map_or(given, str::to_owned);
        self.keep = Some(names.into_iter().map(full).collect());
    }
}

pub(super) fn all() -> impl Iterator<Item = &'static str> {
    let times = TIME_TABLE.iter().filter_map(|row| row.histogram);
    times.chain(OTHERS)
}

fn short(name: &str) -> &str {
    name.strip_suffix("_seconds").unwrap_or(name)
}

/// The histogram that a user means by `given`, with or without its unit.
pub(super) fn named(given: &str) -> Result<&'static str, Error> {
    let is_meant =
        |name: &&str| text::is_keyword(given, name) || text::is_keyword(given, short(name));
    let unknown = || text::unknown("a histogram", given, &Vec::from_iter(all().map(short)));
    all().find(is_meant).ok_or_else(unknown)
}
