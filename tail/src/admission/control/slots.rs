//! The limit of a server that runs a fixed number of streams at once, and queues the rest.
//!
//! The sign of a full batch is a request that waits unusually long for its first chunk, while the
//! number of running streams does not grow. That number is then the limit. A server's own queue
//! cannot refuse anyone in time, so only what it clears in a moment is sent beyond it.

use super::average::{Average, Rate};
use super::line::Line;

/// A wait is unusual once it has used this much of what the usual wait leaves of the limit.
const UNUSUAL: f64 = 0.25;

/// Before any cap is known, less will do if this many wait. Each moment then lets more pile up.
const CROWD: usize = 4;
const UNUSUAL_IN_A_CROWD: f64 = 0.1;

/// The share of the first-token limit that may be spent in the server's queue. It keeps the batch
/// full, and shows at once when the batch has grown.
const SERVERS_QUEUE: f64 = 0.1;

/// Where the server is too slow for any such queue, a request tests for more room. It does so once in
/// this many starts, and more often after the cap has fallen, since the server may soon recover.
const STARTS_PER_PROBE: u32 = 24;

/// The peak of running streams is remembered for at least this many starts.
const STARTS_PER_PEAK: u32 = 8;

/// A cap that has held nobody back for this many first-token limits is forgotten.
const FORGET_AFTER: f64 = 20.0;

/// It is certain once so many requests have been late, in order, for one of its last slots. It is then
/// kept for this many seconds, for the next burst.
const HANDOVERS: u32 = 12;
const CERTAIN_FOR: f64 = 3600.0;

/// It is likely after so many.
const FEW_HANDOVERS: u32 = 2;

#[derive(Debug, Default)]
pub(super) struct Slots {
    /// The most streams that the server is known to run at once, and when that last rose.
    most: usize,
    rose_at: f64,
    /// The requests that have been late for one of the last of those slots.
    handovers: u32,
    peak: RecentPeak,
    /// The wait for a first chunk of requests that cannot have waited for a slot.
    usual: Average,
    starts: Rate,
    cap: Option<Cap>,
}

#[derive(Debug)]
struct Cap {
    found_at: f64,
    needed_at: f64,
    /// More running streams than this prove that there is no cap here.
    refuted_above: usize,
    /// The server's queue is being emptied, to measure the usual wait again.
    is_draining: bool,
    starts_per_probe: u32,
    starts_since_probe: u32,
}

impl Slots {
    pub(super) fn limit(&self, deadline: f64) -> Option<usize> {
        let cap = self.cap.as_ref()?;
        let beyond = if cap.is_draining {
            0
        } else {
            self.beyond(deadline)
        };
        Some((self.most + beyond).max(1))
    }

    pub(super) fn usual_wait(&self) -> f64 {
        self.usual.mean().unwrap_or(0.0)
    }

    pub(super) fn starts_per_second(&self) -> f64 {
        self.starts.get().unwrap_or(0.0)
    }

    /// Whether a request that joins `open` others is sure of a slot.
    pub(super) fn is_sure(&self, open: usize) -> bool {
        open < self.most
    }

    /// A request has begun to run after `wait`.
    pub(super) fn started(&mut self, wait: f64, had_slot: bool, deadline: f64, now: f64) {
        self.starts.add(1.0, 2.0 * deadline);
        self.peak.started(deadline / 2.0, now);
        if had_slot {
            self.usual.add(wait.min(self.longest_usual(deadline)));
        }
        if let Some(cap) = &mut self.cap {
            cap.is_draining &= !had_slot;
            cap.starts_since_probe = cap.starts_since_probe.saturating_add(1);
        }
    }

    /// A request has waited until a stream ended, and is one of so many that are `running`.
    pub(super) fn handed_over(&mut self, running: usize) {
        // Streams that began together end together, and their slots take a moment to fill.
        let is_near = 4 * running >= 3 * self.most;
        self.handovers = self.handovers.saturating_add(is_near.into());
    }

    pub(super) fn is_likely(&self) -> bool {
        self.has_cap() && self.handovers >= FEW_HANDOVERS
    }

    pub(super) fn is_certain(&self) -> bool {
        self.handovers >= HANDOVERS
    }

    pub(super) fn pass(&mut self, time: f64) {
        self.starts.pass(time);
    }

