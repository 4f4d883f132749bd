//! Counted buckets, for the page of `prometheus::install`.
//!
//! Through the facade, every gap is a sample that the exporter queues and later sorts into a bucket,
//! and every counter is a cache line that all cores write. Here each shard counts in cells of its
//! own, which are added up only when the page is rendered.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::instrument::{Family, HistogramFamily, Pairs};
use super::ladder::Ladder;
use crate::support::lock::lock;

static STORE: OnceLock<Store> = OnceLock::new();

/// Sends every counter and histogram that is registered from now on to the store.
pub(crate) fn enable() -> &'static Store {
    STORE.get_or_init(Store::default)
}

pub(super) fn store() -> Option<&'static Store> {
    STORE.get()
}

/// One writer's share of a series: a counter's value, or a histogram's buckets and then its sum.
pub(super) struct Cells(Arc<[AtomicU64]>);

impl Cells {
    #[inline]
    pub(super) fn add(&mut self, count: u64) {
        add(&self.0, 0, count);
    }

    #[inline]
    pub(super) fn record(&mut self, ladder: &Ladder, values: impl IntoIterator<Item = u64>) {
        let (cells, bucket) = (&*self.0, ladder.search());
        let mut sum = 0_u64;
        for value in values {
            add(cells, bucket(value), 1);
            sum = sum.wrapping_add(value);
        }
        add(cells, ladder.buckets(), sum);
    }
}

/// With one writer, a load and a store do the work of a locked add.
#[inline]
fn add(cells: &[AtomicU64], index: usize, count: u64) {
    if let Some(cell) = cells.get(index) {
        cell.store(cell.load(Relaxed).wrapping_add(count), Relaxed);
    }
}

/// Every monitor's counters and histograms, by name.
#[derive(Debug, Default)]
pub(crate) struct Store(Mutex<BTreeMap<String, Metric>>);

#[derive(Debug)]
struct Metric {
    help: &'static str,
    /// A histogram's buckets. Monitors that share a name share the first one's, so that they add up.
    ladder: Option<Arc<Ladder>>,
    /// By their labels, as the page has them.
    series: BTreeMap<String, Series>,
}

#[derive(Debug, Default)]
struct Series {
    writers: Vec<Arc<[AtomicU64]>>,
    /// What writers that have gone had counted.
    retired: Vec<u64>,
}

impl Store {
    pub(super) fn counter(&self, family: &Family, labels: &Pairs<'_>) -> Cells {
        self.register(family, None, labels).0
    }

    pub(super) fn histogram(
        &self,
        of: &HistogramFamily,
        labels: &Pairs<'_>,
    ) -> (Cells, Arc<Ladder>) {
        let (cells, ladder) = self.register(&of.family, Some(&of.ladder), labels);
        (cells, ladder.unwrap_or_else(|| Arc::clone(&of.ladder)))
    }

    fn register(
        &self,
        family: &Family,
        ladder: Option<&Arc<Ladder>>,
        labels: &Pairs<'_>,
    ) -> (Cells, Option<Arc<Ladder>>) {
        let (name, labels) = (family.name.replace('.', "_"), label_text(labels));
        let mut metrics = lock(&self.0);
        let metric = metrics.entry(name).or_insert_with(|| Metric {
            help: family.help,
            ladder: ladder.cloned(),
            series: BTreeMap::new(),
        });
        let width = metric
            .ladder
            .as_ref()
            .map_or(1, |ladder| ladder.buckets() + 1);
        let cells: Arc<[AtomicU64]> = (0..width).map(|_| AtomicU64::new(0)).collect();
        let series = metric.series.entry(labels).or_default();
        series.retire(width);
        series.writers.push(Arc::clone(&cells));
        (Cells(cells), metric.ladder.clone())
    }

    /// Appends every series in Prometheus's text format.
    pub(crate) fn render(&self, page: &mut String) -> fmt::Result {
        // Only the adding up is done under the lock, which a request with a new series waits for.
        let copy = |(name, metric): (&String, &Metric)| {
            let series = metric
                .series
                .iter()
                .map(|(labels, one)| (labels.clone(), one.totals()));
            (
                name.clone(),
                metric.help,
                metric.ladder.clone(),
                series.collect::<Vec<_>>(),
            )
        };
        let metrics: Vec<_> = lock(&self.0).iter().map(copy).collect();

        for (name, help, ladder, series) in metrics {
            let kind = if ladder.is_some() {
                "histogram"
            } else {
                "counter"
            };
            writeln!(page, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for (labels, totals) in series {
                let Some((&last, buckets)) = totals.split_last() else {
                    continue;
                };
                match &ladder {
                    Some(ladder) => write_histogram(page, &name, &labels, ladder, buckets, last)?,
                    None => writeln!(page, "{name}{{{labels}}} {last}")?,
                }
            }
            writeln!(page)?;
        }
        Ok(())
    }
}

impl Series {
    /// Folds in the cells that nobody writes any more, so that they do not pile up.
    fn retire(&mut self, width: usize) {
        self.retired.resize(width, 0);
        self.writers.retain_mut(|cells| match Arc::get_mut(cells) {
            Some(cells) => {
                add_cells(&mut self.retired, cells);
                false
            }
            None => true,
        });
    }

    fn totals(&self) -> Vec<u64> {
        let mut totals = self.retired.clone();
        self.writers
            .iter()
            .for_each(|cells| add_cells(&mut totals, cells));
        totals
    }
}

fn add_cells(totals: &mut [u64], cells: &[AtomicU64]) {
    for (total, cell) in totals.iter_mut().zip(cells) {
        *total = total.wrapping_add(cell.load(Relaxed));
    }
}

fn write_histogram(
    page: &mut String,
    name: &str,
    labels: &str,
    ladder: &Ladder,
    buckets: &[u64],
    sum: u64,
) -> fmt::Result {
    let mut below = 0;
    for (bound, count) in ladder.bounds().iter().zip(buckets) {
        below += count;
        writeln!(page, "{name}_bucket{{{labels},le=\"{bound}\"}} {below}")?;
    }
    let count: u64 = buckets.iter().sum();
    writeln!(page, "{name}_bucket{{{labels},le=\"+Inf\"}} {count}")?;
    writeln!(page, "{name}_sum{{{labels}}} {}", ladder.exported(sum))?;
    writeln!(page, "{name}_count{{{labels}}} {count}")
}

fn label_text(labels: &Pairs<'_>) -> String {
    let pair = |(name, value): &(&str, &str)| {
        let value = value
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n");
        format!("{}=\"{value}\"", name.replace('.', "_"))
    };
    labels.iter().map(pair).collect::<Vec<_>>().join(",")
}
