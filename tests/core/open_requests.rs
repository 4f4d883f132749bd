//! A miss is counted as soon as it is certain, while the request is open, and only once.

use goodput::{Finish, Objective, Outcome, Slo};

use crate::rig::{Rig, chat, failed, ms, secs};

const TWO_CLASSES: &str = "default_class = 'chat'
    class.chat = { ttft = '1s', tier.tail = { ttft = '5s' } }
    class.batch = { e2e = '10m' }";

/// The misses so far, and the objectives that they failed.
fn misses(rig: &Rig) -> (u64, Vec<(&'static str, u64)>) {
    let main = rig.figures().main;
    let failed = main.failed.into_iter().filter(|(_, count)| *count > 0);
    (
        main.miss,
        failed
            .map(|(objective, count)| (objective.as_str(), count))
            .collect(),
    )
}

#[test]
fn requests_that_never_yield_are_misses_while_open_and_stay_one_each() {
    let rig = Rig::new(chat());
    let open: Vec<_> = (0..100).map(|_| rig.monitor.start()).collect();
    rig.wait(1000);
    assert_eq!(misses(&rig), (0, vec![]));
    rig.wait(1);
    assert_eq!(misses(&rig), (100, vec![("ttft", 100)]));
    let figures = rig.figures();
    assert_eq!(
        (figures.in_flight, figures.longest_silence),
        (100, ms(1001))
    );
    assert_eq!(figures.main.window("1m").unwrap().burn_rate, Some(100.0));

    drop(open);
    assert_eq!(
        misses(&rig),
        (100, vec![("ttft", 100), ("completion", 100)])
    );
    let figures = rig.figures();
    assert_eq!((figures.in_flight, figures.longest_silence), (0, ms(0)));
}

#[test]
fn objectives_that_fail_later_are_added_to_the_one_miss() {
    let slo = Slo::builder()
        .ttft(secs(1))
        .ttlt(secs(3))
        .e2e(secs(9))
        .max_gap(secs(2))
        .tpot(ms(40));
    let rig = Rig::new(slo.build().unwrap());
    let mut tracker = rig.play(&[(1, 1500)]);
    assert_eq!(misses(&rig), (1, vec![("ttft", 1)]));
    rig.wait(2500);
    assert_eq!(misses(&rig), (1, vec![("ttft", 1), ("max_gap", 1)]));
    tracker.tokens(1);
    rig.wait(6000);
    assert_eq!(
        misses(&rig),
        (
            1,
            vec![("ttft", 1), ("ttlt", 1), ("e2e", 1), ("max_gap", 1)]
        )
    );

    let done = tracker.finish(Outcome::Completed);
    assert_eq!(
        failed(done.verdict()),
        ["ttft", "ttlt", "e2e", "tpot", "max_gap"]
    );
    assert_eq!(
        (done.record().ttft, done.record().ttlt),
        (Some(ms(1500)), Some(secs(4)))
    );
    assert_eq!(
        misses(&rig),
        (
            1,
            vec![
                ("ttft", 1),
                ("ttlt", 1),
                ("e2e", 1),
                ("tpot", 1),
                ("max_gap", 1)
            ]
        )
    );
}

#[test]
fn the_last_token_is_late_while_there_is_none_but_not_while_the_last_so_far_was_in_time() {
    let rig = Rig::new(Slo::builder().ttlt(secs(1)).build().unwrap());
    let (_silent, in_time) = (rig.monitor.start(), rig.play(&[(1, 500)]));
    rig.wait(2000);
    assert_eq!(misses(&rig), (1, vec![("ttlt", 1)]));
    assert!(in_time.finish(Outcome::Completed).verdict().is_good());
}

#[test]
fn a_stall_that_ended_between_two_ticks_is_counted_while_the_stream_goes_on() {
    let rig = Rig::new(chat());
    let _open = rig.play(&[(1, 10), (1, 20), (1, 6000), (1, 6010)]);
    assert_eq!(misses(&rig), (1, vec![("max_gap", 1)]));
}

#[test]
fn a_whole_answer_is_not_silent() {
    let rig = Rig::new(chat());
    let mut tracker = rig.play(&[(1, 10)]);
    tracker.finish_reason(Finish::Stop);
    rig.wait(60_000);
    assert_eq!((misses(&rig).0, rig.figures().longest_silence), (0, ms(0)));
    assert!(tracker.finish(Outcome::Completed).verdict().is_good());
}

#[test]
fn a_hang_after_output_that_followed_a_finish_reason_is_seen() {
    let rig = Rig::new(chat());
    let mut tracker = rig.play(&[(1, 10), (1, 20)]);
    tracker.finish_reason(Finish::Stop);
    tracker.tokens(1);
    rig.wait(6000);
    assert_eq!(
        (misses(&rig).0, rig.figures().longest_silence),
        (1, secs(6))
    );
    rig.wait(1000);
    drop(tracker);
    assert_eq!(rig.only().verdict().to_string(), "miss: max_gap 7s > 5s");
}

#[test]
fn a_silence_that_the_finish_reason_ended_is_counted_before_the_end() {
    let rig = Rig::new(chat());
    let (mut tracker, mut empty) = (rig.play(&[(1, 10)]), rig.monitor.start());
    rig.wait(6000);
    tracker.finish_reason(Finish::Stop);
    empty.finish_reason(Finish::Stop);
    assert_eq!(misses(&rig), (2, vec![("ttft", 1), ("max_gap", 1)]));
}

#[test]
fn a_counted_stall_stays_in_the_record_of_an_answer_that_was_not_streamed() {
    let rig = Rig::new(chat());
    let tracker = rig.play(&[(1, 10)]);
    rig.wait(6000);
    rig.monitor.upkeep();
    tracker.handle().set_streamed(false);
    assert_eq!(
        failed(tracker.finish(Outcome::Completed).verdict()),
        ["max_gap"]
    );
}

#[test]
fn an_early_miss_is_never_excluded() {
    let rig = Rig::new(chat());
    let tracker = rig.monitor.start();
    rig.wait(2000);
    rig.monitor.upkeep();
    tracker.finish(Outcome::Invalid);
    assert_eq!(failed(rig.only().verdict()), ["ttft", "completion"]);
}

#[test]
fn each_tier_counts_its_own_miss() {
    let rig = Rig::toml(TWO_CLASSES);
    let (mut late, _hung) = (rig.monitor.start(), rig.monitor.start());
    let counts = || {
        let figures = rig.figures();
        [&figures.main, &figures.tiers["tail"]].map(|tier| (tier.good, tier.miss))
    };
    rig.wait(2000);
    assert_eq!(counts(), [(0, 2), (0, 0)]);
    late.tokens(1);
    late.end(Outcome::Completed);
    rig.wait(4000);
    assert_eq!(counts(), [(0, 2), (1, 1)]);
    assert_eq!(rig.figures().goodput_rps, 0.0);
}

#[test]
fn the_class_can_change_until_the_first_chunk_or_a_counted_miss() {
    let rig = Rig::toml(TWO_CLASSES);
    let (moved, streaming, missed) = (
        rig.monitor.start(),
        rig.play(&[(1, 0)]),
        rig.monitor.start(),
    );
    moved.handle().set_class("batch");
    rig.wait(2000);
    rig.monitor.upkeep();
    streaming.handle().set_class("batch");
    missed.handle().set_class("batch");
    assert_eq!(
        [&moved, &streaming, &missed].map(|open| open.handle().class()),
        ["batch", "chat", "chat"]
    );
    assert_eq!(
        (rig.figures().in_flight, rig.figures_of("batch").in_flight),
        (2, 1)
    );
    assert_eq!(moved.handle().set_class("no such class").class(), "chat");
}

#[test]
fn open_requests_are_listed_oldest_silence_first() {
    let rig = Rig::new(chat());
    let (mut lively, hung) = (rig.monitor.start(), rig.monitor.start());
    lively.handle().set_id("lively");
    hung.handle().set_id("hung").set_model("m");
    let stalled = rig.play(&[(1, 300), (1, 400)]);
    stalled.handle().set_id("stalled");
    rig.wait(500);
    lively.tokens(1);
    rig.wait(200);

    let listed = serde_json::to_value(rig.monitor.open_requests()).unwrap();
    let entry = |id, model: Option<&str>, silence: f64, chunks: u64, failed: &[Objective]| {
        serde_json::json!({"id": id, "class": "default", "model": model, "age_ms": 1100.0,
            "silence_ms": silence, "chunks": chunks, "failed": failed})
    };
    assert_eq!(
        listed.as_array().unwrap(),
        &[
            entry("hung", Some("m"), 1100.0, 0, &[Objective::Ttft]),
            entry("stalled", None, 700.0, 2, &[]),
            entry("lively", None, 200.0, 1, &[]),
        ]
    );
}

#[test]
fn thousands_of_open_requests_are_each_found_as_they_come_and_go() {
    let rig = Rig::new(chat());
    for round in 1..=2 {
        let mut open: Vec<_> = (0..3000).map(|_| rig.monitor.start()).collect();
        open.drain(..1500)
            .for_each(|tracker| drop(tracker.finish(Outcome::Invalid)));
        open.extend((0..500).map(|_| rig.monitor.start()));
        rig.wait(2000);
        assert_eq!(
            (rig.figures().in_flight, misses(&rig).0),
            (2000, 2000 * round)
        );
    }
}
