//! From the runs that were made to what the user is shown.

use std::collections::HashMap;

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

pub struct Warning {
    /// The load of the run that drew it, if that is one of several.
    pub at: Option<(Axis, f64)>,
    pub text: String,
}

impl From<String> for Warning {
    fn from(text: String) -> Self {
        Self { at: None, text }
    }
}

/// The runs of one search mostly draw the same warnings, with other figures. One run tells each, and
/// that at the `reported` load goes first.
fn once_each(mut warnings: Vec<Warning>, reported: Option<f64>) -> Vec<String> {
    let load = |warning: &Warning| warning.at.map(|(_, load)| load);
    warnings.sort_by_key(|it| load(it) != reported);
    let mut tellers = HashMap::new();
    warnings.retain(|it| {
        let words = it.text.replace(|c: char| !c.is_alphabetic(), "");
        *tellers.entry(words).or_insert(load(it)) == load(it)
    });
    let named = warnings.into_iter().map(|Warning { at, text }| match at {
        Some((axis, load)) => format!("At {axis} {load}: {text}"),
        None => text,
    });
    named.collect()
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
        warnings: Vec<Warning>,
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

        let mut warnings = once_each(warnings, load(&run));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_run_tells_each_warning_and_loses_none_of_its_own() {
        let warnings = [
            (1.0, "HTTP 500"),
            (2.0, "HTTP 500"),
            (2.0, "HTTP 502"),
            (1.0, "late"),
        ];
        let warnings = warnings.map(|(load, text)| Warning {
            at: Some((Axis::Rate, load)),
            text: text.into(),
        });
        assert_eq!(
            once_each(warnings.into(), Some(2.0)),
            [
                "At rate 2: HTTP 500",
                "At rate 2: HTTP 502",
                "At rate 1: late"
            ]
        );
    }
}
