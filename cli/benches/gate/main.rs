//! How often `goodput gate` is wrong each way, on simulated runs of 300 s.
//!
//! `cargo bench -p goodput-cli --bench gate -- [PAIRS]`

mod bad_runs;

use std::fmt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use serde_json::Value;

use self::bad_runs::{BAD_RUNS, USUAL};

/// A pair is healthy if both runs meet this at the default target, 99%.
const SLO: &str = "--slo ttft=1s,tpot=40ms";
/// The gate's thresholds were chosen on lower seeds.
const FIRST_SEED: u32 = 10_000;
const SLOWER_DECODE: &str = "--decode-base 7.2ms --decode-per-sequence 0.3ms";

/// The most requests that the server admits at once, and the requests a second. It is saturated
/// at about 9.5 a second with 32, and at about 14.1 with 96.
const LOADS: [(u32, f64); 8] = [
    (96, 3.0),
    (96, 6.0),
    (96, 10.0),
    (96, 12.0),
    (96, 13.0),
    (96, 13.5),
    (32, 8.0),
    (32, 9.0),
];

fn main() -> anyhow::Result<()> {
    let mut args: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --all-targets` runs this too, without the flag.
    let Some(flag) = args.iter().position(|arg| arg == "--bench") else {
        return Ok(());
    };
    args.remove(flag);
    let pairs: u32 = args.first().map_or(Ok(40), |pairs| pairs.parse())?;
    let folder = tempfile::tempdir()?;
    let goodput = |args: String| run(folder.path(), &args);

    println!("Each cell is pass / inconclusive / fail, of {pairs} pairs.\n");
    println!(
        "| `--cap` | Requests a second | Unchanged | Unchanged and healthy | Decode 20% slower | Every TTFT doubled |"
    );
    println!("|---|---|---|---|---|---|");
    for (cap, rate) in LOADS {
        let mut rulings = [Rulings::default(); 3];
        let mut healthy = Rulings::default();
        for pair in 0..pairs {
            let runs = [("baseline", ""), ("same", ""), ("slow", SLOWER_DECODE)];
            for (seed, (name, change)) in (FIRST_SEED + 3 * pair..).zip(runs) {
                let load = format!("--cap {cap} --rate {rate} --duration 300s");
                let status = goodput(format!("sim {load} --seed {seed} --out {name} {change}"))?;
                ensure!(status == 0, "the simulator ended with status {status}");
            }
            let [same, doubled] = ["same", "doubled"].map(|name| folder.path().join(name));
            rewrite(&same, &doubled, double_ttft)?;
            let gate = |name| goodput(format!("gate {name} --baseline baseline {SLO},target=1%"));
            // That low target leaves the ruling to the comparison, which is what is measured here.
            let statuses = [gate("same")?, gate("slow")?, gate("doubled")?];
            for (rulings, status) in rulings.iter_mut().zip(statuses) {
                rulings.add(status)?;
            }
            // With no unknown requests, the gate fails a run alone only for its attainment.
            let is_healthy = |name| anyhow::Ok(goodput(format!("gate {name} {SLO}"))? != 1);
            if is_healthy("baseline")? && is_healthy("same")? {
                healthy.add(statuses[0])?;
            }
        }
        let [same, slow, doubled] = rulings;
        println!("| {cap} | {rate} | {same} | {healthy} | {slow} | {doubled} |");
    }
    gate_bad_runs(folder.path(), pairs)
}

fn gate_bad_runs(folder: &Path, seeds: u32) -> anyhow::Result<()> {
    println!("\n| Run | Result |\n|---|---|");
    let mut rulings = [Rulings::default(); BAD_RUNS.len()];
    for seed in (FIRST_SEED..).step_by(2).take(seeds as usize) {
        let simulate = |name, options: &str, seed| {
            let status = run(folder, &format!("sim {options} --seed {seed} --out {name}"))?;
            ensure!(status == 0, "the simulator ended with status {status}");
            Ok(())
        };
        simulate("baseline", USUAL, seed)?;
        for (bad, rulings) in BAD_RUNS.iter().zip(&mut rulings) {
            simulate("sound", bad.options, seed + 1)?;
            rewrite(&folder.join("sound"), &folder.join("bad"), bad.spoil)?;
            rulings.add(run(folder, &format!("gate bad {}", bad.gate))?)?;
        }
    }
    for (bad, rulings) in BAD_RUNS.iter().zip(rulings) {
        println!("| {} | {rulings} |", bad.name);
    }
    Ok(())
}

fn run(folder: &Path, args: &str) -> anyhow::Result<i32> {
    // Or `sim` would keep every earlier run, and they come to gigabytes.
    if let Some((_, out)) = args.split_once("--out ") {
        let name = out.split_whitespace().next().unwrap_or_default();
        let _ = std::fs::remove_file(folder.join(name));
    }
    let status = Command::new(env!("CARGO_BIN_EXE_goodput"))
        .current_dir(folder)
        .args(args.split_whitespace())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    status.code().with_context(|| format!("goodput {args}"))
}

/// Copies a log, and changes each line by its place.
fn rewrite(from: &Path, to: &Path, change: fn(usize, &mut Value)) -> anyhow::Result<()> {
    let mut log = String::new();
    for (place, line) in std::fs::read_to_string(from)?.lines().enumerate() {
        let mut record: Value = serde_json::from_str(line)?;
        change(place, &mut record);
        log += &format!("{record}\n");
    }
    Ok(std::fs::write(to, log)?)
}

/// The same request, had it waited twice as long for its first token.
fn double_ttft(_: usize, record: &mut Value) {
    let extra = record["ttft_ms"].as_f64().unwrap_or(0.0);
    for key in ["ttft_ms", "ttfa_ms", "ttlt_ms", "e2e_ms"] {
        if let Some(time) = record[key].as_f64() {
            record[key] = (time + extra).into();
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Rulings {
    pass: u32,
    inconclusive: u32,
    fail: u32,
}

impl Rulings {
    fn add(&mut self, status: i32) -> anyhow::Result<()> {
        match status {
            0 => self.pass += 1,
            1 => self.fail += 1,
            3 => self.inconclusive += 1,
            _ => anyhow::bail!("the gate ended with status {status}"),
        }
        Ok(())
    }
}

impl fmt::Display for Rulings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} / {} / {}",
            self.pass, self.inconclusive, self.fail
        )
    }
}
