//! The limit of a server that gets slower with each stream. One copy follows the gaps between
//! chunks, and one the time to an answer's end. Every time here is a share of its limit.
//!
//! If `n` streams each take `time`, the same work would give `n × target ÷ time` streams the time
//! `target`. Batching makes a server more efficient as `n` grows, so that estimate always lies
//! between `n` and the true limit. Repeating it converges from either side, and needs no model of
//! the server.

use super::evidence::Evidence;

/// What differs between gaps and ends. The times of whole answers are spread far more widely.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    /// How much of the way from the best time to the limit is used: least, now, and most.
    fill: [f64; 3],
    /// The share of requests that may be too slow, and how far one of them lowers `fill`.
    slow_to_aim_for: f64,
    fill_step: f64,
    /// The server is at ease within this share of the way from the best time to the target.
    ease: f64,
    /// Fewer streams do not help if they still take this share of the time, at this many looks in a
    /// row. A few prompts slow the gaps down for a moment.
    no_faster: f64,
    looks: u32,
    /// A burst's prompts slow the gaps only until they are read, so a new limit may be far too low. For
    /// this many seconds, each look that is in time leaves room for a few more streams.
    new_for: f64,
}

pub(super) const FOR_GAPS: Tuning = Tuning {
    fill: [0.55, 0.88, 0.93],
    slow_to_aim_for: 0.005,
    fill_step: 0.02,
    ease: 0.25,
    no_faster: 0.95,
    looks: 5,
    new_for: 3.0,
};

pub(super) const FOR_ENDS: Tuning = Tuning {
    fill: [0.2, 0.45, 0.93],
    slow_to_aim_for: 0.015,
    fill_step: 0.012,
    ease: 0.5,
    no_faster: 0.85,
    looks: 1,
    new_for: 0.0,
};

/// A request that is this far past the limit was not a near miss.
const FAR_OFF: f64 = 1.5;

/// Where even the best time is too slow, this much more slowness is allowed. Refusing everyone
/// would save nobody.
const WHEN_HOPELESS: f64 = 1.25;

/// Whether fewer streams help is decided once they are down to this share.
const FEWER: f64 = 0.7;

/// One look may be this much faster than the server really is.
const JITTER: f64 = 1.5;

/// So few streams cannot have slowed a batching server down by much.
const FEW: usize = 8;

/// A best time that is too near the limit may be a crowd's. The server is then presumed capable of
/// better, until fewer streams have failed to help.
const NEAR_THE_LIMIT: f64 = 0.9;
const PRESUMED_BEST: f64 = 0.5;

/// It is presumed so again after this many seconds.
const DOUBT_AFTER: f64 = 120.0;

/// One look counts as no slower than this, so that a hang does not outweigh what follows it.
const SLOWEST_LOOK: f64 = 8.0;

/// The averages are over about this many limits.
const HORIZON: f64 = 16.0;

/// The limit moves to its estimate over about this many limits, and by at most this share of the way
/// at one look. Admissions cause stalls, so a limit that jumped would swing between extremes.
const SETTLING: f64 = 64.0;
const MAX_GAIN: f64 = 0.15;

/// Each time that the server has been at ease for this many limits, the limit leaps up.
const LEAP_AFTER: f64 = 16.0;

/// It leaps to at most these multiples of the estimate, which is always too low then, and of itself.
const OF_ESTIMATE: f64 = 1.5;
const OF_LIMIT: f64 = 3.0;

/// A limit that the streams have not reached for this many limits is lifted.
const LIFT_AFTER: f64 = 100.0;

/// Streams are about as many as others within this share. More at once could overrun a batch's cap.
const A_FEW_MORE: f64 = 0.1;

/// A time down to this share of another is nearly as slow, and one up to this multiple is no slower.
const NEARLY: f64 = 0.95;
const NO_SLOWER: f64 = 1.03;

/// The evidence is weighed at most once in this many seconds.
const WEIGH_EVERY: f64 = 0.1;

/// What one look has shown.
#[derive(Clone, Copy, Debug)]
pub(super) struct Look {
    /// The mean of `count` times, and their limit in seconds.
    pub(super) time: f64,
    pub(super) count: f64,
    pub(super) allowed: f64,
    /// The streams that were open meanwhile, and those of them that were running.
    pub(super) open: usize,
    pub(super) running: usize,
}

impl Look {
    /// The limits that it lasted. Fast looks must not take for ever to displace slow ones.
    fn weight(self) -> f64 {
        self.count * self.time.max(0.5)
    }
}

