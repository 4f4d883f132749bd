//! The service's own labels, and the recent figures that a router reads.

use goodput::snapshot::Snapshot;
use goodput::{Config, Outcome, Settled};

use crate::page::{Page, hostile_model};
use crate::rig::{Rig, ms};

fn rig(config: &str) -> Rig {
    Rig::toml(&format!(
        "{config}\n[class.chat]\npreset = 'chat'\nmin_samples = 4"
    ))
}

/// A request with these labels whose one token comes after `ttft`.
fn serve(rig: &Rig, labels: &[(&str, &str)], ttft: u64) -> Settled {
    let tracker = rig.play(&[(1, ttft)]);
    for (name, value) in labels {
        tracker.handle().set_label(name, value);
    }
    tracker.finish(Outcome::Completed)
}

fn values(page: &Page, selector: &str, label: &str) -> Vec<String> {
    page.values_of(selector, label).into_iter().collect()
}

#[test]
fn a_label_is_on_the_counters_and_on_the_histograms_only_if_asked() {
    let rig = rig("label.tenant = {}\nlabel.backend = { values = ['a'], histograms = true }");
    serve(&rig, &[("tenant", "blue"), ("backend", "a")], 10);
    serve(&rig, &[("backend", "a"), ("tenant", "red")], 10);
    let unlisted = serve(&rig, &[("backend", "z"), ("undeclared", "x")], 10);

    let page = rig.page();
    assert_eq!(
        page.get(r#"llm_requests_total{tenant="blue",backend="a"}"#),
        Some(1.0)
    );
    assert_eq!(
        page.get(r#"llm_requests_total{tenant="unknown",backend="other"}"#),
        Some(1.0)
    );
    let ttft = r#"llm_ttft_seconds_count{class="chat",model="unknown",backend="a"} 2"#;
    assert!(rig.monitor.collect().to_string().contains(ttft));
    assert_eq!(unlisted.record().labels, [("backend".into(), "z".into())]);
}

#[test]
fn the_metrics_keep_the_value_that_a_miss_was_counted_under_and_the_record_has_the_last() {
    let rig = rig("label.backend = {}");
    let tracker = rig.monitor.start();
    tracker.handle().set_label("backend", "a");
    rig.wait(1001);
    assert_eq!(rig.monitor.open_requests()[0].labels["backend"], "a");
    rig.monitor.upkeep();
    tracker.handle().set_label("backend", "b");
    assert_eq!(
        tracker.finish(Outcome::Failed).record().label("backend"),
        Some("b")
    );
    for name in ["llm_requests_total", "llm_slo_requests_total"] {
        assert_eq!(
            rig.page().get(&format!(r#"{name}{{backend="a"}}"#)),
            Some(1.0)
        );
        assert_eq!(rig.page().get(name), Some(1.0));
    }
}

#[test]
fn a_name_that_is_taken_or_malformed_is_refused_with_its_line() {
    for name in [
        "class", "Model", "le", "job", "instance", "verdict", "__x", "'a-b'", "'1a'",
    ] {
        let error = Config::from_toml(&format!("class.c.ttft = '1s'\n[label.{name}]")).unwrap_err();
        assert!(
            error.to_string().starts_with("line 2: the label name"),
            "{error}"
        );
    }
}

fn flood(requests: usize) {
    let rig =
        rig("max_combinations = 60\nlabel.tenant.max_values = 50\nlabel.route.windows = true");
    // Time stands still, or the windows would fill their slices at the pace of the machine.
    let monitor = goodput::Monitor::builder(goodput::Config::clone(&rig.monitor.config()))
        .clock(goodput::ManualClock::new())
        .build()
        .unwrap();
    let send = |numbers: std::ops::Range<usize>| {
        for number in numbers {
            let mut tracker = monitor.start();
            tracker.handle().set_label("tenant", &hostile_model(number));
            tracker
                .handle()
                .set_label("route", &hostile_model(number * 7 % 1000).repeat(20));
            tracker.tokens(1);
            tracker.finish(Outcome::ALL[number % 2]);
        }
    };
    send(0..2000);
    let series = || Page::parse(&monitor.collect().to_string()).samples.len();
    let at_first = series();
    let grown = allocation_counter::measure(|| send(2000..requests)).bytes_current;
    assert!(grown < 200_000, "{grown}");
    assert_eq!(series(), at_first);

    let page = Page::parse(&monitor.collect().to_string());
    assert_eq!(page.get("llm_requests_total"), Some(requests as f64));
    assert_eq!(page.get("llm_ttft_seconds_count"), Some(requests as f64));
    let combinations = page
        .samples
        .keys()
        .filter(|(name, _)| name == "llm_retries_total");
    // Those of requests, the one with no values, and the one that the rest are folded into.
    assert!((61..=62).contains(&combinations.count()));
}

#[test]
fn thousands_of_hostile_values_leave_memory_and_the_page_bounded_and_the_totals_exact() {
    flood(6000);
}

#[test]
#[ignore = "takes over a minute in a debug build"]
fn so_do_a_million() {
    flood(1_000_000);
}

#[test]
fn junk_that_only_invalid_requests_name_gives_way_to_what_is_served() {
    let rig = rig("label.tenant = {}");
    let send = |name: &str, outcome| {
        let tracker = rig.monitor.start();
        tracker.handle().set_model(name).set_label("tenant", name);
        tracker.finish(outcome);
    };
    (0..100).for_each(|number| send(&format!("junk{number}"), Outcome::Invalid));
    (0..100).for_each(|number| send(&format!("real{number}"), Outcome::Completed));
    let page = rig.page();
    assert_eq!(
        page.get(r#"llm_requests_total{model="real31",tenant="real31"}"#),
        Some(1.0)
    );
    assert_eq!(
        values(&page, "llm_requests_total", "model").len(),
        2 * 32 + 2
    );
    assert_eq!(page.get("llm_requests_total"), Some(200.0));
}

#[test]
fn a_router_reads_each_backends_recent_figures_without_allocating() {
    let rig = rig("label.backend.windows = true\nlabel.tenant = {}");
    let recent = |value| rig.monitor.recent_by("chat", "backend", value).unwrap();
    let (a, b, all) = (
        recent("a"),
        recent("b"),
        rig.monitor.recent("chat").unwrap(),
    );
    assert_eq!(
        (a.attainment(), a.burn_rate(), a.ttft(0.5)),
        (None, None, None)
    );
    assert!(rig.monitor.recent_by("chat", "tenant", "x").is_none());
    assert!(rig.monitor.recent("nothing").is_none());

    for ttft in [100, 200, 300, 2000] {
        serve(&rig, &[("backend", "a")], ttft);
        let hung = rig.monitor.start();
        hung.handle().set_label("backend", "b");
        rig.wait(3000);
        hung.finish(Outcome::TimedOut);
    }
    rig.monitor.upkeep();
    let read = allocation_counter::measure(|| {
        assert_eq!((a.attainment(), a.burn_rate()), (Some(0.75), Some(25.0)));
        assert_eq!(
            [0.5, 0.99].map(|q| a.ttft(q)),
            [Some(ms(200)), Some(ms(2000))]
        );
        assert_eq!((b.attainment(), b.ttft(0.5)), (Some(0.0), Some(ms(3000))));
        assert_eq!(recent("a").attainment(), Some(0.75));
        assert_eq!(all.attainment(), Some(0.375));
    });
    assert_eq!(read.count_total, 0);

    let snapshot = rig.monitor.snapshot();
    assert_eq!(
        snapshot.classes["chat"].labels["backend"]["a"].window.miss,
        1
    );
    let read_back: Snapshot =
        serde_json::from_value(serde_json::to_value(&snapshot).unwrap()).unwrap();
    assert_eq!(read_back, snapshot);

    rig.wait(120_000);
    rig.monitor.upkeep();
    assert_eq!(
        a.attainment(),
        Some(0.75),
        "too few in the last minute, so the last five"
    );
    rig.wait(200_000);
    rig.monitor.upkeep();
    assert_eq!((a.attainment(), a.ttft(0.5)), (None, None));
}

#[test]
fn recent_figures_are_unknown_once_the_monitor_is_gone() {
    let rig = rig("");
    rig.instant(9, 0);
    rig.monitor.upkeep();
    let recent = rig.monitor.recent("chat").unwrap();
    assert_eq!(recent.attainment(), Some(1.0));
    drop(rig);
    assert_eq!(recent.attainment(), None);
}
