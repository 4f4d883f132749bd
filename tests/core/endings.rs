//! Every way to end a request settles it exactly once, with the right outcome.

use std::marker::PhantomPinned;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::task::Poll;
use std::{iter, thread};

use futures_executor::block_on;
use futures_util::stream::{self, FusedStream};
use futures_util::{FutureExt, Stream, StreamExt};
use goodput::{Finish, Monitor, Outcome, RequestHandle, StageGuard, TrackExt, Tracker, Voucher};

use crate::rig::{Rig, chat, failed};

/// Runs one request, and gives its outcome and tokens.
fn ending(request: impl FnOnce(Tracker)) -> (Outcome, u64) {
    let rig = Rig::new(chat());
    request(rig.monitor.start());
    let done = rig.only();
    (done.record().outcome, done.record().output_tokens.unwrap())
}

/// The ending of `track_results` when the consumer polls so many times, on both kinds of source.
fn results(items: &[Result<u32, ()>], polls: usize) -> (Outcome, u64) {
    let as_iterator = ending(|tracker| {
        let mut tracked = items
            .iter()
            .copied()
            .track_results(tracker)
            .without_end_marker();
        (0..polls).for_each(|poll| assert_eq!(tracked.next(), items.get(poll).copied()));
    });
    let as_stream = ending(|tracker| {
        let mut tracked = stream::iter(items.iter().copied())
            .track_results(tracker)
            .without_end_marker();
        for poll in 0..polls {
            assert_eq!(
                tracked.next().now_or_never(),
                Some(items.get(poll).copied())
            );
        }
    });
    assert_eq!(as_iterator, as_stream);
    as_stream
}

/// `t` is a token, `.` the finish reason and `!` an error.
fn observe(event: &char, tracker: &mut Tracker) {
    match event {
        't' => tracker.tokens(1),
        '.' => tracker.finish_reason(Finish::Stop),
        '!' => tracker.end(Outcome::Failed),
        _ => {}
    }
}

fn events(events: &str, taken: usize) -> (Outcome, u64) {
    ending(|tracker| {
        events
            .chars()
            .track_with(tracker, observe)
            .take(taken)
            .for_each(drop)
    })
}

#[test]
fn a_source_that_runs_out_has_completed() {
    assert_eq!(results(&[], 1), (Outcome::Completed, 0));
    assert_eq!(results(&[Ok(1)], 2), (Outcome::Completed, 1));
}

#[test]
fn polling_after_the_end_changes_nothing() {
    assert_eq!(results(&[Ok(1), Ok(2)], 9), (Outcome::Completed, 2));
}

#[test]
fn an_error_fails_the_request_and_later_items_pass_uncounted() {
    assert_eq!(results(&[Err(())], 2), (Outcome::Failed, 0));
    assert_eq!(results(&[Ok(1), Err(())], 2), (Outcome::Failed, 1));
    assert_eq!(
        results(&[Ok(1), Err(()), Ok(2), Err(())], 5),
        (Outcome::Failed, 1)
    );
}

#[test]
fn a_consumer_that_leaves_has_cancelled() {
    assert_eq!(results(&[Ok(0); 10], 0), (Outcome::Cancelled, 0));
    assert_eq!(results(&[Ok(0); 10], 2), (Outcome::Cancelled, 2));
}

#[test]
fn a_consumer_that_leaves_a_whole_answer_has_not() {
    assert_eq!(events("tt.u", 3), (Outcome::Completed, 2));
    assert_eq!(events("tt.u", 2), (Outcome::Cancelled, 2));
}

#[test]
fn a_finish_reason_is_not_the_end() {
    assert_eq!(events("tt.", 9), (Outcome::Completed, 2));
    assert_eq!(events("t.t", 9), (Outcome::Completed, 2));
    assert_eq!(events("tt.!", 9), (Outcome::Failed, 2));
}

#[test]
fn an_answer_that_goes_on_after_its_finish_reason_needs_another() {
    assert_eq!(events("t.tt", 9), (Outcome::CutOff, 3));
    assert_eq!(events("t.ttt", 4), (Outcome::Cancelled, 3));
    assert_eq!(events("t.tt.", 9), (Outcome::Completed, 3));
    assert_eq!(events("t.tu", 3), (Outcome::Completed, 2));
    let pushed = ending(|mut tracker| {
        "t.tt".chars().for_each(|it| observe(&it, &mut tracker));
        assert!(!tracker.is_whole());
    });
    assert_eq!(pushed, (Outcome::Dropped, 3));
}

