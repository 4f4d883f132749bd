//! The gaps between one request's chunks, and their 99th percentile.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::support::rank::nearest_rank;

/// How many gaps are kept exactly.
const MAX_KEPT: usize = 100_000;
/// A cache line's worth.
const MAX_LATEST: usize = 16;

/// Gaps in microseconds. At four bytes each, a buffer that doubles costs at most eight a chunk.
///
/// The latest are held in place, because a request's buffer has left the cache by its next token.
#[derive(Debug, Clone, Default)]
#[repr(C)]
pub(super) struct Gaps {
    latest_len: usize,
    latest: [u32; MAX_LATEST],
    earlier: Vec<u32>,
    spilled: Option<Box<Sketch>>,
}

impl Gaps {
    /// Keeps a gap, unless as many are kept as may be.
    #[inline]
    pub(super) fn try_push(&mut self, gap: u32) -> bool {
        if self.latest_len >= MAX_LATEST && !self.try_stow_latest() {
            return false;
        }
        self.latest[self.latest_len % MAX_LATEST] = gap;
        self.latest_len += 1;
        true
    }

    #[cold]
    fn try_stow_latest(&mut self) -> bool {
        let has_room = !self.is_full();
        if has_room {
            self.stow_latest();
        }
        has_room
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.earlier.len() + self.latest_len >= MAX_KEPT
    }

    /// Forgets the kept gaps, but for what the percentile needs.
    pub(super) fn summarise(&mut self) {
        self.stow_latest();
        self.spilled.get_or_insert_default().add(&self.earlier);
        self.earlier.clear();
    }

    /// Every gap that has not been summarised.
    #[inline]
    pub(super) fn kept(&mut self) -> &[u32] {
        if self.earlier.is_empty() {
            return self.latest.get(..self.latest_len).unwrap_or_default();
        }
        self.stow_latest();
        &self.earlier
    }

    #[inline]
    fn stow_latest(&mut self) {
        let len = self.earlier.len() + self.latest_len;
        if len > self.earlier.capacity() {
            self.grow(len.max(MAX_KEPT.min(2 * len)));
        }
        let latest = self.latest.get(..self.latest_len).unwrap_or_default();
        self.earlier.extend_from_slice(latest);
        self.latest_len = 0;
    }

    /// Into a new buffer, because `realloc` passes over glibc's per-thread cache and takes a lock.
    fn grow(&mut self, capacity: usize) {
        let mut larger = Vec::with_capacity(capacity);
        larger.extend_from_slice(&self.earlier);
        self.earlier = larger;
    }

    /// In how many bursts the chunks came, if most came together with others.
    pub(super) fn bursts(&mut self) -> Option<u64> {
        const TOGETHER: u32 = 1000;
        const CHUNKS_A_BURST: usize = 4;
        let is_whole = self.spilled.is_none();
        let gaps = self.kept();
        let bursts = 1 + gaps.iter().filter(|&&gap| gap >= TOGETHER).count();
        (is_whole && bursts > 1 && bursts * CHUNKS_A_BURST <= gaps.len()).then_some(bursts as u64)
    }

    /// The 99th percentile by nearest rank, given the `longest` gap at its full width.
    pub(super) fn p99(&mut self, longest: u64) -> u64 {
        let spilled = self.spilled.clone();
        let kept = self.kept();
        let p99 = match spilled {
            None if kept.len() < 100 => return longest,
            None => largest(kept, rank_from_top(kept.len())),
            Some(mut all) => {
                all.add(kept);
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
    /// Enough for the 99th percentile of 399 gaps.
    const FEW: usize = 4;
    if rank > FEW {
        return largest_by_heap(values, rank);
    }
    let mut top = [0; FEW];
    for &value in values {
        if value > top[FEW - 1] {
            // It sinks to its place with no branch to mispredict.
            top.iter_mut().fold(value, |sinking, held| {
                std::mem::replace(held, sinking.max(*held)).min(sinking)
            });
        }
    }
    top.get(rank.saturating_sub(1)).copied().unwrap_or(0)
}

fn largest_by_heap(values: &[u32], rank: usize) -> u32 {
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
