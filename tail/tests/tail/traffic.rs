//! Servers and kinds of request that the tests and the benchmarks share.

use crate::mock::{Call, Kind, Mock};

/// Its answers take 5 s, so it serves 3.1 a second.
pub fn with_sixteen_slots(rate: f64, seconds: f64) -> Mock {
    let mut mock = Mock::new(rate, seconds);
    (mock.usual.first, mock.usual.gap, mock.usual.tokens) = (0.1, 0.025, 200);
    mock.slots = 16;
    mock
}

/// Twice the capacity comes from 10 to 40 s, and 15% of all requests start late by themselves.
pub fn after_a_mixed_overload() -> Mock {
    let mut mock = with_sixteen_slots(6.5, 180.0);
    mock.odd = (0.15, SLOW_BY_ITSELF[1].1);
    mock.load = |at| match at {
        10.0..40.0 => 1.0,
        _ => 0.18,
    };
    mock
}

/// As llama-server with four slots, on a machine that it shares. It serves about 1.3 a second.
pub fn in_steps(rate: f64) -> Mock {
    let mut mock = Mock::new(rate, 60.0);
    mock.limits = "ttft = '2s'\ntpot = '300ms'";
    (mock.slots, mock.works_in_steps, mock.gives_up_after) = (4, true, 15.0);
    mock.odd = (1.0, |call, draw| Call {
        first: 0.12 + 0.16 * (draw * 1e3).fract(),
        tokens: (4.0 - 20.0 * (1.0 - draw).ln()) as u64,
        ..call
    });
    mock.slowness = |now, _| [1.3 + 0.6 * (now * 0.9).sin(); 2];
    mock
}

/// Every 30 s, a first token comes to take 41 times as long, and then recovers.
pub fn swing(now: f64, _streams: usize) -> [f64; 2] {
    let angle = (now - 15.0).max(0.0) / 30.0 * std::f64::consts::TAU;
    [21.0 - 20.0 * angle.cos(), 1.0]
}

/// Requests that start after 0.3 to 0.9 s, and after 0.55 to 0.65 s.
pub const START_NEARLY_LATE: [Kind; 2] = [
    |call, draw| Call {
        first: 0.3 + 0.6 * draw,
        ..call
    },
    |call, draw| Call {
        first: 0.55 + 0.1 * draw,
        ..call
    },
];

/// The ways in which a request is slow by itself.
pub const SLOW_BY_ITSELF: [(&str, Kind); 11] = [
    ("is not streamed, and takes 1 to 5 s", |call, draw| Call {
        first: 1.0 + 4.0 * draw,
        tokens: 1,
        is_streamed: false,
        ..call
    }),
    ("starts after 1 to 5 s", |call, draw| Call {
        first: 1.0 + 4.0 * draw,
        ..call
    }),
    ("starts after 3 s", |call, _| Call { first: 3.0, ..call }),
    ("starts after 0.1 to 1 s", |call, draw| Call {
        first: 0.1 + 0.9 * draw,
        ..call
    }),
    ("has gaps of 50 to 150 ms", |call, draw| Call {
        gap: 0.05 + 0.1 * draw,
        ..call
    }),
    (
        "begins at 35 ms, and slows by 0.2% with each token",
        |call, draw| Call {
            gap: 0.033 + 0.004 * draw,
            drift: 0.002,
            ..call
        },
    ),
    (
        "begins at 35 ms, and slows by 0.8% with each token",
        |call, draw| Call {
            gap: 0.033 + 0.004 * draw,
            drift: 0.008,
            ..call
        },
    ),
    (
        "is twice as long, and slows by 2% with each token",
        |call, _| Call {
            tokens: 2 * call.tokens,
            drift: 0.02,
            ..call
        },
    ),
    ("takes 1.5 s to upload", |call, _| Call {
        upload: 1.5,
        ..call
    }),
    ("starts after 5 to 20 s", |call, draw| Call {
        first: 5.0 + 15.0 * draw,
        ..call
    }),
    ("starts after 1 to 3 s, with gaps of 60 ms", |call, draw| {
        Call {
            first: 1.0 + 2.0 * draw,
            gap: 0.06,
            ..call
        }
    }),
];
