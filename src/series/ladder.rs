//! Bucket edges, and finding a value's bucket in constant time.

use crate::collect::Histogram;

/// Microseconds from 3 ms to 10 minutes, each about 1.218 times the last. With 64 buckets over that
/// range, steps any wider would put an interpolated p99 more than 5% off.
#[rustfmt::skip]
const LATENCY: [u64; 63] = [
    3_000, 3_650, 4_450, 5_420, 6_590, 8_030, 9_780,
    11_900, 14_500, 17_600, 21_500, 26_200, 31_900, 38_800, 47_200, 57_500, 70_000, 85_200,
    104_000, 126_000, 154_000, 187_000, 228_000, 278_000, 338_000, 412_000, 501_000, 610_000,
    743_000, 905_000,
    1_100_000, 1_340_000, 1_630_000, 1_990_000, 2_420_000, 2_950_000, 3_590_000, 4_370_000,
    5_320_000, 6_480_000, 7_890_000, 9_610_000,
    11_700_000, 14_200_000, 17_300_000, 21_100_000, 25_700_000, 31_300_000, 38_100_000,
    46_400_000, 56_500_000, 68_800_000, 83_800_000,
    102_000_000, 124_000_000, 151_000_000, 184_000_000, 224_000_000, 273_000_000, 332_000_000,
    405_000_000, 493_000_000, 600_000_000,
];

/// A histogram, before its labels.
pub(super) struct HistogramFamily {
    pub(super) name: String,
    pub(super) help: &'static str,
    pub(super) ladder: Ladder,
}

impl HistogramFamily {
    pub(super) fn title(&self) -> (&str, &str) {
        (&self.name, self.help)
    }
}

/// A histogram's edges, over whole numbers: microseconds or tokens.
#[derive(Debug, Clone)]
pub(super) struct Ladder {
    /// Ascending, with `u64::MAX` last for the bucket that has no bound.
    edges: Box<[u64]>,
    /// The finite edges in the exported unit.
    bounds: Box<[f64]>,
    /// How many of the whole numbers make one exported unit.
    per_unit: f64,
    /// By [`magnitude`].
    steps: Box<[Step; MAGNITUDES]>,
}

/// Where the values of one magnitude go: to `bucket`, or to the next one if they are over `edge`.
#[derive(Debug, Clone, Copy)]
struct Step {
    edge: u32,
    bucket: u32,
}

impl Step {
    /// For a magnitude that has several edges, as one beside a limit may. It names no bucket.
    const CROWDED: Self = Self {
        edge: u32::MAX,
        bucket: u32::MAX,
    };
}

const MAGNITUDES: usize = 512;

/// A coarse logarithm: sixteen steps to a doubling, so finer than the ladders.
#[inline]
fn magnitude(value: u32) -> usize {
    let bits = f64::from(value | 1).to_bits() - 1_f64.to_bits();
    (bits >> (f64::MANTISSA_DIGITS - 5)) as usize % MAGNITUDES
}

impl Ladder {
    /// The fixed ladder, with each limit as an exact further edge.
    ///
    /// The coarse one has every fourth edge, so that replicas on either still share those.
    pub(super) fn latency(is_coarse: bool, limits: impl Iterator<Item = u64>) -> Self {
        let step = if is_coarse { 4 } else { 1 };
        Self::micros(LATENCY.into_iter().rev().step_by(step).chain(limits))
    }

    pub(super) fn micros(edges: impl IntoIterator<Item = u64>) -> Self {
        Self::new(edges.into_iter().collect(), 1e6)
    }

    /// Each power of two up to 2²¹, and the halfway points between them. Coarse, each power of four.
    pub(super) fn tokens(is_coarse: bool) -> Self {
        if is_coarse {
            return Self::new((0..11).map(|power| 1 << (2 * power)).collect(), 1.0);
        }
        let edges = (0..21).flat_map(|power| [1 << power, (3 << power) / 2, 2 << power]);
        Self::new(edges.collect(), 1.0)
    }

