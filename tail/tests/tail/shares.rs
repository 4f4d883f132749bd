//! One tenant's flood leaves room for the others.

use crate::mock::{Call, Mock};
use crate::traffic::with_sixteen_slots;

#[test]
fn a_tenant_with_long_answers_is_not_taken_for_the_one_whose_prompts_flood_the_server() {
    let mut mock = Mock::new(12.0, 120.0);
    (mock.usual.first, mock.usual.tokens, mock.reads_in_order) = (0.25, 10, true);
    mock.odd = (0.17, |call, _| Call {
        first: 0.01,
        tokens: 400,
        ..call
    });
    (mock.odd_from, mock.odd_is_tenant) = (40.0, true);
    let seen = mock.play(1);
    assert!(
        10 * seen.good_odd >= 9 * seen.odd,
        "{} of {}",
        seen.good_odd,
        seen.odd
    );
}

#[test]
fn a_flood_of_long_answers_leaves_room_for_a_quiet_tenant() {
    let mut mock = with_sixteen_slots(9.0, 600.0);
    (mock.slots, mock.usual.tokens) = (32, 600);
    mock.odd = (0.08, |call, _| Call {
        tokens: 100,
        ..call
    });
    mock.odd_from = 30.0;
    let plain = mock.play(1);
    mock.odd_is_tenant = true;
    let fair = mock.play(1);
    assert!(100 * fair.good_odd >= 95 * fair.odd, "{}", fair.good_odd);
    assert!(100 * fair.good_first_tries >= 95 * plain.good_first_tries);
}

#[test]
fn a_quiet_tenant_gets_its_streams_in_time_beside_a_flood_that_is_not_streamed() {
    let mut mock = with_sixteen_slots(51.0, 180.0);
    (mock.slots, mock.usual.is_streamed) = (64, false);
    mock.odd = (0.02, |call, _| Call {
        is_streamed: true,
        ..call
    });
    (mock.odd_from, mock.odd_is_tenant) = (60.0, true);
    let seen = mock.play(1);
    assert!(10 * seen.good_odd >= 9 * seen.odd, "{}", seen.good_odd);
}

#[test]
fn only_the_first_of_a_tenants_batches_gets_ahead_of_a_quiet_tenant() {
    let mut mock = Mock::new(1.0, 240.0);
    (mock.slots, mock.usual.first, mock.usual.tokens) = (32, 0.1, 100);
    (mock.odd_bursts, mock.odd_is_tenant) = (110, true);
    let seen = mock.play(1);
    let (quiet, good) = (seen.users - seen.odd, seen.good_first_tries - seen.good_odd);
    assert!(100 * good >= 95 * quiet, "{good} of {quiet}");
    assert!(seen.late < 110, "{}", seen.late);
}
