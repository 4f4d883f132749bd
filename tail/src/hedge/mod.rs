//! When a second attempt starts, and whether it can be afforded.

mod budget;
mod race;
mod recent;

use std::sync::Arc;
use std::time::Duration;

use goodput::{Monitor, RequestHandle};

use crate::error::{ConfigError, check_share};
use budget::{Budget, Ticket};
pub(crate) use race::{Primary, Race};

const DEFAULT_BUDGET: f64 = 0.1;

/// A policy for starting a second attempt when the first token is late.
///
/// Make one for each pool of upstreams, and pass it to [`Call::hedge`](crate::Call::hedge) for each
/// request that is safe to run twice. Clones share the budget.
///
/// The delay runs from the request's arrival, but not in a [pause](RequestHandle::pause). A request
/// that reaches the call late still gives its first attempt half of the delay.
///
/// ```
/// use goodput::{Monitor, Slo};
/// use goodput_tail::Hedge;
/// use std::time::Duration;
///
/// let monitor = Monitor::new(Slo::builder().ttft(Duration::from_secs(2)).build()?)?;
/// let hedge = Hedge::at_p95(&monitor)
///     .max_delay(Duration::from_secs(1))
///     .budget(0.08)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Hedge {
    delay: Delay,
    max_delay: Duration,
    budget: Arc<Budget>,
}

#[derive(Clone, Debug)]
enum Delay {
    Fixed(Duration),
    Recent(Monitor),
}

impl Hedge {
    /// Hedges a request that has no output by the recent p95 TTFT of its class.
    ///
    /// Nothing is hedged while the class has fewer recent samples than its `min_samples`. Where the
    /// class's TTFT limit grows with the prompt, and the request's input tokens have been given, the
    /// delay is at least what the limit adds for them.
    ///
    /// The fallback's answers count in the p95 too, so the delay can be short after an outage.
    pub fn at_p95(monitor: &Monitor) -> Self {
        Self::new(Delay::Recent(monitor.clone()))
    }

    /// Hedges a request that has no output `delay` after its arrival.
    pub fn after(delay: Duration) -> Self {
        Self::new(Delay::Fixed(delay))
    }

    fn new(delay: Delay) -> Self {
        Self {
            delay,
            max_delay: Duration::MAX,
            budget: Arc::new(Budget::new(DEFAULT_BUDGET)),
        }
    }

    /// Never waits longer than `max_delay` to hedge.
    ///
    /// When more than 5% of attempts stall, the p95 is itself a stall, and a hedge that waits for it
    /// is too late to help. A good value is the TTFT limit less a typical TTFT.
    pub fn max_delay(mut self, max_delay: Duration) -> Self {
        self.max_delay = max_delay;
        self
    }

    /// Starts a new budget: hedges and retries together stay within this `share` of the calls that
    /// use it. The default is 0.1.
    ///
    /// The budget starts empty. Quiet times save up at most ten attempts, plus the shares of the
    /// calls that wait for a first token at one time.
    ///
    /// # Errors
    ///
    /// If `share` is not above 0 and at most 1.
    pub fn budget(mut self, share: f64) -> Result<Self, ConfigError> {
        self.budget = Arc::new(Budget::new(check_share("hedge budget", share)?));
        Ok(self)
    }

    /// The plan for a request whose first attempt starts now.
    pub(crate) fn plan(&self, request: &RequestHandle) -> Plan {
        let delay = match &self.delay {
            Delay::Fixed(delay) => Some(*delay),
            Delay::Recent(monitor) => recent::delay(monitor, request),
        };
        let wait = delay.map(|delay| {
            let delay = delay.min(self.max_delay);
            // TTFT runs from arrival, but a request that spent the delay in a queue or in retrieval
            // says nothing about its upstream until that has had some time too.
            delay.saturating_sub(request.elapsed()).max(delay / 2)
        });
        Plan {
            wait,
            ticket: self.budget.enter(),
        }
    }
}

/// One request's right to a second attempt.
pub(crate) struct Plan {
    /// From the first attempt's start to the hedge.
    wait: Option<Duration>,
    ticket: Ticket,
}
