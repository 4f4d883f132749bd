//! The record as a line of JSON.

use std::time::{Duration, SystemTime};

use goodput::{Finish, Outcome, Record, Usage};
use serde_json::{Value, json};

use crate::rig::{Rig, chat, ms};

const VERSION_1: &str = include_str!("../fixtures/records-v1.jsonl");

fn read(line: &str) -> Result<Record, String> {
    serde_json::from_str(line).map_err(|error| error.to_string())
}

#[test]
fn a_version_1_log_opens_whole_and_keeps_its_verdicts() {
    for line in VERSION_1.lines() {
        let record = read(line).unwrap();
        let (kept, verdict) = line.split_once(r#","verdict":"#).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), format!("{kept}}}"));
        assert!(verdict.starts_with(&format!("\"{}\"", chat().judge(&record).grade())));
    }
}

#[test]
fn a_live_request_writes_every_key() {
    let rig = Rig::new(chat());
    let mut tracker = rig.play(&[(1, 1200), (2, 1240)]);
    let request = tracker.handle();
    request
        .set_id("r-1")
        .set_model("m")
        .set_route("/v1")
        .set_status(200)
        .set_target_tokens(9);
    request
        .set_usage(Usage::new().input(8).cached(2).output(3))
        .add_stage("queue", ms(900));
    request
        .add_retry()
        .add_retry()
        .add_hedge()
        .set_hedge_won()
        .set_fallback();
    request
        .set_attribute("build", "old")
        .set_attribute("build", "a\"1");
    tracker.finish_reason(Finish::Stop);

    let mut line = serde_json::to_value(tracker.finish(Outcome::Completed)).unwrap();
    assert!(line.as_object_mut().unwrap().remove("started_at").is_some());
    let expected = json!({"v": 1, "id": "r-1", "class": "default", "model": "m", "route": "/v1",
        "streamed": true, "outcome": "completed", "finish": "stop", "status": 200,
        "ttft_ms": 1200.0, "ttlt_ms": 1240.0, "e2e_ms": 1240.0, "tpot_ms": 20.0, "max_gap_ms": 40.0,
        "p99_gap_ms": 40.0, "input_tokens": 8, "cached_tokens": 2, "output_tokens": 3,
        "target_tokens": 9, "tokens_reported": true, "chunks": 2, "stages_ms": {"queue": 900.0},
        "retries": 2, "hedges": 1, "hedge_won": true, "fallback": true,
        "attributes": {"build": "a\"1"}, "ttfa_ms": 1200.0, "answer_chunks": 2,
        "verdict": "miss", "failed": ["ttft"]});
    assert_eq!(line, expected);
}

#[test]
fn one_time_is_enough_and_the_assumed_outcome_is_said() {
    let record = read(r#"{"ttft_ms":5,"id":17,"model":null,"new_key":[1],"verdict":7}"#).unwrap();
    assert_eq!(
        (record.outcome, record.outcome_assumed),
        (Outcome::Completed, true)
    );
    assert_eq!(
        (record.id.as_deref(), record.ttft),
        (Some("17"), Some(ms(5)))
    );
    assert_eq!(
        serde_json::to_value(&record).unwrap().get("outcome"),
        None::<&Value>
    );
    assert!(!read(r#"{"outcome":"Cut-Off"}"#).unwrap().outcome_assumed);
}

#[test]
fn a_bad_line_is_refused_with_its_cause() {
    for (line, cause) in [
        (r#"{"id":"a"}"#, "neither a time"),
        (r#"{"ttft_ms":-1}"#, "zero or more"),
        (r#"{"v":2,"ttft_ms":1}"#, "version 2"),
        (r#"{"outcome":"canceled"}"#, "did you mean `cancelled`?"),
        (
            r#"{"ttft_ms":1,"started_at":"yesterday"}"#,
            "`started_at` is \"yesterday\"",
        ),
        ("7", "expected a record"),
    ] {
        let error = read(line).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_start_may_have_any_offset() {
    let start = |text: &str| read(&json!({"ttft_ms": 1, "started_at": text}).to_string()).unwrap();
    let expected = Some(SystemTime::UNIX_EPOCH + Duration::from_millis(1_767_605_400_125));
    for text in [
        "2026-01-05T09:30:00.125Z",
        "2026-01-05T15:00:00.125+05:30",
        "2026-01-05 01:30:00.125-08:00",
    ] {
        assert_eq!(start(text).started_at, expected, "{text}");
    }
}

#[test]
fn a_start_that_the_format_cannot_hold_is_an_error_and_no_panic() {
    let mut record = Record::default();
    record.started_at = Some(SystemTime::UNIX_EPOCH - ms(1));
    assert!(
        serde_json::to_string(&record)
            .unwrap_err()
            .to_string()
            .contains("1970")
    );
}

#[test]
fn text_is_cut_at_a_character_and_attributes_are_bounded() {
    let tracker = Rig::new(chat()).monitor.start();
    let long = "€".repeat(1000);
    tracker
        .handle()
        .set_id(&long)
        .set_model(&long)
        .set_route(&long);
    for key in 0..40 {
        tracker.handle().set_attribute(&key.to_string(), &long);
    }
    let done = tracker.finish(Outcome::Failed);
    let (record, cut) = (done.record(), Some("€".repeat(42).into()));
    assert_eq!([&record.id, &record.model, &record.route], [&cut; 3]);
    assert_eq!(record.attributes.len(), 16);
    assert_eq!(Some(record.attributes[15].1.clone()), cut);
}

#[test]
fn prefill_and_decode_speed_are_derived_apart() {
    let speeds = |extra: &str| {
        let line = format!(
            r#"{{"ttft_ms":1000,"tpot_ms":20,"input_tokens":800,"cached_tokens":500{extra}}}"#
        );
        let record = read(&line).unwrap();
        (record.prefill_speed(), record.decode_speed())
    };
    assert_eq!(speeds(""), (Some(300.0), Some(50.0)));
    assert_eq!(speeds(r#","stages_ms":{"queue":500}"#).0, Some(600.0));
    assert_eq!(
        speeds(r#","stages_ms":{"queue":500,"prefill":250}"#).0,
        Some(1200.0)
    );
    assert_eq!(speeds(r#","stages_ms":{"prefill":0}"#).0, None);
    assert_eq!(speeds(r#","streamed":false"#).0, None);
}
