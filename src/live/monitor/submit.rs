//! Taking in a record that was timed elsewhere.

use std::sync::Arc;
use std::time::Duration;

use crate::live::plan::{EarlyMisses, Plan};
use crate::live::request::MAX_ATTRIBUTES;
use crate::model::class::MAX_STAGES;
use crate::support::error::{Error, Kind};
use crate::support::micros;
use crate::support::text::{MAX_BYTES, bounded};
use crate::{Grade, Objective, Record, Settled};

impl Plan {
    pub(super) fn submit(&self, mut record: Record) -> Result<Settled, Error> {
        if let Some(name) = &record.class {
            // This warns of a name that is unknown.
            self.class_id(name);
        }
        let class = self.class(self.config.id_for(&record));
        (record.class, record.unclassed) = (Some(Arc::clone(&class.name)), false);
        record.replica = record.replica.or_else(|| self.shared.replica.clone());
        keep_within_limits(&mut record, self);
        self.config.vocabulary().decide(&mut record);

        let has_time = Objective::TIMED.iter().any(|&it| record.time(it).is_some());
        let settled = Settled::new(record, &class.class);
        if !has_time && settled.verdict().grade() == Grade::Unjudged {
            let class = class.name.to_string();
            return Err(Kind::NoTime { class }.into());
        }
        self.count(
            class,
            &settled,
            self.clock.now(),
            EarlyMisses::default(),
            &[],
        );
        self.shared.listeners.tell_of_submitted(&settled);
        Ok(settled)
    }
}

/// Holds a record to what a live one keeps to.
fn keep_within_limits(record: &mut Record, plan: &Plan) {
    record
        .labels
        .retain(|(name, value)| plan.label_name(name).is_some() && !value.is_empty());
    // Of two values for one label, the last holds.
    record.labels.reverse();
    record.labels.sort_by(|one, other| one.0.cmp(&other.0));
    record
        .labels
        .dedup_by(|later, earlier| later.0 == earlier.0);
    record.attributes.truncate(MAX_ATTRIBUTES);
    record.stages.truncate(MAX_STAGES);
    record.pauses.truncate(MAX_STAGES);

    let single = [
        &mut record.id,
        &mut record.model,
        &mut record.route,
        &mut record.replica,
        &mut record.trace_id,
        &mut record.finish_word,
    ];
    let pairs = record.labels.iter_mut().chain(&mut record.attributes);
    let texts = single
        .into_iter()
        .flatten()
        .chain(pairs.flat_map(|(name, value)| [name, value]))
        .chain(record.stages.iter_mut().map(|(name, _)| name))
        .chain(&mut record.pauses);
    for text in texts.filter(|text| text.len() > MAX_BYTES) {
        *text = Arc::from(bounded(text));
    }
    let counts = [
        &mut record.input_tokens,
        &mut record.cached_tokens,
        &mut record.output_tokens,
    ];
    for count in counts.into_iter().flatten() {
        *count = (*count).min(u32::MAX.into());
    }
    for &objective in Objective::TIMED {
        let time = record.time(objective).map(micros::round);
        record.set_time(objective, time.map(Duration::from_micros));
    }
}
