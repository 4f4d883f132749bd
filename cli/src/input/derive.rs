//! The figures that a record from elsewhere lacks, from those that it has.

use std::time::Duration;

use goodput::internal::nearest_rank;
use goodput::{Outcome, Record};

use super::values::duration;
use crate::analysis::millis;

/// Fills in TPOT and the times of the last chunk and the end, where the rest determines them.
pub fn missing_times(record: &mut Record) -> Result<(), String> {
    // A request that broke off ended at its error, and its last chunk may have come long before.
    let is_whole = record.outcome == Outcome::Completed;
    let has_output = record.chunks.or(record.output_tokens) != Some(0);
    if is_whole && has_output {
        record.ttlt = record.ttlt.or(record.e2e);
    }
    if record.streamed == Some(false) {
        record.ttft = record.ttft.or(record.ttlt);
    }

    let later_tokens = record
        .output_tokens
        .or(record.chunks)
        .and_then(|tokens| tokens.checked_sub(1));
    if let (Some(ttft), Some(later_tokens)) = (record.ttft, later_tokens) {
        let has_pace = later_tokens > 0
            && record.chunks.is_none_or(|chunks| chunks > 1)
            && record.streamed != Some(false);
        match (record.ttlt, record.tpot) {
            (Some(ttlt), None) if has_pace => {
                let decoding = ttlt
                    .checked_sub(ttft)
                    .ok_or("the first token comes after the last, or after the end")?;
                record.tpot = duration(millis(decoding) / later_tokens as f64);
            }
            (None, Some(tpot)) => {
                record.ttlt = duration(millis(ttft) + millis(tpot) * later_tokens as f64)
            }
            (None, None) if !has_pace => record.ttlt = Some(ttft),
            _ => {}
        }
    }
    if is_whole {
        record.e2e = record.e2e.or(record.ttlt);
    }
    Ok(())
}

/// The gaps between the chunks of one request, reduced to what a record keeps of them.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(from = "Vec<f64>")]
pub struct Gaps {
    pub count: u64,
    pub sum: f64,
    max: f64,
    /// By nearest rank, as the library takes it.
    p99: f64,
}

impl From<Vec<f64>> for Gaps {
    fn from(mut gaps: Vec<f64>) -> Self {
        if gaps.is_empty() {
            return Self::default();
        }
        let index = nearest_rank(gaps.len(), 0.99);
        Self {
            count: gaps.len() as u64,
            sum: gaps.iter().sum(),
            max: gaps.iter().copied().fold(0.0, f64::max),
            p99: *gaps.select_nth_unstable_by(index, f64::total_cmp).1,
        }
    }
}

impl Gaps {
    /// Gives them to a record that has a first chunk. `unit` is theirs, in milliseconds.
    pub fn fill_in(self, record: &mut Record, unit: f64) {
        let time =
            |gap: f64| -> Option<Duration> { duration(gap * unit).filter(|_| self.count > 0) };
        record.chunks = Some(self.count + 1);
        record.max_gap = time(self.max);
        record.p99_gap = time(self.p99);
    }
}

/// The outcome of a logged request that has only a status.
pub fn outcome_of_status(status: u16) -> Outcome {
    match status {
        // By custom, the client closed the connection.
        499 => Outcome::Cancelled,
        _ => Outcome::from_status(status).unwrap_or(Outcome::Completed),
    }
}

/// The outcome of a request that a benchmark tool reports as failed.
pub fn outcome_of_error(status: Option<u16>, error: &str) -> Outcome {
    let error = error.to_ascii_lowercase();
    // The frames of a traceback may name timeouts that did not happen; its last line is the error.
    let error = error.trim_end().lines().last().unwrap_or_default();
    match status.map(outcome_of_status) {
        Some(outcome) if outcome != Outcome::Completed => outcome,
        _ if error.contains("timeout") || error.contains("timed out") => Outcome::TimedOut,
        _ => Outcome::Failed,
    }
}
