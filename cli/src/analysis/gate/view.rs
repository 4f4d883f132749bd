//! The gate's result for people.

use super::Gate;
use super::checks::{ClassChecks, TargetCheck};
use crate::analysis::Ruling;
use crate::render::format::{count, counted, exact_percent, or_dash, percent};
use crate::render::{Document, Section, Table, Tone};

pub fn document(gate: &Gate) -> Document {
    let mut document = Document::answering(verdict(gate), mark(Some(gate.findings.ruling())).1);
    if gate.findings.iter().count() > 1 {
        let reasons = gate.findings.iter().map(ToString::to_string);
        let why = reasons.fold(Section::new("Why"), Section::text);
        document.sections.push(why);
    }
    document
        .sections
        .extend(Section::of_warnings(&gate.warnings));
    for (name, checks) in &gate.classes {
        let mut section = Section::new(format!("Class {name}")).table(targets(&checks.tiers));
        if !checks.against_baseline.is_empty() {
            section = section
                .heading("Against the baseline")
                .table(against_baseline(checks))
                .text(
                    "A figure fails if its whole interval lies beyond the tolerance, and it is worse \
                     in most of the run. A median is inconclusive if it may have doubled. A time's \
                     tolerance is at least 1% of its tightest limit.",
                );
        }
        document.sections.push(section);
    }
    document
}

fn verdict(gate: &Gate) -> String {
    let word = match gate.findings.ruling() {
        Ruling::Pass => "PASS",
        Ruling::Inconclusive => "INCONCLUSIVE",
        Ruling::Fail => "FAIL",
    };
    if let Some(reason) = gate.findings.first() {
        return format!("{word}. {reason}");
    }
    let classes = || gate.classes.values();
    let judged = classes()
        .filter_map(|class| class.tiers.first())
        .map(|main| main.counts.judged());
    let is_compared = classes().any(|class| !class.against_baseline.is_empty());
    format!(
        "{word}. Every target that was checked is met, on {}{}.",
        counted(judged.sum(), "request"),
        if is_compared {
            ", and nothing is clearly worse than the baseline"
        } else {
            ""
        }
    )
}

fn mark(ruling: Option<Ruling>) -> (&'static str, Tone) {
    match ruling {
        Some(Ruling::Pass) => ("✓ pass", Tone::Good),
        Some(Ruling::Inconclusive) => ("? inconclusive", Tone::Doubt),
        Some(Ruling::Fail) => ("✗ FAIL", Tone::Bad),
        None => ("too few to check", Tone::Muted),
    }
}

fn targets(checks: &[TargetCheck]) -> Table {
    let mut table = Table::new([
        "tier",
        "limits",
        "judged",
        "unknown",
        "attainment",
        "target",
        "result",
    ]);
    for check in checks {
        let (result, tone) = mark(Some(check.result));
        table.row([
            check.counts.tier.as_str(),
            &check.limits,
            &count(check.counts.judged()),
            &count(check.counts.unknown()),
            &or_dash(check.counts.attainment(), percent),
            &exact_percent(check.counts.target),
            result,
        ]);
        table.colour(6, tone);
    }
    table
}

fn against_baseline(checks: &ClassChecks) -> Table {
    let mut table = Table::new([
        "figure",
        "baseline",
        "now",
        "change",
        "interval",
        "tolerance",
        "result",
    ]);
    let of_class = (checks.against_baseline.iter()).map(|check| (check, String::new()));
    let of_tiers = checks.tiers.iter().filter_map(|tier| {
        let check = tier.against_baseline.as_ref()?;
        Some((check, format!(" in tier {}", tier.counts.tier)))
    });
    for (check, tier) in of_class.chain(of_tiers) {
        let (difference, metric) = (&check.difference, check.difference.metric);
        let (result, tone) = match (check.result, difference.worsening()) {
            (Some(Ruling::Pass), Some([_, most])) if most < 0.0 => ("✓ pass, better", Tone::Good),
            (Some(Ruling::Pass), _) if difference.observed_worsening() > check.tolerance => {
                ("✓ pass, within chance", Tone::Muted)
            }
            (result, _) => mark(result),
        };
        table.row([
            format!("{metric}{tier}").as_str(),
            &metric.show(difference.baseline),
            &metric.show(difference.value),
            &metric.show_change(difference.change),
            &metric.show_interval(difference.interval),
            metric.show_change(check.tolerance).trim_start_matches('+'),
            result,
        ]);
        table.colour(6, tone);
    }
    table
}
