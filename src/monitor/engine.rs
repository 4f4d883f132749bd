//! The work that spans a monitor's shards: choosing one, sweeping them all, and adding them up.

use std::cell::Cell;
use std::cmp::Reverse;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use super::shard::Load;
use super::{Core, Shard};
use crate::lock::lock;
use crate::snapshot::{ClassSnapshot, OpenRequest, Snapshot};

const MAX_SHARDS: usize = 256;

pub(crate) struct Engine {
    core: Arc<Core>,
    /// For counts that belong to no request's thread.
    home: Arc<Shard>,
    /// A power of two of them, each made when a thread first needs it.
    shards: Box<[OnceLock<Arc<Shard>>]>,
    /// Held while gauges are read and set, so that older figures never overwrite newer.
    ticking: Mutex<()>,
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
            ticking: Mutex::new(()),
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

    /// A [tick](Self::tick), after registering anew with a recorder that is new or has forgotten.
    pub(crate) fn upkeep(&self) {
        self.core.export.renew(&self.core.config);
        self.tick();
    }

    /// Counts the misses that have become certain and sets the gauges.
    pub(super) fn tick(&self) {
        let _ticking = lock(&self.ticking);
        let Core { export, config, .. } = self.core();
        for (name, figures) in self.sweep(Latencies::Without) {
            if let Some(class) = config.class(&name) {
                export.set_gauges(&name, class, &figures);
            }
        }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot {
            classes: self.sweep(Latencies::With).into_iter().collect(),
            uptime: Duration::from_micros(self.core.age(self.core.clock.now())),
            log_dropped: self.log_dropped.load(Ordering::Relaxed),
        }
    }

    fn sweep(&self, latencies: Latencies) -> Vec<(String, ClassSnapshot)> {
        let core = self.core();
        for (series, records) in core.sinks.take_dropped() {
            self.log_dropped.fetch_add(records, Ordering::Relaxed);
            self.home.count_dropped_records(series, records);
        }
        let mut loads = vec![Load::default(); core.config.classes().count()];
        self.shards().for_each(|shard| shard.sweep(&mut loads));

        let figures = core.config.ids().zip(loads).filter_map(|(id, load)| {
            let (name, class) = core.config.by_id(id);
            let ledger = core.ledger(id)?;
            let now = core.age(core.clock.now());
            let mut figures = ledger.figures(class, load, now);
            if latencies == Latencies::With {
                (figures.latency, figures.recent_latency) = ledger.latencies().percentiles(now);
            }
            Some((name.to_owned(), figures))
        });
        figures.collect()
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

/// Whether a sweep reads percentiles too, which no gauge needs.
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
