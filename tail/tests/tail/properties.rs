//! What holds for any scripts under any mix of the combinators.

use goodput::Outcome;
use goodput_tail::{Breaker, Deadline, Timeouts};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::script::{Seen, hedge_after, monitor, ms, play};

/// A script whose every word holds `name`, and a number that rises.
fn script(name: char) -> impl Strategy<Value = String> {
    let kind = prop::sample::select(&["", "", "", "_", "_", "!"][..]);
    prop::collection::vec((kind, 0..8u64), 0..6).prop_map(move |words| {
        let mut at = 0;
        let words = words.iter().enumerate().map(|(index, (kind, wait))| {
            at += wait * 50;
            format!("{kind}{name}{index}@{at} ")
        });
        words.collect()
    })
}

fn timeouts() -> impl Strategy<Value = Timeouts> {
    let deadlines = [Deadline::Ttft, Deadline::MaxGap, Deadline::E2e];
    let one = (
        prop::sample::select(deadlines.to_vec()),
        any::<bool>(),
        0..16u64,
    );
    prop::collection::vec(one, 0..4).prop_map(|limits| {
        let add = |all: Timeouts, (deadline, hard, limit): (Deadline, bool, u64)| {
            let set = if hard { Timeouts::hard } else { Timeouts::soft };
            set(all, deadline, ms(limit * 50))
        };
        limits.into_iter().fold(Timeouts::new(), add)
    })
}

fn words(script: &str) -> Vec<&str> {
    let words = script.split_whitespace();
    words.filter_map(|word| word.split('@').next()).collect()
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn run(scripts: [&str; 3], fallback: bool, delay: Option<u64>, timeouts: Timeouts) -> Seen {
    let monitor = monitor();
    let seen = play(&monitor, |request| {
        let mut call = request.call(&scripts[..2]);
        if fallback {
            call = request.call_or(&scripts[..2], scripts[2]);
        }
        if let Some(delay) = delay {
            call = call.hedge(&hedge_after(delay * 50));
        }
        let breaker = Breaker::new(&monitor, "default").unwrap();
        call.timeouts(timeouts).breaker(&breaker)
    });
    let seen = seen.await;
    let outcomes = &monitor.snapshot().classes["default"].outcomes;
    assert_eq!(outcomes.values().sum::<u64>(), 1);
    seen
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_answer_is_the_start_of_one_attempt_and_the_record_tells_the_truth(
        (a, b, f) in (script('a'), script('b'), script('f')),
        fallback: bool,
        delay in prop::option::of(0..8u64),
        timeouts in timeouts(),
    ) {
        let scripts = [&*a, &*b, &*f];
        let Seen { items, attempts, record } = run(scripts, fallback, delay, timeouts);

        let mut got = words(&items);
        let hard_end = got.pop_if(|last| last.starts_with("!TimedOut")).is_some();
        let scripts = scripts.map(words);
        prop_assert!(scripts.iter().any(|script| script.starts_with(&got)), "{items}");
        let failed = got.last().is_some_and(|last| last.starts_with('!'));
        match record.outcome {
            Outcome::Completed => prop_assert!(scripts.contains(&got) && !failed && !hard_end),
            Outcome::Failed => prop_assert!(failed && !hard_end),
            Outcome::TimedOut => prop_assert!(!failed && timeouts != Timeouts::new()),
            other => prop_assert!(false, "{other}"),
        }

        prop_assert_eq!(attempts.matches('+').count(), attempts.matches('-').count());
        prop_assert_eq!(record.hedges + record.retries, u32::from(attempts.contains("+1")));
        prop_assert_eq!(record.fallback, attempts.contains("+f"));
        if let Some((_, after)) = attempts.split_once("+f") {
            prop_assert_eq!(after.split_whitespace().count(), 2, "{}", attempts);
        }
    }
}
