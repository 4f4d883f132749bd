//! Tells a hung service from a busy one, from what upkeep sees and from how requests end.

mod look;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub(super) use look::Waiter;
use look::{Look, Output};
use watch::Watch;

use crate::support::lock::lock;
use crate::support::micros;
use crate::{Config, Outcome, Progress, Record};

/// Only values that have lately had a request are watched, but a flood of them must end somewhere.
const MAX_VALUES: usize = 4096;

type Labels = [(Arc<str>, Arc<str>)];
type ByValue<T> = HashMap<Arc<str>, T>;

/// One `T` for the monitor, and one for each value of a label that has windows.
#[derive(Default)]
struct Each<T> {
    whole: T,
    labels: Vec<(Arc<str>, ByValue<T>)>,
}

impl<T: Default> Each<T> {
    fn new<'a>(names: impl Iterator<Item = &'a Arc<str>>) -> Self {
        Self {
            whole: T::default(),
            labels: names.map(|it| (Arc::clone(it), HashMap::new())).collect(),
        }
    }

    /// Visits those that a request with these labels belongs to.
    fn visit(&mut self, labels: &Labels, mut visit: impl FnMut(&mut T)) {
        visit(&mut self.whole);
        for (name, values) in &mut self.labels {
            if let Some((_, value)) = labels.iter().find(|(given, _)| given == name)
                && (values.len() < MAX_VALUES || values.contains_key(value))
            {
                visit(values.entry(Arc::clone(value)).or_default());
            }
        }
    }
}

/// What one round of upkeep has found.
pub(super) struct Looks(Each<Look>);

impl Looks {
    pub(super) fn add(
        &mut self,
        labels: &Labels,
        arrival: u64,
        last_chunk: Option<u64>,
        waiter: Option<Waiter>,
    ) {
        (self.0).visit(labels, |look| look.add(arrival, last_chunk, waiter));
    }
}

/// No other lock is taken while its own is held. Times are the monitor's age, in microseconds.
pub(super) struct Watches(Mutex<Each<Watch>>);

impl Watches {
    pub(super) fn new(config: &Config) -> Self {
        let labels = config.labels().filter(|(_, label)| label.has_windows());
        let names: Vec<_> = labels.map(|(name, _)| name.into()).collect();
        Self(Mutex::new(Each::new(names.iter())))
    }

    pub(super) fn of_monitor(&self) -> Progress {
        lock(&self.0).whole.progress()
    }

    pub(super) fn of_value(&self, label: &str, value: &str) -> Option<Progress> {
        let watches = lock(&self.0);
        let (_, values) = watches.labels.iter().find(|(name, _)| **name == *label)?;
        let unwatched = || (values.len() < MAX_VALUES).then_some(Progress::Idle);
        values.get(value).map(Watch::progress).or_else(unwatched)
    }

    pub(super) fn note_refusal(&self, labels: &Labels, now: u64) {
        lock(&self.0).visit(labels, |watch| watch.note_refusal(now));
    }

    pub(super) fn note_end(&self, record: &Record, now: u64) {
        let arrival = now.saturating_sub(record.e2e.map_or(0, micros::round));
        let output = |at| Output { at, arrival };
        let last_chunk = record
            .ttlt
            .map(|it| now.min(arrival.saturating_add(micros::round(it))));
        let has_failed = match record.outcome {
            Outcome::Failed | Outcome::CutOff => true,
            // With 408, or after output, it may be the client that was too slow.
            Outcome::TimedOut => last_chunk.is_none() && record.status != Some(408),
            _ => false,
        };
        lock(&self.0).visit(&record.labels, |watch| {
            match (record.outcome, last_chunk) {
                (Outcome::Completed, Some(_)) => watch.note_output(output(now)),
                (Outcome::Completed | Outcome::Unreadable, None) => {
                    watch.note_bare_answer(output(now))
                }
                _ => watch.note_if_new(last_chunk.map(output)),
            }
            if has_failed {
                watch.note_failure(now);
            }
        });
    }

    pub(super) fn begin_look(&self) -> Looks {
        Looks(Each::new(lock(&self.0).labels.iter().map(|(name, _)| name)))
    }

    pub(super) fn end_look(&self, Looks(looks): Looks, now: u64) {
        let watches = &mut *lock(&self.0);
        watches.whole.look(&looks.whole, now);
        for ((_, values), (_, looks)) in watches.labels.iter_mut().zip(looks.labels) {
            let room = MAX_VALUES.saturating_sub(values.len());
            let unwatched = looks.keys().filter(|it| !values.contains_key(*it));
            let new: Vec<_> = unwatched.take(room).cloned().collect();
            values.extend(new.into_iter().map(|value| (value, Watch::default())));
            values.retain(|value, watch| {
                watch.look(looks.get(value).unwrap_or(&Look::default()), now);
                looks.contains_key(value) || !watch.is_blank()
            });
        }
    }
}
