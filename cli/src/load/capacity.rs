//! What a search found, and what follows from it.

use goodput::{Config, Objective};
use serde::Serialize;

use super::Axis;
use super::curve::Curve;
use super::plan::HOUR;
use super::point::Point;
use super::search::Search;
use super::traffic::Content;
use crate::render::Section;
use crate::render::format::{count, counted, exact_percent, number};

/// An overload of 5% takes this many times a limit on waiting to build a queue that breaks it.
const WAITS_TO_OVERLOAD: f64 = 20.0;
/// Near capacity a queue comes and goes slowly. A run needs about this many times the mean
/// request's length to meet a long one.
const LENGTHS_TO_MEET_A_QUEUE: f64 = 100.0;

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
    /// The highest load that held.
    pub value: Option<f64>,
    /// The lowest that did not, and why.
    broke_at: Option<f64>,
    broke_because: Option<String>,
    /// Whether the run at `value` was too short to show that it holds for an hour.
    too_short: bool,
    rate_rps: Option<f64>,
    /// By Little's law: the rate times the mean time that a request is open.
    in_flight: Option<f64>,
    peak_rps: Option<f64>,
    replicas_for_peak: Option<u64>,
    #[serde(skip)]
    replicas: u32,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Capacity {
    pub fn new(search: &Search, curve: &Curve, goal: &Goal<'_>) -> Self {
        let at = |load| curve.points.iter().find(|point| Some(point.value) == load);
        let held = at(search.held());
        let open_seconds = held.and_then(|point| Some(point.e2e_mean_ms? / 1e3));
        let rate_rps = held.and_then(|point| match curve.over {
            // A closed loop has no rate of its own. Little's law gives it, unless users also pause.
            Axis::Concurrency if goal.content.has_conversations() => point.sustained_throughput(),
            Axis::Concurrency => Some(point.value / open_seconds?),
            Axis::Rate if !goal.content.has_conversations() => Some(point.value),
            _ => point.offered_rps,
        });
        let replicas = f64::from(goal.replicas);
        let needed = |(peak, rate): (f64, f64)| (peak * replicas / rate - 1e-9).ceil().max(1.0);
        let too_short = held.and_then(|point| too_short(point, curve.over, goal));
        let too_few = held.and_then(|point| too_few(point.requests, goal.target));
        Self {
            over: curve.over,
            value: search.held(),
            broke_at: search.broke,
            broke_because: at(search.broke).and_then(|point| point.shortfall.clone()),
            too_short: too_short.is_some(),
            rate_rps,
            in_flight: rate_rps.zip(open_seconds).map(|(rate, open)| rate * open),
            peak_rps: goal.peak_rps,
            replicas_for_peak: goal.peak_rps.zip(rate_rps).map(needed).map(|n| n as u64),
            replicas: goal.replicas,
            warnings: too_short.into_iter().chain(too_few).collect(),
        }
    }

    pub fn section(&self, curve: &Curve) -> Section {
        let (unit, target) = (curve.unit, exact_percent(curve.target));
        let mut section = Section::new("Capacity").text(match (self.value, self.broke_at) {
            (Some(held), Some(broke)) if self.too_short => format!(
                "{held} {unit}, in runs too short to tell whether it lasts: the target of {target} \
                 held there, and not at {broke}."
            ),
            (Some(held), Some(broke)) => {
                format!("{held} {unit}: the target of {target} holds there, and not at {broke}.")
            }
            (Some(held), None) if self.too_short => format!(
                "At least {held} {unit}, in runs too short to tell whether it lasts: the target of \
                 {target} held at every load tried."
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

/// Every run starts with an empty queue, so a short one holds a load that an hour would not.
fn too_short(point: &Point, over: Axis, goal: &Goal<'_>) -> Option<String> {
    let is_seen_too_short = point.doubt.is_some();
    if over == Axis::Speed {
        let advice = "The trace is too short to tell whether the queue grows at this speed.";
        return is_seen_too_short.then(|| advice.into());
    }
    let open = point.e2e_mean_ms? / 1e3;
    // A closed loop's queue is as long from the start as it will ever be.
    let needed = match over {
        Axis::Concurrency => 0.0,
        _ => WAITS_TO_OVERLOAD * allowed_wait(goal.config) + LENGTHS_TO_MEET_A_QUEUE * open,
    };
    let build_up = goal.content.conversation_seconds(open);
    let needed = (needed + CONVERSATIONS_TO_FULL_LOAD * build_up).min(HOUR.as_secs_f64());
    let minutes = (needed.max(20.0 * open) / 60.0).ceil();
    (is_seen_too_short || point.seconds < needed).then(|| {
        format!(
            "The runs were too short to tell whether this load holds for an hour, since each starts \
             with an empty queue. The true capacity may be lower: search again with --duration {minutes}m."
        )
    })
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

/// Warns when even a run without a miss would not show, with 95% confidence, that the target holds.
fn too_few(requests: u64, target: f64) -> Option<String> {
    let needed = (0.05f64.ln() / target.ln()).ceil() as u64;
    (requests < needed).then(|| {
        format!(
            "The run at capacity had {}, and it takes {} to confirm a target of {}: \
             lengthen --duration.",
            counted(requests, "request"),
            count(needed),
            exact_percent(target)
        )
    })
}
