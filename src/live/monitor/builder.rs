use std::fmt;
use std::sync::Arc;

use super::core::{Core, Sinks};
use super::{Engine, Monitor, Owner, clash, upkeep};
use crate::export::GenAi;
#[cfg(feature = "log")]
use crate::log::RecordLog;
use crate::{Clock, Config, Error, Settled};

/// Builds a [`Monitor`]. What it promises is in its [`Config`]; this sets how it runs.
#[must_use]
pub struct MonitorBuilder {
    config: Config,
    clock: Option<Clock>,
    manual_upkeep: bool,
    gen_ai: Option<GenAi>,
    sinks: Sinks,
}

impl MonitorBuilder {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            clock: None,
            manual_upkeep: false,
            gen_ai: None,
            sinks: Sinks::default(),
        }
    }

    /// Reads the time from a [`ManualClock`](crate::ManualClock) or [`Clock::from_fn`].
    ///
    /// Either implies [`manual_upkeep`](Self::manual_upkeep).
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = Some(clock.into());
        self
    }

    /// Starts no thread: the application calls [`Monitor::upkeep`] itself.
    pub fn manual_upkeep(mut self) -> Self {
        self.manual_upkeep = true;
        self
    }

    /// Calls `callback` with every settled request, after any given before.
    ///
    /// It runs on the thread that ended the request, under no lock, so it should be quick. A panic
    /// in it is caught.
    pub fn on_record(mut self, callback: impl Fn(&Settled) + Send + Sync + 'static) -> Self {
        self.sinks.callbacks.push(Box::new(callback));
        self
    }

    /// Writes every settled request to `log`, off the request path.
    #[cfg(feature = "log")]
    pub fn log(mut self, log: RecordLog) -> Self {
        self.sinks.log = Some(log);
        self
    }

    /// Also emits the three `gen_ai.server.*` histograms of version 1.41 of OpenTelemetry's
    /// semantic conventions, which are not yet stable.
    ///
    /// `provider` becomes `gen_ai.provider.name`, and `operation` (such as `chat` or
    /// `text_completion`) becomes `gen_ai.operation.name`.
    pub fn otel_gen_ai_v1_41(mut self, provider: &str, operation: &str) -> Self {
        self.gen_ai = Some(GenAi::new(provider, operation));
        self
    }

    /// Makes the monitor.
    ///
    /// # Errors
    ///
    /// If a lone [`Class`](crate::Class) fails the checks of
    /// [`ConfigBuilder::build`](crate::ConfigBuilder::build), or the upkeep thread cannot start.
    pub fn build(self) -> Result<Monitor, Error> {
        self.config.check()?;
        let names = clash::Names::take(&self.config);
        let clock = self.clock.unwrap_or_default();
        let wants_thread = clock.is_system() && !self.manual_upkeep;
        let engine = Arc::new(Engine::new(Core::new(
            self.config,
            clock,
            self.gen_ai,
            self.sinks,
        )?));
        engine.upkeep();
        let upkeep = wants_thread.then(|| upkeep::Thread::spawn(Arc::clone(&engine)));
        Ok(Monitor(Arc::new(Owner {
            _upkeep: upkeep.transpose()?,
            _names: names,
            engine,
        })))
    }
}

impl fmt::Debug for MonitorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MonitorBuilder")
            .field("config", &self.config)
            .field("clock", &self.clock)
            .field("manual_upkeep", &self.manual_upkeep)
            .finish_non_exhaustive()
    }
}
