//! The tables of a report.

use std::collections::BTreeSet;

use goodput::Objective::{self, E2e, ReaderWait, Tpot, Ttfa, Ttft};

use crate::analysis::clock::Clock;
use crate::analysis::diagnosis::Diagnosis;
use crate::analysis::figures::Figures;
use crate::analysis::row;
use crate::analysis::slices::Slice;
use crate::analysis::stats::Spread;
use crate::analysis::summary::{ClassReport, ObjectiveReport};
use crate::analysis::worst::Worst;
use crate::render::Table;
use crate::render::format::{DASH, count, exact_percent, millis, number, or_dash, percent};

const SPREAD_HEADER: [&str; 6] = ["requests", "p50", "p95", "p99", "max", "jitter"];

fn spread_cells(spread: &Spread) -> impl Iterator<Item = String> {
    let times = [
        spread.p50,
        spread.p95,
        spread.p99,
        spread.max,
        spread.jitter,
    ];
    std::iter::once(count(spread.count)).chain(times.map(millis))
}

fn spreads(figures: &Figures) -> impl Iterator<Item = (Objective, &Spread)> {
    Objective::TIMED
        .iter()
        .filter_map(|&objective| Some((objective, figures.latency(objective)?)))
}

fn count_or_dash(value: Option<u64>) -> String {
    value.map_or_else(|| DASH.to_owned(), count)
}

fn count_if_any(requests: u64) -> String {
    count_or_dash((requests > 0).then_some(requests))
}

/// Among so few requests that one of them is about a percent, decimals mean nothing.
pub fn attainment_among(requests: u64, attainment: Option<f64>) -> String {
    or_dash(attainment, |share| match (requests, share) {
        (..200, 0.01..0.99) => format!("{:.0}%", share * 100.0),
        _ => percent(share),
    })
}

/// The objectives that were set, and the times that everyone looks for.
fn is_main(objective: Objective, class: &ClassReport) -> bool {
    let is_set = |report: &ObjectiveReport| !report.implied || report.attainment < Some(1.0);
    matches!(objective, Ttft | Tpot | E2e) || class.objectives.get(&objective).is_some_and(is_set)
}

pub fn main_times(class: &ClassReport) -> Table {
    let main = objectives(class).filter(|&objective| is_main(objective, class));
    times(main, class)
}

pub fn other_times(class: &ClassReport) -> Option<Table> {
    let mut others = objectives(class)
        .filter(|&objective| !is_main(objective, class))
        .peekable();
    others.peek()?;
    Some(times(others, class))
}

/// Those that have a time or were judged.
fn objectives(class: &ClassReport) -> impl Iterator<Item = Objective> {
    let timed = spreads(&class.figures).map(|(objective, _)| objective);
    let all: BTreeSet<_> = timed.chain(class.objectives.keys().copied()).collect();
    all.into_iter()
}

fn times(objectives: impl Iterator<Item = Objective>, class: &ClassReport) -> Table {
    let figures = &class.figures;
    let header = ["objective", "limit", "failed", "unjudged"];
    let mut table = Table::new(header.into_iter().chain(SPREAD_HEADER.into_iter().skip(1)));
    for objective in objectives {
        let report = class.objectives.get(&objective);
        let failed = figures.failed.get(&objective).copied().unwrap_or(0);
        let judged = [
            objective.to_string(),
            report
                .and_then(|report| report.limit.clone())
                .unwrap_or(DASH.to_owned()),
            count_or_dash(
                report
                    .and_then(|report| report.attainment)
                    .and(Some(failed)),
            ),
            count_or_dash(figures.unjudged.get(&objective).copied()),
        ];
        let spread = figures
            .latency(objective)
            .into_iter()
            .flat_map(spread_cells);
        table.row(judged.into_iter().chain(spread.skip(1)));
    }
    table.without_empty_columns()
}

pub fn tiers(class: &ClassReport) -> Table {
    let mut table = Table::new(["tier", "target", "attainment", "good", "missed", "unjudged"]);
    for (name, tier) in &class.tiers {
        table.row([
            name.clone(),
            exact_percent(tier.target),
            or_dash(tier.attainment, percent),
            count(tier.good),
            count(tier.miss),
            count_if_any(tier.unjudged),
        ]);
    }
    table.without_empty_columns()
}

pub fn rates(figures: &Figures) -> Option<String> {
    let [retries, fallbacks] = [figures.retry_rate?, figures.fallback_rate?];
    (retries + fallbacks > 0.0).then(|| {
        let [retries, fallbacks] = [retries, fallbacks].map(percent);
        format!("{retries} of the requests were retried, and {fallbacks} fell back.")
    })
}

