//! The snapshot as figures, as JSON and as a table.

use goodput::snapshot::{Snapshot, TierSnapshot};
use goodput::{Objective, Outcome};

use crate::rig::{Rig, chat, ms};

#[test]
fn percentiles_are_within_half_a_percent() {
    let rig = Rig::new(chat());
    for ttft in (1..=1000).rev() {
        rig.complete(&[(1, ttft)]);
    }
    let ttft = rig.figures().latency[&Objective::Ttft];
    assert_eq!(ttft.count, 1000);
    for (found, exact) in [
        (ttft.p50, ms(500)),
        (ttft.p95, ms(950)),
        (ttft.p99, ms(990)),
    ] {
        assert!(found.abs_diff(exact) <= exact / 200, "{found:?}");
    }
}

#[test]
fn it_prints_and_serialises() {
    let rig = Rig::toml(
        "default_class = 'chat'
        class.chat = { preset = 'chat', min_samples = 2, tier.tail = { ttft = '5s', target = '99.9%' } }
        class.batch = { preset = 'batch' }",
    );
    rig.complete(&[(1, 100), (1, 120), (1, 140)]);
    rig.complete(&[(1, 2000), (1, 2060)]);
    rig.monitor.start().finish(Outcome::Invalid);
    let _open = rig.play(&[(1, 300)]);
    rig.wait(1500);

    let mut snapshot = rig.monitor.snapshot();
    insta::assert_snapshot!("table", snapshot);

    snapshot.classes.remove("batch");
    for class in snapshot.classes.values_mut() {
        class.main.windows.truncate(1);
        class
            .tiers
            .values_mut()
            .for_each(|tier| tier.windows.clear());
        class
            .latency
            .retain(|&objective, _| objective == Objective::Ttft);
        class.recent_latency.clear();
    }
    insta::assert_snapshot!("json", serde_json::to_string_pretty(&snapshot).unwrap());
}

fn serve(rig: &Rig, model: &str, ttfts: impl IntoIterator<Item = u64>) {
    for ttft in ttfts {
        let tracker = rig.play(&[(1, ttft)]);
        tracker.handle().set_model(model);
        tracker.finish(Outcome::Completed);
    }
}

#[test]
fn each_model_has_its_own_figures() {
    let rig = Rig::toml("class.c.ttft = '1s'\nlabel.tenant = {}");
    serve(&rig, "small", 101..=200);
    serve(&rig, "large", [900, 1500]);
    let models = rig.figures().models;
    assert!(models.keys().eq(["large", "small"]));
    assert_eq!(models["large"].main.attainment, Some(0.5));
    assert_eq!(models["large"].main.failed[&Objective::Ttft], 1);
    assert_eq!(models["small"].outcomes[&Outcome::Completed], 100);
    let ttft = models["small"].latency[&Objective::Ttft];
    assert!(
        ttft.count == 100 && ttft.p50.abs_diff(ms(150)) < ms(3),
        "{ttft:?}"
    );
}

#[test]
fn merged_snapshots_have_the_counts_and_ratios_of_one_monitor_that_saw_it_all() {
    let [one, other, both] = [(); 3].map(|()| Rig::new(chat()));
    one.instant(30, 0);
    other.instant(8, 2);
    both.instant(38, 2);
    serve(&other, "m", [500]);
    serve(&both, "m", [500]);
    one.wait(500);

    let mut merged = one.monitor.snapshot();
    merged.merge(&other.monitor.snapshot());
    let (merged, both) = (&merged.classes["default"], both.figures());
    assert_eq!(
        (&merged.outcomes, merged.goodput_rps),
        (&both.outcomes, both.goodput_rps)
    );
    assert_eq!(
        (merged.main.attainment, &merged.main.failed),
        (both.main.attainment, &both.main.failed)
    );
    let ratios =
        |tier: &TierSnapshot| [tier.window("5m").unwrap().burn_rate, tier.budget_remaining];
    for (merged, both) in ratios(&merged.main).into_iter().zip(ratios(&both.main)) {
        assert!((merged.unwrap() - both.unwrap()).abs() < 1e-9);
    }
    assert_eq!(merged.models["m"], both.models["m"]);
    assert_eq!(merged.latency[&Objective::Ttft].p99, ms(500));
}

#[test]
fn replicas_with_too_few_requests_each_have_an_attainment_together() {
    let replica = Rig::new(chat());
    replica.instant(0, 15);
    let (mut merged, other) = (replica.monitor.snapshot(), replica.monitor.snapshot());
    let recent = |it: &Snapshot| it.classes["default"].main.window("5m").unwrap().attainment;
    assert_eq!(recent(&merged), None);
    merged.merge(&other);
    assert_eq!(recent(&merged), Some(0.0));
}

#[test]
fn a_snapshot_of_a_later_release_loads() {
    let rig = Rig::new(chat());
    rig.instant(2, 1);
    let snapshot = rig.monitor.snapshot();
    let mut later = serde_json::to_value(&snapshot).unwrap();
    let class = &mut later["classes"]["default"];
    class["new_figure"] = 1.into();
    class["outcomes"]["new_outcome"] = 1.into();
    class["latency"]["new_time"] = class["latency"]["ttft"].clone();
    class["main"]["failed"]["new_time"] = 1.into();
    class["main"]["limits_ms"]["new_time"] = 1.into();
    assert_eq!(serde_json::from_value::<Snapshot>(later).unwrap(), snapshot);
}

#[test]
fn a_histogram_gives_its_quantiles() {
    let mut histogram = goodput::collect::Histogram::default();
    histogram.buckets = vec![(1.0, 0), (2.0, 4), (4.0, 8)];
    assert_eq!(histogram.quantile(0.5), None);
    histogram.count = 10;
    let quantiles = [0.0, 0.2, 0.6, 0.99, 1.5, f64::NAN].map(|share| histogram.quantile(share));
    assert_eq!(
        quantiles,
        [Some(1.0), Some(1.5), Some(3.0), Some(4.0), None, None]
    );
}
