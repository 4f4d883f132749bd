//! Which replica is in trouble, and the requests that hang there.

use goodput::{Progress, metric};

use super::MAIN;
use crate::promql::dashboard::panel::{Panel, unit};
use crate::promql::dashboard::queries::{Queries, ratio};
use crate::promql::{GOOD, INSTANCE, JUDGED, STALLED};

pub fn table(q: &Queries<'_>) -> Panel {
    let told = Progress::ALL.iter().map(|state| state.as_str());
    let states: Vec<_> = told.chain(["missing"]).collect();
    let (state, missing) = (q.of_process(metric::PROGRESS_STATE), Progress::ALL.len());
    // The target of a replica that was scaled away has no `up` at all.
    let down = format!("up == 0 and on (job, {INSTANCE}) last_over_time({state}[1h])");
    // A replica that is out is idle whenever it is tried again.
    let state = format!(
        "{missing} * group by ({INSTANCE}) ({down}) \
         or max by ({INSTANCE}) (max_over_time({state}[1m]) or {state})"
    );
    let rate = |counter, more: &[&str]| q.rate(counter, &[INSTANCE], more);
    let [good, judged] = [GOOD, JUDGED].map(|v| rate(metric::SLO_REQUESTS_TOTAL, &[MAIN, v]));
    // On the smaller page, a replica with no good request has no series for them.
    let attainment = ratio(&format!("({good} or 0 * {judged})"), &judged);
    let open = q.gauge(metric::REQUESTS_IN_FLIGHT, &[]);
    let about = "The state is the worst of the last minute, for all classes. A missing replica \
                 cannot be scraped. The attainment is of tier main.";
    Panel::table("Replicas", about)
        .column_of_states("state", &states, state)
        .column("attainment", unit::SHARE, attainment)
        .column("rate", unit::PER_SECOND, rate(metric::REQUESTS_TOTAL, &[]))
        .column("open", unit::COUNT, format!("sum by ({INSTANCE}) ({open})"))
}

pub fn silence(q: &Queries<'_>) -> Panel {
    let silence = q.gauge(metric::LONGEST_SILENCE_SECONDS, &[]);
    let about = "Among the open requests of all models, on the five worst replicas. A request \
                 that hangs is in no percentile.";
    let worst = format!("topk(5, max by ({INSTANCE}) ({silence}))");
    Panel::graph("Longest silence", unit::SECONDS, about).query("{{instance}}", worst)
}

/// A hang takes the slowest requests out of the percentiles, which then look better. The line is
/// for a stall alone, because a call that is not streamed is silent by nature.
pub fn with_hang(panel: Panel, q: &Queries<'_>) -> Panel {
    let silence = q.gauge(metric::LONGEST_SILENCE_SECONDS, &[]);
    let state = q.of_process(metric::PROGRESS_STATE);
    let hang =
        format!("max({silence} * ignoring (class) group_left () ({state} == bool {STALLED}))");
    panel.query("hanging on a stalled replica", hang)
}
