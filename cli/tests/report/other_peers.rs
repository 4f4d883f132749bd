//! The result files of GuideLLM, SGLang and llmperf.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, class, counts, lines, report};

const START: f64 = 1_767_605_400.0;

/// A request as GuideLLM has written it since 0.4.
fn guidellm_request(second: f64, ttft: Option<f64>, error: Option<&str>) -> Value {
    json!({
        "request_start_time": START + second, "request_end_time": START + second + 2.5,
        "request_latency": error.is_none().then_some(2.5),
        "prompt_tokens": 200, "output_tokens": 101,
        "time_to_first_token_ms": ttft,
        "time_per_output_token_ms": 45.0, "inter_token_latency_ms": ttft.map(|_| 20.0),
        "info": {"error": error, "timings": {"token_iterations": ttft.map_or(0, |_| 50)}},
    })
}

fn guidellm_benchmark() -> Value {
    json!({
        "metrics": {"request_totals": {"successful": 1, "errored": 2, "incomplete": 1, "total": 4}},
        "requests": {
            "successful": [guidellm_request(0.0, Some(9000.0), None), guidellm_request(10.0, Some(200.0), None)],
            "errored": [
                guidellm_request(11.0, None, Some("HTTPStatusError(\"Client error '429 Too Many Requests' for url\")")),
                guidellm_request(12.0, Some(300.0), Some("ReadTimeout('')")),
            ],
            "incomplete": [guidellm_request(17.5, Some(100.0), Some("Request was cancelled"))],
            "total": null,
        },
        "start_time": START + 10.0, "end_time": START + 20.0,
    })
}

#[test]
fn guidellm_requests_of_every_status() {
    let file = json!({"metadata": {"version": 2}, "benchmarks": [guidellm_benchmark()]});
    for text in [file.to_string(), format!("{file:#}")] {
        let report = report(text, SLO);
        let class = &report["classes"]["default"];
        assert_eq!(
            class["outcomes"],
            json!({"completed": 1, "rejected": 1, "timed_out": 1, "cancelled": 1})
        );
        let medians = ["ttft_ms", "tpot_ms", "ttlt_ms", "e2e_ms"].map(|time| &class[time]["p50"]);
        assert_eq!(medians, [200.0, 20.0, 2200.0, 2500.0]);
        assert_eq!(
            [&report["warm_up_requests"], &report["duration_s"]],
            [1.0, 10.0]
        );
        assert_eq!(report["input"]["incomplete_because"], json!([]));
        assert_has(&report["warnings"], "miss_if_late");
    }
}

#[test]
fn an_older_guidellm_report_has_other_keys() {
    let request = |ttft: f64, error: Option<&str>| {
        json!({"start_time": START, "end_time": START + 1.0, "output_tokens": 1, "error": error,
               "time_to_first_token_ms": ttft, "inter_token_latency_ms": 0.0})
    };
    let requests = json!({"successful": [request(200.0, None)], "errored": [request(-1e12, Some("Server error '503 Service Unavailable'"))]});
    let class = class(
        json!({"benchmarks": [{"requests": requests}]}).to_string(),
        SLO,
    );
    assert_eq!(
        (counts(&class), &class["outcomes"]["rejected"]),
        ([2, 1, 1, 0], &json!(1))
    );
}

#[test]
fn a_sample_of_a_guidellm_benchmark_is_not_taken_for_all_of_it() {
    let mut sampled = guidellm_benchmark();
    sampled["metrics"]["request_totals"]["errored"] = 998.into();
    let report = report(
        json!({"benchmarks": [guidellm_benchmark(), sampled]}).to_string(),
        SLO,
    );
    assert_has(
        &report["input"]["incomplete_because"],
        "benchmark 2 lists a sample of 5 of its 1,000 requests",
    );
    assert_has(&report["warnings"], "2 benchmarks are judged as one");
}

fn sglang_summary() -> Value {
    json!({"backend": "sglang-oai-chat", "server_info": null, "duration": 4.0, "completed": 3,
           "total_output_tokens": 106, "total_output_tokens_retokenized": 6})
}

/// Good; stalled; empty, with the length that was asked for; shed; broken midway.
fn sglang_result() -> Value {
    let mut result = sglang_summary();
    result["ttfts"] = json!([0.1, 0.2, 0.0, 0.0, 0.3]);
    result["itls"] = json!([[0.02, 0.02], [0.01, 0.5], [], [], [0.01]]);
    result["output_lens"] = json!([3, 3, 100, 0, 0]);
    result["errors"] = json!([
        "",
        "",
        "",
        "Service Unavailable: {}",
        "Traceback:\nClientPayloadError\n"
    ]);
    result
}

