//! Servers that come and go behind a balancer, with `sim`'s usual traffic. Times are in seconds.

use std::time::Duration;

use goodput::snapshot::Snapshot;
use goodput::{Finish, ManualClock, Monitor, Outcome, Record, Slo, Tracker, Usage};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use crate::server::{Job, Model, Server};

pub const TIME_TO_START: f64 = 120.0;

/// A tracker is told of only the first and the last token, so gaps are not limited.
pub fn slo() -> Slo {
    let slo = Slo::builder().ttft(Duration::from_secs(1));
    let slo = slo.tpot(Duration::from_millis(40));
    slo.max_gap(Duration::from_secs(3600)).build().unwrap()
}

struct User {
    arrival: f64,
    first_token: f64,
    prompt: u32,
    tracker: Option<Tracker>,
}

struct Replica {
    server: Server<User>,
    monitor: Option<Monitor>,
    ready_at: f64,
    is_draining: bool,
}

pub struct Fleet {
    model: Model,
    slo: Slo,
    /// Without one, the replicas have no monitors.
    clock: Option<ManualClock>,
    random: ChaCha8Rng,
    replicas: Vec<Replica>,
    pub now: f64,
    /// Of those that start or drain too.
    pub replica_seconds: f64,
    pub arrived: u64,
    pub missed: u64,
    /// Each request that has ended and its arrival, if they are wanted.
    pub records: Option<Vec<(Record, f64)>>,
}

impl Fleet {
    pub fn new(model: Model, replicas: usize, seed: u64, has_monitors: bool) -> Self {
        let mut fleet = Self {
            model,
            slo: slo(),
            clock: has_monitors.then(ManualClock::new),
            random: ChaCha8Rng::seed_from_u64(seed),
            replicas: Vec::new(),
            now: 0.0,
            replica_seconds: 0.0,
            arrived: 0,
            missed: 0,
            records: None,
        };
        fleet.scale_to(replicas);
        fleet.replicas.iter_mut().for_each(|it| it.ready_at = 0.0);
        fleet
    }

    /// Whether the fleet holds this rate for so long.
    pub fn holds(mut self, rate: f64, seconds: f64) -> bool {
        let allowed = (1.0 - self.slo.target()) * rate * seconds;
        while self.now < seconds && self.missed as f64 <= allowed {
            self.serve(rate, 15.0);
        }
        self.missed as f64 <= allowed
    }

    pub fn size(&self) -> usize {
        self.replicas.iter().filter(|it| !it.is_draining).count()
    }

    pub fn open(&self) -> usize {
        self.replicas.iter().map(|it| it.server.open()).sum()
    }

    /// Of the replicas that have started.
    pub fn snapshots(&self) -> impl Iterator<Item = Snapshot> {
        let started = self.replicas.iter().filter(|it| it.ready_at <= self.now);
        started.filter_map(|it| Some(it.monitor.as_ref()?.snapshot()))
    }

    /// As in Kubernetes, the newest replicas go first.
    pub fn scale_to(&mut self, size: usize) {
        let serving = self.replicas.iter_mut().filter(|it| !it.is_draining);
        serving.skip(size).for_each(|it| it.is_draining = true);
        while self.size() < size {
            let monitor = |clock| {
                Monitor::builder(self.slo.clone())
                    .clock(clock)
                    .without_facade()
            };
            self.replicas.push(Replica {
                server: Server::new(self.model),
                monitor: self.clock.clone().map(|it| monitor(it).build().unwrap()),
                ready_at: self.now + TIME_TO_START,
                is_draining: false,
            });
        }
    }

    pub fn serve(&mut self, rate: f64, seconds: f64) {
        let end = self.now + seconds;
        self.replica_seconds += seconds * self.replicas.len() as f64;
        loop {
            let arrival = self.now + self.random.sample::<f64, _>(Exp1) / rate;
            self.run_until(arrival.min(end));
            if arrival >= end {
                break;
            }
            self.arrive();
        }
        (self.replicas).retain(|it| !it.is_draining || it.server.open() > 0);
    }

    fn arrive(&mut self) {
        let spread: f64 = self.random.sample(StandardNormal);
        let output = (220.0 * (0.6 * spread - 0.18).exp()).round().max(2.0) as u32;
        let (prompt, now) = (self.random.random_range(300..=1700), self.now);
        let replicas = self.replicas.iter_mut();
        let ready = replicas.filter(|it| it.ready_at <= now && !it.is_draining);
        let replica = ready.min_by_key(|it| it.server.open()).unwrap();
        let user = User {
            arrival: now,
            first_token: now,
            prompt,
            tracker: replica.monitor.as_ref().map(Monitor::start),
        };
        let unread = prompt;
        replica.server.submit(
            Job {
                unread,
                output,
                user,
            },
            now,
        );
        self.arrived += 1;
    }

    fn run_until(&mut self, end: f64) {
        let earliest = |replicas: &[Replica]| {
            let dues = replicas.iter().map(|it| it.server.due).enumerate();
            dues.min_by(|one, other| one.1.total_cmp(&other.1))
        };
        while let Some((index, now)) = earliest(&self.replicas).filter(|it| it.1 <= end) {
            self.advance_to(now);
            let first = |user: &mut User| {
                user.first_token = now;
                user.tracker.iter_mut().for_each(|it| it.tokens(1));
            };
            self.replicas[index].server.step(first, |job| {
                let arrival = job.user.arrival;
                let record = finish(job, now);
                self.missed += u64::from(self.slo.judge(&record).is_miss());
                if let Some(records) = &mut self.records {
                    records.push((record, arrival));
                }
            });
        }
        self.advance_to(end);
    }

    fn advance_to(&mut self, now: f64) {
        if let Some(clock) = &self.clock {
            clock.advance(Duration::from_secs_f64(now) - Duration::from_secs_f64(self.now));
        }
        self.now = now;
    }
}

fn finish(Job { output, user, .. }: Job<User>, now: f64) -> Record {
    let (prompt, output) = (user.prompt.into(), u64::from(output));
    if let Some(mut tracker) = user.tracker {
        tracker.tokens(output - 1);
        tracker
            .handle()
            .set_usage(Usage::new().input(prompt).output(output));
        tracker.finish_reason(Finish::Stop);
        tracker.finish(Outcome::Completed);
    }
    let (mut record, pace) = (
        Record::default(),
        (now - user.first_token) / (output - 1) as f64,
    );
    record.ttft = Some(Duration::from_secs_f64(user.first_token - user.arrival));
    record.tpot = Some(Duration::from_secs_f64(pace));
    (record.input_tokens, record.output_tokens) = (Some(prompt), Some(output));
    record
}
