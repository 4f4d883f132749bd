//! `goodput dashboard`: a Grafana dashboard from the service's own configuration.

use std::io::Write;
use std::process::ExitCode;

use crate::promql::dashboard::dashboard;
use crate::promql::scope::ScopeArgs;
use crate::render::harmless;

const EXAMPLES: &str = "\
Examples:
  A dashboard to import into Grafana:
    goodput dashboard --config slo.toml >dashboard.json
  For a service that gives these limits to Monitor::new:
    goodput dashboard --slo ttft=1s,tpot=40ms >dashboard.json
  For rules that were written with the same three options:
    goodput dashboard --config slo.toml --selector 'job=\"api\"' --group-by namespace --by model \\
        --title 'Chat API' >dashboard.json";

/// Prints a Grafana dashboard. Give it the same selector and grouping as `goodput rules`
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,

    /// The dashboard's title
    #[arg(long, default_value = "LLM goodput", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    title: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (config, scope) = args.scope.load()?;
    for (name, _) in config.classes().filter(|(name, _)| name.contains('`')) {
        let name = harmless(name);
        eprintln!("warning: the class {name} is left out, as Grafana cannot quote its backtick");
    }
    let dashboard = serde_json::to_string_pretty(&dashboard(&config, &scope, &args.title))?;
    writeln!(std::io::stdout().lock(), "{dashboard}")?;
    Ok(ExitCode::SUCCESS)
}
