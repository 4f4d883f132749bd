//! Holds the reader's shortcuts to plain ways of getting the same answer.
//!
//! The reader frames a usual event in one pass, if it arrives in one piece. Fed byte by byte it never
//! can, and takes the event apart line by line; `read` compares the two.

use goodput::Outcome;
use goodput::wire::Reader;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::corpus::{recordings, split_at_random};
use crate::reading::{Read, read};

/// In each, `§` stands for a value.
const SHAPES: [&str; 8] = [
    "data: {\"id\":§,\"choices\":[{\"index\":0,\"delta\":{\"content\":§},\"finish_reason\":null}],\"created\":§}\n\n",
    "data: {\"error\":§,\"choices\":[{\"index\":§,\"delta\":{\"content\":\"a\"},\"finish_reason\":§}]}\r\n\r\n",
    "event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"delta\":{\"text\":§},\"index\":§  }\n\n",
    "data: {\"type\":\"response.output_text.delta\",\"sequence_number\":§,\"delta\":§}\n\n",
    "{\"model\":\"m\",\"created_at\":§,\"response\":§,\"done\":false}\n",
    "data:{\"index\":§,\"token\":{\"text\":§,\"special\":§},\"generated_text\":null}\n\n",
    "data: {\"id\":§,\"choices\":[{\"delta\":{\"reasoning\":§,\"content\":§}}]}\n\n",
    "data: {\"candidates\":[{\"content\":{\"parts\":[{\"text\":§,\"thought\":§}]},\"finishReason\":§}]}\n\n",
];

fn value() -> impl Strategy<Value = String> {
    let words = vec![
        "a",
        " the",
        "é",
        "\\n",
        "\\\"",
        "\\\\",
        "\\u00e9",
        "}",
        "error",
        "stop",
        "<think>",
        "</",
        "\\u003c/",
        "think>",
        "0123456789abcdefg",
    ];
    prop_oneof![
        6 => prop::collection::vec(select(words), 0..4).prop_map(|words| format!("\"{}\"", words.concat())),
        2 => select(vec!["0", "1", "12", "-0.5", "1e9", "100"]).prop_map(str::to_owned),
        1 => select(vec!["null", "true", "false", "{}", "[]", "{\"a\":1}"]).prop_map(str::to_owned),
    ]
}

/// Events of one shape, each of which differs from the one before in one value.
fn similar_events(shape: &'static str) -> impl Strategy<Value = String> {
    let changes = prop::collection::vec((0..3usize, value()), 1..12);
    (prop::array::uniform3(value()), changes).prop_map(move |(mut values, changes)| {
        let event = |(slot, value)| {
            values[slot] = value;
            values
                .iter()
                .fold(shape.to_owned(), |event: String, value| {
                    event.replacen('§', value, 1)
                })
        };
        changes.into_iter().map::<String, _>(event).collect()
    })
}

const DAMAGE: &[u8] = b"\"\\\n\r\t {}[],:.-+e019au\0\xff";

fn damage() -> impl Strategy<Value = Vec<(Index, usize, Option<u8>)>> {
    prop::collection::vec(
        (any::<Index>(), 0..2usize, prop::option::of(select(DAMAGE))),
        0..4,
    )
}

fn damaged(text: String, damage: Vec<(Index, usize, Option<u8>)>) -> Vec<u8> {
    let mut bytes = text.into_bytes();
    for (place, removed, inserted) in damage {
        let at = place.index(bytes.len() + 1);
        bytes.splice(at..bytes.len().min(at + removed), inserted);
    }
    bytes
}

/// Which events of an OpenAI or Anthropic stream are chunks, by the slowest and simplest means.
fn plain_chunks(body: &[u8]) -> Vec<bool> {
    let body = String::from_utf8_lossy(body)
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let is_chunk = |data: String| {
        let json: Value = serde_json::from_str(&data).unwrap_or_default();
        let text = match json["type"].as_str() {
            Some("content_block_delta") => &json["delta"]["text"],
            Some("response.output_text.delta") => &json["delta"],
            _ => &json["choices"][0]["delta"]["content"],
        };
        text.as_str().is_some_and(|text| !text.is_empty())
    };
    let data = |event: &str| {
        event
            .lines()
            .filter_map(|line| line.strip_prefix("data:"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    body.split("\n\n")
        .map(data)
        .filter(|data| !data.is_empty())
        .map(is_chunk)
        .collect()
}

fn json() -> impl Strategy<Value = String> {
    value().prop_recursive(3, 12, 4, |inner| {
        let list = prop::collection::vec(inner, 0..4);
        prop_oneof![
            list.clone()
                .prop_map(|items| format!("[{}]", items.join(", "))),
            list.prop_map(|items| format!(
                "{{{}}}",
                items
                    .iter()
                    .map(|item| format!("\"k\" :{item}"))
                    .collect::<Vec<_>>()
                    .join(",")
            )),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_events_read_alike_however_they_are_split(body in select(&SHAPES[..]).prop_flat_map(similar_events), damage in damage()) {
        read(damaged(body, damage));
    }

    #[test]
    fn chunks_are_those_that_serde_json_finds(body in select(vec![SHAPES[0], SHAPES[2], SHAPES[3]]).prop_flat_map(similar_events)) {
        let read = Read::of(Reader::new(), [body.as_bytes()]);
        let chunks: Vec<_> = read.events.iter().map(|(_, _, reading)| reading.tokens > 0).collect();
        prop_assert_eq!(chunks, plain_chunks(body.as_bytes()));
        prop_assert_eq!(read.outcome, Outcome::CutOff);
    }

    #[test]
    fn json_is_valid_exactly_when_serde_json_says_so(before in json(), json in json(), damage in damage()) {
        let payload = |value: &[u8]| [br#"{"choices":[{"delta":{"content":"a"}}],"x":"#, value, b"}"].concat();
        let mut value = damaged(json, damage);
        value.retain(|byte| !b"\r\n".contains(byte));
        let body = [b"data: ", &*payload(before.as_bytes()), b"\n\ndata: ", &payload(&value), b"\n\n"].concat();
        let is_valid = serde_json::from_str::<serde::de::IgnoredAny>(&String::from_utf8_lossy(&payload(&value))).is_ok();
        prop_assert_eq!(read(body).chunks(), 1 + usize::from(is_valid));
    }
}

#[test]
fn long_events_with_many_values_are_chunks() {
    for (values, len) in (0..40).flat_map(|values| [1, 300, 700].map(|len| (values, len))) {
        let event = |text: &str| {
            let others = format!(r#""k":"{}","#, text.len()).repeat(values);
            format!("data: {{{others}\"choices\":[{{\"delta\":{{\"content\":\"{text}\"}}}}]}}\n\n")
        };
        let body = [&"a".repeat(len), "b", "c", "", "dd", &"e".repeat(len)]
            .map(event)
            .concat();
        assert_eq!(read(body).chunks(), 5);
    }
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn damaged_recordings_read_alike_however_they_are_split() {
    let mut rng = ChaCha8Rng::seed_from_u64(6);
    for (entry, mut body) in recordings() {
        body.truncate(6000);
        for _ in 0..10 {
            let at = rng.random_range(0..body.len());
            body[at] = DAMAGE[rng.random_range(0..DAMAGE.len())];
            assert_eq!(
                read(&body),
                Read::of(Reader::new(), split_at_random(&body, &mut rng)),
                "{}",
                entry["file"]
            );
        }
    }
}
