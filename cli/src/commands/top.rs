//! `goodput top`: a live view of running monitors.

use std::process::ExitCode;
use std::time::Duration;

use crate::args::parse;
use crate::top::{self, Source};

const EXAMPLES: &str = "\
Examples:
  goodput top 127.0.0.1:9464
  goodput top http://replica-1:9464 http://replica-2:9464";

/// Shows proxies, or services that embed the library, live in the terminal
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A proxy's admin address, or any URL with /snapshot and /open-requests below it
    #[arg(value_name = "URL", default_value = "127.0.0.1:9464", value_parser = Source::parse)]
    sources: Vec<Source>,

    /// How often to read them
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse::positive_time)]
    interval: Duration,

    /// Print the tables once, as happens when the output is not a terminal
    #[arg(long)]
    once: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // An address that is given twice would count twice.
    let mut sources = Vec::new();
    for source in args.sources {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    top::run(sources, args.interval, args.once)?;
    Ok(ExitCode::SUCCESS)
}
