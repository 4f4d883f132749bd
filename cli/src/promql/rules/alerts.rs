//! The alerts. Each has an entry in `docs/runbook.md` under its own name.

use std::time::Duration;

use goodput::metric::{self, label};
use goodput::{Class, Objective, Slo};

use super::AlertArgs;
use super::yaml::Rule;
use crate::promql::burn::{self, Burn, LOW_BUDGET};
use crate::promql::literal::{DAY, HOUR, MINUTE, duration, number, percent};
use crate::promql::scope::Recorded;
use crate::promql::selector::PREFIX_LABEL;
use crate::promql::subject::{EXCLUDED, GOOD, MISS, Subject, min_samples};

const PAGE: &str = "page";
const TICKET: &str = "ticket";

/// At a strict target one miss is a high burn rate, but fewer than this many are no pattern.
const FEWEST_MISSES: u64 = 5;

const CLASS: &str = "{{ $labels.class }}";
const CLASS_AND_TIER: &str = "{{ $labels.class }} ({{ $labels.tier }})";

pub fn of_tier(tier: &Subject<'_>, slo: &Slo, args: &AlertArgs) -> Vec<Rule> {
    let alerts = [
        burning(tier, slo, "GoodputFastBurn", PAGE, burn::FAST, "fast"),
        burning(tier, slo, "GoodputSlowBurn", TICKET, burn::SLOW, "steadily"),
        budget_low(tier, slo),
    ];
    alerts.map(|alert| alert.into_rule(tier, args)).into()
}

pub fn of_class(subject: &Subject<'_>, class: &Class, args: &AlertArgs) -> Vec<Rule> {
    let silence = args.max_silence.unwrap_or_else(|| too_silent(class));
    let main = subject.tier(class.tiers().next().map_or("main", |(name, _)| name));
    vec![
        outage(subject, &main, class.slo(), silence).into_rule(&main, args),
        stream_silent(subject, silence).into_rule(subject, args),
        many_excluded(&main, class.slo(), args.max_excluded).into_rule(&main, args),
        metrics_absent(subject).into_rule(subject, args),
    ]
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
    fn into_rule(self, subject: &Subject<'_>, args: &AlertArgs) -> Rule {
        let link = format!("{}#{}", args.runbook_url, self.name.to_lowercase());
        let mut rule = Rule::alert(self.name, self.condition, self.held_for)
            .with_comment(&self.comment)
            .with_label("severity", self.severity)
            .with_label(PREFIX_LABEL, subject.scope.prefix())
            .with_annotation("summary", self.summary)
            .with_annotation("description", self.description)
            .with_annotation("runbook_url", verbatim(&link));
        for (name, value) in subject.labels() {
            rule = rule.with_label(name, &verbatim(value));
        }
        rule
    }
}

/// A Go template that expands to `text`.
fn verbatim(text: &str) -> String {
    text.replace("{{", "{{ `{{` }}")
}

/// A template that names the objectives that failed within `window`, the most frequent first.
///
/// As a label, a change of the worst objective would end the alert and start another.
fn failing(tier: &Subject<'_>, window: Duration) -> String {
    let own = tier.labels().map(|(name, _)| name);
    let (matchers, values): (Vec<_>, Vec<_>) = (own.chain(tier.scope.kept()))
        .map(|name| (format!("{name}=%q"), format!("$labels.{name}")))
        .unzip();
    let steps = tier.scope.name_of(Recorded::ViolationsStep);
    let (matchers, values, window) = (matchers.join(", "), values.join(" "), duration(window));
    let query = format!("sort_desc(sum_over_time({steps}{{{matchers}}}[{window}]) > 0)");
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
    let failing = failing(tier, burns[1].short);
    Alert {
        name,
        severity,
        comment: burns.map(|burn| burn.explain(slo)).join("\n"),
        condition: conditions.join(" or "),
        summary: format!("{CLASS_AND_TIER} is spending its error budget {pace}. {failing}"),
        description: format!(
            "The burn rate is {{{{ $value | printf `%.1f` }}}}, where 1 spends exactly the budget. {}",
            promise(slo)
        ),
        ..Alert::default()
    }
}

