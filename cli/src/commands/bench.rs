//! `goodput bench`: loads a real server.

use std::process::ExitCode;

use crate::load::bench::{self, BenchArgs};

const EXAMPLES: &str = "\
Examples:
  goodput bench --url http://127.0.0.1:8000 --rate 8 --slo ttft=1s,tpot=40ms --out run.jsonl
  goodput bench --url http://127.0.0.1:8000 --sweep rate=4,8,12,16 --html sweep.html
  goodput bench --url http://127.0.0.1:8000 --capacity --peak 200 --fact hardware=H100";

/// Load-tests an OpenAI-compatible or Anthropic endpoint, and finds its capacity at an SLO
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    bench: BenchArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    bench::run(args.bench)
}
