//! From the runs that were made to what the user is shown.

use std::collections::HashSet;

use serde::Serialize;

use super::Schedule;
use super::capacity::{Capacity, Goal};
use super::curve::Curve;
use super::plan::{Axis, Plan};
use super::point::Point;
use crate::analysis::Report;
use crate::render::Document;

const CLOSED_LOOP: &str = "Closed loop: each request waited for an earlier one to end, so a slow \
    server was sent less. Real users keep arriving; --rate shows the queue that they would meet.";

/// One run.
pub struct Measured {
    /// Its place on the curve, if it is one of several and was finished.
    pub point: Option<Point>,
    pub report: Report,
    pub schedule: Option<Schedule>,
    pub is_closed_loop: bool,
}

/// The curve, if there were several runs, and the report of the one that says most.
#[derive(Serialize)]
pub struct Findings {
    #[serde(skip_serializing_if = "Option::is_none")]
    capacity: Option<Capacity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sweep: Option<Curve>,
    /// The load of the run that the rest describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    reported_at: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule: Option<Schedule>,
    #[serde(flatten)]
    pub report: Report,
}

impl Findings {
    /// There are none without a run.
    pub fn new(
        plan: &Plan,
        goal: &Goal<'_>,
        mut runs: Vec<Measured>,
        mut warnings: Vec<String>,
    ) -> Option<Self> {
        let points = runs.iter().filter_map(|run| run.point.clone()).collect();
        let curve = |axis: Axis| {
            Curve::new(
                axis,
                axis.unit(goal.content.has_conversations()),
                goal.target,
                points,
            )
        };
        let (sweep, capacity) = match plan {
            Plan::Single => (None, None),
            Plan::Sweep(sweep) => (Some(curve(sweep.axis)), None),
            Plan::Capacity(axis, search) => {
                let curve = curve(*axis);
                let capacity = Capacity::new(search, &curve, goal);
                (Some(curve), Some(capacity))
            }
        };
        let held = capacity.as_ref().and_then(|capacity| capacity.held_at);
        let best = held.or(sweep.as_ref().and_then(|curve| curve.knee));
        let load = |run: &Measured| run.point.as_ref().map(|point| point.value);
        // The best run, or else the last finished one, or else the last.
        let rank = |run: &Measured| (load(run).is_some(), load(run) == best);
        let (index, _) = runs.iter().enumerate().max_by_key(|(_, run)| rank(run))?;
        let mut run = runs.swap_remove(index);

        // The runs of one search mostly draw the same warnings, with other figures.
        let its_own = load(&run).map(|load| format!(" {load}: "));
        warnings.sort_by_key(|it| its_own.as_ref().is_some_and(|own| !it.contains(own)));
        let mut said = HashSet::new();
        warnings.retain(|it| said.insert(it.replace(|c: char| !c.is_alphabetic(), "")));

        let mut classes = run.report.classes.values();
        if classes.all(|class| class.figures.requests == 0) {
            warnings.push("No request was measured: raise --rate or --duration.".into());
        }
        if capacity.is_none() {
            warnings.extend(sweep.as_ref().and_then(Curve::doubt));
        }
        warnings.extend(run.is_closed_loop.then(|| CLOSED_LOOP.into()));
        run.report.warnings.splice(0..0, warnings);
        Some(Self {
            capacity,
            sweep,
            reported_at: load(&run),
            schedule: run.schedule,
            report: run.report,
        })
    }

    pub fn document(&self, title: &str) -> Document {
        let mut lead = Vec::new();
        if let Some((curve, load)) = self.sweep.as_ref().zip(self.reported_at) {
            lead.extend(self.capacity.iter().map(|capacity| capacity.section(curve)));
            let next = format!(
                "These rates are of the steady part of each run. What follows is the whole run at {load} {}.",
                curve.unit
            );
            lead.push(curve.section().text(next));
        }
        self.report.document(title, lead)
    }
}
