//! What the controller knows of a request. Every time here is in seconds.

use std::collections::BTreeMap;

use super::average::Average;

/// A request's limits, in the form that the controller steers by.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Terms {
    /// From arrival to the first chunk.
    pub(crate) first: Option<f64>,
    /// From one chunk to the next, on average.
    pub(crate) pace: Option<f64>,
    /// From arrival to the end.
    pub(crate) whole: Option<f64>,
}

/// How far an answer has come. Its times run from the request's arrival.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    pub(crate) chunks: u64,
    pub(crate) first: f64,
    pub(crate) last: f64,
    /// Its chunks cannot be seen as they are made, as when the answer is not streamed. It is taken
    /// to be running.
    pub(crate) is_opaque: bool,
}

/// Stands for those whose requests have one share of the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tenant(pub(crate) u64);

/// A request, as the controller reads it. The controller looks when it needs to, so a token costs
/// it nothing.
pub(crate) trait Watched {
    fn terms(&self) -> Terms;
    fn progress(&self) -> Progress;
    fn tenant(&self) -> Tenant;

    /// Whether its user has already waited for an earlier try.
    fn is_retry(&self) -> bool;

    /// The limit on its end, once it has ended. Its terms had to guess a limit that grows.
    fn final_whole(&self) -> Option<f64>;

    /// The tokens in its chunks as a share of what its terms had to guess, once it has ended.
    /// Speculation gives some streams fewer than others.
    fn final_chunk_size(&self) -> Option<f64>;
}

/// The strictest limits among the classes that have had a request in the last minute.
///
/// Classes share one server, so a lax class must not slow it down for a strict one, even in a
/// moment when the strict one has nothing open.
#[derive(Debug, Default)]
pub(super) struct Strictest {
    classes: BTreeMap<usize, Latest>,
    pub(super) first: Option<f64>,
    pub(super) pace: Option<f64>,
}

#[derive(Debug, Default)]
struct Latest {
    /// It differs between requests where it grows with the prompt.
    first: Average,
    pace: Option<f64>,
    first_at: f64,
    pace_at: f64,
}

impl Strictest {
    const MEMORY: f64 = 60.0;

    pub(super) fn see(&mut self, class: usize, terms: Terms, now: f64) {
        let latest = self.classes.entry(class).or_default();
        if let Some(first) = terms.first {
            latest.first.add(first);
            latest.first_at = now;
        }
        if terms.pace.is_some() {
            (latest.pace, latest.pace_at) = (terms.pace, now);
        }
        let least = |limit: fn(&Latest) -> (Option<f64>, f64)| {
            let limits = self.classes.values().map(limit);
            let recent = limits.filter_map(|(limit, at)| limit.filter(|_| now - at < Self::MEMORY));
            recent.reduce(f64::min)
        };
        self.first = least(|latest| (latest.first.mean(), latest.first_at));
        self.pace = least(|latest| (latest.pace, latest.pace_at));
    }
}
