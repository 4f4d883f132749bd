//! The times and counts of one request.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use goodput::{Clock, Finish, Monitor, Objective, Outcome, Slo, Usage};

use crate::rig::{Rig, chat, failed, ms, secs};

fn micros(micros: u64) -> Duration {
    Duration::from_micros(micros)
}

#[test]
fn a_chunk_may_hold_several_tokens() {
    let done = Rig::new(chat()).complete(&[(1, 100), (3, 130), (0, 140), (3, 160)]);
    let record = done.record();
    assert_eq!((record.output_tokens, record.chunks), (Some(7), Some(3)));
    assert_eq!(
        (record.tpot, record.max_gap, record.p99_gap),
        (Some(ms(10)), Some(ms(30)), Some(ms(30)))
    );
    assert_eq!(
        (record.ttft, record.ttlt, record.e2e),
        (Some(ms(100)), Some(ms(160)), Some(ms(160)))
    );
    assert_eq!(record.tokens_reported, Some(false));
}

#[test]
fn tpot_leaves_out_all_of_the_first_chunk() {
    let done = Rig::new(chat()).complete(&[(10, 100), (10, 300)]);
    assert_eq!(done.record().tpot, Some(ms(20)));
}

#[test]
fn the_wait_for_the_first_token_is_no_gap() {
    let done = Rig::new(chat()).complete(&[(1, 1000), (1, 1020), (1, 1040)]);
    assert_eq!(
        (done.record().tpot, done.record().max_gap),
        (Some(ms(20)), Some(ms(20)))
    );
    assert!(done.verdict().is_good(), "a time equal to its limit passes");
}

#[test]
fn a_stall_shows_in_max_gap_and_hardly_in_tpot() {
    let done = Rig::new(chat()).with_gaps([ms(10); 99].into_iter().chain([ms(2010)]));
    assert_eq!(
        (done.record().tpot, done.record().max_gap),
        (Some(ms(30)), Some(ms(2010)))
    );
    assert_eq!(done.record().p99_gap, Some(ms(10)));
}

#[test]
fn p99_gap_forgives_one_stall_in_three_hundred_but_not_four() {
    let slo = Slo::builder()
        .tpot(ms(40))
        .p99_gap(ms(150))
        .max_gap(ms(150))
        .build()
        .unwrap();
    let rig = Rig::new(slo);
    let with_stalls = |stalls: usize| {
        let gaps = (0..300).map(|gap| {
            if gap % 70 == 5 && gap / 70 < stalls {
                ms(300)
            } else {
                ms(15)
            }
        });
        failed(rig.with_gaps(gaps).verdict())
    };
    assert_eq!(with_stalls(1), ["max_gap"]);
    assert_eq!(with_stalls(3), ["max_gap"]);
    assert_eq!(with_stalls(4), ["max_gap", "p99_gap"]);
}

#[test]
fn one_chunk_has_no_pace_and_none_has_no_first_token() {
    let rig = Rig::new(chat());
    let one = rig.complete(&[(5, 100)]);
    assert_eq!((one.record().tpot, one.record().p99_gap), (None, None));
    assert!(one.verdict().is_good());
    assert_eq!(one.verdict().unjudged().count(), 0);

    for _ in 0..2 {
        let empty = rig.complete(&[]);
        assert_eq!(
            empty.verdict().to_string(),
            "miss: ttft (no output; limit 1s)"
        );
        assert_eq!((empty.record().ttft, empty.record().max_gap), (None, None));
    }
    let ttft = rig.figures().latency[&Objective::Ttft];
    assert_eq!((ttft.count, ttft.p99), (1, ms(100)));
}

#[test]
fn time_in_the_queue_counts() {
    let rig = Rig::new(Slo::builder().ttft(ms(600)).build().unwrap());
    let results = [rig.monitor.start(), rig.monitor.start()].map(|mut tracker| {
        rig.wait(500);
        tracker.tokens(1);
        let done = tracker.finish(Outcome::Completed);
        (done.record().ttft, done.verdict().is_good())
    });
    assert_eq!(results, [(Some(ms(500)), true), (Some(ms(1000)), false)]);
}

#[test]
fn the_silence_after_the_last_chunk_counts_up_to_the_finish_reason_or_the_end() {
    let rig = Rig::new(chat());
    let tracker = rig.play(&[(1, 100), (1, 120)]);
    rig.wait(6000);
    let unfinished = tracker.finish(Outcome::Completed);
    assert_eq!(unfinished.verdict().to_string(), "miss: max_gap 6s > 5s");
    assert_eq!(unfinished.record().p99_gap, Some(ms(20)));

    let mut tracker = rig.play(&[(1, 100), (1, 120)]);
    rig.wait(50);
    tracker.finish_reason(Finish::Length);
    rig.wait(6000);
    tracker.finish_reason(Finish::Length);
    let done = tracker.finish(Outcome::Completed);
    let record = done.record();
    assert_eq!(
        (record.max_gap, record.ttlt, record.e2e),
        (Some(ms(50)), Some(ms(120)), Some(ms(6170)))
    );
    assert_eq!(record.finish, Some(Finish::Length));
}

