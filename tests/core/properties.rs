//! What holds for any request.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use goodput::{Cancelled, Finish, Objective, Outcome, Record, Settled, Slo, TrackExt, Usage};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use proptest::{collection, option, sample};

use crate::rig::{Rig, chat};

#[derive(Debug, Clone)]
enum Step {
    Wait(Duration),
    Tokens(u64),
    Usage(u64),
    FinishReason,
    Upkeep,
}

type Request = (Vec<Step>, Outcome);

fn request() -> impl Strategy<Value = Request> {
    let step = prop_oneof![
        4 => (0..60_000_000_u64).prop_map(|nanos| Step::Wait(Duration::from_nanos(nanos))),
        4 => (0..4_u64).prop_map(Step::Tokens),
        1 => (0..30_u64).prop_map(Step::Usage),
        1 => Just(Step::FinishReason),
        1 => Just(Step::Upkeep),
    ];
    let outcome = prop_oneof![Just(Outcome::Completed), sample::select(Outcome::ALL)];
    (collection::vec(step, 0..14), outcome)
}

/// Microseconds for each timed objective.
fn limits() -> impl Strategy<Value = [Option<u64>; 6]> {
    let limits = proptest::array::uniform6(option::of(1..200_000_u64));
    limits.prop_filter("an SLO needs a limit", |limits| {
        limits.iter().any(Option::is_some)
    })
}

fn slo(limits: [Option<u64>; 6], looser_by: [u64; 6]) -> Slo {
    use goodput::SloBuilder as B;
    let setters = [B::ttft, B::ttlt, B::e2e, B::tpot, B::max_gap, B::p99_gap];
    let mut slo = Slo::builder().cancelled(Cancelled::MissIfLate);
    for ((set, limit), more) in setters.into_iter().zip(limits).zip(looser_by) {
        if let Some(limit) = limit {
            slo = set(slo, Duration::from_micros(limit + more));
        }
    }
    slo.build().unwrap()
}

fn play(rig: &Rig, (steps, outcome): &Request) -> Settled {
    let mut tracker = rig.monitor.start();
    for step in steps {
        match *step {
            Step::Wait(time) => rig.clock.advance(time),
            Step::Tokens(count) => tracker.tokens(count),
            Step::Usage(output) => _ = tracker.handle().set_usage(Usage::new().output(output)),
            Step::FinishReason => tracker.finish_reason(Finish::Stop),
            Step::Upkeep => rig.monitor.upkeep(),
        }
    }
    tracker.finish(*outcome)
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_adapters_output_is_their_input(items: Vec<Result<u32, i8>>) {
        let rig = Rig::new(chat());
        let start = || rig.monitor.start();
        let source = || items.iter().copied();
        prop_assert!(source().flatten().track_items(start()).without_end_marker().eq(source().flatten()));
        prop_assert!(source().track_results(start()).without_end_marker().eq(source()));
        prop_assert!(source().track_with(start(), |_, tracker| tracker.end(Outcome::Failed)).eq(source()));
        let streamed = stream::iter(source()).track_results(start()).without_end_marker().collect::<Vec<_>>();
        prop_assert_eq!(&futures_executor::block_on(streamed), &items);
    }

    #[test]
    fn good_miss_and_excluded_add_up_to_the_records(limits in limits(), requests in collection::vec(request(), 0..8)) {
        let rig = Rig::new(slo(limits, [0; 6]));
        let verdicts: Vec<_> = requests.iter().map(|request| *play(&rig, request).verdict()).collect();
        let main = rig.figures().main;
        prop_assert_eq!(main.good + main.miss + main.excluded, requests.len() as u64);
        prop_assert_eq!(main.miss, verdicts.iter().filter(|verdict| verdict.is_miss()).count() as u64);
        let failures = verdicts.iter().flat_map(|verdict| verdict.failed()).count();
        prop_assert_eq!(main.failed.values().sum::<u64>(), failures as u64);
    }

    #[test]
    fn a_record_read_back_is_the_same_and_gets_the_same_verdict(limits in limits(), request in request()) {
        let slo = slo(limits, [0; 6]);
        let done = play(&Rig::new(slo.clone()), &request);
        let read: Record = serde_json::from_str(&serde_json::to_string(&done).unwrap()).unwrap();
        prop_assert_eq!(&read, done.record());
        prop_assert_eq!(&slo.judge(&read), done.verdict());
    }

    #[test]
    fn loosening_a_limit_never_makes_a_miss(
        limits in limits(),
        looser_by in proptest::array::uniform6(0..100_000_u64),
        request in request(),
    ) {
        let done = play(&Rig::new(slo(limits, [0; 6])), &request);
        let loose = slo(limits, looser_by).judge(done.record());
        prop_assert!(loose.is_good() || !done.verdict().is_good());
        prop_assert!(loose.failed().all(|objective| done.verdict().failed().any(|o| o == objective)));
    }

    #[test]
    fn upkeep_changes_no_time(limits in limits(), (steps, outcome) in request()) {
        let rig = Rig::new(slo(limits, [0; 6]));
        let unwatched = steps.iter().filter(|step| !matches!(step, Step::Upkeep)).cloned().collect();
        let times = |steps| {
            let done = play(&rig, &(steps, outcome));
            Objective::TIMED.iter().map(|&time| done.record().time(time)).collect::<Vec<_>>()
        };
        prop_assert_eq!(times(unwatched), times(steps));
    }

    #[test]
    fn p99_gap_is_the_nearest_rank(mut gaps in collection::vec(0..500_u64, 1..450)) {
        let done = Rig::new(chat()).with_gaps(gaps.iter().copied().map(Duration::from_micros));
        gaps.sort_unstable();
        let rank = (gaps.len() * 99).div_ceil(100);
        prop_assert_eq!(done.record().p99_gap, Some(Duration::from_micros(gaps[rank - 1])));
        prop_assert_eq!(done.record().max_gap, gaps.last().copied().map(Duration::from_micros));
    }
}
