//! On the simulator's runs, where requests share queues as they do on a real server.

use crate::support::{Folder, SLO, assert_has};

#[test]
fn the_gate_passes_another_seed_and_fails_a_slower_decode() {
    let folder = Folder::new();
    let sim = |name: &str, options: &str| {
        let output = folder.run(&format!(
            "sim {SLO} --rate 6 --duration 300s --cap 96 --out {name} {options}"
        ));
        assert_eq!(output.status, 0, "{}", output.stderr);
    };
    sim("baseline", "--seed 1");
    sim("same", "--seed 2");
    sim(
        "slow",
        "--seed 3 --decode-base 7.2ms --decode-per-sequence 0.3ms",
    );
    let gate = |name: &str| {
        folder
            .run(&format!("gate {name} --baseline baseline {SLO}"))
            .status
    };
    assert_eq!([gate("same"), gate("slow")], [0, 1]);
}

#[test]
fn swings_of_load_that_both_runs_share_do_not_hide_a_slower_decode() {
    let folder = Folder::new();
    for (name, options) in [
        ("baseline", "--burst 2x --seed 1"),
        ("same", "--burst 2x --seed 2"),
        (
            "slow",
            "--burst 2x --seed 1 --decode-base 6.6ms --decode-per-sequence 0.275ms",
        ),
        (
            "drifted",
            "--burst 2x --seed 1 --decode-base 6.06ms --decode-per-sequence 0.2525ms",
        ),
        ("steady", "--seed 1 --decode-base 7.2ms"),
    ] {
        folder.run(&format!(
            "sim {SLO} --rate 5 --duration 5m --out {name} {options}"
        ));
    }
    let gate = |name: &str| folder.run(&format!("gate {name} --baseline baseline {SLO}"));
    assert_eq!(
        ["same", "slow", "steady"].map(|it| gate(it).status),
        [0, 1, 3]
    );
    assert_has(gate("steady").stdout, "with burst none against");
    let drifted = folder.json(&format!("compare baseline drifted {SLO}"));
    assert_eq!(drifted["runs"][1]["verdict"], "same");
}

#[test]
fn a_load_that_rises_is_no_growing_queue_until_the_server_falls_behind() {
    for (load, queue) in [
        ("12 --cap 4096 --duration 10m", "steady"),
        ("10", "steady"),
        ("24 --cap 4096 --duration 10m", "growing"),
        ("16 --duration 10m", "growing"),
    ] {
        let report = Folder::new().json(&format!("sim --rate 2 --ramp-to {load}"));
        assert_eq!(report["queue"], queue, "{load}");
    }
}

#[test]
fn queueing_is_named_with_or_without_stages() {
    let folder = Folder::new();
    let live = folder.json(&format!(
        "sim {SLO} --rate 12 --duration 60s --cap 32 --chunk 2048 --seed 1 --out log"
    ));
    let unstaged = folder.read("log").replace("stages_ms", "ignored");
    let folder = folder.and("unstaged", unstaged);
    for (name, is_estimated) in [("log", false), ("unstaged", true)] {
        let class = &folder.json(&format!("report {name} {SLO}"))["classes"]["default"];
        assert_eq!(class["good"], live["classes"]["default"]["good"]);
        assert_eq!(class["diagnosis"]["main_driver"], "queueing");
        assert_eq!(class["diagnosis"]["queueing_estimated"], is_estimated);
    }
}

#[test]
fn a_server_that_falls_behind_is_no_incident_and_does_not_pass() {
    let (folder, slo) = (Folder::new(), "--slo ttft=8s,tpot=40ms");
    for cap in [32, 64, 96] {
        folder.run(&format!("sim {slo} --rate 12 --cap {cap} --out cap{cap}"));
        let report = folder.json(&format!("report cap{cap} {slo}"));
        assert_eq!(report["incidents"], serde_json::json!([]));
        assert!(cap != 32 || report["queue"] == "growing");
    }
    let gate = folder.json(&format!("gate cap64 --baseline cap96 {slo}"));
    assert_ne!(gate["result"], "pass");
}

#[test]
fn limits_from_one_seed_meet_their_target_on_19_of_20_other_seeds() {
    // With the later loads, some seeds reach the cap and others do not. The last is a lucky run at
    // 95% of saturation.
    for (load, seed) in [
        ("6", 0),
        ("6 --burst 3x", 2),
        ("7 --cap 32", 1),
        ("9 --cap 32", 115),
    ] {
        let mut first = Folder::new().json(&format!("sim --rate {load} --seed {seed}"));
        let toml = first["classes"]["default"]["suggestion"]["toml"].take();
        let folder = Folder::with("slo.toml", toml.as_str().unwrap());
        let meets_target = |seed: &u32| {
            let report = folder.json(&format!(
                "sim --rate {load} --seed {seed} --config slo.toml"
            ));
            report["classes"]["default"]["attainment"].as_f64() >= Some(0.99)
        };
        assert!((3..23).filter(meets_target).count() >= 19, "{toml}");
    }
}

#[test]
fn nothing_is_suggested_from_a_run_that_met_one_rare_huge_prompt() {
    let load = "--rate 2 --long-share 0.5% --long-tokens 60000 --chunk 0";
    let report = Folder::new().json(&format!("sim {load} --duration 300s --seed 1"));
    let reason = report["classes"]["default"]["no_suggestion_because"].to_string();
    assert!(reason.contains("only a longer run"), "{reason}");
}

#[test]
fn a_baseline_that_queued_by_chance_does_not_hide_a_slower_start() {
    let folder = Folder::new();
    let sim = |name: &str, options: &str| {
        folder.json(&format!(
            "sim --rate 13.5 --duration 300s --out {name} {options}"
        ));
    };
    sim("queued", "--seed 10075");
    sim("lucky", "--seed 10076");
    let doubled = folder
        .read("lucky")
        .lines()
        .map(|line| {
            let mut record: serde_json::Value = serde_json::from_str(line).unwrap();
            // A queue's share of a wait would not double.
            let wait = record["ttft_ms"].as_f64().unwrap();
            record["ttft_ms"] = (wait + wait.min(50.0)).into();
            format!("{record}\n")
        })
        .collect::<String>();
    std::fs::write(folder.path("doubled"), doubled).unwrap();
    let result =
        |run| folder.json(&format!("gate {run} --baseline queued --slo ttft=1s"))["result"].take();
    assert_eq!(
        [result("lucky"), result("doubled")],
        ["pass", "inconclusive"]
    );
}

#[test]
fn a_change_that_is_neither_shown_nor_ruled_out_is_inconclusive() {
    for (options, reason) in [
        ("--rate 10 --cap 56", "ttft p99"),
        ("--rate 10.9", "more load than its baseline"),
    ] {
        let folder = Folder::new();
        folder.json("sim --duration 300s --seed 1 --out baseline --rate 10");
        folder.json(&format!("sim --duration 300s --seed 1 --out run {options}"));
        let gate = folder.json("gate run --baseline baseline --slo ttft=1s,tpot=40ms");
        assert_eq!(gate["result"], "inconclusive", "{options}");
        assert_has(&gate["reasons"], reason);
    }
}
