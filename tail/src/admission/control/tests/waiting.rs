//! Who waits, and for how long, in front of a full server.

use super::super::{Controller, Decision, LineId, Reason, StreamId, Terms};
use super::{Scripted, assert_near, first_within, whole_within};

const CHAT: LineId = LineId(0);
const BATCH: LineId = LineId(1);
const TICK: f64 = 1.0 / 128.0;

struct Full {
    controller: Controller<Scripted>,
    now: f64,
    /// Its chunks keep the server looking healthy.
    healthy: Scripted,
    open: Vec<StreamId>,
}

impl Full {
    /// All `slots` are taken. Their first chunks took 0.2 s of a limit of 2 s.
    fn new(slots: usize) -> Self {
        let mut full = Self {
            controller: Controller::new(),
            now: 100.0,
            healthy: Scripted::new(first_within(2.0)),
            open: Vec::new(),
        };
        assert_eq!(
            [0, 1].map(|rank| full.controller.add_line(rank)),
            [CHAT, BATCH]
        );
        full.healthy.chunk(0.2);
        for _ in 0..slots {
            full.arrive(CHAT, full.healthy.clone(), 0.0);
        }
        full.now += 0.2;
        for _ in 0..12 {
            full.arrive(CHAT, Scripted::new(first_within(2.0)), 0.0);
        }
        full.pass(0.75);
        (0..12).for_each(|_| full.end_newest());
        assert_eq!((full.limit(), full.open.len()), (Some(slots), slots));
        full
    }

    fn limit(&self) -> Option<usize> {
        self.controller.limit().map(|(limit, _)| limit)
    }

    /// The latest refusal, if any.
    fn take_decisions(&mut self) -> Option<Reason> {
        let mut refusal = None;
        for (_, decision) in self.controller.decisions() {
            match decision {
                Decision::Admitted(stream) => self.open.push(stream),
                Decision::Refused(reason) => refusal = Some(reason),
            }
        }
        refusal
    }

    fn arrive(&mut self, line: LineId, request: Scripted, age: f64) -> Option<Reason> {
        self.controller.arrive(line, request, age, self.now);
        self.take_decisions()
    }

    /// A request that is not streamed teaches nothing about the slots, so the limit stays.
    fn ask(&mut self, line: LineId) -> Option<Reason> {
        self.arrive(line, Scripted::unstreamed(first_within(2.0)), 0.0)
    }

    fn pass(&mut self, time: f64) -> Option<Reason> {
        self.now += time;
        self.healthy.chunk(self.now - 100.0);
        self.controller.advance(self.now);
        self.take_decisions()
    }

    fn end_newest(&mut self) {
        self.controller.release(self.open.pop().unwrap(), self.now);
        self.take_decisions();
    }

    /// Shows that the line moves at eight requests a second.
    fn serve_one(&mut self) {
        self.ask(CHAT);
        self.pass(0.125);
        self.end_newest();
    }

    fn refuse(&mut self, count: usize) {
        for _ in 0..count {
            let hopeless = Scripted::new(first_within(2.0));
            assert_eq!(self.arrive(CHAT, hopeless, 1.9), Some(Reason::Full));
        }
    }

    fn longest_line(&mut self) -> usize {
        while self.ask(CHAT).is_none() {}
        self.controller.queued(CHAT)
    }
}

#[test]
fn a_request_waits_only_while_it_can_be_on_time_and_never_over_ten_seconds() {
    for (terms, age, wait) in [
        (first_within(2.0), 0.0, 1.8),
        (first_within(2.0), 0.5, 1.3),
        (first_within(8.0), 0.0, 7.6),
        (first_within(0.2), 0.0, 0.02),
        (first_within(60.0), 5.0, 10.0),
        (whole_within(4.0), 0.0, 0.6),
        (Terms::default(), 0.0, 10.0),
    ] {
        let mut full = Full::new(4);
        assert_eq!(full.arrive(BATCH, Scripted::new(terms), age), None);
        let ticks = (1..2000).find(|_| full.pass(TICK) == Some(Reason::Expired));
        assert_near(f64::from(ticks.unwrap()) * TICK, wait, 1.5 * TICK);
    }
}

