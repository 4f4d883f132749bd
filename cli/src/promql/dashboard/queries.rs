//! The dashboard's PromQL, with Grafana's variables in it.

use goodput::Config;
use goodput::metric::{self, label};

use crate::promql::scope::{Recorded, Scope};

/// The end of a percentile's legend, which says whose percentile it is.
pub const SOURCE: &str = "({{measured_on}})";
const WORST_REPLICA: &str = "worst replica, whole class";

/// Edges that both of the library's ladders have, and that a service would not choose together.
const TELLING_SECONDS: [f64; 2] = [0.00445, 600.0];
const TELLING_TOKENS: [f64; 2] = [4.0, 262_144.0];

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

    /// The series of the chosen class, with the chosen values of `labels`.
    fn of_requests<'l>(
        &'l self,
        metric: &str,
        labels: impl Iterator<Item = &'l str>,
        more: &[&str],
    ) -> String {
        let menus: Vec<_> = self.menus().into_iter().chain(labels).collect();
        self.choose(&menus, |own| self.scope.raw(metric, own), more)
    }

    /// The fleet's rate, split by the labels `by`.
    pub fn rate(&self, metric: &str, by: &[&str], more: &[&str]) -> String {
        let rates = each_rate(&self.of_requests(metric, self.request_labels(), more));
        format!("{} ({rates})", aggregate("sum", by))
    }

    /// A percentile, for a legend that ends in [`SOURCE`]. It is the fleet's if every replica has
    /// our buckets. If one has summaries or other buckets, it is the worst of the replicas' own.
    pub fn percentile(&self, percentile: u8, histogram: &str, by: &[&str]) -> String {
        let (recent, telling_edges) = match histogram.ends_with("_seconds") {
            true => (metric::RECENT_PERCENTILE_SECONDS, TELLING_SECONDS),
            false => (metric::RECENT_PERCENTILE_TOKENS, TELLING_TOKENS),
        };
        let foreign = self.without_edges(histogram, telling_edges);
        let fleet = self.quantile(f64::from(percentile) / 100.0, histogram, by);
        let which = [
            format!("{}=\"{histogram}\"", label::HISTOGRAM),
            format!("{}=\"p{percentile}\"", label::PERCENTILE),
        ];
        let recent = self.gauge(recent, &[&which[0], &which[1]]);
        let worst = format!("{} ({recent})", aggregate("max", by));
        let fleet = from_source("fleet", &format!("{fleet} unless on () ({foreign})"));
        let worst = from_source(WORST_REPLICA, &format!("{worst} and on () ({foreign})"));
        format!("{fleet} or {worst}")
    }

    /// The series of a histogram that lack one of these edges. A summary has a count and no edges.
    fn without_edges(&self, histogram: &str, [low, high]: [f64; 2]) -> String {
        // A whole number is spelt `4` or `4.0`, by the exporter and the version of Prometheus.
        let edges = format!("le=~\"({low}|{high})(.0)?\"").replace('.', "[.]");
        let buckets = self.of_histogram(histogram, "bucket", &[&edges]);
        let counts = self.of_histogram(histogram, "count", &[]);
        format!("{counts} unless count without (le) ({buckets}) == 2")
    }

    /// A quantile over the fleet, from the edges that every replica has.
    ///
    /// Each limit is an extra edge. While replicas differ in their limits, the sum at such an edge
    /// lacks some of them, and would bend the quantile.
    fn quantile(&self, quantile: f64, histogram: &str, by: &[&str]) -> String {
        let [buckets, counts] =
            ["bucket", "count"].map(|part| each_rate(&self.of_histogram(histogram, part, &[])));
        let by_edge = [by, &["le"]].concat();
        let (sum, count) = (aggregate("sum", &by_edge), aggregate("count", &by_edge));
        let (on, all) = (by.join(", "), aggregate("count", by));
        let shared = format!("{count} ({buckets}) == on ({on}) group_left () {all} ({counts})");
        format!("histogram_quantile({quantile}, {sum} ({buckets}) and {shared})")
    }

    fn of_histogram(&self, histogram: &str, part: &str, more: &[&str]) -> String {
        let labels = self.request_labels().filter(|n| self.is_on_histograms(n));
        self.of_requests(&format!("{histogram}_{part}"), labels, more)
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

fn each_rate(series: &str) -> String {
    format!("rate({series}[$__rate_interval])")
}

/// Sets the label that [`SOURCE`] shows.
fn from_source(source: &str, query: &str) -> String {
    format!(r#"label_replace({query}, "measured_on", "{source}", "", "")"#)
}

#[cfg(test)]
mod tests {
    use goodput::{Monitor, Preset, Slo};

    use super::*;

    #[test]
    fn both_ladders_have_the_edges_that_tell_them_from_others() {
        let fine = Config::builder().class("chat", Slo::preset(Preset::Chat).build().unwrap());
        for config in [fine.clone(), fine.coarse_ladder()] {
            let monitor = Monitor::builder(config.build().unwrap()).manual_upkeep();
            for (name, edges) in monitor.build().unwrap().buckets() {
                let telling = match name.ends_with("_seconds") {
                    true => TELLING_SECONDS,
                    false => TELLING_TOKENS,
                };
                assert!(telling.iter().all(|edge| edges.contains(edge)), "{name}");
            }
        }
    }
}
