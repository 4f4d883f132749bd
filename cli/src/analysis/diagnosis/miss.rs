//! The driver of one miss. Its own record gives a [`Cause`], and the run around it tells more.
//!
//! What would have made it miss on an idle server comes before the load. Times are in microseconds.

use goodput::{Cause, Objective, Slo};

use super::Driver;
use super::spans::phases;
use super::surroundings::Surroundings;
use super::typical::{Typical, unaccounted};
use crate::analysis::row::{Row, micros};
use crate::analysis::stages::LongPause;

/// An answer is too long if, at the best pace of the run, it takes this share of its limit.
const TOO_LONG: f64 = 0.8;
/// A pace is slow, whatever the limits, if it is slower than people read.
const READING_PACE: f64 = 200_000.0;
/// As a multiple of the half that is enough otherwise.
const NEARLY_ALL: f64 = 1.6;

pub struct Miss<'a> {
    pub row: &'a Row,
    pub slo: &'a Slo,
    pub typical: &'a Typical<'a>,
    pub around: &'a Surroundings,
    pub pause: Option<&'a LongPause<'a>>,
    /// The driver of a wait that no stage shows.
    pub unstaged: Driver,
}

impl Miss<'_> {
    pub fn driver(&self) -> Driver {
        let by_time = match self.row.kind.cause {
            Some(Cause::Ending) => return Driver::Errors,
            Some(Cause::Shed) => return Driver::Shed,
            Some(Cause::SlowConsumer) => return Driver::SlowConsumer,
            Some(Cause::Buffering) => return Driver::Buffering,
            Some(Cause::LongPromptNearby) => return Driver::LongPromptNearby,
            Some(Cause::Freeze) => return self.of_stall(Driver::Freeze),
            Some(Cause::Stall) => return self.of_stall(Driver::Stall),
            Some(Cause::Waiting) => self.of_wait(),
            Some(Cause::Overload) => match self.of_wait() {
                Driver::Queueing | Driver::Unexplained => Driver::Overload,
                driver => driver,
            },
            Some(Cause::Decoding) => Driver::SlowDecode,
            _ => self.of_total(),
        };
        match by_time {
            Driver::Pauses | Driver::Reasoning | Driver::OtherStages => by_time,
            _ if self.is_prompt_too_long() => Driver::Prefill,
            _ if self.is_answer_too_long() => Driver::OutputLength,
            _ => self.beside_others(by_time).unwrap_or(by_time),
        }
    }

    /// The limit on a time that it broke.
    fn broken(&self, objective: Objective) -> Option<f64> {
        let is_broken = self.row.kind.failed.contains(&objective);
        let limit = is_broken.then(|| self.slo.limit_for(objective, &self.row.to_record()))??;
        Some(micros(limit) as f64)
    }

    fn is_prompt_too_long(&self) -> bool {
        let unloaded = &self.typical.unloaded;
        let prefill = unloaded
            .prefill(self.row)
            .min(unloaded.wait(self.row).prefill);
        self.broken(Objective::Ttft).is_some_and(|it| prefill > it)
    }

    /// Only a fixed limit can be too tight for an answer.
    fn is_fixed(&self, total: Objective) -> bool {
        self.slo.limit(total).is_some() && self.slo.growing(total).is_none()
    }

    fn is_answer_too_long(&self) -> bool {
        let pace = self.typical.unloaded.tpot.min(READING_PACE);
        let pace = self.broken(Objective::Tpot).map_or(pace, |it| it.min(pace));
        let least = pace * self.row.answer_length().unwrap_or(0) as f64;
        [Objective::E2e, Objective::Ttlt].into_iter().any(|total| {
            self.is_fixed(total) && self.broken(total).is_some_and(|it| least > TOO_LONG * it)
        })
    }

    /// Only the total time was over.
    fn of_total(&self) -> Driver {
        let extra = self.typical.extra_time(self.row, self.unstaged);
        let of = |driver| {
            extra
                .iter()
                .filter(|it| it.0 == driver)
                .map(|it| it.1)
                .sum()
        };
        let (queueing, decoding): (f64, f64) = (of(Driver::Queueing), of(Driver::SlowDecode));
        let is_both = queueing.min(decoding) > queueing.max(decoding) / 4.0;
        let is_fixed = self.row.kind.failed.iter().any(|&it| self.is_fixed(it));
        let paused = self.pause.map(|it| (Driver::Pauses, it.extra_time));
        match greatest(extra.into_iter().chain(paused)) {
            Driver::Queueing | Driver::SlowDecode if is_both => Driver::Overload,
            Driver::OutputLength if is_fixed => Driver::OutputLength,
            Driver::OutputLength if self.row.kind.streamed == Some(false) => Driver::Unexplained,
            Driver::OutputLength => Driver::SlowDecode,
            driver => driver,
        }
    }

    /// The first token was late, or the first answer was.
    fn of_wait(&self) -> Driver {
        let (row, wait) = (self.row, self.typical.unloaded.wait(self.row));
        let late = match row.kind.failed.contains(&Objective::Ttft) {
            true => wait.all,
            false => row.time(Objective::Ttfa).or(row.length()).unwrap_or(0) as f64,
        };
        // A record does not say when a pause was, but one that is longer than the wait was later.
        let paused = self.pause.map(|it| it.time).filter(|&it| it <= late);
        let (paused, after_first_token) = (paused.unwrap_or(0.0), late - wait.all);
        let (reasoning, paused_before) = match paused <= after_first_token {
            true => (after_first_token - paused, 0.0),
            false => (after_first_token, paused),
        };
        // Thinking takes longer when every token does, but that is only to blame if it would fit otherwise.
        let reasoning = reasoning + wait.hidden_reasoning;
        let slowdown = row.time(Objective::Tpot).unwrap_or(0) as f64 / self.typical.unloaded.tpot;
        let limit = self
            .broken(Objective::Ttft)
            .or(self.broken(Objective::Ttfa));
        let is_slowed = slowdown > 2.0 && limit > Some(reasoning / slowdown / TOO_LONG);
        let thinking = if is_slowed {
            Driver::SlowDecode
        } else {
            Driver::Reasoning
        };
        greatest([
            (Driver::Queueing, wait.queue),
            (self.unstaged, wait.varying - paused_before),
            (unaccounted(row), wait.fixed - paused_before),
            (Driver::Prefill, wait.prefill),
            (Driver::OtherStages, wait.other_stage),
            (thinking, reasoning),
            (Driver::Pauses, paused),
        ])
    }

    /// One stall takes one prompt, which need not be longer than the others.
    fn of_stall(&self, otherwise: Driver) -> Driver {
        let Some([waiting, streaming]) = phases(self.row) else {
            return otherwise;
        };
        let (time, lost) = match self.row.kind.failed.contains(&Objective::Ttft) {
            true => (waiting, self.row.wait()),
            false => (streaming, self.row.time(Objective::MaxGap)),
        };
        let mut readings = self.around.reading.overlaps(time);
        match readings.any(|took| 2.0 * took >= lost.unwrap_or(u64::MAX) as f64) {
            true if self.is_prompt_too_long() => Driver::Prefill,
            true => Driver::LongPromptNearby,
            false => otherwise,
        }
    }

    /// What the other requests show of a wait, or of a slow pace.
    fn beside_others(&self, driver: Driver) -> Option<Driver> {
        let (row, around) = (self.row, self.around);
        let [[start, first], streaming] = phases(row)?;
        let wait = self.typical.unloaded.wait(row);
        let own_prefill = self.typical.unloaded.prefill(row).min(wait.prefill);
        let waiting = [start, first.saturating_sub(own_prefill as u64).max(start)];
        let (time, lost, other_half) = match driver {
            Driver::SlowDecode => {
                let usual = self.broken(Objective::Tpot).unwrap_or(f64::MAX);
                let slower = row.time(Objective::Tpot)? as f64 - usual.min(self.typical.tpot);
                let lost = slower * row.answer_length()? as f64;
                (streaming, lost, &around.late_starts)
            }
            Driver::OutputLength => return None,
            _ => (waiting, wait.all - own_prefill, &around.slow_pace),
        };
        let is_together = other_half.account_for(time, (time[1] - time[0]) as f64);
        // In an overload a long prompt is always near, so there it must account for nearly all.
        let lost = if is_together { NEARLY_ALL * lost } else { lost };
        if around.reading_long.account_for(time, lost) && !self.typical.unloaded.is_long(row) {
            return Some(Driver::LongPromptNearby);
        }
        (driver.is_load() && is_together).then_some(Driver::Overload)
    }
}

fn greatest(parts: impl IntoIterator<Item = (Driver, f64)>) -> Driver {
    let parts = parts.into_iter().filter(|&(_, time)| time > 0.0);
    let greatest = parts.max_by(|a, b| a.1.total_cmp(&b.1));
    greatest.map_or(Driver::Unexplained, |(driver, _)| driver)
}
