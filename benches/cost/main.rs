//! What a token costs, beside the ways in which services measure one by hand.
//!
//! Recorders are global, so each side runs in a process of its own, and the figure is that whole
//! process's CPU time. The sides take turns. A cost is the median of the rounds, and a ratio is the
//! median of each round's ratio.
//!
//! Each peer reads the same clock, makes its handles once, has 13 buckets where `goodput` has 64,
//! and judges nothing.

mod by_hand;
mod gaps;
mod ours;
#[path = "../support/peers.rs"]
mod peers;
mod workload;

use std::collections::HashMap;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use cpu_time::ProcessTime;
use workload::{Shape, Workload};

const ROUNDS: usize = 5;
/// Long enough for every kind of upkeep to have its turn.
const RUN: Duration = Duration::from_secs(1);

/// A key, a description and the work. Sides that are compared stand together, and so run together.
type Side = (&'static str, &'static str, fn(Shape) -> Workload);

#[rustfmt::skip]
const SIDES: [Side; 14] = [
    ("path", "goodput, the token path alone", ours::token_path),
    ("clock", "one raw clock read", by_hand::clock_alone),
    ("batch", "goodput, all in, in a batch of 64", ours::batched),
    ("local-batch", "request-local prometheus histograms, in a batch of 64", by_hand::local_prometheus_batched),
    ("local", "a request-local prometheus histogram", by_hand::local_prometheus),
    ("install", "goodput, all in, prometheus::install", ours::plain),
    ("labels", "the same, with two labels", ours::labelled),
    ("reader", "the same, with no label and `reader_wait`", ours::with_reader),
    ("instant", "a request-local prometheus histogram, on Instant::now", by_hand::local_prometheus_on_instant),
    ("prometheus", "a cached prometheus histogram", by_hand::cached_prometheus),
    ("stock", "goodput, all in, the user's stock exporter", ours::on_stock_exporter),
    ("metrics", "a cached metrics handle", by_hand::cached_metrics),
    ("otel", "the OpenTelemetry SDK", by_hand::opentelemetry),
    ("macro", "metrics::histogram! with labels on every token", by_hand::metrics_macro),
];

const RATIOS: [(&str, &str); 11] = [
    ("install", "local"),
    ("install", "instant"),
    ("install", "prometheus"),
    ("install", "metrics"),
    ("install", "otel"),
    ("install", "macro"),
    ("stock", "metrics"),
    ("batch", "local-batch"),
    ("batch", "clock"),
    ("install", "clock"),
    ("path", "clock"),
];

/// The requests, and how many threads serve them.
type Column = (Shape, usize);

/// The cost of each side, by its key, in each column.
type Round = HashMap<(&'static str, Column), f64>;

fn main() {
    let args: Vec<String> = env::args().skip(1).collect();
    let [key, tokens, has_real_gaps, threads] = args.as_slice() else {
        return compare();
    };
    let (_, _, set_up) = SIDES.iter().find(|side| side.0 == key).unwrap();
    let workload = set_up(Shape {
        tokens: tokens.parse().unwrap(),
        has_real_gaps: has_real_gaps.parse().unwrap(),
    });
    println!("{}", measure(&workload, threads.parse().unwrap()));
}

/// CPU nanoseconds a token.
fn measure(Workload { run, scrape }: &Workload, threads: usize) -> f64 {
    let run_for = |length: Duration| {
        let start = Instant::now();
        let (mut tokens, mut untimed) = (0, Duration::ZERO);
        while start.elapsed() < length {
            let done = run();
            tokens += done.tokens;
            untimed += done.untimed;
        }
        (tokens, untimed)
    };
    run_for(RUN / 50);
    scrape();

    let start = ProcessTime::now();
    let done: Vec<_> = thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(|| run_for(RUN))));
        let joined = workers.into_iter().map(|worker| worker.join().unwrap());
        joined.collect()
    });
    scrape();
    let untimed: Duration = done.iter().map(|(_, untimed)| *untimed).sum();
    let tokens: usize = done.iter().map(|(tokens, _)| tokens).sum();
    (start.elapsed() - untimed).as_nanos() as f64 / tokens as f64
}

fn measure_apart(key: &str, (shape, threads): Column) -> f64 {
    let output = Command::new(env::current_exe().unwrap())
        .args([key, &shape.tokens.to_string()])
        .args([shape.has_real_gaps.to_string(), threads.to_string()])
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    let printed = String::from_utf8(output.stdout).unwrap();
    printed.trim().parse().unwrap()
}

fn compare() {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let column = |tokens, has_real_gaps, threads| {
        (
            Shape {
                tokens,
                has_real_gaps,
            },
            threads,
        )
    };
    let usual = column(220, true, 1);
    let (shortest, on_all_cores) = (column(1, false, 1), column(220, true, cores));
    let columns = [
        usual,
        column(220, false, 1),
        shortest,
        column(10_000, true, 1),
        on_all_cores,
    ];

    let rounds = Vec::from_iter((1..=ROUNDS).map(|round| {
        eprintln!("round {round} of {ROUNDS}");
        let runs = columns
            .iter()
            .flat_map(|&column| SIDES.map(|(key, ..)| (key, column)));
        HashMap::from_iter(runs.map(|(key, column)| ((key, column), measure_apart(key, column))))
    }));
    let median = |figure: &dyn Fn(&Round) -> f64| {
        let mut figures = Vec::from_iter(rounds.iter().map(figure));
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    };
    let row = |name: &str, cell: &dyn Fn(Column) -> String| {
        let cells = columns.map(|column| format!("{:>9}", cell(column)));
        println!("{name:<68}{}", cells.concat());
    };

    row("tokens a request", &|(shape, _)| shape.tokens.to_string());
    row("gaps", &|(shape, _)| {
        if shape.has_real_gaps { "real" } else { "zero" }.into()
    });
    row("threads", &|(_, threads)| threads.to_string());
    println!("\nCPU ns a token");
    for (key, description, _) in SIDES {
        row(&format!("{key:<12}{description}"), &|column| {
            format!("{:.1}", median(&|cost| cost[&(key, column)]))
        });
    }
    println!("\nRatios");
    for (ours, theirs) in RATIOS {
        row(&format!("{ours} / {theirs}"), &|column| {
            format!(
                "{:.2}",
                median(&|cost| cost[&(ours, column)] / cost[&(theirs, column)])
            )
        });
    }

    let cores = median(&|cost| cost[&("install", on_all_cores)] / cost[&("install", usual)]);
    let added = |key, column| median(&|cost| cost[&(key, column)] - cost[&("install", column)]);
    println!("\nAll cores / one core: {cores:.2}");
    println!(
        "Two labels add {:.0} ns to a request",
        added("labels", shortest)
    );
    println!(
        "`reader_wait` adds {:.1} ns to a token",
        added("reader", usual)
    );
}
