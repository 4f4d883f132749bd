//! Limits that the next run of the same traffic would meet, all at once.
//!
//! Each time's own p99 will not do for a target of 99%: different requests break different
//! limits, and their misses add up. So all limits rise together, through the same quantile of
//! each time, until the judge finds the target met. Then each gets room, because a run's tail is
//! partly chance.
//!
//! The room is not for growth: `tpot` gets half as much again, and any other limit doubles and gains
//! at least 200 ms. The server's cap may lie just above the most streams that this run had open. So
//! `ttft` and `ttfa` also get room for the queue that another run could then meet.

mod chance;

use std::collections::BTreeMap;
use std::time::Duration;

use goodput::snapshot::nearest_rank;
use goodput::{Cancelled, Growing, MissOn, Objective, Slo, SloBuilder};
use serde::Serialize;

use self::chance::{ChanceQueue, has_slow_spell, may_miss_too_often, round_up, with_room};
use super::limits::{missed_on, stated};
use super::packed::Packed;
use super::row::{Row, micros, millis};
use super::stats::ratio;
use crate::render::format::exact_percent;

const MILLION: u64 = 1_000_000;
const UNTIMED: &str = "its requests have no times";

#[derive(Clone, Debug, Serialize)]
pub struct Suggestion {
    /// The target that was asked for.
    pub target: f64,
    /// False if too many requests fail outright. The limits are then those that all others meet.
    pub reachable: bool,
    /// What this traffic attains under the limits.
    pub attainment: f64,
    /// For a limit that grows, its `max`.
    pub limits_ms: BTreeMap<Objective, f64>,
    pub toml: String,
}

impl Suggestion {
    /// Of rows in order of arrival. The error says why they are no ground for limits.
    pub(super) fn of(
        name: &str,
        rows: &[Row],
        current: &Slo,
        target: f64,
        is_nearly_full: bool,
    ) -> Result<Self, &'static str> {
        let completed = rows.iter().filter(|row| row.is_completed()).count();
        let counted = rows.iter().filter(|row| !row.is_excluded()).count();
        if completed == 0 || (counted as f64) < (1.0 / (1.0 - target)).round() {
            return Err("it has too few requests to show the target");
        }
        let queue = ChanceQueue::of(rows, is_nearly_full);
        let ladders = Ladders::of(rows, current, target, queue).ok_or(UNTIMED)?;
        let has_slow_spell = |ladder: &Ladder| has_slow_spell(rows, ladder.objective, target);
        if ladders.0.iter().any(has_slow_spell) {
            return Err("it had a slow spell. Choose a sound part with --since and --until");
        }
        Self::from_ladders(&ladders, name, rows, current, target)
    }

    fn from_ladders(
        ladders: &Ladders,
        name: &str,
        rows: &[Row],
        current: &Slo,
        target: f64,
    ) -> Result<Self, &'static str> {
        let slo_at = |share, fit| ladders.slo_at(share, fit, current).ok_or(UNTIMED);
        // Nearly all requests are well within even the lowest limits worth trying, and stay so.
        let lowest = slo_at(target, Fit::Tight)?;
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

        let reachable = attainment(&slo_at(1.0, Fit::Tight)?) >= target;
        let (mut too_low, mut enough) = (target, 1.0);
        while reachable && (enough - too_low) * rows.len() as f64 > 0.25 {
            let middle = f64::midpoint(too_low, enough);
            if attainment(&slo_at(middle, Fit::Tight)?) >= target {
                enough = middle;
            } else {
                too_low = middle;
            }
        }

        let best = slo_at(enough, Fit::Roomy)?;
        let is_late = |row: &&Row| row.is_completed() && best.judge(&row.to_record()).is_miss();
        if may_miss_too_often(doubtful.iter().copied().filter(is_late), rows.len(), target) {
            return Err(
                "a few requests were far slower than the rest, and only a longer run can show how rare such are",
            );
        }
        let limits = stated(&best).map(|(objective, limit)| (objective, millis(limit)));
        let limits_ms = limits.collect();
        Ok(Self {
            target,
            reachable,
            attainment: attainment(&best),
            toml: to_toml(name, &best, target),
            limits_ms,
        })
    }
}

#[derive(Clone, Copy)]
enum Fit {
    Tight,
    Roomy,
}

/// For each objective that gets a limit, the slowest of the completed requests' times, ascending.
struct Ladders(Vec<Ladder>);

struct Ladder {
    objective: Objective,
    /// A limit that grows keeps its shape, and its rungs are millionths of the present limit.
    growth: Option<Growing>,
    rungs: Vec<Packed>,
    /// How many quicker times were left out.
    below: usize,
    /// The room that it gets for a queue. The longer times have that from being doubled.
    queue: ChanceQueue,
}

impl Ladder {
    fn of(
        objective: Objective,
        rows: &[Row],
        current: &Slo,
        lowest: f64,
        queue: ChanceQueue,
    ) -> Option<Self> {
        let growth = current.growing(objective);
        let rung = |row: &Row| {
            // A limit under the bound of an estimate would leave its request unjudged.
            let [_, time] = row.bounds(objective)?;
            Some(match growth {
                Some(_) => {
                    let limit = current.limit_for(objective, &row.to_record())?;
                    time.saturating_mul(MILLION).div_ceil(micros(limit).max(1))
                }
                None => time,
            })
        };
        let applies = |row: &&Row| {
            let is_bounded = objective == Objective::Tpot && row.has_estimated_tpot();
            row.is_completed() && (is_bounded || !row.kind.unjudged.contains(&objective))
        };
        let mut rungs: Vec<_> = rows
            .iter()
            .filter(applies)
            .filter_map(rung)
            .map(Packed::from)
            .collect();
        rungs.first()?;
        let below = nearest_rank(rungs.len(), lowest);
        rungs.select_nth_unstable(below);
        let mut rungs = rungs.split_off(below);
        rungs.sort_unstable();
        Some(Self {
            objective,
            growth,
            rungs,
            below,
            queue: match objective {
                Objective::Ttft | Objective::Ttfa => queue,
                _ => ChanceQueue::default(),
            },
        })
    }

