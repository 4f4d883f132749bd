//! What reading a response costs, beside `eventsource-stream` with typed serde.
//!
//! Both sides get each body one event a read, as a live stream arrives, start afresh for each body,
//! and must agree on its chunks. Recorded bodies come from `$GOODPUT_CORPUS/streams`.

use std::convert::Infallible;
use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use cpu_time::ThreadTime;
use eventsource_stream::Eventsource;
use futures_util::{FutureExt, StreamExt, stream};
use goodput::wire::Reader;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const ROUNDS: usize = 31;
const BYTES_A_ROUND: usize = 2 << 20;

/// Counts the chunks of a body.
type Side = fn(&[Bytes]) -> u64;

struct Sample {
    reads: Vec<Bytes>,
    baseline: Side,
}

fn main() -> anyhow::Result<()> {
    println!(
        "{:<44}{:>7}{:>12}{:>13}{:>7}",
        "CPU per event", "events", "goodput ns", "baseline ns", "ratio"
    );
    compare(
        "one OpenAI chat stream of 220 tokens",
        &[&generated_chat("", 220)],
    )?;
    compare(
        "the same inside think tags",
        &[&generated_chat("<think>", 220)],
    )?;
    let Some(corpus) = std::env::var_os("GOODPUT_CORPUS") else {
        println!("recorded streams: skipped, as GOODPUT_CORPUS is not set");
        return Ok(());
    };
    let dialects: [(_, Side); 4] = [
        ("openai-chat", typed::<ChatChunk>),
        ("openai-completions", typed::<ChatChunk>),
        ("openai-responses", typed::<ResponsesEvent>),
        ("anthropic", typed::<AnthropicEvent>),
    ];
    let mut all = Vec::new();
    for (dialect, baseline) in dialects {
        let samples = recorded(&Path::new(&corpus).join("streams").join(dialect), baseline)?;
        compare(
            &format!("recorded {dialect}"),
            &samples.iter().collect::<Vec<_>>(),
        )?;
        all.extend(samples);
    }
    compare(
        "all of these recordings (target 0.4)",
        &all.iter().collect::<Vec<_>>(),
    )
}

fn compare(name: &str, samples: &[&Sample]) -> anyhow::Result<()> {
    for sample in samples {
        let (ours, theirs) = (goodput(&sample.reads), (sample.baseline)(&sample.reads));
        ensure!(
            ours == theirs,
            "{name}: {ours} chunks against {theirs} in {:?}",
            sample.reads[0]
        );
    }
    let reads = || samples.iter().flat_map(|sample| &sample.reads);
    let repeats = BYTES_A_ROUND.div_ceil(reads().map(Bytes::len).sum());
    let time = |side: fn(&Sample) -> Side| {
        let start = ThreadTime::now();
        for sample in (0..repeats).flat_map(|_| samples) {
            black_box(side(sample)(black_box(&sample.reads)));
        }
        start.elapsed()
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS)
        .map(|_| (time(|_| goodput), time(|sample| sample.baseline)))
        .unzip();
    let events = reads().count();
    let median_ns = |mut times: Vec<Duration>| {
        times.sort();
        times[ROUNDS / 2].as_nanos() as f64 / (repeats * events) as f64
    };
    let (ours, theirs) = (median_ns(ours), median_ns(theirs));
    println!(
        "{name:<44}{events:>7}{ours:>12.0}{theirs:>13.0}{:>7.2}",
        ours / theirs
    );
    Ok(())
}

fn goodput(reads: &[Bytes]) -> u64 {
    let mut reader = Reader::new();
    let mut chunks = 0;
    for bytes in reads {
        reader.read(bytes, |_, reading| chunks += black_box(reading).tokens);
    }
    black_box(reader.end(|_, reading| chunks += reading.tokens));
    chunks
}

fn typed<E: Payload>(reads: &[Bytes]) -> u64 {
    let mut events = stream::iter(reads.iter().map(Ok::<_, Infallible>)).eventsource();
    let mut chunks = 0;
    while let Some(Some(Ok(event))) = events.next().now_or_never() {
        if event.data == "[DONE]" {
            break;
        }
        if let Ok(payload) = serde_json::from_str::<E>(&event.data) {
            chunks += u64::from(black_box(&payload).has_output());
        }
    }
    chunks
}

fn recorded(folder: &Path, baseline: Side) -> anyhow::Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for entry in folder
        .read_dir()
        .with_context(|| format!("cannot list {}", folder.display()))?
    {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "sse") {
            samples.push(Sample {
                reads: one_event_a_read(&std::fs::read_to_string(path)?),
                baseline,
            });
        }
    }
    Ok(samples)
}

