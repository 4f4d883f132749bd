//! `goodput sim`: loads or serves a model of a server.

use std::net::SocketAddr;
use std::process::ExitCode;

use crate::args::parse;
use crate::load::LoadTestArgs;
use crate::load::sim::{Simulator, serve};

/// A server's traffic is its clients' choice, and its report is made from its `--out` file.
const ONLY_IN_VIRTUAL_TIME: [&str; 30] = [
    "rate",
    "concurrency",
    "duration",
    "warmup",
    "arrivals",
    "burst",
    "prompt_tokens",
    "long_share",
    "long_tokens",
    "requests",
    "burstiness",
    "ramp_to",
    "prompts",
    "mix",
    "turns",
    "turn_pause",
    "system_prompts",
    "system_tokens",
    "trace",
    "speed",
    "max_unjudged",
    "markdown",
    "sweep",
    "capacity",
    "class",
    "json",
    "html",
    "price_per_hour",
    "price_input",
    "price_output",
];

const EXAMPLES: &str = "\
Examples:
  Is a batch of 32 enough?
    goodput sim --rate 12 --cap 32 --slo ttft=1s,tpot=40ms
  How many replicas does a peak of 200 requests a second need?
    goodput sim --capacity --peak 200 --html capacity.html
  How much faster could yesterday's traffic come?
    goodput sim --trace yesterday.jsonl --capacity
  What does a prefix cache do for conversations?
    goodput sim --rate 1 --turns 5 --turn-pause 10s --system-tokens 2000 --prefix-cache
  How long do a reasoning model's users wait for an answer?
    goodput sim --rate 2 --reasoning-tokens mean=800 --slo ttfa=20s,reader_wait=1s
  What does admission control save at twice the capacity?
    goodput sim --rate 29 --slo ttft=1s,tpot=40ms --admit
  Serve the model as an endpoint:
    goodput sim --listen 127.0.0.1:8000";

/// Simulates a continuous-batching server, to ask what-if or to try things without a GPU
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Serve the model in real time as an OpenAI-compatible endpoint, with /metrics
    #[arg(long, value_name = "ADDR", value_parser = parse::address,
          conflicts_with_all = ONLY_IN_VIRTUAL_TIME)]
    listen: Option<SocketAddr>,

    /// With --listen, serve only this model name [default: any]
    #[arg(long = "model", value_name = "NAME", requires = "listen")]
    name: Option<String>,

    #[command(flatten)]
    simulator: Simulator,

    #[command(flatten)]
    load_test: LoadTestArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(address) = args.listen else {
        return args.load_test.run(parse::MAX_COUNT, |_| Ok(args.simulator));
    };
    serve(address, args.name, args.simulator, &args.load_test)?;
    Ok(ExitCode::SUCCESS)
}
