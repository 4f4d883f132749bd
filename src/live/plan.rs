//! What a request is judged by and counted in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::demand::Demand;
use super::listeners::Listeners;
use super::progress::Watches;
use crate::model::class::MAX_TIERS;
use crate::model::config::ClassId;
use crate::model::objective::ObjectiveSet;
use crate::push;
use crate::series::{ClassStore, Entry, LabelSet, Names, Store};
use crate::support::clock::Tick;
use crate::support::error::Kind;
use crate::support::text;
use crate::support::users_code::contained;
use crate::{Clock, Config, Error, Grade, Objective, Outcome, Settled};

/// What stays the same for a monitor's whole life.
pub(super) struct Shared {
    pub(super) clock: Clock,
    pub(super) born: Tick,
    pub(super) store: Arc<Store>,
    pub(super) listeners: Listeners,
    pub(super) watches: Watches,
    pub(super) demand: Demand,
    pub(super) replica: Option<Arc<str>>,
    pub(super) times_consumers: bool,
    pub(super) warned: [AtomicBool; 5],
}

/// A mistake in the use of a monitor, which it warns of once.
#[derive(Debug, Clone, Copy)]
pub(super) enum Warning {
    UnknownClass,
    UnknownLabel,
    LateClass,
    Unjudged,
    NoRecorder,
}

/// One config of a monitor. A reload makes a new plan, and a request keeps the one that it began with.
pub(super) struct Plan {
    /// A copy of the shared one, which spares each token a pointer to follow.
    pub(super) clock: Clock,
    pub(super) shared: Arc<Shared>,
    pub(super) config: Arc<Config>,
    default_class: Arc<ClassStore>,
    classes: Vec<Arc<ClassStore>>,
    label_names: Vec<Arc<str>>,
}

/// The misses that were counted while a request was open, and where.
#[derive(Default)]
pub(super) struct EarlyMisses {
    pub(super) by_tier: [ObjectiveSet; MAX_TIERS],
    pub(super) set: Option<Arc<LabelSet>>,
    /// The key under which the log has noted them.
    #[cfg(feature = "log")]
    pub(super) log_key: Option<u64>,
}

impl Shared {
    /// The monitor's age at `tick`, in microseconds: the time axis of its windows.
    pub(super) fn age(&self, tick: Tick) -> u64 {
        self.clock.scale().micros(self.born, tick)
    }

    pub(super) fn age_now(&self) -> u64 {
        self.age(self.clock.now())
    }

    /// Says whether the warning was still due.
    pub(super) fn silence(&self, warning: Warning) -> bool {
        let warned = &self.warned[warning as usize];
        !warned.load(Ordering::Relaxed) && !warned.swap(true, Ordering::Relaxed)
    }
}

impl Plan {
    /// `now` is the monitor's age.
    pub(super) fn new(config: Config, shared: Arc<Shared>, now: u64) -> Result<Self, Error> {
        let classes = shared.store.adopt(&config, now)?;
        let default_class = classes.first().ok_or(Kind::NoClass)?;
        Ok(Self {
            clock: shared.clock.clone(),
            shared,
            label_names: config.labels().map(|(name, _)| name.into()).collect(),
            config: Arc::new(config),
            default_class: Arc::clone(default_class),
            classes,
        })
    }

    #[inline]
    pub(super) fn class(&self, id: ClassId) -> &ClassStore {
        self.classes.get(id.index()).unwrap_or(&self.default_class)
    }

    /// The class of this name, with a warning if there is none.
    pub(super) fn class_id(&self, name: &str) -> Option<ClassId> {
        let id = self.config.id_of(name);
        id.or_else(|| self.warn(Warning::UnknownClass, name))
    }

    /// Whether a class can have been meant for a call that generates nothing: it is not the default
    /// one, and has no limit that needs output.
    pub(super) fn suits_no_output(&self, id: ClassId) -> bool {
        let mut limits = self.class(id).class.slo().limits();
        id != ClassId::default() && limits.all(|(objective, _)| objective == Objective::E2e)
    }

    /// The label of this name, with a warning if there is none.
    pub(super) fn label_name(&self, name: &str) -> Option<&Arc<str>> {
        let known = self.label_names.iter().find(|known| ***known == *name);
        known.or_else(|| self.warn(Warning::UnknownLabel, name))
    }

    /// Counts a request that ended `at`, apart from its `early` misses, and sends it to the log.
    pub(super) fn count(
        &self,
        class: &ClassStore,
        settled: &Settled,
        at: Tick,
        early: EarlyMisses,
        gaps: &[u32],
    ) {
        let (record, store) = (settled.record(), &self.shared.store);
        let now = self.shared.age(at);
        self.shared.watches.note_end(record, now);
        self.shared.demand.note_end(settled, class.class.slo(), now);
        let (mut entries, mut tiers) = ([Entry::default(); MAX_TIERS], 0);
        let tiers_so_far = class.class.tiers().zip(early.by_tier);
        for (entry, ((_, slo), counted)) in entries.iter_mut().zip(tiers_so_far) {
            let verdict = match tiers {
                0 => *settled.verdict(),
                _ => slo.judge(record),
            };
            *entry = Entry::new(tiers, verdict.grade(), verdict.failed_set(), counted);
            if entry.grade == Some(Grade::Good) {
                entry.good_tokens = record.output_tokens.unwrap_or(0);
            }
            if verdict.grade() == Grade::Unjudged {
                self.warn::<()>(Warning::Unjudged, &class.name);
            }
            tiers += 1;
        }
        let names = Names {
            model: record.model.as_deref(),
            labels: &record.labels,
        };
        let was_served = record.outcome == Outcome::Completed || record.chunks > Some(0);
        let set = early
            .set
            .unwrap_or_else(|| store.set_of(class, names, was_served));
        #[cfg(feature = "log")]
        if let Some(log) = &self.shared.listeners.log {
            contained(|| log.send(set.id, settled, early.log_key));
        }
        let entries = entries.get(..tiers).unwrap_or_default();
        let count = store.count_end(class, set, now, entries, settled, gaps);
        if !store.push(count) && !push::is_pulled() {
            self.warn::<()>(Warning::NoRecorder, "");
        }
    }

    /// Gives `None`, for the caller that found nothing.
    #[cold]
    pub(super) fn warn<T>(&self, warning: Warning, name: &str) -> Option<T> {
        if !self.shared.silence(warning) {
            return None;
        }
        let name = text::bounded(name);
        contained(|| match warning {
            Warning::UnknownClass => tracing::warn!(
                target: "goodput",
                class = name,
                default_class = self.config.default_class(),
                "unknown class; this and any other unknown class is judged as the default one",
            ),
            Warning::UnknownLabel => tracing::warn!(
                target: "goodput",
                label = name,
                "unknown label; this and any other that the config does not declare is ignored",
            ),
            Warning::LateClass => tracing::warn!(
                target: "goodput",
                class = name,
                "a request keeps its class once it has output or has missed; give it its class \
                 from the start",
            ),
            Warning::NoRecorder => tracing::warn!(
                target: "goodput",
                "nothing takes this monitor's metrics; install a recorder of `metrics` 0.24 or 0.25, \
                 or turn on the feature `metrics-0_23` for one of 0.23. If that is meant, build \
                 the monitor `without_facade`",
            ),
            Warning::Unjudged => tracing::warn!(
                target: "goodput",
                class = name,
                "a request is unjudged, because it lacks a time or a token count that a limit \
                 needs; have the server report its usage",
            ),
        });
        None
    }
}
