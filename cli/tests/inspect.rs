//! `goodput inspect`, run as a user runs it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};

const BODY: &str = r#"data: {"id":"chatcmpl-1","model":"small","choices":[{"index":0,"delta":{"role":"assistant"}}]}

data: {"id":"chatcmpl-1","model":"small","choices":[{"index":0,"delta":{"content":"Hé"}}]}

data: {"id":"chatcmpl-1","model":"small","choices":[{"index":0,"delta":{"content":"llo"},"finish_reason":"length"}]}

data: {"id":"chatcmpl-1","model":"small","choices":[],"usage":{"prompt_tokens":12,"completion_tokens":2}}

data: [DONE]

"#;

fn run(file: &Path, flags: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_goodput"))
        .arg("inspect")
        .arg(file)
        .args(flags)
        .output()
        .unwrap()
}

fn inspect(body: impl AsRef<[u8]>, flags: &[&str]) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(body.as_ref()).unwrap();
    let output = run(file.path(), flags);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn as_json(body: impl AsRef<[u8]>) -> Value {
    serde_json::from_str(&inspect(body, &["--json"])).unwrap()
}

#[test]
fn the_manual_shows_what_it_prints() {
    let printed = inspect(BODY, &[]);
    assert!(printed.contains("chunk 2, finish length"), "{printed}");
    assert!(
        include_str!("../../docs/formats.md").contains(&printed),
        "{printed}"
    );
}

#[test]
fn json_is_one_object_however_the_file_was_saved() {
    let expected = json!({
        "dialect": "openai-chat", "streamed": true, "model": "small", "events": 5, "chunks": 2,
        "first_chunk_event": 1, "input_tokens": 12, "cached_tokens": null, "output_tokens": 2,
        "outcome": "completed", "finish": "length", "error": null, "broken_events": 0,
        "reasoning_chunks": 0, "finish_word": "length", "generates": true,
    });
    let windows = format!("\u{feff}{}", BODY.replace('\n', "\r\n"));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(BODY.as_bytes()).unwrap();
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        BODY.into(),
        BODY.trim_end().into(),
        windows.into_bytes(),
        utf16,
        gzip.finish().unwrap(),
    ] {
        assert_eq!(as_json(saved), expected);
    }
}

#[test]
fn every_outcome_exits_with_0() {
    for (body, outcome) in [
        ("", "cut_off"),
        (&BODY[..200], "cut_off"),
        ("<html>", "unreadable"),
        (r#"{"error":"no"}"#, "failed"),
    ] {
        let found = as_json(body);
        assert_eq!(
            json!([found["outcome"], found["output_tokens"], found["finish"]]),
            json!([outcome, null, null])
        );
        assert!(inspect(body, &[]).contains(&format!("outcome        {outcome}: ")));
    }
}

#[test]
fn an_event_that_is_not_valid_json_is_pointed_out() {
    let body = BODY.replace(r#""Hé"}"#, r#""Hé",}"#);
    assert!(inspect(&body, &[]).contains("1  not valid JSON"));
    let found = as_json(body);
    assert_eq!(
        json!([found["broken_events"], found["outcome"]]),
        json!([1, "failed"])
    );
}

#[test]
fn reasoning_is_counted_and_an_option_finds_it_without_an_opening_tag() {
    let body = BODY.replace("llo", "</think>Yes");
    assert_eq!(as_json(&body)["reasoning_chunks"], 0);
    let printed = inspect(&body, &["--starts-in-reasoning"]);
    assert!(printed.contains("chunk 1, reasoning"), "{printed}");
    assert!(printed.contains("1 chunk before the answer"), "{printed}");
    let no_answer = as_json(BODY.replace("Hé", "<think>"));
    assert_eq!(no_answer["reasoning_chunks"], Value::Null);
}

#[test]
fn the_servers_word_is_shown_and_a_config_can_give_it_a_meaning() {
    let body = BODY.replace("length", "repetition");
    assert!(inspect(&body, &[]).contains("other; the server says `repetition`"));
    let mut config = tempfile::NamedTempFile::new().unwrap();
    let text = "class.chat.ttft = '1s'\nfinish_words.repetition = 'failed'";
    config.write_all(text.as_bytes()).unwrap();
    let printed = inspect(&body, &["--config", config.path().to_str().unwrap()]);
    assert!(
        printed.contains("failed: the server ended the answer with `repetition`"),
        "{printed}"
    );
}

#[test]
fn a_missing_file_is_named() {
    let output = run(Path::new("no-such-body.sse"), &[]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot read no-such-body.sse"));
}

#[test]
fn a_body_cannot_send_escape_codes_to_the_terminal() {
    let printed = inspect(
        "data: \x1b[2J\n\ndata: {\"model\":\"\\u001b[2J\",\"choices\":[],\"error\":\"\\u001b[2J\"}\n\n",
        &["--full"],
    );
    assert_eq!(
        (
            printed.matches("[2J").count(),
            printed.matches('\x1b').count()
        ),
        (5, 0),
        "{printed}"
    );
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn recordings_read_as_their_index_says() {
    let corpus = std::env::var_os("GOODPUT_CORPUS").expect("GOODPUT_CORPUS is set");
    for folder in ["streams", "more-streams", "faults/bodies"] {
        let folder = PathBuf::from(&corpus).join(folder);
        let index = std::fs::read(folder.join("index.json")).unwrap();
        for entry in serde_json::from_slice::<Vec<Value>>(&index).unwrap() {
            let file = entry["file"].as_str().unwrap();
            let found = as_json(std::fs::read(folder.join(file)).unwrap());
            assert!(entry["dialect"].is_null() || found["dialect"] == entry["dialect"]);
            for (key, expected) in entry["expect"].as_object().unwrap() {
                let is_right = match (key.as_str(), expected.as_array()) {
                    ("chunks_at_least", _) => found["chunks"].as_u64() >= expected.as_u64(),
                    (_, Some(any)) => any.contains(&found[key]),
                    (_, None) => found[key] == *expected,
                };
                assert!(is_right, "{file}: {key} is not {expected} in {found}");
            }
        }
    }
}
