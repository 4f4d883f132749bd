//! The counters and histograms of one class and model, as one shard holds them.

use std::sync::atomic::Ordering;

use super::gen_ai::GenAiSeries;
use super::instrument::{Counter, Histogram, HistogramFamily, Pairs};
use super::{Export, LATENCIES, Label, direct};
use crate::live::monitor::Entry;
use crate::metric::{self, label};
use crate::model::config::ClassId;
use crate::support::micros;
use crate::{Class, Config, Finish, Grade, Objective, Outcome, Record, Slo};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SeriesId {
    pub(crate) class: ClassId,
    pub(crate) model: Label,
}

/// A shard's handles, by class and then by model, so that a request looks up no label.
#[derive(Default)]
pub(crate) struct SeriesCache(Vec<Vec<Option<Box<Series>>>>);

impl SeriesCache {
    #[inline]
    pub(crate) fn get(&mut self, export: &Export, config: &Config, id: SeriesId) -> &mut Series {
        let epoch = export.epoch.load(Ordering::Relaxed);
        let place = grown(grown(&mut self.0, id.class.index()), id.model.index());
        place.take_if(|series| series.epoch.is_some_and(|made| made != epoch));
        place.get_or_insert_with(|| Series::register(export, config, id, epoch))
    }
}

/// The element at `index`, with defaults added to reach it.
#[inline]
fn grown<T: Default>(vec: &mut Vec<T>, index: usize) -> &mut T {
    if vec.len() <= index {
        vec.resize_with(index + 1, T::default);
    }
    &mut vec[index]
}

pub(super) fn register_counters(export: &Export, config: &Config, id: SeriesId) {
    Series::register(export, config, id, 0);
}

/// Counters are registered together, so that all exist at zero. A histogram waits for a sample.
pub(crate) struct Series {
    /// When the handles were made. `None` for direct ones, which never go dead.
    epoch: Option<u64>,
    names: Names,
    outcomes: Box<[Counter]>,
    /// One for each [`Finish`], then `unknown`.
    finishes: Box<[Counter]>,
    tiers: Box<[TierCounters]>,
    /// Those of [`SUMMED`], in order.
    summed: [Counter; SUMMED.len()],
    good_tokens: Counter,
    log_dropped: Option<Counter>,
    /// For the class's stage budgets, in order.
    overruns: Box<[Counter]>,
    latencies: [Option<Histogram>; LATENCIES.len()],
    gap: Option<Histogram>,
    input_tokens: Option<Histogram>,
    output_tokens: Option<Histogram>,
    /// By the stage's label.
    stages: Vec<Option<Histogram>>,
    gen_ai: GenAiSeries,
}

/// The counters that add up one number of each record, as [`summed`] lists them.
const SUMMED: [&str; 7] = [
    metric::INPUT_TOKENS_TOTAL,
    metric::CACHED_TOKENS_TOTAL,
    metric::OUTPUT_TOKENS_TOTAL,
    metric::RETRIES_TOTAL,
    metric::FALLBACKS_TOTAL,
    metric::HEDGES_TOTAL,
    metric::HEDGE_WINS_TOTAL,
];

fn summed(record: &Record) -> [u64; SUMMED.len()] {
    [
        record.input_tokens.unwrap_or(0),
        record.cached_tokens.unwrap_or(0),
        record.output_tokens.unwrap_or(0),
        record.retries.into(),
        record.fallback.into(),
        record.hedges.into(),
        record.hedge_won.into(),
    ]
}

struct TierCounters {
    grades: Box<[Counter]>,
    /// By objective, for those that the tier can fail.
    violations: Box<[Option<Counter>]>,
}

struct Names {
    class: String,
    model: String,
}

impl Names {
    fn with<'a>(&'a self, further: &Pairs<'a>) -> Vec<(&'static str, &'a str)> {
        [
            &[(label::CLASS, &*self.class), (label::MODEL, &*self.model)],
            further,
        ]
        .concat()
    }

    fn counter(&self, export: &Export, name: &str, further: &Pairs<'_>) -> Counter {
        Counter::register(&export.family(name), &self.with(further))
    }

    #[inline]
    fn histogram<'h>(
        &self,
        held: &'h mut Option<Histogram>,
        family: &HistogramFamily,
        further: &Pairs<'_>,
    ) -> &'h mut Histogram {
        held.get_or_insert_with(|| Histogram::register(family, &self.with(further)))
    }

    fn tier(&self, export: &Export, tier: &str, slo: &Slo) -> TierCounters {
        let counter = |name, pair| self.counter(export, name, &[(label::TIER, tier), pair]);
        let grade =
            |grade: &Grade| counter(metric::SLO_REQUESTS_TOTAL, (label::VERDICT, grade.as_str()));
        let violation = |&objective: &Objective| {
            let can_fail = slo.objectives().any(|judged| judged == objective);
            let pair = (label::OBJECTIVE, objective.as_str());
            can_fail.then(|| counter(metric::SLO_VIOLATIONS_TOTAL, pair))
        };
        TierCounters {
            grades: Grade::ALL.iter().map(grade).collect(),
            violations: Objective::ALL.iter().map(violation).collect(),
        }
    }
}

