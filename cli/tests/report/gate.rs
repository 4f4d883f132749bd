//! The gate's exit status.

use serde_json::Value;

use crate::support::{Folder, SLO, assert_has, traffic};

/// 1,000 requests, with `value` under `key` in every `nth`.
fn with_every(nth: u64, key: &str, value: impl Into<Value> + Copy) -> String {
    traffic(1000, |index, record| {
        if index % nth == 0 {
            record[key] = value.into();
        }
    })
}

fn healthy(count: u64) -> String {
    traffic(count, |_, _| {})
}

#[test]
fn against_the_target() {
    let status = |log: String, options: &str| {
        Folder::with("log", log)
            .run(&format!("gate log {options}"))
            .status
    };
    assert_eq!(status(healthy(20), SLO), 0);
    assert_eq!(status(with_every(100, "ttft_ms", 2000), SLO), 0);
    assert_eq!(status(with_every(99, "ttft_ms", 2000), SLO), 1);
    assert_eq!(status(healthy(19), SLO), 3);
    assert_eq!(status(String::new(), SLO), 3);
    assert_eq!(status(with_every(1, "outcome", "invalid"), SLO), 3);
    assert_eq!(status(healthy(100), "--slo ttft=1s,max_gap=1s"), 3);
    assert_eq!(status(healthy(100), "--slo ttft=1ms,max_gap=1s"), 1);
    assert_eq!(status(healthy(100), ""), 2);
    assert_eq!(
        status(healthy(100), &format!("{SLO} --baseline missing")),
        2
    );
    assert_eq!(status(healthy(50) + "{\"ttft", SLO), 0);
    assert_eq!(status(with_every(10, "ttft_ms", "late"), SLO), 2);
}

#[test]
fn every_tier_has_its_own_target() {
    let config = |limit| {
        format!("[class.chat]\nttft = '10s'\n[class.chat.tier.fast]\n{limit}\ntarget = '90%'\n")
    };
    let status = |limit| {
        Folder::with("log", healthy(100))
            .and("slo.toml", config(limit))
            .run("gate log --config slo.toml")
            .status
    };
    assert_eq!(
        ["ttft = '1s'", "ttft = '250ms'", "max_gap = '1s'"].map(status),
        [0, 1, 3]
    );
}

#[test]
fn against_a_baseline() {
    let gate = |log: String, options: &str| {
        let folder = Folder::with("log", log).and("old", healthy(1000));
        folder.json(&format!(
            "gate log --baseline old {SLO},target=50% {options}"
        ))
    };
    assert_eq!(gate(healthy(700), "")["result"], "pass");
    assert_eq!(gate(with_every(1, "tpot_ms", 10), "")["result"], "pass");
    assert_eq!(
        gate(with_every(1, "tpot_ms", 25), "--tolerance 25%")["result"],
        "pass"
    );
    assert_eq!(
        gate(with_every(10, "fallback", true), "--rate-tolerance 10%")["result"],
        "pass"
    );
    for (log, reason) in [
        (with_every(1, "tpot_ms", 25), "tpot p50 went from"),
        (with_every(30, "ttft_ms", 900), "ttft p99 went from"),
        (
            with_every(10, "outcome", "failed"),
            "attainment went from 100% to 90.0%",
        ),
        (
            with_every(10, "fallback", true),
            "fallback rate went from 0% to 10.0%",
        ),
    ] {
        let gate = gate(log, "");
        assert_eq!(gate["result"], "fail");
        assert_has(&gate["reasons"], reason);
    }
}

#[test]
fn one_slow_spell_is_not_taken_for_thirty_independent_slow_requests() {
    let spell = traffic(1000, |index, record| {
        if (410..440).contains(&index) {
            record["ttft_ms"] = 900.into();
        }
    });
    let folder = Folder::with("log", spell)
        .and("old", healthy(1000))
        .and("few", healthy(5));
    assert_eq!(
        folder.run(&format!("gate log --baseline old {SLO}")).status,
        0
    );
    assert_eq!(
        folder.run(&format!("gate log --baseline few {SLO}")).status,
        3
    );
}

#[test]
fn a_closed_pipe_does_not_turn_a_failure_into_a_pass() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::with("log", with_every(2, "outcome", "failed"));
    let status = folder
        .command(&format!("gate log {SLO}"))
        .stdout(writer)
        .status()
        .unwrap();
    assert_eq!(status.code(), Some(1));
}
