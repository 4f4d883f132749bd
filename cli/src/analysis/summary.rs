//! The report: everything that is said about a run, as data.

use std::collections::BTreeMap;

use goodput::Objective;
use serde::{Serialize, Serializer};

use super::clock::{Clock, WallTime};
use super::diagnosis::{Crowds, Diagnosis};
use super::endings::Ending;
use super::evidence::{self, Findings};
use super::facts::Facts;
use super::figures::Figures;
use super::headroom::Headroom;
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
use super::tier_counts::TierCounts;
use super::timing::Seconds;
use super::warnings;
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
    /// What keeps the run from passing against its targets.
    #[serde(flatten)]
    pub findings: Findings,
    /// The first arrival.
    pub started_at: Option<String>,
    /// From the first arrival to the last end. Every rate but the steady one divides by it.
    pub duration_s: Option<f64>,
    /// The time over which requests arrived, if the queue was steady.
    pub steady_duration_s: Option<f64>,
    pub queue: Queue,
    pub headroom: Headroom,
    /// Freezes and outages.
    pub incidents: Vec<Incident>,
    #[serde(skip)]
    pub(super) clock: Option<Clock>,
    #[serde(skip)]
    pub(super) was_asked_for_limits: bool,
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
    /// Those of the run's findings that bear on this class.
    #[serde(flatten)]
    pub findings: Findings,
    pub target: f64,
    #[serde(flatten)]
    pub figures: Figures,
    pub objectives: BTreeMap<Objective, ObjectiveReport>,
    /// The tiers besides `main`.
    pub tiers: BTreeMap<String, TierReport>,
    /// Every tier, `main` first.
    #[serde(rename = "evidence", serialize_with = "main_tier")]
    pub tier_counts: Vec<TierCounts>,
    pub stretches: Vec<Stretch>,
    pub endings: Vec<Ending>,
    pub cost_per_1000_good: Option<f64>,
    pub diagnosis: Diagnosis,
    pub stages: BTreeMap<String, StageReport>,
    #[serde(flatten)]
    pub slices: Slices,
    pub worst: Vec<Worst>,
    pub suggestion: Option<Suggestion>,
    /// Why the run is no ground for limits, if there is no suggestion.
    pub no_suggestion_because: Option<&'static str>,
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
    findings: &'a Findings,
    queue: Queue,
    crowds: Crowds,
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
                    count(class.tier_counts[0].invalid)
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
        let findings = evidence::of_run(self, queue);
        let context = Context {
            findings: &findings,
            incidents: &incidents,
            queue,
            crowds: Crowds::of(self),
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
            headroom: Headroom::of(self, &findings, &incidents),
            findings,
            incidents,
            clock: self.timing.clock(),
            was_asked_for_limits: target.is_some(),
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
            let diagnosis =
                Diagnosis::of(self, name, figures.good, context.incidents, &context.crowds);
            let target = context.suggest_for.unwrap_or(slo.target());
            let suggestion = match (context.incidents, context.queue) {
                ([_, ..], _) => {
                    Err("it had an incident. Choose a sound part with --since and --until")
                }
                (_, Queue::Growing) => Err("its queue was growing. Lower the load first"),
                _ if run.tiers.iter().any(|tier| tier.open > 0) => {
                    Err("some of its requests are still open and slow")
                }
                _ if !diagnosis.replicas.is_empty() => Err(
                    "some replicas fared far worse than the others. Choose a sound one with --where",
                ),
                _ => Suggestion::of(
                    name,
                    &run.rows,
                    slo,
                    target,
                    context.crowds.is_nearly_full(),
                ),
            };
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
            findings: context.findings.of_class(name),
            tier_counts: run.tiers.clone(),
            slices,
            worst: run.worst.0.clone(),
            no_suggestion_because: suggestion.as_ref().err().copied(),
            suggestion: suggestion.ok(),
            scatter: run.rows.iter().step_by(stride).filter_map(point).collect(),
            figures,
        }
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

fn main_tier<S: Serializer>(tiers: &[TierCounts], serializer: S) -> Result<S::Ok, S::Error> {
    tiers.first().serialize(serializer)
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
