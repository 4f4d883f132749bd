//! A comparison for people.

use std::collections::BTreeSet;

use super::verdict::{Change, Reading, Verdict};
use super::{Comparison, Entry, Metric};
use crate::render::format::{DASH, count, dollars, number, or_dash, percent};
use crate::render::{Document, Section, Table, Tone};

/// The most values of a name of `--by` that a table lists.
const MAX_GROUPS_SHOWN: usize = 30;

pub fn document(comparison: &Comparison) -> Document {
    let mut document = Document::answering(&comparison.summary, tone(comparison));
    document
        .sections
        .extend(Section::of_warnings(&comparison.warnings));
    let names: Vec<_> = comparison
        .runs
        .iter()
        .map(|run| run.name.as_str())
        .collect();
    for (class, entries) in &comparison.classes {
        let mut section = Section::new(format!("Class {class}"))
            .text(format!("Limits: {}.", comparison.limits[class]));
        for (name, entry) in names.iter().zip(entries) {
            if let Some(why) = &entry.no_evidence {
                section = section.warning(format!(
                    "{name} is no evidence and gets no score, because {why}."
                ));
            }
        }
        for (name, entry) in names.iter().zip(entries).skip(1) {
            if !entry.differences.is_empty() {
                section = section
                    .heading(format!("{name} against {}", names[0]))
                    .table(differences(&entry.differences));
                for (tier, changes) in &entry.tiers {
                    section = section
                        .heading(format!("In tier {tier}"))
                        .table(differences(&changes.differences));
                }
                section = entry.by.keys().fold(section, |section, key| {
                    groups(section, key, &entries[0], entry)
                });
            }
        }
        let section = section
            .heading("Side by side")
            .table(side_by_side(&names, entries))
            .heading("Scorecard")
            .table(scorecard(comparison, &names, entries))
            .text(
                "100 is the best of these runs, or full attainment. A part that a run has no data for is left out for all.",
            );
        document.sections.push(section);
    }
    document
        .sections
        .extend(facts(comparison, &names).map(|table| Section::new("The runs").table(table)));
    document
}

fn tone(comparison: &Comparison) -> Tone {
    let verdicts = || comparison.runs.iter().filter_map(|run| run.verdict);
    let all = |wanted| verdicts().all(|verdict| verdict == wanted || verdict == Verdict::Same);
    match (all(Verdict::Better), all(Verdict::Worse)) {
        (true, true) => Tone::Accent,
        (true, false) => Tone::Good,
        (false, true) => Tone::Bad,
        (false, false) => Tone::Doubt,
    }
}

fn mark(reading: Reading) -> (&'static str, Tone) {
    match reading {
        Reading::Better => ("✓ better", Tone::Good),
        Reading::Worse => ("✗ worse", Tone::Bad),
        Reading::ProbablyBetter => ("✓? probably better", Tone::Muted),
        Reading::ProbablyWorse => ("✗? probably worse", Tone::Doubt),
        Reading::WithinChance => ("= within chance", Tone::Muted),
        Reading::Negligible => ("= negligible", Tone::Muted),
        Reading::Inconclusive => ("? inconclusive", Tone::Doubt),
        Reading::TooFewRequests => ("? too few requests", Tone::Muted),
        Reading::NotComparable => ("? the quicker run answered fewer", Tone::Doubt),
    }
}

fn side_by_side(names: &[&str], entries: &[Entry]) -> Table {
    let mut table = Table::new([""].iter().chain(names).copied());
    let has_unjudged = entries.iter().any(|it| it.figures.unjudged_requests > 0);
    let mut row =
        |label: &str, show: &dyn Fn(f64) -> String, figure: &dyn Fn(&Entry) -> Option<f64>| {
            if entries.iter().any(|entry| figure(entry).is_some()) {
                let cells = entries.iter().map(|entry| or_dash(figure(entry), show));
                table.row([label.to_owned()].into_iter().chain(cells));
            }
        };
    row("requests", &|requests| count(requests as u64), &|entry| {
        Some(entry.figures.requests as f64)
    });
    row("unjudged", &|requests| count(requests as u64), &|entry| {
        Some(entry.figures.unjudged_requests as f64).filter(|_| has_unjudged)
    });
    for &(metric, _) in &entries[0].measurements {
        row(&metric.to_string(), &|value| metric.show(value), &|entry| {
            entry.value(metric)
        });
    }
    row("good tokens/s", &number, &|entry| {
        Some(entry.figures.goodput_tps? * entry.to_sustained)
    });
    row("throughput, req/s", &number, &|entry| {
        Some(entry.figures.throughput_rps? * entry.to_sustained)
    });
    row("errors", &percent, &|entry| entry.figures.error_rate);
    row("timeouts", &percent, &|entry| entry.figures.timeout_rate);
    row("cost of 1,000 good", &dollars, &|entry| {
        entry.cost_per_1000_good
    });
    table
}

