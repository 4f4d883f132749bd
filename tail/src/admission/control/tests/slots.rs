//! The first token's limit is 2 s, and a request with a slot has its first chunk after 0.2 s.

use super::super::line::Line;
use super::super::slots::Slots;

const DEADLINE: f64 = 2.0;

#[derive(Default)]
struct Batch {
    slots: Slots,
    now: f64,
}

impl Batch {
    /// Runs ten streams, of which 21 start in a second.
    fn of_ten() -> Self {
        let mut batch = Self::default();
        batch.run(10, 42, 21.0);
        batch
    }

    fn full() -> Self {
        let mut batch = Self::of_ten();
        assert_eq!(batch.look(10, 1, 0.7), Some(10));
        batch
    }

    fn run(&mut self, running: usize, starts: u32, per_second: f64) -> Option<usize> {
        for _ in 0..starts {
            self.now += 1.0 / per_second;
            self.slots.pass(1.0 / per_second);
            self.slots.started(0.2, true, DEADLINE, self.now);
            self.look(running, 0, 0.0);
        }
        self.slots.limit(DEADLINE)
    }

    fn look(&mut self, running: usize, length: usize, wait: f64) -> Option<usize> {
        let line = Line {
            length,
            wait,
            overtaken: 0,
        };
        if self.slots.look(running, line, DEADLINE, self.now) {
            self.slots.set_cap(DEADLINE, self.now);
        }
        self.slots.limit(DEADLINE)
    }
}

#[test]
fn a_wait_is_unusual_past_a_quarter_of_the_slack_or_a_tenth_in_a_crowd() {
    for (length, unusual) in [(3, 0.65), (4, 0.38)] {
        let mut batch = Batch::of_ten();
        assert_eq!(batch.look(10, length, unusual - 0.01), None);
        assert_eq!(batch.look(10, length, unusual + 0.01), Some(10));
    }
}

#[test]
fn with_no_usual_wait_only_a_late_request_shows_a_full_batch() {
    let (slots, now) = (Slots::default(), 10.0);
    let mut batch = Batch { slots, now };
    assert_eq!(batch.look(0, 9, 9.0), None, "nothing runs at all");
    batch.look(3, 0, 0.0);
    batch.now = 20.0;
    assert_eq!(batch.look(3, 9, 2.0), None);
    assert_eq!(batch.look(3, 9, 2.1), Some(3));
}

#[test]
fn a_wait_counts_only_since_the_batch_last_grew() {
    let mut batch = Batch::of_ten();
    for (later, limit) in [(0.0, None), (0.6, None), (0.1, Some(11))] {
        batch.now += later;
        assert_eq!(batch.look(11, 1, 1.5), limit);
    }
    assert!(batch.slots.is_sure(10) && !batch.slots.is_sure(11));
}

#[test]
fn once_the_servers_queue_has_drained_the_limit_adds_what_starts_in_a_moment() {
    let mut batch = Batch::full();
    batch.slots.started(1.5, false, DEADLINE, batch.now);
    assert_eq!(batch.slots.limit(DEADLINE), Some(10));
    // 21 a second × (0.2 s + 2 s ÷ 10)
    assert_eq!(batch.run(10, 42, 21.0), Some(10 + 8));
    assert_eq!(batch.look(10, 8, 0.6), Some(18), "a crowd is now expected");
    assert_eq!(batch.look(10, 8, 0.7), Some(10));
}

#[test]
fn the_cap_follows_a_batch_that_grows_and_is_dropped_if_all_that_were_sent_run() {
    let mut batch = Batch::full();
    assert_eq!(batch.look(18, 0, 0.0), Some(18));
    assert_eq!(batch.look(19, 0, 0.0), None);
}

#[test]
fn the_cap_follows_a_batch_that_shrinks_but_not_a_short_dip() {
    for (starts, per_second, cap) in [
        (20, 21.0, 10),
        (50, 21.0, 6),
        (7, 0.5, 10),
        (15, 0.5, 10),
        (17, 0.5, 6),
    ] {
        let mut batch = Batch::of_ten();
        batch.run(6, starts, per_second);
        assert_eq!(batch.look(6, 1, 0.7), Some(cap), "{starts} at {per_second}");
    }
}

#[test]
fn a_cap_is_forgotten_twenty_limits_after_it_last_held_someone_back() {
    let mut batch = Batch::full();
    batch.slots.needed(100.0);
    for (now, limit) in [(140.0, Some(10)), (140.1, None)] {
        batch.now = now;
        assert_eq!(batch.look(10, 0, 0.0), limit);
    }
}

#[test]
fn only_a_server_too_slow_for_a_queue_is_tested_and_once_in_24_starts() {
    assert!(!Batch::full().slots.take_probe(DEADLINE));

    let mut batch = Batch::default();
    batch.run(2, 5, 1.0);
    assert_eq!(batch.look(2, 1, 0.7), Some(2));
    let probed = |batch: &mut Batch, running| {
        let probed = (0..49).filter(|_| {
            let is_due = batch.slots.take_probe(DEADLINE);
            batch.run(running, 1, 1.0);
            batch.slots.needed(batch.now);
            is_due
        });
        probed.take(2).collect::<Vec<_>>()
    };
    assert_eq!(probed(&mut batch, 2), [24, 48]);

    // A cap that has fallen is tested sooner.
    batch.run(1, 20, 1.0);
    assert_eq!(batch.look(1, 1, 0.7), Some(1));
    assert_eq!(probed(&mut batch, 1), [1, 2]);
}
