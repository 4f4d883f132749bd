//! The report for people: sections of prose, tables and charts.

mod charts;
mod incidents;
mod tables;

use super::clock::Clock;
use super::diagnosis::Driver;
use super::evidence::Ruling;
use super::queue::Queue;
use super::slices::Slice;
use super::summary::{ClassReport, Report};
use super::tier_counts::TierCounts;
use crate::render::format::{
    count, counted, dollars, exact_percent, millis, number, or_dash, percent, percent_range,
};
use crate::render::{Document, Section, Table, Tile, Tone};

const MAX_SLICES_SHOWN: usize = 40;

impl Report {
    /// `lead` is what a command found beyond this run. It goes first.
    pub fn document(&self, title: &str, lead: Vec<Section>) -> Document {
        // The busiest class first.
        let mut classes: Vec<_> = self.classes.iter().collect();
        classes.sort_by_key(|(_, class)| std::cmp::Reverse(class.figures.requests));

        let mut document = Document::new(title);
        let sections = &mut document.sections;
        // A sweep or a search has measured what the headroom only estimates.
        let headroom = self.headroom.sentences().filter(|_| lead.is_empty());
        let verdict = headroom.fold(self.verdict(&classes), Section::text);
        sections.extend(lead);
        sections.push(verdict);
        if let Some(warnings) = Section::of_warnings(&self.warnings) {
            sections.insert(1, warnings);
        }
        classes.retain(|(_, class)| class.figures.requests > 0);
        for (name, class) in classes {
            sections.extend(class_sections(name, class, self));
        }
        sections.push(
            Section::new("The run")
                .table(self.facts_table())
                .on_request(),
        );
        document
    }

