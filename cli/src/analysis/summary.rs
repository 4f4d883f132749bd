//! The report: everything that is said about a run, as data.

use std::collections::BTreeMap;

use goodput::Objective;
use serde::Serialize;

use super::clock::{Clock, WallTime};
use super::diagnosis::Diagnosis;
use super::endings::Ending;
use super::evidence::{Evidence, TierCounts};
use super::facts::Facts;
use super::figures::Figures;
use super::incidents::{self, Incident};
use super::input_summary::Input;
use super::limits;
use super::queue::Queue;
use super::row::{Row, millis};
use super::run::{ClassRun, Run};
use super::slices::Slices;
use super::stages::StageReport;
use super::stats::{Share, TAIL_OF_95, ratio};
use super::stretches::{self, Stretch};
use super::suggestion::Suggestion;
use super::timing::Seconds;
use super::warnings;
use super::worst::Worst;
use crate::render::format::{count, counted, exact_percent, percent};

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
    /// From the first arrival to the last end. Every rate but the steady one divides by it.
    pub duration_s: Option<f64>,
    /// The time over which requests arrived, if the queue was steady.
    pub steady_duration_s: Option<f64>,
    pub queue: Queue,
    /// Freezes and outages.
    pub incidents: Vec<Incident>,
    #[serde(skip)]
    pub(super) clock: Option<Clock>,
    /// The options that chose the requests, and how many they left out.
    pub selection: Option<String>,
    pub not_selected: u64,
    pub facts: Facts,
    pub input: Input,
    pub warm_up_requests: u64,
    /// What a reader must know before trusting the figures.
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
    /// Every tier, `main` first.
    #[serde(skip)]
    pub tier_counts: Vec<TierCounts>,
    pub evidence: Evidence,
    pub stretches: Vec<Stretch>,
    pub endings: Vec<Ending>,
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
    /// For a limit that grows, its `max`.
    pub limit_ms: Option<f64>,
    /// The limit in words.
    pub limit: Option<String>,
    /// Whether the limit was not given, but follows from the others.
    pub implied: bool,
    #[serde(skip)]
    pub grows: bool,
    /// Among the requests that it could be judged on. `None` if the run has no data for it.
    pub attainment: Option<f64>,
    pub attainment_ci: Option<[f64; 2]>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TierReport {
    pub target: f64,
    pub good: u64,
    pub miss: u64,
    /// Requests that broke none of the tier's limits, but lack the data for one.
    pub unjudged: u64,
    pub attainment: Option<f64>,
}

/// What the reports of all classes share.
struct Context<'a> {
    seconds: Seconds,
    suggest_for: Option<f64>,
    prices: &'a Prices,
    incidents: &'a [Incident],
}

impl Report {
    /// Its warnings, for a reader who sees those of other runs too.
    pub(super) fn warnings_among_others(&self, run: &Run) -> Vec<String> {
        let incidents = self
            .incidents
            .iter()
            .take(3)
            .map(|incident| &incident.summary);
        incidents
            .chain(&self.warnings)
            .chain(&self.left_out())
            .map(|warning| run.input.attributed(warning))
            .collect()
    }

    /// The requests that a verdict leaves out. A report shows these in its tables instead.
    fn left_out(&self) -> Vec<String> {
        let selection = self.selection.iter().map(|options| {
            let requests = counted(self.not_selected, "request");
            format!("{options} left out {requests}.")
        });
        let excluded = self.classes.iter().filter_map(|(name, class)| {
            let Figures {
                excluded, requests, ..
            } = class.figures;
            (excluded > requests / 100).then(|| {
                format!(
                    "{} of {} in class {name} are excluded, {} of them refused as invalid.",
                    count(excluded),
                    counted(requests, "request"),
                    count(class.evidence.invalid)
                )
            })
        });
        let warm_up = (self.warm_up_requests > 0).then(|| {
            format!(
                "The warm-up is left out: {}.",
                counted(self.warm_up_requests, "request")
            )
        });
        selection.chain(warm_up).chain(excluded).collect()
    }
}

