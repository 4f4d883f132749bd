//! The dashboard's PromQL, with Grafana's variables in it.

use goodput::metric::{self, label};

use crate::promql::scope::{Recorded, Scope};

#[derive(Debug)]
pub struct Queries<'a> {
    scope: &'a Scope,
}

impl<'a> Queries<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self { scope }
    }

    /// The labels that get a menu to choose fleets by.
    pub fn fleet_labels(&self) -> impl Iterator<Item = &str> {
        self.scope.kept().filter(|name| !self.scope.pins(name))
    }

    /// A legend for a recorded series, of which each fleet has its own.
    pub fn per_fleet(&self, legend: &str) -> String {
        let fleets = self.fleet_labels().map(|name| format!(" {{{{{name}}}}}"));
        legend.to_owned() + &fleets.collect::<String>()
    }

    /// A series that every replica has for every class, with or without traffic.
    pub fn anchor(&self) -> String {
        self.unfiltered(metric::SLO_TARGET_RATIO)
    }

    pub fn unfiltered(&self, metric: &str) -> String {
        self.choose(&[], |own| self.scope.raw(metric, own), &[])
    }

    /// A gauge of the chosen class. Gauges have no model.
    pub fn gauge(&self, metric: &str, more: &[&str]) -> String {
        self.choose(&self.menus(), |own| self.scope.raw(metric, own), more)
    }

    pub fn recorded(&self, series: Recorded, more: &[&str]) -> String {
        self.choose(&self.menus(), |own| self.scope.recorded(series, own), more)
    }

    /// A counter of the chosen class and models.
    pub fn counter(&self, metric: &str, more: &[&str]) -> String {
        let menus = [self.menus(), vec![label::MODEL]].concat();
        self.choose(&menus, |own| self.scope.raw(metric, own), more)
    }

    fn each_rate(&self, metric: &str, more: &[&str]) -> String {
        format!("rate({}[$__rate_interval])", self.counter(metric, more))
    }

    /// The fleet's rate, split by the labels `by`.
    pub fn rate(&self, metric: &str, by: &[&str], more: &[&str]) -> String {
        format!(
            "{} ({})",
            aggregate("sum", by),
            self.each_rate(metric, more)
        )
    }

    /// A quantile over the fleet, from the edges that every replica has.
    ///
    /// Each limit is an extra edge. While replicas differ in their limits, the sum at such an edge
    /// lacks some of them, and would bend the quantile.
    pub fn quantile(&self, quantile: f64, histogram: &str, by: &[&str]) -> String {
        let buckets = self.each_rate(&format!("{histogram}_bucket"), &[]);
        let counts = self.each_rate(&format!("{histogram}_count"), &[]);
        let by_edge = [by, &["le"]].concat();
        let (sum, count) = (aggregate("sum", &by_edge), aggregate("count", &by_edge));
        let (on, all) = (by.join(", "), aggregate("count", by));
        let shared = format!("{count} ({buckets}) == on ({on}) group_left () {all} ({counts})");
        format!("histogram_quantile({quantile}, {sum} ({buckets}) and {shared})")
    }

    fn menus(&self) -> Vec<&str> {
        [label::CLASS]
            .into_iter()
            .chain(self.fleet_labels())
            .collect()
    }

    /// Builds a selector in which each of `menus` matches what its variable holds.
    ///
    /// Grafana's default escaping differs between versions, and in some leaves `"` alone. Its
    /// `regex` format within a raw string is right for anything but a backtick.
    fn choose(
        &self,
        menus: &[&str],
        select: impl Fn(&[String]) -> String,
        more: &[&str],
    ) -> String {
        let chosen = menus
            .iter()
            .map(|name| format!("{name}=~`\0{{{name}:regex}}`"));
        let own: Vec<_> = chosen.chain(more.iter().map(|&m| m.to_owned())).collect();
        // `$x` and `[[x]]` in the user's selector are not variables. A NUL, which no quoted text
        // holds, stands for our own `$` meanwhile.
        let inert = select(&own).replace('$', r"\x24").replace("[[", r"[\x5b");
        inert.replace('\0', "$")
    }
}

/// A share that has no value, rather than NaN, while nothing happens.
pub fn ratio(part: &str, whole: &str) -> String {
    format!("{part} / ({whole} > 0)")
}

fn aggregate(operator: &str, by: &[&str]) -> String {
    match by {
        [] => operator.to_owned(),
        _ => format!("{operator} by ({})", by.join(", ")),
    }
}
