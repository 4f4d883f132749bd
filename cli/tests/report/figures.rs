//! The figures of a report, on records whose right values can be worked out by hand.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use goodput::{ManualClock, Monitor, Outcome, Usage};
use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, assert_near, class, counts, lines, report, traffic};

#[test]
fn counts_rates_and_percentiles() {
    let at = |second: u64| format!("2026-01-05T09:30:{second:02}Z");
    let log = lines([
        json!({"started_at": at(2), "ttft_ms": 1000, "e2e_ms": 5000, "output_tokens": 101, "retries": 1}),
        json!({"started_at": at(0), "ttft_ms": 100, "e2e_ms": 1100, "output_tokens": 101}),
        json!({"started_at": at(3), "ttft_ms": 2000, "e2e_ms": 7000, "output_tokens": 101, "fallback": true}),
        json!({"started_at": at(4), "status": 400, "e2e_ms": 1, "chunks": 0}),
        json!({"started_at": at(5), "outcome": "timed_out", "e2e_ms": 3000, "chunks": 0}),
    ]);
    let class = class(log, SLO);
    assert_eq!(counts(&class), [5, 2, 2, 1]);
    assert_eq!(class["attainment"], 0.5);
    assert_eq!(
        class["failed"],
        json!({"ttft": 2, "tpot": 1, "completion": 1})
    );
    assert_eq!(class["objectives"]["tpot"]["attainment"], 0.75);
    // The first arrives at 0 s, and the last ends at 10 s.
    assert_eq!(
        [
            &class["goodput_rps"],
            &class["throughput_rps"],
            &class["goodput_tps"]
        ],
        [0.2, 0.3, 20.2]
    );
    assert_eq!(
        [
            &class["timeout_rate"],
            &class["retry_rate"],
            &class["fallback_rate"]
        ],
        [0.2; 3]
    );
    assert_eq!(
        [&class["ttft_ms"]["p50"], &class["tpot_ms"]["p50"]],
        [1000.0, 40.0]
    );
    assert_near(&class["ttft_ms"]["p95"], 2000.0, 1e-9);
    assert_near(&class["ttft_ms"]["p99"], 2000.0, 1e-9);
    assert_near(&class["tpot_ms"]["jitter"], 16.9967, 1e-4);
    assert_eq!(
        [&class["worst"][0]["source"], &class["worst"][1]["source"]],
        ["log:5", "log:3"]
    );
}

#[test]
fn a_limit_without_data_is_unjudged_not_passed() {
    let log = traffic(30, |index, record| {
        record["output_tokens"] = (1 + index).into()
    });
    let report = report(&log, "--slo ttft=1s,max_gap=1s");
    let class = &report["classes"]["default"];
    assert_eq!(class["unjudged"], json!({"max_gap": 29}));
    assert_eq!(class["objectives"]["max_gap"]["attainment"], Value::Null);
    let table = Folder::with("log", log)
        .run("report log --slo ttft=1s,max_gap=1s")
        .stdout;
    assert_has(&table, "max_gap limit");
    assert!(!table.contains("meets the target"));
}

