//! What happened when, and looking at a part of a run.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, assert_near, class, lines, report, traffic};

/// 09:30:00 UTC.
const START: u64 = 1_767_605_400_000;

/// Two minutes of four requests a second. Each waits 200 ms and then streams for 2 s, on a
/// server that stands still between the two times of `freeze`, in ms.
fn served(freeze: [u64; 2], change: impl Fn(u64, &mut Value)) -> String {
    lines((0..480).map(|index| {
        let start = index * 250;
        let after = |work: u64| match start + work > freeze[0] && start < freeze[1] {
            true => work + freeze[1] - freeze[0].max(start),
            false => work,
        };
        let (ttft, ttlt) = (after(200), after(2200));
        let mut record = json!({
            "started_at": START + start, "outcome": "completed", "status": 200, "finish_word": "end_turn",
            "ttft_ms": ttft, "e2e_ms": ttlt, "max_gap_ms": ttlt - ttft - 1980,
            "input_tokens": 1000, "output_tokens": 101,
        });
        change(start, &mut record);
        record
    }))
}

const NEVER: [u64; 2] = [0, 0];

fn fail(record: &mut Value, status: u64, after_ms: u64) {
    *record = json!({"started_at": record["started_at"], "status": status, "e2e_ms": after_ms, "chunks": 0});
}

fn kinds(report: &Value) -> Vec<&str> {
    let incidents = report["incidents"].as_array().unwrap().iter();
    incidents
        .map(|incident| incident["kind"].as_str().unwrap())
        .collect()
}

#[test]
fn a_freeze_and_an_outage_are_named_with_their_times() {
    let log = served([30_000, 50_000], |start, record| {
        if (90_000..100_000).contains(&start) {
            fail(record, 502, 1);
        }
    });
    let report = report(&log, SLO);
    assert_eq!(kinds(&report), ["freeze", "outage"]);
    assert_near(&report["incidents"][0]["from_s"], 30.0, 0.3);
    assert_near(&report["incidents"][0]["to_s"], 50.0, 0.3);
    assert_near(&report["incidents"][1]["from_s"], 91.0, 1.1);
    assert_near(&report["incidents"][1]["to_s"], 100.0, 0.3);

    let class = &report["classes"]["default"];
    assert_eq!(class["suggestion"], Value::Null);
    assert_eq!(class["diagnosis"]["misses"]["queueing"], Value::Null);
    // In its first two seconds, earlier streams were still getting output.
    assert_eq!(class["diagnosis"]["misses"]["outage"], 32);
    let stretches = class["stretches"].as_array().unwrap();
    let failing = stretches
        .iter()
        .find(|stretch| stretch["errors"]["502"] == 40)
        .unwrap();
    assert_eq!(
        [&failing["from"], &failing["to"]],
        ["2026-01-05T09:31:30Z", "2026-01-05T09:31:40Z"]
    );

    let text = Folder::with("log", log)
        .run(&format!("report log {SLO} --full"))
        .stdout;
    for part in [
        "A freeze from 09:30:30 to 09:30:50 UTC",
        "40 × 502",
        "end_turn",
    ] {
        assert_has(&text, part);
    }
    assert!(!text.contains("Add replicas"));
}

#[test]
fn a_freeze_is_seen_without_gaps_without_streams_and_through_timeouts() {
    let changes: [fn(u64, &mut Value); 3] = [
        |_, record| record["max_gap_ms"] = Value::Null,
        |_, record| {
            *record = json!({"started_at": record["started_at"], "streamed": false, "e2e_ms": record["e2e_ms"], "outcome": "completed"});
        },
        |_, record| {
            if record["e2e_ms"].as_u64() > Some(10_000) {
                fail(record, 504, 10_000);
            }
        },
    ];
    for change in changes {
        let report = report(served([30_000, 70_000], change), SLO);
        assert_eq!(kinds(&report), ["freeze"]);
        assert_near(&report["incidents"][0]["from_s"], 30.0, 2.5);
        assert_near(&report["incidents"][0]["to_s"], 70.0, 0.5);
    }
}

#[test]
fn a_server_that_is_killed_while_frozen_has_both() {
    let log = served(NEVER, |start, record| {
        if start >= 58_000 {
            fail(record, 502, 80_000_u64.saturating_sub(start));
        }
    });
    let report = report(log, SLO);
    assert_eq!(kinds(&report), ["freeze", "outage"]);
    assert_near(&report["incidents"][0]["to_s"], 80.0, 0.1);
    assert_near(&report["incidents"][1]["from_s"], 80.0, 0.1);
    assert_eq!(report["incidents"][1]["recovered"], false);
}

