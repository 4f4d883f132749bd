//! Bodies from `$GOODPUT_CORPUS`: recordings of real servers, and some that were once misread.

use std::path::PathBuf;

use goodput::wire::Reader;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::reading::{Read, gzip, read};
use crate::rig::{Rig, SSE};

fn file(path: &str) -> Vec<u8> {
    let corpus = std::env::var_os("GOODPUT_CORPUS").expect("GOODPUT_CORPUS is set");
    std::fs::read(PathBuf::from(corpus).join(path)).unwrap()
}

/// Each entry of an index, with its body from `folder`.
fn indexed(index: &str, folder: &str) -> Vec<(Value, Vec<u8>)> {
    let index: Vec<Value> = serde_json::from_slice(&file(index)).unwrap();
    assert!(!index.is_empty());
    let with_body = |entry: Value| {
        let body = file(&format!("{folder}/{}", entry["file"].as_str().unwrap()));
        (entry, body)
    };
    index.into_iter().map(with_body).collect()
}

pub fn recordings() -> Vec<(Value, Vec<u8>)> {
    ["streams", "more-streams"]
        .iter()
        .flat_map(|folder| indexed(&format!("{folder}/index.json"), folder))
        .collect()
}

/// Holds what was found to the entry, for the keys that it has. A list means any of its values.
#[track_caller]
fn check(entry: &Value, found: &Value) {
    for (key, expected) in entry["expect"].as_object().unwrap() {
        let is_right = match (key.as_str(), found.get(key), expected.as_array()) {
            ("chunks_at_least", ..) => found["chunks"].as_u64() >= expected.as_u64(),
            (_, Some(found), Some(any)) => any.contains(found),
            (_, found, _) => found == Some(expected),
        };
        assert!(
            is_right,
            "{}: {key} is not {expected} in {found}",
            entry["file"]
        );
    }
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
    let with_reasoning = indexed("more-streams/reasoning-in-existing.json", "streams");
    for (entry, body) in recordings().into_iter().chain(with_reasoning) {
        let read = read(&body);
        let found = json!({
            "chunks": read.chunks(),
            "first_chunk_event": read.first_chunk_event(),
            "reasoning_chunks": read.reasoning_chunks,
            "input_tokens": read.tokens().0,
            "output_tokens": read.tokens().1,
            "outcome": read.outcome,
            "finish": read.finish(),
        });
        check(&entry, &found);
        if let Some(dialect) = entry["dialect"].as_str() {
            let expected = (Some(dialect), entry["streamed"].as_bool());
            assert_eq!((read.dialect, read.streamed), expected, "{}", entry["file"]);
        }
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
    for (mut entry, body) in recordings() {
        let rig = Rig::new();
        let status = entry["http_status"].as_u64().unwrap_or(200) as u16;
        let mut response = rig.respond(
            status,
            &[("content-type", entry["content_type"].as_str().unwrap())],
        );
        body.chunks(333).for_each(|piece| response.pass(piece));
        response.close();

        // The record has no event numbers, and counts chunks where the server counted no tokens.
        let expect = entry["expect"].as_object_mut().unwrap();
        let count = |key| expect.get(key).and_then(Value::as_u64);
        if let (Some(chunks), Some(reasoning)) = (count("chunks"), count("reasoning_chunks")) {
            expect.insert("answer_chunks".into(), json!(chunks - reasoning));
        }
        expect.retain(|key, _| key != "first_chunk_event" && key != "reasoning_chunks");
        if expect["output_tokens"].is_null() {
            expect["output_tokens"] = json!([expect["chunks"], null]);
        }
        if status == 404 {
            expect["outcome"] = json!("invalid");
        }
        check(&entry, &fields_of(&rig.only_record()));
    }
}

fn fields_of(record: &goodput::Record) -> Value {
    json!({
        "chunks": record.chunks,
        "answer_chunks": record.answer_chunks,
        "input_tokens": record.input_tokens,
        "output_tokens": record.output_tokens,
        "outcome": record.outcome,
        "finish": record.finish,
        "model": record.model,
    })
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn rare_endings_and_shapes_get_the_right_record() {
    for (mut entry, body) in indexed("open-faults/bodies/index.json", "open-faults/bodies") {
        let (reading, record) = (read(&body), Rig::new().play(&[(1, &body)]));
        let expect = entry["expect"].as_object_mut().unwrap();
        if let Some(chunks) = expect.remove("reasoning_chunks") {
            assert_eq!(chunks, json!(reading.reasoning_chunks));
            assert_eq!(
                chunks,
                record.chunks.unwrap() - record.answer_chunks.unwrap()
            );
        }
        check(&entry, &fields_of(&record));
    }
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn bodies_that_were_once_misread_get_the_right_record() {
    for (entry, body) in indexed("faults/bodies/index.json", "faults/bodies") {
        read(&body);
        check(&entry, &fields_of(&Rig::new().play(&[(1, body)])));
    }

    let prediction = read(file("faults/openai-rejected-prediction.sse"));
    assert_eq!(
        prediction.reported(|usage| usage.unstreamed_tokens),
        Some(100)
    );

    let rig = Rig::new();
    let mut response = rig.respond(200, &[SSE[0], ("content-encoding", "gzip")]);
    response.pass(file("faults/gz-corrupt-mid.sse.gz"));
    response.close();
    let record = rig.only_record();
    assert_eq!(
        (record.outcome, record.chunks),
        (goodput::Outcome::Failed, Some(3))
    );
}
