use goodput::{ManualClock, Monitor, Preset, Slo};

use super::*;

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

    pub fn read(&self) -> anyhow::Result<Reading> {
        Ok(Reading {
            snapshot: self.0.snapshot(),
            open: self.0.open_requests(),
        })
    }
}

pub fn fleet_of(readings: Vec<anyhow::Result<Reading>>) -> Fleet {
    let mut fleet = Fleet::new((0..readings.len()).map(|n| format!("p{n}")).collect());
    let at = Instant::now();
    fleet.update(Round { at, readings });
    fleet
}

#[test]
fn attainment_weighs_each_process_by_its_requests() {
    let (busy, slow) = (Service::new(), Service::new());
    let fleet = fleet_of(vec![busy.serve(95, 10).read(), slow.serve(5, 2000).read()]);
    let class = &fleet.classes["default"];
    let (attainment, burn) = class.attainment_and_burn("5m").unwrap();
    assert!((attainment - 0.95).abs() < 1e-9 && (burn - 5.0).abs() < 1e-9);
    assert!(class.latency(Objective::Ttft).unwrap().p50 > Duration::from_millis(1900));
    assert_eq!(class.limit(Objective::Ttft), Some(Duration::from_secs(1)));
}

#[test]
fn too_few_requests_and_a_process_that_is_down_are_unknown() {
    let service = Service::new();
    let mut fleet = fleet_of(vec![service.serve(3, 10).read()]);
    assert_eq!(fleet.classes["default"].attainment_and_burn("5m"), None);

    for (reading, is_known) in [
        (service.serve(30, 10).read(), true),
        (Err(anyhow::anyhow!("refused")), false),
    ] {
        let (at, readings) = (Instant::now(), vec![reading]);
        fleet.update(Round { at, readings });
        let class = &fleet.classes["default"];
        assert_eq!(class.attainment_and_burn("5m").is_some(), is_known);
        assert_eq!(class.in_flight().is_some(), is_known);
    }
    assert_eq!(fleet.problems().collect::<Vec<_>>(), ["p0: refused"]);
}

#[test]
fn recent_failures_survive_a_restart_and_then_age() {
    let (first, second, start) = (Service::new(), Service::new(), Instant::now());
    let mut fleet = Fleet::new(vec!["p".into()]);
    let mut after = |seconds, reading| {
        let (at, readings) = (start + Duration::from_secs(seconds), vec![reading]);
        fleet.update(Round { at, readings });
        let failing = fleet.classes["default"].failing();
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
    assert_eq!(class.attainment_and_burn("5m"), Some((1.0, 0.0)));
    let failing = class.failing();
    assert_eq!((failing[0].what, failing[0].ever), ("unjudged", 11));
    assert!(class.has_too_many_unjudged());
}
