//! What it takes for a load to hold.

use std::time::Duration;

use serde_json::Value;

use crate::command::{Folder, figure, number};
use crate::mock::{Mock, Reply, answer, document};

/// It serves about two requests a second, and an hour of it is quick to simulate.
const SMALL: &str = "--cap 4 --decode-base 200ms --decode-per-sequence 0ms \
                     --prompt-tokens 10 --output-tokens mean=10";

fn capacity(folder: &Folder, words: &str) -> Value {
    folder.json(&format!("sim {SMALL} {words} --capacity --rate 1"))["capacity"].take()
}

#[test]
fn the_capacity_holds_for_another_hour_and_15_percent_more_does_not() {
    let (folder, slo) = (Folder::new(), "--slo ttft=10s");
    let found = capacity(&folder, slo);
    assert_eq!(found["too_short"], false);
    let attained = |factor| {
        let rate = number(&found["value"]) * factor;
        let hour = format!("sim {SMALL} {slo} --rate {rate} --duration 1h --seed 9");
        figure(&folder.json(&hour), "attainment")
    };
    assert!(attained(1.0) >= 0.97 && attained(1.15) < 0.97, "{found}");
}

#[test]
fn repeats_of_long_prompts_give_no_capacity_if_a_cache_may_have_had_them() {
    for (words, cache, is_known) in [
        (200, "--prefix-cache", false),
        (200, "", true),
        (1, "--prefix-cache", true),
    ] {
        let folder = Folder::new();
        std::fs::write(folder.path().join("p"), "why ".repeat(words)).unwrap();
        let model = SMALL.replace("--prompt-tokens 10", "--prompts p");
        let found = &folder.json(&format!(
            "sim {model} {cache} --slo ttft=10s --capacity --rate 1 --peak 9"
        ))["capacity"];
        assert_eq!(found["may_be_cached"], !is_known);
        for figure in ["value", "replicas_for_peak"] {
            assert_eq!(found[figure].is_number(), is_known, "{found}");
        }
        let sweep = folder.json(&format!(
            "sim {model} {cache} --slo ttft=10s --sweep rate=0.5,1 --duration 20m"
        ));
        assert_eq!(sweep["sweep"]["points"][0]["doubt"].is_null(), is_known);
    }
}

#[test]
fn short_runs_flatter_and_give_only_a_bound() {
    let folder = Folder::new();
    let short = capacity(&folder, "--slo ttft=10s --duration 40s --peak 100");
    let long = capacity(&folder, "--slo ttft=10s");
    assert!(number(&short["held_at"]) > number(&long["value"]));
    assert_eq!(short["too_short"], true);
    for unsound in ["value", "rate_rps", "replicas_for_peak"] {
        assert_eq!(short[unsound], Value::Null);
    }
    let text = folder.text(&format!(
        "sim {SMALL} --capacity --duration 40s --slo ttft=10s"
    ));
    assert!(text.contains("Unknown, but under"), "{text}");
    let unbroken = folder.text("sim --capacity --requests 10 --slo ttft=10s");
    assert!(
        unbroken.contains("a second, in runs too short"),
        "{unbroken}"
    );
}

#[test]
fn a_run_must_be_much_longer_than_its_conversations() {
    let too_short = |pause| {
        let words = format!("--slo ttft=1s --duration 10m --turns 2 --turn-pause {pause}");
        capacity(&Folder::new(), &words)["too_short"] == true
    };
    assert!(too_short("5m") && !too_short("1s"));
}

#[test]
fn a_growing_queue_does_not_hold_however_loose_the_limits() {
    for load in ["rate=1,3", "rate=0.2,0.6 --turns 5 --turn-pause 5s"] {
        let run = format!("sim {SMALL} --slo ttft=1h --duration 10m --sweep {load}");
        let points = Folder::new().json(&run)["sweep"]["points"].take();
        assert_eq!(points[0]["holds"], true);
        assert_eq!(points[1]["attainment"], 1.0);
        assert_eq!(points[1]["shortfall"], "the queue kept growing");
    }
}

#[test]
fn every_tier_and_every_class_must_hold() {
    let folder = Folder::new();
    let loose = "default_class = \"a\"\n[class.a]\nttft = \"10s\"\n";
    let strict = "ttft = \"500ms\"\ntarget = 0.9\n";
    folder.write("loose.toml", loose);
    folder.write("tier.toml", format!("{loose}[class.a.tier.fast]\n{strict}"));
    folder.write("class.toml", format!("{loose}[class.b]\n{strict}"));
    let found = |words| capacity(&folder, &format!("{words} --duration 10m"));
    let alone = number(&found("--config loose.toml")["value"]);
    for (words, cause) in [
        ("--config tier.toml", "tier fast"),
        ("--config class.toml --mix a=4 --mix b=1", "in class b"),
    ] {
        let found = found(words);
        assert!(number(&found["value"]) < 0.8 * alone, "{found}");
        assert!(found["broke_because"].to_string().contains(cause));
    }
}

