use super::super::average::{Average, Rate};
use super::super::terms::{Strictest, Terms};
use super::{assert_near, first_within};

#[test]
fn an_average_is_exact_at_first_and_then_gives_a_new_sample_a_sixteenth() {
    let mut average = Average::default();
    assert_eq!(average.mean(), None);
    average.add(10.0);
    assert_eq!((average.mean(), average.high()), (Some(10.0), 10.0));
    average.add(20.0);
    assert_eq!((average.mean(), average.high()), (Some(15.0), 35.0));
    average.add(15.0);
    assert_near(average.high(), 15.0 + 4.0 * 10.0 / 3.0, 1e-9);
    (0..100).for_each(|_| average.add(15.0));
    average.add(31.0);
    assert_eq!(average.mean(), Some(16.0));
}

#[test]
fn a_rate_needs_an_event_and_some_time_and_falls_in_silence() {
    let (mut timeless, mut rate) = (Rate::default(), Rate::default());
    timeless.add(1.0, 10.0);
    rate.pass(0.25);
    assert_eq!((timeless.get(), rate.get()), (None, None));
    rate.add(1.0, 10.0);
    assert_eq!(rate.get(), Some(4.0));
    rate.pass(0.25);
    assert_eq!(rate.get(), Some(2.0));
}

#[test]
fn a_rate_forgets_over_its_horizon_but_at_most_a_sixteenth_at_one_event() {
    for (horizon, kept) in [(200.0, 0.99), (1.0, 15.0 / 16.0)] {
        let mut rate = Rate::default();
        for amount in [3.0, 50.0] {
            rate.pass(2.0);
            rate.add(amount, horizon);
        }
        let expected = (3.0 * kept + 50.0) / (2.0 * kept + 2.0);
        assert_near(rate.get().unwrap(), expected, 1e-9);
    }
}

#[test]
fn the_strictest_class_counts_for_a_minute_after_its_last_request() {
    let terms = |first, pace| Terms {
        pace: Some(pace),
        ..first_within(first)
    };
    let mut strictest = Strictest::default();
    strictest.see(0, terms(1.0, 0.04), 100.0);
    for (now, first, pace) in [(159.0, 1.0, 0.04), (160.0, 5.0, 0.2)] {
        strictest.see(1, terms(5.0, 0.2), now);
        assert_eq!((strictest.first, strictest.pace), (Some(first), Some(pace)));
    }
}

#[test]
fn first_token_limits_that_differ_within_a_class_count_by_their_mean() {
    let mut strictest = Strictest::default();
    strictest.see(0, first_within(1.0), 0.0);
    strictest.see(0, first_within(3.0), 0.0);
    assert_eq!(strictest.first, Some(2.0));
}
