//! How a tracker and upkeep share an open request, so that a miss is counted exactly once.
//!
//! The tracker publishes its progress with plain stores. Upkeep reads them, and takes the lock only
//! to claim a newly broken limit. Settling takes the same lock, and with it every claim made.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64, Mutex};
use crate::model::class::MAX_TIERS;
use crate::model::config::ClassId;
use crate::model::objective::ObjectiveSet;
use crate::model::verdict::Seen;
use crate::support::clock::{Scale, Tick};
use crate::timeline::{Marks, Timeline};
use crate::{Class, Config, Finish, Objective};

const NONE: u64 = u64::MAX;

/// Which of its class's limits apply to a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Judged {
    Wholly,
    /// It generates nothing.
    EndToEnd,
    /// It generates nothing, and no class was named for such calls.
    Not,
}

#[repr(C)]
pub(crate) struct Handoff<D> {
    // Written only by the tracker. `chunks` is stored last and loaded first.
    chunks: AtomicU64,
    last: AtomicU64,
    /// While this is set, the tracker takes chunks and upkeep looks only under the lock, where
    /// the details have something for them, such as a pause. It is written under the lock.
    needs_lock: AtomicBool,
    // Written only under the lock, and read without it to decide whether to take it.
    is_newly_named: AtomicBool,
    judged: AtomicU8,
    class: AtomicU16,
    counted: AtomicU64,
    arrival: Tick,
    extra_tokens: AtomicU64,
    // The tracker's `Marks`.
    first: AtomicU64,
    first_answer: AtomicU64,
    longest_silence: AtomicU64,
    /// While this equals `chunks`, the answer is whole and nobody waits for more.
    chunks_when_whole: AtomicU64,
    reasoning_chunks: AtomicU64,
    first_chunk_tokens: AtomicU32,
    finish: AtomicU8,
    /// `None` once the request is settled.
    open: Mutex<Option<Open<D>>>,
}

pub(crate) struct Open<D> {
    /// What upkeep saw when it counted. The record may not say less.
    seen: Option<Box<Seen>>,
    pub(crate) details: D,
}

impl<D> Open<D> {
    pub(crate) fn seen(&self) -> Seen {
        self.seen.as_deref().copied().unwrap_or_default()
    }
}

/// The objectives whose failure has been counted, for each tier.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counted(u64);

impl Counted {
    const BITS_PER_TIER: usize = u64::BITS as usize / MAX_TIERS;

    #[inline]
    fn broken(class: &Class, seen: &Seen) -> Self {
        const { assert!(Seen::OBJECTIVES.len() <= Self::BITS_PER_TIER) };
        let mut bits = 0;
        for (tier, (_, slo)) in class.tiers().enumerate() {
            let broken = slo.broken_by(seen);
            for (objective, bit) in Self::bits_of(tier) {
                bits |= u64::from(broken.contains(objective)) << bit;
            }
        }
        Self(bits)
    }

    #[inline]
    pub(crate) fn tier(self, tier: usize) -> ObjectiveSet {
        if self.is_empty() {
            return ObjectiveSet::default();
        }
        let counted = Self::bits_of(tier).filter(|(_, bit)| self.0 >> bit & 1 != 0);
        counted.map(|(objective, _)| objective).collect()
    }

