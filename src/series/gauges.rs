//! The gauges, which are always set and never incremented, so that they cannot drift.

use std::time::Duration;

use super::{ClassStore, Store, histograms};
use crate::Progress;
use crate::collect::{self, Metrics};
use crate::metric::{self, label};
use crate::model::class::MAIN_TIER;
use crate::model::snapshot::Snapshot;
use crate::push::Labels;
use crate::support::lock::lock;
use crate::support::micros;

impl Store {
    /// The gauges alone, each metric's series in the order of their labels.
    pub(crate) fn gauges(&self, figures: &Snapshot) -> Metrics {
        let mut metrics = Metrics::default();
        let mut set = |name, labels: &Labels<'_>, level| {
            let title = (&*format!("{}_{name}", self.prefix), metric::help(name));
            collect::push(&mut metrics.gauges, title, labels, level);
        };
        let code = |progress: Progress| f64::from(progress as u8);
        set(metric::PROGRESS_STATE, &[], figures.progress.map(code));
        set(metric::DEMAND_RATIO, &[], figures.demand_ratio);
        set(
            metric::CAUTIOUS_DEMAND_RATIO,
            &[],
            figures.cautious_demand_ratio,
        );
        for (name, values) in &figures.progress_by {
            for (value, &progress) in values {
                let labels = [(label::LABEL, &**name), (label::VALUE, &**value)];
                set(metric::LABEL_PROGRESS_STATE, &labels, Some(code(progress)));
            }
        }
        for (class, figures) in &figures.classes {
            let class = (label::CLASS, class.as_str());
            let (in_flight, silence) = (figures.in_flight as f64, figures.longest_silence);
            set(metric::REQUESTS_IN_FLIGHT, &[class], Some(in_flight));
            set(metric::LONGEST_SILENCE_SECONDS, &[class], seconds(silence));
            for window in &figures.main.windows {
                let labels = [class, (label::WINDOW, window.name.as_str())];
                let (requests, tokens) = (window.goodput_rps, window.goodput_tps);
                set(metric::GOODPUT_REQUESTS_PER_SECOND, &labels, Some(requests));
                set(metric::GOODPUT_TOKENS_PER_SECOND, &labels, Some(tokens));
            }

            let further = figures.tiers.iter().map(|(name, tier)| (&**name, tier));
            for (tier, figures) in [(MAIN_TIER, &figures.main)].into_iter().chain(further) {
                let (tier, budget) = ((label::TIER, tier), figures.budget_remaining);
                set(
                    metric::SLO_TARGET_RATIO,
                    &[class, tier],
                    Some(figures.target),
                );
                set(metric::SLO_BUDGET_REMAINING_RATIO, &[class, tier], budget);
                for (objective, &limit) in &figures.limits {
                    let labels = [class, tier, (label::OBJECTIVE, objective.as_str())];
                    set(metric::SLO_LIMIT_SECONDS, &labels, seconds(limit));
                }
                for window in &figures.windows {
                    let labels = [class, tier, (label::WINDOW, window.name.as_str())];
                    set(metric::SLO_ATTAINMENT_RATIO, &labels, window.attainment);
                    set(metric::SLO_BURN_RATE, &labels, window.burn_rate);
                }
            }
        }
        self.collect_extra_gauges(&mut metrics);
        for family in metrics.gauges.values_mut() {
            family.series.sort_by(|a, b| a.labels.cmp(&b.labels));
        }
        metrics
    }

    /// The gauges for a sink, which may turn our histograms into summaries or give them buckets of
    /// its own. So it also gets their recent percentiles.
    pub(crate) fn pushed_gauges(&self, figures: &Snapshot) -> Metrics {
        let (mut metrics, now) = (self.gauges(figures), micros::round(figures.uptime));
        let classes = lock(&self.catalog).classes.clone();
        for class in classes {
            self.add_recent_percentiles(&class, now, &mut metrics);
        }
        metrics
    }

    fn add_recent_percentiles(&self, class: &ClassStore, now: u64, metrics: &mut Metrics) {
        let recent = lock(&class.totals).latencies.recent(now).to_vec();
        // Read last, so that it names every stage that has a percentile.
        let stages = lock(&self.catalog).stage_labels.clone();
        for (place, values) in recent.into_iter().filter(|it| class.exports(it.0)) {
            let Some((histogram, of)) = histograms::name(place).zip(self.histograms.family(place))
            else {
                continue;
            };
            let name = match histogram.ends_with("_seconds") {
                true => metric::RECENT_PERCENTILE_SECONDS,
                false => metric::RECENT_PERCENTILE_TOKENS,
            };
            let title = (&*format!("{}_{name}", self.prefix), metric::help(name));
            for (percentile, value) in ["p50", "p95", "p99"].into_iter().zip(values) {
                let labels = [
                    (label::CLASS, &*class.name),
                    (label::HISTOGRAM, histogram),
                    (label::PERCENTILE, percentile),
                ];
                let labels = self.histograms.labels(place, &labels, &stages);
                let level = Some(of.ladder.exported(value));
                collect::push(&mut metrics.gauges, title, &labels, level);
            }
        }
    }
}

fn seconds(time: Duration) -> Option<f64> {
    Some(micros::to_seconds(micros::round(time)))
}
