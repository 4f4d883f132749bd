//! Keeps token counts from a client that did not ask for them.

use std::collections::BTreeMap;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http_body::{Body, Frame, SizeHint};
use memchr::memmem::Finder;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::asker::Trial;

/// An unfinished event that is longer cannot be the usage, and is passed on.
const LONGEST_USAGE_EVENT: usize = 8 << 10;

/// The end of a count's key, in snake case and in camel case, and the choices of an event that stands
/// in for counts which the server does not have.
static SIGNS: LazyLock<[Finder<'_>; 3]> =
    LazyLock::new(|| [r#"okens""#, r#"choices":[]"#, r#"choices": []"#].map(Finder::new));

/// A body without the usage event that its client did not ask for. That event has no choices, and
/// much code reads `choices[0]` of every event.
#[derive(Debug)]
pub struct WithoutUsage<B> {
    inner: B,
    filter: Option<EventFilter>,
    /// Kept while the last bytes before them go out.
    trailers: Option<Frame<Bytes>>,
    /// Dropped after `inner`, by when the request is settled.
    _trial: Option<Arc<Trial>>,
}

impl<B> WithoutUsage<B> {
    pub fn wrap(mut response: Response<B>) -> Response<Self> {
        let trial = response.extensions_mut().remove::<Arc<Trial>>();
        let headers = response.headers();
        // Whatever its content type, since some servers call a stream JSON.
        let is_filtered = trial.as_ref().is_some_and(|trial| trial.asks())
            && (headers.get(CONTENT_ENCODING)).is_none_or(|coding| coding == "identity")
            && response.status().is_success();
        if is_filtered {
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        response.map(|inner| Self {
            inner,
            filter: is_filtered.then(EventFilter::default),
            trailers: None,
            _trial: trial,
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
    fn followed_by(self, line: &[u8], is_usage: bool) -> Self {
        let is_preamble = line.starts_with(b"id:") || line.starts_with(b"event:");
        match (self, line) {
            (Self::Usage, [_line_end]) => Self::EndOfUsage,
            (Self::Usage, _) if is_preamble => Self::Usage,
            _ if is_preamble => Self::Preamble,
            _ if is_usage => Self::Usage,
            _ => Self::Wanted,
        }
    }
}

impl EventFilter {
    fn pass(&mut self, data: Bytes) -> Bytes {
        let is_idle = self.unfinished.is_empty() && self.last_line == Line::Wanted;
        if is_idle && data.ends_with(b"\n\n") && !may_be_usage(&data) {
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
                let line = &self.unfinished[self.line_start..];
                let usage = UsageEvent::of(line).inspect(|it| it.leave_timings_in(&mut passed));
                self.last_line = self.last_line.followed_by(line, usage.is_some());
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

fn may_be_usage(bytes: &[u8]) -> bool {
    SIGNS.iter().any(|sign| sign.find(bytes).is_some())
}

/// An event that has a `usage` and nothing of the answer.
#[derive(Deserialize)]
struct UsageEvent<'a> {
    #[serde(default)]
    choices: Value,
    #[serde(rename = "usage")]
    _counts: IgnoredAny,
    error: Option<IgnoredAny>,
    #[serde(borrow)]
    timings: Option<&'a RawValue>,
}

impl<'a> UsageEvent<'a> {
    fn of(line: &'a [u8]) -> Option<Self> {
        let data = line.strip_prefix(b"data:").filter(|_| may_be_usage(line))?;
        let event: Self = serde_json::from_slice(data).ok()?;
        if event.error.is_some() || !is_blank(&event.choices) {
            return None;
        }
        // A list beside the counts, such as of citations, is part of the answer.
        let members: BTreeMap<String, Value> = serde_json::from_slice(data).ok()?;
        let has_list = members.values().any(|it| it.is_array() && !is_blank(it));
        (!has_list).then_some(event)
    }

    /// llama-server gives its timings in the last event, which would have been the one before.
    fn leave_timings_in(&self, passed: &mut Vec<u8>) {
        if let Some(timings) = self.timings
            && let Some(end) = passed.strip_suffix(b"}\n\n").map(<[u8]>::len)
        {
            passed.splice(end..end, format!(r#","timings":{timings}"#).into_bytes());
        }
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(members) => members
            .iter()
            .all(|(key, it)| key == "index" || is_blank(it)),
        other => other.is_null() || other == "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
                ": ping{end}data: {{\"choices\":[]}}{end}data: {{\"choices\":[{{\"text\":\"a\"}}],{counts}}}{end}"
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
    fn a_usage_event_is_known_whatever_stands_for_its_counts() {
        for usage in [r#"{"promptTokens":3}"#, "null", "{}", "[]"] {
            for choices in ["[]", " []"] {
                let event = format!("data: {{\"choices\":{choices},\"usage\":{usage}}}\n\n");
                assert_eq!(EventFilter::default().pass(event.into()), "", "{usage}");
            }
        }
    }

    #[test]
    fn a_usage_event_is_known_however_it_says_that_it_has_no_choices() {
        for (choices, is_removed) in [
            ("", true),
            (r#""choices":null,"#, true),
            (r#""choices":[{"index":0,"delta":{"content":""}}],"#, true),
            (r#""choices":[{"delta":{},"finish_reason":"stop"}],"#, false),
            (r#""choices":[],"citations":["a"],"#, false),
            (r#""choices":[{"token_ids":[7]}],"#, false),
        ] {
            let event = format!("data: {{{choices}\"usage\":{{\"prompt_tokens\":3}}}}\n\n");
            let passed = EventFilter::default().pass(event.into());
            assert_eq!(passed.is_empty(), is_removed, "{choices}");
        }
    }

    #[test]
    fn timings_go_back_to_where_the_client_would_have_found_them() {
        let (last, timings) = (r#"data: {"choices":[{}]"#, r#","timings":{"prompt_n":3}"#);
        let usage = r#"data: {"choices":[],"usage":{"prompt_tokens":3}"#;
        let stream = format!("{last}}}\n\n{usage}{timings}}}\n\n");
        let passed = EventFilter::default().pass(stream.into());
        assert_eq!(passed, format!("{last}{timings}}}\n\n"));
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
