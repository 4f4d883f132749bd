//! An agent's turn whose first model call gave a finish reason, and which then ran a tool.

use goodput::{Finish, Outcome, TrackExt, Tracker};

use crate::rig::{Rig, chat, failed, ms};

fn after_a_tool(rig: &Rig) -> Tracker {
    let mut tracker = rig.play(&[(1, 0)]);
    tracker.finish_reason(Finish::Stop);
    let _running = tracker.handle().pause("tool");
    rig.wait(9000);
    tracker
}

fn end_source(tracker: Tracker) {
    let items = std::iter::empty::<()>().track_with(tracker, |_, _| {});
    assert_eq!(items.count(), 0);
}

#[test]
fn a_turn_is_whole_only_at_a_finish_reason_after_its_last_pause() {
    type End = fn(&Rig, Tracker);
    let endings: [(End, Outcome); 4] = [
        (|_, tracker| drop(tracker), Outcome::Dropped),
        (|_, mut tracker| tracker.abandon(), Outcome::Cancelled),
        (|_, tracker| end_source(tracker), Outcome::CutOff),
        (
            |rig, _open| rig.monitor.shutdown().unwrap(),
            Outcome::CutOff,
        ),
    ];
    for (end, unfinished) in endings {
        for (tokens, finishes) in [(0, false), (1, false), (0, true), (1, true)] {
            let rig = Rig::new(chat());
            let mut tracker = after_a_tool(&rig);
            tracker.tokens(tokens);
            if finishes {
                tracker.finish_reason(Finish::Stop);
            }
            end(&rig, tracker);
            let settled = rig.only();
            let expected = if finishes {
                Outcome::Completed
            } else {
                unfinished
            };
            assert_eq!(settled.record().outcome, expected, "{tokens} tokens");
            assert_eq!(settled.verdict().is_miss(), !finishes);
        }
    }
}

#[test]
fn a_source_that_ends_while_a_tool_runs_is_cut_off() {
    let rig = Rig::new(chat());
    let mut tracker = rig.play(&[(1, 0)]);
    let _running = tracker.handle().pause("tool");
    tracker.finish_reason(Finish::Stop);
    end_source(tracker);
    assert_eq!(rig.only().record().outcome, Outcome::CutOff);
}

#[test]
fn a_hang_after_the_tool_is_a_miss_while_it_hangs() {
    let rig = Rig::new(chat());
    let tracker = after_a_tool(&rig);
    rig.wait(5000);
    assert_eq!(rig.figures().main.miss, 0);
    rig.wait(1);
    assert_eq!(rig.figures().main.miss, 1);
    rig.wait(999);
    let settled = tracker.finish(Outcome::Completed);
    assert_eq!(settled.record().max_gap, Some(ms(6000)));
    assert_eq!(failed(rig.only().verdict()), ["max_gap"]);
}

#[test]
fn a_pause_is_taken_out_of_the_gap_even_if_a_finish_reason_comes_before_the_next_chunk() {
    let rig = Rig::new(chat());
    let mut tracker = after_a_tool(&rig);
    tracker.finish_reason(Finish::Stop);
    rig.wait(10);
    tracker.tokens(1);
    let settled = tracker.finish(Outcome::Completed);
    let record = settled.record();
    assert_eq!([record.max_gap, record.tpot], [Some(ms(10)), None]);
}

#[test]
fn a_shutdown_after_a_tool_cuts_off_a_turn_whose_timeline_was_kept() {
    for (limits, reasons) in [("p99_gap = '1s'", 0), ("ttft = '1s'", 1)] {
        let rig = Rig::toml(&format!("class.c = {{ {limits} }}"));
        let mut tracker = rig.monitor.start();
        tracker.reasoning(reasons);
        tracker.tokens(1);
        tracker.finish_reason(Finish::Stop);
        drop(tracker.handle().pause("tool"));
        rig.monitor.shutdown().unwrap();
        assert_eq!(rig.only().record().outcome, Outcome::CutOff, "{limits}");
    }
}

#[test]
fn a_shutdown_does_not_pass_a_slow_turn_that_repeats_its_finish_reason() {
    let rig = Rig::new(chat());
    let mut tracker = after_a_tool(&rig);
    for _ in 0..1100 {
        rig.wait(100);
        tracker.tokens(1);
        tracker.finish_reason(Finish::Stop);
    }
    rig.monitor.shutdown().unwrap();
    assert_eq!(rig.only().verdict().to_string(), "unjudged: tpot");
}

#[test]
fn the_wait_for_the_next_calls_first_token_is_no_decode() {
    let rig = Rig::new(chat());
    let mut tracker = rig.play(&[(1, 100), (1, 121), (1, 142)]);
    let running = tracker.handle().pause("tool");
    rig.wait(3000);
    drop(running);
    for gap in [800, 21, 21] {
        rig.wait(gap);
        tracker.tokens(1);
    }
    let settled = tracker.finish(Outcome::Completed);
    assert_eq!(settled.record().tpot, Some(ms(21)));
    assert_eq!(settled.record().max_gap, Some(ms(800)));
}

#[test]
fn a_pause_after_every_token_does_not_hide_a_slow_pace() {
    let rig = Rig::new(chat());
    let mut tracker = rig.play(&[(1, 0)]);
    for _ in 0..50 {
        let checking = tracker.handle().pause("guardrail");
        rig.wait(1);
        drop(checking);
        rig.wait(500);
        tracker.tokens(1);
    }
    assert_eq!(
        tracker.finish(Outcome::Completed).record().tpot,
        Some(ms(500))
    );
}

#[test]
fn tokens_that_only_framed_a_tool_call_do_not_quicken_a_turns_pace() {
    let rig = Rig::new(chat());
    let mut tracker = rig.monitor.start();
    for _call in 0..2 {
        for _ in 0..8 {
            rig.wait(50);
            tracker.text(" word");
        }
        let _running = tracker.handle().pause("tool");
        rig.wait(1000);
    }
    tracker.handle().set_usage(goodput::Usage::new().output(36));
    assert_eq!(
        tracker.finish(Outcome::Completed).record().tpot,
        Some(ms(50))
    );
}
