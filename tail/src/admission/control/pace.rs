//! The limit of a server that gets slower with each stream.
//!
//! If `n` streams each get a chunk every `gap`, the same work would give `n × target ÷ gap` streams
//! a chunk every `target`. Batching makes a server more efficient as `n` grows, so that estimate
//! always lies between `n` and the true limit. Repeating it converges from either side, and needs
//! no model of the server.

/// How much of the way from a lone stream's gap to the limit is used: least, at first, and most.
/// The rest is for the spread between requests, which is wider where answers are short.
const FILL: [f64; 3] = [0.55, 0.88, 0.93];
const FILL_STEP: f64 = 0.012;

/// The share of streams that may be too slow.
const SLOW_TO_AIM_FOR: f64 = 0.015;

/// A stream that is this far past the limit was not a near miss.
const FAR_OFF: f64 = 1.5;

/// Where even a lone stream is too slow, this much more slowness is allowed. Refusing everyone
/// would save nobody.
const WHEN_HOPELESS: f64 = 1.25;

/// The share of chunks whose gap is taken as the server's. Longer gaps may be slow readers'.
const QUANTILE: f64 = 1.0 / 3.0;

/// One look may be this much faster than the server really is.
const JITTER: f64 = 1.5;

/// So few streams cannot have slowed a batching server down by much.
const FEW: usize = 8;

/// The averages are over about this many of the longest gaps that are allowed.
const HORIZON: f64 = 16.0;

/// The limit moves to its estimate over about this many such gaps, and by at most this share of the
/// way at one look. Admissions cause stalls, so a limit that jumped would swing between extremes.
const SETTLING: f64 = 64.0;
const MAX_GAIN: f64 = 0.15;

/// One stream's mean gap since the last look, and how many gaps that was.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gaps {
    pub(super) mean: f64,
    pub(super) count: u64,
}

impl Gaps {
    fn time(self) -> f64 {
        self.mean * self.count as f64
    }
}

#[derive(Debug)]
pub(super) struct Pace {
    recent: Recent,
    /// The gap of a lone stream, or any shorter one since.
    best: f64,
    /// The first streams seemed too slow. Until one ends, their chunks may hold many tokens.
    best_is_a_guess: bool,
    limit: Option<f64>,
    fill: f64,
    /// When far too many streams were last open. The streams of that time say nothing about `fill`.
    upset_at: f64,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            recent: Recent::default(),
            best: 0.0,
            best_is_a_guess: false,
            limit: None,
            fill: FILL[1],
            upset_at: f64::MIN,
        }
    }
}

impl Pace {
    pub(super) fn limit(&self) -> Option<usize> {
        self.limit.map(|limit| (limit.round() as usize).max(1))
    }

    /// Learns from a stream whose mean gap was this `share` of its limit.
    pub(super) fn ended(&mut self, share: f64, admitted: f64) {
        if std::mem::take(&mut self.best_is_a_guess) {
            self.best = 0.0;
        }
        if self.limit.is_some() && share < FAR_OFF && admitted > self.upset_at {
            let error = SLOW_TO_AIM_FOR - f64::from(u8::from(share > 1.0));
            self.fill = (self.fill + FILL_STEP * error).clamp(FILL[0], FILL[2]);
        }
    }

    /// Learns from one look at the `open` streams, which may have gaps of up to `allowed`.
    pub(super) fn look(&mut self, gaps: &mut [Gaps], open: usize, allowed: Option<f64>, now: f64) {
        let Some(allowed) = allowed else {
            self.limit = None;
            return;
        };
        let Some(seen) = servers_gaps(gaps) else {
            return;
        };
        let is_first = self.recent.gaps == 0.0;
        let (gap, streams) = self.recent.add(seen, open, HORIZON * allowed);
        // A first look at a crowd that is already too slow shows the crowd, not the server.
        let shows_server = open == 1 || (is_first && (gap < allowed || open <= FEW));
        if shows_server || gap < self.best {
            self.best = gap;
            self.best_is_a_guess = open > 1 && gap >= allowed;
        }
        self.best = self.best.min(JITTER * seen.mean);

        let target = if self.best < allowed {
            self.best + self.fill * (allowed - self.best)
        } else {
            self.best * WHEN_HOPELESS
        };
        let estimate = streams * target / gap;
        // Well outside the chance variation of a count.
        if open as f64 > estimate + 2.0 * estimate.sqrt() {
            self.upset_at = now;
        }
        self.limit = match self.limit {
            None => (gap > target).then_some(estimate),
            // With this much to spare, the limit holds nobody back and the estimate says little.
            Some(limit) if gap < target / 2.0 && limit > 2.0 * streams => None,
            Some(limit) => {
                let gain = (seen.time() / (SETTLING * allowed)).min(MAX_GAIN);
                Some((limit * (estimate / limit).clamp(0.5, 4.0).powf(gain)).max(1.0))
            }
        };
    }
}

/// Sums that forget. A rare stall, such as a neighbour's prefill, weighs here as it does in TPOT.
#[derive(Debug, Default)]
struct Recent {
    gaps: f64,
    time: f64,
    stream_time: f64,
}

impl Recent {
    /// Gives the mean gap, and the mean number of open streams.
    fn add(&mut self, seen: Gaps, open: usize, horizon: f64) -> (f64, f64) {
        let time = seen.time();
        // One stall must not wipe out what came before it.
        let kept = (-time / horizon).exp().max(0.5);
        self.gaps = self.gaps * kept + seen.count as f64;
        self.time = self.time * kept + time;
        self.stream_time = self.stream_time * kept + time * open as f64;
        (self.time / self.gaps, self.stream_time / self.time)
    }
}

/// Weighted by chunks: a slow reader stays long, but counts for no more than any other request.
fn servers_gaps(gaps: &mut [Gaps]) -> Option<Gaps> {
    gaps.sort_unstable_by(|a, b| a.mean.total_cmp(&b.mean));
    let mut left = QUANTILE * gaps.iter().map(|gaps| gaps.count as f64).sum::<f64>();
    let found = gaps.iter().find(|gaps| {
        left -= gaps.count as f64;
        left <= 0.0
    });
    found.copied().filter(|gaps| gaps.mean > 0.0)
}
