//! Every request has a limit of 2 s, and 128 pass in a second. So 256 on the way use the whole limit.

use super::super::window::{Passage, Window};

fn pass(window: &mut Window, count: usize, was_late: bool, now: f64) -> Option<usize> {
    let passage = Passage {
        share: 0.9,
        limit: 2.0,
        was_late,
        was_alone: false,
    };
    for _ in 0..count {
        window.busy_for(1.0 / 128.0);
        window.passed(&passage, now);
    }
    window.size()
}

/// A window that has seen a lone request take this share of its limit.
fn after_a_lone_request(share: f64) -> Window {
    let mut window = Window::default();
    let passage = Passage {
        share,
        limit: 2.0,
        was_late: false,
        was_alone: true,
    };
    window.busy_for(1.0 / 128.0);
    window.passed(&passage, 0.0);
    window
}

fn using(share: f64) -> Option<usize> {
    Some((256.0 * share).round() as usize)
}

#[test]
fn it_comes_into_force_at_the_third_late_request_in_a_row() {
    let mut window = after_a_lone_request(0.2);
    assert_eq!(pass(&mut window, 2, true, 0.0), None);
    assert_eq!(pass(&mut window, 100, false, 0.0), None);
    window.needed(0.0);
    assert_eq!(pass(&mut window, 2, true, 0.0), None);
    assert_eq!(pass(&mut window, 1, true, 0.0), using(0.2 + 0.4 * 0.8));
}

#[test]
fn late_requests_shrink_it_and_timely_ones_widen_it_within_bounds() {
    let mut window = after_a_lone_request(0.2);
    assert_eq!(pass(&mut window, 13, true, 0.0), using(0.2 + 0.301 * 0.8));
    assert_eq!(pass(&mut window, 100, true, 0.0), using(0.2 + 0.2 * 0.8));
    assert_eq!(pass(&mut window, 1000, false, 0.0), using(0.2 + 0.3 * 0.8));
    assert_eq!(pass(&mut window, 9000, false, 0.0), using(0.2 + 0.7 * 0.8));
}

#[test]
fn a_server_that_is_late_at_any_load_still_gets_requests() {
    for (lone, aim) in [(1.6, 1.76), (50.0, 2.2)] {
        let mut window = after_a_lone_request(lone);
        assert_eq!(pass(&mut window, 3, true, 0.0), using(aim));
    }
}

#[test]
fn it_is_lifted_ten_limits_after_it_last_held_someone_back() {
    let mut window = after_a_lone_request(0.2);
    window.look(1.1, 1, 100.0);
    window.needed(110.0);
    assert!(pass(&mut window, 1, false, 130.0).is_some());
    assert_eq!(pass(&mut window, 1, false, 130.1), None);
}

#[test]
fn it_comes_into_force_early_if_a_request_is_late_or_a_slow_crowd_is_bound_to_be() {
    for (lone, share, on_the_way, is_in_force) in [
        (0.1, 1.0, 1, false),
        (0.1, 1.1, 1, true),
        (0.1, 0.4, 257, false),
        (0.1, 0.5, 256, false),
        (0.1, 0.5, 257, true),
        (0.3, 0.6, 257, false),
        (0.3, 0.7, 257, true),
    ] {
        let mut window = after_a_lone_request(lone);
        window.look(share, on_the_way, 0.0);
        let case = (lone, share, on_the_way);
        assert_eq!(window.size().is_some(), is_in_force, "{case:?}");
    }
}
