//! Records as JSON lines, written off the request path.

mod file;
mod note;
mod usual;
mod writer;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use std::{fmt, mem, thread};

use crate::support::lock::lock;
use crate::support::users_code::contained;
use crate::{Error, Record, Settled};
use file::LogFile;
use usual::{Kind, UsualByKind};
pub(crate) use usual::{Spread, Usual};
use writer::{Output, Plain, Writer};

const QUEUE_LENGTH: usize = 16_384;
/// How often a log repeats its note of a miss that is still open. So a reader can tell a request
/// that still hangs from one whose writer has died, and finds it in a log that was rotated.
pub const NOTE_INTERVAL: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// The label set that a record was counted in, where it is also counted if it is dropped.
type SetId = usize;

enum Queued {
    /// With the key of its notes, if it had any.
    Record(SetId, Box<Settled>, Option<u64>),
    Open(u64, Box<Record>, Standing),
}

/// How an open request is doing.
#[derive(Clone, Copy)]
pub(crate) struct Standing {
    pub(crate) has_missed: bool,
    /// The time for each token of a stream so far, without its longest gap.
    pub(crate) pace: Option<Duration>,
    /// It has been silent or open for longer than nearly all good requests of its kind, or than most
    /// of them while many others have too.
    pub(crate) is_overdue: bool,
}

/// Where a monitor writes one JSON line for each settled request. See
/// [`MonitorBuilder::log`](crate::MonitorBuilder::log).
///
/// A thread of its own writes each record as soon as it can, from a queue of 16,384. A full disk
/// or a slow writer never slows a request: what cannot be written is dropped, counted in
/// [`Snapshot::log_dropped`](crate::snapshot::Snapshot::log_dropped) and
/// [a metric](crate::metric::LOG_DROPPED_TOTAL), and warned of.
///
/// ```
/// use goodput::{Monitor, Outcome, Preset, Slo, log::RecordLog};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("records.jsonl");
///
/// let slo = Slo::preset(Preset::Chat).build()?;
/// let monitor = Monitor::builder(slo).log(RecordLog::open(&path)?).build()?;
/// monitor.start().finish(Outcome::Rejected);
///
/// monitor.flush()?;
/// assert!(std::fs::read_to_string(&path)?.contains(r#""outcome":"rejected""#));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
#[doc = include_str!("notes.md")]
pub struct RecordLog {
    queue: SyncSender<Queued>,
    queued: AtomicU64,
    next_key: AtomicU64,
    warned_of_queue: AtomicBool,
    /// The monitor is gone, so nobody will flush, and the process may be about to exit.
    is_orphaned: AtomicBool,
    /// A wait for the writer has timed out, so requests no longer wait for it.
    is_stuck: AtomicBool,
    /// Nearly all open requests were lingering at the last look, which no few long ones explain.
    is_piling_up: AtomicBool,
    progress: Arc<Progress>,
}

/// What the writer's thread reports back.
#[derive(Default)]
struct Progress {
    /// How many queued records it is done with, written or not.
    handled: Mutex<u64>,
    advanced: Condvar,
    dropped: Mutex<BTreeMap<SetId, u64>>,
    /// The lines that were dropped, and that the log does not yet tell of.
    untold: AtomicU64,
    usual: Mutex<UsualByKind>,
    rotations: AtomicU64,
}

impl Progress {
    /// A note has no series, since it is no record.
    fn count_dropped(&self, series: Option<SetId>) {
        self.untold.fetch_add(1, Ordering::Relaxed);
        if let Some(series) = series {
            *lock(&self.dropped).entry(series).or_default() += 1;
        }
    }
}

impl Queued {
    fn series(&self) -> Option<SetId> {
        match self {
            Self::Record(series, ..) => Some(*series),
            Self::Open(..) => None,
        }
    }
}

