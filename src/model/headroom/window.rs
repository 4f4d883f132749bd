//! The latest requests, laid side by side in time.

use std::collections::BTreeMap;

use super::slowness::{requests_per_stream, set_slowness};
use super::staircase::Staircase;
use super::stream::Stream;
use crate::support::rank::nearest_rank;

const FEWEST_STREAMS: usize = 30;
/// Enough for a mean, and few enough to follow a change in the traffic.
const LATEST_STREAMS: usize = 1000;
/// A target has held by more than luck if it allowed this many more misses than there were.
const SPARE_MISSES: f32 = 3.0;

/// An answer from a cache is sent within this many seconds.
const LONGEST_REPLAY: f32 = 0.2;

pub(super) struct Window {
    /// Without those that have not met the server.
    pub(super) all: Vec<Stream>,
    /// The requests that there are for each of these.
    pub(super) requests_per_stream: f64,
    pub(super) has_quicker_model: bool,
    /// The time in which the other streams are known. Before it, some have been forgotten, and
    /// after it, some have not ended yet.
    pub(super) known: [f64; 2],
    /// The streams that began in that time, in order of arrival.
    pub(super) streams: Vec<Stream>,
    pub(super) open: Staircase,
    /// When requests arrived that got nothing, and how many.
    pub(super) unserved: Vec<(f64, f64)>,
}

impl Window {
    /// From the streams that ended last. It is `None` if too few began in the known time.
    pub(super) fn new(mut all: Vec<Stream>, unserved: Vec<(f64, f64)>) -> Option<Self> {
        if all.len() < FEWEST_STREAMS {
            return None;
        }
        set_slowness(&mut all);
        let requests_per_stream = requests_per_stream(&all)?;
        let is_generated = |it: &&Stream| it.is_quick_by_itself() && it.length > LONGEST_REPLAY;
        let has_quicker_model = 100 * all.iter().filter(is_generated).count() > all.len();
        all.retain(|it| !it.is_quick_by_itself());
        let long = quantile(all.iter().map(|it| it.length.into()), 0.99)?;
        // Not the very first, which may have hung for long between its last token and its end.
        let end = |share| quantile(all.iter().map(|it| it.span()[1]), share);
        let (from, to) = (end(0.01)?, end(1.0)? - long);
        let began_then = |stream: &Stream| (from..to).contains(&stream.span()[0]);
        let mut streams: Vec<_> = all.iter().copied().filter(began_then).collect();
        streams.sort_unstable_by(|one, other| one.arrival.total_cmp(&other.arrival));
        (streams.len() >= FEWEST_STREAMS).then(|| Self {
            open: Staircase::of_spans(all.iter().map(Stream::span)),
            known: [from, to],
            streams,
            all,
            unserved,
            requests_per_stream,
            has_quicker_model,
        })
    }

    /// Streams begun in a second.
    pub(super) fn rate(&self) -> f64 {
        self.streams.len() as f64 / (self.known[1] - self.known[0])
    }

    /// The most streams that were open at once.
    pub(super) fn peak(&self) -> f64 {
        self.quantile(|it| self.open.level(it.span()[0]), 1.0)
    }

    /// Whether most started late.
    pub(super) fn is_backlog(&self) -> bool {
        self.quantile(|it| it.spare_wait.into(), 0.5) < 0.0
    }

    /// Over the latest streams.
    pub(super) fn mean(&self, value: impl Fn(&Stream) -> f64) -> f64 {
        let latest = self.streams.iter().rev().take(LATEST_STREAMS);
        let count = latest.len() as f64;
        latest.map(value).sum::<f64>() / count
    }

    pub(super) fn quantile(&self, value: impl Fn(&Stream) -> f64, share: f64) -> f64 {
        quantile(self.streams.iter().map(value), share).unwrap_or_default()
    }

    /// Of a measure of the wait, among the requests that have one apart from their answer.
    pub(super) fn wait_quantile(&self, wait: impl Fn(&Stream) -> f64, share: f64) -> f64 {
        let streamed = self.streams.iter().filter(|it| it.wait > 0.0);
        quantile(streamed.map(wait), share).unwrap_or_default()
    }

    /// Whether the waits grow less than half as fast as the time for a token: likely, and
    /// possibly. A retrieval does not grow with it at all, and hidden reasoning grows just as fast.
    pub(super) fn waits_do_not_follow(&self, pace: impl Fn(&Stream) -> f64) -> [bool; 2] {
        let streamed = self.streams.iter().filter(|it| it.wait > 0.0);
        let points: Vec<_> = streamed.map(|it| [pace(it), it.wait.into()]).collect();
        let count = points.len() as f64;
        let means = [0, 1].map(|k| points.iter().map(|it| it[k]).sum::<f64>() / count);
        let product = |j: usize, k: usize| -> f64 {
            let deviations = |it: &[f64; 2]| (it[j] / means[j] - 1.0) * (it[k] / means[k] - 1.0);
            points.iter().map(deviations).sum()
        };
        let slope = product(0, 1) / product(0, 0);
        let standard_error = (product(1, 1) / product(0, 0) / count).sqrt();
        [slope + standard_error, slope - 2.0 * standard_error].map(|it| it < 0.5)
    }

    /// Whether every class has kept its target, even if all arrivals that got nothing were its own.
    pub(super) fn has_held(&self) -> bool {
        let mut spare = BTreeMap::<_, f32>::new();
        for stream in &self.streams {
            *spare.entry(stream.class).or_default() += stream.budget - f32::from(stream.is_late());
        }
        let unserved = self.unserved.iter().filter(|(at, _)| *at >= self.known[0]);
        let unserved: f32 = unserved.map(|&(_, count)| count as f32).sum();
        spare.values().all(|&it| it >= unserved)
            && spare.values().sum::<f32>() >= SPARE_MISSES + unserved
    }
}

pub(super) fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    let rank = nearest_rank(values.len(), share);
    (rank < values.len()).then(|| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_refusal_of_one_moment_counts_against_the_target() {
        let stream = |second| Stream {
            arrival: f64::from(second),
            wait: 0.1,
            length: 2.0,
            tokens: 100.0,
            prompt: 1.0,
            spare_wait: 0.9,
            spare_pace: 2.0,
            class: 0,
            budget: 0.01,
            slowness: 1.0,
        };
        let has_held = [1.0, 50.0].map(|refused| {
            let streams = (0..1000).map(stream).collect();
            Window::new(streams, vec![(500.0, refused)]).map(|it| it.has_held())
        });
        assert_eq!(has_held, [Some(true), Some(false)]);
    }
}
