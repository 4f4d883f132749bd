//! What `bench` sends, and what it writes down.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::command::{Folder, figure, succeeded};
use crate::mock::{Mock, Reply, TOKEN, answer, document, stream};

const FOUR: &str = "--model m --rate 40 --arrivals constant --duration 100ms --slo e2e=1m";

/// The bodies of a run, in an order that does not depend on timing, and its facts.
fn sent(folder: &Folder, words: &str) -> (Vec<Value>, Value) {
    let server = Mock::start(|_| answer());
    folder.text(&format!(
        "bench --url {} {FOUR} {words} --out run.jsonl",
        server.url
    ));
    let mut bodies = server.bodies();
    bodies.sort_by_key(|body| body["messages"].to_string());
    (
        bodies,
        serde_json::from_str(&folder.read("run.jsonl.meta.json")).unwrap(),
    )
}

/// The trial request is one of them.
fn distinct_prompts(server: &Mock) -> usize {
    let prompts = server
        .seen()
        .into_iter()
        .map(|seen| seen.body["messages"].to_string());
    prompts.collect::<HashSet<_>>().len()
}

#[test]
fn a_seed_decides_the_lengths_and_each_run_has_new_words() {
    let run = |words| sent(&Folder::new(), words);
    let (first, again, other) = (run("--seed 1"), run("--seed 1"), run("--seed 2"));
    let prompt = |body: &Value| body["messages"][0]["content"].as_str().unwrap().to_owned();
    let lengths = |bodies: &[Value]| -> HashSet<_> {
        let both = |body: &Value| (prompt(body).split(' ').count(), body["max_tokens"].as_u64());
        bodies.iter().map(both).collect()
    };
    assert_eq!(lengths(&first.0), lengths(&again.0));
    assert_ne!(lengths(&first.0), lengths(&other.0));
    let openings = first
        .0
        .iter()
        .chain(&again.0)
        .map(|body| prompt(body)[..60].to_owned());
    assert_eq!(openings.collect::<HashSet<_>>().len(), 8);
    assert_eq!(
        (&first.1["seed"], &other.1["seed"]),
        (&json!("1"), &json!("2"))
    );
    assert_eq!(first.1["prompt_set"], other.1["prompt_set"]);
    assert_ne!(
        first.1["prompt_set"],
        run("--prompt-tokens 50").1["prompt_set"]
    );
}

