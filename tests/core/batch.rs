//! Many trackers on one reading of the clock.

use goodput::{ManualClock, Monitor, Outcome};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::{Rig, chat, failed, ms};

#[test]
fn every_request_of_a_step_gets_the_time_of_the_reading() {
    let rig = Rig::new(chat());
    let mut batch = [rig.monitor.start(), rig.monitor.start()];
    for step in [100, 30, 20] {
        rig.wait(step);
        let now = rig.monitor.now();
        for tracker in &mut batch {
            rig.wait(1);
            tracker.tokens_at(now, 1);
        }
    }
    for tracker in batch {
        let done = tracker.finish(Outcome::Completed);
        let record = done.record();
        assert_eq!(
            [record.ttft, record.max_gap, record.ttlt],
            [100, 32, 154].map(|millis| Some(ms(millis)))
        );
    }
}

#[test]
fn reasoning_takes_the_reading_too_and_no_tokens_are_no_chunk() {
    let rig = Rig::new(chat());
    let mut tracker = rig.monitor.start();
    tracker.tokens_at(rig.monitor.now(), 0);
    rig.wait(100);
    let now = rig.monitor.now();
    rig.wait(5);
    tracker.reasoning_at(now, 2);
    tracker.tokens_at(rig.monitor.now(), 1);
    let done = tracker.finish(Outcome::Completed);
    let record = done.record();
    assert_eq!((record.ttft, record.ttfa), (Some(ms(100)), Some(ms(105))));
    assert_eq!((record.chunks, record.output_tokens), (Some(2), Some(3)));
}

#[test]
fn a_reading_from_before_the_arrival_cannot_hide_a_late_first_token() {
    let rig = Rig::new(chat());
    let stale = rig.monitor.now();
    rig.wait(1);
    let mut tracker = rig.monitor.start();
    rig.wait(1200);
    tracker.tokens_at(stale, 1);
    assert_eq!(
        tracker.finish(Outcome::Completed).record().ttft,
        Some(ms(1200))
    );
}

#[test]
fn a_reading_from_before_the_last_chunk_cannot_hide_a_gap() {
    let rig = Rig::new(chat());
    let stale = rig.monitor.now();
    let mut tracker = rig.play(&[(1, 10), (1, 20)]);
    rig.wait(6000);
    tracker.tokens_at(stale, 1);
    let done = tracker.finish(Outcome::Completed);
    assert_eq!(done.record().ttlt, Some(ms(6020)));
    assert_eq!(failed(done.verdict()), ["tpot", "max_gap"]);
}

#[test]
fn a_reading_of_another_clock_is_not_believed() {
    let other_clock = ManualClock::new();
    let other = Monitor::builder(chat())
        .without_facade()
        .clock(other_clock.clone());
    let (rig, other) = (Rig::new(chat()), other.build().unwrap());
    let mut tracker = rig.play(&[(1, 10), (1, 20)]);
    other_clock.advance(ms(25));
    rig.wait(3000);
    tracker.tokens_at(other.now(), 1);
    assert_eq!(
        tracker.finish(Outcome::Completed).record().ttlt,
        Some(ms(3020))
    );
}

#[test]
fn a_pause_after_the_reading_is_not_taken_out_of_the_gap_before_it() {
    let rig = Rig::new(chat());
    let mut tracker = rig.play(&[(1, 10)]);
    rig.wait(6000);
    let now = rig.monitor.now();
    let tool = tracker.handle().pause("tool");
    rig.wait(4000);
    drop(tool);
    tracker.tokens_at(now, 1);
    assert_eq!(
        tracker.finish(Outcome::Completed).record().max_gap,
        Some(ms(6000))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(64), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_fresh_reading_gives_the_record_that_the_tracker_would(steps in vec((0..60_u64, 1..4_u64), 1..450)) {
        let rig = Rig::new(chat());
        let (mut own, mut given) = (rig.monitor.start(), rig.monitor.start());
        for &(gap, tokens) in &steps {
            rig.wait(gap);
            own.tokens(tokens);
            given.tokens_at(rig.monitor.now(), tokens);
        }
        let done = given.finish(Outcome::Completed);
        prop_assert_eq!(&done, &own.finish(Outcome::Completed));

        let mut gaps = Vec::from_iter(steps[1..].iter().map(|&(gap, _)| ms(gap)));
        gaps.sort();
        let p99 = (gaps.len() * 99).div_ceil(100).checked_sub(1).map(|rank| gaps[rank]);
        prop_assert_eq!(done.record().p99_gap, p99);
        let tokens = steps.iter().map(|(_, tokens)| tokens).sum();
        prop_assert_eq!(done.record().output_tokens, Some(tokens));
    }
}