#[test]
fn a_line_of_our_log_gets_the_verdict_that_it_got_live() {
    let config =
        "[class.chat]\nttft = '1s'\ntpot = '40ms'\nmax_gap = '2s'\ncancelled = 'miss_if_late'\n";
    let (clock, log) = (ManualClock::new(), Arc::new(Mutex::new(Vec::new())));
    let sink = Arc::clone(&log);
    let monitor = Monitor::builder(goodput::Config::from_toml(config).unwrap())
        .clock(clock.clone())
        .on_record(move |settled| {
            sink.lock()
                .unwrap()
                .push(serde_json::to_string(settled).unwrap())
        })
        .build()
        .unwrap();
    for index in 0..400_u64 {
        let mut tracker = monitor.start();
        for chunk in 0..index % 5 {
            clock.advance(Duration::from_millis(if chunk == 0 {
                index * 53 % 1200
            } else {
                index * 7 % 150
            }));
            tracker.tokens(if chunk == 0 { 10 } else { 2 });
        }
        if index % 7 == 0 {
            tracker
                .handle()
                .set_usage(Usage::new().output(500).unstreamed(490));
        }
        clock.advance(Duration::from_millis(index * 101 % 2200));
        let _ = tracker.finish(
            *Outcome::ALL
                .get(index as usize % 23)
                .unwrap_or(&Outcome::Completed),
        );
    }
    let log = log.lock().unwrap().join("\n");
    let live = ["good", "miss", "excluded"]
        .map(|grade| log.matches(&format!(r#""verdict":"{grade}""#)).count() as u64);
    assert!(live.iter().all(|&count| count > 0));

    // With a key in capitals, the lines are not read by the library but with allowances.
    let folder = Folder::with("log", &log)
        .and("lenient", log.replace("outcome", "OUTCOME"))
        .and("slo.toml", config);
    let [direct, lenient] =
        ["log", "lenient"].map(|name| folder.json(&format!("report {name} --config slo.toml")));
    assert_eq!(counts(&direct["classes"]["chat"])[1..], live);
    for key in [
        "good",
        "miss",
        "failed",
        "unjudged",
        "tpot_ms",
        "ttlt_ms",
        "over_time",
    ] {
        assert_eq!(
            direct["classes"]["chat"][key], lenient["classes"]["chat"][key],
            "{key}"
        );
    }
}

#[test]
fn only_a_record_from_elsewhere_has_figures_derived() {
    let record =
        r#"{"v":1,"outcome":"completed","ttft_ms":100,"ttlt_ms":900,"chunks":2,"output_tokens":3"#;
    assert_eq!(class(format!("{record}}}"), SLO)["failed"]["tpot"], 1);
    assert_eq!(
        class(
            format!(r#"{record},"attributes":{{"a":"b","verdict":"good"}}}}"#),
            SLO
        )["failed"]["tpot"],
        1
    );
    assert_eq!(
        class(format!(r#"{record},"verdict":"good"}}"#), SLO)["failed"]["tpot"],
        0
    );
}

#[test]
fn classes_tiers_and_stage_budgets_come_from_the_config() {
    let config = "default_class = 'chat'\n[class.chat]\nttft = '250ms'\n[class.chat.tier.tail]\nttft = '1s'\n\
                  [class.chat.stages]\nretrieval = '50ms'\n[class.batch]\ne2e = '1m'\n";
    let log = traffic(100, |index, record| {
        record["class"] = ["chat", "batch", "batch", "mistyped"][index as usize % 4].into();
        record["stages_ms"] = json!({"retrieval": index});
    });
    let folder = Folder::with("log", log).and("slo.toml", config);
    let report = folder.json("report log --config slo.toml");
    let chat = &report["classes"]["chat"];
    assert_eq!(
        [
            &chat["requests"],
            &report["classes"]["batch"]["good"],
            &chat["tiers"]["tail"]["good"]
        ],
        [50; 3]
    );
    assert_eq!(chat["stages"]["retrieval"]["overruns"], 25);
    assert_has(
        &report["warnings"],
        "25 of 100 requests: a class that is not configured",
    );
    assert_eq!(
        folder.json(&format!("report log {SLO}"))["classes"]["default"]["requests"],
        100
    );
}

#[test]
fn slices_add_up_and_warm_up_stays_apart() {
    let log = traffic(130, |index, record| {
        record["output_tokens"] = [63, 64, 256, 257][index as usize % 4].into();
        record["input_tokens"] = [1024, 1025, 16_384, 65_536, 65_537][index as usize % 5].into();
        record["cached_tokens"] = (record["input_tokens"].as_u64().unwrap() / 2 + index % 2).into();
        record["model"] = format!("m{}", index % 40).into();
        if index < 10 {
            record["attributes"] = json!({"phase": "warmup"});
            record["ttft_ms"] = 9000.into();
        }
    });
    let class = class(log, SLO);
    let requests = |key: &str| -> Vec<_> {
        class[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|slice| counts(slice)[0])
            .collect()
    };
    assert_eq!(counts(&class), [120, 120, 0, 0]);
    assert_eq!(requests("by_output_length"), [30, 60, 30]);
    assert_eq!(requests("by_prompt_length"), [24; 5]);
    assert_eq!(requests("by_warmth"), [60, 60, 10]);
    assert_eq!(requests("over_time"), [10; 12]);
    assert_eq!(
        (requests("by_model").len(), &class["by_model"][32]["name"]),
        (33, &json!("other"))
    );
}

#[test]
fn the_diagnosis_names_what_was_made_slow() {
    let cases = [
        // The requests after it did not wait, so it was in no queue.
        ("unexplained", json!({"ttft_ms": 6000})),
        (
            "queueing",
            json!({"ttft_ms": 6000, "input_tokens": 40_000, "stages_ms": {"queue": 5000}}),
        ),
        ("prefill", json!({"ttft_ms": 6000, "input_tokens": 40_000})),
        (
            "other_stages",
            json!({"ttft_ms": 6000, "stages_ms": {"retrieval": 5500}}),
        ),
        ("slow_decode", json!({"tpot_ms": 90})),
        ("output_length", json!({"output_tokens": 2000})),
    ];
    for (driver, change) in cases {
        let log = traffic(200, |index, record| {
            if index % 10 == 0 {
                record
                    .as_object_mut()
                    .unwrap()
                    .extend(change.as_object().unwrap().clone());
            }
        });
        let diagnosis = &class(log, &format!("{SLO},e2e=20s"))["diagnosis"];
        assert_eq!(diagnosis["misses"], json!({driver: 20}), "{change}");
        assert!(
            diagnosis["tail"][driver].as_f64() > Some(0.7),
            "{diagnosis}"
        );
    }
}

#[test]
fn suggested_limits_are_found_jointly_and_then_given_room() {
    // The two tails are in different requests, so each time's own p95 would reach only 90%.
    let log = traffic(1000, |index, record| {
        let place = index * 617 % 1000;
        record["ttft_ms"] = (1 + place).into();
        record["tpot_ms"] = (1000 - place).into();
    });
    let folder = Folder::with("log", log);
    let suggestion =
        folder.json("report log --suggest-for 95%")["classes"]["default"]["suggestion"].take();
    assert_eq!(
        suggestion["limits_ms"],
        json!({"ttft": 9600.0, "tpot": 1500.0})
    );
    let folder = folder.and("slo.toml", suggestion["toml"].as_str().unwrap());
    let class = &folder.json("report log --config slo.toml")["classes"]["default"];
    assert_eq!(
        [
            &class["attainment"],
            &suggestion["attainment"],
            &class["target"]
        ],
        [1.0, 1.0, 0.95]
    );
}

#[test]
fn no_limits_come_from_a_slow_spell_or_from_a_few_requests() {
    let spell = |time: &'static str, millis: u64| {
        traffic(1000, move |index, record| {
            if (600..650).contains(&index) {
                record[time] = millis.into();
            }
        })
    };
    let on_one_replica_of_four = |time: &'static str, millis: u64| {
        traffic(1000, move |index, record| {
            if (400..600).contains(&index) && index % 4 == 0 {
                record[time] = millis.into();
            }
        })
    };
    for (log, why) in [
        (spell("ttft_ms", 3000), "slow spell"),
        (spell("tpot_ms", 120), "slow spell"),
        (on_one_replica_of_four("ttft_ms", 8000), "slow spell"),
        (on_one_replica_of_four("tpot_ms", 60), "slow spell"),
        (traffic(99, |_, _| {}), "too few"),
    ] {
        let class = class(log, SLO);
        assert!(class["suggestion"].is_null());
        assert_has(&class["no_suggestion_because"], why);
    }
}

#[test]
fn no_limits_are_promised_where_too_many_requests_fail() {
    let log = traffic(100, |index, record| {
        record["outcome"] = if index < 5 { "failed" } else { "completed" }.into()
    });
    let suggestion = &class(log, SLO)["suggestion"];
    assert_eq!(
        (&suggestion["reachable"], &suggestion["attainment"]),
        (&json!(false), &json!(0.95))
    );
}

#[test]
fn cost_is_of_all_requests_over_the_good_ones() {
    // Twelve a second for 100 s, of which `good` a second are good.
    let log = |good: f64| {
        traffic(1200, |index, record| {
            record["started_at"] = (1_767_605_400_000 + index * 100_000 / 1200).into();
            record["ttft_ms"] = if (index as f64) < good * 100.0 {
                500
            } else {
                2000
            }
            .into();
            record["e2e_ms"] = 5000.into();
        })
    };
    let cost =
        |good, prices| class(log(good), &format!("{SLO} {prices}"))["cost_per_1000_good"].take();
    // The run is steady, so the 5 s after the last arrival cost nothing.
    assert_near(&cost(5.9, "--replicas 2 --price-per-hour 4"), 0.38, 0.005);
    assert_near(&cost(11.5, "--replicas 2 --price-per-hour 4"), 0.19, 0.005);
    assert_near(
        &cost(6.0, "--price-input 1 --price-output 10"),
        2.0 * (1.0 + 1.01),
        1e-9,
    );
    assert_eq!(cost(0.0, "--price-per-hour 4"), Value::Null);
}