    /// Learns from the streams that are `running`, and says whether the batch seems to be full.
    pub(super) fn look(&mut self, running: usize, line: Line, deadline: f64, now: f64) -> bool {
        self.peak.see(running);
        if running > self.most {
            (self.most, self.rose_at, self.handovers) = (running, now, 0);
            // The server has grown, perhaps by more.
            self.cap.iter_mut().for_each(|cap| cap.starts_per_probe = 1);
        }
        let kept_for = match self.is_certain() {
            true => CERTAIN_FOR,
            false => FORGET_AFTER * deadline,
        };
        (self.cap).take_if(|cap| running > cap.refuted_above || now - cap.needed_at > kept_for);

        // Only what was waited since the last change says something new.
        let wait = line.wait.min(now - self.rose_at.max(self.found_full_at()));
        wait > self.unusual(line, deadline) && self.peak.get() > 0
    }

    /// Takes the streams that have been running lately as the cap.
    pub(super) fn set_cap(&mut self, deadline: f64, now: f64) {
        let most = self.peak.get();
        let starts_per_probe = match &self.cap {
            _ if most < self.most => 1,
            Some(cap) => STARTS_PER_PROBE.min(2 * cap.starts_per_probe),
            None => STARTS_PER_PROBE,
        };
        if most != self.most {
            (self.most, self.handovers) = (most, 0);
        }
        self.cap = Some(Cap {
            found_at: now,
            needed_at: now,
            refuted_above: most + self.beyond(deadline),
            is_draining: true,
            starts_per_probe,
            starts_since_probe: 0,
        });
    }

    /// Some of those that were counted as running were waiting.
    pub(super) fn forget_running(&mut self) {
        (self.most, self.peak) = (0, RecentPeak::default());
    }

    pub(super) fn is_half_empty(&self, running: usize) -> bool {
        2 * running < self.peak.get()
    }

    pub(super) fn found_full_at(&self) -> f64 {
        self.cap.as_ref().map_or(f64::MIN, |cap| cap.found_at)
    }

    pub(super) fn has_cap(&self) -> bool {
        self.cap.is_some()
    }

    pub(super) fn lift(&mut self) {
        self.cap = None;
    }

    /// Notes that the limit is holding requests back.
    pub(super) fn needed(&mut self, now: f64) {
        if let Some(cap) = &mut self.cap {
            cap.needed_at = now;
        }
    }

    /// Whether one request beyond the limit is due, to test it.
    pub(super) fn take_probe(&mut self, deadline: f64) -> bool {
        let has_no_queue = self.beyond(deadline) == 0;
        let cap = self.cap.as_mut();
        cap.filter(|cap| has_no_queue && cap.starts_since_probe >= cap.starts_per_probe)
            .map(|cap| cap.starts_since_probe = 0)
            .is_some()
    }

    /// The requests that may be open without running yet, by Little's law.
    fn beyond(&self, deadline: f64) -> usize {
        let wait = self.usual_wait() + SERVERS_QUEUE * deadline;
        (self.starts_per_second() * wait) as usize
    }

    /// An outlier counts as this, so that it does not set the standard for the rest.
    fn longest_usual(&self, deadline: f64) -> f64 {
        deadline.max(2.0 * self.usual_wait())
    }

    fn unusual(&self, line: Line, deadline: f64) -> f64 {
        let Some(usual) = self.usual.mean() else {
            return deadline;
        };
        let is_crowd = self.cap.is_none() && line.length >= CROWD;
        let share = if is_crowd {
            UNUSUAL_IN_A_CROWD
        } else {
            UNUSUAL
        };
        (usual + share * (deadline - usual))
            .max(self.usual.high())
            .min(self.longest_usual(deadline))
    }
}

/// The most running streams of this period and the last.
#[derive(Debug, Default)]
struct RecentPeak {
    last: usize,
    current: usize,
    since: f64,
    starts: u32,
}

impl RecentPeak {
    fn see(&mut self, running: usize) {
        self.current = self.current.max(running);
    }

    fn started(&mut self, period: f64, now: f64) {
        self.starts = self.starts.saturating_add(1);
        if self.starts >= STARTS_PER_PEAK && now - self.since >= period {
            *self = Self {
                last: self.current,
                since: now,
                ..Self::default()
            };
        }
    }

    fn get(&self) -> usize {
        self.last.max(self.current)
    }
}
