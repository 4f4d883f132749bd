//! The report names what was put in.

use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, class, traffic};

fn all_with(change: Value) -> String {
    traffic(200, |_, record| {
        let record = record.as_object_mut().unwrap();
        record.extend(change.as_object().unwrap().clone());
    })
}

#[test]
fn each_cause_in_the_simulator_is_named_with_or_without_its_stages() {
    let by_token = "--slo e2e.base=1s,e2e.per_output_token=30ms,e2e.max=2m";
    let long_prompts = "--rate 4 --long-share 4% --long-tokens 24000";
    for (driver, slo, options) in [
        ("overload", SLO, "--rate 30 --cap 160 --duration 30s"),
        (
            "overload",
            "--slo e2e=8s",
            "--rate 25 --cap 512 --warmup 30s",
        ),
        ("slow_decode", SLO, "--rate 1 --decode-base 60ms"),
        (
            "slow_decode",
            "--slo ttfa=5s",
            "--rate 7 --reasoning-tokens 300 --cap 512",
        ),
        ("slow_decode", by_token, "--rate 1 --decode-base 50ms"),
        ("shed", SLO, "--rate 30 --cap 64 --admit --duration 30s"),
        ("prefill", SLO, "--rate 0.2 --prompt-tokens 60000"),
        (
            "output_length",
            "--slo e2e=8s",
            "--rate 1 --output-tokens 2200",
        ),
        (
            "long_prompt_nearby",
            "--slo ttft=1s,max_gap=200ms",
            &format!("{long_prompts} --chunk 0"),
        ),
    ] {
        let folder = Folder::new();
        folder.run(&format!("sim {slo} {options} --out log"));
        let staged = folder.read("log");
        for log in [staged.replace("stages_ms", "ignored"), staged] {
            let diagnosis = &class(log, slo)["diagnosis"];
            assert_eq!(diagnosis["main_driver"], driver, "{diagnosis}");
        }
    }
}

#[test]
fn a_cause_that_slows_every_request_alike_is_found() {
    let engine = json!({"upstream_queue": 10, "prefill": 100});
    for (driver, change) in [
        ("output_length", json!({"output_tokens": 2000})),
        (
            "reasoning",
            json!({"ttft_ms": 9000, "ttlt_ms": 11_000, "output_tokens": 500}),
        ),
        (
            "other_stages",
            json!({"ttft_ms": 3000, "stages_ms": {"load": 2700}}),
        ),
        (
            "outside_engine",
            json!({"ttft_ms": 3000, "stages_ms": engine}),
        ),
        (
            "queueing",
            json!({"ttft_ms": 3000, "stages_ms": {"upstream_queue": 2700}}),
        ),
        ("buffering", json!({"ttft_ms": 3000, "tpot_ms": 0.001})),
    ] {
        let class = class(all_with(change), &format!("{SLO},e2e=20s"));
        assert_eq!(class["diagnosis"]["misses"], json!({driver: 200}));
    }
}

#[test]
fn what_the_records_cannot_tell_gets_no_advice() {
    let class = class(all_with(json!({"ttft_ms": 3000})), SLO);
    assert_eq!(
        class["diagnosis"]["summary"],
        "The records cannot tell what caused 100% of the misses."
    );
}

#[test]
fn a_slow_gateway_is_neither_a_queue_nor_a_long_prompt() {
    let for_a_spell = traffic(600, |index, record| {
        if (200..400).contains(&index) {
            record["ttft_ms"] = json!(1700 + index * 37 % 100);
        }
    });
    let before_alike_prompts = all_with(json!({"ttft_ms": 1500, "input_tokens": 4000}));
    for log in [for_a_spell, before_alike_prompts] {
        let of_200 = &class(log, SLO)["diagnosis"]["misses"];
        assert!(of_200["unexplained"].as_u64() > Some(180), "{of_200}");
    }
}

#[test]
fn alike_prompts_are_blamed_only_if_requests_take_turns_at_them() {
    // Each pair arrives 100 ms apart, or else each request comes alone.
    for (apart, second_waits, is_prefill) in [
        (100, 2900, true),
        // The first has ended by then, so this may be a wait for its slot.
        (100, 3900, false),
        (100, 1500, false),
        (5000, 1500, false),
    ] {
        let log = traffic(200, |index, record| {
            let start = 1_767_605_400_000 + index / 2 * 10_000 + index % 2 * apart;
            record["started_at"] = start.into();
            record["ttft_ms"] = [1500, second_waits][index as usize % 2].into();
            record["input_tokens"] = 30_000.into();
        });
        let diagnosis = &class(log, SLO)["diagnosis"];
        let prefills = diagnosis["misses"]["prefill"].as_u64();
        assert_eq!(prefills, is_prefill.then_some(200), "{diagnosis}");
    }
}

#[test]
fn the_time_outside_the_engine_is_shown_among_the_stages() {
    let log = all_with(
        json!({"ttft_ms": 900, "stages_ms": {"load": 150, "upstream_queue": 50, "prefill": 100}}),
    );
    assert_eq!(
        class(log, SLO)["stages"]["outside_engine"]["time_ms"]["p50"],
        600.0
    );
}

#[test]
fn a_load_is_put_down_to_answers_that_have_grown() {
    let log = traffic(200, |index, record| {
        record["max_gap_ms"] = json!(90);
        if index >= 100 {
            (record["output_tokens"], record["tpot_ms"]) = (json!(1000), json!(60));
        }
    });
    assert_eq!(
        class(log, SLO)["diagnosis"]["misses"],
        json!({"output_length": 100})
    );
}

#[test]
fn the_pace_of_a_buffered_answer_is_not_better() {
    let folder = Folder::with("before", all_with(json!({})));
    let folder = folder.and(
        "after",
        all_with(json!({"ttft_ms": 2600, "tpot_ms": 0.001})),
    );
    let compared = folder.run(&format!("compare before after {SLO}")).stdout;
    assert_has(&compared, "after is worse than before");
    assert!(!compared.contains("better"), "{compared}");
}
