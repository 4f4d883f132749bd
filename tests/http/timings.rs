//! The engine's own timings, as stages.

use std::time::Duration;

use goodput::Record;
use serde_json::{Value, json};

use crate::corpus::recordings;
use crate::reading::{sse, text};
use crate::rig::{Rig, ms};

/// Its first token comes after 500 ms, and it ends with these fields after 900 ms.
fn ending_with(mut fields: Value) -> Record {
    fields["choices"] = json!([{"delta": {}, "finish_reason": "stop"}]);
    if fields.get("x_groq").is_none() {
        fields["usage"]["completion_tokens"] = json!(1);
    }
    let last = fields.to_string();
    Rig::new().play(&[(500, text("Hi")), (900, sse(&[&last, &last, "[DONE]"]))])
}

fn stages(record: &Record) -> Value {
    let line = serde_json::to_value(record).unwrap();
    line["stages_ms"].clone()
}

#[test]
fn each_engines_timings_become_stages_once_and_leave_the_time_outside() {
    let queued = json!({"upstream_queue": 100.0, "prefill": 250.0});
    let prefill = json!({"prefill": 250.0});
    let in_seconds = json!({"queue_time": 0.1, "prompt_time": 0.25, "completion_tokens": 1});
    let vllm = json!({"queue_time_ms": 100, "time_to_first_token_ms": 250.0});
    let azure = json!({"total_duration_ms": 700, "engine_ttft_ms": 30});
    for (fields, expected, outside) in [
        (json!({"metrics": vllm}), &queued, 150),
        (json!({"usage": in_seconds}), &queued, 150),
        (json!({"x_groq": {"usage": in_seconds}}), &queued, 150),
        (json!({"time_info": in_seconds}), &queued, 150),
        (json!({"timings": {"prompt_ms": 250}}), &prefill, 250),
        (
            json!({"usage": {"total_prompt_time_sec": 0.25}}),
            &prefill,
            250,
        ),
        (
            json!({"latency_checkpoint": azure}),
            &json!({"upstream": 700.0}),
            200,
        ),
    ] {
        let record = ending_with(fields.clone());
        assert_eq!(&stages(&record), expected, "{fields}");
        assert_eq!(record.time_outside_engine(), ms(outside), "{fields}");
    }
}

#[test]
fn a_timing_that_is_no_time_is_left_out() {
    for time in [
        json!(null),
        json!(-1),
        json!(1e300),
        json!("soon"),
        json!([]),
    ] {
        let record = ending_with(json!({"timings": {"prompt_ms": time}}));
        assert_eq!(
            (&record.stages, record.time_outside_engine()),
            (&vec![], None)
        );
    }
}

#[test]
fn what_ollamas_parts_leave_of_its_total_is_its_queue() {
    let last = json!({
        "model": "m", "response": "Hi", "done": true, "eval_count": 1, "total_duration": 900e6,
        "load_duration": 300e6, "prompt_eval_duration": 100e6, "eval_duration": 50e6,
    });
    let record = Rig::new().play(&[(900, format!("{last}\n"))]);
    let expected = json!({"load": 300.0, "prefill": 100.0, "upstream_queue": 450.0});
    assert_eq!(stages(&record), expected);
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn every_recording_with_timings_has_stages_and_no_other_has() {
    let keys = [
        "prompt_ms",
        "total_duration",
        "latencyMs",
        "invocationLatency",
    ];
    let mut timed = 0;
    for (entry, body) in recordings() {
        let record = Rig::new().play(&[(1, &body)]);
        let (file, text) = (
            entry["file"].as_str().unwrap(),
            String::from_utf8_lossy(&body),
        );
        // Those of `bedrock-invoke` are inside Base64.
        if !file.starts_with("bedrock-invoke") {
            let has_timings = keys.iter().any(|key| text.contains(key));
            let has_stages = record.stages.iter().any(|(_, took)| *took > Duration::ZERO);
            assert_eq!(has_stages, has_timings, "{file}");
            timed += u32::from(has_stages);
        }
    }
    assert!(timed >= 14, "{timed}");
}
