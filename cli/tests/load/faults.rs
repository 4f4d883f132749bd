//! `bench` against servers that refuse, die or hang.

use serde_json::Value;

use crate::command::{Folder, Running, eventually, figure};
use crate::mock::{Mock, Reply, Script, TOKEN, answer, document, stream};

/// Ten requests, with limits that a busy machine cannot break.
const TEN: &str = "--model m --rate 20 --arrivals constant --duration 500ms --slo e2e=1m";

fn outcomes(records: &[Value], outcome: &str) -> usize {
    records
        .iter()
        .filter(|record| record["outcome"] == outcome)
        .count()
}

#[test]
fn a_refused_first_request_stops_the_run_with_the_servers_message() {
    let cases: [(Script, &str); 7] = [
        (
            |_| document("401 x", r#"{"error":{"message":"Bad key"}}"#),
            "401 Unauthorized: Bad key",
        ),
        (
            |_| document("404 x", r#"{"detail":"No such route"}"#),
            "No such route",
        ),
        (|_| document("502 x", "upstream\n\x1b[2Jis down"), "is down"),
        (|_| document("308 x\r\nlocation: /new", ""), "moved to /new"),
        (
            |_| document("200 OK\r\ncontent-type: text/html", "<html>Hi</html>"),
            "failed: the body is a web page",
        ),
        (
            |_| Reply::Close(stream("data: {\"error\":{\"message\":\"No model m\"}}\n\n")),
            "No model m",
        ),
        (|_| Reply::Close(String::new()), "connection closed"),
    ];
    for (script, cause) in cases {
        let (folder, server) = (Folder::new(), Mock::start(script));
        std::fs::write(folder.path().join("run.jsonl"), "an earlier run").unwrap();
        let message = folder.refusal(&format!("bench --url {} {TEN} --out run.jsonl", server.url));
        assert!(
            message.contains(cause) && !message.contains('\x1b'),
            "{message}"
        );
        assert_eq!(server.seen().len(), 1);
        assert_eq!(folder.read("run.jsonl"), "an earlier run");
    }
}

#[test]
fn a_port_that_nobody_listens_on_is_named() {
    // Bound, so that it stays ours, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    for model in ["--model m", ""] {
        let message =
            Folder::new().refusal(&format!("bench --url {address} {model} --timeout 20s"));
        assert!(
            message.contains(&address) && message.contains("connect"),
            "{message}"
        );
    }
}

#[test]
fn a_server_that_dies_midway_gives_misses_and_a_report() {
    let server = Mock::start(|number| match number {
        0..=4 => answer(),
        5 => Reply::Close(stream(TOKEN)),
        _ => Reply::Close(String::new()),
    });
    let folder = Folder::new();
    let report = folder.json(&format!("bench --url {} {TEN} --out run.jsonl", server.url));
    assert_eq!(
        (figure(&report, "good"), figure(&report, "miss")),
        (4.0, 6.0)
    );
    let records = folder.records("run.jsonl");
    assert_eq!(
        (outcomes(&records, "cut_off"), outcomes(&records, "failed")),
        (1, 5)
    );
}

#[test]
fn a_server_that_hangs_midway_gives_timeouts_and_a_report() {
    let server = Mock::start(|number| match number {
        0 => answer(),
        1..=5 => Reply::Hang(stream(TOKEN)),
        _ => Reply::Hang(String::new()),
    });
    let folder = Folder::new();
    let report = folder.json(&format!(
        "bench --url {} {TEN} --timeout 5s --out run.jsonl",
        server.url
    ));
    assert_eq!(figure(&report, "miss"), 10.0);
    assert_eq!(outcomes(&folder.records("run.jsonl"), "timed_out"), 10);
}

#[test]
fn a_server_that_dies_between_the_runs_of_a_sweep_leaves_the_earlier_ones() {
    let server = Mock::start(|number| {
        if number <= 2 {
            answer()
        } else {
            document("500 x", "gone")
        }
    });
    let words = "--model m --sweep rate=10,20 --arrivals constant --duration 200ms --json";
    let output = Folder::new()
        .command(&format!("bench --url {} {words}", server.url))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("gone"));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["sweep"]["points"].as_array().unwrap().len(), 1);
}

