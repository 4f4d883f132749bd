//! `goodput compare`: runs side by side.

mod bootstrap;
mod difference;
mod scorecard;
mod view;
pub mod workload;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use serde::Serialize;

pub use difference::{Difference, Metric};

use self::scorecard::{Entrant, Score, Weights};
use crate::report::stats::TAIL_OF_95;
use crate::report::{self, Figures, Report, Run};
use crate::shared::{Facts, OutputArgs, PriceArgs, SloArgs, progress};

const EXAMPLES: &str = "Examples:
  goodput compare fp16.jsonl fp8.jsonl --slo ttft=1s,tpot=40ms
  goodput compare a100.jsonl h100.jsonl --config slo.toml --price-per-hour 1.80,4 \\
      --weights latency=2,cost=1";

/// Sets runs side by side, with confidence intervals on the differences and a scorecard
///
/// Each file is one run, in any format that `report` reads, and each run is compared with the
/// first. A price or a number of replicas is one value for all runs, or a list with one for each.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The runs, the baseline first
    #[arg(value_name = "FILE", num_args = 2.., required = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    slo: SloArgs,

    /// The scorecard's weights; a part that is not named counts for nothing
    #[arg(long, default_value = Weights::DEFAULT)]
    weights: Weights,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    prices: PriceArgs,

    /// The replicas that served each run [default: as saved with the run, or 1]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    replicas: Vec<u32>,
}

#[derive(Debug, Serialize)]
struct Comparison {
    runs: Vec<RunSummary>,
    weights: Weights,
    warnings: Vec<String>,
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

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.slo.or(report::NO_LIMITS)?;
    args.output.check_against(&args.files)?;
    let mut runs = Vec::new();
    for (index, file) in args.files.iter().enumerate() {
        let count = args.files.len();
        let replicas = PriceArgs::one_or_each("--replicas", &args.replicas, index, count)?;
        let mut run = report::read(std::slice::from_ref(file), &config)?;
        ensure!(
            !run.input.is_empty(),
            "there are no records in {}",
            run.input.names()
        );
        let prices = args
            .prices
            .prices_of_run(index, count, replicas.unwrap_or(run.replicas()))?;
        let _progress = progress::spinner("Analysing");
        let report = run.report(&prices);
        runs.push((run, report));
    }

    let mut comparison = Comparison::of(&runs, args.weights);
    comparison.warnings.extend(args.slo.absence_warning());
    args.output
        .emit(&comparison, &view::document(&comparison))?;
    Ok(ExitCode::SUCCESS)
}

impl Comparison {
    fn of(runs: &[(Run, Report)], weights: Weights) -> Self {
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
