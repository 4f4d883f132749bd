//! What `goodput bench` costs and how true it measures, against `goodput sim --listen`.
//!
//! `cargo bench -p goodput-cli --bench load -- PART...` runs the named parts, or all. It needs Linux
//! and two cores. The part `aiperf` runs if the variable `GOODPUT_AIPERF` names that program, and
//! `GOODPUT_TOKENIZER` a tokenizer or its folder. The part `trace` runs if `GOODPUT_TRACE` names one.

mod bare;
mod hour;
mod process;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::process::{CLIENT_CORE, Server, cpu_seconds, pinned, simulate};

fn main() -> Result<()> {
    if let Ok(address) = std::env::var(bare::ADDRESS) {
        return bare::run(address.parse()?);
    }
    // `cargo test --all-targets` runs this too, without the flag.
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|arg| arg.starts_with('-'));
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;
    let parts = [
        ("streams", streams as fn() -> Result<()>),
        ("ttft", ttft),
        ("saturation", saturation),
        ("capacity", capacity),
        ("hour", hour::run),
        ("trace", trace),
        ("client", client),
        ("aiperf", aiperf),
    ];
    for (name, part) in parts {
        if names.is_empty() || names.iter().any(|asked| asked == name) {
            println!(
                "{name} (load average {})",
                std::fs::read_to_string("/proc/loadavg")?
                    .split(' ')
                    .next()
                    .unwrap_or("?")
            );
            part()?;
        }
    }
    Ok(())
}

/// 110 requests a second of 250 tokens, 40 ms apart: about 1,100 open streams.
fn streams() -> Result<()> {
    let server = Server::start("--replicas 16 --decode-base 40ms --decode-per-sequence 0ms")?;
    let (report, cpu) = server.bench("--rate 110 --duration 40s --output-tokens 250")?;
    let schedule = &report["schedule"];
    let tokens = 250.0 * figure(&report, "requests")?;
    println!("  most streams open: {}", schedule["most_open"]);
    println!(
        "  lateness: p50 {} ms, p99 {} ms, max {} ms",
        schedule["lateness_p50_ms"], schedule["lateness_p99_ms"], schedule["lateness_max_ms"]
    );
    println!(
        "  CPU: {cpu:.1} s for {tokens} tokens, {:.1} µs each",
        cpu / tokens * 1e6
    );
    ensure!(!report["warnings"].to_string().contains("did not complete"));
    Ok(())
}

fn ttft() -> Result<()> {
    let server = Server::start("--out server.jsonl")?;
    server.bench("--rate 12 --duration 30s --out client.jsonl")?;
    let (ours, theirs) = (ttft_by_id("client.jsonl")?, ttft_by_id("server.jsonl")?);
    let difference = |(id, ms): (&String, &f64)| Some((ms - theirs.get(id)?).abs());
    let differences: Option<Vec<_>> = ours.iter().map(difference).collect();
    let mut differences = differences.context("the server lacks a request")?;
    differences.sort_by(f64::total_cmp);
    let count = differences.len();
    println!(
        "  client against server, {count} requests: median {:.2} ms, p99 {:.2} ms",
        differences[count / 2],
        differences[count * 99 / 100]
    );
    Ok(())
}

fn saturation() -> Result<()> {
    let server = Server::start("--cap 32")?;
    for load in ["--rate 15", "--concurrency 48"] {
        server.bench(&format!("{load} --duration 40s --out run.jsonl"))?;
        // Ids end in the order of arrival.
        let order = |id: &str| id.rsplit('-').next()?.parse::<u64>().ok();
        let mut times: Vec<_> = ttft_by_id("run.jsonl")?
            .into_iter()
            .map(|(id, ms)| (order(&id), ms))
            .collect();
        times.sort_by_key(|(order, _)| *order);
        let means = times.chunks(times.len().div_ceil(4)).map(|quarter| {
            let sum: f64 = quarter.iter().map(|(_, ms)| ms).sum();
            format!("{:.1} s", sum / quarter.len() as f64 / 1e3)
        });
        println!(
            "  {load}: mean TTFT by quarter {}",
            means.collect::<Vec<_>>().join(", ")
        );
    }
    Ok(())
}

fn capacity() -> Result<()> {
    let (model, search) = ("--cap 32", "--capacity --rate 6 --duration 30s");
    let found = |report: &Value| {
        report["capacity"]["value"]
            .as_f64()
            .context("no capacity found")
    };
    let simulated = found(&simulate(&format!("{model} {search}"))?)?;
    let measured = found(&Server::start(model)?.bench(search)?.0)?;
    println!(
        "  {measured} requests a second measured, {simulated} in virtual time: {:+.1}%",
        (measured / simulated - 1.0) * 100.0
    );
    Ok(())
}

