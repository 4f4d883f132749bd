//! What the request path allocates, counted by the allocator.

use std::sync::{Mutex, MutexGuard, PoisonError};

use allocation_counter::measure;
use goodput::{Config, ManualClock, Monitor, Outcome, Preset, Slo, TrackExt, Tracker};

/// One test installs a global recorder, which must not happen while another one counts.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A monitor whose series and buffers have all been made.
fn warm_monitor() -> Monitor {
    let slo = Slo::preset(Preset::Chat).build().unwrap();
    let monitor = Monitor::builder(slo)
        .clock(ManualClock::new())
        .build()
        .unwrap();
    for model in ["", "m"].repeat(200) {
        with_tokens(&monitor, 2).handle().set_model(model);
    }
    monitor
}

fn with_tokens(monitor: &Monitor, count: usize) -> Tracker {
    let mut tracker = monitor.start();
    (0..count).for_each(|_| tracker.tokens(1));
    tracker
}

#[test]
fn a_one_token_request_allocates_three_times_and_once_more_for_its_model_or_a_kept_result() {
    let _alone = alone();
    let monitor = warm_monitor();
    let pushed = measure(|| drop(with_tokens(&monitor, 1).finish(Outcome::Completed)));
    let adapted = measure(|| {
        (0..1)
            .track_items(monitor.start())
            .without_end_marker()
            .for_each(drop)
    });
    let with_model = measure(|| {
        let tracker = with_tokens(&monitor, 1);
        tracker.handle().set_model("m");
        tracker.finish(Outcome::Completed);
    });
    assert_eq!(
        [pushed, adapted, with_model].map(|counted| counted.count_total),
        [3, 4, 4]
    );
}

#[test]
fn tokens_allocate_only_when_their_buffer_doubles() {
    let _alone = alone();
    let mut tracker = warm_monitor().start();
    let mut allocations =
        |tokens| measure(|| (0..tokens).for_each(|_| tracker.tokens(1))).count_total;
    assert_eq!(allocations(17), 0);
    assert_eq!(allocations(203), 3);
    assert_eq!(allocations(21), 0);
    assert_eq!(allocations(1), 1);
}

#[test]
fn a_stream_without_end_stops_growing() {
    let _alone = alone();
    let mut tracker = with_tokens(&warm_monitor(), 100_002);
    assert_eq!(
        measure(|| (0..300_000).for_each(|_| tracker.tokens(1))).bytes_current,
        0
    );
}

#[test]
fn a_settled_request_leaves_nothing_behind() {
    let _alone = alone();
    let monitor = warm_monitor();
    let left = measure(|| (0..5000).for_each(|_| drop(with_tokens(&monitor, 150))));
    assert_eq!(left.bytes_current, 0);
}

#[test]
fn ten_million_tokens_that_nobody_scrapes_leave_nothing_behind() {
    let _alone = alone();
    let config = Config::builder().class("unscraped", Slo::preset(Preset::Chat).build().unwrap());
    let builder = Monitor::builder(config.build().unwrap());
    let monitor = builder.clock(ManualClock::new()).build().unwrap();
    let exporter = goodput::prometheus::install(&monitor).unwrap();
    let serve = |requests, tokens| (0..requests).for_each(|_| drop(with_tokens(&monitor, tokens)));

    serve(200, 2);
    assert_eq!(measure(|| serve(100, 100_000)).bytes_current, 0);
    let gaps = r#"llm_gap_seconds_count{class="unscraped",model="unknown"} 10000100"#;
    assert!(exporter.render().contains(gaps));
}
