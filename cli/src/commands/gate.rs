//! `goodput gate`: an exit status that stops a bad release.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use goodput::Config;

use crate::analysis::gate::{Gate, Tolerance};
use crate::analysis::{Prices, Report, Ruling, Run, Selection};
use crate::args::{EvidenceArgs, OutputArgs, SelectionArgs, SloArgs, parse};
use crate::input;
use crate::render::progress;

const AFTER_HELP: &str = "Exit status:
  0  passes
  1  fails: under the target, or worse than the baseline
  2  a usage or input error
  3  inconclusive: nothing failed, but the run does not show enough to pass

Examples:
  goodput gate canary.jsonl --slo ttft=1s,tpot=40ms,target=99%
  goodput gate canary.jsonl --baseline stable.jsonl --config slo.toml --tolerance 10%
  goodput gate canary.jsonl --config slo.toml --markdown >>\"$GITHUB_STEP_SUMMARY\"";

/// Passes or fails a run, against its target and a baseline, for a canary or for drift
///
/// A run fails if its attainment is under the target even if every unknown request was good. With a
/// baseline it also fails if the attainment of a tier, a median, a p99 or the fallback rate is worse
/// by more than chance and the tolerance. It passes only if it meets the target even if every
/// unknown request was a miss.
#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The run, in any format that `report` reads; - for standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,

    /// The run to compare it with
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,

    #[command(flatten)]
    slo: SloArgs,

    /// How much slower than the baseline's a median or p99 may be, or 1% of its limit if that is more
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = parse::ratio, requires = "baseline")]
    tolerance: f64,

    /// By how many percentage points attainment may fall, or the fallback rate rise
    #[arg(long, value_name = "PERCENT", default_value = "0.5%", value_parser = parse::ratio, requires = "baseline")]
    rate_tolerance: f64,

    #[command(flatten)]
    evidence: EvidenceArgs,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.slo.required()?;
    args.output.check()?;
    let selection = args.selection.selection(&[])?;
    let load = |file| load(file, &config, &selection, args.evidence);
    let candidate = load(&args.file)?;
    let baseline = args.baseline.as_deref().map(load).transpose()?;
    let tolerance = Tolerance {
        latency: args.tolerance,
        share: args.rate_tolerance,
    };
    let gate = Gate::of(&candidate, baseline.as_ref(), tolerance);

    if let Err(error) = args.output.emit(&gate, &gate.document()) {
        // A reader that stops early, such as `head`, must not turn a failure into a pass.
        let kind = error
            .downcast_ref::<std::io::Error>()
            .map(std::io::Error::kind);
        if kind != Some(ErrorKind::BrokenPipe) {
            return Err(error);
        }
    }
    Ok(ExitCode::from(match gate.findings.ruling() {
        Ruling::Pass => 0,
        Ruling::Fail => 1,
        Ruling::Inconclusive => 3,
    }))
}

fn load(
    file: &Path,
    config: &Config,
    selection: &Selection,
    evidence: EvidenceArgs,
) -> anyhow::Result<(Run, Report)> {
    let mut run = input::read(&[file.to_owned()], config, selection)?;
    run.max_invalid = evidence.max_unjudged;
    let _progress = progress::spinner("Analysing");
    let report = run.report(&Prices::default());
    Ok((run, report))
}
