//! The circuit breaker: `circuit` decides, and `trial` judges one call.

mod circuit;
mod trial;
mod window;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use goodput::Gauge;
use goodput::metric::{BREAKER_STATE, label};
use goodput::{Monitor, Slo};
use tokio::time::Instant;

use crate::error::{ConfigError, check_share};
use circuit::{Circuit, Settings};
pub(crate) use trial::Trial;

/// Sends calls straight to their fallback while the primary keeps missing its objectives.
///
/// The primary is judged against the limits of one class, on its own time: waiting before the call,
/// pauses and a slow consumer are not held against it, and the fallback's results do not count for it. An
/// error or a timeout is a miss too. A late first token or a stall counts at once; the rest is
/// judged when the call is dropped.
///
/// The breaker opens when half of the primary's recent calls missed. After a cooldown it lets three
/// probes through, closes if they are good, and opens again if one misses.
///
/// Make one for each class, and pass it to [`Call::breaker`](crate::Call::breaker). Clones share
/// their state.
///
/// ```
/// use goodput::{Monitor, Slo};
/// use goodput_tail::{Breaker, BreakerState};
/// use std::time::Duration;
///
/// let monitor = Monitor::new(Slo::builder().ttft(Duration::from_secs(2)).build()?)?;
/// let breaker = Breaker::new(&monitor, "default")?
///     .cooldown(Duration::from_secs(30))
///     .threshold(0.25)?;
/// assert_eq!(breaker.state(), BreakerState::Closed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Breaker {
    settings: Settings,
    shared: Arc<Shared>,
}

struct Shared {
    class: String,
    /// Only its config is read, so a panic elsewhere cannot leave the breaker broken.
    monitor: AssertUnwindSafe<Monitor>,
    live: Mutex<Live>,
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared")
            .field("class", &self.class)
            .field("live", &self.live)
            .finish_non_exhaustive()
    }
}

/// Under one lock, so that the gauge sees the changes in their order.
#[derive(Debug)]
struct Live {
    circuit: Circuit,
    gauge: Gauge,
    /// The class's limits. They outlast the class, if a reload removes it.
    slo: Arc<Slo>,
}

/// Where a [`Breaker`] sends calls. The gauge `llm_breaker_state` shows it as 0, 1 or 2.
///
/// If a class has several breakers, the gauge shows the highest state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BreakerState {
    /// Every call goes to the primary (0).
    Closed,
    /// A few calls probe the primary, and the rest go to their fallback (1).
    HalfOpen,
    /// Every call goes to its fallback (2).
    Open,
}

impl fmt::Display for BreakerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Closed => "closed",
            Self::HalfOpen => "half open",
            Self::Open => "open",
        })
    }
}

impl Breaker {
    /// A closed breaker that holds the primary to the limits of `class`, in the config in force.
    ///
    /// # Errors
    ///
    /// If the monitor has no such class. A monitor made from one `Slo` calls it `"default"`.
    pub fn new(monitor: &Monitor, class: &str) -> Result<Self, ConfigError> {
        let config = monitor.config();
        let slo = config
            .class(class)
            .ok_or_else(|| ConfigError::unknown_class(class, &config))?
            .slo();
        let help = "The state of the circuit breaker: 0 closed, 1 half open, 2 open.";
        let gauge = monitor.gauge(BREAKER_STATE, help, &[(label::CLASS, class)]);
        gauge.set(0.0);
        let circuit = Circuit::default();
        Ok(Self {
            settings: Settings::new(),
            shared: Arc::new(Shared {
                class: class.to_owned(),
                monitor: AssertUnwindSafe(monitor.clone()),
                live: Mutex::new(Live {
                    circuit,
                    gauge,
                    slo: Arc::new(slo.clone()),
                }),
            }),
        })
    }

    /// Opens when this `share` of the primary's recent calls missed. The default is 0.5.
    ///
    /// # Errors
    ///
    /// If `share` is not above 0 and at most 1.
    pub fn threshold(mut self, share: f64) -> Result<Self, ConfigError> {
        self.settings.threshold = check_share("breaker threshold", share)?;
        Ok(self)
    }

    /// How far back "recent" goes. The default is 10 s. In light traffic it goes further, until it
    /// holds the class's `min_samples` calls; with fewer than that the breaker does not open.
    pub fn window(mut self, window: Duration) -> Self {
        self.settings.window = window;
        self
    }

    /// How long the breaker stays open before the next call probes the primary. The default is 5 s.
    pub fn cooldown(mut self, cooldown: Duration) -> Self {
        self.settings.cooldown = cooldown;
        self
    }

    /// The state as the last call left it.
    #[must_use]
    pub fn state(&self) -> BreakerState {
        self.lock().circuit.state()
    }

    /// Lets a call try the primary, or not.
    pub(crate) fn admit(&self, now: Instant) -> Option<Trial> {
        let epoch = self.update(|circuit| circuit.admit(&self.settings, now))?;
        Some(Trial::new(self.clone(), epoch, self.slo_in_force()))
    }

    fn slo_in_force(&self) -> Arc<Slo> {
        let config = self.shared.monitor.config();
        let mut live = self.lock();
        if let Some(class) = config.class(&self.shared.class)
            && *class.slo() != *live.slo
        {
            live.slo = Arc::new(class.slo().clone());
        }
        Arc::clone(&live.slo)
    }

    fn update<R>(&self, change: impl FnOnce(&mut Circuit) -> R) -> R {
        let mut live = self.lock();
        let before = live.circuit.state();
        let result = change(&mut live.circuit);
        let state = live.circuit.state();
        if state == before {
            return result;
        }
        live.gauge.set(match state {
            BreakerState::Closed => 0.0,
            BreakerState::HalfOpen => 1.0,
            BreakerState::Open => 2.0,
        });
        drop(live);

        let class = self.shared.class.as_str();
        if before == BreakerState::Closed {
            tracing::warn!(class, "the primary keeps missing; its breaker is {state}");
        } else {
            tracing::info!(class, "the primary's breaker is {state}");
        }
        result
    }

    fn lock(&self) -> MutexGuard<'_, Live> {
        let live = &self.shared.live;
        live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