impl ClassReport {
    /// Why it is no evidence, for its main limits or for those of a further tier.
    pub fn objection(&self, max_unjudged: f64) -> Option<String> {
        self.tier_counts.iter().find_map(|counts| {
            let why = counts.evidence(self.evidence).objection(max_unjudged)?;
            Some(self.in_tier(counts, why))
        })
    }

    /// Says so if, in any tier, clearly fewer of its requests could be judged than of `baseline`'s.
    pub fn evidence_lost_against(&self, baseline: &Self) -> Option<String> {
        let mut tiers = self.tier_counts.iter().zip(&baseline.tier_counts);
        tiers.find_map(|(now, before)| {
            let before = before.evidence(baseline.evidence);
            let why = now.evidence(self.evidence).loss_against(&before)?;
            Some(self.in_tier(now, why))
        })
    }

    /// Names the tier in front of a remark about it, unless it is the class's only one.
    pub fn in_tier(&self, counts: &TierCounts, remark: String) -> String {
        match self.tier_counts.len() {
            1 => remark,
            _ => format!("in tier {}, {remark}", counts.tier),
        }
    }

    /// Why the class does not hold, unless it is evidence and every tier meets its target.
    pub fn shortfall(&self, max_unjudged: f64) -> Option<String> {
        self.tier_counts.iter().find_map(|counts| {
            let objection = counts.evidence(self.evidence).objection(max_unjudged);
            objection.or_else(|| match counts.attainment() {
                _ if counts.meets_target() => None,
                Some(attainment) => Some(format!(
                    "tier {} attains {}, under its target of {}",
                    counts.tier,
                    percent(attainment),
                    exact_percent(counts.target)
                )),
                None => Some("no request was judged".to_owned()),
            })
        })
    }
}

impl Run {
    pub fn report(&mut self, prices: &Prices) -> Report {
        self.report_suggesting_for(None, prices)
    }

    /// The report, with limits suggested for `target` in place of each class's own.
    pub fn report_suggesting_for(&mut self, target: Option<f64>, prices: &Prices) -> Report {
        self.put_in_order();
        let queue = Queue::of(self);
        let steady = self
            .timing
            .on_one_clock()
            .filter(|_| queue == Queue::Steady);
        let incidents = incidents::find(self);
        let context = Context {
            incidents: &incidents,
            seconds: Seconds {
                whole: self.timing.seconds(),
                steady: steady.and_then(|extent| extent.arrival_seconds()),
            },
            suggest_for: target,
            prices,
        };
        let classes = self
            .classes
            .iter()
            .filter(|(_, class)| !class.is_absent())
            .map(|(name, class)| (name.clone(), self.class_report(name, class, &context)))
            .collect();
        Report {
            started_at: self
                .timing
                .wall
                .map(|extent| WallTime(extent.first_arrival).to_string()),
            duration_s: self.timing.seconds(),
            steady_duration_s: context.seconds.steady,
            queue,
            incidents,
            clock: self.timing.clock(),
            selection: Some(self.selection.to_string()).filter(|options| !options.is_empty()),
            not_selected: self.counts.not_selected,
            facts: self.facts.clone(),
            input: self.input.clone(),
            warm_up_requests: self.counts.warm_up,
            warnings: warnings::of(self, &classes, prices),
            classes,
        }
    }