#[test]
fn output_after_a_finish_reason_has_its_own_last_silence() {
    let rig = Rig::new(chat());
    let mut tracker = rig.play(&[(1, 100)]);
    tracker.finish_reason(Finish::Stop);
    rig.wait(10);
    tracker.tokens(1);
    rig.wait(70);
    tracker.finish_reason(Finish::Stop);
    assert_eq!(
        tracker.finish(Outcome::Completed).record().max_gap,
        Some(ms(70))
    );
}

/// Plays chunks 20 ms apart, with `usage` reported after the first `before` of them.
fn counted(before: u64, usage: Usage, after: u64) -> (u64, bool, Option<Duration>) {
    let rig = Rig::new(chat());
    let mut tracker = rig.play(
        &(1..=before)
            .map(|chunk| (1, chunk * 20))
            .collect::<Vec<_>>(),
    );
    tracker.handle().set_usage(usage);
    for _ in 0..after {
        rig.wait(20);
        tracker.tokens(1);
    }
    let record = tracker.finish(Outcome::Cancelled).record().clone();
    (
        record.output_tokens.unwrap(),
        record.tokens_reported.unwrap(),
        record.tpot,
    )
}

#[test]
fn the_engines_last_count_is_believed_and_an_early_one_only_if_it_is_larger() {
    let output = |tokens| Usage::new().output(tokens);
    assert_eq!(counted(11, output(21), 0), (21, true, Some(ms(10))));
    assert_eq!(counted(11, output(6), 0), (6, true, Some(ms(40))));
    assert_eq!(counted(0, output(1), 200), (200, false, Some(ms(20))));
    assert_eq!(counted(5, output(21), 6), (21, true, Some(ms(10))));
    assert_eq!(counted(5, output(11), 6), (11, true, Some(ms(20))));
}

#[test]
fn a_count_of_zero_is_believed_only_where_there_was_no_output() {
    assert_eq!(
        counted(11, Usage::new().output(0), 0),
        (11, false, Some(ms(20)))
    );
    assert_eq!(counted(0, Usage::new().output(0), 0), (0, true, None));
}

#[test]
fn tpot_divides_by_the_tokens_that_one_reader_saw() {
    assert_eq!(
        counted(11, Usage::new().output(111).unstreamed(100), 0),
        (111, true, Some(ms(20)))
    );
    assert_eq!(
        counted(11, Usage::new().output(33).choices(3), 0),
        (33, true, Some(ms(20)))
    );
    assert_eq!(
        counted(3, Usage::new().output(3).choices(2), 0),
        (3, true, None)
    );
    assert_eq!(counted(2, Usage::new().output(1), 0), (1, true, None));
}

#[test]
fn a_count_that_the_chunks_disprove_does_not_excuse_a_slow_answer() {
    for usage in [
        Usage::new().output(1),
        Usage::new().output(100).unstreamed(100),
        Usage::new().output(2).choices(2),
    ] {
        let rig = Rig::new(chat());
        let tracker = rig.play(&Vec::from_iter((0..20).map(|chunk| (1, chunk * 500))));
        tracker.handle().set_usage(usage);
        let done = tracker.finish(Outcome::Completed);
        assert_eq!(failed(done.verdict()), ["tpot"], "{usage:?}");
        assert_eq!(done.record().output_tokens, usage.output_tokens);
    }
    assert_eq!(
        counted(3, Usage::new().output(1), 0),
        (1, true, Some(ms(20)))
    );
}

#[test]
fn a_later_usage_replaces_an_earlier_one_field_by_field() {
    let tracker = Rig::new(chat()).play(&[(1, 10)]);
    tracker
        .handle()
        .set_usage(Usage::new().input(50).cached(20).output(1));
    tracker.handle().set_usage(Usage::new().output(300));
    let done = tracker.finish(Outcome::Completed);
    let record = done.record();
    assert_eq!(
        (
            record.input_tokens,
            record.cached_tokens,
            record.output_tokens
        ),
        (Some(50), Some(20), Some(300))
    );
}

#[test]
fn a_fallback_is_timed_from_the_requests_own_arrival() {
    let rig = Rig::new(chat());
    let mut tracker = rig.monitor.start();
    rig.wait(800);
    tracker.handle().add_retry().set_fallback();
    assert_eq!(tracker.handle().elapsed(), ms(800));
    rig.wait(100);
    tracker.tokens(1);
    tracker.end(Outcome::Completed);
    let done = rig.only();
    assert_eq!(
        (
            done.record().ttft,
            done.record().retries,
            done.record().fallback
        ),
        (Some(ms(900)), 1, true)
    );
}