#[test]
fn an_engine_thread_that_dies_cuts_the_answer_off() {
    let (sender, receiver) = mpsc::channel();
    let engine = thread::spawn(move || (0..3).for_each(|_| sender.send('t').unwrap()));
    let ended = ending(|tracker| {
        receiver
            .into_iter()
            .track_with(tracker, observe)
            .for_each(drop)
    });
    engine.join().unwrap();
    assert_eq!(ended, (Outcome::CutOff, 3));
}

#[test]
fn a_source_without_an_end_marker_completes_at_its_end() {
    let tracked = |tracker| {
        "ttt"
            .chars()
            .track_with(tracker, observe)
            .without_end_marker()
    };
    assert_eq!(
        ending(|tracker| tracked(tracker).for_each(drop)),
        (Outcome::Completed, 3)
    );
}

#[test]
fn a_tracker_that_is_let_go_is_dropped_unless_its_answer_was_whole() {
    assert_eq!(ending(drop), (Outcome::Dropped, 0));
    assert_eq!(
        ending(|mut tracker| tracker.finish_reason(Finish::Stop)),
        (Outcome::Completed, 0)
    );
    assert_eq!(
        ending(|mut tracker| tracker.abandon()),
        (Outcome::Cancelled, 0)
    );
}

fn two_then_panic() -> impl Iterator<Item = char> {
    "t.".chars()
        .chain(iter::from_fn(|| panic!("the engine broke")))
}

#[test]
fn a_panic_drops_the_request() {
    let ended = ending(|tracker| {
        let consume = || two_then_panic().track_with(tracker, observe).for_each(drop);
        catch_unwind(AssertUnwindSafe(consume)).unwrap_err();
    });
    assert_eq!(ended, (Outcome::Dropped, 1));

    let in_the_consumer = ending(|tracker| {
        let consume = || {
            (0..3)
                .track_items(tracker)
                .without_end_marker()
                .for_each(|item| assert_ne!(item, 0, "the consumer broke"))
        };
        catch_unwind(AssertUnwindSafe(consume)).unwrap_err();
    });
    assert_eq!(in_the_consumer, (Outcome::Dropped, 1));
}

#[test]
fn a_panic_that_is_caught_before_the_adapter_drops_is_no_cancellation() {
    let ended = ending(|tracker| {
        let tracked = stream::iter(two_then_panic().map(u32::from))
            .track_items(tracker)
            .without_end_marker();
        let caught: Vec<_> = block_on(AssertUnwindSafe(tracked).catch_unwind().collect());
        assert!(caught[2].is_err());
    });
    assert_eq!(ended, (Outcome::Dropped, 2));
}

#[test]
fn the_first_end_wins_and_finish_gives_its_result() {
    let rig = Rig::new(chat());
    let mut tracker = rig.play(&[(1, 10), (1, 20)]);
    assert!(!tracker.is_settled());
    tracker.end(Outcome::TimedOut);
    assert!(tracker.is_settled());
    tracker.tokens(5);
    tracker.finish_reason(Finish::Stop);
    assert!(!tracker.is_whole());
    tracker.handle().set_model("late");
    let done = tracker.finish(Outcome::Completed);

    assert_eq!(done, rig.only());
    let record = done.record();
    assert_eq!(
        (record.outcome, record.output_tokens),
        (Outcome::TimedOut, Some(2))
    );
    assert_eq!((record.finish, record.model.as_deref()), (None, None));
    assert_eq!(failed(done.verdict()), ["completion"]);
}

#[test]
fn a_handle_can_decide_the_outcome_and_fetch_the_result() {
    let rig = Rig::new(chat());
    let tracker = rig.monitor.start();
    let request = tracker.handle().clone();
    request
        .set_outcome(Outcome::TimedOut)
        .set_outcome(Outcome::Failed);
    assert!(request.settled().is_none());
    (0..2)
        .track_items(tracker)
        .without_end_marker()
        .for_each(drop);
    assert_eq!(request.settled(), Some(&rig.only()));
    assert_eq!(rig.only().record().outcome, Outcome::TimedOut);
}

