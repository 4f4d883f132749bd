//! Reasoning, readers, limits that grow, agents' pauses and conversations.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, class, counts, report, traffic};

/// 200 requests with the keys of `all`, of which every tenth has those of `some` too.
fn log(all: Value, some: Value) -> String {
    traffic(200, |index, record| {
        let record = record.as_object_mut().unwrap();
        record.extend(all.as_object().unwrap().clone());
        if index % 10 == 0 {
            record.extend(some.as_object().unwrap().clone());
        }
    })
}

/// The class as judged by the limits that its report suggests, and those limits.
fn as_suggested(log: &str, options: &str) -> (Value, String) {
    let suggestion = class(log, options)["suggestion"].take();
    let toml = suggestion["toml"].as_str().unwrap();
    let folder = Folder::with("log", log).and("slo.toml", toml);
    let class = folder.json("report log --config slo.toml")["classes"]["default"].take();
    assert_eq!(class["attainment"], suggestion["attainment"], "{toml}");
    assert_eq!(class["unjudged"], json!({}), "{toml}");
    (class, toml.to_owned())
}

#[test]
fn a_late_answer_is_put_down_to_reasoning() {
    let thinking = json!({"ttfa_ms": 900, "answer_chunks": 50});
    let slow = log(
        thinking.clone(),
        json!({"ttfa_ms": 40_000, "e2e_ms": 41_000, "tpot_ms": 20}),
    );
    let judged = class(&slow, "--slo ttft=1s,ttfa=5s");
    assert_eq!(judged["diagnosis"]["misses"], json!({"reasoning": 20}));
    assert_has(
        as_suggested(&slow, "--suggest-for 25%").1,
        "ttfa = \"5600ms\"",
    );

    let folder = Folder::with("old", log(thinking, json!({}))).and(
        "new",
        log(json!({"ttfa_ms": 1500, "answer_chunks": 50}), json!({})),
    );
    let gate = folder.json("gate new --baseline old --slo ttfa=5s");
    assert_has(&gate["reasons"], "ttfa p50 went from 900 ms to 1.50 s");
}

#[test]
fn a_readers_wait_is_judged_only_at_its_own_pace() {
    let read = json!({"reader_wait_ms": 100, "reading_pace_ms": 80, "answer_chunks": 101});
    let log = log(read, json!({"reader_wait_ms": 3000}));
    let slo = "--slo reader_wait=1s,reading_pace=80ms";
    assert_eq!(class(&log, slo)["failed"]["reader_wait"], 20);
    assert_has(as_suggested(&log, slo).1, "reading_pace = \"80ms\"");
    assert_has(
        &report(&log, "--slo reader_wait=1s")["warnings"],
        "same reading_pace",
    );
}

#[test]
fn a_log_of_the_first_release_is_unjudged_on_the_new_objectives() {
    let log = log(
        json!({"v": 1, "verdict": "good", "chunks": 101, "e2e_ms": 2400}),
        json!({}),
    );
    let folder = Folder::with("log", log);
    let slo = "--slo ttft=1s,ttfa=5s,reader_wait=1s";
    let class = &folder.json(&format!("report log {slo}"))["classes"]["default"];
    assert_eq!(class["unjudged"], json!({"ttfa": 200, "reader_wait": 200}));
    assert_eq!(class["attainment"], Value::Null);
    let text = folder.run(&format!("report log {slo}")).stdout;
    assert_has(&text, "200 unjudged");
    assert_has(&text, "no data for the ttfa limit");
    assert!(!text.contains("meets the target"));
    assert_eq!(folder.run(&format!("gate log {slo}")).status, 3);
}

#[test]
fn a_limit_that_grows_is_judged_shown_and_suggested_in_its_shape() {
    let slo = "--slo ttft.base=500ms,ttft.per_1k_input=100ms,ttft.max=10s";
    let long = |ttft: u64| log(json!({}), json!({"input_tokens": 45_000, "ttft_ms": ttft}));
    assert_eq!(
        [5000, 5001].map(|ttft| counts(&class(long(ttft), slo))[2]),
        [0, 20]
    );
    let limit = &class(long(5000), slo)["objectives"]["ttft"]["limit"];
    assert_eq!(limit, "500 ms + 100 ms/1k input (max 10 s)");
    let (class, toml) = as_suggested(&long(10_000), slo);
    assert_has(
        toml,
        r#"ttft = { base = "4900ms", per_1k_input = "400ms", max = "43s" }"#,
    );
    assert_eq!(class["attainment"], 1.0);

    for (ttft, verdicts) in [(500, [200, 0]), (501, [180, 0]), (10_001, [180, 20])] {
        let uncounted = log(json!({}), json!({"input_tokens": null, "ttft_ms": ttft}));
        let report = report(uncounted, slo);
        assert_eq!(counts(&report["classes"]["default"])[1..3], verdicts);
        let warnings = report["warnings"].to_string();
        assert_eq!(warnings.contains("needs token counts"), ttft == 501);
    }
    assert_has(
        Folder::new().error("report --slo ttft=1s,ttft.max=2s"),
        "twice",
    );
}

#[test]
fn the_tool_that_made_a_turn_late_is_named() {
    // The search takes longest in every turn, but only the browser is ever slower than usual.
    let turn = |browser: u64| json!({"e2e_ms": 12_400 + browser, "pauses": ["search", "browser"], "stages_ms": {"search": 10_000, "browser": browser}});
    let log = log(turn(500), turn(6000));
    let diagnosis = &class(&log, "--slo e2e=15s")["diagnosis"];
    assert_eq!(diagnosis["pauses"], json!({"browser": 20}));
    assert_has(&diagnosis["summary"], "20 × browser");
}

#[test]
fn a_slow_consumer_explains_a_miss_and_does_not_excuse_it() {
    let log = log(json!({}), json!({"tpot_ms": 90, "consumer_wait_ms": 7000}));
    let class = class(log, SLO);
    assert_eq!(class["diagnosis"]["misses"], json!({"slow_consumer": 20}));
    assert_eq!(class["miss"], 20);
}

#[test]
fn calls_that_generate_nothing_cannot_raise_attainment_or_lower_times() {
    let embedding = json!({"generates": false, "unclassed": true, "ttft_ms": null, "tpot_ms": null, "e2e_ms": 5});
    let report = report(log(json!({}), embedding), SLO);
    let class = &report["classes"]["default"];
    assert_eq!(counts(class), [180, 180, 0, 0]);
    assert_eq!(class["e2e_ms"]["count"], 180);
    assert_eq!(counts(&report["classes"]["embedding"]), [20, 20, 0, 0]);
}

#[test]
fn turns_are_split_and_warm_means_most_of_the_prompt() {
    let log = traffic(120, |index, record| {
        let turn = 1 + index % 12;
        record["attributes"] = json!({"turn": turn.to_string()});
        record["cached_tokens"] = if turn == 1 { 30 } else { 900 }.into();
    });
    let class = class(log, SLO);
    let slice =
        |key: &str, index: usize| json!([class[key][index]["name"], class[key][index]["requests"]]);
    assert_eq!(
        [slice("by_turn", 1), slice("by_turn", 10)],
        [json!(["2", 10]), json!([">10", 20])]
    );
    assert_eq!(
        [slice("by_warmth", 0), slice("by_warmth", 1)],
        [json!(["cold", 10]), json!(["warm", 110])]
    );
}
