//! What is evidence, what is steady, and what `gate` and `compare` make of both.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, assert_near, class, report, traffic};

fn healthy() -> String {
    traffic(1000, |_, _| {})
}

/// 1,000 requests, of which `percent` in each hundred get these keys.
fn with(percent: u64, change: Value) -> String {
    traffic(1000, |index, record| {
        if index % 100 < percent {
            let keys = change.as_object().unwrap().clone();
            record.as_object_mut().unwrap().extend(keys);
        }
    })
}

fn gate(log: String, options: &str) -> Value {
    let folder = Folder::with("log", log).and("healthy", healthy());
    folder.json(&format!("gate log {options}"))
}

fn compare(log: String) -> Value {
    let folder = Folder::with("log", log).and("healthy", healthy());
    folder.json(&format!("compare healthy log {SLO} --price-per-hour 4"))
}

fn difference<'a>(comparison: &'a Value, metric: &str) -> &'a Value {
    let differences = comparison["classes"]["default"][1]["differences"].as_array();
    let mut differences = differences.unwrap().iter();
    differences
        .find(|found| found["metric"] == metric)
        .unwrap_or(&Value::Null)
}

#[test]
fn a_run_of_which_over_a_twentieth_is_invalid_does_not_pass() {
    let result = |percent, options: &str| {
        let log = with(percent, json!({"outcome": "invalid", "status": 401}));
        gate(log, &format!("{SLO} {options}"))["result"].take()
    };
    assert_eq!(result(5, ""), "pass");
    assert_eq!(result(6, ""), "inconclusive");
    assert_eq!(result(6, "--max-unjudged 10%"), "pass");
    let refused = with(95, json!({"outcome": "invalid"}));
    assert_has(
        &gate(refused.clone(), SLO)["reasons"],
        "950 refused as invalid",
    );
    let folder = Folder::with("log", healthy()).and("refused", refused);
    let gate = folder.json(&format!("gate log --baseline refused {SLO}"));
    assert_eq!(gate["result"], "inconclusive");
}

#[test]
fn what_a_class_excludes_on_purpose_neither_counts_nor_dilutes() {
    let slo = format!("{SLO},cancelled=miss_if_late");
    for change in [
        json!({"outcome": "cancelled"}),
        json!({"generates": false, "unclassed": true}),
    ] {
        assert_eq!(gate(with(80, change), &slo)["result"], "pass");
    }
    let mixed = traffic(1000, |index, record| {
        record["outcome"] = match index % 10 {
            0 => "invalid",
            1 => "completed",
            _ => "cancelled",
        }
        .into();
    });
    assert_eq!(gate(mixed, &slo)["result"], "inconclusive");
}

#[test]
fn a_request_with_no_data_for_a_limit_is_not_counted_as_good() {
    let log = traffic(1000, |index, record| match index % 100 {
        0 => record["ttft_ms"] = 2000.into(),
        1..=15 => record["ttft_ms"] = Value::Null,
        _ => {}
    });
    let gate = gate(log, SLO);
    assert_eq!(gate["result"], "inconclusive");
    assert_near(
        &gate["classes"]["default"]["tiers"][0]["attainment"],
        84.0 / 85.0,
        1e-9,
    );
}

#[test]
fn a_median_that_may_have_doubled_does_not_pass() {
    let wandering = traffic(1000, |index, record| {
        record["ttft_ms"] = [60, 3000, 100, 2500, 400][index as usize / 200].into();
    });
    let gate = gate(wandering, "--slo ttft=8s --baseline healthy");
    assert_eq!(gate["result"], "inconclusive");
    assert_has(&gate["reasons"], "cannot rule out that it doubled");
}

