use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};
use goodput::{Monitor, Outcome, Slo};
use goodput_tail::BreakerState::{Closed, HalfOpen, Open};
use goodput_tail::{Breaker, BreakerState, Deadline, Timeouts};
use tokio::time::sleep;

use crate::script::{Request, Seen, monitor_of, ms, play, play_together};

const GOOD: &str = "a@100 b@120";
const SLOW: &str = "a@1500";
const COOLDOWN: Duration = Duration::from_secs(5);

struct Service {
    monitor: Monitor,
    breaker: Breaker,
    timeouts: Timeouts,
}

impl Service {
    fn new() -> Self {
        let slo = Slo::builder().ttft(ms(1000)).tpot(ms(50)).max_gap(ms(2000));
        let monitor = monitor_of(slo.build().unwrap());
        Self {
            breaker: Breaker::new(&monitor, "default").unwrap(),
            monitor,
            timeouts: Timeouts::new(),
        }
    }

    async fn open() -> Self {
        let service = Self::new();
        service.serve(20, "!down@1").await;
        assert_eq!(service.state(), Open);
        service
    }

    fn state(&self) -> BreakerState {
        self.breaker.state()
    }

    async fn serve(&self, count: usize, script: &str) -> Vec<Seen> {
        self.serve_to(count, script, ms(0), Duration::MAX).await
    }

    async fn serve_to(
        &self,
        count: usize,
        script: &str,
        pause: Duration,
        patience: Duration,
    ) -> Vec<Seen> {
        join_all((0..count).map(|_| {
            let request = Request::arrive(&self.monitor);
            let call = request.call_or(&[script], "x@10").timeouts(self.timeouts);
            request.read_as(call.breaker(&self.breaker), pause, patience)
        }))
        .await
    }
}

