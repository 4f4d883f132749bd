//! The largest and most awkward bodies that the proxy's limits allow.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

/// Just under the most that is read of one body.
const LARGEST: usize = (16 << 20) - 1024;
pub const TOKEN: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"a\"}}]}\n\n";
pub const STREAMED: &str = r#"{"model":"m","stream":true}"#;
pub const EVENTS: &str = "content-type: text/event-stream\r\n";

/// A request and its answer.
#[derive(Clone)]
pub struct Exchange {
    pub name: &'static str,
    pub request: Bytes,
    pub answer_headers: &'static str,
    pub answer: Bytes,
}

pub fn all() -> Vec<Exchange> {
    let upload = |name, before, unit, after| Exchange {
        name,
        request: filled(before, unit, after, LARGEST).into(),
        answer_headers: EVENTS,
        answer: format!("{TOKEN}data: [DONE]\n\n").into(),
    };
    let download = |name, answer_headers, answer: String| Exchange {
        name,
        request: STREAMED.into(),
        answer_headers,
        answer: answer.into(),
    };
    let document = |name, before, unit, after| {
        let json = "content-type: application/json\r\n";
        download(name, json, filled(before, unit, after, LARGEST))
    };
    let gzipped = |name, text: String| {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(text.as_bytes()).unwrap();
        let headers = "content-type: text/event-stream\r\ncontent-encoding: gzip\r\n";
        Exchange {
            answer: gzip.finish().unwrap().into(),
            ..download(name, headers, String::new())
        }
    };
    let (options, text) = (
        r#"{"stream":true,"stream_options":{"x":["#,
        r#"{"choices":[{"finish_reason":"stop","message":{"content":"<think>"#,
    );
    vec![
        upload("upload: stream_options", options, "[],", "0]}}"),
        upload(
            "upload: one key, repeated",
            "{",
            r#""model":"m","#,
            r#""stream":true}"#,
        ),
        upload("upload: nested lists", r#"{"stream":true,"x":"#, "[", "}"),
        document(
            "answer: an embedding",
            r#"{"object":"list","data":[{"embedding":["#,
            "0,",
            "0]}]}",
        ),
        document("answer: empty lists", r#"{"choices":["#, "[],", "[]]}"),
        document("answer: escapes", text, r"\n", r#""}}]}"#),
        download(
            "answer: one event's lines",
            EVENTS,
            filled(TOKEN, "data:\n", "\n", LARGEST),
        ),
        download(
            "answer: tiny events",
            EVENTS,
            filled(TOKEN, "data:1\n\n", "", LARGEST),
        ),
        gzipped(
            "answer: gzip of 300 MB",
            filled(TOKEN, "data:1\n\n", "", 300_000_000),
        ),
    ]
}

fn filled(before: &str, unit: &str, after: &str, bytes: usize) -> String {
    [before, &unit.repeat(bytes / unit.len()), after].concat()
}
