//! Admission refuses only on evidence that fewer open streams would help.

use crate::mock::{Call, Kind, Mock, QUICK, Rank, SLOW_BY_ITSELF, with_sixteen_slots};

#[test]
fn a_server_that_never_slows_down_refuses_nobody_however_many_are_slow_by_themselves() {
    for (seed, share) in (1..).zip([0.02, 0.2, 0.5, 0.8, 1.0]) {
        for (name, kind) in SLOW_BY_ITSELF {
            for limits in ["ttft = '1s'\ntpot = '40ms'", "e2e = '2s'"] {
                let mut mock = Mock::new(10.0, 20.0);
                (mock.odd, mock.limits) = ((share, kind), limits);
                let refused = mock.play(seed).refused.len();
                assert_eq!(refused, 0, "{share} of {name:?} under {limits}");
            }
        }
    }
}

#[test]
fn nobody_is_refused_when_half_of_the_traffic_turns_slow_by_itself() {
    for (name, kind) in SLOW_BY_ITSELF {
        let mut mock = Mock::new(10.0, 40.0);
        (mock.odd, mock.odd_from) = ((0.5, kind), 20.0);
        assert_eq!(mock.play(1).refused.len(), 0, "{name}");
    }
}

#[test]
fn a_burst_of_slow_streams_is_no_crowd_while_the_others_keep_their_pace() {
    for seed in 1..=5 {
        let mut mock = Mock::new(4.0, 80.0);
        mock.limits = "ttft = '1s'\ntpot = '100ms'";
        mock.odd = (0.0, |call, _| Call { gap: 0.15, ..call });
        (mock.odd_bursts, mock.usual.gap) = (15, 0.06);
        assert_eq!(mock.play(seed).refused.len(), 0, "{seed}");
    }
}

#[test]
fn bursts_of_late_starters_get_hardly_anyone_refused() {
    for (name, kind) in &SLOW_BY_ITSELF[1..4] {
        for (seed, (rate, burst)) in (1..).zip([(0.5, 25), (2.0, 60), (4.0, 25), (10.0, 60)]) {
            let mut mock = Mock::new(rate, 80.0);
            (mock.odd.1, mock.odd_bursts) = (*kind, burst);
            let seen = mock.play(seed);
            assert!(100 * seen.refused.len() < seen.users, "{name}: {seen:?}");
        }
    }
}

#[test]
fn nobody_is_refused_for_huge_bursts_or_a_change_of_traffic_beside_slower_and_longer_streams() {
    for (name, kind) in SLOW_BY_ITSELF {
        for (share, burst) in [(0.5, 0), (0.0, 300)] {
            let mut mock = Mock::new(5.0, 40.0);
            (mock.usual.first, mock.usual.tokens) = (0.4, 100);
            (mock.odd, mock.odd_from, mock.odd_bursts) = ((share, kind), 20.0, burst);
            assert_eq!(mock.play(1).refused.len(), 0, "{name}, {burst}");
        }
    }
}

#[test]
fn nobody_is_refused_where_sparse_traffic_turns_slow_or_has_bursts_of_slow_requests() {
    for (name, kind) in SLOW_BY_ITSELF {
        for (share, burst) in [(1.0, 0), (0.0, 60)] {
            let mut mock = Mock::new(1.0, 50.0);
            (mock.odd, mock.odd_from, mock.odd_bursts) = ((share, kind), 20.0, burst);
            for seed in 0..3 {
                assert_eq!(mock.play(seed).refused.len(), 0, "{name}, {burst}, {seed}");
            }
        }
    }
}

#[test]
fn a_few_late_starts_that_are_in_order_by_chance_get_nobody_refused() {
    let mut mock = Mock::new(20.0, 50.0);
    (mock.odd, mock.odd_from) = ((1.0, SLOW_BY_ITSELF[1].1), 20.0);
    assert_eq!(mock.play(105).refused.len(), 0);
}

