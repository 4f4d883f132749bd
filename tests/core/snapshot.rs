//! The snapshot as figures, as JSON and as a table.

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
