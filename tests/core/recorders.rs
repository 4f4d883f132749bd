//! What the monitor does to a recorder, and what a recorder may do to it.

use std::cell::Cell;
use std::time::Duration;

use goodput::{Config, Monitor};
use metrics_0_25::{Key, KeyName, Metadata, Recorder, SharedString, Unit};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use metrics_util::MetricKindMask;

use crate::metrics::{exporter, page, with_model};
use crate::page::Page;
use crate::rig::{Rig, chat, ms};

/// The exporter reads its own clock, so the shortest idle timeout stands in for a long pause.
fn forgetful_recorder(monitor: &Monitor) -> PrometheusRecorder {
    exporter(monitor)
        .idle_timeout(MetricKindMask::ALL, Some(Duration::from_nanos(1)))
        .build_recorder()
}

#[test]
fn series_come_back_after_an_exporters_idle_timeout() {
    let rig = Rig::new(chat());
    let recorder = forgetful_recorder(&rig.monitor);
    let counts = || {
        let page = Page::parse(&recorder.handle().render());
        [
            "llm_requests_total",
            "llm_ttft_seconds_count",
            "llm_requests_in_flight",
        ]
        .map(|name| page.get(name))
    };
    metrics_0_25::with_local_recorder(&recorder, || {
        for _ in 0..2 {
            rig.monitor.upkeep();
            with_model(&rig, "m");
            assert_eq!(counts(), [Some(1.0), Some(1.0), Some(0.0)]);
            assert_eq!(counts(), [None; 3]);
            rig.wait(1000);
        }
    });
}

#[test]
fn no_count_is_lost_to_an_idle_timeout_of_over_a_second() {
    let rig = Rig::new(chat());
    let recorder = forgetful_recorder(&rig.monitor);
    let counts = || {
        let page = Page::parse(&recorder.handle().render());
        ["llm_requests_total", "llm_ttft_seconds_count"].map(|name| page.get(name))
    };
    metrics_0_25::with_local_recorder(&recorder, || {
        for _ in 0..2 {
            with_model(&rig, "m");
            assert_eq!(counts(), [Some(1.0); 2]);
            rig.monitor.upkeep();
            counts();
            assert_eq!(counts(), [None; 2]);
            rig.wait(1000);
        }
    });
}

/// Panics at every call while it is broken, and otherwise passes the call on.
struct Breakable<R> {
    recorder: R,
    is_broken: std::cell::Cell<bool>,
}

macro_rules! pass_on {
    ($($describe:ident, $register:ident, $handle:ident;)+) => {$(
        fn $describe(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
            assert!(!self.is_broken.get());
            self.recorder.$describe(name, unit, help);
        }

        fn $register(&self, key: &Key, metadata: &Metadata<'_>) -> metrics_0_25::$handle {
            assert!(!self.is_broken.get());
            self.recorder.$register(key, metadata)
        }
    )+};
}

impl<R: Recorder> Recorder for Breakable<R> {
    pass_on! {
        describe_counter, register_counter, Counter;
        describe_gauge, register_gauge, Gauge;
        describe_histogram, register_histogram, Histogram;
    }
}

#[test]
fn a_recorder_that_panics_loses_only_its_own_counts_and_only_meanwhile() {
    let rig = Rig::new(chat());
    let breakable = Breakable {
        recorder: exporter(&rig.monitor).build_recorder(),
        is_broken: true.into(),
    };
    metrics_0_25::with_local_recorder(&breakable, || {
        for is_broken in [true, false, true, false] {
            breakable.is_broken.set(is_broken);
            rig.wait(1000);
            rig.monitor.upkeep();
            rig.monitor.reload(chat()).unwrap();
            assert!(rig.complete(&[(1, 10), (1, 20)]).verdict().is_good());
        }
        rig.monitor.upkeep();
    });
    let theirs = Page::parse(&breakable.recorder.handle().render());
    for name in ["llm_slo_requests_total", "llm_gap_seconds_count"] {
        assert_eq!(rig.page().get(name), Some(4.0), "{name}");
        assert_eq!(theirs.get(name), Some(2.0), "{name}");
    }
    assert_eq!(theirs.get("llm_requests_in_flight"), Some(0.0));
}

