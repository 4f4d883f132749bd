//! Writing a [`Config`] as a file. What was not set is left out, so what is implied stays implied.

use std::collections::BTreeSet;
use std::time::Duration;

use toml::{Table, Value};

use super::Config;
use super::histograms::Histograms;
use crate::support::micros::DAY;
use crate::{Class, Ending, Growing, Label, MissOn, Objective, Slo};

impl Config {
    /// The text of a configuration file that means the same, for [`from_toml`](Self::from_toml) or
    /// for the command's `--config`. Tiers and stages come in the order of their names.
    ///
    /// ```
    /// use goodput::{Config, Monitor, Preset, Slo};
    ///
    /// let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
    /// let text = monitor.config().to_toml();
    /// assert_eq!(Config::from_toml(&text)?, *monitor.config());
    /// # Ok::<(), goodput::Error>(())
    /// ```
    pub fn to_toml(&self) -> String {
        let (naming, own) = (&self.naming, self.vocabulary.0.as_deref());
        let classes = self.classes().map(|(name, it)| (name, class(it)));
        let labels = self.labels().map(|(name, it)| (name, label(it)));
        let statuses = own.iter().flat_map(|own| &own.statuses);
        let statuses = statuses.map(|(status, outcome)| (status, outcome.as_str()));
        let words = own.iter().flat_map(|own| &own.words);
        let words = words.map(|(word, &meaning)| (word, ending(meaning)));
        let file = table([
            ("default_class", Some(self.default_class().into())),
            ("class", named(classes)),
            ("prefix", naming.prefix.as_deref().map(Value::from)),
            ("models", listed(&naming.models)),
            ("max_models", naming.models.max_values.map(count)),
            ("label", named(labels)),
            ("max_combinations", naming.max_combinations.map(count)),
            ("histograms", named(histograms(&naming.histograms))),
            ("statuses", named(statuses)),
            ("finish_words", named(words)),
        ]);
        file.to_string()
    }
}

fn class(class: &Class) -> Table {
    let tiers = class.tiers().skip(1).map(|(name, slo)| (name, tier(slo)));
    let stages = class.stages().map(|(name, budget)| (name, time(budget)));
    let mut keys = tier(class.slo());
    keys.extend(table([
        ("reading_pace", class.slo().policy.reading_pace.map(time)),
        ("tier", named(tiers)),
        ("stages", named(stages)),
    ]));
    keys
}

fn tier(slo: &Slo) -> Table {
    let (policy, has_limits) = (slo.policy, slo.limits().next().is_some());
    let lacks = |objective| slo.limit(objective).is_none();
    let allows_any_gap = has_limits && lacks(Objective::MaxGap) && lacks(Objective::E2e);
    let events = MissOn::ALL.iter().filter(|&&event| slo.misses_on(event));
    let events: Vec<_> = events.map(|event| event.as_str()).collect();
    let mut keys = table([
        ("completion_only", (!has_limits).then_some(true.into())),
        ("max_gap", allows_any_gap.then(|| "none".into())),
        ("target", Some(slo.target().into())),
        ("window", policy.window.map(time)),
        ("min_samples", policy.min_samples.map(count)),
        ("cancelled", policy.cancelled.map(|it| it.as_str().into())),
        ("miss_on", policy.miss_on.map(|_| events.into())),
    ]);
    for (objective, limit) in slo.limits().filter(|it| !slo.is_implied(it.0)) {
        let limit = slo.growing(objective).map_or_else(|| time(limit), growing);
        keys.insert(objective.to_string(), limit);
    }
    keys
}

fn growing(limit: Growing) -> Value {
    let rate = |rate: Duration| (!rate.is_zero()).then(|| time(rate));
    Value::Table(table([
        ("base", Some(time(limit.base))),
        ("per_1k_input", rate(limit.per_1k_input)),
        ("per_output_token", rate(limit.per_output_token)),
        ("max", Some(time(limit.max))),
    ]))
}

fn label(label: &Label) -> Table {
    table([
        ("values", listed(label)),
        ("max_values", label.max_values.map(count)),
        ("histograms", label.has_histograms().then_some(true.into())),
        ("windows", label.has_windows().then_some(true.into())),
    ])
}

fn listed(label: &Label) -> Option<Value> {
    let values = label.listed();
    (!values.is_empty()).then(|| values.to_vec().into())
}

fn histograms(histograms: &Histograms) -> Table {
    let list =
        |names: &BTreeSet<String>| Value::Array(names.iter().cloned().map(Value::from).collect());
    table([
        ("keep", histograms.keep.as_ref().map(list)),
        ("ladder", histograms.is_coarse.then(|| "coarse".into())),
    ])
}

fn ending(ending: Ending) -> &'static str {
    match ending {
        Ending::Finished(finish) => finish.as_str(),
        Ending::Broken(outcome) => outcome.as_str(),
    }
}

fn time(time: Duration) -> Value {
    let day = Duration::from_micros(DAY).as_nanos();
    // `humantime` would write a window of 90 days in months of 30.44.
    match time.as_nanos() % day {
        0 => format!("{}d", time.as_nanos() / day).into(),
        _ => humantime::format_duration(time).to_string().into(),
    }
}

/// TOML has no larger integer, and no count ever gets that far.
fn count(count: impl TryInto<i64>) -> Value {
    count.try_into().unwrap_or(i64::MAX).into()
}

/// A table of the keys that have a value.
fn table<const N: usize>(keys: [(&str, Option<Value>); N]) -> Table {
    let set = |(key, value): (&str, Option<Value>)| Some((key.to_owned(), value?));
    keys.into_iter().filter_map(set).collect()
}

/// A table of these entries, unless there are none.
fn named(entries: impl IntoIterator<Item = (impl ToString, impl Into<Value>)>) -> Option<Value> {
    let entries = entries.into_iter();
    let table: Table = entries
        .map(|(name, it)| (name.to_string(), it.into()))
        .collect();
    (!table.is_empty()).then(|| table.into())
}
