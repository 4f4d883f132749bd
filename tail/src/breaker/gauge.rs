use std::time::Duration;

use tokio::time::Instant;

use super::BreakerState;

const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// The breaker's state as a metric.
#[derive(Debug)]
#[cfg_attr(
    not(any(feature = "metrics-0_24", feature = "metrics-0_25")),
    allow(dead_code)
)]
pub(super) struct Gauge {
    name: String,
    class: String,
    kept_alive_at: Option<Instant>,
}

impl Gauge {
    pub(super) fn new(prefix: &str, class: &str) -> Self {
        Self {
            name: format!("{prefix}_{}", goodput::metric::BREAKER_STATE),
            // The Prometheus exporter takes a backslash for an escape that is already in place.
            class: class.replace('\\', r"\\"),
            kept_alive_at: None,
        }
    }

    /// Sets the gauge again now and then, for a recorder that came late or forgets idle series.
    pub(super) fn keep_alive(&mut self, state: BreakerState, now: Instant) {
        if self.kept_alive_at.is_none_or(|at| now - at >= KEEP_ALIVE) {
            self.kept_alive_at = Some(now);
            self.show(state);
        }
    }

    #[cfg_attr(
        not(any(feature = "metrics-0_24", feature = "metrics-0_25")),
        allow(unused)
    )]
    pub(super) fn show(&self, state: BreakerState) {
        let value = match state {
            BreakerState::Closed => 0.0,
            BreakerState::HalfOpen => 1.0,
            BreakerState::Open => 2.0,
        };
        macro_rules! set_on {
            ($metrics:ident) => {
                $metrics::describe_gauge!(
                    self.name.clone(),
                    $metrics::Unit::Count,
                    "The state of the circuit breaker: 0 closed, 1 half open, 2 open."
                );
                let labels = [(goodput::metric::label::CLASS, self.class.clone())];
                $metrics::gauge!(self.name.clone(), &labels).set(value);
            };
        }
        #[cfg(feature = "metrics-0_24")]
        set_on!(metrics_0_24);
        #[cfg(feature = "metrics-0_25")]
        set_on!(metrics_0_25);
    }
}
