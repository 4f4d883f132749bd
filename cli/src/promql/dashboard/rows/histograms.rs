//! The panels of percentiles.

use goodput::metric::{self, label};
use goodput::{Config, Objective, Slo};

use crate::promql::dashboard::panel::{Panel, unit};
use crate::promql::dashboard::queries::Queries;

const QUANTILES: [(&str, f64); 3] = [("p50", 0.5), ("p95", 0.95), ("p99", 0.99)];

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

fn with_quantiles(panel: Panel, q: &Queries<'_>, histogram: &str) -> Panel {
    let panel = panel.noting(q.unheeded_menus());
    QUANTILES.iter().fold(panel, |panel, &(name, quantile)| {
        panel.query(name, q.quantile(quantile, histogram, &[]))
    })
}

pub fn latencies(config: &Config, q: &Queries<'_>) -> Vec<Panel> {
    let exported = LATENCIES
        .into_iter()
        .filter(|(_, histogram, ..)| config.has_histogram(histogram));
    let panels = exported.map(|(objective, histogram, title, about)| {
        let panel = with_quantiles(Panel::graph(title, unit::SECONDS, about), q, histogram);
        with_limit(panel, config, q, objective)
    });
    panels.collect()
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
        let times = times.noting(q.unheeded_menus());
        panels.push(QUANTILES.iter().fold(times, |times, &(name, quantile)| {
            let query = q.quantile(quantile, metric::STAGE_SECONDS, &[label::STAGE]);
            times.query(&format!("{{{{stage}}}} {name}"), query)
        }));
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
            .then(|| with_quantiles(panel, q, histogram))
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
