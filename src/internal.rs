//! What the command and `goodput-tail` share with the library, so that neither keeps a copy.
//!
//! This is not part of the API. It can change in any release, so both name our exact version.

use std::time::Duration;

pub use crate::model::objective::{ObjectiveSet, PerTime};
pub use crate::support::parse::{parse_share, parse_time};
pub use crate::support::rank::nearest_rank;
pub use crate::support::text::bounded;
use crate::{Objective, Record, SloBuilder};

/// A record's time as a histogram takes it.
pub fn sample(record: &Record, objective: Objective) -> Option<Duration> {
    record.sample(objective)
}

/// Sets the time of any timed objective.
pub fn set_time(record: &mut Record, objective: Objective, time: Option<Duration>) {
    record.set_time(objective, time);
}

/// Sets the limit of any timed objective.
pub fn set_limit(slo: SloBuilder, objective: Objective, limit: Duration) -> SloBuilder {
    slo.limit(objective, limit)
}
