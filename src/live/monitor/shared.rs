//! What all of a monitor's shards and requests share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::listeners::Listeners;
use super::plan::{Plan, Plans};
use crate::series::Store;
use crate::support::clock::Tick;
use crate::support::lock::lock;
use crate::support::text;
use crate::{Clock, Config, Error, Settled, export};

pub(crate) struct Shared {
    pub(crate) clock: Clock,
    pub(crate) times_consumers: bool,
    pub(crate) store: Arc<Store>,
    pub(super) listeners: Listeners,
    pub(super) first_config: Arc<Config>,
    pub(super) plans: Mutex<Plans>,
    /// That of the plan in force, so that a shard can tell without the lock.
    generation: AtomicU64,
    born: Tick,
    warned: [AtomicBool; 3],
}

/// A mistake in the use of a monitor, which it warns of once.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Warning {
    UnknownClass,
    UnknownLabel,
    NoCount,
}

impl Shared {
    pub(super) fn new(
        config: Config,
        clock: Clock,
        store: Arc<Store>,
        listeners: Listeners,
        times_consumers: bool,
    ) -> Result<Self, Error> {
        let first_config = Arc::new(config);
        Ok(Self {
            plans: Mutex::new(Plans::new(Arc::clone(&first_config), &store)?),
            generation: AtomicU64::new(0),
            born: clock.now(),
            warned: Default::default(),
            clock,
            times_consumers,
            store,
            listeners,
            first_config,
        })
    }

    /// The monitor's age at `tick`, in microseconds: the time axis of its windows.
    #[inline]
    pub(super) fn age(&self, tick: Tick) -> u64 {
        self.clock.scale().micros(self.born, tick)
    }

    pub(super) fn age_now(&self) -> u64 {
        self.age(self.clock.now())
    }

    pub(super) fn plan(&self) -> Arc<Plan> {
        Arc::clone(&lock(&self.plans).current)
    }

    #[inline]
    pub(super) fn is_in_force(&self, plan: &Plan) -> bool {
        plan.generation >= self.generation.load(Ordering::Acquire)
    }

    pub(super) fn reload(&self, config: Config) -> Result<(), Error> {
        let mut plans = lock(&self.plans);
        plans.replace(config, &self.store, self.age_now())?;
        self.generation
            .store(plans.current.generation, Ordering::Release);
        Ok(())
    }

    #[cold]
    pub(crate) fn warn(&self, warning: Warning, name: &str) {
        let warned = &self.warned[warning as usize];
        if warned.load(Ordering::Relaxed) || warned.swap(true, Ordering::Relaxed) {
            return;
        }
        let name = text::bounded(name);
        contained(|| match warning {
            Warning::UnknownClass => tracing::warn!(
                target: "goodput",
                class = name,
                default_class = self.plan().config.default_class(),
                "unknown class; this and any other unknown class is judged as the default one",
            ),
            Warning::UnknownLabel => tracing::warn!(
                target: "goodput",
                label = name,
                "unknown label; this and any other that the config does not declare is ignored",
            ),
            Warning::NoCount => tracing::warn!(
                target: "goodput",
                class = name,
                "a limit grows with a token count that a request did not have, so it was held to \
                 the limit's base; report the count with `set_usage`, or ask the server for usage",
            ),
        });
    }

    /// Tells the trace and the callbacks of a settled request. No lock may be held.
    #[inline]
    pub(crate) fn announce(&self, settled: &Settled, span: tracing::Span) {
        contained(|| export::trace(settled, &span));
        self.forget(span);
        self.listeners.tell_of_record(settled);
    }

    /// Lets go of a request's span, which may close it and so call the subscriber.
    #[inline]
    pub(crate) fn forget(&self, span: tracing::Span) {
        contained(|| drop(span));
    }
}

/// Runs the user's code, such as a callback or a `tracing` subscriber, and goes on if it panics.
///
/// The panic hook has reported it. Going further would break the stream, or in a thread-local's
/// destructor, where a subscriber may find its own thread-locals gone, abort the process.
#[inline]
pub(super) fn contained(users_code: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(users_code));
}
