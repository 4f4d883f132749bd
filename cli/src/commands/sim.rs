//! `goodput sim`: loads or serves a model of a server.

use std::net::SocketAddr;
use std::process::ExitCode;

use crate::args::parse;
use crate::load::LoadTestArgs;
use crate::load::sim::{Model, serve};

/// A server's traffic is its clients' choice, and its report is made from its `--out` file.
const ONLY_IN_VIRTUAL_TIME: [&str; 17] = [
    "rate",
    "concurrency",
    "duration",
    "warmup",
    "arrivals",
    "burst",
    "prompt_tokens",
    "long_share",
    "long_tokens",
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
  goodput sim --rate 12 --cap 32 --slo ttft=1s,tpot=40ms
  goodput sim --capacity --peak 200 --html capacity.html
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
    model: Model,

    #[command(flatten)]
    load_test: LoadTestArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(address) = args.listen else {
        return args.load_test.run(parse::MAX_COUNT, || Ok(args.model));
    };
    serve(address, args.name, args.model, &args.load_test)?;
    Ok(ExitCode::SUCCESS)
}
