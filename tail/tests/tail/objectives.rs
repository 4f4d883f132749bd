//! Calls under reasoning, pauses, limits that grow, and reloads.

use goodput::{Growing, Monitor, Objective, Outcome, Slo, Usage};
use goodput_tail::BreakerState::{Closed, Open};
use goodput_tail::Deadline::{MaxGap, Ttfa, Ttft};
use goodput_tail::{Breaker, BreakerState, Hedge, Timeouts};

use crate::script::{hedge_after, monitor, monitor_of, ms, play, play_together};

/// The state of a new breaker after 20 calls with prompts of `input` tokens.
async fn state_after(monitor: &Monitor, script: &str, input: u64) -> BreakerState {
    let breaker = Breaker::new(monitor, "default").unwrap();
    play_together(monitor, 20, |request, _| {
        request.handle().set_usage(Usage::new().input(input));
        request.call(&[script]).breaker(&breaker)
    })
    .await;
    breaker.state()
}

fn growing_ttft() -> Monitor {
    let growing = Growing::new(ms(500), ms(10_000)).per_1k_input(ms(100));
    monitor_of(
        Slo::builder()
            .growing(Objective::Ttft, growing)
            .build()
            .unwrap(),
    )
}

#[tokio::test(start_paused = true)]
async fn reasoning_meets_the_first_token_deadline_but_not_the_first_answers() {
    let timeouts = Timeouts::new().hard(Ttft, ms(100)).hard(Ttfa, ms(500));
    for (script, items) in [
        ("~r@50 a@500 b@900", "~r@50 a@500 b@900"),
        ("~r@50 ~r@400 a@600", "~r@50 ~r@400 !TimedOut(Ttfa)@500"),
    ] {
        let seen = play(&monitor(), |r| r.call(&[script]).timeouts(timeouts)).await;
        assert_eq!(seen.items, items);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_no_silence_but_the_time_around_it_is() {
    let timeouts = Timeouts::new().hard(MaxGap, ms(100));
    for (script, items) in [
        ("a@10 .@60 tool@5000 b@5050", "a@10 b@5050"),
        ("a@10 .@60 tool@5000 b@9000", "a@10 !TimedOut(MaxGap)@5050"),
    ] {
        let seen = play(&monitor(), |r| r.call(&[script]).timeouts(timeouts)).await;
        assert_eq!(seen.items, items);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_counts_towards_the_first_token_deadline() {
    let timeouts = Timeouts::new().hard(Ttft, ms(100));
    let seen = play(&monitor(), |r| {
        r.call(&["tool@500 a@510"]).timeouts(timeouts)
    })
    .await;
    assert_eq!(seen.items, "!TimedOut(Ttft)@100");
}

#[tokio::test(start_paused = true)]
async fn a_running_tool_is_not_hedged() {
    for (script, attempts) in [
        ("tool@3000 a@3050", "+0@0 -0@3050"),
        ("tool@3000 a@9000", "+0@0 +1@3100 -0@3110 -1@3110"),
    ] {
        let call = |r: &crate::script::Request| r.call(&[script, "x@10"]).hedge(&hedge_after(100));
        assert_eq!(play(&monitor(), call).await.attempts, attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_prompt_is_given_its_time_before_it_is_hedged() {
    let monitor = growing_ttft();
    play_together(&monitor, 100, |r, _| r.call(&["a@200"])).await;
    monitor.upkeep();
    let hedge = Hedge::at_p95(&monitor).budget(1.0).unwrap();
    for (input, hedges) in [(100, 1), (20_000, 0)] {
        let seen = play(&monitor, |request| {
            request.handle().set_usage(Usage::new().input(input));
            request.call(&["a@1500", "x@10"]).hedge(&hedge)
        })
        .await;
        assert_eq!(
            (seen.record.hedges, seen.record.outcome),
            (hedges, Outcome::Completed)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_breaker_holds_the_primary_to_ttfa() {
    let monitor = monitor_of(Slo::builder().ttft(ms(100)).ttfa(ms(1000)).build().unwrap());
    for (script, state) in [
        ("~r@50 a@1000 b@3000", Closed),
        ("~r@50 a@1100", Open),
        ("~r@50 ~r@60", Open),
    ] {
        assert_eq!(state_after(&monitor, script, 1).await, state, "{script}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_breaker_holds_the_primary_to_reader_wait() {
    let monitor = monitor_of(Slo::builder().reader_wait(ms(100)).build().unwrap());
    assert_eq!(state_after(&monitor, "aaaaaaaa@10 b@400", 1).await, Closed);
    assert_eq!(state_after(&monitor, "a@10 b@400", 1).await, Open);
}

#[tokio::test(start_paused = true)]
async fn the_breaker_holds_each_call_to_the_limit_of_its_own_size() {
    assert_eq!(state_after(&growing_ttft(), "a@2000", 20_000).await, Closed);
    assert_eq!(state_after(&growing_ttft(), "a@2000", 1000).await, Open);

    let growing = Growing::new(ms(100), ms(60_000)).per_output_token(ms(50));
    let monitor = monitor_of(
        Slo::builder()
            .growing(Objective::E2e, growing)
            .build()
            .unwrap(),
    );
    assert_eq!(state_after(&monitor, "aaaaaaaaaa@500", 1).await, Closed);
    assert_eq!(state_after(&monitor, "a@500", 1).await, Open);
}

#[tokio::test(start_paused = true)]
async fn a_slow_tool_does_not_open_the_breaker() {
    let slo = Slo::builder().ttft(ms(1000)).tpot(ms(50)).max_gap(ms(2000));
    let monitor = monitor_of(slo.build().unwrap());
    for (script, state) in [
        ("tool@5000 a@5010 tool@9000 b@9020", Closed),
        ("a@10 tool@5000 b@7100", Open),
    ] {
        assert_eq!(state_after(&monitor, script, 1).await, state, "{script}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_breaker_follows_a_reload() {
    let slo = |ttft, samples| {
        Slo::builder()
            .ttft(ms(ttft))
            .min_samples(samples)
            .build()
            .unwrap()
    };
    let monitor = monitor_of(slo(100, 20));
    let breaker = Breaker::new(&monitor, "default").unwrap();
    let serve = |count| play_together(&monitor, count, |r, _| r.call(&["a@500"]).breaker(&breaker));
    monitor.reload(slo(1000, 20)).unwrap();
    serve(20).await;
    assert_eq!(breaker.state(), Closed);

    tokio::time::sleep(ms(20_000)).await;
    monitor.reload(slo(100, 4)).unwrap();
    serve(2).await;
    assert_eq!(breaker.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn a_class_that_a_reload_adds_can_have_a_breaker_and_a_priority() {
    let monitor = monitor();
    let slo = || Slo::builder().ttft(ms(100)).build().unwrap();
    let config = goodput::Config::builder()
        .class("default", slo())
        .class("new", slo());
    monitor
        .reload(config.default_class("default").build().unwrap())
        .unwrap();
    assert!(Breaker::new(&monitor, "new").is_ok());
    assert!(
        goodput_tail::Admission::new(&monitor)
            .priority(["new"])
            .is_ok()
    );
}
