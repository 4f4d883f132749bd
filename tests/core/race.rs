//! Ticks against tokens, finishes, drops and class changes, on real threads.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;

use goodput::{Grade, Objective, Outcome, RequestHandle};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::rig::Rig;

const CONFIG: &str = "default_class = 'tight'
    class.tight = { ttft = '20ms', max_gap = '30ms', tier.tail = { e2e = '90ms' } }
    class.loose = { ttlt = '80ms', cancelled = 'miss_if_late' }";
const WORKERS: u64 = 3;
const REQUESTS_EACH: u64 = 4000;

fn work(rig: &Rig, seed: u64, reclass: &mpsc::Sender<RequestHandle>) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    for _ in 0..REQUESTS_EACH {
        let mut tracker = rig.monitor.start();
        if random.random_bool(0.5) {
            reclass.send(tracker.handle().clone()).unwrap();
        }
        for _ in 0..random.random_range(0..4) {
            rig.wait(random.random_range(0..30));
            if random.random_bool(0.02) {
                // Another worker's requests are open too, and this finds them mid-step.
                rig.monitor.upkeep();
            }
            tracker.tokens(1);
        }
        match random.random_range(0..4) {
            0 => drop(tracker),
            1 => tracker.abandon(),
            2 => tracker.end(Outcome::Invalid),
            _ => tracker.end(Outcome::Completed),
        }
    }
}

#[test]
fn every_request_is_counted_once_and_as_its_record_says() {
    let rig = Rig::toml(CONFIG);
    let done = AtomicBool::new(false);
    let (reclass, to_reclass) = mpsc::channel::<RequestHandle>();
    thread::scope(|scope| {
        scope.spawn(|| {
            to_reclass
                .into_iter()
                .for_each(|request| _ = request.set_class("loose"))
        });
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                rig.monitor.upkeep();
            }
        });
        let (rig, reclass) = (&rig, reclass);
        let workers: Vec<_> = (0..WORKERS)
            .map(|seed| (seed, reclass.clone()))
            .map(|(seed, reclass)| scope.spawn(move || work(rig, seed, &reclass)))
            .collect();
        let results: Vec<_> = workers.into_iter().map(|worker| worker.join()).collect();
        done.store(true, Ordering::Relaxed);
        assert!(results.iter().all(Result::is_ok));
    });

    let settled = rig.settled();
    assert_eq!(settled.len() as u64, WORKERS * REQUESTS_EACH);
    for (name, class) in rig.monitor.config().classes() {
        let figures = rig.figures_of(name);
        assert_eq!(figures.in_flight, 0);
        let records = settled.iter().map(|done| done.record());
        let records: Vec<_> = records
            .filter(|record| record.class.as_deref() == Some(name))
            .collect();
        for (tier, slo) in class.tiers() {
            let verdicts: Vec<_> = records.iter().map(|record| slo.judge(record)).collect();
            let graded = |grade| verdicts.iter().filter(|v| v.grade() == grade).count() as u64;
            let failing = |objective: Objective| {
                let count = verdicts
                    .iter()
                    .filter(|v| v.failed().any(|o| o == objective))
                    .count();
                (objective, count as u64)
            };
            let counted = figures.tiers.get(tier).unwrap_or(&figures.main);
            let expected = [Grade::Good, Grade::Miss, Grade::Excluded].map(graded);
            assert_eq!(
                [counted.good, counted.miss, counted.excluded],
                expected,
                "{name} {tier}"
            );
            assert_eq!(
                counted.failed,
                slo.objectives().map(failing).collect::<BTreeMap<_, _>>()
            );
        }
    }
}
