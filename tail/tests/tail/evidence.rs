//! Admission refuses only on evidence that fewer open streams would help.

use crate::mock::{Call, Kind, Mock, QUICK};
use crate::traffic::{SLOW_BY_ITSELF, START_NEARLY_LATE, swing};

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
    mock.slowness = swing;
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
fn one_callers_quota_gets_hardly_anyone_refused() {
    for seed in 1..=5 {
        let mut mock = Mock::new(16.0, 60.0);
        (mock.odd.0, mock.odd_from, mock.odd_quota) = (0.75, 20.0, 6);
        let seen = mock.play(seed);
        assert!(100 * seen.refused.len() < seen.users, "{seed}: {seen:?}");
    }
}

#[test]
fn one_late_start_among_many_that_are_in_time_gets_nobody_refused() {
    let mut mock = Mock::new(0.5, 50.0);
    (mock.odd, mock.odd_from) = ((1.0, SLOW_BY_ITSELF[3].1), 20.0);
    mock.load = |at| if at >= 20.0 { 20.0 } else { 1.0 };
    for seed in [156_147, 156_175, 156_182] {
        assert_eq!(mock.play(seed).refused.len(), 0, "{seed}");
    }
}

#[test]
fn a_short_line_that_is_in_time_is_not_limited_for_its_order() {
    let mut mock = Mock::new(1.0, 50.0);
    (mock.odd, mock.odd_from) = ((1.0, START_NEARLY_LATE[0]), 15.0);
    mock.load = |at| 1.0 + (at - 15.0).max(0.0);
    for seed in [573_026, 573_192, 573_279] {
        assert_eq!(mock.play(seed).refused.len(), 0, "{seed}");
    }
}

#[test]
fn a_line_that_starts_in_time_beside_free_slots_lifts_its_limit() {
    let mut mock = Mock::new(20.0, 50.0);
    (mock.odd, mock.odd_from) = ((1.0, START_NEARLY_LATE[1]), 20.0);
    let seen = mock.play(646_315);
    assert!(100 * seen.refused.len() < seen.users, "{seen:?}");
}

#[test]
fn a_trial_that_runs_out_of_time_while_its_short_line_is_stuck_lifts_its_limit() {
    let mut mock = Mock::new(2.0, 100.0);
    (mock.usual.first, mock.slowness) = (0.2, swing);
    for seed in [658_326, 658_361, 658_378] {
        let seen = mock.play(seed);
        assert!(100 * seen.refused.len() < seen.users, "{seed}: {seen:?}");
    }
}
