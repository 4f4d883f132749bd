//! One promise: limits, and the share of requests that must meet them all.

mod builder;
mod preset;

use std::num::NonZeroU64;
use std::time::Duration;

pub use builder::SloBuilder;
pub(crate) use builder::{check_limit, check_target, check_window};
pub use preset::Preset;

use crate::Objective;
use crate::model::objective::TIMES;
use crate::support::keyword::keyword_enum;
use crate::support::micros;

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
    limits: [Option<NonZeroU64>; TIMES],
    target: f64,
    policy: Policy,
}

/// The settings that a tier takes from its class unless it has its own.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Policy {
    window: Option<Duration>,
    min_samples: Option<u64>,
    cancelled: Option<Cancelled>,
    /// One bit for each [`MissOn`].
    miss_on: Option<u8>,
}

keyword_enum! {
    /// How a cancelled request is judged.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Cancelled ("a way to judge a cancellation") {
        /// It is a miss: the user gave up.
        #[default]
        Miss = "miss",
        /// It is excluded unless a limit was already broken: for products with a stop button.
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

    /// The limit on one of the [timed](Objective::TIMED) objectives.
    pub fn limit(&self, objective: Objective) -> Option<Duration> {
        self.limit_micros(objective).map(Duration::from_micros)
    }

    /// Every limit that is set.
    pub fn limits(&self) -> impl Iterator<Item = (Objective, Duration)> + '_ {
        let timed = Objective::TIMED.iter();
        timed.filter_map(|&objective| Some((objective, self.limit(objective)?)))
    }

    /// Every objective that a request can fail under this SLO.
    pub fn objectives(&self) -> impl Iterator<Item = Objective> + '_ {
        let all = Objective::ALL.iter().copied();
        all.filter(|&objective| match objective {
            Objective::Completion => true,
            Objective::Finish => self.misses_on(MissOn::Length) || self.misses_on(MissOn::Filtered),
            Objective::Fallback => self.misses_on(MissOn::Fallback),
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
        Some(self.limits.get(objective.place()).copied()??.get())
    }

    /// The share of requests that may miss.
    pub(crate) fn error_budget(&self) -> f64 {
        // 1 − 0.99 is not 0.01 in binary, and a burn rate of 100 should read 100.
        (((1.0 - self.target) * 1e12).round() / 1e12).max(f64::EPSILON)
    }

    /// This SLO as a tier of a class whose own SLO is `main`.
    pub(crate) fn inheriting(mut self, main: &Self) -> Self {
        let (own, main) = (self.policy, main.policy);
        self.policy = Policy {
            window: own.window.or(main.window),
            min_samples: own.min_samples.or(main.min_samples),
            cancelled: own.cancelled.or(main.cancelled),
            miss_on: own.miss_on.or(main.miss_on),
        };
        self
    }
}
