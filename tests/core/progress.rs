//! Telling a hung service from a busy one.

use goodput::Progress::{Failing, Flowing, Idle, Stalled};
use goodput::{Outcome, Progress, Tracker};

use crate::rig::Rig;

const CHAT: &str = "
    class.chat = { ttft = '1s', tpot = '40ms', max_gap = '5s' }
    label.backend.windows = true
    label.tenant = {}
";

impl Rig {
    /// The progress after this many seconds, with upkeep as often as the thread does it.
    fn after(&self, seconds: u64) -> Progress {
        self.monitor.upkeep();
        for _ in 0..4 * seconds {
            self.wait(250);
            self.monitor.upkeep();
        }
        self.monitor.progress()
    }

    fn streaming(&self) -> Tracker {
        self.play(&[(1, 1)])
    }

    fn fail(&self, times: usize, outcome: Outcome) {
        (0..times).for_each(|_| self.monitor.start().end(outcome));
    }
}

#[test]
fn two_silent_streams_are_a_stall_until_any_output() {
    let rig = Rig::toml(CHAT);
    assert_eq!(rig.after(60), Idle);
    let (mut first, _second) = (rig.streaming(), rig.streaming());
    assert_eq!(
        [rig.after(5), rig.after(1), rig.after(600)],
        [Flowing, Stalled, Stalled]
    );
    assert_eq!(rig.page().get("llm_progress_state"), Some(2.0));
    first.tokens(1);
    assert_eq!(rig.after(0), Flowing);
}

#[test]
fn one_stuck_stream_is_no_stall_even_as_others_arrive() {
    let rig = Rig::toml(CHAT);
    let _stuck = rig.streaming();
    for _ in 0..3 {
        assert_eq!(rig.after(60), Flowing);
        let mut newcomer = rig.monitor.start();
        rig.wait(700);
        assert_eq!(rig.after(0), Flowing);
        newcomer.tokens(1);
        newcomer.end(Outcome::Completed);
    }
}

#[test]
fn first_tokens_get_their_own_limit_if_it_is_longer() {
    let rig = Rig::toml("class.long = { ttft = '90s', max_gap = '5s' }");
    let _prefills = [rig.monitor.start(), rig.monitor.start()];
    assert_eq!([rig.after(90), rig.after(1)], [Flowing, Stalled]);
}

#[test]
fn arrivals_and_clients_that_give_up_do_not_restart_the_time() {
    let rig = Rig::toml(CHAT);
    let mut older = rig.streaming();
    let states = [(); 7].map(|()| {
        let newer = rig.monitor.start();
        let state = rig.after(1);
        std::mem::replace(&mut older, newer).end(Outcome::Cancelled);
        state
    });
    assert_eq!(states[4..], [Flowing, Stalled, Stalled]);
}

#[test]
fn a_pause_and_a_whole_answer_wait_for_nothing() {
    let rig = Rig::toml(CHAT);
    let streams = [rig.streaming(), rig.streaming()];
    let pauses = streams.each_ref().map(|it| it.handle().pause("tool"));
    assert_eq!(rig.after(60), Idle);
    drop(pauses);
    assert_eq!([rig.after(4), rig.after(2)], [Flowing, Stalled]);
}

#[test]
fn a_call_that_is_not_streamed_waits_once_its_miss_is_certain() {
    let rig = Rig::toml(CHAT);
    let calls = [rig.monitor.start(), rig.monitor.start()];
    for call in &calls {
        call.handle().set_streamed(false).set_target_tokens(1001);
    }
    assert_eq!([rig.after(41), rig.after(1)], [Idle, Stalled]);
}

#[test]
fn whole_calls_show_a_hang_though_their_clients_give_up_before_they_are_due() {
    for (generates, minutes) in [(true, 10), (false, 2)] {
        let rig = Rig::toml(CHAT);
        let two_calls_for = |seconds| {
            let calls = [(); 2].map(|()| rig.monitor.start());
            for call in calls.iter().map(Tracker::handle) {
                call.set_streamed(false);
                if !generates {
                    call.set_generates_nothing(None);
                }
            }
            let progress = rig.after(seconds);
            calls.into_iter().for_each(|mut call| call.abandon());
            progress
        };
        for _ in 0..minutes {
            assert_eq!(two_calls_for(60), Idle, "{generates}");
        }
        assert_eq!(two_calls_for(1), Stalled, "{generates}");
        rig.complete(&[(1, 1)]);
        assert_eq!(two_calls_for(60), Idle, "{generates}");
    }
}

impl Rig {
    fn whole_call(&self, tokens: u64) -> Tracker {
        let call = self.monitor.start();
        call.handle().set_streamed(false).set_target_tokens(tokens);
        call
    }
}

#[test]
fn each_whole_call_is_held_to_its_own_time() {
    // These get 161 s and 9 s.
    let (long, short) = (4001, 201);
    let rig = Rig::toml(CHAT);
    let two_for = |tokens, seconds| {
        let _calls = [(); 2].map(|()| rig.whole_call(tokens));
        rig.after(seconds)
    };
    assert_eq!([two_for(long, 10), two_for(short, 5)], [Idle; 2]);
    let _beside = rig.whole_call(long);
    assert_eq!(two_for(short, 5), Stalled);
}

