//! One number from 0 to 100 for each run, against the best of the runs.

use std::collections::BTreeMap;
use std::str::FromStr;

use goodput::Objective::{E2e, Tpot, Ttft};
use serde::Serialize;

use super::{Entry, Metric};
use crate::analysis::Row;
use crate::analysis::stats::Share;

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
    fn scores(self, runs: &[&Entrant<'_>]) -> Option<Vec<f64>> {
        let each = |figure: &dyn Fn(&Entrant<'_>) -> Option<f64>| {
            runs.iter()
                .map(|run| figure(run))
                .collect::<Option<Vec<_>>>()
        };
        // A time earns credit only for the share of requests that were answered.
        let of_time = |objective, figure: fn(f64, f64) -> f64| {
            each(&|run| {
                let answered = run.entry.figures.answered_share()?;
                let time = |percentile| {
                    Some(
                        run.entry
                            .value(Metric::Latency(objective, percentile))?
                            .max(1e-3),
                    )
                };
                match answered {
                    0.0 => Some(0.0),
                    _ => Some(answered / figure(time(50)?, time(99)?)),
                }
            })
            .map(against_best)
        };
        let of_times = |figure| {
            average([Ttft, Tpot].map(|time| of_time(time, figure))).or_else(|| of_time(E2e, figure))
        };
        match self {
            Self::Latency => average([of_times(|p50, _| p50), of_times(|_, p99| p99)]),
            Self::Stability => average([
                each(&|run| run.entry.figures.attainment),
                of_times(|p50, p99| p99 / p50),
            ]),
            Self::Throughput => {
                each(&|run| run.entry.figures.sustained_goodput()).map(against_best)
            }
            // A run with no good request has no cost for one, and must not gain by that.
            Self::Cost => each(&|run| match run.entry.figures.good {
                0 => Some(0.0),
                _ => Some(1.0 / run.entry.cost_per_1000_good?.max(1e-12)),
            })
            .filter(|merits| merits.iter().any(|&merit| merit > 0.0))
            .map(against_best),
            Self::LongContext => each(&|run| {
                let answer = |row: &Row| {
                    row.is_good()
                        .filter(|_| row.input_tokens() > Some(LONG_PROMPT))
                };
                let is_dead = run.entry.figures.answered_share() == Some(0.0);
                Share::of(run.rows.iter().map(answer))
                    .ratio()
                    .or(is_dead.then_some(0.0))
            })
            .filter(|_| {
                runs.iter().any(|run| {
                    run.rows
                        .iter()
                        .any(|row| row.input_tokens() > Some(LONG_PROMPT))
                })
            }),
        }
    }
}

fn against_best(merits: Vec<f64>) -> Vec<f64> {
    let best = merits.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    merits.iter().map(|merit| merit / best).collect()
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
pub(super) struct Entrant<'a> {
    pub entry: &'a Entry,
    pub rows: &'a [Row],
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Score {
    /// The weighted mean of the parts.
    pub total: Option<f64>,
    /// Only those that every run has the data for.
    pub parts: BTreeMap<Part, f64>,
}

/// A run that is no evidence gets no score, and does not affect the scores of the others.
pub(super) fn scores(runs: &[Entrant<'_>], weights: &Weights) -> Vec<Score> {
    let is_scored = |run: &&Entrant<'_>| run.entry.no_evidence.is_none();
    let scored: Vec<_> = runs.iter().filter(is_scored).collect();
    let parts: Vec<_> = weights
        .0
        .keys()
        .filter_map(|&part| Some((part, part.scores(&scored)?)))
        .collect();
    let weight: f64 = parts.iter().map(|(part, _)| weights.0[part]).sum();
    let mut scores = (0..scored.len()).map(|run| {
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
    });
    runs.iter()
        .map(|run| {
            is_scored(&run)
                .then(|| scores.next())
                .flatten()
                .unwrap_or_default()
        })
        .collect()
}
