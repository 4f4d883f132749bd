//! What reading a response costs, beside two ways of reading one by hand.
//!
//! Every side gets each body one event a read, as a live stream arrives, starts afresh for each body,
//! and must agree on its chunks. Recorded bodies come from `$GOODPUT_CORPUS/streams`.

mod peers;

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use cpu_time::ThreadTime;
use goodput::wire::Reader;
use peers::{Anthropic, Chat, Format, Responses};

const ROUNDS: usize = 31;
const BYTES_A_ROUND: usize = 2 << 20;

/// Counts the chunks of a body.
type Side = fn(&[Bytes]) -> u64;

struct Sample {
    reads: Vec<Bytes>,
    /// Ours, the quickest way by hand, and the usual one.
    sides: [Side; 3],
}

fn sides<F: Format>() -> [Side; 3] {
    [goodput, peers::borrowed::<F>, peers::with_eventsource::<F>]
}

fn main() -> anyhow::Result<()> {
    println!(
        "{:<40}{:>7}{:>9}{:>9}{:>7}{:>13}{:>7}",
        "CPU ns an event", "events", "goodput", "memchr", "ratio", "eventsource", "ratio"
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
    let dialects = [
        ("openai-chat", sides::<Chat>()),
        ("openai-completions", sides::<Chat>()),
        ("openai-responses", sides::<Responses>()),
        ("anthropic", sides::<Anthropic>()),
    ];
    let mut all = Vec::new();
    for (dialect, sides) in dialects {
        let samples = recorded(&Path::new(&corpus).join("streams").join(dialect), sides)?;
        compare(
            &format!("recorded {dialect}"),
            &samples.iter().collect::<Vec<_>>(),
        )?;
        all.extend(samples);
    }
    compare("all of these recordings", &all.iter().collect::<Vec<_>>())
}

fn compare(name: &str, samples: &[&Sample]) -> anyhow::Result<()> {
    for sample in samples {
        let chunks = sample.sides.map(|side| side(&sample.reads));
        ensure!(
            chunks == [chunks[0]; 3],
            "{name}: the sides find {chunks:?} chunks in {:?}",
            sample.reads[0]
        );
    }
    let reads = || samples.iter().flat_map(|sample| &sample.reads);
    let repeats = BYTES_A_ROUND.div_ceil(reads().map(Bytes::len).sum());
    let time = |side: usize| {
        let start = ThreadTime::now();
        for sample in (0..repeats).flat_map(|_| samples) {
            black_box(sample.sides[side](black_box(&sample.reads)));
        }
        start.elapsed()
    };
    let rounds: [[Duration; 3]; ROUNDS] = std::array::from_fn(|_| std::array::from_fn(time));
    let events = reads().count();
    let [ours, quickest, usual] = std::array::from_fn(|side| {
        let mut times = rounds.map(|round| round[side]);
        times.sort();
        times[ROUNDS / 2].as_nanos() as f64 / (repeats * events) as f64
    });
    println!(
        "{name:<40}{events:>7}{ours:>9.0}{quickest:>9.0}{:>7.2}{usual:>13.0}{:>7.2}",
        ours / quickest,
        ours / usual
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

fn recorded(folder: &Path, sides: [Side; 3]) -> anyhow::Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for entry in folder
        .read_dir()
        .with_context(|| format!("cannot list {}", folder.display()))?
    {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "sse") {
            samples.push(Sample {
                reads: one_event_a_read(&std::fs::read_to_string(path)?),
                sides,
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
        sides: sides::<Chat>(),
    }
}
