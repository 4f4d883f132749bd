//! What a request costs at a service's real pace, where caches are cold and upkeep counts, and what
//! an idle monitor costs.
//!
//! Eight threads serve eight models, 80 requests a second in all. Each thread is an engine: it
//! sleeps for a step of about 30 ms, and then gives each of its open requests a token, 220 in all.
//! The page is scraped every 15 s. The sides run at the same time, each in a process of its own.
//!
//! A side is charged all of its process's CPU time but the engines' sleeping and waking. What a side
//! that measures nothing is charged is then taken off.
//!
//! Each token writes to state that upkeep can see, which is the price of seeing a hang.

#[path = "support/peers.rs"]
mod peers;

use std::collections::VecDeque;
use std::hint::black_box;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use cpu_time::{ProcessTime, ThreadTime};
use goodput::{Monitor, Outcome, Preset, Slo, Tracker};
use peers::{CachedHandles, RawClock, stock_exporter};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Distribution, LogNormal};

const ROUNDS: usize = 3;
const THREADS: u64 = 8;
const MODELS: [&str; 8] = ["m0", "m1", "m2", "m3", "m4", "m5", "m6", "m7"];
const REQUESTS_A_SECOND: f64 = 80.0;
const TOKENS: u64 = 220;
const MEDIAN_STEP: f64 = 0.03;
const SCRAPE_EVERY: Duration = Duration::from_secs(15);
/// The exporter's own default.
const EXPORTER_UPKEEP: Duration = Duration::from_secs(5);
/// Longer than a request, so that as many end as start.
const WARM_UP: Duration = Duration::from_secs(9);
const SCRAPES: u32 = 2;
const IDLE: Duration = Duration::from_secs(10);

const SIDES: [(&str, &str); 5] = [
    ("nothing", "nothing is measured"),
    ("metrics", "cached metrics handles, on the user's exporter"),
    ("stock", "goodput, on the user's exporter"),
    ("collect", "goodput, with collect() and no facade"),
    ("install", "goodput, with prometheus::install"),
];

fn main() {
    let slo = Slo::preset(Preset::Chat).build().unwrap();
    match env::args().nth(1).as_deref() {
        Some("nothing") => serve(&(), String::new),
        Some("metrics") => {
            let exporter = stock_exporter(None, EXPORTER_UPKEEP);
            let meter = ByHand(RawClock::new(), MODELS.map(CachedHandles::new));
            serve(&meter, || exporter.render());
        }
        Some("stock") => {
            let monitor = Monitor::new(slo).unwrap();
            let exporter = stock_exporter(Some(&monitor), EXPORTER_UPKEEP);
            serve(&monitor, || exporter.render());
        }
        Some("collect") => {
            let monitor = Monitor::builder(slo).without_facade().build().unwrap();
            serve(&monitor, || monitor.collect().to_string());
        }
        Some("install") => {
            let monitor = Monitor::new(slo).unwrap();
            let exporter = goodput::prometheus::install(&monitor).unwrap();
            serve(&monitor, || exporter.render());
        }
        _ => compare(),
    }
}

/// A way to measure requests. Each token has a clock read of its own, as in a stream.
trait Meter: Sync {
    type Request: Send;
    fn start(&self, model: usize) -> Self::Request;
    fn token(&self, request: &mut Self::Request);
    fn finish(&self, request: Self::Request);
}

impl Meter for () {
    type Request = ();
    fn start(&self, _: usize) {}
    fn token(&self, (): &mut ()) {}
    fn finish(&self, (): ()) {}
}

impl Meter for Monitor {
    type Request = Tracker;

    fn start(&self, model: usize) -> Tracker {
        let tracker = Monitor::start(self);
        tracker.handle().set_model(MODELS[model]);
        tracker
    }

    fn token(&self, tracker: &mut Tracker) {
        tracker.tokens(1);
    }

    fn finish(&self, tracker: Tracker) {
        black_box(&tracker.finish(Outcome::Completed));
    }
}

struct ByHand(RawClock, [CachedHandles; MODELS.len()]);

impl Meter for ByHand {
    /// Its model, its arrival and its last token.
    type Request = (usize, u64, Option<u64>);

    fn start(&self, model: usize) -> Self::Request {
        (model, self.0.now(), None)
    }

    fn token(&self, (model, arrival, last): &mut Self::Request) {
        let (now, handles) = (self.0.now(), &self.1[*model]);
        match last.replace(now) {
            Some(last) => handles.gaps.record(self.0.seconds(last, now)),
            None => handles.ttft.record(self.0.seconds(*arrival, now)),
        }
    }

    fn finish(&self, (model, arrival, _): Self::Request) {
        let handles = &self.1[model];
        handles
            .durations
            .record(self.0.seconds(arrival, self.0.now()));
        handles.tokens.increment(TOKENS);
    }
}

