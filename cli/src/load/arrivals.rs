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

/// Poisson arrivals at a rate of one, without end.
pub fn poisson(random: ChaCha8Rng) -> impl Iterator<Item = f64> {
    random.sample_iter(Exp1).scan(0.0, |at, gap: f64| {
        *at += gap;
        Some(*at)
    })
}

/// The same, given that `span` holds just the expected number. `random` must give the same numbers
/// each time it is called.
pub fn counted_poisson(
    random: impl Fn() -> ChaCha8Rng,
    span: Range<f64>,
) -> Box<dyn Iterator<Item = f64>> {
    let length = span.end - span.start;
    let count = length.round() as usize;
    let first_beyond = poisson(random()).nth(count).unwrap_or(length);
    Box::new(
        poisson(random())
            .take(count)
            .map(move |at| span.start + at / first_beyond * length),
    )
}

/// When an arrival drawn at a rate of one comes at `rate`.
pub fn scale(unscaled: f64, rate: f64, burst: Option<&Burst>) -> Option<Duration> {
    let mut seconds = unscaled / rate;
    if let Some(Burst { factor, during }) = burst {
        let squeezed = (seconds - during.start).clamp(0.0, (during.end - during.start) * factor);
        seconds += squeezed / factor - squeezed;
    }
    Duration::try_from_secs_f64(seconds).ok()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn random() -> ChaCha8Rng {
        ChaCha8Rng::seed_from_u64(3)
    }

    #[test]
    fn poisson_gaps_are_exponential_whether_or_not_their_number_is_fixed() {
        let free: Vec<_> = poisson(random()).take_while(|&at| at < 20_000.0).collect();
        let counted: Vec<_> = counted_poisson(random, 5.0..20_005.0).collect();
        assert!(free.len().abs_diff(20_000) < 500, "{}", free.len());
        assert_eq!(counted.len(), 20_000);
        assert!(counted.iter().all(|at| (5.0..20_005.0).contains(at)));
        for times in [free, counted] {
            let longer_than_the_mean = times.windows(2).filter(|t| t[1] - t[0] > 1.0).count();
            let share = longer_than_the_mean as f64 / times.len() as f64;
            assert!((share - (-1f64).exp()).abs() < 0.015, "{share}");
        }
    }

    #[test]
    fn a_burst_multiplies_the_rate_only_while_it_lasts() {
        let burst = Burst {
            factor: 3.0,
            during: 10.0..15.0,
        };
        let at = |n| {
            scale(f64::from(n), 10.0, Some(&burst))
                .unwrap()
                .as_secs_f64()
        };
        let times: Vec<_> = (0..500).map(at).collect();
        let count = |span: Range<f64>| times.iter().filter(|at| span.contains(at)).count();
        assert_eq!(
            [count(0.0..10.0), count(10.0..15.0), count(15.0..30.0)],
            [100, 150, 150]
        );
        assert!(times.is_sorted());
    }
}