fn on_primary(seen: &[Seen]) -> usize {
    let tried = seen.iter().filter(|seen| seen.attempts.contains("+0"));
    tried.count()
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_miss_opens_it_once_there_are_enough_samples() {
    for script in [
        SLOW,
        "a@10 b@2500",
        "a@10 b@110 c@210",
        "!down@10",
        "a@10 !down@20",
        "a@10 _error@20",
        "_empty@10",
    ] {
        let service = Service::new();
        service.serve(19, script).await;
        assert_eq!(service.state(), Closed, "{script}");
        service.serve(1, script).await;
        assert_eq!(service.state(), Open, "{script}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_no_miss_of_the_primarys_leaves_it_closed() {
    let forever = Duration::MAX;
    for (why, script, pause, patience) in [
        ("times equal to their limits", "a@1000 b@1050", 0, forever),
        (
            "several tokens an item",
            "a@10 bbbb@110 cccc@210",
            0,
            forever,
        ),
        ("the caller's mistake", "!invalid@10", 0, forever),
        (
            "a slow consumer",
            "_role@1 a@10 b@20 c@30 d@40",
            3000,
            forever,
        ),
        ("a consumer that leaves early", SLOW, 0, ms(500)),
        (
            "a consumer that leaves midway",
            "a@10 b@20 c@900",
            0,
            ms(500),
        ),
    ] {
        let mut service = Service::new();
        service.timeouts = Timeouts::new().hard(Deadline::E2e, ms(7000));
        service.serve_to(40, script, ms(pause), patience).await;
        assert_eq!(service.state(), Closed, "{why}");
    }
}

#[tokio::test(start_paused = true)]
async fn time_in_a_queue_is_not_the_primarys() {
    let service = Service::new();
    for _ in 0..30 {
        let request = Request::arrive(&service.monitor);
        sleep(ms(3000)).await;
        let call = request.call(&[GOOD]).breaker(&service.breaker);
        assert_eq!(request.read(call).await.items, "a@3100 b@3120");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_the_fallback_saved_is_still_the_primarys_miss() {
    let mut service = Service::new();
    service.timeouts = Timeouts::new().soft(Deadline::Ttft, ms(500));
    service.serve(20, SLOW).await;
    assert_eq!(service.monitor.snapshot().classes["default"].main.good, 20);
    assert_eq!(service.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn a_hang_opens_it_while_the_requests_are_still_open() {
    for (script, certain_at) in [("a@60000", 1000), ("a@100 b@60000", 2100)] {
        let service = Service::new();
        tokio::join!(service.serve(20, script), async {
            sleep(ms(certain_at)).await;
            assert_eq!(service.state(), Closed);
            sleep(ms(2)).await;
            assert_eq!(service.state(), Open);
        });
    }
}

#[tokio::test(start_paused = true)]
async fn the_early_misses_of_a_batch_of_long_answers_do_not_open_it() {
    let service = Service::new();
    let long: String = (1..=60).map(|i| format!("a@{} ", i * 50)).collect();
    play_together(&service.monitor, 300, |request, number| {
        let script = if number % 10 == 0 { SLOW } else { &long };
        request.call(&[script]).breaker(&service.breaker)
    })
    .await;
    assert_eq!(service.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn it_opens_at_its_threshold() {
    let mut service = Service::new();
    service.breaker = service.breaker.threshold(0.25).unwrap();
    service.serve(75, GOOD).await;
    service.serve(24, SLOW).await;
    assert_eq!(service.state(), Closed);
    service.serve(1, SLOW).await;
    assert_eq!(service.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn light_traffic_opens_it_too_and_a_busy_past_does_not_prevent_that() {
    let service = Service::new();
    service.serve(500, GOOD).await;
    for _ in 0..10 {
        assert_eq!(service.state(), Closed);
        sleep(ms(60_000)).await;
        service.serve(1, SLOW).await;
    }
    assert_eq!(service.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn misses_older_than_the_window_are_forgotten() {
    for (window, state) in [(10_000, Closed), (60_000, Open)] {
        let mut service = Service::new();
        service.breaker = service.breaker.window(ms(window));
        service.serve(19, SLOW).await;
        sleep(ms(30_000)).await;
        service.serve(20, GOOD).await;
        service.serve(1, SLOW).await;
        assert_eq!(service.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn when_open_it_goes_straight_to_the_fallback_or_sheds() {
    let service = Service::open().await;
    let seen = service.serve(1, GOOD).await.remove(0);
    assert_eq!(seen.attempts, "+f@0 -f@10");
    assert!(seen.record.fallback);

    let shed = play(&service.monitor, |r| {
        r.call(&[GOOD]).breaker(&service.breaker)
    })
    .await;
    assert_eq!((&*shed.items, &*shed.attempts), ("!BreakerOpen@0", ""));
    assert_eq!(shed.record.outcome, Outcome::Rejected);
}

#[tokio::test(start_paused = true)]
async fn three_probes_decide_whether_it_closes() {
    let service = Service::open().await;
    for (script, state) in [(SLOW, Open), ("a@10 b@110", Open), (GOOD, Closed)] {
        assert_eq!(on_primary(&service.serve(50, script).await), 0);
        sleep(COOLDOWN).await;
        assert_eq!(on_primary(&service.serve(50, script).await), 3);
        assert_eq!(service.state(), state);
    }
    assert_eq!(on_primary(&service.serve(50, GOOD).await), 50);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_says_nothing_makes_room_for_another() {
    let service = Service::open().await;
    sleep(COOLDOWN).await;
    service.serve(3, "!invalid@1").await;
    service.serve_to(3, GOOD, ms(0), ms(50)).await;
    assert_eq!(service.state(), HalfOpen);
    service.serve(3, GOOD).await;
    assert_eq!(service.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn probes_that_nobody_reads_do_not_hold_it_half_open() {
    let service = Service::open().await;
    sleep(COOLDOWN).await;
    let request = Request::arrive(&service.monitor);
    let mut stuck = [(); 3].map(|()| request.call(&[GOOD]).breaker(&service.breaker));
    for call in &mut stuck {
        assert_eq!(call.next().now_or_never(), None);
    }
    for _ in 0..3 {
        assert_eq!(on_primary(&service.serve(5, GOOD).await), 0);
        sleep(COOLDOWN).await;
        assert_eq!(on_primary(&service.serve(5, GOOD).await), 1);
    }
    assert_eq!(service.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn a_call_from_before_it_opened_is_no_probe() {
    let mut service = Service::new();
    service.breaker = service.breaker.cooldown(ms(100));
    tokio::join!(service.serve(1, SLOW), async {
        service.serve(20, "!down@1").await;
        sleep(ms(100)).await;
        service.serve(1, GOOD).await;
    });
    assert_eq!(service.state(), HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn bad_settings_are_refused_by_name() {
    let service = Service::new();
    assert_eq!(
        Breaker::new(&service.monitor, "chat")
            .unwrap_err()
            .to_string(),
        r#"the monitor has no class "chat"; it has ["default"]"#
    );
    assert_eq!(
        service.breaker.threshold(50.0).unwrap_err().to_string(),
        "the breaker threshold must be above 0 and at most 1 (0.1 is 10%), not 50"
    );
}

/// 500 calls at once and then one a second, of which every `failing`-th fails after 15 s.
async fn state_after_a_burst(failing: usize, others_end_at: u64) -> BreakerState {
    let slo = Slo::builder().ttft(ms(1000)).no_max_gap();
    let monitor = monitor_of(slo.build().unwrap());
    let breaker = Breaker::new(&monitor, "default")
        .unwrap()
        .cooldown(Duration::MAX);
    let whole = format!("a@100 b@{others_end_at}");
    join_all((0..530usize).map(async |number| {
        sleep(ms(1000 * number.saturating_sub(499) as u64)).await;
        let script = if number % failing == 0 {
            "a@100 !down@15000"
        } else {
            &whole
        };
        play(&monitor, |r| r.call(&[script]).breaker(&breaker)).await
    }))
    .await;
    breaker.state()
}

#[tokio::test(start_paused = true)]
async fn a_late_failure_is_weighed_against_the_calls_that_began_with_it() {
    assert_eq!(state_after_a_burst(50, 15_000).await, Closed);
    assert_eq!(state_after_a_burst(3, 600_000).await, Closed);
    assert_eq!(state_after_a_burst(1, 15_000).await, Open);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_asks_for_no_stream_has_no_late_first_token() {
    let service = Service::new();
    for _ in 0..30 {
        play(&service.monitor, |request| {
            request.handle().set_streamed(false);
            request.call(&[SLOW]).breaker(&service.breaker)
        })
        .await;
    }
    assert_eq!(service.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn a_second_breaker_of_a_class_does_not_hide_that_the_first_is_open() {
    let service = Service::open().await;
    let _second = Breaker::new(&service.monitor, "default").unwrap();
    let page = service.monitor.collect().to_string();
    assert!(
        page.contains("llm_breaker_state{class=\"default\"} 2\n"),
        "{page}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_after_output_is_never_the_callers_mistake() {
    let service = Service::new();
    let seen = play(&service.monitor, |request| {
        request.call(&["a@1 !invalid@2"])
    })
    .await;
    assert_eq!(seen.record.outcome, Outcome::Failed);
}
