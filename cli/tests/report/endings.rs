//! However a file says that a request failed, the request is not good.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, TTFT_SLO, assert_has, class, counts, report};

/// The outcome of a quick request with one more value, which a table and JSON must agree on.
#[track_caller]
fn outcome_with(name: &str, value: &Value) -> String {
    let cell = value
        .as_str()
        .map_or(value.to_string(), str::to_owned)
        .replace('"', "\"\"");
    let folder = Folder::with("csv", format!("ttft_ms,{name}\n100,\"{cell}\"\n"))
        .and("json", json!({"ttft_ms": 100, name: value}).to_string());
    let outcomes = folder.json("report csv json")["classes"]["default"]["outcomes"].take();
    let both = outcomes
        .as_object()
        .unwrap()
        .iter()
        .find(|(_, count)| **count == 2);
    both.unwrap_or_else(|| panic!("{name} = {value}: {outcomes}"))
        .0
        .clone()
}

#[test]
fn every_sign_of_a_failure_counts() {
    for (name, value, outcome) in [
        ("status", json!(0), "failed"),
        ("status", json!(-1), "failed"),
        ("status", json!(70_000), "failed"),
        ("status", json!(302), "failed"),
        ("status", json!(499), "cancelled"),
        ("status", json!("Timeout"), "timed_out"),
        ("status_code", json!(503), "rejected"),
        ("HTTP Status", json!("504 Gateway Timeout"), "timed_out"),
        ("responseCode", json!(500), "failed"),
        ("http.response.status_code", json!(429), "rejected"),
        ("result", json!("error"), "failed"),
        ("success", json!(false), "failed"),
        ("failed", json!(true), "failed"),
        ("is_error", json!(1), "failed"),
        ("timed_out", json!("yes"), "timed_out"),
        ("was_cancelled", json!(true), "cancelled"),
        ("error", json!("connection reset"), "failed"),
        ("error", json!({"message": "busy", "code": 429}), "rejected"),
        (
            "error",
            json!({"message": "bad token", "code": 400}),
            "failed",
        ),
        ("error_code", json!(-1), "failed"),
        ("streamError", json!("EOF"), "failed"),
        ("exception", json!("ReadTimeout()"), "timed_out"),
        ("finish", json!("abort"), "failed"),
        ("finish_reason", json!("timed_out"), "timed_out"),
    ] {
        assert_eq!(outcome_with(name, &value), outcome, "{name} = {value}");
    }
}

#[test]
fn what_is_no_sign_of_a_failure_does_not_count() {
    for (name, value) in [
        ("status", json!("OK")),
        ("status_code", json!(200.0)),
        ("success", json!(true)),
        ("failed", json!(["ttft"])),
        ("timeout", json!(1)),
        ("error", json!("")),
        ("error", json!({"code": null, "message": ""})),
        ("error_code", json!(0)),
        ("std_error", json!(0.3)),
        ("result", json!("No")),
        ("response", json!("{\"error\": \"written by the model\"}")),
        ("finish_reason", json!("end_turn")),
        ("labels", json!(["a", "b"])),
    ] {
        assert_eq!(outcome_with(name, &value), "completed", "{name} = {value}");
    }
}

#[test]
fn a_word_that_nobody_has_listed_is_a_bad_line() {
    let report = report("ttft_ms,status\n5,200\n5,pending\n", TTFT_SLO);
    assert_eq!(counts(&report["classes"]["default"]), [1, 1, 0, 0]);
    assert_has(&report["input"]["problems"], "pending");
}

#[test]
fn a_line_that_only_says_ok_is_no_request_and_unread_keys_are_named() {
    let report = report(
        "{\"ttft_ms\":5,\"went_wrong\":true}\n{\"status\":\"ok\"}",
        SLO,
    );
    assert_eq!(report["input"]["problems"][0]["line"], 2);
    assert_has(&report["warnings"], "these keys are not read: went_wrong.");
}

