use std::time::Duration;

use futures_util::stream::{self, FusedStream};
use futures_util::{StreamExt, TryStreamExt};
use goodput::{Class, Config, Monitor, Outcome, Slo, TrackExt};
use goodput_tail::{Call, Error, Hedge};
use tokio::time::sleep;

use crate::script::{Request, Seen, hedge_after, monitor, monitor_of, ms, play, play_together};

async fn race(first: &str, second: &str) -> Seen {
    let hedge = hedge_after(500);
    play(&monitor(), |r| r.call(&[first, second]).hedge(&hedge)).await
}

/// When a stalled request is hedged, if it is.
async fn hedged_at(monitor: &Monitor, hedge: &Hedge, class: &str) -> Option<Duration> {
    monitor.upkeep();
    let seen = play(monitor, |request| {
        request.handle().set_class(class);
        request.call(&["a@9000", "b@0"]).hedge(hedge)
    });
    let record = seen.await.record;
    record.ttft.filter(|_| record.hedge_won)
}

fn hedges(seen: &[Seen]) -> u32 {
    seen.iter().map(|seen| seen.record.hedges).sum()
}

#[tokio::test(start_paused = true)]
async fn a_prompt_first_token_is_not_hedged_however_slow_the_rest() {
    let seen = race("a@500 b@5000", "x@0").await;
    assert_eq!(seen.items, "a@500 b@5000");
    assert_eq!(seen.attempts, "+0@0 -0@5000");
    assert_eq!(seen.record.hedges, 0);
}