fn one_event_a_read(body: &str) -> Vec<Bytes> {
    let blank_line = if body.contains("\r\n\r\n") {
        "\r\n\r\n"
    } else {
        "\n\n"
    };
    body.split_inclusive(blank_line)
        .map(|event| Bytes::from(event.to_owned()))
        .collect()
}

/// As OpenAI sends it today, with a padding field that differs in every event.
fn generated_chat(opening: &str, tokens: usize) -> Sample {
    let words = [
        " the",
        " answer",
        ",",
        " of",
        " course",
        "\\n\\n",
        " depends",
        " on",
        " caf\u{e9}",
        ".",
    ];
    let event = |n: usize, delta: &str, finish: &str| {
        let padding = &"q1ghfWRQvhvkxFOoMXifIasv2"[n % 11..][..1 + n % 13];
        format!(
            r#"data: {{"id":"chatcmpl-9HpyGSWv1hoKdGaUaiFhfxzTEVlZo","object":"chat.completion.chunk","created":1780066942,"model":"gpt-4o-2024-08-06","service_tier":"default","system_fingerprint":"fp_5050236cbd","choices":[{{"index":0,"delta":{{{delta}}},"logprobs":null,"finish_reason":{finish}}}],"obfuscation":"{padding}"}}"#
        ) + "\n\n"
    };
    let first = format!(r#""role":"assistant","content":"{opening}""#);
    let mut body = event(0, &first, "null");
    body.extend((0..tokens).map(|n| {
        event(
            n,
            &format!(r#""content":"{}""#, words[n % words.len()]),
            "null",
        )
    }));
    body += &event(0, "", r#""stop""#);
    body += "data: [DONE]\n\n";
    Sample {
        reads: one_event_a_read(&body),
        baseline: typed::<ChatChunk>,
    }
}

/// The baseline's types hold only what measuring needs; an SDK's hold far more.
trait Payload: DeserializeOwned {
    fn has_output(&self) -> bool;
}

fn any_text<const N: usize>(texts: [&Option<String>; N]) -> bool {
    texts.into_iter().flatten().any(|text| !text.is_empty())
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "only the cost of reading these is of interest")]
struct Summary {
    model: Option<String>,
    usage: Option<Usage>,
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "only the cost of reading these is of interest")]
struct Usage {
    #[serde(alias = "prompt_tokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "completion_tokens")]
    output_tokens: Option<u64>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "only the cost of reading these is of interest")]
struct ChatChunk {
    model: Option<String>,
    #[serde(default)]
    choices: Vec<Choice>,
    usage: Option<Usage>,
    error: Option<serde_json::Value>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "only the cost of reading these is of interest")]
struct Choice {
    index: u32,
    delta: Option<ChatDelta>,
    text: Option<String>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct ChatDelta {
    /// Text, or from Mistral a list.
    content: Option<serde_json::Value>,
    reasoning: Option<String>,
    refusal: Option<String>,
    audio: Option<Piece>,
    tool_calls: Option<Vec<ToolCall>>,
}

#[derive(Deserialize)]
struct ToolCall {
    function: Piece,
}

/// Any object that holds output under one of these names.
#[derive(Deserialize)]
struct Piece {
    name: Option<String>,
    #[serde(
        alias = "thinking",
        alias = "partial_json",
        alias = "transcript",
        alias = "arguments"
    )]
    text: Option<String>,
}

impl Piece {
    fn has_output(&self) -> bool {
        any_text([&self.name, &self.text])
    }
}

impl Payload for ChatChunk {
    fn has_output(&self) -> bool {
        self.choices.iter().any(|choice| match &choice.delta {
            None => any_text([&choice.text]),
            Some(delta) => {
                delta.content.as_ref().is_some_and(|content| content != "")
                    || any_text([&delta.reasoning, &delta.refusal])
                    || delta.audio.iter().any(Piece::has_output)
                    || delta
                        .tool_calls
                        .iter()
                        .flatten()
                        .any(|call| call.function.has_output())
            }
        })
    }
}

/// A flat struct, as that is faster than the tagged enum which most clients use.
#[derive(Deserialize)]
#[expect(dead_code, reason = "only the cost of reading these is of interest")]
struct ResponsesEvent {
    r#type: String,
    delta: Option<String>,
    item: Option<Piece>,
    response: Option<Summary>,
}

impl Payload for ResponsesEvent {
    fn has_output(&self) -> bool {
        any_text([&self.delta])
            || (self.r#type == "response.output_item.added"
                && self.item.iter().any(Piece::has_output))
    }
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "only the cost of reading these is of interest")]
struct AnthropicEvent {
    r#type: String,
    delta: Option<Piece>,
    content_block: Option<Piece>,
    message: Option<Summary>,
    usage: Option<Usage>,
}

impl Payload for AnthropicEvent {
    fn has_output(&self) -> bool {
        self.delta
            .iter()
            .chain(&self.content_block)
            .any(Piece::has_output)
    }
}
