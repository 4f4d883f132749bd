//! The work that spans a monitor's shards: choosing one, sweeping them all, and adding them up.

use std::cell::Cell;
use std::cmp::Reverse;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::shard::{Load, Sweep};
use super::shared::contained;
use super::{Shard, Shared};
use crate::collect::Metrics;
use crate::model::snapshot::{OpenRequest, Snapshot};
use crate::series::{Pushed, Renewal};
use crate::support::lock::lock;
use crate::{Config, Error};

const MAX_SHARDS: usize = 256;
/// How long a shutdown waits for requests that their trackers are settling just then.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Shards {
    shared: Arc<Shared>,
    /// For counts that belong to no request's thread.
    home: Arc<Shard>,
    /// A power of two of them, each made when a thread first needs it.
    shards: Box<[OnceLock<Arc<Shard>>]>,
    /// It is held through a sweep and the reading of its figures, so that no miss is claimed but
    /// uncounted, and older figures never overwrite newer.
    pushed: Mutex<Pushed>,
    is_kept_by_scrapes: AtomicBool,
    log_dropped: AtomicU64,
}

impl Shards {
    pub(super) fn new(shared: Shared) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let shards = (4 * cores).next_power_of_two().min(MAX_SHARDS);
        let shared = Arc::new(shared);
        Self {
            home: Arc::new(Shard::new(Arc::clone(&shared))),
            shards: (0..shards).map(|_| OnceLock::new()).collect(),
            pushed: Mutex::default(),
            is_kept_by_scrapes: AtomicBool::new(false),
            log_dropped: AtomicU64::new(0),
            shared,
        }
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }

    #[inline]
    pub(super) fn local(&self) -> &Arc<Shard> {
        let new = || Arc::new(Shard::new(Arc::clone(&self.shared)));
        let shard = self.shards.get(thread_number() & (self.shards.len() - 1));
        shard.map_or(&self.home, |shard| shard.get_or_init(new))
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Shard>> {
        std::iter::once(&self.home).chain(self.shards.iter().filter_map(OnceLock::get))
    }

    /// Counts the misses that have become certain, and brings the sinks up to date.
    pub(crate) fn upkeep(&self) {
        self.swept(|loads, pushed| self.push(loads, pushed, Renewal::All));
    }

    /// The upkeep thread's turn. Says if any request is open.
    pub(super) fn tick(&self, renewal: Renewal) -> bool {
        self.swept(|loads, pushed| {
            let store = &self.shared.store;
            // `install`'s page asks for its gauges itself, but another sink may not.
            if store.is_counted_by_a_sink()
                || (store.has_sinks() && !self.is_kept_by_scrapes.load(Ordering::Relaxed))
            {
                self.push(loads, pushed, renewal);
            }
            loads.iter().any(|load| load.in_flight > 0)
        })
    }

    /// Says that every reading of the gauges runs upkeep first, so that ticks need not set them.
    #[cfg(feature = "prometheus")]
    pub(crate) fn leave_gauges_to_scrapes(&self) {
        self.is_kept_by_scrapes.store(true, Ordering::Relaxed);
    }

    fn push(&self, loads: &[Load], pushed: &mut Pushed, renewal: Renewal) {
        let classes = self.figures(loads, false).classes;
        contained(|| self.shared.store.push(&classes, renewal, pushed));
    }

    pub(super) fn reload(&self, config: Config) -> Result<(), Error> {
        // What has been counted so far must not reach a window that the new config begins.
        self.all().for_each(|shard| shard.flush());
        self.shared.reload(config)
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        self.swept(|loads, _| self.figures(loads, true))
    }

    pub(crate) fn collect(&self) -> Metrics {
        let store = &self.shared.store;
        let figures = self.swept(|loads, _| self.figures(loads, false));
        let mut metrics = store.collect();
        store.collect_gauges(&figures.classes, &mut metrics);
        metrics
    }

    /// Brings every count up to date, and shows `read` each class's load.
    fn swept<T>(&self, read: impl FnOnce(&[Load], &mut Pushed) -> T) -> T {
        let (shared, mut sweep) = (&*self.shared, Sweep::default());
        let mut pushed = lock(&self.pushed);
        for (set, records) in shared.listeners.take_dropped() {
            self.log_dropped.fetch_add(records, Ordering::Relaxed);
            self.home.writer().lock().dropped_records(set, records);
        }
        self.all().for_each(|shard| shard.sweep(&mut sweep));
        let all_totals = lock(&shared.plans).totals.clone();
        for totals in all_totals.iter().flatten() {
            lock(totals).refresh_recents(shared.age_now());
        }
        let result = read(&sweep.loads, &mut pushed);
        drop(pushed);
        shared.listeners.tell_of_misses(&sweep.misses);
        result
    }

    /// The classes in force, and any that a reload has removed but that still has open requests.
    fn figures(&self, loads: &[Load], with_details: bool) -> Snapshot {
        let shared = &*self.shared;
        let (plan, all_totals) = {
            let plans = lock(&shared.plans);
            (Arc::clone(&plans.current), plans.totals.clone())
        };
        let loads = loads
            .iter()
            .copied()
            .chain(std::iter::repeat(Load::default()));
        let classes = all_totals.iter().zip(loads).filter_map(|(totals, load)| {
            let (totals, now) = (lock(totals.as_ref()?), shared.age_now());
            (load.in_flight > 0 || plan.config.class(&totals.name).is_some()).then(|| {
                let mut figures = totals.figures(load, now);
                if with_details {
                    totals.add_details(&mut figures, now);
                }
                (totals.name.clone(), figures)
            })
        });
        Snapshot {
            classes: classes.collect(),
            uptime: Duration::from_micros(shared.age_now()),
            log_dropped: self.log_dropped.load(Ordering::Relaxed),
        }
    }

    pub(super) fn open_requests(&self) -> Vec<OpenRequest> {
        let mut listed = Vec::new();
        for shard in self.all() {
            shard.walk(|_, request, now| listed.extend(request.describe(&request.observe(now))));
        }
        listed.sort_by_key(|request| Reverse((request.silence, request.age)));
        listed
    }

    /// Ends every request that is open, and returns once each has been counted and sent to the log.
    pub(super) fn settle_all(&self) {
        let mut settling = Vec::new();
        for shard in self.all() {
            let mut open = Vec::new();
            shard.walk(|slot, request, _| open.push((slot, Arc::clone(request))));
            for (slot, request) in open {
                // More may be open than the log's queue holds, and here there is time to wait.
                self.shared.listeners.wait_for_room();
                if !request.shut_down(slot) {
                    settling.push((shard, slot, request));
                }
            }
        }
        let started = Instant::now();
        for (shard, slot, request) in settling {
            while shard.holds(slot, &request) && started.elapsed() < SETTLING_TIMEOUT {
                thread::yield_now();
            }
        }
    }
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
