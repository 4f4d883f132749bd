//! `--include-usage`: asks an OpenAI stream for its token counts, and keeps them from a client that
//! did not ask.

use std::mem;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http_body::{Body, Frame, SizeHint};
use memchr::memmem;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// An unfinished event that is longer cannot be the usage, and is passed on.
const LONGEST_USAGE_EVENT: usize = 8 << 10;
const EVENT_STREAM: &[u8] = b"text/event-stream";

/// Only these routes have `stream_options.include_usage`. The other formats always report counts.
pub fn applies_to(path: &str) -> bool {
    path.trim_end_matches('/').ends_with("/completions")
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

/// In a response's extensions, says that its usage was asked for by the proxy.
#[derive(Clone, Copy, Debug)]
pub struct Unasked;

/// A body without the usage event that its client did not ask for. That event has no choices, and
/// much code reads `choices[0]` of every event.
#[derive(Debug)]
pub struct WithoutUsage<B> {
    inner: B,
    filter: Option<EventFilter>,
    /// Kept while the last bytes before them go out.
    trailers: Option<Frame<Bytes>>,
}

impl<B> WithoutUsage<B> {
    pub fn wrap(mut response: Response<B>) -> Response<Self> {
        let headers = response.headers();
        let is_filtered = response.extensions().get::<Unasked>().is_some()
            && !headers.contains_key(CONTENT_ENCODING)
            && (headers.get(CONTENT_TYPE))
                .and_then(|kind| kind.as_bytes().get(..EVENT_STREAM.len()))
                .is_some_and(|kind| kind.eq_ignore_ascii_case(EVENT_STREAM));
        if is_filtered {
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        response.map(|inner| Self {
            inner,
            filter: is_filtered.then(EventFilter::default),
            trailers: None,
        })
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for WithoutUsage<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.get_mut();
        if let Some(trailers) = this.trailers.take() {
            return Poll::Ready(Some(Ok(trailers)));
        }
        let frame = ready!(Pin::new(&mut this.inner).poll_frame(cx)).transpose()?;
        let Some(filter) = &mut this.filter else {
            return Poll::Ready(frame.map(Ok));
        };
        let data = match frame.map(Frame::into_data) {
            Some(Ok(data)) => filter.pass(data),
            end => {
                this.trailers = end.and_then(Result::err);
                let rest = mem::take(&mut filter.unfinished);
                this.filter = None;
                rest.into()
            }
        };
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.filter.is_none() && self.trailers.is_none() && self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        match self.filter {
            Some(_) => SizeHint::default(),
            None => self.inner.size_hint(),
        }
    }
}

/// Works by lines, since a token that the layer has timed must not wait here for its event's end.
#[derive(Debug, Default)]
struct EventFilter {
    /// Preambles, and the start of a line. No client could use them yet.
    unfinished: Vec<u8>,
    line_start: usize,
    last_line: Line,
    is_after_cr: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Line {
    #[default]
    Wanted,
    /// An `id` or an `event`, which shares the fate of the data after it.
    Preamble,
    Usage,
    EndOfUsage,
}

impl Line {
    fn followed_by(self, line: &[u8]) -> Self {
        let is_preamble = line.starts_with(b"id:") || line.starts_with(b"event:");
        match (self, line) {
            (Self::Usage, [_line_end]) => Self::EndOfUsage,
            (Self::Usage, _) if is_preamble => Self::Usage,
            _ if is_preamble => Self::Preamble,
            _ if is_usage_alone(line) => Self::Usage,
            _ => Self::Wanted,
        }
    }
}

impl EventFilter {
    fn pass(&mut self, data: Bytes) -> Bytes {
        let is_idle = self.unfinished.is_empty() && self.last_line == Line::Wanted;
        if is_idle && data.ends_with(b"\n\n") && !mentions_counts(&data) {
            return data;
        }
        let ends_line = |byte: &u8| matches!(byte, b'\r' | b'\n');
        let mut passed = Vec::new();
        for piece in data.split_inclusive(ends_line) {
            self.unfinished.extend_from_slice(piece);
            let was_after_cr = mem::replace(&mut self.is_after_cr, piece.ends_with(b"\r"));
            if !piece.last().is_some_and(ends_line) {
                break;
            }
            // The LF of a CRLF goes where its line went.
            if !(was_after_cr && piece == b"\n") {
                self.last_line = (self.last_line).followed_by(&self.unfinished[self.line_start..]);
            }
            match self.last_line {
                Line::Wanted => passed.append(&mut self.unfinished),
                Line::Preamble => {}
                Line::Usage | Line::EndOfUsage => self.unfinished.clear(),
            }
            self.line_start = self.unfinished.len();
        }
        if self.unfinished.len() > LONGEST_USAGE_EVENT {
            passed.extend(mem::take(self).unfinished);
        }
        passed.into()
    }
}

fn mentions_counts(bytes: &[u8]) -> bool {
    memmem::find(bytes, b"_tokens\"").is_some()
}

fn is_usage_alone(line: &[u8]) -> bool {
    let data = line
        .strip_prefix(b"data:")
        .filter(|_| mentions_counts(line));
    let Some(Ok(event)) = data.map(serde_json::from_slice::<Value>) else {
        return false;
    };
    event["usage"].is_object()
        && event["error"].is_null()
        && event["choices"].as_array().is_some_and(Vec::is_empty)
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

    #[test]
    fn only_the_usage_event_goes_however_the_stream_is_split() {
        for (id, end) in [
            ("", "\n\n"),
            ("", "\r\n\r\n"),
            ("", "\r\r"),
            ("", "\n"),
            ("id: 4\nevent: chunk\n", "\n\n"),
            ("id: 4\r\n", "\r\n\r\n"),
        ] {
            let counts = r#""usage":{"prompt_tokens":3}"#;
            let before = format!(
                ": ping{end}data: {{\"choices\":[]}}{end}data: {{\"choices\":[{{}}],{counts}}}{end}"
            );
            let after = format!("{id}data: [DONE]{end}");
            let stream = format!("{before}{id}data: {{\"choices\": [],{counts}}}{end}{after}");
            for size in 1..=stream.len() {
                let mut filter = EventFilter::default();
                let pieces = stream.as_bytes().chunks(size).map(Bytes::copy_from_slice);
                let passed: Vec<u8> = pieces.flat_map(|piece| filter.pass(piece)).collect();
                assert_eq!(passed, format!("{before}{after}").as_bytes(), "{size}");
            }
        }
    }

    #[test]
    fn a_token_is_passed_at_once_however_its_line_ends() {
        for end in ["\n\n", "\r\n\r\n", "\r\r", "\r\n\r", "\n\r", "\n"] {
            let mut filter = EventFilter::default();
            let token = format!("id: 1\ndata: {{\"choices\":[{{}}]}}{end}");
            for _ in 0..2 {
                assert_eq!(filter.pass(token.clone().into()), token);
            }
        }
    }

    #[test]
    fn an_endless_event_is_not_held() {
        let mut filter = EventFilter::default();
        let passed: usize = (0..100)
            .map(|_| filter.pass(vec![b'x'; 1000].into()).len())
            .sum();
        assert!(filter.unfinished.len() <= LONGEST_USAGE_EVENT);
        assert_eq!(passed + filter.unfinished.len(), 100_000);
    }
}