const CHANGE_HEADER: [&str; 6] = [
    "figure",
    "before",
    "after",
    "change",
    "95% interval",
    "reading",
];

fn change_row(table: &mut Table, first_cells: &[&str], change: &Change) {
    let (difference, metric) = (&change.difference, change.difference.metric);
    let (reading, tone) = mark(change.reading);
    let cells = [
        metric.to_string(),
        metric.show(difference.baseline),
        metric.show(difference.value),
        metric.show_change(difference.change),
        metric.show_interval(difference.interval),
        reading.to_owned(),
    ];
    table.row(first_cells.iter().map(|&cell| cell.to_owned()).chain(cells));
    table.colour(first_cells.len() + CHANGE_HEADER.len() - 1, tone);
}

fn differences(changes: &[Change]) -> Table {
    let mut table = Table::new(CHANGE_HEADER);
    for change in changes {
        change_row(&mut table, &[], change);
    }
    table
}

/// Each value's attainment, and those of its medians that changed. The worse come first.
fn groups(section: Section, key: &str, baseline: &Entry, entry: &Entry) -> Section {
    let mut groups: Vec<_> = entry.by[key].iter().collect();
    groups.sort_by_key(|group| {
        !group
            .differences
            .iter()
            .any(|change| change.reading == Reading::Worse)
    });
    let mut table = Table::new([key].into_iter().chain(CHANGE_HEADER));
    for group in groups.iter().take(MAX_GROUPS_SHOWN) {
        for change in &group.differences {
            let has_changed = matches!(change.reading, Reading::Better | Reading::Worse);
            if has_changed || change.difference.metric == Metric::Attainment {
                change_row(&mut table, &[&group.slice.name], change);
            }
        }
    }
    let mut section = section.heading(format!("By {key}")).table(table);
    if groups.len() > MAX_GROUPS_SHOWN {
        section = section.text(format!(
            "--json has all {} values.",
            count(groups.len() as u64)
        ));
    }
    let [old, new] = [baseline, entry].map(|entry| {
        let names = entry.by[key].iter().map(|group| group.slice.name.as_str());
        names.collect::<BTreeSet<_>>()
    });
    let unmatched: Vec<_> = old
        .symmetric_difference(&new)
        .copied()
        .take(MAX_GROUPS_SHOWN)
        .collect();
    match unmatched.is_empty() {
        true => section,
        false => section.text(format!(
            "In only one of the two runs: {}.",
            unmatched.join(", ")
        )),
    }
}

fn scorecard(comparison: &Comparison, names: &[&str], entries: &[Entry]) -> Table {
    let mut table = Table::new(["part", "from", "weight"].iter().chain(names).copied());
    let points = |score: Option<f64>| or_dash(score, |score| format!("{score:.0}"));
    for (part, weight) in &comparison.weights.0 {
        let labels = [
            part.name().to_owned(),
            part.basis().to_owned(),
            weight.to_string(),
        ];
        let scores = entries
            .iter()
            .map(|entry| points(entry.score.parts.get(part).copied()));
        table.row(labels.into_iter().chain(scores));
    }
    let totals = entries.iter().map(|entry| points(entry.score.total));
    table.row(
        ["total", "", ""]
            .map(str::to_owned)
            .into_iter()
            .chain(totals),
    );
    table
}

/// The facts in which the runs differ.
fn facts(comparison: &Comparison, names: &[&str]) -> Option<Table> {
    let mut table = Table::new(["differ in"].iter().chain(names).copied());
    let mut keys: Vec<&str> = Vec::new();
    for (key, _) in comparison.runs.iter().flat_map(|run| run.facts.iter()) {
        let values: Vec<_> = comparison
            .runs
            .iter()
            .map(|run| run.facts.get(key).unwrap_or(DASH))
            .collect();
        if !keys.contains(&key) && values.iter().any(|&value| value != values[0]) {
            keys.push(key);
            table.row([key].into_iter().chain(values));
        }
    }
    (!keys.is_empty()).then_some(table)
}
