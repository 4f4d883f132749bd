//! Where the time went, in the misses and in the slowest requests.

use std::collections::BTreeMap;

use goodput::{Cause, Grade, Objective, Outcome};
use serde::Serialize;

use super::packed::Packed;
use super::row::Row;
use super::stats::quantile;
use crate::render::format::{count, percent};

/// The tail is the requests from this quantile of end-to-end time on.
const TAIL: f64 = 0.95;
/// The requests up to this quantile of TTFT are taken not to have queued.
const UNQUEUED: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    Queueing,
    Prefill,
    OtherStages,
    OutputLength,
    SlowDecode,
    Errors,
    Unexplained,
}

impl Driver {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queueing => "queueing",
            Self::Prefill => "prefill",
            Self::OtherStages => "other stages",
            Self::OutputLength => "output length",
            Self::SlowDecode => "slow decode",
            Self::Errors => "errors and other endings",
            Self::Unexplained => "time that the records do not explain",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Queueing => "Add replicas, admit more requests at once, or shed load.",
            Self::Prefill => "Shorten the prompts or cache their prefixes.",
            Self::OtherStages => "See the table of stages.",
            Self::OutputLength => "Cap the answers, or judge long ones by TPOT.",
            Self::SlowDecode => "Admit fewer requests at once, or prefill in smaller chunks.",
            Self::Errors => "See the outcomes.",
            Self::Unexplained => "Log TTFT and token counts too.",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub summary: String,
    /// What most of the misses come from.
    pub main_driver: Option<Driver>,
    /// Each miss, under the one driver that weighed most in it.
    pub misses: BTreeMap<Driver, u64>,
    /// Each driver's share of the time that the slowest 5% took beyond a typical request.
    pub tail: BTreeMap<Driver, f64>,
    /// No stage tells queueing from prefill, so the quickest requests of the run do.
    pub queueing_estimated: bool,
}

impl Diagnosis {
    pub(super) fn of(rows: &[Row]) -> Self {
        let typical = Typical::of(rows);
        let mut misses = BTreeMap::new();
        for row in rows.iter().filter(|row| row.kind.grade == Grade::Miss) {
            *misses.entry(typical.driver_of_miss(row)).or_default() += 1;
        }
        let tail = typical.tail_shares(rows);
        let main_driver = misses
            .iter()
            .max_by_key(|&(_, count)| count)
            .map(|(&driver, _)| driver);
        let is_staged = |row: &Row| row.queue.or(row.prefill).is_some();
        let queueing_estimated = !rows.iter().any(is_staged);
        Self {
            summary: summary(main_driver, queueing_estimated, &misses, &tail),
            main_driver,
            misses,
            tail,
            queueing_estimated,
        }
    }
}

fn summary(
    main: Option<Driver>,
    queueing_estimated: bool,
    misses: &BTreeMap<Driver, u64>,
    tail: &BTreeMap<Driver, f64>,
) -> String {
    if let Some(driver) = main {
        let is_estimate =
            queueing_estimated && matches!(driver, Driver::Queueing | Driver::Prefill);
        return format!(
            "The main cause of misses is {}{} ({} of {}). {}",
            if is_estimate { "probably " } else { "" },
            driver.name(),
            count(misses[&driver]),
            count(misses.values().sum()),
            driver.advice()
        );
    }
    match tail.iter().max_by(|a, b| a.1.total_cmp(b.1)) {
        Some((driver, &share)) => format!(
            "No request missed. The slowest owe {} of their extra time to {}.",
            percent(share),
            driver.name()
        ),
        None => "No request missed.".to_owned(),
    }
}

/// What a request of this run takes when nothing holds it up, in microseconds.
#[derive(Debug, Default)]
struct Typical {
    quickest_ttft: f64,
    quickest_per_prompt_token: f64,
    prefill: f64,
    other_stage: f64,
    tpot: f64,
    output_tokens: f64,
}

/// The parts of the wait for the first token.
struct Wait {
    queue: f64,
    prefill: f64,
    other_stage: f64,
}

impl Typical {
    fn of(rows: &[Row]) -> Self {
        let at = |share, value: &dyn Fn(&Row) -> Option<u64>| {
            quantile(
                &mut rows
                    .iter()
                    .filter_map(value)
                    .map(Packed::from)
                    .collect::<Vec<_>>(),
                share,
            )
            .unwrap_or(0.0)
        };
        let nanos_per_prompt_token = |row: &Row| {
            row.sample(Objective::Ttft)?
                .saturating_mul(1000)
                .checked_div(row.input_tokens()?)
        };
        let mut typical = Self {
            quickest_ttft: at(UNQUEUED, &|row| row.sample(Objective::Ttft)),
            quickest_per_prompt_token: at(UNQUEUED, &nanos_per_prompt_token) / 1e3,
            prefill: 0.0,
            other_stage: at(0.5, &|row| row.other_stage.map(u64::from).or(Some(0))),
            tpot: at(0.5, &|row| row.sample(Objective::Tpot)),
            output_tokens: at(0.5, &|row| row.output_tokens().filter(|&tokens| tokens > 0)),
        };
        typical.prefill = at(0.5, &|row| Some(typical.wait(row)?.prefill as u64));
        typical
    }

