//! Admission sees an overload, however the server queues its requests.

use crate::mock::{Call, Mock, Rank};
use crate::traffic::{SLOW_BY_ITSELF, in_steps, with_sixteen_slots};

#[test]
fn an_overload_is_seen_in_sparse_traffic_with_long_answers() {
    // Six streams keep the pace, and each takes 16 s.
    let capacity = 6.0 / 16.0;
    let mut mock = Mock::new(1.5 * capacity, 300.0);
    mock.usual.tokens = 400;
    mock.slowness = |_, streams| [1.0, 1.0 + streams as f64 / 6.0];
    for seed in 0..4 {
        let seen = mock.play(seed);
        assert!(
            seen.good_first_tries as f64 > 0.5 * 300.0 * capacity,
            "{seen:?}"
        );
    }
}

#[test]
fn an_overload_is_seen_in_whatever_order_the_server_serves_its_queue() {
    let newest: Rank = |_, arrived| -arrived;
    let shortest: Rank = |call, _| call.tokens as f64;
    let any: Rank = |_, arrived| (arrived * 1e4).fract();
    for (number, rank) in [newest, shortest, any].into_iter().enumerate() {
        let capacity = 32.0 / 1.05;
        let mut mock = Mock::new(2.0 * capacity, 60.0);
        (mock.slots, mock.rank) = (32, Some(rank));
        let good = mock.play(1).good_first_tries as f64;
        assert!(good > 0.85 * 60.0 * capacity, "{number}: {good}");
    }
}

#[test]
fn an_overload_is_seen_where_short_prompts_pass_long_ones_that_they_slow() {
    // Eight are read in a second. Some take twenty times as long as others.
    let mut mock = Mock::new(16.0, 120.0);
    mock.shares_prefill_until = f64::INFINITY;
    mock.odd = (1.0, |call, draw| Call {
        first: 0.02 + 0.42 * draw.powi(3),
        ..call
    });
    // At 1.3 times the capacity most still start, only ever later.
    for rate in [16.0, 10.4] {
        mock.rate = rate;
        let good: usize = (0..4).map(|seed| mock.play(seed).good_first_tries).sum();
        assert!(good / 4 > 8 * 120 / 3, "{rate}: {good}");
    }
}

#[test]
fn a_queue_in_no_order_is_seen_though_its_clients_give_up() {
    let mut mock = Mock::new(3.0, 140.0);
    (mock.usual.tokens, mock.slots, mock.gives_up_after) = (400, 8, 10.0);
    mock.rank = Some(|_, arrived| (arrived * 1e4).fract());
    mock.load = |at| if at < 20.0 { 0.2 } else { 1.0 };
    let good: usize = (0..6).map(|seed| mock.play(seed).good_first_tries).sum();
    // The server can end about 130 requests in that time, and 27 are good with no limit.
    assert!(good > 6 * 70, "{good}");
}

#[test]
fn a_limit_that_stays_in_doubt_soon_refuses_at_once() {
    let mut mock = Mock::new(3.0, 200.0);
    (mock.usual.tokens, mock.replicas, mock.slots) = (400, 4, 2);
    mock.load = |at| if at < 20.0 { 0.13 } else { 1.0 };
    let runs = (0..4).map(|seed| mock.play(seed));
    let held = runs.map(|seen| seen.held / seen.users as f64);
    let longest = held.fold(0.0, f64::max);
    assert!(longest < 10.0, "{longest}");
}

#[test]
fn an_overload_is_seen_though_some_requests_skip_the_queue() {
    for seed in 1..=3 {
        let mut mock = Mock::new(70.0, 40.0);
        (mock.slots, mock.odd_needs_no_slot) = (32, true);
        mock.odd = (0.05, |call, _| Call { tokens: 3, ..call });
        // A request holds its slot for 1.05 s on average.
        let (seen, most) = (mock.play(seed), 40.0 * 32.0 / 1.05);
        assert!(seen.good_first_tries as f64 > 0.9 * most, "{seen:?}");
    }
}

