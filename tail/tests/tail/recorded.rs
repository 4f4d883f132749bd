//! The first seconds of an overload of a real llama-server with four slots, played again.

use std::task::Poll;
use std::time::Duration;

use goodput::{ManualClock, Monitor, Outcome, Slo, Tracker};
use goodput_tail::{Admission, Admit, Permit};

/// Each request's arrival, the milliseconds to its first and its last chunk, and its chunks. The two with
/// none were refused.
const REQUESTS: [[u64; 4]; 20] = [
    [0, 210, 498, 16],
    [928, 243, 1182, 14],
    [1340, 217, 3456, 33],
    [1452, 507, 3346, 32],
    [1483, 474, 1536, 12],
    [1956, 458, 3659, 35],
    [2121, 1163, 3494, 26],
    [2826, 2393, 3839, 15],
    [3115, 2103, 5699, 36],
    [3635, 0, 0, 0],
    [3886, 0, 0, 0],
    [4587, 1549, 2279, 9],
    [5054, 1082, 2075, 11],
    [5256, 1609, 5786, 41],
    [5319, 1810, 5223, 37],
    [6145, 2361, 3009, 7],
    [6645, 741, 1569, 12],
    [6667, 2407, 3872, 18],
    [6950, 4012, 5820, 20],
    [7152, 2207, 6261, 42],
];

#[derive(Default)]
enum State {
    #[default]
    Absent,
    Waiting(Tracker, Admit),
    Open(Tracker, Permit, u64),
}

impl State {
    fn at(self, age: u64, [_, first, last, chunks]: [u64; 4]) -> Self {
        match self {
            Self::Waiting(tracker, mut place) => match place.check() {
                Poll::Pending => Self::Waiting(tracker, place),
                Poll::Ready(Ok(permit)) => Self::Open(tracker, permit, 0),
                Poll::Ready(Err(_)) => Self::Absent,
            },
            Self::Open(tracker, _permit, written) if written == chunks => {
                tracker.finish(Outcome::Completed);
                Self::Absent
            }
            Self::Open(mut tracker, permit, written)
                if age >= first + (last - first) * written / (chunks - 1) =>
            {
                tracker.tokens(1);
                Self::Open(tracker, permit, written + 1)
            }
            unchanged => unchanged,
        }
    }
}

#[test]
fn a_small_servers_cap_is_not_lifted_for_the_quick_starts_that_it_brings() {
    let slo = Slo::builder().ttft(Duration::from_secs(2));
    let slo = slo.tpot(Duration::from_millis(300)).build().unwrap();
    let clock = ManualClock::new();
    let monitor = Monitor::builder(slo).clock(clock.clone());
    let monitor = monitor.without_facade().build().unwrap();
    let admission = Admission::new(&monitor);
    let mut states: [State; REQUESTS.len()] = Default::default();
    // What came later followed from the limit being lifted.
    for now in 0..7350 {
        for (state, request @ [arrival, ..]) in states.iter_mut().zip(REQUESTS) {
            if now == arrival {
                let tracker = monitor.start();
                let place = admission.admit(tracker.handle());
                *state = State::Waiting(tracker, place);
            }
            *state = std::mem::take(state).at(now.saturating_sub(arrival), request);
        }
        clock.advance(Duration::from_millis(1));
    }
    let open = states.iter().filter(|it| matches!(it, State::Open(..)));
    // One more than the slots may test for room. With no limit there are eight.
    assert_eq!(open.count(), 5);
}
