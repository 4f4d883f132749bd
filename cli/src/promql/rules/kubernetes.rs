//! The Prometheus Operator's `PrometheusRule`, around a rule file.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

use super::yaml::indent;
use crate::promql::literal::quote;

#[derive(Debug, clap::Args)]
pub struct KubernetesArgs {
    /// Prints a Kubernetes PrometheusRule of this name
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = "goodput")]
    #[arg(value_parser = parse_name)]
    kubernetes: Option<String>,

    /// The PrometheusRule's namespace
    #[arg(long, value_name = "NAME", requires = "kubernetes", value_parser = parse_name)]
    kubernetes_namespace: Option<String>,

    /// A label by which your Prometheus selects its rules, such as release=monitoring
    #[arg(long, value_name = "KEY=VALUE", requires = "kubernetes", value_parser = parse_label)]
    kubernetes_label: Vec<(String, String)>,
}

impl KubernetesArgs {
    /// The rule file as it is, unless a `PrometheusRule` was asked for.
    pub fn wrap(&self, rule_file: String) -> String {
        let Some(name) = &self.kubernetes else {
            return rule_file;
        };
        let mut yaml = String::from("apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\n");
        yaml += &format!("metadata:\n  name: {}\n", quote(name));
        if let Some(namespace) = &self.kubernetes_namespace {
            yaml += &format!("  namespace: {}\n", quote(namespace));
        }
        let labels: BTreeMap<_, _> = self.kubernetes_label.iter().cloned().collect();
        if !labels.is_empty() {
            yaml += "  labels:\n";
        }
        for (key, value) in labels {
            yaml += &format!("    {}: {}\n", quote(&key), quote(&value));
        }
        yaml + "spec:\n" + &indent("  ", &rule_file)
    }
}

fn parse_name(name: &str) -> anyhow::Result<String> {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_word = |word: &str| {
        let fits = word.chars().all(|c| is_edge(c) || c == '-');
        fits && word.starts_with(is_edge) && word.ends_with(is_edge)
    };
    ensure!(
        name.len() <= 253 && name.split('.').all(is_word),
        "Kubernetes wants at most 253 lower-case letters and digits, with `-` or `.` between them"
    );
    Ok(name.to_owned())
}

fn parse_label(text: &str) -> anyhow::Result<(String, String)> {
    let pair = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty());
    let (key, value) = pair.context("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}
