//! The panels that set the values of one label side by side.

use goodput::metric;
use goodput::{Config, Objective};

use super::MAIN;
use super::histograms::{with_limit, with_notes};
use crate::promql::dashboard::panel::{Panel, unit};
use crate::promql::dashboard::queries::{Queries, SOURCE, ratio};
use crate::promql::scope::Recorded;
use crate::promql::{GOOD, JUDGED, LOW_BUDGET, MISS};

/// A label may have a thousand values, and a graph cannot show them all.
const SHOWN: usize = 10;

pub fn panels(config: &Config, q: &Queries<'_>, name: &str) -> Vec<Panel> {
    let legend = format!("{{{{{name}}}}}");
    let graph = |title, unit, about| {
        let about = format!("{about} Shows the {SHOWN} worst at each time.");
        Panel::graph(&format!("{title} by {name}"), unit, &about)
    };
    let lowest = |query: String| format!("bottomk({SHOWN}, {query})");
    let highest = |query: String| format!("topk({SHOWN}, {query})");
    let requests = |verdicts| q.rate(metric::SLO_REQUESTS_TOTAL, &[name], &[MAIN, verdicts]);
    let target = q.gauge(metric::SLO_TARGET_RATIO, &[MAIN]);

    let mut panels = vec![
        graph("Attainment", unit::SHARE, "Of tier main.")
            .near_one()
            .query(&legend, lowest(ratio(&requests(GOOD), &requests(JUDGED))))
            .limit("target", format!("max({target})")),
        graph("Misses", unit::PER_SECOND, "Of tier main.").query(&legend, highest(requests(MISS))),
    ];
    if q.is_on_histograms(name) && config.has_histogram(metric::TTFT_SECONDS) {
        // An idle value's quantile is NaN, which the comparison drops.
        let p95 = format!("({}) >= 0", q.percentile(95, metric::TTFT_SECONDS, &[name]));
        let panel = graph("Time to first token", unit::SECONDS, "The p95.");
        let panel = with_notes(panel, q).query(&format!("{legend} p95 {SOURCE}"), highest(p95));
        panels.push(with_limit(panel, config, q, Objective::Ttft));
    }
    if let Some(left) = q.recorded_by(name, Recorded::BudgetRemaining, &[MAIN]) {
        let about = "Of tier main, from the recording rules.";
        panels.push(
            graph("Error budget left", unit::SHARE, about)
                .query(&q.per_fleet(&legend), lowest(left))
                .limit("low", format!("vector({LOW_BUDGET})")),
        );
    }
    panels
}
