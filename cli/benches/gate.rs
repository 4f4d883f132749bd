//! How often `goodput gate` is wrong each way, on simulated runs of 300 s.
//!
//! `cargo bench -p goodput-cli --bench gate -- [PAIRS]`

use std::fmt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use serde_json::Value;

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
            double_ttft(&folder.path().join("same"), &folder.path().join("doubled"))?;
            let gate = |name| goodput(format!("gate {name} --baseline baseline {SLO},target=1%"));
            // That low target leaves the ruling to the comparison, which is what is measured here.
            let statuses = [gate("same")?, gate("slow")?, gate("doubled")?];
            for (rulings, status) in rulings.iter_mut().zip(statuses) {
                rulings.add(status)?;
            }
            let alone = |name| goodput(format!("gate {name} {SLO}"));
            if alone("baseline")? == 0 && alone("same")? == 0 {
                healthy.add(statuses[0])?;
            }
        }
        let [same, slow, doubled] = rulings;
        println!("| {cap} | {rate} | {same} | {healthy} | {slow} | {doubled} |");
    }
    Ok(())
}

fn run(folder: &Path, args: &str) -> anyhow::Result<i32> {
    let status = Command::new(env!("CARGO_BIN_EXE_goodput"))
        .current_dir(folder)
        .args(args.split_whitespace())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    status.code().with_context(|| format!("goodput {args}"))
}

/// The same run, had each request waited twice as long for its first token.
fn double_ttft(from: &Path, to: &Path) -> anyhow::Result<()> {
    let mut log = String::new();
    for line in std::fs::read_to_string(from)?.lines() {
        let mut record: Value = serde_json::from_str(line)?;
        let extra = record["ttft_ms"].as_f64().unwrap_or(0.0);
        for key in ["ttft_ms", "ttfa_ms", "ttlt_ms", "e2e_ms"] {
            if let Some(time) = record[key].as_f64() {
                record[key] = (time + extra).into();
            }
        }
        log += &format!("{record}\n");
    }
    Ok(std::fs::write(to, log)?)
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
