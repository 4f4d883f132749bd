//! One number from 0 to 100 for each run, against the best of the runs.

use std::collections::BTreeMap;
use std::str::FromStr;

use goodput::Objective::{E2e, Tpot, Ttft};
use serde::Serialize;

use crate::analysis::stats::Share;
use crate::analysis::{ClassReport, Row};

/// Prompts of more tokens than this are long.
const LONG_PROMPT: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Latency,
    Stability,
    Throughput,
    Cost,
    LongContext,
}

impl Part {
    const ALL: [Self; 5] = [
        Self::Latency,
        Self::Stability,
        Self::Throughput,
        Self::Cost,
        Self::LongContext,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Stability => "stability",
            Self::Throughput => "throughput",
            Self::Cost => "cost",
            Self::LongContext => "long_context",
        }
    }

    pub fn basis(self) -> &'static str {
        match self {
            Self::Latency => "median and p99 of TTFT and TPOT",
            Self::Stability => "attainment, and p99 over median",
            Self::Throughput => "goodput",
            Self::Cost => "cost of a good request",
            Self::LongContext => "attainment on prompts over 4k",
        }
    }

    /// From 0 to 1 for each run, or `None` if a run lacks the data.
    fn scores(self, runs: &[Entrant<'_>]) -> Option<Vec<f64>> {
        let each = |figure: &dyn Fn(&Entrant<'_>) -> Option<f64>| {
            runs.iter().map(figure).collect::<Option<Vec<_>>>()
        };
        let is_known = |objective| {
            runs.iter()
                .all(|run| run.report.figures.latency(objective).is_some())
        };
        let mut times: Vec<_> = [Ttft, Tpot]
            .into_iter()
            .filter(|&objective| is_known(objective))
            .collect();
        if times.is_empty() {
            times.push(E2e);
        }
        let of_times = |figure: fn(f64, f64) -> f64| {
            average(times.iter().map(|&objective| {
                let spread = |run: &Entrant<'_>| {
                    run.report
                        .figures
                        .latency(objective)
                        .map(|spread| figure(spread.p50, spread.p99))
                };
                each(&spread).map(against_least)
            }))
        };
        match self {
            Self::Latency => average([of_times(|p50, _| p50), of_times(|_, p99| p99)]),
            Self::Stability => average([
                each(&|run| run.report.figures.attainment),
                of_times(|p50, p99| p99.max(1e-3) / p50.max(1e-3)),
            ]),
            Self::Throughput => each(&|run| run.report.figures.goodput_rps).map(|rates| {
                let best = rates.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
                rates.iter().map(|rate| rate / best).collect()
            }),
            // A run with no good request has no cost for one, and must not gain by that.
            Self::Cost => each(&|run| {
                run.report
                    .cost_per_1000_good
                    .or((run.report.figures.good == 0).then_some(f64::INFINITY))
            })
            .filter(|costs| costs.iter().any(|cost| cost.is_finite()))
            .map(against_least),
            Self::LongContext => each(&|run| {
                let answer = |row: &Row| {
                    row.is_good()
                        .filter(|_| row.input_tokens.get() > Some(LONG_PROMPT))
                };
                Share::of(run.rows.iter().map(answer)).ratio()
            }),
        }
    }
}

fn against_least(values: Vec<f64>) -> Vec<f64> {
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    values
        .iter()
        .map(|&value| if value == least { 1.0 } else { least / value })
        .collect()
}

/// For each run, the mean of the scores that all runs have.
fn average(scores: impl IntoIterator<Item = Option<Vec<f64>>>) -> Option<Vec<f64>> {
    let scores: Vec<_> = scores.into_iter().flatten().collect();
    let mean =
        |run: usize| scores.iter().map(|scores| scores[run]).sum::<f64>() / scores.len() as f64;
    Some((0..scores.first()?.len()).map(mean).collect())
}

/// How much each part counts. A part that is not named counts for nothing.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Weights(pub BTreeMap<Part, f64>);

impl Weights {
    pub const DEFAULT: &str = "latency=30,stability=25,throughput=20,cost=15,long_context=10";
}

impl FromStr for Weights {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut weights = BTreeMap::new();
        for pair in text.split(',') {
            let (name, weight) = pair.split_once('=').unwrap_or((pair, ""));
            let name = name.trim().to_ascii_lowercase().replace('-', "_");
            let Some(part) = Part::ALL.into_iter().find(|part| part.name() == name) else {
                return Err(format!(
                    "{name:?} is not one of {}",
                    Part::ALL.map(Part::name).join(", ")
                ));
            };
            let Some(weight) = weight
                .trim()
                .parse()
                .ok()
                .filter(|weight| (0.0..1e9).contains(weight))
            else {
                return Err(format!(
                    "{name} needs a weight of zero or more, as in {name}=30"
                ));
            };
            if weights.insert(part, weight).is_some() {
                return Err(format!("{name} is given twice"));
            }
        }
        if weights.values().all(|&weight| weight == 0.0) {
            return Err("at least one weight must be more than zero".to_owned());
        }
        Ok(Self(weights))
    }
}

/// One class of one run.
#[derive(Debug)]
pub struct Entrant<'a> {
    pub report: &'a ClassReport,
    pub rows: &'a [Row],
}

#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// The weighted mean of the parts.
    pub total: Option<f64>,
    /// Only those that every run has the data for.
    pub parts: BTreeMap<Part, f64>,
}

pub fn scores(runs: &[Entrant<'_>], weights: &Weights) -> Vec<Score> {
    let parts: Vec<_> = weights
        .0
        .keys()
        .filter_map(|&part| Some((part, part.scores(runs)?)))
        .collect();
    let weight: f64 = parts.iter().map(|(part, _)| weights.0[part]).sum();
    let score = |run: usize| {
        let parts: BTreeMap<_, _> = parts
            .iter()
            .map(|(part, scores)| (*part, 100.0 * scores[run]))
            .collect();
        let sum: f64 = parts
            .iter()
            .map(|(part, score)| weights.0[part] * score)
            .sum();
        Score {
            total: (weight > 0.0).then(|| sum / weight),
            parts,
        }
    };
    (0..runs.len()).map(score).collect()
}
