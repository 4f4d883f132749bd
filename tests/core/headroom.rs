//! Demand as a share of capacity, on a server that works in steps.

use std::collections::VecDeque;

use goodput::{Config, Finish, Outcome, Progress, Record, Slo, Tracker, Usage};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::rig::{Rig, ms, secs};

/// About the rate that `Server::new` holds with `limits(100)`, as the first test shows.
const CAPACITY: f64 = 6.3;
/// In milliseconds. A step is a whole number of these.
const TICK: u64 = 4;

fn limits(tpot: u64) -> Slo {
    let slo = Slo::builder().ttft(secs(1)).tpot(ms(tpot));
    slo.build().unwrap()
}

struct Server {
    rig: Rig,
    /// The milliseconds of a step, from the streams and the second.
    step: fn(u64, u64) -> u64,
    cap: usize,
    /// Whether it refuses what it has no slot for.
    refuses: bool,
    is_streamed: bool,
    /// Arrivals take these in turn.
    classes: &'static [&'static str],
    random: ChaCha8Rng,
    millis: u64,
    arrived: usize,
    /// Each request, its length, and the tokens that it has had.
    open: VecDeque<(Tracker, u64, u64)>,
}

impl Server {
    fn new(config: impl Into<Config>) -> Self {
        Self {
            rig: Rig::new(config),
            step: |streams, _| 20 + 4 * streams,
            cap: usize::MAX,
            refuses: false,
            is_streamed: true,
            classes: &["default"],
            random: ChaCha8Rng::seed_from_u64(1),
            millis: 0,
            arrived: 0,
            open: VecDeque::new(),
        }
    }

    fn serve(&mut self, rate: f64, seconds: u64) -> &mut Self {
        let end = self.millis + 1000 * seconds;
        while self.millis < end {
            let streams = self.open.len().min(self.cap);
            for _ in 0..(self.step)(streams as u64, self.millis / 1000) / TICK {
                self.rig.wait(TICK);
                self.millis += TICK;
                if self.random.random_bool(rate * TICK as f64 / 1000.0) {
                    self.arrive();
                }
                if self.millis.is_multiple_of(15_000) {
                    self.rig.monitor.upkeep();
                }
            }
            for (tracker, length, written) in self.open.iter_mut().take(streams) {
                *written += 1;
                if self.is_streamed || written == length {
                    tracker.tokens(1);
                }
                if written == length {
                    tracker.handle().set_usage(Usage::new().output(*length));
                    tracker.finish_reason(Finish::Stop);
                    tracker.end(Outcome::Completed);
                }
            }
            self.open.retain(|(_, length, written)| written < length);
        }
        self
    }

    fn arrive(&mut self) {
        self.arrived += 1;
        let tracker = self.rig.monitor.start();
        let class = self.classes[self.arrived % self.classes.len()];
        (tracker.handle().set_class(class)).set_streamed(self.is_streamed);
        if self.refuses && self.open.len() >= self.cap {
            tracker.finish(Outcome::Rejected);
        } else {
            let length = self.random.random_range(10..=40);
            self.open.push_back((tracker, length, 0));
        }
    }

    fn ratios(&self) -> [Option<f64>; 2] {
        let snapshot = self.rig.monitor.snapshot();
        [snapshot.demand_ratio, snapshot.cautious_demand_ratio]
    }

    #[track_caller]
    fn assert_ratios(&self, expected: [Option<f64>; 2]) {
        let ratios = self.ratios();
        let is_near = |(ratio, expected): (Option<f64>, Option<f64>)| match ratio.zip(expected) {
            Some((ratio, expected)) => (ratio - expected).abs() <= 0.2 * expected,
            None => ratio == expected,
        };
        let are_near = ratios.into_iter().zip(expected).all(is_near);
        assert!(are_near, "{ratios:?}, not {expected:?}");
    }
}

fn server() -> Server {
    Server::new(limits(100))
}

#[test]
fn half_of_the_capacity_reads_as_a_half_and_little_more_is_asked() {
    let attainment = |rate| server().serve(rate, 1800).rig.figures().main.attainment;
    assert!(attainment(0.9 * CAPACITY) > Some(0.99));
    assert!(attainment(1.1 * CAPACITY) < Some(0.99));

    let mut server = server();
    server.serve(CAPACITY / 2.0, 600);
    server.assert_ratios([Some(0.5), Some(0.8)]);
    let page = server.rig.page();
    let gauges = ["llm_demand_ratio", "llm_cautious_demand_ratio"];
    assert_eq!(gauges.map(|name| page.get(name)), server.ratios());
}

