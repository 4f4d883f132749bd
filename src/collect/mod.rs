//! A monitor's metrics as plain data, from [`Monitor::collect`](crate::Monitor::collect).
//!
//! It needs no feature and no recorder. The value prints as a Prometheus page, serialises, and
//! merges with those of other replicas.
//!
//! ```
//! use goodput::{Monitor, Outcome, Preset, Slo};
//!
//! let monitor = Monitor::builder(Slo::preset(Preset::Chat).build()?).without_facade().build()?;
//! monitor.start().finish(Outcome::Rejected);
//!
//! let mut fleet = monitor.collect();
//! fleet.merge(&monitor.collect());
//! let line = r#"llm_requests_total{class="default",model="unknown",outcome="rejected"} 2"#;
//! assert!(fleet.to_string().contains(line));
//! # Ok::<(), goodput::Error>(())
//! ```

mod format;
mod merge;
mod page;

use std::collections::BTreeMap;
use std::time::SystemTime;

pub use format::Format;
pub(crate) use merge::Combine;
use serde::{Deserialize, Serialize};

/// The `Content-Type` of the page that [`Metrics`] prints as.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Every counter, gauge and histogram of a monitor. It prints in Prometheus's text format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The counters, by their full names.
    pub counters: BTreeMap<String, Family<u64>>,
    /// The gauges. A value that is unknown is `None`, and NaN on the page.
    pub gauges: BTreeMap<String, Family<Option<f64>>>,
    /// The histograms that have a sample.
    pub histograms: BTreeMap<String, Family<Histogram>>,
}

/// One metric and all of its series.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Family<V> {
    /// What it measures, in a sentence.
    pub help: String,
    /// Its series, each with different labels.
    pub series: Vec<Series<V>>,
}

/// One series of a metric.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Series<V> {
    /// Each label's name and value.
    pub labels: Vec<(String, String)>,
    /// The count, level or histogram.
    pub value: V,
    /// On a counter of tier `main`'s misses or failed objectives: the latest miss that had a trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exemplar: Option<Exemplar>,
}

/// One request that a counter has counted, by which a dashboard links to a trace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exemplar {
    /// The W3C id of its trace.
    pub trace_id: String,
    /// When it was counted.
    pub at: SystemTime,
}

impl<V> Series<V> {
    /// The value of the label of this name.
    pub fn label(&self, name: &str) -> Option<&str> {
        let mut labels = self.labels.iter();
        labels.find_map(|(label, value)| (label == name).then_some(value.as_str()))
    }
}

/// The samples of one series, in seconds or in tokens.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Histogram {
    /// Each finite edge, in ascending order, and how many samples are at or below it.
    pub buckets: Vec<(f64, u64)>,
    /// How many samples there are.
    pub count: u64,
    /// Their sum.
    pub sum: f64,
}

impl Histogram {
    /// The value below which this share of the samples lies, such as 0.99.
    ///
    /// It is interpolated in its bucket, as Prometheus does it. Beyond the last edge it is that edge.
    /// It is `None` if there are no samples or no edges, or if the share is not from 0 to 1.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let rank = share * self.count as f64;
        let (last_edge, _) = self.buckets.last()?;
        let starts = [(0.0, 0)].into_iter().chain(self.buckets.iter().copied());
        let mut buckets = starts.zip(&self.buckets);
        let found = buckets.find(|&((_, below), &(_, upto))| upto > below && upto as f64 >= rank);
        let value = found.map_or(*last_edge, |((start, below), &(end, upto))| {
            start + (end - start) * (rank - below as f64) / (upto - below) as f64
        });
        (self.count > 0 && (0.0..=1.0).contains(&share)).then_some(value)
    }
}

/// Adds a series, whose labels must be new to its metric.
pub(crate) fn push<'a, V>(
    families: &'a mut BTreeMap<String, Family<V>>,
    (name, help): (&str, &str),
    labels: &[(&str, &str)],
    value: V,
) -> Option<&'a mut Series<V>> {
    let labels = owned(labels);
    let family = families.entry(name.to_owned()).or_insert_with(|| Family {
        help: help.to_owned(),
        series: Vec::new(),
    });
    family.series.push(Series {
        labels,
        value,
        exemplar: None,
    });
    family.series.last_mut()
}

pub(crate) fn owned(labels: &[(&str, &str)]) -> Vec<(String, String)> {
    let pair = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
    labels.iter().map(pair).collect()
}

pub(crate) fn borrowed(labels: &[(String, String)]) -> Vec<(&str, &str)> {
    let pairs = labels.iter();
    pairs.map(|(name, value)| (&**name, &**value)).collect()
}
