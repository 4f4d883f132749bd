use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::catalog::{Catalog, LabelSet, SetId};
use super::counters::ClassCounters;
use super::extra::Extra;
use super::feed::Feed;
use super::gauges::GaugeFamilies;
use super::gen_ai::GenAi;
use super::histograms::Histograms;
use super::sink::Sink;
use super::writer::Counts;
use crate::collect::{self, Metrics};
use crate::support::lock::lock;
use crate::{Config, Error};

/// A monitor's series. Its locks are taken in this order: a writer's counts, and then the catalog
/// or a label set's series.
pub(crate) struct Store {
    pub(super) prefix: String,
    has_log: bool,
    pub(super) histograms: Histograms,
    pub(super) gauges: GaugeFamilies,
    pub(super) catalog: Mutex<Catalog>,
    /// How many configs the catalog has taken on.
    generation: AtomicU64,
    pub(super) writers: Mutex<Vec<Arc<Mutex<Counts>>>>,
    pub(super) extras: Mutex<Vec<Arc<Extra>>>,
    pub(super) sinks: Vec<Box<dyn Sink>>,
}

impl Store {
    /// A store with the names and buckets of `config`, which it has yet to [adopt](Self::adopt).
    pub(crate) fn new(
        config: &Config,
        gen_ai: Option<GenAi>,
        has_log: bool,
        sinks: Vec<Box<dyn Sink>>,
    ) -> Self {
        Self {
            prefix: config.prefix().to_owned(),
            has_log,
            histograms: Histograms::new(config, gen_ai),
            gauges: GaugeFamilies::new(config.prefix()),
            catalog: Mutex::default(),
            generation: AtomicU64::new(0),
            writers: Mutex::default(),
            extras: Mutex::default(),
            sinks,
        }
    }

    /// Takes on a config's classes and bounds, or changes nothing. Gives each class's counters.
    pub(crate) fn adopt(&self, config: &Config) -> Result<Vec<ClassCounters>, Error> {
        let classes = lock(&self.catalog).adopt(config, self.has_log)?;
        self.generation.fetch_add(1, Ordering::Release);
        Ok(classes)
    }

    #[inline]
    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub(crate) fn has_sinks(&self) -> bool {
        !self.sinks.is_empty()
    }

    pub(crate) fn is_counted_by_a_sink(&self) -> bool {
        self.sinks.iter().any(|sink| sink.takes_counts())
    }

    pub(crate) fn buckets(&self) -> impl Iterator<Item = (&str, &[f64])> {
        self.histograms.buckets()
    }

    pub(crate) fn set(&self, id: SetId) -> Option<Arc<LabelSet>> {
        lock(&self.catalog).sets.get(id.index()).cloned()
    }

    pub(super) fn counters_of(&self, id: SetId) -> Option<ClassCounters> {
        let catalog = lock(&self.catalog);
        let (_, counters) = catalog.classes.get(catalog.sets.get(id.index())?.class)?;
        Some(counters.clone())
    }

    /// A label set on each sink that takes counts.
    #[inline]
    pub(super) fn feeds<'a>(
        &'a self,
        set: &'a LabelSet,
        counters: &'a ClassCounters,
    ) -> impl Iterator<Item = Feed<'a>> {
        let sinks = self.sinks.iter().map(Box::as_ref).enumerate();
        let feed = move |(sink_index, sink)| Feed {
            store: self,
            sink,
            sink_index,
            set,
            counters,
        };
        sinks.map(feed).filter(|feed| feed.sink.takes_counts())
    }

    /// The counters and histograms, added up over the writers.
    pub(crate) fn collect(&self) -> Metrics {
        let sets = lock(&self.catalog).sets.clone();
        let writers = lock(&self.writers).clone();
        let totals: Vec<_> = sets
            .iter()
            .map(|set| Totals::of(set.id, &writers))
            .collect();
        // Read last, so that it names every counter and stage that has a count.
        let catalog = lock(&self.catalog);
        let (classes, stages) = (catalog.classes.clone(), catalog.stage_labels.clone());
        drop(catalog);

        let mut metrics = Metrics::default();
        // OpenTelemetry's have no `class`, so several sets add to one series.
        let mut histograms = BTreeMap::<_, Vec<u64>>::new();
        for (set, totals) in sets.iter().zip(&totals) {
            let pairs = set.pairs();
            let class = classes.get(set.class).filter(|_| set.has_counters);
            let names = class
                .into_iter()
                .flat_map(|(_, counters)| counters.names.iter());
            let counts = totals.counters.iter().copied().chain(std::iter::repeat(0));
            for (name, count) in names
                .zip(counts)
                .filter(|(name, n)| name.is_standing || *n > 0)
            {
                collect::push(
                    &mut metrics.counters,
                    name.family.title(),
                    &name.labels(&pairs),
                    count,
                );
            }
            for (place, cells) in totals
                .histograms
                .iter()
                .enumerate()
                .filter(|(_, cells)| !cells.is_empty())
            {
                let labels = self.histograms.labels(place, &pairs, &stages);
                add_cells(histograms.entry((place, labels)).or_default(), cells);
            }
        }
        for ((place, labels), cells) in histograms {
            self.push_histogram(&mut metrics, place, &labels, &cells);
        }
        self.collect_extra_counters(&mut metrics);
        metrics
    }

    fn push_histogram(
        &self,
        metrics: &mut Metrics,
        place: usize,
        labels: &[(&str, &str)],
        cells: &[u64],
    ) {
        let Some(of) = self.histograms.family(place) else {
            return;
        };
        let (value, help) = (of.ladder.histogram(cells), of.family.help);
        let name = of.family.name.replace('.', "_");
        let names = Vec::from_iter(labels.iter().map(|(name, _)| name.replace('.', "_")));
        let labels = Vec::from_iter(
            names
                .iter()
                .zip(labels)
                .map(|(name, pair)| (&**name, pair.1)),
        );
        // OpenTelemetry's own exporters add the unit, and public dashboards ask for that name.
        if Histograms::is_gen_ai(place) {
            let name = format!("{name}_seconds");
            collect::push(
                &mut metrics.histograms,
                (&name, help),
                &labels,
                value.clone(),
            );
        }
        collect::push(&mut metrics.histograms, (&name, help), &labels, value);
    }
}

/// One label set's counts.
#[derive(Default)]
struct Totals {
    counters: Vec<u64>,
    histograms: Vec<Vec<u64>>,
}

impl Totals {
    /// Takes each writer's lock for this one set, so that no request waits for a whole page.
    fn of(set: SetId, writers: &[Arc<Mutex<Counts>>]) -> Self {
        let mut totals = Self::default();
        for writer in writers {
            let counts = lock(writer);
            let Some(cells) = counts.cells.get(set.index()) else {
                continue;
            };
            add_cells(&mut totals.counters, &cells.counters);
            for (place, histogram) in cells.histograms.iter().enumerate() {
                add_cells(super::grown(&mut totals.histograms, place), histogram);
            }
        }
        totals
    }
}

fn add_cells(totals: &mut Vec<u64>, cells: &[u64]) {
    totals.resize(totals.len().max(cells.len()), 0);
    for (total, cell) in totals.iter_mut().zip(cells) {
        *total = total.saturating_add(*cell);
    }
}
