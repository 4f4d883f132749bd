//! How much more traffic would hold the target, by the library's estimate.
//!
//! There is no figure unless load clearly slows the streams. Nor is there one that the log belies,
//! that hangs on whether long waits grow with load, or while the share of cache hits changes. The
//! estimate also needs start times in steps of under a fifth of a request, limits, the whole load,
//! and a target that holds at a light load. A run that misses its target gets no figure above a load
//! at which it missed, except by errors or in a freeze or an outage.

use std::collections::BTreeMap;
use std::time::Duration;

use goodput::headroom::Estimator;
use goodput::{Objective, Outcome};
use serde::Serialize;
use statrs::statistics::Statistics;

use super::evidence::{Findings, Ruling};
use super::incidents::Incident;
use super::peak::{Peak, replicas_for};
use super::replicas::REPLICA;
use super::row::{Row, timed};
use super::run::Run;
use super::summary::Prices;
use crate::render::format::{counted, dollars, number};

/// Under this share of the capacity, load does not explain a missed target.
const LIGHT_LOAD: f64 = 0.7;

/// A load that held belies a capacity if it was this many times as high.
const BELIED_BY: f64 = 1.1;

/// A load that has missed is too much, so a plan gives each replica this many times less.
const BELOW_A_MISS: f64 = 1.1;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Headroom {
    /// For all replicas together.
    capacity_rps: Option<f64>,
    is_ceiling: Option<bool>,
    /// In the busiest stretch of the run, from which the estimate is made.
    demand_rps: Option<f64>,
    unknown_because: Option<&'static str>,
    peak_rps: Option<f64>,
    replicas_for_peak: Option<u64>,
    /// Of those replicas, in dollars.
    peak_cost_per_hour: Option<f64>,
    #[serde(skip)]
    has_peak: bool,
    /// The target was missed at a load that the estimate allows, so that load stands in for it.
    #[serde(skip)]
    is_belied: bool,
}

impl Headroom {
    /// The run must be in order.
    pub(super) fn of(run: &Run, findings: &Findings, incidents: &[Incident]) -> Self {
        Self::estimate(run, findings, incidents).unwrap_or_else(|why| Self {
            unknown_because: Some(why),
            ..Self::default()
        })
    }

    fn estimate(
        run: &Run,
        findings: &Findings,
        incidents: &[Incident],
    ) -> Result<Self, &'static str> {
        let mut limits = run.classes.values().flat_map(|it| it.class.slo().limits());
        if limits.next().is_none() {
            return Err("there are no limits to hold");
        }
        if run.selection.conditions.iter().any(|it| it.key != REPLICA) {
            return Err("--where leaves out a part of the load");
        }
        // Several clients of one server write several logs too.
        let logs =
            Some(run.served_by.side_by_side()).filter(|logs| (2..=run.replicas()).contains(logs));
        let servers = logs.unwrap_or(1);
        let [from, to] = busiest_stretch(run, servers).ok_or("the requests lack start times")?;

        if has_coarse_starts(run, from, to) {
            return Err("the start times are too coarse to show which streams were open together");
        }

        let mut ended = Vec::new();
        for (name, class) in &run.classes {
            let rows = class.rows.iter().filter(|row| !row.kind.is_open);
            let rows = rows.filter(|row| row.end().is_some_and(|end| (from..=to).contains(&end)));
            ended.extend(rows.map(|row| (row, name.as_str(), class.class.slo())));
        }
        ended.sort_by_key(|(row, ..)| row.end());
        let mut estimators = BTreeMap::<_, Estimator>::new();
        for (row, class, slo) in ended {
            let mut record = row.to_record();
            record.class = Some(class.into());
            let arrival = Duration::from_micros(row.start().unwrap_or(from));
            let server = estimators.entry(logs.map(|_| run.served_by.of(row)));
            server.or_default().add(&record, slo, arrival);
        }
        let found: Vec<_> = (estimators.values_mut().filter_map(Estimator::capacity)).collect();
        if 2 * found.len() < servers as usize {
            return Err("this traffic does not show how load slows the server");
        }