    fn wait(&self, row: &Row) -> Option<Wait> {
        let has_no_token = row.output_tokens() == Some(0) || row.kind.outcome != Outcome::Completed;
        let ttft = row
            .time(Objective::Ttft)
            .or(row.length().filter(|_| has_no_token))
            .filter(|_| row.kind.streamed != Some(false))? as f64;
        let stage = |time: Option<Packed>| time.map(|time| (u64::from(time) as f64).min(ttft));
        let other_stage = stage(row.other_stage).unwrap_or(0.0);
        let rest = |part: f64| (ttft - other_stage - part).max(0.0);
        let prefill = match (stage(row.prefill), stage(row.queue)) {
            (Some(prefill), _) => prefill,
            (None, Some(queue)) => rest(queue),
            (None, None) => {
                let by_length =
                    row.input_tokens().unwrap_or(0) as f64 * self.quickest_per_prompt_token;
                by_length.max(self.quickest_ttft).min(rest(0.0))
            }
        };
        Some(Wait {
            queue: stage(row.queue).unwrap_or(rest(prefill)),
            prefill,
            other_stage,
        })
    }

    /// The time that each driver added to a typical request's.
    fn extra_time(&self, row: &Row) -> [(Driver, f64); 5] {
        let wait = self.wait(row);
        let waited = |part: fn(&Wait) -> f64| wait.as_ref().map_or(0.0, part);
        let tokens = row
            .output_tokens()
            .map_or(self.output_tokens, |tokens| tokens as f64);
        let tpot = row
            .sample(Objective::Tpot)
            .map_or(self.tpot, |tpot| tpot as f64);
        [
            (Driver::Queueing, waited(|wait| wait.queue)),
            (Driver::Prefill, waited(|wait| wait.prefill) - self.prefill),
            (
                Driver::OtherStages,
                waited(|wait| wait.other_stage) - self.other_stage,
            ),
            (
                Driver::OutputLength,
                (tokens - self.output_tokens) * self.tpot,
            ),
            (
                Driver::SlowDecode,
                (tpot - self.tpot) * (tokens - 1.0).max(0.0),
            ),
        ]
        .map(|(driver, time)| (driver, time.max(0.0)))
    }

    fn driver_of_miss(&self, row: &Row) -> Driver {
        let waited_for = || {
            self.wait(row).and_then(|wait| {
                greatest([
                    (Driver::Queueing, wait.queue),
                    (Driver::Prefill, wait.prefill),
                    (Driver::OtherStages, wait.other_stage),
                ])
            })
        };
        let driver = match row.kind.cause {
            Some(Cause::Ending) => Some(Driver::Errors),
            Some(Cause::Waiting | Cause::Overload) => waited_for(),
            Some(Cause::Decoding) => Some(Driver::SlowDecode),
            _ => greatest(self.extra_time(row)),
        };
        driver.unwrap_or(Driver::Unexplained)
    }

    fn tail_shares(&self, rows: &[Row]) -> BTreeMap<Driver, f64> {
        let completed = || {
            rows.iter()
                .filter(|row| row.kind.outcome == Outcome::Completed)
        };
        let mut lengths: Vec<_> = completed()
            .filter_map(Row::length)
            .map(Packed::from)
            .collect();
        let from = quantile(&mut lengths, TAIL).map(|length| length.ceil() as u64);
        let mut times: BTreeMap<Driver, f64> = BTreeMap::new();
        for row in completed().filter(|row| row.length() >= from) {
            for (driver, time) in self
                .extra_time(row)
                .into_iter()
                .filter(|&(_, time)| time >= 1.0)
            {
                *times.entry(driver).or_default() += time;
            }
        }
        let total: f64 = times.values().sum();
        times
            .into_iter()
            .map(|(driver, time)| (driver, time / total))
            .collect()
    }
}

fn greatest(parts: impl IntoIterator<Item = (Driver, f64)>) -> Option<Driver> {
    let parts = parts.into_iter().filter(|&(_, time)| time > 0.0);
    parts
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(driver, _)| driver)
}
