//! The limit of a server that gets slower with each stream.
//!
//! If `n` streams each get a chunk every `gap`, the same work would give `n × target ÷ gap` streams
//! a chunk every `target`. Batching makes a server more efficient as `n` grows, so that estimate
//! always lies between `n` and the true limit. Repeating it converges from either side, and needs
//! no model of the server.

/// How much of the way from a lone stream's gap to the limit is used: least, at first, and most.
/// The rest is for the spread between requests, which is wider where answers are short.
const FILL: [f64; 3] = [0.7, 0.88, 0.93];
const FILL_STEP: f64 = 0.005;

/// The share of streams that may be too slow.
const SLOW_TO_AIM_FOR: f64 = 0.015;

/// A stream or a server that is this far past the limit was not a near miss.
const FAR_OFF: f64 = 1.25;

/// Where even a lone stream is too slow, this much more slowness is allowed. Refusing everyone
/// would save nobody.
const WHEN_HOPELESS: f64 = 1.25;

/// The share of chunks whose gap is taken as the server's. Longer gaps may be slow readers'.
const QUANTILE: f64 = 1.0 / 3.0;

/// So few streams cannot have slowed a batching server down by much.
const FEW: usize = 8;

/// The weight of one look in the averages.
const SMOOTHING: f64 = 0.35;

/// One stream's mean gap since the last look, and how many gaps that was.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gaps {
    pub(super) mean: f64,
    pub(super) count: u64,
}

#[derive(Debug)]
pub(super) struct Pace {
    /// The gap, and the streams that were open, both smoothed.
    recent: Option<(f64, f64)>,
    /// The gap of a lone stream, or any shorter one since.
    best: f64,
    limit: Option<f64>,
    fill: f64,
    /// When the server was last far too slow. The streams of that time say nothing about `fill`.
    upset_at: f64,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            recent: None,
            best: 0.0,
            limit: None,
            fill: FILL[1],
            upset_at: f64::MIN,
        }
    }
}

impl Pace {
    pub(super) fn limit(&self) -> Option<f64> {
        self.limit
    }

    /// Learns from a stream whose mean gap was this `share` of its limit.
    pub(super) fn ended(&mut self, share: f64, admitted: f64) {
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
        let Some(seen) = servers_gap(gaps) else {
            return;
        };
        let is_first = self.recent.is_none();
        let (gap, streams) = self.recent.get_or_insert((seen, open as f64));
        *gap += SMOOTHING * (seen - *gap);
        *streams += SMOOTHING * (open as f64 - *streams);
        let (gap, streams) = (*gap, *streams);
        // A first look at a crowd that is already too slow shows the crowd, not the server.
        let shows_server = open == 1 || (is_first && (gap < allowed || open <= FEW));
        if shows_server || gap < self.best {
            self.best = gap;
        }

        if gap > FAR_OFF * allowed {
            self.upset_at = now;
        }

        let target = if self.best < allowed {
            self.best + self.fill * (allowed - self.best)
        } else {
            self.best * WHEN_HOPELESS
        };
        let estimate = streams * target / gap;
        self.limit = match self.limit {
            _ if gap > target => Some(estimate),
            // With this much to spare, the estimate says little.
            Some(_) if gap < target / 2.0 => None,
            Some(limit) => Some(limit.max(estimate)),
            None => None,
        };
    }
}

/// Weighted by chunks: a slow reader stays long, but counts for no more than any other request.
fn servers_gap(gaps: &mut [Gaps]) -> Option<f64> {
    gaps.sort_unstable_by(|a, b| a.mean.total_cmp(&b.mean));
    let mut left = QUANTILE * gaps.iter().map(|gaps| gaps.count as f64).sum::<f64>();
    let found = gaps.iter().find(|gaps| {
        left -= gaps.count as f64;
        left <= 0.0
    });
    found.map(|gaps| gaps.mean).filter(|&gap| gap > 0.0)
}
