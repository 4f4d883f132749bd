//! The capacity that a log of ordinary traffic implies.

use serde_json::{Value, json};

use crate::support::{Folder, assert_has, assert_near, lines, report, traffic};

const SLO: &str = "--slo ttft=1s,tpot=40ms";
/// What `sim --capacity` finds with those limits, and with `--cap 32`.
const CAPACITY: f64 = 12.8;
const CAPPED: f64 = 7.34;

fn logged(options: &str) -> Folder {
    let folder = Folder::new();
    let duration = if options.contains("--duration") {
        ""
    } else {
        "--duration 5m"
    };
    folder.json(&format!("sim {SLO} {duration} --out log {options}"));
    folder
}

fn headroom(folder: &Folder, options: &str) -> Value {
    folder.json(&format!("report {SLO} {options}"))["headroom"].take()
}

#[test]
fn half_of_the_capacity_gives_a_ceiling_and_the_replicas_and_cost_of_a_peak() {
    let (folder, options) = (logged("--rate 6.4"), "log --peak 3x --price-per-hour 4");
    let found = headroom(&folder, options);
    assert_near(&found["capacity_rps"], CAPACITY, 0.2 * CAPACITY);
    assert_near(&found["peak_rps"], 19.2, 1.0);
    assert_eq!(found["is_ceiling"], true);
    assert_eq!(found["replicas_for_peak"], 2);
    assert_near(&found["peak_cost_per_hour"], 8.0, 1e-9);
    let text = folder.run(&format!("report {SLO} {options}")).stdout;
    assert_has(&text, "may be only a ceiling");
    assert_has(&text, "about 2 replicas at $8.00 an hour");

    assert_eq!(headroom(&folder, "log --peak 30")["replicas_for_peak"], 3);
    assert_has(folder.error("report log --peak 0x"), "such as 3x");
}

#[test]
fn a_cap_counts_once_requests_have_met_it() {
    let unmet = headroom(&logged("--cap 32 --rate 3.7"), "log");
    assert_eq!(unmet["is_ceiling"], true);
    for options in ["--rate 7", "--rate 15", "--rate 15 --admit"] {
        let met = headroom(&logged(&format!("--cap 32 {options}")), "log");
        assert_eq!(met["is_ceiling"], false, "{options}");
        // Behind a long queue, the estimate is on the low side.
        assert_near(&met["capacity_rps"], CAPPED, 0.25 * CAPPED);
    }
}

#[test]
fn a_load_that_rises_or_falls_gives_the_capacity_of_a_steady_one() {
    for (options, capacity) in [
        ("--rate 2 --ramp-to 12", CAPACITY),
        ("--rate 12 --ramp-to 2", CAPACITY),
        ("--rate 8 --ramp-to 2 --cap 32", CAPPED),
        ("--rate 1 --ramp-to 16 --cap 32", CAPPED),
    ] {
        let folder = logged(&format!("{options} --duration 10m --seed 1"));
        let found = headroom(&folder, "log");
        assert_near(&found["capacity_rps"], capacity, 0.1 * capacity);
    }
}

#[test]
fn prompts_that_queue_behind_each_other_bound_the_capacity() {
    let folder = logged("--cap 4096 --prompt-tokens 5000..7000 --output-tokens mean=20 --rate 2");
    let found = folder.json("report log --slo ttft=600ms,tpot=100ms")["headroom"].take();
    // What `sim --capacity` finds.
    assert_near(&found["capacity_rps"], 4.0, 0.2 * 4.0);
}

#[test]
fn errors_at_a_high_load_are_not_taken_for_a_lack_of_room() {
    let log = logged("--rate 10.5 --duration 10m").read("log");
    let found = changed(&log, SLO, |number, record| {
        if (2500..2800).contains(&number) {
            record["outcome"] = json!("failed");
        }
    });
    assert_near(&found["capacity_rps"], CAPACITY, 0.1 * CAPACITY);
}

#[test]
fn an_outage_and_the_retries_in_it_are_not_taken_for_load() {
    let log = logged("--rate 9.5 --duration 10m").read("log");
    let records = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let records = records.zip(0..).flat_map(|(record, number)| {
        let refused = |retries| {
            json!({"started_at": record["started_at"], "e2e_ms": 2, "status": 503, "retries": retries})
        };
        match number {
            1500..2100 => (0..3).map(refused).collect(),
            _ => vec![record],
        }
    });
    let found = report(lines(records), SLO)["headroom"].take();
    assert_near(&found["demand_rps"], 9.5, 1.0);
    assert!(found["capacity_rps"].as_f64() > Some(10.5), "{found}");
}

#[test]
fn a_queue_of_prompts_is_not_taken_for_a_cap_on_streams() {
    let folder = logged("--prompt-tokens 3000 --output-tokens 5 --rate 6 --seed 1 --duration 10m");
    let found = folder.json("report log --slo ttft=500ms")["headroom"].take();
    assert_eq!(found["is_ceiling"], true);
}

