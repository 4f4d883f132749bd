//! `goodput bench`: loads a real server.

use std::process::ExitCode;

use crate::load::bench::{self, BenchArgs};

const EXAMPLES: &str = "\
Examples:
  One run at a steady rate:
    goodput bench --url localhost:8000 --rate 8 --slo ttft=1s,tpot=40ms --out run.jsonl
  Goodput against load:
    goodput bench --url localhost:8000 --sweep rate=4,8,12,16 --html sweep.html
  The capacity, and the replicas for a peak:
    goodput bench --url localhost:8000 --capacity --duration 10m --peak 200
  Yesterday's traffic, twice as fast:
    goodput bench --url localhost:8000 --trace yesterday.jsonl --speed 2 --ignore-eos
  Conversations that share four system prompts:
    goodput bench --url localhost:8000 --rate 1 --turns 5 --turn-pause 10s --system-prompts 4
  Two classes in one run, in bursts:
    goodput bench --url localhost:8000 --config slo.toml --arrivals gamma \\
        --mix chat=90% --mix batch=10%,prompt-tokens=8000
  500 of your own prompts through a company's gateway:
    goodput bench --url https://llm.internal/v1/responses --ca-cert ca.pem \\
        --header 'x-team: search' --prompts prompts.jsonl --requests 500 --out run.csv";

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
