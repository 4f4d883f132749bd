//! The gate's result for people.

use super::Gate;
use super::checks::{BaselineCheck, Ruling, TargetCheck};
use crate::render::format::{count, exact_percent, or_dash, percent};
use crate::render::{Document, Section, Table};

pub fn document(gate: &Gate) -> Document {
    let mut document = Document::new(match gate.result {
        Ruling::Pass => "PASS",
        Ruling::Inconclusive => "INCONCLUSIVE",
        Ruling::Fail => "FAIL",
    });
    if !gate.reasons.is_empty() {
        document
            .sections
            .push(gate.reasons.iter().fold(Section::new("Why"), Section::text));
    }
    document
        .sections
        .extend(Section::of_warnings(&gate.warnings));
    for (name, checks) in &gate.classes {
        let mut section = Section::new(format!("Class {name}")).table(targets(&checks.tiers));
        if !checks.against_baseline.is_empty() {
            section = section
                .heading("Against the baseline")
                .table(against_baseline(&checks.against_baseline))
                .text("A figure fails if its whole interval lies beyond the tolerance.");
        }
        document.sections.push(section);
    }
    document
}

fn word(ruling: Option<Ruling>) -> &'static str {
    match ruling {
        Some(Ruling::Pass) => "pass",
        Some(Ruling::Inconclusive) => "inconclusive",
        Some(Ruling::Fail) => "FAIL",
        None => "too few to check",
    }
}

fn targets(checks: &[TargetCheck]) -> Table {
    let mut table = Table::new(["tier", "judged", "attainment", "target", "result"]);
    for check in checks {
        table.row([
            check.tier.as_str(),
            &count(check.judged),
            &or_dash(check.attainment, percent),
            &exact_percent(check.target),
            word(Some(check.result)),
        ]);
    }
    table
}

fn against_baseline(checks: &[BaselineCheck]) -> Table {
    let mut table = Table::new([
        "figure",
        "baseline",
        "now",
        "change",
        "interval",
        "tolerance",
        "result",
    ]);
    for BaselineCheck {
        difference,
        tolerance,
        result,
    } in checks
    {
        let metric = difference.metric;
        let is_in_doubt =
            *result == Some(Ruling::Pass) && difference.observed_worsening() > *tolerance;
        table.row([
            metric.to_string().as_str(),
            &metric.show(difference.baseline),
            &metric.show(difference.value),
            &metric.show_change(difference.change),
            &metric.show_interval(difference.interval),
            metric.show_change(*tolerance).trim_start_matches('+'),
            if is_in_doubt {
                "pass, within chance"
            } else {
                word(*result)
            },
        ]);
    }
    table
}
