//! Gaps are in milliseconds here, and 40 are allowed.

use super::super::slowdown::{FOR_GAPS, Look, Slowdown};

/// The target of a server whose lone stream has a gap of 10: 88% of the way from there to 40.
const TARGET: f64 = 36.4;

struct Pace {
    slowdown: Slowdown,
    has_evidence: bool,
    now: f64,
}

impl Pace {
    fn new() -> Self {
        Self {
            slowdown: Slowdown::new(FOR_GAPS),
            has_evidence: true,
            now: 100.0,
        }
    }

    /// A stream that has just been admitted took this share of its limit.
    fn ended(&mut self, share: f64) {
        self.slowdown.ended(share, self.now + 0.1, self.now);
    }
}

fn look(pace: &mut Pace, streams: usize, gap: f64) -> Option<usize> {
    let look = Look {
        time: gap / 40.0,
        count: (200.0 / gap).ceil(),
        allowed: 0.04,
        open: streams,
        running: streams,
    };
    pace.now += 0.2;
    (pace.slowdown).look(look, |_, _| pace.has_evidence, pace.now);
    pace.slowdown.limit()
}

fn settle(pace: &mut Pace, streams: usize, gap: f64) -> Option<usize> {
    (0..200).map(|_| look(pace, streams, gap)).last()?
}

fn after_a_lone_stream(gap: f64) -> Pace {
    let mut pace = Pace::new();
    assert_eq!(look(&mut pace, 1, gap), None);
    pace
}

fn limited_to_500() -> Pace {
    let mut pace = after_a_lone_stream(10.0);
    assert_eq!(settle(&mut pace, 1000, 2.0 * TARGET), Some(500));
    pace
}

#[test]
fn past_the_target_gap_and_with_evidence_the_limit_is_streams_times_target_over_gap() {
    let mut pace = after_a_lone_stream(10.0);
    pace.has_evidence = false;
    assert_eq!(settle(&mut pace, 1000, 90.0), None);
    assert_eq!(settle(&mut pace, 1000, 36.0), None);
    pace.has_evidence = true;
    assert_eq!(settle(&mut pace, 1000, 36.0), None);
    assert_eq!(settle(&mut pace, 1000, 37.0), Some(984));
    assert_eq!(settle(&mut pace, 1000, 3.0 * TARGET), Some(333));
}

#[test]
fn the_limit_leaps_on_a_server_at_ease_and_is_lifted_once_nobody_reaches_it() {
    let mut pace = limited_to_500();
    // In four seconds, by the usual steps alone, it would not double.
    let mut limit = 500;
    for _ in 0..20 {
        limit = look(&mut pace, limit, 10.0).unwrap();
    }
    assert!(limit > 2000, "{limit}");
    assert_eq!(settle(&mut pace, 100, 30.0), None);
}

#[test]
fn a_limit_that_is_reached_stays_though_it_is_no_whole_number() {
    let mut pace = limited_to_500();
    let gap = TARGET * 500.0 / 500.3;
    assert_eq!(settle(&mut pace, 501, gap * 501.0 / 500.0), Some(500));
    assert_eq!(settle(&mut pace, 500, gap), Some(500));
}

#[test]
fn the_limit_is_lifted_if_fewer_streams_are_no_faster() {
    for (gap, limit) in [(0.9 * 2.0 * TARGET, Some(333)), (2.0 * TARGET, None)] {
        assert_eq!(settle(&mut limited_to_500(), 600, gap), limit);
    }
}

#[test]
fn a_brief_slowness_does_not_show_that_fewer_streams_are_no_faster() {
    let mut pace = limited_to_500();
    settle(&mut pace, 600, 0.9 * 2.0 * TARGET);
    (0..3).for_each(|_| _ = look(&mut pace, 600, 2.1 * TARGET));
    assert_eq!(settle(&mut pace, 600, 0.9 * 2.0 * TARGET), Some(333));
}

#[test]
fn one_stall_takes_at_most_a_tenth_off_the_limit() {
    assert!(look(&mut limited_to_500(), 1000, 30_000.0) >= Some(450));
}

#[test]
fn a_server_that_is_slow_at_any_load_may_be_a_quarter_slower() {
    let mut pace = after_a_lone_stream(80.0);
    assert_eq!(settle(&mut pace, 200, 99.0), None);
    assert_eq!(settle(&mut pace, 200, 200.0), Some(100));
}

#[test]
fn a_server_that_has_become_faster_has_a_lower_target() {
    let mut pace = after_a_lone_stream(30.0);
    assert_eq!(settle(&mut pace, 2, 10.0), None);
    assert_eq!(settle(&mut pace, 1000, 2.0 * TARGET), Some(500));
}

#[test]
fn a_slow_first_look_is_doubted_if_it_shows_a_crowd_or_once_an_answer_has_ended() {
    // The target is then 88% of the way from 20 to 40.
    assert_eq!(look(&mut Pace::new(), 1000, 80.0), Some(470));

    let mut pace = Pace::new();
    assert_eq!(settle(&mut pace, 8, 75.2), None);
    pace.ended(1.88);
    assert_eq!(settle(&mut pace, 8, 75.2), Some(4));
}

#[test]
fn near_misses_lower_the_target_and_streams_in_time_raise_it() {
    for (streams, share, limit) in [
        (10, 1.1, 418),
        (1000, 1.1, 364),
        (100, 1.0, 504),
        (1000, 1.0, 521),
        // These were slow for some other reason.
        (1000, 1.5, 500),
    ] {
        let mut pace = limited_to_500();
        (0..streams).for_each(|_| pace.ended(share));
        let found = settle(&mut pace, 1000, 2.0 * TARGET);
        assert_eq!(found, Some(limit), "{streams} at {share}");
    }
}

#[test]
fn streams_that_were_slow_among_far_too_many_leave_the_target_alone() {
    // The server carries 100, and chance explains up to 20 more.
    for (streams, limit) in [(119, 84), (121, 100)] {
        let gap = TARGET * streams as f64 / 100.0;
        let mut pace = after_a_lone_stream(10.0);
        assert_eq!(settle(&mut pace, streams, gap), Some(100));
        (0..10).for_each(|_| pace.slowdown.ended(1.1, pace.now, pace.now));
        assert_eq!(settle(&mut pace, streams, gap), Some(limit));
    }
}