#[test]
fn no_request_is_sent_on_a_connection_that_the_server_is_done_with() {
    // It promises keep-alive, and never answers a second request.
    let server = Mock::start(|_| {
        let body = format!("{TOKEN}data: [DONE]\n\n");
        let head = "HTTP/1.1 200 OK\r\nconnection: keep-alive";
        Reply::Hang(format!(
            "{head}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        ))
    });
    let report = Folder::new().json(&format!("bench --url {} {TEN} --timeout 20s", server.url));
    assert_eq!(figure(&report, "good"), 10.0);
}

#[test]
fn an_arrival_past_the_cap_is_a_miss_and_is_never_sent() {
    let server = Mock::start(|number| {
        if number == 0 {
            answer()
        } else {
            Reply::Hang(String::new())
        }
    });
    let folder = Folder::new();
    let run = format!(
        "bench --url {} {TEN} --max-open 3 --timeout 5s --out run.jsonl",
        server.url
    );
    let report = folder.json(&run);
    assert_eq!(figure(&report, "miss"), 3.0);
    assert_eq!(outcomes(&folder.records("run.jsonl"), "invalid"), 7);
    assert!(report["reasons"].to_string().contains("held back 7"));
    assert_eq!(report["schedule"]["turned_away"], 7);
    assert_eq!(server.seen().len(), 1 + 3);
}

#[test]
fn a_closed_loop_does_not_hammer_a_dead_server() {
    let server = Mock::start(|number| {
        if number == 0 {
            answer()
        } else {
            document("503 x", "busy")
        }
    });
    let report = Folder::new().json(&format!(
        "bench --url {} --model m --concurrency 2 --duration 1s",
        server.url
    ));
    assert!((1.0..=20.0).contains(&figure(&report, "miss")));
    assert!(report["warnings"].to_string().contains("503"));
}

#[test]
fn a_schedule_that_cannot_be_kept_is_reported() {
    let server = Mock::start(|_| answer());
    let words = "--model m --rate 1e5 --arrivals constant --duration 200us --prompt-tokens 200000";
    let report = Folder::new().json(&format!("bench --url {} {words}", server.url));
    assert!(
        report["warnings"]
            .to_string()
            .contains("could not keep its schedule")
    );
    let lateness = report["schedule"]["lateness_max_ms"].as_f64().unwrap();
    assert!(
        figure(&report, "ttft_ms/max") >= lateness,
        "lateness must be part of the latency"
    );
}

#[cfg(unix)]
#[test]
fn ctrl_c_keeps_what_was_measured_and_blames_the_server_only_for_lateness() {
    for (ttft, misses) in [("10m", 0.0), ("1us", 5.0)] {
        let server = Mock::start(|number| {
            if number <= 3 {
                answer()
            } else {
                Reply::Hang(String::new())
            }
        });
        let folder = Folder::new();
        let words = format!("--model m --concurrency 2 --duration 10m --slo ttft={ttft}");
        let command = folder.command(&format!(
            "bench --url {} {words} --out run.jsonl --json",
            server.url
        ));
        let bench = crate::command::Running::start(command);
        eventually(|| server.seen().len() == 6);
        assert_eq!(folder.await_records("run.jsonl", 3).len(), 3);
        let output = bench.interrupt();
        assert_eq!(output.status.code(), Some(130));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(figure(&report, "miss"), misses);
        assert_eq!(figure(&report, "requests"), f64::max(3.0, misses));
        assert_eq!(
            folder.records("run.jsonl").len() as f64,
            figure(&report, "requests")
        );
    }
}

#[test]
fn a_body_is_read_by_its_framing() {
    const CHUNKED: &str = "200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
    fn chunk(text: &str) -> String {
        format!("{:x}\r\n{text}\r\n", text.len())
    }
    let server = Mock::start(|number| match number {
        0 => answer(),
        1 => document(
            &format!("100 Continue\r\n\r\nHTTP/1.1 {CHUNKED}"),
            &[&TOKEN[..9], &TOKEN[9..], "data: [DONE]\n\n", ""]
                .map(chunk)
                .concat(),
        ),
        2 => document(CHUNKED, &[TOKEN, ""].map(chunk).concat()),
        3 => document(CHUNKED, &chunk(TOKEN)),
        4 => document("200 OK\r\ncontent-length: 999", TOKEN),
        _ => Reply::Close("SSH-2.0\r\n".into()),
    });
    let url = server.url.replace("//", "//user:pass@");
    let run = format!("bench --url {url} --model m --concurrency 1 --requests 5");
    let records = Folder::new().run(&run);
    assert_eq!(
        Vec::from_iter(records.iter().map(|record| &record["outcome"])),
        ["completed", "cut_off", "failed", "failed", "failed"]
    );
    let (head, host) = (&server.seen()[1].head, &server.url["http://".len()..]);
    assert!(head.contains(&format!("host: {host}\r\n")), "{head}");
    assert!(head.contains("authorization: Basic dXNlcjpwYXNz"), "{head}");
}

/// The gate's reasons for one of the folder's files, at a target that its requests meet.
fn reasons_against(folder: &Folder, file: &str) -> String {
    let mut gate = folder.command(&format!("gate {file} --slo e2e=1m,target=50% --json"));
    let gate: Value = serde_json::from_slice(&gate.output().unwrap().stdout).unwrap();
    gate["reasons"].to_string()
}

#[cfg(unix)]
#[test]
fn a_run_that_is_stopped_or_killed_does_not_pass() {
    let stop = |run: Running| drop(run.interrupt());
    for (file, end) in [
        ("run.jsonl", stop as fn(Running)),
        ("run.jsonl", drop),
        ("run.csv", drop),
    ] {
        let server = Mock::start(|number| match number {
            0..=5 => answer(),
            _ => Reply::Hang(String::new()),
        });
        let (folder, url) = (Folder::new(), &server.url);
        let words = format!("bench --url {url} --model m --rate 20 --slo e2e=1m --out {file}");
        let run = Running::start(folder.command(&words));
        let log = || std::fs::read_to_string(folder.path().join(file)).unwrap_or_default();
        eventually(|| log().matches("completed").count() == 5);
        end(run);
        assert!(reasons_against(&folder, file).contains("cut short"));
        folder.write("without-facts", log());
        assert!(reasons_against(&folder, "without-facts").contains("cut short"));
    }
}

#[cfg(unix)]
#[test]
fn a_table_or_a_piped_run_shows_by_itself_whether_it_has_ended() {
    let folder = Folder::new();
    folder.text("sim --requests 30 --out run.csv");
    folder.write("copy", folder.read("run.csv"));
    assert_eq!(reasons_against(&folder, "copy"), "[]");

    for out in ["-", "/dev/stdout"] {
        let refusal = folder.refusal(&format!("sim --out {out}"));
        assert!(refusal.contains("is for the report"), "{refusal}");
    }
    let mut sim = folder.command("sim --requests 30 --out /dev/stderr");
    let piped = String::from_utf8(sim.output().unwrap().stderr).unwrap();
    let records: Vec<_> = piped.lines().filter(|it| it.starts_with('{')).collect();
    assert_eq!(records.len(), 30);
    folder.write("piped", records.join("\n"));
    assert_eq!(reasons_against(&folder, "piped"), "[]");
    folder.write("piped", records[..29].join("\n"));
    assert!(reasons_against(&folder, "piped").contains("cut short"));
}

#[test]
fn a_run_that_has_ended_passes_until_records_are_taken_out_of_it() {
    let folder = Folder::new();
    folder.text("sim --requests 30 --out run.jsonl");
    assert_eq!(reasons_against(&folder, "run.jsonl"), "[]");
    let log = folder.read("run.jsonl");
    let kept: String = log.split_inclusive('\n').take(10).collect();
    folder.write("run.jsonl", kept);
    assert!(
        reasons_against(&folder, "run.jsonl").contains("(20 on a bad line, undated or dropped")
    );
}

#[cfg(unix)]
#[test]
fn a_named_pipe_gets_every_run_of_a_sweep() {
    let folder = Folder::new();
    let pipe = folder.path().join("pipe");
    let made = std::process::Command::new("mkfifo").arg(&pipe).status();
    assert!(made.unwrap().success());
    let _sweep = Running::start(folder.command("sim --requests 30 --sweep rate=2,4 --out pipe"));
    assert_eq!(std::fs::read_to_string(pipe).unwrap().lines().count(), 60);
}
