use std::time::Duration;

use super::Bounds;
use crate::support::error::{Error, Kind};
use crate::{Objective, Record};

/// A limit that grows with the request, for [`SloBuilder::growing`](crate::SloBuilder::growing).
///
/// The limit is the base plus each rate times the request's final count, but at most `max`. If
/// nobody reported a count, a time that only that count could excuse is unjudged.
///
/// ```
/// use goodput::{Growing, Objective, Record, Slo};
/// use std::time::Duration;
///
/// let ms = Duration::from_millis;
/// let ttft = Growing::new(ms(500), ms(10_000)).per_1k_input(ms(100));
/// let slo = Slo::builder().growing(Objective::Ttft, ttft).build()?;
///
/// let mut record = Record::default();
/// record.input_tokens = Some(20_000);
/// record.ttft = Some(ms(3000));
/// assert_eq!(slo.judge(&record).to_string(), "miss: ttft 3s > 2.5s");
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Growing {
    /// The limit of a request with no tokens.
    pub base: Duration,
    /// What each 1,000 tokens of the prompt add, cached ones included.
    pub per_1k_input: Duration,
    /// What each generated token adds.
    pub per_output_token: Duration,
    /// The most that the limit grows to. A request that is still open is counted as a miss only
    /// when this time has passed.
    pub max: Duration,
}

impl Growing {
    /// A limit that grows from `base` to `max`. Set at least one of the two rates, or the SLO is
    /// refused.
    pub fn new(base: Duration, max: Duration) -> Self {
        Self {
            base,
            per_1k_input: Duration::ZERO,
            per_output_token: Duration::ZERO,
            max,
        }
    }

    /// Sets [`per_1k_input`](field@Self::per_1k_input).
    pub fn per_1k_input(mut self, time: Duration) -> Self {
        self.per_1k_input = time;
        self
    }

    /// Sets [`per_output_token`](field@Self::per_output_token).
    pub fn per_output_token(mut self, time: Duration) -> Self {
        self.per_output_token = time;
        self
    }

    /// Where the limit lies for a record.
    pub(super) fn bounds(&self, record: &Record) -> Bounds {
        let growth = |rate: Duration, count: Option<u64>| {
            rate.as_nanos().saturating_mul(count.unwrap_or(0).into())
        };
        let by_input = growth(self.per_1k_input, record.input_tokens) / 1000;
        let by_output = growth(self.per_output_token, record.output_tokens);
        let nanos = self.base.as_nanos().saturating_add(by_input);
        let nanos = nanos.saturating_add(by_output).min(self.max.as_nanos());

        let lacks = |rate: Duration, count: Option<u64>| !rate.is_zero() && count.is_none();
        let lacks_count = lacks(self.per_1k_input, record.input_tokens)
            || lacks(self.per_output_token, record.counted_output());
        let micros = |nanos: u128| u64::try_from(nanos / 1000).unwrap_or(u64::MAX);
        Bounds {
            least: micros(nanos),
            most: micros(if lacks_count {
                self.max.as_nanos()
            } else {
                nanos
            }),
        }
    }

    pub(crate) fn check(&self, objective: Objective) -> Result<(), Error> {
        super::check_limit(objective, self.base)?;
        let problem = if objective.part().is_none() {
            "is not a time"
        } else if self.max < self.base {
            "has a `max` below its `base`"
        } else if self.per_1k_input.is_zero() && self.per_output_token.is_zero() {
            "needs `per_1k_input` or `per_output_token`"
        } else {
            return Ok(());
        };
        let objective = objective.as_str();
        Err(Kind::Growing { objective, problem }.into())
    }
}
