//! Gaps that vary as real ones do, without the wait.
//!
//! Every side reads the real clock for a token, and then adds to the reading the time that the
//! request would have waited so far.

use std::cell::Cell;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Distribution, LogNormal};

use crate::peers::RawClock;

/// More than a branch predictor can learn by heart.
const DRAWN: usize = 1 << 15;
const MEDIAN_SECONDS: f64 = 0.03;
const SIGMA: f64 = 0.5;

pub struct Gaps {
    /// In the clock's ticks.
    drawn: Vec<u32>,
    a_request: usize,
}

impl Gaps {
    /// For requests of this many tokens, on the processor's counter.
    pub fn log_normal(tokens: usize) -> Self {
        Self::in_ticks_of(RawClock::new().seconds_a_tick, tokens)
    }

    pub fn in_ticks_of(seconds_a_tick: f64, tokens: usize) -> Self {
        let seconds = LogNormal::new(MEDIAN_SECONDS.ln(), SIGMA).unwrap();
        let drawn = seconds.sample_iter(ChaCha8Rng::seed_from_u64(1));
        let drawn = drawn.map(|seconds| (seconds / seconds_a_tick) as u32);
        Self {
            drawn: drawn.take(DRAWN + tokens).collect(),
            a_request: tokens,
        }
    }

    /// For each token of the next request, the ticks to add to the clock's reading.
    #[inline]
    pub fn delays(&self) -> impl Iterator<Item = u64> {
        thread_local!(static NEXT: Cell<usize> = const { Cell::new(0) });
        let first = NEXT.replace((NEXT.get() + self.a_request) % DRAWN);
        let mut waited = 0;
        self.drawn[first..][..self.a_request]
            .iter()
            .map(move |&gap| {
                waited += u64::from(gap);
                waited
            })
    }
}
