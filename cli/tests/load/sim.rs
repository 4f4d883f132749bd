//! The model in virtual time, and the sweeps and searches that it shares with `bench`.

use serde_json::Value;

use crate::command::{Folder, figure, median, number};

const SIM: &str = "sim --slo ttft=1s,tpot=40ms";

fn twenty_seeds(cap: u32) -> Vec<Value> {
    let run =
        |seed| format!("{SIM} --rate 12 --duration 60s --chunk 2048 --cap {cap} --seed {seed}");
    (1..=20)
        .map(|seed| Folder::new().json(&run(seed)))
        .collect()
}

fn median_attainment(reports: &[Value]) -> f64 {
    let median = median(reports.iter().map(|report| figure(report, "attainment")));
    println!("median attainment: {median}");
    median
}

#[test]
fn at_cap_32_most_requests_miss_and_queueing_is_named() {
    let reports = twenty_seeds(32);
    assert!(median_attainment(&reports) < 0.3);
    for report in &reports {
        let summary = report["classes"]["default"]["diagnosis"]["summary"]
            .as_str()
            .unwrap();
        assert!(summary.to_lowercase().contains("queueing"), "{summary}");
    }
}

#[test]
fn at_cap_96_the_same_traffic_is_served_in_time() {
    assert!(median_attainment(&twenty_seeds(96)) > 0.95);
}

#[test]
fn an_unchunked_long_prompt_stalls_its_neighbours_322_ms() {
    let longest_gap = |chunk| {
        let traffic = "--rate 1 --arrivals constant --long-share 20% --output-tokens 300";
        figure(
            &Folder::new().json(&format!("{SIM} {traffic} --chunk {chunk}")),
            "max_gap_ms/max",
        )
    };
    assert_eq!(longest_gap(0), 322.0);
    assert_eq!(longest_gap(2048), 42.96);
}

#[test]
fn two_replicas_at_4_dollars_an_hour_are_priced_by_their_goodput() {
    for (rate, cents) in [(5.9, 38.0), (11.5, 19.0)] {
        let traffic =
            format!("--rate {rate} --arrivals constant --duration 300s --output-tokens 50");
        let report =
            Folder::new().json(&format!("{SIM} {traffic} --replicas 2 --price-per-hour 4"));
        assert_eq!(
            (figure(&report, "cost_per_1000_good") * 100.0).round(),
            cents
        );
    }
}

#[test]
fn a_seed_decides_the_run_and_its_log_gives_the_same_report() {
    let folder = Folder::new();
    let run = |seed| {
        folder.json(&format!(
            "{SIM} --rate 11 --cap 32 --seed {seed} --out run.jsonl"
        ))
    };
    let (other, first, again) = (run(2), run(1), run(1));
    let saved = folder.json("report run.jsonl --slo ttft=1s,tpot=40ms");
    for key in ["good", "miss", "goodput_rps", "ttft_ms/p99", "tpot_ms/p50"] {
        assert_eq!(figure(&first, key), figure(&again, key), "{key}");
        assert_ne!(figure(&other, key), figure(&again, key), "{key}");
        assert_eq!(figure(&saved, key), figure(&again, key), "{key}");
    }
}

#[test]
fn stages_add_up_to_ttft_and_the_warm_up_is_kept_apart() {
    let folder = Folder::new();
    let traffic = "--rate 10 --arrivals constant --warmup 2s --duration 5s --cap 8";
    let report = folder.json(&format!("{SIM} {traffic} --out run.jsonl"));
    assert_eq!(figure(&report, "requests"), 50.0);
    let records = folder.records("run.jsonl");
    assert_eq!(
        records
            .iter()
            .filter(|r| r["attributes"]["phase"] == "warmup")
            .count(),
        20
    );
    for record in &records {
        let stages = &record["stages_ms"];
        let sum = number(&stages["queue"]) + number(&stages["prefill"]);
        assert!((sum - number(&record["ttft_ms"])).abs() < 0.003, "{record}");
    }
}

#[test]
fn a_burst_causes_misses_that_the_steady_rate_does_not() {
    let misses = |burst| {
        figure(
            &Folder::new().json(&format!("{SIM} --rate 8 {burst}")),
            "miss",
        )
    };
    assert_eq!(misses(""), 0.0);
    assert!(misses("--burst 4x --burst-at 20s --burst-for 10s") > 50.0);
}

#[test]
fn past_saturation_ttft_grows_with_time_only_in_the_open_loop() {
    let growth = |load| {
        let ttft = |duration| {
            let run = format!("{SIM} --cap 32 {load} --duration {duration}");
            figure(&Folder::new().json(&run), "ttft_ms/p50")
        };
        ttft("160s") / ttft("40s")
    };
    assert!(growth("--rate 15") > 3.0);
    assert!(growth("--concurrency 64") < 1.2);
    assert!(
        Folder::new()
            .text("sim --concurrency 4")
            .contains("Closed loop")
    );
}

