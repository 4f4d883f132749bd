//! Runs side by side.

mod bootstrap;
mod difference;
mod metric;
mod scorecard;
mod verdict;
mod view;

use std::collections::BTreeMap;

use serde::Serialize;

pub use difference::Difference;
pub use metric::{Measurement, Metric};
pub use scorecard::Weights;

use self::scorecard::{Entrant, Score};
use self::verdict::{Change, Reading, Verdict};
use super::evidence::{self, Findings, Ground};
use super::slices::{Slice, group};
use super::tier_counts::TierCounts;
use super::{ClassRun, Facts, Figures, Queue, Report, Run, limits};
use crate::render::{Document, progress};

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The answer in one line.
    summary: String,
    runs: Vec<RunSummary>,
    weights: Weights,
    pub warnings: Vec<String>,
    /// For each class, what it is judged by.
    limits: BTreeMap<String, String>,
    /// For each class, an entry for each run.
    classes: BTreeMap<String, Vec<Entry>>,
}

#[derive(Debug, Serialize)]
struct RunSummary {
    name: String,
    /// Against the first run.
    verdict: Option<Verdict>,
    /// What keeps it from passing against its targets, or from being compared with the first run.
    #[serde(flatten)]
    findings: Findings,
    queue: Queue,
    facts: Facts,
}

#[derive(Debug, Serialize)]
struct Entry {
    #[serde(flatten)]
    figures: Figures,
    /// The factor that turns a rate over the whole run into a steady rate, or 1 if there is none.
    #[serde(skip)]
    to_sustained: f64,
    cost_per_1000_good: Option<f64>,
    evidence: TierCounts,
    /// Why its figures for this class earn no score.
    no_evidence: Option<String>,
    score: Score,
    /// From the first run, with 95% intervals.
    differences: Vec<Change>,
    /// The tiers besides `main`.
    tiers: BTreeMap<String, Tier>,
    /// For each name of `--by`, each of its values.
    by: BTreeMap<String, Vec<Group>>,
    #[serde(skip)]
    measurements: Vec<(Metric, Option<Measurement>)>,
}

#[derive(Debug, Serialize)]
struct Tier {
    attainment: Option<f64>,
    /// Of the attainment, from the first run.
    differences: Vec<Change>,
    #[serde(skip)]
    measurements: [(Metric, Option<Measurement>); 1],
}

impl Tier {
    fn all_of(run: &ClassRun) -> BTreeMap<String, Self> {
        let of_tier = |(index, (name, _)): (usize, (&str, _))| {
            let attainment = Measurement::of_tier(index, &run.rows);
            let tier = Self {
                attainment: attainment.as_ref().map(Measurement::value),
                differences: Vec::new(),
                measurements: [(Metric::Attainment, attainment)],
            };
            (name.to_owned(), tier)
        };
        run.class.tiers().enumerate().skip(1).map(of_tier).collect()
    }
}

#[derive(Debug, Serialize)]
struct Group {
    #[serde(flatten)]
    slice: Slice,
    /// From the requests with the same value in the first run.
    differences: Vec<Change>,
    #[serde(skip)]
    measurements: Vec<(Metric, Option<Measurement>)>,
}

