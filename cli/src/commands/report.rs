//! `goodput report`: what saved requests come to.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;

use crate::analysis::Peak;
use crate::args::{
    BreakdownArgs, NO_LIMITS, PriceArgs, ReportOutputArgs, SelectionArgs, SloArgs, parse,
};
use crate::input::read;
use crate::render::progress;

const EXAMPLES: &str = "Examples:
  goodput report requests.jsonl --slo ttft=1s,tpot=40ms
  goodput report replica-*.jsonl.gz --config slo.toml --html report.html
  goodput report requests.jsonl --config slo.toml --since 09:30 --where route=/chat --by tenant
  goodput report requests.jsonl --config slo.toml --peak 3x --price-per-hour 4
  goodput report profile_export.jsonl --suggest-for 95%";

/// Judges saved requests, explains the misses and suggests limits
///
/// Reads record logs, CSV or JSON lines with the record's keys, and the per-request results of vLLM,
/// SGLang, AIPerf, GuideLLM and llmperf, gzipped or not. With neither --config nor --slo, only
/// completion is judged.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files of one run, judged together; - or none for standard input
    #[arg(value_name = "FILE", default_value = "-", hide_default_value = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    slo: SloArgs,

    /// The target to suggest limits for, such as 95% [default: each class's own]
    #[arg(long, value_name = "TARGET", value_parser = parse::proper_share)]
    suggest_for: Option<f64>,

    /// Also say how many replicas a peak would need: 3x the log's busiest traffic, or 200 requests a second
    #[arg(long, value_name = "LOAD", value_parser = parse::peak)]
    peak: Option<Peak>,

    #[command(flatten)]
    output: ReportOutputArgs,

    #[command(flatten)]
    prices: PriceArgs,

    /// The replicas that served the run [default: as saved with the run, or how many served at once on average]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    replicas: Option<u32>,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    breakdown: BreakdownArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.slo.or(NO_LIMITS)?;
    args.output.to.check()?;
    let mut run = read(
        &args.files,
        &config,
        &args.selection.selection(&args.breakdown.by)?,
    )?;
    run.lacks_limits = !args.slo.is_given();
    let names = run.input.names();
    if let Some(why) = run.why_empty() {
        bail!(why);
    }

    if let Some(replicas) = args.replicas {
        run.facts.set("replicas", replicas);
    }
    let replicas = run.replicas();
    let prices = args.prices.prices(replicas)?;
    let mut report = {
        let _progress = progress::spinner("Analysing");
        run.report_suggesting_for(args.suggest_for, &prices)
    };
    if let Some(peak) = args.peak {
        report.headroom.plan_for(peak, replicas, &prices);
    }
    report.warnings.extend(args.slo.absence_warning());
    args.output.emit(
        &report,
        &report.document(&format!("Goodput of {names}"), Vec::new()),
    )?;
    Ok(ExitCode::SUCCESS)
}
