//! The figures of a group of requests: a class, or a slice of one.

use std::collections::BTreeMap;

use goodput::{Grade, Objective, Outcome, Slo};
use serde::{Serialize, Serializer};

use super::limits;
use super::row::Row;
use super::stats::{Share, Spread, TAIL_OF_95, block_of, ratio};
use super::timing::Seconds;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Figures {
    pub requests: u64,
    pub good: u64,
    pub miss: u64,
    pub excluded: u64,
    /// They broke no limit, but lack the data for one.
    pub unjudged_requests: u64,
    pub attainment: Option<f64>,
    /// The 95% confidence interval.
    pub attainment_ci: Option<[f64; 2]>,
    pub goodput_rps: Option<f64>,
    /// Good requests over the time in which requests arrived, if the run shows a steady state.
    pub steady_goodput_rps: Option<f64>,
    /// Completed requests a second, good or not.
    pub throughput_rps: Option<f64>,
    pub goodput_tps: Option<f64>,
    pub throughput_tps: Option<f64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub failed: BTreeMap<Objective, u64>,
    /// Requests that lack the data for each limit, also those that missed another.
    pub unjudged: BTreeMap<Objective, u64>,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub error_rate: Option<f64>,
    pub timeout_rate: Option<f64>,
    pub retry_rate: Option<f64>,
    pub fallback_rate: Option<f64>,
    #[serde(flatten, serialize_with = "with_unit_in_key")]
    latencies: BTreeMap<Objective, Spread>,
}

impl Figures {
    /// Of rows in order of arrival, with rates over `seconds`.
    pub(super) fn of<'a>(
        rows: impl ExactSizeIterator<Item = &'a Row> + Clone,
        slo: &Slo,
        seconds: Seconds,
    ) -> Self {
        let count = rows.len();
        let mut figures = Self::default();
        let stated = slo.objectives().filter(|&it| !limits::is_implied(slo, it));
        figures
            .failed
            .extend(stated.map(|objective| (objective, 0)));

        let mut attainment = Share::default();
        let (mut good_tokens, mut retried, mut fell_back) = (0_u64, 0, 0);
        for (index, row) in rows.clone().enumerate() {
            attainment.add(block_of(index, count), row.is_good());
            figures.tally(row);
            if row.is_good() == Some(true) {
                good_tokens = good_tokens.saturating_add(row.output_tokens().unwrap_or(0));
            }
            retried += u64::from(row.kind.retried);
            fell_back += u64::from(row.kind.fallback);
        }
        // One time after another, so that only one list of samples is in memory.
        let spread = |&objective: &Objective| {
            let mut samples = Vec::with_capacity(count);
            samples.extend(rows.clone().filter_map(|row| row.packed_sample(objective)));
            Some((objective, Spread::of(&mut samples)?))
        };

        let requests = count as u64;
        let per_second = |count: u64| seconds.whole.map(|seconds| count as f64 / seconds);
        let ended = |outcomes: &[Outcome]| {
            outcomes
                .iter()
                .filter_map(|outcome| figures.outcomes.get(outcome))
                .sum()
        };
        let errors = [
            Outcome::Failed,
            Outcome::CutOff,
            Outcome::Rejected,
            Outcome::Dropped,
        ];
        Self {
            requests,
            good: attainment.hits(),
            miss: attainment.trials() - attainment.hits(),
            attainment: attainment.ratio(),
            attainment_ci: attainment.interval(TAIL_OF_95),
            goodput_rps: per_second(attainment.hits()),
            steady_goodput_rps: seconds
                .steady
                .map(|seconds| attainment.hits() as f64 / seconds),
            throughput_rps: per_second(ended(&[Outcome::Completed])),
            goodput_tps: figures.output_tokens.and(per_second(good_tokens)),
            throughput_tps: figures.output_tokens.and_then(per_second),
            error_rate: ratio(ended(&errors), requests),
            timeout_rate: ratio(ended(&[Outcome::TimedOut]), requests),
            retry_rate: ratio(retried, requests),
            fallback_rate: ratio(fell_back, requests),
            latencies: Objective::TIMED.iter().filter_map(spread).collect(),
            ..figures
        }
    }

    fn tally(&mut self, row: &Row) {
        self.excluded += u64::from(row.is_excluded());
        self.unjudged_requests += u64::from(row.kind.grade == Grade::Unjudged);
        *self.outcomes.entry(row.kind.outcome).or_default() += 1;
        for &objective in &row.kind.failed {
            *self.failed.entry(objective).or_default() += 1;
        }
        for &objective in row.kind.unjudged.iter().filter(|_| !row.kind.is_open) {
            *self.unjudged.entry(objective).or_default() += 1;
        }
        for (sum, tokens) in [
            (&mut self.input_tokens, row.input_tokens()),
            (&mut self.output_tokens, row.output_tokens()),
        ] {
            if let Some(tokens) = tokens {
                *sum = Some(sum.unwrap_or(0).saturating_add(tokens));
            }
        }
    }

    /// The goodput to decide by: the steady one, or else the one that counts the time to drain.
    pub fn sustained_goodput(&self) -> Option<f64> {
        self.steady_goodput_rps.or(self.goodput_rps)
    }

    /// Of the requests that are not excluded, the share that completed, in time or not.
    pub fn answered_share(&self) -> Option<f64> {
        let counted = self.requests - self.excluded;
        let unanswered = self.failed.get(&Objective::Completion).unwrap_or(&0);
        ratio(counted.saturating_sub(*unanswered), counted)
    }

    pub fn latency(&self, objective: Objective) -> Option<&Spread> {
        self.latencies.get(&objective)
    }
}

fn with_unit_in_key<S: Serializer>(
    latencies: &BTreeMap<Objective, Spread>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let entry = |objective| (format!("{objective}_ms"), latencies.get(objective));
    serializer.collect_map(Objective::TIMED.iter().map(entry))
}
