//! How the time and memory of `goodput report` grow from some records to ten times as many.
//!
//! `cargo bench -p goodput-cli --bench report -- [RECORDS [log | json | csv]...]`

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, ensure};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, LogNormal};

const GOODPUT: &str = env!("CARGO_BIN_EXE_goodput");
const SLO: &str = "ttft=1s,tpot=40ms";
const SHAPES: [(&str, Shape); 3] = [
    ("log", Shape::OurLog),
    ("json", Shape::OtherJson),
    ("csv", Shape::Csv),
];

fn main() -> anyhow::Result<()> {
    let mut args: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --all-targets` runs this too, without the flag.
    let Some(flag) = args.iter().position(|arg| arg == "--bench") else {
        return Ok(());
    };
    args.remove(flag);
    let records = args.first().map_or(Ok(1_000_000), |arg| arg.parse())?;
    let mut shapes = Vec::new();
    for name in args.iter().skip(1) {
        let known = SHAPES.iter().find(|(known, _)| known == name);
        shapes.push(*known.with_context(|| format!("{name:?} is not log, json or csv"))?);
    }
    let folder = tempfile::tempdir()?;
    for &(name, shape) in if shapes.is_empty() {
        &SHAPES[..]
    } else {
        &shapes
    } {
        let [few, many] =
            [records, records * 10].map(|records| measure(folder.path(), name, shape, records));
        let (few, many) = (few?, many?);
        println!(
            "{name}: ten times the records took {:.1} times as long, and {:.1} times the CPU",
            many.seconds / few.seconds,
            many.cpu_seconds / few.cpu_seconds
        );
    }
    Ok(())
}

struct Cost {
    seconds: f64,
    /// Other work on the machine disturbs this less.
    cpu_seconds: f64,
}

/// Times the whole command, from a file to JSON.
fn measure(folder: &Path, name: &str, shape: Shape, records: u64) -> anyhow::Result<Cost> {
    let (path, output) = (folder.join("records"), folder.join("report.json"));
    write_records(&path, records, shape)?;
    let megabytes = path.metadata()?.len() / 1_000_000;

    let (started, cpu_before) = (Instant::now(), children_cpu_seconds());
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
    let cpu_seconds = children_cpu_seconds() - cpu_before;

    let report: serde_json::Value = serde_json::from_slice(&std::fs::read(output)?)?;
    ensure!(
        report["classes"]["default"]["requests"] == records,
        "records were lost"
    );
    let peak = peak.map_or("unknown".to_owned(), |peak| format!("{peak} MB"));
    println!(
        "{name}: {records} records, {megabytes} MB: {seconds:.2} s, {cpu_seconds:.2} s of CPU, peak memory {peak}"
    );
    Ok(Cost {
        seconds,
        cpu_seconds,
    })
}

/// Of all children that have ended. It is NaN where the system is not Linux.
fn children_cpu_seconds() -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let Some((_, fields)) = stat.rsplit_once(')') else {
        return f64::NAN;
    };
    let user_and_system = fields.split_whitespace().skip(13).take(2);
    user_and_system
        .map(|ticks| ticks.parse().unwrap_or(f64::NAN))
        .sum::<f64>()
        / TICKS_A_SECOND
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
    /// The keys of a live record, with a stage, a label and an attribute.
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
        let (model, cached, tenant) = (index % 3, index % 2 * 64, index % 20);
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
             \"outcome\":\"completed\",\"finish\":\"stop\",\"finish_word\":\"stop\",\
             \"status\":200,\"ttft_ms\":{ttft:.3},\
             \"ttlt_ms\":{ttlt:.3},\"e2e_ms\":{ttlt:.3},\"tpot_ms\":{tpot:.3},\"max_gap_ms\":{gap:.3},\
             \"p99_gap_ms\":{gap:.3},\"input_tokens\":{input},\"cached_tokens\":{cached},\
             \"output_tokens\":{output},\"target_tokens\":512,\"tokens_reported\":true,\
             \"chunks\":{output},\"stages_ms\":{{\"queue\":{queue:.3}}},\"retries\":0,\
             \"ttfa_ms\":{ttft:.3},\"answer_chunks\":{output},\"reader_wait_ms\":{queue:.3},\
             \"reading_pace_ms\":50.0,\"labels\":{{\"tenant\":\"t{tenant}\"}},\
             \"fallback\":false,\"attributes\":{{\"build\":\"a1\"}}{verdict}}}"
        )?;
    }
    // Otherwise the system would write the file out while the command is timed.
    Ok(file.into_inner()?.sync_all()?)
}
