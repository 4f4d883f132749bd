//! JSON as other programs write it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::encoding::NOT_UTF8;

/// Python writes `NaN` and `Infinity`, which are not JSON. This puts `null` for the one, which means
/// "none", and a string for the other, which is no possible time. It says whether there were any.
pub fn mend_non_finite(json: &mut Vec<u8>) -> bool {
    const WORDS: [(&[u8], &[u8]); 3] = [
        (b"NaN", b"null"),
        (b"Infinity", br#""inf""#),
        (b"-Infinity", br#""inf""#),
    ];
    // In place, since the text may be a whole file. Only `null` is longer than what it replaces.
    let growth = memchr::memmem::find_iter(json, b"NaN").count();
    json.reserve_exact(growth);
    json.splice(..0, std::iter::repeat_n(b' ', growth));
    let (mut read, mut written, mut has_mended) = (growth, 0, false);
    let (mut in_string, mut is_escaped) = (false, false);
    while let Some(&byte) = json.get(read) {
        let is_here = |(word, _): &&(&[u8], _)| json[read..].starts_with(word);
        if matches!(byte, b'N' | b'I' | b'-')
            && !in_string
            && let Some((word, mended)) = WORDS.iter().find(is_here)
        {
            json[written..][..mended.len()].copy_from_slice(mended);
            (read, written, has_mended) = (read + word.len(), written + mended.len(), true);
            continue;
        }
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        json[written] = byte;
        (read, written) = (read + 1, written + 1);
    }
    json.truncate(written);
    has_mended
}

/// Gives `parse` the text of one object, and if that fails, the text with Python's numbers mended.
pub fn parse_leniently<T>(
    object: &[u8],
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, String> {
    let parse = |bytes: &[u8]| parse(str::from_utf8(bytes).map_err(|_| format!("it {NOT_UTF8}"))?);
    parse(object).or_else(|problem| {
        let mut mended = object.to_vec();
        match mend_non_finite(&mut mended) {
            true => parse(&mended),
            false => Err(problem),
        }
    })
}

/// A value as a cell of a table would hold it: a string without its quotes, and `null` as nothing.
pub fn as_cell(value: &RawValue) -> Cow<'_, str> {
    let value = value.get();
    match value
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(text) if !text.contains('\\') => text.into(),
        Some(text) => serde_json::from_str::<String>(value).map_or(text.into(), Cow::from),
        None if value == "null" => "".into(),
        None => value.into(),
    }
}

/// The object that a cell holds. pandas writes a dictionary as Python does.
pub fn of_cell(text: &str) -> Cow<'_, str> {
    match text.contains('"') {
        true => text.into(),
        false => text.replace('\'', "\"").into(),
    }
}

/// Calls `visit` with each key and value of the object in `json`, in order.
pub fn for_each_entry<'a, V: Deserialize<'a>>(
    json: &'a str,
    visit: impl FnMut(&str, V) -> Result<(), String>,
) -> serde_json::Result<()> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    deserializer.deserialize_map(EachEntry(visit, std::marker::PhantomData))?;
    deserializer.end()
}

struct EachEntry<F, V>(F, std::marker::PhantomData<V>);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a, V: Deserialize<'a>, F: FnMut(&str, V) -> Result<(), String>> Visitor<'a>
    for EachEntry<F, V>
{
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((Key(key), value)) = map.next_entry()? {
            self.0(&key, value).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

/// The keys of the object that `json` or its array starts with, as far as it is JSON.
pub fn first_keys(json: &[u8]) -> Vec<String> {
    let json = json.trim_ascii_start();
    let json = &mut json.strip_prefix(b"[").unwrap_or(json).to_vec();
    mend_non_finite(json);
    let mut keys = Vec::new();
    let visit = |key: &str| keys.push(key.to_owned());
    let _may_break_off = serde_json::Deserializer::from_slice(json).deserialize_map(EachKey(visit));
    keys
}

struct EachKey<F>(F);

impl<'a, F: FnMut(&str)> Visitor<'a> for EachKey<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            self.0(&key);
            map.next_value::<de::IgnoredAny>()?;
        }
        Ok(())
    }
}

/// The error without serde's line number, which counts from the start of the line.
pub fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text
        .rsplit_once(" at line ")
        .map_or(&*text, |(cause, _)| cause);
    match error.classify() {
        serde_json::error::Category::Eof => {
            "the JSON breaks off, as a half-written line does".to_owned()
        }
        serde_json::error::Category::Syntax => {
            format!("not JSON: {cause} at column {}", error.column())
        }
        // Such a message does not name the key.
        _ if cause.starts_with("invalid ") => format!("{cause} at column {}", error.column()),
        _ => cause.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_non_finite_numbers_are_mended() {
        let mut mended = br#"["a\"NaN",NaN,-Infinity,-1]"#.to_vec();
        assert!(mend_non_finite(&mut mended));
        assert_eq!(mended, br#"["a\"NaN",null,"inf",-1]"#);
        assert!(!mend_non_finite(&mut br#"["NaN"]"#.to_vec()));
    }
}
