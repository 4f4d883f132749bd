//! What the application tells of an open request, on its way to the record.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::shared_stall::SharedStall;
use super::stages::Stages;
use crate::live::trace::Trace;
use crate::model::record::TraceId;
use crate::model::verdict::Expected;
use crate::series::{LabelSet, Names};
use crate::support::clock::{Scale, Tick};
use crate::support::text::bounded;
use crate::timeline::Reports;
use crate::{Outcome, Record};

pub(in crate::live) const MAX_ATTRIBUTES: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Details {
    pub(super) started_unix_millis: u64,
    pub(super) id: Option<Arc<str>>,
    pub(super) trace_id: Option<TraceId>,
    /// Whoever ends the request takes it, to drop it under no lock.
    pub(super) trace: Option<Arc<Trace>>,
    pub(super) model: Option<Arc<str>>,
    /// In the order of their names.
    pub(super) labels: Vec<(Arc<str>, Arc<str>)>,
    /// The series that a miss has been counted in, which the rest is then counted in too.
    pub(super) counted_in: Option<Arc<LabelSet>>,
    /// Whether its class, model or labels have changed since upkeep last made its series.
    pub(super) is_newly_named: bool,
    pub(super) generates_nothing: bool,
    pub(super) finish_word: Option<Arc<str>>,
    /// How many chunks had come at that word, unless a pause has followed it.
    pub(super) chunks_at_word: Option<u64>,
    pub(super) route: Option<Arc<str>>,
    pub(super) status: Option<u16>,
    pub(super) outcome: Option<Outcome>,
    /// `None` until somebody says, and until then it is taken to be.
    pub(super) streamed: Option<bool>,
    pub(super) target_tokens: Option<u32>,
    pub(super) reports: Reports,
    /// By the size of its body, since a server counts them only at the end.
    pub(super) guessed_input_tokens: Option<u32>,
    /// Apart, because most requests have none and every open one would pay for the room.
    pub(super) extras: Option<Box<Extras>>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Extras {
    pub(super) stages: Stages,
    attributes: Vec<(Arc<str>, Arc<str>)>,
    pub(super) replica: Option<Arc<str>>,
    pub(super) retries: u32,
    pub(super) hedges: u32,
    pub(super) hedge_won: bool,
    pub(super) fallback: bool,
    pub(super) has_ended_output: bool,
    pub(super) shared_stall: SharedStall,
    /// The key under which the log has noted it.
    #[cfg(feature = "log")]
    pub(super) log_key: Option<u64>,
    #[cfg(feature = "log")]
    pub(super) noted_at_age: u64,
    #[cfg(feature = "log")]
    pub(super) noted_in_file: u64,
    #[cfg(feature = "log")]
    pub(super) was_stalled: bool,
}

impl Details {
    pub(super) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub(super) fn names(&self) -> Names<'_> {
        Names {
            model: self.model.as_deref(),
            labels: &self.labels,
        }
    }

    /// An empty value takes the label away.
    pub(super) fn set_label(&mut self, name: &Arc<str>, value: &str) {
        let place = self.labels.partition_point(|(known, _)| known < name);
        if self
            .labels
            .get(place)
            .is_some_and(|(known, _)| known == name)
        {
            self.labels.remove(place);
        }
        if !value.is_empty() {
            self.labels
                .insert(place, (Arc::clone(name), bounded(value).into()));
        }
    }

    /// Ticks spent in pauses that the timeline has not been told of.
    pub(super) fn paused_since_chunk(&self, now: Tick) -> u64 {
        let extras = self.extras.as_ref();
        extras.map_or(0, |extras| extras.stages.pauses.untold(now))
    }

    /// Ticks spent in all pauses.
    pub(super) fn paused_by(&self, now: Tick) -> u64 {
        let extras = self.extras.as_ref();
        extras.map_or(0, |extras| extras.stages.pauses.ticks_by(now))
    }

    pub(super) fn is_paused(&self) -> bool {
        let extras = self.extras.as_ref();
        extras.is_some_and(|extras| extras.stages.pauses.is_running())
    }

    pub(super) fn expected(&self) -> Expected {
        let target_tokens = self.target_tokens.map(u64::from);
        match (self.generates_nothing, self.streamed) {
            (true, _) => Expected::NoOutput,
            (false, Some(false)) => Expected::OnePiece { target_tokens },
            (false, _) => Expected::Stream,
        }
    }

    /// Moves everything but the reports into a record, stopping at `end` the stages that still run.
    #[inline]
    pub(super) fn move_to(&mut self, record: &mut Record, end: Tick, scale: Scale) {
        let started = Duration::from_millis(self.started_unix_millis);
        record.id = self.id.take();
        if let Some(id) = self.trace_id.take() {
            record.trace_id = Some(id.digits);
            record.trace_sampled = (!id.is_sampled).then_some(false);
        }
        record.started_at = SystemTime::UNIX_EPOCH.checked_add(started);
        record.model = self.model.take();
        record.route = self.route.take();
        record.streamed = self.streamed.or(Some(true));
        record.status = self.status;
        record.outcome = self.outcome.unwrap_or(record.outcome);
        record.generates = self.generates_nothing.then_some(false);
        record.input_tokens = self.reports.input.map(u64::from);
        record.cached_tokens = self.reports.cached.map(u64::from);
        record.choices = Some(self.reports.choices.into()).filter(|&choices| choices > 1);
        record.target_tokens = self.target_tokens.map(u64::from);
        record.labels = std::mem::take(&mut self.labels);
        record.finish_word = self.finish_word.take();
        if let Some(extras) = self.extras.take() {
            extras.stages.write_to(record, end, scale);
            record.replica = extras.replica.or(record.replica.take());
            let stall = extras.shared_stall;
            record.shared_stall = (stall.longest > 0).then(|| Duration::from_micros(stall.longest));
            record.nearby_prompt_tokens = stall.nearby_prompt;
            record.retries = extras.retries;
            record.hedges = extras.hedges;
            record.hedge_won = extras.hedge_won;
            record.fallback = extras.fallback;
            record.attributes = extras.attributes;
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
}
