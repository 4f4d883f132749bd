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
    assert_eq!(status(healthy(100), SLO), 0);
    assert_eq!(status(with_every(100, "ttft_ms", 2000), SLO), 0);
    assert_eq!(status(with_every(99, "ttft_ms", 2000), SLO), 1);
    assert_eq!(status(healthy(99), SLO), 3);
    assert_eq!(status(String::new(), SLO), 3);
    assert_eq!(status(with_every(1, "outcome", "invalid"), SLO), 3);
    assert_eq!(status(healthy(100), "--slo ttft=1s,max_gap=1s"), 3);
    assert_eq!(status(healthy(100), "--slo ttft=1ms,max_gap=1s"), 1);
    assert_eq!(status(healthy(100), ""), 2);
    assert_eq!(
        status(healthy(100), &format!("{SLO} --baseline missing")),
        2
    );
    assert_eq!(status(healthy(100) + "{\"ttft", SLO), 0);
    assert_eq!(status(with_every(10, "ttft_ms", "late"), SLO), 3);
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
            record["ttft_ms"] = 700.into();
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

#[test]
fn each_doubt_and_failure_gives_its_own_reason() {
    let reasons = |log: String, baseline: Option<String>| {
        let option = baseline.as_ref().map_or("", |_| "--baseline old");
        let folder = Folder::with("log", log).and("old", baseline.unwrap_or_default());
        folder.json(&format!("gate log {SLO} {option}"))["reasons"].take()
    };
    let late = |count| traffic(count, |_, record| record["ttft_ms"] = 2000.into());
    let half_late = |others: Value| {
        traffic(200, |index, record| {
            record["ttft_ms"] = if index % 2 == 0 {
                2000.into()
            } else {
                others.clone()
            };
        })
    };
    let one_token = traffic(100, |_, record| {
        record["output_tokens"] = 1.into();
        record["tpot_ms"] = Value::Null;
    });
    let too_few = "it has 19 judged requests, and 100 are needed to show 99%";
    let thin_baseline = format!("the baseline is no evidence, because {too_few}");
    for (log, baseline, reason) in [
        (healthy(19), None, too_few),
        (healthy(19), Some(healthy(100)), too_few),
        (healthy(100), Some(healthy(19)), &thin_baseline),
        (late(100), None, "attainment is 0%, under the target of 99%"),
        (
            half_late(200.into()),
            None,
            "attainment is 50.0%, under the target of 99%",
        ),
        (
            half_late(Value::Null),
            None,
            "attainment is at most 50.0%, under the target of 99%",
        ),
    ] {
        let expected = format!("Class default: {reason}.");
        assert_eq!(reasons(log, baseline), Value::from(vec![expected]));
    }
    let lacking = "the baseline has a tpot, and this run has none";
    assert_has(reasons(one_token, Some(healthy(100))), lacking);
}

#[test]
fn a_cost_is_never_for_no_replicas() {
    let cost = |replicas: u32| {
        let facts = format!(r#"{{"replicas": {replicas}}}"#);
        let folder = Folder::with("log", healthy(1000)).and("log.meta.json", facts);
        folder.json("report log --price-per-hour 36")["classes"]["default"]["cost_per_1000_good"]
            .take()
    };
    assert_eq!(cost(0), cost(1));
    assert_ne!(cost(2), cost(1));
}

#[test]
fn too_many_invalid_requests_are_counted_in_the_reason() {
    let log = traffic(40, |index, record| {
        if index < 10 {
            record["outcome"] = "invalid".into();
        }
    });
    let gate = Folder::with("log", log).json(&format!("gate log {SLO}"));
    let reason = "25.0% of the requests say nothing (10 refused as invalid), and the limit is 5%";
    assert_has(&gate["reasons"], reason);
}

#[test]
fn the_reasons_are_listed_only_if_the_verdict_cannot_hold_them_all() {
    let folder = Folder::with("log", healthy(100)).and("few", healthy(5));
    for (runs, is_listed) in [("log", false), ("few", false), ("few --baseline few", true)] {
        let text = folder.run(&format!("gate {runs} {SLO}")).stdout;
        assert_eq!(text.lines().any(|line| line == "Why"), is_listed, "{text}");
    }
}

#[test]
fn each_further_tier_widens_the_intervals_since_it_is_another_chance_of_a_false_alarm() {
    let most_gain = |config: &str| {
        let folder = Folder::with("log", healthy(20)).and("slo.toml", config);
        let gate = folder.json("gate log --baseline log --config slo.toml");
        let attainment = &gate["classes"]["chat"]["against_baseline"][0];
        attainment["interval"][1].as_f64().unwrap()
    };
    let main = "[class.chat]\nttft = '1s'\n";
    assert!(most_gain(main) < most_gain(&format!("{main}tier.fast.ttft = '500ms'")));
}

#[test]
fn a_figure_that_passes_says_whether_it_is_better_or_only_within_chance() {
    let with_ttft =
        |ttft: fn(u64) -> u64| traffic(50, |index, record| record["ttft_ms"] = ttft(index).into());
    for (log, result) in [
        (with_ttft(|_| 100), "✓ pass, better"),
        (with_ttft(|_| 200), "✓ pass"),
        (with_ttft(|_| 204), "✓ pass"),
        (with_ttft(|index| 190 + index), "✓ pass, within chance"),
    ] {
        let folder = Folder::with("log", log).and("old", with_ttft(|_| 200));
        let text = folder
            .run(&format!("gate log --baseline old {SLO},target=98%"))
            .stdout;
        assert_has(&text, "on 50 requests, and nothing is clearly worse");
        let row = text.lines().find(|line| line.contains("ttft p50"));
        assert!(row.is_some_and(|row| row.ends_with(result)), "{text}");
    }
}