    #[inline]
    fn bits_of(tier: usize) -> impl Iterator<Item = (Objective, usize)> {
        Seen::OBJECTIVES
            .into_iter()
            .zip(tier * Self::BITS_PER_TIER..)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// An open request as upkeep finds it.
pub(crate) struct Observation {
    pub(crate) seen: Seen,
    /// Microseconds since the last chunk, or the arrival, less pauses; zero once the answer is whole.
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
    #[inline]
    pub(crate) fn new(arrival: Tick, details: D) -> Self {
        Self {
            arrival,
            chunks: AtomicU64::new(0),
            last: AtomicU64::new(arrival.0),
            extra_tokens: AtomicU64::new(0),
            needs_lock: AtomicBool::new(false),
            is_newly_named: AtomicBool::new(false),
            judged: AtomicU8::new(Judged::Wholly as u8),
            class: AtomicU16::new(ClassId::default().0),
            counted: AtomicU64::new(0),
            first: AtomicU64::new(arrival.0),
            first_answer: AtomicU64::new(NONE),
            longest_silence: AtomicU64::new(0),
            chunks_when_whole: AtomicU64::new(NONE),
            reasoning_chunks: AtomicU64::new(0),
            first_chunk_tokens: AtomicU32::new(0),
            finish: AtomicU8::new(u8::MAX),
            open: Mutex::new(Some(Open {
                seen: None,
                details,
            })),
        }
    }

    /// Publishes an ordinary chunk of this many tokens.
    #[inline]
    pub(crate) fn publish_chunk(&self, timeline: &Timeline, tokens: u32) {
        let (last, chunks) = (timeline.last(), timeline.chunks());
        if tokens > 1 {
            self.extra_tokens.store(timeline.extra_tokens(), Relaxed);
        }
        self.last.store(last.0, Relaxed);
        self.chunks.store(chunks, Release);
    }

    /// Call it before the chunk that ended the silence is published.
    #[inline]
    pub(crate) fn publish_longest_silence(&self, timeline: &Timeline) {
        self.longest_silence
            .store(timeline.longest_silence(), Relaxed);
    }

    /// Publishes everything.
    pub(crate) fn publish(&self, timeline: &Timeline) {
        let marks = timeline.marks();
        self.first.store(marks.first.0, Relaxed);
        self.first_answer
            .store(marks.first_answer.map_or(NONE, |tick| tick.0), Relaxed);
        self.longest_silence.store(marks.longest_silence, Relaxed);
        self.reasoning_chunks.store(marks.reasoning_chunks, Relaxed);
        self.first_chunk_tokens
            .store(marks.first_chunk_tokens, Relaxed);
        self.finish
            .store(marks.finish.map_or(u8::MAX, |finish| finish as u8), Relaxed);
        self.chunks_when_whole
            .store(marks.chunks_when_whole.unwrap_or(NONE), Release);
        self.publish_chunk(timeline, u32::MAX);
    }

    /// The timeline as far as it has been published, which is without its gaps.
    pub(crate) fn published(&self) -> Timeline {
        let some = |value: u64| (value != NONE).then_some(value);
        let chunks = self.chunks();
        let marks = Marks {
            chunks_when_whole: some(self.chunks_when_whole.load(Acquire)),
            first: Tick(self.first.load(Relaxed)),
            first_answer: some(self.first_answer.load(Relaxed)).map(Tick),
            longest_silence: self.longest_silence.load(Relaxed),
            reasoning_chunks: self.reasoning_chunks.load(Relaxed),
            first_chunk_tokens: self.first_chunk_tokens.load(Relaxed),
            finish: Finish::ALL
                .get(usize::from(self.finish.load(Relaxed)))
                .copied(),
        };
        Timeline::restore(
            &marks,
            Tick(self.last.load(Relaxed)),
            chunks,
            self.extra_tokens.load(Relaxed),
        )
    }

    #[inline]
    pub(crate) fn needs_lock(&self) -> bool {
        self.needs_lock.load(Acquire)
    }

    /// Call it under the lock. The tracker clears it only after it has published.
    pub(crate) fn set_needs_lock(&self, needs_lock: bool) {
        self.needs_lock.store(needs_lock, Release);
    }

    /// Takes back the finish reason, as the end of a pause does. Call it under the lock, while
    /// [`Self::needs_lock`] holds, so that the tracker learns of it before it publishes again.
    pub(crate) fn reopen(&self) {
        self.chunks_when_whole.store(NONE, Release);
    }

    /// Whether a finish reason has been published, and not taken back.
    #[inline]
    pub(crate) fn has_finish(&self) -> bool {
        self.chunks_when_whole.load(Acquire) != NONE
    }

    /// Whether its class, model or labels have changed since upkeep last made its series.
    pub(crate) fn is_newly_named(&self) -> bool {
        self.is_newly_named.load(Relaxed)
    }

    pub(crate) fn set_newly_named(&self, is_newly_named: bool) {
        self.is_newly_named.store(is_newly_named, Relaxed);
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

    /// Changes the class, unless a chunk has come, a miss has been counted or it generates nothing.
    pub(crate) fn set_class(&self, class: ClassId) {
        self.with_open(|_| {
            if self.chunks() == 0
                && self.counted().is_empty()
                && self.how_judged() == Judged::Wholly
            {
                self.class.store(class.0, Relaxed);
                self.set_newly_named(true);
            }
        });
    }

    /// Makes it a call that generates nothing, in `class` if there is one, unless a miss has been
    /// counted.
    pub(crate) fn generates_nothing(&self, class: Option<ClassId>) {
        self.with_open(|_| match class {
            _ if !self.counted().is_empty() => {}
            Some(class) => {
                self.class.store(class.0, Relaxed);
                self.judged.store(Judged::EndToEnd as u8, Relaxed);
            }
            None if self.how_judged() == Judged::Wholly => {
                self.judged.store(Judged::Not as u8, Relaxed)
            }
            None => {}
        });
    }

    #[inline]
    pub(crate) fn how_judged(&self) -> Judged {
        match self.judged.load(Relaxed) {
            0 => Judged::Wholly,
            1 => Judged::EndToEnd,
            _ => Judged::Not,
        }
    }

    /// Those of the times in `seen` that apply to it.
    #[inline]
    pub(crate) fn judged(&self, seen: &Seen) -> Seen {
        match self.how_judged() {
            Judged::Wholly => *seen,
            Judged::EndToEnd => Seen {
                e2e: seen.e2e,
                ..Seen::default()
            },
            Judged::Not => Seen::default(),
        }
    }

    /// What the request had reached by `now`, which must have been read before this call. `paused`
    /// gives the ticks spent in pauses since the last chunk.
    #[inline]
    pub(crate) fn observe(
        &self,
        now: Tick,
        scale: Scale,
        paused: impl FnOnce(&D) -> u64,
    ) -> Observation {
        let under_lock = |open: &mut Open<D>| self.read(now, scale, paused(&open.details));
        let observed = self.needs_lock().then(|| self.with_open(under_lock));
        observed
            .flatten()
            .unwrap_or_else(|| self.read(now, scale, 0))
    }

    #[inline]
    fn read(&self, now: Tick, scale: Scale, paused: u64) -> Observation {
        let chunks = self.chunks();
        let last = Tick(self.last.load(Relaxed));
        let since_arrival = |tick| scale.micros(self.arrival, tick);
        let e2e = since_arrival(now);
        let silence = if self.chunks_when_whole.load(Relaxed) == chunks {
            0
        } else {
            scale.micros(Tick(last.0.saturating_add(paused)), now)
        };
        let seen = if chunks > 0 {
            Seen {
                ttft: since_arrival(Tick(self.first.load(Relaxed))),
                ttfa: since_arrival(Tick(self.first_answer.load(Relaxed)).min(now)),
                ttlt: since_arrival(last),
                e2e,
                max_gap: self.longest_silence.load(Relaxed).max(silence),
            }
        } else {
            Seen {
                ttft: e2e,
                ttfa: e2e,
                ttlt: e2e,
                e2e,
                max_gap: 0,
            }
        };
        Observation { seen, silence }
    }

    /// Claims the limits that `seen` breaks and nobody has counted, reading one detail on the way.
    #[inline]
    pub(crate) fn claim<T>(
        &self,
        config: &Config,
        seen: &Seen,
        detail: impl FnOnce(ClassId, &mut D) -> T,
    ) -> Option<Claim<T>> {
        let uncounted = || {
            let (class, before) = (self.class(), self.counted());
            let after =
                Counted(before.0 | Counted::broken(config.by_id(class).1, &self.judged(seen)).0);
            (after != before).then_some((class, before, after))
        };
        uncounted()?;
        self.with_open(|open| {
            // The class may have changed before the lock was ours.
            let (class, before, after) = uncounted()?;
            self.counted.store(after.0, Relaxed);
            open.seen = Some(Box::new(open.seen().max(seen)));
            let detail = detail(class, &mut open.details);
            Some(Claim {
                class,
                before,
                after,
                detail,
            })
        })?
    }

    /// Ends the request, for the first caller only. The class and what is counted are then final.
    ///
    /// `end` runs under the lock, so that a later caller finds all that it has done.
    #[inline]
    pub(crate) fn close<T>(&self, end: impl FnOnce(&mut Open<D>) -> T) -> Option<T> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let ended = end(open.as_mut()?);
        *open = None;
        Some(ended)
    }
}