/// Prints the CPU microseconds of a request, and then those of an idle second with no scrape.
fn serve(meter: &impl Meter, scrape: impl Fn() -> String) {
    let from = Instant::now() + WARM_UP;
    let until = from + SCRAPE_EVERY * SCRAPES;
    let (cpu, engines) = thread::scope(|scope| {
        let spawn = |seed| scope.spawn(move || engine(meter, seed, from, until));
        let engines = Vec::from_iter((0..THREADS).map(spawn));
        sleep_until(from - Duration::from_millis(200));
        black_box(scrape());
        sleep_until(from);
        let cpu = ProcessTime::now();
        for scrapes in 1..=SCRAPES {
            sleep_until(from + SCRAPE_EVERY * scrapes);
            black_box(scrape());
        }
        let engines = Vec::from_iter(engines.into_iter().map(|engine| engine.join().unwrap()));
        (cpu.elapsed(), engines)
    });
    let asleep: Duration = engines.iter().map(|engine| engine.asleep).sum();
    let finished: u32 = engines.iter().map(|engine| engine.finished).sum();
    let request = (cpu - asleep) / finished;

    // Their open requests are no part of either figure.
    drop(engines);
    thread::sleep(Duration::from_secs(1));
    black_box(scrape());
    let cpu = ProcessTime::now();
    thread::sleep(IDLE);
    let idle = cpu.elapsed().as_secs_f64() / IDLE.as_secs_f64();
    println!("{} {}", request.as_secs_f64() * 1e6, idle * 1e6);
}

fn sleep_until(instant: Instant) {
    thread::sleep(instant.saturating_duration_since(Instant::now()));
}

/// What one thread did in the measured time.
struct Engine<R> {
    finished: u32,
    /// The CPU time that it spent between its steps.
    asleep: Duration,
    /// Each with the tokens that it has had, the oldest first.
    open: VecDeque<(R, u64)>,
}

fn engine<M: Meter>(meter: &M, seed: u64, from: Instant, until: Instant) -> Engine<M::Request> {
    let steps = LogNormal::new(MEDIAN_STEP.ln(), 0.5).unwrap();
    let mut engine = Engine {
        finished: 0,
        asleep: Duration::ZERO,
        open: VecDeque::new(),
    };
    let (mut due, mut arrivals, mut started) = (Instant::now(), 0.0, seed as usize);
    for step in steps.sample_iter(ChaCha8Rng::seed_from_u64(seed)) {
        due += Duration::from_secs_f64(step);
        if due >= until {
            break;
        }
        let falling_asleep = ThreadTime::now();
        sleep_until(due);
        let is_measured = due >= from;
        engine.asleep += falling_asleep.elapsed() * u32::from(is_measured);

        for (request, tokens) in &mut engine.open {
            meter.token(request);
            *tokens += 1;
        }
        let done = engine.open.partition_point(|(_, tokens)| *tokens == TOKENS);
        for (request, _) in engine.open.drain(..done) {
            meter.finish(request);
            engine.finished += u32::from(is_measured);
        }
        arrivals += step * REQUESTS_A_SECOND / THREADS as f64;
        while arrivals >= 1.0 {
            (arrivals, started) = (arrivals - 1.0, started + 1);
            engine
                .open
                .push_back((meter.start(started % MODELS.len()), 0));
        }
    }
    engine
}

/// For each side, the CPU microseconds of a request and of an idle second.
type Round = [(f64, f64); SIDES.len()];

fn compare() {
    let rounds = Vec::from_iter((1..=ROUNDS).map(|round| {
        eprintln!("round {round} of {ROUNDS}");
        let running = SIDES.map(|(key, _)| {
            // Apart, or the sides would all take their steps at the same instants.
            thread::sleep(Duration::from_millis(137));
            let mut side = Command::new(env::current_exe().unwrap());
            side.arg(key).stdout(Stdio::piped()).spawn().unwrap()
        });
        running.map(|side| -> (f64, f64) {
            let printed = String::from_utf8(side.wait_with_output().unwrap().stdout).unwrap();
            let (request, idle) = printed.trim().split_once(' ').unwrap();
            (request.parse().unwrap(), idle.parse().unwrap())
        })
    }));
    let median = |figure: &dyn Fn(&Round) -> f64| {
        let mut figures = Vec::from_iter(rounds.iter().map(figure));
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    };
    println!(
        "{:<50}{:>14}{:>12}{:>18}",
        "CPU", "µs a request", "/ by hand", "µs an idle second"
    );
    for (index, (_, name)) in SIDES.into_iter().enumerate().skip(1) {
        let request = median(&|round| round[index].0 - round[0].0);
        let ratio = median(&|round| (round[index].0 - round[0].0) / (round[1].0 - round[0].0));
        let idle = median(&|round| round[index].1 - round[0].1);
        println!("{name:<50}{request:>14.1}{ratio:>12.2}{idle:>18.0}");
    }
    println!(
        "Taken off each: {:.1} µs a request",
        median(&|round| round[0].0)
    );
}
