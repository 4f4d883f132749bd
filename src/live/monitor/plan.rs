//! A config, with what requests need of it worked out once.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::totals::ClassTotals;
use super::window::Window;
use super::{Shared, Warning};
use crate::model::config::ClassId;
use crate::model::objective::{ObjectiveSet, TIME_TABLE};
use crate::series::{ClassCounters, Store, grown};
use crate::support::lock::lock;
use crate::{Config, Error, Objective};

/// One config's plan. A request keeps the one that it began with.
pub(crate) struct Plan {
    /// How many reloads came before it.
    pub(super) generation: u64,
    pub(crate) config: Arc<Config>,
    classes: Vec<ClassPlan>,
    label_names: Vec<Arc<str>>,
}

#[derive(Clone)]
pub(crate) struct ClassPlan {
    pub(crate) name: Arc<str>,
    pub(crate) counters: ClassCounters,
    /// The pace of its reader, if it has `reader_wait` worked out.
    pub(crate) reading_pace: Option<Duration>,
    /// Whether it has a limit that takes every gap to judge.
    pub(crate) needs_gaps: bool,
    /// The times that have percentiles.
    pub(super) shown: ObjectiveSet,
    /// The microseconds in which counts may be taken for one moment's: a slice of its shortest window.
    pub(super) moment: u64,
    pub(super) totals: Arc<Mutex<ClassTotals>>,
}

/// The plan in force, and the totals of every class that there has been, by its key in the store.
pub(super) struct Plans {
    pub(super) current: Arc<Plan>,
    pub(super) totals: Vec<Option<Arc<Mutex<ClassTotals>>>>,
}

impl Plans {
    pub(super) fn new(config: Arc<Config>, store: &Store) -> Result<Self, Error> {
        let mut totals = Vec::new();
        let current = Arc::new(Plan::new(0, config, store, &mut totals, 0)?);
        Ok(Self { current, totals })
    }

    /// Puts `config` in force at the monitor's age `now`, or changes nothing.
    pub(super) fn replace(&mut self, config: Config, store: &Store, now: u64) -> Result<(), Error> {
        config.check()?;
        self.current.config.check_reload(&config)?;
        let generation = self.current.generation + 1;
        let plan = Plan::new(generation, Arc::new(config), store, &mut self.totals, now)?;
        self.current = Arc::new(plan);
        Ok(())
    }
}

impl Plan {
    fn new(
        generation: u64,
        config: Arc<Config>,
        store: &Store,
        all_totals: &mut Vec<Option<Arc<Mutex<ClassTotals>>>>,
        now: u64,
    ) -> Result<Self, Error> {
        let mut classes = Vec::new();
        for ((name, class), counters) in config.classes().zip(store.adopt(&config)?) {
            let new = || Arc::new(Mutex::new(ClassTotals::new(name, class, &config, now)));
            let totals = Arc::clone(grown(all_totals, counters.key).get_or_insert_with(new));
            lock(&totals).adopt(class, &counters.tiers, now);
            let shown = TIME_TABLE
                .iter()
                .filter(|row| !row.is_opt_in || class.uses(row.objective));
            let slices = class.tiers().map(|(_, slo)| Window::shortest_slice(slo));
            classes.push(ClassPlan {
                name: name.into(),
                reading_pace: class
                    .uses(Objective::ReaderWait)
                    .then(|| class.slo().reading_pace()),
                needs_gaps: class.uses(Objective::P99Gap) || class.uses(Objective::ReaderWait),
                shown: shown.map(|row| row.objective).collect(),
                moment: slices.min().unwrap_or(1),
                counters,
                totals,
            });
        }
        Ok(Self {
            generation,
            label_names: config.labels().map(|(name, _)| name.into()).collect(),
            config,
            classes,
        })
    }

    /// A copy for one shard, with names of its own, so that cores share no reference count.
    pub(super) fn local_copy(&self) -> Self {
        let class = |class: &ClassPlan| ClassPlan {
            name: (*class.name).into(),
            ..class.clone()
        };
        Self {
            generation: self.generation,
            config: Arc::clone(&self.config),
            classes: self.classes.iter().map(class).collect(),
            label_names: self
                .label_names
                .iter()
                .map(|name| (**name).into())
                .collect(),
        }
    }

    #[inline]
    pub(crate) fn class(&self, id: ClassId) -> Option<&ClassPlan> {
        self.classes.get(id.index())
    }

    /// The class of this name, with a warning if there is none.
    pub(crate) fn class_id(&self, name: &str, shared: &Shared) -> Option<ClassId> {
        self.config.id_of(name).or_else(|| {
            shared.warn(Warning::UnknownClass, name);
            None
        })
    }

    #[inline]
    pub(crate) fn label_name(&self, name: &str) -> Option<&Arc<str>> {
        self.label_names.iter().find(|known| ***known == *name)
    }
}
