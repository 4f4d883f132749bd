//! `goodput sim`: a model of a continuous-batching server, in virtual or in real time.

mod fleet;
mod model;
mod replica;
mod virtual_time;

use std::process::ExitCode;

use crate::load::{StudyArgs, parse};

const MODEL_NAME: &str = "sim";
const QUEUE: &str = "queue";
const PREFILL: &str = "prefill";

const EXAMPLES: &str = "\
Examples:
  goodput sim --rate 12 --cap 32 --slo ttft=1s,tpot=40ms
  goodput sim --capacity --peak 200 --html capacity.html
  goodput sim --listen 127.0.0.1:8000";

/// Simulate a continuous-batching server, to ask what-if or to try things without a GPU
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    model: model::Model,

    #[command(flatten)]
    study: StudyArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.study.conduct(parse::MAX_COUNT, || Ok(args.model))
}
