//! The limits and the class that nobody wrote down.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, class, counts, lines, report, traffic};

fn streams() -> String {
    traffic(100, |_, _| {})
}

fn copies(count: usize, record: Value) -> String {
    lines(vec![record; count])
}

/// Under `SLO` it may take 5 s.
fn unstreamed(e2e_ms: u64) -> Value {
    json!({"outcome": "completed", "streamed": false, "e2e_ms": e2e_ms, "output_tokens": 101})
}

fn embeddings(count: usize, outcome: &str) -> String {
    copies(
        count,
        json!({"outcome": outcome, "generates": false, "e2e_ms": 5000}),
    )
}

fn objectives(class: &Value) -> Vec<&String> {
    class["objectives"].as_object().unwrap().keys().collect()
}

#[test]
fn a_call_with_no_stream_is_judged_on_the_time_of_a_stream() {
    let class = class(streams() + &lines([5000, 5001].map(unstreamed)), SLO);
    assert_eq!(counts(&class), [102, 101, 1, 0]);
    let e2e = &class["objectives"]["e2e"];
    assert_eq!(
        json!([e2e["attainment"], e2e["implied"]]),
        json!([0.5, true])
    );
    assert_eq!(class["objectives"]["ttft"]["implied"], false);
}

#[test]
fn calls_with_no_stream_alone_can_meet_the_target() {
    let folder = Folder::with("log", copies(100, unstreamed(5000)));
    let text = folder.run(&format!("report log {SLO}")).stdout;
    assert_has(&text, "meets the target");
    assert_has(&text, "a stream's time (implied)");
    let class = &folder.json(&format!("report log {SLO}"))["classes"]["default"];
    assert_eq!(class["objectives"]["ttft"]["attainment"], Value::Null);
}

#[test]
fn an_implied_limit_is_shown_only_where_it_judged_something() {
    assert_eq!(objectives(&class(streams(), SLO)).len(), 3);
    let hang = json!({"outcome": "completed", "ttft_ms": 5, "tpot_ms": 5, "max_gap_ms": 30_001});
    let class = class(streams() + &copies(1, hang), SLO);
    assert_eq!(objectives(&class).len(), 4);
    assert_eq!(class["objectives"]["max_gap"]["limit"], "30 s (implied)");
    assert_eq!(class["failed"]["max_gap"], 1);
}

#[test]
fn a_suggestion_states_no_implied_limit_and_keeps_one_turned_off() {
    let log = traffic(100, |_, record| record["max_gap_ms"] = 50.into());
    let log = log + &copies(10, unstreamed(2000));
    let toml = |slo| class(&log, slo)["suggestion"]["toml"].take();
    let limits = "[class.default]\nttft = \"2500ms\"\n";
    assert_eq!(toml("--slo ttft=1s"), format!("{limits}target = \"99%\"\n"));
    assert_eq!(
        toml("--slo ttft=1s,max_gap=none"),
        format!("{limits}max_gap = \"none\"\ntarget = \"99%\"\n")
    );
}

#[test]
fn a_further_tier_is_judged_alike_in_a_report_and_a_comparison() {
    let long_chunks = |tpot_ms: u64| {
        json!({
            "outcome": "completed", "ttft_ms": 5, "tpot_ms": tpot_ms, "chunks": 11,
            "output_tokens": 11, "tokens_reported": false, "text_bytes": 200,
        })
    };
    let uncounted =
        json!({"outcome": "completed", "streamed": false, "e2e_ms": 6000, "target_tokens": 101});
    let log = streams() + &lines([long_chunks(400), long_chunks(401), uncounted]);
    let config = "[class.chat]\ne2e = '1m'\n[class.chat.tier.quick]\nttft = '1s'\ntpot = '40ms'";
    let folder = Folder::with("log", log).and("slo.toml", config);
    let reported = folder.json("report log --config slo.toml");
    let tier = &reported["classes"]["chat"]["tiers"]["quick"];
    assert_eq!(
        [&tier["good"], &tier["miss"], &tier["unjudged"]],
        [100, 2, 1]
    );
    let compared = folder.json("compare log log --config slo.toml");
    assert_eq!(
        compared["classes"]["chat"][0]["tiers"]["quick"]["attainment"],
        tier["attainment"]
    );
}

#[test]
fn the_class_of_embeddings_appears_only_with_requests() {
    assert_eq!(report(streams(), SLO)["classes"].get("embedding"), None);
    let named = json!({"outcome": "failed", "generates": false, "class": "search"});
    let old =
        json!({"outcome": "completed", "generates": false, "class": "default", "unclassed": true});
    let classes = report(streams() + &lines([named, old]), SLO)["classes"].take();
    assert_eq!(counts(&classes["default"]), [100, 100, 0, 0]);
    assert_eq!(counts(&classes["embedding"]), [2, 1, 1, 0]);
}

#[test]
fn a_few_embeddings_can_fail_a_gate_but_raise_no_doubt() {
    let folder = Folder::with("none", streams())
        .and("good", streams() + &embeddings(2, "completed"))
        .and("bad", streams() + &embeddings(1, "failed"));
    for (runs, status) in [
        ("good", 0),
        ("good --baseline none", 0),
        ("good --baseline good", 0),
        ("none --baseline good", 0),
        ("bad", 1),
        ("bad --baseline none", 1),
    ] {
        let gate = folder.run(&format!("gate {runs} {SLO}"));
        assert_eq!(gate.status, status, "{runs}: {}", gate.stdout);
    }
    for runs in ["good good", "good none", "none good"] {
        let comparison = folder.json(&format!("compare {runs} {SLO}"));
        assert_eq!(comparison["runs"][1]["verdict"], "same", "{runs}");
    }
}

#[test]
fn embeddings_do_not_pass_an_e2e_limit_that_never_judged_them() {
    let folder = Folder::with("log", embeddings(30, "completed"));
    assert_eq!(folder.json(&format!("gate log {SLO}"))["result"], "pass");
    let gate = folder.json("gate log --slo e2e=1s");
    assert_eq!(gate["result"], "inconclusive");
    assert_has(&gate["reasons"], "[class.embedding]");
}

#[test]
fn quick_embeddings_do_not_hide_a_growing_queue() {
    let log = traffic(3000, |index, record| match index % 3 {
        0 => record["ttft_ms"] = (200 + index * 5).into(),
        _ => record["generates"] = false.into(),
    });
    assert_eq!(report(log, SLO)["queue"], "growing");
}
