//! The result files of vLLM and AIPerf.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, assert_near, class, counts, lines, report};

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn real_files_give_the_tools_own_figures() {
    let corpus = PathBuf::from(std::env::var_os("GOODPUT_CORPUS").expect("GOODPUT_CORPUS is set"));
    let read = |name| std::fs::read(corpus.join("peer-files").join(name)).unwrap();
    // The tools interpolate, so these percentiles are the nearest ranks among their own times.
    for (name, limits, expected, p50, p99) in [
        (
            "vllm-llama-server/result.json",
            "ttft=2s,tpot=100ms",
            [24, 15, 7, 2],
            660.23,
            2916.55,
        ),
        (
            "aiperf-llama-server/profile_export.jsonl",
            "ttft=1200ms,tpot=60ms",
            [20, 9, 11, 0],
            715.61,
            4249.83,
        ),
        (
            "aiperf-qwen3-concurrency8/profile_export.jsonl",
            "ttft=75ms,tpot=19ms",
            [64, 49, 15, 0],
            71.13,
            92.53,
        ),
    ] {
        let class = class(read(name), &format!("--slo {limits}"));
        assert_eq!(counts(&class), expected, "{name}");
        assert_near(&class["ttft_ms"]["p99"], p99, 0.005);
        assert_near(&class["ttft_ms"]["p50"], p50, 0.005);
    }

    let file = read("vllm-llama-server/result.json");
    let (theirs, ours) = (
        serde_json::from_slice::<Value>(&file).unwrap(),
        class(&file, SLO),
    );
    for (their_time, our_time) in [("ttft", "ttft_ms"), ("tpot", "tpot_ms"), ("e2el", "e2e_ms")] {
        for (their_name, our_name) in [("mean", "mean"), ("std", "jitter")] {
            let expected = theirs[format!("{their_name}_{their_time}_ms")]
                .as_f64()
                .unwrap();
            assert_near(&ours[our_time][our_name], expected, 0.001);
        }
    }
}

/// Good; slow; one token; a 400; a 429; broken midway; timed out; failed with no reason.
fn old_vllm_result() -> Value {
    json!({
        "backend": "vllm", "model_id": "m", "num_prompts": 8, "request_rate": "inf",
        "duration": 10.0, "completed": 3,
        "ttfts": [0.1, 0.2, 0.3, 0.0, 0.0, 0.9, 0.0, 0.0],
        "itls": [[0.03, 0.05], [0.1], [], [], [], [0.01], [], []],
        "input_lens": [5, 5, 5, 5, 5, 5, 5, 5],
        "output_lens": [5, 2, 1, 0, 0, 0, 0, 0],
        "generated_texts": ["NaN", "", "", "", "", "", "", ""],
        "errors": ["", "", "", "Bad Request", "Too Many Requests",
                   "Traceback:\n  with timeout:\nClientPayloadError\n", "Traceback:\nTimeoutError\n", ""],
    })
}

#[test]
fn an_old_vllm_result_has_no_start_times_or_latencies() {
    let result = old_vllm_result();
    let with_nan = result.to_string().replacen('{', "{\"a\":NaN,", 1);
    let in_array = format!("{:#}", json!([result]));
    for text in [
        result.to_string(),
        format!("{result:#}"),
        with_nan,
        in_array,
    ] {
        let class = class(text, SLO);
        assert_eq!(counts(&class), [8, 2, 5, 1]);
        assert_eq!(
            class["outcomes"],
            json!({"completed": 3, "failed": 2, "timed_out": 1, "rejected": 1, "invalid": 1})
        );
        assert_eq!(
            [
                &class["goodput_rps"],
                &class["ttft_ms"]["max"],
                &class["max_gap_ms"]["max"]
            ],
            [0.2, 300.0, 100.0]
        );
        // Five tokens came in three chunks.
        assert_eq!(class["tpot_ms"]["p50"], 20.0);
    }
}

#[test]
fn requests_with_one_number_in_two_runs_are_not_tries_of_one_request() {
    let run = old_vllm_result();
    for file in [format!("{run}\n{run}\n"), json!([run, run]).to_string()] {
        assert_eq!(counts(&class(file, SLO)), [16, 4, 10, 2]);
    }
}