#[test]
fn a_steady_run_is_priced_without_the_time_that_it_took_to_drain() {
    let report = Folder::new().json("sim --rate 8 --arrivals constant --price-per-hour 4");
    assert!((figure(&report, "steady_goodput_rps") - 8.0).abs() < 0.02);
    let cost = 4.0 / 3600.0 / 8.0 * 1000.0;
    assert!((figure(&report, "cost_per_1000_good") / cost - 1.0).abs() < 0.005);
}

const TEN: &str = "--model m --slo e2e=1m --arrivals constant --requests 10";

#[test]
fn a_run_that_is_mostly_refused_as_invalid_does_not_hold() {
    let holds = |words| {
        let server = Mock::start(|number| match number {
            0..=3 => answer(),
            _ => document("400 x", "too long"),
        });
        let run = format!("bench --url {} {TEN} --sweep rate=50 {words}", server.url);
        Folder::new().json(&run)["sweep"]["points"][0]["shortfall"].take()
    };
    assert!(holds("").to_string().contains("7 refused as invalid"));
    assert!(!holds("--max-unjudged 80%").to_string().contains("invalid"));
}

#[test]
fn a_load_at_which_far_more_requests_are_invalid_does_not_hold() {
    // Beside answers that take no time, a busy machine looks like a growing queue.
    fn steady_answer() -> Reply {
        std::thread::sleep(Duration::from_millis(10));
        answer()
    }
    let throughout = Mock::start(|number| match number % 25 {
        24 => document("400 x", "too long"),
        _ => steady_answer(),
    });
    let under_load = Mock::start(|number| match number {
        500..516 => document("400 x", "too long"),
        _ => steady_answer(),
    });
    for (server, is_doubted) in [(throughout, false), (under_load, true)] {
        let load =
            "--model m --slo e2e=1m --output-tokens 2 --requests 400 --sweep concurrency=1,2";
        let found = Folder::new().json(&format!("bench --url {} {load}", server.url));
        let why = found["sweep"]["points"][1]["shortfall"].to_string();
        assert_eq!(why.contains("as invalid than at 1"), is_doubted, "{why}");
    }
}

#[test]
fn a_search_that_ends_at_an_inconclusive_run_gives_no_upper_bound() {
    let server = Mock::start(|number| match number {
        0..=1 => answer(),
        _ => document("400 x", "too long"),
    });
    let load = "--model m --slo e2e=1m --requests 4 --concurrency 1 --capacity";
    let said = Folder::new().text(&format!("bench --url {} {load}", server.url));
    assert!(said.contains("Unknown: the run at 1"), "{}", said);
}

#[test]
fn a_server_that_is_still_busy_after_a_run_is_waited_for() {
    let server = Mock::start(|number| match number {
        11..=14 => document("429 x", "busy"),
        _ => answer(),
    });
    let run = format!("bench --url {} {TEN} --sweep rate=50,60", server.url);
    assert_eq!(
        Folder::new().json(&run)["sweep"]["points"][1]["attainment"],
        1.0
    );
}

#[test]
fn a_sweep_doubts_a_run_that_is_too_short_or_has_too_few_requests() {
    let sweep = |words| Folder::new().json(&format!("sim --slo ttft=1m --sweep {words}"));
    for (words, doubt) in [
        ("rate=13 --duration 8s", "whether the queue"),
        ("rate=0.1 --requests 99", "99 judged requests"),
    ] {
        let found = sweep(words);
        let point = &found["sweep"]["points"][0];
        assert!(point["doubt"].to_string().contains(doubt), "{point}");
        assert!(found["warnings"].to_string().contains("too short to show"));
    }
    for words in ["rate=0.1 --requests 100", "rate=30 --duration 1m"] {
        let found = sweep(words);
        assert_eq!(found["sweep"]["points"][0]["doubt"], Value::Null);
        assert!(!found["warnings"].to_string().contains("too short"));
    }
}

#[test]
fn a_request_that_the_server_calls_cancelled_is_a_miss() {
    let server = Mock::start(|number| match number {
        0..=3 => answer(),
        _ => document("499 x", "closed"),
    });
    let run = format!("bench --url {} {TEN} --rate 50", server.url);
    let report = Folder::new().json(&run);
    assert_eq!(["good", "miss"].map(|key| figure(&report, key)), [3.0, 7.0]);
    let warnings = report["warnings"].to_string();
    assert!(
        warnings.contains("7 requests did not complete"),
        "{warnings}"
    );
    assert!(Folder::new().refusal(&run).contains("a trial request"));
}