#[test]
fn signs_of_a_queue_that_came_about_by_chance_get_nobody_refused() {
    // The kind, the rate, its share from 20 s on, its bursts, and the seed.
    for (kind, rate, share, burst, seed) in [
        (2, 0.2, 0.0, 60, 15),
        (1, 0.5, 0.0, 60, 226),
        (6, 0.5, 0.0, 60, 3),
        (4, 5.0, 1.0, 0, 40),
        (10, 5.0, 0.9, 0, 28),
        (10, 20.0, 1.0, 0, 22),
        (10, 20.0, 0.9, 0, 65),
        (3, 1.0, 0.9, 0, 9010),
        (3, 20.0, 1.0, 0, 9002),
        (3, 5.0, 1.0, 0, 9133),
    ] {
        let (name, kind) = SLOW_BY_ITSELF[kind];
        let mut mock = Mock::new(rate, 50.0);
        (mock.odd, mock.odd_bursts) = ((share, kind), burst);
        mock.odd_from = 20.0;
        assert_eq!(mock.play(seed).refused.len(), 0, "{name}, {seed}");
    }
}

/// Requests that start after 0.3 to 0.9 s, and after 0.55 to 0.65 s.
const START_NEARLY_LATE: [Kind; 2] = [
    |call, draw| Call {
        first: 0.3 + 0.6 * draw,
        ..call
    },
    |call, draw| Call {
        first: 0.55 + 0.1 * draw,
        ..call
    },
];

#[test]
fn bursts_that_start_slowly_but_in_time_get_nobody_refused() {
    for (kind, seed) in [(0, 9010), (1, 9010), (1, 9011)] {
        let mut mock = Mock::new(1.0, 50.0);
        (mock.odd.1, mock.odd_bursts) = (START_NEARLY_LATE[kind], 300);
        assert_eq!(mock.play(seed).refused.len(), 0, "{kind}, {seed}");
    }
}

#[test]
fn a_surge_that_starts_slowly_but_in_time_gets_nobody_refused() {
    for (kind, seed) in [(0, 9104), (0, 9128), (1, 9101), (1, 9111)] {
        let mut mock = Mock::new(0.5, 50.0);
        (mock.odd, mock.odd_from) = ((1.0, START_NEARLY_LATE[kind]), 20.0);
        mock.load = |at| if at >= 20.0 { 20.0 } else { 1.0 };
        assert_eq!(mock.play(seed).refused.len(), 0, "{kind}, {seed}");
    }
}

#[test]
fn a_ramp_that_starts_slowly_but_in_time_gets_nobody_refused() {
    let mut mock = Mock::new(1.0, 50.0);
    (mock.odd, mock.odd_from) = ((1.0, START_NEARLY_LATE[0]), 15.0);
    mock.load = |at| 1.0 + (at - 15.0).max(0.0);
    assert_eq!(mock.play(30008).refused.len(), 0);
}

#[test]
fn a_burst_of_late_starters_just_after_a_chance_crowd_gets_nobody_refused() {
    for (name, kind) in &SLOW_BY_ITSELF[1..3] {
        let mut mock = Mock::new(5.0, 50.0);
        (mock.usual.first, mock.odd.1, mock.odd_bursts) = (0.4, *kind, 300);
        assert_eq!(mock.play(30011).refused.len(), 0, "{name}");
    }
}

#[test]
fn requests_that_are_held_in_doubt_start_once_nobody_else_comes() {
    let mut mock = Mock::new(1.0, 50.0);
    (mock.odd, mock.odd_from) = ((1.0, SLOW_BY_ITSELF[9].1), 15.0);
    mock.usual.first = 0.4;
    mock.load = |at| 1.0 + (at - 15.0).max(0.0);
    assert_eq!(mock.play(9118).refused.len(), 0);
}

#[test]
fn a_burst_is_not_held_to_the_pace_of_old_streams_that_have_ended() {
    for (name, kind) in &SLOW_BY_ITSELF[6..8] {
        for burst in [15, 60] {
            let mut mock = Mock::new(1.0, 50.0);
            (mock.odd.1, mock.odd_bursts) = (*kind, burst);
            assert_eq!(mock.play(105).refused.len(), 0, "{name}, {burst}");
        }
    }
}

#[test]
fn streams_that_are_still_running_do_not_count_as_slow_whole_answers() {
    let mut mock = Mock::new(10.0, 40.0);
    (mock.usual.first, mock.usual.tokens) = (0.2, 250);
    (mock.odd, mock.odd_from) = ((0.5, SLOW_BY_ITSELF[0].1), 20.0);
    assert_eq!(mock.play(1).refused.len(), 0);
}

