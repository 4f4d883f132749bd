//! The cause of a live miss, beside the other open requests.

use goodput::{Cause, Outcome, Settled, Slo, Tracker, Usage};

use crate::rig::{Rig, chat, ms};

fn rig() -> Rig {
    let slo = Slo::builder()
        .ttft(ms(1000))
        .tpot(ms(100))
        .max_gap(ms(1000));
    Rig::new(slo.build().unwrap())
}

fn with_prompt(rig: &Rig, tokens: u64) -> Tracker {
    let tracker = rig.monitor.start();
    tracker.handle().set_usage(Usage::new().input(tokens));
    tracker
}

/// Lets time pass, with upkeep, while these streams get a token every 50 ms.
fn run(rig: &Rig, millis: u64, flowing: &mut [&mut Tracker]) {
    for _ in 0..millis / 50 {
        rig.wait(50);
        flowing.iter_mut().for_each(|stream| stream.tokens(1));
        rig.monitor.upkeep();
    }
}

/// Two streams that have been flowing for a second.
fn two_streams(rig: &Rig) -> [Tracker; 2] {
    let [mut one, mut other] = [(); 2].map(|()| with_prompt(rig, 500));
    run(rig, 1000, &mut [&mut one, &mut other]);
    [one, other]
}

fn end(rig: &Rig, mut stream: Tracker) -> Settled {
    run(rig, 50, &mut [&mut stream]);
    let settled = stream.finish(Outcome::Completed);
    let saved = serde_json::from_str(&serde_json::to_string(&settled).unwrap()).unwrap();
    let config = rig.monitor.config();
    let class = config.class_of(&saved).1;
    assert_eq!(class.diagnose(&saved).as_ref(), settled.diagnosis());
    settled
}

fn cause(settled: &Settled) -> Option<Cause> {
    settled.verdict().cause()
}

#[test]
fn a_stall_that_all_share_is_a_freeze_even_for_a_request_that_had_not_begun() {
    let rig = rig();
    let [one, _other] = two_streams(&rig);
    run(&rig, 1000, &mut []);
    // It came too late to have begun the stall.
    let newcomer = with_prompt(&rig, 50_000);
    run(&rig, 2000, &mut []);
    let (one, newcomer) = (end(&rig, one), end(&rig, newcomer));
    assert_eq!(one.record().shared_stall, Some(ms(3000)));
    assert_eq!(newcomer.record().shared_stall, Some(ms(2000)));
    assert_eq!([cause(&one), cause(&newcomer)], [Some(Cause::Freeze); 2]);
}

#[test]
fn a_stall_is_a_streams_own_while_another_flows_or_it_is_alone() {
    let rig = rig();
    let [one, mut other] = two_streams(&rig);
    run(&rig, 3000, &mut [&mut other]);
    let one = end(&rig, one);
    run(&rig, 3000, &mut []);
    for settled in [one, end(&rig, other)] {
        assert_eq!(settled.record().shared_stall, None);
        assert_eq!(cause(&settled), Some(Cause::Stall));
    }
}

#[test]
fn two_stuck_streams_are_no_freeze_while_others_come_and_go() {
    let rig = rig();
    let [one, _other] = two_streams(&rig);
    for _ in 0..10 {
        let mut passing = rig.monitor.start();
        run(&rig, 300, &mut [&mut passing]);
        passing.finish(Outcome::Completed);
        run(&rig, 300, &mut []);
    }
    assert_eq!(cause(&end(&rig, one)), Some(Cause::Stall));
}

#[test]
fn a_gateway_sees_the_freeze_of_one_replica() {
    let rig = rig();
    let [one, other] = two_streams(&rig);
    let mut elsewhere = rig.monitor.start();
    for (stream, replica) in [(&one, "a"), (&other, "a"), (&elsewhere, "b")] {
        stream.handle().set_replica(replica);
    }
    run(&rig, 3000, &mut [&mut elsewhere]);
    assert_eq!(cause(&end(&rig, one)), Some(Cause::Freeze));
}

#[test]
fn a_stall_is_tied_to_a_prompt_only_if_that_is_long_enough_to_account_for_it() {
    // The streams' own prompts took 0.1 ms a token.
    for (tokens, expected) in [(20_000, Cause::LongPromptNearby), (2000, Cause::Freeze)] {
        let rig = rig();
        let [one, _other] = two_streams(&rig);
        let long = with_prompt(&rig, tokens);
        run(&rig, 3000, &mut []);
        let (one, long) = (end(&rig, one), end(&rig, long));
        assert_eq!(one.record().nearby_prompt_tokens, Some(tokens));
        assert_eq!(cause(&one), Some(expected));
        let names_it = one
            .diagnosis()
            .unwrap()
            .to_string()
            .contains("20000 tokens");
        assert_eq!(names_it, expected == Cause::LongPromptNearby);
        assert_eq!(cause(&long), Some(Cause::Waiting));
    }
}

#[test]
fn requests_that_only_queue_share_no_stall() {
    let rig = Rig::new(chat());
    let [one, _other] = [(); 2].map(|()| rig.monitor.start());
    run(&rig, 3000, &mut []);
    assert_eq!(cause(&end(&rig, one)), Some(Cause::Waiting));
}

#[test]
fn an_ending_outranks_a_slow_pace_but_a_timeout_only_follows_from_it() {
    for (outcome, expected) in [
        (Outcome::CutOff, Cause::Ending),
        (Outcome::Failed, Cause::Ending),
        (Outcome::Rejected, Cause::Shed),
        (Outcome::TimedOut, Cause::Decoding),
        (Outcome::Cancelled, Cause::Decoding),
    ] {
        let slow = rig().play(&[(1, 100), (1, 400), (1, 700)]).finish(outcome);
        assert_eq!(cause(&slow), Some(expected), "{outcome}");
    }
}

#[test]
fn output_that_comes_at_once_or_in_bursts_is_buffering() {
    let in_bursts = |times: &[u64]| {
        let chunks: Vec<_> = times.iter().flat_map(|&at| [(1, at); 30]).collect();
        rig().complete(&chunks)
    };
    let buffered: [&[u64]; 3] = [&[1800], &[1200, 2400, 3600], &[900, 2100, 3300]];
    for times in buffered {
        assert_eq!(
            cause(&in_bursts(times)),
            Some(Cause::Buffering),
            "{times:?}"
        );
    }
    assert_eq!(in_bursts(&[900, 2100, 3300]).record().bursts, Some(3));
    assert_eq!(cause(&in_bursts(&[9000, 9100, 9200])), Some(Cause::Waiting));
    assert_eq!(cause(&in_bursts(&[10, 2000])), Some(Cause::Stall));
}

#[test]
fn a_quick_answer_after_a_known_queue_is_no_buffering() {
    let rig = rig();
    let tracker = rig.play(&[(1, 1800); 30]);
    tracker.handle().add_stage("upstream_queue", ms(1700));
    let settled = tracker.finish(Outcome::Completed);
    assert_eq!(cause(&settled), Some(Cause::Waiting));
}
