//! `goodput compare`: runs side by side.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;

use crate::analysis::compare::{Comparison, Weights};
use crate::args::{
    BreakdownArgs, EvidenceArgs, NO_LIMITS, OutputArgs, PriceArgs, SelectionArgs, SloArgs,
};
use crate::input;
use crate::render::progress;

const EXAMPLES: &str = "Examples:
  goodput compare fp16.jsonl fp8.jsonl --slo ttft=1s,tpot=40ms
  goodput compare a100.jsonl h100.jsonl --config slo.toml --price-per-hour 1.80,4 \\
      --weights latency=2,cost=1";

/// Sets runs side by side, with confidence intervals on the differences and a scorecard
///
/// Each file is one run, in any format that `report` reads, and each run is compared with the
/// first. A price or a number of replicas is one value for all runs, or a list with one for each.
///
/// The score's parts: `latency` is 1 ÷ time, for the median and p99 of ttft and tpot. `stability` is half
/// attainment, and half median ÷ p99. `throughput` is goodput, `cost` is good requests for a dollar, and
/// `long_context` is the attainment on prompts of over 4,096 tokens. All but attainment are divided by the
/// best run's value. Times count only for the share of requests that completed, so failing fast earns
/// nothing. A part that any run lacks is left out for all.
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
    evidence: EvidenceArgs,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    prices: PriceArgs,

    /// The replicas that served each run [default: as saved with the run, or how many served at once on average]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    replicas: Vec<u32>,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    breakdown: BreakdownArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.slo.or(NO_LIMITS)?;
    args.output.check()?;
    let selection = args.selection.selection(&args.breakdown.by)?;
    let mut runs = Vec::new();
    for (index, file) in args.files.iter().enumerate() {
        let count = args.files.len();
        let replicas = PriceArgs::one_or_each("--replicas", &args.replicas, index, count)?;
        let mut run = input::read(std::slice::from_ref(file), &config, &selection)?;
        if let Some(why) = run.why_empty() {
            bail!(why);
        }
        run.max_invalid = args.evidence.max_unjudged;
        if let Some(replicas) = replicas {
            run.facts.set("replicas", replicas);
        }
        let prices = args.prices.prices_of_run(index, count, run.replicas())?;
        let _progress = progress::spinner("Analysing");
        let report = run.report(&prices);
        runs.push((run, report));
    }

    let mut comparison = Comparison::of(&runs, args.weights);
    comparison.warnings.extend(args.slo.absence_warning());
    args.output.emit(&comparison, &comparison.document())?;
    Ok(ExitCode::SUCCESS)
}
