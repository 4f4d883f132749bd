//! Counters and histograms, which go through the facade or straight to `prometheus::install`.

use std::sync::Arc;

use super::ladder::Ladder;
use super::{direct, facade};
use crate::metric;

/// A series' label names and values.
pub(super) type Pairs<'a> = [(&'static str, &'a str)];

/// A metric, before its labels.
#[derive(Debug)]
pub(super) struct Family {
    pub(super) name: String,
    pub(super) help: &'static str,
    #[cfg_attr(
        not(any(feature = "metrics-0_24", feature = "metrics-0_25")),
        expect(dead_code)
    )]
    pub(super) is_time: bool,
}

impl Family {
    /// One of the names in [`metric`].
    pub(super) fn new(prefix: &str, name: &str) -> Self {
        let described = metric::HELP.iter().find(|(known, _)| *known == name);
        Self {
            name: [prefix, name].join("_"),
            help: described.map_or("", |(_, help)| help),
            is_time: name.ends_with("_seconds"),
        }
    }
}

#[derive(Debug)]
pub(super) struct HistogramFamily {
    pub(super) family: Family,
    pub(super) ladder: Arc<Ladder>,
}

/// A counter. Like a [`Histogram`], it belongs to one shard and is written under that one's lock.
pub(super) enum Counter {
    Direct(direct::Cells),
    Facade(facade::Counter),
}

impl Counter {
    pub(super) fn register(family: &Family, labels: &Pairs<'_>) -> Self {
        match direct::store() {
            Some(store) => Self::Direct(store.counter(family, labels)),
            None => Self::Facade(facade::Counter::register(family, labels)),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, count: u64) {
        match self {
            _ if count == 0 => {}
            Self::Direct(cells) => cells.add(count),
            Self::Facade(counter) => counter.add(count),
        }
    }
}

pub(super) enum Histogram {
    Direct(direct::Cells, Arc<Ladder>),
    Facade(facade::Histogram, Arc<Ladder>),
}

impl Histogram {
    pub(super) fn register(of: &HistogramFamily, labels: &Pairs<'_>) -> Self {
        match direct::store() {
            Some(store) => {
                let (cells, ladder) = store.histogram(of, labels);
                Self::Direct(cells, ladder)
            }
            None => {
                let histogram = facade::Histogram::register(&of.family, labels);
                Self::Facade(histogram, Arc::clone(&of.ladder))
            }
        }
    }

    #[inline]
    pub(super) fn record(&mut self, values: impl IntoIterator<Item = u64>) {
        match self {
            Self::Direct(cells, ladder) => cells.record(ladder, values),
            Self::Facade(histogram, ladder) => {
                values
                    .into_iter()
                    .for_each(|value| histogram.record(ladder.exported(value)));
            }
        }
    }
}
