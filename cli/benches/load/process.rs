//! Runs the server and its clients, each on a core of its own, and counts their CPU time.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub const GOODPUT: &str = env!("CARGO_BIN_EXE_goodput");
const SERVER_CORE: &str = "0";
pub const CLIENT_CORE: &str = "1";
/// The unit of CPU time in /proc, on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;
/// Fields of a process's `stat`, counted from the one after its name.
const PARENT: Range<usize> = 1..2;
const OWN_TIME: Range<usize> = 11..13;
const REAPED_TIME: Range<usize> = 13..15;

pub struct Server {
    process: Child,
    pub url: String,
}

impl Server {
    pub fn start(model: &str) -> Result<Self> {
        let mut command = pinned(
            SERVER_CORE,
            GOODPUT,
            &format!("sim --listen 127.0.0.1:0 {model}"),
        );
        let mut server = Self {
            process: command.stderr(Stdio::piped()).spawn()?,
            url: String::new(),
        };
        let mut line = String::new();
        BufReader::new(server.process.stderr.as_mut().context("no pipe")?).read_line(&mut line)?;
        let url = line.split(' ').find(|word| word.starts_with("http://"));
        server.url = url.with_context(|| line.clone())?.into();
        Ok(server)
    }

    /// The report, and the CPU seconds that it took.
    pub fn bench(&self, words: &str) -> Result<(Value, f64)> {
        let words = format!("bench --url {} {words} --json", self.url);
        let cpu = cpu_seconds(&mut pinned(CLIENT_CORE, GOODPUT, &words))?;
        Ok((serde_json::from_slice(&std::fs::read("stdout")?)?, cpu))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn pinned(core: &str, program: &str, words: &str) -> Command {
    let mut command = Command::new("taskset");
    command
        .args(["--cpu-list", core, program])
        .args(words.split_whitespace());
    command
}

/// Runs a command into the file `stdout`, and gives the CPU time of it and its descendants.
///
/// The kernel's total leaves out descendants that were not waited for, and sampling leaves out each
/// one's last moments. Both fall short, so the larger is taken.
pub fn cpu_seconds(command: &mut Command) -> Result<f64> {
    let reaped = || stat_sum(std::process::id().into(), REAPED_TIME).unwrap_or(0);
    let before = reaped();
    command
        .stdout(std::fs::File::create("stdout")?)
        .stderr(std::fs::File::create("stderr")?);
    let mut child = command.spawn()?;
    let mut sampled = HashMap::new();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        sample(child.id().into(), &mut sampled);
        std::thread::sleep(Duration::from_millis(250));
    };
    let printed = std::fs::read_to_string("stderr")? + &std::fs::read_to_string("stdout")?;
    ensure!(status.success(), "{command:?} failed:\n{printed}");
    Ok((reaped() - before).max(sampled.values().sum()) as f64 / TICKS_PER_SECOND)
}

/// Notes the CPU time so far of a process and of each of its descendants.
fn sample(root: u64, ticks: &mut HashMap<u64, u64>) {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u64>().ok());
    for id in ids {
        let parent = stat_sum(id, PARENT).unwrap_or(0);
        if id == root || ticks.contains_key(&id) || ticks.contains_key(&parent) {
            ticks.extend(stat_sum(id, OWN_TIME).map(|used| (id, used)));
        }
    }
}

fn stat_sum(process: u64, fields: Range<usize>) -> Option<u64> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let after_name: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    after_name
        .get(fields)?
        .iter()
        .map(|field| field.parse::<u64>().ok())
        .sum()
}

/// The report of `goodput sim` with these words.
pub fn simulate(words: &str) -> Result<Value> {
    let mut command = Command::new(GOODPUT);
    let output = (command
        .arg("sim")
        .args(words.split_whitespace())
        .arg("--json"))
    .output()?;
    let message = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "sim {words}: {message}");
    Ok(serde_json::from_slice(&output.stdout)?)
}
