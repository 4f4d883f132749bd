//! The gaps between one request's chunks, and their 99th percentile.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::support::rank::nearest_rank;

/// How many gaps are kept exactly.
const MAX_KEPT: usize = 100_000;
const FIRST_CAPACITY: usize = 16;

/// Gaps in microseconds. At four bytes each, a buffer that doubles costs at most eight a chunk.
#[derive(Debug, Clone, Default)]
pub(super) struct Gaps {
    kept: Vec<u32>,
    spilled: Option<Box<Sketch>>,
}

impl Gaps {
    /// Keeps a gap if that takes no allocation.
    #[inline]
    pub(super) fn try_push(&mut self, gap: u64) -> bool {
        let has_room = self.kept.len() != self.kept.capacity();
        if has_room {
            self.kept.push(u32::try_from(gap).unwrap_or(u32::MAX));
        }
        has_room
    }

    pub(super) fn is_full(&self) -> bool {
        self.kept.len() >= MAX_KEPT
    }

    /// Forgets the kept gaps, but for what the percentile needs.
    pub(super) fn summarise(&mut self) {
        self.spilled.get_or_insert_default().add(&self.kept);
        self.kept.clear();
    }

    pub(super) fn push(&mut self, gap: u64) {
        let len = self.kept.len();
        if len == self.kept.capacity() {
            self.kept
                .reserve_exact(len.max(FIRST_CAPACITY).min(MAX_KEPT.saturating_sub(len)));
        }
        self.try_push(gap);
    }

    pub(super) fn kept(&self) -> &[u32] {
        &self.kept
    }

    /// The 99th percentile by nearest rank, given the `longest` gap at its full width.
    pub(super) fn p99(&self, longest: u64) -> u64 {
        let p99 = match &self.spilled {
            None if self.kept.len() < 100 => return longest,
            None => largest(&self.kept, rank_from_top(self.kept.len())),
            Some(spilled) => {
                let mut all = spilled.clone();
                all.add(&self.kept);
                all.p99()
            }
        };
        // A gap of over 71 minutes was kept as the most that fits.
        if p99 == u32::MAX { longest } else { p99.into() }
    }
}

/// The nearest rank of the 99th percentile, counted down from the largest.
fn rank_from_top(count: usize) -> usize {
    count - nearest_rank(count, 0.99)
}

/// The `rank`-th largest value, in one pass that nearly always only compares.
fn largest(values: &[u32], rank: usize) -> u32 {
    let (first, rest) = values.split_at(rank.min(values.len()));
    let mut top: BinaryHeap<_> = first.iter().copied().map(Reverse).collect();
    let least = |top: &BinaryHeap<Reverse<u32>>| top.peek().map_or(0, |least| least.0);
    let mut bar = least(&top);
    for &value in rest {
        if value > bar {
            if let Some(mut least) = top.peek_mut() {
                *least = Reverse(value);
            }
            bar = least(&top);
        }
    }
    bar
}

/// Counts of gaps in bins under 1% wide. Each bin answers with a gap that really fell in it, so
/// a steady stream whose gaps equal the limit still passes.
#[derive(Debug, Clone, Default)]
struct Sketch {
    bins: Vec<Bin>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Bin {
    count: usize,
    longest: u32,
}

impl Sketch {
    /// Bins are told apart by this many bits after a gap's leading one: 1 part in 128.
    const PRECISION_BITS: u32 = 7;

    fn add(&mut self, gaps: &[u32]) {
        self.bins.resize(Self::index(u32::MAX) + 1, Bin::default());
        for &gap in gaps {
            if let Some(bin) = self.bins.get_mut(Self::index(gap)) {
                bin.count += 1;
                bin.longest = bin.longest.max(gap);
            }
        }
    }

    fn index(gap: u32) -> usize {
        let shift = gap
            .checked_ilog2()
            .unwrap_or(0)
            .saturating_sub(Self::PRECISION_BITS);
        ((shift << Self::PRECISION_BITS) + (gap >> shift)) as usize
    }

    fn p99(&self) -> u32 {
        let rank = rank_from_top(self.bins.iter().map(|bin| bin.count).sum());
        let mut passed = 0;
        let found = self.bins.iter().rev().find(|bin| {
            passed += bin.count;
            passed >= rank
        });
        found.map_or(0, |bin| bin.longest)
    }
}
