//! The per-request results of other load tools.

pub mod aiperf;
pub mod arrays;
mod gaps;
pub mod guidellm;
mod list;
pub mod llmperf;

use std::time::Duration;

use memchr::memmem;

pub use self::gaps::Gaps;

use super::text::values;

/// If `head` begins a tool's summary, which has statistics and no requests, says where those are.
pub fn advice_for_summary(head: &[u8]) -> Option<&'static str> {
    let has = |key: &str| memmem::find(head, format!("\"{key}\"").as_bytes()).is_some();
    if has("request_count") && has("avg") && !has("request_start_ns") {
        Some("this is AIPerf's summary; its requests are in profile_export.jsonl")
    } else if has("results_ttft_s_mean") {
        Some(
            "this is llmperf's summary; its requests are in the file that ends in _individual_responses.json",
        )
    } else {
        None
    }
}

/// A time in seconds, under the key `name`. Zero stands for one that was not measured.
fn measured(name: &str, seconds: Option<f64>) -> Result<Option<Duration>, String> {
    let time = seconds.filter(|&seconds| seconds != 0.0).map(|seconds| {
        values::seconds(seconds)
            .ok_or_else(|| format!("{name} has {seconds}, which is not a possible time"))
    });
    time.transpose()
}
