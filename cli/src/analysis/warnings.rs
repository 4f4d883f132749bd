//! What a reader must know before trusting the figures of a report.

use std::collections::BTreeMap;

use goodput::Objective;

use super::clock::WallTime;
use super::evidence::MAX_UNJUDGED;
use super::row::Row;
use super::run::{ClassRun, Run};
use super::summary::{ClassReport, Prices};
use crate::render::format::{count, counted};

pub(super) fn of(
    run: &Run,
    classes: &BTreeMap<String, ClassReport>,
    prices: &Prices,
) -> Vec<String> {
    let counts = &run.counts;
    let mut warnings = run.input.warnings();
    let mut warn = |requests: u64, text: &str| {
        if requests > 0 {
            let all = counted(counts.measured, "request");
            warnings.push(format!("{} of {all}: {text}", count(requests)));
        }
    };
    warn(counts.outcome_assumed, "no outcome, so taken as completed.");
    warn(
        counts.unknown_class,
        "a class that is not configured, so judged in the default class.",
    );
    warn(
        counts.untimed.saturating_sub(run.timing.stated_requests),
        match run.timing.seconds() {
            Some(_) => "no started_at, so the rates divide by the time that the others cover.",
            None => "no started_at, so there are no rates.",
        },
    );
    warn(
        counts.unclassed,
        "calls that generate nothing and have no class of their own, so excluded.",
    );
    warn(counts.stray_starts, &stray_starts(run));
    for (name, class) in classes {
        for (&objective, &requests) in &class.figures.unjudged {
            let why = match objective {
                Objective::Ttfa => " Older logs and most other tools do not record it.",
                Objective::ReaderWait => {
                    " It is known only if it was recorded at the same reading_pace."
                }
                _ => "",
            };
            let text = format!(
                "no data for the {objective} limit of class {name}, so that limit is unjudged. They are judged on the others alone, which can overstate the attainment.{why}"
            );
            warn(requests, &text);
        }
        warn(
            lacking_counts(&run.classes[name]),
            &format!("no token count for a growing limit of class {name}, so held to its base."),
        );
        let evidence = &class.evidence;
        let not_judged = evidence.invalid + evidence.unreadable;
        if not_judged as f64 > MAX_UNJUDGED * evidence.requests as f64 {
            let text =
                format!("invalid or unreadable in class {name}, so its attainment says little.");
            // Bad lines have a warning of their own.
            warn(not_judged - evidence.lost_lines, &text);
        }
    }

    for (name, values) in run.selection.by.iter().zip(&run.groups) {
        if values.is_empty() {
            warnings.push(format!(
                "No request has a label or an attribute named {name}."
            ));
        }
    }
    let has_prices = prices
        .per_second
        .or(prices.per_input_token)
        .or(prices.per_output_token)
        .is_some();
    for (name, class) in classes {
        if has_prices && class.figures.good > 0 && class.cost_per_1000_good.is_none() {
            warnings.push(format!(
                "Class {name} has no cost: it lacks the times or token counts that the prices are for."
            ));
        }
    }
    warnings
}

fn lacking_counts(class: &ClassRun) -> u64 {
    let slo = class.class.slo();
    let growths: Vec<_> = slo
        .limits()
        .filter_map(|(objective, _)| slo.growing(objective))
        .collect();
    let lacks = |row: &&Row| {
        growths.iter().any(|growth| {
            !growth.per_1k_input.is_zero() && row.input_tokens().is_none()
                || !growth.per_output_token.is_zero() && row.output_tokens().is_none()
        }) && row.is_completed()
    };
    class.rows.iter().filter(lacks).count() as u64
}

fn stray_starts(run: &Run) -> String {
    let kept = run
        .timing
        .wall
        .map(|extent| extent.first_arrival..=extent.last_arrival);
    let outermost = run.outermost.iter().flatten();
    let examples: Vec<_> = outermost
        .filter(|source| {
            kept.as_ref()
                .is_some_and(|kept| !kept.contains(&source.start))
        })
        .map(|source| match source.line {
            Some(line) => format!("{}, line {line}: {}", source.file, WallTime(source.start)),
            None => WallTime(source.start).to_string(),
        })
        .collect();
    format!(
        "a started_at far from all the others ({}), so the rates divide by the time that the others cover.",
        examples.join("; ")
    )
}