#[tokio::test(start_paused = true)]
async fn the_winner_brings_its_earlier_items_and_the_loser_is_dropped_at_once() {
    let monitor = monitor();
    let scripts = ["_role0@5 _ping@600 a@4000", "_role1@5 _id@9 x@300 y@320"];
    let seen = play(&monitor, |r| r.call(&scripts).hedge(&hedge_after(500))).await;
    assert_eq!(seen.items, "_role1@800 _id@800 x@800 y@820");
    assert_eq!(seen.attempts, "+0@0 +1@500 -0@800 -1@820");

    let record = seen.record;
    assert_eq!(record.ttft, Some(ms(800)));
    assert_eq!((record.hedges, record.retries), (1, 0));
    assert!(record.hedge_won);
    let outcomes = &monitor.snapshot().classes["default"].outcomes;
    assert_eq!(outcomes[&Outcome::Completed], 1);
    assert_eq!(outcomes.values().sum::<u64>(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_first_attempt_can_still_win() {
    let seen = race("a@600 b@900", "_role@1 x@300").await;
    assert_eq!(seen.items, "a@600 b@900");
    assert_eq!(seen.attempts, "+0@0 +1@500 -1@600 -0@900");
    assert_eq!((seen.record.hedges, seen.record.hedge_won), (1, false));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_fails_or_is_empty_does_not_end_the_race() {
    assert_eq!(race("!down@600", "x@300").await.items, "x@800");
    assert_eq!(race("a@900", "!down@10").await.items, "a@900");
    assert_eq!(race("_role@600", "x@300").await.items, "x@800");
    assert_eq!(race("a@900", "").await.items, "a@900");
}

#[tokio::test(start_paused = true)]
async fn when_both_fail_the_last_error_is_passed_on() {
    let seen = race("_role@1 !first@900", "!second@10").await;
    assert_eq!(seen.items, "_role@900 !first@900");
    assert_eq!(seen.record.outcome, Outcome::Failed);
    assert!(!seen.record.hedge_won);
}

#[tokio::test(start_paused = true)]
async fn an_early_failure_is_retried_once() {
    let seen = race("!down@100", "x@900").await;
    assert_eq!(seen.attempts, "+0@0 -0@100 +1@100 -1@1000");
    let record = seen.record;
    assert_eq!((record.retries, record.hedges), (1, 0));
    assert_eq!((record.ttft, record.hedge_won), (Some(ms(1000)), false));
    assert_eq!(race("!down@100", "!again@5").await.items, "!again@105");
}

#[tokio::test(start_paused = true)]
async fn an_empty_answer_is_an_answer() {
    let seen = race("_stop@100", "x@0").await;
    assert_eq!((&*seen.items, seen.record.retries), ("_stop@100", 0));
    assert_eq!(race("_stop@600", "!down@200").await.items, "_stop@700");
}

#[tokio::test(start_paused = true)]
async fn an_error_after_output_ends_the_stream() {
    let hedge = hedge_after(500);
    let scripts = ["a@10 !down@20 b@30", "x@0"];
    let seen = play(&monitor(), |r| r.call_or(&scripts, "y@0").hedge(&hedge)).await;
    assert_eq!(seen.items, "a@10 !down@20");
    assert_eq!(seen.attempts, "+0@0 -0@20");
}

#[tokio::test(start_paused = true)]
async fn the_callers_own_mistake_is_neither_retried_nor_passed_to_the_fallback() {
    let hedge = hedge_after(500);
    let scripts = ["!invalid@10", "x@0"];
    let seen = play(&monitor(), |r| r.call_or(&scripts, "y@0").hedge(&hedge)).await;
    assert_eq!(seen.items, "!invalid@10");
    assert_eq!(seen.record.outcome, Outcome::Invalid);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_leaves_drops_both_attempts() {
    let request = Request::arrive(&monitor());
    let call = request.call(&["a@900", "x@900"]).hedge(&hedge_after(500));
    let seen = request.read_as(call, ms(0), ms(700)).await;
    assert_eq!(seen.attempts, "+0@0 +1@500 -0@700 -1@700");
    assert_eq!(seen.record.outcome, Outcome::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn the_delay_runs_from_arrival_but_leaves_the_first_attempt_half_of_it() {
    for (queued, attempts) in [(200, "+0@200 +1@500"), (2000, "+0@2000 +1@2250")] {
        let request = Request::arrive(&monitor());
        sleep(ms(queued)).await;
        let call = request.call(&["a@900", "x@0"]).hedge(&hedge_after(500));
        let seen = request.read(call).await;
        assert!(seen.attempts.starts_with(attempts), "{}", seen.attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_other_items_is_not_held_without_bound_and_none_is_lost() {
    let flood = format!("{} a@900", "_ping@10 ".repeat(3000));
    let seen = race(&flood, "x@0").await;
    assert_eq!(seen.items, format!("{}a@900", "_ping@10 ".repeat(3000)));
}

#[tokio::test(start_paused = true)]
async fn each_class_is_hedged_at_its_own_p95_once_it_has_enough_samples() {
    let class = || Class::new(Slo::builder().ttft(ms(10_000)).build().unwrap());
    let config = Config::builder()
        .class("chat", class())
        .class("code", class());
    let monitor = monitor_of(config.default_class("chat").build().unwrap());
    let hedge = Hedge::at_p95(&monitor).budget(1.0).unwrap();

    play_together(&monitor, 19, |r, _| r.call(&["a@400"])).await;
    assert_eq!(hedged_at(&monitor, &hedge, "chat").await, None);
    let delay = hedged_at(&monitor, &hedge, "chat").await.unwrap();
    assert!((ms(396)..=ms(405)).contains(&delay), "{delay:?}");
    assert_eq!(hedged_at(&monitor, &hedge, "code").await, None);

    let capped = hedge.max_delay(ms(250));
    assert_eq!(hedged_at(&monitor, &capped, "chat").await, Some(ms(250)));
}

#[tokio::test(start_paused = true)]
async fn hedging_does_not_move_its_own_delay() {
    let monitor = monitor();
    let hedge = Hedge::at_p95(&monitor);
    // Evenly spread from 10 to 1,000 ms, so the p95 is 950; every hedge wins at once.
    for _ in 0..60 {
        play_together(&monitor, 100, |request, number| {
            let first = format!("a@{}", 10 * (number + 1));
            request.call(&[&first, "x@0"]).hedge(&hedge)
        })
        .await;
        sleep(ms(9000)).await;
        monitor.upkeep();
    }
    let delay = hedged_at(&monitor, &hedge, "default").await.unwrap();
    assert!((ms(940)..=ms(970)).contains(&delay), "{delay:?}");
}

#[tokio::test(start_paused = true)]
async fn the_budget_holds_at_every_moment_when_everything_is_slow_or_failing() {
    for first in ["a@200", "!down@10"] {
        let (monitor, hedge) = (monitor(), Hedge::after(ms(100)));
        let mut extra = 0;
        for requests in 1..=200 {
            let seen = play(&monitor, |r| r.call(&[first, "x@900"]).hedge(&hedge)).await;
            extra += seen.record.hedges + seen.record.retries;
            assert_eq!(extra, requests / 10);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_calm_does_not_save_up_for_a_storm() {
    let (monitor, hedge) = (monitor(), Hedge::after(ms(100)));
    for _ in 0..2000 {
        play(&monitor, |r| r.call(&["a@1"]).hedge(&hedge)).await;
    }
    let storm = play_together(&monitor, 201, |r, _| {
        r.call(&["a@900", "x@900"]).hedge(&hedge)
    });
    assert_eq!(hedges(&storm.await), 10 + 20);
}

#[tokio::test(start_paused = true)]
async fn a_batch_can_spend_its_whole_share() {
    let (monitor, hedge) = (monitor(), Hedge::after(ms(100)));
    let batch = play_together(&monitor, 1000, |request, number| {
        let first = if number % 20 == 0 { "a@900" } else { "a@50" };
        request.call(&[first, "x@50"]).hedge(&hedge)
    });
    assert_eq!(hedges(&batch.await), 50);
}

#[test]
fn a_budget_that_is_not_a_share_is_refused() {
    for share in [0.0, -0.1, 10.0, f64::NAN, f64::INFINITY] {
        let message = Hedge::after(ms(1)).budget(share).unwrap_err().to_string();
        assert!(message.starts_with("the hedge budget must"), "{message}");
        assert!(message.ends_with(&format!("not {share}")), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_is_lazy_and_fused_and_may_borrow() {
    let tracker = monitor().start();
    let (words, mut started) = (["a".to_owned(), "b".to_owned()], 0);
    let mut source = |_| {
        started += 1;
        stream::iter(words.iter().map(Ok::<_, String>))
    };
    drop(Call::new(tracker.handle(), &mut source));

    let mut call = Call::new(tracker.handle(), &mut source).hedge(&hedge_after(1));
    assert!(!call.is_terminated());
    let tracked = call.by_ref().track_results(tracker).without_end_marker();
    assert_eq!(tracked.try_collect::<Vec<_>>().await.unwrap(), ["a", "b"]);
    assert!(call.is_terminated());
    assert_eq!(call.next().await, None);
    drop(call);
    assert_eq!(started, 1);
}

#[test]
fn an_error_reads_the_same_boxed() {
    assert_eq!(Error::Upstream("down").boxed().to_string(), "down");
    let late = Error::<String>::TimedOut(goodput_tail::Deadline::Ttft);
    assert_eq!(late.boxed().to_string(), "the first-token deadline passed");
}
