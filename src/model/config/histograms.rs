//! Which histograms a monitor exports.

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
    /// The names as the user gave them. `None` keeps the usual ones.
    pub(super) keep: Option<Vec<String>>,
    pub(super) is_coarse: bool,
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
