//! Whether late requests start only just after a stream has ended.
//!
//! That is a full server, in whatever order it serves its queue, and even if that queue cannot grow
//! because clients give up. The test tells most where ends are rare, which is where the others are slow.

/// The chance that a full server's next start is that prompt.
const IF_FULL: f64 = 0.9;

/// The logarithm of the odds that show a full server. No more is kept than one other start undoes.
const SHOWN: f64 = 10.0;
const MOST: f64 = SHOWN + 2.0;

/// A sum of log-likelihood ratios that never falls below zero, as in Page's test.
#[derive(Debug, Default)]
pub(super) struct Handover(f64);

impl Handover {
    /// By chance, so many `usual_ends` fall into the time in which a start `follows_end`.
    pub(super) fn started_late(&mut self, follows_end: bool, usual_ends: f64) {
        let by_chance = (1.0 - f64::exp(-usual_ends)).clamp(1.0 - IF_FULL, IF_FULL);
        let ratio = match follows_end {
            true => IF_FULL / by_chance,
            false => (1.0 - IF_FULL) / (1.0 - by_chance),
        };
        // Where ends are frequent, neither kind of start tells anything, and the odds fade.
        self.0 = (IF_FULL.sqrt() * self.0 + ratio.ln()).clamp(0.0, MOST);
    }

    pub(super) fn shows_full_server(&self) -> bool {
        self.0 >= SHOWN
    }
}
