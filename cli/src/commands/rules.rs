//! `goodput rules`: a Prometheus rule file from the service's own configuration.

use std::io::Write;
use std::process::ExitCode;

use crate::promql::rules::{self, RuleArgs};
use crate::promql::scope::ScopeArgs;

const EXAMPLES: &str = "\
Examples:
  A rule file for Prometheus:
    goodput rules --config slo.toml >goodput.rules.yml
  For a service that gives these limits to Monitor::new:
    goodput rules --slo ttft=1s,tpot=40ms >goodput.rules.yml
  For one job, with a budget and alerts for each namespace and each model:
    goodput rules --config slo.toml --selector 'job=\"api\"' --group-by namespace --by model
  For the Prometheus Operator:
    goodput rules --config slo.toml --kubernetes --kubernetes-label release=monitoring \\
        | kubectl apply -f -";

/// Prints Prometheus recording rules and alerts for the classes of a configuration
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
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
