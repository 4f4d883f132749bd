//! The last few minutes of a class, and of each value of a label, in a form that is cheap to read.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::window::{Sums, Windows};
use crate::Slo;
use crate::model::snapshot::{Percentiles, RecentSnapshot, WindowSnapshot};
use crate::support::lock::lock;
use crate::support::micros::MINUTE;
use crate::support::rank::nearest_rank;

const MAX_TTFTS: usize = 512;
const HORIZON: u64 = 5 * MINUTE;

/// How a class, or one value of a label, has done lately. It comes from
/// [`Monitor::recent`](crate::Monitor::recent) or [`Monitor::recent_by`](crate::Monitor::recent_by).
///
/// Keep it, and read it as often as you like: a read is a copy, and allocates nothing. The
/// figures are those of tier `main` at the last upkeep, and `None` below its `min_samples`.
///
/// ```
/// use goodput::{Config, Label, Monitor, Preset, Slo};
///
/// let config = Config::builder()
///     .class("chat", Slo::preset(Preset::Chat).build()?)
///     .label("backend", Label::new().values(["a", "b"]).windows());
/// let monitor = Monitor::new(config.build()?)?;
///
/// let backend = monitor.recent_by("chat", "backend", "a").unwrap();
/// let is_failing = backend.attainment().is_some_and(|good| good < 0.9);
/// assert!(!is_failing);
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Clone)]
pub struct Recent(Arc<Mutex<Published>>);

#[derive(Default)]
struct Published {
    window: WindowSnapshot,
    /// In ascending order, in microseconds.
    ttfts: Vec<u32>,
}

impl Recent {
    /// The share of judged requests that were good in the last minute. If that minute has too few
    /// requests, the last five minutes are used.
    pub fn attainment(&self) -> Option<f64> {
        lock(&self.0).window.attainment
    }

    /// The burn rate over the same time as [`attainment`](Self::attainment). It is (1 − attainment)
    /// ÷ (1 − target).
    pub fn burn_rate(&self) -> Option<f64> {
        lock(&self.0).window.burn_rate
    }

    /// A quantile, such as 0.95, of the TTFT of the latest 512 requests that ended in the last five
    /// minutes. A request that missed `ttft` and had no output counts with the time that it waited.
    pub fn ttft(&self, quantile: f64) -> Option<Duration> {
        quantile_of(&lock(&self.0).ttfts, quantile)
    }
}

fn quantile_of(sorted: &[u32], quantile: f64) -> Option<Duration> {
    let micros = *sorted.get(nearest_rank(sorted.len(), quantile))?;
    Some(Duration::from_micros(micros.into()))
}

impl fmt::Debug for Recent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recent")
            .field("attainment", &self.attainment())
            .field("median_ttft", &self.ttft(0.5))
            .finish_non_exhaustive()
    }
}

/// The recent verdicts and TTFTs of a class, or of one value of a label.
pub(super) struct History {
    pub(super) has_requests: bool,
    /// The last minute, and the last five.
    windows: Windows,
    /// When each was counted, and its TTFT in microseconds.
    ttfts: VecDeque<(u64, u32)>,
    /// Kept up to date only once somebody has asked.
    published: Option<Recent>,
}

impl History {
    pub(super) fn new(born: u64) -> Self {
        let mut windows = Windows::default();
        windows.set_lengths([MINUTE, HORIZON], born);
        Self {
            has_requests: false,
            windows,
            ttfts: VecDeque::with_capacity(MAX_TTFTS),
            published: None,
        }
    }

    pub(super) fn add(&mut self, at: u64, sums: Sums, ttft: Option<u64>) {
        self.has_requests = true;
        self.windows.add(at, sums);
        if let Some(ttft) = ttft {
            if self.ttfts.len() == MAX_TTFTS {
                self.ttfts.pop_front();
            }
            let ttft = u32::try_from(ttft).unwrap_or(u32::MAX);
            self.ttfts.push_back((at, ttft));
        }
    }

    pub(super) fn is_held(&self) -> bool {
        let published = self.published.as_ref();
        published.is_some_and(|recent| Arc::strong_count(&recent.0) > 1)
    }

    pub(super) fn handle(&mut self, slo: &Slo, now: u64) -> Recent {
        let new = || Recent(Arc::new(Mutex::new(self.as_published(slo, now))));
        let recent = self.published.clone().unwrap_or_else(new);
        self.published.get_or_insert(recent).clone()
    }

    pub(super) fn publish(&self, slo: &Slo, now: u64) {
        if let Some(recent) = &self.published {
            let published = self.as_published(slo, now);
            *lock(&recent.0) = published;
        }
    }

    fn as_published(&self, slo: &Slo, now: u64) -> Published {
        let recent = self.ttfts.iter().filter(|(at, _)| at + HORIZON > now);
        let mut ttfts: Vec<_> = recent.map(|&(_, ttft)| ttft).collect();
        if (ttfts.len() as u64) < slo.min_samples().min(MAX_TTFTS as u64) {
            ttfts.clear();
        }
        ttfts.sort_unstable();
        let shortest_known = |short: WindowSnapshot, long| match short.attainment {
            Some(_) => short,
            None => long,
        };
        let window = self.windows.figures(slo, now).reduce(shortest_known);
        Published {
            window: window.unwrap_or_default(),
            ttfts,
        }
    }

    pub(super) fn figures(&self, slo: &Slo, now: u64) -> RecentSnapshot {
        let Published { window, ttfts } = self.as_published(slo, now);
        let percentiles = || {
            Some(Percentiles {
                count: ttfts.len() as u64,
                p50: quantile_of(&ttfts, 0.5)?,
                p95: quantile_of(&ttfts, 0.95)?,
                p99: quantile_of(&ttfts, 0.99)?,
            })
        };
        RecentSnapshot {
            window,
            ttft: percentiles(),
        }
    }
}

impl Drop for History {
    /// Nothing will refresh its figures again, so they must not go on saying that all is well.
    fn drop(&mut self) {
        if let Some(recent) = &self.published {
            *lock(&recent.0) = Published::default();
        }
    }
}
