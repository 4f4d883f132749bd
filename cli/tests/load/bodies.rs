//! What the user wrote is sent or refused, and a run that differs from its plan says so.

use serde_json::{Value, json};

use crate::command::{Folder, figure, succeeded};
use crate::mock::{Mock, Reply, TOKEN, answer, document, stream};

const ONE: &str = "--model m --concurrency 1 --requests 1 --slo e2e=1m";

/// The body and the record of one line of a prompt file.
fn send(line: &Value, words: &str) -> (Value, Value) {
    let (folder, url) = (Folder::new(), Mock::start(|_| answer()));
    folder.write("p", line.to_string());
    let run = format!("bench --url {} {ONE} --prompts p {words}", url.url);
    let record = folder.run(&run).remove(0);
    (url.bodies().remove(0), record)
}

#[test]
fn the_fields_of_a_line_are_sent_unless_an_option_sets_them() {
    let line = json!({
        "messages": [{ "role": "user", "content": "Hi", "name": "a" }],
        "tools": [{ "type": "function", "function": { "name": "f" } }],
        "response_format": { "type": "json_object" },
        "model": "m", "temperature": 0.2, "max_completion_tokens": 7, "stream": false,
    });
    let (body, record) = send(&line, "");
    assert_eq!(body, line);
    assert_eq!(record["target_tokens"], 7);

    let mut other = line.clone();
    other["model"] = "other".into();
    let (body, record) = send(&other, "--temperature 1 --output-tokens 99");
    let sent = ["model", "temperature", "max_completion_tokens"].map(|key| &body[key]);
    assert_eq!(json!(sent), json!(["m", 1.0, 99]));
    assert_eq!(record["model"], "m");
}

#[test]
fn a_field_that_no_server_takes_is_named_and_sent_only_on_request() {
    let line = json!({ "prompt": "Hi", "user_email": "a@example.org", "top_k": 4 });
    let (folder, server) = (Folder::new(), Mock::start(|_| answer()));
    folder.write("p", line.to_string());
    let run = format!("bench --url {} {ONE} --prompts p --out r", server.url);
    let said = folder.command(&run).output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().contains("user_email"));
    assert_eq!(server.bodies()[0].get("user_email"), None);
    assert!(
        folder
            .read("r.meta.json")
            .contains(r#"top_k\":\"as in the file"#)
    );

    let (body, _) = send(&line, "--send-field user_email");
    assert_eq!(body["user_email"], "a@example.org");
}

#[test]
fn a_limit_given_as_a_parameter_is_the_only_one_and_is_recorded() {
    let (body, record) = send(
        &json!({ "prompt": "Hi" }),
        "--param max_completion_tokens=3",
    );
    assert_eq!(
        json!([body["max_tokens"], record["target_tokens"]]),
        json!([null, 3])
    );
}

#[test]
fn anthropics_system_blocks_keep_their_cache_control() {
    let block = json!({ "type": "text", "text": "a", "cache_control": { "type": "ephemeral" } });
    let messages = json!([
        { "role": "system", "content": [block] },
        { "role": "user", "content": "Hi" },
    ]);
    let line = json!({ "system": "first", "messages": messages });
    let (body, _) = send(&line, "--api anthropic");
    assert_eq!(
        body["system"],
        json!([{ "type": "text", "text": "first" }, block])
    );
}

