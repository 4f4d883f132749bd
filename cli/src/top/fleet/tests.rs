use goodput::{ManualClock, Monitor, Preset, Progress, Slo, Tracker};

use super::*;
use crate::top::source::Reading;

/// A process with the chat preset, and its clock.
pub struct Service(pub Monitor, ManualClock);

impl Service {
    pub fn new() -> Self {
        let clock = ManualClock::new();
        let slo = Slo::preset(Preset::Chat).build().unwrap();
        let monitor = Monitor::builder(slo).without_facade().clock(clock.clone());
        Self(monitor.build().unwrap(), clock)
    }

    pub fn serve(&self, requests: usize, ttft_ms: u64) -> &Self {
        for _ in 0..requests {
            let mut tracker = self.0.start();
            self.1.advance(Duration::from_millis(ttft_ms));
            tracker.tokens(1);
            tracker.finish(Outcome::Completed);
        }
        self
    }

    pub fn refuse(&self, requests: usize) -> &Self {
        (0..requests).for_each(|_| self.0.start().end(Outcome::Invalid));
        self
    }

    /// Starts requests that get no output for this long.
    pub fn hang(&self, requests: usize, seconds: u64) -> Vec<Tracker> {
        let waiting = (0..requests).map(|_| self.0.start()).collect();
        for _ in 0..seconds {
            self.1.advance(Duration::from_secs(1));
            self.0.upkeep();
        }
        waiting
    }

    pub fn read(&self) -> anyhow::Result<Reading> {
        Ok(Reading {
            snapshot: self.0.snapshot(),
            open: self.0.open_requests(),
            admission: None,
        })
    }
}

pub fn fleet_of(readings: Vec<anyhow::Result<Reading>>) -> Fleet {
    let mut fleet = Fleet::new((0..readings.len()).map(|n| format!("p{n}")).collect());
    let at = Instant::now();
    fleet.update(Round { at, readings });
    fleet
}

fn attainment_and_burn(class: &Class) -> Option<(f64, f64)> {
    let window = class.window("5m")?;
    window.attainment.zip(window.burn_rate)
}

fn ttft(fleet: &Fleet) -> Latency {
    fleet.classes["default"].latency_history(Objective::Ttft)[0].1
}

#[test]
fn attainment_weighs_each_process_by_its_requests() {
    let (busy, slow) = (Service::new(), Service::new());
    let fleet = fleet_of(vec![busy.serve(95, 10).read(), slow.serve(5, 2000).read()]);
    let (attainment, burn) = attainment_and_burn(&fleet.classes["default"]).unwrap();
    assert!((attainment - 0.95).abs() < 1e-9 && (burn - 5.0).abs() < 1e-9);
    assert!(ttft(&fleet).p50 > Some(Duration::from_millis(1900)));
}

#[test]
fn too_few_requests_and_a_process_that_is_down_are_unknown() {
    let service = Service::new();
    let mut fleet = fleet_of(vec![service.serve(3, 10).read()]);
    assert_eq!(attainment_and_burn(&fleet.classes["default"]), None);

    for (reading, is_known) in [
        (service.serve(30, 10).read(), true),
        (Err(anyhow::anyhow!("refused")), false),
    ] {
        let (at, readings) = (Instant::now(), vec![reading]);
        fleet.update(Round { at, readings });
        let class = &fleet.classes["default"];
        assert_eq!(attainment_and_burn(class).is_some(), is_known);
        assert_eq!(class.present.is_some(), is_known);
    }
    assert_eq!(fleet.replicas[0].state(), State::Missing);
}

#[test]
fn the_trouble_of_a_missing_replica_stays_for_as_long_as_the_charts_reach() {
    let (well, slow) = (Service::new(), Service::new());
    let mut fleet = fleet_of(vec![well.serve(40, 10).read(), slow.serve(20, 2000).read()]);
    let (start, before) = (Instant::now(), ttft(&fleet));
    for (later, stays) in [(RECENT, true), (HISTORY + RECENT, false)] {
        let readings = vec![well.read(), Err(anyhow::anyhow!("refused"))];
        let at = start + later;
        fleet.update(Round { at, readings });
        assert_eq!(ttft(&fleet) == before, stays);
        assert_eq!(fleet.classes["default"].failing.len(), usize::from(stays));
    }
}