#[test]
fn calls_that_are_not_streamed_tell_the_capacity_too() {
    let mut server = server();
    server.is_streamed = false;
    // Such a call may spend the time for its first token on its pace, so more of them hold.
    server.serve(3.5, 600).assert_ratios([Some(0.5), Some(0.8)]);
}

#[test]
fn a_growing_queue_and_refusals_are_demand() {
    for (refuses, rate) in [(false, 12.0), (false, 24.0), (true, 12.0), (true, 24.0)] {
        let mut server = server();
        (server.cap, server.refuses) = (8, refuses);
        let [estimated, _] = server.serve(rate, 120).ratios();
        // Eight streams end 6.2 requests a second at the most, and hold the target with fewer.
        let capacity = rate / estimated.unwrap();
        assert!((2.5..6.2).contains(&capacity), "{capacity}");
    }
}

#[test]
fn an_overload_from_the_first_request_shows_without_a_cap() {
    let [estimated, _] = server().serve(2.0 * CAPACITY, 120).ratios();
    assert!(estimated > Some(1.5), "{estimated:?}");
}

#[test]
fn a_cap_is_remembered_when_the_load_falls() {
    let mut server = server();
    server.cap = 8;
    let [capped, _] = server.serve(6.0, 200).serve(2.0, 2400).ratios();
    let [free, _] = self::server().serve(6.0, 200).serve(2.0, 2400).ratios();
    assert!(
        capped.unwrap() > 1.2 * free.unwrap(),
        "{capped:?}, {free:?}"
    );
}

#[test]
fn less_is_asked_once_the_load_that_held_has_failed_badly() {
    let mut server = server();
    server.step = |_, second| {
        if (300..360).contains(&second) {
            120
        } else {
            40
        }
    };
    server.serve(5.0, 290).assert_ratios([None, Some(0.85)]);
    let [_, cautious] = server.serve(5.0, 460).ratios();
    assert!(cautious > Some(1.05), "{cautious:?}");
}

#[test]
fn the_strictest_class_decides_however_few_its_requests() {
    let config = Config::builder().class("batch", limits(1000));
    let config = config.class("chat", limits(100)).default_class("chat");
    let mut server = Server::new(config.build().unwrap());
    server.classes = &["batch", "batch", "batch", "batch", "batch", "chat"];
    server.serve(CAPACITY / 2.0, 600);
    server.assert_ratios([Some(0.5), Some(0.8)]);
}

#[test]
fn a_server_that_load_does_not_slow_has_only_the_cautious_figure() {
    // The second is slow at times for reasons of its own, and so has more streams open then.
    let steps: [fn(u64, u64) -> u64; 2] = [|_, _| 40, |_, second| 32 + 40 * (second / 20 % 2)];
    for step in steps {
        let mut server = server();
        server.step = step;
        server.serve(5.0, 600).assert_ratios([None, Some(0.8)]);
    }
}

#[test]
fn a_new_replica_is_unknown_an_idle_one_is_zero_and_a_hung_one_is_unknown() {
    let mut server = server();
    server.serve(3.0, 5).assert_ratios([None; 2]);
    server.serve(3.0, 300).serve(0.0, 90);
    server.assert_ratios([Some(0.0); 2]);

    server.cap = 0;
    server.serve(3.0, 60).assert_ratios([None; 2]);
    assert_eq!(server.rig.monitor.progress(), Progress::Stalled);
}

#[test]
fn a_replica_that_serves_only_embeddings_is_not_idle() {
    let server = server();
    for _ in 0..1500 {
        server.rig.wait(100);
        let mut record = Record::default();
        (record.generates, record.e2e) = (Some(false), Some(ms(30)));
        server.rig.monitor.submit(record).unwrap();
    }
    server.assert_ratios([None, Some(0.87)]);
}

#[test]
fn a_reload_keeps_the_estimate_unless_it_changes_the_limits() {
    let mut server = server();
    let before = server.serve(3.0, 300).ratios();
    server.rig.monitor.reload(limits(100)).unwrap();
    assert!(before[0].is_some());
    assert_eq!(server.ratios(), before);

    server.rig.monitor.reload(limits(400)).unwrap();
    assert_eq!(server.ratios(), [None; 2]);
    let after = server.serve(3.0, 300).ratios();
    assert!(
        after[0].is_some() && after[0] < before[0].map(|it| 0.9 * it),
        "{after:?}"
    );
}
