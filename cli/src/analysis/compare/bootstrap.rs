//! How far a run's percentiles could lie from what another run of the same system would show.
//!
//! Requests that are near in time wait in the same queue, so resampling them one by one would
//! understate that by far. Whole stretches of time are resampled.

use goodput::snapshot::nearest_rank;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use statrs::statistics::Statistics;

use crate::analysis::stats::{BLOCKS, block_of, quantile};

const RESAMPLES: usize = 400;

/// Two runs move together if their ratio has at most this share of the variance that it would otherwise.
const TOGETHER: f64 = 0.25;

/// Two runs on one machine differ as a whole by about this share, which no stretch can show.
const DRIFT: f64 = 0.01;

/// A positive figure, and the standard error of its logarithm.
#[derive(Clone, Debug)]
pub struct Estimate {
    pub value: f64,
    pub log_error: f64,
    /// The figure in each stretch of time.
    pub by_block: [f64; BLOCKS],
    /// Of a time, what the quickest thousandth took, which met no queue.
    pub floor: Option<f64>,
    /// Of a time, its logarithm in each resample. Every run draws the same stretches.
    pub resampled: Vec<f64>,
}

impl Estimate {
    /// The standard error of the logarithm of their ratio, if they rise and fall together. They do
    /// under the same traffic, whose swings are then no matter of chance.
    pub fn paired_error(&self, other: &Self) -> Option<f64> {
        let pairs = self.resampled.iter().zip(&other.resampled);
        let error = log_error(pairs.map(|(own, other)| own - other));
        let apart = self.log_error.hypot(other.log_error);
        (error < TOGETHER.sqrt() * apart).then(|| error.hypot(DRIFT).min(apart))
    }
}

/// Resampling n things gives a variance that is too small by (n - 1) / n.
fn log_error(resampled: impl Iterator<Item = f64>) -> f64 {
    (resampled.variance() * BLOCKS as f64 / (BLOCKS - 1) as f64).sqrt()
}

/// The times of a run, in microseconds, ascending within each stretch of time.
#[derive(Debug)]
pub struct Blocks([Vec<u64>; BLOCKS]);

impl Blocks {
    /// Of the requests' times, in order of arrival.
    pub fn of(times: &[u64]) -> Self {
        let mut blocks: [Vec<u64>; BLOCKS] = Default::default();
        for (index, &time) in times.iter().enumerate() {
            blocks[block_of(index, times.len())].push(time);
        }
        for block in &mut blocks {
            block.sort_unstable();
        }
        Self(blocks)
    }

    /// The quantile in milliseconds, if every stretch has a request.
    pub fn estimate(&self, share: f64) -> Option<Estimate> {
        if self.0.iter().any(Vec::is_empty) {
            return None;
        }
        // A fixed seed, so that the same files always get the same answer.
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let resample = |_| {
            let mut weights = [0; BLOCKS];
            for _ in 0..BLOCKS {
                weights[random.random_range(0..BLOCKS)] += 1;
            }
            (self.weighted_quantile(&weights, share).max(1) as f64).ln()
        };
        let resampled: Vec<f64> = (0..RESAMPLES).map(resample).collect();
        Some(Estimate {
            value: quantile(&mut self.0.concat(), share)? / 1e3,
            log_error: log_error(resampled.iter().copied()),
            resampled,
            floor: Some(self.weighted_quantile(&[1; BLOCKS], 0.001) as f64 / 1e3),
            by_block: self
                .0
                .each_ref()
                .map(|block| block[nearest_rank(block.len(), share)] as f64 / 1e3),
        })
    }

    /// By nearest rank, with each block counted `weights` times. Bisects the range of values,
    /// so its cost hardly grows with the run.
    fn weighted_quantile(&self, weights: &[usize; BLOCKS], share: f64) -> u64 {
        let drawn = || {
            self.0
                .iter()
                .zip(weights)
                .filter(|&(_, &weight)| weight > 0)
        };
        let up_to = |time: u64| -> usize {
            drawn()
                .map(|(block, weight)| weight * block.partition_point(|&other| other <= time))
                .sum()
        };
        let rank = nearest_rank(up_to(u64::MAX), share);
        // The quantile of the whole lies among those of the parts.
        let of_parts = drawn().map(|(block, _)| block[nearest_rank(block.len(), share)]);
        let (mut low, mut high) = of_parts.fold((u64::MAX, 0), |(low, high), time| {
            (low.min(time), high.max(time))
        });
        while low < high {
            let middle = low.midpoint(high);
            if up_to(middle) > rank {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weighted_quantile_is_that_of_the_blocks_repeated() {
        let times: Vec<u64> = (0..237).map(|index| index * 7919 % 1009).collect();
        let blocks = Blocks::of(&times);
        let weights = [3, 0, 1, 0, 0, 2, 1, 1, 0, 2];
        let mut repeated: Vec<u64> = blocks
            .0
            .iter()
            .zip(weights)
            .flat_map(|(block, weight)| block.repeat(weight))
            .collect();
        repeated.sort_unstable();
        for share in [0.5, 0.95, 0.99] {
            assert_eq!(
                blocks.weighted_quantile(&weights, share),
                repeated[nearest_rank(repeated.len(), share)]
            );
        }
    }

    #[test]
    fn the_same_times_are_less_certain_when_they_drift() {
        let drifting: Vec<u64> = (1000..2000).collect();
        let mixed: Vec<u64> = (0..1000).map(|index| 1000 + index * 317 % 1000).collect();
        let [drifting, mixed] =
            [drifting, mixed].map(|times| Blocks::of(&times).estimate(0.5).unwrap());
        assert_eq!(drifting.value, mixed.value);
        assert!(drifting.log_error > 5.0 * mixed.log_error);
    }
}
