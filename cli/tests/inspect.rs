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
        include_str!("../../docs/http.md").contains(&printed),
        "{printed}"
    );
}

#[test]
fn json_is_one_object_however_the_file_was_saved() {
    let expected = json!({
        "dialect": "openai-chat", "streamed": true, "model": "small", "events": 5, "chunks": 2,
        "first_chunk_event": 1, "input_tokens": 12, "cached_tokens": null, "output_tokens": 2,
        "outcome": "completed", "finish": "length", "error": null, "broken_events": 0,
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
    assert!(inspect(&body, &[]).contains("1  skipped: not valid JSON"));
    let found = as_json(body);
    assert_eq!(
        json!([found["broken_events"], found["chunks"]]),
        json!([1, 1])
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
    let streams = PathBuf::from(corpus).join("streams");
    let index: Vec<Value> =
        serde_json::from_slice(&std::fs::read(streams.join("index.json")).unwrap()).unwrap();
    for entry in index {
        let found = as_json(std::fs::read(streams.join(entry["file"].as_str().unwrap())).unwrap());
        assert_eq!(found["dialect"], entry["dialect"]);
        for (key, expected) in entry["expect"].as_object().unwrap() {
            assert_eq!(&found[key], expected, "{key} of {}", entry["file"]);
        }
    }
}
