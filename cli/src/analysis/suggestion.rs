//! Limits that the traffic would meet, all at once.
//!
//! Each time's own p99 will not do for a target of 99%: different requests break different
//! limits, and their misses add up. So all limits rise together, through the same quantile of
//! each time, until the judge finds the target met.

use std::collections::BTreeMap;
use std::time::Duration;

use goodput::internal::{nearest_rank, set_limit};
use goodput::{Cancelled, MissOn, Objective, Outcome, Slo, SloBuilder};
use serde::Serialize;

use super::limits::missed_on;
use super::row::Row;
use super::stats::ratio;
use crate::render::format::exact_percent;

#[derive(Clone, Debug, Serialize)]
pub struct Suggestion {
    /// The target that was asked for.
    pub target: f64,
    /// False if too many requests fail outright. The limits are then those that all others meet.
    pub reachable: bool,
    /// What this traffic attains under the limits.
    pub attainment: f64,
    pub limits_ms: BTreeMap<Objective, f64>,
    pub toml: String,
}

impl Suggestion {
    pub(super) fn of(name: &str, rows: &[Row], current: &Slo, target: f64) -> Option<Self> {
        let ladders = Ladders::of(rows, current)?;
        // Nearly all requests are well within even the lowest limits worth trying, and stay so.
        let lowest = ladders.slo_at(target, current)?;
        let doubtful: Vec<&Row> = rows
            .iter()
            .filter(|row| !lowest.judge(&row.to_record()).is_good())
            .collect();
        let attainment = |slo: &Slo| {
            let (mut good, mut miss) = ((rows.len() - doubtful.len()) as u64, 0);
            for verdict in doubtful.iter().map(|row| slo.judge(&row.to_record())) {
                good += u64::from(verdict.is_good());
                miss += u64::from(verdict.is_miss());
            }
            ratio(good, good + miss).unwrap_or(0.0)
        };

        let mut best = ladders.slo_at(1.0, current)?;
        let reachable = attainment(&best) >= target;
        let (mut too_low, mut enough) = (target, 1.0);
        while reachable && (enough - too_low) * rows.len() as f64 > 0.25 {
            let middle = f64::midpoint(too_low, enough);
            let slo = ladders.slo_at(middle, current)?;
            if attainment(&slo) >= target {
                (best, enough) = (slo, middle);
            } else {
                too_low = middle;
            }
        }

        let limits = best
            .limits()
            .map(|(objective, limit)| (objective, super::row::millis(limit)));
        let limits_ms = limits.collect();
        Some(Self {
            target,
            reachable,
            attainment: attainment(&best),
            toml: to_toml(name, &limits_ms, current, target),
            limits_ms,
        })
    }
}

/// The times of the completed requests, ascending, for each objective that gets a limit.
struct Ladders(Vec<(Objective, Vec<u64>)>);

impl Ladders {
    /// For the objectives that have limits now, or else for the usual ones.
    fn of(rows: &[Row], current: &Slo) -> Option<Self> {
        let limited: Vec<_> = current.limits().map(|(objective, _)| objective).collect();
        let usual = [Objective::Ttft, Objective::Tpot, Objective::MaxGap];
        let ladder = |&objective: &Objective| {
            let completed = rows
                .iter()
                .filter(|row| row.kind.outcome == Outcome::Completed);
            let mut times: Vec<_> = completed.filter_map(|row| row.time(objective)).collect();
            times.sort_unstable();
            (!times.is_empty()).then_some((objective, times))
        };
        [&limited[..], &usual, &[Objective::E2e]]
            .into_iter()
            .map(|objectives| objectives.iter().filter_map(ladder).collect::<Vec<_>>())
            .find(|ladders| !ladders.is_empty())
            .map(Self)
    }

    fn slo_at(&self, share: f64, current: &Slo) -> Option<Slo> {
        let mut slo = missed_on(current).fold(
            Slo::builder().cancelled(current.cancelled()),
            SloBuilder::miss_on,
        );
        for (objective, times) in &self.0 {
            let limit = round_up(times[nearest_rank(times.len(), share)]);
            slo = set_limit(slo, *objective, Duration::from_micros(limit));
        }
        slo.build().ok()
    }
}

/// To two significant digits and whole milliseconds.
fn round_up(micros: u64) -> u64 {
    let micros = micros.max(1000);
    let step = 10_u64.pow(micros.ilog10() - 1).max(1000);
    micros.div_ceil(step).saturating_mul(step)
}

fn to_toml(
    class: &str,
    limits_ms: &BTreeMap<Objective, f64>,
    current: &Slo,
    target: f64,
) -> String {
    let is_bare =
        |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '-');
    let key = if class.chars().all(is_bare) {
        class.to_owned()
    } else {
        toml::Value::from(class).to_string()
    };
    let mut keys: String = limits_ms
        .iter()
        .map(|(objective, &limit)| match limit % 1000.0 {
            0.0 => format!("{objective} = \"{}s\"\n", limit / 1000.0),
            _ => format!("{objective} = \"{limit}ms\"\n"),
        })
        .collect();
    if current.cancelled() != Cancelled::default() {
        keys += &format!("cancelled = \"{}\"\n", current.cancelled());
    }
    let events: Vec<_> = missed_on(current).map(MissOn::as_str).collect();
    if !events.is_empty() {
        keys += &format!("miss_on = {events:?}\n");
    }
    format!(
        "[class.{key}]\n{keys}target = \"{}\"\n",
        exact_percent(target)
    )
}
