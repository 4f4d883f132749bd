//! The one test that every limit must pass: would fewer streams help?
//!
//! A request that is slow by itself is as likely to be slow among few others as among many. So
//! slowness is evidence only if it comes with the **crowd** that a request met. The test looks for
//! a crowd above which most requests are slow, and by far more than chance explains.

use std::collections::VecDeque;

use super::crowding::{self, Late};

/// Above the crowd, the share of slow requests must be larger by this much.
const LEAST_EFFECT: f64 = 0.5;

/// Enough beside other signs of load. It leaves only the allowance for the many crowds that are tried.
pub(super) const POSSIBLE: f64 = 0.0;

/// Enough for a limit that costs little if it is wrong, because the next request can refute it. Two
/// slow requests above 32 fast ones reach it, and so do four above four.
pub(super) const LIKELY: f64 = 3.0;

/// Enough for a limit that can be refuted only by holding many requests back.
pub(super) const SURE: f64 = 8.0;

/// The samples that are kept: at least this many, and this many for each open stream.
const SAMPLES: usize = 256;
const SAMPLES_PER_STREAM: usize = 4;

/// "Slow" is tried at this many times, each this much longer than the last.
const THRESHOLDS: i32 = 16;
const THRESHOLD_STEP: f64 = 1.4;

/// Times that differ by less may lie on both sides of a step only for how they were measured.
const LEAST_GROWTH: f64 = 1.1;

/// What came before this many quick samples may be of other traffic.
const FEW_QUICK: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct SampleId(usize);

#[derive(Clone, Copy, Debug)]
struct Sample {
    crowd: usize,
    began: f64,
    /// Infinite until it has ended.
    time: f64,
}

/// The latest samples of one time, in the order in which they began.
#[derive(Debug, Default)]
pub(super) struct Evidence {
    samples: VecDeque<Sample>,
    forgotten: usize,
    /// How many of the oldest samples are of other traffic, or have been refuted.
    set_aside: usize,
    /// The first request that was slow with no crowd, unless a later one has been fast.
    changed_at: Option<SampleId>,
}

impl Evidence {
    /// Starts timing a request. It counts as slow as soon as it has taken long enough.
    pub(super) fn begin(&mut self, crowd: usize, open: usize, now: f64) -> SampleId {
        let kept = SAMPLES.max(SAMPLES_PER_STREAM * open);
        let surplus = (self.samples.len() + 1).saturating_sub(kept);
        self.samples.drain(..surplus);
        self.forgotten = self.forgotten.wrapping_add(surplus);
        self.set_aside = self.set_aside.saturating_sub(surplus);
        self.samples.push_back(Sample {
            crowd,
            began: now,
            time: f64::INFINITY,
        });
        SampleId(self.forgotten.wrapping_add(self.samples.len() - 1))
    }

    pub(super) fn end(&mut self, id: SampleId, time: f64) {
        if let Some(sample) = self.samples.get_mut(id.0.wrapping_sub(self.forgotten)) {
            sample.time = time;
        }
    }

    /// Makes it a sample that never grows old enough to count.
    pub(super) fn leave_out(&mut self, id: SampleId) {
        if let Some(sample) = self.samples.get_mut(id.0.wrapping_sub(self.forgotten)) {
            (sample.began, sample.time) = (f64::INFINITY, 0.0);
        }
    }

    /// Adds a time that is known at once.
    pub(super) fn add(&mut self, open: usize, time: f64) -> SampleId {
        let id = self.begin(open, open, f64::MIN);
        self.end(id, time);
        id
    }

    /// Learns from a request that was fast. If earlier ones are still on their way, and no slow one
    /// met a larger crowd, then they are slow by themselves. The samples before them are of other
    /// traffic, and are set aside.
    pub(super) fn was_fast(&mut self, id: SampleId, harmless: f64, now: f64) {
        let place = id.0.wrapping_sub(self.forgotten);
        let Some(fast) = self.samples.get(place) else {
            return;
        };
        let mut earlier = self.samples.range(self.set_aside.min(place)..place);
        let is_milder = |other: &Sample| other.crowd <= fast.crowd || other.time <= harmless;
        if earlier.clone().rev().all(is_milder)
            && let Some(overtaken) =
                earlier.position(|it| it.time.is_infinite() && now - it.began > harmless)
        {
            self.set_aside += overtaken;
        }
    }

    /// Notes a request that was slow with no crowd. The traffic may have changed, so the samples before
    /// it do not count for now.
    pub(super) fn may_have_changed_at(&mut self, slow: SampleId) {
        self.changed_at.get_or_insert(slow);
    }

    pub(super) fn was_unchanged_at(&mut self, fast: SampleId) {
        self.changed_at.take_if(|slow| slow.0 < fast.0);
    }

    pub(super) fn clear(&mut self) {
        self.set_aside = self.samples.len();
    }

    fn valid(&self) -> impl Iterator<Item = &Sample> + Clone {
        self.samples.iter().skip(self.set_aside)
    }

