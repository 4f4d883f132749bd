//! An SLO's limits in a few words.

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
    let limit = show(slo.limit(objective)?);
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
        (None, _) => limit,
    })
}

pub fn missed_on(slo: &Slo) -> impl Iterator<Item = MissOn> {
    let events = MissOn::ALL.iter().copied();
    events.filter(|&event| slo.misses_on(event))
}
