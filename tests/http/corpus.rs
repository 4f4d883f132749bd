//! Recorded bodies of real servers, from `$GOODPUT_CORPUS/streams`.

use std::path::PathBuf;

use goodput::Outcome;
use goodput::wire::Reader;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::reading::{Read, gzip, read};
use crate::rig::Rig;

/// Each entry of the index, with its body.
pub fn recordings() -> Vec<(Value, Vec<u8>)> {
    let corpus = std::env::var_os("GOODPUT_CORPUS").expect("GOODPUT_CORPUS is set");
    let folder = PathBuf::from(corpus).join("streams");
    let index: Vec<Value> =
        serde_json::from_slice(&std::fs::read(folder.join("index.json")).unwrap()).unwrap();
    assert!(!index.is_empty());
    let with_body = |entry: Value| {
        let body = std::fs::read(folder.join(entry["file"].as_str().unwrap())).unwrap();
        (entry, body)
    };
    index.into_iter().map(with_body).collect()
}

pub fn split_at_random<'a>(mut body: &'a [u8], rng: &mut ChaCha8Rng) -> Vec<&'a [u8]> {
    let longest = 1 << rng.random_range(2..12);
    let mut pieces = Vec::new();
    while !body.is_empty() {
        pieces.push(
            body.split_off(..rng.random_range(0..=longest).min(body.len()))
                .unwrap(),
        );
    }
    pieces
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn every_recording_reads_as_its_index_says_whole_and_byte_by_byte() {
    for (entry, body) in recordings() {
        let read = read(&body);
        let found = json!({
            "chunks": read.chunks(),
            "first_chunk_event": read.first_chunk_event(),
            "input_tokens": read.tokens().0,
            "output_tokens": read.tokens().1,
            "outcome": read.outcome,
            "finish": read.finish(),
        });
        assert_eq!(found, entry["expect"], "{}", entry["file"]);
        assert_eq!(read.dialect, entry["dialect"].as_str(), "{}", entry["file"]);
        assert_eq!(
            read.streamed,
            entry["streamed"].as_bool(),
            "{}",
            entry["file"]
        );
    }
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn random_splits_and_gzip_change_nothing() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    for (entry, body) in recordings() {
        let whole = Read::of(Reader::new(), [body.as_slice()]);
        for encoded in [gzip(&body), body] {
            for _ in 0..8 {
                let split = Read::of(Reader::new(), split_at_random(&encoded, &mut rng));
                assert_eq!(split, whole, "{}", entry["file"]);
            }
        }
    }
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn the_layer_records_what_the_index_says() {
    for (entry, body) in recordings() {
        let rig = Rig::new();
        let status = entry["http_status"].as_u64().unwrap_or(200) as u16;
        let mut response = rig.respond(
            status,
            &[("content-type", entry["content_type"].as_str().unwrap())],
        );
        body.chunks(333).for_each(|piece| response.pass(piece));
        response.close();

        let (record, expect) = (rig.only_record(), &entry["expect"]);
        let outcome = if status == 404 {
            &json!("invalid")
        } else {
            &expect["outcome"]
        };
        let found = json!([
            record.outcome,
            record.chunks,
            record.finish,
            record.input_tokens
        ]);
        assert_eq!(
            found,
            json!([
                outcome,
                expect["chunks"],
                expect["finish"],
                expect["input_tokens"]
            ]),
            "{}",
            entry["file"]
        );
        let output = expect["output_tokens"]
            .as_u64()
            .or(expect["chunks"].as_u64());
        assert_eq!(record.output_tokens, output, "{}", entry["file"]);
    }
}

/// The earliest cut that may be `completed`, found in the text with no help from the reader: the end
/// of the JSON in which the last of the choices gets its first finish reason, or of the end marker.
fn whole_from(body: &[u8]) -> usize {
    let mut first_finishes = std::collections::BTreeMap::new();
    let mut at = 0;
    while let Some(start) = body[at..].iter().position(|&byte| byte == b'{') {
        let mut values =
            serde_json::Deserializer::from_slice(&body[at + start..]).into_iter::<Value>();
        let event = values.next().unwrap().unwrap();
        at += start + values.byte_offset();
        for choice in ["choices", "candidates"]
            .iter()
            .filter_map(|key| event[key].as_array())
            .flatten()
        {
            if !(choice["finish_reason"].is_null() && choice["finishReason"].is_null()) {
                first_finishes
                    .entry(choice["index"].as_u64().unwrap_or(0))
                    .or_insert(at);
            }
        }
        if event["delta"]["stop_reason"].is_string() {
            first_finishes.entry(0).or_insert(at);
        }
    }
    let done = body
        .windows(6)
        .rposition(|window| window == b"[DONE]")
        .map(|start| start + 6);
    first_finishes.into_values().max().or(done).unwrap_or(at)
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn cut_anywhere_a_body_is_not_completed_until_every_choice_has_finished() {
    let mut rng = ChaCha8Rng::seed_from_u64(5);
    // Trying every cut is quadratic, so by default only those near a line's end and a sample are.
    let is_exhaustive = std::env::var_os("GOODPUT_EVERY_CUT").is_some();
    for (entry, body) in recordings() {
        let whole_from = whole_from(&body);
        let is_near_line_end = |cut: usize| {
            body[cut.saturating_sub(1)..]
                .iter()
                .take(3)
                .any(|&byte| byte == b'\n')
        };
        for cut in 0..whole_from {
            if is_exhaustive
                || whole_from - cut < 8
                || is_near_line_end(cut)
                || rng.random_ratio(20, whole_from.max(20) as u32)
            {
                let mut reader = Reader::new();
                reader.read(&body[..cut], |_, _| {});
                let outcome = reader.end(|_, _| {});
                let may_have_failed =
                    entry["expect"]["outcome"] == "failed" && outcome == Outcome::Failed;
                assert!(
                    outcome == Outcome::CutOff || may_have_failed,
                    "{} cut at {cut} is {outcome}",
                    entry["file"]
                );
            }
        }
    }
}
