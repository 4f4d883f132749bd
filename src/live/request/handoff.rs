//! How a tracker and upkeep share an open request, so that a miss is counted exactly once.
//!
//! The tracker publishes an ordinary chunk with plain stores. Everything else happens under the
//! request's lock: any other chunk, upkeep's look and its claim of a miss, and the end.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicBool, AtomicU32, AtomicU64, Mutex};
use crate::Class;
use crate::model::class::MAX_TIERS;
use crate::model::objective::ObjectiveSet;
use crate::model::verdict::{Expected, Seen};
use crate::support::clock::{Scale, Tick};
use crate::timeline::{Marks, Timeline};

/// The objectives whose failure has been counted, for each tier.
pub(super) type Counted = [ObjectiveSet; MAX_TIERS];

// What a token touches comes first and together.
#[repr(C)]
pub(super) struct Handoff<D> {
    // Written only by the tracker. `chunks` is stored last and loaded first.
    chunks: AtomicU64,
    last: AtomicU64,
    extra_tokens: AtomicU64,
    later_text: AtomicU32,
    /// While this is set no chunk is ordinary, because the details have something for it, such as
    /// a pause. It is written under the lock.
    needs_lock: AtomicBool,
    /// Its client is still sending, or has an item and has not asked for the next.
    awaits_client: AtomicBool,
    pub(super) arrival: Tick,
    /// `None` once the request is settled.
    open: Mutex<Option<Open<D>>>,
}

pub(super) struct Open<D> {
    pub(super) marks: Marks,
    /// What upkeep has counted, and the times that it saw then. The record may not say less.
    claimed: Option<Box<(Counted, Seen)>>,
    pub(super) details: D,
}

/// An open request as upkeep finds it.
pub(super) struct Observation {
    pub(super) seen: Seen,
    /// Microseconds since the last chunk, or the arrival, less pauses; zero once the answer is whole.
    pub(super) silence: u64,
    pub(super) chunks: u64,
    pub(super) tokens: u64,
    pub(super) is_whole: bool,
}

impl<D> Open<D> {
    pub(super) fn has_missed(&self) -> bool {
        self.claimed.is_some()
    }

    pub(super) fn claimed(&self) -> (Counted, Seen) {
        self.claimed.as_deref().copied().unwrap_or_default()
    }

    /// Claims the limits that `seen` breaks. If any is new, it gives what had been claimed before
    /// and what is now, and the caller alone must count the difference.
    pub(super) fn claim(
        &mut self,
        class: &Class,
        seen: &Seen,
        expected: Expected,
    ) -> Option<(Counted, Counted)> {
        let (before, seen_before) = self.claimed();
        let mut after = before;
        for (counted, (_, slo)) in after.iter_mut().zip(class.tiers()) {
            *counted = counted.with(slo.broken_by(seen, expected));
        }
        (after != before).then(|| {
            self.claimed = Some(Box::new((after, seen_before.max(seen))));
            (before, after)
        })
    }
}

impl<D> Handoff<D> {
    #[inline]
    pub(super) fn new(arrival: Tick, details: D) -> Self {
        Self {
            arrival,
            chunks: AtomicU64::new(0),
            last: AtomicU64::new(arrival.0),
            extra_tokens: AtomicU64::new(0),
            later_text: AtomicU32::new(0),
            needs_lock: AtomicBool::new(false),
            awaits_client: AtomicBool::new(false),
            open: Mutex::new(Some(Open {
                marks: Marks::default(),
                claimed: None,
                details,
            })),
        }
    }

    /// Publishes an ordinary chunk of this many tokens.
    #[inline]
    pub(super) fn publish_chunk(&self, timeline: &Timeline, tokens: u32) {
        if tokens > 1 {
            self.extra_tokens.store(timeline.extra_tokens(), Relaxed);
        }
        self.later_text.store(timeline.later_text(), Relaxed);
        self.last.store(timeline.last().0, Relaxed);
        self.chunks.store(timeline.chunks(), Release);
    }

    /// Publishes everything.
    pub(super) fn publish(&self, open: &mut Open<D>, timeline: &Timeline) {
        open.marks = timeline.marks();
        self.publish_chunk(timeline, u32::MAX);
    }

    #[inline]
    pub(super) fn needs_lock(&self) -> bool {
        self.needs_lock.load(Acquire)
    }

    pub(super) fn set_needs_lock(&self, needs_lock: bool) {
        self.needs_lock.store(needs_lock, Release);
    }

    #[inline]
    pub(super) fn set_awaits_client(&self, awaits: bool) {
        self.awaits_client.store(awaits, Relaxed);
    }

    pub(super) fn awaits_client(&self) -> bool {
        self.awaits_client.load(Relaxed)
    }

    #[cfg(feature = "log")]
    pub(super) fn later_text(&self) -> u32 {
        self.later_text.load(Relaxed)
    }

    pub(super) fn chunks(&self) -> u64 {
        self.chunks.load(Acquire)
    }

    /// What the request had reached by `now`, which must have been read before the lock was taken.
    /// It has spent `paused` ticks in pauses since its last chunk.
    pub(super) fn observe(
        &self,
        marks: &Marks,
        now: Tick,
        scale: Scale,
        paused: u64,
    ) -> Observation {
        let chunks = self.chunks();
        let last = Tick(self.last.load(Relaxed));
        let since_arrival = |tick: Option<Tick>| scale.micros(self.arrival, tick.unwrap_or(now));
        let is_whole = marks.chunks_when_whole == Some(chunks);
        let silence = match is_whole {
            true => 0,
            false => scale.micros(Tick(last.0.saturating_add(paused)), now),
        };
        let seen = Seen {
            ttft: since_arrival(marks.first),
            ttfa: since_arrival(marks.first_answer),
            ttlt: since_arrival(marks.first.and(Some(last))),
            e2e: since_arrival(None),
            max_gap: marks
                .first
                .map_or(0, |_| marks.longest_silence.max(silence)),
        };
        Observation {
            seen,
            silence,
            chunks,
            tokens: chunks.saturating_add(self.extra_tokens.load(Relaxed)),
            is_whole,
        }
    }

    /// Runs `visit` under the lock, unless the request is settled.
    #[inline]
    pub(super) fn with_open<T>(&self, visit: impl FnOnce(&mut Open<D>) -> T) -> Option<T> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.as_mut().map(visit)
    }

    /// Ends the request, for the first caller only. What has been claimed is then final.
    ///
    /// `end` runs under the lock, so that a later caller finds all that it has done.
    #[inline]
    pub(super) fn close<T>(&self, end: impl FnOnce(&mut Open<D>) -> T) -> Option<T> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let ended = end(open.as_mut()?);
        *open = None;
        Some(ended)
    }
}
