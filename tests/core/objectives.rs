//! `ttfa`, limits that grow, pauses, the consumer's wait, and calls that generate nothing.

use goodput::{Cause, Config, Finish, Monitor, Objective, Outcome, Record, TrackExt, Usage};

use crate::rig::{Rig, chat, failed, ms, secs};

fn rig(limits: &str) -> Rig {
    Rig::toml(&format!("[class.c]\n{limits}"))
}

#[test]
fn reasoning_is_output_for_ttft_but_not_for_ttfa_which_misses_early() {
    let rig = rig("ttft = '1s'\nttfa = '3s'\nmax_gap = '2s'");
    let mut tracker = rig.monitor.start();
    for (second, misses) in [(1, 0), (2, 0), (3, 0), (4, 1)] {
        rig.wait(1000);
        tracker.reasoning(5);
        assert_eq!(rig.figures().main.miss, misses, "after {second} s");
    }
    rig.wait(500);
    (0..3).for_each(|_| tracker.tokens(1));
    tracker.reasoning(1);
    tracker.tokens(1);
    let settled = tracker.finish(Outcome::Completed);
    assert_eq!(settled.verdict().to_string(), "miss: ttfa 4.5s > 3s");
    assert_eq!(settled.diagnosis().unwrap().cause, Cause::Waiting);
    assert_eq!(
        (settled.record().chunks, settled.record().answer_chunks),
        (Some(9), Some(4))
    );
    assert_eq!(rig.only(), settled);
    assert_eq!(rig.page().get("llm_ttfa_seconds_sum"), Some(4.5));
}

#[test]
fn with_no_answer_ttfa_fails_if_it_completed_or_ended_late() {
    let rig = rig("ttfa = '3s'");
    let end = |after, outcome| {
        let mut tracker = rig.monitor.start();
        tracker.reasoning(1);
        rig.wait(after);
        failed(tracker.finish(outcome).verdict())
    };
    assert_eq!(end(10, Outcome::Completed), ["ttfa"]);
    assert_eq!(end(3000, Outcome::Failed), ["completion"]);
    assert_eq!(end(3001, Outcome::Failed), ["ttfa", "completion"]);
}

#[test]
fn the_new_series_appear_only_where_a_config_uses_them() {
    let rig = Rig::new(chat());
    let settled = rig.complete(&[(1, 10), (1, 20)]);
    assert_eq!(settled.record().reader_wait, None);
    let text = format!("{}{}", rig.monitor.collect(), rig.monitor.snapshot());
    assert!(!text.contains("ttfa") && !text.contains("reader_wait"));
}

#[test]
fn a_log_of_the_first_release_is_unjudged_on_the_new_objectives() {
    let line = include_str!("../fixtures/records-v1.jsonl")
        .lines()
        .next()
        .unwrap();
    let record: Record = serde_json::from_str(line).unwrap();
    let config = Config::from_toml("class.c.preset = 'reasoning'").unwrap();
    let verdict = config.class("c").unwrap().slo().judge(&record);
    assert!(
        verdict
            .unjudged()
            .eq([Objective::Ttfa, Objective::ReaderWait])
    );
}

#[test]
fn a_limit_grows_with_the_final_count_up_to_its_max() {
    let rig = rig("ttft = { base = '500ms', per_1k_input = '100ms', max = '10s' }");
    let verdict = |input: Option<u64>, ttft| {
        let mut tracker = rig.monitor.start();
        let misses = rig.figures().main.miss;
        rig.wait(ttft);
        assert_eq!(
            rig.figures().main.miss > misses,
            ttft > 10_000,
            "early only at max"
        );
        tracker.tokens(1);
        input.inspect(|&input| {
            _ = tracker
                .handle()
                .set_usage(Usage::new().input(input).cached(input))
        });
        tracker.finish(Outcome::Completed).verdict().to_string()
    };
    assert_eq!(verdict(Some(20_500), 2550), "good");
    assert_eq!(verdict(Some(20_500), 2551), "miss: ttft 2.551s > 2.55s");
    assert_eq!(verdict(Some(u64::MAX), 10_001), "miss: ttft 10.001s > 10s");
    assert_eq!(verdict(None, 501), "unjudged: ttft");
    let config = rig.monitor.config();
    let slo = config.class("c").unwrap().slo();
    assert_eq!(slo.limit(Objective::Ttft), Some(secs(10)));

    let rig = self::rig("e2e = { base = '2s', per_output_token = '50ms', max = '5m' }");
    assert_eq!(
        [3000, 3001].map(|at| rig.complete(&[(20, at)]).verdict().is_good()),
        [true, false]
    );
}

