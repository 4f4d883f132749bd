//! Writes bodies, and sums up what a reader makes of them.

use std::io::Write;

use base64::prelude::*;
use flate2::Compression;
use flate2::write::GzEncoder;
use goodput::wire::{Content, Event, Reader, Reading};
use goodput::{Finish, Outcome, Usage};
use serde_json::json;

pub const DONE: &str = "data: [DONE]\n\n";
pub const ROLE: &str = "data: {\"model\":\"served\",\"choices\":[{\"index\":0,\"delta\":{\"role\":\"assistant\",\"content\":\"\"}}]}\n\n";
pub const STOP: &str =
    "data: {\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n";
pub const WHOLE: &str = r#"{"object":"chat.completion","choices":[{"index":0,"message":{"content":"Hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":3,"completion_tokens":9}}"#;

pub fn sse(payloads: &[&str]) -> String {
    payloads
        .iter()
        .map(|payload| format!("data: {payload}\n\n"))
        .collect()
}

pub fn delta(delta: &str) -> String {
    sse(&[&format!(
        r#"{{"choices":[{{"index":0,"delta":{delta},"finish_reason":null}}]}}"#
    )])
}

pub fn text(text: &str) -> String {
    delta(&json!({ "content": text }).to_string())
}

pub fn usage(input: u64, output: u64) -> String {
    sse(&[&format!(
        r#"{{"choices":[],"usage":{{"prompt_tokens":{input},"completion_tokens":{output}}}}}"#
    )])
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// One frame of AWS's binary event stream, from headers that are already encoded.
pub fn frame(headers: &[u8], payload: &[u8]) -> Vec<u8> {
    let lengths = [16 + headers.len() + payload.len(), headers.len()];
    let lengths = lengths.map(|len| (len as u32).to_be_bytes()).concat();
    with_checksum(&[&with_checksum(&lengths), headers, payload].concat())
}

pub fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    [bytes, &crc.sum().to_be_bytes()].concat()
}

pub fn headers(pairs: &[(&str, &str)]) -> Vec<u8> {
    let encode = |&(name, value): &(&str, &str)| {
        let (name, value) = (name.as_bytes(), value.as_bytes());
        let len = (value.len() as u16).to_be_bytes();
        [&[name.len() as u8], name, &[7], &len, value].concat()
    };
    pairs.iter().flat_map(encode).collect()
}

pub fn binary_event(name: &str, payload: &str) -> Vec<u8> {
    let headers = headers(&[(":event-type", name), (":message-type", "event")]);
    frame(&headers, payload.as_bytes())
}

pub fn binary_exception(name: &str) -> Vec<u8> {
    let headers = headers(&[(":exception-type", name), (":message-type", "exception")]);
    frame(&headers, br#"{"message":"boom"}"#)
}

/// An event of the model's own, as Bedrock's Invoke wraps it.
pub fn invoke_chunk(event: &str) -> Vec<u8> {
    let bytes = BASE64_STANDARD.encode(event);
    binary_event("chunk", &json!({ "bytes": bytes }).to_string())
}

#[derive(Debug, PartialEq)]
pub struct Read {
    /// Each event's name, data and reading.
    pub events: Vec<(Option<String>, Vec<u8>, Reading)>,
    pub dialect: Option<&'static str>,
    pub streamed: Option<bool>,
    pub outcome: Outcome,
    pub error: Option<String>,
    pub reasoning_chunks: Option<u64>,
}

impl Read {
    pub fn of<'a>(mut reader: Reader, pieces: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut events = Vec::new();
        let mut keep = |event: Event<'_>, reading: &Reading| {
            events.push((
                event.name().map(str::to_owned),
                event.data().to_vec(),
                reading.clone(),
            ));
        };
        for piece in pieces {
            reader.read(piece, &mut keep);
        }
        let outcome = reader.end(&mut keep);
        let error = reader.error().map(str::to_owned);
        Self {
            events,
            dialect: reader.dialect(),
            streamed: reader.is_streamed(),
            outcome,
            error,
            reasoning_chunks: reader.reasoning_chunks(),
        }
    }

    fn readings(&self) -> impl DoubleEndedIterator<Item = &Reading> {
        self.events.iter().map(|(_, _, reading)| reading)
    }

    pub fn chunks(&self) -> usize {
        self.readings().filter(|reading| reading.tokens > 0).count()
    }

    pub fn contents(&self) -> Vec<Content> {
        let chunks = self.readings().filter(|reading| reading.tokens > 0);
        chunks.map(|reading| reading.content).collect()
    }

    pub fn finish_word(&self) -> Option<&str> {
        self.readings()
            .rev()
            .find_map(|reading| reading.finish_word.as_deref())
    }

    pub fn generates_nothing(&self) -> bool {
        self.readings().any(|reading| reading.generates_nothing)
    }

    pub fn first_chunk_event(&self) -> Option<usize> {
        self.readings().position(|reading| reading.tokens > 0)
    }

    pub fn reported(&self, field: fn(Usage) -> Option<u64>) -> Option<u64> {
        self.readings()
            .rev()
            .find_map(|reading| field(reading.usage?))
    }

    pub fn tokens(&self) -> (Option<u64>, Option<u64>) {
        (
            self.reported(|usage| usage.input_tokens),
            self.reported(|usage| usage.output_tokens),
        )
    }

    pub fn finish(&self) -> Option<Finish> {
        self.readings().rev().find_map(|reading| reading.finish)
    }

    pub fn model(&self) -> Option<&str> {
        self.readings().find_map(|reading| reading.model.as_deref())
    }
}

/// Reads `body` whole, and checks that byte by byte gives the same.
#[track_caller]
pub fn read(body: impl AsRef<[u8]>) -> Read {
    let whole = Read::of(Reader::new(), [body.as_ref()]);
    assert_eq!(whole, Read::of(Reader::new(), body.as_ref().chunks(1)));
    whole
}
