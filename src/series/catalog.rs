//! The label sets in use, each interned once, and the bounds on making more.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::counters::ClassCounters;
use super::feed::SinkSeries;
use super::histograms;
use super::values::{OTHER, Sighting, UNKNOWN, Values};
use crate::collect::borrowed;
use crate::metric::label;
use crate::support::error::{Error, Kind};
use crate::{Config, Label};

/// How many stages with no budget keep a label of their own.
const MAX_UNLISTED_STAGES: usize = 32;
/// A class's counters are never forgotten, so reloads must not bring new names without end.
const MAX_CLASSES_EVER: usize = 1024;
const MAX_COUNTERS_EVER: usize = 1024;

/// A label set's number in its store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SetId(u32);

impl SetId {
    #[inline]
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A class, a model and the values of the service's own labels.
pub(crate) struct LabelSet {
    pub(super) id: SetId,
    pub(super) class: usize,
    pairs: Vec<(String, String)>,
    /// The set that has only the labels that are on the histograms. It may be this one.
    pub(super) histograms: SetId,
    /// False for a set that is only another's `histograms`.
    pub(super) has_counters: bool,
    /// By sink.
    pub(super) sink_series: Mutex<Vec<SinkSeries>>,
}

impl LabelSet {
    pub(crate) fn value(&self, label: &str) -> Option<&str> {
        let mut pairs = self.pairs.iter();
        pairs.find_map(|(name, value)| (name == label).then_some(&**value))
    }

    pub(super) fn pairs(&self) -> Vec<(&str, &str)> {
        borrowed(&self.pairs)
    }
}

/// What a request has been called, before any bound.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub(crate) model: Option<&'a str>,
    pub(crate) labels: &'a [(Arc<str>, Arc<str>)],
}

struct Dimension {
    name: String,
    is_on_histograms: bool,
    values: Values,
}

#[derive(Default)]
pub(super) struct Catalog {
    /// Every class that a config has had, by its key.
    pub(super) classes: Vec<(String, ClassCounters)>,
    pub(super) sets: Vec<Arc<LabelSet>>,
    /// The stages' labels, in the order of their histograms.
    pub(super) stage_labels: Vec<String>,
    interned: HashMap<Vec<(String, String)>, SetId>,
    /// The model, and then the service's own labels.
    dimensions: Vec<Dimension>,
    stages: Values,
    /// How many sets requests have made with labels of the service's own, and may make.
    combinations: usize,
    max_combinations: usize,
}

impl Catalog {
    /// Takes on a config's bounds and gives each class's counters, or changes nothing.
    pub(super) fn adopt(
        &mut self,
        config: &Config,
        has_log: bool,
    ) -> Result<Vec<ClassCounters>, Error> {
        let mut classes = self.classes.clone();
        let mut adopted = Vec::new();
        let exported = histograms::exported(config);
        for (name, class) in config.classes() {
            let known = classes.iter().position(|(known, _)| known == name);
            let key = known.unwrap_or(classes.len());
            let (known_as, counters) = super::grown(&mut classes, key);
            name.clone_into(known_as);
            counters.place_all(config.prefix(), class, has_log);
            (counters.key, counters.histograms) = (key, exported);
            if key >= MAX_CLASSES_EVER || counters.names.len() > MAX_COUNTERS_EVER {
                return Err(Kind::TooManyReloadedNames.into());
            }
            adopted.push(counters.clone());
        }
        self.classes = classes;
        self.set_bounds(config);

        let models = config.models().listed().iter().map(String::as_str);
        // On the smaller page these would be a fifth of all series, and most services name a model.
        let unknown = (!config.has_coarse_ladder()).then_some(UNKNOWN);
        for model in unknown.into_iter().chain(models) {
            let mut values = vec![UNKNOWN; self.dimensions.len()];
            values.splice(..1, [model]);
            adopted
                .iter()
                .for_each(|class| _ = self.intern(class.key, &values));
        }
        Ok(adopted)
    }

