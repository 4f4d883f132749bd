//! What a token costs, beside the ways in which services measure one by hand.
//!
//! Recorders are global, so each side runs in a process of its own, and the figure is that whole
//! process's CPU time. The sides take turns, and each figure is the median of the rounds.

mod sides;

use std::collections::HashMap;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use cpu_time::ProcessTime;
use sides::{Side, Workload};

const ROUNDS: usize = 5;
const RUN: Duration = Duration::from_millis(150);
const LENGTHS: [u64; 3] = [220, 1, 10_000];

fn main() {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.as_slice() {
        [flag, side, tokens, threads] if flag == "--side" => {
            let side = Side::ALL[side.parse::<usize>().unwrap()];
            println!(
                "{}",
                measure(side, tokens.parse().unwrap(), threads.parse().unwrap())
            );
        }
        _ => compare(),
    }
}

/// CPU nanoseconds a token.
fn measure(side: Side, tokens: u64, threads: usize) -> f64 {
    let Workload { batch, scrape } = side.set_up(tokens);
    let run = |length: Duration| {
        let start = Instant::now();
        let (mut tokens, mut untimed) = (0, Duration::ZERO);
        while start.elapsed() < length {
            let done = batch();
            tokens += done.tokens;
            untimed += done.untimed;
        }
        (tokens, untimed)
    };
    run(RUN / 10);
    scrape();

    let start = ProcessTime::now();
    let done: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(|| run(RUN))).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .collect()
    });
    scrape();
    let untimed: Duration = done.iter().map(|(_, untimed)| *untimed).sum();
    let tokens: u64 = done.iter().map(|(tokens, _)| tokens).sum();
    (start.elapsed() - untimed).as_nanos() as f64 / tokens as f64
}

fn measure_apart(side: usize, tokens: u64, threads: usize) -> f64 {
    let output = Command::new(env::current_exe().unwrap())
        .args([
            "--side".to_owned(),
            side.to_string(),
            tokens.to_string(),
            threads.to_string(),
        ])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout)
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

fn compare() {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let columns: Vec<_> = [1, cores]
        .into_iter()
        .flat_map(|t| LENGTHS.map(|n| (n, t)))
        .collect();
    let mut samples = HashMap::<_, Vec<f64>>::new();
    for round in 1..=ROUNDS {
        eprintln!("round {round} of {ROUNDS}");
        for &(tokens, threads) in &columns {
            for (index, side) in Side::ALL.into_iter().enumerate() {
                let sample = measure_apart(index, tokens, threads);
                samples
                    .entry((side, tokens, threads))
                    .or_default()
                    .push(sample);
            }
        }
    }
    samples
        .values_mut()
        .for_each(|rounds| rounds.sort_by(f64::total_cmp));
    let cost = |side, tokens, threads| samples[&(side, tokens, threads)][ROUNDS / 2];
    let row = |name: &str, cell: &dyn Fn(u64, usize) -> String| {
        let cells = columns
            .iter()
            .map(|&(tokens, threads)| format!("{:>11}", cell(tokens, threads)));
        println!("{name:<62}{}", cells.collect::<String>());
    };

    row("threads", &|_, threads| threads.to_string());
    row("tokens a request", &|tokens, _| tokens.to_string());
    println!("\nCPU ns a token");
    for side in Side::ALL {
        row(side.name(), &|tokens, threads| {
            format!("{:.1}", cost(side, tokens, threads))
        });
    }
    println!("\nRatios (the target is for 220 tokens)");
    for (name, ours, theirs) in [
        (
            "token path / raw clock read (<= 1.3)",
            Side::TokenPath,
            Side::RawClock,
        ),
        (
            "install / request-local prometheus (<= 0.6)",
            Side::Install,
            Side::LocalPrometheus,
        ),
        (
            "stock exporter / cached metrics handle (<= 1.0)",
            Side::StockExporter,
            Side::CachedMetrics,
        ),
        (
            "install / cached prometheus",
            Side::Install,
            Side::CachedPrometheus,
        ),
        (
            "install / OpenTelemetry SDK",
            Side::Install,
            Side::OpenTelemetry,
        ),
        ("install / metrics macro", Side::Install, Side::MetricsMacro),
    ] {
        row(name, &|n, t| {
            format!("{:.2}", cost(ours, n, t) / cost(theirs, n, t))
        });
    }
    let install = |tokens, threads| cost(Side::Install, tokens, threads);
    row(
        "install, all cores / one core (<= 1.15)",
        &|tokens, threads| format!("{:.2}", install(tokens, threads) / install(tokens, 1)),
    );
    let reads = install(1, 1) / cost(Side::RawClock, 10_000, 1);
    println!("\nStart and settle a one-token request: {reads:.0} raw clock reads (<= 100)");
    let labels = cost(Side::Labelled, 1, 1) - install(1, 1);
    println!("Two labels add {labels:.0} ns to a request (<= 150)");
    let reader = cost(Side::WithReader, 220, 1) - install(220, 1);
    println!("`reader_wait` adds {reader:.1} ns to a token (<= 2)");
}
