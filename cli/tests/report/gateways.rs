//! The logs that operators already have, and several logs together.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, assert_near, class, counts, lines, report, traffic};

#[test]
fn one_request_reads_the_same_from_instants_and_in_any_unit() {
    for content in [
        "ttft_s,Latency (s),completion_tokens\n0.3,2.3,101\n",
        "time_to_first_token_us,duration_ns,output_tokens\n300000,2300000000,101\n",
        "ttft_ms,e2e_ms,latency_ms,output_tokens,completion_tokens\n300,2300,9,101,9\n",
        "startTime,completionStartTime,endTime,completion_tokens\n\
         2026-03-02 10:00:00,2026-03-02 10:00:00.3,2026-03-02 10:00:02.3,101\n",
        "start_time_ms,first_token_time_ms,end_time_ms,usage\n50,350,2350,{'output': 101}\n",
        r#"{"started_at":1767605400000,"first_token_at":1767605400300,"ended_at":1767605402300,"response":{"usage":{"completion_tokens":101}}}"#,
        r#"{"start_time":81234.5,"end_time":81236.8,"info":{"response_metrics":{"output_tokens":101,"output_token_times":[81234.8,81236.8]}}}"#,
    ] {
        let class = class(content, SLO);
        let times = ["ttft_ms", "tpot_ms", "e2e_ms"].map(|time| &class[time]["max"]);
        assert_eq!(times, [300.0, 20.0, 2300.0], "{content}");
        assert_eq!(counts(&class), [1, 1, 0, 0], "{content}");
    }
}

