//! What an open request holds, and whether a monitor grows with the requests that it has seen.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use allocation_counter::measure;
use goodput::{Config, ManualClock, Monitor, Outcome, Preset, Slo, Tracker, Usage};

fn main() {
    let clock = ManualClock::new();
    let slo = Slo::preset(Preset::Chat).build().unwrap();
    let monitor = Monitor::builder(slo).clock(clock.clone()).build().unwrap();
    goodput::prometheus::install(&monitor).unwrap();

    println!("Resident memory by requests seen, at 15 a second, with nobody scraping");
    for number in 1..=10_000_000_u64 {
        request(&monitor, &clock, 2).finish(Outcome::Completed);
        if number.is_multiple_of(1_000) {
            monitor.upkeep();
        }
        if number == 1 || number.is_multiple_of(2_500_000) || number == 1_000_000 {
            println!(
                "{number:>10} requests  {}",
                resident().unwrap_or("unknown".to_owned())
            );
        }
    }

    reloads();

    let settle = measure(|| drop(request(&monitor, &clock, 1).finish(Outcome::Completed)));
    println!(
        "\nAllocations to start and settle a one-token request with a model: {}",
        settle.count_total
    );

    println!("\nBytes of an open request with a model and usage, its tracker included");
    const OPEN: usize = 1_000;
    for chunks in [0, 2, 18, 220, 258, 10_000] {
        let mut open = Vec::new();
        let held = measure(|| {
            open = (0..OPEN)
                .map(|_| request(&monitor, &clock, chunks))
                .collect()
        });
        let bytes = held.bytes_current / OPEN as i64;
        println!("{chunks:>10} chunks  {bytes:>6}");
    }
}

/// Memory that a leak would add to, under reloads a hundred times a second beside full traffic.
fn reloads() {
    let config = |round: u32| {
        let text = format!("label.tenant = {{}}\nclass.c.ttft = '{}s'", 1 + round % 9);
        Config::from_toml(&text).unwrap()
    };
    let (monitor, is_done) = (Monitor::new(config(0)).unwrap(), AtomicBool::new(false));
    println!("\nResident memory by reloads, beside requests that each have a new label value");
    let sent = thread::scope(|scope| {
        let traffic = scope.spawn(|| {
            let numbers = (0_u64..).take_while(|_| !is_done.load(Ordering::Relaxed));
            let send = |number: u64| {
                monitor
                    .start()
                    .handle()
                    .set_label("tenant", &number.to_string())
                    .elapsed()
            };
            numbers.map(send).fold(0_u64, |sent, _| sent + 1)
        });
        for round in 1..=1000 {
            thread::sleep(Duration::from_millis(10));
            monitor.reload(config(round)).unwrap();
            if round.is_multiple_of(250) {
                println!("{round:>10} reloads   {}", resident().unwrap_or_default());
            }
        }
        is_done.store(true, Ordering::Relaxed);
        traffic.join().unwrap()
    });
    let requests = &monitor.collect().counters["llm_requests_total"].series;
    let counted: u64 = requests.iter().map(|series| series.value).sum();
    println!("{sent:>10} requests, of which {counted} were counted");
}

fn request(monitor: &Monitor, clock: &ManualClock, chunks: u64) -> Tracker {
    let mut tracker = monitor.start();
    tracker.handle().set_model("smollm2");
    for _ in 0..chunks {
        clock.advance(Duration::from_micros(33_333));
        tracker.tokens(1);
    }
    tracker
        .handle()
        .set_usage(Usage::new().input(812).output(chunks));
    tracker
}

fn resident() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some(
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))?
            .trim()
            .to_owned(),
    )
}