impl Comparison {
    pub fn of(runs: &[(Run, Report)], weights: Weights) -> Self {
        let _progress = progress::spinner("Comparing");
        let (baseline, first) = &runs[0];
        let mut findings: Vec<_> = runs.iter().map(|(_, it)| it.findings.clone()).collect();
        for (findings, (run, _)) in findings.iter_mut().zip(runs).skip(1) {
            let doubts = evidence::of_pair(run, baseline, &first.findings);
            findings.extend(doubts.iter().cloned());
        }
        let has_requests = |name: &&String| {
            let classes = || runs.iter().map(|(run, _)| &run.classes()[*name]);
            !classes().any(ClassRun::is_absent) && classes().any(|class| !class.rows.is_empty())
        };
        let names: Vec<_> = baseline.classes().keys().filter(has_requests).collect();
        let classes: BTreeMap<_, _> = names
            .iter()
            .map(|&name| {
                (
                    name.clone(),
                    entries(runs, &findings, name, names.len(), &weights),
                )
            })
            .collect();

        let run_names: Vec<_> = runs.iter().map(|(run, _)| run.input.names()).collect();
        let (verdicts, sentences): (Vec<_>, Vec<_>) = (1..runs.len())
            .map(|run| verdict::of_run(run, &run_names, &classes, &findings[run]))
            .unzip();
        let summary = |(((run, report), findings), verdict): ((&(Run, Report), _), _)| RunSummary {
            name: run.input.names(),
            verdict,
            findings,
            queue: report.queue,
            facts: run.facts.clone(),
        };
        let verdicts = [None].into_iter().chain(verdicts.into_iter().map(Some));
        let limits = |&name: &&String| {
            (
                name.clone(),
                limits::describe(baseline.classes()[name].class.slo()),
            )
        };
        Self {
            summary: sentences.join(" "),
            runs: runs
                .iter()
                .zip(findings)
                .zip(verdicts)
                .map(summary)
                .collect(),
            limits: names.iter().map(limits).collect(),
            classes,
            weights,
            warnings: warnings(runs),
        }
    }

    pub fn document(&self) -> Document {
        view::document(self)
    }
}

fn warnings(runs: &[(Run, Report)]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (run, report) in runs {
        warnings.extend(report.warnings_among_others(run));
        let unsteady = match report.queue {
            Queue::Growing => "Its queue was growing",
            Queue::TooShort => "It is too short to show a steady state",
            Queue::Steady | Queue::Unknown => continue,
        };
        let text = format!(
            "{unsteady}, so its goodput and cost count the time until its last request ended."
        );
        warnings.push(run.input.attributed(&text));
    }
    warnings
}

fn entries(
    runs: &[(Run, Report)],
    findings: &[Findings],
    class: &str,
    classes: usize,
    weights: &Weights,
) -> Vec<Entry> {
    let mut metrics = Metric::of_quality(&runs[0].0.classes()[class]);
    metrics.insert(1, Metric::Goodput);
    if runs
        .iter()
        .any(|(run, _)| run.classes()[class].is_incidental())
    {
        metrics.retain(|metric| metric.is_share());
    }
    let mut entries: Vec<_> = runs
        .iter()
        .zip(findings)
        .map(|(run, findings)| Entry::of(run, &findings.of_class(class), class, &metrics))
        .collect();

    let entrants = entries.iter().zip(runs).map(|(entry, (run, _))| Entrant {
        entry,
        rows: &run.classes()[class].rows,
    });
    let scores = scorecard::scores(&entrants.collect::<Vec<_>>(), weights);
    for (entry, score) in entries.iter_mut().zip(scores) {
        entry.score = score;
    }

    let Some((baseline, others)) = entries.split_first_mut() else {
        return entries;
    };
    let before = &runs[0].0.classes()[class];
    let limits = &before.class;
    for (entry, ((run, _), findings)) in others.iter_mut().zip(runs.iter().zip(findings).skip(1)) {
        let now = &run.classes()[class];
        entry.differences = verdict::changes(
            (&baseline.figures, &baseline.measurements),
            (&entry.figures, &entry.measurements),
            limits,
            classes,
        );
        // A larger fleet has more goodput, which says nothing of what it runs.
        if run.replicas() != runs[0].0.replicas() {
            (entry.differences).retain(|it| it.difference.metric != Metric::Goodput);
        }
        for (tier, old) in entry.tiers.values_mut().zip(baseline.tiers.values()) {
            tier.differences = verdict::changes(
                (&baseline.figures, &old.measurements),
                (&entry.figures, &tier.measurements),
                limits,
                classes * metrics.len(),
            );
        }
        for (groups, old_groups) in entry.by.values_mut().zip(baseline.by.values()) {
            let count = groups.len();
            for group in groups {
                let old = old_groups
                    .iter()
                    .find(|old| old.slice.name == group.slice.name);
                group.differences = old.map_or_else(Vec::new, |old| {
                    verdict::changes(
                        (&old.slice.figures, &old.measurements),
                        (&group.slice.figures, &group.measurements),
                        limits,
                        count,
                    )
                });
            }
        }
        // A run that is in doubt can still be shown to be worse, but only on the same work.
        let is_barred = findings.iter().any(|it| it.ground.bars_comparison());
        let is_in_doubt = findings.of_class(class).doubts().next().is_some();
        for change in entry.changes_mut() {
            change.doubt_estimate([before, now]);
            let is_worse = matches!(change.reading, Reading::Worse | Reading::ProbablyWorse);
            if is_barred || (is_in_doubt && !is_worse) {
                change.reading = Reading::Inconclusive;
            }
        }
    }
    entries
}

