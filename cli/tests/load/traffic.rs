//! Mixes, counts, ramps, bursty arrivals and reasoning.

use serde_json::json;

use crate::command::{Folder, arrivals, figure, number};

const QUICK: &str = "sim --prompt-tokens 5 --output-tokens 2";

#[test]
fn a_count_is_sent_exactly_however_long_that_takes() {
    for words in [
        "--rate 1",
        "--rate 1 --warmup 9s",
        "--rate 1 --ramp-to 3",
        "--concurrency 7",
        "--turns 3",
        "--sweep rate=1 --turns 3",
    ] {
        let report = Folder::new().json(&format!("{QUICK} --requests 200 {words}"));
        assert_eq!(figure(&report, "requests"), 200.0, "{words}");
    }
    let both = format!("{QUICK} --requests 200 --duration 5s --arrivals constant");
    assert_eq!(figure(&Folder::new().json(&both), "requests"), 20.0);
}

#[test]
fn a_ramp_sends_three_times_as_much_in_its_second_half() {
    let ramp = "--rate 0.001 --ramp-to 20 --duration 40s --arrivals constant";
    let times = arrivals(&Folder::new().run(&format!("{QUICK} {ramp}")));
    let early = times.iter().filter(|&&ms| ms < 20_000).count();
    assert_eq!([early, times.len() - early], [101, 300]);
}

#[test]
fn bursty_arrivals_of_the_same_mean_wait_longer() {
    let p99 = |words| {
        let run = format!("{QUICK} --cap 1 --sweep rate=40 {words}");
        let report = Folder::new().json(&run);
        assert_eq!(figure(&report, "requests"), 2400.0);
        figure(&report, "ttft_ms/p99")
    };
    let (poisson, gamma) = (p99(""), p99("--arrivals gamma"));
    assert!(gamma > 2.0 * poisson && p99("--burstiness 0.05") > 2.0 * gamma);
}

#[test]
fn each_class_of_a_mix_has_its_share_and_its_lengths() {
    let mix = "--mix chat=75% --mix batch=25%,prompt-tokens=900,output-tokens=4";
    let report = Folder::new().json(&format!("{QUICK} {mix} --requests 2000"));
    let per_request = |class: &str| {
        let class = &report["classes"][class];
        ["input_tokens", "output_tokens"]
            .map(|key| number(&class[key]) / number(&class["requests"]))
    };
    assert_eq!(per_request("chat"), [5.0, 2.0]);
    assert_eq!(per_request("batch"), [900.0, 4.0]);
    assert!((450.0..550.0).contains(&number(&report["classes"]["batch"]["requests"])));
}

#[test]
fn options_that_contradict_each_other_are_refused() {
    let folder = Folder::new();
    folder.write("c.toml", "[class.chat]\nttft = \"1s\"\n");
    for (words, cause) in [
        ("--mix a=80% --mix b=80%", "160%"),
        ("--mix a=80% --mix b=1", "every class"),
        ("--config c.toml --mix chta=1", "chta is not among"),
        (
            "--mix a=1,prompt-tokens=5 --sweep prompt-tokens=5,6",
            "its own lengths",
        ),
        ("--ramp-to 9 --capacity", "--ramp-to"),
        ("--ramp-to 9 --sweep concurrency=1", "closed loop"),
        ("--arrivals constant --burstiness 0.5", "gamma"),
        ("--turn-pause 1s", "--turns"),
        ("--listen 0 --turns 2", "cannot be used with"),
    ] {
        let message = folder.refusal(&format!("sim {words}"));
        assert!(message.contains(cause), "{words}: {message}");
    }
}

/// Ten tokens of reasoning and then five of the answer, one every 20 ms.
const THINKER: &str = "--reasoning-tokens 10 --decode-base 20ms --decode-per-sequence 0ms";
const ASKER: &str = "--concurrency 1 --requests 1 --prompt-tokens 500 --output-tokens 5";

#[test]
fn reasoning_delays_the_answer_but_not_the_first_token() {
    let slo = "--slo ttft=1s,ttfa=200ms,reader_wait=30ms,reading_pace=10ms";
    let record = &Folder::new().run(&format!("sim {THINKER} {ASKER} {slo}"))[0];
    let keys = [
        "ttft_ms",
        "ttfa_ms",
        "reader_wait_ms",
        "chunks",
        "answer_chunks",
    ];
    assert_eq!(
        keys.map(|key| number(&record[key])),
        [20.0, 220.0, 40.0, 15.0, 5.0]
    );
    assert_eq!(record["failed"], json!(["ttfa", "reader_wait"]));
}

#[test]
fn bench_tells_reasoning_from_the_answer_through_a_socket() {
    let folder = Folder::new();
    let (_server, url) = folder.listen(THINKER);
    let slo = "--slo ttfa=200ms,reader_wait=1m";
    let record = &folder.run(&format!("bench --url {url} {ASKER} {slo}"))[0];
    let keys = ["chunks", "answer_chunks", "output_tokens"];
    assert_eq!(keys.map(|key| number(&record[key])), [15.0, 5.0, 15.0]);
    assert!(number(&record["ttfa_ms"]) >= 220.0 && record["reader_wait_ms"].is_number());
    assert_eq!(record["failed"], json!(["ttfa"]));
}

#[test]
fn a_limit_grows_with_the_prompt_in_virtual_time_and_through_a_socket() {
    let folder = Folder::new();
    let (_server, url) = folder.listen("");
    for (per_1k, verdict) in [("2m", "good"), ("1ms", "miss")] {
        let ttft = format!("{{ base = \"1ms\", per_1k_input = \"{per_1k}\", max = \"1h\" }}");
        folder.write("c.toml", format!("[class.a]\nttft = {ttft}\n"));
        for subject in ["sim".into(), format!("bench --url {url}")] {
            let records = folder.run(&format!("{subject} {ASKER} --config c.toml"));
            assert_eq!(records[0]["verdict"], verdict, "{subject}");
        }
    }
}

#[test]
fn an_option_that_cannot_take_effect_is_warned_of() {
    let folder = Folder::new();
    folder.text("sim --requests 20 --out log.jsonl");
    for (words, warning, is_given) in [
        ("--long-tokens 9000", "give --long-share", true),
        (
            "--long-tokens 9000 --long-share 5%",
            "give --long-share",
            false,
        ),
        (
            "--trace log.jsonl --requests 21",
            "after 20 of the 21",
            true,
        ),
        ("--trace log.jsonl --requests 20", "The trace ends", false),
    ] {
        let warnings = folder.json(&format!("sim {words}"))["warnings"].to_string();
        assert_eq!(warnings.contains(warning), is_given, "{words}: {warnings}");
    }
}
