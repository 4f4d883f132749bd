//! The limits that nobody wrote down, and the verdict of a request that lacks the data for one.

use goodput::{Config, Grade, Objective, Outcome, Record, Settled, TrackExt, Tracker, Usage};

use crate::rig::{Rig, secs};

pub const USUAL: &str = "ttft = '1s', tpot = '40ms'";

pub fn rig(limits: &str) -> Rig {
    Rig::toml(&format!("class.c = {{ {limits} }}"))
}

/// Its verdict, having checked that the saved record gets the same.
pub fn verdict(rig: &Rig, done: &Settled) -> String {
    let saved: Record = serde_json::from_str(&serde_json::to_string(done).unwrap()).unwrap();
    let config = rig.monitor.config();
    assert_eq!(
        &config.class_of(&saved).1.slo().judge(&saved),
        done.verdict()
    );
    done.verdict().to_string()
}

fn unstreamed(rig: &Rig) -> Tracker {
    let tracker = rig.monitor.start();
    tracker.handle().set_streamed(false);
    tracker
}

#[test]
fn a_stream_that_falls_silent_misses_at_thirty_seconds() {
    let rig = rig(USUAL);
    let _hung = rig.play(&[(1, 10), (1, 20), (1, 30)]);
    rig.wait(30_000);
    assert_eq!(rig.figures().main.miss, 0);
    rig.wait(1);
    assert_eq!(rig.figures().main.failed[&Objective::MaxGap], 1);
}

#[test]
fn a_hang_before_the_first_token_misses_at_ten_minutes_where_no_limit_sees_it() {
    for (limits, is_miss) in [
        ("tpot = '40ms'", true),
        ("max_gap = '5s'", true),
        ("max_gap = '20m'", false),
        ("tpot = '40ms', max_gap = 'none'", false),
        ("tpot = '40ms', e2e = '1h'", false),
        ("completion_only = true", false),
    ] {
        let rig = rig(limits);
        let mut hung = rig.monitor.start();
        let longest = hung.handle().longest_wait().as_secs();
        assert_eq!(longest == 600, is_miss, "{limits}: {longest}");
        rig.wait(600_000);
        assert_eq!(rig.figures().main.miss, 0, "{limits}");
        rig.wait(1000);
        assert_eq!(rig.figures().main.miss, u64::from(is_miss), "{limits}");
        hung.tokens(1);
        let verdict = verdict(&rig, &hung.finish(Outcome::Completed));
        assert_eq!(verdict.starts_with("miss: ttft"), is_miss, "{verdict}");
    }
}

#[test]
fn the_implied_silence_yields_to_what_the_class_says() {
    for (limits, of_main, of_tier) in [
        ("ttft = '1s'", Some(30), Some(30)),
        ("ttfa = '90s'", Some(90), Some(90)),
        ("ttft = '1s', max_gap = '2s'", Some(2), Some(30)),
        ("ttft = '1s', max_gap = 'None'", None, None),
        ("max_gap = 'none', preset = 'chat'", None, None),
        ("e2e = '10m'", None, None),
        ("completion_only = true", None, Some(30)),
    ] {
        let config = rig(&format!("{limits}, tier.t.ttft = '5s'"))
            .monitor
            .config();
        let tiers = config.class("c").unwrap().tiers();
        let gaps: Vec<_> = tiers.map(|(_, slo)| slo.limit(Objective::MaxGap)).collect();
        assert_eq!(gaps, [of_main.map(secs), of_tier.map(secs)], "{limits}");
    }
    let error = Config::from_toml("class.c.ttft = 'none'").unwrap_err();
    assert!(error.to_string().contains("only `max_gap`"), "{error}");
}

