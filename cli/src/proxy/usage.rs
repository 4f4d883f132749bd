//! Changes a request for an OpenAI stream so that it asks for its token counts.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A request with `stream_options.include_usage` set. No other byte has changed.
pub struct Asking {
    pub pieces: [Bytes; 3],
    /// As it is written.
    pub model: String,
}

/// All that is read of a request. Everything else is skipped, which takes no memory.
#[derive(Deserialize)]
struct Asked<'a> {
    stream: bool,
    #[serde(borrow)]
    model: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    stream_options: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct StreamOptions<'a> {
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    include_usage: Option<&'a RawValue>,
}

fn even_if_null<'a, D: Deserializer<'a>>(value: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

/// `None` unless it is a request for a stream that does not ask already. A body that is not what it
/// should be is left for the upstream to refuse.
pub fn asking(body: &Bytes) -> Option<Asking> {
    let asked: Asked<'_> = serde_json::from_slice(body).ok()?;
    let (place, text) = edit_that_asks(body, &asked)?;
    let (before, after) = (body.slice(..place.start), body.slice(place.end..));
    Some(Asking {
        pieces: [before, text.into(), after],
        model: asked.model.map_or("", RawValue::get).to_owned(),
    })
}

fn edit_that_asks(body: &[u8], asked: &Asked<'_>) -> Option<(Range<usize>, &'static str)> {
    let place_of = |value: &str| {
        let start = value.as_ptr().addr() - body.as_ptr().addr();
        start..start + value.len()
    };
    // serde would take a list for a struct too.
    if !asked.stream || !body.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    let Some(options) = asked.stream_options.map(RawValue::get) else {
        let end = memchr::memrchr(b'}', body)?;
        return Some((end..end, r#","stream_options":{"include_usage":true}"#));
    };
    if options == "null" || options.strip_prefix('{')?.trim_start() == "}" {
        return Some((place_of(options), r#"{"include_usage":true}"#));
    }
    let StreamOptions { include_usage } = serde_json::from_str(options).ok()?;
    match include_usage.map(RawValue::get) {
        None => Some((place_of(&options[1..1]), r#""include_usage":true,"#)),
        Some(given @ ("null" | "false")) => Some((place_of(given), "true")),
        Some(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(body: &str) -> Option<String> {
        let pieces = asking(&body.to_owned().into())?.pieces;
        Some(String::from_utf8(pieces.concat()).unwrap())
    }

    #[test]
    fn only_the_option_changes() {
        let wanted = r#""stream_options":{"include_usage":true}"#;
        assert_eq!(
            asked("{\"seed\": 1e400, \"p\":\"}\", \"stream\" : true }\n").unwrap(),
            format!("{{\"seed\": 1e400, \"p\":\"}}\", \"stream\" : true ,{wanted}}}\n")
        );
        for options in ["null", "{ }", r#"{"include_usage":false}"#] {
            let body = format!(r#"{{"stream_options":{options},"stream":true}}"#);
            let changed = format!(r#"{{{wanted},"stream":true}}"#);
            assert_eq!(asked(&body).unwrap(), changed);
        }
        let other = asked(r#"{"stream":true,"stream_options":{"x":1}}"#).unwrap();
        assert!(other.contains(r#""x":1"#) && other.contains(r#""include_usage":true"#));
    }

    #[test]
    fn other_bodies_are_left_alone() {
        for body in [
            r#"{"stream":true,"stream_options":{"include_usage":true}}"#,
            r#"{"stream":true,"stream_options":7}"#,
            r#"{"stream":false}"#,
            r#"{"messages":[{"stream":true}]}"#,
            r#"{"stream":true"#,
            "[true]",
        ] {
            assert_eq!(asked(body), None, "{body}");
        }
    }
}
