//! `goodput proxy`: measures a server that cannot embed the library.

use std::process::ExitCode;

use crate::proxy;

const EXAMPLES: &str = "\
Without --config or --slo, the limits are those of the chat preset.
SIGHUP reloads --config. SIGTERM lets open streams finish, and writes out the records.

Examples:
  goodput proxy --upstream http://127.0.0.1:8000 --slo ttft=1s,tpot=40ms
  goodput proxy --upstream http://127.0.0.1:8000 --listen 0.0.0.0:3000 --config slo.toml \\
      --records requests.jsonl";

/// Measures any LLM server, as a proxy in front of it
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    options: proxy::Options,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    proxy::run(&args.options)?;
    Ok(ExitCode::SUCCESS)
}
