//! What the dashboard shows.

use goodput::metric::{self, label};
use goodput::{Config, Objective};

use super::panel::{Panel, unit};
use super::queries::{Queries, ratio};
use crate::promql::scope::Recorded;
use crate::promql::{GOOD, JUDGED, LOW_BUDGET};

const MAIN: &str = r#"tier="main""#;
const QUANTILES: [(&str, f64); 3] = [("p50", 0.5), ("p95", 0.95), ("p99", 0.99)];

/// A heading, over lines of panels.
#[derive(Debug)]
pub struct Row {
    pub title: &'static str,
    pub lines: Vec<Vec<Panel>>,
}

pub fn all(config: &Config, q: &Queries<'_>) -> Vec<Row> {
    let rows = [
        ("Goodput", vec![figures(q), goodput(q)]),
        ("Objectives", vec![attainment(q), budget(q)]),
        ("Latency", latencies(config, q)),
        ("Stages", vec![stages(q)]),
        ("Requests", vec![requests(q), tokens(q)]),
        ("Retries and tail control", vec![tail(q)]),
    ];
    rows.map(|(title, lines)| Row { title, lines }).into()
}

fn figures(q: &Queries<'_>) -> Vec<Panel> {
    const ABOUT: &str = "Of tier main and all models, from the recording rules.";
    let figure = |title, unit, series, more: &[&str]| {
        let query = q.recorded(series, &[&[MAIN], more].concat());
        Panel::figure(title, unit, ABOUT).query(&q.per_fleet("main"), query)
    };
    let hour = [r#"window="1h""#];
    vec![
        figure(
            "Goodput, 5 minutes",
            unit::PER_SECOND,
            Recorded::GoodputRequests,
            &[],
        ),
        figure(
            "Attainment, 1 hour",
            unit::SHARE,
            Recorded::Attainment,
            &hour,
        ),
        figure("Burn rate, 1 hour", unit::COUNT, Recorded::BurnRate, &hour)
            .colours("green", &[(1.0, "orange")]),
        figure("Budget left", unit::SHARE, Recorded::BudgetRemaining, &[])
            .colours("red", &[(LOW_BUDGET, "green")]),
    ]
}

fn goodput(q: &Queries<'_>) -> Vec<Panel> {
    vec![
        Panel::graph(
            "Goodput and throughput: requests",
            unit::PER_SECOND,
            "Requests that met every limit, beside all that ended.",
        )
        .query(
            "goodput",
            q.rate(metric::SLO_REQUESTS_TOTAL, &[], &[MAIN, GOOD]),
        )
        .query("throughput", q.rate(metric::REQUESTS_TOTAL, &[], &[])),
        Panel::graph(
            "Goodput and throughput: tokens a second",
            unit::COUNT,
            "Output tokens of good requests, beside those of all requests.",
        )
        .query("goodput", q.rate(metric::GOOD_TOKENS_TOTAL, &[], &[]))
        .query("throughput", q.rate(metric::OUTPUT_TOKENS_TOTAL, &[], &[])),
    ]
}

fn attainment(q: &Queries<'_>) -> Vec<Panel> {
    let requests = |verdicts| q.rate(metric::SLO_REQUESTS_TOTAL, &[label::TIER], &[verdicts]);
    let target = q.gauge(metric::SLO_TARGET_RATIO, &[]);
    let by_objective = [label::TIER, label::OBJECTIVE];
    vec![
        Panel::graph(
            "Attainment against its target",
            unit::SHARE,
            "The good share of the requests that were judged.",
        )
        .near_one()
        .query("{{tier}}", ratio(&requests(GOOD), &requests(JUDGED)))
        .limit("{{tier}} target", format!("max by (tier) ({target})")),
        Panel::graph(
            "Misses by objective",
            unit::PER_SECOND,
            "A request that fails two objectives counts under both.",
        )
        .query(
            "{{objective}} ({{tier}})",
            q.rate(metric::SLO_VIOLATIONS_TOTAL, &by_objective, &[]),
        ),
    ]
}

fn budget(q: &Queries<'_>) -> Vec<Panel> {
    let burn_rates = q.recorded(Recorded::BurnRate, &[r#"window=~"5m|1h|6h|3d""#]);
    vec![
        Panel::graph(
            "Error budget left",
            unit::SHARE,
            "Over the class's window, for all models, from the recording rules.",
        )
        .query(
            &q.per_fleet("{{tier}}"),
            q.recorded(Recorded::BudgetRemaining, &[]),
        )
        .limit("low", format!("vector({LOW_BUDGET})")),
        Panel::graph(
            "Burn rate",
            unit::COUNT,
            "At 1 the budget lasts exactly its window. For all models, from the recording rules.",
        )
        .query(&q.per_fleet("{{window}} ({{tier}})"), burn_rates)
        .limit("sustainable", "vector(1)".to_owned()),
    ]
}

fn with_quantiles(panel: Panel, q: &Queries<'_>, histogram: &str) -> Panel {
    QUANTILES.iter().fold(panel, |panel, &(name, quantile)| {
        panel.query(name, q.quantile(quantile, histogram, &[]))
    })
}

fn latencies(config: &Config, q: &Queries<'_>) -> Vec<Vec<Panel>> {
    let latency = |title, histogram, objective: Objective, about| {
        let panel = with_quantiles(Panel::graph(title, unit::SECONDS, about), q, histogram);
        let mut tiers = config.classes().flat_map(|(_, class)| class.tiers());
        if !tiers.any(|(_, slo)| slo.limit(objective).is_some()) {
            return panel;
        }
        // From the gauge, so that the line follows the chosen class and shows past limits.
        let objective = format!("{}=\"{objective}\"", label::OBJECTIVE);
        let limit = q.gauge(metric::SLO_LIMIT_SECONDS, &[&objective]);
        panel.limit("{{tier}} limit", format!("min by (tier) ({limit})"))
    };
    vec![
        vec![
            latency(
                "Time to first token",
                metric::TTFT_SECONDS,
                Objective::Ttft,
                "From arrival, so the queue counts.",
            ),
            latency(
                "Time per output token",
                metric::TPOT_SECONDS,
                Objective::Tpot,
                "Each request's mean, after its first chunk.",
            ),
            latency(
                "Gap between chunks",
                metric::GAP_SECONDS,
                Objective::P99Gap,
                "Every gap of every request. The limit is on each request's own p99.",
            ),
        ],
        vec![
            latency(
                "Longest gap",
                metric::MAX_GAP_SECONDS,
                Objective::MaxGap,
                "Each request's longest silence after its first chunk.",
            ),
            latency(
                "Time to last token",
                metric::TTLT_SECONDS,
                Objective::Ttlt,
                "From arrival to the last chunk.",
            ),
            latency(
                "End to end",
                metric::E2E_SECONDS,
                Objective::E2e,
                "From arrival to the end, whatever the outcome.",
            ),
        ],
    ]
}

fn stages(q: &Queries<'_>) -> Vec<Panel> {
    let mut times = Panel::graph(
        "Time in each stage",
        unit::SECONDS,
        "Empty unless the service records stages.",
    );
    for (name, quantile) in QUANTILES {
        let query = q.quantile(quantile, metric::STAGE_SECONDS, &[label::STAGE]);
        times = times.query(&format!("{{{{stage}}}} {name}"), query);
    }
    let overruns = Panel::graph(
        "Stage overruns",
        unit::PER_SECOND,
        "Requests in which a stage took longer than its budget.",
    );
    let by_stage = q.rate(metric::STAGE_OVERRUNS_TOTAL, &[label::STAGE], &[]);
    vec![times, overruns.query("{{stage}}", by_stage)]
}

fn requests(q: &Queries<'_>) -> Vec<Panel> {
    let open = q.gauge(metric::REQUESTS_IN_FLIGHT, &[]);
    let silence = q.gauge(metric::LONGEST_SILENCE_SECONDS, &[]);
    vec![
        Panel::graph("Outcomes", unit::PER_SECOND, "How requests ended.")
            .stacked()
            .query(
                "{{outcome}}",
                q.rate(metric::REQUESTS_TOTAL, &[label::OUTCOME], &[]),
            ),
        Panel::graph(
            "Open requests",
            unit::COUNT,
            "Queued or streaming, for all models.",
        )
        .query("fleet", format!("sum({open})"))
        .query("busiest replica", format!("max({open})")),
        Panel::graph(
            "Longest silence",
            unit::SECONDS,
            "Among the open requests of all models.",
        )
        .query("silence", format!("max({silence})")),
    ]
}

fn tokens(q: &Queries<'_>) -> Vec<Panel> {
    let sizes = |title, histogram, about| {
        with_quantiles(Panel::graph(title, unit::COUNT, about), q, histogram)
    };
    let [cached, input] =
        [metric::CACHED_TOKENS_TOTAL, metric::INPUT_TOKENS_TOTAL].map(|m| q.rate(m, &[], &[]));
    vec![
        sizes(
            "Prompt growth",
            metric::REQUEST_INPUT_TOKENS,
            "Input tokens a request. Longer prompts take longer to their first token.",
        ),
        sizes(
            "Answer length",
            metric::REQUEST_OUTPUT_TOKENS,
            "Output tokens a request.",
        ),
        Panel::graph(
            "Cache hits",
            unit::SHARE,
            "The share of input tokens that were cached.",
        )
        .query("cached", ratio(&cached, &input)),
    ]
}

fn tail(q: &Queries<'_>) -> Vec<Panel> {
    let rate = |counter| q.rate(counter, &[], &[]);
    let per_request = |counter| ratio(&rate(counter), &rate(metric::REQUESTS_TOTAL));
    vec![
        Panel::graph(
            "Retries and fallbacks",
            unit::SHARE,
            "As a share of requests.",
        )
        .query("retries", per_request(metric::RETRIES_TOTAL))
        .query("fallbacks", per_request(metric::FALLBACKS_TOTAL)),
        Panel::graph(
            "Hedges",
            unit::PER_SECOND,
            "Second attempts, and those that answered first.",
        )
        .query("sent", rate(metric::HEDGES_TOTAL))
        .query("won", rate(metric::HEDGE_WINS_TOTAL)),
        Panel::graph(
            "Breaker",
            unit::COUNT,
            "Empty unless the service uses goodput-tail's breaker.",
        )
        .states(&["closed", "half open", "open"])
        .query(
            "worst replica",
            format!("max({})", q.gauge(metric::BREAKER_STATE, &[])),
        ),
    ]
}
