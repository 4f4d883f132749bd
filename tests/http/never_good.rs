//! No recorded body is `completed` once it is cut short, or its ending is swapped for a failure.
//!
//! Where a body's answer is whole is found here with `serde_json`, with no help from the reader.

use std::collections::BTreeMap;
use std::ops::Range;

use base64::prelude::*;
use goodput::Outcome::{self, CutOff, Failed, Rejected, TimedOut};
use goodput::wire::Reader;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::corpus::recordings;
use crate::reading::{DONE, binary_event, binary_exception, invoke_chunk};

/// Where each format has its finish reason, outside a list of choices.
const REASONS: [&str; 13] = [
    "/delta/stop_reason",
    "/stop_reason",
    "/stopReason",
    "/messageStop/stopReason",
    "/delta/finish_reason",
    "/finish_reason",
    "/done_reason",
    "/details/finish_reason",
    "/stop_type",
    "/status",
    "/response/status",
    "/interaction/status",
    "/promptFeedback/blockReason",
];

struct Event {
    /// The JSON, or the whole of a binary frame.
    bytes: Range<usize>,
    json: Value,
    framing: Framing,
}

enum Framing {
    Text,
    Converse,
    Invoke,
}

fn events(body: &[u8]) -> Vec<Event> {
    let mut events = Vec::new();
    let mut at = 0;
    while body[0] == 0 && at < body.len() {
        let len = |at| u32::from_be_bytes(*body[at..].first_chunk().unwrap()) as usize;
        let bytes = at..at + len(at);
        let payload = &body[at + 12 + len(at + 4)..bytes.end - 4];
        let mut json: Value = serde_json::from_slice(payload).unwrap();
        let mut framing = Framing::Converse;
        if let Some(wrapped) = json["bytes"].as_str() {
            json = serde_json::from_slice(&BASE64_STANDARD.decode(wrapped).unwrap()).unwrap();
            framing = Framing::Invoke;
        }
        at = bytes.end;
        events.push(Event {
            bytes,
            json,
            framing,
        });
    }
    while let Some(skipped) = body[at..].iter().position(|&byte| byte == b'{') {
        let start = at + skipped;
        let mut values = serde_json::Deserializer::from_slice(&body[start..]).into_iter();
        let json = values.next().unwrap().unwrap();
        at = start + values.byte_offset();
        events.push(Event {
            bytes: start..at,
            json,
            framing: Framing::Text,
        });
    }
    events
}

/// The finish reasons of an event: for which choice, and where in the JSON.
fn reasons(json: &Value) -> Vec<(u64, String)> {
    let mut found: Vec<_> = REASONS.iter().map(|&path| (0, path.to_owned())).collect();
    for (list, key) in [("choices", "finish_reason"), ("candidates", "finishReason")] {
        for (position, choice) in json[list].as_array().into_iter().flatten().enumerate() {
            let index = choice["index"].as_u64().unwrap_or(0);
            found.push((index, format!("/{list}/{position}/{key}")));
        }
    }
    found.retain(|(_, path)| {
        json.pointer(path)
            .is_some_and(|it| !it.is_null() && it != "in_progress")
    });
    found
}

/// The earliest cut that may be `completed`: the end of the event in which the last of the choices
/// gets its first finish reason, or else of the end marker.
fn whole_from(body: &[u8]) -> usize {
    let events = events(body);
    let mut first_finishes = BTreeMap::new();
    for event in &events {
        for (choice, _) in reasons(&event.json) {
            first_finishes.entry(choice).or_insert(event.bytes.end);
        }
    }
    let done = body.windows(6).rposition(|window| window == b"[DONE]");
    let end = done.map_or(events.last().unwrap().bytes.end, |start| start + 6);
    first_finishes.into_values().max().unwrap_or(end)
}

fn outcome(parts: &[&[u8]]) -> Outcome {
    let mut reader = Reader::new();
    parts.iter().for_each(|part| reader.read(part, |_, _| {}));
    reader.end(|_, _| {})
}

