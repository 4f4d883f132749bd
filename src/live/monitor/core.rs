//! What a monitor's clones, its thread and its collectors share, and the work that no request does.

use std::sync::{Arc, Mutex};

use crate::collect::Metrics;
use crate::live::plan::{Plan, Shared};
use crate::live::request::OpenRequests;
use crate::model::snapshot::Snapshot;
use crate::series::Load;
use crate::support::lock::lock;
use crate::{Config, Error, Progress};

pub(crate) struct Core {
    pub(super) shared: Arc<Shared>,
    pub(super) open: Arc<OpenRequests>,
    /// The one in force.
    plan: Mutex<Arc<Plan>>,
}

impl Core {
    pub(super) fn new(config: Config, shared: Shared) -> Result<Self, Error> {
        let shared = Arc::new(shared);
        let plan = Plan::new(config, Arc::clone(&shared), 0)?;
        Ok(Self {
            plan: Mutex::new(Arc::new(plan)),
            open: Arc::default(),
            shared,
        })
    }

    #[inline]
    pub(super) fn plan(&self) -> Arc<Plan> {
        Arc::clone(&lock(&self.plan))
    }

    /// Puts `config` in force, or changes nothing.
    pub(super) fn reload(&self, config: Config) -> Result<(), Error> {
        config.check()?;
        let now = self.shared.age_now();
        let mut plan = lock(&self.plan);
        plan.config.check_reload(&config)?;
        let has_same_limits = plan.config.classes().eq(config.classes());
        *plan = Arc::new(Plan::new(config, Arc::clone(&self.shared), now)?);
        // A request must not wait for the plan while an estimate is being made.
        drop(plan);
        if !has_same_limits {
            self.shared.demand.forget_capacity();
        }
        Ok(())
    }

    /// Counts the misses that have become certain, and if it `pushes` gives the sinks the gauges.
    /// Says whether any request is open.
    pub(super) fn upkeep(&self, pushes: bool) -> bool {
        let (store, loads) = (&self.shared.store, self.sweep());
        if pushes {
            store.push_the_rest(|| store.pushed_gauges(&self.levels(&loads)).gauges);
        }
        loads.iter().any(|load| load.in_flight > 0)
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let mut snapshot = self.levels(&self.sweep());
        self.shared.store.complete(&mut snapshot);
        snapshot
    }

    pub(super) fn gauges(&self) -> Metrics {
        self.shared.store.gauges(&self.levels(&self.sweep()))
    }

    pub(crate) fn collect(&self) -> Metrics {
        // First, since it counts the misses of open requests.
        let gauges = self.gauges().gauges;
        Metrics {
            gauges,
            ..self.shared.store.collect()
        }
    }

    fn sweep(&self) -> Vec<Load> {
        let store = &self.shared.store;
        #[cfg(feature = "log")]
        if let Some(log) = &self.shared.listeners.log {
            for (set, records) in log.take_dropped() {
                store.count_dropped_records(set, records, self.shared.age_now());
            }
        }
        let mut looks = self.shared.watches.begin_look();
        let loads = self.open.sweep(&self.shared, &mut looks);
        self.shared.watches.end_look(looks, self.shared.age_now());
        let open = loads.iter().map(|load| load.in_flight).sum();
        self.shared.demand.look(open, self.shared.age_now());
        store.refresh_recents(self.shared.age_now());
        loads
    }

    fn levels(&self, loads: &[Load]) -> Snapshot {
        let (plan, now) = (self.plan(), self.shared.age_now());
        let Shared { store, watches, .. } = &*self.shared;
        let mut snapshot = store.levels(&plan.config, loads, now);
        snapshot.replica = self.shared.replica.as_deref().map(str::to_owned);
        snapshot.progress = Some(watches.of_monitor());
        // What a replica could take before it broke says nothing now.
        if matches!(snapshot.progress, Some(Progress::Idle | Progress::Flowing)) {
            [snapshot.demand_ratio, snapshot.cautious_demand_ratio] = self.shared.demand.ratios();
        }
        for (label, _) in plan.config.labels().filter(|(_, it)| it.has_windows()) {
            let of_value = |value: String| Some((watches.of_value(label, &value)?, value));
            let values = store.values_of(label).into_iter().filter_map(of_value);
            let values = values.map(|(progress, value)| (value, progress));
            snapshot.progress_by.insert(label.into(), values.collect());
        }
        snapshot
    }
}
