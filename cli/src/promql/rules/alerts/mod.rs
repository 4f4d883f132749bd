//! The alerts. Each has an entry in `docs/runbook.md` under its own name.
//!
//! An outage needs `min_samples` misses in five minutes, or five open requests of which one is
//! silent too long. The second case needs `min_samples` requests in the last day, and does not apply
//! to a value of `--by`.
//!
//! With `--by`, the class's own alerts stay, because an outage can hit many tenants that are each
//! too small to show it.

mod replicas;

use std::time::Duration;

use goodput::metric::{self, label};
use goodput::{Class, Objective, Slo};

use super::RuleArgs;
use super::yaml::Rule;
use crate::promql::INSTANCE;
use crate::promql::burn::{self, Burn, LOW_BUDGET};
use crate::promql::literal::{DAY, HOUR, MINUTE, duration, number, percent};
use crate::promql::scope::{Recorded, Scope};
use crate::promql::selector::PREFIX_LABEL;
use crate::promql::subject::{EXCLUDED, MISS, Subject, UNJUDGED, min_samples};

const PAGE: &str = "page";
const TICKET: &str = "ticket";

/// At a strict target one miss is a high burn rate, but fewer than this many are no pattern.
const FEWEST_MISSES: u64 = 5;

/// The share of unjudged requests above which the attainment no longer speaks for the class.
const MAX_UNJUDGED: f64 = 0.05;

/// A share that a few stray requests cannot keep an alert from reaching.
const NEARLY_ALL: f64 = 0.95;

/// The verdicts of requests that were answered and broke no limit.
const ANSWERED: &str = r#"verdict=~"good|unjudged""#;

const CLASS: &str = "{{ $labels.class }}";
const REPLICA: &str = "{{ $labels.instance }}";
const CLASS_AND_TIER: &str = "{{ $labels.class }} ({{ $labels.tier }})";

pub fn of_tier(tier: &Subject<'_>, slo: &Slo, args: &RuleArgs) -> Vec<Rule> {
    let alerts = [
        burning(tier, slo, "GoodputFastBurn", PAGE, burn::FAST, "fast"),
        burning(tier, slo, "GoodputSlowBurn", TICKET, burn::SLOW, "steadily"),
        budget_low(tier, slo),
    ];
    alerts.map(|alert| alert.into_rule(tier, args)).into()
}

/// It follows the counts in their own group, where it is not an evaluation late.
pub fn of_main_tier(main: &Subject<'_>, class: &Class, args: &RuleArgs) -> Rule {
    outage(main, class.slo(), too_silent(class, args), args.interval).into_rule(main, args)
}

pub fn of_class(subject: &Subject<'_>, class: &Class, args: &RuleArgs) -> Vec<Rule> {
    let main = subject.tier(class.tiers().next().map_or("main", |(name, _)| name));
    let (slo, max_excluded) = (class.slo(), args.alerts.max_excluded);
    let mut rules = vec![
        stream_silent(subject, too_silent(class, args)).into_rule(subject, args),
        replicas::worse(&main, slo).into_rule(&main, args),
        many_excluded(&main, slo, max_excluded).into_rule(&main, args),
        all_excluded(&main, slo, max_excluded.max(NEARLY_ALL)).into_rule(&main, args),
    ];
    // Each tier has its own limits, so one may lack data that the others do not need.
    for (name, slo) in class.tiers() {
        let tier = subject.tier(name);
        rules.push(many_unjudged(&tier, slo).into_rule(&tier, args));
    }
    rules
}

pub fn of_absence(class: &Subject<'_>, args: &RuleArgs) -> Rule {
    metrics_absent(class).into_rule(class, args)
}

pub fn of_replicas(scope: &Scope, args: &RuleArgs) -> Rule {
    replicas::out(scope).into_classless_rule(scope, args)
}

#[derive(Debug, Default)]
struct Alert {
    name: &'static str,
    severity: &'static str,
    comment: String,
    condition: String,
    held_for: Option<Duration>,
    /// A Go template, like the description. Names enter it only through `$labels`.
    summary: String,
    description: String,
}

