//! The gauges, which are always set and never incremented, so that they cannot drift.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Store;
use super::family::{Family, Pairs};
use crate::collect::{self, Combine, Metrics};
use crate::metric::{self, label};
use crate::model::class::MAIN_TIER;
use crate::model::snapshot::ClassSnapshot;
use crate::support::micros;

type Labels = Vec<(String, String)>;

/// Every gauge of a monitor at one moment.
#[derive(Debug, Default)]
pub(crate) struct Gauges(BTreeMap<(Family, Labels), Option<f64>>);

impl Gauges {
    pub(super) fn set(&mut self, family: Family, labels: &Pairs<'_>, value: Option<f64>) {
        let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
        self.0
            .insert((family, labels.iter().map(owned).collect()), value);
    }

    pub(crate) fn add_to(&self, metrics: &mut Metrics) {
        for ((family, labels), &value) in &self.0 {
            collect::push(
                &mut metrics.gauges,
                family.title(),
                &borrowed(labels),
                value,
            );
        }
    }
}

fn borrowed(labels: &Labels) -> Vec<(&str, &str)> {
    labels
        .iter()
        .map(|(name, value)| (&**name, &**value))
        .collect()
}

fn seconds(time: Duration) -> Option<f64> {
    Some(micros::to_seconds(micros::round(time)))
}

impl Store {
    pub(crate) fn gauges(&self, classes: &BTreeMap<String, ClassSnapshot>) -> Gauges {
        let mut gauges = Gauges::default();
        for (class, figures) in classes {
            let mut set = |name, further: &Pairs<'_>, value| {
                let labels = [&[(label::CLASS, class.as_str())], further].concat();
                gauges.set(Family::new(&self.prefix, name), &labels, value);
            };
            set(
                metric::REQUESTS_IN_FLIGHT,
                &[],
                Some(figures.in_flight as f64),
            );
            set(
                metric::LONGEST_SILENCE_SECONDS,
                &[],
                seconds(figures.longest_silence),
            );
            for window in &figures.main.windows {
                let labels = [(label::WINDOW, window.name.as_str())];
                set(
                    metric::GOODPUT_REQUESTS_PER_SECOND,
                    &labels,
                    Some(window.goodput_rps),
                );
                set(
                    metric::GOODPUT_TOKENS_PER_SECOND,
                    &labels,
                    Some(window.goodput_tps),
                );
            }

            let further = figures
                .tiers
                .iter()
                .map(|(name, tier)| (name.as_str(), tier));
            for (name, figures) in [(MAIN_TIER, &figures.main)].into_iter().chain(further) {
                let tier = (label::TIER, name);
                set(metric::SLO_TARGET_RATIO, &[tier], Some(figures.target));
                set(
                    metric::SLO_BUDGET_REMAINING_RATIO,
                    &[tier],
                    figures.budget_remaining,
                );
                for (objective, &limit) in &figures.limits {
                    let labels = [tier, (label::OBJECTIVE, objective.as_str())];
                    set(metric::SLO_LIMIT_SECONDS, &labels, seconds(limit));
                }
                for window in &figures.windows {
                    let labels = [tier, (label::WINDOW, window.name.as_str())];
                    set(metric::SLO_ATTAINMENT_RATIO, &labels, window.attainment);
                    set(metric::SLO_BURN_RATE, &labels, window.burn_rate);
                }
            }
        }
        self.add_extra_gauges(&mut gauges);
        gauges
    }

    /// Gives the sinks the gauges. A sink cannot forget one that a reload has taken away, so one
    /// that was there `before` and is gone is set to nothing, or to unknown.
    pub(crate) fn push_gauges(&self, gauges: &Gauges, before: &Gauges) {
        let gone = before.0.keys().filter(|key| !gauges.0.contains_key(key));
        let gone = gone.map(|key| {
            let is_amount = matches!(Combine::of(&key.0.name), Combine::Sum | Combine::Largest);
            (key, is_amount.then_some(0.0))
        });
        for ((family, labels), value) in gauges
            .0
            .iter()
            .map(|(key, value)| (key, *value))
            .chain(gone)
        {
            for sink in &self.sinks {
                sink.set_gauge(family, &borrowed(labels), value.unwrap_or(f64::NAN));
            }
        }
        self.push_extra_counters();
    }
}
