//! `goodput rules`: a Prometheus rule file from the service's own configuration.

mod alerts;
mod burn;
mod kubernetes;
mod promql;
mod recording;
pub mod scope;
mod selector;
mod subject;
mod yaml;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use goodput::Config;

use crate::shared::parse_duration;
pub use burn::LOW_BUDGET;
use kubernetes::KubernetesArgs;
use scope::{Scope, ScopeArgs};
use subject::Subject;
pub use subject::{GOOD, JUDGED};
use yaml::Group;

/// Prints Prometheus recording rules and alerts for the classes of a configuration
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,

    /// How often Prometheus evaluates the rules
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_interval)]
    interval: Duration,

    #[command(flatten)]
    alerts: AlertArgs,

    #[command(flatten)]
    kubernetes: KubernetesArgs,
}

#[derive(Debug, clap::Args)]
struct AlertArgs {
    /// Where you keep your copy of the runbook. Each alert links to its own heading there
    #[arg(long, value_name = "URL", default_value = "docs/runbook.md", value_parser = parse_page)]
    runbook_url: String,

    /// The silence of an open request that raises an alert [default: twice the longest that the
    /// class's limits allow, and at least 1m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_silence: Option<Duration>,

    /// The share of excluded requests that raises an alert
    #[arg(long, value_name = "SHARE", default_value = "20%", value_parser = parse_share)]
    max_excluded: f64,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (config, scope) = args.scope.load()?;
    let groups = groups(&config, &scope, &args);
    let file = args.kubernetes.wrap(yaml::groups(&groups, args.interval));
    let header = "# Written by `goodput rules`. Change the configuration and run it again.";
    write!(std::io::stdout().lock(), "{header}\n{file}")?;
    Ok(ExitCode::SUCCESS)
}

/// A group for each tier, where an alert follows the rules that it reads, and one for each class.
/// None has more than 20 rules, at which some hosted rulers stop.
fn groups(config: &Config, scope: &Scope, args: &Args) -> Vec<Group> {
    let mut groups = Vec::new();
    for (name, class) in config.classes() {
        let whole = Subject::class(scope, name);
        for (tier, slo) in class.tiers() {
            let tier = whole.tier(tier);
            let mut rules = recording::of_tier(&tier, slo, args.interval);
            rules.extend(alerts::of_tier(&tier, slo, &args.alerts));
            groups.push(Group::new(tier.group_name(), rules));
        }
        let mut rules = recording::of_class(&whole);
        rules.extend(alerts::of_class(&whole, class, &args.alerts));
        groups.push(Group::new(whole.group_name(), rules));
    }
    groups
}

fn parse_interval(text: &str) -> anyhow::Result<Duration> {
    let interval = parse_duration(text).map_err(anyhow::Error::msg)?;
    ensure!(
        interval.subsec_nanos() == 0 && interval <= Duration::from_secs(120),
        "expected whole seconds from 1s to 2m, since the shortest window is 5m"
    );
    Ok(interval)
}

fn parse_page(text: &str) -> anyhow::Result<String> {
    let page = text.split('#').next().unwrap_or_default().trim();
    ensure!(!page.is_empty(), "expected the address of a page");
    Ok(page.to_owned())
}

fn parse_share(text: &str) -> anyhow::Result<f64> {
    const EXPECTED: &str = "expected a share above 0 and below 1, such as 20% or 0.2";
    let (number, whole) = match text.trim().strip_suffix('%') {
        Some(percent) => (percent, 100.0),
        None => (text, 1.0),
    };
    let share = number.trim().parse::<f64>().ok().context(EXPECTED)? / whole;
    ensure!(share > 0.0 && share < 1.0, EXPECTED);
    Ok(share)
}