#[test]
fn an_overload_is_seen_though_many_requests_skip_the_queue() {
    for (slots, share) in [(16, 0.5), (8, 0.2)] {
        let capacity = slots as f64 / 2.1;
        let mut mock = Mock::new(2.0 * capacity / (1.0 - share), 76.0);
        (mock.slots, mock.odd_needs_no_slot) = (slots, true);
        (mock.usual.first, mock.usual.tokens) = (0.1, 100);
        mock.odd = (share, |call, _| Call {
            first: 0.02,
            tokens: 3,
            ..call
        });
        mock.load = |at| if at < 10.0 { 0.2 } else { 1.0 };
        let runs = (1..=4).map(|seed| mock.play(seed));
        let good: usize = runs.map(|it| it.good_first_tries - it.good_odd).sum();
        assert!(good as f64 > 0.7 * 4.0 * 66.0 * capacity, "{slots}: {good}");
    }
}

#[test]
fn an_overload_is_seen_in_a_pool_with_random_routing() {
    for (replicas, slots, share) in [(3, 2, 0.4), (4, 8, 0.7)] {
        let capacity = (replicas * slots) as f64 / 1.05;
        let mut mock = Mock::new(2.0 * capacity, 100.0);
        (mock.replicas, mock.slots) = (replicas, slots);
        let seen = mock.play(1);
        assert!(
            seen.good_first_tries as f64 > share * 100.0 * capacity,
            "{seen:?}"
        );
    }
}

#[test]
fn an_overload_is_seen_through_requests_that_are_slow_by_themselves() {
    let mut mock = Mock::new(40.0, 40.0);
    (mock.slots, mock.odd) = (32, (0.2, SLOW_BY_ITSELF[1].1));
    // A request holds its slot for 1.65 s on average, and four in five can be good.
    let most = 40.0 * 32.0 / 1.65 * 0.8;
    let seen = mock.play(1);
    assert!(seen.good_first_tries as f64 > 0.9 * most, "{seen:?}");
}

#[test]
fn a_server_that_turns_requests_away_serves_as_many_as_one_with_a_queue() {
    for (rate, seed) in [(1.0, 1), (2.0, 2), (6.0, 3)] {
        let mut mock = Mock::new(rate, 60.0);
        mock.slots = 3;
        let queued = mock.play(seed).good_first_tries;
        mock.turns_away = true;
        let seen = mock.play(seed);
        assert!(seen.good_first_tries >= queued, "{queued}: {seen:?}");
    }
}

#[test]
fn retries_do_not_take_the_places_of_users_who_can_be_on_time() {
    let mut mock = Mock::new(16.0, 40.0);
    mock.slots = 8;
    let on_time = mock.play(1).good_first_tries;
    mock.retries = 2;
    let seen = mock.play(1);
    assert!(100 * seen.good_first_tries > 95 * on_time, "{seen:?}");
    assert!(seen.good_retries < on_time / 10, "{seen:?}");
}

#[test]
fn calls_that_are_not_streamed_do_not_pass_for_running_while_they_queue() {
    let mut mock = with_sixteen_slots(6.3, 120.0);
    mock.odd = (0.5, |call, _| Call {
        is_streamed: false,
        ..call
    });
    let seen = mock.play(1);
    assert!(seen.good_first_tries > 10 * seen.late, "{seen:?}");
}

#[test]
fn an_overload_is_seen_though_two_prompts_are_read_in_one_step() {
    for seed in [104, 135, 140, 156] {
        let seen = in_steps(2.2).play(seed);
        assert!(4 * seen.late < seen.users, "{seed}: {seen:?}");
    }
}

#[test]
fn four_slots_behind_a_queue_in_no_order_serve_most_of_what_they_do_in_order() {
    let mut mock = Mock::new(1.25, 140.0);
    (mock.usual.tokens, mock.slots, mock.gives_up_after) = (400, 4, 10.0);
    mock.load = |at| if at < 20.0 { 0.2 } else { 1.0 };
    let good = |mock: Mock| (0..12).map(move |seed| mock.play(seed).good_first_tries);
    let in_order: usize = good(mock).sum();
    mock.rank = Some(|_, arrived| (arrived * 1e4).fract());
    let in_none: usize = good(mock).sum();
    assert!(4 * in_none > 3 * in_order, "{in_none} of {in_order}");
}
