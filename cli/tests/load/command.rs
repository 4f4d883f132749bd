//! Running the binary and reading what it leaves.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// A folder to run commands in.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// `goodput` with these words, and with no key from the environment of the tests.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_goodput"));
        command
            .args(words.split_whitespace())
            .current_dir(self.path());
        command
            .env_remove("OPENAI_API_KEY")
            .env_remove("ANTHROPIC_API_KEY");
        command
    }

    pub fn text(&self, words: &str) -> String {
        succeeded(self.command(words).output().unwrap())
    }

    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{words} --json"))).unwrap()
    }

    /// The message of a command that must be refused.
    pub fn refusal(&self, words: &str) -> String {
        let output = self.command(words).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{words}: {message}");
        message
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path().join(name), text).unwrap();
        self
    }

    /// The records of a run, in order of arrival.
    pub fn run(&self, words: &str) -> Vec<Value> {
        self.text(&format!("{words} --out run.jsonl"));
        let mut records = self.records("run.jsonl");
        let place = |record: &Value| {
            record["id"]
                .as_str()?
                .rsplit('-')
                .next()?
                .parse::<u64>()
                .ok()
        };
        records.sort_by_key(place);
        records
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// The whole lines of a log, which may not exist yet.
    pub fn records(&self, name: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.path().join(name)).unwrap_or_default();
        let lines = text
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

pub fn succeeded(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A figure of the one class of a report, such as `ttft_ms/p50`.
pub fn figure(report: &Value, path: &str) -> f64 {
    let found = report
        .pointer(&format!("/classes/default/{path}"))
        .and_then(Value::as_f64);
    found.unwrap_or_else(|| panic!("no {path} in {report:#}"))
}

pub fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is not a number"))
}

/// One number of each record.
pub fn column(records: &[Value], key: &str) -> Vec<f64> {
    records.iter().map(|record| number(&record[key])).collect()
}

/// When each record arrived, in whole milliseconds after the first.
pub fn arrivals(records: &[Value]) -> Vec<i64> {
    let time = |record: &Value| -> jiff::Timestamp {
        record["started_at"].as_str().unwrap().parse().unwrap()
    };
    let since_first = |record| time(record).duration_since(time(&records[0])).as_secs_f64();
    (records.iter().map(since_first))
        .map(|seconds| (seconds * 1e3).round() as i64)
        .collect()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// A process that is ended when this is dropped.
pub struct Running(Option<Child>);

impl Running {
    pub fn start(mut command: Command) -> Self {
        Self(Some(
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        ))
    }

    /// Does what Ctrl-C does, and waits for the end.
    #[cfg(unix)]
    pub fn interrupt(mut self) -> Output {
        let child = self.0.take().unwrap();
        let kill = format!("kill -INT {}", child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        child.wait_with_output().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Folder {
    /// Starts `sim --listen` on a free port, and gives its URL.
    pub fn listen(&self, words: &str) -> (Running, String) {
        let mut server = Running::start(self.command(&format!("sim --listen 127.0.0.1:0 {words}")));
        let mut line = String::new();
        let stderr = server.0.as_mut().unwrap().stderr.as_mut().unwrap();
        BufReader::new(stderr).read_line(&mut line).unwrap();
        let url = line
            .split_whitespace()
            .find(|word| word.starts_with("http://"));
        (server, url.unwrap_or_else(|| panic!("{line}")).to_owned())
    }

    /// The records of a log that is still being written, once it has `count` of them.
    pub fn await_records(&self, name: &str, count: usize) -> Vec<Value> {
        eventually(|| self.records(name).len() >= count);
        self.records(name)
    }
}

pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(
            Instant::now() < deadline,
            "the condition never came to hold"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}
