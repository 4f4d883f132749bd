//! How fast `goodput report` reads, and how often `goodput gate` is right.
//!
//! `cargo bench -p goodput-cli --bench report -- [speed [RECORDS] | gate [PAIRS [RATE]]]`

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, bail, ensure};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, LogNormal};

const GOODPUT: &str = env!("CARGO_BIN_EXE_goodput");
const SLO: &str = "ttft=1s,tpot=40ms";

fn main() -> anyhow::Result<()> {
    let mut args: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --all-targets` runs this too, without the flag.
    let Some(flag) = args.iter().position(|arg| arg == "--bench") else {
        return Ok(());
    };
    args.remove(flag);
    let number =
        |index: usize, default: u64| args.get(index).map_or(Ok(default), |arg| arg.parse());
    let folder = tempfile::tempdir()?;
    match args.first().map(String::as_str) {
        None | Some("speed") => speed(folder.path(), number(1, 1_000_000)?),
        Some("gate") => gate(folder.path(), number(1, 200)?, number(2, 6)?),
        Some(other) => bail!("{other:?} is neither speed nor gate"),
    }
}

fn speed(folder: &Path, records: u64) -> anyhow::Result<()> {
    let path = folder.join("records");
    for shape in [Shape::OurLog, Shape::OtherJson, Shape::Csv] {
        write_records(&path, records, shape)?;
        let megabytes = path.metadata()?.len() / 1_000_000;
        let started = Instant::now();
        let output = folder.join("report.json");
        let mut report = Command::new(GOODPUT)
            .args(["report", "--json", "--slo", SLO])
            .arg(&path)
            .stdout(File::create(&output)?)
            .spawn()?;
        let mut peak = None;
        while report.try_wait()?.is_none() {
            peak = peak_megabytes(report.id()).or(peak);
            std::thread::sleep(Duration::from_millis(5));
        }
        let seconds = started.elapsed().as_secs_f64();

        let report: serde_json::Value = serde_json::from_slice(&std::fs::read(output)?)?;
        ensure!(
            report["classes"]["default"]["requests"] == records,
            "records were lost"
        );
        let peak = peak.map_or("unknown".to_owned(), |peak| format!("{peak} MB"));
        println!(
            "{records} records, {shape:?}, {megabytes} MB: {seconds:.2} s, peak memory {peak}"
        );
    }
    Ok(())
}

/// The process's high-water mark, where the system is Linux.
fn peak_megabytes(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024 / 1_000_000)
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    /// Every key of a live record.
    OurLog,
    /// The same without a verdict, as another program would write it.
    OtherJson,
    Csv,
}

fn write_records(path: &Path, records: u64, shape: Shape) -> anyhow::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let (waits, paces) = (LogNormal::new(5.7, 0.6)?, LogNormal::new(3.0, 0.3)?);
    if let Shape::Csv = shape {
        writeln!(
            file,
            "id,started_at,model,outcome,ttft_ms,e2e_ms,input_tokens,output_tokens"
        )?;
    }
    for index in 0..records {
        // A log is in order of ending, so its arrivals are only roughly in order.
        let arrival =
            Duration::from_millis(1_767_605_400_000 + index * 10 + random.random_range(0..5000));
        let arrival = humantime::format_rfc3339_millis(UNIX_EPOCH + arrival);
        let (ttft, tpot): (f64, f64) = (waits.sample(&mut random), paces.sample(&mut random));
        let (input, output): (u32, u32) = (
            random.random_range(100..20_000),
            random.random_range(2..500),
        );
        let (model, cached) = (index % 3, index % 2 * 64);
        let (ttlt, gap, queue) = (ttft + tpot * f64::from(output - 1), tpot * 3.0, ttft / 2.0);
        let verdict = match shape {
            Shape::Csv => {
                writeln!(
                    file,
                    "r-{index},{arrival},model-{model},completed,{ttft:.3},{ttlt:.3},{input},{output}"
                )?;
                continue;
            }
            Shape::OtherJson => "",
            Shape::OurLog if ttft > 1000.0 => r#","verdict":"miss","failed":["ttft"]"#,
            Shape::OurLog => r#","verdict":"good""#,
        };
        writeln!(
            file,
            "{{\"v\":1,\"id\":\"r-{index}\",\"started_at\":\"{arrival}\",\"class\":\"chat\",\
             \"model\":\"model-{model}\",\"route\":\"/v1/chat/completions\",\"streamed\":true,\
             \"outcome\":\"completed\",\"finish\":\"stop\",\"status\":200,\"ttft_ms\":{ttft:.3},\
             \"ttlt_ms\":{ttlt:.3},\"e2e_ms\":{ttlt:.3},\"tpot_ms\":{tpot:.3},\"max_gap_ms\":{gap:.3},\
             \"p99_gap_ms\":{gap:.3},\"input_tokens\":{input},\"cached_tokens\":{cached},\
             \"output_tokens\":{output},\"target_tokens\":512,\"tokens_reported\":true,\
             \"chunks\":{output},\"stages_ms\":{{\"queue\":{queue:.3}}},\"retries\":0,\
             \"fallback\":false,\"attributes\":{{\"build\":\"a1\"}}{verdict}}}"
        )?;
    }
    Ok(file.flush()?)
}

/// Gates simulated runs against a baseline with another seed: as they are, and with slower decode.
fn gate(folder: &Path, pairs: u64, rate: u64) -> anyhow::Result<()> {
    let goodput = |args: &str| {
        let mut command = Command::new(GOODPUT);
        command
            .current_dir(folder)
            .args(args.split(' '))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
            .status()?
            .code()
            .filter(|&code| code < 2)
            .with_context(|| format!("goodput {args}"))
    };
    let sim = format!("sim --slo {SLO} --rate {rate} --duration 300s --cap 96");
    let slower = "--decode-base 7.2ms --decode-per-sequence 0.3ms";
    let (mut false_alarms, mut with_target, mut caught) = (0, 0, 0);
    for pair in 0..pairs {
        let run = |name: &str| format!("{pair}-{name}.jsonl");
        let (baseline, same, slow) = (run("baseline"), run("same"), run("slow"));
        goodput(&format!("{sim} --seed {} --out {baseline}", 3 * pair))?;
        goodput(&format!("{sim} --seed {} --out {same}", 3 * pair + 1))?;
        goodput(&format!(
            "{sim} --seed {} --out {slow} {slower}",
            3 * pair + 2
        ))?;
        // A low target leaves it to the comparison, which is what is measured here.
        let gate = format!("gate --slo {SLO},target=1% --baseline {baseline}");
        false_alarms += goodput(&format!("{gate} {same}"))?;
        with_target += goodput(&format!("gate --slo {SLO} --baseline {baseline} {same}"))?;
        caught += goodput(&format!("{gate} {slow}"))?;
        for name in [baseline, same, slow] {
            std::fs::remove_file(folder.join(name))?;
        }
    }
    println!(
        "{rate} requests a second, {pairs} pairs: {false_alarms} false alarms \
         ({with_target} fail with a target of 99% too); 20% slower decode caught in {caught}"
    );
    Ok(())
}
