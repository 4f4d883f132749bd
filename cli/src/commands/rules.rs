//! `goodput rules`: a Prometheus rule file from the service's own configuration.

use std::io::Write;
use std::process::ExitCode;

use crate::promql::rules::{self, RuleArgs};
use crate::promql::scope::ScopeArgs;

/// Prints Prometheus recording rules and alerts for the classes of a configuration
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,

    #[command(flatten)]
    rules: RuleArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (config, scope) = args.scope.load()?;
    let file = rules::file(&config, &scope, &args.rules)?;
    let header = "# Written by `goodput rules`. Change the configuration and run it again.";
    write!(std::io::stdout().lock(), "{header}\n{file}")?;
    Ok(ExitCode::SUCCESS)
}
