use std::time::Duration;

use futures_util::StreamExt;
use goodput::{Outcome, TrackExt};
use goodput_tail::Deadline::{E2e, MaxGap, Ttft};
use goodput_tail::{Call, Deadline, Timeouts};
use tokio::time::sleep;

use crate::script::{Request, Seen, hedge_after, monitor, ms, play};

fn soft(deadline: Deadline, limit: u64) -> Timeouts {
    Timeouts::new().soft(deadline, ms(limit))
}

fn hard(deadline: Deadline, limit: u64) -> Timeouts {
    Timeouts::new().hard(deadline, ms(limit))
}

async fn alone(script: &str, timeouts: Timeouts) -> Seen {
    play(&monitor(), |r| r.call(&[script]).timeouts(timeouts)).await
}

async fn with_fallback(script: &str, fallback: &str, timeouts: Timeouts) -> Seen {
    let call = |r: &Request| r.call_or(&[script], fallback).timeouts(timeouts);
    play(&monitor(), call).await
}

#[tokio::test(start_paused = true)]
async fn each_deadline_ends_softly_or_with_an_error_and_is_timed_out_either_way() {
    for (deadline, script, sent, at) in [
        (Ttft, "_role@5 _ping@400 a@900", "_role@5 _ping@400", 500),
        (MaxGap, "a@700 _ping@1100 b@1900", "a@700 _ping@1100", 1200),
        (E2e, "a@100 b@400 c@700", "a@100 b@400", 500),
    ] {
        let softly = alone(script, soft(deadline, 500)).await;
        assert_eq!(softly.items, sent);
        let harshly = alone(script, hard(deadline, 500)).await;
        assert_eq!(
            harshly.items,
            format!("{sent} !TimedOut({deadline:?})@{at}")
        );
        for seen in [softly, harshly] {
            assert_eq!(seen.attempts, format!("+0@0 -0@{at}"));
            assert_eq!(seen.record.outcome, Outcome::TimedOut);
            assert_eq!(seen.record.e2e, Some(ms(at)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_equal_to_its_limit_passes() {
    let timeouts = hard(Ttft, 100).hard(MaxGap, ms(50)).hard(E2e, ms(200));
    let seen = alone("a@100 b@150 c@200", timeouts).await;
    assert_eq!(seen.items, "a@100 b@150 c@200");
    assert_eq!(seen.record.outcome, Outcome::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_soft_deadline_switches_to_the_fallback_while_nothing_is_sent() {
    for deadline in [Ttft, E2e] {
        let seen = with_fallback("_role@5 a@900", "_small@1 x@100", soft(deadline, 500)).await;
        assert_eq!(seen.items, "_small@501 x@600");
        assert_eq!(seen.attempts, "+0@0 -0@500 +f@500 -f@600");
        let record = seen.record;
        assert_eq!(
            (record.outcome, record.fallback),
            (Outcome::Completed, true)
        );
        assert_eq!(record.ttft, Some(ms(600)));
    }
}

#[tokio::test(start_paused = true)]
async fn after_output_a_soft_deadline_keeps_the_partial_answer() {
    let seen = with_fallback("a@100 b@900", "x@0", soft(MaxGap, 500)).await;
    assert_eq!((&*seen.items, &*seen.attempts), ("a@100", "+0@0 -0@600"));
    assert!(!seen.record.fallback);
}

#[tokio::test(start_paused = true)]
async fn a_failure_falls_back_and_the_record_runs_from_arrival() {
    let seen = with_fallback("!down@800", "a@100", Timeouts::new()).await;
    assert_eq!(seen.record.ttft, Some(ms(900)));
    assert!(seen.record.fallback);
}

#[tokio::test(start_paused = true)]
async fn the_fallback_has_the_soft_first_token_limit_afresh_but_not_the_hard_one() {
    let seen = with_fallback("!down@490", "x@400", soft(Ttft, 500)).await;
    assert_eq!(seen.items, "x@890");

    let seen = with_fallback("a@9000", "x@9000", soft(Ttft, 500)).await;
    assert_eq!(seen.attempts, "+0@0 -0@500 +f@500 -f@1000");
    assert_eq!(seen.record.outcome, Outcome::TimedOut);

    let tiers = soft(Ttft, 500).hard(Ttft, ms(700));
    let seen = with_fallback("a@9000", "x@400", tiers).await;
    assert_eq!(seen.items, "!TimedOut(Ttft)@700");
}

#[tokio::test(start_paused = true)]
async fn a_hard_deadline_never_falls_back() {
    let tied = soft(Ttft, 500).hard(E2e, ms(500));
    let seen = with_fallback("a@900", "x@0", tied).await;
    assert_eq!(seen.items, "!TimedOut(E2e)@500");
    assert_eq!(seen.attempts, "+0@0 -0@500");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_fell_back_never_returns_to_the_primary() {
    let seen = play(&monitor(), |request| {
        let call = request.call_or(&["a@9000", "b@0"], "!down@400");
        call.hedge(&hedge_after(600)).timeouts(soft(Ttft, 500))
    })
    .await;
    assert_eq!(seen.attempts, "+0@0 -0@500 +f@500 -f@900");
    assert_eq!(seen.items, "!down@900");
}

#[tokio::test(start_paused = true)]
async fn a_soft_deadline_drops_both_hedged_attempts() {
    let seen = play(&monitor(), |request| {
        let call = request.call_or(&["_a@1 a@9000", "_b@1 b@9000"], "x@50");
        call.timeouts(soft(Ttft, 500)).hedge(&hedge_after(200))
    })
    .await;
    assert_eq!(seen.attempts, "+0@0 +1@200 -0@500 -1@500 +f@500 -f@550");
    assert_eq!(seen.items, "x@550");
    let record = seen.record;
    assert_eq!(
        (record.hedges, record.hedge_won, record.fallback),
        (1, false, true)
    );
}

#[tokio::test(start_paused = true)]
async fn time_in_a_queue_counts_and_nothing_starts_that_is_already_too_late() {
    let tiers = soft(Ttft, 500).hard(Ttft, ms(1000));
    for (queued, attempts) in [
        (300, "+0@300 -0@500 +f@500 -f@510"),
        (600, "+f@600 -f@610"),
        (1100, ""),
    ] {
        let request = Request::arrive(&monitor());
        sleep(ms(queued)).await;
        let call = request.call_or(&["a@400"], "x@10").timeouts(tiers);
        assert_eq!(request.read(call).await.attempts, attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_is_not_a_silence_but_uses_up_the_total() {
    for (timeouts, items) in [
        (hard(MaxGap, 100), "a@0 b@1050 c@2050"),
        (hard(E2e, 1500), "a@0 b@1050 !TimedOut(E2e)@2050"),
        (hard(E2e, 2500), "a@0 b@1050 c@2050"),
    ] {
        let request = Request::arrive(&monitor());
        let call = request.call(&["a@0 b@1050 c@1060"]).timeouts(timeouts);
        let seen = request.read_as(call, ms(1000), Duration::MAX).await;
        assert_eq!(seen.items, items);
    }
}

#[tokio::test(start_paused = true)]
async fn a_soft_end_can_close_the_protocol() {
    for (script, items, outcome) in [
        ("a@10 b@900", "a@10 _silence@110", Outcome::TimedOut),
        ("a@10 b@20", "a@10 b@20", Outcome::Completed),
    ] {
        let seen = play(&monitor(), |request| {
            let call = request.call(&[script]).timeouts(soft(MaxGap, 100));
            call.soft_end(|deadline| format!("_{deadline}"))
        })
        .await;
        assert_eq!((&*seen.items, seen.record.outcome), (items, outcome));
    }
}

#[tokio::test(start_paused = true)]
async fn a_soft_end_is_timed_out_under_the_plain_adapters_too() {
    let tracker = monitor().start();
    let request = tracker.handle().clone();
    let call = Call::new(&request, |_| {
        futures_util::stream::pending::<Result<u32, ()>>()
    });
    let tracked = call
        .timeouts(soft(E2e, 100))
        .track_results(tracker)
        .without_end_marker();
    assert_eq!(tracked.count().await, 0);
    assert_eq!(
        request.settled().unwrap().record().outcome,
        Outcome::TimedOut
    );
}

#[tokio::test(start_paused = true)]
async fn the_item_of_a_soft_end_is_no_token() {
    for (script, chunks, ttlt) in [("a@900", 0, None), ("a@10 b@900", 1, Some(ms(10)))] {
        let seen = play(&monitor(), |request| {
            let call = request.call(&[script]).timeouts(soft(E2e, 100));
            call.soft_end(|_| "partial".to_owned())
        })
        .await;
        assert!(seen.items.ends_with("partial@100"));
        assert_eq!((seen.record.chunks, seen.record.ttlt), (Some(chunks), ttlt));
    }

    let tracker = monitor().start();
    let request = tracker.handle().clone();
    let call = Call::new(&request, |_| {
        futures_util::stream::pending::<Result<u32, ()>>()
    });
    let call = call.timeouts(soft(E2e, 100)).soft_end(|_| 0);
    assert_eq!(
        call.track_results(tracker)
            .without_end_marker()
            .count()
            .await,
        1
    );
    let record = request.settled().unwrap().record();
    assert_eq!((record.chunks, record.ttft), (Some(0), None));
}

#[tokio::test(start_paused = true)]
async fn extreme_limits_neither_panic_nor_loop() {
    let all = |limit| {
        let both = |all: Timeouts, deadline| all.soft(deadline, limit).hard(deadline, limit);
        [Ttft, MaxGap, E2e].into_iter().fold(Timeouts::new(), both)
    };
    assert_eq!(alone("a@1 b@2", all(Duration::MAX)).await.items, "a@1 b@2");
    let seen = with_fallback("a@1", "x@1", all(Duration::ZERO)).await;
    assert_eq!(seen.items, "!TimedOut(Ttft)@0");
    let seen = with_fallback("a@1", "x@1", soft(Ttft, 0)).await;
    assert_eq!(
        (&*seen.attempts, seen.record.outcome),
        ("", Outcome::TimedOut)
    );
}

#[tokio::test(start_paused = true)]
async fn empty_text_does_not_meet_the_first_token_deadline() {
    let tracker = monitor().start();
    let call = Call::new(tracker.handle(), |_| {
        futures_util::stream::iter([Ok::<_, ()>("")]).chain(futures_util::stream::pending())
    });
    let timeouts = Timeouts::new().hard(Ttft, ms(100)).hard(E2e, ms(900));
    let items: Vec<_> = call.timeouts(timeouts).collect().await;
    assert!(
        matches!(
            items[..],
            [Ok(""), Err(goodput_tail::Error::TimedOut(Ttft))]
        ),
        "{items:?}"
    );
}