    fn class_report(&self, name: &str, run: &ClassRun, context: &Context<'_>) -> ClassReport {
        let slo = run.class.slo();
        let figures = Figures::of(run.rows.iter(), slo, context.seconds);
        let objective_report = |objective: Objective| {
            let implied = limits::is_implied(slo, objective);
            let share = share_meeting(&run.rows, objective, implied);
            let report = ObjectiveReport {
                limit_ms: slo.limit(objective).map(millis),
                limit: limits::describe_one(slo, objective),
                implied,
                grows: slo.growing(objective).is_some(),
                attainment: share.ratio(),
                attainment_ci: share.interval(TAIL_OF_95),
            };
            let has_requests = share.trials() > 0 || figures.unjudged.contains_key(&objective);
            (has_requests || !implied).then_some((objective, report))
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
            let slices = scope.spawn(|| Slices::of(self, run, &figures, context.seconds));
            let diagnosis = Diagnosis::of(run, figures.good, context.incidents);
            let target = context.suggest_for.unwrap_or(slo.target());
            let suggestion = context
                .incidents
                .is_empty()
                .then(|| Suggestion::of(name, &run.rows, slo, target))
                .flatten();
            let slices = slices
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (slices, diagnosis, suggestion)
        });
        ClassReport {
            target: slo.target(),
            objectives: slo.objectives().filter_map(objective_report).collect(),
            tiers: tier_reports(run),
            cost_per_1000_good: self
                .cost(&figures, context)
                .map(|cost| cost * 1000.0 / figures.good as f64),
            diagnosis,
            stages: run.stages.reports(&run.class),
            stretches: self
                .timing
                .clock()
                .map_or_else(Vec::new, |clock| stretches::of(&run.rows, clock)),
            endings: run.endings.report(self.timing.clock()),
            evidence: self.evidence(run),
            tier_counts: run.tiers.clone(),
            slices,
            worst: run.worst.0.clone(),
            suggestion,
            scatter: run.rows.iter().step_by(stride).filter_map(point).collect(),
            figures,
        }
    }

    /// A line that could not be read has no class, so the classes share those by their sizes.
    fn evidence(&self, run: &ClassRun) -> Evidence {
        let mut evidence = Evidence::default();
        run.rows.iter().for_each(|row| evidence.add(&row.kind));
        let read = self.counts.measured + self.counts.not_selected;
        let share = ratio(run.rows.len() as u64, read).unwrap_or(0.0);
        evidence.add_lost_lines((self.input.bad_lines as f64 * share).round() as u64);
        evidence.incomplete = !self.input.incomplete_because.is_empty();
        evidence
    }

    /// What all of a class's requests cost, misses too. The classes share the replicas' time by
    /// their numbers of requests.
    fn cost(&self, figures: &Figures, context: &Context<'_>) -> Option<f64> {
        let Context {
            seconds, prices, ..
        } = context;
        let share = ratio(figures.requests, self.counts.measured).filter(|_| figures.good > 0)?;
        let parts = [
            (
                prices.per_second,
                seconds
                    .steady
                    .or(seconds.whole)
                    .map(|seconds| seconds * share),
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
}

fn share_meeting(rows: &[Row], objective: Objective, is_implied: bool) -> Share {
    // A request without the time passes if, say, it had one token. Where no request at all has
    // the time, those few say nothing about the limit.
    let lacks_data = rows
        .iter()
        .any(|row| row.kind.unjudged.contains(&objective))
        && rows.iter().all(|row| row.time(objective).is_none());
    Share::of(rows.iter().map(|row| {
        let has_failed = row.kind.failed.contains(&objective);
        // An implied limit lets a record with no such time pass, which is not to meet it.
        let is_waived = is_implied && !has_failed && row.time(objective).is_none();
        (!lacks_data && !is_waived && row.kind.is_judged_on(objective)).then_some(!has_failed)
    }))
}

fn tier_reports(run: &ClassRun) -> BTreeMap<String, TierReport> {
    let further = run.tiers.iter().skip(1);
    further
        .map(|counts| {
            let report = TierReport {
                target: counts.target,
                good: counts.good,
                miss: counts.miss,
                unjudged: counts.unjudged,
                attainment: counts.attainment(),
            };
            (counts.tier.clone(), report)
        })
        .collect()
}