impl Alert {
    fn into_classless_rule(self, scope: &Scope, args: &RuleArgs) -> Rule {
        let link = format!("{}#{}", args.alerts.runbook_url, self.name.to_lowercase());
        Rule::alert(self.name, self.condition, self.held_for)
            .with_comment(&self.comment)
            .with_label("severity", self.severity)
            .with_label(PREFIX_LABEL, scope.prefix())
            .with_annotation("summary", self.summary)
            .with_annotation("description", self.description)
            .with_annotation("runbook_url", verbatim(&link))
    }

    fn into_rule(self, subject: &Subject<'_>, args: &RuleArgs) -> Rule {
        let mut rule = self.into_classless_rule(subject.scope, args);
        for (name, value) in subject.labels() {
            rule = rule.with_label(name, &verbatim(value));
        }
        // The alert has this label already. Stating it tells `promtool` that the rules differ.
        if let Some(name) = subject.split_by() {
            rule = rule.with_label(name, &format!("{{{{ $labels.{name} }}}}"));
        }
        rule
    }
}

/// A Go template that expands to `text`.
fn verbatim(text: &str) -> String {
    text.replace("{{", "{{ `{{` }}")
}

/// `who`, followed by the value that the alert is about, if the rules are split by a label.
fn named(who: &str, subject: &Subject<'_>) -> String {
    match subject.split_by() {
        Some(name) => format!("{who} for {name} {{{{ $labels.{name} | printf `%q` }}}}"),
        None => who.to_owned(),
    }
}

/// A template that names the objectives that failed within `window`, the most frequent first.
///
/// As a label, a change of the worst objective would end the alert and start another.
fn failing(tier: &Subject<'_>, window: Duration) -> String {
    let (steps, window) = (tier.name_of(Recorded::ViolationsStep), duration(window));
    failing_in(tier.identity_labels(), |matchers| {
        format!("sum_over_time({steps}{{{matchers}}}[{window}])")
    })
}

/// `counts` gives the query for each objective's failures, from matchers on these labels of the alert.
fn failing_in<'a>(
    labels: impl Iterator<Item = &'a str>,
    counts: impl FnOnce(String) -> String,
) -> String {
    let (matchers, values): (Vec<_>, Vec<_>) = labels
        .map(|name| (format!("{name}=%q"), format!("$labels.{name}")))
        .unzip();
    let query = format!("sort_desc({} > 0)", counts(matchers.join(", ")));
    let values = values.join(" ");
    let each = "{{ if $i }}, {{ end }}{{ $found.Labels.objective }}{{ else }}none yet{{ end }}";
    format!("Failing: {{{{ range $i, $found := printf `{query}` {values} | query }}}}{each}.")
}

fn fewest_misses(slo: &Slo) -> u64 {
    FEWEST_MISSES.min(min_samples(slo))
}

fn enough_misses(tier: &Subject<'_>, slo: &Slo, window: Duration) -> String {
    format!(
        "{} >= {}",
        tier.requests(window, &[MISS]),
        fewest_misses(slo)
    )
}

fn promise(slo: &Slo) -> String {
    let (target, window) = (percent(slo.target()), duration(slo.window()));
    format!("The target is {target} over {window}.")
}

/// Both pairs of windows make one alert, so that one incident is one notification.
fn burning(
    tier: &Subject<'_>,
    slo: &Slo,
    name: &'static str,
    severity: &'static str,
    burns: [Burn; 2],
    pace: &str,
) -> Alert {
    let identity = tier.identity();
    let conditions = burns.map(|burn| {
        let [long, short] = [burn.long, burn.short].map(|w| tier.over(w, Recorded::BurnRate, &[]));
        let (factor, observed) = (burn.factor(slo), tier.observed(burn.long));
        let misses = enough_misses(tier, slo, burn.long);
        format!(
            "(
  max by ({identity}) ({short}) > {factor}
  and {long}
    * on ({identity}) {observed} > {factor}
  and {misses}
)"
        )
    });
    let (who, failing) = (named(CLASS_AND_TIER, tier), failing(tier, burns[1].short));
    Alert {
        name,
        severity,
        comment: burns.map(|burn| burn.explain(slo)).join("\n"),
        condition: conditions.join(" or "),
        summary: format!("{who} is spending its error budget {pace}. {failing}"),
        description: format!(
            "The burn rate is {{{{ $value | printf `%.1f` }}}}, where 1 spends exactly the budget. {}",
            promise(slo)
        ),
        ..Alert::default()
    }
}

