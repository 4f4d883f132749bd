//! A Prometheus rule file from the service's own configuration.

mod alerts;
mod counting;
mod kubernetes;
mod recording;
mod yaml;

use std::iter::once;
use std::time::Duration;

use anyhow::ensure;
use goodput::{Class, Config};

use self::kubernetes::KubernetesArgs;
use self::yaml::Group;
use super::literal::{DAY, LONGEST_DURATION};
use super::scope::Scope;
use super::subject::Subject;
use crate::args::parse;

#[derive(Debug, clap::Args)]
pub struct RuleArgs {
    /// How often Prometheus evaluates the rules, from 1s to 2m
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
    /// class's limits allow, and at least 1m, or 10m if they do not bound every silence]
    #[arg(long, value_name = "DURATION", value_parser = parse::period)]
    max_silence: Option<Duration>,

    /// The share of excluded requests that raises an alert
    #[arg(long, value_name = "SHARE", default_value = "20%", value_parser = parse::proper_share)]
    max_excluded: f64,
}

pub fn file(config: &Config, scope: &Scope, args: &RuleArgs) -> anyhow::Result<String> {
    for (name, class) in config.classes() {
        for (tier, slo) in class.tiers() {
            ensure!(
                slo.window() < LONGEST_DURATION.saturating_sub(DAY),
                "the window of class {name:?}, tier {tier:?}, is over the 292 years that \
                 Prometheus can read. A usual window is 28d"
            );
        }
    }
    let groups = groups(config, scope, args).into_iter();
    let groups: Vec<_> = groups.map(|group| group.to_yaml(args.interval)).collect();
    args.kubernetes.wrap(&groups)
}

/// A group for what has no class. Then one for each tier, where an alert follows the rules that it
/// reads, and one for each class; then the same for each label. None has more than 20 rules, at
/// which some hosted rulers stop.
fn groups(config: &Config, scope: &Scope, args: &RuleArgs) -> Vec<Group> {
    let of_replicas = vec![
        recording::replicas_needed(scope),
        alerts::of_replicas(scope, args),
    ];
    let mut groups = vec![Group::new(
        format!("goodput/{}", scope.prefix()),
        of_replicas,
    )];
    let implied = implied_class(config);
    for (name, class) in config.classes().chain(implied) {
        for by in once(None).chain(scope.by().map(Some)) {
            let subject = Subject::class(scope, name).by(by);
            for (index, (tier, slo)) in class.tiers().enumerate() {
                let tier = subject.tier(tier);
                let mut rules = recording::of_tier(&tier, slo, args.interval);
                rules.extend(alerts::of_tier(&tier, slo, args));
                rules.extend((index == 0).then(|| alerts::of_main_tier(&tier, class, args)));
                groups.push(Group::new(tier.group_name(), rules));
            }
            let mut rules = recording::of_class(&subject);
            if by.is_none() {
                rules.extend(alerts::of_class(&subject, class, args));
                // The implied class has no series until it is used, so its absence says nothing.
                if implied.is_none_or(|(implied, _)| implied != name) {
                    rules.push(alerts::of_absence(&subject, args));
                }
            }
            groups.push(Group::new(subject.group_name(), rules));
        }
    }
    groups
}

/// The class of calls that generate nothing, unless the configuration defines it.
fn implied_class(config: &Config) -> Option<(&str, &Class)> {
    let name = Config::EMBEDDING_CLASS;
    let is_defined = config.classes().any(|(defined, _)| defined == name);
    let class = config.class(name).filter(|_| !is_defined)?;
    Some((name, class))
}

fn parse_interval(text: &str) -> anyhow::Result<Duration> {
    let interval = parse::period(text).map_err(anyhow::Error::msg)?;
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
