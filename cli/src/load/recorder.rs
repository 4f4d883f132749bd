//! Takes each settled request of one run to the report and to the `--out` file.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use goodput::{Config, Monitor, MonitorBuilder, Outcome, RequestHandle, Settled};

use super::LogFile;
use super::traffic::Turn;
use crate::analysis::{PHASE, Run, WARM_UP};

/// The attributes of a conversation's requests. Both count from 1.
pub const TURN: &str = "turn";
pub const CONVERSATION: &str = "conversation";

/// How the requests of a load test are classed and judged.
#[derive(Debug, Clone)]
pub struct Judging {
    pub config: Config,
    /// The class of the requests that have none of their own.
    pub class: String,
    /// Whether it is also the class of those that have.
    pub overrides_classes: bool,
    pub has_conversations: bool,
}

#[derive(Clone)]
pub struct Recorder {
    judging: Judging,
    /// With more misses than this, the run cannot hold its target whatever follows.
    most_misses: Option<u64>,
    /// Empty once the run is over.
    sinks: Arc<Mutex<Option<Sinks>>>,
}

pub(super) struct Sinks {
    pub run: Run,
    pub log: Option<LogFile>,
    /// Requests that were still in time when the user stopped the run.
    pub left_out: u64,
    /// After the warm-up.
    misses: u64,
}

impl Recorder {
    pub(super) fn new(judging: &Judging, most_misses: Option<u64>, log: Option<LogFile>) -> Self {
        let sinks = Sinks {
            run: Run::new(&judging.config),
            log,
            left_out: 0,
            misses: 0,
        };
        Self {
            judging: judging.clone(),
            most_misses,
            sinks: Arc::new(Mutex::new(Some(sinks))),
        }
    }

    /// A monitor whose records come here.
    ///
    /// `is_stopped` says whether the user has stopped the run.
    pub fn monitor(&self, is_stopped: impl Fn() -> bool + Send + Sync + 'static) -> MonitorBuilder {
        let recorder = self.clone();
        Monitor::builder(self.judging.config.clone())
            .on_record(move |settled| recorder.add(settled, is_stopped()))
    }

    /// Gives a request its class, and its place in the run.
    pub fn label<H>(&self, request: &RequestHandle, turn: &Turn<H>) {
        let judging = &self.judging;
        let is_defined = |class| judging.config.classes().any(|(name, _)| name == class);
        let own = (turn.conversation.class.as_deref())
            .filter(|&class| !judging.overrides_classes && is_defined(class));
        request.set_class(own.unwrap_or(&judging.class));
        if turn.is_warm_up {
            request.set_attribute(PHASE, WARM_UP);
        }
        if judging.has_conversations {
            request
                .set_attribute(TURN, &(turn.index + 1).to_string())
                .set_attribute(CONVERSATION, &turn.number.to_string());
        }
    }

    /// Whether the run has missed so often that sending the rest of it would show nothing more.
    pub fn is_hopeless(&self) -> bool {
        let has_more = |most| {
            self.lock()
                .as_ref()
                .is_some_and(|sinks| sinks.misses > most)
        };
        self.most_misses.is_some_and(has_more)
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

    fn add(&self, settled: &Settled, is_stopped: bool) {
        let mut sinks = self.lock();
        let Some(sinks) = sinks.as_mut() else { return };
        // A request that Ctrl-C cancelled is not the server's miss, unless it was late already. One
        // that the server itself calls cancelled, as with a 499, is judged like any other.
        let record = settled.record();
        let was_late = settled.verdict().violations().next().is_some();
        if is_stopped && record.outcome == Outcome::Cancelled && !was_late {
            sinks.left_out += 1;
            return;
        }
        let is_warm_up = record.attributes.iter().any(|(key, _)| &**key == PHASE);
        sinks.misses += u64::from(settled.verdict().is_miss() && !is_warm_up);
        sinks.run.add(record);
        if let Some(log) = &mut sinks.log {
            log.write(settled);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Sinks>> {
        self.sinks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
