//! The work that spans a monitor's shards: choosing one, sweeping them all, and adding them up.

use std::cell::Cell;
use std::cmp::Reverse;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use super::shard::Load;
use super::{Core, Shard};
use crate::Class;
use crate::model::snapshot::{ClassSnapshot, OpenRequest, Snapshot};
use crate::support::lock::lock;

const MAX_SHARDS: usize = 256;

pub(crate) struct Engine {
    core: Arc<Core>,
    /// For counts that belong to no request's thread.
    home: Arc<Shard>,
    /// A power of two of them, each made when a thread first needs it.
    shards: Box<[OnceLock<Arc<Shard>>]>,
    /// Held while gauges are read and set, so that older figures never overwrite newer.
    setting_gauges: Mutex<()>,
    is_kept_by_scrapes: AtomicBool,
    log_dropped: AtomicU64,
}

impl Engine {
    pub(super) fn new(core: Core) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let shards = (4 * cores).next_power_of_two().min(MAX_SHARDS);
        let core = Arc::new(core);
        Self {
            home: Arc::new(Shard::new(Arc::clone(&core))),
            shards: (0..shards).map(|_| OnceLock::new()).collect(),
            setting_gauges: Mutex::new(()),
            is_kept_by_scrapes: AtomicBool::new(false),
            log_dropped: AtomicU64::new(0),
            core,
        }
    }

    pub(super) fn core(&self) -> &Core {
        &self.core
    }

    #[inline]
    pub(super) fn local_shard(&self) -> &Arc<Shard> {
        let new = || Arc::new(Shard::new(Arc::clone(&self.core)));
        let shard = self.shards.get(thread_number() & (self.shards.len() - 1));
        shard.map_or(&self.home, |shard| shard.get_or_init(new))
    }

    fn shards(&self) -> impl Iterator<Item = &Arc<Shard>> {
        std::iter::once(&self.home).chain(self.shards.iter().filter_map(OnceLock::get))
    }

    /// Counts the misses that have become certain and sets the gauges, after registering anew with
    /// a recorder that is new or has forgotten.
    pub(crate) fn upkeep(&self) {
        self.core.export.renew(&self.core.config);
        self.set_gauges();
    }

    /// The upkeep thread's turn, which `renews` only now and then.
    pub(super) fn tick(&self, renews: bool) {
        if self.is_kept_by_scrapes.load(Ordering::Relaxed) {
            self.sweep();
        } else if renews {
            self.upkeep();
        } else {
            self.set_gauges();
        }
    }

    /// Says that every reading of the gauges runs upkeep first, so that ticks need not set them.
    #[cfg(feature = "prometheus")]
    pub(crate) fn leave_gauges_to_scrapes(&self) {
        self.is_kept_by_scrapes.store(true, Ordering::Relaxed);
    }

    fn set_gauges(&self) {
        let _setting = lock(&self.setting_gauges);
        for (name, class, figures) in self.figures(Latencies::Without) {
            self.core.export.set_gauges(name, class, &figures);
        }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let classes = self.figures(Latencies::With);
        Snapshot {
            classes: classes
                .map(|(name, _, figures)| (name.to_owned(), figures))
                .collect(),
            uptime: Duration::from_micros(self.core.age(self.core.clock.now())),
            log_dropped: self.log_dropped.load(Ordering::Relaxed),
        }
    }

    /// Brings every count up to date, and gives each class's load.
    fn sweep(&self) -> Vec<Load> {
        for (series, records) in self.core.sinks.take_dropped() {
            self.log_dropped.fetch_add(records, Ordering::Relaxed);
            self.home.count_dropped_records(series, records);
        }
        let mut loads = vec![Load::default(); self.core.config.classes().count()];
        self.shards().for_each(|shard| shard.sweep(&mut loads));
        loads
    }

    fn figures(&self, latencies: Latencies) -> impl Iterator<Item = (&str, &Class, ClassSnapshot)> {
        let core = self.core();
        core.config
            .ids()
            .zip(self.sweep())
            .filter_map(move |(id, load)| {
                let (name, class) = core.config.by_id(id);
                let ledger = core.ledger(id)?;
                let now = core.age(core.clock.now());
                let mut figures = ledger.figures(class, load, now);
                if latencies == Latencies::With {
                    (figures.latency, figures.recent_latency) = ledger.latencies().percentiles(now);
                }
                Some((name, class, figures))
            })
    }

    pub(super) fn open_requests(&self) -> Vec<OpenRequest> {
        let mut listed = Vec::new();
        for shard in self.shards() {
            shard.for_each_open(|request, now| {
                let handoff = &request.handoff;
                let look = handoff.look(now, self.core.clock.scale());
                let (class_name, class) = self.core.config.by_id(handoff.class());
                listed.extend(handoff.with_open(|open| {
                    OpenRequest {
                        id: open.details.id.as_deref().map(str::to_owned),
                        class: class_name.to_owned(),
                        model: open.details.model.as_deref().map(str::to_owned),
                        age: Duration::from_micros(look.seen.e2e),
                        silence: Duration::from_micros(look.silence),
                        chunks: handoff.chunks(),
                        labels: Default::default(),
                        failed: class
                            .slo()
                            .broken_by(&look.seen.max(&open.seen))
                            .iter()
                            .collect(),
                    }
                }));
            });
        }
        listed.sort_by_key(|request| Reverse((request.silence, request.age)));
        listed
    }
}

/// Whether to read percentiles too, which no gauge needs.
#[derive(Clone, Copy, PartialEq)]
enum Latencies {
    With,
    Without,
}

/// A number for this thread. Threads that start one after another get different shards.
#[inline]
fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: Cell<Option<usize>> = const { Cell::new(None) });
    NUMBER.get().unwrap_or_else(|| {
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        NUMBER.set(Some(number));
        number
    })
}
