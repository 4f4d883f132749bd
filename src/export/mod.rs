//! From settled requests and figures to metrics and trace events.

#[cfg_attr(
    not(feature = "prometheus"),
    expect(dead_code, reason = "only `install` enables it")
)]
pub(crate) mod direct;
mod facade;
mod gauges;
mod gen_ai;
mod instrument;
mod labels;
mod ladder;
mod series;
mod trace;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(crate) use gen_ai::GenAi;
use instrument::{Family, HistogramFamily};
pub(crate) use labels::Label;
use labels::Labels;
use ladder::Ladder;
pub(crate) use series::{SeriesCache, SeriesId};
pub(crate) use trace::trace;

use crate::model::objective::TIME_TABLE;
use crate::support::micros;
use crate::{Config, Objective, metric};

/// How many stages with no budget keep a label of their own.
const MAX_UNLISTED_STAGES: usize = 32;

/// The per-request times that have a histogram.
const LATENCIES: [(Objective, &str); 5] = {
    let (mut all, mut index) = ([(Objective::Ttft, ""); 5], 0);
    while index < all.len() {
        if let Some(name) = TIME_TABLE[index].histogram {
            all[index] = (TIME_TABLE[index].objective, name);
        }
        index += 1;
    }
    all
};

/// One monitor's names, buckets and label values.
pub(crate) struct Export {
    prefix: String,
    models: Labels,
    stages: Labels,
    latencies: [HistogramFamily; LATENCIES.len()],
    gap: HistogramFamily,
    stage: HistogramFamily,
    input_tokens: HistogramFamily,
    output_tokens: HistogramFamily,
    gen_ai: Option<GenAi>,
    has_log: bool,
    /// Handles from an earlier epoch are registered again before they are used.
    epoch: AtomicU64,
    /// The series whose counters are kept on the page, at zero if need be.
    standing: Vec<SeriesId>,
    stands_direct: AtomicBool,
}

impl Export {
    pub(crate) fn new(config: &Config, gen_ai: Option<GenAi>, has_log: bool) -> Self {
        let prefix = config.prefix();
        let histogram = |name, ladder| HistogramFamily {
            family: Family::new(prefix, name),
            ladder: Arc::new(ladder),
        };
        let limits = |objective| {
            let tiers = config.classes().flat_map(|(_, class)| class.tiers());
            tiers.filter_map(move |(_, slo)| slo.limit_micros(objective))
        };
        let budgets = || config.classes().flat_map(|(_, class)| class.stages());
        let gap_limits = limits(Objective::MaxGap).chain(limits(Objective::P99Gap));
        let stage_limits = budgets().map(|(_, budget)| micros::round(budget));

        let listed = || config.models().listed().iter().map(String::as_str);
        let models = Labels::new(listed(), config.models().room());
        let expected = std::iter::once(Label::UNKNOWN).chain(listed().map(|name| models.get(name)));
        let standing =
            expected.flat_map(|model| config.ids().map(move |class| SeriesId { class, model }));
        Self {
            prefix: prefix.to_owned(),
            standing: standing.collect(),
            stands_direct: AtomicBool::new(false),
            models,
            stages: Labels::new(budgets().map(|(name, _)| name), MAX_UNLISTED_STAGES),
            latencies: LATENCIES.map(|(time, name)| histogram(name, Ladder::latency(limits(time)))),
            gap: histogram(metric::GAP_SECONDS, Ladder::latency(gap_limits)),
            stage: histogram(metric::STAGE_SECONDS, Ladder::latency(stage_limits)),
            input_tokens: histogram(metric::REQUEST_INPUT_TOKENS, Ladder::tokens()),
            output_tokens: histogram(metric::REQUEST_OUTPUT_TOKENS, Ladder::tokens()),
            gen_ai,
            has_log,
            epoch: AtomicU64::new(0),
        }
    }

    pub(crate) fn model_label(&self, name: &str) -> Label {
        self.models.get(name)
    }

    pub(crate) fn buckets(&self) -> impl Iterator<Item = (&str, &[f64])> {
        let sizes = [
            &self.gap,
            &self.stage,
            &self.input_tokens,
            &self.output_tokens,
        ];
        let gen_ai = self.gen_ai.iter().flat_map(GenAi::histograms);
        let all = self.latencies.iter().chain(sizes).chain(gen_ai);
        all.map(|histogram| (histogram.family.name.as_str(), histogram.ladder.bounds()))
    }

    /// Puts the standing counters on the page, and has every other handle registered again when it
    /// is next used. A handle is dead for good if it predates the recorder, or if an exporter's idle
    /// timeout has dropped its series.
    pub(crate) fn renew(&self, config: &Config) {
        self.epoch.fetch_add(1, Ordering::Relaxed);
        // Direct series stay on the page for good.
        if direct::store().is_some() && self.stands_direct.swap(true, Ordering::Relaxed) {
            return;
        }
        for &id in &self.standing {
            series::register_counters(self, config, id);
        }
    }

    fn family(&self, name: &str) -> Family {
        Family::new(&self.prefix, name)
    }
}