#[test]
fn an_empty_reply_that_vllm_counted_as_completed_misses_ttft() {
    let mut result = old_vllm_result();
    result["completed"] = 4.into();
    let class = class(result.to_string(), SLO);
    assert_eq!(
        (
            counts(&class),
            &class["outcomes"]["completed"],
            &class["failed"]["ttft"]
        ),
        ([8, 2, 5, 1], &json!(4), &json!(1))
    );
}

#[test]
fn appended_vllm_runs_lie_end_to_end_and_a_broken_one_loses_only_itself() {
    let run = |clock: f64| {
        json!({"ttfts": [0.1, 0.1], "itls": [[0.9], [0.9]], "output_lens": [31, 31], "errors": ["", ""],
               "start_times": [clock, clock + 4.0], "latencies": [1.0, 1.0], "queue_times": [0.0, 2.0]})
    };
    let report = report(
        format!("{}\n{{\"ttfts\":[0.\n{}\n", run(5e7), run(9e7)),
        SLO,
    );
    assert_eq!(
        (counts(&report["classes"]["default"]), &report["duration_s"]),
        ([4, 4, 0, 0], &json!(10.0))
    );
    assert_eq!(report["input"]["problems"][0]["line"], 2);
    assert_has(&report["warnings"], "waited up to 2.00 s in the client");
}

#[test]
fn a_vllm_result_that_cannot_be_judged_says_why() {
    let mut uneven = old_vllm_result();
    uneven["errors"] = json!([""]);
    let folder = Folder::with("summary", r#"{"num_prompts":8,"completed":8}"#)
        .and("uneven", uneven.to_string())
        .and("huge", old_vllm_result().to_string());
    let huge = std::fs::File::options()
        .write(true)
        .open(folder.path("huge"))
        .unwrap();
    huge.set_len((1 << 30) + 1).unwrap();
    assert_has(folder.error("report summary"), "--save-detailed");
    assert_has(
        folder.error("report uneven"),
        "errors has 1 entries, and ttfts 8",
    );
    assert_has(folder.error("report huge"), "1 GiB");
}

#[test]
fn aiperf_lines_of_every_kind() {
    const START: u64 = 1_767_605_400_000_000_123;
    let line = |second: u64, phase: &str, metrics: &Value, error: Value| {
        let start = START + second * 1_000_000_000;
        let metadata = json!({"request_start_ns": start, "request_end_ns": start + 500_000_000, "benchmark_phase": phase});
        json!({"metadata": metadata, "metrics": metrics, "error": error})
    };
    let value = |value: Value, unit: &str| json!({"value": value, "unit": unit});
    let streamed = json!({
        "time_to_first_token": value(json!(0.1), "sec"),
        "request_latency": value(json!(500), "ms"),
        "inter_token_latency": value(json!(25.0), "ms"),
        "inter_chunk_latency": value(json!([100.0, 300.0]), "ms"),
        "output_sequence_length": value(json!(20), "tokens"),
    });
    let one_token = json!({
        "time_to_first_token": value(json!(500), "ms"),
        "request_latency": value(json!(500), "ms"),
        "output_sequence_length": value(json!(1), "tokens"),
    });
    let failure = |second, error| line(second, "profiling", &json!({}), error);
    let log = lines([
        line(0, "warmup", &streamed, Value::Null),
        line(12, "profiling", &streamed, Value::Null),
        line(10, "profiling", &one_token, Value::Null),
        failure(
            11,
            json!({"code": 499, "type": "RequestCancellationError", "message": "x"}),
        ),
        failure(11, json!({"code": 502, "message": "x"})),
        failure(11, json!({"code": 400, "message": "x"})),
        failure(11, json!({"type": "TimeoutError", "message": ""})),
    ]);
    let report = report(log, SLO);
    let class = &report["classes"]["default"];
    assert_eq!(
        (
            counts(class),
            &report["warm_up_requests"],
            &report["duration_s"]
        ),
        ([6, 2, 3, 1], &json!(1), &json!(2.5))
    );
    assert_eq!(
        class["outcomes"],
        json!({"completed": 2, "cancelled": 1, "failed": 1, "invalid": 1, "timed_out": 1})
    );
    assert_eq!(
        [
            &class["ttft_ms"]["p50"],
            &class["tpot_ms"]["p50"],
            &class["max_gap_ms"]["p50"]
        ],
        [100.0, 25.0, 300.0]
    );
    assert_eq!(class["e2e_ms"]["count"], 2);
}