#[test]
fn a_fused_stream_that_is_terminated_with_its_last_item_has_completed() {
    let ended = ending(|tracker| {
        let mut tracked = Box::pin(
            stream::once(async { 7 })
                .track_items(tracker)
                .without_end_marker(),
        );
        while !tracked.is_terminated() {
            assert_eq!(block_on(tracked.next()), Some(7));
        }
    });
    assert_eq!(ended, (Outcome::Completed, 1));
}

#[test]
fn a_pending_source_is_neither_a_token_nor_an_end() {
    let ended = ending(|tracker| {
        let mut tracked = stream::poll_fn(|_| Poll::<Option<u32>>::Pending)
            .track_items(tracker)
            .without_end_marker();
        assert_eq!(tracked.next().now_or_never(), None);
    });
    assert_eq!(ended, (Outcome::Cancelled, 0));
}

#[test]
fn a_callback_that_panics_breaks_neither_the_stream_nor_later_callbacks() {
    let rig = Rig::build(Monitor::builder(chat()).on_record(|_| panic!("the callback broke")));
    assert_eq!(
        (0..3)
            .track_items(rig.monitor.start())
            .without_end_marker()
            .count(),
        3
    );
    assert!(rig.only().verdict().is_good());
}

#[test]
fn a_request_outlives_its_monitor() {
    let mut tracker = Monitor::new(chat()).unwrap().start();
    tracker.tokens(3);
    assert_eq!(
        tracker.finish(Outcome::Completed).record().output_tokens,
        Some(3)
    );
}

#[test]
fn the_adapter_keeps_what_its_source_is_and_asks_for_nothing() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Monitor, Tracker, RequestHandle, StageGuard, goodput::Error)>();

    let rig = Rig::new(chat());
    let borrowed = [1, 2, 3];
    let pinned = PhantomPinned;
    let source = stream::iter(&borrowed).then(async |item| (item, pinned).0);
    fn sendable(stream: impl Stream + Send) -> (usize, Option<usize>) {
        stream.size_hint()
    }
    assert_eq!(
        sendable(source.track_items(rig.monitor.start()).without_end_marker()),
        (3, Some(3))
    );
    assert_eq!(
        borrowed
            .iter()
            .track_items(rig.monitor.start())
            .without_end_marker()
            .len(),
        3
    );
}

