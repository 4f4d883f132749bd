//! How the cost of a token and of upkeep goes with the number and the length of requests.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use goodput::{ManualClock, Monitor, Outcome, Preset, Slo, Tracker};

const ROUNDS: usize = 5;
const MANY: usize = 100_000;

fn main() {
    let monitor = Monitor::new(patient()).unwrap();
    goodput::prometheus::install(&monitor).unwrap();

    println!("CPU ns a token, all in, by the length of the request");
    for tokens in [220, 10_000, 100_000, 1_000_000] {
        println!(
            "{tokens:>9} tokens  {:5.1}",
            median(|| one_at_a_time(&monitor, tokens))
        );
    }

    println!("\nCPU ns a token, all in, by open requests: one active; all taking turns;");
    println!("the floor for that, a raw clock read appended to a vector a request; their ratio");
    for open in [1_000, 10_000, MANY] {
        let idle = start(&monitor, open);
        let one_active = median(|| one_at_a_time(&monitor, 220));
        drop(idle);
        let rounds = [(); ROUNDS].map(|()| (in_turn(&monitor, open), floor_in_turn(open)));
        let in_turn = middle(rounds.map(|(ours, _)| ours));
        let floor = middle(rounds.map(|(_, floor)| floor));
        let ratio = middle(rounds.map(|(ours, floor)| ours / floor));
        println!("{open:>9} open    {one_active:5.1}  {in_turn:5.1}  {floor:5.1}  {ratio:5.2}");
    }
    drop(monitor);

    println!("\nUpkeep with {MANY} open requests");
    upkeep();
    tokens_during_upkeep();
    recent();
}

fn recent() {
    let config = "label.backend.windows = true\nclass.c.preset = 'chat'";
    let monitor = Monitor::from_toml(config).unwrap();
    for mut tracker in start(&monitor, 1_000) {
        tracker.handle().set_label("backend", "gpu-1");
        tracker.tokens(1);
        tracker.finish(Outcome::Completed);
    }
    monitor.upkeep();
    let look_up = || monitor.recent_by("c", "backend", "gpu-1").unwrap();
    let kept = look_up();
    let each = |read: &dyn Fn() -> bool| {
        const READS: u32 = 1_000_000;
        median(|| {
            let start = ProcessTime::now();
            assert!((0..READS).all(|_| black_box(read())));
            start.elapsed().as_nanos() as f64 / f64::from(READS)
        })
    };
    println!("\nNanoseconds for a router's read (<= 100)");
    println!(
        "  attainment        {:5.1}",
        each(&|| kept.attainment().is_some())
    );
    println!(
        "  a TTFT quantile   {:5.1}",
        each(&|| kept.ttft(black_box(0.95)).is_some())
    );
    println!(
        "  with the look-up  {:5.1}",
        each(&|| look_up().attainment().is_some())
    );
}

/// Limits that no request here reaches.
fn patient() -> Slo {
    let hour = Duration::from_secs(3600);
    Slo::builder()
        .ttft(hour)
        .tpot(hour)
        .max_gap(hour)
        .build()
        .unwrap()
}

fn median(mut measure: impl FnMut() -> f64) -> f64 {
    middle([(); ROUNDS].map(|()| measure()))
}

fn middle(mut samples: [f64; ROUNDS]) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[ROUNDS / 2]
}

fn start(monitor: &Monitor, count: usize) -> Vec<Tracker> {
    (0..count).map(|_| monitor.start()).collect()
}

fn cpu_each(count: usize, work: impl FnOnce()) -> f64 {
    let start = ProcessTime::now();
    work();
    start.elapsed().as_nanos() as f64 / count as f64
}

fn one_at_a_time(monitor: &Monitor, tokens: usize) -> f64 {
    let requests = 22_000_000 / tokens;
    cpu_each(requests * tokens, || {
        for _ in 0..requests {
            let mut tracker = monitor.start();
            (0..tokens).for_each(|_| black_box(&mut tracker).tokens(1));
            tracker.finish(Outcome::Completed);
        }
    })
}

/// As a batching engine does: each step gives every open request one token.
fn in_turn(monitor: &Monitor, open: usize) -> f64 {
    cpu_each(MANY * 220, || {
        for _ in 0..MANY / open {
            let mut trackers = start(monitor, open);
            for _ in 0..220 {
                trackers.iter_mut().for_each(|tracker| tracker.tokens(1));
            }
            trackers
                .into_iter()
                .for_each(|tracker| drop(tracker.finish(Outcome::Completed)));
        }
    })
}

fn floor_in_turn(open: usize) -> f64 {
    let clock = quanta::Clock::new();
    cpu_each(MANY * 220, || {
        for _ in 0..MANY / open {
            let mut times = vec![Vec::new(); open];
            for _ in 0..220 {
                times
                    .iter_mut()
                    .for_each(|times| times.push(clock.raw() as u32));
            }
            black_box(times);
        }
    })
}

fn upkeep() {
    let millis = |monitor: &Monitor| {
        let start = Instant::now();
        monitor.upkeep();
        start.elapsed().as_secs_f64() * 1e3
    };
    let rounds = [(); ROUNDS].map(|()| {
        let clock = ManualClock::new();
        let slo = Slo::preset(Preset::Chat).build().unwrap();
        let monitor = Monitor::builder(slo).clock(clock.clone()).build().unwrap();
        let _open = start(&monitor, MANY);
        let healthy = millis(&monitor);
        clock.advance(Duration::from_secs(2));
        let times = [healthy, millis(&monitor), millis(&monitor)];
        assert_eq!(monitor.snapshot().classes["default"].main.miss, MANY as u64);
        times
    });
    for (index, state) in ["all in time", "all miss at once", "all counted"]
        .iter()
        .enumerate()
    {
        let mut times = rounds.iter().map(|round| round[index]);
        println!("{state:>18}  {:5.2} ms", median(|| times.next().unwrap()));
    }
}

/// If upkeep held up tokens, running it without a pause would show in their slowest.
fn tokens_during_upkeep() {
    let monitor = Monitor::builder(patient()).manual_upkeep().build().unwrap();
    for (name, with_upkeep) in [("no upkeep", false), ("ceaseless upkeep", true)] {
        let mut trackers = start(&monitor, MANY);
        let mut times = Vec::with_capacity(MANY * 16);
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while with_upkeep && !done.load(Ordering::Relaxed) {
                    monitor.upkeep();
                }
            });
            for _ in 0..16 {
                times.extend(trackers.iter_mut().map(|tracker| {
                    let start = Instant::now();
                    tracker.tokens(1);
                    start.elapsed()
                }));
            }
            done.store(true, Ordering::Relaxed);
        });
        times.sort_unstable();
        let at = |share: f64| times[((times.len() - 1) as f64 * share) as usize];
        let (p50, p9999, worst) = (at(0.5), at(0.9999), at(1.0));
        println!("{name:>18}  a timed token: p50 {p50:?}, p99.99 {p9999:?}, worst {worst:?}");
    }
}