#[test]
fn trouble_that_leaves_others_served_is_neither() {
    let hang = served(NEVER, |start, record| {
        if start == 119_000 {
            fail(record, 504, 120_000);
        }
    });
    let shedding = served(NEVER, |start, record| {
        if start % 2000 != 0 {
            fail(record, 429, 1);
        }
    });
    let shedding_behind_one_long_answer = served(NEVER, |start, record| match start {
        30_000 => record["e2e_ms"] = 40_000.into(),
        30_001..70_000 => fail(record, 429, 1),
        _ => {}
    });
    let thin = traffic(50, |index, record| {
        record["started_at"] = (START + index * 60_000).into()
    });
    let huge_prompt = served([30_000, 40_000], |start, record| {
        if start == 30_000 {
            record["input_tokens"] = 50_000.into();
        }
    });
    for log in [
        hang,
        shedding,
        shedding_behind_one_long_answer,
        thin,
        huge_prompt,
    ] {
        assert_eq!(report(log, SLO)["incidents"], json!([]));
    }
}

#[test]
fn a_window_is_given_by_the_clock() {
    let folder = Folder::with("log", served([30_000, 50_000], |_, _| {}));
    let requests = |options: &str| {
        folder.json(&format!("report log {SLO} {options}"))["classes"]["default"]["requests"].take()
    };
    assert_eq!(requests("--since 09:31"), 240);
    assert_eq!(requests("--since 9:30:10 --until 09:30:20"), 40);
    assert_eq!(requests("--since 23:00 --until 09:30:20"), 80);
    assert_eq!(requests("--until 2026-01-05T10:30:10+01:00"), 40);
    assert_eq!(requests("--since 2026-01-05T09:31:50"), 40);
    assert_eq!(requests("--until 1s"), 480);
    assert!(class(folder.read("log"), &format!("{SLO} --since 09:31"))["suggestion"].is_object());
    assert_has(
        folder.error("report log --since 10:00"),
        "--since 10:00:00 leaves nothing of the 480",
    );
    assert_has(folder.error("report log --since noon"), "09:30:15");
    assert_has(
        folder.error("report log --since 2026-01-06 --until 2026-01-05"),
        "before",
    );
}

fn labelled(slow_tenant: &str) -> String {
    traffic(600, |index, record| {
        let tenant = ["blue", "green", "red"][index as usize % 3];
        record["labels"] = json!({"tenant": tenant});
        record["route"] = ["/a", "/b"][index as usize % 2].into();
        if index < 100 {
            record["attributes"] = json!({"build": "a1"});
        }
        if tenant == slow_tenant {
            record["ttft_ms"] = 2000.into();
        }
    })
}

#[test]
fn requests_are_chosen_by_field_label_or_attribute() {
    let folder = Folder::with("log", labelled("red"));
    for (options, requests) in [
        ("tenant=blue", 200),
        ("tenant=blue --where tenant=red", 400),
        ("tenant!=blue --where route=/a", 200),
        ("build=a1", 100),
        ("build=unknown", 500),
        ("outcome=completed --where class=default", 600),
    ] {
        let report = folder.json(&format!("report log --where {options}"));
        assert_eq!(
            report["classes"]["default"]["requests"], requests,
            "{options}"
        );
    }
    assert_has(
        folder.error("report log --where outcome=broken"),
        "timed_out",
    );
    let gate = |tenant| {
        folder
            .run(&format!("gate log {SLO} --where tenant={tenant}"))
            .status
    };
    assert_eq!(["blue", "red", "pink"].map(gate), [0, 1, 3]);
}

#[test]
fn figures_are_split_and_compared_by_a_label() {
    let folder = Folder::with("old", labelled("")).and("new", labelled("red"));
    let report = folder.json(&format!("report new {SLO} --by tenant --by tenat"));
    let slices = report["classes"]["default"]["by"]["tenant"]
        .as_array()
        .unwrap();
    let good: Vec<_> = slices
        .iter()
        .map(|slice| json!([slice["name"], slice["good"]]))
        .collect();
    assert_eq!(
        json!(good),
        json!([["blue", 200], ["green", 200], ["red", 0]])
    );
    assert_has(&report["warnings"], "named tenat");

    let comparison = folder.json(&format!("compare old new {SLO} --by tenant"));
    let groups = &comparison["classes"]["default"][1]["by"]["tenant"];
    let readings = [0, 1, 2].map(|group| &groups[group]["differences"][0]["reading"]);
    assert_eq!(readings, ["within_chance", "within_chance", "worse"]);
}

#[test]
fn very_many_values_stay_bounded_and_add_up() {
    let log = traffic(1500, |index, record| {
        record["labels"] = json!({"user": format!("u{index}")})
    });
    let class = class(log, "--by user");
    let slices = class["by"]["user"].as_array().unwrap();
    let requests: u64 = slices
        .iter()
        .map(|slice| slice["requests"].as_u64().unwrap())
        .sum();
    assert_eq!((slices.len(), requests), (1001, 1500));
}

fn summary_of(report: &Value) -> &Value {
    &report["classes"]["default"]["diagnosis"]["summary"]
}

