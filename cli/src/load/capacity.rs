//! What a search found, and what follows from it.

use serde::Serialize;

use super::Axis;
use super::curve::Curve;
use super::search::Search;
use crate::render::Section;
use crate::render::format::{counted, exact_percent, number};

#[derive(Debug, Serialize)]
pub struct Capacity {
    over: Axis,
    /// The highest rate or concurrency that held the target.
    pub value: Option<f64>,
    /// The lowest that did not.
    broke_at: Option<f64>,
    rate_rps: Option<f64>,
    /// By Little's law: the rate times the mean time that a request is open.
    in_flight: Option<f64>,
    peak_rps: Option<f64>,
    replicas_for_peak: Option<u64>,
    #[serde(skip)]
    replicas: u32,
}

impl Capacity {
    /// `replicas` is how many served the runs.
    pub fn new(search: &Search, curve: &Curve, peak_rps: Option<f64>, replicas: u32) -> Self {
        let point = curve
            .points
            .iter()
            .find(|point| Some(point.value) == search.held);
        let open_seconds = point.and_then(|point| point.e2e_mean_ms).map(|ms| ms / 1e3);
        // A closed loop has no rate of its own, so there Little's law gives the rate.
        let (rate_rps, in_flight) = match (curve.over, search.held.zip(open_seconds)) {
            (_, None) => (None, None),
            (Axis::Rate, Some((rate, seconds))) => (Some(rate), Some(rate * seconds)),
            (_, Some((users, seconds))) => (Some(users / seconds), Some(users)),
        };
        let needed = |(peak, rate): (f64, f64)| (peak * f64::from(replicas) / rate - 1e-9).ceil();
        Self {
            over: curve.over,
            value: search.held,
            broke_at: search.broke,
            rate_rps,
            in_flight,
            peak_rps,
            replicas_for_peak: peak_rps
                .zip(rate_rps)
                .map(needed)
                .map(|n| n.max(1.0) as u64),
            replicas,
        }
    }

    pub fn section(&self, target: f64) -> Section {
        let (unit, target) = (self.over.unit(), exact_percent(target));
        let mut section = Section::new("Capacity").text(match (self.value, self.broke_at) {
            (Some(held), Some(broke)) => {
                format!("{held} {unit}: the target of {target} holds there, and not at {broke}.")
            }
            (Some(held), None) => {
                format!("At least {held} {unit}: the target of {target} held at every load tried.")
            }
            (None, Some(broke)) => {
                format!("None found: the target of {target} does not hold even at {broke} {unit}.")
            }
            (None, None) => "None found: no run was finished.".into(),
        });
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
