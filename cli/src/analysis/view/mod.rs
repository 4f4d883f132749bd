//! The report for people: sections of prose, tables and charts.

mod charts;
mod incidents;
mod tables;

use super::clock::Clock;
use super::diagnosis::Driver;
use super::evidence::{Ground, Ruling};
use super::queue::Queue;
use super::slices::Slice;
use super::summary::{ClassReport, Report};
use super::tier_counts::TierCounts;
use crate::render::format::{
    counted, dollars, exact_percent, millis, number, or_dash, percent, percent_range,
};
use crate::render::{Document, Section, Table, Tile, Tone};

const MAX_SLICES_SHOWN: usize = 40;

impl Report {
    pub fn document(&self, title: &str) -> Document {
        let mut document = Document::new(title);
        document
            .sections
            .extend(incidents::section(&self.incidents));
        document
            .sections
            .extend(Section::of_warnings(&self.warnings));
        // The busiest class first.
        let mut classes: Vec<_> = self.classes.iter().collect();
        classes.sort_by_key(|(_, class)| std::cmp::Reverse(class.figures.requests));
        for (name, class) in classes {
            document.sections.extend(class_sections(name, class, self));
        }
        document
            .sections
            .push(Section::new("The run").table(self.facts_table()));
        document
    }

    fn facts_table(&self) -> Table {
        let mut table = Table::new(["fact", "value"]);
        for file in &self.input.files {
            let records = counted(file.records, "record");
            table.row([
                "file".to_owned(),
                format!("{} ({}, {records})", file.name, file.format),
            ]);
        }
        if let Some(started_at) = &self.started_at {
            table.row(["first arrival", started_at]);
        }
        table.row([
            "first arrival to last end",
            &or_dash(self.duration_s, |seconds| millis(seconds * 1e3)),
        ]);
        if let Some(selection) = &self.selection {
            table.row([
                "selection",
                &format!(
                    "{selection}, which left out {}",
                    counted(self.not_selected, "request")
                ),
            ]);
        }
        if self.warm_up_requests > 0 {
            table.row([
                "warm-up, kept apart",
                &counted(self.warm_up_requests, "request"),
            ]);
        }
        for (key, value) in self.facts.iter() {
            table.row([key, value]);
        }
        table
    }
}

fn class_sections(name: &str, class: &ClassReport, report: &Report) -> Vec<Section> {
    let overview = Section::new(format!("Class {name}"));
    if class.figures.requests == 0 {
        return vec![overview.text("No requests.")];
    }
    let section = |title: &str| match report.classes.len() > 1 {
        true => Section::new(format!("{title}: {name}")),
        false => Section::new(title),
    };
    let mut overview = overview.tiles(tiles(class)).text(&class.diagnosis.summary);
    for tier in class.tier_counts.iter().skip(1) {
        if let (remark, Tone::Bad | Tone::Doubt) = remark_on_target(tier, class) {
            overview = overview.warning(format!("Tier {}: {remark}.", tier.tier));
        }
    }
    if report.queue == Queue::Growing && report.incidents.is_empty() {
        overview =
            overview.text("The queue was growing, so a longer run at this load would do worse.");
    }
    if let (Some(clock), [_, _, ..]) = (report.clock, &*class.stretches) {
        overview = overview
            .heading(format!("When things changed ({})", clock.zone()))
            .table(incidents::stretches(class, clock));
    }
    overview = charts::all(class, report)
        .into_iter()
        .fold(overview, Section::chart);
    overview = overview
        .heading("Objectives")
        .table(tables::objectives(class));
    if !class.tiers.is_empty() {
        overview = overview
            .heading("Further tiers")
            .table(tables::tiers(class));
    }
    overview = overview
        .heading("Latency")
        .table(tables::latencies(&class.figures))
        .heading("Outcomes")
        .table(incidents::endings(&class.endings, report.clock))
        .text(tables::rates(&class.figures));

    let mut sections = vec![overview, causes(section("Causes"), class, report.clock)];
    sections.extend(breakdowns(section("Breakdowns"), class));
    sections.push(suggestion(section("Suggested limits"), class));
    sections
}

/// How a tier stands against its target.
fn remark_on_target(tier: &TierCounts, class: &ClassReport) -> (String, Tone) {
    let findings = class.findings.of_tier(&tier.tier);
    let tone = match findings.ruling() {
        Ruling::Pass => Tone::Good,
        Ruling::Inconclusive => Tone::Doubt,
        Ruling::Fail => Tone::Bad,
    };
    let met = || format!("meets the target of {}", exact_percent(tier.target));
    (
        findings.first().map_or_else(met, |it| it.reason.clone()),
        tone,
    )
}

