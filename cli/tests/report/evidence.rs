//! The rule of evidence: a run passes only what it has shown.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, assert_near, lines, traffic};

pub const START: u64 = 1_767_605_400_000;
const TWO_CLASSES: &str = "default_class = 'chat'\n[class.chat]\nttft = '1s'\ntarget = 0.95\n\
                           [class.batch]\nttft = '1s'\ntarget = 0.9\n";

pub fn healthy(count: u64) -> String {
    traffic(count, |_, _| {})
}

/// 1,000 requests, of which every `nth` gets these keys.
pub fn every(nth: u64, change: Value) -> String {
    traffic(1000, |index, record| {
        if index % nth == 0 {
            let keys = change.as_object().unwrap().clone();
            record.as_object_mut().unwrap().extend(keys);
        }
    })
}

fn note(note: Value) -> String {
    lines([json!({"v": 1, "log_note": note})])
}

fn open_miss(key: u64, class: &str, waited_ms: u64) -> String {
    let so_far = json!({"class": class, "e2e_ms": waited_ms, "chunks": 0});
    note(json!({"open_miss": {"key": key, "so_far": so_far}}))
}

fn dropped(records: u64) -> String {
    note(json!({"dropped": {"records": records, "at_unix_ms": START}}))
}

/// The gate's first line, having checked that its exit status agrees.
#[track_caller]
pub fn first_line(folder: &Folder, options: &str) -> String {
    let gate = folder.run(&format!("gate log {options}"));
    let line = gate.stdout.lines().next().unwrap_or(&gate.stderr);
    let word = ["PASS", "FAIL", "error", "INCONCLUSIVE"][gate.status as usize];
    assert!(line.starts_with(word), "{line}");
    line.to_owned()
}

#[track_caller]
fn gate(log: String, options: &str) -> String {
    first_line(&Folder::with("log", log), options)
}

/// A miss, as it stands in a file that conceals it in one of several ways.
fn concealed(mut miss: Value, way: u32, key: u64) -> String {
    let class = miss["class"].as_str().unwrap().to_owned();
    match way {
        0 => miss["ttft_ms"] = Value::Null,
        1 => miss["ttft_ms"] = "#N/A!".into(),
        2 => miss["outcome"] = "exploded".into(),
        3 => miss = json!({"class": class, "outcome": "unreadable", "e2e_ms": 5, "chunks": 0}),
        4 => return miss.to_string()[..1 + key as usize % 40].to_owned() + "\n",
        5 => return dropped(1),
        6 => return open_miss(key, &class, 2000),
        // As a monitor with a tighter limit would note it.
        7 => return open_miss(key, &class, 300),
        _ => return String::new(),
    }
    lines([miss])
}

#[test]
fn concealing_the_misses_of_a_failing_run_never_makes_it_pass() {
    const WAYS: u32 = 9;
    for seed in 0..90 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (class, allowed, requests) = match random.random() {
            true => ("chat", 0.05, random.random_range(20..200)),
            false => ("batch", 0.1, random.random_range(1..60)),
        };
        let misses = (requests as f64 * allowed) as u64 + random.random_range(1..=2);
        let misses = misses.min(requests);
        let other = if class == "chat" { "batch" } else { "chat" };
        let good = |count, class: &str| {
            traffic(count, |index, record| {
                record["id"] = format!("{class}{index}").into();
                record["class"] = class.into();
            })
        };
        let rest = good(300, other) + &good(requests - misses, class);
        let miss = json!({"class": class, "outcome": "completed", "ttft_ms": 2000});

        let mut log = String::new();
        for key in 0..misses {
            // Half of the seeds keep to one way. The others mix them, and leave some misses alone.
            log += &match (seed % 2, random.random_range(0..=WAYS)) {
                (0, _) => concealed(miss.clone(), seed as u32 / 2 % WAYS, key),
                (_, WAYS) => lines([miss.clone()]),
                (_, way) => concealed(miss.clone(), way, key),
            };
        }
        // Only a run's own count of its records can show that a line was taken out.
        let is_shorter = (log.lines().count() as u64) < misses;
        let written = (300 + requests) * u64::from(is_shorter);
        let written = written.saturating_sub(log.matches("log_note").count() as u64);
        let folder = Folder::with("slo.toml", TWO_CLASSES)
            .and("whole", rest.clone() + &lines(vec![miss; misses as usize]))
            .and("log", rest + &log)
            .and(
                "log.meta.json",
                json!({"records_written": written}).to_string(),
            );
        let status = |file| folder.run(&format!("gate {file} --config slo.toml")).status;
        assert_eq!(status("whole"), 1, "seed {seed}");
        assert!([1, 3].contains(&status("log")), "seed {seed}:\n{log}");
    }
}

