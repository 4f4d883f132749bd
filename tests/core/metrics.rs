//! The metrics, through the real exporter of a service that has its own.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use goodput::log::RecordLog;
use goodput::{Config, Finish, Monitor, Outcome, Slo, Usage};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Distribution, LogNormal};

use crate::page::{Page, hostile_model};
use crate::rig::{Rig, chat, ms, secs};

pub fn exporter(monitor: &Monitor) -> PrometheusBuilder {
    let buckets = |builder: PrometheusBuilder, (name, edges): (&str, &[f64])| {
        builder.set_buckets_for_metric(Matcher::Full(name.into()), edges)
    };
    monitor
        .buckets()
        .try_fold(PrometheusBuilder::new(), buckets)
        .unwrap()
}

/// The page after `traffic`, from a recorder that came after the monitor.
pub fn page(rig: &Rig, traffic: impl FnOnce()) -> Page {
    let recorder = exporter(&rig.monitor).build_recorder();
    metrics_0_25::with_local_recorder(&recorder, || {
        traffic();
        rig.monitor.upkeep();
    });
    Page::parse(&recorder.handle().render())
}

pub fn with_model(rig: &Rig, model: &str) {
    let tracker = rig.play(&[(1, 0)]);
    tracker.handle().set_model(model);
    tracker.finish(Outcome::Completed);
}