#[test]
fn an_answer_that_is_not_streamed_is_judged_but_has_no_pace() {
    let rig = Rig::new(
        Slo::builder()
            .ttft(ms(200))
            .tpot(ms(100))
            .max_gap(ms(200))
            .build()
            .unwrap(),
    );
    let tracker = rig.play(&[(40, 5000)]);
    tracker.handle().set_streamed(false);
    let done = tracker.finish(Outcome::Completed);
    assert_eq!(done.verdict().to_string(), "miss: e2e 5s > 4.1s");
    assert_eq!(done.record().max_gap, None);
    let sampled: Vec<_> = rig.figures().latency.into_keys().collect();
    assert_eq!(sampled, [Objective::Ttlt, Objective::E2e]);
}

#[test]
fn an_arrival_may_be_earlier_than_the_call_but_not_later() {
    let rig = Rig::new(chat());
    let ttft = |arrival| {
        let mut tracker = rig.monitor.start_at(arrival);
        tracker.tokens(1);
        tracker.finish(Outcome::Completed).record().clone()
    };
    let (early, late) = (
        ttft(rig.clock.now() - ms(1500)),
        ttft(rig.clock.now() + secs(9)),
    );
    assert_eq!(
        (early.ttft, late.ttft),
        (Some(ms(1500)), Some(Duration::ZERO))
    );
    assert_eq!(
        late.started_at
            .unwrap()
            .duration_since(early.started_at.unwrap())
            .unwrap(),
        ms(1500)
    );
}

#[test]
fn the_system_clock_takes_an_arrival_by_its_age() {
    let monitor = Monitor::builder(chat()).manual_upkeep().build().unwrap();
    let arrival = Instant::now() - secs(2);
    let e2e = monitor
        .start_at(arrival)
        .finish(Outcome::Failed)
        .record()
        .e2e
        .unwrap();
    assert!(
        e2e >= ms(1999) && e2e <= arrival.elapsed() + ms(50),
        "{e2e:?}"
    );
}

#[test]
fn a_clock_that_steps_back_gives_zero() {
    let (origin, now) = (Instant::now(), Arc::new(AtomicU64::new(500)));
    let reading = Arc::clone(&now);
    let clock = Clock::from_fn(move || origin + ms(reading.load(Ordering::Relaxed)));
    let mut tracker = Monitor::builder(chat())
        .clock(clock)
        .build()
        .unwrap()
        .start();
    for at in [400, 530, 510, 540, 100] {
        now.store(at, Ordering::Relaxed);
        tracker.tokens(1);
    }
    let done = tracker.finish(Outcome::Completed);
    let record = done.record();
    assert_eq!(
        (record.ttft, record.max_gap, record.e2e),
        (Some(ms(0)), Some(ms(30)), Some(ms(40)))
    );
}

#[test]
fn each_time_is_rounded_to_the_microsecond_once() {
    let done = Rig::new(chat()).with_gaps([Duration::from_nanos(1_499); 1000]);
    let record = done.record();
    assert_eq!(
        (record.ttlt, record.tpot, record.max_gap),
        (Some(micros(1499)), Some(micros(1)), Some(micros(1)))
    );
    let done = Rig::new(chat()).with_gaps([Duration::from_nanos(1_501); 2]);
    assert_eq!(
        (done.record().tpot, done.record().max_gap),
        (Some(micros(2)), Some(micros(2)))
    );
}

#[test]
fn gaps_of_hours_are_kept_whole() {
    let done = Rig::new(chat()).with_gaps([secs(7200); 150]);
    assert_eq!(
        (done.record().max_gap, done.record().p99_gap),
        (Some(secs(7200)), Some(secs(7200)))
    );
}

#[test]
fn p99_gap_is_exact_to_a_hundred_thousand_chunks_and_within_one_percent_past_that() {
    let rig = Rig::new(chat());
    let p99_of = |count: u64| {
        // Every value from 1 to `count`, scattered.
        let gaps = (0..count).map(|gap| micros(gap * 7919 % count + 1));
        rig.with_gaps(gaps).record().p99_gap.unwrap().as_micros() as f64
    };
    assert_eq!(p99_of(100_000), 99_000.0);
    assert!((p99_of(250_000) / 247_500.0 - 1.0).abs() < 0.01);

    let with_stalls = |stalls| {
        let gaps = (0..150_000).map(|gap| {
            if gap % 50 == 0 && gap / 50 < stalls {
                ms(900)
            } else {
                ms(15)
            }
        });
        rig.with_gaps(gaps).record().p99_gap.unwrap()
    };
    assert_eq!((with_stalls(1500), with_stalls(1501)), (ms(15), ms(900)));
}

#[test]
fn past_a_hundred_thousand_chunks_gaps_of_any_size_keep_their_order() {
    let rig = Rig::new(chat());
    for (usual, stall) in [
        (micros(200), micros(256)),
        (ms(15), micros(16_400)),
        (ms(1), secs(7200)),
    ] {
        let gaps = (0..100_100).map(|gap| if gap % 50 == 0 { stall } else { usual });
        assert_eq!(rig.with_gaps(gaps).record().p99_gap, Some(stall));
    }
    let gaps = (0..100_100).map(|gap| micros(gap % 200));
    assert_eq!(rig.with_gaps(gaps).record().p99_gap, Some(micros(197)));
}
