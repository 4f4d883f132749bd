//! Whether a run passes, against its target and a baseline.

mod checks;
mod view;

use std::collections::BTreeMap;

use goodput::{Config, Objective};
use serde::Serialize;

pub use checks::{Ruling, Tolerance};

use self::checks::ClassChecks;
use super::compare::workload;
use super::{Queue, Report, Run};
use crate::render::Document;

#[derive(Debug, Serialize)]
pub struct Gate {
    pub result: Ruling,
    /// Why it did not pass.
    reasons: Vec<String>,
    warnings: Vec<String>,
    classes: BTreeMap<String, ClassChecks>,
}

impl Gate {
    pub fn document(&self) -> Document {
        view::document(self)
    }

    pub fn of(
        candidate: &(Run, Report),
        baseline: Option<&(Run, Report)>,
        tolerance: Tolerance,
    ) -> Self {
        let mut warnings =
            Vec::from_iter(baseline.and_then(|(run, _)| workload::warning(run, &candidate.0)));
        for (run, report) in [candidate].into_iter().chain(baseline) {
            warnings.extend(report.warnings_among_others(run));
            if report.queue == Queue::Growing {
                warnings.push(
                    run.input
                        .attributed("Its queue was growing, so a longer run would do worse."),
                );
            }
        }
        let classes = checks::of(candidate, baseline, tolerance);
        let unchecked = candidate
            .1
            .classes
            .keys()
            .filter(|name| !classes.contains_key(*name));
        warnings.extend(
            unchecked.map(|name| format!("Class {name} has no requests, so it is not checked.")),
        );
        let mut findings = Vec::new();
        for (name, checks) in &classes {
            let sentence =
                |(ruling, reason): &(_, String)| (*ruling, format!("Class {name}: {reason}."));
            findings.extend(checks.findings.iter().map(sentence));
        }
        if classes.is_empty() {
            let why = candidate
                .0
                .why_empty()
                .unwrap_or_else(|| "all are warm-up".to_owned());
            findings.push((
                Ruling::Inconclusive,
                format!("There are no requests: {why}."),
            ));
        }
        findings.extend(unused_e2e_limit(&candidate.0).map(|why| (Ruling::Inconclusive, why)));
        findings.sort_by_key(|&(result, _)| std::cmp::Reverse(result));
        Self {
            result: findings.first().map_or(Ruling::Pass, |&(result, _)| result),
            reasons: findings.into_iter().map(|(_, reason)| reason).collect(),
            warnings,
            classes,
        }
    }
}

/// An `e2e` limit that is given for a run of nothing but embeddings was meant for them, and a pass
/// would read as if they had met it.
fn unused_e2e_limit(run: &Run) -> Option<String> {
    let (default, embedding) = (run.config.default_class(), Config::EMBEDDING_CLASS);
    run.config.class(default)?.slo().limit(Objective::E2e)?;
    let mut used = run
        .classes()
        .values()
        .filter(|class| !class.rows.is_empty());
    (used.next()?.is_implied && used.next().is_none()).then(|| {
        format!(
            "No call generates anything, so the e2e limit of class {default} judged none. \
             Put it in [class.{embedding}] of a --config file."
        )
    })
}
