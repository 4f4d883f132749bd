//! A monitor's histograms, each at a fixed place.

use super::gen_ai::{self, GenAi};
use super::ladder::{HistogramFamily, Ladder};
use crate::collect::{self, Metrics};
use crate::metric::{self, label};
use crate::model::objective::{ObjectiveSet, TIME_TABLE, TIMES};
use crate::push::Labels;
use crate::support::micros;
use crate::{Config, Objective, Record};

// The times come first, in the order of their table. Each stage has a place from `STAGES` on.
pub(super) const GAPS: usize = TIMES;
const INPUT_TOKENS: usize = GAPS + 1;
const OUTPUT_TOKENS: usize = GAPS + 2;
const GEN_AI: usize = GAPS + 3;
pub(super) const STAGES: usize = GEN_AI + gen_ai::PLACES;

/// The name of the histogram at each place up to the stages' first, if it is one of ours.
fn names() -> impl Iterator<Item = Option<&'static str>> {
    let sizes = [
        metric::GAP_SECONDS,
        metric::REQUEST_INPUT_TOKENS,
        metric::REQUEST_OUTPUT_TOKENS,
    ];
    (TIME_TABLE.iter().map(|row| row.histogram))
        .chain(sizes.map(Some))
        .chain([None; gen_ai::PLACES])
        .chain([Some(metric::STAGE_SECONDS)])
}

/// The name of the histogram at `place`, without the prefix, if it is one of ours.
pub(super) fn name(place: usize) -> Option<&'static str> {
    names().nth(place.min(STAGES)).flatten()
}

/// A bit for each place whose histogram `config` exports.
pub(super) fn exported(config: &Config) -> u32 {
    const { assert!(STAGES < u32::BITS as usize) };
    let bits = names().enumerate().map(|(place, name)| {
        let is_kept = name.is_some_and(|name| config.has_histogram(name));
        u32::from(is_kept || is_gen_ai(place)) << place
    });
    bits.sum()
}

pub(super) fn is_gen_ai(place: usize) -> bool {
    (GEN_AI..STAGES).contains(&place)
}

pub(super) struct Histograms {
    families: Vec<Option<HistogramFamily>>,
    gen_ai: Option<GenAi>,
    /// Those that were exported at the start, which are all that an exporter was told of.
    exported_at_first: u32,
}

impl Histograms {
    pub(super) fn new(config: &Config, gen_ai: Option<GenAi>) -> Self {
        let limits = |objective| {
            let tiers = config.classes().flat_map(|(_, class)| class.tiers());
            let base = move |slo: &crate::Slo| {
                slo.growing(objective)
                    .map(|limit| micros::round(limit.base))
            };
            tiers
                .flat_map(move |(_, slo)| [slo.limit_micros(objective), base(slo)])
                .flatten()
        };
        let budgets = config.classes().flat_map(|(_, class)| class.stages());
        let budgets = budgets.map(|(_, it)| micros::round(it)).collect::<Vec<_>>();
        let is_coarse = config.has_coarse_ladder();
        let ladder = |place| match (place, TIME_TABLE.get(place)) {
            (_, Some(row)) => Ladder::latency(is_coarse, limits(row.objective)),
            (GAPS, _) => Ladder::latency(
                is_coarse,
                limits(Objective::MaxGap).chain(limits(Objective::P99Gap)),
            ),
            (STAGES, _) => Ladder::latency(is_coarse, budgets.iter().copied()),
            _ => Ladder::tokens(is_coarse),
        };
        let family = |(place, name): (usize, Option<&str>)| match name {
            Some(name) => Some(HistogramFamily {
                name: format!("{}_{name}", config.prefix()),
                help: metric::help(name),
                ladder: ladder(place),
            }),
            None => gen_ai
                .as_ref()
                .and(place.checked_sub(GEN_AI))
                .map(gen_ai::family),
        };
        Self {
            families: names().enumerate().map(family).collect(),
            exported_at_first: exported(config),
            gen_ai,
        }
    }

    #[inline]
    pub(super) fn family(&self, place: usize) -> Option<&HistogramFamily> {
        self.families.get(place.min(STAGES))?.as_ref()
    }

    /// The labels of the histogram at `place`, for a set that has these and a store with these stages.
    pub(super) fn labels<'a>(
        &'a self,
        place: usize,
        set: &Labels<'a>,
        stages: &'a [String],
    ) -> Vec<(&'a str, &'a str)> {
        if let Some(gen_ai) = self.gen_ai.as_ref().filter(|_| is_gen_ai(place)) {
            return gen_ai.labels(place - GEN_AI, set);
        }
        let stage = place
            .checked_sub(STAGES)
            .and_then(|index| stages.get(index));
        let stage = stage.map(|stage| (label::STAGE, stage.as_str()));
        set.iter().copied().chain(stage).collect()
    }

    pub(super) fn buckets(&self) -> impl Iterator<Item = (&str, &[f64])> {
        let is_exported = |place: &usize| self.exported_at_first & 1 << place != 0;
        let own = (0..=GAPS)
            .chain([STAGES, INPUT_TOKENS, OUTPUT_TOKENS])
            .filter(is_exported);
        let gen_ai = gen_ai::ONE_OF_EACH.map(|place| GEN_AI + place);
        let families = own.chain(gen_ai).filter_map(|place| self.family(place));
        families.map(|of| (of.name.as_str(), of.ladder.bounds()))
    }

    /// Adds the place and the value of each sample of a record, but its gaps and stages.
    pub(super) fn add_samples(
        &self,
        times: ObjectiveSet,
        record: &Record,
        samples: &mut Vec<(usize, u64)>,
    ) {
        for time in times.iter() {
            let sample = record.sample(time).map(micros::round);
            samples.extend(sample.map(|sample| (time.place(), sample)));
        }
        let output = record.output_tokens.filter(|_| record.does_generate());
        samples.extend(record.input_tokens.map(|tokens| (INPUT_TOKENS, tokens)));
        samples.extend(output.map(|tokens| (OUTPUT_TOKENS, tokens)));
        if self.gen_ai.is_some() {
            samples.extend(gen_ai::samples(record).map(|(place, it)| (GEN_AI + place, it)));
        }
    }

    /// Adds the histograms of one label set to a page, each from the cells at its place.
    pub(super) fn collect(
        &self,
        set: &Labels<'_>,
        stages: &[String],
        cells: &[Vec<u64>],
        metrics: &mut Metrics,
    ) {
        for (place, cells) in cells.iter().enumerate() {
            let Some(of) = self.family(place).filter(|_| !cells.is_empty()) else {
                continue;
            };
            let (mut name, mut labels) = (of.name.clone(), self.labels(place, set, stages));
            let plain: Vec<_> = labels.iter().map(|it| it.0.replace('.', "_")).collect();
            if is_gen_ai(place) {
                // As OpenTelemetry's own exporters write them, which public dashboards ask for.
                name = name.replace('.', "_") + "_seconds";
                (labels.iter_mut().zip(&plain)).for_each(|(label, plain)| label.0 = plain);
            }
            let histogram = of.ladder.histogram(cells);
            collect::push(
                &mut metrics.histograms,
                (&name, of.help),
                &labels,
                histogram,
            );
        }
    }
}
