//! The Prometheus Operator's `PrometheusRule`, around a rule file.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

use super::yaml::{indent, rule_file};
use crate::promql::literal::quote;

/// `kubectl apply` keeps the whole object, as JSON, in an annotation, and those may hold 256 KiB.
/// That is the tightest of the limits on its way; the rest is left for other tools' annotations.
const LARGEST_OBJECT: usize = 240 * 1024;

const LONGEST_NAME: usize = 253;
const LONGEST_LABEL: usize = 63;

#[derive(Debug, clap::Args)]
pub struct KubernetesArgs {
    /// Prints a Kubernetes PrometheusRule of this name, and NAME-2 and so on if one is too small
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = "goodput")]
    #[arg(value_parser = parse_name)]
    kubernetes: Option<String>,

    /// The PrometheusRule's namespace
    #[arg(long, value_name = "NAME", requires = "kubernetes", value_parser = parse_namespace)]
    kubernetes_namespace: Option<String>,

    /// A label by which your Prometheus selects its rules, such as release=monitoring
    #[arg(long, value_name = "KEY=VALUE", requires = "kubernetes", value_parser = parse_label)]
    kubernetes_label: Vec<(String, String)>,
}

impl KubernetesArgs {
    /// A rule file of these groups, or as many `PrometheusRule`s as they need.
    pub fn wrap(&self, groups: &[String]) -> anyhow::Result<String> {
        let Some(first_name) = &self.kubernetes else {
            return Ok(rule_file(groups));
        };
        let (mut objects, mut rest) = (Vec::new(), groups);
        while !rest.is_empty() {
            // The first keeps the plain name, so that it replaces the one object of a smaller config.
            let name = match objects.len() {
                0 => first_name.clone(),
                before => format!("{first_name}-{}", before + 1),
            };
            ensure!(
                name.len() <= LONGEST_NAME,
                "the rules need several objects, and the name leaves no room for their numbers"
            );
            let mut size = size_as_json(&self.object(&name, &[]));
            let fitting = rest.iter().take_while(|group| {
                size += size_as_json(group);
                size <= LARGEST_OBJECT
            });
            let (taken, left) = rest.split_at(fitting.count());
            ensure!(
                !taken.is_empty(),
                "the rules of one tier are over the {} KiB that a Kubernetes object can hold: \
                 shorten the selector, the runbook's address or the names",
                LARGEST_OBJECT / 1024
            );
            objects.push(self.object(&name, taken));
            rest = left;
        }
        Ok(objects.join("---\n"))
    }

    fn object(&self, name: &str, groups: &[String]) -> String {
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
        yaml + "spec:\n" + &indent("  ", &rule_file(groups))
    }
}

/// At least what this YAML takes as Go writes JSON. Its indentation stands for the punctuation.
fn size_as_json(yaml: &str) -> usize {
    let escaped = |byte| match byte {
        b'<' | b'>' | b'&' => r"\u0000".len(),
        b'"' | b'\\' | b'\n' => 2,
        _ => 1,
    };
    yaml.bytes().map(escaped).sum()
}

/// Whether it starts and ends with a character that `is_edge`, with only those or `inner` between.
fn is_word(word: &str, is_edge: fn(char) -> bool, inner: &str) -> bool {
    let fits = word.chars().all(|c| is_edge(c) || inner.contains(c));
    fits && word.starts_with(is_edge) && word.ends_with(is_edge)
}

fn is_dns_label(word: &str) -> bool {
    is_word(word, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_dns_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME && name.split('.').all(is_dns_label)
}

fn parse_name(name: &str) -> anyhow::Result<String> {
    ensure!(
        is_dns_name(name),
        "Kubernetes wants at most 253 lower-case letters and digits, with `-` or `.` between them"
    );
    Ok(name.to_owned())
}

fn parse_namespace(name: &str) -> anyhow::Result<String> {
    ensure!(
        name.len() <= LONGEST_LABEL && is_dns_label(name),
        "a namespace has at most 63 lower-case letters and digits, with only `-` between them"
    );
    Ok(name.to_owned())
}

fn parse_label(text: &str) -> anyhow::Result<(String, String)> {
    const FORM: &str = "at most 63 letters and digits, with `-`, `_` or `.` between them";
    let fits = |word: &str| {
        word.len() <= LONGEST_LABEL && is_word(word, |c| c.is_ascii_alphanumeric(), "-_.")
    };
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    let (key, value) = (key.trim(), value.trim());
    let is_key = match key.split_once('/') {
        Some((domain, name)) => is_dns_name(domain) && fits(name),
        None => fits(key),
    };
    ensure!(
        is_key,
        "expected KEY=VALUE, with a key of {FORM}. A domain and `/` may come before it"
    );
    ensure!(
        value.is_empty() || fits(value),
        "a label's value has {FORM}"
    );
    Ok((key.to_owned(), value.to_owned()))
}
