//! Gaps are in milliseconds here, and 40 are allowed.

use super::super::pace::{Gaps, Pace};

const ALLOWED: Option<f64> = Some(0.04);

/// The time of every look.
const NOW: f64 = 100.0;

/// The target of a server whose lone stream has a gap of 10: 88% of the way from there to 40.
const TARGET: f64 = 36.4;

fn gaps(millis: f64, count: u64) -> Gaps {
    let mean = millis / 1000.0;
    Gaps { mean, count }
}

fn look(pace: &mut Pace, streams: usize, gap: f64) -> Option<usize> {
    let seen = gaps(gap, (200.0 / gap).ceil() as u64);
    pace.look(&mut [seen], streams, ALLOWED, NOW);
    pace.limit()
}

fn settle(pace: &mut Pace, streams: usize, gap: f64) -> Option<usize> {
    for _ in 0..200 {
        look(pace, streams, gap);
    }
    pace.limit()
}

fn after_a_lone_stream(gap: f64) -> Pace {
    let mut pace = Pace::default();
    assert_eq!(look(&mut pace, 1, gap), None);
    pace
}

fn limited_to_500() -> Pace {
    let mut pace = after_a_lone_stream(10.0);
    assert_eq!(settle(&mut pace, 1000, 2.0 * TARGET), Some(500));
    pace
}

#[test]
fn past_the_target_gap_the_limit_is_streams_times_target_over_gap() {
    let mut pace = after_a_lone_stream(10.0);
    assert_eq!(settle(&mut pace, 1000, 36.0), None);
    assert_eq!(settle(&mut pace, 1000, 37.0), Some(984));
    assert_eq!(settle(&mut pace, 1000, 3.0 * TARGET), Some(333));
    assert_eq!(settle(&mut pace, 1000, 20.0), Some(1820));
}

#[test]
fn the_limit_is_lifted_only_with_much_to_spare_or_with_no_allowed_gap() {
    let mut pace = limited_to_500();
    assert_eq!(settle(&mut pace, 100, 19.0), Some(192));
    assert_eq!(settle(&mut pace, 100, 18.0), None);

    // A server that has become fast is given twice its streams before it is given all.
    let mut pace = limited_to_500();
    let limits = std::iter::from_fn(|| look(&mut pace, 1000, 10.0)).take(200);
    assert!(matches!(limits.last(), Some(2001..2200)));

    let mut pace = limited_to_500();
    pace.look(&mut [], 1000, None, NOW);
    assert_eq!(pace.limit(), None);
}

#[test]
fn the_pace_is_that_of_the_fastest_third_of_the_chunks() {
    let mut pace = after_a_lone_stream(10.0);
    for _ in 0..200 {
        let mut seen = [gaps(500.0, 5), gaps(20.0, 2), gaps(2.0 * TARGET, 2)];
        pace.look(&mut seen, 1000, ALLOWED, NOW);
    }
    assert_eq!(pace.limit(), Some(500));
}

#[test]
fn chunks_that_came_all_at_once_say_nothing() {
    let mut pace = limited_to_500();
    pace.look(&mut [gaps(0.0, 50)], 1000, ALLOWED, NOW);
    assert_eq!(settle(&mut pace, 1000, 2.0 * TARGET), Some(500));
}

#[test]
fn one_stall_takes_at_most_a_tenth_off_the_limit() {
    assert_eq!(look(&mut limited_to_500(), 1000, 30_000.0), Some(451));
}

#[test]
fn a_server_that_is_slow_at_any_load_may_be_a_quarter_slower() {
    let mut pace = after_a_lone_stream(80.0);
    pace.ended(2.0, 0.0);
    assert_eq!(settle(&mut pace, 20, 99.0), None);
    assert_eq!(settle(&mut pace, 20, 200.0), Some(10));
}

#[test]
fn a_server_that_has_become_faster_has_a_lower_target() {
    let mut pace = after_a_lone_stream(30.0);
    assert_eq!(settle(&mut pace, 2, 10.0), None);
    assert_eq!(settle(&mut pace, 1000, 2.0 * TARGET), Some(500));
}

#[test]
fn a_first_look_stands_for_a_lone_stream_unless_it_shows_a_slow_crowd() {
    let mut in_time = Pace::default();
    assert_eq!(look(&mut in_time, 1000, 10.0), None);
    in_time.ended(0.25, 0.0);
    assert_eq!(settle(&mut in_time, 1000, 2.0 * TARGET), Some(500));

    assert_eq!(look(&mut Pace::default(), 1000, 80.0), Some(440));
}

#[test]
fn a_few_slow_streams_are_given_the_benefit_of_the_doubt_until_one_ends() {
    let mut pace = Pace::default();
    assert_eq!(settle(&mut pace, 8, 70.4), None);
    pace.ended(1.76, 0.0);
    assert_eq!(settle(&mut pace, 8, 70.4), Some(4));
}

#[test]
fn near_misses_lower_the_target_and_streams_in_time_raise_it() {
    for (streams, share, limit) in [
        (10, 1.1, 451),
        (1000, 1.1, 364),
        (100, 1.0, 507),
        (1000, 1.0, 521),
        // These were slow for some other reason.
        (1000, 1.5, 500),
    ] {
        let mut pace = limited_to_500();
        (0..streams).for_each(|_| pace.ended(share, NOW + 1.0));
        let found = settle(&mut pace, 1000, 2.0 * TARGET);
        assert_eq!(found, Some(limit), "{streams} at {share}");
    }
}

#[test]
fn streams_that_were_slow_among_far_too_many_leave_the_target_alone() {
    // The server carries 100, and chance explains up to 20 more.
    for (streams, limit) in [(119, 90), (121, 100)] {
        let gap = TARGET * streams as f64 / 100.0;
        let mut pace = after_a_lone_stream(10.0);
        assert_eq!(settle(&mut pace, streams, gap), Some(100));
        (0..10).for_each(|_| pace.ended(1.1, NOW));
        assert_eq!(settle(&mut pace, streams, gap), Some(limit));
    }
}
