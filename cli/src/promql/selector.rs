//! Label matchers, as people type them and as PromQL wants them.

use std::fmt;

use anyhow::{Context, anyhow, bail, ensure};
use regex_syntax::ast::ErrorKind;
use regex_syntax::ast::parse::Parser;

use super::literal::quote;

/// Keeps apart the alerts of two monitors that differ only in their metrics' prefix.
pub const PREFIX_LABEL: &str = "metric_prefix";

/// One condition on a label, such as `job="api"`.
#[derive(Debug, Clone, PartialEq)]
pub struct Matcher {
    pub label: String,
    operator: &'static str,
    value: String,
}

impl Matcher {
    pub fn is_equality(&self) -> bool {
        self.operator == "="
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.label, self.operator, quote(&self.value))
    }
}

/// Reads `job="api", namespace=~"prod-.*"`. The braces and, around a plain value, the quotes are
/// optional, since a shell eats them.
pub fn parse(text: &str) -> anyhow::Result<Vec<Matcher>> {
    let text = text.trim();
    let unbraced = text.strip_prefix('{').and_then(|t| t.strip_suffix('}'));
    let mut rest = unbraced.unwrap_or(text).trim();
    let mut matchers = Vec::new();
    while !rest.is_empty() {
        let (matcher, after) = parse_one(rest)?;
        rest = match after.trim_start() {
            "" => "",
            more => more
                .strip_prefix(',')
                .with_context(|| format!("expected a comma after {matcher}"))?
                .trim_start(),
        };
        matchers.push(matcher);
    }
    Ok(matchers)
}

fn parse_one(text: &str) -> anyhow::Result<(Matcher, &str)> {
    const EXPECTED: &str = r#"expected a label, one of = != =~ !~ and a value, as in job="api""#;
    let (label, rest) = text.split_at(text.find(['=', '!']).context(EXPECTED)?);
    let label = parse_label(label)?;
    ensure!(!rest.starts_with("=="), EXPECTED);
    let operator = ["=~", "!~", "!=", "="]
        .into_iter()
        .find(|operator| rest.starts_with(operator))
        .context(EXPECTED)?;
    let (value, rest) = parse_value(rest[operator.len()..].trim_start())
        .with_context(|| format!("the value of `{label}` is incomplete or lacks its quotes"))?;
    if operator.ends_with('~') {
        check_pattern(&value).map_err(|fault| anyhow!("the pattern of `{label}`: {fault}"))?;
    }
    let matcher = Matcher {
        label,
        operator,
        value,
    };
    Ok((matcher, rest))
}

/// Refuses the faults that Prometheus refuses too. Its syntax differs from Rust's in the rest.
fn check_pattern(pattern: &str) -> anyhow::Result<()> {
    let Err(error) = Parser::new().parse(pattern) else {
        return Ok(());
    };
    let is_shared = match error.kind() {
        ErrorKind::ClassRangeInvalid
        | ErrorKind::EscapeUnexpectedEof
        | ErrorKind::GroupUnclosed
        | ErrorKind::GroupUnopened
        | ErrorKind::UnsupportedBackreference
        | ErrorKind::UnsupportedLookAround => true,
        // To Prometheus, `[` within a class and `{` with nothing before it are plain characters.
        ErrorKind::ClassUnclosed => !pattern[error.span().start.offset..].contains(']'),
        ErrorKind::RepetitionMissing => !pattern[error.span().start.offset..].starts_with('{'),
        _ => false,
    };
    ensure!(!is_shared, "{}", error.kind());
    Ok(())
}

fn parse_value(text: &str) -> Option<(String, &str)> {
    let mut chars = text.chars();
    let Some(mark @ ('"' | '\'' | '`')) = chars.next() else {
        let (value, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
        let value = value.trim_end();
        let is_plain = !value.is_empty() && !value.contains([' ', '=', '"', '\'', '{', '}']);
        return is_plain.then(|| (value.to_owned(), rest));
    };
    let mut value = String::new();
    loop {
        match chars.next()? {
            c if c == mark => return Some((value, chars.as_str())),
            '\\' if mark != '`' => match chars.next()? {
                escaped @ ('\\' | '"' | '\'') => value.push(escaped),
                // `\.` in a regular expression, whose backslash PromQL wants doubled.
                other => value.extend(['\\', other]),
            },
            c => value.push(c),
        }
    }
}

/// Checks the name of a label that tells targets apart.
pub fn parse_label(text: &str) -> anyhow::Result<String> {
    const TAKEN: [&str; 13] = [
        "alertname",
        "class",
        "datasource",
        "finish",
        "le",
        "model",
        "objective",
        "outcome",
        "severity",
        "stage",
        "tier",
        "verdict",
        "window",
    ];
    let name = text.trim();
    let starts_well = name.starts_with(|c: char| !c.is_ascii_digit()) && !name.starts_with("__");
    if !starts_well || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        bail!("{name:?} is not the name of a label: use letters, digits and `_`");
    }
    ensure!(
        !TAKEN.contains(&name) && name != PREFIX_LABEL,
        "goodput uses `{name}` itself, so a scrape target or a request cannot have that label"
    );
    ensure!(
        !["inf", "nan", "without"].contains(&name.to_lowercase().as_str()),
        "PromQL cannot group by a label named `{name}`"
    );
    Ok(name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalised(text: &str) -> String {
        let matchers: Vec<_> = parse(text)
            .unwrap()
            .iter()
            .map(Matcher::to_string)
            .collect();
        matchers.join(" ")
    }

    #[test]
    fn every_usual_spelling_reads_the_same() {
        for text in [
            r#"job="api",env!~"dev|qa""#,
            r#" { job = "api" , env !~ 'dev|qa', } "#,
            "job=api, env!~dev|qa",
            "job=`api`,env!~`dev|qa`",
        ] {
            assert_eq!(normalised(text), r#"job="api" env!~"dev|qa""#, "{text}");
        }
    }

    #[test]
    fn a_quoted_value_keeps_its_commas_quotes_and_backslashes() {
        assert_eq!(normalised(r#"job="a,b=\"c\"}""#), r#"job="a,b=\"c\"}""#);
        for text in [r#"pod=~"a\.b""#, r#"pod=~"a\\.b""#, r"pod=~`a\.b`"] {
            assert_eq!(normalised(text), r#"pod=~"a\\.b""#, "{text}");
        }
    }
}
