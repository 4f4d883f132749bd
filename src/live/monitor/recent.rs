//! The last few minutes of a class, and of each value of a label, in a form that is cheap to read.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use super::window::{Sums, Window};
use crate::model::snapshot::{Percentiles, RecentSnapshot, WindowSnapshot};
use crate::series::{SetId, Store};
use crate::support::micros::MINUTE;
use crate::support::rank::nearest_rank;
use crate::support::text::bounded;
use crate::{Config, Grade, Slo};

const MAX_TTFTS: usize = 512;
const HORIZON: u64 = 5 * MINUTE;

/// How a class, or one value of a label, has done lately. It comes from
/// [`Monitor::recent`](crate::Monitor::recent) or [`Monitor::recent_by`](crate::Monitor::recent_by).
///
/// Keep it, and read it as often as you like: a read takes no lock and allocates nothing. The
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
pub struct Recent(Arc<Published>);

struct Published {
    /// The bits of a number, which is NaN if unknown.
    attainment: AtomicU64,
    burn_rate: AtomicU64,
    /// The first `ttft_count` are in ascending order, in microseconds.
    ttfts: [AtomicU32; MAX_TTFTS],
    ttft_count: AtomicUsize,
}

impl Recent {
    /// The share of judged requests that were good in the last minute. If that minute has too few
    /// requests, the last five minutes are used.
    pub fn attainment(&self) -> Option<f64> {
        known(&self.0.attainment)
    }

    /// The burn rate over the same time as [`attainment`](Self::attainment). It is (1 − attainment)
    /// ÷ (1 − target).
    pub fn burn_rate(&self) -> Option<f64> {
        known(&self.0.burn_rate)
    }

    /// A quantile, such as 0.95, of the TTFT of the latest 512 requests that ended in the last five
    /// minutes. A request that missed `ttft` and had no output counts with the time that it waited.
    pub fn ttft(&self, quantile: f64) -> Option<Duration> {
        let count = self.0.ttft_count.load(Acquire);
        let ttft = self
            .0
            .ttfts
            .get(..count)?
            .get(nearest_rank(count, quantile))?;
        Some(Duration::from_micros(ttft.load(Relaxed).into()))
    }

    fn publish(&self, window: &WindowSnapshot, sorted_ttfts: &[u32]) {
        let bits = |figure: Option<f64>| figure.unwrap_or(f64::NAN).to_bits();
        self.0.attainment.store(bits(window.attainment), Relaxed);
        self.0.burn_rate.store(bits(window.burn_rate), Relaxed);
        // A reader in the middle of this gets a time from either list, and both are recent.
        for (place, &ttft) in self.0.ttfts.iter().zip(sorted_ttfts) {
            place.store(ttft, Relaxed);
        }
        self.0.ttft_count.store(sorted_ttfts.len(), Release);
    }
}

fn known(bits: &AtomicU64) -> Option<f64> {
    Some(f64::from_bits(bits.load(Relaxed))).filter(|figure| !figure.is_nan())
}

impl fmt::Debug for Recent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recent")
            .field("attainment", &self.attainment())
            .field("median_ttft", &self.ttft(0.5))
            .finish_non_exhaustive()
    }
}

/// What one request, or its early miss, adds.
pub(super) struct Event {
    pub(super) set: SetId,
    pub(super) grade: Option<Grade>,
    pub(super) good_tokens: u64,
    pub(super) ttft: Option<u32>,
}

/// The histories of one class.
pub(super) struct Recents {
    class: History,
    /// Each label that has windows, and its values.
    labels: Vec<(String, HashMap<Box<str>, History>)>,
    born: u64,
}

impl Recents {
    pub(super) fn new(config: &Config, born: u64) -> Self {
        let labels = config.labels().filter(|(_, label)| label.has_windows());
        Self {
            class: History::new(born),
            labels: labels
                .map(|(name, _)| (name.to_owned(), HashMap::new()))
                .collect(),
            born,
        }
    }

    pub(super) fn add(&mut self, at: u64, events: &[Event], store: &Store) {
        self.class.add(at, events);
        if self.labels.is_empty() {
            return;
        }
        for events in events.chunk_by(|one, next| one.set == next.set) {
            let set = events.first().and_then(|event| store.set(event.set));
            for (name, values) in &mut self.labels {
                if let Some(value) = set.as_ref().and_then(|set| set.value(name)) {
                    History::of(values, value, self.born, |history| history.add(at, events));
                }
            }
        }
    }

    pub(super) fn handle(
        &mut self,
        of: Option<(&str, &str)>,
        slo: &Slo,
        now: impl FnOnce() -> u64,
    ) -> Option<Recent> {
        let Some((label, value)) = of else {
            return Some(self.class.handle(slo, now));
        };
        let (_, values) = self.labels.iter_mut().find(|(name, _)| name == label)?;
        Some(History::of(values, bounded(value), self.born, |history| {
            history.handle(slo, now)
        }))
    }

