//! The times that an engine reports beside its token counts.

use std::time::Duration;

use super::json::Json;
use crate::model::stage::{LOAD, PREFILL, UPSTREAM, UPSTREAM_QUEUE};

const SECONDS: f64 = 1.0;
const MILLIS: f64 = 1e-3;
const NANOS: f64 = 1e-9;

/// A stage, the path to its time, and the unit of that. Of the rows of one stage, the first counts.
const FIELDS: &[(&str, &[&str], f64)] = &[
    // vLLM. Its time to the first token starts when the request is scheduled.
    (UPSTREAM_QUEUE, &["metrics", "queue_time_ms"], MILLIS),
    (PREFILL, &["metrics", "time_to_first_token_ms"], MILLIS),
    // llama.cpp
    (PREFILL, &["timings", "prompt_ms"], MILLIS),
    // Ollama
    (LOAD, &["load_duration"], NANOS),
    (PREFILL, &["prompt_eval_duration"], NANOS),
    // mistral.rs
    (PREFILL, &["usage", "total_prompt_time_sec"], SECONDS),
    // Groq
    (UPSTREAM_QUEUE, &["usage", "queue_time"], SECONDS),
    (PREFILL, &["usage", "prompt_time"], SECONDS),
    // Cerebras
    (UPSTREAM_QUEUE, &["time_info", "queue_time"], SECONDS),
    (PREFILL, &["time_info", "prompt_time"], SECONDS),
    // Bedrock and Azure, which give only the time of the whole call.
    (UPSTREAM, &["metrics", "latencyMs"], MILLIS),
    (UPSTREAM, &[BEDROCK_METRICS, "invocationLatency"], MILLIS),
    (UPSTREAM, &[AZURE_METRICS, "total_duration_ms"], MILLIS),
];
const BEDROCK_METRICS: &str = "amazon-bedrock-invocationMetrics";
const AZURE_METRICS: &str = "latency_checkpoint";

/// The keys under which some streams put what a whole answer has at its top.
const WRAPPERS: [&str; 2] = ["response", "x_groq"];

pub(super) fn stages_in(event: Json<'_>) -> Vec<(&'static str, Duration)> {
    let mut stages = Vec::new();
    let wrapped = WRAPPERS.iter().map(|key| event.get(key));
    for json in wrapped.chain([event]).filter(|json| json.has_children()) {
        for &(stage, path, unit) in FIELDS {
            if let Some(took) = time(path.iter().fold(json, |json, key| json.get(key)), unit)
                && stages.iter().all(|&(known, _)| known != stage)
            {
                stages.push((stage, took));
            }
        }
    }
    stages.extend(wait_in_ollama(event).map(|took| (UPSTREAM_QUEUE, took)));
    stages
}

/// Ollama does not say how long a request waited for a slot, but its total includes that.
fn wait_in_ollama(event: Json<'_>) -> Option<Duration> {
    let part = |key| time(event.get(key), NANOS);
    let at_work = part("eval_duration")?.checked_add(part("prompt_eval_duration")?)?;
    let loaded = part("total_duration")?.checked_sub(part("load_duration")?)?;
    loaded.checked_sub(at_work)
}

fn time(json: Json<'_>, unit: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(json.number()? * unit).ok()
}