/// Runs an engine on its own thread, which is given the sender and the voucher.
fn vouched(engine: fn(mpsc::Sender<&'static str>, Voucher)) -> (Outcome, u64) {
    ending(|tracker| {
        let (sender, tokens) = mpsc::channel();
        let (tokens, voucher) = tokens.into_iter().track_items(tracker).until_vouched();
        let engine = thread::spawn(move || engine(sender, voucher));
        tokens.for_each(drop);
        let _ = engine.join();
    })
}

#[test]
fn a_channel_whose_engine_panics_is_cut_off() {
    let ended = vouched(|sender, voucher| {
        for sent in 0..20 {
            assert!(sent < 5, "the engine broke");
            sender.send("token").unwrap();
        }
        voucher.vouch();
    });
    assert_eq!(ended, (Outcome::CutOff, 5));
}

#[test]
fn a_producer_may_vouch_before_the_consumer_reads_or_after_it_sees_the_end() {
    for vouches_first in [true, false] {
        let ended = ending(|tracker| {
            let (tokens, voucher) = (0..3).track_items(tracker).until_vouched();
            let (request, mut voucher) = (tokens.handle().clone(), Some(voucher));
            voucher
                .take_if(|_| vouches_first)
                .into_iter()
                .for_each(Voucher::vouch);
            assert_eq!(tokens.count(), 3);
            assert_eq!(request.settled().is_some(), vouches_first);
            voucher.into_iter().for_each(Voucher::vouch);
        });
        assert_eq!(ended, (Outcome::Completed, 3));
    }
}

#[test]
fn a_consumer_that_leaves_tokens_that_were_vouched_for_has_cancelled() {
    let ended = ending(|tracker| {
        let (tokens, voucher) = (0..3).track_items(tracker).until_vouched();
        voucher.vouch();
        tokens.take(2).for_each(drop);
    });
    assert_eq!(ended, (Outcome::Cancelled, 2));
}

#[test]
fn a_consumer_that_stops_at_the_last_item_has_not_cancelled() {
    assert_eq!(results(&[Ok(0); 3], 3), (Outcome::Completed, 3));
}

#[test]
fn empty_text_is_no_chunk() {
    let rig = Rig::new(chat());
    let late = ["", "", "Hi"].into_iter().inspect(|_| rig.wait(700));
    let tracked = late.track_items(rig.monitor.start()).without_end_marker();
    assert_eq!(tracked.count(), 3);
    assert_eq!(rig.only().verdict().to_string(), "miss: ttft 2.1s > 1s");
}

#[test]
fn a_status_or_a_finish_word_means_on_a_handle_what_it_means_in_a_record() {
    let cases = [
        (Some(500), None, Outcome::Failed),
        (Some(429), Some("stop"), Outcome::Rejected),
        (Some(400), Some("abort"), Outcome::Invalid),
        (Some(302), None, Outcome::Failed),
        (Some(200), Some("abort"), Outcome::Failed),
        (None, Some("max_tokens"), Outcome::Completed),
    ];
    for (status, word, outcome) in cases {
        let rig = Rig::new(chat());
        let tracker = rig.play(&[(1, 10)]);
        status.map(|status| tracker.handle().set_status(status));
        word.map(|word| tracker.handle().set_finish_word(word));
        let live = tracker.finish(Outcome::Completed).record().clone();
        assert_eq!(live.outcome, outcome, "{status:?} {word:?}");

        let mut saved = live.clone();
        (saved.outcome, saved.finish) = (Outcome::Completed, None);
        assert_eq!(rig.monitor.submit(saved).unwrap().record(), &live);
    }
}

#[test]
fn a_status_or_a_finish_word_outranks_what_an_adapter_would_guess() {
    // `s` and `a` are the words `stop` and `abort`, `p` is a pause, and a digit is a status.
    let observe = |event: &char, tracker: &mut Tracker| match (*event, tracker.handle().clone()) {
        ('s', request) => _ = request.set_finish_word("stop"),
        ('a', request) => _ = request.set_finish_word("abort"),
        ('p', request) => drop(request.pause("tool")),
        ('4', request) => _ = request.set_status(400),
        ('5', request) => _ = request.set_status(500),
        _ => tracker.tokens(1),
    };
    for (events, taken, outcome) in [
        ("tts", 9, Outcome::Completed),
        ("ttst", 3, Outcome::Completed),
        ("tstt", 9, Outcome::CutOff),
        ("tsp", 9, Outcome::CutOff),
        ("4", 9, Outcome::Invalid),
        ("t5t", 2, Outcome::Failed),
        ("tat", 2, Outcome::Failed),
    ] {
        let tracked = |tracker| events.chars().track_with(tracker, observe).take(taken);
        assert_eq!(
            ending(|it| tracked(it).for_each(drop)).0,
            outcome,
            "{events}"
        );
    }
    let refused = ending(|tracker| {
        tracker.handle().set_status(400);
        let error = iter::once(Err::<u32, _>(())).track_results(tracker);
        error.without_end_marker().for_each(drop);
    });
    assert_eq!(refused.0, Outcome::Invalid);
}

#[test]
fn a_consumer_that_leaves_after_the_producer_has_died_was_cut_off() {
    let ended = ending(|tracker| {
        let (tokens, voucher) = (0..3).track_items(tracker).until_vouched();
        drop(voucher);
        tokens.take(1).for_each(drop);
    });
    assert_eq!(ended, (Outcome::CutOff, 1));
}

#[test]
fn only_a_real_finish_word_shows_that_the_answer_is_whole() {
    use Outcome::{Completed, CutOff, Dropped};
    for (word, of_adapter, of_tracker) in [
        ("stop", Completed, Completed),
        ("", CutOff, Dropped),
        ("None", CutOff, Dropped),
    ] {
        let rig = Rig::new(chat());
        let observe = |text: &&str, tracker: &mut goodput::Tracker| {
            tracker.text(text);
            tracker.handle().set_finish_word(word);
        };
        let events = ["a"].into_iter();
        (events.track_with(rig.monitor.start(), observe)).for_each(drop);
        observe(&"a", &mut rig.monitor.start());
        let outcomes = Vec::from_iter(rig.settled().iter().map(|it| it.record().outcome));
        assert_eq!(outcomes, [of_adapter, of_tracker], "{word:?}");
    }
}
