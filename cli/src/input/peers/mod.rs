//! The per-request results of other load tools.
//!
//! Where a file has no time for the last chunk, `ttlt` is TTFT plus the gaps, or plus TPOT × (tokens
//! − 1) for GuideLLM. Rates divide by the time from the first start to the last end, or by
//! `duration` for SGLang and older vLLM files.
//!
//! - **vLLM.** `queue_times` is the client's wait, and is in none of our times. `server_queue_times`
//!   becomes the stage `queue`. A reply in one chunk has no TPOT, where vLLM gives 0.
//! - **SGLang.** Our TPOT ends at the last chunk, and is slightly lower than SGLang's. With no
//!   usage, `output_lens` holds the lengths that were asked for. Its native backend spreads a gap
//!   over the chunk's tokens, so `max_gap` is too low. Errors after output do not show.
//! - **AIPerf.** A request with neither an error nor a latency is `unreadable`.
//! - **GuideLLM.** Gaps are unjudged. Requests that are open when its time is up are `cancelled`. To
//!   exclude those that were not late, use `cancelled=miss_if_late`.
//! - **llmperf.** Gaps are unjudged. Tokens are counted by Llama's tokenizer, whatever the model. An
//!   error with a null code is `failed`, where llmperf sees a success.

pub mod aiperf;
pub mod arrays;
mod gaps;
pub mod guidellm;
mod list;
pub mod llmperf;

use std::time::Duration;

use memchr::memmem;
use serde::Deserialize;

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

/// A whole number. A data frame saves one as `140.0` if its column has a gap.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Count(u64);

impl TryFrom<f64> for Count {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        (values::count(number).map(Self)).ok_or_else(|| format!("{number} is not a count"))
    }
}

impl From<Count> for u64 {
    fn from(count: Count) -> Self {
        count.0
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
