//! When the requests of an open loop arrive.

use std::ops::Range;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::Exp1;

/// How arrivals are spaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Spacing {
    /// Independent of each other, as users are
    Poisson,
    /// Evenly spaced
    Constant,
}

/// A stretch of the run, in seconds from its start, during which the rate is multiplied.
#[derive(Debug, Clone)]
pub struct Burst {
    pub factor: f64,
    pub during: Range<f64>,
}

/// Arrival times from the start of the run, without end.
///
/// They are drawn at a rate of one and then scaled, so one seed gives the same pattern at every
/// rate, and the runs of a sweep differ in load and not in luck.
#[derive(Debug)]
pub struct Arrivals {
    rate: f64,
    spacing: Spacing,
    burst: Option<Burst>,
    random: ChaCha8Rng,
    unscaled: f64,
}

impl Arrivals {
    pub fn new(rate: f64, spacing: Spacing, burst: Option<Burst>, random: ChaCha8Rng) -> Self {
        // The first of evenly spaced requests leaves at once.
        let unscaled = if spacing == Spacing::Constant {
            -1.0
        } else {
            0.0
        };
        Self {
            rate,
            spacing,
            burst,
            random,
            unscaled,
        }
    }
}

impl Iterator for Arrivals {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.unscaled += match self.spacing {
            Spacing::Poisson => self.random.sample(Exp1),
            Spacing::Constant => 1.0,
        };
        let mut seconds = self.unscaled / self.rate;
        if let Some(Burst { factor, during }) = &self.burst {
            let squeezed =
                (seconds - during.start).clamp(0.0, (during.end - during.start) * factor);
            seconds += squeezed / factor - squeezed;
        }
        Duration::try_from_secs_f64(seconds).ok()
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn times(spacing: Spacing, burst: Option<Burst>, until: f64) -> Vec<f64> {
        Arrivals::new(10.0, spacing, burst, ChaCha8Rng::seed_from_u64(3))
            .map(|at| at.as_secs_f64())
            .take_while(|&at| at < until)
            .collect()
    }

    #[test]
    fn constant_arrivals_are_evenly_spaced_from_zero() {
        assert_eq!(times(Spacing::Constant, None, 0.4), [0.0, 0.1, 0.2, 0.3]);
    }

    #[test]
    fn poisson_gaps_are_exponential() {
        let times = times(Spacing::Poisson, None, 2000.0);
        assert!(times.len().abs_diff(20_000) < 500, "{}", times.len());
        let longer_than_the_mean = times.windows(2).filter(|t| t[1] - t[0] > 0.1).count();
        let share = longer_than_the_mean as f64 / times.len() as f64;
        assert!((share - (-1f64).exp()).abs() < 0.015, "{share}");
    }

    #[test]
    fn a_burst_multiplies_the_rate_only_while_it_lasts() {
        let burst = Burst {
            factor: 3.0,
            during: 10.0..15.0,
        };
        let times = times(Spacing::Constant, Some(burst), 30.0);
        let count = |span: Range<f64>| times.iter().filter(|at| span.contains(at)).count();
        assert_eq!(
            [count(0.0..10.0), count(10.0..15.0), count(15.0..30.0)],
            [100, 150, 150]
        );
        assert!(times.is_sorted());
    }
}
