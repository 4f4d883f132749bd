//! A verdict does not gain from what a run leaves unsaid.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, traffic};

const TIERS: &str = "[class.chat]\nttft = \"1s\"\n[class.chat.tier.smooth]\nmax_gap = \"200ms\"\n";

/// 1,000 requests, of which every `nth` gets these keys.
fn every(nth: u64, change: Value) -> String {
    traffic(1000, |index, record| {
        if index % nth == 0 {
            let keys = change.as_object().unwrap().clone();
            record.as_object_mut().unwrap().extend(keys);
        }
    })
}

fn tiered() -> Folder {
    Folder::with("slo.toml", TIERS)
        .and("smooth", every(1, json!({"max_gap_ms": 50})))
        .and("jerky", every(1, json!({"max_gap_ms": 5000})))
        .and("gapless", every(1, json!({})))
}

#[test]
fn compare_reads_every_tier() {
    let folder = tiered();
    let compare = |runs: &str| folder.json(&format!("compare {runs} --config slo.toml"));
    let runs = [
        "smooth smooth",
        "smooth jerky",
        "jerky smooth",
        "smooth gapless",
    ];
    assert_eq!(
        runs.map(|runs| compare(runs)["runs"][1]["verdict"].take()),
        ["same", "worse", "better", "inconclusive"]
    );
    assert_has(
        &compare("smooth jerky")["summary"],
        "-100.0 pt in tier smooth",
    );
}

#[test]
fn a_report_warns_of_a_tier_that_is_not_met() {
    let folder = tiered();
    let report = |log: &str| {
        folder
            .run(&format!("report {log} --config slo.toml"))
            .stdout
    };
    assert_has(report("jerky"), "Tier smooth: under the target");
    assert_has(
        report("gapless"),
        "Tier smooth: too few requests could be judged",
    );
    assert!(!report("smooth").contains("Tier smooth"));
}

#[test]
fn hiding_the_slow_requests_is_not_better() {
    let folder = Folder::with("slow", every(7, json!({"ttft_ms": 5000})));
    let verdict = |log: String| {
        std::fs::write(folder.path("log"), log).unwrap();
        folder.json(&format!("compare slow log {SLO}"))["runs"][1]["verdict"].take()
    };
    assert_eq!(verdict(every(7, json!({}))), "better");
    for hidden in [
        every(7, json!({"ttft_ms": null})),
        every(7, json!({"outcome": "invalid"})),
        every(7, json!({"outcome": "unreadable"})),
        every(1, json!({"output_tokens": 1, "tpot_ms": null})),
    ] {
        assert_eq!(verdict(hidden), "inconclusive");
    }
}

#[test]
fn a_handful_of_requests_is_not_better() {
    let verdict = |requests| {
        let folder = Folder::with("slow", every(1, json!({"ttft_ms": 5000})))
            .and("quick", traffic(requests, |_, _| {}));
        folder.json(&format!("compare slow quick {SLO}"))["runs"][1]["verdict"].take()
    };
    assert_eq!([verdict(12), verdict(1000)], ["inconclusive", "better"]);
}

#[test]
fn bad_lines_that_could_break_the_target_keep_a_run_from_passing() {
    let status = |bad_lines: usize, target: &str| {
        let log = every(1, json!({})) + &"{\"outcome\": \"exploded\"}\n".repeat(bad_lines);
        let gate = Folder::with("log", log).run(&format!("gate log {SLO},target={target}"));
        gate.status
    };
    assert_eq!(
        [status(9, "99%"), status(9, "99.9%"), status(1, "99.99%")],
        [0, 3, 0]
    );
}

#[test]
fn a_verdict_says_what_it_left_out() {
    let folder = Folder::with("refusing", every(10, json!({"outcome": "invalid"})))
        .and("failing", every(2, json!({"outcome": "failed"})))
        .and(
            "warming",
            every(4, json!({"attributes": {"phase": "warmup"}})),
        );
    for command in ["gate", "compare refusing"] {
        let warnings =
            |rest: &str| folder.json(&format!("{command} {rest} {SLO}"))["warnings"].take();
        assert_has(warnings("warming"), "The warm-up is left out: 250 requests");
        assert_has(warnings("refusing"), "100 of them refused as invalid");
        assert_has(
            warnings("failing --where outcome=completed"),
            "--where outcome=completed left out 500 requests",
        );
    }
}

#[test]
fn a_report_does_not_vouch_for_a_tiny_run_or_a_growing_queue() {
    let report = |log| {
        Folder::with("log", log)
            .run("report log --slo ttft=1m")
            .stdout
    };
    let tiny = report(traffic(3, |_, _| {}));
    assert_has(&tiny, "too few requests to show 99%");
    assert_has(&tiny, "These limits rest on too few requests");
    assert_has(report(traffic(20, |_, _| {})), "meets the target of 99%");
    let growing = traffic(1000, |index, record| {
        record["ttft_ms"] = (200 + index * 5).into()
    });
    assert_has(report(growing), "a longer run would break these limits");
}
