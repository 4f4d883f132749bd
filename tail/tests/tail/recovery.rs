//! Refusals end when the overload does.

use crate::mock::{Call, Mock};
use crate::traffic::after_a_mixed_overload;

#[test]
fn a_limit_does_not_outlast_its_overload_for_long_though_requests_turn_slow_by_themselves() {
    let mut mock = Mock::new(16.0, 160.0);
    (mock.usual.first, mock.shares_prefill_until) = (0.125, 80.0);
    mock.odd = (1.0, |call, _| Call { first: 0.6, ..call });
    mock.odd_from = 80.0;
    let last = mock.play(0).refused.pop().unwrap();
    assert!(last < 140.0, "{last}");
}

#[test]
fn a_limit_ends_within_seconds_once_requests_that_kept_their_order_overtake_each_other() {
    let mut mock = Mock::new(16.0, 110.0);
    (mock.usual.first, mock.shares_prefill_until) = (0.125, 80.0);
    mock.odd = (1.0, |call, draw| Call {
        first: 0.4 + 0.4 * draw,
        ..call
    });
    mock.odd_from = 80.0;
    for seed in 0..3 {
        let last = mock.play(seed).refused.pop().unwrap();
        assert!((75.0..85.0).contains(&last), "{last}");
    }
}

#[test]
fn refusals_end_with_an_overload_though_half_of_the_requests_then_turn_slow_by_themselves() {
    let mut mock = Mock::new(8.0, 70.0);
    (mock.slots, mock.usual.tokens, mock.usual.first) = (16, 200, 0.15);
    mock.odd = (1.0, |call, draw| Call {
        first: if draw < 0.5 { 3.0 } else { 0.15 },
        tokens: call.tokens / 4,
        ..call
    });
    mock.odd_from = 25.0;
    mock.load = |at| if at < 25.0 { 1.0 } else { 0.375 };
    for seed in 0..8 {
        let last = mock.play(seed).refused.pop().unwrap();
        assert!(last < 31.0, "{seed}: {last}");
    }
}

#[test]
fn refusals_end_a_few_seconds_after_a_slow_spell() {
    fn during(now: f64, slowness: [f64; 2]) -> [f64; 2] {
        let is_in_spell = (10.0..25.0).contains(&now);
        if is_in_spell { slowness } else { [1.0; 2] }
    }
    let spells: [fn(f64, usize) -> [f64; 2]; 5] = [
        |now, _| during(now, [60.0, 1.0]),
        |now, _| during(now, [1.0, 5.0]),
        |now, streams| during(now, [1.0, 1.0 + streams as f64 / 3.0]),
        |now, streams| during(now, [4.0 * streams as f64, 1.0 + streams as f64 / 3.0]),
        |now, _| during(now, [f64::MAX; 2]),
    ];
    for (number, slowness) in spells.into_iter().enumerate() {
        let mut mock = Mock::new(10.0, 50.0);
        mock.slowness = slowness;
        let last = mock.play(1).refused.last().copied();
        // In the first spell every start is equally late, so fewer streams would not help.
        assert_eq!(last.is_some(), number > 0);
        assert!(last < Some(25.0 + 4.0), "{number}: {last:?}");
    }
}

#[test]
fn an_overload_that_is_over_does_not_explain_those_who_start_late_by_themselves() {
    // In the first five, a request that is slow by itself would block a line of one place.
    for seed in [7, 8, 11, 16, 42, 25, 26, 27] {
        let last = after_a_mixed_overload().play(seed).refused.pop().unwrap();
        assert!(last < 60.0, "{seed}: {last}");
    }
}

#[test]
fn bursts_of_quick_requests_do_not_keep_an_overloads_limit_in_force() {
    let mut mock = Mock::new(10.0, 100.0);
    (mock.usual.first, mock.shares_prefill_until) = (0.2, 30.0);
    mock.load = |at| if at < 30.0 { 1.0 } else { 0.01 };
    mock.odd = (0.0, |call, _| Call {
        first: 0.15,
        ..call
    });
    mock.odd_bursts = 60;
    for seed in 0..3 {
        let last = mock.play(seed).refused.pop().unwrap();
        assert!(last < 45.0, "{seed}: {last}");
    }
}
