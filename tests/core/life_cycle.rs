//! Reloading, shutting down, submitting records, and hearing of misses.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use goodput::log::RecordLog;
use goodput::{Config, Finish, Monitor, Objective, Outcome, Record, Tracker, Usage};
use serde_json::json;

use crate::page::Page;
use crate::rig::{Rig, chat, failed, ms, secs};

fn config(text: &str) -> Config {
    Config::from_toml(text).unwrap()
}

#[test]
fn a_request_is_judged_by_the_config_that_it_began_with_even_if_its_class_is_gone() {
    let rig = Rig::toml("class.old.ttft = '1s'");
    let mut before = rig.monitor.start();
    rig.monitor.reload(config("class.new.ttft = '3s'")).unwrap();
    let mut after = rig.monitor.start();
    rig.wait(2000);
    assert_eq!(
        (
            rig.figures_of("old").main.miss,
            rig.figures_of("new").main.miss
        ),
        (1, 0)
    );
    before.tokens(1);
    after.tokens(1);
    assert_eq!(
        before.finish(Outcome::Completed).verdict().to_string(),
        "miss: ttft 2s > 1s"
    );
    assert!(after.finish(Outcome::Completed).verdict().is_good());

    assert!(rig.monitor.snapshot().classes.keys().eq(["new"]));
    assert_eq!(
        rig.page().get(r#"llm_requests_total{class="old"}"#),
        Some(1.0)
    );
    assert_eq!(rig.monitor.config().default_class(), "new");
    assert_eq!(rig.monitor.current_config().default_class(), "new");
}

#[test]
fn counters_and_windows_carry_on_but_for_a_window_whose_length_changed() {
    let rig = Rig::toml("class.c = { ttft = '1s', window = '2h', tier.b.ttft = '9s' }");
    rig.instant(3, 1);
    rig.wait(10_000);
    let new = "class.c = { ttft = '2s', e2e = '9s', window = '4h', tier.a.ttft = '5s', tier.b.ttft = '7s' }";
    rig.monitor.reload(config(new)).unwrap();
    rig.complete(&[(1, 1500)]);

    let figures = rig.figures();
    let good = |tier: &goodput::snapshot::TierSnapshot, window| tier.window(window).map(|w| w.good);
    assert_eq!(
        ["1m", "2h", "4h"].map(|name| good(&figures.main, name)),
        [Some(4), None, Some(1)]
    );
    assert_eq!(
        ["a", "b"].map(|tier| good(&figures.tiers[tier], "1m")),
        [Some(1), Some(4)]
    );
    assert_eq!(figures.main.window("4h").unwrap().goodput_rps, 1.0 / 1.5);
    let page = rig.page();
    assert_eq!(
        page.get(r#"llm_slo_requests_total{tier="b",verdict="good"}"#),
        Some(4.0)
    );
    assert_eq!(
        page.get(r#"llm_slo_violations_total{objective="e2e"}"#),
        Some(0.0)
    );
    assert_eq!(
        page.get(r#"llm_slo_limit_seconds{tier="main",objective="ttft"}"#),
        Some(2.0)
    );
    assert_eq!(page.get(r#"llm_ttft_seconds_bucket{le="2"}"#), None);
}

#[test]
fn the_lists_of_models_and_values_can_change() {
    let with = |name| {
        config(&format!(
            "models = ['{name}']\nlabel.b.values = ['{name}']\nclass.c.ttft = '1s'"
        ))
    };
    let rig = Rig::new(with("x"));
    let send = || {
        for name in ["x", "y"] {
            rig.monitor
                .start()
                .handle()
                .set_model(name)
                .set_label("b", name);
        }
    };
    send();
    rig.monitor.reload(with("y")).unwrap();
    send();
    let count = |name| {
        rig.page().get(&format!(
            r#"llm_requests_total{{model="{name}",b="{name}"}}"#
        ))
    };
    assert_eq!(["x", "y", "other"].map(count), [1.0, 1.0, 2.0].map(Some));
}

#[test]
fn a_gauge_that_a_reload_takes_away_does_not_stay_on_a_recorder() {
    let rig = Rig::toml("class.c = { ttft = '1s', tier.gone = { ttft = '2s', min_samples = 1 } }");
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let burn = || {
        metrics_0_25::with_local_recorder(&recorder, || rig.monitor.upkeep());
        Page::parse(&recorder.handle().render())
            .get(r#"llm_slo_burn_rate{tier="gone",window="5m"}"#)
    };
    rig.instant(0, 1);
    assert_eq!(burn(), Some(100.0));
    rig.monitor.reload(config("class.c.ttft = '1s'")).unwrap();
    assert!(burn().unwrap().is_nan());
}

#[test]
fn a_refused_config_changes_nothing() {
    let rig = Rig::toml("label.a = {}\nclass.c.ttft = '1s'");
    rig.instant(1, 1);
    let before = (rig.monitor.collect(), rig.monitor.current_config());
    for (change, cause) in [
        ("label.a = {}\nprefix = 'x'", "the prefix cannot change"),
        ("label.b = {}", "names of the labels"),
        ("label.a.histograms = true", "names of the labels"),
        (
            "label.a = {}\nhistograms.ladder = 'coarse'",
            "`histograms` cannot change",
        ),
    ] {
        let error = rig
            .monitor
            .reload(config(&format!("{change}\nclass.d.ttft = '9s'")));
        assert!(error.unwrap_err().to_string().contains(cause), "{change}");
        assert_eq!(
            (rig.monitor.collect(), rig.monitor.current_config()),
            before
        );
    }
}

const TWO_CONFIGS: [&str; 2] = [
    "default_class = 'a'\nclass.a = { ttft = '1us', tier.t.ttft = '9s' }\nclass.b.ttft = '9s'",
    "default_class = 'c'\nclass.a = { ttft = '9s', window = '1h' }\nclass.c.max_gap = '1us'",
];

#[test]
fn under_reloads_and_upkeep_beside_traffic_every_request_is_counted_once() {
    let monitor = Monitor::builder(config(TWO_CONFIGS[0]))
        .manual_upkeep()
        .build()
        .unwrap();
    let (sent, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        for class in ["a", "b", "c"] {
            let (monitor, sent, is_done) = (&monitor, &sent, &is_done);
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    let mut tracker = monitor.start();
                    tracker.handle().set_class(class).set_model(class);
                    thread::yield_now();
                    (0..3).for_each(|_| tracker.tokens(1));
                    tracker.finish(Outcome::Completed);
                    sent.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        for round in (0..).take_while(|&round| round < 100 || sent.load(Ordering::Relaxed) < 1000) {
            monitor.reload(config(TWO_CONFIGS[round % 2])).unwrap();
            monitor.upkeep();
        }
        is_done.store(true, Ordering::Relaxed);
    });
    let (page, sent) = (
        Page::parse(&monitor.collect().to_string()),
        sent.into_inner() as f64,
    );
    for selector in [
        "requests_total",
        r#"slo_requests_total{tier="main"}"#,
        "ttft_seconds_count",
    ] {
        assert_eq!(
            page.get(&format!("llm_{selector}")),
            Some(sent),
            "{selector}"
        );
    }
}

#[test]
fn reloads_leave_nothing_behind() {
    let monitor = Monitor::builder(config(TWO_CONFIGS[0])).clock(goodput::ManualClock::new());
    let monitor = monitor.without_facade().build().unwrap();
    let reload = |rounds: usize| {
        for text in TWO_CONFIGS.repeat(rounds) {
            let open = monitor.start();
            monitor.reload(config(text)).unwrap();
            drop(open);
            monitor.upkeep();
        }
    };
    reload(5);
    assert_eq!(allocation_counter::measure(|| reload(50)).bytes_current, 0);
}

#[test]
fn a_shutdown_settles_each_open_request_once_and_writes_out_the_log() {
    let path = tempfile::NamedTempFile::new().unwrap();
    let rig = Rig::build(Monitor::builder(chat()).log(RecordLog::open(&path).unwrap()));
    let mut open = [(); 4].map(|()| rig.play(&[(1, 10), (2, 30)]));
    open[1].finish_reason(Finish::Stop);
    open[2].handle().set_outcome(Outcome::TimedOut);
    open[3].finish_reason(Finish::Stop);
    open[3].tokens(1);
    rig.monitor.shutdown().unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap().lines().count(), 4);

    let later = |mut tracker: Tracker| {
        assert!(tracker.is_settled());
        tracker.tokens(1);
        tracker.finish(Outcome::Completed).record().outcome.as_str()
    };
    assert_eq!(
        open.map(later),
        ["cut_off", "completed", "timed_out", "cut_off"]
    );
    rig.monitor.shutdown().unwrap();
    assert_eq!((rig.settled().len(), rig.figures().in_flight), (4, 0));
    assert_eq!(rig.page().get("llm_slo_requests_total"), Some(4.0));
    assert_eq!(rig.page().get("llm_output_tokens_total"), Some(13.0));
}

#[test]
fn an_answer_that_was_whole_at_a_shutdown_has_all_but_its_pace_and_is_not_good() {
    for limits in [
        "tpot = '1ms'",
        "p99_gap = '1ms'",
        "reader_wait = '1ms', ttfa = '1ms'",
    ] {
        let record = |shuts_down: bool| {
            let rig = Rig::toml(&format!("class.c = {{ {limits} }}"));
            let mut tracker = rig.play(&[(2, 10), (1, 400), (3, 410)]);
            rig.wait(7);
            tracker.finish_reason(Finish::Length);
            tracker.handle().set_usage(Usage::new().output(9));
            rig.wait(900);
            shuts_down.then(|| rig.monitor.shutdown().unwrap());
            let settled = tracker.finish(Outcome::Completed);
            assert!(settled.verdict().is_miss() || shuts_down);
            assert!(!settled.verdict().is_good());
            let mut record = settled.record().clone();
            record.started_at = None;
            (record.tpot, record.p99_gap) = (None, None);
            (record.reader_wait, record.reading_pace) = (None, None);
            record
        };
        assert_eq!(record(true), record(false), "{limits}");
    }
}

#[test]
fn a_shutdown_takes_the_last_finish_reason_of_a_long_answer() {
    let rig = Rig::toml("class.c = { ttft = '1s', miss_on = ['length'] }");
    let mut tracker = rig.monitor.start();
    tracker.reasoning(1);
    (0..1100).for_each(|_| tracker.tokens(1));
    tracker.finish_reason(Finish::Stop);
    tracker.finish_reason(Finish::Length);
    rig.monitor.shutdown().unwrap();
    assert_eq!(rig.only().record().finish, Some(Finish::Length));
    assert!(rig.only().verdict().is_miss());
}

#[test]
fn a_shutdown_racing_trackers_leaves_each_request_in_the_log_once() {
    let path = tempfile::NamedTempFile::new().unwrap();
    let rig = Rig::build(Monitor::builder(chat()).log(RecordLog::open(&path).unwrap()));
    let open = Vec::from_iter((0..20_000).map(|_| rig.monitor.start()));
    let racing = Vec::from_iter((0..2000).map(|_| rig.monitor.start()));
    thread::scope(|scope| {
        scope.spawn(|| racing.into_iter().rev().for_each(drop));
        rig.monitor.shutdown().unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap().lines().count(), 22_000);
    });
    drop(open);
    assert_eq!(rig.page().get("llm_requests_total"), Some(22_000.0));
}

fn record(fields: serde_json::Value) -> Record {
    serde_json::from_value(fields).unwrap()
}

#[test]
fn a_submitted_record_is_judged_and_counted_like_a_live_one() {
    let text = "label.tenant = {}\nclass.chat = { preset = 'reasoning', tpot = '40ms' }";
    let (live, elsewhere) = (Rig::toml(text), Rig::toml(text));
    for chunks in [
        &[(1, 10), (1, 20)][..],
        &[(1, 2500)],
        &[(1, 5), (1, 900)],
        &[],
    ] {
        let tracker = live.play(chunks);
        tracker.handle().set_model("m").set_label("tenant", "blue");
        let settled = tracker.finish(Outcome::Completed);
        assert_eq!(
            elsewhere.monitor.submit(settled.record().clone()).unwrap(),
            settled
        );
    }
    assert_eq!(elsewhere.settled(), live.settled());
    assert_eq!(
        elsewhere.monitor.collect().counters,
        live.monitor.collect().counters
    );
}

#[test]
fn a_record_with_no_time_is_refused_unless_it_broke_off() {
    let rig = Rig::toml("class.chat = { ttft = '1s', tier.t.e2e = '9s' }");
    let submit = |fields| rig.monitor.submit(record(fields));
    let error = rig.monitor.submit(Record::default()).unwrap_err();
    assert!(error.to_string().contains("\"chat\""), "{error}");
    assert_eq!(rig.page().get("llm_requests_total"), Some(0.0));
    assert!(submit(json!({"ttft_ms": 5})).unwrap().verdict().is_good());
    assert_eq!(rig.figures().tiers["t"].unjudged, 1);

    for fields in [
        json!({"outcome": "rejected"}),
        json!({"ttft_ms": 1, "e2e_ms": 1, "status": 500}),
        json!({"ttft_ms": 1, "e2e_ms": 1, "status": 302}),
        json!({"ttft_ms": 1, "e2e_ms": 1, "outcome": "completed", "finish_word": "abort"}),
    ] {
        assert_eq!(failed(submit(fields).unwrap().verdict()), ["completion"]);
    }
    let long =
        json!({"ttft_ms": 1, "e2e_ms": 1, "model": "é".repeat(99), "output_tokens": u64::MAX});
    let kept = submit(long).unwrap();
    assert_eq!(kept.record().model.as_deref().map(str::len), Some(128));
    assert_eq!(kept.record().output_tokens, Some(u32::MAX.into()));
}

#[test]
fn on_miss_is_called_once_while_the_request_is_open_and_may_use_the_monitor() {
    let (heard, monitor) = (
        Arc::new(Mutex::new(Vec::new())),
        Arc::new(Mutex::new(None::<Monitor>)),
    );
    let (hears, knows) = (Arc::clone(&heard), Arc::clone(&monitor));
    let slo = goodput::Slo::builder()
        .ttft(secs(1))
        .e2e(secs(5))
        .build()
        .unwrap();
    let tail = goodput::Slo::builder().ttft(ms(100)).build().unwrap();
    let builder =
        Monitor::builder(goodput::Class::new(slo).tier("tight", tail)).on_miss(move |miss| {
            let in_flight =
                knows.lock().unwrap().as_ref().unwrap().snapshot().classes["default"].in_flight;
            hears
                .lock()
                .unwrap()
                .push((miss.id.clone(), miss.failed.clone(), in_flight));
        });
    let rig = Rig::build(builder);
    *monitor.lock().unwrap() = Some(rig.monitor.clone());

    let hung = rig.monitor.start();
    hung.handle().set_id("r-1");
    for (wait, calls) in [(1000, 0), (1, 1), (9000, 1)] {
        rig.wait(wait);
        rig.monitor.upkeep();
        assert_eq!(heard.lock().unwrap().len(), calls);
    }
    assert_eq!(
        heard.lock().unwrap()[0],
        (Some("r-1".into()), vec![Objective::Ttft], 1)
    );
    monitor.lock().unwrap().take();
}
