//! No row of a table is lost, invented or read by the wrong names without a word.

use serde_json::json;

use crate::support::{Folder, SLO, TTFT_SLO, assert_has, class, counts, report};

/// Thirty quick requests and then seventy slow ones, with the models of some rows replaced.
fn table(models: &[(usize, &str)]) -> String {
    let rows = (2..102).map(|line| {
        let model = models
            .iter()
            .find(|(at, _)| *at == line)
            .map_or("a", |(_, model)| model);
        format!("completed,{},{model}\n", if line < 32 { 100 } else { 5000 })
    });
    format!("outcome,ttft_ms,model\n{}", rows.collect::<String>())
}

#[test]
fn a_stray_quotation_mark_swallows_no_rows() {
    let endless = table(&[(31, "\"a")]) + &"completed,5000,a\n".repeat(70_000);
    for content in [
        table(&[(31, "\"a")]),
        table(&[(31, "\"a"), (101, "\"a")]),
        table(&[(31, "\"a"), (32, "a\"")]),
        table(&[(31, "\"a"), (101, "a\"")]),
        table(&[(31, "\"a\nfailed,,a\"")]),
        endless,
    ] {
        let message = Folder::with("log", content).error(&format!("gate log {SLO}"));
        assert_has(message, "line 31: a quotation mark is not closed");
    }
    let half_written = report(table(&[(101, "\"a")]), SLO);
    assert_eq!(half_written["input"]["problems"][0]["line"], 101);
}

#[test]
fn a_cell_may_hold_quotation_marks_and_several_lines() {
    let content = table(&[
        (5, "5\" disk"),
        (31, "\"one, \"\"two\"\"\n\n1, 2, 3, 4\nlast\""),
    ]);
    assert_eq!(counts(&class(content, TTFT_SLO)), [100, 30, 70, 0]);
}

#[test]
fn rows_are_read_by_the_latest_header() {
    let joined = "ttft_ms,e2e_ms\n100,5000\n\u{feff}e2e_ms,ttft_ms\n5000,100\nerror,TTFT (ms),E2E (ms)\nboom,100,5000\n";
    let class = class(joined, TTFT_SLO);
    assert_eq!(
        (counts(&class), &class["ttft_ms"]["max"]),
        ([3, 2, 1, 0], &json!(100.0))
    );
}

#[test]
fn a_row_of_words_is_no_header() {
    let report = report(
        "outcome,ttft_ms\ncompleted,5\ncompleted,6\ncompleted,soon\nfailed,error\n",
        SLO,
    );
    assert_eq!(report["input"]["bad_lines"], 2);
}

#[test]
fn a_title_is_no_header_and_a_row_above_the_header_is_counted_as_lost() {
    let report = report("TTFT (ms)\na,9000\nid,ttft_ms\nb,100\n", TTFT_SLO);
    assert_eq!(counts(&report["classes"]["default"]), [1, 1, 0, 0]);
    assert_eq!(report["input"]["problems"][0]["line"], 2);
}

#[test]
fn a_request_may_be_called_total() {
    for content in [
        "class,ttft_ms\nsum,100\ntotal,5000\nmean,5000\n",
        "task,ttft_ms\nchat,100\nsum,5000\ntotal,4000\n",
        "id,outcome,ttft_ms\nsum,completed,100\nsubtotal,failed,\nmean,completed,5000\n",
    ] {
        assert_eq!(counts(&class(content, TTFT_SLO)), [3, 1, 2, 0], "{content}");
    }
}

#[test]
fn a_row_that_sums_up_the_others_is_no_request() {
    for content in [
        "class,ttft_ms\na,100\nb,950\nTotal,1050\n",
        "class,outcome,ttft_ms\na,completed,100\nb,completed,950\nAverage,,525\n",
        "n,ttft_ms\n1,100\n2,950\nMedian,525\n",
    ] {
        assert_eq!(counts(&class(content, TTFT_SLO)), [2, 2, 0, 0], "{content}");
    }
}

#[test]
fn many_subtotals_make_one_warning() {
    let content = format!(
        "id,outcome,ttft_ms\n{}",
        "a,completed,5\nSubtotal,,5\n".repeat(3000)
    );
    let report = report(content, "--slo ttft=1s");
    let warnings = report["warnings"].to_string();
    assert_has(&warnings, "left out (3,000 times, first on line 3)");
    assert!(warnings.len() < 1000, "{warnings}");
}

#[test]
fn every_key_of_the_record_reads_from_a_table_and_from_json() {
    let json = r#"{"outcome":"completed","labels":{"tenant":"blue"},"finish_word":"length","ttft_ms":100,"ttfa_ms":3000,"answer_chunks":5,"reader_wait_ms":0,"reading_pace_ms":50,"consumer_wait_ms":7,"pauses":["tool"],"stages_ms":{"tool":9},"generates":true,"unclassed":false}
{"outcome":"completed","e2e_ms":5,"generates":false,"unclassed":true}"#;
    let table = "outcome,labels.tenant,finish_word,ttft_ms,ttfa_ms,answer_chunks,reader_wait_ms,reading_pace_ms,consumer_wait_ms,pauses,stages_ms,generates,unclassed,e2e_ms\n\
                 completed,blue,length,100,3000,5,0,50,7,['tool'],{'tool': 9},True,False,\n\
                 completed,,,,,,,,,,,False,True,5\n";
    let slo = "--slo ttfa=1s,reader_wait=1s,miss_on=length";
    for content in [json, &json.replace("_ms\"", "Ms\""), table] {
        let report = report(content, slo);
        let class = &report["classes"]["default"];
        assert_eq!(counts(class), [1, 0, 1, 0], "{content}");
        assert_eq!(report["classes"]["embedding"]["good"], 1, "{content}");
        assert_eq!(
            class["failed"],
            json!({"completion": 0, "finish": 1, "reader_wait": 0, "ttfa": 1}),
            "{content}"
        );
        assert!(
            !report["warnings"].to_string().contains("not read"),
            "{content}"
        );
    }
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn files_that_were_once_misread() {
    let corpus = std::path::PathBuf::from(
        std::env::var_os("GOODPUT_CORPUS").expect("GOODPUT_CORPUS is set"),
    );
    let read = |name| std::fs::read(corpus.join("faults").join(name)).unwrap();
    for (name, expected, samples) in [
        ("status-code-column.csv", [30, 15, 15, 0], 15),
        ("zero-ttft-no-tokens.jsonl", [3, 0, 3, 0], 0),
        ("swapped-header.csv", [2, 2, 0, 0], 2),
        ("llmperf-individual.json", [3, 2, 1, 0], 2),
        ("guidellm-benchmarks.json", [1, 1, 0, 0], 1),
    ] {
        let class = class(read(name), TTFT_SLO);
        let found = class["ttft_ms"]["count"].as_u64().unwrap_or(0);
        assert_eq!((counts(&class), found), (expected, samples), "{name}");
    }
    for (name, cause) in [
        ("open-quote.csv", "line 32"),
        ("sglang-summary.jsonl", "--output-details"),
    ] {
        assert_has(Folder::with("log", read(name)).error("report log"), cause);
    }
}
