//! Times are in seconds, and up to 0.1 they are harmless.

use super::super::evidence::{Evidence, LIKELY, SURE};

const NOW: f64 = 100.0;

fn of(samples: impl IntoIterator<Item = (usize, f64)>) -> Evidence {
    let mut evidence = Evidence::default();
    for (crowd, time) in samples {
        evidence.add(crowd, time);
    }
    evidence
}

fn slow_above(fast: usize, slow: usize) -> Evidence {
    of((0..fast + slow).map(|crowd| (crowd, if crowd < fast { 0.05 } else { 2.0 })))
}

#[test]
fn the_harmful_crowd_is_where_the_slow_requests_begin_once_chance_cannot_explain_them() {
    for (fast, fewest, significant) in [(32, 2, LIKELY), (4, 4, LIKELY), (32, 4, SURE)] {
        let found = |slow| slow_above(fast, slow).harmful_crowd(0.1, significant, NOW);
        assert_eq!([found(fewest - 1), found(fewest)], [None, Some(fast)]);
    }
}

#[test]
fn slowness_that_does_not_come_with_a_crowd_is_no_evidence() {
    for one_in in [1, 2, 5] {
        let time = |crowd| if crowd % one_in == 0 { 5.0 } else { 0.05 };
        let evidence = of((0..200).map(|crowd| (crowd, time(crowd))));
        assert_eq!(evidence.harmful_crowd(0.1, LIKELY, NOW), None);
    }
    assert_eq!(slow_above(32, 32).harmful_crowd(2.0, LIKELY, NOW), None);
}

#[test]
fn a_request_counts_as_slow_while_it_still_waits() {
    let mut evidence = slow_above(32, 0);
    (32..35).for_each(|crowd| _ = evidence.begin(crowd, crowd, NOW));
    let after = |time| evidence.harmful_crowd(0.1, LIKELY, NOW + time);
    assert_eq!([after(0.09), after(0.11)], [None, Some(32)]);
}

#[test]
fn a_fast_request_in_the_largest_crowd_refutes_those_that_wait() {
    for (crowd, harmful) in [(33, Some(32)), (40, None)] {
        let mut evidence = slow_above(32, 0);
        (32..40).for_each(|crowd| _ = evidence.begin(crowd, crowd, NOW));
        let fast = evidence.add(crowd, 0.05);
        evidence.was_fast(fast, 0.1, NOW + 1.0);
        assert_eq!(evidence.harmful_crowd(0.1, LIKELY, NOW + 1.0), harmful);
    }
}

#[test]
fn slow_requests_that_make_their_own_crowd_show_no_growth() {
    assert!(!slow_above(32, 32).grows_with_crowd(0.1, NOW));
    let growing = of((0..64).map(|crowd| (crowd, 0.05 * 1.05f64.powi(crowd as i32))));
    assert!(growing.grows_with_crowd(0.1, NOW));
}

#[test]
fn old_samples_are_forgotten() {
    let mut evidence = slow_above(32, 8);
    let old = evidence.begin(40, 0, 0.0);
    (0..256).for_each(|_| _ = evidence.add(1, 0.05));
    evidence.end(old, 9.0);
    assert_eq!(evidence.harmful_crowd(0.1, -100.0, NOW), None);
}