#[test]
fn a_frozen_replica_is_named_though_the_others_give_output() {
    let of = |name: &str, freeze| served(freeze, |_, record| record["replica"] = json!(name));
    let log = of("a", NEVER) + &of("b", [30_000, 50_000]) + &of("c", NEVER);
    let report = report(log, SLO);
    assert_eq!(kinds(&report), ["freeze"]);
    assert_eq!(report["incidents"][0]["replica"], "b");
    assert_eq!(report["facts"]["replicas"], "3");
    assert_has(summary_of(&report), "Replica b has ");
    assert_has(summary_of(&report), "a freeze");
}

#[test]
fn a_freeze_of_all_replicas_is_one_incident_and_blames_none() {
    let of = |name: &str| {
        served([30_000, 50_000], |_, record| {
            record["replica"] = json!(name)
        })
    };
    let report = report(of("a") + &of("b"), SLO);
    assert_eq!(kinds(&report), ["freeze"]);
    assert_eq!(report["incidents"][0]["replica"], Value::Null);
    assert_eq!(
        report["classes"]["default"]["diagnosis"]["replicas"],
        json!([])
    );
}

#[test]
fn two_bad_replicas_of_four_are_both_named() {
    let of = |name: &str| {
        served(NEVER, |_, record| {
            record["replica"] = json!(name);
            record["tpot_ms"] = json!(if name > "b" { 90 } else { 20 });
        })
    };
    let report = report(["a", "b", "c", "d"].map(of).concat(), SLO);
    assert_has(
        summary_of(&report),
        "Replicas c, d have 960 of the 960 misses.",
    );
}

#[test]
fn no_limits_are_suggested_that_would_hide_a_slow_replica() {
    let slow = served(NEVER, |start, record| {
        (record["tpot_ms"], record["ttft_ms"]) = (60.into(), 123.into());
        record["id"] = format!("b{start}").into();
    });
    let folder = Folder::with("a", served(NEVER, |_, _| {})).and("b", slow);
    let class =
        |options| folder.json(&format!("report a b {SLO} {options}"))["classes"]["default"].take();
    assert_has(&class("")["no_suggestion_because"], "some replicas");
    assert!(class("--where replica=a")["suggestion"].is_object());
}

#[test]
fn a_file_is_a_replica_unless_it_goes_on_from_another() {
    let failing = served(NEVER, |_, record| fail(record, 500, 1));
    let healthy = served(NEVER, |_, _| {});
    let (early, late) = healthy.split_at(healthy[..healthy.len() / 2].rfind('\n').unwrap() + 1);
    let folder = Folder::with("a.1", early).and("a", late).and("b", failing);
    let report = folder.json(&format!("report a a.1 b {SLO} --by replica"));
    let slices = report["classes"]["default"]["by"]["replica"]
        .as_array()
        .unwrap();
    let slices: Vec<_> = slices
        .iter()
        .map(|it| json!([it["name"], it["good"]]))
        .collect();
    assert_eq!(slices, [json!(["a.1", 480]), json!(["b", 0])]);
    assert_eq!(kinds(&report), ["outage"]);
    assert_has(summary_of(&report), "Replica b has 480 of the 480 misses.");
}

#[test]
fn a_request_that_still_hangs_is_in_a_window_that_began_after_it() {
    let note = |key: u64, second: u64| {
        let started_at = format!("2026-01-05T09:32:{second:02}.000Z");
        let so_far =
            json!({"started_at": started_at, "e2e_ms": 46_000 - 1000 * second, "chunks": 0});
        json!({"v": 1, "log_note": {"open_miss": {"key": key, "so_far": so_far}}})
    };
    let log = served(NEVER, |_, _| {}) + &lines((0..9).map(|it| note(it, 3 + it * 5)));
    let whole = report(&log, SLO);
    assert_eq!(kinds(&whole), ["freeze"]);
    assert_near(&whole["incidents"][0]["to_s"], 166.0, 0.1);
    assert_eq!(class(&log, &format!("{SLO} --since 09:32:50"))["miss"], 9);
    // Its writer would have repeated the notes by then, had it lived.
    let later = log + &lines([json!({"started_at": START + 600_000, "ttft_ms": 9, "chunks": 1})]);
    assert_eq!(class(&later, &format!("{SLO} --since 09:35"))["miss"], 0);
}

#[test]
fn a_gap_is_not_placed_in_a_silence_that_is_far_too_short_for_it() {
    // Three streams stall for 16 s while a long prompt is read, and then flow for four more.
    let log = traffic(7, |index, record| {
        let (start, ttft, ttlt, gap, prompt) = match index {
            0..3 => (0, 400, 600, 60, 8),
            3..6 => (600, 400, 22_800, 16_000, 8),
            _ => (900, 18_400, 18_500, 100, 2000),
        };
        record["started_at"] = (START + start).into();
        (record["ttft_ms"], record["ttlt_ms"]) = (ttft.into(), ttlt.into());
        (record["max_gap_ms"], record["input_tokens"]) = (gap.into(), prompt.into());
        (record["e2e_ms"], record["tpot_ms"]) = (ttlt.into(), ((ttlt - ttft) / 100).into());
    });
    let report = Folder::with("log", log).json("report log --slo ttft=20s,max_gap=1s");
    assert_eq!(report["incidents"], json!([]));
}