#[test]
fn a_burst_of_late_starters_soon_after_the_first_request_gets_nobody_refused() {
    let mut mock = Mock::new(0.5, 50.0);
    (mock.odd.1, mock.odd_bursts) = (SLOW_BY_ITSELF[2].1, 60);
    assert_eq!(mock.play(103).refused.len(), 0);
}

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
fn a_delay_that_drifts_up_by_itself_gets_nobody_refused_and_few_held() {
    let jitters: [Kind; 2] = [
        |call, _| Call { first: 0.2, ..call },
        |call, draw| Call {
            first: 0.12 + 0.16 * draw,
            ..call
        },
    ];
    for (jitter, rate) in jitters.into_iter().flat_map(|it| [(it, 2.0), (it, 20.0)]) {
        let mut mock = Mock::new(rate, 100.0);
        mock.odd = (1.0, jitter);
        // From 0.2 s to 10.2 s in a minute.
        mock.slowness = |now, _| [1.0 + (now - 20.0).clamp(0.0, 60.0) / 1.2, 1.0];
        let seen = mock.play(0);
        assert!(seen.refused.is_empty(), "{seen:?}");
        assert!(seen.held < 2.0 * seen.users as f64, "{seen:?}");
    }
}

#[test]
fn a_delay_that_ends_while_a_limit_is_tried_gets_hardly_anyone_refused() {
    let mut mock = Mock::new(4.0, 80.0);
    mock.odd = (1.0, |call, draw| Call {
        first: 0.16 + 0.08 * draw,
        ..call
    });
    mock.slowness = |now, _| match now {
        20.0..45.0 => [now - 19.0, 1.0],
        _ => [1.0; 2],
    };
    let refused: usize = (0..10).map(|seed| mock.play(seed).refused.len()).sum();
    assert!(refused < 10 * 4 * 80 / 200, "{refused}");
}

#[test]
fn a_delay_that_swings_by_itself_gets_hardly_anyone_refused() {
    let mut mock = Mock::new(20.0, 120.0);
    mock.odd = (1.0, |call, draw| Call {
        first: 0.16 + 0.08 * draw,
        ..call
    });
    // From 0.2 s to 8.2 s and back, every 30 s.
    mock.slowness = |now, _| {
        let angle = (now - 15.0).max(0.0) / 30.0 * std::f64::consts::TAU;
        [21.0 - 20.0 * angle.cos(), 1.0]
    };
    let refused: usize = (0..4).map(|seed| mock.play(seed).refused.len()).sum();
    assert!(refused < 4 * 20 * 120 / 100, "{refused}");
}

#[test]
fn a_trial_that_runs_out_of_time_with_mostly_slow_starts_lifts_its_limit() {
    let mut mock = Mock::new(1.0, 50.0);
    mock.odd = (0.0, |call, draw| Call {
        first: 0.05 + 20.0 * draw,
        ..call
    });
    mock.odd_bursts = 300;
    let seen = mock.play(7005);
    assert!(100 * seen.refused.len() < seen.users, "{seen:?}");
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
fn nobody_is_refused_when_quick_streams_give_way_to_slow_whole_answers() {
    for seed in 1..=3 {
        let mut mock = Mock::new(10.0, 60.0);
        (mock.odd, mock.odd_from) = ((1.0, SLOW_BY_ITSELF[0].1), 20.0);
        assert_eq!(mock.play(seed).refused.len(), 0, "{seed}");
    }
}

#[test]
fn nobody_is_refused_when_whole_answers_grow_longer_and_stay_in_time() {
    let whole = Call {
        is_streamed: false,
        ..QUICK
    };
    for seed in 1..=3 {
        let mut mock = Mock::new(6.0, 60.0);
        mock.usual = Call {
            tokens: 20,
            gap: 0.03,
            ..whole
        };
        mock.odd = (1.0, |call, _| Call {
            tokens: 12 * call.tokens,
            ..call
        });
        mock.odd_from = 15.0;
        assert_eq!(mock.play(seed).refused.len(), 0, "{seed}");
    }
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
fn one_callers_quota_gets_hardly_anyone_refused() {
    for seed in 1..=5 {
        let mut mock = Mock::new(16.0, 60.0);
        (mock.odd.0, mock.odd_from, mock.odd_quota) = (0.75, 20.0, 6);
        let seen = mock.play(seed);
        assert!(100 * seen.refused.len() < seen.users, "{seed}: {seen:?}");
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
