//! The counters of a class, each at a place that no reload moves.

use super::label_set::Cells;
use super::values::UNKNOWN;
use crate::collect::{self, Metrics};
use crate::metric::{self, label};
use crate::model::objective::ObjectiveSet;
use crate::push::{Labels, Title};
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

impl Entry {
    /// What a verdict adds to the failures that were `counted` before: an early miss stays the one miss.
    pub(crate) fn new(
        tier: usize,
        grade: Grade,
        failed: ObjectiveSet,
        counted: ObjectiveSet,
    ) -> Self {
        Self {
            tier,
            grade: counted.is_empty().then_some(grade),
            failed: failed.without(counted),
            good_tokens: 0,
        }
    }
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
pub(super) const OUTCOMES: usize = 0;
const FINISHES: usize = OUTCOMES + Outcome::ALL.len();
const SUMS: usize = FINISHES + Finish::ALL.len() + 1;
pub(super) const GOOD_TOKENS: usize = SUMS + SUMMED.len();
pub(super) const LOG_DROPPED: usize = GOOD_TOKENS + 1;

#[derive(Debug, Clone)]
pub(super) struct CounterName {
    name: String,
    help: &'static str,
    further: Vec<(&'static str, String)>,
    /// Whether the config in force can add to it.
    pub(super) is_shown_at_zero: bool,
}

impl CounterName {
    pub(super) fn title(&self) -> Title<'_> {
        (&self.name, self.help)
    }

    pub(super) fn labels<'a>(&'a self, first: &Labels<'a>) -> Vec<(&'a str, &'a str)> {
        let further = self.further.iter().map(|(name, value)| (*name, &**value));
        first.iter().copied().chain(further).collect()
    }
}

/// One class's counters, as one config has them.
#[derive(Debug, Clone, Default)]
pub(super) struct Counters {
    /// Where each tier's counters begin, which also tells that tier apart through reloads.
    pub(super) tiers: Vec<usize>,
    /// For the class's stage budgets, in order.
    overruns: Vec<usize>,
    pub(super) names: Vec<CounterName>,
}

impl Counters {
    /// Finds or adds the counters of `class` among those that it has had so far.
    pub(super) fn place_all(&mut self, prefix: &str, class: &Class, has_log: bool) {
        let names = &mut self.names;
        names
            .iter_mut()
            .for_each(|name| name.is_shown_at_zero = false);
        let mut place = |name, further: &[(&'static str, &str)], is_shown_at_zero| {
            let further = further
                .iter()
                .map(|&(name, value)| (name, value.to_owned()));
            let wanted = CounterName {
                name: format!("{prefix}_{name}"),
                help: metric::help(name),
                further: further.collect(),
                is_shown_at_zero,
            };
            let is_same =
                |known: &CounterName| known.further == wanted.further && known.name == wanted.name;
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

    /// The place of the counter of a tier's verdicts of this grade.
    pub(super) fn of_grade(tier: usize, grade: Grade) -> usize {
        tier + grade as usize
    }

    /// The place of the counter of a tier's failures of this objective.
    pub(super) fn of_failure(tier: usize, objective: Objective) -> usize {
        tier + Grade::ALL.len() + objective as usize
    }

    /// Whether this is the counter of tier `main`'s misses, or of one of its failed objectives. The
    /// miss of another tier may be a request whose span says `good`.
    pub(super) fn counts_misses(&self, place: usize) -> bool {
        self.tiers.first().is_some_and(|&main| {
            let mut failures = Objective::ALL.iter().map(|&it| Self::of_failure(main, it));
            place == Self::of_grade(main, Grade::Miss) || failures.any(|it| it == place)
        })
    }

    /// Adds the place and the amount of each counter that a verdict adds to.
    pub(super) fn add_verdict(&self, entry: &Entry, amounts: &mut Vec<(usize, u64)>) {
        let Some(&tier) = self.tiers.get(entry.tier) else {
            return;
        };
        amounts.extend(entry.grade.map(|grade| (Self::of_grade(tier, grade), 1)));
        for objective in entry.failed.iter() {
            amounts.push((Self::of_failure(tier, objective), 1));
        }
        if entry.tier == 0 && entry.good_tokens > 0 {
            amounts.push((GOOD_TOKENS, entry.good_tokens));
        }
    }

    /// The same, for all of a settled request but its verdicts.
    pub(super) fn add_record(
        &self,
        class: &Class,
        record: &Record,
        amounts: &mut Vec<(usize, u64)>,
    ) {
        let finish = record
            .finish
            .map_or(Finish::ALL.len(), |finish| finish as usize);
        amounts.push((OUTCOMES + record.outcome as usize, 1));
        amounts.push((FINISHES + finish, 1));
        for (place, (_, amount)) in (SUMS..).zip(SUMMED) {
            amounts.extend(Some((place, amount(record))).filter(|(_, amount)| *amount > 0));
        }
        for (&place, (stage, _)) in self.overruns.iter().zip(class.stages()) {
            let took = record.stage(stage);
            let overrun = took.and_then(|took| class.overrun_budget(stage, took));
            amounts.extend(overrun.map(|_| (place, 1)));
        }
    }

    /// Adds the counters of one label set to a page.
    pub(super) fn collect(&self, labels: &Labels<'_>, cells: &Cells, metrics: &mut Metrics) {
        for (place, name) in self.names.iter().enumerate() {
            let count = cells.count(place);
            if name.is_shown_at_zero || count > 0 {
                let labels = name.labels(labels);
                let series = collect::push(&mut metrics.counters, name.title(), &labels, count);
                if let Some(series) = series {
                    series.exemplar = cells.exemplars.get(&place).cloned();
                }
            }
        }
    }
}