fn tiles(class: &ClassReport) -> Vec<Tile> {
    let figures = &class.figures;
    let (remark, tone) = remark_on_target(&class.tier_counts[0], class);
    let interval = figures
        .attainment_ci
        .map(|interval| format!("; 95% interval {}", percent_range(interval)));
    let tile = |label, value, remark| Tile {
        label,
        value,
        remark,
        tone: Tone::Muted,
    };
    let rate = |label, good: Option<f64>, all: Option<f64>, unit| {
        let remark = format!("of a throughput of {} {unit}", number(all?));
        Some(tile(label, format!("{} {unit}", number(good?)), remark))
    };
    let [requests, good, miss, excluded, unjudged] = [
        figures.requests,
        figures.good,
        figures.miss,
        figures.excluded,
        figures.unjudged_requests,
    ]
    .map(crate::render::format::count);

    let mut tiles = vec![
        Tile {
            label: "Attainment",
            value: or_dash(figures.attainment, percent),
            remark: remark + &interval.unwrap_or_default(),
            tone,
        },
        tile(
            "Requests",
            requests,
            format!("{good} good, {miss} missed, {excluded} excluded, {unjudged} unjudged"),
        ),
    ];
    tiles.extend(rate(
        "Goodput",
        figures.goodput_rps,
        figures.throughput_rps,
        "req/s",
    ));
    tiles.extend(figures.steady_goodput_rps.map(|rate| {
        tile(
            "Steady goodput",
            format!("{} req/s", number(rate)),
            "while requests arrived".to_owned(),
        )
    }));
    tiles.extend(rate(
        "Good tokens",
        figures.goodput_tps,
        figures.throughput_tps,
        "tok/s",
    ));
    tiles.extend(
        class
            .cost_per_1000_good
            .map(|cost| tile("Cost", dollars(cost), "per 1,000 good requests".to_owned())),
    );
    tiles
}

fn causes(mut section: Section, class: &ClassReport, clock: Option<Clock>) -> Section {
    let diagnosis = &class.diagnosis;
    if !(diagnosis.misses.is_empty() && diagnosis.tail.is_empty()) {
        section = section
            .heading("What drives the misses and the tail")
            .table(tables::drivers(diagnosis));
        let blames_a_wait =
            |driver| diagnosis.misses.contains_key(driver) || diagnosis.tail.contains_key(driver);
        if diagnosis.queueing_estimated
            && [Driver::Queueing, Driver::Prefill]
                .iter()
                .any(blames_a_wait)
        {
            section = section.text(
                "The records have no queue or prefill stage, so the wait beyond that of the quickest \
                 requests, for the prompt's length, is put down to queueing.",
            );
        }
    }
    if !class.stages.is_empty() {
        section = section.heading("Stages").table(tables::stages(class));
    }
    match class.worst.as_slice() {
        [] => section.text("No request completed or missed."),
        worst => section
            .heading("The worst requests")
            .table(tables::worst(worst, clock)),
    }
}

fn breakdowns(mut section: Section, class: &ClassReport) -> Option<Section> {
    let slices = &class.slices;
    let asked = slices
        .by
        .iter()
        .map(|(key, slices)| (format!("By {key}"), &**key, Vec::from_iter(slices)));
    let periods = slices.over_time.iter().map(|period| &period.slice);
    let usual: [(_, _, Vec<&Slice>); 6] = [
        (
            "By output length",
            "tokens",
            slices.by_output_length.iter().collect(),
        ),
        (
            "By prompt length",
            "tokens",
            slices.by_prompt_length.iter().collect(),
        ),
        ("By model", "model", slices.by_model.iter().collect()),
        ("By turn", "turn", slices.by_turn.iter().collect()),
        (
            "Warm or cold",
            "prompt cache",
            slices.by_warmth.iter().collect(),
        ),
        ("Over time", "arrived from", periods.collect()),
    ];
    // A single slice would only repeat the class.
    let usual = usual
        .into_iter()
        .filter(|(_, column, slices)| slices.len() > 1 && !class.slices.by.contains_key(*column))
        .map(|(heading, column, slices)| (heading.to_owned(), column, slices));
    let mut groups = asked.chain(usual).peekable();
    groups.peek()?;
    for (mut heading, column, mut slices) in groups {
        if slices.len() > MAX_SLICES_SHOWN {
            heading += &format!(
                ": the {MAX_SLICES_SHOWN} of {} with most misses",
                slices.len()
            );
            slices.sort_by_key(|slice| {
                std::cmp::Reverse((slice.figures.miss, slice.figures.requests))
            });
            slices.truncate(MAX_SLICES_SHOWN);
        }
        section = section
            .heading(heading)
            .table(tables::slices(column, &slices, class))
            .details("Every latency", tables::slice_latencies(column, &slices));
    }
    Some(section)
}

fn suggestion(section: Section, class: &ClassReport) -> Section {
    let Some(suggestion) = &class.suggestion else {
        let why = class.no_suggestion_because.unwrap_or_default();
        return section.text(format!(
            "No limits are suggested from this run, because {why}."
        ));
    };
    let text = match suggestion.reachable {
        true => "These limits have room for the next run of the same traffic:".to_owned(),
        false => format!(
            "No limits reach {}, because too many requests fail outright. These reach {}:",
            exact_percent(suggestion.target),
            percent(suggestion.attainment)
        ),
    };
    section.text(text).code(&suggestion.toml)
}
