//! How a tracker and upkeep share an open request, so that a miss is counted exactly once.
//!
//! The tracker publishes its progress with plain stores. Upkeep reads them, and takes the lock only
//! to claim a newly broken limit. Settling takes the same lock, and with it every claim made.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicU16, AtomicU64, Mutex};
use crate::model::class::MAX_TIERS;
use crate::model::config::ClassId;
use crate::model::objective::{ObjectiveSet, TIMES};
use crate::model::verdict::Seen;
use crate::support::clock::{Scale, Tick};
use crate::{Class, Config};

const NOT_WHOLE: u64 = u64::MAX;

#[repr(C)]
pub(crate) struct Handoff<D> {
    // Written only by the tracker. `chunks` is stored last and loaded first.
    chunks: AtomicU64,
    last: AtomicU64,
    first: AtomicU64,
    longest_silence: AtomicU64,
    /// While this equals `chunks`, the answer is whole and nobody waits for more.
    chunks_when_whole: AtomicU64,
    // Written only under the lock, and read without it to decide whether to take it.
    class: AtomicU16,
    counted: AtomicU64,
    arrival: Tick,
    /// `None` once the request is settled.
    open: Mutex<Option<Open<D>>>,
}

pub(crate) struct Open<D> {
    /// What upkeep saw when it counted. The record may not say less.
    pub(crate) seen: Seen,
    pub(crate) details: D,
}

/// The objectives whose failure has been counted, for each tier.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counted(u64);

impl Counted {
    const BITS_PER_TIER: usize = u64::BITS as usize / MAX_TIERS;

    #[inline]
    fn broken(class: &Class, seen: &Seen) -> Self {
        const { assert!(TIMES <= Self::BITS_PER_TIER) };
        let tiers = class.tiers().enumerate();
        Self(tiers.fold(0, |bits, (tier, (_, slo))| {
            bits | u64::from(slo.broken_by(seen).bits()) << (tier * Self::BITS_PER_TIER)
        }))
    }

    pub(crate) fn tier(self, tier: usize) -> ObjectiveSet {
        let bits = self.0 >> (tier * Self::BITS_PER_TIER) & ((1 << Self::BITS_PER_TIER) - 1);
        ObjectiveSet::from_bits(bits as u16)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// An open request as upkeep finds it.
pub(crate) struct Look {
    pub(crate) seen: Seen,
    /// Microseconds since the last chunk, or the arrival; zero once the answer is whole.
    pub(crate) silence: u64,
}

/// Failures that the claimant alone must count: those in `after` that are not in `before`.
pub(crate) struct Claim<T> {
    pub(crate) class: ClassId,
    pub(crate) before: Counted,
    pub(crate) after: Counted,
    pub(crate) detail: T,
}

impl<D> Handoff<D> {
    pub(crate) fn new(arrival: Tick, details: D) -> Self {
        let seen = Seen::default();
        Self {
            arrival,
            chunks: AtomicU64::new(0),
            first: AtomicU64::new(arrival.0),
            last: AtomicU64::new(arrival.0),
            longest_silence: AtomicU64::new(0),
            chunks_when_whole: AtomicU64::new(NOT_WHOLE),
            class: AtomicU16::new(ClassId::default().0),
            counted: AtomicU64::new(0),
            open: Mutex::new(Some(Open { seen, details })),
        }
    }

    #[inline]
    pub(crate) fn publish_chunk(&self, last: Tick, chunks: u64) {
        self.last.store(last.0, Relaxed);
        self.chunks.store(chunks, Release);
    }

    /// Publishes what seldom changes. With a chunk, it goes before [`Self::publish_chunk`].
    pub(crate) fn publish_state(
        &self,
        first: Tick,
        longest_silence: u64,
        chunks_when_whole: Option<u64>,
    ) {
        self.first.store(first.0, Relaxed);
        self.longest_silence.store(longest_silence, Relaxed);
        self.chunks_when_whole
            .store(chunks_when_whole.unwrap_or(NOT_WHOLE), Relaxed);
    }

    pub(crate) fn arrival(&self) -> Tick {
        self.arrival
    }

    pub(crate) fn chunks(&self) -> u64 {
        self.chunks.load(Acquire)
    }

    pub(crate) fn class(&self) -> ClassId {
        ClassId(self.class.load(Relaxed))
    }

    pub(crate) fn counted(&self) -> Counted {
        Counted(self.counted.load(Relaxed))
    }

    /// Runs `visit` under the lock, unless the request is settled.
    pub(crate) fn with_open<T>(&self, visit: impl FnOnce(&mut Open<D>) -> T) -> Option<T> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.as_mut().map(visit)
    }

    /// Changes the class, unless a chunk has come or a miss has been counted.
    pub(crate) fn set_class(&self, class: ClassId) {
        self.with_open(|_| {
            if self.chunks() == 0 && self.counted().is_empty() {
                self.class.store(class.0, Relaxed);
            }
        });
    }

    /// What the request had reached by `now`, which must have been read before this call.
    #[inline]
    pub(crate) fn look(&self, now: Tick, scale: Scale) -> Look {
        let chunks = self.chunks();
        let last = Tick(self.last.load(Relaxed));
        let e2e = scale.micros(self.arrival, now);
        let silence = if self.chunks_when_whole.load(Relaxed) == chunks {
            0
        } else {
            scale.micros(last, now)
        };
        let seen = if chunks > 0 {
            Seen {
                ttft: scale.micros(self.arrival, Tick(self.first.load(Relaxed))),
                ttfa: 0,
                ttlt: scale.micros(self.arrival, last),
                e2e,
                max_gap: self.longest_silence.load(Relaxed).max(silence),
            }
        } else {
            Seen {
                ttft: e2e,
                ttfa: 0,
                ttlt: e2e,
                e2e,
                max_gap: 0,
            }
        };
        Look { seen, silence }
    }

    /// Claims the limits that `seen` breaks and nobody has counted, reading one detail on the way.
    #[inline]
    pub(crate) fn claim<T>(
        &self,
        config: &Config,
        seen: &Seen,
        detail: impl FnOnce(&D) -> T,
    ) -> Option<Claim<T>> {
        let uncounted = || {
            let (class, before) = (self.class(), self.counted());
            let after = Counted(before.0 | Counted::broken(config.by_id(class).1, seen).0);
            (after != before).then_some((class, before, after))
        };
        uncounted()?;
        self.with_open(|open| {
            // The class may have changed before the lock was ours.
            let (class, before, after) = uncounted()?;
            self.counted.store(after.0, Relaxed);
            open.seen = open.seen.max(seen);
            let detail = detail(&open.details);
            Some(Claim {
                class,
                before,
                after,
                detail,
            })
        })?
    }

    /// Ends the request, for the first caller only. The class and what is counted are then final.
    pub(crate) fn close(&self) -> Option<Open<D>> {
        self.open
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
    }
}
