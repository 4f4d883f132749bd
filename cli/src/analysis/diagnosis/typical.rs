//! A typical request of a run, and what made others take longer.

use std::collections::BTreeMap;

use goodput::{Cause, Objective, Outcome};

use super::Driver;
use crate::analysis::packed::Packed;
use crate::analysis::row::Row;
use crate::analysis::stages::LongPause;
use crate::analysis::stats::quantile;

/// The tail is the requests from this quantile of end-to-end time on.
const TAIL: f64 = 0.95;
/// The requests up to this quantile of TTFT are taken not to have queued.
const UNQUEUED: f64 = 0.05;

/// What a request of this run takes when nothing holds it up, in microseconds.
#[derive(Debug, Default)]
pub struct Typical {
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
    pub fn of(rows: &[Row]) -> Self {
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

    pub fn driver_of_miss(&self, row: &Row, pause: Option<&LongPause<'_>>) -> Driver {
        let driver = match row.kind.cause {
            Some(Cause::Ending) => Some(Driver::Errors),
            Some(Cause::SlowConsumer) => Some(Driver::SlowConsumer),
            Some(Cause::Waiting | Cause::Overload) => self.driver_of_wait(row, pause),
            Some(Cause::Decoding) => Some(Driver::SlowDecode),
            _ => {
                let paused = pause.map(|pause| (Driver::Pauses, pause.extra_time));
                greatest(self.extra_time(row).into_iter().chain(paused))
            }
        };
        driver.unwrap_or(Driver::Unexplained)
    }

    /// The first token was late, or the first answer was.
    fn driver_of_wait(&self, row: &Row, pause: Option<&LongPause<'_>>) -> Option<Driver> {
        let wait = self.wait(row)?;
        let first_token = row.wait()? as f64;
        let late = match row.kind.failed.contains(&Objective::Ttft) {
            true => first_token,
            false => row.time(Objective::Ttfa).or(row.length())? as f64,
        };
        // A record does not say when a pause was, but one that is longer than the wait was later.
        let paused = pause
            .filter(|pause| pause.time <= late)
            .map_or(0.0, |pause| pause.time);
        let after_first_token = late - first_token;
        let (reasoning, paused_before) = match paused <= after_first_token {
            true => (after_first_token - paused, 0.0),
            false => (after_first_token, paused),
        };
        let estimated = |stage: Option<Packed>| if stage.is_some() { 0.0 } else { paused_before };
        greatest([
            (Driver::Queueing, wait.queue - estimated(row.queue)),
            (Driver::Prefill, wait.prefill - estimated(row.prefill)),
            (Driver::OtherStages, wait.other_stage),
            (Driver::Reasoning, reasoning),
            (Driver::Pauses, paused),
        ])
    }

    pub fn tail_shares(&self, rows: &[Row]) -> BTreeMap<Driver, f64> {
        let completed = || {
            rows.iter()
                .filter(|row| row.kind.outcome == Outcome::Completed)
        };
        let mut lengths: Vec<_> = completed()
            .filter_map(Row::length)
            .map(Packed::from)
            .collect();
        let from = quantile(&mut lengths, TAIL).map(|length| length as u64);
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
