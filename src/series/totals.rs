//! What is kept of one class beside its series, because it depends on when a request was counted.

use std::collections::HashMap;
use std::time::Duration;

use super::latency::Latencies;
use super::recent::{History, Recent};
use super::window::{Sums, Windows};
use super::{ClassStore, Count, Entry};
use crate::model::snapshot::{ClassSnapshot, TierSnapshot};
use crate::support::micros;
use crate::support::text::bounded;
use crate::{Config, Slo};

pub(super) struct Totals {
    /// The monitor's age when the class first appeared.
    pub(super) born: u64,
    /// By the place of each tier's counters, which tells tiers apart through reloads.
    tiers: Vec<(usize, Windows)>,
    pub(super) latencies: Latencies,
    recent: History,
    /// Each label that has windows, and its values.
    labels: Vec<(String, HashMap<Box<str>, History>)>,
}

impl Totals {
    /// Totals with no tiers, until they [adopt](Self::adopt) the class.
    pub(super) fn new(config: &Config, now: u64) -> Self {
        let labels = config.labels().filter(|(_, label)| label.has_windows());
        Self {
            born: now,
            tiers: Vec::new(),
            latencies: Latencies::default(),
            recent: History::new(now),
            labels: labels
                .map(|(name, _)| (name.into(), HashMap::new()))
                .collect(),
        }
    }

    /// Takes on the class as a config has it. A window that stays carries on.
    pub(super) fn adopt(&mut self, class: &ClassStore, now: u64) {
        let mut old: HashMap<_, _> = self.tiers.drain(..).collect();
        for ((_, slo), &place) in class.class.tiers().zip(&class.counters.tiers) {
            let mut windows = old.remove(&place).unwrap_or_default();
            windows.set_lengths(Windows::lengths_of(slo), now);
            self.tiers.push((place, windows));
        }
    }

    /// `wait` is how long a request that has ended waited for its first output.
    pub(super) fn add(&mut self, entries: &[Entry], count: &Count<'_>, wait: Option<u64>) {
        let (at, mut main) = (count.at, Sums::default());
        for entry in entries {
            let place = count.class.counters.tiers.get(entry.tier);
            let sums = Sums::of(entry);
            if let Some((_, windows)) = self.tiers.iter_mut().find(|it| Some(&it.0) == place) {
                windows.add(at, sums);
            }
            if entry.tier == 0 {
                main = sums;
            }
        }
        self.latencies.add(count);
        self.recent.add(at, main, wait);
        for (name, values) in &mut self.labels {
            if let Some(value) = count.set.value(name) {
                visit(values, value, self.born, |it| it.add(at, main, wait));
            }
        }
    }

    pub(super) fn has_requests(&self) -> bool {
        self.recent.has_requests
    }

    pub(super) fn recent(
        &mut self,
        of: Option<(&str, &str)>,
        slo: &Slo,
        now: u64,
    ) -> Option<Recent> {
        let Some((label, value)) = of else {
            return Some(self.recent.handle(slo, now));
        };
        let (_, values) = self.labels.iter_mut().find(|(name, _)| name == label)?;
        Some(visit(values, bounded(value), self.born, |it| {
            it.handle(slo, now)
        }))
    }

    pub(super) fn refresh_recents(&mut self, slo: &Slo, now: u64) {
        self.recent.publish(slo, now);
        for (_, values) in &mut self.labels {
            // Anybody can ask about any value, but only those that requests have had are bounded.
            values.retain(|_, history| history.has_requests || history.is_held());
            values.values().for_each(|it| it.publish(slo, now));
        }
    }

    /// Each tier's name, with its settings and windows.
    pub(super) fn tiers(&self, class: &ClassStore, now: u64) -> Vec<(String, TierSnapshot)> {
        let tier = |((name, slo), place): ((&str, &Slo), &usize)| {
            let windows = self.tiers.iter().filter(|(known, _)| known == place);
            let windows: Vec<_> = windows.flat_map(|(_, it)| it.figures(slo, now)).collect();
            let mut figures = TierSnapshot {
                target: slo.target(),
                min_samples: Some(slo.min_samples().max(1)),
                slo_window: Duration::from_micros(micros::round(slo.window())),
                windows,
                limits: slo.limits().collect(),
                ..TierSnapshot::default()
            };
            figures.conclude();
            (name.to_owned(), figures)
        };
        let tiers = class.class.tiers().zip(&class.counters.tiers);
        tiers.map(tier).collect()
    }

    pub(super) fn add_percentiles(&self, figures: &mut ClassSnapshot, slo: &Slo, now: u64) {
        (figures.latency, figures.recent_latency) = self.latencies.percentiles(now);
        for (name, values) in &self.labels {
            let used = values.iter().filter(|(_, history)| history.has_requests);
            let used = used.map(|(value, it)| (value.to_string(), it.figures(slo, now)));
            figures.labels.insert(name.clone(), used.collect());
        }
    }
}

/// Visits a value's history, and allocates only if it is new.
fn visit<T>(
    all: &mut HashMap<Box<str>, History>,
    value: &str,
    born: u64,
    visit: impl FnOnce(&mut History) -> T,
) -> T {
    match all.get_mut(value) {
        Some(known) => visit(known),
        None => visit(all.entry(value.into()).or_insert(History::new(born))),
    }
}