    fn limit(&self, slo: SloBuilder, share: f64, fit: Fit) -> SloBuilder {
        let rank = nearest_rank(self.below + self.rungs.len(), share);
        let rung = u64::from(self.rungs[rank.saturating_sub(self.below)]);
        let rung = match (fit, self.growth) {
            (Fit::Tight, _) => rung.max(1000),
            (Fit::Roomy, None) => with_room(self.objective, rung),
            (Fit::Roomy, Some(_)) => round_up(with_room(self.objective, rung)),
        };
        let Some(growth) = self.growth else {
            return slo.limit(self.objective, self.with_queue(rung, fit));
        };
        let scale = |time| micros(time).saturating_mul(rung).div_ceil(MILLION);
        let scaled = |time| Duration::from_micros(scale(time));
        let [base, max] = [growth.base, growth.max].map(|time| self.with_queue(scale(time), fit));
        let growth = Growing::new(base, max)
            .per_1k_input(scaled(growth.per_1k_input))
            .per_output_token(scaled(growth.per_output_token));
        slo.growing(self.objective, growth)
    }

    fn with_queue(&self, time: u64, fit: Fit) -> Duration {
        Duration::from_micros(match fit {
            Fit::Tight => time,
            Fit::Roomy => round_up(self.queue.added_to(time)),
        })
    }
}

impl Ladders {
    /// For the objectives that have limits now, or else for the usual ones.
    fn of(rows: &[Row], current: &Slo, lowest: f64, queue: ChanceQueue) -> Option<Self> {
        let limited: Vec<_> = stated(current).map(|(objective, _)| objective).collect();
        let mut usual = vec![Objective::Ttft, Objective::Tpot, Objective::MaxGap];
        let has_reasoned = |row: &Row| row.time(Objective::Ttfa) > row.time(Objective::Ttft);
        usual.extend(rows.iter().any(has_reasoned).then_some(Objective::Ttfa));
        let ladder = |&objective: &Objective| Ladder::of(objective, rows, current, lowest, queue);
        [&limited[..], &usual, &[Objective::E2e]]
            .into_iter()
            .map(|objectives| objectives.iter().filter_map(ladder).collect::<Vec<_>>())
            .find(|ladders| !ladders.is_empty())
            .map(Self)
    }

    fn slo_at(&self, share: f64, fit: Fit, current: &Slo) -> Option<Slo> {
        let slo = Slo::builder()
            .cancelled(current.cancelled())
            .reading_pace(current.reading_pace());
        let slo = match allows_any_gap(current) {
            true => slo.no_max_gap(),
            false => slo,
        };
        let slo = missed_on(current).fold(slo, SloBuilder::miss_on);
        let slo = self
            .0
            .iter()
            .fold(slo, |slo, ladder| ladder.limit(slo, share, fit));
        slo.build().ok()
    }
}

/// Whether the implied `max_gap` was turned off.
fn allows_any_gap(slo: &Slo) -> bool {
    let sees_a_hang = slo.limit(Objective::MaxGap).or(slo.limit(Objective::E2e));
    slo.limits().next().is_some() && sees_a_hang.is_none()
}

fn to_toml(class: &str, slo: &Slo, target: f64) -> String {
    let is_bare =
        |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '-');
    let key = if class.chars().all(is_bare) {
        class.to_owned()
    } else {
        toml::Value::from(class).to_string()
    };
    let quoted = |time: Duration| match millis(time) % 1000.0 {
        0.0 => format!("\"{}s\"", time.as_secs()),
        _ => format!("\"{}ms\"", millis(time)),
    };
    let mut keys = String::new();
    for (objective, limit) in stated(slo) {
        let value = slo.growing(objective).map_or(quoted(limit), |growth| {
            let parts = [
                ("base", growth.base),
                ("per_1k_input", growth.per_1k_input),
                ("per_output_token", growth.per_output_token),
                ("max", growth.max),
            ];
            let parts = parts.iter().filter(|(_, time)| !time.is_zero());
            let parts: Vec<_> = parts
                .map(|&(key, time)| format!("{key} = {}", quoted(time)))
                .collect();
            format!("{{ {} }}", parts.join(", "))
        });
        keys += &format!("{objective} = {value}\n");
    }
    if allows_any_gap(slo) {
        keys += "max_gap = \"none\"\n";
    }
    if slo.limit(Objective::ReaderWait).is_some() {
        keys += &format!("reading_pace = {}\n", quoted(slo.reading_pace()));
    }
    if slo.cancelled() != Cancelled::default() {
        keys += &format!("cancelled = \"{}\"\n", slo.cancelled());
    }
    let events: Vec<_> = missed_on(slo).map(MissOn::as_str).collect();
    if !events.is_empty() {
        keys += &format!("miss_on = {events:?}\n");
    }
    format!(
        "[class.{key}]\n{keys}target = \"{}\"\n",
        exact_percent(target)
    )
}
