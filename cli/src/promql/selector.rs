//! Label matchers, as people type them and as PromQL wants them.

use std::fmt;

use anyhow::{Context, anyhow, bail, ensure};
use regex_lite::{Captures, Regex};
use regex_syntax::ast::ErrorKind;
use regex_syntax::ast::parse::Parser;

use super::literal::quote;

/// Keeps apart the alerts of two monitors that differ only in their metrics' prefix.
pub const PREFIX_LABEL: &str = "metric_prefix";

/// The first matcher of a text. Its value and its end are optional, so that an error can say which
/// is missing.
const MATCHER: &str = r#"(?xs)
    ^ (?<label> [^=!]* ) (?<operator> =~ | !~ | != | =+ ) \s*
    (?: " (?<double> (?: [^"\\] | \\. )* ) "
      | ' (?<single> (?: [^'\\] | \\. )* ) '
      | ` (?<raw> [^`]* ) `
      | (?<plain> [^\s,="'`{}]+ )
    )?
    \s* (?<end> , | $ )?"#;
/// Any other backslash belongs to a regular expression, such as `a\.b`, and stays.
const ESCAPE: &str = r#"\\([\\"'])"#;
const EXPECTED: &str = r#"expected a label, one of = != =~ !~ and a value, as in job="api""#;

/// One condition on a label, such as `job="api"`.
#[derive(Debug, Clone, PartialEq)]
pub struct Matcher {
    pub label: String,
    operator: String,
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
    let syntax = Regex::new(MATCHER)?;
    let mut matchers = Vec::new();
    while !rest.is_empty() {
        let parts = syntax.captures(rest).context(EXPECTED)?;
        matchers.push(matcher_of(&parts)?);
        rest = &rest[parts[0].len()..];
    }
    Ok(matchers)
}

fn matcher_of(parts: &Captures<'_>) -> anyhow::Result<Matcher> {
    let part = |name| parts.name(name).map(|found| found.as_str());
    let label = parse_label(&parts["label"])?;
    let operator = parts["operator"].to_owned();
    ensure!(!operator.starts_with("=="), EXPECTED);
    let has_end = part("end").is_some();
    let value = match part("double").or(part("single")) {
        Some(escaped) => Regex::new(ESCAPE)?.replace_all(escaped, "$1").into_owned(),
        None => part("raw")
            .or(part("plain").filter(|_| has_end))
            .with_context(|| format!("the value of `{label}` is incomplete or lacks its quotes"))?
            .to_owned(),
    };
    if operator.ends_with('~') {
        check_pattern(&value).map_err(|fault| anyhow!("the pattern of `{label}`: {fault}"))?;
    }
    let matcher = Matcher {
        label,
        operator,
        value,
    };
    ensure!(has_end, "expected a comma after {matcher}");
    Ok(matcher)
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
