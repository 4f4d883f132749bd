//! What `goodput-tail` does to keep requests in time.

use goodput::metric;

use crate::promql::dashboard::panel::{Panel, unit};
use crate::promql::dashboard::queries::{Queries, ratio};

pub fn tail(q: &Queries<'_>) -> Vec<Panel> {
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

pub fn admission(q: &Queries<'_>) -> Vec<Panel> {
    let [open, limit] =
        [metric::ADMISSION_OPEN_STREAMS, metric::ADMISSION_LIMIT].map(|m| q.of_process(m));
    let queued = q.gauge(metric::ADMISSION_QUEUED_REQUESTS, &[]);
    let refused = q.gauge(metric::ADMISSION_REFUSED_TOTAL, &[]);
    vec![
        Panel::graph(
            "Admission: streams and their limit",
            unit::COUNT,
            "For all classes. The limit is drawn once every replica has learnt one. Empty unless \
             the service uses admission control.",
        )
        .query("open", format!("sum({open})"))
        .limit("limit", format!("sum({limit}) >= 0")),
        Panel::graph(
            "Admission: queue",
            unit::COUNT,
            "Requests that are waiting for a place, for all models.",
        )
        .query("waiting", format!("sum({queued})")),
        Panel::graph(
            "Admission: refusals",
            unit::PER_SECOND,
            "Requests that could no longer be on time, for all models. Each is a miss.",
        )
        .stacked()
        .query(
            "{{reason}}",
            format!("sum by (reason) (rate({refused}[$__rate_interval]))"),
        ),
    ]
}
