//! The queue of prompts, which a server reads one after another.

use super::pace::Pace;
use super::window::Window;

/// Streams get some tokens while a prompt is read, so reading it takes longer than it holds them up. A
/// wait beyond this many times that has another cause, such as a retrieval.
const OF_STALL: f64 = 1.5;

/// In seconds.
pub(super) struct Prompts {
    mean: f64,
    /// What is left, on average, of one that an arrival finds being read.
    left: f64,
}

impl Prompts {
    pub(super) fn of(window: &Window, pace: Pace) -> Self {
        let by_waits = window.wait_quantile(|it| f64::from(it.wait / it.prompt), 0.1);
        let per_token = by_waits.min(OF_STALL * pace.per_prompt_token);
        let [mean, squared] =
            [1, 2].map(|power| window.mean(|it| f64::from(it.prompt).powi(power)));
        Self {
            mean: per_token * mean,
            left: per_token * squared / (2.0 * mean),
        }
    }

    /// The share that would queue for longer than `wait`. The queue has the mean of Pollaczek and
    /// Khinchine, and a tail that is about exponential.
    pub(super) fn late_share(&self, rate: f64, wait: f64) -> f64 {
        let busy = (rate * self.mean).min(1.0);
        match busy > 0.0 {
            true => busy * f64::exp(-wait * (1.0 - busy) / self.left),
            false => 0.0,
        }
    }
}
