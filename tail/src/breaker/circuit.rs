//! The breaker's states. Time is passed in.

use std::time::Duration;

use goodput::Slo;
use tokio::time::Instant;

use super::BreakerState;
use super::window::Window;

const PROBES: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) threshold: f64,
    pub(super) window: Duration,
    pub(super) cooldown: Duration,
    pub(super) min_samples: u64,
}

impl Settings {
    pub(super) fn new() -> Self {
        Self {
            threshold: 0.5,
            window: Duration::from_secs(10),
            cooldown: Duration::from_secs(5),
            min_samples: 1,
        }
    }

    /// These settings with the `min_samples` of a class, which a reload can change.
    pub(super) fn under(self, slo: &Slo) -> Self {
        Self {
            min_samples: slo.min_samples().max(1),
            ..self
        }
    }
}

/// Counts changes of state. A call that began before the last one says nothing about the present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Epoch(u64);

/// What became known about one call to the primary.
#[derive(Clone, Copy)]
pub(super) enum News {
    /// Its first output came in time. The call counts from here on: if good calls counted only at
    /// their end, the misses of a burst would all be in before any of them.
    Began,
    Good,
    Missed {
        began: Option<Instant>,
    },
    /// It ended in a way that says nothing about the primary.
    Void,
}

#[derive(Debug, Default)]
pub(super) struct Circuit {
    phase: Phase,
    epoch: Epoch,
}

#[derive(Debug)]
enum Phase {
    Closed(Window),
    Open {
        since: Instant,
    },
    HalfOpen {
        since: Instant,
        sent: u32,
        good: u32,
    },
}

impl Default for Phase {
    fn default() -> Self {
        Self::Closed(Window::default())
    }
}

impl Circuit {
    pub(super) fn state(&self) -> BreakerState {
        match self.phase {
            Phase::Closed(_) => BreakerState::Closed,
            Phase::Open { .. } => BreakerState::Open,
            Phase::HalfOpen { .. } => BreakerState::HalfOpen,
        }
    }

    pub(super) fn admit(&mut self, settings: &Settings, now: Instant) -> Option<Epoch> {
        match &mut self.phase {
            Phase::Closed(_) => {}
            Phase::Open { since } if now - *since < settings.cooldown => return None,
            Phase::Open { .. } => self.enter(Phase::HalfOpen {
                since: now,
                sent: 1,
                good: 0,
            }),
            Phase::HalfOpen { sent, .. } if *sent < PROBES => *sent += 1,
            Phase::HalfOpen { since, .. } if now - *since < settings.cooldown => return None,
            // One more for each cooldown, or a probe that nobody reads would hold the breaker here.
            Phase::HalfOpen { since, .. } => *since = now,
        }
        Some(self.epoch)
    }

    pub(super) fn learn(&mut self, epoch: Epoch, news: News, settings: &Settings, now: Instant) {
        if epoch != self.epoch {
            return;
        }
        match (&mut self.phase, news) {
            (Phase::Closed(window), News::Began) => {
                window.add_call(settings, now);
            }
            (Phase::Closed(window), News::Missed { began }) => {
                let is_failing = window.add_miss(began, settings, now);
                if is_failing {
                    self.enter(Phase::Open { since: now });
                }
            }
            (Phase::HalfOpen { .. }, News::Missed { .. }) => self.enter(Phase::Open { since: now }),
            (Phase::HalfOpen { sent, .. }, News::Void) => *sent = sent.saturating_sub(1),
            (Phase::HalfOpen { good, .. }, News::Good) => {
                *good += 1;
                if *good == PROBES {
                    self.enter(Phase::default());
                }
            }
            _ => {}
        }
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.epoch.0 += 1;
    }
}
