//! Percentiles and confidence intervals.

use goodput::snapshot::nearest_rank;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The number of stretches of time that a run is cut into. Requests that are near in time share
/// a queue, so only stretches can be taken as independent, and few long ones are the safer.
pub const BLOCKS: usize = 10;

/// The chance left in each tail of a 95% interval.
pub const TAIL_OF_95: f64 = 0.025;

/// A whole number, packed or not.
pub trait Integer: Copy + Ord + Into<u64> {}

impl<T: Copy + Ord + Into<u64>> Integer for T {}

fn real(value: impl Integer) -> f64 {
    value.into() as f64
}

/// How a time is spread over requests, in milliseconds.
#[derive(Clone, Debug, Serialize)]
pub struct Spread {
    pub count: u64,
    pub mean: f64,
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
    /// The population standard deviation.
    pub jitter: f64,
}

impl Spread {
    /// Of times in microseconds, which it reorders.
    pub fn of<T: Integer>(micros: &mut [T]) -> Option<Self> {
        let max = real(*micros.iter().max()?);
        let count = micros.len() as f64;
        let mean = micros.iter().map(|&time| real(time)).sum::<f64>() / count;
        let squares: f64 = micros.iter().map(|&time| (real(time) - mean).powi(2)).sum();
        // Each selection leaves the greater values above its rank, where the next can look.
        let mut settled = 0;
        let [p50, p95, p99] = [0.5, 0.95, 0.99].map(|share| {
            let rank = nearest_rank(micros.len(), share);
            let (_, &mut time, _) = micros[settled..].select_nth_unstable(rank - settled);
            settled = rank;
            real(time) / 1e3
        });
        Some(Self {
            count: micros.len() as u64,
            mean: mean / 1e3,
            p50,
            p95,
            p99,
            max: max / 1e3,
            jitter: (squares / count).sqrt() / 1e3,
        })
    }
}

/// By nearest rank, as the library takes it. Reorders `values`.
pub fn quantile<T: Integer>(values: &mut [T], share: f64) -> Option<f64> {
    let rank = nearest_rank(values.len(), share);
    (!values.is_empty()).then(|| real(*values.select_nth_unstable(rank).1))
}

/// The stretch of time that holds the request at `index` of `count` in order of arrival.
pub fn block_of(index: usize, count: usize) -> usize {
    index * BLOCKS / count
}

/// Student's t with this chance above it.
pub fn student(tail: f64, degrees_of_freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, degrees_of_freedom).map_or(f64::NAN, |t| t.inverse_cdf(1.0 - tail))
}

fn normal(tail: f64) -> f64 {
    statrs::distribution::Normal::standard().inverse_cdf(1.0 - tail)
}

/// How often something held, counted for each stretch of time.
#[derive(Clone, Debug, Default)]
pub struct Share {
    hits: [u64; BLOCKS],
    trials: [u64; BLOCKS],
}

impl Share {
    /// Of answers in order of arrival, where `None` is no trial.
    pub fn of(answers: impl ExactSizeIterator<Item = Option<bool>>) -> Self {
        let count = answers.len();
        let mut share = Self::default();
        for (index, answer) in answers.enumerate() {
            share.add(block_of(index, count), answer);
        }
        share
    }

    pub fn add(&mut self, block: usize, answer: Option<bool>) {
        self.hits[block] += u64::from(answer == Some(true));
        self.trials[block] += u64::from(answer.is_some());
    }

    pub fn hits(&self) -> u64 {
        self.hits.iter().sum()
    }

    pub fn trials(&self) -> u64 {
        self.trials.iter().sum()
    }

    pub fn ratio(&self) -> Option<f64> {
        ratio(self.hits(), self.trials())
    }

    /// The share in each stretch of time. NaN where there was no trial.
    pub fn by_block(&self) -> [f64; BLOCKS] {
        std::array::from_fn(|block| ratio(self.hits[block], self.trials[block]).unwrap_or(f64::NAN))
    }

    /// Wilson's interval with `tail` left on each side, widened where the stretches of time
    /// differ by more than independent requests would.
    pub fn interval(&self, tail: f64) -> Option<[f64; 2]> {
        let share = self.ratio()?;
        let trials = self.trials() as f64;
        // Wilson's formula needs only the square of the critical value over the sample size.
        let independent = normal(tail).powi(2) / trials;
        let weight = self
            .weight_from_blocks(share, tail)
            .map_or(independent, |weight| weight.max(independent));
        let centre = share + weight / 2.0;
        let half = (weight * share * (1.0 - share) + weight * weight / 4.0).sqrt();
        let low = if share == 0.0 {
            0.0
        } else {
            (centre - half) / (1.0 + weight)
        };
        let high = if share == 1.0 {
            1.0
        } else {
            (centre + half) / (1.0 + weight)
        };
        Some([low, high])
    }

    fn weight_from_blocks(&self, share: f64, tail: f64) -> Option<f64> {
        let blocks = self.trials.iter().filter(|&&trials| trials > 0).count() as f64;
        if blocks < 2.0 || share == 0.0 || share == 1.0 {
            return None;
        }
        let residual =
            |(&hits, &trials): (&u64, &u64)| (hits as f64 - share * trials as f64).powi(2);
        let squares: f64 = self.hits.iter().zip(&self.trials).map(residual).sum();
        let variance = squares * blocks / (blocks - 1.0) / (self.trials() as f64).powi(2);
        Some(student(tail, blocks - 1.0).powi(2) * variance / (share * (1.0 - share)))
    }
}

pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_a_time_that_some_request_had() {
        let spread = Spread::of(&mut [4000_u64, 1000, 3000, 2000]).unwrap();
        assert_eq!((spread.p50, spread.max, spread.mean), (2.0, 4.0, 2.5));
        assert_eq!((spread.p95, spread.p99), (4.0, 4.0));
        assert!((spread.jitter - 1.25_f64.sqrt()).abs() < 1e-9);
        assert_eq!(quantile(&mut [7_u64], 0.99), Some(7.0));
        assert!(Spread::of::<u64>(&mut []).is_none());
    }

    #[test]
    fn scattered_misses_get_wilsons_interval_and_a_burst_a_wider_one() {
        let interval = |is_good: fn(u32) -> bool| {
            Share::of((0..1000).map(|index| Some(is_good(index))))
                .interval(TAIL_OF_95)
                .unwrap()
        };
        let [low, high] = interval(|index| index % 10 != 0);
        assert!((low - 0.87985).abs() < 1e-4 && (high - 0.91709).abs() < 1e-4);
        assert!(interval(|index| index >= 100)[0] < 0.6);
        let [low, high] = interval(|_| true);
        assert!((low - 0.99617).abs() < 1e-4 && high == 1.0);
    }
}