#[test]
fn a_failure_may_be_nested_or_have_no_status_at_all() {
    for content in [
        r#"{"e2e_ms":5,"response":{"status_code":502}}"#,
        r#"{"e2e_ms":5,"status":null}"#,
        "e2e_ms,status\n5,\n",
        "ttft_ms,e2e_ms,error\n-1,5,refused\n",
    ] {
        assert_eq!(
            class(content, SLO)["outcomes"],
            json!({"failed": 1}),
            "{content}"
        );
    }
}

#[test]
fn a_row_that_contradicts_itself_has_failed() {
    let report = report(
        "outcome,status,ttft_ms\ncompleted,503,5\ncompleted,0,5\n",
        SLO,
    );
    assert_eq!(
        report["classes"]["default"]["outcomes"],
        json!({"completed": 1, "rejected": 1})
    );
    assert_has(
        &report["warnings"],
        "says that the request failed, and that counts (line 2)",
    );
}

#[test]
fn a_zero_is_no_measurement() {
    let header = "outcome,ttft_ms,tpot_ms,e2e_ms,output_tokens\n";
    let read = |row: &str| class(format!("{header}{row}\n"), SLO);
    assert_eq!(read("completed,0,0,15,0")["failed"]["ttft"], 1);
    let unmeasured = read("completed,0,0,2000,100")["unjudged"].take();
    assert_eq!([&unmeasured["ttft"], &unmeasured["tpot"]], [1, 1]);
    assert_eq!(read("completed,100,0,9100,91")["failed"]["tpot"], 1);
    // The tool had no usage, which is not the same as an answer that is too short to have a pace.
    assert_eq!(read("completed,100,,9100,0")["unjudged"]["tpot"], 1);
    assert_eq!(
        read("rejected,0,0,12,0\ncompleted,100,20,300,11")["ttft_ms"]["count"],
        1
    );
}

#[test]
fn a_service_s_own_words_apply_to_files() {
    let config = "[class.chat]\nttft = '1s'\nmiss_on = ['length']\n\
                  [statuses]\n404 = 'failed'\n203 = 'rejected'\n\
                  [finish_words]\npreempted = 'cut_off'\nbudget = 'length'\n";
    let table =
        "ttft_ms,status,finish_reason\n,404,\n5,203,\n5,200,PREEMPTED\n5,200,budget\n5,200,stop\n";
    let log = r#"{"outcome":"invalid","status":404,"verdict":"excluded"}
{"outcome":"completed","status":203,"ttft_ms":5,"verdict":"good"}
{"outcome":"completed","finish":"other","finish_word":"preempted","ttft_ms":5,"verdict":"good"}
{"outcome":"completed","finish":"other","finish_word":"budget","ttft_ms":5,"verdict":"good"}
{"outcome":"completed","finish":"stop","finish_word":"stop","ttft_ms":5,"verdict":"good"}"#;
    let outcomes = json!({"completed": 2, "failed": 1, "rejected": 1, "cut_off": 1});
    for content in [table, log] {
        let report = Folder::with("log", content)
            .and("slo.toml", config)
            .json("report log --config slo.toml");
        let class = &report["classes"]["chat"];
        assert_eq!(
            (counts(class), &class["outcomes"]),
            ([5, 1, 4, 0], &outcomes),
            "{content}"
        );
    }
    let result = json!({"ttfts": [0.0], "errors": ["Not Found"]}).to_string();
    let report = Folder::with("log", result)
        .and("slo.toml", config)
        .json("report log --config slo.toml");
    assert_eq!(report["classes"]["chat"]["outcomes"], json!({"failed": 1}));
}

#[test]
fn a_count_that_the_chunks_disprove_does_not_excuse_a_slow_answer() {
    let failures = |chunks: u64| {
        let record = json!({"ttft_ms": 100, "e2e_ms": 9100, "output_tokens": 1, "chunks": chunks});
        class(record.to_string(), SLO)["failed"]["tpot"].as_u64()
    };
    assert_eq!(failures(3).unwrap_or(0), 0);
    assert_eq!([failures(4), failures(91)], [Some(1); 2]);
}
