//! What one side gives the harness to run.

use std::hint::black_box;
use std::time::Duration;

pub const MODEL: &str = "smollm2";
/// How many requests one step of an engine gives a token.
pub const BATCH: usize = 64;
/// Far more often than in a service, because samples come far faster here.
pub const EXPORTER_UPKEEP: Duration = Duration::from_millis(20);

/// The requests that every side is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub tokens: usize,
    /// Otherwise every gap is about zero.
    pub has_real_gaps: bool,
}

pub struct Workload {
    pub run: Box<dyn Fn() -> Done + Sync>,
    pub scrape: Box<dyn Fn()>,
}

pub struct Done {
    pub tokens: usize,
    /// CPU time that the side does not mean to measure.
    pub untimed: Duration,
}

impl Workload {
    /// Repeats `work` of this many `tokens`, so often that the harness's own clock does not count.
    pub fn new<T>(
        tokens: usize,
        work: impl Fn() + Sync + 'static,
        scrape: impl Fn() -> T + 'static,
    ) -> Self {
        let times = 20_000_usize.div_ceil(tokens);
        Self {
            run: Box::new(move || {
                (0..times).for_each(|_| work());
                Done {
                    tokens: times * tokens,
                    untimed: Duration::ZERO,
                }
            }),
            scrape: Box::new(move || drop(black_box(scrape()))),
        }
    }
}