#[test]
fn a_growing_limit_that_makes_no_sense_is_refused() {
    for (table, cause) in [
        ("base = '1s', per_1k_input = '1s'", "needs `max`"),
        ("max = '1s', per_1k_input = '1s'", "needs `base`"),
        ("base = '1s', max = '2s'", "needs `per_1k_input` or"),
        (
            "base = '3s', max = '2s', per_1k_input = '1s'",
            "`max` below its `base`",
        ),
        ("base = 3, max = '2s'", "has no unit"),
        ("bse = '1s'", "did you mean `base`?"),
    ] {
        let error = Config::from_toml(&format!("[class.c]\nttft = {{ {table} }}")).unwrap_err();
        let error = error.to_string();
        assert!(
            error.starts_with("line 2") && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn a_growing_limit_may_start_at_its_max() {
    let rig = rig("e2e = { base = '2s', per_output_token = '1s', max = '2s' }");
    let is_good = |at| rig.complete(&[(20, at)]).verdict().is_good();
    assert_eq!([2000, 2001].map(is_good), [true, false]);
}

#[test]
fn a_pause_counts_in_the_totals_and_is_taken_out_of_the_pace() {
    let rig = rig("max_gap = '100ms'\ntpot = '30ms'\nreader_wait = '1ms'\nttft = '9s'");
    let mut tracker = rig.monitor.start();
    let request = tracker.handle().clone();
    let pause = |name, millis| {
        let _running = (request.pause(name), request.pause("overlapping"));
        rig.wait(millis);
        assert_eq!(rig.figures().main.miss, 0);
    };
    pause("plan", 1000);
    tracker.tokens(1);
    rig.wait(10);
    pause("search", 5000);
    rig.wait(10);
    assert_eq!(rig.figures().longest_silence, ms(20));
    tracker.tokens(1);
    // Shorter than the longest gap yet, so that the chunk after it looks ordinary.
    pause("search", 15);
    tracker.tokens(1);
    rig.wait(10);
    tracker.tokens(1);
    pause("save", 2000);
    tracker.finish_reason(Finish::Stop);
    assert_eq!(rig.figures().main.miss, 0);

    let settled = tracker.finish(Outcome::Completed);
    let record = settled.record();
    assert!(settled.verdict().is_good(), "{}", settled.verdict());
    assert_eq!(
        [record.ttft, record.ttlt, record.e2e],
        [1000, 6045, 8045].map(|t| Some(ms(t)))
    );
    assert_eq!(
        [record.max_gap, record.tpot, record.reader_wait],
        [20, 10, 0].map(|t| Some(ms(t)))
    );
    assert_eq!(record.stage("search"), Some(ms(5015)));
    assert_eq!(record.pauses.join(" "), "plan overlapping search save");
}

#[test]
fn a_stall_after_a_pause_is_still_seen_and_a_turn_left_during_a_tool_is_not_whole() {
    let rig = rig("max_gap = '100ms'");
    let mut tracker = rig.play(&[(1, 0)]);
    let paused = tracker.handle().pause("tool");
    rig.wait(5000);
    drop(paused);
    rig.wait(101);
    assert_eq!(rig.figures().main.miss, 1);

    tracker.finish_reason(Finish::Stop);
    let _paused = tracker.handle().pause("tool");
    tracker.abandon();
    assert_eq!(rig.only().record().outcome, Outcome::Cancelled);
}

/// The cause of a miss, where the source and the consumer each take these milliseconds an item.
fn cause(times_consumers: bool, source: [u64; 4], consumer: [u64; 4]) -> Option<Cause> {
    let builder = Monitor::builder(chat());
    let rig = Rig::build(if times_consumers {
        builder.time_consumers()
    } else {
        builder
    });
    let items = source.into_iter().inspect(|&millis| rig.wait(millis));
    for (index, _) in items
        .track_items(rig.monitor.start())
        .without_end_marker()
        .enumerate()
    {
        rig.wait(consumer[index]);
    }
    let settled = rig.only();
    let waited = times_consumers.then(|| ms(consumer.iter().sum()));
    assert_eq!(settled.record().consumer_wait, waited);
    let saved: Record = serde_json::from_value(serde_json::to_value(&settled).unwrap()).unwrap();
    assert_eq!(&chat().judge(&saved), settled.verdict());
    settled.verdict().cause()
}

#[test]
fn a_slow_consumer_explains_a_miss_and_does_not_excuse_it() {
    assert_eq!(cause(true, [10; 4], [200; 4]), Some(Cause::SlowConsumer));
    assert_eq!(cause(false, [10; 4], [200; 4]), Some(Cause::Decoding));
    assert_eq!(
        cause(true, [10, 10, 6000, 10], [400; 4]),
        Some(Cause::Stall)
    );
    assert_eq!(
        cause(true, [2000, 1, 1, 1], [3000; 4]),
        Some(Cause::Overload)
    );
    assert_eq!(cause(true, [10; 4], [10; 4]), None);
}

#[test]
fn a_call_that_generates_nothing_is_judged_end_to_end_in_its_class_and_never_as_chat() {
    let rig = Rig::toml(
        "default_class = 'chat'\nclass.chat.preset = 'chat'\nclass.embed = { ttft = '1ms', e2e = '3s', miss_on = ['unknown'] }",
    );
    let call = |class, millis| {
        let tracker = rig.monitor.start();
        tracker
            .handle()
            .set_generates_nothing(class)
            .set_class("chat");
        rig.wait(millis);
        rig.monitor.upkeep();
        let settled = tracker.finish(Outcome::Completed);
        let saved: Record =
            serde_json::from_value(serde_json::to_value(&settled).unwrap()).unwrap();
        assert_eq!(&saved, settled.record());
        settled.verdict().to_string()
    };
    assert_eq!(call(Some("embed"), 2000), "good");
    assert_eq!(call(Some("embed"), 4000), "miss: e2e 4s > 3s");
    for class in [None, Some("misspelt")] {
        assert_eq!(call(class, 4000), "good");
    }
    let chat = rig.figures_of("chat");
    assert_eq!(
        (chat.main.good, chat.main.miss, chat.main.excluded),
        (0, 0, 0)
    );
    assert!(chat.latency.is_empty());
}

#[test]
fn a_handler_can_say_what_a_drop_means() {
    let rig = Rig::new(chat());
    rig.monitor.start().set_drop_outcome(Outcome::Cancelled);
    assert_eq!(rig.only().record().outcome, Outcome::Cancelled);
}
