//! The dashboard's PromQL, with Grafana's variables in it.

use goodput::Config;
use goodput::metric::{self, label};

use crate::promql::scope::{Recorded, Scope};

#[derive(Debug)]
pub struct Queries<'a> {
    config: &'a Config,
    scope: &'a Scope,
}

impl<'a> Queries<'a> {
    pub fn new(config: &'a Config, scope: &'a Scope) -> Self {
        Self { config, scope }
    }

    /// The labels that get a menu to choose requests by.
    pub fn request_labels(&self) -> impl Iterator<Item = &str> {
        self.scope.request_labels()
    }

    /// Those that get a row too: the service's own, and `model` if it has rules.
    pub fn split_labels(&self) -> impl Iterator<Item = &str> {
        self.request_labels()
            .filter(|&name| name != label::MODEL || self.has_rules(name))
    }

    fn has_rules(&self, name: &str) -> bool {
        self.scope.by().any(|by| by == name)
    }

    pub fn is_on_histograms(&self, name: &str) -> bool {
        name == label::MODEL
            || (self.config.labels()).any(|(own, it)| own == name && it.has_histograms())
    }

    /// Tells the reader of a histogram's panel which menus do nothing to it.
    pub fn unheeded_menus(&self) -> Option<String> {
        let names = self.request_labels().filter(|n| !self.is_on_histograms(n));
        let names = Vec::from_iter(names).join(" and ");
        (!names.is_empty()).then(|| format!("For every {names}, which the histograms lack."))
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

    /// A gauge of the chosen class. Gauges have no model, nor any other label of requests.
    pub fn gauge(&self, metric: &str, more: &[&str]) -> String {
        self.choose(&self.menus(), |own| self.scope.raw(metric, own), more)
    }

    pub fn recorded(&self, series: Recorded, more: &[&str]) -> String {
        self.choose(
            &self.menus(),
            |own| self.scope.recorded(series, None, own),
            more,
        )
    }

    /// The same for each chosen value of a label, if the rules are split by it.
    pub fn recorded_by(&self, name: &str, series: Recorded, more: &[&str]) -> Option<String> {
        let menus = [self.menus(), vec![name]].concat();
        let select = |own: &[String]| self.scope.recorded(series, Some(name), own);
        self.has_rules(name)
            .then(|| self.choose(&menus, select, more))
    }

    /// A series that has no class.
    pub fn of_process(&self, metric: &str) -> String {
        let menus = Vec::from_iter(self.fleet_labels());
        self.choose(&menus, |own| self.scope.raw(metric, own), &[])
    }

    /// The rate of each series of the chosen class, with the chosen values of `labels`.
    fn each_rate(&self, metric: &str, labels: &[&str], more: &[&str]) -> String {
        let menus = [&self.menus(), labels].concat();
        let series = self.choose(&menus, |own| self.scope.raw(metric, own), more);
        format!("rate({series}[$__rate_interval])")
    }

    /// The fleet's rate, split by the labels `by`.
    pub fn rate(&self, metric: &str, by: &[&str], more: &[&str]) -> String {
        let rates = self.each_rate(metric, &Vec::from_iter(self.request_labels()), more);
        format!("{} ({rates})", aggregate("sum", by))
    }

    /// A quantile over the fleet, from the edges that every replica has.
    ///
    /// Each limit is an extra edge. While replicas differ in their limits, the sum at such an edge
    /// lacks some of them, and would bend the quantile.
    pub fn quantile(&self, quantile: f64, histogram: &str, by: &[&str]) -> String {
        let labels = Vec::from_iter(self.request_labels().filter(|n| self.is_on_histograms(n)));
        let buckets = self.each_rate(&format!("{histogram}_bucket"), &labels, &[]);
        let counts = self.each_rate(&format!("{histogram}_count"), &labels, &[]);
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