#[test]
fn failing_fast_earns_nothing() {
    let failure = json!({"outcome": "failed", "status": 500, "e2e_ms": 2, "ttft_ms": null, "tpot_ms": null, "output_tokens": 0});
    let dead = compare(with(100, failure.clone()));
    let totals = [0, 1].map(|run| &dead["classes"]["default"][run]["score"]["total"]);
    assert_eq!(totals, [100.0, 0.0]);
    assert_eq!(dead["runs"][1]["verdict"], "worse");
    assert_eq!(difference(&dead, "e2e_ms.p50"), &Value::Null);

    // The few that it answers are quick, because it sheds the rest.
    let shedding = compare(traffic(1000, |index, record| match index % 10 {
        0 => record["ttft_ms"] = 100.into(),
        _ => record
            .as_object_mut()
            .unwrap()
            .extend(failure.as_object().unwrap().clone()),
    }));
    assert_eq!(
        difference(&shedding, "ttft_ms.p50")["reading"],
        "not_comparable"
    );
    assert_eq!(shedding["runs"][1]["verdict"], "worse");
    assert!(shedding["classes"]["default"][1]["score"]["total"].as_f64() < Some(20.0));
}

#[test]
fn a_run_that_is_no_evidence_gets_no_score() {
    let comparison = compare(with(95, json!({"outcome": "invalid"})));
    assert_eq!(comparison["runs"][1]["verdict"], "inconclusive");
    assert_eq!(
        comparison["classes"]["default"][1]["score"]["total"],
        Value::Null
    );
}

#[test]
fn one_straggler_costs_one_request() {
    let comparison = compare(traffic(1000, |index, record| {
        if index == 990 {
            record["outcome"] = "timed_out".into();
            record["e2e_ms"] = 120_000.into();
        }
    }));
    assert_near(
        &difference(&comparison, "goodput_rps")["change"],
        -0.001,
        1e-9,
    );
    assert_eq!(comparison["runs"][1]["verdict"], "same");
}

#[test]
fn goodput_is_steady_only_if_the_server_kept_up_for_long_enough() {
    let steady = class(healthy(), &format!("{SLO} --price-per-hour 36"));
    assert_near(&steady["steady_goodput_rps"], 10.0, 1e-9);
    assert_near(&steady["cost_per_1000_good"], 1.0, 1e-9);

    let falling_behind = traffic(1000, |index, record| {
        record["ttft_ms"] = (200 + index * 5).into()
    });
    let untimed = traffic(1000, |_, record| record["started_at"] = Value::Null);
    for (log, queue) in [
        (falling_behind, "growing"),
        (traffic(200, |_, _| {}), "too_short"),
        (untimed, "unknown"),
    ] {
        let report = report(log, "--slo ttft=1m");
        assert_eq!(report["queue"], queue);
        assert_eq!(
            report["classes"]["default"]["steady_goodput_rps"],
            Value::Null
        );
    }
}

#[test]
fn more_arrivals_alone_are_no_growing_queue() {
    let ramp = traffic(3000, |index, record| {
        record["started_at"] = (1_767_605_400_000 + ((index as f64).sqrt() * 1000.0) as u64).into();
    });
    assert_eq!(report(ramp, SLO)["queue"], "steady");
}

#[test]
fn a_stray_start_is_named_and_left_out_of_the_rates() {
    let report = report(
        traffic(1000, |index, record| {
            if index == 41 {
                record["started_at"] = "1970-01-01T00:00:00Z".into();
            }
        }),
        SLO,
    );
    assert_has(&report["warnings"], "log, line 42: 1970");
    assert_near(&report["classes"]["default"]["goodput_rps"], 9.8, 0.1);
}