impl Series {
    #[cold]
    fn register(export: &Export, config: &Config, id: SeriesId, epoch: u64) -> Box<Self> {
        // Asked first: if the store comes meanwhile, some handles are the facade's and must renew.
        let epoch = direct::store().is_none().then_some(epoch);
        let (class_name, class) = config.by_id(id.class);
        let names = Names {
            class: class_name.to_owned(),
            model: export.models.name(id.model).to_owned(),
        };
        let plain = |name| names.counter(export, name, &[]);
        let each = |name, label, values: &mut dyn Iterator<Item = &str>| {
            values
                .map(|value| names.counter(export, name, &[(label, value)]))
                .collect()
        };
        let mut outcomes = Outcome::ALL.iter().map(|outcome| outcome.as_str());
        let mut finishes = Finish::ALL
            .iter()
            .map(|finish| finish.as_str())
            .chain(["unknown"]);
        let mut stages = class.stages().map(|(stage, _)| stage);
        Box::new(Self {
            epoch,
            outcomes: each(metric::REQUESTS_TOTAL, label::OUTCOME, &mut outcomes),
            finishes: each(metric::FINISHES_TOTAL, label::FINISH, &mut finishes),
            overruns: each(metric::STAGE_OVERRUNS_TOTAL, label::STAGE, &mut stages),
            tiers: class
                .tiers()
                .map(|(tier, slo)| names.tier(export, tier, slo))
                .collect(),
            summed: SUMMED.map(plain),
            good_tokens: plain(metric::GOOD_TOKENS_TOTAL),
            log_dropped: export.has_log.then(|| plain(metric::LOG_DROPPED_TOTAL)),
            latencies: Default::default(),
            gap: None,
            input_tokens: None,
            output_tokens: None,
            stages: Vec::new(),
            gen_ai: GenAiSeries::default(),
            names,
        })
    }

    #[inline]
    pub(crate) fn count_verdict(&mut self, entry: &Entry) {
        let Some(tier) = self.tiers.get_mut(entry.tier) else {
            return;
        };
        if let Some(grade) = entry.grade {
            increment(&mut tier.grades, grade as usize);
        }
        for objective in entry.failed.iter() {
            if let Some(Some(counter)) = tier.violations.get_mut(objective as usize) {
                counter.add(1);
            }
        }
        if entry.tier == 0 {
            self.good_tokens.add(entry.good_tokens);
        }
    }

    /// Counts everything of a settled request but its verdicts.
    pub(crate) fn count_request(
        &mut self,
        export: &Export,
        class: &Class,
        record: &Record,
        gaps: &[u32],
    ) {
        increment(&mut self.outcomes, record.outcome as usize);
        increment(
            &mut self.finishes,
            record
                .finish
                .map_or(Finish::ALL.len(), |finish| finish as usize),
        );
        for (counter, count) in self.summed.iter_mut().zip(summed(record)) {
            counter.add(count);
        }

        let names = &self.names;
        let latencies = self
            .latencies
            .iter_mut()
            .zip(&export.latencies)
            .zip(LATENCIES);
        for ((held, family), (objective, _)) in latencies {
            if let Some(time) = record.sample(objective) {
                names
                    .histogram(held, family, &[])
                    .record([micros::round(time)]);
            }
        }
        if let Some(tokens) = record.input_tokens {
            names
                .histogram(&mut self.input_tokens, &export.input_tokens, &[])
                .record([tokens]);
        }
        if let Some(tokens) = record.output_tokens {
            names
                .histogram(&mut self.output_tokens, &export.output_tokens, &[])
                .record([tokens]);
        }
        if let Some(gen_ai) = &export.gen_ai {
            self.gen_ai.count(gen_ai, &names.model, record);
        }
        if !record.stages.is_empty() {
            self.count_stages(export, class, record);
        }
        if record.is_streamed() && !gaps.is_empty() {
            self.count_gaps(export, gaps);
        }
    }

    fn count_stages(&mut self, export: &Export, class: &Class, record: &Record) {
        for (stage, took) in &record.stages {
            let stage_label = export.stages.get(stage);
            let held = grown(&mut self.stages, stage_label.index());
            let labels = [(label::STAGE, export.stages.name(stage_label))];
            self.names
                .histogram(held, &export.stage, &labels)
                .record([micros::round(*took)]);
        }
        for (counter, (stage, _)) in self.overruns.iter_mut().zip(class.stages()) {
            let overrun = record
                .stage(stage)
                .and_then(|took| class.overrun_budget(stage, took));
            counter.add(overrun.is_some().into());
        }
    }

    pub(crate) fn count_gaps(&mut self, export: &Export, gaps: &[u32]) {
        let histogram = self.names.histogram(&mut self.gap, &export.gap, &[]);
        histogram.record(gaps.iter().copied().map(u64::from));
    }

    pub(crate) fn count_dropped_records(&mut self, records: u64) {
        if let Some(counter) = &mut self.log_dropped {
            counter.add(records);
        }
    }
}

#[inline]
fn increment(counters: &mut [Counter], index: usize) {
    if let Some(counter) = counters.get_mut(index) {
        counter.add(1);
    }
}
