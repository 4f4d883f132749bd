//! An SLO's limits in a few words.

use std::time::Duration;

use goodput::{MissOn, Objective, Slo};

use super::row::millis;
use crate::render::format::exact_millis;

pub fn describe(slo: &Slo) -> String {
    let limit = |(objective, _)| Some(format!("{objective} ≤ {}", describe_one(slo, objective)?));
    let mut parts: Vec<_> = slo.limits().filter_map(limit).collect();
    parts.extend(missed_on(slo).map(|event| format!("no {event}")));
    if parts.is_empty() {
        return "completion only".to_owned();
    }
    parts.join(", ")
}

pub fn describe_one(slo: &Slo, objective: Objective) -> Option<String> {
    let show = |time| exact_millis(millis(time));
    let Some(limit) = slo.limit(objective).map(show) else {
        return match objective {
            Objective::E2e => Some("a stream's time (implied)".to_owned()),
            Objective::Ttft => Some("no hang (implied)".to_owned()),
            _ => None,
        };
    };
    Some(match (slo.growing(objective), objective) {
        (Some(growth), _) => {
            let rates = [
                (growth.per_1k_input, "1k input"),
                (growth.per_output_token, "token"),
            ];
            let rates = rates.iter().filter(|(rate, _)| !rate.is_zero());
            let rates: String = rates
                .map(|&(rate, unit)| format!(" + {}/{unit}", show(rate)))
                .collect();
            format!("{}{rates} (max {limit})", show(growth.base))
        }
        (None, Objective::ReaderWait) => format!("{limit} at {}/token", show(slo.reading_pace())),
        (None, _) if slo.is_implied(objective) => format!("{limit} (implied)"),
        (None, _) => limit,
    })
}

/// Whether one of the SLO's objectives only follows from the others: the `max_gap` or `ttft` that
/// catches a hang, or the `e2e` of a call that asks for no stream.
pub fn is_implied(slo: &Slo, objective: Objective) -> bool {
    let is_unstated = Objective::TIMED.contains(&objective) && slo.limit(objective).is_none();
    slo.is_implied(objective) || is_unstated
}

/// The limits that were written down.
pub fn stated(slo: &Slo) -> impl Iterator<Item = (Objective, Duration)> {
    slo.limits().filter(|&(it, _)| !slo.is_implied(it))
}

pub fn missed_on(slo: &Slo) -> impl Iterator<Item = MissOn> {
    let events = MissOn::ALL.iter().copied();
    events.filter(|&event| slo.misses_on(event))
}
