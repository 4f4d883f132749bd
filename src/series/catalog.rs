//! The classes and label sets in use, each made once, and the bounds on making more.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rapidhash::fast::RandomState;

use super::counters::Counters;
use super::totals::Totals;
use super::values::{OTHER, UNKNOWN, Values};
use super::{LabelSet, Recent, histograms};
use crate::metric::label;
use crate::model::label::MAX_LABELS;
use crate::model::objective::{ObjectiveSet, TIME_TABLE};
use crate::support::error::{Error, Kind};
use crate::support::lock::lock;
use crate::{Class, Config};

/// How many stages with no budget keep a label of their own.
const MAX_UNLISTED_STAGES: usize = 32;
/// A class's counters are never forgotten, so reloads must not bring new names without end.
const MAX_CLASSES_EVER: usize = 1024;
const MAX_COUNTERS_EVER: usize = 1024;

/// One class as one config has it, and where it is counted.
pub(crate) struct ClassStore {
    /// Its number in the store, which it keeps through reloads.
    pub(crate) key: usize,
    pub(crate) name: Arc<str>,
    pub(crate) class: Class,
    pub(super) counters: Counters,
    /// The times that have percentiles.
    pub(super) sampled_times: ObjectiveSet,
    /// A bit for the place of each histogram that is exported.
    exported: u32,
    pub(super) totals: Arc<Mutex<Totals>>,
}

impl ClassStore {
    #[inline]
    pub(super) fn exports(&self, place: usize) -> bool {
        self.exported >> place.min(histograms::STAGES) & 1 != 0
    }

    /// The recent figures of the class, or of one value of a label that has windows.
    pub(crate) fn recent(&self, of: Option<(&str, &str)>, now: u64) -> Option<Recent> {
        lock(&self.totals).recent(of, self.class.slo(), now)
    }
}

/// What a request has been called, before any bound.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub(crate) model: Option<&'a str>,
    pub(crate) labels: &'a [(Arc<str>, Arc<str>)],
}

#[derive(Default)]
struct Dimension {
    name: String,
    is_on_histograms: bool,
    values: Values,
}

#[derive(Default)]
pub(super) struct Catalog {
    /// Every class that there has been, by its key, as the latest config that had it said.
    pub(super) classes: Vec<Arc<ClassStore>>,
    pub(super) sets: Vec<Arc<LabelSet>>,
    /// The stages' labels, in the order of their histograms.
    pub(super) stage_labels: Vec<String>,
    by_key: HashMap<Box<[u8]>, Arc<LabelSet>, RandomState>,
    /// The key of the set that was last looked for, kept for its memory.
    key: Vec<u8>,
    /// The model, and then the service's own labels.
    dimensions: Vec<Dimension>,
    stages: Values,
    /// How many sets requests have made, and may make with labels of the service's own.
    combinations: usize,
    max_combinations: usize,
}

impl Catalog {
    /// Takes on a config's classes and bounds, or changes nothing.
    pub(super) fn adopt(
        &mut self,
        config: &Config,
        has_log: bool,
        now: u64,
    ) -> Result<Vec<Arc<ClassStore>>, Error> {
        let (mut classes, mut adopted) = (self.classes.clone(), Vec::new());
        for (name, class) in config.with_implied() {
            let old = self.classes.iter().find(|known| *known.name == *name);
            let mut counters = old.map(|old| old.counters.clone()).unwrap_or_default();
            counters.place_all(config.prefix(), class, has_log);
            let key = old.map_or(classes.len(), |old| old.key);
            if key >= MAX_CLASSES_EVER || counters.names.len() > MAX_COUNTERS_EVER {
                return Err(Kind::TooManyReloadedNames.into());
            }
            let times = TIME_TABLE.iter();
            let sampled = times.filter(|row| !row.is_opt_in || class.uses(row.objective));
            let new_totals = || Arc::new(Mutex::new(Totals::new(config, now)));
            let store = Arc::new(ClassStore {
                key,
                name: name.into(),
                class: class.clone(),
                counters,
                sampled_times: sampled.map(|row| row.objective).collect(),
                exported: histograms::exported(config),
                totals: old.map_or_else(new_totals, |old| Arc::clone(&old.totals)),
            });
            classes.splice(key..classes.len().min(key + 1), [Arc::clone(&store)]);
            adopted.push(store);
        }
        self.classes = classes;
        self.set_bounds(config);

        let models = config.models().listed().iter().map(String::as_str);
        // On the smaller page these would be a fifth of all series, and most services name a model.
        let unknown = (!config.has_coarse_ladder()).then_some(UNKNOWN);
        for model in unknown.into_iter().chain(models) {
            let mut values = vec![UNKNOWN; self.dimensions.len()];
            values.splice(..1, [model]);
            for class in adopted.iter().filter(|it| config.defines(&it.name)) {
                self.intern(class.key, &values);
            }
        }
        for class in &adopted {
            lock(&class.totals).adopt(class, now);
        }
        Ok(adopted)
    }

