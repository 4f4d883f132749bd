//! Rules, and how a rule file spells them.

use std::time::Duration;

use crate::promql::literal::{duration, quote};

#[derive(Debug)]
pub struct Group {
    name: String,
    rules: Vec<Rule>,
}

impl Group {
    pub fn new(name: String, rules: Vec<Rule>) -> Self {
        Self { name, rules }
    }

    /// One item of the list `groups`.
    pub fn to_yaml(&self, interval: Duration) -> String {
        let (name, interval) = (quote(&self.name), duration(interval));
        let mut yaml = format!("  - name: {name}\n    interval: {interval}\n    rules:\n");
        for rule in &self.rules {
            yaml += &indent("      ", &rule.to_yaml());
        }
        yaml
    }
}

#[derive(Debug, Default)]
pub struct Rule {
    comment: String,
    /// `record: NAME` or `alert: NAME`.
    heading: String,
    expression: String,
    held_for: Option<Duration>,
    labels: Vec<(String, String)>,
    annotations: Vec<(String, String)>,
}

impl Rule {
    pub fn record(name: String, expression: String) -> Self {
        Self {
            heading: format!("record: {name}"),
            expression,
            ..Self::default()
        }
    }

    pub fn alert(name: &str, expression: String, held_for: Option<Duration>) -> Self {
        Self {
            heading: format!("alert: {name}"),
            expression,
            held_for,
            ..Self::default()
        }
    }

    pub fn with_comment(mut self, comment: &str) -> Self {
        comment.clone_into(&mut self.comment);
        self
    }

    pub fn with_label(mut self, name: &str, value: &str) -> Self {
        self.labels.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn with_annotation(mut self, name: &str, template: String) -> Self {
        self.annotations.push((name.to_owned(), template));
        self
    }

    fn to_yaml(&self) -> String {
        let mut yaml = indent("# ", &self.comment);
        yaml += &format!("- {}\n  expr: |-\n", self.heading);
        yaml += &indent("    ", &self.expression);
        if let Some(held_for) = self.held_for {
            yaml += &format!("  for: {}\n", duration(held_for));
        }
        for (key, pairs) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            if !pairs.is_empty() {
                yaml += &format!("  {key}:\n");
            }
            for (name, value) in pairs {
                yaml += &format!("    {name}: {}\n", quote(value));
            }
        }
        yaml
    }
}

pub fn rule_file(groups: &[String]) -> String {
    format!("groups:\n{}", groups.concat())
}

pub fn indent(margin: &str, text: &str) -> String {
    text.lines().flat_map(|line| [margin, line, "\n"]).collect()
}
