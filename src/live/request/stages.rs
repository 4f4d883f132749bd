//! The named stages of a request, and the pauses among them.

use std::sync::Arc;
use std::time::Duration;

use super::RequestHandle;
use crate::Record;
use crate::model::class::MAX_STAGES;
use crate::support::clock::{Scale, Tick};
use crate::support::micros;
use crate::support::text::bounded;

/// The time in which at least one guard was alive.
#[derive(Debug, Default)]
struct Stopwatch {
    ticks: u64,
    guards: u32,
    since: u64,
}

impl Stopwatch {
    fn enter(&mut self, now: Tick) {
        if self.guards == 0 {
            self.since = now.0;
        }
        self.guards = self.guards.saturating_add(1);
    }

    fn leave(&mut self, now: Tick) {
        if self.guards == 1 {
            self.ticks = self.ticks_by(now);
        }
        self.guards = self.guards.saturating_sub(1);
    }

    fn ticks_by(&self, now: Tick) -> u64 {
        let running = u64::from(self.guards > 0) * now.0.saturating_sub(self.since);
        self.ticks.saturating_add(running)
    }
}

/// All of a request's pauses together, however many names they have.
#[derive(Debug, Default)]
pub(super) struct Pauses {
    stopwatch: Stopwatch,
    /// The ticks that the timeline has taken out of its gaps.
    told: u64,
}

impl Pauses {
    pub(super) fn is_running(&self) -> bool {
        self.stopwatch.guards > 0
    }

    pub(super) fn ticks_by(&self, now: Tick) -> u64 {
        self.stopwatch.ticks_by(now)
    }

    pub(super) fn untold(&self, now: Tick) -> u64 {
        self.ticks_by(now).saturating_sub(self.told)
    }

    pub(super) fn tell(&mut self, now: Tick) -> u64 {
        let untold = self.untold(now);
        self.told += untold;
        untold
    }

    pub(super) fn untell(&mut self, ticks: u64) {
        self.told = self.told.saturating_sub(ticks);
    }
}

#[derive(Debug, Default)]
pub(super) struct Stages {
    named: Vec<Stage>,
    pub(super) pauses: Pauses,
}

#[derive(Debug)]
struct Stage {
    name: Arc<str>,
    stopwatch: Stopwatch,
    /// Microseconds that were measured elsewhere.
    added: u64,
    is_pause: bool,
}

impl Stages {
    pub(super) fn add(&mut self, name: &str, took: Duration) {
        if let Some((_, stage)) = self.named(name) {
            stage.added = stage.added.saturating_add(micros::round(took));
        }
    }

    /// The stage of this name with its index. It is added if it is new and there is room.
    fn named(&mut self, name: &str) -> Option<(usize, &mut Stage)> {
        let name = bounded(name);
        let known = self.named.iter().position(|stage| *stage.name == *name);
        let index = known.unwrap_or(self.named.len());
        if known.is_none() && index < MAX_STAGES {
            self.named.push(Stage {
                name: name.into(),
                stopwatch: Stopwatch::default(),
                added: 0,
                is_pause: false,
            });
        }
        Some((index, self.named.get_mut(index)?))
    }

    pub(super) fn write_to(&self, record: &mut Record, end: Tick, scale: Scale) {
        for stage in &self.named {
            let timed = scale.micros(Tick(0), Tick(stage.stopwatch.ticks_by(end)));
            let took = Duration::from_micros(timed.saturating_add(stage.added));
            record.stages.push((Arc::clone(&stage.name), took));
            record
                .pauses
                .extend(stage.is_pause.then(|| Arc::clone(&stage.name)));
        }
    }
}

/// A running stage of a request, from [`RequestHandle::stage`] or [`RequestHandle::pause`].
/// Dropping it stops the stage.
///
/// It is `Send` and `'static`, so it can wait in a queue with its job.
#[derive(Debug)]
#[must_use = "the stage stops when this is dropped"]
pub struct StageGuard {
    request: RequestHandle,
    /// `None` if the request had no room for its name. A pause is a pause all the same.
    index: Option<usize>,
    is_pause: bool,
}

impl StageGuard {
    pub(super) fn enter(request: &RequestHandle, name: &str, is_pause: bool) -> Self {
        let mut index = None;
        request.update(|details| {
            if is_pause {
                // Before the clock is read, so that upkeep cannot take any of it for silence.
                request.0.handoff.set_needs_lock(true);
            }
            let (stages, now) = (&mut details.extras().stages, request.shared().clock.now());
            if is_pause {
                stages.pauses.stopwatch.enter(now);
            }
            index = stages.named(name).map(|(index, stage)| {
                stage.stopwatch.enter(now);
                stage.is_pause |= is_pause;
                index
            });
        });
        Self {
            request: request.clone(),
            index,
            is_pause,
        }
    }
}

impl Drop for StageGuard {
    fn drop(&mut self) {
        self.request.update(|details| {
            let (stages, now) = (
                &mut details.extras().stages,
                self.request.shared().clock.now(),
            );
            if self.is_pause {
                stages.pauses.stopwatch.leave(now);
                // A turn that is dropped in a tool drops this guard just before its tracker.
                self.request.0.handoff.reopen();
            }
            if let Some(stage) = self.index.and_then(|index| stages.named.get_mut(index)) {
                stage.stopwatch.leave(now);
            }
        });
    }
}
