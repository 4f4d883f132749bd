//! Which series are the service's, how they are added up, and what the results are called. The
//! rules and the dashboard must agree on all three.

use std::path::PathBuf;

use goodput::Config;

use super::selector::{self, Matcher};
use crate::input::load_config;

#[derive(Debug, clap::Args)]
pub struct ScopeArgs {
    /// The TOML file that the service loads
    #[arg(long, value_name = "FILE")]
    config: PathBuf,

    /// Reads only the series that match, such as 'job="api",namespace=~"prod-.*"'
    #[arg(long, value_name = "MATCHERS", value_parser = selector::parse)]
    selector: Vec<Matchers>,

    /// Keeps fleets apart by these labels, such as job,namespace. A label that the selector sets
    /// with `=` is kept too
    #[arg(long, value_name = "LABELS", value_delimiter = ',', value_parser = selector::parse_label)]
    group_by: Vec<String>,
}

/// Under a name of its own, clap takes the list for one value.
type Matchers = Vec<Matcher>;

impl ScopeArgs {
    pub fn load(&self) -> anyhow::Result<(Config, Scope)> {
        let config = load_config(&self.config)?;
        let matchers = self.selector.concat();
        // With these on the results, the rules of two services can share a Prometheus.
        let pinned = matchers.iter().filter(|matcher| matcher.is_equality());
        let mut kept = Vec::new();
        for label in self.group_by.iter().chain(pinned.map(|m| &m.label)) {
            if !kept.contains(label) {
                kept.push(label.clone());
            }
        }
        let prefix = config.prefix().to_owned();
        let scope = Scope {
            prefix,
            matchers,
            kept,
        };
        Ok((config, scope))
    }
}

#[derive(Debug)]
pub struct Scope {
    prefix: String,
    matchers: Vec<Matcher>,
    kept: Vec<String>,
}

impl Scope {
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The labels that tell fleets apart.
    pub fn kept(&self) -> impl Iterator<Item = &str> {
        self.kept.iter().map(String::as_str)
    }

    /// Whether the selector leaves `label` only one value.
    pub fn pins(&self, label: &str) -> bool {
        let mut matchers = self.matchers.iter();
        matchers.any(|matcher| matcher.label == label && matcher.is_equality())
    }

    /// Selects one of the library's metrics, given without its prefix.
    pub fn raw(&self, metric: &str, own: &[String]) -> String {
        let name = format!("{}_{metric}", self.prefix);
        select(&name, own, self.matchers.iter())
    }

    /// Selects the result of a recording rule, which has only the kept labels.
    pub fn recorded(&self, series: Recorded, own: &[String]) -> String {
        let matchers = self.matchers.iter();
        let kept = matchers.filter(|matcher| self.kept.contains(&matcher.label));
        select(&self.name_of(series), own, kept)
    }

    /// Selects the rules' copy of one of the library's counters, which has all of its labels.
    pub fn copy_of(&self, counter: &str, own: &[String]) -> String {
        select(&self.name_of_copy(counter), own, self.matchers.iter())
    }

    pub fn name_of_copy(&self, counter: &str) -> String {
        format!("instance:{}_{counter}:last", self.prefix)
    }

    pub fn name_of(&self, series: Recorded) -> String {
        let name = match series {
            Recorded::RequestsStep => "slo_requests:step",
            Recorded::ViolationsStep => "slo_violations:step",
            Recorded::ObservedStep => "slo_observed_seconds:step",
            Recorded::Requests => "slo_requests:increase",
            Recorded::Attainment => "slo_attainment:ratio",
            Recorded::BurnRate => "slo_burn_rate:ratio",
            Recorded::BudgetRemaining => "slo_budget_remaining:ratio",
            Recorded::GoodputRequests => "goodput_requests:rate5m",
            Recorded::GoodputTokens => "goodput_tokens:rate5m",
        };
        format!("class:{}_{name}", self.prefix)
    }
}

fn select<'a>(name: &str, own: &[String], user: impl Iterator<Item = &'a Matcher>) -> String {
    let mut all = own.to_vec();
    all.extend(user.map(Matcher::to_string));
    if all.is_empty() {
        return name.to_owned();
    }
    format!("{name}{{{}}}", all.join(", "))
}

/// The series that the recording rules write. A step is the time between two evaluations.
#[derive(Debug, Clone, Copy)]
pub enum Recorded {
    RequestsStep,
    ViolationsStep,
    ObservedStep,
    Requests,
    Attainment,
    BurnRate,
    BudgetRemaining,
    GoodputRequests,
    GoodputTokens,
}