fn budget_low(tier: &Subject<'_>, slo: &Slo) -> Alert {
    let (low, failing) = (percent(LOW_BUDGET), failing(tier, slo.window()));
    let who = named(CLASS_AND_TIER, tier);
    Alert {
        name: "GoodputBudgetLow",
        severity: TICKET,
        condition: format!(
            "{} < {LOW_BUDGET}\nand {}",
            tier.recorded(Recorded::BudgetRemaining, &[]),
            enough_misses(tier, slo, slo.window())
        ),
        summary: format!("{who} has under {low} of its error budget left. {failing}"),
        description: format!(
            "{{{{ $value | humanizePercentage }}}} is left. {}",
            promise(slo)
        ),
        ..Alert::default()
    }
}

/// A burn rate needs several minutes to outweigh the good hour before, and a loose target longer.
/// Clients that wait for a hung service send nothing more, so their few misses may never do so.
fn outage(main: &Subject<'_>, slo: &Slo, silence: Duration, interval: Duration) -> Alert {
    // Half a step short, so that it holds a minute's steps whether or not Prometheus includes the
    // start of a range, which version 2 does and version 3 does not.
    let last_minute = MINUTE.max(interval) - interval / 2;
    let [answered_now, missing_now] =
        [ANSWERED, MISS].map(|v| main.requests_within(last_minute, &[v]));
    let [answered, misses] = [ANSWERED, MISS].map(|verdict| main.requests(5 * MINUTE, &[verdict]));
    let (enough, several) = (min_samples(slo), fewest_misses(slo));

    // A burst of misses that has stopped, as when a replica is shut down, is no outage yet.
    let mut signs = format!(
        "\
  {misses} >= {enough}
    unless ({answered} > 0
      unless {missing_now} > 0)"
    );
    // The gauges know no label of requests.
    if main.split_by().is_none() {
        let class = main.whole_class();
        let (identity, silent) = (class.identity(), is_silent(&class, silence));
        let open = class.raw(metric::REQUESTS_IN_FLIGHT, &[]);
        let (usual, missed) = (main.requests(DAY, &[]), main.requests(30 * MINUTE, &[MISS]));
        signs += &format!(
            "
  or {usual} >= {enough}
    and on ({identity}) {silent}
    and on ({identity}) sum by ({identity}) ({open}) >= {several}
    unless ({answered} > 0
      unless {missed} >= {several})"
        );
    }
    let (who, failing) = (named(CLASS, main), failing(main, HOUR));
    Alert {
        name: "GoodputOutage",
        severity: PAGE,
        comment: "Nothing is good, while requests go on missing or several are stuck.".to_owned(),
        condition: format!("(\n  {signs}\n)\nunless {answered_now} > 0"),
        held_for: Some(MINUTE),
        summary: format!("{who} has no good requests. {failing}"),
        description: "For 2m or more, every request has missed or is still waiting.".to_owned(),
    }
}

/// Twice the longest silence that the limits of some tier allow a good request. A limit that grows
/// with the request counts at its `max`.
fn too_silent(class: &Class, args: &RuleArgs) -> Duration {
    if let Some(given) = args.alerts.max_silence {
        return given;
    }
    let loosest = |objective| {
        let tiers = class.tiers();
        tiers.filter_map(|(_, slo)| slo.limit(objective)).max()
    };
    // No answer begins before the first chunk, so `ttfa` bounds the wait for that too.
    let first = loosest(Objective::Ttft).or(loosest(Objective::Ttfa));
    let gap = loosest(Objective::MaxGap);
    let whole = loosest(Objective::E2e).or(loosest(Objective::Ttlt));
    let allowed = match (first, gap) {
        (Some(first), Some(gap)) => first.max(gap),
        _ => whole.unwrap_or(first.or(gap).unwrap_or_default().max(5 * MINUTE)),
    };
    allowed.saturating_mul(2).max(MINUTE)
}