#[test]
fn the_more_are_refused_the_shorter_the_line_is_kept() {
    // In the 1.8 s that a request can wait, 14.4 are served: twice that, that, and a quarter.
    for (refused, length) in [(3, 29), (4, 15), (10, 15), (11, 4)] {
        let mut full = Full::new(4);
        full.serve_one();
        full.refuse(refused);
        assert_eq!(full.longest_line(), length, "after {refused}");
    }
}

#[test]
fn the_line_is_not_cut_short_while_the_server_often_has_room() {
    for (served_from_the_line, length) in [(1, 15), (50, 4)] {
        let mut full = Full::new(32);
        (0..served_from_the_line).for_each(|_| full.serve_one());
        full.refuse(50);
        assert_eq!(full.longest_line(), length);
    }
}

#[test]
fn a_busy_line_leaves_time_for_a_slow_first_chunk_and_a_burst_for_a_usual_one() {
    // First chunks take 0.28 s on average, and nearly always under 0.6 s.
    for (refused, wait) in [(0, 1.72), (5, 1.4)] {
        let mut full = Full::new(4);
        full.end_newest();
        let slow = Scripted::new(first_within(2.0));
        full.arrive(CHAT, slow.clone(), 0.0);
        slow.chunk(0.6);
        full.pass(0.6);
        full.refuse(refused);
        assert_eq!(full.ask(CHAT), None);
        assert_eq!(full.pass(wait - 0.01), None);
        assert_eq!(full.pass(0.02), Some(Reason::Expired));
    }
}

#[test]
fn a_request_that_has_waited_too_long_is_served_once_the_limit_is_lifted() {
    let mut full = Full::new(4);
    for terms in [Terms::default(), first_within(1.0)] {
        assert_eq!(full.arrive(CHAT, Scripted::new(terms), 0.0), None);
    }
    // After a silence, a probe is admitted. It runs, which lifts the limit.
    full.now += 3.0;
    let probe = Scripted::new(first_within(2.0));
    assert_eq!(full.arrive(CHAT, probe.clone(), 0.0), None);
    probe.chunk(0.0);
    assert_eq!(full.pass(0.0), None);
    assert_eq!((full.limit(), full.open.len()), (None, 4 + 3));
}

#[test]
fn a_burst_is_over_when_the_line_has_not_emptied_for_four_limits() {
    for (seconds, length) in [(7, 29), (9, 15)] {
        let mut full = Full::new(4);
        full.ask(CHAT);
        for _ in 0..8 * seconds {
            full.serve_one();
        }
        assert_eq!(full.longest_line(), length, "after {seconds} s");
    }
}

#[test]
fn a_line_of_unknown_speed_holds_five_thousand_of_one_tenant() {
    assert_eq!(Full::new(4).longest_line(), 5000);
}

#[test]
fn a_lower_class_leaves_the_root_of_the_limit_free_but_at_most_a_quarter() {
    for (slots, free) in [(36, 6), (9, 2)] {
        let mut full = Full::new(slots);
        (1..slots).for_each(|_| full.end_newest());
        (0..slots).for_each(|_| _ = full.ask(BATCH));
        assert_eq!(full.controller.open(), slots - free);
        (0..slots).for_each(|_| _ = full.ask(CHAT));
        assert_eq!(full.controller.open(), slots);
    }
}

#[test]
fn a_cap_stays_while_it_holds_requests_back() {
    for (asks, limit) in [(true, Some(4)), (false, None)] {
        let mut full = Full::new(4);
        for _ in 0..50 {
            full.refuse(usize::from(asks));
            full.pass(1.0);
        }
        assert_eq!(full.limit(), limit);
    }
}

#[test]
fn a_retry_waits_in_a_burst_but_not_in_an_overload() {
    for (refused, answer) in [(0, None), (5, Some(Reason::Full))] {
        let mut full = Full::new(4);
        full.refuse(refused);
        let mut retry = Scripted::new(first_within(2.0));
        retry.is_retry = true;
        assert_eq!(full.arrive(CHAT, retry, 0.0), answer);
    }
}
