//! Runs side by side.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, assert_near, traffic};

fn runs() -> Folder {
    let slower = traffic(1000, |index, record| {
        record["tpot_ms"] = (record["tpot_ms"].as_f64().unwrap() * 1.5).into();
        if index % 10 == 0 {
            record["outcome"] = "failed".into();
        }
    });
    Folder::with("a", traffic(1000, |_, _| {})).and("b", slower)
}

#[test]
fn differences_have_intervals_around_the_true_change() {
    let comparison = runs().json(&format!("compare a b {SLO}"));
    let differences = comparison["classes"]["default"][1]["differences"]
        .as_array()
        .unwrap();
    for (metric, change) in [
        ("attainment", -0.1),
        ("tpot_ms.p50", 0.5),
        ("ttft_ms.p99", 0.0),
    ] {
        let difference = differences
            .iter()
            .find(|difference| difference["metric"] == metric)
            .unwrap();
        assert_near(&difference["change"], change, 1e-6);
        let [low, high] = [0, 1].map(|end| difference["interval"][end].as_f64().unwrap());
        assert!(
            low <= change + 1e-6 && change - 1e-6 <= high && high - low < 0.05,
            "{difference}"
        );
    }
    assert_eq!(comparison["warnings"], json!([]));
}

#[test]
fn the_scorecard_follows_its_weights() {
    let folder = runs();
    let scores = |options: &str| {
        let comparison = folder.json(&format!("compare a b {SLO} {options}"));
        [0, 1].map(|run| comparison["classes"]["default"][run]["score"].clone())
    };
    let [a, b] = scores("");
    assert_near(&a["total"], 100.0, 0.01);
    // It answered nine in ten.
    assert_near(
        &b["parts"]["latency"],
        0.9 * (100.0 + 100.0 / 1.5) / 2.0,
        0.01,
    );
    assert_eq!(
        [&b["parts"]["cost"], &b["parts"]["long_context"]],
        [&Value::Null; 2]
    );

    let [a, b] = scores("--weights cost=1 --price-per-hour 8,2");
    assert_near(&a["total"], 28.0, 0.5);
    assert_near(&b["total"], 100.0, 1e-9);
    assert_has(
        folder.error("compare a b --weights speed=1"),
        "latency, stability",
    );
    assert_has(
        folder.error("compare a b --price-per-hour 1,2,3"),
        "each of the 2 runs",
    );
}

#[test]
fn different_workloads_are_named() {
    let longer = traffic(1000, |_, record| record["input_tokens"] = 8000.into());
    let faster = traffic(1000, |index, record| {
        record["started_at"] = (1_767_605_400_000 + index * 50).into()
    });
    let folder = runs()
        .and("longer", longer)
        .and("faster", faster)
        .and("a.meta.json", r#"{"load":"open loop"}"#)
        .and("b.meta.json", r#"{"load":"closed loop"}"#);
    let runs = folder.json(&format!("compare a longer faster b {SLO}"))["runs"].take();
    assert_has(&runs[1]["reasons"], "8,000 against 1,000 prompt tokens");
    assert_has(&runs[2]["reasons"], "20.0 against 10.0 arrivals a second");
    assert_has(&runs[3]["reasons"], "its closed loop against");
}
