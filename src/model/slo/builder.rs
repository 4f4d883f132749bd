use std::num::NonZeroU64;
use std::time::Duration;

use super::{Cancelled, Growing, MissOn, Policy, Slo};
use crate::Objective;
use crate::model::objective::PerTime;
use crate::support::error::{Error, Kind};

/// Builds an [`Slo`]. A time equal to its limit passes.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct SloBuilder {
    limits: PerTime<Option<Duration>>,
    growing: Vec<(Objective, Growing)>,
    completion_only: bool,
    allows_any_gap: bool,
    target: Option<f64>,
    policy: Policy,
}

impl SloBuilder {
    /// Limits the time from arrival to the first chunk.
    pub fn ttft(self, limit: Duration) -> Self {
        self.limit(Objective::Ttft, limit)
    }

    /// Limits the time from arrival to the last chunk.
    pub fn ttlt(self, limit: Duration) -> Self {
        self.limit(Objective::Ttlt, limit)
    }

    /// Limits the time from arrival to the request's logical end.
    pub fn e2e(self, limit: Duration) -> Self {
        self.limit(Objective::E2e, limit)
    }

    /// Limits the mean time per token after the first chunk.
    pub fn tpot(self, limit: Duration) -> Self {
        self.limit(Objective::Tpot, limit)
    }

    /// Limits the longest silence after the first chunk.
    ///
    /// An SLO that limits neither this nor `e2e` allows 30 s, or its longest limit if that is longer.
    pub fn max_gap(self, limit: Duration) -> Self {
        self.limit(Objective::MaxGap, limit)
    }

    /// Allows a silence of any length after the first chunk.
    pub fn no_max_gap(mut self) -> Self {
        self.allows_any_gap = true;
        self.set_limit(Objective::MaxGap, None)
    }

    /// Limits a request's own 99th percentile of gaps, which forgives one stall in a hundred.
    pub fn p99_gap(self, limit: Duration) -> Self {
        self.limit(Objective::P99Gap, limit)
    }

    /// Limits the time from arrival to the first chunk of the answer, after any reasoning.
    pub fn ttfa(self, limit: Duration) -> Self {
        self.limit(Objective::Ttfa, limit)
    }

    /// Limits how long someone who reads the answer as it comes has nothing to read.
    pub fn reader_wait(self, limit: Duration) -> Self {
        self.limit(Objective::ReaderWait, limit)
    }

    /// Sets the time that a reader takes to read one token, for [`reader_wait`](Self::reader_wait).
    /// The default is 50 ms. Every tier of a class uses the pace of the class.
    pub fn reading_pace(mut self, pace: Duration) -> Self {
        self.policy.reading_pace = Some(pace);
        self
    }

    /// Gives one of the [timed](Objective::TIMED) objectives a limit that grows with the request.
    pub fn growing(self, objective: Objective, limit: Growing) -> Self {
        let mut slo = self.limit(objective, limit.max);
        slo.growing.push((objective, limit));
        slo.growing.sort_by_key(|(objective, _)| *objective);
        slo
    }

    /// Allows an SLO with no limit, under which a request is good if it completes.
    pub fn completion_only(mut self) -> Self {
        self.completion_only = true;
        self
    }

    /// Sets the share of requests that must be good. The default is 0.99.
    pub fn target(mut self, target: f64) -> Self {
        self.target = Some(target);
        self
    }

    /// Sets the period over which the target holds. The default is 28 days.
    pub fn window(mut self, window: Duration) -> Self {
        self.policy.window = Some(window);
        self
    }

    /// Sets how many judged requests a window needs to have an attainment. The default is 20.
    pub fn min_samples(mut self, requests: u64) -> Self {
        self.policy.min_samples = Some(requests);
        self
    }

    /// Sets how a cancelled request is judged. By default it is a miss.
    pub fn cancelled(mut self, cancelled: Cancelled) -> Self {
        self.policy.cancelled = Some(cancelled);
        self
    }

    /// Makes `event` a miss, in addition to the events already given.
    pub fn miss_on(mut self, event: MissOn) -> Self {
        *self.policy.miss_on.get_or_insert(0) |= 1 << event as u8;
        self
    }

    /// Checks the SLO and makes it.
    ///
    /// # Errors
    ///
    /// If a limit or the reading pace is zero, a growing limit has no rate or a `max` below its
    /// base, the target is not above 0 and below 1, the window is under a second, or
    /// there is no limit and [`completion_only`](Self::completion_only) was not asked for (or both).
    pub fn build(self) -> Result<Slo, Error> {
        for (objective, growing) in &self.growing {
            growing.check(*objective)?;
        }
        let mut limits = PerTime::default();
        for ((_, kept), (objective, &given)) in limits.iter_mut().zip(self.limits.iter()) {
            let Some(given) = given else { continue };
            if self.completion_only {
                return Err(Kind::LimitOnCompletionOnly(objective.as_str()).into());
            }
            *kept = Some(check_limit(objective, given)?);
        }
        let limited = limits.that_are_set();
        if !self.completion_only && limited.is_empty() {
            return Err(Kind::NoLimit.into());
        }
        self.policy.window.map(check_window).transpose()?;
        self.policy.reading_pace.map(check_pace).transpose()?;
        let mut slo = Slo {
            limits,
            limited,
            has_implied_gap: false,
            growing: self.growing,
            target: check_target(self.target.unwrap_or(0.99))?,
            policy: self.policy,
        };
        if !self.allows_any_gap {
            slo.imply_max_gap();
        }
        Ok(slo)
    }

    /// Limits any of the [timed](Objective::TIMED) objectives. Another objective is ignored.
    pub fn limit(self, objective: Objective, limit: Duration) -> Self {
        self.set_limit(objective, Some(limit))
    }

    fn set_limit(mut self, objective: Objective, limit: Option<Duration>) -> Self {
        self.growing.retain(|(known, _)| *known != objective);
        if let Some(slot) = self.limits.get_mut(objective) {
            *slot = limit;
        }
        self
    }

    /// Misses on nothing, even as a tier of a class that does.
    pub(crate) fn clear_miss_on(mut self) -> Self {
        self.policy.miss_on = Some(0);
        self
    }
}

pub(crate) fn check_limit(objective: Objective, limit: Duration) -> Result<NonZeroU64, Error> {
    let micros = u64::try_from(limit.as_micros()).unwrap_or(u64::MAX);
    NonZeroU64::new(micros).ok_or_else(|| Kind::ZeroLimit(objective.as_str()).into())
}

pub(crate) fn check_pace(pace: Duration) -> Result<Duration, Error> {
    match pace.as_micros() {
        0 => Err(Kind::ZeroPace.into()),
        _ => Ok(pace),
    }
}

pub(crate) fn check_target(target: f64) -> Result<f64, Error> {
    if target > 0.0 && target < 1.0 {
        Ok(target)
    } else {
        Err(Kind::Target(target).into())
    }
}

pub(crate) fn check_window(window: Duration) -> Result<Duration, Error> {
    if window < Duration::from_secs(1) {
        Err(Kind::ShortWindow.into())
    } else {
        Ok(window)
    }
}
