//! Takes each settled request of one run to the report and to the `--out` file.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use goodput::{Config, Monitor, MonitorBuilder, Objective, Outcome, RequestHandle, Settled};

use super::LogFile;
use crate::analysis::{PHASE, Run, WARM_UP};

#[derive(Clone)]
pub struct Recorder {
    config: Config,
    class: String,
    warmup: Duration,
    /// Empty once the run is over.
    sinks: Arc<Mutex<Option<Sinks>>>,
}

pub(super) struct Sinks {
    pub run: Run,
    pub log: Option<LogFile>,
    /// Requests that were still in time when the user stopped the run.
    pub left_out: u64,
    misses: u64,
}

impl Recorder {
    pub(super) fn new(
        config: &Config,
        class: &str,
        warmup: Duration,
        log: Option<LogFile>,
    ) -> Self {
        let sinks = Sinks {
            run: Run::new(config),
            log,
            left_out: 0,
            misses: 0,
        };
        Self {
            config: config.clone(),
            class: class.into(),
            warmup,
            sinks: Arc::new(Mutex::new(Some(sinks))),
        }
    }

    /// A monitor whose records come here. Only records matter, so it needs no upkeep.
    pub fn monitor(&self) -> MonitorBuilder {
        let recorder = self.clone();
        Monitor::builder(self.config.clone())
            .manual_upkeep()
            .on_record(move |settled| recorder.add(settled))
    }

    /// Marks a request that arrives `at` this time into the run.
    pub fn label(&self, request: &RequestHandle, at: Duration) {
        request.set_class(&self.class);
        if at < self.warmup {
            request.set_attribute(PHASE, WARM_UP);
        }
    }

    /// Puts what has been recorded on disk, and counts the misses so far.
    pub fn checkpoint(&self) -> u64 {
        self.lock().as_mut().map_or(0, |sinks| {
            sinks.log.iter_mut().for_each(LogFile::flush);
            sinks.misses
        })
    }

    pub(super) fn close(self) -> Option<Sinks> {
        self.lock().take()
    }

    fn add(&self, settled: &Settled) {
        let mut sinks = self.lock();
        let Some(sinks) = sinks.as_mut() else { return };
        // Only Ctrl-C cancels a request. That is not the server's miss, unless it was late already.
        let was_late = settled
            .verdict()
            .failed()
            .any(|failed| failed != Objective::Completion);
        if settled.record().outcome == Outcome::Cancelled && !was_late {
            sinks.left_out += 1;
            return;
        }
        sinks.misses += u64::from(settled.verdict().is_miss());
        sinks.run.add(settled.record());
        if let Some(log) = &mut sinks.log {
            log.write(settled);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Sinks>> {
        self.sinks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