#[test]
fn every_metric_has_its_name_kind_labels_and_value() {
    let config = "class.chat = { preset = 'chat', min_samples = 1, tier.tail.ttft = '5s', stages.queue = '200ms' }";
    let log = RecordLog::new(io::Cursor::new([0; 0])).unwrap();
    let rig = Rig::build(Monitor::builder(Config::from_toml(config).unwrap()).log(log));
    let page = page(&rig, || {
        let mut late = rig.play(&[(1, 1500), (1, 1520), (2, 1560)]);
        late.handle()
            .set_usage(Usage::new().input(80).cached(30))
            .add_stage("queue", ms(1400));
        late.handle()
            .add_retry()
            .add_retry()
            .set_fallback()
            .add_hedge()
            .set_hedge_won();
        late.finish_reason(Finish::Length);
        late.end(Outcome::Completed);
        rig.complete(&[(5, 440)]);
        rig.monitor.flush().unwrap();
    });

    let mut listing = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, labels) in page.samples.keys() {
        let name = name.strip_suffix("_bucket").unwrap_or(name);
        if let Some(kind) = page.kinds.get(name) {
            assert!(page.described.contains(name), "{name}");
            listing
                .entry(format!("{name} {kind}"))
                .or_default()
                .extend(labels.keys().cloned());
        }
    }
    let listing = listing
        .iter()
        .map(|(metric, labels)| format!("{metric} {labels:?}\n"));
    insta::assert_snapshot!("names", listing.collect::<String>());

    for (selector, value) in [
        (
            r#"requests_total{class="chat",model="unknown",outcome="completed"}"#,
            2.0,
        ),
        (r#"slo_requests_total{tier="main",verdict="good"}"#, 1.0),
        (r#"slo_requests_total{tier="main",verdict="miss"}"#, 1.0),
        (r#"slo_requests_total{tier="tail",verdict="good"}"#, 2.0),
        (r#"slo_violations_total{tier="main",objective="ttft"}"#, 1.0),
        ("slo_violations_total", 1.0),
        ("input_tokens_total", 80.0),
        ("cached_tokens_total", 30.0),
        ("output_tokens_total", 9.0),
        ("good_tokens_total", 5.0),
        (r#"finishes_total{finish="length"}"#, 1.0),
        (r#"finishes_total{finish="unknown"}"#, 1.0),
        ("retries_total", 2.0),
        ("fallbacks_total", 1.0),
        ("hedges_total", 1.0),
        ("hedge_wins_total", 1.0),
        ("log_dropped_total", 2.0),
        (r#"stage_overruns_total{stage="queue"}"#, 1.0),
        ("ttft_seconds_sum", 1.94),
        ("ttlt_seconds_sum", 2.0),
        ("e2e_seconds_sum", 2.0),
        ("tpot_seconds_sum", 0.02),
        ("max_gap_seconds_sum", 0.04),
        ("gap_seconds_count", 2.0),
        ("gap_seconds_sum", 0.06),
        (r#"stage_seconds_sum{stage="queue"}"#, 1.4),
        ("request_input_tokens_sum", 80.0),
        ("request_output_tokens_sum", 9.0),
        (r#"slo_target_ratio{tier="tail"}"#, 0.99),
        (r#"slo_limit_seconds{tier="main",objective="tpot"}"#, 0.04),
        (r#"slo_attainment_ratio{tier="main",window="5m"}"#, 0.5),
        (r#"slo_burn_rate{tier="main",window="28d"}"#, 50.0),
        (r#"slo_burn_rate{tier="tail",window="28d"}"#, 0.0),
        (
            r#"slo_budget_remaining_ratio{tier="main"}"#,
            1.0 - 50.0 * 2.0 / (28.0 * 86_400.0),
        ),
        (r#"goodput_requests_per_second{window="1m"}"#, 0.5),
        (r#"goodput_tokens_per_second{window="1m"}"#, 2.5),
    ] {
        let found = page.get(&format!("llm_{selector}")).expect(selector);
        assert!((found - value).abs() < 1e-9, "{selector} is {found}");
    }
}

#[test]
fn counters_exist_at_zero_and_unknown_gauges_are_nan() {
    let rig =
        Rig::toml("prefix = 'acme'\nmodels = ['listed']\nmax_models = 1\nclass.chat.ttft = '1s'");
    let mut open = None;
    let page = page(&rig, || {
        open = Some(rig.monitor.start()).inspect(|t| _ = t.handle().set_model("new"))
    });
    let misses = r#"acme_slo_requests_total{verdict="miss"}"#;
    assert_eq!(page.get(misses), Some(0.0));
    assert_eq!(
        Vec::from_iter(page.values_of(misses, "model")),
        ["listed", "new", "unknown"]
    );
    assert_eq!(page.get("acme_requests_in_flight"), Some(1.0));
    assert!(page.get("acme_slo_burn_rate").unwrap().is_nan());
}

#[test]
fn a_hung_request_shows_under_its_model_and_stays_there() {
    let rig = Rig::new(chat());
    let page = page(&rig, || {
        let tracker = rig.monitor.start();
        tracker.handle().set_model("asked");
        rig.wait(2500);
        rig.monitor.upkeep();
        tracker.handle().set_model("answered");
        assert_eq!(
            tracker.finish(Outcome::Failed).record().model.as_deref(),
            Some("answered")
        );
    });
    assert_eq!(
        page.get(r#"llm_slo_requests_total{model="asked"}"#),
        Some(1.0)
    );
    assert_eq!(page.get(r#"llm_requests_total{model="asked"}"#), Some(1.0));
    assert_eq!(page.get("llm_slo_requests_total"), Some(1.0));
}

#[test]
fn a_service_on_metrics_0_24_gets_them_too() {
    let rig = Rig::new(chat());
    let recorder = exporter_0_18::PrometheusBuilder::new()
        .set_buckets(&[1.0])
        .unwrap()
        .build_recorder();
    metrics_0_24::with_local_recorder(&recorder, || {
        rig.complete(&[(1, 10), (1, 20)]);
        rig.monitor.upkeep();
    });
    let page = Page::parse(&recorder.handle().render());
    for selector in ["llm_requests_total", "llm_gap_seconds_count"] {
        assert_eq!(page.get(selector), Some(1.0), "{selector}");
    }
    assert_eq!(page.get("llm_slo_target_ratio"), Some(0.99));
}

#[test]
fn thousands_of_hostile_model_names_give_a_valid_bounded_page() {
    let rig = Rig::new(chat());
    let page = page(&rig, || {
        (0..10_000).for_each(|number| with_model(&rig, &hostile_model(number)))
    });
    let kept = (0..32)
        .map(hostile_model)
        .chain(["other".into(), "unknown".into()]);
    assert_eq!(
        page.values_of("llm_requests_total", "model"),
        kept.collect()
    );
    assert_eq!(page.get("llm_requests_total"), Some(10_000.0));
    assert_eq!(
        page.get(r#"llm_requests_total{model="other"}"#),
        Some(9968.0)
    );
}

#[test]
fn junk_cannot_crowd_out_listed_models_or_budgeted_stages() {
    let rig = Rig::toml("models = ['real']\nclass.chat = { ttft = '1s', stages.queue = '1s' }");
    let page = page(&rig, || {
        ["junk", "real", ""]
            .into_iter()
            .for_each(|model| with_model(&rig, model));
        for stage in (0..100).map(hostile_model).chain(["queue".into()]) {
            rig.monitor.start().handle().add_stage(&stage, ms(1));
        }
    });
    assert_eq!(
        Vec::from_iter(page.values_of("llm_ttft_seconds_count", "model")),
        ["other", "real", "unknown"]
    );
    assert_eq!(page.values_of("llm_stage_seconds_count", "stage").len(), 34);
    assert_eq!(
        page.get(r#"llm_stage_seconds_count{stage="queue"}"#),
        Some(1.0)
    );
}

#[test]
fn a_body_that_is_not_streamed_stays_out_of_the_pace_histograms() {
    let rig = Rig::new(chat());
    let page = page(&rig, || {
        let tracker = rig.play(&[(9, 400)]);
        tracker.handle().set_streamed(false);
        tracker.finish(Outcome::Completed);
    });
    let counts = ["ttft", "tpot", "gap", "max_gap", "e2e"]
        .map(|time| page.get(&format!("llm_{time}_seconds_count")));
    assert_eq!(counts, [None, None, None, None, Some(1.0)]);
}

#[test]
fn every_gap_is_exported_even_past_those_kept() {
    let rig = Rig::new(chat());
    let page = page(&rig, || {
        drop(rig.with_gaps(std::iter::repeat_n(ms(1), 100_050)))
    });
    assert_eq!(page.get("llm_gap_seconds_count"), Some(100_050.0));
}

#[test]
fn the_ladder_is_fixed_and_each_limit_is_an_exact_further_edge() {
    let edges = |slo: Slo| -> BTreeMap<String, Vec<f64>> {
        let rig = Rig::new(slo);
        rig.monitor
            .buckets()
            .map(|(name, edges)| (name.to_owned(), edges.to_vec()))
            .collect()
    };
    let plain = edges(Slo::builder().completion_only().build().unwrap());
    assert!(plain.values().all(|edges| edges.len() < 64));
    let ladders = (
        &plain["llm_e2e_seconds"],
        &plain["llm_request_input_tokens"],
    );
    insta::assert_snapshot!("ladders", format!("{:?}\n{:?}", ladders.0, ladders.1));

    let limited = edges(
        Slo::builder()
            .ttft(secs(1))
            .max_gap(secs(5))
            .p99_gap(ms(150))
            .build()
            .unwrap(),
    );
    let further = |name: &str| {
        Vec::from_iter(
            limited[name]
                .iter()
                .copied()
                .filter(|e| !plain[name].contains(e)),
        )
    };
    assert_eq!(further("llm_ttft_seconds"), [1.0]);
    assert_eq!(further("llm_gap_seconds"), [0.15, 5.0]);
    assert_eq!(further("llm_tpot_seconds"), [0.0; 0]);
}

#[test]
fn requests_far_over_their_limit_land_in_a_finite_bucket() {
    let rig = Rig::new(Slo::builder().e2e(secs(60)).build().unwrap());
    let page = page(&rig, || {
        (0..100).for_each(|_| drop(rig.complete(&[(1, 120_000)])))
    });
    let first_full = page
        .buckets("llm_e2e_seconds_bucket")
        .into_iter()
        .find(|bucket| bucket.1 > 0.0);
    assert_eq!(first_full, Some((124.0, 100.0)));
}

/// Run it with `--nocapture` for the figures in the docs.
#[test]
fn the_p99_from_the_buckets_is_within_five_percent_from_three_milliseconds_to_ten_minutes() {
    let rig = Rig::new(Slo::builder().completion_only().build().unwrap());
    let (_, edges) = rig.monitor.buckets().next().unwrap();
    for sigma in [0.3, 0.5, 1.0] {
        let spread = LogNormal::new(0.0, sigma).unwrap();
        let mut times: Vec<f64> = spread
            .sample_iter(ChaCha8Rng::seed_from_u64(1))
            .take(200_000)
            .collect();
        times.sort_by(f64::total_cmp);
        let rank = times.len() * 99 / 100;

        let errors = (0..2000).map(|step| {
            let p99 = 0.003 * 200_000_f64.powf((f64::from(step) + 0.5) / 2000.0);
            let below =
                |edge: f64| times.partition_point(|time| time * p99 / times[rank - 1] <= edge);
            // As `histogram_quantile` does it.
            let bucket = edges.partition_point(|&edge| below(edge) < rank);
            let (low, high) = (edges[bucket - 1], edges[bucket]);
            let share = (rank - below(low)) as f64 / (below(high) - below(low)) as f64;
            ((low + (high - low) * share) / p99 - 1.0).abs()
        });
        let worst = errors.fold(0.0, f64::max);
        println!("sigma {sigma}: at worst {:.1}%", worst * 100.0);
        assert!(worst < 0.05);
    }
}

#[test]
fn the_opentelemetry_names_are_opt_in_and_follow_their_convention() {
    let rig = Rig::build(Monitor::builder(chat()).otel_gen_ai_v1_41("candle", "chat"));
    let page = page(&rig, || {
        let tracker = rig.play(&[(1, 100), (1, 120)]);
        tracker.handle().set_model("m");
        tracker.finish(Outcome::Completed);
        rig.play(&[(1, 50), (1, 60)]).finish(Outcome::CutOff);
    });
    let sums = page
        .samples
        .iter()
        .filter(|((name, _), _)| name.starts_with("gen_ai") && name.ends_with("_sum"));
    let sums = sums.map(|((name, labels), sum)| format!("{name} {labels:?} {sum}\n"));
    insta::assert_snapshot!("gen_ai", sums.collect::<String>());
    assert_eq!(
        page.buckets("gen_ai_server_time_per_output_token_bucket")[1],
        (0.025, 1.0)
    );
}

#[test]
fn junk_model_names_that_were_never_served_leave_a_real_one_its_label() {
    for outcome in [
        Outcome::Rejected,
        Outcome::Failed,
        Outcome::Cancelled,
        Outcome::Unreadable,
    ] {
        let rig = Rig::new(chat());
        for junk in 0..40 {
            let tracker = rig.monitor.start();
            tracker.handle().set_model(&format!("junk-{junk}"));
            tracker.finish(outcome);
        }
        with_model(&rig, "real");
        let served = rig
            .page()
            .get(r#"llm_requests_total{model="real",outcome="completed"}"#);
        assert_eq!(served, Some(1.0), "{outcome}");
    }
}