#[derive(Debug)]
pub(super) struct Slowdown {
    /// Its times are in seconds.
    pub(super) evidence: Evidence,
    recent: Recent,
    /// The shortest time since fewer streams last failed to help.
    best: Option<f64>,
    /// The best time is doubted at the first late end after this. Until an answer has ended, chunks that
    /// seem slow may only be large.
    doubt_at: Option<f64>,
    /// While the time is over its target: the running streams and the time, when either last rose.
    worst: Option<(f64, f64)>,
    looks_no_faster: u32,
    /// The fewest streams that have been seen since the server last grew faster, and their time.
    sparsest: (f64, f64),
    /// For how many limits the time has been near the best.
    at_ease: f64,
    /// For how many limits there has been room.
    with_room: f64,
    limit: Option<f64>,
    limited_at: f64,
    /// The streams that the latest look leaves room for, while the limit is new.
    room: f64,
    /// When a look was last far off. Prompts are then so dear that more of them would undo a quick look.
    stalled_at: f64,
    /// The limit when it last held someone back, unless it has been refuted since.
    last_needed: Option<f64>,
    weighed_at: f64,
    tuning: Tuning,
    /// When far too many streams were last open. The requests of that time say nothing about `fill`.
    upset_at: f64,
}

impl Slowdown {
    pub(super) fn new(tuning: Tuning) -> Self {
        Self {
            evidence: Evidence::default(),
            recent: Recent::default(),
            best: None,
            doubt_at: Some(f64::MIN),
            worst: None,
            looks_no_faster: 0,
            sparsest: (f64::INFINITY, 0.0),
            at_ease: 0.0,
            with_room: 0.0,
            limit: None,
            limited_at: 0.0,
            room: 0.0,
            stalled_at: f64::MIN,
            last_needed: None,
            weighed_at: f64::MIN,
            tuning,
            upset_at: f64::MIN,
        }
    }

    pub(super) fn limit(&self) -> Option<usize> {
        Some(self.limit?.max(self.room).max(1.0).round() as usize)
    }

    pub(super) fn limited_since(&self) -> Option<f64> {
        self.limit.map(|_| self.limited_at)
    }

    /// Starts the averages afresh.
    pub(super) fn forget(&mut self) {
        self.recent = Recent::default();
    }

    /// Notes that the limit is holding requests back, though room may be left free under it.
    pub(super) fn needed(&mut self) {
        self.last_needed = self.limit().map(|it| it as f64);
        self.with_room = 0.0;
    }

    pub(super) fn lift(&mut self) {
        (self.limit, self.last_needed, self.worst) = (None, None, None);
    }

    /// Lifts a limit that is not needed now, and keeps it in mind for the next overload.
    pub(super) fn rest(&mut self) {
        (self.limit, self.worst) = (None, None);
    }

    /// Learns from the whole `time` of one request.
    pub(super) fn ended(&mut self, time: f64, admitted: f64, now: f64) {
        if self
            .doubt_at
            .take_if(|at| now > *at && time > 1.0)
            .is_some()
        {
            self.best = self.best.map(doubted);
        }
        if self.limit.is_some() && time < FAR_OFF && admitted > self.upset_at {
            let error = self.tuning.slow_to_aim_for - f64::from(time > 1.0);
            let [least, fill, most] = &mut self.tuning.fill;
            *fill = (*fill + self.tuning.fill_step * error).clamp(*least, *most);
        }
    }