#[test]
fn unknown_requests_decide_nothing_unless_the_target_depends_on_them() {
    let unknown = [
        json!({"outcome": "unreadable"}),
        json!({"ttft_ms": null}),
        json!({"ttft_ms": "late"}),
    ];
    for change in unknown {
        let gate = |nth| gate(every(nth, change.clone()), SLO);
        assert_has(gate(100), "PASS");
        assert_has(
            gate(99),
            "INCONCLUSIVE. Class default: if the unknown requests were misses, attainment would be 98.9%",
        );
    }
    let log = healthy(90) + &"{\"ttft_ms\":5000}\n".repeat(2) + &dropped(8);
    let tier = &Folder::with("log", log).json(&format!("gate log {SLO}"))["classes"]["default"]["tiers"]
        [0];
    assert_eq!([&tier["at_worst"], &tier["at_best"]], [0.9, 0.98]);
    assert_eq!(tier["result"], "fail");
}

#[test]
fn attainment_is_the_same_figure_in_every_subcommand() {
    let log = every(4, json!({"ttft_ms": null})) + "{\"ttft_ms\":5000}\nnonsense\n";
    let folder = Folder::with("log", log);
    for (command, path) in [
        ("report log", ""),
        ("gate log", "/tiers/0"),
        ("compare log log", "/1"),
    ] {
        let json = folder.json(&format!("{command} {SLO}"));
        let attainment = json.pointer(&format!("/classes/default{path}/attainment"));
        assert_near(attainment.unwrap(), 750.0 / 751.0, 1e-12);
    }
    assert_eq!(
        folder.json(&format!("report log {SLO}"))["result"],
        "inconclusive"
    );
}

#[test]
fn only_a_torn_last_line_is_forgiven() {
    let strict = "--slo ttft=1s,min_samples=5";
    assert_has(gate(healthy(9) + "{\"ttft", strict), "PASS");
    for ending in ["{\"ttft\n", "{\"ttft_ms\":\"late\"}", "{\"ttft\n{\"ttft"] {
        assert_has(gate(healthy(9) + ending, strict), "(1 on a bad line");
    }
    let table = "status,ttft_ms,e2e_ms\n".to_owned() + &"200,100,900\n".repeat(9);
    assert_has(gate(table.clone() + "200,1", strict), "PASS");
    assert_has(gate(table + "504,#N/A!,>60000", strict), "INCONCLUSIVE");
}

#[test]
fn a_target_needs_enough_requests_for_one_miss() {
    for (slo, enough) in [
        ("target=90%", 10),
        ("target=99.9%", 1000),
        ("target=99.9%,min_samples=20", 20),
    ] {
        let gate = |count| gate(healthy(count), &format!("--slo ttft=1s,{slo}"));
        assert_has(gate(enough), "PASS");
        assert_has(gate(enough - 1), "are needed to show");
    }
}

#[test]
fn a_growing_queue_or_an_empty_default_class_does_not_pass() {
    let growing = traffic(1000, |index, record| {
        record["ttft_ms"] = (200 + index * 5).into()
    });
    assert_eq!(
        gate(growing, "--slo ttft=1m"),
        "INCONCLUSIVE. The queue kept growing."
    );
    let folder = Folder::with("log", every(1, json!({"class": "batch"})));
    let folder = folder.and("slo.toml", TWO_CLASSES);
    assert_eq!(
        first_line(&folder, "--config slo.toml"),
        "INCONCLUSIVE. Class chat has no requests."
    );
    let chosen = first_line(&folder, "--config slo.toml --where class=batch");
    assert_has(chosen, "PASS");
}

#[test]
fn an_open_miss_counts_once_whichever_file_has_its_record() {
    let record = json!({"outcome": "completed", "ttft_ms": 3000, "log_note": {"settles": 7}});
    let old = open_miss(7, "default", 1100) + &open_miss(8, "default", 1100) + &healthy(10);
    let new = open_miss(7, "default", 2100) + &lines([record]);
    let folder = Folder::with("old", &old)
        .and("new", &new)
        .and("both", old + &new);
    for (files, misses) in [("old", 2), ("new", 1), ("both", 2), ("new old", 2)] {
        let report = folder.json(&format!("report {files} {SLO}"));
        assert_eq!(report["classes"]["default"]["miss"], misses, "{files}");
        assert_eq!(report["input"]["bad_lines"], 0);
    }
}

