//! A good request of a run, and where others spent more time. Times are in microseconds.

use std::collections::BTreeMap;

use goodput::Objective;

use super::Driver;
use super::unloaded::Unloaded;
use crate::analysis::packed::Packed;
use crate::analysis::row::Row;
use crate::analysis::stats::quantile;

/// The tail is the requests from this quantile of end-to-end time on.
const TAIL: f64 = 0.95;

/// With no good request, it takes no time, so that all of a miss's time counts.
#[derive(Debug)]
pub struct Typical<'a> {
    pub unloaded: &'a Unloaded,
    fixed_wait: f64,
    prefill: f64,
    other_stage: f64,
    pub tpot: f64,
    pub output_tokens: f64,
}

impl<'a> Typical<'a> {
    pub fn of(rows: &[Row], unloaded: &'a Unloaded) -> Self {
        // Where most requests take too long in all, the good ones are merely the short ones.
        let is_total = |it: &Objective| matches!(it, Objective::E2e | Objective::Ttlt);
        let too_long = rows
            .iter()
            .filter(|row| row.kind.failed.iter().any(is_total));
        let are_typical = 2 * too_long.count() <= rows.len();
        let median = |value: &dyn Fn(&Row) -> Option<u64>| {
            let good = rows
                .iter()
                .filter(|row| are_typical && row.is_good() == Some(true));
            let mut values: Vec<_> = good.filter_map(value).map(Packed::from).collect();
            quantile(&mut values, 0.5).unwrap_or(0.0)
        };
        Self {
            fixed_wait: median(&|row| Some(unloaded.wait(row).fixed as u64)),
            prefill: median(&|row| Some(unloaded.wait(row).prefill as u64)),
            other_stage: median(&|row| Some(unloaded.wait(row).other_stage as u64)),
            tpot: median(&|row| row.sample(Objective::Tpot)).max(unloaded.tpot),
            output_tokens: median(&|row| row.output_tokens().filter(|&tokens| tokens > 0)),
            unloaded,
        }
    }

    /// The time that each driver added to a typical request's. The wait that varies with no stage
    /// to show why is put down to `unstaged`.
    pub fn extra_time(&self, row: &Row, unstaged: Driver) -> [(Driver, f64); 8] {
        let wait = self.unloaded.wait(row);
        let tokens = row
            .output_tokens()
            .map_or(self.output_tokens, |it| it as f64);
        let tpot = row
            .sample(Objective::Tpot)
            .map_or(self.tpot, |it| it as f64);
        let steps = (tokens - 1.0 - wait.hidden_reasoning / tpot).max(0.0);
        let staged = wait.queue + wait.prefill + wait.other_stage;
        let unseen = match row.sample(Objective::Ttft) {
            Some(_) => 0.0,
            None => row.length().unwrap_or(0) as f64 - staged - tokens * self.tpot,
        };
        [
            (Driver::Queueing, wait.queue),
            (unstaged, wait.varying),
            (unaccounted(row), wait.fixed - self.fixed_wait),
            (Driver::Prefill, wait.prefill - self.prefill),
            (Driver::OtherStages, wait.other_stage - self.other_stage),
            (
                Driver::OutputLength,
                (tokens - self.output_tokens) * self.tpot,
            ),
            (Driver::SlowDecode, (tpot - self.tpot) * steps),
            (Driver::Unexplained, unseen - wait.varying - wait.fixed),
        ]
    }

    /// `unstaged` is asked about a row by its index.
    pub fn tail_shares(
        &self,
        rows: &[Row],
        unstaged: impl Fn(usize) -> Driver,
    ) -> BTreeMap<Driver, f64> {
        let completed = || {
            rows.iter()
                .enumerate()
                .filter(|(_, row)| row.is_completed())
        };
        let lengths = completed().filter_map(|(_, row)| row.length().map(Packed::from));
        let from = quantile(&mut Vec::from_iter(lengths), TAIL).map(|length| length as u64);
        let mut times = BTreeMap::<_, f64>::new();
        for (index, row) in completed().filter(|(_, row)| row.length() >= from) {
            let parts = self.extra_time(row, unstaged(index)).into_iter();
            for (driver, time) in parts.filter(|&(_, time)| time >= 1.0) {
                *times.entry(driver).or_default() += time;
            }
        }
        let total: f64 = times.values().sum();
        times.values_mut().for_each(|time| *time /= total);
        times
    }
}

/// What to call a wait that was neither in a stage nor in a queue.
pub fn unaccounted(row: &Row) -> Driver {
    match row.prefill {
        Some(_) => Driver::OutsideEngine,
        None => Driver::Unexplained,
    }
}