impl Entry {
    fn changes_mut(&mut self) -> impl Iterator<Item = &mut Change> {
        let of_tiers = self.tiers.values_mut().map(|tier| &mut tier.differences);
        let groups = self.by.values_mut().flatten();
        let of_groups = groups.map(|group| &mut group.differences);
        (of_tiers.chain(of_groups).flatten()).chain(&mut self.differences)
    }

    fn of(
        (run, report): &(Run, Report),
        findings: &Findings,
        name: &str,
        metrics: &[Metric],
    ) -> Self {
        let (rows, class) = (&run.classes()[name].rows, &report.classes[name]);
        let measure = |&metric: &Metric| match metric {
            Metric::Goodput => {
                let value = class.figures.sustained_goodput();
                (
                    metric,
                    value.map(|value| {
                        Measurement::of_goodput(rows, value, drain_share(run, report))
                    }),
                )
            }
            _ => (metric, metric.measure(rows.iter())),
        };
        // A score needs no minimum of requests, and is how fleets of two sizes are compared.
        let spoils_score = |ground| {
            use Ground::{Invalid, OtherWork, Partial, Unknown};
            matches!(ground, Partial | Unknown | Invalid | OtherWork)
        };
        let no_evidence = findings.iter().find(|it| spoils_score(it.ground));
        let is_unjudged = class.figures.attainment.is_none();
        let by =
            run.selection
                .by
                .iter()
                .zip(&run.groups)
                .enumerate()
                .map(|(index, (key, names))| {
                    let places = group(rows, |row| names.name(row.kind.groups[index]));
                    let of_slice = |slice: &Slice| {
                        let rows = || {
                            places[&*slice.name]
                                .iter()
                                .map(|&place| &rows[place as usize])
                        };
                        let metrics = metrics
                            .iter()
                            .filter(|metric| **metric == Metric::Attainment || metric.is_median());
                        Group {
                            slice: slice.clone(),
                            differences: Vec::new(),
                            measurements: metrics
                                .map(|&metric| (metric, metric.measure(rows())))
                                .collect(),
                        }
                    };
                    (
                        key.clone(),
                        class.slices.by[key].iter().map(of_slice).collect(),
                    )
                });
        Self {
            figures: class.figures.clone(),
            to_sustained: report
                .steady_duration_s
                .zip(report.duration_s)
                .map_or(1.0, |(steady, whole)| whole / steady),
            cost_per_1000_good: class.cost_per_1000_good,
            evidence: class.tier_counts[0].clone(),
            no_evidence: no_evidence
                .map(|finding| finding.clause(false))
                .or_else(|| is_unjudged.then(|| "it has no judged request".to_owned())),
            score: Score::default(),
            differences: Vec::new(),
            tiers: Tier::all_of(&run.classes()[name]),
            by: by.collect(),
            measurements: metrics.iter().map(measure).collect(),
        }
    }

    fn value(&self, metric: Metric) -> Option<f64> {
        let (_, measurement) = self
            .measurements
            .iter()
            .find(|(known, _)| *known == metric)?;
        measurement.as_ref().map(Measurement::value)
    }
}

/// The share of a short run that came after its last arrival. It is zero for a growing queue, whose
/// time to drain is no matter of chance.
fn drain_share(run: &Run, report: &Report) -> f64 {
    let extent = run
        .timing
        .on_one_clock()
        .filter(|_| report.queue == Queue::TooShort);
    extent.map_or(0.0, |extent| {
        (extent.last_end - extent.last_arrival) as f64
            / (extent.last_end - extent.first_arrival).max(1) as f64
    })
}
