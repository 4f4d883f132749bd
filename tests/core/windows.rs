//! Rolling windows, burn rate and the error budget.

use goodput::snapshot::WindowSnapshot;
use goodput::{ManualClock, Monitor, Objective, Outcome, Preset, Slo};

use crate::rig::{Rig, chat, ms, secs};

const HOUR: u64 = 3600;

fn window(rig: &Rig, name: &str) -> WindowSnapshot {
    rig.figures().main.window(name).unwrap().clone()
}

fn assert_near(found: Option<f64>, expected: f64, tolerance: f64) {
    assert!(
        (found.unwrap() - expected).abs() <= tolerance,
        "{found:?} is not {expected}"
    );
}

#[test]
fn a_tier_has_the_standard_windows_and_its_own_once() {
    let names = |seconds| {
        let rig = Rig::new(
            Slo::preset(Preset::Chat)
                .window(secs(seconds))
                .build()
                .unwrap(),
        );
        rig.figures()
            .main
            .windows
            .into_iter()
            .map(|window| window.name)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(names(28 * 24 * HOUR), "1m 5m 30m 1h 6h 3d 28d");
    assert_eq!(names(HOUR), "1m 5m 30m 1h 6h 3d");
    assert_eq!(names(90), "1m 90s 5m 30m 1h 6h 3d");
}

#[test]
fn an_hour_at_half_spends_seven_point_four_percent_of_28_days_budget() {
    let clock = ManualClock::new();
    let monitor = Monitor::builder(chat())
        .clock(clock.clone())
        .build()
        .unwrap();
    for number in 0..15 * HOUR {
        let mut tracker = monitor.start();
        tracker.tokens(1);
        tracker.end(if number % 2 == 0 {
            Outcome::Completed
        } else {
            Outcome::Failed
        });
        clock.advance(secs(1) / 15);
    }
    let main = &monitor.snapshot().classes["default"].main;
    let spent = 1.0 - main.budget_remaining.unwrap();
    assert_near(Some(spent), 0.0744, 0.0001);
    assert_near(Some(main.miss as f64 / spent), 362_880.0, 10.0);
    assert_near(main.window("1h").unwrap().burn_rate, 50.0, 0.01);
    assert_near(Some(main.window("5m").unwrap().goodput_rps), 7.5, 0.01);
}

#[test]
fn the_same_hour_spends_the_same_share_after_a_healthy_month() {
    // At a thousandth of the rate: 54 requests an hour.
    let rig = Rig::new(chat());
    for _ in 0..30 * 24 {
        rig.instant(54, 0);
        rig.clock.advance(secs(HOUR));
    }
    assert_eq!(rig.figures().main.budget_remaining, Some(1.0));
    rig.instant(27, 27);
    assert_near(rig.figures().main.budget_remaining, 1.0 - 0.0744, 0.001);
    assert_eq!(window(&rig, "28d").covered, 1.0);

    rig.instant(0, 1000);
    assert!(rig.figures().main.budget_remaining.unwrap() < -1.0);
}

#[test]
fn too_few_requests_are_unknown_and_neither_none_nor_all() {
    let rig = Rig::new(chat());
    rig.instant(2, 1);
    rig.monitor.start().finish(Outcome::Invalid);
    let (hour, main) = (window(&rig, "1h"), rig.figures().main);
    assert_eq!(
        (hour.good, hour.miss, hour.attainment, hour.burn_rate),
        (2, 1, None, None)
    );
    assert_eq!(
        (main.budget_remaining, main.attainment, main.excluded),
        (None, Some(2.0 / 3.0), 1)
    );
    rig.instant(16, 0);
    assert_eq!(window(&rig, "1h").attainment, None);
    rig.instant(0, 1);
    assert_eq!(
        (window(&rig, "1h").attainment, window(&rig, "1h").burn_rate),
        (Some(0.9), Some(10.0))
    );
}

#[test]
fn no_requests_are_unknown_even_with_no_minimum() {
    let rig = Rig::new(Slo::preset(Preset::Chat).min_samples(0).build().unwrap());
    let minute = window(&rig, "1m");
    assert_eq!(
        (
            minute.attainment,
            minute.goodput_rps,
            rig.figures().main.attainment
        ),
        (None, 0.0, None)
    );
}

#[test]
fn a_young_monitor_divides_by_the_time_it_has_lived() {
    let rig = Rig::new(chat());
    (0..30).for_each(|_| drop(rig.complete(&[(4, 500)])));
    rig.complete(&[(9, 0)]);
    rig.play(&[(7, 0)]).finish(Outcome::Failed);
    let (minute, hour, figures) = (window(&rig, "1m"), window(&rig, "1h"), rig.figures());
    let rates = (31.0 / 15.0, 129.0 / 15.0);
    assert_eq!((minute.goodput_rps, minute.goodput_tps), rates);
    assert_eq!((hour.goodput_rps, hour.goodput_tps), rates);
    assert_eq!((figures.goodput_rps, figures.goodput_tps), rates);
    assert_eq!(
        (minute.covered, hour.covered, hour.length),
        (0.25, 15.0 / 3600.0, secs(HOUR))
    );
}

#[test]
fn an_idle_window_decays_to_no_goodput_and_unknown_attainment() {
    let rig = Rig::new(chat());
    rig.instant(30, 0);
    rig.wait(59_999);
    assert_eq!(window(&rig, "1m").attainment, Some(1.0));
    rig.wait(1);
    let minute = window(&rig, "1m");
    assert_eq!(
        (minute.attainment, minute.goodput_rps, minute.good),
        (None, 0.0, 0)
    );
    assert_eq!(window(&rig, "5m").goodput_rps, 0.5);

    // The same slice of the ring, a turn later.
    rig.instant(119, 0);
    assert_eq!(
        (window(&rig, "1m").good, window(&rig, "1m").goodput_rps),
        (119, 2.0)
    );
}

#[test]
fn requests_count_when_they_ended_however_late_they_are_read() {
    let rig = Rig::new(chat());
    rig.instant(5, 0);
    rig.wait(500);
    rig.instant(0, 3);
    rig.wait(59_500);
    assert_eq!((window(&rig, "1m").good, window(&rig, "1m").miss), (0, 3));
}

#[test]
fn counts_that_waited_on_an_idle_thread_do_not_displace_newer_ones() {
    let rig = Rig::new(chat());
    // Threads take shards in turn, so that this one's counts nearly always wait in another.
    std::thread::scope(|scope| scope.spawn(|| rig.complete(&[(1, 0)])).join().unwrap());
    rig.clock.advance(secs(600));
    rig.instant(2, 0);
    rig.wait(500);
    rig.instant(1, 0);
    let figures = rig.figures();
    assert_eq!((window(&rig, "1m").good, figures.main.good), (3, 4));
    let count = |latency: &std::collections::BTreeMap<_, goodput::snapshot::Percentiles>| {
        latency[&Objective::Ttft].count
    };
    assert_eq!(
        (count(&figures.recent_latency), count(&figures.latency)),
        (3, 4)
    );
}

#[test]
fn a_window_weighs_by_requests_and_skips_idle_time() {
    let miss_ratio = |minutes: &[(u64, u64)]| {
        let rig = Rig::new(chat());
        for &(good, miss) in minutes {
            rig.instant(good, miss);
            rig.wait(60_000);
        }
        window(&rig, "5m")
            .attainment
            .map(|attainment| 1.0 - attainment)
    };
    assert_near(miss_ratio(&[(100, 0), (0, 0), (99, 1)]), 0.005, 1e-12);
    assert_near(miss_ratio(&[(900, 100), (10, 0)]), 100.0 / 1010.0, 1e-12);
}

#[test]
fn recent_percentiles_forget_what_those_since_the_start_keep() {
    let rig = Rig::new(chat());
    let ttft = || {
        let figures = rig.figures();
        [figures.latency, figures.recent_latency]
            .map(|latency| latency.get(&Objective::Ttft).map(|p| (p.count, p.p99)))
    };
    rig.complete(&[(1, 900)]);
    rig.wait(299_099);
    assert_eq!(ttft(), [Some((1, ms(900))); 2]);
    rig.wait(1);
    assert_eq!(ttft(), [Some((1, ms(900))), None]);
    rig.complete(&[(1, 100)]);
    let [all, recent] = ttft();
    assert_eq!((all.unwrap().0, recent), (2, Some((1, ms(100)))));
    assert_near(Some(all.unwrap().1.as_secs_f64()), 0.9, 0.0045);
}
