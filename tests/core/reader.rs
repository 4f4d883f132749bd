//! `reader_wait`, and what holds of early misses under every objective.

use goodput::{Config, Finish, Objective, Outcome, Record, Usage};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::{Rig, ms};

fn rig() -> Rig {
    Rig::toml("class.c.reader_wait = '100ms'")
}

#[test]
fn the_examples_of_the_contract() {
    for (times, wait) in [
        (&[500, 700, 710, 720, 730, 740, 750][..], 150),
        (&[500, 510, 520, 530, 540, 550, 750], 0),
        (&[500, 600, 700, 800], 150),
    ] {
        let settled = rig().complete(&Vec::from_iter(times.iter().map(|&at| (1, at))));
        assert_eq!(settled.record().reader_wait, Some(ms(wait)));
        assert_eq!(settled.verdict().is_good(), wait == 0);
    }
}

#[test]
fn a_reported_total_is_spread_over_the_answers_chunks_without_reasoning_or_other_choices() {
    for usage in [
        Usage::new().output(4 + 2),
        Usage::new().output(404).reasoning(400),
        Usage::new().output(404).reasoning(400).unstreamed(399),
        Usage::new().output(408).reasoning(400).choices(2),
    ] {
        let rig = rig();
        let mut tracker = rig.monitor.start();
        tracker.reasoning(1);
        for _ in 0..2 {
            rig.wait(300);
            tracker.tokens(1);
        }
        tracker.handle().set_usage(usage);
        let wait = tracker.finish(Outcome::Completed).record().reader_wait;
        assert_eq!(wait, Some(ms(300 - 2 * 50)), "{usage:?}");
    }
}

#[test]
fn it_is_unjudged_under_another_pace_and_passes_with_nothing_to_read() {
    let rig = rig();
    let record = rig.complete(&[(1, 0), (1, 900)]).record().clone();
    let slower =
        Config::from_toml("class.c = { reader_wait = '100ms', reading_pace = '60ms' }").unwrap();
    let verdict = slower.class("c").unwrap().slo().judge(&record);
    assert!(verdict.unjudged().eq([Objective::ReaderWait]));

    let whole = rig.play(&[(9, 400)]);
    whole.handle().set_streamed(false);
    assert_eq!(
        whole.finish(Outcome::Completed).verdict().to_string(),
        "good"
    );
}

#[test]
fn a_wait_among_gaps_that_are_no_longer_kept_is_not_lost() {
    let rig = rig();
    let gaps = (0..100_200).map(|index| ms(if index == 1000 { 45_000 } else { 10 }));
    // By then 1,001 tokens have come in 10 s, and they last a reader 50.05 s.
    assert_eq!(
        rig.with_gaps(gaps).record().reader_wait,
        Some(ms(55_000 - 50_050))
    );
}

#[test]
fn the_gaps_that_are_no_longer_kept_serve_for_any_total_that_is_reported_later() {
    // The stream speeds up, unevenly, so each pace has its longest wait at another chunk.
    let size = |chunk: u64| 1 + chunk / 7 % 3;
    let gap = |chunk: u64| (100_200 - chunk) / 200 + chunk * chunk % 97;
    for scale in [1, 2, 4] {
        let rig = rig();
        let mut tracker = rig.play(&[(1, 0)]);
        let (mut tokens, mut time, mut longest) = (1, 0, 0);
        for chunk in 1..100_200 {
            rig.wait(gap(chunk));
            tracker.tokens(size(chunk));
            time += gap(chunk);
            longest = longest.max(time.saturating_sub(50 * scale * tokens));
            tokens += size(chunk);
        }
        tracker
            .handle()
            .set_usage(Usage::new().output(scale * tokens));
        let wait = tracker.finish(Outcome::Completed).record().reader_wait;
        assert_eq!(wait, Some(ms(longest)), "{scale} tokens for each counted");
    }
}

#[test]
fn a_wait_is_rounded_to_the_nearest_microsecond() {
    // Four tokens in three chunks, so a chunk lasts the reader 66⅔ ms.
    for (last, micros) in [(300, 233_333), (600, 466_667)] {
        let tracker = rig().play(&[(1, 0), (1, 300), (1, last)]);
        tracker.handle().set_usage(Usage::new().output(4));
        let wait = tracker.finish(Outcome::Completed).record().reader_wait;
        assert_eq!(wait.map(|wait| wait.as_micros()), Some(micros));
    }
}

#[test]
fn a_count_of_reasoning_tokens_is_used_only_with_the_total_that_it_is_part_of() {
    let tracker = rig().play(&[(2, 0), (2, 300)]);
    tracker.handle().set_usage(Usage::new().reasoning(400));
    let wait = tracker.finish(Outcome::Completed).record().reader_wait;
    assert_eq!(wait, Some(ms(300 - 2 * 50)));
}