    fn set_bounds(&mut self, config: &Config) {
        let model = config.models().clone().histograms();
        let labels = [(label::MODEL, &model)].into_iter().chain(config.labels());
        for (index, (name, label)) in labels.enumerate() {
            let dimension = super::at_or_added(&mut self.dimensions, index);
            (dimension.name, dimension.is_on_histograms) = (name.into(), label.has_histograms());
            let listed = label.listed().iter().map(String::as_str);
            dimension.values.set_bounds(listed, label.room());
        }
        let budgets = config.classes().flat_map(|(_, class)| class.stages());
        self.stages
            .set_bounds(budgets.map(|(name, _)| name), MAX_UNLISTED_STAGES);
        self.max_combinations = config.max_combinations();
    }

    pub(super) fn resolve(
        &mut self,
        class: usize,
        names: Names<'_>,
        was_served: bool,
    ) -> Arc<LabelSet> {
        let mut values = [UNKNOWN; 1 + MAX_LABELS];
        for (value, dimension) in values.iter_mut().zip(&mut self.dimensions) {
            let mut own = names.labels.iter();
            let given = match dimension.name == label::MODEL {
                true => names.model,
                false => own.find_map(|(name, it)| (**name == *dimension.name).then_some(&**it)),
            };
            *value = dimension.values.label(given, was_served);
        }
        let values = values.get_mut(..self.dimensions.len()).unwrap_or_default();
        if let Some(known) = self.find(class, values) {
            return known;
        }
        if self.combinations >= self.max_combinations {
            values.iter_mut().skip(1).for_each(|value| *value = OTHER);
        }
        self.combinations += usize::from(self.combinations < self.max_combinations);
        self.intern(class, values)
    }

    pub(super) fn values_of(&self, label: &str) -> Vec<String> {
        let dimension = self.dimensions.iter().filter(|it| it.name == label);
        let values = dimension.flat_map(|it| it.values.named());
        values.map(str::to_owned).collect()
    }

    /// The place of a stage's histogram.
    pub(super) fn stage(&mut self, name: &str) -> usize {
        let label = self.stages.label(Some(name), true);
        let known = self.stage_labels.iter().position(|known| known == label);
        let index = known.unwrap_or_else(|| {
            self.stage_labels.push(label.to_owned());
            self.stage_labels.len() - 1
        });
        histograms::STAGES + index
    }

    fn find(&mut self, class: usize, values: &[&str]) -> Option<Arc<LabelSet>> {
        // No text holds this byte, so two lists of values never make the same key.
        const END: u8 = 0xff;
        self.key.clear();
        self.key.extend((class as u16).to_le_bytes());
        for value in values {
            self.key.extend(value.as_bytes());
            self.key.push(END);
        }
        self.by_key.get(self.key.as_slice()).cloned()
    }

    /// The set with a value for each dimension, or with one for each that is on the histograms.
    fn intern(&mut self, class: usize, values: &[&str]) -> Arc<LabelSet> {
        if let Some(known) = self.find(class, values) {
            return known;
        }
        let (key, has_counters) = (self.key.clone(), values.len() == self.dimensions.len());
        let dimensions = self.dimensions.iter();
        let dimensions = dimensions.filter(|it| has_counters || it.is_on_histograms);
        let (mut pairs, mut fewer) = (Vec::new(), Vec::new());
        let name = self.classes.get(class).map(|it| it.name.to_string());
        pairs.push((label::CLASS.to_owned(), name.unwrap_or_default()));
        for (dimension, &value) in dimensions.zip(values) {
            pairs.push((dimension.name.clone(), value.to_owned()));
            fewer.extend(dimension.is_on_histograms.then_some(value));
        }
        let fewer = (fewer.len() < values.len()).then(|| self.intern(class, &fewer));
        let set = Arc::new(LabelSet {
            id: self.sets.len(),
            class,
            pairs,
            fewer,
            has_counters,
            cells: Mutex::default(),
            handles: Mutex::default(),
        });
        self.by_key.insert(key.into(), Arc::clone(&set));
        self.sets.push(Arc::clone(&set));
        set
    }
}
