//! Every request has a limit of 2 s, and 100 start in a second.

use super::super::line::{Line, LineLimit};

const DEADLINE: f64 = 2.0;

fn after_lone_waits(wait: f64, per_second: f64) -> LineLimit {
    let mut limit = LineLimit::default();
    for _ in 0..200 {
        limit.busy_for(1.0 / per_second);
        limit.started(wait, true, DEADLINE, 0.0);
    }
    limit
}

#[test]
fn the_line_is_as_long_as_can_start_in_the_affordable_time() {
    // 0.5 s and 40% of the rest; or, where even a lone request is late, a quarter more.
    for (lone, affordable, length) in [(0.5, 1.1, 110), (4.0, 5.0, 500)] {
        let mut limit = after_lone_waits(lone, 100.0);
        let line = |wait| Line {
            length: 1,
            wait,
            overtaken: 0,
        };
        let is_due = [-0.01, 0.01].map(|more| limit.is_due(line(affordable + more), DEADLINE));
        assert_eq!((is_due, limit.longest(DEADLINE)), ([false, true], None));
        limit.needed(0.0);
        assert_eq!(limit.longest(DEADLINE), Some(length));
    }
}

#[test]
fn requests_that_are_slow_by_themselves_cannot_fill_the_line() {
    let mut limit = after_lone_waits(0.5, 1.0);
    limit.needed(0.0);
    assert_eq!(limit.longest(DEADLINE), Some(1));
    (0..11).for_each(|_| limit.overtaken(false));
    // About half are overtaken, and seven such in a row have a chance of 1%.
    assert_eq!(limit.longest(DEADLINE), Some(7));
}

#[test]
fn it_is_lifted_ten_limits_after_it_last_held_someone_back() {
    let mut limit = after_lone_waits(0.5, 100.0);
    limit.needed(110.0);
    for (now, is_in_force) in [(130.0, true), (130.1, false)] {
        limit.started(0.5, false, DEADLINE, now);
        assert_eq!(limit.is_in_force(), is_in_force);
    }
}