    fn set_bounds(&mut self, config: &Config) {
        let model = config.models().clone().histograms();
        let labels = [(label::MODEL, &model)].into_iter().chain(config.labels());
        for (index, (name, label)) in labels.enumerate() {
            if index == self.dimensions.len() {
                self.dimensions.push(Dimension::new(name, label));
            }
            if let Some(dimension) = self.dimensions.get_mut(index) {
                let listed = label.listed().iter().map(String::as_str);
                dimension.values.set_bounds(listed, label.room());
            }
        }
        let budgets = config.classes().flat_map(|(_, class)| class.stages());
        self.stages
            .set_bounds(budgets.map(|(name, _)| name), MAX_UNLISTED_STAGES);
        self.max_combinations = config.max_combinations();
    }

    /// The set for a request, and whether the same names will always lead to it.
    pub(super) fn resolve(
        &mut self,
        class: usize,
        names: Names<'_>,
        seen: Sighting,
    ) -> (SetId, bool) {
        let mut is_final = true;
        let mut values = Vec::new();
        for (index, dimension) in self.dimensions.iter_mut().enumerate() {
            let given = names
                .labels
                .iter()
                .find(|(name, _)| **name == *dimension.name);
            let given = if index == 0 {
                names.model
            } else {
                given.map(|(_, value)| &**value)
            };
            let (value, is_own) = dimension.values.label(given, seen);
            is_final &= is_own;
            values.push(value);
        }
        if let Some(&known) = self.interned.get(&self.pairs(class, &values, false)) {
            return (known, is_final);
        }
        if values.len() > 1 && self.combinations >= self.max_combinations {
            values.iter_mut().skip(1).for_each(|value| *value = OTHER);
            return (self.intern(class, &values), false);
        }
        self.combinations += 1;
        (self.intern(class, &values), is_final)
    }

    /// The place of a stage's histogram, and whether the stage has it to itself.
    pub(super) fn stage(&mut self, name: &str) -> (usize, bool) {
        let (label, is_own) = self.stages.label(Some(name), Sighting::Served);
        let known = self.stage_labels.iter().position(|known| known == label);
        let index = known.unwrap_or_else(|| {
            self.stage_labels.push(label.to_owned());
            self.stage_labels.len() - 1
        });
        (histograms::STAGES + index, is_own)
    }

    fn pairs(&self, class: usize, values: &[&str], of_histograms: bool) -> Vec<(String, String)> {
        let class = self.classes.get(class);
        let class = class.map(|(name, _)| (label::CLASS.to_owned(), name.clone()));
        let kept = (self.dimensions.iter().zip(values))
            .filter(|(dimension, _)| dimension.is_on_histograms || !of_histograms)
            .map(|(dimension, &value)| (dimension.name.clone(), value.to_owned()));
        class.into_iter().chain(kept).collect()
    }

    fn intern(&mut self, class: usize, values: &[&str]) -> SetId {
        let (all, fewer) = (
            self.pairs(class, values, false),
            self.pairs(class, values, true),
        );
        let histograms = (fewer != all).then(|| self.insert(class, fewer, None, false));
        self.insert(class, all, histograms, true)
    }

    fn insert(
        &mut self,
        class: usize,
        pairs: Vec<(String, String)>,
        histograms: Option<SetId>,
        has_counters: bool,
    ) -> SetId {
        *self.interned.entry(pairs).or_insert_with_key(|pairs| {
            let id = SetId(self.sets.len() as u32);
            self.sets.push(Arc::new(LabelSet {
                id,
                class,
                pairs: pairs.clone(),
                histograms: histograms.unwrap_or(id),
                has_counters,
                sink_series: Mutex::default(),
            }));
            id
        })
    }
}

impl Dimension {
    fn new(name: &str, label: &Label) -> Self {
        Self {
            name: name.to_owned(),
            is_on_histograms: label.has_histograms(),
            values: Values::default(),
        }
    }
}
