//! One run of a sweep or a search, and whether its load holds.

use goodput::{Objective, Outcome};
use serde::Serialize;

use super::traffic::{Sent, Traffic};
use crate::analysis::{ClassReport, Figures, Ground, Queue, Report, Ruling};

const NOT_STEADY: &str = "it is too short to show whether the queue grows";
const REPEATS: &str = "a prefix cache may have had its repeated prompts";

/// With several classes, counts and rates are their sums. The attainment and the percentiles are
/// those of the class that did worst against its target.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Point {
    pub value: f64,
    pub requests: u64,
    pub attainment: Option<f64>,
    pub attainment_ci: Option<[f64; 2]>,
    /// Whether the run passes, by the rule of evidence.
    pub holds: bool,
    pub result: Option<Ruling>,
    /// Why it does not hold.
    pub shortfall: Option<String>,
    /// Why the run does not show that its load would go on holding, if nothing else is
    /// wrong with it. A search must not take a short run for an overloaded one.
    pub doubt: Option<String>,
    pub queue: Option<Queue>,
    /// The requests a second that an open loop sent.
    pub offered_rps: Option<f64>,
    pub goodput_rps: Option<f64>,
    pub steady_goodput_rps: Option<f64>,
    pub throughput_rps: Option<f64>,
    pub ttft_p50_ms: Option<f64>,
    pub ttft_p99_ms: Option<f64>,
    pub tpot_p99_ms: Option<f64>,
    pub e2e_mean_ms: Option<f64>,
    pub cost_per_1000_good: Option<f64>,
    /// Whether it was stopped once it was certain to miss its target.
    pub cut_short: bool,
    /// Whether it repeated long prompts, which a prefix cache may have answered.
    pub may_be_cached: bool,
    /// How long requests were planned to arrive.
    #[serde(skip)]
    pub seconds: f64,
    #[serde(skip)]
    pub invalid: u64,
}

impl Point {
    pub fn new(value: f64, traffic: &Traffic, sent: &Sent, report: &Report) -> Self {
        let classes = report.classes.values();
        let classes: Vec<_> = classes.filter(|it| it.figures.requests > 0).collect();
        let finding = report.findings.first();
        let shortfall = finding.map(|finding| finding.clause(classes.len() > 1));
        let doubt = match finding {
            Some(finding) if finding.ground == Ground::TooFew => shortfall.clone(),
            None if report.queue != Queue::Steady => Some(NOT_STEADY.into()),
            _ => None,
        };

        let margin = |class: &ClassReport| class.figures.attainment.unwrap_or(0.0) - class.target;
        let worst = classes
            .iter()
            .min_by(|a, b| margin(a).total_cmp(&margin(b)));
        let worst = worst.map(|class| &class.figures);
        let latency = |objective| worst?.latency(objective);
        let sum = |rate: fn(&Figures) -> Option<f64>| {
            let rates = classes.iter().filter_map(|class| rate(&class.figures));
            rates.reduce(|sum, rate| sum + rate)
        };
        Self {
            value,
            requests: classes.iter().map(|class| class.figures.requests).sum(),
            attainment: worst.and_then(|figures| figures.attainment),
            attainment_ci: worst.and_then(|figures| figures.attainment_ci),
            holds: shortfall.is_none(),
            result: Some(report.findings.ruling()),
            shortfall,
            doubt,
            queue: Some(report.queue),
            offered_rps: traffic.offered_rate(sent),
            goodput_rps: sum(|figures| figures.goodput_rps),
            steady_goodput_rps: sum(|figures| figures.steady_goodput_rps),
            throughput_rps: sum(|figures| figures.throughput_rps),
            ttft_p50_ms: latency(Objective::Ttft).map(|spread| spread.p50),
            ttft_p99_ms: latency(Objective::Ttft).map(|spread| spread.p99),
            tpot_p99_ms: latency(Objective::Tpot).map(|spread| spread.p99),
            e2e_mean_ms: mean(&classes, |class| {
                let e2e = class.figures.latency(Objective::E2e)?;
                Some((e2e.mean, class.figures.requests))
            }),
            cost_per_1000_good: mean(&classes, |class| {
                Some((class.cost_per_1000_good?, class.figures.good))
            }),
            cut_short: false,
            may_be_cached: false,
            seconds: traffic.expected_duration().as_secs_f64(),
            invalid: (classes.iter())
                .filter_map(|class| class.figures.outcomes.get(&Outcome::Invalid))
                .sum(),
        }
    }

    /// Requests that a `lighter` load got served are not the caller's mistake, whatever their status says.
    pub fn doubt_refusals_beyond(&mut self, lighter: &Self) {
        let all = self.requests as f64;
        let usual = all * (lighter.invalid + 1) as f64 / lighter.requests as f64;
        if self.may_hold() && self.invalid as f64 > (2.0 * usual).max(usual + 0.01 * all) + 3.0 {
            (self.holds, self.result, self.doubt) = (false, Some(Ruling::Inconclusive), None);
            let why = format!(
                "far more requests were refused as invalid than at {}",
                lighter.value
            );
            self.shortfall = Some(why);
        }
    }

    pub fn doubt_for_repeats(&mut self) {
        self.may_be_cached = true;
        self.doubt = self.may_hold().then(|| REPEATS.into());
    }

    /// Whether it shows neither that its load holds, nor that it does not.
    pub fn is_unknown(&self) -> bool {
        self.result == Some(Ruling::Inconclusive) && self.queue != Some(Queue::Growing)
    }

    /// Whether nothing but its length keeps the run from showing that its load holds.
    pub fn may_hold(&self) -> bool {
        self.holds || self.doubt.is_some()
    }

    /// The steady goodput, where the run has one.
    pub fn sustained_goodput(&self) -> Option<f64> {
        self.steady_goodput_rps.or(self.goodput_rps)
    }

    /// The throughput over the same time as [`Self::sustained_goodput`].
    pub fn sustained_throughput(&self) -> Option<f64> {
        let stretch = self.sustained_goodput()? / self.goodput_rps?;
        Some(self.throughput_rps? * if stretch.is_finite() { stretch } else { 1.0 })
    }

    /// For a table's column "holds".
    pub fn verdict(&self) -> &'static str {
        match (self.holds, self.queue) {
            (true, _) if self.may_be_cached => "on repeats",
            _ if self.doubt.is_some() => "too short",
            (true, _) => "yes",
            (false, Some(Queue::Growing)) => "no: queue",
            (false, _) if self.is_unknown() => "inconclusive",
            (false, _) => "no",
        }
    }
}

/// The mean of a figure that each class gives with its weight.
fn mean(
    classes: &[&ClassReport],
    weighted: impl Fn(&ClassReport) -> Option<(f64, u64)>,
) -> Option<f64> {
    let parts: Vec<_> = classes.iter().filter_map(|class| weighted(class)).collect();
    let total: u64 = parts.iter().map(|(_, weight)| weight).sum();
    let share = |&(figure, weight): &(f64, u64)| figure * (weight as f64 / total as f64);
    (total > 0).then(|| parts.iter().map(share).sum())
}
