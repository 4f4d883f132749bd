//! What happened when.

use std::collections::BTreeMap;

use goodput::Objective;

use super::tables::attainment_among;
use crate::analysis::clock::{Clock, Span};
use crate::analysis::endings::Ending;
use crate::analysis::incidents::{Incident, list_counts};
use crate::analysis::summary::ClassReport;
use crate::render::format::{DASH, count};
use crate::render::{Section, Table, Tone};

const MAX_INCIDENTS_SHOWN: usize = 10;
const MAX_ENDINGS_SHOWN: usize = 20;

/// The longest, in order of time.
pub fn longest(incidents: &[Incident]) -> Vec<&Incident> {
    let mut longest: Vec<_> = incidents.iter().collect();
    longest.sort_by_key(|incident| {
        std::cmp::Reverse(incident.span.micros[1] - incident.span.micros[0])
    });
    longest.truncate(MAX_INCIDENTS_SHOWN);
    longest.sort_by_key(|incident| incident.span.micros);
    longest
}

pub fn alarms(section: Section, incidents: &[Incident]) -> Section {
    if incidents.is_empty() {
        return section;
    }
    let summaries = longest(incidents)
        .into_iter()
        .map(|incident| &incident.summary);
    let mut section = summaries.fold(section.heading("What happened"), Section::alarm);
    if incidents.len() > MAX_INCIDENTS_SHOWN {
        let all = count(incidents.len() as u64);
        section = section.text(format!(
            "These are the longest of {all}; --json has them all."
        ));
    }
    section
}

fn times(span: Option<Span>, clock: Option<Clock>) -> [String; 2] {
    match span.zip(clock) {
        Some((span, clock)) => span.micros.map(|at| clock.show(at)),
        None => [DASH; 2].map(str::to_owned),
    }
}

pub fn stretches(class: &ClassReport, clock: Clock) -> Table {
    let mut table = Table::new([
        "arrived from",
        "to",
        "requests",
        "attainment",
        "what failed",
    ]);
    for stretch in &class.stretches {
        let mut late: BTreeMap<_, _> = stretch.failed.clone();
        late.remove(&Objective::Completion);
        let failures = [list_counts(&stretch.errors), list_counts(&late)];
        let failures: Vec<_> = failures
            .into_iter()
            .filter(|text| !text.is_empty())
            .collect();
        let figures = [
            count(stretch.requests),
            attainment_among(stretch.requests, stretch.attainment),
            failures.join("; "),
        ];
        table.row(
            times(Some(stretch.span), Some(clock))
                .into_iter()
                .chain(figures),
        );
        if let Some(attainment) = stretch.attainment {
            table.colour(
                3,
                if attainment < class.target {
                    Tone::Bad
                } else {
                    Tone::Good
                },
            );
        }
    }
    table
}

pub fn endings(endings: &[Ending], clock: Option<Clock>) -> Table {
    let mut table = Table::new([
        "outcome",
        "status",
        "finish",
        "requests",
        "first ended",
        "last ended",
    ]);
    for ending in endings.iter().take(MAX_ENDINGS_SHOWN) {
        let cells = [
            ending.outcome.to_string(),
            ending
                .status
                .map_or(DASH.to_owned(), |status| status.to_string()),
            ending.finish.clone().unwrap_or(DASH.to_owned()),
            count(ending.requests),
        ];
        table.row(cells.into_iter().chain(times(ending.span, clock)));
    }
    if let Some(rest @ [_, ..]) = endings.get(MAX_ENDINGS_SHOWN..) {
        table.row([
            "others",
            "",
            "",
            &count(rest.iter().map(|ending| ending.requests).sum()),
        ]);
    }
    table.without_empty_columns()
}
