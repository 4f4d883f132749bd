//! The counters of a class, each at a place that no reload moves.

use std::sync::Arc;

use super::family::{Family, Pairs};
use super::values::UNKNOWN;
use crate::metric::{self, label};
use crate::model::objective::ObjectiveSet;
use crate::{Class, Finish, Grade, Objective, Outcome, Record};

/// What one request adds to one tier's counts, at its end or when a miss becomes certain.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Entry {
    pub(crate) tier: usize,
    /// `None` if the request has been counted as a miss already.
    pub(crate) grade: Option<Grade>,
    pub(crate) failed: ObjectiveSet,
    pub(crate) good_tokens: u64,
}

/// A counter's name, and how much a record adds to it.
type Summed = (&'static str, fn(&Record) -> u64);

const SUMMED: [Summed; 7] = [
    (metric::INPUT_TOKENS_TOTAL, |r| r.input_tokens.unwrap_or(0)),
    (metric::CACHED_TOKENS_TOTAL, |r| {
        r.cached_tokens.unwrap_or(0)
    }),
    (metric::OUTPUT_TOKENS_TOTAL, |r| {
        r.output_tokens.unwrap_or(0)
    }),
    (metric::RETRIES_TOTAL, |r| r.retries.into()),
    (metric::FALLBACKS_TOTAL, |r| r.fallback.into()),
    (metric::HEDGES_TOTAL, |r| r.hedges.into()),
    (metric::HEDGE_WINS_TOTAL, |r| r.hedge_won.into()),
];

// Where the counters that every class has begin, in the order in which `place_all` adds them.
const OUTCOMES: usize = 0;
const FINISHES: usize = OUTCOMES + Outcome::ALL.len();
const SUMS: usize = FINISHES + Finish::ALL.len() + 1;
const GOOD_TOKENS: usize = SUMS + SUMMED.len();
pub(super) const LOG_DROPPED: usize = GOOD_TOKENS + 1;

#[derive(Debug, Clone)]
pub(super) struct CounterName {
    pub(super) family: Family,
    further: Vec<(&'static str, String)>,
    /// Whether the config in force can add to it, so that it is shown at zero too.
    pub(super) is_standing: bool,
}

impl CounterName {
    pub(super) fn labels<'a>(&'a self, first: &Pairs<'a>) -> Vec<(&'a str, &'a str)> {
        let further = self.further.iter().map(|(name, value)| (*name, &**value));
        first.iter().copied().chain(further).collect()
    }
}

/// One class's counters, as one config has them.
#[derive(Debug, Clone, Default)]
pub(crate) struct ClassCounters {
    /// The class's number in the store, which it keeps through reloads.
    pub(crate) key: usize,
    /// Where each tier's counters begin, which also tells that tier apart through reloads.
    pub(crate) tiers: Vec<usize>,
    /// For the class's stage budgets, in order.
    overruns: Vec<usize>,
    pub(super) names: Arc<Vec<CounterName>>,
    /// A bit for each kind of histogram that is exported.
    pub(super) histograms: u32,
}

impl ClassCounters {
    /// Finds or adds the counters of `class` among those that it has had so far.
    pub(super) fn place_all(&mut self, prefix: &str, class: &Class, has_log: bool) {
        let names = Arc::make_mut(&mut self.names);
        names.iter_mut().for_each(|name| name.is_standing = false);
        let mut place = |name, further: &[(&'static str, &str)], is_standing| {
            let further = further
                .iter()
                .map(|&(name, value)| (name, value.to_owned()));
            let wanted = CounterName {
                family: Family::new(prefix, name),
                further: further.collect(),
                is_standing,
            };
            let is_same = |known: &CounterName| {
                known.further == wanted.further && known.family == wanted.family
            };
            let index = names.iter().position(is_same).unwrap_or(names.len());
            match names.get_mut(index) {
                Some(known) => *known = wanted,
                None => names.push(wanted),
            }
            index
        };

        for outcome in Outcome::ALL {
            place(
                metric::REQUESTS_TOTAL,
                &[(label::OUTCOME, outcome.as_str())],
                true,
            );
        }
        for finish in Finish::ALL
            .iter()
            .map(|finish| finish.as_str())
            .chain([UNKNOWN])
        {
            place(metric::FINISHES_TOTAL, &[(label::FINISH, finish)], true);
        }
        for (name, _) in SUMMED {
            place(name, &[], true);
        }
        place(metric::GOOD_TOKENS_TOTAL, &[], true);
        place(metric::LOG_DROPPED_TOTAL, &[], has_log);

        self.tiers.clear();
        for (tier, slo) in class.tiers() {
            let tier = (label::TIER, tier);
            for (index, grade) in Grade::ALL.iter().enumerate() {
                let labels = [tier, (label::VERDICT, grade.as_str())];
                let at = place(metric::SLO_REQUESTS_TOTAL, &labels, true);
                self.tiers.extend((index == 0).then_some(at));
            }
            let can_fail: ObjectiveSet = slo.objectives().collect();
            for &objective in Objective::ALL {
                let labels = [tier, (label::OBJECTIVE, objective.as_str())];
                place(
                    metric::SLO_VIOLATIONS_TOTAL,
                    &labels,
                    can_fail.contains(objective),
                );
            }
        }
        let overrun =
            |(stage, _)| place(metric::STAGE_OVERRUNS_TOTAL, &[(label::STAGE, stage)], true);
        self.overruns = class.stages().map(overrun).collect();
    }

    /// Gives `add` the place and the amount of each counter that a verdict adds to.
    #[inline]
    pub(super) fn for_verdict(&self, entry: &Entry, add: &mut impl FnMut(usize, u64)) {
        let Some(&grades) = self.tiers.get(entry.tier) else {
            return;
        };
        if let Some(grade) = entry.grade {
            add(grades + grade as usize, 1);
        }
        for objective in entry.failed.iter() {
            add(grades + Grade::ALL.len() + objective as usize, 1);
        }
        if entry.tier == 0 {
            add(GOOD_TOKENS, entry.good_tokens);
        }
    }

    /// The same, for all of a settled request but its verdicts.
    #[inline]
    pub(super) fn for_record(
        &self,
        class: &Class,
        record: &Record,
        add: &mut impl FnMut(usize, u64),
    ) {
        let finish = record
            .finish
            .map_or(Finish::ALL.len(), |finish| finish as usize);
        add(OUTCOMES + record.outcome as usize, 1);
        add(FINISHES + finish, 1);
        for (index, (_, amount)) in SUMMED.into_iter().enumerate() {
            add(SUMS + index, amount(record));
        }
        for (&place, (stage, _)) in self.overruns.iter().zip(class.stages()) {
            let overrun = record
                .stage(stage)
                .and_then(|took| class.overrun_budget(stage, took));
            add(place, overrun.is_some().into());
        }
    }
}
