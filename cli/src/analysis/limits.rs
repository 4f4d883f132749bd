//! An SLO's limits in a few words.

use goodput::{MissOn, Slo};

use super::row::millis;
use crate::render::format::exact_millis;

pub fn describe(slo: &Slo) -> String {
    let limit = |(objective, limit)| format!("{objective} ≤ {}", exact_millis(millis(limit)));
    let mut parts: Vec<_> = slo.limits().map(limit).collect();
    parts.extend(missed_on(slo).map(|event| format!("no {event}")));
    if parts.is_empty() {
        return "completion only".to_owned();
    }
    parts.join(", ")
}

pub fn missed_on(slo: &Slo) -> impl Iterator<Item = MissOn> {
    let events = MissOn::ALL.iter().copied();
    events.filter(|&event| slo.misses_on(event))
}
