use std::fmt;
use std::sync::Arc;

use super::{Core, Lifetime, Monitor, upkeep};
use crate::live::demand::Demand;
use crate::live::listeners::Listeners;
use crate::live::plan::{Shared, Warning};
use crate::live::progress::Watches;
#[cfg(feature = "log")]
use crate::log::RecordLog;
use crate::model::snapshot::OpenRequest;
use crate::push::{self, Sink};
use crate::series::{GenAi, Store};
use crate::support::text::bounded;
use crate::{Clock, Config, Error, Settled};

/// Builds a [`Monitor`]. What it promises is in its [`Config`]; this sets how it runs.
#[must_use]
pub struct MonitorBuilder {
    config: Config,
    clock: Option<Clock>,
    manual_upkeep: bool,
    gen_ai: Option<GenAi>,
    listeners: Listeners,
    has_facade: bool,
    sinks: Vec<Box<dyn Sink>>,
    times_consumers: bool,
    replica: Option<String>,
}

impl MonitorBuilder {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            clock: None,
            manual_upkeep: false,
            gen_ai: None,
            listeners: Listeners::default(),
            has_facade: true,
            sinks: Vec::new(),
            times_consumers: false,
            replica: None,
        }
    }

    /// Reads the time from a [`ManualClock`](crate::ManualClock) or [`Clock::from_fn`], or from
    /// [`Clock::monotonic`].
    ///
    /// The first two imply [`manual_upkeep`](Self::manual_upkeep).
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
        self.listeners.on_record.push(Box::new(callback));
        self
    }

    /// Calls `callback` when an open request becomes certain to miss tier `main`. It is called once
    /// for each such request.
    ///
    /// It runs on the thread that does the upkeep, or takes a snapshot, under no lock. A panic in
    /// it is caught. A miss that shows only at the end goes to [`on_record`](Self::on_record) alone.
    pub fn on_miss(mut self, callback: impl Fn(&OpenRequest) + Send + Sync + 'static) -> Self {
        self.listeners.on_miss.push(Box::new(callback));
        self
    }

    /// Takes each request's trace id from its `tracing` span, when the request starts. The id goes in
    /// the record and in the exemplar of a miss, and wins over a `traceparent` header.
    ///
    /// `id_of` gives 32 hexadecimal digits in lower case, or `None` if the trace is not recorded.
    /// It is then asked about the span's parent. With tracing-opentelemetry, it is:
    ///
    #[cfg_attr(not(doctest), doc = include_str!("samples/trace_id.md"))]
    pub fn trace_id_from(
        mut self,
        id_of: impl Fn(&tracing::Span) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.listeners.trace_id_from = Some(Box::new(id_of));
        self
    }

    /// Records how long the consumer of a stream takes to ask for the next item. The diagnosis of a
    /// miss can then name a [slow consumer](crate::Cause::SlowConsumer). This works with the stream
    /// adapters and the HTTP layer.
    ///
    /// It costs two more reads of the clock for each item.
    pub fn time_consumers(mut self) -> Self {
        self.times_consumers = true;
        self
    }

    /// Names this replica of the service, in its records and snapshots. With a record log, the
    /// default is the host's name. An empty name means none.
    pub fn replica(mut self, name: impl Into<String>) -> Self {
        self.replica = Some(name.into());
        self
    }

    /// Sends nothing to the `metrics` facade, for a service that exports [`Monitor::collect`].
    pub fn without_facade(mut self) -> Self {
        self.has_facade = false;
        self
    }

    /// Also exports every metric to an OpenTelemetry meter, the histograms with our buckets.
    #[cfg(feature = "opentelemetry-0_33")]
    pub fn opentelemetry_0_33(mut self, meter: opentelemetry_0_33::metrics::Meter) -> Self {
        let sink = push::opentelemetry::MeterSink::new(meter);
        self.sinks.push(Box::new(sink));
        self
    }

    /// Writes every settled request to `log`, off the request path.
    #[cfg(feature = "log")]
    pub fn log(mut self, log: RecordLog) -> Self {
        self.listeners.log = Some(log);
        let host = || gethostname::gethostname().to_string_lossy().into_owned();
        self.replica.get_or_insert_with(host);
        self
    }

    /// Also emits the three `gen_ai.server.*` histograms of version 1.41 of OpenTelemetry's
    /// semantic conventions, which are not yet stable.
    ///
    /// `provider` becomes `gen_ai.provider.name`, and `operation` (such as `chat` or
    /// `text_completion`) becomes `gen_ai.operation.name`. A call that generates nothing has the
    /// operation `embeddings`.
    ///
    /// | Histogram | Measures |
    /// |---|---|
    /// | `gen_ai.server.time_to_first_token`, `gen_ai.server.time_per_output_token` | `ttft` and `tpot` of completed streams |
    /// | `gen_ai.server.request.duration` | `e2e` of all requests, with any outcome but `completed` as `error.type` |
    ///
    /// They also have `gen_ai.request.model`, if it is known. On a Prometheus page the dots become
    /// underscores, and `install` and `collect` add `_seconds`, as public dashboards expect.
    ///
    /// They have the conventions' buckets. A later version of the conventions will get its own
    /// option.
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
    pub fn build(mut self) -> Result<Monitor, Error> {
        self.config.check()?;
        let clock = self.clock.unwrap_or_default();
        let wants_thread = clock.is_system() && !self.manual_upkeep;
        if self.has_facade {
            self.sinks.extend(push::facades());
        }
        let has_log = self.listeners.has_log();
        let shared = Shared {
            born: clock.now(),
            clock,
            store: Arc::new(Store::new(&self.config, self.gen_ai, has_log, self.sinks)),
            listeners: self.listeners,
            watches: Watches::new(&self.config),
            demand: Demand::new(),
            replica: self
                .replica
                .filter(|it| !it.is_empty())
                .map(|it| bounded(&it).into()),
            times_consumers: self.times_consumers,
            warned: Default::default(),
        };
        if !self.has_facade {
            shared.silence(Warning::NoRecorder);
        }
        let core = Arc::new(Core::new(self.config, shared)?);
        #[cfg(feature = "prometheus")]
        if self.has_facade {
            super::registry::enlist(&core);
        }
        core.upkeep(true);
        let upkeep = wants_thread.then(|| upkeep::Thread::spawn(Arc::clone(&core)));
        let life = Arc::new(Lifetime {
            _upkeep: upkeep.transpose()?,
            core,
        });
        Ok(Monitor { life, class: None })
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
