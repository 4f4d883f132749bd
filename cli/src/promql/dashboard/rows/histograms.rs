//! The panels of percentiles.

use goodput::metric::{self, label};
use goodput::{Config, Objective, Slo};

use super::replicas;
use crate::promql::dashboard::panel::{Panel, unit};
use crate::promql::dashboard::queries::{Queries, SOURCE};

const PERCENTILES: [u8; 3] = [50, 95, 99];

const ABOUT_SOURCE: &str = "Where the exporter lacks the monitor's buckets, the lines are those of \
    the worst replica over five minutes, for every model and label, and the legend says so.";

/// Each time's objective, histogram, title and description.
const LATENCIES: [(Objective, &str, &str, &str); 8] = [
    (
        Objective::Ttft,
        metric::TTFT_SECONDS,
        "Time to first token",
        "From arrival, so the queue counts.",
    ),
    (
        Objective::Ttfa,
        metric::TTFA_SECONDS,
        "Time to first answer",
        "From arrival to the first chunk that is not reasoning.",
    ),
    (
        Objective::Tpot,
        metric::TPOT_SECONDS,
        "Time per output token",
        "Each request's mean, after its first chunk.",
    ),
    (
        Objective::P99Gap,
        metric::GAP_SECONDS,
        "Gap between chunks",
        "Every gap of every request. The limit is on each request's own p99.",
    ),
    (
        Objective::MaxGap,
        metric::MAX_GAP_SECONDS,
        "Longest gap",
        "Each request's longest silence after its first chunk.",
    ),
    (
        Objective::ReaderWait,
        metric::READER_WAIT_SECONDS,
        "Reader's wait",
        "How long someone who reads the answer at the class's pace had nothing to read.",
    ),
    (
        Objective::Ttlt,
        metric::TTLT_SECONDS,
        "Time to last token",
        "From arrival to the last chunk.",
    ),
    (
        Objective::E2e,
        metric::E2E_SECONDS,
        "End to end",
        "From arrival to the end, whatever the outcome.",
    ),
];

/// Tells the reader which requests a panel's percentiles are of.
pub fn with_notes(panel: Panel, q: &Queries<'_>) -> Panel {
    let panel = panel.noting(q.unheeded_menus());
    panel.noting(Some(ABOUT_SOURCE.to_owned()))
}

fn with_percentiles(panel: Panel, q: &Queries<'_>, histogram: &str, by: &[&str]) -> Panel {
    let values: String = by.iter().map(|name| format!("{{{{{name}}}}} ")).collect();
    PERCENTILES.iter().fold(with_notes(panel, q), |panel, &p| {
        let legend = format!("{values}p{p} {SOURCE}");
        panel.query(&legend, q.percentile(p, histogram, by))
    })
}

pub fn latencies(config: &Config, q: &Queries<'_>) -> Vec<Panel> {
    let exported = LATENCIES
        .into_iter()
        .filter(|(_, histogram, ..)| config.has_histogram(histogram));
    let panels = exported.map(|(objective, histogram, title, about)| {
        let panel = Panel::graph(title, unit::SECONDS, about);
        let mut panel = with_percentiles(panel, q, histogram, &[]);
        if matches!(objective, Objective::Ttft | Objective::Ttfa) {
            panel = replicas::with_hang(panel, q);
        }
        with_limit(panel, config, q, objective)
    });
    let mut panels: Vec<_> = panels.collect();
    // It goes beside the first token's panel, which has no request that hangs in its percentiles.
    panels.insert(panels.len().min(1), replicas::silence(q));
    panels
}

/// From the gauge, so that the line follows the chosen class and shows past limits.
pub fn with_limit(panel: Panel, config: &Config, q: &Queries<'_>, objective: Objective) -> Panel {
    let tiers = config.classes().flat_map(|(_, class)| class.tiers());
    let slos: Vec<&Slo> = tiers.map(|(_, slo)| slo).collect();
    let matcher = format!("{}=\"{objective}\"", label::OBJECTIVE);
    let gauge = q.gauge(metric::SLO_LIMIT_SECONDS, &[&matcher]);
    let limit = format!("min by (tier) ({gauge})");
    if slos.iter().any(|slo| slo.growing(objective).is_some()) {
        let note = "A limit that grows with the request is drawn at its max, so a short request \
                    can miss below the line.";
        let panel = panel.noting(Some(note.to_owned()));
        panel.limit("{{tier}} limit, at most", limit)
    } else if slos.iter().any(|slo| slo.limit(objective).is_some()) {
        panel.limit("{{tier}} limit", limit)
    } else {
        panel
    }
}

pub fn stages(config: &Config, q: &Queries<'_>) -> Vec<Panel> {
    let mut panels = Vec::new();
    if config.has_histogram(metric::STAGE_SECONDS) {
        let about = "Empty unless the service records stages.";
        let times = Panel::graph("Time in each stage", unit::SECONDS, about);
        let by = [label::STAGE];
        panels.push(with_percentiles(times, q, metric::STAGE_SECONDS, &by));
    }
    let overruns = Panel::graph(
        "Stage overruns",
        unit::PER_SECOND,
        "Requests in which a stage took longer than its budget.",
    );
    let by_stage = q.rate(metric::STAGE_OVERRUNS_TOTAL, &[label::STAGE], &[]);
    panels.push(overruns.query("{{stage}}", by_stage));
    panels
}

pub fn sizes(config: &Config, q: &Queries<'_>) -> Vec<Panel> {
    let sizes = [
        (
            metric::REQUEST_INPUT_TOKENS,
            "Prompt growth",
            "Input tokens a request. Longer prompts take longer to their first token.",
        ),
        (
            metric::REQUEST_OUTPUT_TOKENS,
            "Answer length",
            "Output tokens a request.",
        ),
    ];
    let panels = sizes.map(|(histogram, title, about)| {
        let panel = Panel::graph(title, unit::COUNT, about);
        config
            .has_histogram(histogram)
            .then(|| with_percentiles(panel, q, histogram, &[]))
    });
    panels.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_timed_objective_has_a_panel() {
        for objective in Objective::TIMED {
            assert!(LATENCIES.iter().any(|(shown, ..)| shown == objective));
        }
    }
}