        let each = found.iter().map(|it| it.rps).sum::<f64>() / found.len() as f64;
        let capacity = each * f64::from(servers);
        let demand = demand(run, [from, to], incidents);
        let has_failed = findings.ruling() == Ruling::Fail;
        if has_failed && demand < LIGHT_LOAD * capacity {
            return Err("the target is missed for reasons other than a steady and even load");
        }
        let length = run.arrived_between(from, to).filter_map(tokens).mean();
        let spells = Spell::all_of(run, length, incidents);
        if (spells.iter()).any(|it| it.misses == 0 && it.rate > BELIED_BY * capacity) {
            return Err("a part of the log held more than its busiest part allows");
        }
        let targets = run.classes.values().map(|it| it.class.slo().target());
        let budget = 1.0 - targets.fold(1.0, f64::min);
        let misses = run.rows().filter(|row| row.is_good() == Some(false));
        let has_missed = has_failed
            && misses
                .map(|row| f64::from(may_miss_for_load(row, incidents)))
                .mean()
                > 0.5;
        let broken = spells.iter().filter(|it| it.has_clearly_missed(budget));
        let missed_at = (broken.map(|it| it.rate).chain([demand]))
            .filter(|rate| has_missed && (LIGHT_LOAD * capacity..capacity).contains(rate))
            .reduce(f64::min);
        Ok(Self {
            capacity_rps: Some(missed_at.unwrap_or(capacity)),
            is_ceiling: Some(found.iter().any(|it| it.is_ceiling)),
            demand_rps: Some(demand),
            is_belied: missed_at.is_some(),
            ..Self::default()
        })
    }

    /// `replicas` served the run, and `prices` are theirs.
    pub fn plan_for(&mut self, peak: Peak, replicas: u32, prices: &Prices) {
        self.has_peak = true;
        self.peak_rps = match peak {
            Peak::Rate(rate) => Some(rate),
            Peak::Times(times) => self.demand_rps.map(|demand| demand * times),
        };
        let margin = if self.is_belied { BELOW_A_MISS } else { 1.0 };
        let needed = |(peak, capacity)| replicas_for(margin * peak, capacity, replicas);
        self.replicas_for_peak = self.peak_rps.zip(self.capacity_rps).map(needed);
        let hourly = prices
            .per_second
            .map(|all| 3600.0 * all / f64::from(replicas));
        let cost = |(needed, each)| needed as f64 * each;
        self.peak_cost_per_hour = self.replicas_for_peak.zip(hourly).map(cost);
    }

    /// There are none if there is no figure, and no peak was asked for.
    pub(super) fn sentences(&self) -> impl Iterator<Item = String> {
        let is_ceiling = self.is_ceiling == Some(true);
        let figure = self.capacity_rps.zip(self.demand_rps).map(|(capacity, demand)| {
            let times = number(capacity / demand);
            let (capacity_is_passed, capacity) = (capacity < demand, number(capacity));
            if self.is_belied {
                return format!("Headroom: none. This traffic missed the target at {capacity} requests a second.");
            }
            let caveat = match is_ceiling {
                true if capacity_is_passed => " That may be only a ceiling: a run at a lower rate would tell.",
                true => " That may be only a ceiling: a cap that was never reached would make it lower.",
                false => "",
            };
            format!(
                "Headroom: about {capacity} requests a second would hold the target, {times} times the busiest traffic here.{caveat}"
            )
        });
        let unknown = self.unknown_because.filter(|_| self.has_peak);
        let unknown = unknown.map(|why| format!("Headroom is unknown, because {why}."));
        let peak = self
            .peak_rps
            .zip(self.replicas_for_peak)
            .map(|(peak, needed)| {
                let cost = self.peak_cost_per_hour.map(dollars);
                format!(
                    "A peak of {} requests a second needs about {}{}, with none to spare, if it is as bursty as this traffic.{}",
                    number(peak),
                    counted(needed, "replica"),
                    cost.map_or_else(String::new, |cost| format!(" at {cost} an hour")),
                    if is_ceiling {
                        " A cap may call for more."
                    } else {
                        ""
                    },
                )
            });
        [figure, unknown, peak].into_iter().flatten()
    }
}

/// Two minutes of the log.
#[derive(Default)]
struct Spell {
    good: u64,
    misses: u64,
    rate: f64,
}

impl Spell {
    /// Those with enough requests. The rates count in requests of this `length`.
    fn all_of(run: &Run, length: f64, incidents: &[Incident]) -> Vec<Self> {
        const SECONDS: u64 = 120;
        const FEWEST_REQUESTS: u64 = 300;
        let mut spells = BTreeMap::<u64, Self>::new();
        for row in run.arrived_between(0, u64::MAX) {
            let place = row.start().unwrap_or(0) / 1_000_000 / SECONDS;
            let spell = spells.entry(place).or_default();
            spell.good += u64::from(row.is_good() == Some(true));
            spell.misses += u64::from(may_miss_for_load(row, incidents));
            spell.rate += tokens(row).unwrap_or(0.0) / length / SECONDS as f64;
        }
        // The log begins and ends within a spell, whose rate would look too low.
        let last = spells.len().saturating_sub(1);
        let spells = spells.into_values().enumerate();
        let is_known = |(place, it): &(usize, Self)| {
            it.good + it.misses >= FEWEST_REQUESTS && (it.misses == 0 || (1..last).contains(place))
        };
        spells.filter(is_known).map(|(_, it)| it).collect()
    }

    fn has_clearly_missed(&self, budget: f64) -> bool {
        self.misses as f64 > 2.0 * budget * (self.good + self.misses) as f64
    }
}

