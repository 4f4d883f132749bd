//! The metrics as plain data.

use goodput::collect::Metrics;
use goodput::{Config, Monitor, Outcome, Usage};

use crate::page::Page;
use crate::rig::{Rig, chat};

#[test]
fn replicas_merge_after_a_trip_through_json() {
    let replica = |ttft: &str, good, hang| {
        let rig = Rig::toml(&format!(
            "class.chat = {{ ttft = '{ttft}', tpot = '40ms' }}"
        ));
        (0..good).for_each(|_| drop(rig.complete(&[(1, 500)])));
        let _open = rig.monitor.start();
        rig.wait(hang);
        let metrics = rig.monitor.collect();
        let read: Metrics =
            serde_json::from_value(serde_json::to_value(&metrics).unwrap()).unwrap();
        assert_eq!(read, metrics);
        read
    };
    let mut fleet = Metrics::default();
    for metrics in [
        replica("1s", 2, 1000),
        replica("2s", 6, 3000),
        replica("1s", 0, 0),
    ] {
        fleet.merge(&metrics);
    }
    let page = Page::parse(&fleet.to_string());
    for (selector, value) in [
        (r#"llm_slo_requests_total{verdict="good"}"#, Some(8.0)),
        (r#"llm_slo_requests_total{verdict="miss"}"#, Some(1.0)),
        ("llm_requests_in_flight", Some(3.0)),
        ("llm_longest_silence_seconds", Some(3.0)),
        (r#"llm_goodput_requests_per_second{window="1m"}"#, Some(2.0)),
        ("llm_slo_target_ratio", Some(0.99)),
        (r#"llm_slo_limit_seconds{objective="tpot"}"#, Some(0.04)),
        ("llm_slo_attainment_ratio", None),
        ("llm_slo_burn_rate", None),
        ("llm_ttft_seconds_sum", Some(4.0)),
        (r#"llm_ttft_seconds_bucket{le="0.501"}"#, Some(8.0)),
        (r#"llm_ttft_seconds_bucket{le="1"}"#, None),
        (r#"llm_ttft_seconds_bucket{le="2"}"#, None),
    ] {
        assert_eq!(page.get(selector), value, "{selector}");
    }
    assert!(
        page.get(r#"llm_slo_limit_seconds{objective="ttft"}"#)
            .unwrap()
            .is_nan()
    );
}

fn series(config: &str) -> Page {
    let rig = Rig::toml(&format!("{config}\nclass.chat.preset = 'chat'"));
    let tracker = rig.play(&[(1, 1000), (1, 1040)]);
    tracker
        .handle()
        .set_model("m")
        .set_usage(Usage::new().input(9));
    tracker.finish(Outcome::Completed);
    rig.page()
}

#[test]
fn the_smaller_page_has_at_most_150_series_and_each_limit_is_still_an_edge() {
    let page =
        series("histograms = { keep = ['ttft', 'TPOT', 'max_gap', 'e2e'], ladder = 'coarse' }");
    assert!(page.samples.len() <= 150, "{}", page.samples.len());
    assert_eq!(page.get(r#"llm_ttft_seconds_bucket{le="1"}"#), Some(1.0));
    assert_eq!(page.get(r#"llm_tpot_seconds_bucket{le="0.04"}"#), Some(1.0));
    assert_eq!(page.get("llm_gap_seconds_count"), None);
    assert_eq!(series("").samples.len(), 590);
}

#[test]
fn an_unknown_histogram_is_refused() {
    let error = Config::from_toml("class.c.ttft = '1s'\nhistograms.keep = ['tftt']").unwrap_err();
    assert_eq!(
        error.to_string(),
        "line 2: \"tftt\" is not a histogram; did you mean `ttft`?"
    );
}

#[test]
fn opentelemetrys_names_are_on_the_page_with_their_unit_and_add_up_over_classes() {
    let config = Config::builder()
        .class("a", chat())
        .class("b", chat())
        .default_class("a");
    let rig = Rig::build(Monitor::builder(config.build().unwrap()).otel_gen_ai_v1_41("p", "chat"));
    for class in ["a", "b"] {
        let mut tracker = rig.monitor.start();
        tracker.handle().set_class(class);
        tracker.tokens(1);
        tracker.finish(Outcome::Completed);
    }
    assert_eq!(
        rig.page().get("gen_ai_server_time_to_first_token_count"),
        None
    );
    for name in ["time_to_first_token_seconds", "request_duration_seconds"] {
        assert_eq!(
            rig.page().get(&format!("gen_ai_server_{name}_count")),
            Some(2.0)
        );
    }
}

#[test]
fn gen_ai_names_the_operation_of_an_embedding() {
    let rig = Rig::build(Monitor::builder(chat()).otel_gen_ai_v1_41("p", "chat"));
    let mut tracker = rig.monitor.start();
    tracker.handle().set_generates_nothing(None);
    tracker.end(Outcome::Completed);
    let page = rig.monitor.collect().to_string();
    let counts: Vec<_> = (page.lines())
        .filter(|line| line.starts_with("gen_ai_server_request_duration_seconds_count"))
        .collect();
    let is_embedding = |line: &str| line.contains(r#"gen_ai_operation_name="embeddings""#);
    assert!(
        matches!(counts[..], [only] if is_embedding(only)),
        "{counts:?}"
    );
}