#[test]
fn a_replica_that_is_tried_again_stays_stalled_until_it_answers() {
    let service = Service::new();
    let waiting = service.hang(2, 40);
    let mut fleet = fleet_of(vec![service.read()]);
    let mut shown = || {
        let (at, readings) = (Instant::now(), vec![service.read()]);
        fleet.update(Round { at, readings });
        fleet.replicas[0].state()
    };
    drop(waiting);
    service.hang(0, 20);
    assert_eq!(service.0.progress(), Progress::Idle);
    assert_eq!(shown(), State::Told(Progress::Stalled));
    service.serve(1, 10).hang(0, 1);
    assert_eq!(shown(), State::Told(Progress::Idle));
}

#[test]
fn the_objective_that_fails_is_charted() {
    let service = Service::new();
    let choices = [Objective::Tpot, Objective::MaxGap];
    let charted = || fleet_of(vec![service.read()]).classes["default"].most_telling(&choices);
    let mut stream = service.0.start();
    stream.tokens(1);
    assert_eq!(charted(), Objective::Tpot);
    service.hang(0, 40);
    assert_eq!(charted(), Objective::MaxGap);
}

#[test]
fn a_name_that_two_replicas_share_gives_way_to_their_addresses() {
    let named = |name: &str| {
        let mut reading = Service::new().read()?;
        reading.snapshot.replica = Some(name.to_owned());
        Ok(reading)
    };
    let fleet = fleet_of(vec![named("a"), named("b"), named("b")]);
    let names: Vec<_> = fleet.replicas.iter().map(|it| fleet.name_of(it)).collect();
    assert_eq!(names, ["a", "p1", "p2"]);
}

#[test]
fn recent_failures_survive_a_restart_and_then_age() {
    let (first, second, start) = (Service::new(), Service::new(), Instant::now());
    let mut fleet = Fleet::new(vec!["p".into()]);
    let mut after = |seconds, reading| {
        let (at, readings) = (start + Duration::from_secs(seconds), vec![reading]);
        fleet.update(Round { at, readings });
        assert_eq!(
            fleet.classes["default"].watched().as_secs(),
            seconds.min(60)
        );
        let failing = &fleet.classes["default"].failing;
        (failing[0].what, failing[0].recently, failing[0].ever)
    };
    assert_eq!(after(0, first.serve(7, 2000).read()), ("ttft", 0, 7));
    assert_eq!(after(10, first.serve(2, 2000).read()), ("ttft", 2, 9));
    assert_eq!(after(20, second.serve(3, 2000).read()), ("ttft", 5, 3));
    assert_eq!(after(75, second.read()), ("ttft", 3, 3));
}

#[test]
fn a_long_healthy_past_does_not_hide_refusals_and_old_refusals_are_forgotten() {
    let service = Service::new();
    let mut fleet = fleet_of(vec![service.serve(1000, 10).read()]);
    let mut at = Instant::now();
    for (invalid, is_too_many) in [(40, true), (1000, true), (0, false)] {
        service.1.advance(RECENT * 2);
        at += RECENT * 2;
        let readings = vec![service.serve(30, 10).refuse(invalid).read()];
        fleet.update(Round { at, readings });
        let class = &fleet.classes["default"];
        assert_eq!(class.has_too_many_unjudged(), is_too_many, "{invalid}");
    }
}

#[test]
fn unjudged_requests_are_counted_and_are_in_no_attainment() {
    let service = Service::new();
    // With no time for its first token, such a record can neither meet nor break that limit.
    let mut record = goodput::Record::default();
    record.e2e = Some(Duration::from_secs(2));
    for _ in 0..11 {
        service.0.submit(record.clone()).unwrap();
    }
    let fleet = fleet_of(vec![service.serve(40, 10).read()]);
    let class = &fleet.classes["default"];
    assert_eq!(attainment_and_burn(class), Some((1.0, 0.0)));
    let failing = &class.failing;
    assert_eq!((failing[0].what, failing[0].ever), ("unjudged", 11));
    assert!(class.has_too_many_unjudged());
}
