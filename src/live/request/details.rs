//! What the application tells of an open request, on its way to the record.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::export::Label;
use crate::model::class::MAX_STAGES;
use crate::support::clock::{Scale, Tick};
use crate::support::micros;
use crate::support::text::bounded;
use crate::timeline::Reports;
use crate::{Outcome, Record};

const MAX_ATTRIBUTES: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct Details {
    pub(super) started_unix_millis: u64,
    pub(crate) id: Option<Arc<str>>,
    pub(crate) model: Option<Arc<str>>,
    /// The `model` label of its metrics. It stays as it is once a miss has been counted under it.
    pub(crate) label: Label,
    pub(super) route: Option<Arc<str>>,
    pub(super) status: Option<u16>,
    pub(super) outcome: Option<Outcome>,
    pub(super) is_unstreamed: bool,
    pub(super) target_tokens: Option<u32>,
    pub(super) reports: Reports,
    /// Apart, because most requests have none and every open one would pay for the room.
    extras: Option<Box<Extras>>,
}

#[derive(Debug, Default)]
pub(super) struct Extras {
    stages: Vec<Stage>,
    attributes: Vec<(Arc<str>, Arc<str>)>,
    pub(super) retries: u32,
    pub(super) hedges: u32,
    pub(super) hedge_won: bool,
    pub(super) fallback: bool,
}

#[derive(Debug)]
pub(super) struct Stage {
    name: Arc<str>,
    micros: u64,
    /// How many guards are alive. While there is one, the stage has been running `since`.
    guards: u32,
    since: Tick,
}

impl Details {
    pub(super) fn new(started_unix_millis: u64) -> Self {
        Self {
            started_unix_millis,
            ..Self::default()
        }
    }

    pub(super) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// Moves everything but the reports into a record, stopping at `end` the stages that still run.
    #[inline]
    pub(super) fn take_record(&mut self, end: Tick, scale: Scale) -> Record {
        let extras = self
            .extras
            .take()
            .map_or_else(Extras::default, |extras| *extras);
        let stages = extras.stages.into_iter().map(|stage| {
            let took = Duration::from_micros(stage.micros_by(end, scale));
            (stage.name, took)
        });
        let started = Duration::from_millis(self.started_unix_millis);
        Record {
            id: self.id.take(),
            started_at: SystemTime::UNIX_EPOCH.checked_add(started),
            model: self.model.take(),
            route: self.route.take(),
            streamed: Some(!self.is_unstreamed),
            status: self.status,
            input_tokens: self.reports.input.map(u64::from),
            cached_tokens: self.reports.cached.map(u64::from),
            target_tokens: self.target_tokens.map(u64::from),
            stages: stages.collect(),
            retries: extras.retries,
            hedges: extras.hedges,
            hedge_won: extras.hedge_won,
            fallback: extras.fallback,
            attributes: extras.attributes,
            ..Record::default()
        }
    }
}

impl Extras {
    pub(super) fn set_attribute(&mut self, key: &str, value: &str) {
        let (key, value) = (bounded(key), bounded(value));
        if let Some((_, old)) = self
            .attributes
            .iter_mut()
            .find(|(known, _)| **known == *key)
        {
            *old = value.into();
        } else if self.attributes.len() < MAX_ATTRIBUTES {
            self.attributes.push((key.into(), value.into()));
        }
    }

    /// The index of the stage of this name, which is added if it is new and there is room.
    pub(super) fn stage_index(&mut self, name: &str) -> Option<usize> {
        let name = bounded(name);
        let known = self.stages.iter().position(|stage| *stage.name == *name);
        known.or_else(|| {
            let index = self.stages.len();
            (index < MAX_STAGES).then(|| {
                self.stages.push(Stage {
                    name: name.into(),
                    micros: 0,
                    guards: 0,
                    since: Tick(0),
                });
                index
            })
        })
    }

    pub(super) fn stage(&mut self, index: usize) -> Option<&mut Stage> {
        self.stages.get_mut(index)
    }
}

impl Stage {
    pub(super) fn add(&mut self, took: Duration) {
        self.micros = self.micros.saturating_add(micros::round(took));
    }

    pub(super) fn enter(&mut self, now: Tick) {
        if self.guards == 0 {
            self.since = now;
        }
        self.guards = self.guards.saturating_add(1);
    }

    pub(super) fn leave(&mut self, now: Tick, scale: Scale) {
        if self.guards == 1 {
            self.micros = self.micros_by(now, scale);
        }
        self.guards = self.guards.saturating_sub(1);
    }

    fn micros_by(&self, now: Tick, scale: Scale) -> u64 {
        let running = if self.guards > 0 {
            scale.micros(self.since, now)
        } else {
            0
        };
        self.micros.saturating_add(running)
    }
}
