//! The recent percentiles, which stand in for histograms on an exporter that lacks our buckets.

use std::time::Duration;

use goodput::{Outcome, Usage};
use metrics_exporter_prometheus::PrometheusBuilder;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Distribution, LogNormal};

use crate::page::Page;
use crate::rig::{Rig, chat, ms};

fn stock_page(rig: &Rig, traffic: impl FnOnce()) -> Page {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics_0_25::with_local_recorder(&recorder, || {
        traffic();
        rig.monitor.upkeep();
    });
    Page::parse(&recorder.handle().render())
}

fn recent(page: &Page, histogram: &str, percentile: &str) -> Option<f64> {
    let (_, unit) = histogram.rsplit_once('_').unwrap();
    let labels = format!(r#"histogram="{histogram}",percentile="{percentile}""#);
    page.get(&format!("llm_recent_percentile_{unit}{{{labels}}}"))
}

#[track_caller]
fn assert_near(found: Option<f64>, exact: f64, tolerance: f64) {
    let error = found.unwrap() / exact - 1.0;
    assert!(error.abs() <= tolerance, "{found:?} is not {exact}");
}

#[test]
fn every_kind_of_histogram_has_its_percentiles() {
    let rig = Rig::new(chat());
    let page = stock_page(&rig, || {
        for n in 1..=100 {
            let tracker = rig.play(&[(1, 13 * n), (n, 14 * n)]);
            let handle = tracker.handle().set_usage(Usage::new().input(1000 * n));
            handle.add_stage("queue", ms(2 * n));
            tracker.finish(Outcome::Completed);
        }
    });
    for (percentile, n) in [("p50", 50.0), ("p95", 95.0), ("p99", 99.0)] {
        for (histogram, exact) in [
            ("ttft_seconds", 0.013 * n),
            ("e2e_seconds", 0.014 * n),
            ("gap_seconds", 0.001 * n),
            ("stage_seconds", 0.002 * n),
            ("request_input_tokens", 1000.0 * n),
            ("request_output_tokens", 1.0 + n),
        ] {
            assert_near(recent(&page, histogram, percentile), exact, 0.005);
        }
    }
}

#[test]
fn they_forget_old_traffic_and_are_unknown_without_any() {
    let after = |more: &dyn Fn(&Rig)| {
        let rig = Rig::new(chat());
        let page = stock_page(&rig, || {
            rig.complete(&[(1, 900)]);
            rig.monitor.upkeep();
            more(&rig);
        });
        recent(&page, "ttft_seconds", "p99").unwrap()
    };
    assert_eq!(after(&|rig| rig.wait(240_000)), 0.9);
    assert!(after(&|rig| rig.wait(300_000)).is_nan());
    assert_eq!(after(&|rig| drop(rig.complete(&[(1, 2000)]))), 2.0);
    let much_later = |rig: &Rig| {
        rig.wait(300_000);
        rig.complete(&[(1, 100)]);
    };
    assert_eq!(after(&much_later), 0.1);
}

#[test]
fn sampled_gaps_keep_their_percentiles_though_the_pace_changes() {
    let (rig, mut random) = (Rig::new(chat()), ChaCha8Rng::seed_from_u64(28));
    let mut gaps = Vec::new();
    // All in one minute, in which the later gaps are longer and are sampled more thinly.
    for (median, requests, length) in [(60.0, 500, 100), (120.0, 1, 110_000), (240.0, 8000, 8)] {
        let spread = LogNormal::new(f64::ln(median), 0.5).unwrap();
        for _ in 0..requests {
            let start = gaps.len();
            gaps.extend((0..length).map(|_| spread.sample(&mut random) as u64));
            rig.with_gaps(gaps[start..].iter().copied().map(Duration::from_micros));
        }
    }
    gaps.sort_unstable();
    let page = stock_page(&rig, || {});
    for percentile in [50, 95, 99] {
        let exact = gaps[gaps.len() * percentile / 100] as f64 / 1e6;
        let found = recent(&page, "gap_seconds", &format!("p{percentile}"));
        assert_near(found, exact, 0.03);
    }
}

#[test]
fn the_smaller_page_has_them_only_for_its_histograms() {
    let rig = Rig::toml(
        "histograms = { keep = ['ttft', 'tpot', 'max_gap', 'e2e'], ladder = 'coarse' }
        class.chat.preset = 'chat'",
    );
    let page = stock_page(&rig, || drop(rig.complete(&[(1, 1000), (1, 1040)])));
    assert!(page.samples.len() <= 150, "{}", page.samples.len());
    assert_eq!(recent(&page, "ttft_seconds", "p50"), Some(1.0));
    for histogram in ["ttlt_seconds", "gap_seconds", "request_output_tokens"] {
        assert_eq!(recent(&page, histogram, "p50"), None);
    }
}
