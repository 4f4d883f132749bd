//! AIPerf's `profile_export.jsonl`: one request a line.

use std::time::{Duration, UNIX_EPOCH};

use goodput::parse::bounded;
use goodput::{Outcome, Record, Vocabulary};
use serde::Deserialize;

use super::gaps::Gaps;
use crate::analysis::{PHASE, WARM_UP};
use crate::input::records::{derive, errors};
use crate::input::text::{json, values};

pub fn recognises(object: &str) -> bool {
    object.contains("\"request_start_ns\"") && object.contains("\"metadata\"")
}

#[derive(Deserialize)]
struct ExportedRequest {
    metadata: Metadata,
    metrics: Option<Metrics>,
    error: Option<Error>,
}

#[derive(Deserialize)]
struct Metadata {
    x_request_id: Option<String>,
    request_start_ns: u64,
    request_end_ns: Option<u64>,
    benchmark_phase: Option<String>,
    was_cancelled: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Metrics {
    time_to_first_token: Option<Metric<f64>>,
    time_to_first_output_token: Option<Metric<f64>>,
    request_latency: Option<Metric<f64>>,
    /// One number a request: our TPOT.
    inter_token_latency: Option<Metric<f64>>,
    inter_chunk_latency: Option<Metric<Gaps>>,
    input_sequence_length: Option<Metric<f64>>,
    output_sequence_length: Option<Metric<f64>>,
    usage_prompt_tokens: Option<Metric<f64>>,
    usage_completion_tokens: Option<Metric<f64>>,
    usage_prompt_cache_read_tokens: Option<Metric<f64>>,
}

#[derive(Deserialize)]
struct Metric<T> {
    value: Option<T>,
    unit: Option<String>,
}

#[derive(Deserialize)]
struct Error {
    code: Option<i64>,
    r#type: Option<String>,
    message: Option<String>,
}

pub fn parse(line: &str, vocabulary: &Vocabulary) -> Result<Record, String> {
    let ExportedRequest {
        metadata,
        metrics,
        error,
    } = serde_json::from_str(line).map_err(|error| json::describe(&error))?;
    let metrics = metrics.unwrap_or_default();
    let count = |metric: Option<Metric<f64>>| metric?.value.map(|count| count as u64);

    let mut record = Record::default();
    record.id = metadata
        .x_request_id
        .as_deref()
        .map(|id| bounded(id).into());
    record.started_at = UNIX_EPOCH.checked_add(Duration::from_nanos(metadata.request_start_ns));
    record.ttft = time(metrics.time_to_first_token)?;
    record.ttfa = time(metrics.time_to_first_output_token)?;
    record.ttlt = time(metrics.request_latency)?;
    record.tpot = time(metrics.inter_token_latency)?;
    record.input_tokens =
        count(metrics.input_sequence_length).or(count(metrics.usage_prompt_tokens));
    record.output_tokens =
        count(metrics.output_sequence_length).or(count(metrics.usage_completion_tokens));
    record.cached_tokens = count(metrics.usage_prompt_cache_read_tokens);
    if let Some(
        metric @ Metric {
            value: Some(gaps), ..
        },
    ) = &metrics.inter_chunk_latency
    {
        gaps.fill_in(&mut record, metric.unit_in_millis()?);
    }
    if metadata
        .benchmark_phase
        .is_some_and(|phase| phase.eq_ignore_ascii_case("warmup"))
    {
        record.attributes.push((PHASE.into(), WARM_UP.into()));
    }

    if let Some(error) = error {
        let code = error.code.and_then(|code| code.try_into().ok());
        let text = [error.message, error.r#type]
            .map(Option::unwrap_or_default)
            .join(" ");
        errors::fail(&mut record, code, &text, vocabulary);
    } else if record.ttlt.is_none() {
        // AIPerf has a latency for every request whose answer it could read.
        record.outcome = Outcome::Unreadable;
    }
    if metadata.was_cancelled == Some(true) {
        record.outcome = Outcome::Cancelled;
    }
    if record.outcome != Outcome::Completed {
        let nanos = metadata
            .request_end_ns
            .and_then(|end| end.checked_sub(metadata.request_start_ns));
        record.e2e = nanos.and_then(|nanos| values::duration(nanos as f64 / 1e6));
    }
    // An error status comes in place of a stream. AIPerf gives 502 to an error within one.
    if record.ttft.is_none()
        && record
            .status
            .is_some_and(|status| status >= 400 && ![499, 502].contains(&status))
    {
        record.chunks = Some(0);
    }
    derive::missing_times(&mut record)?;
    Ok(record)
}

fn time(metric: Option<Metric<f64>>) -> Result<Option<Duration>, String> {
    let Some(
        metric @ Metric {
            value: Some(value), ..
        },
    ) = metric
    else {
        return Ok(None);
    };
    let time = values::duration(value * metric.unit_in_millis()?);
    time.map(Some)
        .ok_or_else(|| format!("{value} is not a possible time"))
}

impl<T> Metric<T> {
    fn unit_in_millis(&self) -> Result<f64, String> {
        match self.unit.as_deref().unwrap_or("ms") {
            "ns" => Ok(1e-6),
            "us" => Ok(1e-3),
            "ms" => Ok(1.0),
            "s" | "sec" => Ok(1e3),
            unit => Err(format!("{unit:?} is not a known unit of time")),
        }
    }
}