pub fn drivers(diagnosis: &Diagnosis) -> Table {
    let mut table = Table::new(["driver", "misses", "share of the slowest 5%'s extra time"]);
    let drivers: BTreeSet<_> = diagnosis
        .misses
        .keys()
        .chain(diagnosis.tail.keys())
        .collect();
    for driver in drivers {
        table.row([
            driver.name(),
            &count_or_dash(diagnosis.misses.get(driver).copied()),
            &or_dash(diagnosis.tail.get(driver).copied(), percent),
        ]);
    }
    table.without_empty_columns()
}

pub fn stages(class: &ClassReport) -> Table {
    let mut table = Table::new(["stage"].into_iter().chain(SPREAD_HEADER).chain([
        "budget",
        "overruns",
        "made late",
    ]));
    for (name, stage) in &class.stages {
        let budget = [
            or_dash(stage.budget_ms, millis),
            count_or_dash(stage.overruns),
            count_or_dash(class.diagnosis.pauses.get(name).copied()),
        ];
        table.row(
            [if stage.pause {
                format!("{name} (pause)")
            } else {
                name.clone()
            }]
            .into_iter()
            .chain(spread_cells(&stage.time_ms))
            .chain(budget),
        );
    }
    table.without_empty_columns()
}

pub fn worst(requests: &[Worst], clock: Option<Clock>) -> Table {
    let mut table = Table::new([
        "request", "line", "arrived", "outcome", "failed", "× limit", "ttft", "tpot", "e2e",
        "prompt", "output", "trace",
    ]);
    let sources = || {
        requests
            .iter()
            .filter_map(|worst| worst.source.as_deref()?.rsplit_once(':'))
    };
    let is_one_file = sources().zip(sources().skip(1)).all(|(a, b)| a.0 == b.0);
    for (index, worst) in requests.iter().enumerate() {
        let record = &worst.record;
        let failed: Vec<_> = worst
            .failed
            .iter()
            .map(|objective| objective.as_str())
            .collect();
        let time = |objective| or_dash(record.time(objective).map(row::millis), millis);
        let line = worst
            .source
            .as_deref()
            .map(|source| match source.rsplit_once(':') {
                Some((_, line)) if is_one_file => line,
                _ => source,
            });
        table.row([
            record
                .id
                .as_deref()
                .map_or_else(|| format!("#{}", index + 1), str::to_owned),
            line.unwrap_or(DASH).to_owned(),
            clock
                .zip(row::start_of(record))
                .map_or(DASH.to_owned(), |(clock, start)| clock.show(start)),
            record.outcome.to_string(),
            failed.join(", "),
            or_dash(worst.times_limit, number),
            time(Ttft),
            time(Tpot),
            time(E2e),
            count_or_dash(record.input_tokens),
            count_or_dash(record.output_tokens),
            record.trace_id.as_deref().unwrap_or(DASH).to_owned(),
        ]);
    }
    table.without_empty_columns()
}

pub fn slices(column: &str, slices: &[&Slice], class: &ClassReport) -> Table {
    let mut times = vec![(Ttft, 50), (Ttft, 99), (Tpot, 50), (Tpot, 99), (E2e, 99)];
    let limited = [Ttfa, ReaderWait]
        .into_iter()
        .filter(|time| class.objectives.contains_key(time));
    times.extend(limited.map(|time| (time, 99)));
    let header = [column, "requests", "unjudged", "attainment", "good/s"].map(str::to_owned);
    let names = times
        .iter()
        .map(|(time, percentile)| format!("{time} p{percentile}"));
    let mut table = Table::new(header.into_iter().chain(names));
    for Slice { name, figures } in slices {
        let time = |&(objective, percentile): &(Objective, u8)| {
            let pick = |spread: &Spread| {
                if percentile == 50 {
                    spread.p50
                } else {
                    spread.p99
                }
            };
            or_dash(figures.latency(objective).map(pick), millis)
        };
        let cells = [
            name.clone(),
            count(figures.requests),
            count_if_any(figures.unjudged_requests),
            attainment_among(figures.requests, figures.attainment),
            or_dash(figures.goodput_rps, number),
        ];
        table.row(cells.into_iter().chain(times.iter().map(time)));
    }
    table.without_empty_columns()
}

pub fn slice_latencies(column: &str, slices: &[&Slice]) -> Table {
    let mut table = Table::new(
        [column, "time"]
            .into_iter()
            .chain(SPREAD_HEADER)
            .chain(["failed"]),
    );
    for Slice { name, figures } in slices {
        for (objective, spread) in spreads(figures) {
            let names = [name.clone(), objective.to_string()];
            let failed = count_or_dash(figures.failed.get(&objective).copied());
            table.row(
                names
                    .into_iter()
                    .chain(spread_cells(spread))
                    .chain([failed]),
            );
        }
    }
    table.without_empty_columns()
}
