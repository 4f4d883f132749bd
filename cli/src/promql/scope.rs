//! Which series are the service's, how they are added up, and what the results are called. The
//! rules and the dashboard must agree on all three.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use goodput::Config;
use goodput::metric::label;

use super::selector::{self, Matcher};
use crate::args::SloArgs;

#[derive(Debug, clap::Args)]
pub struct ScopeArgs {
    #[command(flatten)]
    slo: SloArgs,

    /// Reads only the series that match, such as 'job="api",namespace=~"prod-.*"'
    #[arg(long, value_name = "MATCHERS", value_parser = selector::parse)]
    selector: Vec<Matchers>,

    /// Keeps fleets apart by these labels, such as job,namespace. A label that the selector sets
    /// with `=` is kept too
    #[arg(long, value_name = "LABELS", value_delimiter = ',', value_parser = selector::parse_label)]
    group_by: Vec<String>,

    /// Adds a budget and alerts for each value of this label: `model`, or one that the
    /// configuration declares, such as tenant. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    by: Vec<String>,
}

/// Under a name of its own, clap takes the list for one value.
type Matchers = Vec<Matcher>;

impl ScopeArgs {
    pub fn load(&self) -> anyhow::Result<(Config, Scope)> {
        let config = self.slo.required()?;
        let matchers = self.selector.concat();
        // With these on the results, the rules of two services can share a Prometheus.
        let pinned = matchers.iter().filter(|matcher| matcher.is_equality());
        let mut kept = Vec::new();
        for label in self.group_by.iter().chain(pinned.map(|m| &m.label)) {
            if !kept.contains(label) {
                kept.push(label.clone());
            }
        }
        let declared: Vec<_> = config.labels().map(|(name, _)| name.to_owned()).collect();
        for name in self
            .group_by
            .iter()
            .chain(matchers.iter().map(|m| &m.label))
        {
            ensure!(
                !declared.contains(name),
                "`{name}` is a label of requests, which the gauges lack. --selector and --group-by \
                 take labels of the scrape target; use --by {name}"
            );
        }
        let scope = Scope {
            prefix: config.prefix().to_owned(),
            matchers,
            kept,
            by: self.checked_by(&declared)?,
            declared,
        };
        Ok((config, scope))
    }

    fn checked_by(&self, declared: &[String]) -> anyhow::Result<BTreeSet<String>> {
        for name in declared {
            selector::parse_label(name).with_context(|| format!("rename [label.{name}]"))?;
        }
        let known = [&[label::MODEL.to_owned()], declared].concat();
        let by: BTreeSet<_> = self.by.iter().map(|name| name.trim().to_owned()).collect();
        for name in &by {
            ensure!(
                known.contains(name),
                "--by {name:?}: the configuration declares no such label. Choose from {}, or use \
                 --group-by for a label of the scrape target",
                known.join(", ")
            );
        }
        Ok(by)
    }
}

#[derive(Debug)]
pub struct Scope {
    prefix: String,
    matchers: Vec<Matcher>,
    kept: Vec<String>,
    declared: Vec<String>,
    by: BTreeSet<String>,
}

impl Scope {
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The labels that tell fleets apart.
    pub fn kept(&self) -> impl Iterator<Item = &str> {
        self.kept.iter().map(String::as_str)
    }

    /// The labels that tell the requests of one class and process apart.
    pub fn request_labels(&self) -> impl Iterator<Item = &str> {
        let declared = self.declared.iter().map(String::as_str);
        std::iter::once(label::MODEL).chain(declared)
    }

    /// Those of them whose values have rules of their own.
    pub fn by(&self) -> impl Iterator<Item = &str> {
        self.by.iter().map(String::as_str)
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
    pub fn recorded(&self, series: Recorded, by: Option<&str>, own: &[String]) -> String {
        let matchers = self.matchers.iter();
        let kept = matchers.filter(|matcher| self.kept.contains(&matcher.label));
        select(&self.name_of(series, by), own, kept)
    }

    /// Selects the rules' mark on one of the library's counters, which has all of its labels.
    pub fn mark_of(&self, counter: &str, by: Option<&str>, own: &[String]) -> String {
        select(&self.name_of_mark(counter, by), own, self.matchers.iter())
    }

    /// Groups are evaluated at different times, so those of each label need marks of their own.
    pub fn name_of_mark(&self, counter: &str, by: Option<&str>) -> String {
        format!("{}:{}_{counter}:last", level("instance", by), self.prefix)
    }

    pub fn name_of(&self, series: Recorded, by: Option<&str>) -> String {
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
        format!("{}:{}_{name}", level(label::CLASS, by), self.prefix)
    }
}

/// By Prometheus's convention, a recorded name starts with the labels that it keeps.
fn level(first: &str, by: Option<&str>) -> String {
    by.map_or_else(|| first.to_owned(), |by| format!("{first}_{by}"))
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
