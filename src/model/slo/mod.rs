//! One promise: limits, and the share of requests that must meet them all.

mod builder;
mod growing;
mod implied;
mod preset;

use std::num::NonZeroU64;
use std::time::Duration;

pub use builder::SloBuilder;
pub(crate) use builder::{check_limit, check_pace, check_target, check_window};
pub use growing::Growing;
#[cfg(feature = "log")]
pub(crate) use implied::SILENCE;
pub use preset::Preset;

use crate::model::objective::{ObjectiveSet, Part, PerTime};
use crate::support::keyword::keyword_enum;
use crate::support::micros;
use crate::{Finish, Objective, Record};

/// A service level objective: the limits of one request, and the share that must meet them all.
///
/// It is also the judge, which works alone on any [`Record`](crate::Record): see [`Slo::judge`].
///
/// ```
/// use goodput::{Objective, Slo};
/// use std::time::Duration;
///
/// let slo = Slo::builder()
///     .ttft(Duration::from_secs(1))
///     .tpot(Duration::from_millis(40))
///     .max_gap(Duration::from_secs(5))
///     .target(0.999)
///     .build()?;
/// assert_eq!(slo.limit(Objective::Ttft), Some(Duration::from_secs(1)));
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Slo {
    /// In microseconds. A limit that grows is here at its most.
    limits: PerTime<Option<NonZeroU64>>,
    /// The times that have a limit, so that the judge need not look at the others.
    limited: ObjectiveSet,
    has_implied_gap: bool,
    growing: Vec<(Objective, Growing)>,
    target: f64,
    pub(super) policy: Policy,
}

/// Where a limit lies for one request, in microseconds. The two differ if the limit depends on a
/// count that is unknown, and a time between them is unjudged.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) least: u64,
    pub(crate) most: u64,
}

/// The settings that a tier takes from its class unless it has its own.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Policy {
    pub(super) window: Option<Duration>,
    pub(super) min_samples: Option<u64>,
    pub(super) cancelled: Option<Cancelled>,
    pub(super) reading_pace: Option<Duration>,
    /// One bit for each [`MissOn`].
    pub(super) miss_on: Option<u8>,
}

keyword_enum! {
    /// How a cancelled request is judged.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Cancelled ("a way to judge a cancellation") {
        /// It is a miss: the user gave up.
        #[default]
        Miss = "miss",
        /// It is excluded unless a limit was already broken. This suits a product with a stop
        /// button.
        MissIfLate = "miss_if_late",
    }
}

keyword_enum! {
    /// Something that makes a request a miss though it completed in time.
    #[non_exhaustive]
    pub enum MissOn ("something to miss on") {
        /// The answer was cut by the token cap. Fails [`Objective::Finish`].
        Length = "length",
        /// The answer was stopped by a content filter. Fails [`Objective::Finish`].
        Filtered = "filtered",
        /// A fallback gave the answer. Fails [`Objective::Fallback`].
        Fallback = "fallback",
        /// The finish reason was [`Finish::Other`]. Fails [`Objective::Finish`].
        Other = "other",
        /// The answer completed with no finish reason, as when a proxy closes a broken stream with
        /// a bare `[DONE]`. Fails [`Objective::Finish`].
        Unknown = "unknown",
        /// The response could not be read. Without this setting, such a request is excluded. Fails
        /// [`Objective::Completion`].
        Unreadable = "unreadable",
    }
}

impl MissOn {
    /// The event that a finish reason is, or the lack of one.
    pub(crate) fn of_finish(finish: Option<Finish>) -> Option<Self> {
        match finish {
            Some(Finish::Stop) => None,
            Some(Finish::Length) => Some(Self::Length),
            Some(Finish::Filtered) => Some(Self::Filtered),
            Some(Finish::Other) => Some(Self::Other),
            None => Some(Self::Unknown),
        }
    }
}

impl Slo {
    /// Starts an SLO with no limits and a target of 99% over 28 days.
    pub fn builder() -> SloBuilder {
        SloBuilder::default()
    }

    /// Starts an SLO from a preset's limits, which can then be changed.
    pub fn preset(preset: Preset) -> SloBuilder {
        preset.builder()
    }

    /// The limit on one of the [timed](Objective::TIMED) objectives. For a limit that grows with
    /// the request, this gives its [`max`](Growing::max).
    pub fn limit(&self, objective: Objective) -> Option<Duration> {
        self.limit_micros(objective).map(Duration::from_micros)
    }

    /// The time past which one request misses. It differs from [`limit`](Self::limit) if the limit
    /// grows, or if the request asked for no stream.
    pub fn limit_for(&self, objective: Objective, record: &Record) -> Option<Duration> {
        Some(Duration::from_micros(self.bounds(objective, record)?.most))
    }

    /// The limit on this objective if it grows with the request, or `None` if it is fixed or not
    /// set.
    pub fn growing(&self, objective: Objective) -> Option<Growing> {
        let mut growing = self.growing.iter();
        growing.find_map(|&(known, growing)| (known == objective).then_some(growing))
    }

