//! The alerts that name a replica. One bad replica of ten takes hours to show in a burn rate.
//!
//! A bad replica's peers need `min_samples` requests, and an overload of all names nobody.

use std::time::Duration;

use goodput::{Slo, metric};

use super::{Alert, CLASS, PAGE, REPLICA, failing_in};
use crate::promql::literal::{MINUTE, duration, number};
use crate::promql::scope::Scope;
use crate::promql::subject::{JUDGED, MISS, Subject, min_samples};
use crate::promql::{INSTANCE, STALLED};

/// Replicas are compared over two evaluations at the longest interval.
const COMPARED: Duration = MINUTE.saturating_mul(4);
/// A replica is far worse than its peers with this many misses, if they are this share of its
/// requests and this many times the share of its peers. Chance seldom does all three.
const FEWEST_MISSES: u64 = 10;
const LEAST_SHARE: f64 = 0.2;
const TIMES_THE_PEERS: f64 = 3.0;

/// The series of a counter that grew in the last minute. `rate` would need two scrapes within it.
fn growing(counter: &str) -> String {
    format!("{counter}\n  > {counter} offset 1m")
}

pub fn out(scope: &Scope) -> Alert {
    let state = scope.raw(metric::PROGRESS_STATE, &[]);
    let completed = scope.raw(metric::REQUESTS_TOTAL, &[r#"outcome="completed""#.into()]);
    let replica: Vec<_> = scope.kept().chain([INSTANCE]).collect();
    Alert {
        name: "GoodputReplicaOut",
        severity: PAGE,
        comment: "A replica that is out is idle whenever it is tried again, so only a completed\n\
                  request shows that it is back."
            .to_owned(),
        condition: format!(
            "max_over_time({state}[2m]) >= {STALLED}\nunless on ({}) {}",
            replica.join(", "),
            growing(&completed)
        ),
        // Longer than the range, which alone holds a moment's trouble for two minutes.
        held_for: Some(Duration::from_secs(150)),
        summary: format!(
            "{REPLICA} is {{{{ if eq $value {STALLED}.0 }}}}stalled: its requests get no output\
             {{{{ else }}}}failing: its requests fail before any output{{{{ end }}}}."
        ),
        description: "It has completed no request for 3m or more.".to_owned(),
    }
}

pub fn worse(main: &Subject<'_>, slo: &Slo) -> Alert {
    let (fleet, window) = (main.identity(), duration(COMPARED));
    let replica = format!("{fleet}, {INSTANCE}");
    let [(missed, peers_missed), (judged, peers_judged)] = [MISS, JUDGED].map(|verdicts| {
        let marks = main.mark_of(metric::SLO_REQUESTS_TOTAL, &[verdicts]);
        let sum = |labels| format!("sum by ({labels}) (increase({marks}[{window}]))");
        let (own, all) = (sum(&replica), sum(&fleet));
        let peers = format!("{all}\n    - on ({fleet}) group_right () {own}");
        (own, peers)
    });
    let least = number(LEAST_SHARE.max(1.0 - slo.target()), 8);
    let still_missing = growing(&main.raw(metric::SLO_REQUESTS_TOTAL, &[MISS]));
    let enough = min_samples(slo);
    let marks = main.name_of_mark(metric::SLO_VIOLATIONS_TOTAL);
    let failing = failing_in(main.identity_labels().chain([INSTANCE]), |matchers| {
        format!("sum by (objective) (increase({marks}{{{matchers}}}[{window}]))")
    });
    Alert {
        name: "GoodputReplicaWorse",
        severity: PAGE,
        comment: "The misses must go on, since a replica that shuts down may cut off many streams."
            .to_owned(),
        condition: format!(
            "\
({missed} >= {FEWEST_MISSES})
  / {judged}
> {least}
> {TIMES_THE_PEERS} * ({peers_missed})
  / ({peers_judged} >= {enough})
and on ({replica}) {still_missing}"
        ),
        held_for: Some(2 * MINUTE),
        summary: format!("{REPLICA} misses far more of {CLASS} than its peers do. {failing}"),
        description: format!(
            "{{{{ $value | humanizePercentage }}}} of its requests missed in the last {window}."
        ),
    }
}