    /// `would_help` is asked whether to set a limit, given the evidence and a time that is harmless.
    pub(super) fn look(
        &mut self,
        mut look: Look,
        would_help: impl FnOnce(&Evidence, f64) -> bool,
        now: f64,
    ) {
        (look.time, self.room) = (look.time.min(SLOWEST_LOOK), 0.0);
        if look.time > FAR_OFF {
            self.stalled_at = now;
        }
        let (time, streams, running) = self.recent.add(look);
        // A first look at a crowd shows the crowd, not the server.
        let at_first = if look.open > FEW && time > 1.0 {
            doubted(time)
        } else {
            time
        };
        let best = (self.best.unwrap_or(at_first)).min(time.min(JITTER * look.time));
        self.best = Some(best);
        let target = if best < 1.0 {
            best + self.tuning.fill[1] * (1.0 - best)
        } else {
            best * WHEN_HOPELESS
        };
        let estimate = streams * target / time;
        // Well outside the chance variation of a count.
        if look.open as f64 > estimate + 2.0 * estimate.sqrt() {
            self.upset_at = now;
        }

        if running <= self.sparsest.0 || time < NEARLY * self.sparsest.1 {
            self.sparsest = (running, time);
        }

        let Some(limit) = self.limit else {
            // The averages lag, so a fast rise is over the target before they are.
            let is_rising = look.open as f64 > estimate && time > (best + target) / 2.0;
            // After a lull, they may be of streams that have long ended.
            let is_current = look.time >= NEARLY * time.min(target);
            let is_flat = running >= 2.0 * self.sparsest.0 && time < NO_SLOWER * self.sparsest.1;
            let is_in_question = (time > target || is_rising) && is_current && !is_flat;
            if is_in_question && now - self.weighed_at >= WEIGH_EVERY {
                self.weighed_at = now;
                // The same crowd is as slow as it was, which a slow rise would take long to show again.
                let before = self.last_needed.unwrap_or(0.0);
                let is_as_before = |count: f64| (count - before).abs() < A_FEW_MORE * before;
                if (is_as_before(streams) && is_as_before(estimate))
                    || would_help(&self.evidence, look.allowed * target / 2.0)
                {
                    let limit = estimate.max(before.min(OF_ESTIMATE * estimate));
                    (self.limit, self.limited_at) = (Some(limit), now);
                    (self.at_ease, self.with_room) = (0.0, 0.0);
                }
            }
            return;
        };
        let lasted = |so_far: f64, goes_on| if goes_on { so_far + look.weight() } else { 0.0 };
        // So few streams would take long to move the averages.
        let is_few = limit < FEW as f64;
        let easy = best + self.tuning.ease * (target - best);
        self.at_ease = lasted(self.at_ease, if is_few { look.time } else { time } < easy);
        let has_room = Some(look.open) < self.limit();
        self.with_room = lasted(self.with_room, time <= target && has_room);
        let mut leap = 0.0;
        if self.at_ease > LEAP_AFTER {
            self.at_ease = 0.0;
            if is_few {
                (self.limit, self.worst) = (Some(OF_LIMIT * limit), None);
                return self.forget();
            }
            // No further than the open streams at first, since a server that gets no prompts is fast.
            leap = (OF_ESTIMATE * estimate).min(streams.max(OF_LIMIT * limit));
        }
        let is_new = |at: f64| now - at < self.tuning.new_for;
        if is_new(self.limited_at) && !is_new(self.stalled_at) && look.time < target {
            self.room = look.running as f64 * (target / look.time).min(1.0 + A_FEW_MORE);
        }
        let limit = limit.max(leap);
        let gain = (look.time * look.count / SETTLING).min(MAX_GAIN);
        self.limit = Some((limit * (estimate / limit).clamp(0.5, 4.0).powf(gain)).max(1.0));
        if time <= target {
            self.worst = None;
            if self.with_room > LIFT_AFTER {
                self.rest();
            }
        } else if !self.fewer_may_help(running, time) {
            (self.best, self.doubt_at) = (Some(time), Some(now + DOUBT_AFTER));
            self.evidence.clear();
            self.lift();
        }
    }

    fn fewer_may_help(&mut self, running: f64, time: f64) -> bool {
        let no_faster = self.tuning.no_faster;
        let worst = self.worst.get_or_insert((running, time));
        if running > worst.0 || no_faster * time > worst.1 {
            *worst = (running, time);
        }
        let is_no_faster = running <= (FEWER * worst.0).max(1.1) && time >= no_faster * worst.1;
        self.looks_no_faster = u32::from(is_no_faster) * (self.looks_no_faster + 1);
        self.looks_no_faster < self.tuning.looks
    }
}

fn doubted(best: f64) -> f64 {
    if best < NEAR_THE_LIMIT {
        best
    } else {
        PRESUMED_BEST
    }
}

/// Sums that forget. A rare stall, such as a neighbour's prefill, weighs here as it does in TPOT.
#[derive(Debug, Default)]
struct Recent {
    count: f64,
    time: f64,
    open: f64,
    running: f64,
}

impl Recent {
    /// Gives the mean time, and the mean numbers of open and of running streams.
    fn add(&mut self, look: Look) -> (f64, f64, f64) {
        let time = look.time * look.count;
        // One stall must not wipe out what came before it.
        let kept = (-look.weight() / HORIZON).exp().max(0.5);
        self.count = self.count * kept + look.count;
        self.time = self.time * kept + time;
        self.open = self.open * kept + time * look.open as f64;
        self.running = self.running * kept + time * look.running as f64;
        let mean = |sum: f64| sum / self.time;
        (self.time / self.count, mean(self.open), mean(self.running))
    }
}