    /// The time that a reader takes to read one token. `reader_wait` is worked out at this pace.
    pub fn reading_pace(&self) -> Duration {
        let default = Duration::from_millis(50);
        self.policy.reading_pace.unwrap_or(default)
    }

    /// Every limit that is set or [implied](Self::is_implied).
    pub fn limits(&self) -> impl Iterator<Item = (Objective, Duration)> + '_ {
        let timed = Objective::TIMED.iter();
        timed.filter_map(|&objective| Some((objective, self.limit(objective)?)))
    }

    /// Every objective that a request can fail under this SLO.
    pub fn objectives(&self) -> impl Iterator<Item = Objective> + '_ {
        let all = Objective::ALL.iter().copied();
        all.filter(|&objective| match objective {
            Objective::Completion => true,
            Objective::Finish => {
                let finishes = Finish::ALL.iter().copied().map(Some).chain([None]);
                finishes
                    .filter_map(MissOn::of_finish)
                    .any(|event| self.misses_on(event))
            }
            Objective::Fallback => self.misses_on(MissOn::Fallback),
            Objective::E2e if self.implies_e2e() => true,
            Objective::Ttft if self.implied_ttft().is_some() => true,
            timed => self.limit_micros(timed).is_some(),
        })
    }

    /// The share of requests that must be good, above 0 and below 1.
    pub fn target(&self) -> f64 {
        self.target
    }

    /// The period over which the target holds and the error budget is counted.
    pub fn window(&self) -> Duration {
        let default = Duration::from_micros(28 * micros::DAY);
        self.policy.window.unwrap_or(default)
    }

    /// The judged requests that a window needs before its attainment is known.
    pub fn min_samples(&self) -> u64 {
        self.policy.min_samples.unwrap_or(20)
    }

    /// [`min_samples`](Self::min_samples), or `None` if it was left to its default.
    pub fn stated_min_samples(&self) -> Option<u64> {
        self.policy.min_samples
    }

    /// How a cancelled request is judged.
    pub fn cancelled(&self) -> Cancelled {
        self.policy.cancelled.unwrap_or_default()
    }

    /// Whether `event` makes a request a miss.
    pub fn misses_on(&self, event: MissOn) -> bool {
        self.policy.miss_on.unwrap_or(0) & (1 << event as u8) != 0
    }

    #[inline]
    pub(crate) fn limit_micros(&self, objective: Objective) -> Option<u64> {
        Some(self.limits.get(objective).copied()??.get())
    }

    #[inline]
    pub(crate) fn limited(&self) -> ObjectiveSet {
        self.limited
    }

    /// `None` if the objective has no limit, or its limit does not apply to this request.
    #[inline]
    pub(crate) fn bounds(&self, objective: Objective, record: &Record) -> Option<Bounds> {
        let applies = match objective {
            Objective::E2e if record.is_unstreamed_answer() && self.implies_e2e() => {
                return Some(self.unstreamed_bounds(record));
            }
            Objective::E2e => true,
            _ if record.is_streamed() => record.does_generate(),
            _ => record.does_generate() && objective.part() == Some(Part::Total),
        };
        let implied = || (objective == Objective::Ttft).then(|| self.broken_start(record))?;
        (self.stated_bounds(objective, record).or_else(implied)).filter(|_| applies)
    }

    #[inline]
    fn stated_bounds(&self, objective: Objective, record: &Record) -> Option<Bounds> {
        let most = self.limit_micros(objective)?;
        let fixed = Bounds { least: most, most };
        Some(
            self.growing(objective)
                .map_or(fixed, |it| it.bounds(record)),
        )
    }

    /// Whether it asks for a time to be measured: by a limit, or for `reader_wait` by a pace.
    pub(crate) fn uses(&self, objective: Objective) -> bool {
        self.limit_micros(objective).is_some()
            || (objective == Objective::ReaderWait && self.policy.reading_pace.is_some())
    }

    /// The share of requests that may miss.
    pub(crate) fn error_budget(&self) -> f64 {
        // 1 − 0.99 is not 0.01 in binary, and a burn rate of 100 should read 100.
        (((1.0 - self.target) * 1e12).round() / 1e12).max(f64::EPSILON)
    }

    /// An SLO with this one's target and settings, under which a request is good if it completes.
    pub(crate) fn without_limits(&self) -> Self {
        Self {
            limits: PerTime::default(),
            limited: ObjectiveSet::EMPTY,
            has_implied_gap: false,
            growing: Vec::new(),
            ..*self
        }
    }

    /// This SLO as a tier of a class whose own SLO is `main`.
    pub(crate) fn inheriting(mut self, main: &Self) -> Self {
        self.relax_implied_gap(main);
        let (own, main) = (self.policy, main.policy);
        self.policy = Policy {
            window: own.window.or(main.window),
            min_samples: own.min_samples.or(main.min_samples),
            cancelled: own.cancelled.or(main.cancelled),
            miss_on: own.miss_on.or(main.miss_on),
            // A record holds the wait at one pace, so every tier reads at the class's.
            reading_pace: main.reading_pace,
        };
        self
    }
}
