//! Asks an OpenAI stream for its token counts.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use goodput::{Outcome, RequestHandle, Settled};
use http::HeaderName;
use http::header::AUTHORIZATION;
use http::request::Parts;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::time::Instant;

/// How long an upstream that refused is not asked. It may be replaced meanwhile, and one caller's
/// odd model must not cost all the others their counts for good.
const PAUSE: Duration = Duration::from_secs(600);
/// A header with one of these in its name, or in its scheme of authorization, vouches for the body's
/// bytes.
const SEALS: [&str; 5] = ["digest", "hmac", "md5", "sha256", "signature"];
/// An upstream may fail on the option without saying so. It is taken to, if this many calls with the
/// option have failed before any output and none has ever had output.
const SILENT_REFUSALS: u32 = 3;

#[derive(Debug, Default)]
pub struct Asker {
    refused_at: Mutex<Option<Instant>>,
    is_taken: AtomicBool,
    failures: AtomicU32,
}

/// A call that was sent with the option to an upstream that is not known to take it. When it is
/// dropped, its ending is noted.
#[derive(Debug)]
pub struct Trial {
    asker: Arc<Asker>,
    request: RequestHandle,
}

impl Drop for Trial {
    fn drop(&mut self) {
        let Some(record) = self.request.settled().map(Settled::record) else {
            return;
        };
        // A 502 or a 503 comes from a server that is not up yet.
        let is_suspect = record.outcome == Outcome::Failed && record.status < Some(502);
        if record.chunks > Some(0) {
            self.asker.is_taken.store(true, Relaxed);
        } else if is_suspect && self.asker.failures.fetch_add(1, Relaxed) >= SILENT_REFUSALS - 1 {
            self.asker.stop();
        }
    }
}

impl Asker {
    pub fn may_ask(&self, head: &Parts) -> bool {
        // Only these routes have the option. The other formats always report counts.
        let has_option = head
            .uri
            .path()
            .trim_end_matches('/')
            .ends_with("/completions");
        let key = head.headers.get(AUTHORIZATION);
        let scheme = key.and_then(|key| Some(key.to_str().ok()?.split_once(' ')?.0));
        let scheme = scheme.unwrap_or_default().to_ascii_lowercase();
        let mut names = head
            .headers
            .keys()
            .map(HeaderName::as_str)
            .chain([&*scheme]);
        let is_signed = names.any(|name| SEALS.iter().any(|seal| name.contains(seal)));
        has_option && !is_signed && !self.is_paused()
    }

    pub fn trial(self: &Arc<Self>, request: &RequestHandle) -> Option<Trial> {
        (!self.is_taken.load(Relaxed)).then(|| Trial {
            asker: Arc::clone(self),
            request: request.clone(),
        })
    }

    /// Notes that the upstream does not take the option.
    pub fn stop(&self) {
        if !self.is_paused()
            && let Ok(mut refused_at) = self.refused_at.lock()
        {
            *refused_at = Some(Instant::now());
            tracing::warn!(
                "the upstream fails calls that have `stream_options`, so for ten minutes it is not \
                 asked for token counts; --include-usage=false never asks"
            );
        }
    }

    fn is_paused(&self) -> bool {
        let refused_at = self.refused_at.lock().ok().and_then(|at| *at);
        refused_at.is_some_and(|at| at.elapsed() < PAUSE)
    }
}

/// Whether the start of an error's body speaks of the option.
pub fn names_the_option(error: &[u8]) -> bool {
    let names: [&[u8]; 2] = [b"stream_options", b"include_usage"];
    (names.iter()).any(|name| memchr::memmem::find(error, name).is_some())
}

/// All that is read of a request. Everything else is skipped, which takes no memory.
#[derive(Deserialize)]
struct Asked<'a> {
    stream: bool,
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

/// A request for a stream with `stream_options.include_usage` set, unless it has that already.
///
/// No other byte changes. A body that is not what it should be is left for the upstream to refuse.
pub fn asking(body: &Bytes) -> Option<[Bytes; 3]> {
    let (place, text) = edit_that_asks(body)?;
    Some([
        body.slice(..place.start),
        text.into(),
        body.slice(place.end..),
    ])
}

fn edit_that_asks(body: &[u8]) -> Option<(Range<usize>, &'static str)> {
    let place_of = |value: &str| {
        let start = value.as_ptr().addr() - body.as_ptr().addr();
        start..start + value.len()
    };
    let asked: Asked<'_> = serde_json::from_slice(body).ok()?;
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
        let pieces = asking(&body.to_owned().into())?;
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

    #[tokio::test(start_paused = true)]
    async fn an_upstream_that_refused_is_asked_again_much_later() {
        let (head, ()) = http::Request::post("/v1/completions")
            .body(())
            .unwrap()
            .into_parts();
        let asker = Asker::default();
        asker.stop();
        tokio::time::advance(PAUSE / 2).await;
        assert!(!asker.may_ask(&head));
        tokio::time::advance(PAUSE / 2).await;
        assert!(asker.may_ask(&head));
    }
}
