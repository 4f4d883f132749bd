//! A verdict does not gain from what a run leaves unsaid.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, assert_near, counts, traffic};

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
    assert_has(report("jerky"), "0%, under the target");
    assert_has(
        report("gapless"),
        "Tier smooth: if the unknown requests were misses, attainment would be 0%, under 99%",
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
        [0, 3, 3]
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
            .run("report log --slo ttft=1m --full")
            .stdout
    };
    let tiny = report(traffic(3, |_, _| {}));
    assert_has(&tiny, "100 are needed to show 99%");
    assert_has(&tiny, "No limits are suggested");
    assert_has(report(traffic(100, |_, _| {})), "meets the target of 99%");
    let growing = traffic(1000, |index, record| {
        record["ttft_ms"] = (200 + index * 5).into()
    });
    assert_has(report(growing), "because its queue was growing");
}

#[test]
fn a_gate_does_not_pass_a_run_that_hides_more_than_its_baseline() {
    for change in [
        json!({"outcome": "invalid"}),
        json!({"outcome": "unreadable"}),
        json!({"ttft_ms": null}),
    ] {
        let folder = Folder::with("whole", every(1, json!({}))).and("hiding", every(6, change));
        let lenient = format!("{SLO},target=50% --max-unjudged 50%");
        let gate = |runs: &str| folder.json(&format!("gate {runs} {lenient}"));
        let runs = [
            "hiding",
            "hiding --baseline hiding",
            "whole --baseline hiding",
            "hiding --baseline whole",
        ];
        assert_eq!(
            runs.map(|runs| gate(runs)["result"].take()),
            ["pass", "pass", "inconclusive", "inconclusive"]
        );
        assert_eq!(
            gate(runs[3])["reasons"][0],
            "Class default: the run is unlike its baseline, with 16.7% against 0% that could not be judged."
        );
    }
}

/// Requests with short gaps, of which every `nth` has this `max_gap_ms` instead.
fn gaps(nth: u64, gap: Value) -> String {
    traffic(1000, |index, record| {
        record["max_gap_ms"] = if index % nth == 0 {
            gap.clone()
        } else {
            199.into()
        };
    })
}

fn loosely_tiered() -> Folder {
    Folder::with("slo.toml", format!("{TIERS}target = 0.5\n"))
        .and("smooth", gaps(1, 199.into()))
        .and("over", gaps(7, 201.into()))
        .and("hiding", gaps(7, Value::Null))
        .and("gapless", gaps(1, Value::Null))
}

#[test]
fn a_gate_holds_every_tier_to_the_baseline() {
    let folder = loosely_tiered().and("quicker", gaps(1, 150.into()));
    let args =
        |run: &str, baseline: &str| format!("gate {run} --baseline {baseline} --config slo.toml");
    assert_eq!(folder.json(&args("smooth", "over"))["result"], "pass");
    for (run, baseline, result, reason) in [
        (
            "over",
            "smooth",
            "fail",
            "in tier smooth, attainment went from 100% to 85.7%",
        ),
        ("smooth", "quicker", "fail", "max_gap p50 went from"),
        (
            "hiding",
            "over",
            "inconclusive",
            "14.3% against 0% that could not be judged",
        ),
        (
            "smooth",
            "gapless",
            "inconclusive",
            "in tier smooth, the baseline is no evidence",
        ),
    ] {
        let gate = folder.json(&args(run, baseline));
        assert_eq!(gate["result"], result, "{run} against {baseline}");
        assert_has(&gate["reasons"], reason);
    }
    let tiers = folder.json(&args("over", "smooth"))["classes"]["chat"]["tiers"].take();
    assert_eq!(tiers[0]["against_baseline"], Value::Null);
    assert_eq!(tiers[1]["against_baseline"]["result"], "fail");
    assert_has(
        folder.run(&args("over", "smooth")).stdout,
        "attainment in tier smooth",
    );
}

#[test]
fn hiding_the_misses_of_a_further_tier_is_not_better() {
    let folder = loosely_tiered();
    let verdict = |run| {
        folder.json(&format!("compare over {run} --config slo.toml"))["runs"][1]["verdict"].take()
    };
    assert_eq!(
        ["smooth", "hiding"].map(verdict),
        ["better", "inconclusive"]
    );
}

#[test]
fn no_figure_of_a_run_that_is_no_evidence_reads_as_better() {
    let folder = Folder::with("slow", every(1, json!({"ttft_ms": 5000})))
        .and("refusing", every(2, json!({"outcome": "invalid"})));
    for runs in ["slow refusing", "refusing slow"] {
        let comparison = folder.json(&format!("compare {runs} {SLO} --by outcome"));
        let entry = comparison["classes"]["default"][1].to_string();
        let readings = entry.matches(r#""reading":"#).count();
        assert!(readings > 0);
        assert_eq!(
            entry.matches(r#""reading":"inconclusive""#).count(),
            readings
        );
    }
}

#[test]
fn a_gate_names_the_classes_that_it_did_not_check() {
    let config = "default_class = 'chat'\n[class.chat]\nttft = '1s'\n[class.batch]\ne2e = '1m'\n";
    let folder = Folder::with("log", every(1, json!({}))).and("slo.toml", config);
    assert_eq!(
        folder.json("gate log --config slo.toml")["warnings"],
        json!(["Class batch has no requests, so it is not checked."])
    );
}

#[test]
fn a_report_does_not_vouch_for_what_it_could_not_judge() {
    let report = |log: String| {
        let folder = Folder::with("log", log);
        folder.run(&format!("report log {SLO},target=99.9%")).stdout
    };
    let torn = every(1, json!({})) + &"{\"outcome\": \"exploded\"}\n".repeat(9);
    assert_has(report(torn), "(9 on a bad line");
    let refused = |nth| report(every(nth, json!({"outcome": "invalid"})));
    assert_has(refused(1), "No request was judged.");
    assert_has(refused(2), "invalid");
}

#[test]
fn a_partly_judged_request_is_neither_good_nor_a_miss() {
    let report =
        Folder::with("log", every(2, json!({"ttft_ms": null}))).json(&format!("report log {SLO}"));
    let class = &report["classes"]["default"];
    assert_eq!(class["attainment"], 1.0);
    assert_eq!(counts(class), [1000, 500, 0, 0]);
    assert_eq!(class["unjudged_requests"], 500);
    assert_eq!(class["evidence"]["unjudged"], 500);
    let goodput = class["goodput_rps"].as_f64().unwrap();
    assert_near(&class["throughput_rps"], 2.0 * goodput, 1e-9);
    assert_has(&report["warnings"], "in no attainment and no goodput");
}

#[test]
fn a_flag_of_failure_that_cannot_be_read_is_not_taken_for_false() {
    let read = |column: &str, cell: &str| {
        let table = format!("ttft_ms,{column}\n100,false\n100,{cell}\n");
        let report = Folder::with("log", table).json("report log");
        [
            report["classes"]["default"]["good"].clone(),
            report["input"]["bad_lines"].clone(),
        ]
    };
    for (column, cell) in [("failed", "connection reset"), ("timed_out", "WAHR")] {
        assert_eq!(read(column, cell), [1, 1], "{column}");
    }
    for (column, cell) in [
        ("failed", "ttft max_gap"),
        ("failed", "[]"),
        ("rejected", "3"),
    ] {
        assert_eq!(read(column, cell), [2, 0], "{column}");
    }
}
