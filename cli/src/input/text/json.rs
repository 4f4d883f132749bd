//! JSON as other programs write it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::values::decode;

/// Python writes `NaN` and `Infinity`, which are not JSON. If there are any, gives the text with
/// `null` for the one, which means "none", and a string for the other, which is no possible time.
pub fn without_non_finite(json: &[u8]) -> Option<Vec<u8>> {
    let mut mended = Vec::new();
    let (mut index, mut copied, mut in_string) = (0, 0, false);
    while let Some(&byte) = json.get(index) {
        let words: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => index += 1,
            b'N' | b'I' | b'-' if !in_string => {
                if let Some(word) = words.iter().find(|word| json[index..].starts_with(word)) {
                    mended.extend_from_slice(&json[copied..index]);
                    mended.extend_from_slice(if byte == b'N' { b"null" } else { br#""inf""# });
                    copied = index + word.len();
                    index = copied - 1;
                }
            }
            _ => {}
        }
        index += 1;
    }
    (copied > 0).then(|| {
        mended.extend_from_slice(&json[copied..]);
        mended
    })
}

/// Gives `parse` the text of one object, and if that fails, the text with Python's numbers mended.
pub fn parse_leniently<T>(
    object: &[u8],
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, String> {
    // Files that were joined with `cat` keep their byte order marks.
    let object = object.strip_prefix("\u{feff}".as_bytes()).unwrap_or(object);
    parse(&decode(object)).or_else(|problem| match without_non_finite(object) {
        Some(mended) => parse(&decode(&mended)),
        None => Err(problem),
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

/// The keys of the object that `json` starts with, as far as it is JSON.
pub fn first_keys(json: &[u8]) -> Vec<String> {
    let mended = without_non_finite(json);
    let json = mended.as_deref().unwrap_or(json);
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
        _ => cause.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_non_finite_numbers_are_mended() {
        let mended = without_non_finite(br#"["a\"NaN",NaN,-Infinity,-1]"#).unwrap();
        assert_eq!(mended, br#"["a\"NaN",null,"inf",-1]"#);
        assert_eq!(without_non_finite(br#"["NaN"]"#), None);
    }
}
