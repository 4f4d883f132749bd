//! What a search found, and what follows from it.

use goodput::{Config, Objective};
use serde::Serialize;

use super::Axis;
use super::curve::Curve;
use super::plan::HOUR;
use super::point::Point;
use super::search::Search;
use super::traffic::Content;
use crate::analysis::replicas_for;
use crate::render::Section;
use crate::render::format::{counted, exact_percent, number};

/// An overload of 5% takes this many times a limit on waiting to build a queue that breaks it.
const WAITS_TO_OVERLOAD: f64 = 20.0;
/// Near capacity a queue comes and goes slowly. A run needs about this many times the mean
/// request's length to meet a long one.
const LENGTHS_TO_MEET_A_QUEUE: f64 = 100.0;
/// Those are rough figures, so a run may fall a little short of them.
const NEAR_ENOUGH: f64 = 0.9;

/// The load is not whole until the first conversations reach their last turn. That should be a small
/// part of a run.
const CONVERSATIONS_TO_FULL_LOAD: f64 = 10.0;

/// What the runs are judged against and scaled to.
pub struct Goal<'a> {
    pub config: &'a Config,
    pub target: f64,
    pub peak_rps: Option<f64>,
    /// How many served the runs.
    pub replicas: u32,
    pub content: &'a Content,
}

#[derive(Debug, Serialize)]
pub struct Capacity {
    over: Axis,
    /// The highest load that held, unless its run was too short or may have met a cache.
    value: Option<f64>,
    /// The highest load that held, however briefly.
    pub held_at: Option<f64>,
    /// The lowest that did not, and why.
    broke_at: Option<f64>,
    broke_because: Option<String>,
    /// Whether the run at `broke_at` was only inconclusive, so that the capacity may be higher.
    may_be_higher: bool,
    /// Whether the run at `held_at` was too short to show that it holds for an hour.
    too_short: bool,
    /// Whether that run repeated long prompts.
    may_be_cached: bool,
    rate_rps: Option<f64>,
    /// By Little's law: the rate times the mean time that a request is open.
    in_flight: Option<f64>,
    peak_rps: Option<f64>,
    replicas_for_peak: Option<u64>,
    #[serde(skip)]
    replicas: u32,
    /// How long the runs should have been, if they were too short.
    #[serde(skip)]
    minutes_needed: Option<f64>,
}

impl Capacity {
    pub fn new(search: &Search, curve: &Curve, goal: &Goal<'_>) -> Self {
        let at = |load| curve.points.iter().find(|point| Some(point.value) == load);
        let held = at(search.held());
        let may_be_cached = held.is_some_and(|point| point.may_be_cached);
        let held = held.filter(|_| !may_be_cached);
        let seconds_needed =
            held.and_then(|point| seconds_needed(point, curve.over, goal.config, goal.content));
        let held = held.filter(|_| seconds_needed.is_none());
        let open_seconds = held.and_then(|point| Some(point.e2e_mean_ms? / 1e3));
        let rate_rps = held.and_then(|point| match curve.over {
            // A closed loop has no rate of its own. Little's law gives it, unless users also pause.
            Axis::Concurrency if goal.content.has_conversations() => point.sustained_throughput(),
            Axis::Concurrency => Some(point.value / open_seconds?),
            Axis::Rate if !goal.content.has_conversations() => Some(point.value),
            _ => point.offered_rps,
        });
        let needed = |(peak, rate)| replicas_for(peak, rate, goal.replicas);
        Self {
            over: curve.over,
            value: held.map(|point| point.value),
            held_at: search.held(),
            broke_at: search.broke(),
            broke_because: at(search.broke()).and_then(|point| point.shortfall.clone()),
            may_be_higher: at(search.broke()).is_some_and(Point::is_unknown),
            too_short: seconds_needed.is_some(),
            may_be_cached,
            rate_rps,
            in_flight: rate_rps.zip(open_seconds).map(|(rate, open)| rate * open),
            peak_rps: goal.peak_rps,
            replicas_for_peak: goal.peak_rps.zip(rate_rps).map(needed),
            replicas: goal.replicas,
            minutes_needed: seconds_needed.map(|seconds| (seconds / 60.0).ceil()),
        }
    }