#[test]
fn a_burst_is_the_traffic_that_must_hold() {
    let times = |length| {
        let folder = logged(&format!("--rate 1 --burst 10x --burst-for {length}"));
        let found = headroom(&folder, "log");
        found["capacity_rps"].as_f64().unwrap() / found["demand_rps"].as_f64().unwrap()
    };
    // By the mean rate there would be room for four to eight times as much.
    for length in ["20s", "60s"] {
        assert!((0.9..2.6).contains(&times(length)), "{}", times(length));
    }
}

#[test]
fn one_short_burst_gives_no_capacity_below_the_load_that_held_around_it() {
    let found = headroom(
        &logged("--rate 9 --burst 4x --burst-for 10s --duration 10m"),
        "log",
    );
    assert_eq!(found["capacity_rps"], Value::Null);
    assert_has(&found["unknown_because"], "held more");
}

#[test]
fn the_capacities_of_replicas_add_up() {
    let folder = logged("--rate 6.4");
    let one = headroom(&folder, "log")["capacity_rps"].as_f64().unwrap();
    let named = |name| {
        let keys = format!(r#""replica":"{name}","id":"{name}"#);
        folder.read("log").replace(r#""id":""#, &keys)
    };
    let fleet = Folder::with("all", ["a", "b", "c"].map(named).concat());
    let all = headroom(&fleet, "all --peak 3x");
    assert_near(&all["capacity_rps"], 3.0 * one, 0.05 * one);
    assert_eq!(all["replicas_for_peak"], 5);
    let chosen = headroom(&fleet, "all --where replica=b");
    assert_near(&chosen["capacity_rps"], one, 0.01);
}

#[test]
fn a_fleets_capacity_is_a_ceiling_if_that_of_any_replica_is() {
    let named = |name: &str, rate| {
        let log = logged(&format!("--cap 32 --rate {rate}")).read("log");
        log.replace(r#""id":""#, &format!(r#""replica":"{name}","id":"{name}"#))
    };
    let fleet = Folder::with("all", named("full", 7.0) + &named("light", 3.7));
    assert_eq!(
        headroom(&fleet, "all --where replica=full")["is_ceiling"],
        false
    );
    assert_eq!(headroom(&fleet, "all")["is_ceiling"], true);
}

#[test]
fn there_is_no_figure_when_the_traffic_cannot_tell() {
    let why = |mut report: Value| {
        assert_eq!(report["headroom"]["capacity_rps"], Value::Null);
        report["headroom"]["unknown_because"].take()
    };
    let no_sign = "does not show how load slows";
    assert_has(why(report(traffic(3000, |_, _| {}), SLO)), no_sign);
    for load in ["--concurrency 16", "--rate 5 --duration 5s"] {
        assert_has(why(Folder::new().json(&format!("sim {load}"))), no_sign);
    }
    let untimed = traffic(100, |_, record| record["started_at"] = json!(null));
    assert_has(why(report(untimed, SLO)), "start times");

    let folder = logged("--rate 4");
    assert_has(why(folder.json("report log")), "no limits");
    let part = format!("report log {SLO} --where model=sim --peak 3x");
    assert_has(why(folder.json(&part)), "part of the load");
    assert_has(folder.run(&part).stdout, "Headroom is unknown");
    let failing = folder.read("log").replacen("completed", "rejected", 100);
    assert_has(why(report(failing, SLO)), "target is missed");
}

#[test]
fn a_short_peak_beside_a_long_plateau_is_the_busiest_traffic() {
    let folder = logged("--rate 5 --burst 2.2x --burst-at 14m --burst-for 90s --duration 16m");
    assert_near(&headroom(&folder, "log")["demand_rps"], 10.0, 1.5);
}

#[test]
fn a_limit_on_gaps_that_load_does_not_break_leaves_room() {
    let folder = logged("--cap 4096 --rate 6");
    let found = folder.json("report log --slo max_gap=60ms")["headroom"].take();
    assert!(found["capacity_rps"].as_f64() > Some(10.0), "{found}");
}

#[test]
fn a_run_that_missed_its_target_is_not_said_to_have_room() {
    let folder = logged("--rate 8 --burst 2x --burst-for 30s --long-share 4% --cap 128 --seed 1");
    let text = folder.run(&format!("report log {SLO}")).stdout;
    assert_has(text, "Headroom: none.");
    let found = headroom(&folder, "log");
    assert!(found["capacity_rps"].as_f64().unwrap() <= found["demand_rps"].as_f64().unwrap());
    let planned = folder.json(&format!("report log {SLO} --peak 1x"));
    assert_eq!(planned["headroom"]["replicas_for_peak"], 2);
}

#[test]
fn a_run_far_under_its_target_gets_only_a_ceiling_if_no_cap_explains_that() {
    let folder = logged("--prompt-tokens mean=6000 --output-tokens mean=30 --rate 6");
    assert_eq!(headroom(&folder, "log")["is_ceiling"], true);
}

/// The headroom of a log after `change` to each record, which it gets with its number.
fn changed(log: &str, slo: &str, change: impl Fn(u32, &mut Value)) -> Value {
    let records = log.lines().map(|line| serde_json::from_str(line).unwrap());
    let records = records.filter(|record: &Value| record["ttft_ms"].is_number());
    let records = records.zip(0..).map(|(mut record, number)| {
        change(number, &mut record);
        record
    });
    report(lines(records), slo)["headroom"].take()
}

/// `delay` gives the milliseconds before the engine, from a request's number and its TTFT.
fn capacity_with_delays(log: &str, delay: impl Fn(u32, f64) -> f64) -> Value {
    let mut found = changed(log, SLO, |number, record| {
        let delay = delay(number, record["ttft_ms"].as_f64().unwrap());
        for key in ["ttft_ms", "ttfa_ms", "ttlt_ms", "e2e_ms"] {
            record[key] = json!(record[key].as_f64().unwrap() + delay);
        }
    });
    found["capacity_rps"].take()
}

#[test]
fn a_wait_before_the_engine_does_not_grow_with_load_however_many_have_it() {
    let log = logged("--rate 6.4").read("log");
    // The pace still decides: with `ttft=300ms`, `sim --capacity` finds 12.3.
    for tenths in [2, 6, 9, 10] {
        let fixed = |number, _| if number % 10 < tenths { 700.0 } else { 0.0 };
        assert_near(&capacity_with_delays(&log, fixed), 12.3, 0.2 * 12.3);
    }
    let varying = |number, _| f64::from(100 + number * 37 % 600);
    assert_near(&capacity_with_delays(&log, varying), 12.3, 0.2 * 12.3);
}

#[test]
fn no_capacity_is_below_a_load_that_held() {
    let log = logged("--rate 6.4").read("log");
    // A gateway holds most first tokens until just before their limit, so they seem to have no room.
    let held_until = |until: f64| {
        let delay = |number, ttft| if number % 10 > 0 { until - ttft } else { 0.0 };
        capacity_with_delays(&log, delay)
    };
    assert_near(&held_until(970.0), 6.4, 0.3);
    // Here the model is so far off that it says nothing.
    assert_eq!(held_until(999.9), Value::Null);
}

#[test]
fn a_wait_behind_hidden_reasoning_does_grow_with_load() {
    let log = logged("--rate 2 --reasoning-tokens mean=400 --duration 30m").read("log");
    let found = changed(&log, "--slo ttft=15s,tpot=40ms", |_, record| {
        record["ttft_ms"] = record["ttfa_ms"].clone();
        record["chunks"] = record["answer_chunks"].clone();
    });
    // What `sim --capacity` finds with `ttfa=15s`.
    assert_near(&found["capacity_rps"], 2.49, 0.25 * 2.49);
}

#[test]
fn streams_that_keep_a_pace_of_their_own_do_not_lower_the_capacity() {
    let log = logged("--rate 6.4").read("log");
    // A tenth have slow readers, or half come from a cache.
    for (every, tpot) in [(10, 30.0), (2, 0.02)] {
        let found = changed(&log, SLO, |number, record| {
            if number % every == 0 {
                let steps = record["output_tokens"].as_f64().unwrap() - 1.0;
                let end = json!(record["ttft_ms"].as_f64().unwrap() + tpot * steps);
                (record["tpot_ms"], record["ttlt_ms"]) = (json!(tpot), end.clone());
                record["e2e_ms"] = end;
            }
        });
        assert_near(&found["capacity_rps"], CAPACITY, 0.2 * CAPACITY);
    }
}

#[test]
fn starts_in_whole_seconds_give_no_figure_for_short_requests() {
    let found = changed(&logged("--rate 6.4").read("log"), SLO, |_, record| {
        let start = record["started_at"].as_str().unwrap();
        record["started_at"] = json!(format!("{}Z", start.split('.').next().unwrap()));
    });
    assert_has(&found["unknown_because"], "too coarse");
}

#[test]
fn answers_from_a_cache_do_not_hide_a_cap() {
    let log = logged("--cap 32 --rate 7.3").read("log");
    let hits = log.lines().step_by(4).map(|line| {
        let record: Value = serde_json::from_str(line).unwrap();
        json!({"started_at": record["started_at"], "ttft_ms": 3, "tpot_ms": 0.05, "output_tokens": 99})
    });
    let found = &report(log.clone() + &lines(hits), SLO)["headroom"];
    assert_eq!(found["is_ceiling"], false);
    assert_near(&found["capacity_rps"], 1.25 * CAPPED, 0.25 * CAPPED);
}

#[test]
fn a_burst_of_cache_hits_gives_no_figure_and_a_quicker_model_only_a_ceiling() {
    let log = logged("--cap 32 --rate 7.3").read("log");
    let with = |starts: Vec<&str>, tpot_ms: f64| {
        let quick = starts.into_iter().map(|line| {
            let record: Value = serde_json::from_str(line).unwrap();
            json!({"started_at": record["started_at"], "ttft_ms": 3, "tpot_ms": tpot_ms, "output_tokens": 300})
        });
        report(log.clone() + &lines(quick), SLO)["headroom"].take()
    };
    let burst = log.lines().skip(1200).take(200).cycle().take(1000);
    assert_eq!(with(burst.collect(), 0.05)["capacity_rps"], Value::Null);
    assert_eq!(
        with(log.lines().step_by(10).collect(), 2.0)["is_ceiling"],
        true
    );
}

#[test]
fn a_backlog_does_not_pass_for_bursts_or_for_waits_that_any_load_has() {
    let found = headroom(&logged("--rate 31.25 --duration 10m --seed 1"), "log");
    assert_near(&found["capacity_rps"], CAPACITY, 0.15 * CAPACITY);
    // The lengths vary so widely that the cap does not show.
    let load = "--output-tokens mean=200,sigma=1.3 --rate 15.41 --duration 10m --seed 1";
    assert_eq!(headroom(&logged(load), "log")["capacity_rps"], Value::Null);
}

#[test]
fn refused_requests_show_how_bursty_the_traffic_is() {
    // The search finds 8.35 for these arrivals.
    let estimate = |seed| {
        let load = format!("--burstiness 0.1 --rate 17.4 --admit --seed {seed}");
        headroom(&logged(&load), "log")["capacity_rps"]
            .as_f64()
            .unwrap()
    };
    let mean = (1..=5).map(estimate).sum::<f64>() / 5.0;
    assert_near(&mean.into(), 8.35, 0.2 * 8.35);
}

#[test]
fn an_overload_gives_no_figure_that_is_far_from_what_it_carried() {
    for load in ["--rate 12 --seed 1", "--rate 8.87 --seed 2"] {
        let found = headroom(&logged(&format!("--kv-tokens 30000 {load}")), "log");
        assert_eq!(found["capacity_rps"], Value::Null, "{load}");
    }
}

#[test]
fn a_fleet_has_the_same_capacity_and_cost_however_its_logs_are_laid_out() {
    let one = logged("--rate 6.4").read("log");
    let records = one.lines().map(|line| serde_json::from_str(line).unwrap());
    let records: Vec<Value> = records
        .filter(|it: &Value| it["verdict"].is_string())
        .collect();
    let of = |replica: Value, records: &[Value]| {
        lines(records.iter().cloned().map(|mut record| {
            (record["id"], record["replica"]) = (Value::Null, replica.clone());
            record
        }))
    };
    let both = |records: &[Value]| of(json!("a"), records) + &of(json!("b"), records);
    let half = |from| Vec::from_iter(records.iter().skip(from).step_by(2).cloned());
    let started = |record: &Value| record["started_at"].clone();
    let refusal = |at| json!({"started_at": at, "status": 429, "e2e_ms": 1});
    let refusals = [&records[0], records.last().unwrap()]
        .map(started)
        .map(refusal);
    let stray = json!({"started_at": "1970-01-02T00:00:00Z", "replica": "a", "e2e_ms": 1});
    let folder = Folder::with("whole", both(&records))
        .and("even", both(&half(0)))
        .and("odd", both(&half(1)))
        .and("refused", both(&records) + &lines(refusals))
        .and("stray", both(&records) + &lines([stray]));
    for files in ["whole", "even odd", "refused", "stray"] {
        let found = folder.json(&format!("report {SLO} {files}"));
        assert_eq!(found["facts"]["replicas"], "2", "{files}");
        assert_near(
            &found["headroom"]["capacity_rps"],
            2.0 * CAPACITY,
            0.4 * CAPACITY,
        );
    }
    let told = folder.json(&format!("report {SLO} whole --replicas 1"));
    assert_eq!(told["facts"]["replicas"], "1");
}

#[test]
fn the_part_of_a_prompt_that_a_cache_had_is_no_load() {
    let log = logged("--rate 6.4").read("log");
    let capacity = |times: u64| {
        let found = changed(&log, SLO, |number, record| {
            let read = record["input_tokens"].as_u64().unwrap();
            let cached = u64::from(number % 2) * times * read;
            (record["input_tokens"], record["cached_tokens"]) =
                (json!(read + cached), json!(cached));
        });
        found["capacity_rps"].as_f64().unwrap()
    };
    assert_eq!(capacity(15), capacity(0));
}
