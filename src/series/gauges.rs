//! The gauges, which are always set and never incremented, so that they cannot drift.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::family::{Family, Pairs};
use super::{SinkGauge, Store};
use crate::collect::{self, Combine, Metrics, owned};
use crate::metric::{self, label};
use crate::model::class::MAIN_TIER;
use crate::model::snapshot::ClassSnapshot;
use crate::support::micros;

type Classes = BTreeMap<String, ClassSnapshot>;

pub(super) struct GaugeFamilies {
    in_flight: Family,
    longest_silence: Family,
    goodput_rps: Family,
    goodput_tps: Family,
    target: Family,
    budget_remaining: Family,
    limit: Family,
    attainment: Family,
    burn_rate: Family,
}

impl GaugeFamilies {
    pub(super) fn new(prefix: &str) -> Self {
        let family = |name| Family::new(prefix, name);
        Self {
            in_flight: family(metric::REQUESTS_IN_FLIGHT),
            longest_silence: family(metric::LONGEST_SILENCE_SECONDS),
            goodput_rps: family(metric::GOODPUT_REQUESTS_PER_SECOND),
            goodput_tps: family(metric::GOODPUT_TOKENS_PER_SECOND),
            target: family(metric::SLO_TARGET_RATIO),
            budget_remaining: family(metric::SLO_BUDGET_REMAINING_RATIO),
            limit: family(metric::SLO_LIMIT_SECONDS),
            attainment: family(metric::SLO_ATTAINMENT_RATIO),
            burn_rate: family(metric::SLO_BURN_RATE),
        }
    }
}

/// The gauges that the sinks have, in the order in which they were last visited.
#[derive(Default)]
pub(super) struct PushedGauges(Vec<PushedGauge>);

struct PushedGauge {
    name: String,
    labels: Vec<(String, String)>,
    level: Option<f64>,
    /// By sink.
    series: Vec<Box<dyn SinkGauge>>,
}

impl PushedGauge {
    fn is(&self, family: &Family, labels: &Pairs<'_>) -> bool {
        let own = self.labels.iter().map(|(name, value)| (&**name, &**value));
        self.name == family.name && own.eq(labels.iter().copied())
    }

    fn set(&mut self, level: Option<f64>) {
        self.level = level;
        for series in &self.series {
            series.set(level.unwrap_or(f64::NAN));
        }
    }
}

impl Store {
    pub(crate) fn collect_gauges(&self, classes: &Classes, metrics: &mut Metrics) {
        self.for_each_gauge(classes, &mut |family, labels, level| {
            collect::push(&mut metrics.gauges, family.title(), labels, level);
        });
        for family in metrics.gauges.values_mut() {
            (family.series).sort_by(|one, other| one.labels.cmp(&other.labels));
        }
    }

    /// Gives the sinks each gauge that has changed, or if it `renews`, all of them.
    pub(super) fn push_gauges(&self, classes: &Classes, renews: bool, pushed: &mut PushedGauges) {
        // The order changes only with a reload or a new gauge. All after that point are made anew.
        let (gauges, mut displaced, mut next) = (&mut pushed.0, Vec::new(), 0);
        self.for_each_gauge(classes, &mut |family, labels, level| {
            match gauges
                .get_mut(next)
                .filter(|known| known.is(family, labels))
            {
                Some(known) if renews || known.level != level => known.set(level),
                Some(_) => {}
                None => {
                    let mut new = PushedGauge {
                        name: family.name.clone(),
                        labels: owned(labels),
                        level,
                        series: Vec::from_iter(
                            self.sinks.iter().map(|sink| sink.gauge(family, labels)),
                        ),
                    };
                    new.set(level);
                    displaced.extend(gauges.splice(next.., [new]));
                }
            }
            next += 1;
        });
        displaced.extend(gauges.drain(next..));
        if displaced.is_empty() {
            return;
        }

        // A sink cannot forget a gauge that is gone, so that is set to nothing, or to unknown.
        let current = BTreeSet::from_iter(gauges.iter().map(|gauge| (&gauge.name, &gauge.labels)));
        for mut gauge in displaced {
            if !current.contains(&(&gauge.name, &gauge.labels)) {
                let is_amount = matches!(Combine::of(&gauge.name), Combine::Sum | Combine::Largest);
                gauge.set(is_amount.then_some(0.0));
            }
        }
    }

    fn for_each_gauge(
        &self,
        classes: &Classes,
        see: &mut impl FnMut(&Family, &Pairs<'_>, Option<f64>),
    ) {
        let of = &self.gauges;
        for (class, figures) in classes {
            let class = (label::CLASS, class.as_str());
            see(&of.in_flight, &[class], Some(figures.in_flight as f64));
            see(
                &of.longest_silence,
                &[class],
                seconds(figures.longest_silence),
            );
            for window in &figures.main.windows {
                let labels = [class, (label::WINDOW, window.name.as_str())];
                see(&of.goodput_rps, &labels, Some(window.goodput_rps));
                see(&of.goodput_tps, &labels, Some(window.goodput_tps));
            }

            let further = figures.tiers.iter().map(|(name, tier)| (&**name, tier));
            for (tier, figures) in [(MAIN_TIER, &figures.main)].into_iter().chain(further) {
                let tier = (label::TIER, tier);
                see(&of.target, &[class, tier], Some(figures.target));
                see(
                    &of.budget_remaining,
                    &[class, tier],
                    figures.budget_remaining,
                );
                for (objective, &limit) in &figures.limits {
                    let labels = [class, tier, (label::OBJECTIVE, objective.as_str())];
                    see(&of.limit, &labels, seconds(limit));
                }
                for window in &figures.windows {
                    let labels = [class, tier, (label::WINDOW, window.name.as_str())];
                    see(&of.attainment, &labels, window.attainment);
                    see(&of.burn_rate, &labels, window.burn_rate);
                }
            }
        }
        self.for_each_extra_gauge(see);
    }
}

fn seconds(time: Duration) -> Option<f64> {
    Some(micros::to_seconds(micros::round(time)))
}
