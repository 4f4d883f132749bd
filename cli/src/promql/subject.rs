//! The class or tier that a rule is about, and the expressions that several rules need.

use std::time::Duration;

use goodput::Slo;
use goodput::metric::label;

use super::literal::{duration, quote};
use super::scope::{Recorded, Scope};

pub const GOOD: &str = r#"verdict="good""#;
pub const MISS: &str = r#"verdict="miss""#;
pub const EXCLUDED: &str = r#"verdict="excluded""#;
pub const UNJUDGED: &str = r#"verdict="unjudged""#;
pub const JUDGED: &str = r#"verdict=~"good|miss""#;

#[derive(Debug, Clone, Copy)]
pub struct Subject<'a> {
    pub scope: &'a Scope,
    class: &'a str,
    tier: Option<&'a str>,
    /// A label of requests, each of whose values gets results of its own.
    by: Option<&'a str>,
}

impl<'a> Subject<'a> {
    pub fn class(scope: &'a Scope, class: &'a str) -> Self {
        Self {
            scope,
            class,
            tier: None,
            by: None,
        }
    }

    pub fn tier(self, tier: &'a str) -> Self {
        let tier = Some(tier);
        Self { tier, ..self }
    }

    pub fn by(self, by: Option<&'a str>) -> Self {
        Self { by, ..self }
    }

    pub fn split_by(&self) -> Option<&'a str> {
        self.by
    }

    /// The class that it belongs to, as a whole.
    pub fn whole_class(&self) -> Self {
        Self::class(self.scope, self.class)
    }

    /// The labels that name it, with their values.
    pub fn labels(&self) -> impl Iterator<Item = (&'static str, &'a str)> + use<'a> {
        let tier = self.tier.map(|tier| (label::TIER, tier));
        std::iter::once((label::CLASS, self.class)).chain(tier)
    }

    /// The labels of its results.
    pub fn identity_labels(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let own = self.labels().map(|(name, _)| name);
        own.chain(self.by).chain(self.scope.kept())
    }

    /// The same, for `by (…)` and `on (…)`.
    pub fn identity(&self) -> String {
        Vec::from_iter(self.identity_labels()).join(", ")
    }

    /// Unique in the file, whatever the names hold.
    pub fn group_name(&self) -> String {
        let mut name = format!("goodput/{}", self.scope.prefix());
        name.extend(self.by.map(|label| format!(":{label}")));
        for (_, value) in self.labels() {
            name += &format!("/{}", value.replace('%', "%25").replace('/', "%2F"));
        }
        name
    }

    pub fn raw(&self, metric: &str, more: &[&str]) -> String {
        self.scope.raw(metric, &self.matchers(more))
    }

    pub fn mark_of(&self, counter: &str, more: &[&str]) -> String {
        self.scope.mark_of(counter, self.by, &self.matchers(more))
    }

    pub fn name_of_mark(&self, counter: &str) -> String {
        self.scope.name_of_mark(counter, self.by)
    }

    pub fn recorded(&self, series: Recorded, more: &[&str]) -> String {
        self.scope.recorded(series, self.by, &self.matchers(more))
    }

    pub fn name_of(&self, series: Recorded) -> String {
        self.scope.name_of(series, self.by)
    }

    /// A recorded series, over one of its windows.
    pub fn over(&self, window: Duration, series: Recorded, more: &[&str]) -> String {
        let window = format!("{}={}", label::WINDOW, quote(&duration(window)));
        self.recorded(series, &[&[window.as_str()], more].concat())
    }

    /// The requests of a window that have one of these verdicts.
    pub fn requests(&self, window: Duration, verdicts: &[&str]) -> String {
        let requests = self.over(window, Recorded::Requests, verdicts);
        format!("sum by ({}) ({requests})", self.identity())
    }

    /// The same for a window that is not recorded, from the steps that ended within it.
    pub fn requests_within(&self, window: Duration, verdicts: &[&str]) -> String {
        let steps = self.recorded(Recorded::RequestsStep, verdicts);
        let (identity, window) = (self.identity(), duration(window));
        format!("sum by ({identity}) (sum_over_time({steps}[{window}]))")
    }

    /// The share of a window for which Prometheus has data. Without it, a young Prometheus would
    /// take one bad hour for three bad days.
    pub fn observed(&self, window: Duration) -> String {
        let steps = self.recorded(Recorded::ObservedStep, &[]);
        let (range, seconds) = (duration(window), window.as_secs_f64());
        format!("clamp_max(sum_over_time({steps}[{range}]) / {seconds}, 1)")
    }

    /// Names are only ever compared with `=`, so none can act as a pattern.
    fn matchers(&self, more: &[&str]) -> Vec<String> {
        let own = self.labels();
        let own = own.map(|(name, value)| format!("{name}={}", quote(value)));
        own.chain(more.iter().map(|&text| text.to_owned()))
            .collect()
    }
}

/// The judged requests that a window needs. Never zero, which would let in 0 ÷ 0.
pub fn min_samples(slo: &Slo) -> u64 {
    slo.min_samples().max(1)
}
