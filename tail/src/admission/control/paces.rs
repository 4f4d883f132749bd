//! The gaps of all streams since the last look, and whether they are slow because of each other.
//!
//! Streams share their steps. So a crowd slows all of them alike, and a new one from its start. A
//! stream that slows as it grows, or that has a slow reader, leaves the others as they were.

/// The share of chunks whose gap is taken as the server's. Longer gaps may be slow readers'.
const QUANTILE: f64 = 1.0 / 3.0;

/// A stream that has always been this many times as slow as the one at that share is slow by itself.
const FAR_SLOWER: f64 = 2.0;

/// A stream is quick if its gaps are under this share of the median.
const QUICK: f64 = 0.8;
/// Fewer quick streams than this may only be catching up after a stall.
const QUICK_SHARE: f64 = 0.03;

/// A stream is young for this many seconds after its first chunk, or for this many gaps.
const YOUNG_FOR: f64 = 0.4;
const YOUNG_GAPS: f64 = 4.0;
/// Beside streams of some age, it is young up to this share of theirs.
const YOUNGER: f64 = 0.75;
/// It takes this many of their gaps to show that they are this share as slow as the older streams.
const FEWEST_YOUNG_GAPS: f64 = 3.0;
const AS_SLOW: f64 = 0.95;

/// One stream's gaps since the last look.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    pub(super) gap: f64,
    pub(super) count: f64,
    /// Its gap at the first look that showed one, unless this is that look.
    pub(super) first_gap: Option<f64>,
    /// From its first chunk to its latest.
    pub(super) age: f64,
    /// Its mean gap over that time.
    pub(super) usual_gap: f64,
}

impl Pace {
    fn is_young(&self) -> bool {
        self.age < YOUNG_FOR.max(YOUNG_GAPS * self.gap)
    }
}

pub(super) struct Paces {
    oldest_first: Vec<Pace>,
    quickest_first: Vec<Pace>,
}

impl Paces {
    pub(super) fn new(oldest_first: Vec<Pace>) -> Self {
        let mut quickest_first = oldest_first.clone();
        quickest_first.sort_unstable_by(|a, b| a.gap.total_cmp(&b.gap));
        Self {
            oldest_first,
            quickest_first,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.oldest_first.len()
    }

    pub(super) fn of_server(&self) -> Option<Pace> {
        self.quantile(QUANTILE).filter(|pace| pace.gap > 0.0)
    }

    /// The replicas of a pool stall in turn, so at any moment most chunks come from those that do not. This
    /// is the mean of all streams but those that have always been far slower than the rest.
    pub(super) fn of_pool(&self) -> Option<Pace> {
        let mut usual: Vec<_> = self.oldest_first.iter().map(|it| it.usual_gap).collect();
        let middle = (QUANTILE * usual.len() as f64) as usize;
        let quickest = self.of_server()?;
        let most = FAR_SLOWER * *usual.select_nth_unstable_by(middle, f64::total_cmp).1;
        let alike = self.oldest_first.iter().filter(|it| it.usual_gap <= most);
        let count: f64 = alike.clone().map(|it| it.count).sum();
        let time: f64 = alike.clone().map(|it| it.gap * it.count).sum();
        Some(Pace {
            gap: time / count,
            count: count / alike.count() as f64,
            ..quickest
        })
    }

    /// It is weighted by chunks: a slow reader stays long, but counts for no more than any other request.
    fn quantile(&self, share: f64) -> Option<Pace> {
        let mut paces = self.quickest_first.iter().copied();
        let mut left = share * paces.clone().map(|it| it.count).sum::<f64>();
        paces.find(|pace| {
            left -= pace.count;
            left <= 0.0
        })
    }

    /// The gaps that are evidence. A stream gives one, or one slow stream would pass for many. Those that
    /// have grown old unseen give one together, since they may all be slow by their age.
    pub(super) fn samples(&self) -> impl Iterator<Item = f64> {
        let unseen = self.oldest_first.iter().filter(|it| it.first_gap.is_none());
        let old = unseen.clone().rfind(|it| !it.is_young());
        (old.into_iter().chain(unseen.filter(|it| it.is_young()))).map(|it| it.gap)
    }

    /// Whether any stream has ever kept the `allowed` gap.
    pub(super) fn has_kept(&self, allowed: f64) -> bool {
        let mut paces = self.oldest_first.iter();
        paces.any(|it| it.gap.min(it.first_gap.unwrap_or(it.gap)) <= allowed)
    }

    pub(super) fn are_all_slow(&self) -> bool {
        let paces = &self.quickest_first;
        let median = paces.get(paces.len() / 2).map_or(0.0, |it| it.gap);
        let quick = paces.partition_point(|it| it.gap < QUICK * median);
        (quick as f64) < QUICK_SHARE * paces.len() as f64
    }

    /// Whether the streams that have just begun are as slow as the rest. In sparse traffic looks are
    /// rare, so a stream that is seen for the first time need only be younger than most.
    pub(super) fn are_young_ones_slow(&self) -> bool {
        let usual_age = (self.oldest_first.get(self.len() / 2)).map_or(0.0, |it| it.age);
        let is_young =
            |it: &&Pace| it.is_young() || (it.first_gap.is_none() && it.age < YOUNGER * usual_age);
        let young = self.oldest_first.iter().filter(is_young);
        let count: f64 = young.clone().map(|it| it.count).sum();
        let time: f64 = young.map(|it| it.gap * it.count).sum();
        let older = self.quantile(1.0 - QUANTILE);
        count >= FEWEST_YOUNG_GAPS && older.is_some_and(|it| time / count > AS_SLOW * it.gap)
    }

    /// Whether most streams began within the `allowed` gap and are slower now, and the newest began as slow.
    pub(super) fn have_slowed_together(&self, allowed: f64) -> bool {
        const FEWEST: usize = 4;
        const NEWEST: usize = 3;
        const SLOWER: f64 = 1.1;
        const ALIKE: f64 = 1.3;
        let changes = (self.oldest_first.iter()).filter_map(|it| Some((it.first_gap?, it.gap)));
        let newest = changes.clone().rev().take(NEWEST).map(|(first, _)| first);
        let newest = newest.fold(f64::INFINITY, f64::min);
        let has_slowed = |&(first, latest): &(f64, f64)| {
            first <= allowed && latest.min(newest) > SLOWER * first && latest < ALIKE * newest
        };
        changes.clone().filter(has_slowed).count() >= FEWEST.max(changes.count().div_ceil(2))
    }
}
