//! Users' text: bounding it, and helping with a misspelling.

use std::collections::BTreeSet;

use crate::support::error::{Error, Kind};

/// The most bytes kept of a label value, an id or an attribute.
pub(crate) const MAX_BYTES: usize = 128;

/// Cuts `text` to 128 bytes at a character boundary, as a monitor cuts each name and id.
///
/// With it, a [`Record`](crate::Record) that is built from another program's log has the names
/// that a live request would have had.
///
/// ```
/// use goodput::parse::bounded;
///
/// assert_eq!(bounded("chat"), "chat");
/// assert_eq!(bounded(&"€".repeat(50)), "€".repeat(42));
/// ```
pub fn bounded(text: &str) -> &str {
    if text.len() <= MAX_BYTES {
        return text;
    }
    let end = (0..=MAX_BYTES).rfind(|&end| text.is_char_boundary(end));
    text.get(..end.unwrap_or(0)).unwrap_or_default()
}

/// Refuses a configured name that could not be a label value as it stands.
pub(crate) fn check_name(what: &'static str, name: &str) -> Result<(), Error> {
    if name.is_empty() || name.len() > MAX_BYTES || name.chars().any(char::is_control) {
        let name = bounded(name).to_owned();
        return Err(Kind::Name { what, name }.into());
    }
    Ok(())
}

/// Refuses a list of names that is too long, or holds a bad one or the same one twice.
pub(crate) fn check_names(what: &'static str, names: &[&str], most: usize) -> Result<(), Error> {
    if names.len() > most {
        return Err(Kind::TooMany { what, most }.into());
    }
    let mut seen = BTreeSet::new();
    for &name in names {
        check_name(what, name)?;
        if !seen.insert(name) {
            let name = name.to_owned();
            return Err(Kind::Duplicate { what, name }.into());
        }
    }
    Ok(())
}

/// Whether Prometheus takes `name` for a label's, or for the start of a metric's.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether `given` is the keyword `name`, in any letter case and with `-` or a space for `_`.
pub(crate) fn is_keyword(given: &str, name: &str) -> bool {
    let plain = |byte: u8| match byte {
        b'-' | b' ' => b'_',
        other => other.to_ascii_lowercase(),
    };
    given.trim().bytes().map(plain).eq(name.bytes())
}

/// The error for a word that is none of the `known` ones.
pub(crate) fn unknown(what: &'static str, given: &str, known: &[&str]) -> Error {
    let name = bounded(given).to_owned();
    let hint = hint(&name, known);
    Kind::UnknownName { what, name, hint }.into()
}

/// Suggests the nearest of the `known` words, or lists them when none is near.
pub(crate) fn hint(given: &str, known: &[&str]) -> String {
    let given = bounded(given).to_lowercase();
    let nearest = known
        .iter()
        .map(|word| (strsim::jaro_winkler(&given, &word.to_lowercase()), word))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((_, word)) => format!("did you mean `{word}`?"),
        None => format!("expected one of `{}`", known.join("`, `")),
    }
}
