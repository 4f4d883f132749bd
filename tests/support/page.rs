//! A strict reader of Prometheus's text format.
#![allow(dead_code, reason = "each test binary uses its own part")]

use std::collections::{BTreeMap, BTreeSet};

pub type Labels = BTreeMap<String, String>;

#[derive(Debug, Default)]
pub struct Page {
    pub samples: BTreeMap<(String, Labels), f64>,
    pub kinds: BTreeMap<String, String>,
    pub described: BTreeSet<String>,
}

impl Page {
    /// Panics on a malformed line, or on a series or a type that is given twice.
    pub fn parse(text: &str) -> Self {
        let mut page = Self::default();
        for line in text.split('\n').filter(|line| !line.is_empty()) {
            if let Some(rest) = line.strip_prefix("# TYPE ") {
                let (name, kind) = rest.split_once(' ').unwrap();
                assert_eq!(page.kinds.insert(name.into(), kind.into()), None, "{line}");
            } else if let Some(rest) = line.strip_prefix("# HELP ") {
                let (name, help) = rest.split_once(' ').unwrap();
                page.described
                    .extend((!help.is_empty()).then(|| name.to_owned()));
            } else {
                let (series, value) = line.rsplit_once(' ').unwrap();
                let old = page
                    .samples
                    .insert(parse_series(series), value.parse().unwrap());
                assert_eq!(old, None, "{line}");
            }
        }
        page
    }

    fn select(&self, selector: &str) -> impl Iterator<Item = (&Labels, f64)> {
        let (name, wanted) = parse_series(selector);
        self.samples
            .iter()
            .filter_map(move |((found, labels), value)| {
                let has = |(key, value)| labels.get(key) == Some(value);
                (*found == name && wanted.iter().all(has)).then_some((labels, *value))
            })
    }

    /// The sum of the series that match, as in `name{label="value"}`; `None` if none does.
    pub fn get(&self, selector: &str) -> Option<f64> {
        self.select(selector)
            .map(|(_, value)| value)
            .reduce(|a, b| a + b)
    }

    pub fn values_of(&self, selector: &str, label: &str) -> BTreeSet<String> {
        self.select(selector)
            .map(|(labels, _)| labels[label].clone())
            .collect()
    }

    /// One histogram's edges and cumulative counts, in order.
    pub fn buckets(&self, selector: &str) -> Vec<(f64, f64)> {
        let bucket = |(labels, count): (&Labels, f64)| (labels["le"].parse().unwrap(), count);
        let mut buckets: Vec<(f64, f64)> = self.select(selector).map(bucket).collect();
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        buckets
    }
}

fn parse_series(text: &str) -> (String, Labels) {
    let (name, mut rest) = text.split_once('{').unwrap_or((text, "}"));
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    assert!(is_name(name), "{text}");
    let mut labels = Labels::new();
    while rest != "}" {
        let (key, quoted) = rest.trim_start_matches(',').split_once("=\"").expect(text);
        assert!(is_name(key), "{text}");
        let (mut chars, mut value) = (quoted.chars(), String::new());
        loop {
            value.push(match chars.next().expect(text) {
                '"' => break,
                '\\' => match chars.next() {
                    Some('n') => '\n',
                    Some(escaped @ ('\\' | '"')) => escaped,
                    _ => panic!("bad escape in {text}"),
                },
                plain => plain,
            });
        }
        labels.insert(key.to_owned(), value);
        rest = chars.as_str();
    }
    (name.to_owned(), labels)
}

/// Model names that are each different, and that try to break out of a label.
pub fn hostile_model(number: usize) -> String {
    let middle = [
        "\"",
        "\\",
        "\\\\",
        "\n",
        "\\n",
        "\\\"",
        "\"} 1\nx{a=\"",
        "\\\n",
    ][number % 8];
    format!("m{}{middle}é", number / 8)
}
