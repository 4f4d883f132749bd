//! What the dashboard shows.

mod control;
mod histograms;
mod labels;
mod replicas;

use goodput::Config;
use goodput::metric::{self, label};

use super::panel::{Panel, unit};
use super::queries::{Queries, ratio};
use crate::promql::scope::Recorded;
use crate::promql::{EXCLUDED, GOOD, JUDGED, LOW_BUDGET, UNJUDGED};

const MAIN: &str = r#"tier="main""#;

/// The most panels that fit side by side.
const PANELS_IN_A_LINE: usize = 3;

/// A heading, over lines of panels.
#[derive(Debug)]
pub struct Row {
    pub title: String,
    pub lines: Vec<Vec<Panel>>,
}

impl Row {
    fn new(title: &str, groups: impl IntoIterator<Item = Vec<Panel>>) -> Self {
        let mut lines = Vec::new();
        for panels in groups {
            // Four panels make two lines of two, rather than one of three and one of one.
            let count = panels.len().div_ceil(PANELS_IN_A_LINE);
            let mut panels = panels.into_iter();
            for left in (1..=count).rev() {
                let width = panels.len().div_ceil(left);
                lines.push(panels.by_ref().take(width).collect());
            }
        }
        let title = title.to_owned();
        Self { title, lines }
    }

    /// Puts a line of figures, which are narrow, at the top.
    fn headed_by(mut self, figures: Vec<Panel>) -> Self {
        self.lines.insert(0, figures);
        self
    }
}

/// A histogram that the configuration does not export has no panel.
pub fn all(config: &Config, q: &Queries<'_>) -> Vec<Row> {
    let mut rows = vec![
        Row::new("Goodput", [goodput(q), vec![replicas::table(q)]]).headed_by(figures(q)),
        Row::new("Objectives", [attainment(q), budget(q)]),
    ];
    for name in q.split_labels() {
        let panels = labels::panels(config, q, name);
        rows.push(Row::new(&format!("By {name}"), [panels]));
    }
    rows.extend([
        Row::new("Latency", [histograms::latencies(config, q)]),
        Row::new("Stages", [histograms::stages(config, q)]),
        Row::new("Requests", [requests(q), tokens(config, q)]),
        Row::new("Retries and tail control", [control::tail(q)]),
        Row::new("Admission", [control::admission(q)]),
    ]);
    rows.retain(|row| !row.lines.is_empty());
    rows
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
    let all = q.rate(metric::SLO_REQUESTS_TOTAL, &[label::TIER], &[]);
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
            "A request that fails two objectives counts under both. Each dot is a miss with a trace.",
        )
        .with_exemplars()
        .query(
            "{{objective}} ({{tier}})",
            q.rate(metric::SLO_VIOLATIONS_TOTAL, &by_objective, &[]),
        ),
        Panel::graph(
            "Left out of the attainment",
            unit::SHARE,
            "An unjudged request lacks the data for a limit. An excluded one counts neither way.",
        )
        .query("unjudged ({{tier}})", ratio(&requests(UNJUDGED), &all))
        .query("excluded ({{tier}})", ratio(&requests(EXCLUDED), &all)),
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

fn requests(q: &Queries<'_>) -> Vec<Panel> {
    let open = q.gauge(metric::REQUESTS_IN_FLIGHT, &[]);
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
    ]
}

fn tokens(config: &Config, q: &Queries<'_>) -> Vec<Panel> {
    let [cached, input] =
        [metric::CACHED_TOKENS_TOTAL, metric::INPUT_TOKENS_TOTAL].map(|m| q.rate(m, &[], &[]));
    let hits = Panel::graph(
        "Cache hits",
        unit::SHARE,
        "The share of input tokens that were cached.",
    );
    let mut panels = histograms::sizes(config, q);
    panels.push(hits.query("cached", ratio(&cached, &input)));
    panels
}
