//! The named stages of a request, and the pauses among them.

use std::sync::Arc;
use std::time::Duration;

use crate::Record;
use crate::model::class::MAX_STAGES;
use crate::support::clock::{Scale, Tick};
use crate::support::micros;
use crate::support::text::bounded;

/// The time in which at least one guard was alive.
#[derive(Debug, Clone, Default)]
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
#[derive(Debug, Clone, Default)]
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

#[derive(Debug, Clone, Default)]
pub(super) struct Stages {
    named: Vec<Stage>,
    pub(super) pauses: Pauses,
}

#[derive(Debug, Clone)]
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

    /// Gives the stage's index, unless there is no room for its name. A pause is a pause all the same.
    pub(super) fn enter(&mut self, name: &str, is_pause: bool, now: Tick) -> Option<usize> {
        if is_pause {
            self.pauses.stopwatch.enter(now);
        }
        let (index, stage) = self.named(name)?;
        stage.stopwatch.enter(now);
        stage.is_pause |= is_pause;
        Some(index)
    }

    pub(super) fn leave(&mut self, index: Option<usize>, is_pause: bool, now: Tick) {
        if is_pause {
            self.pauses.stopwatch.leave(now);
        }
        if let Some(stage) = index.and_then(|index| self.named.get_mut(index)) {
            stage.stopwatch.leave(now);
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
