//! `goodput sim`: a model of a continuous-batching server, in virtual or in real time.

mod chat;
mod fleet;
mod model;
mod real_time;
mod replica;
mod server;
mod virtual_time;

use std::net::SocketAddr;
use std::process::ExitCode;

use crate::load::{StudyArgs, parse};

const MODEL_NAME: &str = "sim";
const QUEUE: &str = "queue";
const PREFILL: &str = "prefill";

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
    #[arg(long, value_name = "ADDR", value_parser = server::parse_address,
          conflicts_with_all = ONLY_IN_VIRTUAL_TIME)]
    listen: Option<SocketAddr>,

    /// With --listen, serve only this model name [default: any]
    #[arg(long = "model", value_name = "NAME", requires = "listen")]
    name: Option<String>,

    #[command(flatten)]
    model: model::Model,

    #[command(flatten)]
    study: StudyArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(address) = args.listen else {
        return args.study.conduct(parse::MAX_COUNT, || Ok(args.model));
    };
    server::serve(address, args.name, args.model, &args.study)?;
    Ok(ExitCode::SUCCESS)
}
