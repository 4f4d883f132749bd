//! The figures that a record from elsewhere lacks, from those that it has.
//!
//! Tools write 0 for what they did not measure, and a 0 would pass every limit. So a time of 0
//! counts as missing, except for a stage, a shared stall, or a reader's or consumer's wait. So do a
//! failed request's time of -1, and a count of 0 tokens after a first token.

use goodput::{Outcome, Record};

use crate::analysis::millis;
use crate::input::text::values::duration;

/// Fills in TPOT and the times of the last chunk and the end, where the rest determines them.
pub fn missing_times(record: &mut Record) -> Result<(), String> {
    drop_placeholders(record);
    // A request that broke off ended at its error, and its last chunk may have come long before.
    let is_whole = record.outcome == Outcome::Completed;
    let has_output = record.chunks.or(record.output_tokens) != Some(0);
    if is_whole && has_output {
        record.ttlt = record.ttlt.or(record.e2e);
    }
    if record.streamed == Some(false) {
        record.ttft = record.ttft.or(record.ttlt);
    }

    // Such a count would leave TPOT undefined. Two of a file's chunks may hold only a role or a finish.
    let is_disproved = |tokens| tokens < 2 && record.chunks.is_some_and(|chunks| chunks > 3);
    let later_tokens = (record.output_tokens)
        .filter(|&tokens| !is_disproved(tokens))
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

/// Tools write zero for what they did not measure, and a time of zero would pass any limit.
fn drop_placeholders(record: &mut Record) {
    for time in [
        &mut record.ttft,
        &mut record.ttfa,
        &mut record.ttlt,
        &mut record.e2e,
        &mut record.tpot,
        &mut record.max_gap,
        &mut record.p99_gap,
    ] {
        time.take_if(|time| time.is_zero());
    }
    // A count of none after some output is no count. It would make TPOT undefined, which passes.
    let has_output = record
        .chunks
        .map_or(record.ttft.is_some(), |chunks| chunks > 0);
    if has_output {
        record.output_tokens.take_if(|tokens| *tokens == 0);
    }
}