/// The first five minutes of a trace, in real time.
fn trace() -> Result<()> {
    let Ok(trace) = std::env::var("GOODPUT_TRACE") else {
        println!("  skipped: GOODPUT_TRACE is not set");
        return Ok(());
    };
    let (report, cpu) = Server::start("")?.bench(&format!("--trace {trace} --duration 5m"))?;
    let schedule = &report["schedule"];
    println!(
        "  {} requests, {cpu:.1} s of CPU; lateness: p50 {} ms, p99 {} ms, max {} ms",
        figure(&report, "requests")?,
        schedule["lateness_p50_ms"],
        schedule["lateness_p99_ms"],
        schedule["lateness_max_ms"]
    );
    Ok(())
}

/// `bench` and a bare hyper client take turns at the same requests.
fn client() -> Result<()> {
    use bare::{OUTPUT_TOKENS, PROMPT_TOKENS, RATE, REQUESTS};
    let server = Server::start("--replicas 16 --decode-base 100ms --decode-per-sequence 0ms")?;
    let this = std::env::current_exe()?;
    let mut ratios = Vec::new();
    for _ in 0..3 {
        let (report, ours) = server.bench(&format!(
            "--rate {RATE} --arrivals constant --requests {REQUESTS} --out r.jsonl \
             --prompt-tokens {PROMPT_TOKENS} --output-tokens {OUTPUT_TOKENS}"
        ))?;
        ensure!(figure(&report, "output_tokens")? == f64::from(REQUESTS * OUTPUT_TOKENS));
        let mut bare = pinned(CLIENT_CORE, &this.to_string_lossy(), "");
        let bare = cpu_seconds(bare.env(bare::ADDRESS, server.url.trim_start_matches("http://")))?;
        println!("  bench: {ours:.2} s of CPU; bare hyper: {bare:.2} s");
        ratios.push(ours / bare);
    }
    ratios.sort_by(f64::total_cmp);
    println!("  median ratio: {:.2}", ratios[1]);
    Ok(())
}

/// Each tool also sends a single request, so that starting up can be told from carrying the load.
fn aiperf() -> Result<()> {
    let (Ok(program), Ok(tokenizer)) = (
        std::env::var("GOODPUT_AIPERF"),
        std::env::var("GOODPUT_TOKENIZER"),
    ) else {
        println!("  skipped: GOODPUT_AIPERF and GOODPUT_TOKENIZER are not both set");
        return Ok(());
    };
    // 500 streams of 10 tokens a second, which AIPerf can still carry on one core.
    const RATE: u32 = 50;
    const REQUESTS: u32 = 1000;
    let server = Server::start("--replicas 16 --decode-base 100ms --decode-per-sequence 0ms")?;
    let ours = |requests: u32| {
        let duration = requests * 1000 / RATE;
        let load = format!("--rate {RATE} --arrivals constant --duration {duration}ms");
        let (report, cpu) = server.bench(&format!(
            "{load} --prompt-tokens 500 --output-tokens 100 --out r.jsonl"
        ))?;
        ensure!(figure(&report, "ttft_ms/count")? == f64::from(requests));
        Ok(cpu)
    };
    let theirs = |requests: u32| {
        let words = format!(
            "profile --url {} --model sim --endpoint-type chat --streaming --request-rate {RATE} \
             --arrival-pattern constant --request-count {requests} --isl 500 --osl 100 \
             --use-server-token-count --no-gpu-telemetry --no-server-metrics --ui none \
             --artifact-dir aiperf-{requests}",
            server.url
        );
        let cpu =
            cpu_seconds(pinned(CLIENT_CORE, &program, &words).args(["--tokenizer", &tokenizer]))?;
        let records = std::fs::read_to_string(format!("aiperf-{requests}/profile_export.jsonl"))?;
        ensure!(records.matches("\"time_to_first_token\"").count() == requests as usize);
        Ok(cpu)
    };
    let (our_start, our_total) = (ours(1)?, ours(REQUESTS)?);
    let (their_start, their_total) = (theirs(1)?, theirs(REQUESTS)?);
    println!("  goodput: {our_total:.2} s of CPU, of which {our_start:.2} s to start");
    println!("  AIPerf: {their_total:.2} s of CPU, of which {their_start:.2} s to start");
    println!(
        "  share: {:.1}% in all, {:.1}% without starting",
        our_total / their_total * 100.0,
        (our_total - our_start) / (their_total - their_start) * 100.0
    );
    Ok(())
}

fn ttft_by_id(log: &str) -> Result<HashMap<String, f64>> {
    let read = |line| {
        let record: Value = serde_json::from_str(line).ok()?;
        Some((
            record["id"].as_str()?.to_owned(),
            record["ttft_ms"].as_f64()?,
        ))
    };
    let text = std::fs::read_to_string(log)?;
    text.lines()
        .map(read)
        .collect::<Option<_>>()
        .context("a request has no first token")
}

fn figure(report: &Value, path: &str) -> Result<f64> {
    let found = report["classes"]["default"].pointer(&format!("/{path}"));
    found
        .and_then(Value::as_f64)
        .with_context(|| format!("the report has no {path}"))
}
