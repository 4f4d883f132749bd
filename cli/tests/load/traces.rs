//! `--trace`.

use std::path::Path;

use serde_json::json;

use crate::command::{Folder, arrivals, column, figure, number};
use crate::mock::{Mock, answer};

const AZURE: &str = "TIMESTAMP,ContextTokens,GeneratedTokens\r\n\
                     2023-11-16 18:17:03.5000000,40,4\r\n\
                     2023-11-16 18:17:04.5000000,50,5\r\n\
                     2023-11-16 18:19:03.5000000,60,6";

#[test]
fn a_trace_is_replayed_whole_unless_it_is_limited() {
    let folder = Folder::new();
    folder.write("t.csv", AZURE);
    let replay = |words| folder.run(&format!("sim --trace t.csv {words}"));
    let whole = replay("");
    assert_eq!(arrivals(&whole), [0, 1000, 120_000]);
    assert_eq!(column(&whole, "input_tokens"), [40.0, 50.0, 60.0]);
    assert_eq!(column(&whole, "output_tokens"), [4.0, 5.0, 6.0]);
    assert_eq!(arrivals(&replay("--speed 2")), [0, 500, 60_000]);
    assert_eq!(arrivals(&replay("--duration 1m")), [0, 1000]);
    assert_eq!(arrivals(&replay("--requests 1")), [0]);
}

#[test]
fn a_record_log_replays_as_the_run_that_wrote_it() {
    let folder = Folder::new();
    folder.write(
        "c.toml",
        "default_class = \"a\"\n[class.a]\nttft = \"1s\"\n[class.b]\ne2e = \"9s\"\n",
    );
    let first = folder.run("sim --config c.toml --mix a=1 --mix b=1 --duration 10s");
    folder.write("yesterday.jsonl", folder.read("run.jsonl"));
    let again = folder.run("sim --config c.toml --trace yesterday.jsonl");
    assert_eq!(first.len(), again.len());
    for (first, again) in first.iter().zip(&again) {
        for key in ["class", "input_tokens", "output_tokens"] {
            assert_eq!(first[key], again[key]);
        }
    }
    let mut times = arrivals(&first).into_iter().zip(arrivals(&again));
    assert!(times.all(|(first, again)| first.abs_diff(again) <= 1));
}

#[test]
fn equal_prefix_ids_give_equal_text_and_warm_the_simulated_cache() {
    let row = |at, tokens, ids: &[u32]| {
        let row =
            json!({ "timestamp": at, "input_length": tokens, "output_length": 2, "hash_ids": ids });
        format!("{row}\n")
    };
    let folder = Folder::new();
    let rows = [
        row(0, 1100, &[0, 1, 2]),
        row(100, 600, &[0, 3]),
        row(200, 700, &[0, 1]),
    ];
    folder.write("t.jsonl", rows.concat());
    let server = Mock::start(|_| answer());
    folder.text(&format!(
        "bench --url {} --model m --trace t.jsonl",
        server.url
    ));
    let bodies = server.bodies();
    let texts = bodies
        .iter()
        .map(|body| body["messages"][0]["content"].as_str().unwrap());
    let mut words: Vec<Vec<_>> = texts.map(|text| text.split(' ').collect()).collect();
    words.sort_by_key(Vec::len);
    assert_eq!(Vec::from_iter(words.iter().map(Vec::len)), [600, 700, 1100]);
    assert_eq!(words[0][..512], words[2][..512]);
    assert_ne!(words[0][512..520], words[2][512..520]);
    assert_eq!(words[1], words[2][..700]);

    let records = folder.run("sim --trace t.jsonl --prefix-cache");
    assert_eq!(column(&records, "cached_tokens"), [0.0, 512.0, 688.0]);
}

#[test]
fn the_search_finds_the_speed_at_which_a_trace_fills_the_server() {
    let rows = (0..200).map(|n| format!("{},m,10,100,110,API log\n", n * 4));
    let header = "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n";
    let folder = Folder::new();
    folder.write("t.csv", header.to_owned() + &rows.collect::<String>());
    // It serves one request a second, and the trace has one in four.
    let server = "--cap 1 --decode-base 10ms --decode-per-sequence 0ms --slo ttft=100ms";
    let found = folder.json(&format!("sim {server} --trace t.csv --capacity"))["capacity"].take();
    assert_eq!(
        json!([found["over"], found["value"]]),
        json!(["speed", 4.0])
    );
    assert!((number(&found["rate_rps"]) - 1.0).abs() < 0.01, "{found}");
}

#[test]
fn options_that_a_trace_would_overrule_are_refused() {
    let folder = Folder::new();
    folder.write("t.csv", AZURE);
    for (words, cause) in [
        ("--trace t.csv --rate 3", "cannot be used with"),
        ("--trace t.csv --turns 3", "cannot be used with"),
        ("--trace t.csv --sweep rate=1,2", "only the speed"),
        ("--trace t.csv --warmup 3m", "all of it would be --warmup"),
        ("--trace t.csv --speed 1e-30", "a century"),
        ("--trace t.csv --out t.csv", "would overwrite"),
        ("--trace none.csv", "none.csv"),
        ("--speed 2 --rate 3", "--trace"),
        ("--sweep speed=1,2", "--trace"),
        ("--prompts t.csv", "--trace"),
    ] {
        let message = folder.refusal(&format!("sim {words}"));
        assert!(message.contains(cause), "{words}: {message}");
    }
}

#[test]
#[ignore = "reads the public traces in GOODPUT_CORPUS"]
fn azures_code_trace_is_replayed_whole() {
    let corpus = std::env::var("GOODPUT_CORPUS").unwrap();
    let trace = Path::new(&corpus).join("traces/AzureLLMInferenceTrace_code.csv");
    let rows = std::fs::read_to_string(&trace).unwrap();
    let last_cell = |row: &str| row.rsplit(',').next()?.parse::<f64>().ok();
    let report = Folder::new().json(&format!("sim --trace {}", trace.display()));
    assert_eq!(figure(&report, "outcomes/completed"), 8819.0);
    let generated: f64 = rows.lines().filter_map(last_cell).sum();
    assert_eq!(figure(&report, "output_tokens"), generated);
}