    fn new(mut edges: Vec<u64>, per_unit: f64) -> Self {
        edges.push(u64::MAX);
        edges.sort_unstable();
        edges.dedup();
        let finite = edges.iter().filter(|&&edge| edge != u64::MAX);
        let steps = std::array::from_fn(|of| {
            let edges_below = |of| {
                edges.partition_point(|&edge| {
                    u32::try_from(edge).is_ok_and(|edge| magnitude(edge) < of)
                })
            };
            let (bucket, next) = (edges_below(of), edges_below(of + 1));
            match edges.get(bucket).filter(|_| next - bucket <= 1) {
                Some(&edge) => Step {
                    edge: u32::try_from(edge).unwrap_or(u32::MAX),
                    bucket: bucket as u32,
                },
                None => Step::CROWDED,
            }
        });
        Self {
            bounds: finite.map(|&edge| edge as f64 / per_unit).collect(),
            steps: Box::new(steps),
            edges: edges.into(),
            per_unit,
        }
    }

    pub(super) fn bounds(&self) -> &[f64] {
        &self.bounds
    }

    /// Adds `values` to `cells`, which are a count for each bucket and then the sum.
    #[inline]
    pub(super) fn count(&self, cells: &mut Vec<u64>, values: impl IntoIterator<Item = u64>) {
        if cells.is_empty() {
            cells.resize(self.edges.len() + 1, 0);
        }
        let Some((total, buckets)) = cells.split_last_mut() else {
            return;
        };
        let (steps, mut sum) = (&*self.steps, 0_u64);
        for value in values {
            let quick = u32::try_from(value).ok().and_then(|value| {
                let step = steps[magnitude(value)];
                // Which side of the edge it is on cannot be predicted, so that is added, not branched on.
                buckets.get_mut(step.bucket as usize + usize::from(value > step.edge))
            });
            match quick {
                Some(count) => *count += 1,
                None => self.count_by_search(buckets, value),
            }
            // Many values come together only as gaps, which are too short to wrap.
            sum = sum.wrapping_add(value);
        }
        *total = total.saturating_add(sum);
    }

    /// What [`Self::count`] has put in `cells`.
    pub(super) fn histogram(&self, cells: &[u64]) -> Histogram {
        let (sum, buckets) = cells.split_last().unwrap_or((&0, &[]));
        let cumulative = buckets.iter().scan(0, |below, count| {
            *below += count;
            Some(*below)
        });
        Histogram {
            buckets: self.bounds.iter().copied().zip(cumulative).collect(),
            count: buckets.iter().sum(),
            sum: self.exported(*sum),
        }
    }

    /// A value in the exported unit. One equal to an edge gives exactly that edge's bound.
    #[inline]
    pub(super) fn exported(&self, value: u64) -> f64 {
        value as f64 / self.per_unit
    }

    #[cold]
    fn count_by_search(&self, buckets: &mut [u64], value: u64) {
        if let Some(count) = buckets.get_mut(self.edges.partition_point(|&edge| edge < value)) {
            *count += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_search_agrees_with_a_plain_one_around_every_edge() {
        let crowded = [1, 2, 40_000, 40_001, 40_002, u64::from(u32::MAX), 1 << 40];
        for ladder in [
            Ladder::latency(false, crowded.into_iter()),
            Ladder::tokens(false),
        ] {
            let near_edges = (ladder.edges.iter()).flat_map(|&e| [e - 1, e, e.saturating_add(1)]);
            for value in near_edges
                .chain(0..5_000)
                .chain((0..64).map(|power| 1 << power))
            {
                let plain = ladder.edges.partition_point(|&edge| edge < value);
                let mut cells = Vec::new();
                ladder.count(&mut cells, [value]);
                assert_eq!(
                    cells.iter().position(|&count| count > 0),
                    Some(plain),
                    "{value}"
                );
            }
        }
    }
}
