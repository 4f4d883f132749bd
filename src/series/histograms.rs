//! A monitor's histograms, each at a fixed place.

use super::family::{Family, HistogramFamily, Pairs};
use super::gen_ai::{self, GenAi};
use super::ladder::Ladder;
use crate::metric::{self, label};
use crate::model::objective::{TIME_TABLE, TIMES};
use crate::model::record::Times;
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

/// A bit for each place whose histogram `config` exports.
pub(super) fn exported(config: &Config) -> u32 {
    const { assert!(STAGES < u32::BITS as usize) };
    let is_exported = |name: Option<&str>| name.is_some_and(|name| config.has_histogram(name));
    let bits = names()
        .zip(0..)
        .map(|(name, place)| u32::from(is_exported(name)) << place);
    bits.sum()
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
        let budgets = Vec::from_iter(budgets.map(|(_, budget)| micros::round(budget)));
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
                family: Family::new(config.prefix(), name),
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

    pub(super) fn is_gen_ai(place: usize) -> bool {
        (GEN_AI..STAGES).contains(&place)
    }

    /// The labels of the histogram at `place`, for a set that has these and a store with these stages.
    pub(super) fn labels<'a>(
        &'a self,
        place: usize,
        set: &Pairs<'a>,
        stages: &'a [String],
    ) -> Vec<(&'a str, &'a str)> {
        if let Some(gen_ai) = self.gen_ai.as_ref().filter(|_| Self::is_gen_ai(place)) {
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
        families.map(|of| (of.family.name.as_str(), of.ladder.bounds()))
    }

    /// Gives `sample` the place and the value of each sample of a record, but its gaps and stages.
    #[inline]
    pub(super) fn for_record(
        &self,
        exported: u32,
        record: &Record,
        times: &Times,
        sample: &mut impl FnMut(usize, u64),
    ) {
        let mut left = exported & ((1 << GEN_AI) - 1);
        while left != 0 {
            let place = left.trailing_zeros() as usize;
            left &= left - 1;
            let value = match place {
                INPUT_TOKENS => record.input_tokens,
                OUTPUT_TOKENS => record.output_tokens.filter(|_| record.does_generate()),
                _ => times.get(place),
            };
            value.into_iter().for_each(|value| sample(place, value));
        }
        if self.gen_ai.is_some() {
            gen_ai::samples(record).for_each(|(place, value)| sample(GEN_AI + place, value));
        }
    }
}