#[test]
fn what_an_api_has_no_place_for_is_refused() {
    let server = Mock::start(|_| answer());
    for (message, cause) in [
        (json!({ "role": "a", "tool_calls": [] }), "tool_calls"),
        (
            json!({ "role": "user", "content": [{ "type": "image_url" }] }),
            "only text",
        ),
    ] {
        let folder = Folder::new();
        folder.write("p", json!({ "messages": [message] }).to_string());
        let run = format!("bench --url {}/v1/completions --prompts p", server.url);
        let refusal = folder.refusal(&run);
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(server.seen().is_empty());
}

#[test]
fn the_responses_api_gets_its_own_path_and_body() {
    let server = Mock::start(|_| {
        Reply::Close(stream(concat!(
            "data: {\"type\":\"response.output_text.delta\",\"delta\":\"a\"}\n\n",
            "data: {\"type\":\"response.completed\",\"response\":{\"status\":\"completed\"}}\n\n",
        )))
    });
    let folder = Folder::new();
    folder.write("p", r#"{"prompt":"Hi","max_tokens":20}"#);
    let run = format!("bench --url {}/v1/responses {ONE} --prompts p", server.url);
    assert_eq!(figure(&folder.json(&run), "good"), 1.0);
    let seen = &server.seen()[1];
    assert!(seen.head.starts_with("POST /v1/responses "));
    let input = json!([{ "type": "message", "role": "user", "content": "Hi" }]);
    assert_eq!(
        seen.body,
        json!({ "model": "m", "stream": true, "max_output_tokens": 20, "input": input })
    );
}

#[test]
fn headers_are_sent_in_place_of_ours_and_their_values_are_never_written_down() {
    let server = Mock::start(|number| match number {
        0 => answer(),
        _ => document("401 x", r#"{"error":{"message":"Wrong: hush-hush-1"}}"#),
    });
    let folder = Folder::new();
    let mut command = folder.command(&format!("bench --url {} {ONE} --out r.jsonl", server.url));
    for header in ["Authorization: Basic hush-hush-1", "x-a: 1", "x-a: 2"] {
        command.args(["--header", header]);
    }
    let report = succeeded(command.env("OPENAI_API_KEY", "k").output().unwrap());
    for seen in server.seen() {
        let lines = seen.head.lines();
        let ours = |line: &&str| line.starts_with("authorization") || line.starts_with("x-a");
        assert_eq!(
            Vec::from_iter(lines.filter(ours)),
            ["authorization: Basic hush-hush-1", "x-a: 1", "x-a: 2"]
        );
    }
    let written = report + &folder.read("r.jsonl.meta.json");
    assert!(written.contains("401") && !written.contains("hush"));
}

#[test]
fn answers_far_short_of_their_planned_length_draw_a_warning() {
    // Each answer has two tokens.
    let server = Mock::start(|_| answer());
    let warnings = |words| {
        let report = Folder::new().json(&format!("bench --url {} {ONE} {words}", server.url));
        report["warnings"].to_string()
    };
    let forced = warnings("--output-tokens 200 --ignore-eos");
    assert!(forced.contains("2 of 200") && forced.contains("does not honour"));
    assert!(warnings("--output-tokens 200").contains("With --ignore-eos"));
    assert!(!warnings("--output-tokens 2 --ignore-eos").contains("lighter"));
}

#[test]
fn a_load_does_not_hold_if_the_server_cuts_its_answers() {
    fn ending_with(finish: &str) -> Reply {
        let choices = [json!({"delta": {}, "finish_reason": finish})];
        let end = json!({"choices": choices, "usage": {"completion_tokens": 3}});
        let tokens = TOKEN.repeat(3);
        Reply::Close(stream(&format!("{tokens}data: {end}\n\ndata: [DONE]\n\n")))
    }
    let uncounted = |_| {
        let end = json!({"choices": [{"delta": {}, "finish_reason": "length"}]});
        let tokens = TOKEN.repeat(12);
        Reply::Close(stream(&format!("{tokens}data: {end}\n\ndata: [DONE]\n\n")))
    };
    for (server, options, is_cut) in [
        (Mock::start(|_| ending_with("length")), "", true),
        (Mock::start(|_| ending_with("content_filter")), "", true),
        (Mock::start(uncounted), "", true),
        (Mock::start(|_| ending_with("stop")), "--ignore-eos", true),
        (Mock::start(|_| ending_with("stop")), "", false),
    ] {
        let bench = format!("bench --url {} {ONE} --output-tokens 20", server.url);
        let said = Folder::new().text(&format!("{bench} {options}"));
        assert_eq!(said.contains("cut 100%"), is_cut, "{said}");
    }
}

#[test]
fn counts_far_from_the_plan_are_named() {
    let server = Mock::start(|_| {
        let usage =
            json!({"choices": [], "usage": {"prompt_tokens": 2050, "completion_tokens": 200}});
        Reply::Close(stream(&format!("{TOKEN}data: {usage}\n\ndata: [DONE]\n\n")))
    });
    let said = |words| Folder::new().text(&format!("bench --url {} {ONE} {words}", server.url));
    let both = said("--prompt-tokens 16000 --output-tokens 20");
    assert!(both.contains("1 prompt had 2,050 tokens on average, where 16,000 were sent"));
    assert!(both.contains("1 answer had 200 tokens on average, where 20 were asked for"));
    assert!(said("--prompt-tokens 500 --output-tokens 200").contains("where 500 were sent"));
    assert!(!said("--prompt-tokens 2000 --output-tokens 200").contains("on average"));
}

#[test]
fn a_request_that_fails_is_still_recorded_as_it_was_sent() {
    let server = Mock::start(|number| match number % 2 {
        0 => answer(),
        _ => document("500 x", "down"),
    });
    for (words, streamed) in [("--no-stream", false), ("", true)] {
        let record = &Folder::new().run(&format!("bench --url {} {ONE} {words}", server.url))[0];
        assert_eq!(
            json!([record["outcome"], record["streamed"]]),
            json!(["failed", streamed])
        );
    }
}

#[test]
fn a_table_has_every_key_of_the_records_and_gives_the_same_report() {
    let folder = Folder::new();
    let slo = "--slo ttft=30ms,ttfa=200ms,reader_wait=1s";
    let run = format!(
        "sim {slo} --turns 2 --prefix-cache --reasoning-tokens 9 --warmup 1s --duration 5s"
    );
    let (_server, url) = folder.listen("");
    let bench = format!("bench --url {url} {ONE} --output-tokens 3");
    let records = [folder.run(&bench), folder.run(&run)].concat();
    let direct = folder.json(&format!("{run} --out run.csv"));
    let saved = folder.json(&format!("report run.csv {slo}"));
    for key in ["good", "miss", "goodput_rps", "ttft_ms/p99", "ttfa_ms/p50"] {
        assert_eq!(figure(&saved, key), figure(&direct, key), "{key}");
    }
    let table = folder.read("run.csv");
    let columns: Vec<_> = table.lines().next().unwrap().split(',').collect();
    for (key, value) in records.iter().flat_map(|r| r.as_object().unwrap()) {
        let names = match value.as_object() {
            Some(inner) => inner.keys().map(|name| format!("{key}.{name}")).collect(),
            None => vec![key.clone()],
        };
        assert!(
            names.iter().all(|name| columns.contains(&&**name)),
            "{names:?}"
        );
    }
}

#[test]
fn a_text_in_a_table_stays_text() {
    let (folder, server) = (Folder::new(), Mock::start(|_| answer()));
    let run = "--model =a,\"b --concurrency 1 --requests 1 --out r.csv";
    folder.text(&format!("bench --url {} {run}", server.url));
    assert!(folder.read("r.csv").contains(",\"'=a,\"\"b\","));
}

#[test]
fn text_before_a_lone_closing_tag_is_reasoning_if_the_user_says_so() {
    let server = Mock::start(|_| {
        let closing = TOKEN.replace("\"a\"", "\"</think>\"");
        Reply::Close(stream(&format!("{TOKEN}{closing}{TOKEN}data: [DONE]\n\n")))
    });
    let run = format!("bench --url {} {ONE} --starts-in-reasoning", server.url);
    assert_eq!(Folder::new().run(&run)[0]["answer_chunks"], 1);
}
