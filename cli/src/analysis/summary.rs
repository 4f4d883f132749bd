//! The report: everything that is said about a run, as data.

use std::collections::BTreeMap;

use goodput::Objective;
use serde::Serialize;

use super::diagnosis::Diagnosis;
use super::facts::Facts;
use super::figures::Figures;
use super::input_summary::Input;
use super::row::{Row, micros, millis};
use super::run::{ClassRun, Run};
use super::slices::Slices;
use super::stats::{Share, Spread, TAIL_OF_95, ratio};
use super::suggestion::Suggestion;
use super::worst::Worst;
use crate::render::format::{count, counted};

const MAX_SCATTER_POINTS: usize = 20_000;

/// What a run costs, in dollars. The parts add up.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    /// For all replicas together.
    pub per_second: Option<f64>,
    pub per_input_token: Option<f64>,
    pub per_output_token: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The first arrival.
    pub started_at: Option<String>,
    /// From the first arrival to the last end. Every rate divides by it.
    pub duration_s: Option<f64>,
    pub facts: Facts,
    pub input: Input,
    pub warm_up_requests: u64,
    /// What the figures cannot be read rightly without.
    pub warnings: Vec<String>,
    pub classes: BTreeMap<String, ClassReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClassReport {
    pub target: f64,
    #[serde(flatten)]
    pub figures: Figures,
    pub objectives: BTreeMap<Objective, ObjectiveReport>,
    /// The tiers besides `main`.
    pub tiers: BTreeMap<String, TierReport>,
    pub cost_per_1000_good: Option<f64>,
    pub diagnosis: Diagnosis,
    pub stages: BTreeMap<String, StageReport>,
    #[serde(flatten)]
    pub slices: Slices,
    pub worst: Vec<Worst>,
    pub suggestion: Option<Suggestion>,
    /// TTFT and TPOT in milliseconds, and whether the request was good, for evenly spaced requests.
    #[serde(skip)]
    pub scatter: Vec<(f64, f64, bool)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ObjectiveReport {
    pub limit_ms: Option<f64>,
    /// Among the requests that it could be judged on. `None` if the run has no data for it.
    pub attainment: Option<f64>,
    pub attainment_ci: Option<[f64; 2]>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TierReport {
    pub target: f64,
    pub good: u64,
    pub miss: u64,
    /// Requests that lack a time that the tier has a limit on.
    pub unjudged: u64,
    pub attainment: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StageReport {
    pub budget_ms: Option<f64>,
    pub overruns: Option<u64>,
    pub time_ms: Spread,
}

impl Run {
    pub fn report(&mut self, prices: &Prices) -> Report {
        self.report_suggesting_for(None, prices)
    }

    /// The report, with limits suggested for `target` in place of each class's own.
    pub fn report_suggesting_for(&mut self, target: Option<f64>, prices: &Prices) -> Report {
        self.sort_by_arrival();
        let classes = self
            .classes
            .iter()
            .map(|(name, class)| (name.clone(), self.class_report(name, class, target, prices)));
        let classes = classes.collect();
        let first_arrival = self.timing.wall.and_then(|extent| {
            jiff::Timestamp::from_microsecond(extent.first_arrival.try_into().ok()?).ok()
        });
        Report {
            started_at: first_arrival.map(|time| time.to_string()),
            duration_s: self.timing.seconds(),
            facts: self.facts.clone(),
            input: self.input.clone(),
            warm_up_requests: self.counts.warm_up,
            warnings: self.warnings(&classes, prices),
            classes,
        }
    }

    fn class_report(
        &self,
        name: &str,
        run: &ClassRun,
        target: Option<f64>,
        prices: &Prices,
    ) -> ClassReport {
        let slo = run.class.slo();
        let figures = Figures::of(run.rows.iter(), slo, self.timing.seconds());
        let objective_report = |&objective: &Objective| {
            let share = share_meeting(&run.rows, objective);
            let report = ObjectiveReport {
                limit_ms: slo.limit(objective).map(millis),
                attainment: share.ratio(),
                attainment_ci: share.interval(TAIL_OF_95),
            };
            (objective, report)
        };
        let point = |row: &Row| {
            let time = |objective| row.sample(objective).map(|time| time as f64 / 1e3);
            Some((
                time(Objective::Ttft)?,
                time(Objective::Tpot)?,
                row.is_good()?,
            ))
        };
        let stride = run.rows.len().div_ceil(MAX_SCATTER_POINTS).max(1);
        let (slices, diagnosis, suggestion) = std::thread::scope(|scope| {
            let slices = scope.spawn(|| Slices::of(self, run, &figures));
            let diagnosis = Diagnosis::of(&run.rows);
            let suggestion = Suggestion::of(name, &run.rows, slo, target.unwrap_or(slo.target()));
            let slices = slices
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (slices, diagnosis, suggestion)
        });
        ClassReport {
            target: slo.target(),
            objectives: figures.failed.keys().map(objective_report).collect(),
            tiers: tier_reports(run),
            cost_per_1000_good: self
                .cost(&figures, prices)
                .map(|cost| cost * 1000.0 / figures.good as f64),
            diagnosis,
            stages: stage_reports(run),
            slices,
            worst: run.worst.0.clone(),
            suggestion,
            scatter: run.rows.iter().step_by(stride).filter_map(point).collect(),
            figures,
        }
    }

    /// What all of a class's requests cost, misses too. The classes share the replicas' time by
    /// their numbers of requests.
    fn cost(&self, figures: &Figures, prices: &Prices) -> Option<f64> {
        let share = ratio(figures.requests, self.counts.measured).filter(|_| figures.good > 0)?;
        let parts = [
            (
                prices.per_second,
                self.timing.seconds().map(|seconds| seconds * share),
            ),
            (
                prices.per_input_token,
                figures.input_tokens.map(|tokens| tokens as f64),
            ),
            (
                prices.per_output_token,
                figures.output_tokens.map(|tokens| tokens as f64),
            ),
        ];
        let mut cost = None;
        for (price, amount) in parts {
            if let Some(price) = price {
                cost = Some(cost.unwrap_or(0.0) + price * amount?);
            }
        }
        cost
    }

    fn warnings(&self, classes: &BTreeMap<String, ClassReport>, prices: &Prices) -> Vec<String> {
        let counts = &self.counts;
        let mut warnings = self.input.warnings();
        let mut warn = |requests: u64, text: &str| {
            if requests > 0 {
                warnings.push(format!(
                    "{} of {}: {text}",
                    count(requests),
                    counted(counts.measured, "request")
                ));
            }
        };
        warn(counts.outcome_assumed, "no outcome, so taken as completed.");
        warn(
            counts.unknown_class,
            "a class that is not configured, so judged in the default class.",
        );
        warn(
            counts.untimed.saturating_sub(self.timing.stated_requests),
            match self.timing.seconds() {
                Some(_) => "no started_at, so the rates divide by the time that the others cover.",
                None => "no started_at, so there are no rates.",
            },
        );
        for (name, class) in classes {
            for (&objective, &requests) in &class.figures.unjudged {
                let text = format!(
                    "no data for the {objective} limit of class {name}, so it is unjudged there, not passed."
                );
                warn(requests, &text);
            }
        }
        let has_prices = prices
            .per_second
            .or(prices.per_input_token)
            .or(prices.per_output_token)
            .is_some();
        for (name, class) in classes {
            if has_prices && class.figures.good > 0 && class.cost_per_1000_good.is_none() {
                warnings.push(format!("Class {name} has no cost: it lacks the times or token counts that the prices are for."));
            }
        }
        warnings
    }
}

fn share_meeting(rows: &[Row], objective: Objective) -> Share {
    // A request without the time passes if, say, it had one token. Where no request at all has
    // the time, those few say nothing about the limit.
    let lacks_data = rows.iter().any(|row| row.unjudged.contains(objective))
        && rows.iter().all(|row| row.time(objective).is_none());
    Share::of(rows.iter().map(|row| {
        let is_judged = !lacks_data && row.is_good().is_some() && !row.unjudged.contains(objective);
        is_judged.then(|| !row.failed.contains(objective))
    }))
}

fn tier_reports(run: &ClassRun) -> BTreeMap<String, TierReport> {
    let tiers = run.class.tiers().skip(1).zip(&run.tiers);
    tiers
        .map(|((name, slo), &[good, miss, unjudged])| {
            let report = TierReport {
                target: slo.target(),
                good,
                miss,
                unjudged,
                attainment: ratio(good, good + miss),
            };
            (name.to_owned(), report)
        })
        .collect()
}

fn stage_reports(run: &ClassRun) -> BTreeMap<String, StageReport> {
    let mut reports = BTreeMap::new();
    for (name, times) in &run.stages {
        let budget = run
            .class
            .stages()
            .find(|(stage, _)| *stage == &**name)
            .map(|(_, budget)| budget);
        let overruns = |budget| times.iter().filter(|&&time| time > micros(budget)).count() as u64;
        reports.extend(Spread::of(&mut times.clone()).map(|time_ms| {
            let report = StageReport {
                budget_ms: budget.map(millis),
                overruns: budget.map(overruns),
                time_ms,
            };
            (name.to_string(), report)
        }));
    }
    reports
}