#[test]
fn embeddings_that_are_answered_beside_a_stuck_stream_are_no_stall() {
    let rig = Rig::toml(CHAT);
    let _stuck = rig.monitor.start();
    for _ in 0..200 {
        let calls = [(); 2].map(|()| rig.whole_call(0));
        for call in &calls {
            call.handle().set_generates_nothing(None);
        }
        assert_eq!(rig.after(1), Flowing);
        drop(calls.map(|call| call.finish(Outcome::Completed)));
    }
}

#[test]
fn only_five_failures_with_no_output_meanwhile_are_failing() {
    let rig = Rig::toml(CHAT);
    for outcome in [Outcome::Rejected, Outcome::Cancelled, Outcome::Invalid] {
        rig.fail(9, outcome);
    }
    rig.fail(4, Outcome::Failed);
    assert_eq!(rig.after(1), Idle);
    let stream = rig.streaming();
    rig.fail(9, Outcome::Failed);
    assert_eq!(rig.after(0), Flowing);
    stream.finish(Outcome::Completed);
    rig.fail(5, Outcome::Failed);
    assert_eq!(rig.after(0), Failing);
}

#[test]
fn timeouts_with_no_answer_are_failures_and_a_try_after_them_is_not_held_up() {
    let rig = Rig::toml(CHAT);
    rig.fail(5, Outcome::TimedOut);
    assert_eq!([rig.after(14), rig.after(1)], [Failing, Idle]);
    let mut trial = rig.monitor.start();
    assert_eq!(rig.after(1), Flowing);
    trial.end(Outcome::Failed);
    assert_eq!(rig.after(0), Failing);
}

#[test]
fn an_embedding_or_an_empty_answer_does_not_hide_streams_that_hang() {
    let rig = Rig::toml(CHAT);
    let _streams = [rig.streaming(), rig.streaming()];
    for outcome in [Outcome::Completed, Outcome::Unreadable].repeat(3) {
        rig.after(1);
        rig.monitor.start().end(outcome);
    }
    assert_eq!(rig.after(0), Stalled);
}

#[test]
fn a_server_that_refuses_connections_is_failing_while_its_old_streams_go_on() {
    let rig = Rig::toml(CHAT);
    let mut old = rig.streaming();
    let mut refused = rig.monitor.start();
    refused.handle().note_refused_connection();
    refused.end(Outcome::Failed);
    assert_eq!(rig.monitor.progress(), Failing);
    rig.wait(20);
    old.tokens(1);
    assert_eq!(rig.after(1), Failing);
    rig.complete(&[(1, 10)]);
    assert_eq!(rig.after(0), Flowing);
}

#[test]
fn a_replica_that_is_out_is_tried_again_with_one_request() {
    let rig = Rig::toml(CHAT);
    let streams = [rig.streaming(), rig.streaming()];
    assert_eq!(rig.after(10), Stalled);
    for mut stream in streams {
        stream.end(Outcome::Cancelled);
    }
    for _ in 0..3 {
        assert_eq!([rig.after(14), rig.after(1)], [Stalled, Idle]);
        let mut trial = rig.monitor.start();
        assert_eq!([rig.after(0), rig.after(30)], [Stalled; 2]);
        trial.end(Outcome::Cancelled);
    }
    assert_eq!(rig.after(15), Idle);
    rig.complete(&[(1, 100)]);
    let _next = rig.monitor.start();
    assert_eq!(rig.after(0), Flowing);
}

#[test]
fn each_value_of_a_label_with_windows_has_its_own() {
    let rig = Rig::toml(CHAT);
    let mut streams = ["a", "b", "b"].map(|backend| {
        let stream = rig.streaming();
        stream
            .handle()
            .set_label("backend", backend)
            .set_label("tenant", "t");
        stream
    });
    for _ in 0..6 {
        streams[0].tokens(1);
        assert_eq!(rig.after(1), Flowing);
    }
    let of = |label, value| rig.monitor.progress_by(label, value);
    assert_eq!(
        ["a", "b", "c"].map(|it| of("backend", it)),
        [Flowing, Stalled, Idle].map(Some)
    );
    assert_eq!(of("tenant", "t"), None);
    assert_eq!(rig.monitor.snapshot().progress_by["backend"]["b"], Stalled);
    let series = r#"llm_label_progress_state{label="backend",value="b"}"#;
    assert_eq!(rig.page().get(series), Some(2.0));
}

#[test]
fn a_record_names_its_replica() {
    let slo = crate::rig::chat();
    let rig = Rig::build(goodput::Monitor::builder(slo).replica("own"));
    let (plain, forwarded) = (rig.streaming(), rig.streaming());
    forwarded.handle().set_replica("other");
    let replica = |it: Tracker| it.finish(Outcome::Completed).record().replica.clone();
    assert_eq!(
        [plain, forwarded].map(replica),
        ["own", "other"].map(|it| Some(it.into()))
    );
}

#[test]
fn a_submitted_time_beyond_all_measure_is_only_a_miss() {
    let rig = crate::implied::rig("ttlt = '1s'");
    rig.wait(1000);
    let record = serde_json::from_str(r#"{"ttlt_ms":1e30}"#).unwrap();
    rig.monitor.submit(record).unwrap();
    assert_eq!(rig.figures().main.miss, 1);
}