#[test]
fn sglang_requests_of_every_kind() {
    let report = report(sglang_result().to_string(), SLO);
    let class = &report["classes"]["default"];
    assert_eq!(report["input"]["files"][0]["format"], "sglang");
    assert_eq!(
        class["outcomes"],
        json!({"completed": 3, "rejected": 1, "failed": 1})
    );
    assert_eq!(
        (counts(class), &class["failed"]["ttft"]),
        ([5, 1, 4, 0], &json!(1))
    );
    assert_eq!(
        [&class["goodput_rps"], &class["max_gap_ms"]["max"]],
        [0.25, 500.0]
    );
    assert_has(&report["warnings"], "TPOT is too low");
}

#[test]
fn a_run_that_is_left_out_or_does_not_add_up_is_a_gap() {
    let appended = report(lines([sglang_result(), sglang_summary()]), SLO);
    assert_has(
        &appended["input"]["incomplete_because"],
        "the whole run on line 2",
    );
    let hidden = report(
        json!({"completed": 1, "ttfts": [0.1, 0.1]}).to_string(),
        SLO,
    );
    assert_has(
        &hidden["input"]["incomplete_because"],
        "says that 1 requests completed",
    );
}

#[test]
fn current_vllm_saves_error_events_queue_times_and_embeddings() {
    let result = json!({
        "completed": 1, "ttfts": [0.5, 0.1], "itls": [[0.1, 0.1, 0.1, 0.1], [0.01]], "output_lens": [1, 0],
        "errors": ["", r#"{"message": "engine", "code": 400}"#], "server_queue_times": [0.4, null],
    });
    let chat = class(result.to_string(), SLO);
    assert_eq!(
        (counts(&chat), &chat["tpot_ms"]["max"]),
        ([2, 0, 2, 0], &json!(100.0))
    );
    assert_has(&chat["stages"], "queue");
    let embeddings = json!({"completed": 2, "input_lens": [5, 5, 5], "latencies": [0.1, 3.0, 0.0], "errors": ["", "", "Bad Gateway"]});
    let folder =
        Folder::with("log", embeddings.to_string()).and("slo.toml", "class.embedding.e2e = '2s'");
    let report = folder.json("report log --config slo.toml");
    assert_eq!(counts(&report["classes"]["embedding"]), [3, 1, 2, 0]);
}

#[test]
fn llmperf_requests_of_every_kind() {
    let request = |code: Value, message: &str, ttft: f64, e2e: f64| {
        json!({"error_code": code, "error_msg": message, "inter_token_latency_s": 0.05, "ttft_s": ttft,
               "end_to_end_latency_s": e2e, "number_output_tokens": 11, "number_input_tokens": 500})
    };
    let requests = [
        request(Value::Null, "", 0.4, 0.6),
        request(Value::Null, "", 0.0, 0.1),
        request(json!(429), "slow down", 0.0, 0.0),
        request(json!(-1), "", 0.4, 0.0),
        request(json!("server_error"), "oops", 0.4, 0.0),
        // llmperf itself counts this one as a success.
        request(Value::Null, "oops", 0.4, 0.0),
    ];
    for text in [format!("{:#}", json!(requests)), lines(requests)] {
        let class = class(text, SLO);
        assert_eq!(
            class["outcomes"],
            json!({"completed": 2, "rejected": 1, "failed": 3})
        );
        assert_eq!(
            (counts(&class), &class["tpot_ms"]["max"]),
            ([6, 1, 5, 0], &json!(20.0))
        );
    }
}

#[test]
fn guidellm_instants_may_be_in_milliseconds() {
    let start = 1_767_605_400_000_u64;
    let request = json!({"request_start_time": start, "request_end_time": start + 3750, "time_to_first_token_ms": 400});
    let report = json!({"benchmarks": [{"requests": {"successful": [request]}}]});
    assert_eq!(class(report.to_string(), SLO)["e2e_ms"]["max"], 3750.0);
}

#[test]
fn a_count_may_be_written_with_a_point() {
    let llmperf = json!({"ttft_s": 0.4, "end_to_end_latency_s": 0.6, "number_output_tokens": 11.0});
    let vllm =
        json!({"completed": 1.0, "ttfts": [0.4], "itls": [[0.1, 0.1]], "output_lens": [11.0]});
    let guidellm = json!({"benchmarks": [{"requests": {"successful": [
        {"request_latency": 0.6, "time_to_first_token_ms": 400, "inter_token_latency_ms": 20, "output_tokens": 11.0},
    ]}}]});
    for text in [llmperf, vllm, guidellm].map(|it| it.to_string()) {
        assert_eq!(class(&text, SLO)["tpot_ms"]["max"], 20.0, "{text}");
        let folder = Folder::with("log", text.replace("11.0", "11.5"));
        assert_has(folder.error("report log"), "11.5 is not a count");
    }
}

#[test]
fn a_summary_says_where_the_requests_are() {
    let llmperf = json!({"version": "2023-08-31", "results_ttft_s_mean": 0.4});
    for (content, advice) in [
        (sglang_summary().to_string(), "--output-details"),
        (format!("{llmperf:#}"), "_individual_responses.json"),
    ] {
        assert_has(Folder::with("log", content).error("report log"), advice);
    }
}
