//! Whether a run passes, against its target and a baseline.

mod checks;
mod view;

use std::collections::BTreeMap;

use serde::Serialize;

pub use checks::Tolerance;

use self::checks::ClassChecks;
use super::compare::Metric;
use super::evidence::{self, Findings};
use super::{ClassRun, Report, Run};
use crate::render::Document;

/// The most often that a run no worse than its baseline may fail by chance, over all checks.
const FALSE_ALARM_RATE: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct Gate {
    #[serde(flatten)]
    pub findings: Findings,
    warnings: Vec<String>,
    /// Those that have requests.
    classes: BTreeMap<String, ClassChecks>,
}

impl Gate {
    pub fn document(&self) -> Document {
        view::document(self)
    }

    pub fn of(
        (run, report): &(Run, Report),
        baseline: Option<&(Run, Report)>,
        tolerance: Tolerance,
    ) -> Self {
        let mut gate = Self {
            findings: report.findings.clone(),
            warnings: report.warnings_among_others(run),
            classes: BTreeMap::new(),
        };
        for (name, class) in &report.classes {
            if class.figures.requests == 0 {
                let warning = format!("Class {name} has no requests, so it is not checked.");
                gate.warnings.push(warning);
            } else {
                let checks = ClassChecks::of_targets(&run.classes()[name], class);
                gate.classes.insert(name.clone(), checks);
            }
        }
        if let Some((baseline, report)) = baseline {
            gate.warnings.extend(report.warnings_among_others(baseline));
            let doubts = evidence::of_pair(run, baseline, &report.findings);
            gate.findings.extend(doubts.iter().cloned());
            if !doubts.iter().any(|doubt| doubt.ground.bars_comparison()) {
                gate.compare(run, baseline, tolerance);
            }
        }
        gate
    }

    fn compare(&mut self, run: &Run, baseline: &Run, tolerance: Tolerance) {
        // Every comparison is another chance of a false alarm, so they share the allowance.
        let comparisons = |name: &String| {
            let class = &run.classes()[name];
            Metric::of_quality(class).len() + class.class.tiers().skip(1).count()
        };
        let tail = FALSE_ALARM_RATE / self.classes.keys().map(comparisons).sum::<usize>() as f64;
        for (name, checks) in &mut self.classes {
            let classes = [baseline, run].map(|run| &run.classes()[name]);
            if !classes.into_iter().any(ClassRun::is_incidental) {
                let extra_load = evidence::extra_load(name, run, baseline);
                let found = checks.compare(name, classes, tolerance, tail, extra_load);
                self.findings.extend(found.iter().cloned());
            }
        }
    }
}