#[test]
fn a_saved_record_is_unjudged_for_a_stated_limit_and_never_for_an_implied_one() {
    let judged = |line: &str| {
        let config = rig(USUAL).monitor.config();
        let record = serde_json::from_str(line).unwrap();
        config.class_of(&record).1.slo().judge(&record).to_string()
    };
    assert_eq!(judged(r#"{"ttft_ms":5,"tpot_ms":5}"#), "good");
    assert_eq!(judged(r#"{"ttft_ms":5}"#), "unjudged: tpot");
    assert_eq!(judged(r#"{"outcome":"completed"}"#), "unjudged: ttft, tpot");
}

#[test]
fn an_unjudged_request_is_in_no_attainment_and_no_goodput() {
    let rig = rig(USUAL);
    let record = serde_json::from_str(r#"{"ttft_ms":5,"output_tokens":9}"#).unwrap();
    let done = rig.monitor.submit(record).unwrap();
    assert_eq!(done.verdict().grade(), Grade::Unjudged);
    rig.wait(1000);
    let figures = rig.figures();
    assert_eq!((figures.main.unjudged, figures.main.attainment), (1, None));
    assert_eq!((figures.goodput_rps, figures.goodput_tps), (0.0, 0.0));
    let counted = rig
        .page()
        .get(r#"llm_slo_requests_total{verdict="unjudged"}"#);
    assert_eq!(counted, Some(1.0));
}

#[test]
fn a_call_that_asks_for_no_stream_gets_the_time_that_a_stream_would() {
    for (limits, tokens, millis, expected) in [
        (USUAL, Some(101), 5000, "good"),
        (USUAL, Some(101), 5001, "miss: e2e 5.001s > 5s"),
        (USUAL, None, 1000, "good"),
        (USUAL, None, 1001, "unjudged: e2e"),
        (USUAL, None, 660_000, "miss: e2e 11m > 10m"),
        ("ttft = '1s'", Some(101), 2000, "unjudged: e2e"),
        ("ttft = '1s'", Some(1), 2000, "miss: e2e 2s > 1s"),
        ("tpot = '40ms'", Some(101), 4000, "good"),
        ("tpot = '40ms'", Some(101), 9000, "unjudged: e2e"),
        (
            "ttfa = '2s', reader_wait = '1s'",
            Some(21),
            3500,
            "miss: e2e 3.5s > 3s",
        ),
        ("ttft = '1s', e2e = '9s'", None, 8000, "good"),
        ("ttft = '1s', ttlt = '7s'", None, 8000, "miss: ttlt 8s > 7s"),
    ] {
        let rig = rig(limits);
        let mut tracker = unstreamed(&rig);
        rig.wait(millis);
        rig.monitor.upkeep();
        tracker.text("The whole answer.");
        tokens.map(|tokens| tracker.handle().set_usage(Usage::new().output(tokens)));
        tracker.finish(Outcome::Completed);
        assert_eq!(verdict(&rig, &rig.only()), expected, "{limits} {tokens:?}");
        assert_eq!(
            rig.figures().main.miss,
            u64::from(expected.starts_with("miss"))
        );
    }
}

#[test]
fn such_a_call_misses_while_open_once_all_that_it_asked_for_is_overdue() {
    for (target, deadline) in [(Some(201), 9000), (None, 600_000)] {
        let rig = rig(USUAL);
        let tracker = unstreamed(&rig);
        target.map(|tokens| tracker.handle().set_target_tokens(tokens));
        rig.wait(deadline);
        assert_eq!(rig.figures().main.miss, 0);
        rig.wait(1);
        assert_eq!(rig.figures().main.failed[&Objective::E2e], 1);
        tracker.handle().set_target_tokens(u64::MAX);
        let done = tracker.finish(Outcome::Invalid);
        assert!(verdict(&rig, &done).starts_with("miss: e2e"));
    }
}

#[test]
fn an_empty_answer_in_one_piece_is_a_miss() {
    let rig = rig(USUAL);
    let done = unstreamed(&rig).finish(Outcome::Completed);
    assert_eq!(verdict(&rig, &done), "miss: ttft (no output; limit 1s)");
}

#[test]
fn a_limit_that_grows_with_an_unknown_count_is_unjudged_between_its_base_and_its_most() {
    let rig = rig("ttft = { base = '1s', per_1k_input = '100ms', max = '5s' }");
    for (ttft, expected) in [
        (1000, "good"),
        (1001, "unjudged: ttft"),
        (5000, "unjudged: ttft"),
        (6000, "miss: ttft 6s > 5s"),
    ] {
        assert_eq!(verdict(&rig, &rig.complete(&[(1, ttft)])), expected);
    }
}

#[test]
fn a_call_that_generates_nothing_can_fail_in_a_class_of_its_own() {
    let rig = rig(USUAL);
    assert!(rig.monitor.snapshot().classes.keys().eq(["c"]));
    assert!(
        rig.page()
            .values_of("llm_requests_total", "class")
            .iter()
            .eq(["c"])
    );
    for (outcome, expected) in [
        (Outcome::Completed, "good"),
        (Outcome::Failed, "miss: completion (failed)"),
    ] {
        let tracker = rig.monitor.start();
        tracker.handle().set_generates_nothing(None);
        rig.wait(5000);
        rig.monitor.upkeep();
        assert_eq!(verdict(&rig, &tracker.finish(outcome)), expected);
    }
    assert_eq!(rig.figures().main.attainment, None);
    assert_eq!(rig.figures_of("embedding").main.attainment, Some(0.5));

    let saved = r#"{"class":"c","outcome":"failed","generates":false,"unclassed":true}"#;
    let saved = serde_json::from_str(saved).unwrap();
    assert_eq!(rig.monitor.config().class_of(&saved).0, "embedding");
}

#[test]
fn a_request_can_start_in_a_class_whose_name_is_checked_once() {
    let rig = Rig::toml("default_class = 'chat'\nclass.chat.ttft = '1s'\nclass.batch.ttft = '1m'");
    let error = rig.monitor.in_class("bacth").unwrap_err().to_string();
    assert!(error.contains("did you mean `batch`"), "{error}");

    let mut tracker = rig.monitor.in_class("batch").unwrap().start();
    rig.wait(5000);
    assert_eq!(rig.figures().main.miss, 0);
    tracker.tokens(1);
    tracker.finish(Outcome::Completed);
    assert_eq!(rig.figures_of("batch").main.good, 1);
}

#[test]
fn several_choices_get_the_time_of_one() {
    let rig = rig(USUAL);
    let mut tracker = unstreamed(&rig);
    rig.wait(12_000);
    tracker.text("Four answers.");
    tracker
        .handle()
        .set_usage(Usage::new().output(404).choices(4));
    assert_eq!(
        verdict(&rig, &tracker.finish(Outcome::Completed)),
        "miss: e2e 12s > 5s"
    );
}

#[test]
fn a_call_that_generates_nothing_stays_in_a_class_that_was_chosen_and_suits_it() {
    let rig = Rig::toml(
        "default_class = 'chat'
        class = { chat.ttft = '1s', voice.ttft = '1s', search.e2e = '300ms' }",
    );
    for (chosen, kept) in [("search", "search"), ("voice", "embedding")] {
        let before = rig.monitor.in_class(chosen).unwrap().start();
        assert_eq!(before.handle().set_generates_nothing(None).class(), kept);
        let after = rig.monitor.start();
        assert_eq!(
            after
                .handle()
                .set_generates_nothing(None)
                .set_class(chosen)
                .class(),
            kept
        );
    }
}

#[test]
fn a_whole_answer_with_a_count_needs_no_chunk() {
    let rig = rig(USUAL);
    for (tokens, is_good) in [(100, true), (0, false)] {
        let tracker = unstreamed(&rig);
        rig.wait(900);
        tracker.handle().set_usage(Usage::new().output(tokens));
        let done = tracker.finish(Outcome::Completed);
        assert_eq!(verdict(&rig, &done) == "good", is_good, "{tokens}");
        assert_eq!(done.record().output_tokens, Some(tokens));
    }
    let dropped = unstreamed(&rig);
    let request = dropped.handle().clone();
    request
        .set_usage(Usage::new().output(100))
        .set_finish_word("stop");
    drop(dropped);
    assert_eq!(verdict(&rig, request.settled().unwrap()), "good");
}

#[test]
fn nor_does_it_through_an_adapter_which_then_has_the_verdict() {
    let rig = rig(USUAL);
    let mut answer = (0..1).track_with(unstreamed(&rig), |_, tracker| {
        tracker.handle().set_usage(Usage::new().output(100));
        tracker.finish_reason(goodput::Finish::Stop);
    });
    assert_eq!(answer.by_ref().count(), 1);
    assert_eq!(verdict(&rig, answer.handle().settled().unwrap()), "good");
}