    pub fn section(&self, curve: &Curve) -> Section {
        let (unit, target) = (curve.unit, exact_percent(curve.target));
        let mut section = Section::new("Capacity").text(match (self.held_at, self.broke_at) {
            (Some(held), _) if self.may_be_cached => format!(
                "Unknown. The target of {target} held at {held} {unit}, but with prompts that had been \
                 sent before. Give --prompts one for each request, or leave it out."
            ),
            (held, Some(broke)) if self.may_be_higher => match held.filter(|_| !self.too_short) {
                Some(held) => format!("At least {held} {unit}: the target of {target} holds there, and the run at {broke} cannot tell."),
                None => format!("Unknown: the run at {broke} {unit} cannot tell."),
            },
            (Some(held), Some(broke)) if self.too_short => format!(
                "Unknown, but under {broke} {unit}. The target of {target} held at {held}, in a run \
                 too short to tell whether it lasts."
            ),
            (Some(held), Some(broke)) => {
                format!("{held} {unit}: the target of {target} holds there, and not at {broke}.")
            }
            (Some(held), None) if self.too_short => format!(
                "Unknown. The target of {target} held at every load up to {held} {unit}, in runs too \
                 short to tell whether it lasts."
            ),
            (Some(held), None) => {
                format!("At least {held} {unit}: the target of {target} held at every load tried.")
            }
            (None, Some(broke)) => {
                format!("None found: the target of {target} does not hold even at {broke} {unit}.")
            }
            (None, None) => "None found: no run was finished.".into(),
        });
        if let Some((broke, why)) = self.broke_at.zip(self.broke_because.as_ref()) {
            section = section.text(format!("At {broke}, {why}."));
        }
        if let Some(minutes) = self.minutes_needed {
            section = section.text(format!(
                "Each run starts with an empty queue. Search again with runs of {minutes} min, or \
                 leave their length to the search."
            ));
        }
        if let Some((rate, in_flight)) = self.rate_rps.zip(self.in_flight) {
            section = section.text(format!(
                "By Little's law, {} requests a second × {} s each = {} in flight.",
                number(rate),
                number(in_flight / rate),
                number(in_flight)
            ));
        }
        if let Some((peak, needed)) = self.peak_rps.zip(self.replicas_for_peak) {
            section = section.text(format!(
                "A peak of {peak} requests a second needs {}, with none to spare (measured on {}).",
                counted(needed, "replica"),
                self.replicas
            ));
        }
        section
    }
}

/// How long a run at this load must be, if this one was too short. Every run starts with an empty
/// queue, so a short one holds a load that an hour would not.
pub fn seconds_needed(
    point: &Point,
    over: Axis,
    config: &Config,
    content: &Content,
) -> Option<f64> {
    let open = point.e2e_mean_ms.unwrap_or(0.0) / 1e3;
    let to_fill_a_queue = match over {
        // A closed loop's queue is as long from the start as it will ever be, and a trace is only
        // asked to hold for its own length.
        Axis::Concurrency | Axis::Speed => 0.0,
        _ => WAITS_TO_OVERLOAD * allowed_wait(config) + LENGTHS_TO_MEET_A_QUEUE * open,
    };
    let build_up = CONVERSATIONS_TO_FULL_LOAD * content.conversation_seconds(open);
    let needed = (to_fill_a_queue + build_up).min(HOUR.as_secs_f64());
    match point.doubt {
        Some(_) => Some(needed.max(20.0 * open).max(2.0 * point.seconds)),
        None => (point.seconds < NEAR_ENOUGH * needed).then_some(needed),
    }
}

/// The seconds of queueing after which some tier notices, roughly.
fn allowed_wait(config: &Config) -> f64 {
    let waits = [
        Objective::Ttft,
        Objective::Ttfa,
        Objective::Ttlt,
        Objective::E2e,
    ];
    let tiers = config.classes().flat_map(|(_, class)| class.tiers());
    let limits = tiers.flat_map(|(_, slo)| waits.map(|objective| slo.limit(objective)));
    limits.flatten().min().unwrap_or_default().as_secs_f64()
}