    /// How each class stands, and why.
    fn verdict(&self, classes: &[(&String, &ClassReport)]) -> Section {
        let mut section = Section::new("Verdict");
        for (name, class) in classes {
            if classes.len() > 1 || *name != "default" {
                section = section.heading(format!("Class {name}"));
            }
            if class.figures.requests == 0 {
                section = section.text("No requests.");
                continue;
            }
            section = section.tiles(tiles(class)).text(&class.diagnosis.summary);
            for tier in class.tier_counts.iter().skip(1) {
                if let (remark, Tone::Bad | Tone::Doubt) = remark_on_target(tier, class) {
                    section = section.warning(format!("Tier {}: {remark}.", tier.tier));
                }
            }
        }
        if self.queue == Queue::Growing && self.incidents.is_empty() {
            section =
                section.text("The queue was growing, so a longer run at this load would do worse.");
        }
        incidents::alarms(section, &self.incidents)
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

impl ClassReport {
    fn has_limits(&self) -> bool {
        self.objectives.values().any(|it| it.limit_ms.is_some())
    }
}

fn class_sections(name: &str, class: &ClassReport, report: &Report) -> Vec<Section> {
    let section = |title: &str| match report.classes.len() > 1 {
        true => Section::new(format!("{title}: {name}")),
        false => Section::new(title),
    };
    let mut course = section("Figures");
    if let (Some(clock), [_, _, ..]) = (report.clock, &*class.stretches) {
        course = course
            .heading(format!("When things changed ({})", clock.zone()))
            .table(incidents::stretches(class, clock));
    }
    let course = charts::all(class, report)
        .into_iter()
        .fold(course, Section::chart);
    let outcomes = |section: Section| {
        section
            .heading("Outcomes")
            .table(incidents::endings(&class.endings, report.clock))
    };
    let (mut course, mut figures) = (
        course.table(tables::main_times(class)),
        section("More figures"),
    );
    match class.diagnosis.main_driver {
        Some(Driver::Errors) => course = outcomes(course),
        _ => figures = outcomes(figures),
    }
    let mut sections = vec![course];

    let by_keys = class.slices.by.iter();
    let by_keys = by_keys.map(|(key, slices)| (&**key, &**key, slices.iter().collect()));
    sections.push(breakdowns(section("Groups"), by_keys.collect(), class));
    let suggested = suggestion(section("Suggested limits"), class);
    sections.push(match report.was_asked_for_limits || !class.has_limits() {
        true => suggested,
        false => suggested.on_request(),
    });

    if !class.tiers.is_empty() {
        figures = figures.heading("Further tiers").table(tables::tiers(class));
    }
    if let Some(table) = tables::other_times(class) {
        figures = figures.heading("Other times").table(table);
    }
    let rest = [
        causes(section("Causes"), class, report.clock),
        tables::rates(&class.figures)
            .into_iter()
            .fold(figures, Section::text),
        breakdowns(section("Breakdowns"), usual_breakdowns(class), class),
    ];
    sections.extend(rest.map(Section::on_request));
    sections.retain(|section| !section.is_empty());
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
    let attainment = or_dash(figures.attainment, percent);
    let mut remark = remark.replace(&format!("attainment is {attainment}, "), "");
    if !class.has_limits() {
        remark = format!("on completion alone, with no limits: {remark}");
    }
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
        let (good, all) = (number(good?), number(all?));
        let remark = match good == all && all != number(0.0) {
            true => "all of the throughput".to_owned(),
            false => format!("of a throughput of {all}"),
        };
        Some(tile(label, format!("{good} {unit}"), remark))
    };
    let verdicts = [
        (figures.good, "good"),
        (figures.miss, "missed"),
        (figures.excluded, "excluded"),
        (figures.unjudged_requests, "unjudged"),
    ];
    let verdicts = verdicts.iter().filter(|(requests, _)| *requests > 0);
    let verdicts: Vec<_> = verdicts
        .map(|(requests, verdict)| format!("{} {verdict}", count(*requests)))
        .collect();

    let mut tiles = vec![
        Tile {
            label: "Attainment",
            value: attainment,
            remark: remark + &interval.unwrap_or_default(),
            tone,
        },
        tile("Requests", count(figures.requests), verdicts.join(", ")),
    ];
    let mut goodput = rate(
        "Goodput",
        figures.goodput_rps,
        figures.throughput_rps,
        "req/s",
    );
    if let (Some(goodput), Some(steady)) = (&mut goodput, figures.steady_goodput_rps)
        && Some(steady / 1.05) > figures.goodput_rps
    {
        goodput.remark += &format!("; {} while requests arrived", number(steady));
    }
    tiles.extend(goodput);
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
                 requests, for the prompt's length, is put down to queueing where others were ahead.",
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

/// What the requests are split by, the name of its column, and the slices.
type Breakdown<'a> = (&'a str, &'a str, Vec<&'a Slice>);

fn usual_breakdowns(class: &ClassReport) -> Vec<Breakdown<'_>> {
    let slices = &class.slices;
    let periods = slices.over_time.iter().map(|period| &period.slice);
    let mut usual: Vec<Breakdown<'_>> = vec![
        (
            "output length",
            "tokens",
            slices.by_output_length.iter().collect(),
        ),
        (
            "prompt length",
            "tokens",
            slices.by_prompt_length.iter().collect(),
        ),
        ("replica", "replica", slices.by_replica.iter().collect()),
        ("model", "model", slices.by_model.iter().collect()),
        ("turn", "turn", slices.by_turn.iter().collect()),
        ("warmth", "prompt cache", slices.by_warmth.iter().collect()),
        ("time", "arrived from", periods.collect()),
    ];
    // A single slice would only repeat the class.
    usual.retain(|(_, column, parts)| parts.len() > 1 && !slices.by.contains_key(*column));
    usual
}

fn breakdowns(
    mut section: Section,
    breakdowns: Vec<Breakdown<'_>>,
    class: &ClassReport,
) -> Section {
    for (by, column, mut slices) in breakdowns {
        let mut heading = format!("By {by}");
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
    section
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
