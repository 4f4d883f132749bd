//! The recording rules.
//!
//! Each evaluation counts the requests since the last one, over the whole fleet. Every window is a
//! sum of those counts, so a ratio is weighted by requests, an idle stretch adds zero rather than
//! NaN, and 28 days cost three series however many replicas have come and gone.

use std::collections::BTreeSet;
use std::time::Duration;

use goodput::Slo;
use goodput::metric::{self, label};

use super::counting::{PREVIOUS, mark, rate, step};
use super::yaml::Rule;
use crate::promql::literal::{duration, number};
use crate::promql::scope::{Recorded, Scope};
use crate::promql::subject::{GOOD, JUDGED, MISS, Subject, min_samples};
use crate::promql::{INSTANCE, burn};

/// History of this length has seen every day's traffic.
const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// The share of its estimated capacity that a replica is asked to serve. The rest is for the
/// estimate's error, and for the time that a new replica takes to start.
const USED: f64 = 0.9;

pub fn of_tier(tier: &Subject<'_>, slo: &Slo, interval: Duration) -> Vec<Rule> {
    let (requests, violations) = (metric::SLO_REQUESTS_TOTAL, metric::SLO_VIOLATIONS_TOTAL);
    let new_requests = step(tier, requests, label::VERDICT, interval);
    let new_violations = step(tier, violations, label::OBJECTIVE, interval);
    let mut rules = vec![
        labelled(tier, mark(tier, requests)),
        record(tier, Recorded::RequestsStep, new_requests).with_comment(
            "Requests since the last evaluation. The four cases: a counter that grew, one that was\n\
             reset, a new one in a known process, and one in a process that had none before.",
        ),
        labelled(tier, mark(tier, violations)),
        record(tier, Recorded::ViolationsStep, new_violations),
        record(tier, Recorded::ObservedStep, elapsed(tier, interval)),
    ];

    let steps = tier.recorded(Recorded::RequestsStep, &[]);
    for window in windows(slo).into_iter().map(duration) {
        let sum = format!("sum_over_time({steps}[{window}])");
        rules.push(record(tier, Recorded::Requests, sum).with_label(label::WINDOW, &window));
    }

    let burn_rate = format!(
        "(1 - {}) / {}",
        tier.recorded(Recorded::Attainment, &[]),
        number(1.0 - slo.target(), 8)
    );
    let identity = tier.identity();
    let observed = tier.observed(slo.window());
    let enough = number(WEEK.div_duration_f64(slo.window()), 8);
    let budget_remaining = format!(
        "1 - {}\n  * on ({identity}) clamp_max(\n    {observed}\n    + ({observed} >= bool {enough}), 1)",
        tier.over(slo.window(), Recorded::BurnRate, &[]),
    );
    rules.extend([
        record(tier, Recorded::Attainment, attainment(tier, slo)),
        record(tier, Recorded::BurnRate, burn_rate),
        record(tier, Recorded::BudgetRemaining, budget_remaining).with_comment(
            "Prometheus may keep less than the window, so a week of history stands for all of it.",
        ),
    ]);
    rules
}

pub fn of_class(class: &Subject<'_>) -> Vec<Rule> {
    let (identity, tier) = (class.identity(), label::TIER);
    let requests = rate(class, metric::SLO_REQUESTS_TOTAL, &[GOOD]);
    let requests = format!("sum by ({identity}, {tier}) ({requests})");
    let tokens = rate(class, metric::GOOD_TOKENS_TOTAL, &[]);
    let tokens = format!("sum by ({identity}) ({tokens})");
    vec![
        labelled(class, mark(class, metric::GOOD_TOKENS_TOTAL)),
        record(class, Recorded::GoodputRequests, requests),
        record(class, Recorded::GoodputTokens, tokens),
    ]
}

/// The sum of what each replica calls for.
pub fn replicas_needed(scope: &Scope) -> Rule {
    let estimated = scope.raw(metric::DEMAND_RATIO, &[]);
    let cautious = scope.raw(metric::CAUTIOUS_DEMAND_RATIO, &[]);
    let fleet: Vec<_> = scope.kept().collect();
    let (fleet, replica) = (
        fleet.join(", "),
        [&fleet[..], &[INSTANCE]].concat().join(", "),
    );
    let least = format!("clamp_max({cautious} >= 0, 2)\n    or {cautious} != bool {cautious}");
    let expression = format!(
        "\
sum by ({fleet}) (
  {estimated} / {USED} > ({least})
  or {least}
  or on ({replica}) (1 - up == 1 and on ({replica}) last_over_time({cautious}[1h])))"
    );
    Rule::record(
        format!("fleet:{}_replicas:needed", scope.prefix()),
        expression,
    )
    .with_comment(
        "Caution alone at most doubles a fleet. A replica whose demand is unknown counts as one,\n\
         and so does a replica that can no longer be scraped.",
    )
}

fn record(subject: &Subject<'_>, series: Recorded, expression: String) -> Rule {
    labelled(subject, Rule::record(subject.name_of(series), expression))
}

/// The results have these labels already. Stating them tells `promtool` that the rules differ.
fn labelled(subject: &Subject<'_>, rule: Rule) -> Rule {
    let labels = subject.labels();
    labels.fold(rule, |rule, (name, value)| rule.with_label(name, value))
}

fn windows(slo: &Slo) -> BTreeSet<Duration> {
    let burns = burn::FAST.iter().chain(&burn::SLOW);
    let of_alerts = burns.flat_map(|burn| [burn.long, burn.short]);
    of_alerts.chain([slo.window()]).collect()
}

/// The seconds that a step covers. The first is taken to be of the usual length.
fn elapsed(tier: &Subject<'_>, interval: Duration) -> String {
    let (identity, steps) = (tier.identity(), tier.recorded(Recorded::RequestsStep, &[]));
    let (previous, usual) = (format!("timestamp({steps} {PREVIOUS})"), interval.as_secs());
    format!(
        "time() - max by ({identity}) ({previous})\nor {usual} * group by ({identity}) ({steps})"
    )
}

/// For every window at once. One with too few requests has no value.
fn attainment(tier: &Subject<'_>, slo: &Slo) -> String {
    let [good, miss, judged] =
        [GOOD, MISS, JUDGED].map(|v| tier.recorded(Recorded::Requests, &[v]));
    let sum = format!("sum without ({})", label::VERDICT);
    let enough = min_samples(slo);
    format!("{sum} ({good}\n  or 0 * {miss})\n/ ({sum} ({judged}) >= {enough})")
}