#[test]
fn an_open_request_misses_only_the_tiers_whose_limits_it_has_passed() {
    let config = "[class.chat]\nttft = '1s'\ntier.tail.ttft = '5s'";
    let folder = Folder::with("log", healthy(100) + &open_miss(1, "chat", 1100));
    let gate = folder
        .and("slo.toml", config)
        .json("gate log --config slo.toml");
    let counts = |tier: usize| {
        let tier = &gate["classes"]["chat"]["tiers"][tier];
        [tier["miss"].clone(), tier["unjudged"].clone()]
    };
    assert_eq!([0, 1].map(counts), [[1, 0], [0, 1]]);
}

#[test]
fn records_that_were_dropped_before_a_window_do_not_count_against_it() {
    let log = dropped(500) + &healthy(1000);
    assert_has(
        gate(log.clone(), SLO),
        "(500 on a bad line, undated or dropped",
    );
    for since in ["2026-01-05T09:30:01Z", "09:30:01"] {
        assert_has(gate(log.clone(), &format!("{SLO} --since {since}")), "PASS");
    }
}

#[test]
fn a_request_with_no_start_is_unknown_to_a_window() {
    let log = every(4, json!({"started_at": null, "ttft_ms": 5000}));
    assert_has(
        gate(log, &format!("{SLO} --since 2020-01-01T00:00:00Z")),
        "INCONCLUSIVE",
    );
}

#[test]
fn a_report_says_when_a_slow_pace_was_judged_by_chunks() {
    for (text_bytes, is_said) in [(json!(400), true), (Value::Null, false)] {
        let log = every(
            10,
            json!({"tpot_ms": 90, "chunks": 100, "text_bytes": text_bytes}),
        );
        let said = Folder::with("log", log).run(&format!("report log {SLO}"));
        assert_eq!(said.stdout.contains("no token count"), is_said);
    }
}

#[test]
fn a_suggested_pace_lies_above_the_bounds_of_an_estimate() {
    let estimate = json!({"ttlt_ms": 2000, "e2e_ms": 2000, "tpot_ms": 14,
        "tpot_least_ms": 14, "tpot_most_ms": 50});
    let report = Folder::with("log", every(1, estimate)).json(&format!("report log {SLO}"));
    let suggestion = &report["classes"]["default"]["suggestion"];
    assert_eq!(suggestion["reachable"], true, "{suggestion}");
    assert_eq!(suggestion["limits_ms"]["tpot"], 75.0);
}

#[test]
#[ignore = "needs GOODPUT_CORPUS"]
fn the_tables_that_used_to_pass() {
    let folder = std::env::var("GOODPUT_CORPUS").unwrap() + "/open-faults";
    let read = |name: &str| std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
    let few = format!("{SLO},min_samples=10");
    assert_has(gate(read("one-bad-line.csv"), &few), "(1 on a bad line");
    let report = Folder::with("log", read("empty-ttft.csv")).json(&format!("report log {SLO}"));
    assert_eq!(report["classes"]["default"]["unjudged_requests"], 1);
}

#[test]
fn with_no_limits_a_report_does_not_pass_a_log_whose_own_verdicts_are_misses() {
    let log = |verdict: &str| {
        traffic(200, |index, record| {
            record["verdict"] = verdict.into();
            record["trace_id"] = format!("{index:032x}").into();
        })
    };
    let (missed, good) = (
        Folder::with("log", log("miss")),
        Folder::with("log", log("good")),
    );
    assert_eq!(good.json("report log")["result"], "pass");
    assert_has(
        &missed.json("report log")["reasons"][0],
        "200 requests missed the limits",
    );
    assert!(
        !missed
            .run("report log")
            .stdout
            .contains("No request missed")
    );
    assert_eq!(missed.json("report log --slo ttft=1m")["result"], "pass");
    let one = missed.json(&format!("report log --where trace_id={:032x}", 7));
    assert_has(&one["reasons"], "1 request missed");
}

#[test]
fn facts_that_cannot_be_read_do_not_hide_that_lines_were_taken_out() {
    for (facts, status) in [
        (r#"{"records_written": 1000}"#, 0),
        (r#"{"records_written": 1500}"#, 3),
        (r#"{"records_written": 1500,}"#, 3),
        ("", 3),
    ] {
        let folder = Folder::with("log", healthy(1000)).and("log.meta.json", facts);
        assert_eq!(folder.run(&format!("gate log {SLO}")).status, status);
    }
}