#[test]
fn options_reach_the_body_and_the_facts() {
    let words = "--prompt-tokens 7 --output-tokens 9 --temperature 0.7 --top-p 0.9 --ignore-eos \
                 --param top_k=40 --param user=ci --param stream_options=null \
                 --max-tokens-field max_completion_tokens --fact hardware=H100";
    let (mut bodies, facts) = sent(&Folder::new(), words);
    let messages = bodies[0]
        .as_object_mut()
        .unwrap()
        .remove("messages")
        .unwrap();
    assert_eq!(
        messages[0]["content"].as_str().unwrap().split(' ').count(),
        7
    );
    let expected = json!({
        "model": "m", "stream": true, "max_completion_tokens": 9, "temperature": 0.7, "top_p": 0.9,
        "ignore_eos": true, "top_k": 40, "user": "ci",
    });
    assert_eq!(bodies[0], expected);
    assert_eq!(facts["hardware"], "H100");
    assert!(
        facts["parameters"]
            .as_str()
            .unwrap()
            .contains(r#""temperature":0.7"#)
    );
}

#[test]
fn each_prompt_of_a_file_is_used_before_any_is_repeated() {
    let folder = Folder::new();
    let file = "{\"prompt\":\"one\",\"max_tokens\":3}\n{\"prompt\":\"two\",\"max_tokens\":8}\n";
    std::fs::write(folder.path().join("p.jsonl"), file).unwrap();
    let (bodies, _) = sent(&folder, "--prompts p.jsonl");
    let asked: Vec<_> = bodies
        .iter()
        .map(|b| json!([b["messages"][0]["content"], b["max_tokens"]]))
        .collect();
    assert_eq!(
        json!(asked),
        json!([["one", 3], ["one", 3], ["two", 8], ["two", 8]])
    );

    let server = Mock::start(|_| answer());
    let message = folder.refusal(&format!(
        "bench --url {} --prompts p.jsonl --out p.jsonl",
        server.url
    ));
    assert!(message.contains("would overwrite"), "{message}");
}

#[test]
fn a_sweep_goes_on_through_the_file_and_warns_when_it_runs_out() {
    for (rates, warns) in [("20,40", false), ("20,50", true)] {
        let (folder, server) = (Folder::new(), Mock::start(|_| answer()));
        std::fs::write(folder.path().join("p"), "a\nb\nc\nd\ne\nf").unwrap();
        let words = format!("--model m --sweep rate={rates} --arrivals constant --duration 100ms");
        let report = folder.json(&format!("bench --url {} {words} --prompts p", server.url));
        assert_eq!(report["warnings"].to_string().contains("ran out"), warns);
        assert_eq!(distinct_prompts(&server), 1 + 6);
    }
}

#[test]
fn the_runs_of_a_sweep_share_no_prompt() {
    let server = Mock::start(|_| answer());
    let words =
        "--model m --sweep rate=20,40 --arrivals constant --duration 100ms --prompt-tokens 12";
    Folder::new().text(&format!("bench --url {} {words}", server.url));
    assert_eq!(
        (server.seen().len(), distinct_prompts(&server)),
        (2 + 6, 1 + 6)
    );
}

#[test]
fn anthropic_gets_its_own_path_headers_and_body() {
    let server = Mock::start(|_| {
        Reply::Close(stream(concat!(
            "data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":5}}}\n\n",
            "data: {\"type\":\"content_block_delta\",\"delta\":{\"type\":\"text_delta\",\"text\":\"a\"}}\n\n",
            "data: {\"type\":\"message_delta\",\"delta\":{\"stop_reason\":\"end_turn\"}}\n\n",
            "data: {\"type\":\"message_stop\"}\n\n",
        )))
    });
    let folder = Folder::new();
    let turns =
        json!([{ "role": "system", "content": "Be brief." }, { "role": "user", "content": "Hi" }]);
    std::fs::write(
        folder.path().join("p"),
        json!({ "messages": turns, "max_tokens": 5 }).to_string(),
    )
    .unwrap();
    let mut command = folder.command(&format!(
        "bench --url {} --api anthropic --api-key-env ANTHROPIC_API_KEY {FOUR} --prompts p --json",
        server.url
    ));
    let report = succeeded(command.env("ANTHROPIC_API_KEY", "k-1").output().unwrap());
    assert_eq!(figure(&serde_json::from_str(&report).unwrap(), "good"), 4.0);
    let seen = &server.seen()[1];
    for part in [
        "POST /v1/messages ",
        "x-api-key: k-1",
        "authorization: Bearer k-1",
        "anthropic-version: 2023-06-01",
    ] {
        assert!(seen.head.contains(part), "{}", seen.head);
    }
    let body = json!({ "model": "m", "stream": true, "max_tokens": 5, "system": "Be brief.", "messages": [turns[1]] });
    assert_eq!(seen.body, body);
}

#[test]
fn the_key_is_sent_and_never_written_down() {
    let server = Mock::start(|number| match number {
        0 | 1 => answer(),
        _ => document(
            "401 x",
            r#"{"error":{"message":"Wrong key sk-hush for token=query-hush"}}"#,
        ),
    });
    let folder = Folder::new();
    let url = format!("{}/v1?token=query-hush", server.url);
    let mut command = folder.command(&format!(
        "bench --url {url} {FOUR} --api-key-env KEY --out r.jsonl --html r.html"
    ));
    let output = command.env("KEY", "sk-hush").output().unwrap();
    assert!(
        server
            .seen()
            .iter()
            .all(|seen| seen.head.contains("authorization: Bearer sk-hush"))
    );
    let mut written = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8(bytes).unwrap())
        .concat();
    written.extend(["r.jsonl", "r.jsonl.meta.json", "r.html"].map(|name| folder.read(name)));
    assert!(
        written.contains("Wrong key ***") && !written.contains("hush"),
        "{written}"
    );

    let message = folder.refusal(&format!("bench --url {url} --api-key-env sk-hush"));
    assert!(
        message.contains("is not set") && !message.contains("hush"),
        "{message}"
    );
}

