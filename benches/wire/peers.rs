//! Reading a stream by hand. The types hold only what measuring needs; an SDK's hold far more.
#![expect(
    dead_code,
    reason = "of most fields, only the cost of reading them is of interest"
)]

use std::convert::Infallible;
use std::hint::black_box;

use bytes::Bytes;
use eventsource_stream::Eventsource;
use futures_util::{FutureExt, StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// The usual way: `eventsource-stream`, and serde into owned values.
pub fn with_eventsource<F: Format>(reads: &[Bytes]) -> u64 {
    let mut events = stream::iter(reads.iter().map(Ok::<_, Infallible>)).eventsource();
    let mut chunks = 0;
    while let Some(Some(Ok(event))) = events.next().now_or_never() {
        if event.data == "[DONE]" {
            break;
        }
        chunks += u64::from(F::is_chunk::<Value>(&event.data));
    }
    chunks
}

/// The quickest way that we know: `memchr` for the lines, and serde that neither copies nor
/// unescapes text. It is spared the joining of a line that two reads share.
pub fn borrowed<F: Format>(reads: &[Bytes]) -> u64 {
    let mut chunks = 0;
    for bytes in reads {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]) {
            if let Some(data) = bytes[start..end].strip_prefix(b"data:") {
                match str::from_utf8(data.trim_ascii()) {
                    Ok("[DONE]") | Err(_) => return chunks,
                    Ok(data) => chunks += u64::from(F::is_chunk::<&RawValue>(data)),
                }
            }
            start = end + 1;
        }
    }
    chunks
}

pub trait Format {
    /// Reads an event's data with its text as `T`.
    fn is_chunk<'a, T: Text + Deserialize<'a>>(data: &'a str) -> bool;
}

/// A JSON string, or from Mistral a list.
pub trait Text {
    fn is(&self, word: &str) -> bool;
}

impl Text for Value {
    fn is(&self, word: &str) -> bool {
        self == word
    }
}

impl Text for &RawValue {
    fn is(&self, word: &str) -> bool {
        self.get().len() == word.len() + 2 && self.get()[1..].starts_with(word)
    }
}

fn any_text<T: Text, const N: usize>(texts: [&Option<T>; N]) -> bool {
    texts.into_iter().flatten().any(|text| !text.is(""))
}

fn read<'a, E: Deserialize<'a>>(data: &'a str, has_output: impl FnOnce(&E) -> bool) -> bool {
    serde_json::from_str(data).is_ok_and(|event| has_output(black_box(&event)))
}

#[derive(Deserialize)]
struct Summary<T> {
    model: Option<T>,
    usage: Option<Usage>,
    stop_reason: Option<T>,
}

#[derive(Deserialize)]
struct Usage {
    #[serde(alias = "prompt_tokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "completion_tokens")]
    output_tokens: Option<u64>,
}

/// Any object that holds output under one of these names.
#[derive(Deserialize)]
struct Piece<T> {
    name: Option<T>,
    #[serde(
        alias = "thinking",
        alias = "partial_json",
        alias = "transcript",
        alias = "arguments"
    )]
    text: Option<T>,
}

impl<T: Text> Piece<T> {
    fn has_output(&self) -> bool {
        any_text([&self.name, &self.text])
    }
}

pub struct Chat;

#[derive(Deserialize)]
struct ChatChunk<T> {
    model: Option<T>,
    choices: Option<Vec<Choice<T>>>,
    usage: Option<Usage>,
    error: Option<T>,
}

#[derive(Deserialize)]
struct Choice<T> {
    index: u32,
    delta: Option<ChatDelta<T>>,
    text: Option<T>,
    finish_reason: Option<T>,
}

#[derive(Deserialize)]
struct ChatDelta<T> {
    content: Option<T>,
    reasoning: Option<T>,
    refusal: Option<T>,
    audio: Option<Piece<T>>,
    tool_calls: Option<Vec<ToolCall<T>>>,
}

#[derive(Deserialize)]
struct ToolCall<T> {
    function: Piece<T>,
}

impl Format for Chat {
    fn is_chunk<'a, T: Text + Deserialize<'a>>(data: &'a str) -> bool {
        let has_output = |choice: &Choice<T>| match &choice.delta {
            None => any_text([&choice.text]),
            Some(delta) => {
                let mut calls = delta.tool_calls.iter().flatten();
                any_text([&delta.content, &delta.reasoning, &delta.refusal])
                    || delta.audio.iter().any(Piece::has_output)
                    || calls.any(|call| call.function.has_output())
            }
        };
        read(data, |chunk: &ChatChunk<T>| {
            chunk.choices.iter().flatten().any(has_output)
        })
    }
}

pub struct Responses;

/// A flat struct, as that is faster than the tagged enum which most clients use.
#[derive(Deserialize)]
struct ResponsesEvent<T> {
    r#type: T,
    delta: Option<T>,
    item: Option<Piece<T>>,
    response: Option<Summary<T>>,
}

impl Format for Responses {
    fn is_chunk<'a, T: Text + Deserialize<'a>>(data: &'a str) -> bool {
        read(data, |event: &ResponsesEvent<T>| {
            any_text([&event.delta])
                || (event.r#type.is("response.output_item.added")
                    && event.item.iter().any(Piece::has_output))
        })
    }
}

pub struct Anthropic;

#[derive(Deserialize)]
struct AnthropicEvent<T> {
    r#type: T,
    delta: Option<Piece<T>>,
    content_block: Option<Piece<T>>,
    message: Option<Summary<T>>,
    usage: Option<Usage>,
}

impl Format for Anthropic {
    fn is_chunk<'a, T: Text + Deserialize<'a>>(data: &'a str) -> bool {
        read(data, |event: &AnthropicEvent<T>| {
            let mut pieces = event.delta.iter().chain(&event.content_block);
            pieces.any(Piece::has_output)
        })
    }
}
