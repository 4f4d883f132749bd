//! The recording rules.
//!
//! Each evaluation counts the requests since the last one, over the whole fleet. Every window is a
//! sum of those counts, so a ratio is weighted by requests, an idle stretch adds zero rather than
//! NaN, and 28 days cost three series however many replicas have come and gone.

use std::collections::BTreeSet;
use std::time::Duration;

use goodput::Slo;
use goodput::metric::{self, label};

use super::burn;
use super::promql::{duration, number};
use super::scope::Recorded;
use super::subject::{GOOD, JUDGED, MISS, Subject, min_samples};
use super::yaml::Rule;

/// How long a counter's last value is remembered while its target cannot be scraped.
const MEMORY: &str = "15m";

pub fn of_tier(tier: &Subject<'_>, slo: &Slo, interval: Duration) -> Vec<Rule> {
    let identity = tier.identity();
    let requests = step(tier, metric::SLO_REQUESTS_TOTAL, label::VERDICT, interval);
    let violations = step(
        tier,
        metric::SLO_VIOLATIONS_TOTAL,
        label::OBJECTIVE,
        interval,
    );
    let steps = tier.recorded(Recorded::RequestsStep, &[]);
    let observed = format!("{} * group by ({identity}) ({steps})", interval.as_secs());
    let mut rules = vec![
        record(tier, Recorded::RequestsStep, requests).with_comment(
            "Requests since the last evaluation. The four cases: a counter that grew, one that was\n\
             reset, a new one in a known process, and one in a process not seen before.",
        ),
        record(tier, Recorded::ViolationsStep, violations),
        record(tier, Recorded::ObservedStep, observed),
    ];

    for window in windows(slo).into_iter().map(duration) {
        let sum = format!("sum_over_time({steps}[{window}])");
        rules.push(record(tier, Recorded::Requests, sum).with_label(label::WINDOW, &window));
    }

    let burn_rate = format!(
        "(1 - {}) / {}",
        tier.recorded(Recorded::Attainment, &[]),
        number(1.0 - slo.target(), 8)
    );
    let budget_remaining = format!(
        "1 - {}\n  * on ({identity}) {}",
        tier.over(slo.window(), Recorded::BurnRate, &[]),
        tier.observed(slo.window())
    );
    let good = tier.raw(metric::SLO_REQUESTS_TOTAL, &[GOOD]);
    rules.extend([
        record(tier, Recorded::Attainment, attainment(tier, slo)),
        record(tier, Recorded::BurnRate, burn_rate),
        record(tier, Recorded::BudgetRemaining, budget_remaining),
        record(tier, Recorded::GoodputRequests, per_second(tier, &good)),
    ]);
    rules
}

pub fn token_goodput(class: &Subject<'_>) -> Rule {
    let tokens = class.raw(metric::GOOD_TOKENS_TOTAL, &[]);
    record(class, Recorded::GoodputTokens, per_second(class, &tokens))
}

fn record(subject: &Subject<'_>, series: Recorded, expression: String) -> Rule {
    let rule = Rule::record(subject.scope.name_of(series), expression);
    // The results have these labels already. Stating them tells `promtool` that the rules differ.
    let labels = subject.labels();
    labels.fold(rule, |rule, (name, value)| rule.with_label(name, value))
}

fn windows(slo: &Slo) -> BTreeSet<Duration> {
    let burns = burn::FAST.iter().chain(&burn::SLOW);
    let of_alerts = burns.flat_map(|burn| [burn.long, burn.short]);
    of_alerts.chain([slo.window()]).collect()
}

/// How much a counter grew in one step, by the label `split`.
///
/// `increase` would extrapolate, and would lose the first value of a series that appears with a
/// model's first request. That value counts only if the process was being scraped already:
/// otherwise it may be weeks of history, seen by a new Prometheus or under new labels.
fn step(tier: &Subject<'_>, counter: &str, split: &str, interval: Duration) -> String {
    // A scrape is stored under the time at which it began, so the last moments are still filling.
    let lag = interval / 2;
    let (end, start) = (duration(lag), duration(lag + interval));
    let (identity, interval) = (tier.identity(), duration(interval));
    let counter = tier.raw(counter, &[]);
    let gauge = tier.raw(metric::SLO_TARGET_RATIO, &[]);

    let now = format!("last_over_time({counter}[{MEMORY}] offset {end})");
    let before = format!("last_over_time({counter}[{MEMORY}] offset {start})");
    let peak = format!("max_over_time({counter}[{interval}] offset {end})");
    let first = format!("min_over_time({counter}[{interval}] offset {end})");
    let known = format!("last_over_time({gauge}[{MEMORY}] offset {start})");
    let model = label::MODEL;
    format!(
        "\
sum by ({identity}, {split}) (
  (
    {now}
      - {before} >= 0
    unless {now}
      < {peak}
  ) or (
    {now}
      + clamp_min({peak}
        - {before}, 0)
  ) or (
    {now}
    and ignoring ({model}, {split}) {known}
  ) or (
    {now}
      - {first}
  )
)"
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

fn per_second(subject: &Subject<'_>, counter: &str) -> String {
    format!("sum by ({}) (rate({counter}[5m]))", subject.identity())
}