#[test]
fn a_time_that_cannot_be_trusted_is_refused_with_its_cause() {
    for (content, cause) in [
        (r#"{"duration":4.2,"status":200}"#, "duration has no unit"),
        (r#"{"latency":4.2}"#, "with its unit in its name"),
        ("start_time,end_time\n46027.3901,46027.3902\n", "end_time_s"),
        (
            "start_time,end_time\n2026-03-02 10:00:01,2026-03-02 10:00:02\n",
            "too coarse",
        ),
        (
            "start_time,end_time\n1767605400.5,1767605400.1\n",
            "before its start",
        ),
        ("ttft_ms,result\n5,flaky\n", "result is \"flaky\""),
        (
            "e2e_ms,status\nsoon,200\n5,500\nlate,200\n",
            "2 of 3 requests cannot be read",
        ),
    ] {
        assert_has(Folder::with("log", content).error("report log"), cause);
    }
    let told = class(
        "ttft_ms,status,result,end_time\n5,200,Paris,noon\n",
        "--slo ttft=1s",
    );
    assert_eq!(counts(&told), [1, 1, 0, 0]);
}

#[test]
fn envoys_flags_outrank_a_status_of_200() {
    let line = |flags| json!({"response_code": 200, "response_flags": flags, "duration": 4949});
    let class = class(lines(["-", "DI", "UT", "DC", "UC,URX"].map(line)), "");
    let outcomes = json!({"completed": 2, "timed_out": 1, "cancelled": 1, "failed": 1});
    assert_eq!(
        (&class["outcomes"], &class["e2e_ms"]["max"]),
        (&outcomes, &json!(4949.0))
    );
}

#[test]
fn a_tracers_export_gives_its_calls_of_a_model() {
    let at = |seconds: &str| json!(format!("2026-03-02 10:00:0{seconds}00000"));
    let step = |kind, level, first_token: Value| {
        json!({
            "type": kind, "level": level, "start_time": at("0.0"), "end_time": at("2.3"),
            "completion_start_time": first_token, "latency": 2.3, "input": "Hi", "output": "Hello",
            "provided_model_name": "small", "usage_details": {"input": 9, "output": 101},
        })
    };
    let export = lines([
        step("GENERATION", "DEFAULT", at("0.3")),
        step("GENERATION", "WARNING", at("1.3")),
        step("GENERATION", "ERROR", Value::Null),
        // With no stream, it has the time that a stream would get.
        step("GENERATION", "DEFAULT", at("2.3")),
        step("SPAN", "DEFAULT", Value::Null),
    ]);
    let class = class(export, SLO);
    assert_eq!(counts(&class), [4, 2, 2, 0]);
    assert_eq!(class["by_model"][0]["name"], "small");
}

#[test]
fn a_label_is_found_whatever_the_case_of_its_header() {
    let class = class("TTFT_MS,LABELS.TENANT\n5,blue\n", "--by tenant");
    assert_eq!(class["by"]["tenant"][0]["name"], "blue");
}

/// A hundred requests over ten seconds.
fn log_of(replica: &str, from_ms: u64) -> String {
    traffic(100, |index, record| {
        record["id"] = format!("{replica}{index}").into();
        record["started_at"] = (1_767_605_400_000 + from_ms + index * 100).into();
    })
}

#[test]
fn logs_that_overlap_in_time_are_replicas_and_rotated_ones_are_not() {
    let cost = |starts: [u64; 3]| {
        let logs = ["a", "b", "c"].into_iter().zip(starts);
        let folder = logs.fold(Folder::new(), |all, (name, from)| {
            all.and(name, log_of(name, from))
        });
        let mut report = folder.json("report a b c --price-per-hour 36");
        report["classes"]["default"]["cost_per_1000_good"].take()
    };
    // Either way, 300 requests take 30 s of a replica, at a cent a second.
    assert_near(&cost([0, 30, 60]), 1.0, 0.25);
    assert_near(&cost([0, 9800, 19_600]), 1.0, 0.25);
}

#[test]
fn a_copy_of_a_log_is_refused() {
    let (log, table) = (
        log_of("a", 0),
        "started_at,ttft_ms\n1767605400,5\n1767605400,5\n",
    );
    let tail: String = log.split_inclusive('\n').skip(90).collect();
    let folder = Folder::with("log", &log)
        .and("tail", tail)
        .and("twice", log.repeat(2))
        .and("table", table)
        .and("copy", table);
    for (files, cause) in [
        ("log tail", "tail: line 1 repeats line 91 of log"),
        ("twice", "line 101 repeats line 1 of twice"),
        ("table copy", "copy: line 2 repeats line 2 of table"),
    ] {
        assert_has(folder.error(&format!("report {files}")), cause);
    }
    assert_eq!(folder.run("report table").status, 0);
}

#[test]
fn the_tries_of_one_request_are_refused_unless_they_were_judged_live() {
    let tries = "id,status,e2e_ms,verdict\na,503,9,miss\na,200,900,good\n";
    assert_eq!(counts(&class(tries, "")), [2, 1, 1, 0]);
    let unjudged = Folder::with("log", tries.replace("verdict", "note"));
    assert_has(
        unjudged.error("report log"),
        "lines 2 and 3 have the same id",
    );
    assert_eq!(class("id,e2e_ms\na,5\na,6\n", "")["good"], 2);
    let nameless = "id,status,e2e_ms\nN/A,503,9\nN/A,503,8\n";
    assert_eq!(class(nameless, "")["miss"], 2);
}

#[test]
fn a_line_that_is_logged_as_an_error_has_failed_whichever_times_it_has() {
    for time in ["e2e_ms", "ttlt_ms", "ttft_ms"] {
        let log = lines([json!({"level": "error", time: 200})]);
        assert_eq!(class(log, "")["miss"], 1, "{time}");
    }
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn logs_that_were_once_refused_or_misread() {
    let corpus = std::env::var_os("GOODPUT_CORPUS").expect("GOODPUT_CORPUS is set");
    let folder = std::path::Path::new(&corpus).join("open-faults");
    for (name, slo, expected) in [
        ("envoy.jsonl", "--slo e2e=60s", [40, 30, 10, 0]),
        ("litellm-spend-logs.csv", SLO, [40, 28, 12, 0]),
        ("inference-perf.json", SLO, [30, 23, 7, 0]),
        ("unknown-result-word.csv", SLO, [40, 20, 20, 0]),
    ] {
        let report = report(std::fs::read(folder.join(name)).unwrap(), slo);
        assert_eq!(counts(&report["classes"]["default"]), expected, "{name}");
    }
}

#[test]
fn a_header_in_capitals_keeps_the_counts_inside_its_cells() {
    let table = "STARTTIME;COMPLETIONSTARTTIME;ENDTIME;USAGEDETAILS\n\
                 2026-01-05T09:30:00.1Z;2026-01-05T09:30:00.3Z;2026-01-05T09:30:01.3Z;{'output': 51}\n";
    assert_eq!(class(table, SLO)["tpot_ms"]["p50"], 20.0);
}

#[test]
fn requests_that_are_wrapped_in_something_else_are_refused_with_the_cause() {
    for (file, cause) in [
        (
            r#"{"meta":{},"data":[{"ttft_ms":5}]}"#,
            r#"inside the key "data""#,
        ),
        (r#"[{"benchmarks":[]}]"#, "an array of GuideLLM reports"),
        (r#"[pod/a] {"duration":5}"#, "no text before it on its line"),
    ] {
        assert_has(Folder::with("log", file).error("report log"), cause);
    }
}
