//! The gauges, which are always set and never incremented, so that they cannot drift.

use super::instrument::Pairs;
use super::{Export, facade};
use crate::Class;
use crate::metric::{self, label};
use crate::model::snapshot::ClassSnapshot;
use crate::support::micros;

impl Export {
    pub(crate) fn set_gauges(&self, class_name: &str, class: &Class, figures: &ClassSnapshot) {
        let set = |name, further: &Pairs<'_>, value: Option<f64>| {
            let labels = [&[(label::CLASS, class_name)], further].concat();
            facade::set_gauge(&self.family(name), &labels, value.unwrap_or(f64::NAN));
        };
        let seconds = |time| Some(micros::to_seconds(micros::round(time)));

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

        for (name, slo) in class.tiers() {
            let figures = figures.tiers.get(name).unwrap_or(&figures.main);
            let tier = (label::TIER, name);
            set(metric::SLO_TARGET_RATIO, &[tier], Some(slo.target()));
            set(
                metric::SLO_BUDGET_REMAINING_RATIO,
                &[tier],
                figures.budget_remaining,
            );
            for (objective, limit) in slo.limits() {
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
}