    pub(super) fn refresh(&mut self, slo: &Slo, now: u64) {
        self.class.publish(slo, now);
        for (_, values) in &mut self.labels {
            // Anybody can ask about any value, but only those that requests have had are bounded.
            values.retain(|_, history| history.has_requests || history.is_held());
            values
                .values()
                .for_each(|history| history.publish(slo, now));
        }
    }

    pub(super) fn figures(
        &self,
        slo: &Slo,
        now: u64,
    ) -> BTreeMap<String, BTreeMap<String, RecentSnapshot>> {
        let label = |(name, values): &(String, HashMap<Box<str>, History>)| {
            let used = values.iter().filter(|(_, history)| history.has_requests);
            let figures =
                used.map(|(value, history)| (value.to_string(), history.figures(slo, now)));
            (name.clone(), figures.collect())
        };
        self.labels.iter().map(label).collect()
    }
}

struct History {
    has_requests: bool,
    /// The last minute, and the last five.
    windows: [Window; 2],
    /// When each was counted, and its TTFT in microseconds.
    ttfts: VecDeque<(u64, u32)>,
    /// Kept up to date only once somebody has asked.
    published: Option<Recent>,
}

impl History {
    fn new(born: u64) -> Self {
        Self {
            has_requests: false,
            windows: [MINUTE, HORIZON].map(|length| Window::new(length, born)),
            ttfts: VecDeque::with_capacity(MAX_TTFTS),
            published: None,
        }
    }

    /// Visits a value's history, and allocates only if it is new.
    fn of<T>(
        all: &mut HashMap<Box<str>, Self>,
        value: &str,
        born: u64,
        visit: impl FnOnce(&mut Self) -> T,
    ) -> T {
        match all.get_mut(value) {
            Some(known) => visit(known),
            None => visit(all.entry(value.into()).or_insert_with(|| Self::new(born))),
        }
    }

    fn add(&mut self, at: u64, events: &[Event]) {
        let mut sums = Sums::default();
        for event in events {
            sums.count(event.grade);
            sums.good_tokens = sums.good_tokens.saturating_add(event.good_tokens);
            if let Some(ttft) = event.ttft {
                if self.ttfts.len() == MAX_TTFTS {
                    self.ttfts.pop_front();
                }
                self.ttfts.push_back((at, ttft));
            }
        }
        self.windows
            .iter_mut()
            .for_each(|window| window.add(at, &sums));
        self.has_requests = true;
    }

    fn is_held(&self) -> bool {
        self.published
            .as_ref()
            .is_some_and(|recent| Arc::strong_count(&recent.0) > 1)
    }

    fn handle(&mut self, slo: &Slo, now: impl FnOnce() -> u64) -> Recent {
        if let Some(recent) = &self.published {
            return recent.clone();
        }
        let recent = Recent(Arc::new(Published {
            attainment: AtomicU64::new(0),
            burn_rate: AtomicU64::new(0),
            ttfts: [const { AtomicU32::new(0) }; MAX_TTFTS],
            ttft_count: AtomicUsize::new(0),
        }));
        self.published = Some(recent.clone());
        self.publish(slo, now());
        recent
    }

    fn publish(&self, slo: &Slo, now: u64) {
        if let Some(recent) = &self.published {
            recent.publish(&self.window(slo, now), &self.sorted_ttfts(slo, now));
        }
    }

    fn window(&self, slo: &Slo, now: u64) -> WindowSnapshot {
        let [short, long] = &self.windows;
        let short = Some(short.figures(slo, now)).filter(|figures| figures.attainment.is_some());
        short.unwrap_or_else(|| long.figures(slo, now))
    }

    /// None, if there are too few to go by.
    fn sorted_ttfts(&self, slo: &Slo, now: u64) -> Vec<u32> {
        let recent = self.ttfts.iter().filter(|(at, _)| at + HORIZON > now);
        let mut ttfts = Vec::from_iter(recent.map(|&(_, ttft)| ttft));
        if (ttfts.len() as u64) < slo.min_samples().min(MAX_TTFTS as u64) {
            ttfts.clear();
        }
        ttfts.sort_unstable();
        ttfts
    }

    fn figures(&self, slo: &Slo, now: u64) -> RecentSnapshot {
        let ttfts = self.sorted_ttfts(slo, now);
        let at = |share| {
            Some(Duration::from_micros(
                (*ttfts.get(nearest_rank(ttfts.len(), share))?).into(),
            ))
        };
        let percentiles = || {
            Some(Percentiles {
                count: ttfts.len() as u64,
                p50: at(0.5)?,
                p95: at(0.95)?,
                p99: at(0.99)?,
            })
        };
        RecentSnapshot {
            window: self.window(slo, now),
            ttft: percentiles(),
        }
    }
}

impl Drop for History {
    /// Nothing will refresh its figures again, so they must not go on saying that all is well.
    fn drop(&mut self) {
        if let Some(recent) = &self.published {
            recent.publish(&WindowSnapshot::default(), &[]);
        }
    }
}
