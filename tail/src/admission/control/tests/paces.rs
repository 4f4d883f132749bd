//! What the gaps of all streams together show.

use super::super::paces::{Pace, Paces};

/// Of an old stream.
fn pace(gap: f64, count: f64) -> Pace {
    Pace {
        gap,
        count,
        first_gap: None,
        age: 10.0,
        usual_gap: gap,
    }
}

#[test]
fn the_pace_is_that_of_the_fastest_third_of_the_chunks() {
    let of_server = |paces| Paces::new(paces).of_server().map(|it| (it.gap, it.count));
    let paces = vec![pace(0.5, 5.0), pace(0.02, 2.0), pace(0.07, 2.0)];
    assert_eq!(of_server(paces), Some((0.07, 2.0)));
    // Chunks that came all at once say nothing.
    assert_eq!(of_server(vec![pace(0.0, 50.0)]), None);
}

#[test]
fn a_pools_pace_counts_a_replica_that_stalls_now_but_not_a_stream_that_was_always_slow() {
    let (quick, always_slow) = (pace(0.25, 4.0), pace(1.0, 1.0));
    let stalled = Pace {
        usual_gap: 0.375,
        ..always_slow
    };
    let of_pool = |other| Paces::new(vec![quick, quick, other, other]).of_pool();
    assert_eq!(of_pool(stalled).map(|it| it.gap), Some(0.4));
    assert_eq!(of_pool(always_slow).map(|it| it.gap), Some(0.25));
    assert!(Paces::new(Vec::new()).of_pool().is_none());
}

#[test]
fn streams_have_slowed_together_if_most_were_on_pace_and_are_slower_now() {
    let (slowed, always_slow) = ((0.02, 0.05), (0.1, 0.2));
    let (new_and_slow, new_and_quick) = ((0.05, 0.05), (0.02, 0.021));
    let changed = |(first, latest)| Pace {
        first_gap: Some(first),
        ..pace(latest, 4.0)
    };
    for (groups, expected) in [
        ([(slowed, 4), (new_and_slow, 4)], true),
        ([(slowed, 4), (new_and_slow, 5)], false),
        ([(slowed, 3), (new_and_slow, 1)], false),
        ([(slowed, 9), (new_and_quick, 3)], false),
        ([(always_slow, 9), (new_and_slow, 3)], false),
    ] {
        let paces = groups.map(|(stream, count)| vec![changed(stream); count]);
        let found = Paces::new(paces.concat()).have_slowed_together(0.04);
        assert_eq!(found, expected, "{groups:?}");
    }
}

#[test]
fn young_streams_are_set_against_the_older_ones_and_not_against_slow_readers() {
    for (gap, count, age, expected) in [
        (0.05, 4.0, 0.3, true),
        (0.04, 4.0, 0.3, false),
        (0.05, 2.0, 0.3, false),
        (0.05, 4.0, 2.0, true),
        (0.05, 4.0, 9.0, false),
    ] {
        let mut paces = [[pace(0.05, 4.0); 10], [pace(0.2, 1.0); 10]].concat();
        paces.push(Pace {
            age,
            ..pace(gap, count)
        });
        let found = Paces::new(paces).are_young_ones_slow();
        assert_eq!(found, expected, "{gap} {count} {age}");
    }
}
