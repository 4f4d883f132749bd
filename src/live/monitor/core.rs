//! What all of a monitor's shards share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use super::ledger::Ledger;
use crate::export::{self, Export, GenAi, SeriesId};
use crate::model::config::ClassId;
use crate::support::clock::Tick;
use crate::support::lock::lock;
use crate::support::text;
use crate::{Clock, Config, Error, Settled};

pub(crate) struct Core {
    pub(crate) clock: Clock,
    pub(crate) config: Config,
    pub(crate) export: Export,
    pub(super) sinks: Sinks,
    born: Tick,
    /// One for each class.
    ledgers: Box<[Mutex<Ledger>]>,
    warned_of_class: AtomicBool,
}

type Callback = Box<dyn Fn(&Settled) + Send + Sync>;

/// Where settled requests go, beside the metrics.
#[derive(Default)]
pub(super) struct Sinks {
    pub(super) callbacks: Vec<Callback>,
    #[cfg(feature = "log")]
    pub(super) log: Option<crate::log::RecordLog>,
}

/// Without the feature there is no log, and nothing for it to drop.
impl Sinks {
    pub(super) fn has_log(&self) -> bool {
        #[cfg(feature = "log")]
        return self.log.is_some();
        #[cfg(not(feature = "log"))]
        false
    }

    /// The records that the log has dropped since this was last asked.
    pub(super) fn take_dropped(&self) -> Vec<(SeriesId, u64)> {
        #[cfg(feature = "log")]
        if let Some(log) = &self.log {
            return log.take_dropped();
        }
        Vec::new()
    }
}

impl Core {
    pub(super) fn new(
        config: Config,
        clock: Clock,
        gen_ai: Option<GenAi>,
        sinks: Sinks,
    ) -> Result<Self, Error> {
        let ledgers = config
            .classes()
            .map(|(_, class)| Ledger::new(class).map(Mutex::new));
        Ok(Self {
            ledgers: ledgers.collect::<Result<_, _>>()?,
            export: Export::new(&config, gen_ai, sinks.has_log()),
            born: clock.now(),
            warned_of_class: AtomicBool::new(false),
            clock,
            config,
            sinks,
        })
    }

    /// The monitor's age at `tick`, in microseconds: the time axis of its windows.
    #[inline]
    pub(super) fn age(&self, tick: Tick) -> u64 {
        self.clock.scale().micros(self.born, tick)
    }

    pub(super) fn ledger(&self, class: ClassId) -> Option<MutexGuard<'_, Ledger>> {
        self.ledgers.get(class.index()).map(lock)
    }

    pub(crate) fn class_or_default(&self, name: &str) -> ClassId {
        self.config.id_of(name).unwrap_or_else(|| {
            if !self.warned_of_class.swap(true, Ordering::Relaxed) {
                tracing::warn!(
                    target: "goodput",
                    class = text::bounded(name),
                    default_class = self.config.default_class(),
                    "unknown class; this and any other unknown class is judged as the default one",
                );
            }
            ClassId::default()
        })
    }

    /// Tells the trace, the log and the callbacks of a settled request. No lock may be held.
    #[inline]
    #[cfg_attr(not(feature = "log"), expect(unused_variables))]
    pub(crate) fn announce(&self, settled: &Settled, series: SeriesId, span: &tracing::Span) {
        export::trace(settled, span);
        #[cfg(feature = "log")]
        if let Some(log) = &self.sinks.log {
            log.send(series, settled);
        }
        for callback in &self.sinks.callbacks {
            // The panic hook has reported it. Going further would break the stream, or abort.
            let _ = catch_unwind(AssertUnwindSafe(|| callback(settled)));
        }
    }

    #[cfg(feature = "log")]
    pub(super) fn flush(&self) -> Result<(), Error> {
        self.sinks.log.as_ref().map_or(Ok(()), |log| log.flush())
    }
}