#[test]
fn a_record_with_no_wait_is_unjudged_unless_it_shows_that_there_was_nothing_to_read() {
    let config = Config::from_toml("class.c.reader_wait = '100ms'").unwrap();
    for (line, is_unjudged) in [
        (r#"{"answer_chunks":9}"#, true),
        (r#"{"answer_chunks":9,"reading_pace_ms":60}"#, true),
        (r#"{"answer_chunks":9,"reading_pace_ms":50}"#, false),
        (r#"{"answer_chunks":0}"#, false),
        (r#"{"answer_chunks":1,"streamed":false}"#, false),
    ] {
        let line = line.replacen('{', r#"{"e2e_ms":9,"#, 1);
        let record: Record = serde_json::from_str(&line).unwrap();
        let verdict = config.class("c").unwrap().slo().judge(&record);
        assert_eq!(
            verdict.unjudged().eq([Objective::ReaderWait]),
            is_unjudged,
            "{line}"
        );
    }
}

#[derive(Debug, Clone)]
enum Step {
    Wait(u64),
    Tokens(u64),
    Reasoning(u64),
    Pause(u64),
    FinishReason,
    Upkeep,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => (0..200_u64).prop_map(Step::Wait),
        5 => (1..4_u64).prop_map(Step::Tokens),
        2 => (1..4_u64).prop_map(Step::Reasoning),
        1 => (0..900_u64).prop_map(Step::Pause),
        2 => Just(Step::Upkeep),
    ]
}

fn play(rig: &Rig, steps: &[Step], with_upkeep: bool) -> goodput::Settled {
    let mut tracker = rig.monitor.start();
    let upkeep = || with_upkeep.then(|| rig.monitor.snapshot());
    for step in steps {
        match *step {
            Step::Wait(millis) => rig.wait(millis),
            Step::Tokens(count) => tracker.tokens(count),
            Step::Reasoning(count) => tracker.reasoning(count),
            Step::Pause(millis) => {
                let _paused = tracker.handle().pause("tool");
                rig.wait(millis);
                upkeep();
            }
            Step::FinishReason => tracker.finish_reason(Finish::Stop),
            Step::Upkeep => drop(upkeep()),
        }
    }
    tracker.handle().set_usage(Usage::new().input(3000));
    tracker.finish(Outcome::Completed)
}

/// Reads what has come, a millisecond at a time, and counts those with nothing left to read.
fn idle_millis(steps: &[Step]) -> Option<u64> {
    let (mut to_read, mut idle) = (None::<u64>, 0);
    for step in steps {
        match (step, &mut to_read) {
            (Step::Tokens(count), left) => *left.get_or_insert(0) += 50 * count,
            (Step::Wait(millis), Some(left)) => {
                for _ in 0..*millis {
                    idle += u64::from(*left == 0);
                    *left = left.saturating_sub(1);
                }
            }
            _ => {}
        }
    }
    to_read.and(Some(idle))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn it_is_the_time_that_a_simulated_reader_sits_idle(steps in vec(step(), 0..30)) {
        let wait = play(&rig(), &steps, false).record().reader_wait;
        prop_assert_eq!(wait, idle_millis(&steps).map(ms));
    }

    #[test]
    fn upkeep_changes_no_verdict_and_a_saved_record_keeps_its_own(
        steps in vec(prop_oneof![12 => step(), 1 => Just(Step::FinishReason)], 0..24),
        [ttfa, gap, wait, e2e] in [1..900_u64, 1..400, 1..400, 1..3000],
    ) {
        let config = format!(
            "[class.c]\nttfa = '{ttfa}ms'\nmax_gap = '{gap}ms'\nreader_wait = '{wait}ms'\n\
             e2e = {{ base = '{e2e}ms', per_1k_input = '100ms', per_output_token = '9ms', max = '{}ms' }}",
            e2e + 400,
        );
        let (watched, alone) = (Rig::toml(&config), Rig::toml(&config));
        let settled = play(&watched, &steps, true);
        prop_assert_eq!(*settled.verdict(), *play(&alone, &steps, false).verdict());
        prop_assert_eq!(watched.figures().main.failed, alone.figures().main.failed);
        prop_assert_eq!(watched.figures().main.good, u64::from(settled.verdict().is_good()));

        let saved: Record = serde_json::from_str(&serde_json::to_string(&settled).unwrap()).unwrap();
        let config = watched.monitor.config();
        let slo = config.class("c").unwrap().slo();
        prop_assert_eq!(&slo.judge(&saved), settled.verdict());
    }
}