#[test]
fn every_form_opens_with_the_verdict_and_shows_the_limits() {
    let folder = Folder::with("slow", with(100, json!({"tpot_ms": 30}))).and("old", healthy());
    for (command, verdict, mark) in [
        (
            "gate slow --baseline old",
            "FAIL. Class default: ",
            "✗ FAIL",
        ),
        ("compare old slow", "slow is worse than old: ", "✗ worse"),
    ] {
        let text = folder.run(&format!("{command} {SLO} --html page")).stdout;
        let markdown = folder.run(&format!("{command} {SLO} --markdown")).stdout;
        let page = folder.read("page");
        assert!(text.starts_with(verdict), "{text}");
        assert!(
            markdown.starts_with(&format!("## 🔴 {verdict}")),
            "{markdown}"
        );
        assert_has(&page, &format!(r#"<h1><span class="bad">{verdict}"#));
        for shown in [text, markdown, page] {
            assert_has(&shown, "ttft ≤ 1 s, tpot ≤ 40 ms");
            assert_has(&shown, mark);
        }
    }
}

#[test]
fn text_from_a_file_stays_text_in_markdown() {
    let log = with(
        50,
        json!({"attributes": {"team": "a|b <img src=x> [c](d) @all\n# e"}}),
    );
    let folder = Folder::with("a", &log).and("b", log);
    for command in ["report a", "compare a b"] {
        let markdown = folder
            .run(&format!("{command} {SLO} --by team --markdown"))
            .stdout;
        assert_has(
            markdown.replace('\u{2060}', "¦"),
            r"| a\|b \<img src=x\> \[c\](d) @¦all\\n\#¦ e |",
        );
    }
}

#[test]
#[ignore = "needs GOODPUT_CORPUS"]
fn the_recorded_runs_that_were_misjudged() {
    let faults = std::env::var("GOODPUT_CORPUS").unwrap() + "/faults";
    let json = |args: String| Folder::new().json(&args.replace('@', &faults));
    let gate = json(format!(
        "gate @/refusing.jsonl --baseline @/healthy.jsonl {SLO}"
    ));
    assert_eq!(gate["result"], "inconclusive");
    let dead = json(format!("compare @/healthy.jsonl @/dead.jsonl {SLO}"));
    assert_eq!(dead["classes"]["default"][1]["score"]["total"], 0.0);
    let straggler = json(format!("compare @/healthy.jsonl @/straggler.jsonl {SLO}"));
    assert_near(
        &difference(&straggler, "goodput_rps")["change"],
        -0.002,
        0.0005,
    );

    let report = json("report @/incident.jsonl --config @/incident.toml".to_owned());
    let [freeze, outage] = &report["incidents"].as_array().unwrap()[..] else {
        panic!("{}", report["incidents"]);
    };
    assert_eq!([&freeze["kind"], &outage["kind"]], ["freeze", "outage"]);
    assert_near(&freeze["from_s"], 45.0, 1.0);
    assert_near(&freeze["to_s"], 80.0, 1.0);
    assert_near(&outage["from_s"], 110.0, 1.0);
    assert_eq!(outage["errors"]["502"], 41);
    assert_eq!(report["classes"]["chat"]["suggestion"], Value::Null);
}

#[test]
fn a_file_that_is_cut_short_does_not_pass() {
    use std::io::Write;

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(healthy().as_bytes()).unwrap();
    let whole = gzip.finish().unwrap();
    let status = |bytes| {
        Folder::with("log", bytes)
            .run(&format!("gate log {SLO}"))
            .status
    };
    assert_eq!([&whole[..], &whole[..whole.len() / 2]].map(status), [0, 3]);
}

#[test]
fn a_long_slow_spell_is_neither_a_pass_nor_proof_of_a_regression() {
    let slow = |spell: std::ops::Range<u64>| {
        let log = traffic(1000, |index, record| {
            if spell.contains(&index) && index % 5 == 0 {
                record["ttft_ms"] = 900.into();
            }
        });
        gate(log, &format!("{SLO} --baseline healthy"))["result"].take()
    };
    assert_eq!([slow(200..800), slow(0..1000)], ["inconclusive", "fail"]);
}

#[test]
fn attainment_decides_between_times_that_moved_both_ways() {
    let verdict = |ttft: u64| {
        compare(with(100, json!({"ttft_ms": ttft, "tpot_ms": 10})))["runs"][1]["verdict"].take()
    };
    assert_eq!([900, 1100].map(verdict), ["mixed", "worse"]);
}
