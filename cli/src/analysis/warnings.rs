//! What a reader must know before trusting the figures of a report.

use std::collections::BTreeMap;

use goodput::{Objective, Slo};

use super::clock::WallTime;
use super::limits;
use super::run::Run;
use super::summary::{ClassReport, Prices};
use crate::render::format::{count, counted};

pub(super) fn of(
    run: &Run,
    classes: &BTreeMap<String, ClassReport>,
    prices: &Prices,
) -> Vec<String> {
    let counts = &run.counts;
    let mut warnings = run.input.warnings();
    if counts.open > 0 {
        warnings.push(format!(
            "The log ends with {} open, and late or slow. Those that have missed are shown as \
             timed_out, and the others are unknown.",
            counted(counts.open, "request")
        ));
    }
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
        run.rows().filter(|row| row.is_slow_by_chunks()).count() as u64,
        "a tpot that missed with no token count from the server, so judged by their chunks.",
    );
    warn(counts.stray_starts, &stray_starts(run));
    for (name, class) in classes {
        for (&objective, &requests) in &class.figures.unjudged {
            let why = why_unjudged(run.classes[name].class.slo(), objective);
            let text = format!(
                "no data for the {objective} limit of class {name}. Unless they missed another limit, they are unjudged: in no attainment and no goodput.{why}"
            );
            warn(requests, &text);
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

fn why_unjudged(slo: &Slo, objective: Objective) -> &'static str {
    match objective {
        _ if slo.growing(objective).is_some() => " The limit grows, so it needs token counts too.",
        _ if limits::is_implied(slo, objective) => {
            " A call that asks for no stream needs an e2e limit, or else a token count and limits on ttft and tpot."
        }
        Objective::Tpot => {
            " It needs to know how many tokens the chunks held: a count from the server, with hidden ones told apart."
        }
        Objective::Ttfa => " Older logs and most other tools do not record it.",
        Objective::ReaderWait => " It is known only if it was recorded at the same reading_pace.",
        _ => "",
    }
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