fn budget_low(tier: &Subject<'_>, slo: &Slo) -> Alert {
    let (low, failing) = (percent(LOW_BUDGET), failing(tier, slo.window()));
    Alert {
        name: "GoodputBudgetLow",
        severity: TICKET,
        condition: format!(
            "{} < {LOW_BUDGET}\nand {}",
            tier.recorded(Recorded::BudgetRemaining, &[]),
            enough_misses(tier, slo, slo.window())
        ),
        summary: format!("{CLASS_AND_TIER} has under {low} of its error budget left. {failing}"),
        description: format!(
            "{{{{ $value | humanizePercentage }}}} is left. {}",
            promise(slo)
        ),
        ..Alert::default()
    }
}

/// Clients that wait for a hung service send nothing more, so their few misses may never outweigh
/// the good hour before. A loose target is slow to burn, too.
fn outage(class: &Subject<'_>, main: &Subject<'_>, slo: &Slo, silence: Duration) -> Alert {
    let (recent, enough) = (5 * MINUTE, min_samples(slo));
    let (misses, good) = (
        main.requests(recent, &[MISS]),
        main.requests(recent, &[GOOD]),
    );
    let usual = main.requests(DAY, &[]);
    let (identity, silent) = (class.identity(), is_silent(class, silence));
    let open = class.raw(metric::REQUESTS_IN_FLIGHT, &[]);
    let several = fewest_misses(slo);
    Alert {
        name: "GoodputOutage",
        severity: PAGE,
        condition: format!(
            "\
(
  {misses} >= {enough}
  or {usual} >= {enough}
    and on ({identity}) {silent}
    and on ({identity}) sum by ({identity}) ({open}) >= {several}
)
unless {good} > 0"
        ),
        held_for: Some(2 * MINUTE),
        summary: format!("{CLASS} has no good requests. {}", failing(main, HOUR)),
        description: "For over 5m every request has missed or is still waiting.".to_owned(),
        ..Alert::default()
    }
}

/// Twice the longest silence that the limits of some tier allow a good request.
fn too_silent(class: &Class) -> Duration {
    let loosest = |objective| {
        class
            .tiers()
            .filter_map(|(_, slo)| slo.limit(objective))
            .max()
    };
    let (ttft, gap) = (loosest(Objective::Ttft), loosest(Objective::MaxGap));
    let whole = loosest(Objective::E2e).or(loosest(Objective::Ttlt));
    let allowed = match (ttft, gap) {
        (Some(ttft), Some(gap)) => ttft.max(gap),
        _ => whole.unwrap_or(ttft.or(gap).unwrap_or_default().max(5 * MINUTE)),
    };
    allowed.saturating_mul(2).max(MINUTE)
}

fn is_silent(class: &Subject<'_>, silence: Duration) -> String {
    let longest = class.raw(metric::LONGEST_SILENCE_SECONDS, &[]);
    format!(
        "max by ({}) ({longest}) > {}",
        class.identity(),
        silence.as_secs_f64()
    )
}

fn stream_silent(class: &Subject<'_>, silence: Duration) -> Alert {
    Alert {
        name: "GoodputStreamSilent",
        severity: TICKET,
        condition: is_silent(class, silence),
        summary: format!(
            "{CLASS} has a request that has been silent for over {}. \
             Failing: max_gap, or ttft if it has no token yet.",
            duration(silence)
        ),
        description: "The longest silence is {{ $value | humanizeDuration }}.".to_owned(),
        ..Alert::default()
    }
}

fn many_excluded(main: &Subject<'_>, slo: &Slo, share: f64) -> Alert {
    let (excluded, all) = (main.requests(HOUR, &[EXCLUDED]), main.requests(HOUR, &[]));
    let (enough, limit) = (min_samples(slo), number(share, 8));
    Alert {
        name: "GoodputManyExcluded",
        severity: TICKET,
        condition: format!("{excluded}\n/ ({all} >= {enough}) > {limit}"),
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