/// It was late or refused. An error that came in time says nothing about the room that is left.
fn may_miss_for_load(row: &Row, incidents: &[Incident]) -> bool {
    let is_late = (row.kind.failed.iter()).any(|it| Objective::TIMED.contains(it));
    let is_shed = matches!(row.kind.outcome, Outcome::Rejected | Outcome::TimedOut);
    (is_late || is_shed) && !is_struck(row, incidents)
}

/// Whether it was open in an incident, or came while its backlog drained. At three quarters of the
/// capacity, that takes three times as long as the incident.
fn is_struck(row: &Row, incidents: &[Incident]) -> bool {
    const BACKLOG: u64 = 3;
    incidents.iter().any(|incident| {
        let [from, to] = incident.span.micros;
        let drained = to.saturating_add(to.saturating_sub(from).saturating_mul(BACKLOG));
        row.end() >= Some(from) && row.start() <= Some(drained)
    })
}

/// As when they are whole seconds, and a request lasts only a few.
fn has_coarse_starts(run: &Run, from: u64, to: u64) -> bool {
    const STEPS_A_REQUEST: f64 = 5.0;
    let rows = || run.arrived_between(from, to);
    let mut starts: Vec<_> = rows().filter_map(Row::start).collect();
    starts.sort_unstable();
    let steps = || starts.windows(2).map(|pair| pair[1] - pair[0]);
    let step = steps().filter(|&it| it > 0).min().unwrap_or(u64::MAX);
    let length = rows()
        .filter(|row| tokens(row).is_some())
        .filter_map(Row::length);
    steps().any(|it| it == 0) && STEPS_A_REQUEST * step as f64 > length.map(|it| it as f64).mean()
}

fn tokens(row: &Row) -> Option<f64> {
    let tokens = row.output_tokens().filter(|_| row.is_completed());
    tokens.filter(|&it| it > 0).map(|it| it as f64)
}

/// The stretch's mean rate, or that of the log's busiest minute as far as chance does not explain
/// it. Both are counted in requests as long as the stretch's last ones, as the capacity is.
fn demand(run: &Run, [from, to]: [u64; 2], incidents: &[Incident]) -> f64 {
    const STEP: u64 = 5_000_000;
    const STEPS_A_MINUTE: u64 = 12;
    // Clients try again at once in an outage, and would not have if it had served them.
    let is_valid = |row: &&Row| {
        let is_echo = row.kind.retried && !row.is_completed();
        row.kind.outcome != Outcome::Invalid && !(is_echo && is_struck(row, incidents))
    };
    let stretch = || run.arrived_between(from, to).filter(is_valid);
    let last_ones = run.arrived_between(to - (to - from) / 4, to);
    let (last, all) = (
        last_ones.filter_map(tokens).mean(),
        stretch().filter_map(tokens).mean(),
    );
    let has_changed = !(0.8..1.25).contains(&(last / all));
    let usual = if has_changed { last } else { all };
    let weight = |row| tokens(row).map(|it| it / usual).filter(|it| it.is_finite());
    let mut by_step = BTreeMap::<u64, f64>::new();
    for row in run.arrived_between(0, u64::MAX).filter(is_valid) {
        let step = by_step.entry(row.start().unwrap_or(0) / STEP).or_default();
        *step += weight(row).unwrap_or(1.0);
    }
    let minute = |&step: &u64| {
        by_step
            .range(step..step + STEPS_A_MINUTE)
            .map(|it| it.1)
            .sum()
    };
    let most = by_step.keys().map(minute).fold(0.0, f64::max);
    let all: f64 = stretch().map(|row| weight(row).unwrap_or(1.0)).sum();
    let mean = all / ((to - from) as f64 / 1e6);
    mean.max((most - 4.0 * most.sqrt()) / 60.0)
}

/// Of the times in which enough requests arrived to fill each server's estimator, the one with the
/// most tokens a second.
fn busiest_stretch(run: &Run, servers: u32) -> Option<[u64; 2]> {
    run.timing.on_one_clock()?;
    let classes = run.classes.values().map(|class| timed(&class.rows));
    let largest = classes.max_by_key(|rows| rows.len())?;
    let share = largest.len() as f64 / run.counts.measured as f64;
    let requests = share * f64::from(servers) * Estimator::WINDOW as f64;
    let length = (requests as usize).min(largest.len()).max(1);
    let weight = |row: &Row| tokens(row).unwrap_or(1.0);
    let mut work: f64 = largest.iter().take(length - 1).map(weight).sum();
    let stretches = largest.windows(length).filter_map(|rows| {
        let (first, last) = (rows.first()?, rows.last()?);
        let (all, bounds) = (work + weight(last), [first.start()?, last.start()?]);
        work = all - weight(first);
        Some((all / (bounds[1] - bounds[0]) as f64, bounds))
    });
    Some(stretches.max_by(|one, other| one.0.total_cmp(&other.0))?.1)
}