    /// The least crowd that makes requests slow, if there is one. No time up to `harmless` is slow.
    ///
    /// The log-likelihood ratio must pass `significant`, plus an allowance for the many crowds that
    /// are tried.
    pub(super) fn harmful_crowd(&self, harmless: f64, significant: f64, now: f64) -> Option<usize> {
        let stale = (self.changed_at).map_or(0, |id| id.0.saturating_sub(self.forgotten));
        let samples = self.samples.iter().skip(stale.max(self.set_aside));
        let (crowd, _) = split(samples, harmless, significant, now)?;
        Some(crowd)
    }

    /// Whether the slow requests are slower in a larger crowd, however many others are fast.
    pub(super) fn slow_ones_grow_with_crowd(&self, harmless: f64, now: f64) -> bool {
        let slow = self.valid().filter(|it| it.time > harmless);
        split(slow, harmless, SURE, now).is_some_and(|(crowd, _)| self.is_reached(crowd))
    }

    /// Whether hardly any request is quick any more, and the late ones get later with the crowd.
    /// It also uses the samples that were set aside, since only those may have met a small one.
    /// Every start before `now` must be known.
    pub(super) fn shows_crowding(
        &self,
        crowd: usize,
        harmless: f64,
        deadline: f64,
        now: f64,
    ) -> bool {
        let mut quick = 0;
        let recent = self.samples.iter().rev().take_while(|it| {
            quick += usize::from(it.time <= harmless);
            quick < FEW_QUICK
        });
        let waits = recent.map(|it| Late {
            crowd: it.crowd,
            wait: it.time.min(now - it.began),
            has_started: it.time <= now - it.began,
        });
        let late = waits.filter(|it| it.wait > deadline).collect();
        crowding::makes_them_later(late, crowd, deadline)
    }

    /// Whether the latest request met such a crowd. An overload that is over explains no slow request.
    pub(super) fn is_reached(&self, crowd: usize) -> bool {
        self.samples.back().is_some_and(|it| it.crowd >= crowd)
    }

    /// Whether requests are slow in a crowd, and slower still in a larger one.
    ///
    /// Slow requests make a crowd of their own, each time that they come. So the slow ones alone must
    /// show the same, or the others alone.
    pub(super) fn grows_with_crowd(&self, harmless: f64, now: f64) -> bool {
        split(self.valid(), harmless, SURE, now).is_some_and(|(_, slow)| {
            let grows = |are_slow, from| {
                let part = self.valid().filter(|it| (it.time > slow) == are_slow);
                split(part.clone(), from, LIKELY, now).is_some_and(|(crowd, _)| {
                    let mean = |is_above| {
                        let side = part.clone().filter(|it| (it.crowd >= crowd) == is_above);
                        side.clone().map(|it| it.time).sum::<f64>() / side.count() as f64
                    };
                    mean(true) > LEAST_GROWTH * mean(false)
                })
            };
            // A steady load spreads the times by less than a whole step.
            let halfway = slow * THRESHOLD_STEP.sqrt();
            grows(true, halfway) || grows(true, slow) || grows(false, harmless)
        })
    }
}

/// The crowd and the time that part the slow samples from the others most clearly.
fn split<'a>(
    samples: impl Iterator<Item = &'a Sample>,
    harmless: f64,
    significant: f64,
    now: f64,
) -> Option<(usize, f64)> {
    let mut samples: Vec<_> = samples.copied().collect();
    samples.sort_unstable_by_key(|sample| sample.crowd);
    let mut best = (significant + (samples.len() as f64).ln(), None);
    for step in 0..THRESHOLDS {
        let slow = harmless * THRESHOLD_STEP.powi(step);
        // Of the younger ones, only the fast are known yet.
        samples.retain(|sample| now - sample.began > slow);
        let (all, mut below) = (Count::of(&samples, slow), Count::default());
        if all.slow == 0.0 {
            break;
        }
        for alike in samples.chunk_by(|a, b| a.crowd == b.crowd) {
            let above = all.plus(-1.0, below);
            if above.share() > below.share() + LEAST_EFFECT {
                let ratio = below.likelihood() + above.likelihood() - all.likelihood();
                if ratio > best.0 {
                    best = (ratio, alike.first().map(|sample| (sample.crowd, slow)));
                }
            }
            below = below.plus(1.0, Count::of(alike, slow));
        }
    }
    best.1
}

#[derive(Clone, Copy, Default)]
struct Count {
    slow: f64,
    all: f64,
}

impl Count {
    fn of(samples: &[Sample], slow: f64) -> Self {
        Self {
            slow: samples.iter().filter(|sample| sample.time > slow).count() as f64,
            all: samples.len() as f64,
        }
    }

    fn plus(self, times: f64, other: Self) -> Self {
        Self {
            slow: self.slow + times * other.slow,
            all: self.all + times * other.all,
        }
    }

    fn share(self) -> f64 {
        self.slow / self.all.max(1.0)
    }

    /// The logarithm of the chance of these samples, if each is slow with the same chance.
    fn likelihood(self) -> f64 {
        let counts = [self.slow, self.all - self.slow].into_iter();
        let seen = counts.filter(|&count| count > 0.0);
        seen.map(|count| count * (count / self.all).ln()).sum()
    }
}
