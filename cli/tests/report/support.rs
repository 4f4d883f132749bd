use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const SLO: &str = "--slo ttft=1s,tpot=40ms";
/// For files that have no other time.
pub const TTFT_SLO: &str = "--slo ttft=1s";

/// A folder to write files to and run the command in.
pub struct Folder(TempDir);

pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        Self::new().and(name, content)
    }

    pub fn and(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_goodput"));
        command
            .current_dir(&self.0)
            .args(args.split_whitespace())
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &str) -> Output {
        let output = self.command(args).output().unwrap();
        Output {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    pub fn json(&self, args: &str) -> Value {
        let output = self.run(&format!("{args} --json"));
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{args}: {}", output.stderr))
    }

    /// The message of a run that must end as an input error.
    pub fn error(&self, args: &str) -> String {
        let output = self.run(args);
        assert_eq!(output.status, 2, "{args}: {}", output.stdout);
        output.stderr
    }
}

/// The whole report of one file.
pub fn report(content: impl AsRef<[u8]>, options: &str) -> Value {
    Folder::with("log", content).json(&format!("report log {options}"))
}

/// The class `default` in the report of one file.
pub fn class(content: impl AsRef<[u8]>, options: &str) -> Value {
    report(content, options)["classes"]["default"].take()
}

/// `[requests, good, miss, excluded]`.
pub fn counts(class: &Value) -> [u64; 4] {
    ["requests", "good", "miss", "excluded"].map(|key| class[key].as_u64().unwrap())
}

pub fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records
        .into_iter()
        .map(|record| format!("{record}\n"))
        .collect()
}

/// Good requests at ten a second, with times that vary a little, each then changed by `change`.
pub fn traffic(count: u64, change: impl Fn(u64, &mut Value)) -> String {
    lines((0..count).map(|index| {
        let mut record = json!({
            "id": format!("r{index}"),
            "started_at": 1_767_605_400_000 + index * 100,
            "outcome": "completed",
            "ttft_ms": 200 + index * 37 % 100,
            "tpot_ms": 20.0 + (index * 13 % 20) as f64 / 10.0,
            "input_tokens": 1000,
            "output_tokens": 101,
        });
        change(index, &mut record);
        record
    }))
}

#[track_caller]
pub fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    let is_near = value
        .as_f64()
        .is_some_and(|value| (value - expected).abs() <= tolerance);
    assert!(is_near, "{value} is not within {tolerance} of {expected}");
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