#[test]
fn a_recorder_agrees_with_the_monitor_through_reloads_early_misses_and_a_shutdown() {
    let configs = [
        "class.c = { ttft = '1s', max_gap = '1s' }",
        "class.c = { ttft = '1s', stages.queue = '1ms', tier.a = { e2e = '1s' } }",
        "class.c = { tpot = '1ms', tier.b = { ttft = '5ms' }, tier.a = { max_gap = '9ms' } }",
    ];
    let (rig, mut open) = (Rig::toml(configs[0]), Vec::new());
    let theirs = page(&rig, || {
        for (round, text) in configs.iter().cycle().take(9).enumerate() {
            let config = Config::from_toml(text).unwrap();
            rig.monitor.reload(config).unwrap();
            open.push(rig.play(&[(1, 10), (2, 30)]));
            rig.with_gaps(std::iter::repeat_n(ms(7), 12 + round));
            with_model(&rig, ["m", "n"][round % 2]);
            rig.wait(600);
            rig.monitor.upkeep();
        }
        open.truncate(5);
        rig.monitor.shutdown().unwrap();
    });
    let ours = rig.page();
    assert_eq!(ours.get("llm_requests_total"), Some(27.0));
    for (series, value) in &ours.samples {
        let found = theirs.samples.get(series).copied().unwrap_or(0.0);
        let agrees = (found - value).abs() < 1e-6 || (found.is_nan() && value.is_nan());
        assert!(agrees, "{series:?}: {found} is not {value}");
    }
}

/// Were any lock of ours held around the recorder, one of these calls would wait for ever.
#[test]
fn a_recorder_may_call_the_monitor() {
    use metrics_0_25::{Counter, Gauge, Histogram};

    struct Curious(Monitor, Cell<u32>);

    impl Curious {
        fn look<T>(&self, handle: T) -> T {
            self.0.collect();
            self.0.open_requests();
            self.0.recent("default");
            self.1.set(self.1.get() + 1);
            handle
        }
    }

    impl metrics_0_25::Recorder for Curious {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

        fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
            self.look(Counter::noop())
        }

        fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
            self.look(Gauge::noop())
        }

        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
            self.look(Histogram::noop())
        }
    }

    let rig = Rig::new(chat());
    let curious = Curious(rig.monitor.clone(), Cell::new(0));
    metrics_0_25::with_local_recorder(&curious, || {
        let hung = rig.monitor.start();
        rig.wait(2000);
        rig.monitor.upkeep();
        rig.complete(&[(1, 10), (1, 20)]);
        drop(hung);
    });
    assert!(curious.1.get() > 0);
    assert_eq!((rig.figures().main.good, rig.figures().main.miss), (1, 1));
}

#[test]
fn two_monitors_with_the_same_names_do_not_overwrite_each_others_gauges() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let level = |name| Page::parse(&recorder.handle().render()).get(name);
    metrics_0_25::with_local_recorder(&recorder, || {
        let (busy, idle) = (Rig::new(chat()), Rig::new(chat()));
        let _open = [busy.monitor.start(), busy.monitor.start()];
        busy.instant(0, 30);
        idle.instant(30, 0);
        busy.monitor.upkeep();
        idle.monitor.upkeep();
        let attainment = r#"llm_slo_attainment_ratio{window="1m"}"#;
        assert_eq!(level("llm_requests_in_flight"), Some(2.0));
        assert_eq!(level("llm_slo_target_ratio"), Some(0.99));
        assert!(level(attainment).unwrap().is_nan());

        drop(idle);
        busy.monitor.upkeep();
        assert_eq!(level(attainment), Some(0.0));
    });
}

#[test]
fn a_monitor_whose_metrics_nothing_takes_says_so_once() {
    // While there is only one subscriber, another test's thread would switch the event off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let warnings = |rig: Rig| {
        let log = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap());
        tracing::subscriber::with_default(subscriber.finish(), || {
            rig.instant(2, 0);
        });
        std::fs::read_to_string(log)
            .unwrap()
            .matches("metrics-0_23")
            .count()
    };
    assert_eq!(warnings(Rig::new(chat())), 1);
    assert_eq!(
        warnings(Rig::build(Monitor::builder(chat()).without_facade())),
        0
    );
    let pulled = Rig::new(chat());
    pulled.monitor.collect();
    assert_eq!(warnings(pulled), 0);
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics_0_25::with_local_recorder(&recorder, || assert_eq!(warnings(Rig::new(chat())), 0));
}