impl RecordLog {
    /// Appends to a file, which is made if need be.
    ///
    /// If a crash tore the file's last line, the first new record starts on a line of its own. If
    /// the file is renamed or deleted, as when logs are rotated, a new one is made at the same path.
    ///
    /// To rotate the log, you may also copy and truncate the file.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened, or the writer's thread cannot start.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let failed = |cause| Error::io(format!("open {}", path.display()), cause);
        Self::spawn(LogFile::open(path).map_err(failed)?)
    }

    /// Writes to any writer, and flushes it whenever the queue is empty.
    ///
    /// # Errors
    ///
    /// If the writer's thread cannot start.
    pub fn new(writer: impl Write + Send + 'static) -> Result<Self, Error> {
        Self::spawn(Plain(writer))
    }

    fn spawn(output: impl Output + Send + 'static) -> Result<Self, Error> {
        let (queue, records) = mpsc::sync_channel(QUEUE_LENGTH);
        let progress = Arc::<Progress>::default();
        let writer = Writer::new(output, Arc::clone(&progress));
        let thread = thread::Builder::new().name("goodput-log".into());
        match thread.spawn(move || writer.run(&records)) {
            Ok(_) => Ok(Self {
                queue,
                queued: AtomicU64::new(0),
                // Random, since logs get joined, and small enough for any reader of JSON.
                next_key: AtomicU64::new(RandomState::new().hash_one(()) >> 12),
                warned_of_queue: AtomicBool::new(false),
                is_orphaned: AtomicBool::new(false),
                is_stuck: AtomicBool::new(false),
                is_piling_up: AtomicBool::new(false),
                progress,
            }),
            Err(cause) => Err(Error::io("start the record log's thread", cause)),
        }
    }

    /// `key` is that of the request's notes, if it had any.
    pub(crate) fn send(&self, series: SetId, settled: &Settled, key: Option<u64>) {
        let is_queued = self.enqueue(Queued::Record(series, Box::new(settled.clone()), key));
        if !is_queued && !self.warned_of_queue.swap(true, Ordering::Relaxed) {
            tracing::warn!(target: "goodput", "the record log cannot keep up, and drops records");
        }
    }

    pub(crate) fn usual(&self, kind: Kind) -> Usual {
        lock(&self.progress.usual).get(kind).unwrap_or_default()
    }

    /// When this changes, the file no longer has the notes that were made before.
    pub(crate) fn rotations(&self) -> u64 {
        self.progress.rotations.load(Ordering::Relaxed)
    }

    pub(crate) fn is_piling_up(&self) -> bool {
        self.is_piling_up.load(Ordering::Relaxed)
    }

    /// Ends a look at all `open` requests. Those that are `lingering` have been silent or open for
    /// longer than most good ones of their kind.
    pub(crate) fn swept(&self, open: u64, lingering: u64) {
        const FEWEST: u64 = 16;
        let is_piling_up = lingering >= FEWEST && 5 * lingering > 4 * open;
        self.is_piling_up.store(is_piling_up, Ordering::Relaxed);
    }

    /// Notes a request that is still open. It runs no code of the user's.
    pub(crate) fn note_open(&self, key: &mut Option<u64>, so_far: Record, standing: Standing) {
        let key = key.get_or_insert_with(|| self.next_key.fetch_add(1, Ordering::Relaxed));
        self.enqueue(Queued::Open(*key, Box::new(so_far), standing));
    }

    fn enqueue(&self, line: Queued) -> bool {
        // Counted first, so that `flush` waits for every line that is ahead in the queue.
        self.queued.fetch_add(1, Ordering::SeqCst);
        let series = line.series();
        let is_queued = self.queue.try_send(line).is_ok();
        if !is_queued {
            self.queued.fetch_sub(1, Ordering::Relaxed);
            self.progress.count_dropped(series);
        }
        is_queued
    }

    pub(crate) fn flush(&self) -> Result<(), Error> {
        let queued = || self.queued.load(Ordering::SeqCst);
        let at_first = queued();
        // A record that was being queued just then may have been dropped instead.
        let is_behind = |handled: &mut u64| *handled < at_first.min(queued());
        let Progress {
            handled, advanced, ..
        } = &*self.progress;
        let waited = advanced.wait_timeout_while(lock(handled), FLUSH_TIMEOUT, is_behind);
        if waited.is_ok_and(|(_, waited)| waited.timed_out()) {
            return Err(Error::io(
                "flush the record log",
                io::ErrorKind::TimedOut.into(),
            ));
        }
        Ok(())
    }

    /// Writes out the queue as the monitor goes, and has each request that is still open do the same.
    pub(crate) fn orphan(&self) {
        self.is_orphaned.store(true, Ordering::SeqCst);
        self.flush_unless_stuck();
    }

    #[inline]
    pub(crate) fn flush_if_orphaned(&self) {
        if self.is_orphaned.load(Ordering::SeqCst) {
            self.flush_unless_stuck();
        }
    }

    /// Lets the writer catch up if the queue is half full.
    pub(crate) fn wait_for_room(&self) {
        let waiting =
            (self.queued.load(Ordering::Relaxed)).saturating_sub(*lock(&self.progress.handled));
        if waiting >= QUEUE_LENGTH as u64 / 2 {
            self.flush_unless_stuck();
        }
    }

    fn flush_unless_stuck(&self) {
        if !self.is_stuck.load(Ordering::Relaxed)
            && let Err(error) = self.flush()
        {
            self.is_stuck.store(true, Ordering::Relaxed);
            contained(|| {
                tracing::warn!(target: "goodput", %error, "records may be left unwritten");
            });
        }
    }

    pub(crate) fn take_dropped(&self) -> Vec<(SetId, u64)> {
        mem::take(&mut *lock(&self.progress.dropped))
            .into_iter()
            .collect()
    }
}

impl fmt::Debug for RecordLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordLog").finish_non_exhaustive()
    }
}
