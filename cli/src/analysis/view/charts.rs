//! The charts of a report.

use goodput::Objective;

use super::incidents::longest;
use crate::analysis::figures::Figures;
use crate::analysis::incidents::IncidentKind;
use crate::analysis::summary::{ClassReport, Report};
use crate::render::format::exact_millis;
use crate::render::{Chart, Tone};

pub fn all(class: &ClassReport, report: &Report) -> Vec<Chart> {
    let mut charts = Vec::from_iter(scatter(class));
    if class.slices.over_time.len() > 1 {
        charts.push(
            time_chart("Goodput over time", "arrivals a second", report)
                .line(
                    "completed, in time or not",
                    over_time(class, |figures| figures.throughput_rps),
                    Tone::Muted,
                )
                .line(
                    "good",
                    over_time(class, |figures| figures.goodput_rps),
                    Tone::Good,
                ),
        );
        let times = [Objective::Ttft, Objective::Tpot, Objective::E2e].into_iter();
        let known = times.filter(|&objective| class.figures.latency(objective).is_some());
        let limited = [Objective::Ttfa, Objective::ReaderWait]
            .into_iter()
            .filter(|&time| {
                class.objectives.contains_key(&time) && class.figures.latency(time).is_some()
            });
        charts.extend(
            known
                .take(2)
                .chain(limited)
                .map(|objective| latency_over_time(class, objective, report)),
        );
    }
    charts
}

/// Against the time of arrival, with the incidents shaded.
fn time_chart(title: &str, y_label: &str, report: &Report) -> Chart {
    let chart = match report.clock.filter(|clock| clock.is_wall) {
        Some(clock) => {
            Chart::new(title, "arrival, UTC", y_label).clock_x(clock.first_arrival as f64 / 1e6)
        }
        None => Chart::new(title, "arrival, seconds into the run", y_label),
    };
    longest(&report.incidents)
        .into_iter()
        .fold(chart, |chart, incident| {
            let label = match incident.kind {
                IncidentKind::Freeze => "freeze",
                IncidentKind::Outage => "outage",
            };
            chart.band(label, [incident.span.from_s, incident.span.to_s])
        })
}

/// A limit that grows differs for each request, so it cannot be drawn as a line.
fn limit(class: &ClassReport, objective: Objective) -> Option<(String, f64)> {
    let limit = class
        .objectives
        .get(&objective)
        .filter(|limit| !limit.grows)?
        .limit_ms?;
    Some((format!("limit {}", exact_millis(limit)), limit))
}

fn scatter(class: &ClassReport) -> Option<Chart> {
    class.scatter.first()?;
    let points = |good: bool| {
        let points = class.scatter.iter().filter(|point| point.2 == good);
        points.map(|&(ttft, tpot, _)| (ttft, tpot)).collect()
    };
    let mut chart = Chart::new(
        "TTFT against TPOT, with the SLO shaded",
        "TTFT, ms",
        "TPOT, ms",
    )
    .dots("good", points(true), Tone::Good)
    .dots("miss", points(false), Tone::Bad)
    .log_x()
    .log_y();
    if let Some((label, limit)) = limit(class, Objective::Ttft) {
        chart = chart.vertical(label, limit);
    }
    if let Some((label, limit)) = limit(class, Objective::Tpot) {
        chart = chart.horizontal(label, limit);
    }
    Some(chart.shade_within_marks())
}

fn latency_over_time(class: &ClassReport, objective: Objective, report: &Report) -> Chart {
    let name = objective.as_str().to_uppercase();
    let p50 = over_time(class, |figures| Some(figures.latency(objective)?.p50));
    let p99 = over_time(class, |figures| Some(figures.latency(objective)?.p99));
    let chart = time_chart(&format!("{name} over time"), &format!("{name}, ms"), report)
        .line("p99", p99, Tone::Muted)
        .line("p50", p50, Tone::Accent)
        .log_y();
    match limit(class, objective) {
        Some((label, limit)) => chart.horizontal(label, limit),
        None => chart,
    }
}

fn over_time(class: &ClassReport, figure: impl Fn(&Figures) -> Option<f64>) -> Vec<(f64, f64)> {
    let periods = class.slices.over_time.iter();
    periods
        .filter_map(|period| {
            Some((
                f64::midpoint(period.span.from_s, period.span.to_s),
                figure(&period.slice.figures)?,
            ))
        })
        .collect()
}