#[test]
fn a_model_must_be_named_when_the_server_has_several() {
    let server = Mock::start(|_| document("200 OK", r#"{"data":[{"id":"small"},{"id":"large"}]}"#));
    let message = Folder::new().refusal(&format!("bench --url {}", server.url));
    assert!(
        message.contains("give --model") && message.contains("small, large"),
        "{message}"
    );
}

#[test]
fn bad_options_are_refused_before_any_request() {
    assert!(Folder::new().refusal("bench").contains("--url"));
    let server = Mock::start(|_| answer());
    for (words, cause) in [
        ("--concurrency 9 --max-open 8", "above --max-open"),
        ("--prompts missing.txt", "missing.txt"),
        ("--slo ttft=1", "unit"),
        ("--html nowhere/r.html", "folder"),
        ("--fact hardware", "KEY=VALUE"),
        ("--out run.parquet", "not .parquet"),
        ("--header x-tenant", "NAME: VALUE"),
        ("--header content-length:5", "cannot set content-length"),
        ("--ca-cert ca.pem", "https://"),
        ("--param messages=[]", "--prompts"),
    ] {
        let message = Folder::new().refusal(&format!("bench --url {} {words}", server.url));
        assert!(message.contains(cause), "{words}: {message}");
    }
    assert!(server.seen().is_empty());
}

const BRIEFLY: &str = "--model m --rate 40 --arrivals constant --duration 100ms";

#[test]
fn an_answer_in_one_piece_is_judged_as_what_was_asked_for() {
    let server = Mock::start(|_| {
        let body = r#"{"choices":[{"index":0,"message":{"content":"a"},"finish_reason":"stop"}],"usage":{"completion_tokens":9}}"#;
        document("200 OK\r\ncontent-type: application/json", body)
    });
    // No first token comes within a microsecond, but nine tokens may take eight minutes.
    for (option, verdict) in [("", "miss"), ("--no-stream", "good")] {
        let folder = Folder::new();
        folder.text(&format!(
            "bench --url {} {BRIEFLY} --slo ttft=0.001ms,tpot=1m {option} --out run.jsonl",
            server.url
        ));
        let record = &folder.records("run.jsonl")[0];
        assert_eq!(record["streamed"], option.is_empty(), "{record}");
        assert_eq!(record["verdict"], verdict, "{record}");
    }
}

#[test]
fn a_table_holds_what_the_judge_reads() {
    let server = Mock::start(|_| {
        let long = TOKEN.replace("\"a\"", "\"several tokens in one chunk\"");
        Reply::Close(stream(&format!("{long}{long}data: [DONE]\n\n")))
    });
    let folder = Folder::new();
    folder.text(&format!(
        "bench --url {} {BRIEFLY} --out run.csv",
        server.url
    ));
    let report = folder.json("report run.csv");
    let record = &report["classes"]["default"]["worst"][0]["record"];
    assert_eq!([&record["text_bytes"], &record["chunks"]], [27, 2]);
    assert_eq!(record["answer_bytes"], 54);
}

#[test]
fn a_server_that_ends_its_answers_at_once_passes_only_if_that_was_asked_for() {
    let server = Mock::start(|_| Reply::Close(stream(&format!("{TOKEN}data: [DONE]\n\n"))));
    let run = format!(
        "bench --url {} --model m --rate 50 --requests 5",
        server.url
    );
    let slo = "--slo ttft=1m,tpot=1m,min_samples=5";
    for (tokens, status) in [(50, 3), (1, 0)] {
        let folder = Folder::new();
        folder.text(&format!("{run} --output-tokens {tokens} --out run.jsonl"));
        let gate = folder.command(&format!("gate run.jsonl {slo}")).output();
        assert_eq!(gate.unwrap().status.code(), Some(status), "{tokens}");
    }
}