fn is_silent(class: &Subject<'_>, silence: Duration) -> String {
    let longest = class.raw(metric::LONGEST_SILENCE_SECONDS, &[]);
    let (identity, seconds) = (class.identity(), silence.as_secs_f64());
    format!("max by ({identity}, {INSTANCE}) ({longest}) > {seconds}")
}

fn stream_silent(class: &Subject<'_>, silence: Duration) -> Alert {
    Alert {
        name: "GoodputStreamSilent",
        severity: TICKET,
        condition: is_silent(class, silence),
        summary: format!(
            "{CLASS} has a request on {REPLICA} that has been silent for over {}. \
             Failing: max_gap, or ttft if it has no token yet.",
            duration(silence)
        ),
        description: "The longest silence is {{ $value | humanizeDuration }}.".to_owned(),
        ..Alert::default()
    }
}

/// Whether more than `share` of the requests of `window` have this verdict.
fn is_frequent(
    tier: &Subject<'_>,
    slo: &Slo,
    window: Duration,
    verdict: &str,
    share: f64,
) -> String {
    let (some, all) = (
        tier.requests(window, &[verdict]),
        tier.requests(window, &[]),
    );
    let (enough, limit) = (min_samples(slo), number(share, 8));
    format!("{some}\n/ ({all} >= {enough}) > {limit}")
}

fn many_unjudged(tier: &Subject<'_>, slo: &Slo) -> Alert {
    Alert {
        name: "GoodputManyUnjudged",
        severity: TICKET,
        condition: is_frequent(tier, slo, HOUR, UNJUDGED, MAX_UNJUDGED),
        held_for: Some(15 * MINUTE),
        summary: format!(
            "{CLASS_AND_TIER} cannot judge over {} of its requests, so its attainment leaves them out.",
            percent(MAX_UNJUDGED)
        ),
        description: "{{ $value | humanizePercentage }} of the last hour's requests lacked the \
                      data for a limit."
            .to_owned(),
        ..Alert::default()
    }
}

fn many_excluded(main: &Subject<'_>, slo: &Slo, share: f64) -> Alert {
    Alert {
        name: "GoodputManyExcluded",
        severity: TICKET,
        condition: is_frequent(main, slo, HOUR, EXCLUDED, share),
        held_for: Some(15 * MINUTE),
        summary: format!(
            "{CLASS} excludes over {} of its requests, so no objective is judged on them.",
            percent(share)
        ),
        description: "{{ $value | humanizePercentage }} of the last hour's requests were invalid, \
                      unreadable or cancelled in time."
            .to_owned(),
        ..Alert::default()
    }
}

/// A service that refuses everything as the caller's mistake spends no budget, and serves nobody.
fn all_excluded(main: &Subject<'_>, slo: &Slo, share: f64) -> Alert {
    Alert {
        name: "GoodputAllExcluded",
        severity: PAGE,
        condition: is_frequent(main, slo, 30 * MINUTE, EXCLUDED, share),
        held_for: Some(15 * MINUTE),
        summary: format!("{CLASS} excludes nearly every request, so it may be serving nobody."),
        description: "{{ $value | humanizePercentage }} of the last half hour's requests were \
                      invalid, unreadable or cancelled in time."
            .to_owned(),
        ..Alert::default()
    }
}

/// The gauge is there with or without traffic. `absent` cannot tell that one fleet of several has
/// gone, so a fleet is also missed for an hour after it was last seen.
fn metrics_absent(class: &Subject<'_>) -> Alert {
    let gauge = class.raw(metric::SLO_TARGET_RATIO, &[]);
    let mut condition = format!("absent_over_time({gauge}[3m])");
    if !class.scope.kept().all(|name| class.scope.pins(name)) {
        let seen = format!("group by ({})", class.identity());
        condition = format!(
            "\
(
  {seen} (last_over_time({gauge}[1h]))
  unless {seen} (last_over_time({gauge}[3m]))
)
or on ({}) {condition}",
            label::CLASS
        );
    }
    Alert {
        name: "GoodputMetricsAbsent",
        severity: PAGE,
        condition,
        held_for: Some(2 * MINUTE),
        summary: format!("{CLASS} has no metrics, so no objective can be judged."),
        description: "No replica has been scraped for 5m.".to_owned(),
        ..Alert::default()
    }
}
