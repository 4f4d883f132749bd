//! `bench` against `sim --listen`. A busy machine only makes things later, so these tests set lower
//! bounds alone; the benchmark measures how closely the two sides agree.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::command::{Folder, eventually, figure, number};

const SHORT: &str = "--prompt-tokens 20..40 --output-tokens 3..9 --slo e2e=1m";
const TEN: &str = "--rate 20 --arrivals constant --duration 500ms";

fn send(url: &str, request_line: &str, body: &str) -> TcpStream {
    let mut connection = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "{request_line} HTTP/1.0\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    connection.write_all((head + body).as_bytes()).unwrap();
    connection
}

fn fetch(url: &str, request_line: &str, body: &str) -> String {
    std::io::read_to_string(send(url, request_line, body)).unwrap()
}

fn sizes(records: &[Value]) -> Vec<(Option<u64>, Option<u64>)> {
    let size = |record: &Value| {
        (
            record["input_tokens"].as_u64(),
            record["output_tokens"].as_u64(),
        )
    };
    let mut sizes: Vec<_> = records.iter().map(size).collect();
    sizes.sort_unstable();
    sizes
}

#[test]
fn client_and_server_record_the_same_requests_as_virtual_time_does() {
    for mode in ["", "--no-stream"] {
        let folder = Folder::new();
        let (_server, url) = folder.listen("--out server.jsonl");
        let report = folder.json(&format!(
            "bench --url {url} {TEN} {SHORT} {mode} --warmup 100ms --out client.jsonl"
        ));
        assert_eq!(figure(&report, "good"), 10.0);
        let (client, server) = (
            folder.records("client.jsonl"),
            folder.await_records("server.jsonl", 13),
        );
        for ours in &client {
            let theirs = server
                .iter()
                .find(|theirs| theirs["id"] == ours["id"])
                .unwrap();
            for key in [
                "outcome",
                "model",
                "streamed",
                "chunks",
                "input_tokens",
                "output_tokens",
            ] {
                assert!(
                    !ours[key].is_null() && ours[key] == theirs[key],
                    "{key}: {ours} {theirs}"
                );
            }
            assert_eq!(ours["streamed"], mode.is_empty());
            assert!(number(&ours["ttft_ms"]) >= number(&theirs["stages_ms"]["prefill"]));
        }
        folder.text(&format!(
            "sim {TEN} {SHORT} --warmup 100ms --out virtual.jsonl"
        ));
        assert_eq!(sizes(&client), sizes(&folder.records("virtual.jsonl")));
    }
}

#[test]
fn an_open_loop_keeps_sending_to_a_saturated_server_and_a_closed_loop_does_not() {
    let folder = Folder::new();
    // One request takes 200 ms.
    let (_server, url) = folder.listen("--cap 1 --decode-base 100ms --decode-per-sequence 0ms");
    let run = |load| {
        folder.json(&format!(
            "bench --url {url} --prompt-tokens 5 --output-tokens 2 {load}"
        ))
    };
    let open = run(TEN);
    assert_eq!(figure(&open, "requests"), 10.0);
    // The last arrives by 450 ms, and its first token comes after nine answers and one step.
    assert!(figure(&open, "ttft_ms/max") >= 1900.0 - 450.0 - 1.0);
    let closed = run("--concurrency 1 --duration 500ms");
    assert!(figure(&closed, "requests") <= 3.0);
    assert!(closed["warnings"].to_string().contains("Closed loop"));
}

#[test]
fn a_search_through_the_network_finds_the_number_of_slots() {
    let folder = Folder::new();
    // With a slot the first token takes 20 ms; without one, 4 s.
    let (_server, url) = folder.listen("--cap 2 --decode-base 20ms --decode-per-sequence 0ms");
    let traffic =
        "--prompt-tokens 5 --output-tokens 200 --duration 2s --concurrency 2 --max-open 3";
    let report = folder.json(&format!(
        "bench --url {url} {traffic} --slo ttft=2500ms --capacity"
    ));
    assert_eq!(
        (
            &report["capacity"]["held_at"],
            &report["capacity"]["broke_at"]
        ),
        (&2.0.into(), &3.0.into())
    );
}

#[test]
fn a_wrong_model_or_path_gets_the_servers_message() {
    let folder = Folder::new();
    let (_server, url) = folder.listen("--model tiny");
    let message = folder.refusal(&format!("bench --url {url} --model huge"));
    assert!(
        message.contains("404 Not Found: the model `huge` does not exist"),
        "{message}"
    );
    let message = folder.refusal(&format!("bench --url {url}/v2 --model tiny"));
    assert!(
        message.contains("nothing is served at /v2/chat/completions"),
        "{message}"
    );
}

#[test]
fn metrics_count_answers_refusals_and_clients_that_left() {
    let (_server, url) = Folder::new().listen("--cap 1");
    let chat = "POST /v1/chat/completions";
    let mut leaver = send(
        &url,
        chat,
        r#"{"model":"m","messages":[],"stream":true,"max_tokens":1000000}"#,
    );
    leaver.read_exact(&mut [0; 1000]).unwrap();
    drop(leaver);
    // The only slot must have been freed for this to be answered.
    let answer = fetch(
        &url,
        chat,
        r#"{"model":"m","messages":[{"content":"a b c"}],"max_tokens":2}"#,
    );
    assert!(
        answer.contains(" token token\"") && answer.contains("\"prompt_tokens\":3"),
        "{answer}"
    );
    for bad in [
        r#"{"model":"m"}"#,
        r#"{"model":"m","messages":[],"max_tokens":0}"#,
    ] {
        assert!(fetch(&url, chat, bad).contains(" 400 "));
    }
    eventually(|| {
        let page = fetch(&url, "GET /metrics", "");
        [("cancelled", 1), ("completed", 1), ("invalid", 2)]
            .iter()
            .all(|(outcome, count)| {
                let label = format!("outcome=\"{outcome}\"");
                let lines = page
                    .lines()
                    .filter(|line| line.starts_with("llm_requests_total") && line.contains(&label));
                lines
                    .filter_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok())
                    .sum::<u32>()
                    == *count
            })
    });
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_the_server_with_every_request_recorded() {
    let folder = Folder::new();
    let (server, url) = folder.listen("--out server.jsonl");
    let mut open = send(
        &url,
        "POST /v1/chat/completions",
        r#"{"messages":[],"stream":true,"max_tokens":1000000}"#,
    );
    open.read_exact(&mut [0; 1]).unwrap();
    assert!(server.interrupt().status.success());
    assert_eq!(folder.records("server.jsonl").len(), 1);
}