#[test]
fn a_sweep_finds_the_knee_and_keeps_each_run() {
    let folder = Folder::new();
    let report = folder.json(&format!(
        "{SIM} --cap 32 --sweep rate=16,4,8,12 --out r.jsonl --html r.html"
    ));
    let points = report["sweep"]["points"].as_array().unwrap();
    let holds: Vec<_> = points
        .iter()
        .map(|p| (number(&p["value"]), p["holds"] == true))
        .collect();
    assert_eq!(holds[0], (4.0, true));
    assert_eq!(holds[2..], [(12.0, false), (16.0, false)]);
    assert_eq!(report["sweep"]["knee"], 8.0);
    assert_eq!(
        figure(&report, "requests"),
        folder.records("r.rate-8.jsonl").len() as f64
    );
    assert!(folder.read("r.html").contains("Goodput against load"));
}

#[test]
fn each_run_of_a_sweep_is_sent_the_rate_that_it_is_named_for() {
    let report = Folder::new().json(&format!(
        "{SIM} --sweep rate=0.8,2 --duration 45s --warmup 7s"
    ));
    let requests = |index: usize| number(&report["sweep"]["points"][index]["requests"]);
    assert_eq!([requests(0), requests(1)], [36.0, 90.0]);
}

#[test]
fn lengths_and_concurrency_can_be_swept() {
    for (sweep, rises) in [
        ("prompt-tokens=500,2000", "ttft_p50_ms"),
        ("output-tokens=50,200", "e2e_mean_ms"),
        ("concurrency=1,8", "goodput_rps"),
    ] {
        let report = Folder::new().json(&format!("{SIM} --duration 20s --sweep {sweep}"));
        let at = |index: usize| number(&report["sweep"]["points"][index][rises]);
        assert!(at(1) > 2.0 * at(0), "{sweep}: {:#}", report["sweep"]);
    }
}

#[test]
fn the_capacity_found_is_the_one_that_arithmetic_gives() {
    // One slot and 100 steps of 10 ms serve exactly one request a second.
    let server = "--cap 1 --decode-base 10ms --decode-per-sequence 0ms --replicas 3";
    let traffic = "--prompt-tokens 10 --output-tokens 100 --duration 100s";
    let search = |start| {
        let run = format!("sim --slo ttft=100ms {server} {traffic} {start} --capacity --peak 19");
        Folder::new().json(&run)["capacity"].take()
    };
    for start in [
        "--rate 0.7 --arrivals constant",
        "--rate 20 --arrivals constant",
        "--concurrency 1",
    ] {
        let capacity = search(start);
        let (rate, in_flight) = (
            number(&capacity["rate_rps"]),
            number(&capacity["in_flight"]),
        );
        assert!((2.85..=3.0).contains(&rate), "{capacity}");
        assert!((in_flight - rate).abs() < 1e-6, "{capacity}");
        assert_eq!(
            number(&capacity["replicas_for_peak"]),
            (19.0 * 3.0 / rate).ceil()
        );
    }
}

#[test]
fn a_target_that_no_load_holds_is_said_so() {
    let text = Folder::new().text("sim --slo ttft=1ms --capacity");
    assert!(text.contains("None found"), "{text}");
}

#[test]
fn bad_options_name_their_cause() {
    for (words, cause) in [
        ("--rate 0", "above zero"),
        ("--rate nan", "above zero"),
        ("--rate 1e9", "the most for one run"),
        ("--duration 0s", "more than zero"),
        ("--cap 0", "whole number"),
        ("--decode-base 6", "unit"),
        ("--long-share 5", "such as 5%"),
        ("--burst 2x --burst-at 2m", "never come"),
        ("--rate 2 --concurrency 2", "cannot be used with"),
        ("--sweep cap=1,2", "can be swept"),
        ("--sweep rate=1,2 --concurrency 2", "closed loop"),
        ("--peak 5", "--capacity"),
        ("--out nowhere/run.jsonl", "cannot write nowhere/run.jsonl"),
    ] {
        let message = Folder::new().refusal(&format!("sim {words}"));
        assert!(message.contains(cause), "{words}: {message}");
    }
}

#[test]
fn an_output_replaces_neither_the_config_nor_the_other_output() {
    let (folder, config) = (Folder::new(), "[class.chat]\nttft = '1s'\n");
    folder.write("slo.toml", config);
    for (outputs, cause) in [
        ("--out slo.toml", "not .toml"),
        ("--html slo.toml", "overwrite"),
        ("--out run --html run", "the same file"),
    ] {
        let message = folder.refusal(&format!("sim --config slo.toml {outputs}"));
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(folder.read("slo.toml"), config);
}

#[test]
fn a_rate_near_zero_overflows_no_clock() {
    let folder = Folder::new();
    for rate in ["1e-12", "1e-18", "1e-19", "1e-300"] {
        let message = folder.refusal(&format!("sim --rate {rate} --requests 15 --burst 2"));
        assert!(message.contains("over a century"), "{message}");
    }
    // By chance, some of these would arrive only after the ramp has ended.
    let ramp = folder.json("sim --rate 1 --ramp-to 1e-18 --requests 15");
    assert!(number(&ramp["duration_s"]) < 60.0);
}
