//! A comparison for people.

use goodput::Objective;

use super::{Comparison, Difference, Entry};
use crate::render::format::{DASH, count, dollars, millis, number, or_dash, percent};
use crate::render::{Document, Section, Table};

pub fn document(comparison: &Comparison) -> Document {
    let mut document = Document::new(format!("{} runs compared", comparison.runs.len()));
    document
        .sections
        .extend(Section::of_warnings(&comparison.warnings));
    let names: Vec<_> = comparison
        .runs
        .iter()
        .map(|run| run.name.as_str())
        .collect();
    for (class, entries) in &comparison.classes {
        let mut section =
            Section::new(format!("Class {class}")).table(side_by_side(&names, entries));
        for (name, entry) in names
            .iter()
            .zip(entries)
            .filter(|(_, entry)| !entry.differences.is_empty())
        {
            section = section
                .heading(format!("{name} against {}", names[0]))
                .table(differences(&entry.differences));
        }
        let section = section.heading("Scorecard").table(scorecard(comparison, &names, entries)).text(
            "100 is the best of these runs, or full attainment. A part that a run has no data for is left out for all.",
        );
        document.sections.push(section);
    }
    document
        .sections
        .extend(facts(comparison, &names).map(|table| Section::new("The runs").table(table)));
    document
}

fn side_by_side(names: &[&str], entries: &[Entry]) -> Table {
    let mut table = Table::new([""].iter().chain(names).copied());
    let mut row = |label: &str, show: fn(f64) -> String, figure: &dyn Fn(&Entry) -> Option<f64>| {
        if entries.iter().any(|entry| figure(entry).is_some()) {
            let cells = entries.iter().map(|entry| or_dash(figure(entry), show));
            table.row([label.to_owned()].into_iter().chain(cells));
        }
    };
    row("requests", |requests| count(requests as u64), &|entry| {
        Some(entry.figures.requests as f64)
    });
    row("attainment", percent, &|entry| entry.figures.attainment);
    row("goodput, req/s", number, &|entry| entry.figures.goodput_rps);
    row("throughput, req/s", number, &|entry| {
        entry.figures.throughput_rps
    });
    row("good tokens/s", number, &|entry| entry.figures.goodput_tps);
    for objective in [
        Objective::Ttft,
        Objective::Tpot,
        Objective::MaxGap,
        Objective::E2e,
    ] {
        row(&format!("{objective} p50"), millis, &|entry| {
            Some(entry.figures.latency(objective)?.p50)
        });
        row(&format!("{objective} p99"), millis, &|entry| {
            Some(entry.figures.latency(objective)?.p99)
        });
    }
    row("errors", percent, &|entry| entry.figures.error_rate);
    row("timeouts", percent, &|entry| entry.figures.timeout_rate);
    row("cost of 1,000 good", dollars, &|entry| {
        entry.cost_per_1000_good
    });
    table
}

fn differences(differences: &[Difference]) -> Table {
    let mut table = Table::new(["figure", "change", "95% interval", "reading"]);
    for difference in differences {
        let metric = difference.metric;
        let reading = match difference.worsening() {
            Some([least, _]) if least > 0.0 => "worse",
            Some([_, most]) if most < 0.0 => "better",
            Some(_) => "within chance",
            None => "too few requests",
        };
        table.row([
            &metric.to_string(),
            &metric.show_change(difference.change),
            &metric.show_interval(difference.interval),
            reading,
        ]);
    }
    table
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
