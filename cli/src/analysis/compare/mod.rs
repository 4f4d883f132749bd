//! Runs side by side.

mod bootstrap;
mod difference;
mod scorecard;
mod view;
pub mod workload;

use std::collections::BTreeMap;

use serde::Serialize;

pub use difference::{Difference, Metric};
pub use scorecard::Weights;

use self::scorecard::{Entrant, Score};
use crate::analysis::Facts;
use crate::analysis::stats::TAIL_OF_95;
use crate::analysis::{Figures, Report, Run};
use crate::render::{Document, progress};

#[derive(Debug, Serialize)]
pub struct Comparison {
    runs: Vec<RunSummary>,
    weights: Weights,
    pub warnings: Vec<String>,
    /// For each class, an entry for each run.
    classes: BTreeMap<String, Vec<Entry>>,
}

#[derive(Debug, Serialize)]
struct RunSummary {
    name: String,
    facts: Facts,
}

#[derive(Debug, Serialize)]
struct Entry {
    #[serde(flatten)]
    figures: Figures,
    cost_per_1000_good: Option<f64>,
    score: Score,
    /// From the first run, with 95% intervals.
    differences: Vec<Difference>,
}

impl Comparison {
    pub fn document(&self) -> Document {
        view::document(self)
    }

    pub fn of(runs: &[(Run, Report)], weights: Weights) -> Self {
        let _progress = progress::spinner("Comparing");
        let (baseline, _) = &runs[0];
        let mut warnings: Vec<_> = runs[1..]
            .iter()
            .filter_map(|(run, _)| workload::warning(baseline, run))
            .collect();
        for (run, report) in runs {
            warnings.extend(
                report
                    .warnings
                    .iter()
                    .map(|warning| run.input.attributed(warning)),
            );
        }
        let summary = |(run, _): &(Run, Report)| RunSummary {
            name: run.input.names(),
            facts: run.facts.clone(),
        };
        let has_requests = |name: &&String| {
            runs.iter()
                .any(|(run, _)| !run.classes()[*name].rows.is_empty())
        };
        let names = baseline.classes().keys().filter(has_requests);
        Self {
            runs: runs.iter().map(summary).collect(),
            classes: names
                .map(|name| (name.clone(), entries(runs, name, &weights)))
                .collect(),
            weights,
            warnings,
        }
    }
}

fn entries(runs: &[(Run, Report)], class: &str, weights: &Weights) -> Vec<Entry> {
    let entrants: Vec<_> = runs
        .iter()
        .map(|(run, report)| Entrant {
            report: &report.classes[class],
            rows: &run.classes()[class].rows,
        })
        .collect();
    let entry = |(entrant, score): (&Entrant<'_>, Score)| Entry {
        figures: entrant.report.figures.clone(),
        cost_per_1000_good: entrant.report.cost_per_1000_good,
        score,
        differences: Vec::new(),
    };
    let mut entries: Vec<_> = entrants
        .iter()
        .zip(scorecard::scores(&entrants, weights))
        .map(entry)
        .collect();

    let mut metrics = Metric::of_quality(&runs[0].0.classes()[class]);
    metrics.insert(1, Metric::Goodput);
    for metric in metrics {
        let measure = |index: usize| metric.measure(entrants[index].rows, runs[index].1.duration_s);
        let Some(baseline) = measure(0) else { continue };
        for (index, entry) in entries.iter_mut().enumerate().skip(1) {
            let difference = |other| Difference::new(metric, &baseline, &other, TAIL_OF_95);
            entry.differences.extend(measure(index).map(difference));
        }
    }
    entries
}