fn completed_recordings() -> impl Iterator<Item = (String, Vec<u8>)> {
    let completed = |(entry, _): &(Value, _)| entry["expect"]["outcome"] == "completed";
    let named = |(entry, body): (Value, _)| (entry["file"].to_string(), body);
    recordings().into_iter().filter(completed).map(named)
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn cut_anywhere_before_it_is_whole_a_body_is_cut_off() {
    let mut rng = ChaCha8Rng::seed_from_u64(5);
    // Trying every cut is quadratic, so by default only those near an event's end and a sample are.
    let is_exhaustive = std::env::var_os("GOODPUT_EVERY_CUT").is_some();
    for (name, body) in completed_recordings() {
        let whole_from = whole_from(&body);
        let ends: Vec<_> = events(&body).iter().map(|event| event.bytes.end).collect();
        for cut in 0..whole_from {
            if is_exhaustive
                || cut < 16
                || (cut.saturating_sub(2)..=cut + 1).any(|near| ends.binary_search(&near).is_ok())
                || rng.random_ratio(20, whole_from.max(20) as u32)
            {
                assert_eq!(outcome(&[&body[..cut]]), CutOff, "{name} cut at {cut}");
            }
        }
    }
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn with_a_failure_for_any_finish_reason_a_body_is_not_completed() {
    let failures = [
        ("abort", Failed),
        ("ERROR", Failed),
        ("cancelled", Failed),
        ("generation_interrupted", Failed),
        ("server_timeout", TimedOut),
        ("insufficient_system_resource", Rejected),
    ];
    let mut with_no_reason = Vec::new();
    for (name, body) in completed_recordings() {
        let mut swaps = 0;
        for event in events(&body) {
            let paths = reasons(&event.json).into_iter().map(|(_, path)| path);
            for path in paths.filter(|path| !path.ends_with("blockReason")) {
                for (word, expected) in failures {
                    let mut json = event.json.clone();
                    *json.pointer_mut(&path).unwrap() = json!(word);
                    let swapped = match event.framing {
                        Framing::Text => json.to_string().into_bytes(),
                        Framing::Converse => binary_event("messageStop", &json.to_string()),
                        Framing::Invoke => invoke_chunk(&json.to_string()),
                    };
                    let parts = [
                        &body[..event.bytes.start],
                        &swapped,
                        &body[event.bytes.end..],
                    ];
                    assert_eq!(outcome(&parts), expected, "{name} with {word}");
                    swaps += 1;
                }
            }
        }
        if swaps == 0 {
            with_no_reason.push(name);
        }
    }
    // A blocked prompt, an embedding, and two streams that have only an end marker.
    assert_eq!(with_no_reason.len(), 4, "{with_no_reason:?}");
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn with_an_error_for_its_ending_a_body_has_failed() {
    let errors = [
        r#"{"error":{"message":"boom"}}"#,
        r#"{"type":"error","message":"boom"}"#,
        r#"{"error":"boom","error_type":"generation"}"#,
    ];
    for (name, body) in completed_recordings() {
        let whole_from = whole_from(&body);
        let events = events(&body);
        let last = events.iter().rfind(|event| event.bytes.end <= whole_from);
        let Event { bytes, framing, .. } = last.unwrap();
        for error in errors {
            let error = match framing {
                Framing::Text => error.as_bytes().to_vec(),
                Framing::Converse => binary_exception("modelStreamErrorException"),
                Framing::Invoke => invoke_chunk(error),
            };
            let (before, after) = (&body[..bytes.start], &body[bytes.end..]);
            assert_eq!(outcome(&[before, &error, after]), Failed, "{name}");
            assert_eq!(
                outcome(&[before, &error, b"\n\n", DONE.as_bytes()]),
                Failed,
                "{name}"
            );
        }
    }
}
