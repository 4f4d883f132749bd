//! The names of the metrics and their labels, for those who build dashboards and alerts.
//!
//! A metric's full name is the monitor's [prefix](crate::Config::prefix), `_`, and the name here.
//!
//! ```
//! use goodput::metric::{self, label};
//!
//! let query = format!("sum by ({}) (rate(llm_{}[5m]))", label::OUTCOME, metric::REQUESTS_TOTAL);
//! assert_eq!(query, "sum by (outcome) (rate(llm_requests_total[5m]))");
//! ```
//!
#![doc = include_str!("metric.md")]

/// Defines each name, with the description that serves as both its rustdoc and its help text.
macro_rules! metrics {
    ($($constant:ident = $name:literal, $help:literal;)+) => {
        $(#[doc = $help] pub const $constant: &str = $name;)+

        pub(crate) fn help(name: &str) -> &'static str {
            match name {
                $($name => $help,)+
                _ => "",
            }
        }
    };
}

metrics! {
    REQUESTS_TOTAL = "requests_total", "Requests that have ended, by outcome.";
    SLO_REQUESTS_TOTAL = "slo_requests_total",
        "Requests by tier and verdict; a miss counts as soon as it is certain.";
    SLO_VIOLATIONS_TOTAL = "slo_violations_total",
        "Failed objectives by tier; one request can fail several.";
    INPUT_TOKENS_TOTAL = "input_tokens_total", "Prompt tokens, cached ones included.";
    CACHED_TOKENS_TOTAL = "cached_tokens_total", "Prompt tokens that came from a cache.";
    OUTPUT_TOKENS_TOTAL = "output_tokens_total", "Generated tokens.";
    GOOD_TOKENS_TOTAL = "good_tokens_total", "Generated tokens of good requests.";
    FINISHES_TOTAL = "finishes_total", "Requests that have ended, by finish reason.";
    RETRIES_TOTAL = "retries_total", "Further tries of requests.";
    FALLBACKS_TOTAL = "fallbacks_total", "Requests that a fallback took.";
    HEDGES_TOTAL = "hedges_total", "Attempts raced against a request's first.";
    HEDGE_WINS_TOTAL = "hedge_wins_total", "Requests that such an attempt answered.";
    STAGE_OVERRUNS_TOTAL = "stage_overruns_total", "Stages that went over their budget.";
    LOG_DROPPED_TOTAL = "log_dropped_total", "Records that the record log could not write.";
    TTFT_SECONDS = "ttft_seconds", "Time from arrival to the first chunk.";
    TPOT_SECONDS = "tpot_seconds", "Mean time per token after the first chunk, by request.";
    TTLT_SECONDS = "ttlt_seconds", "Time from arrival to the last chunk.";
    E2E_SECONDS = "e2e_seconds", "Time from arrival to the logical end.";
    MAX_GAP_SECONDS = "max_gap_seconds", "Longest silence after the first chunk, by request.";
    TTFA_SECONDS = "ttfa_seconds", "Time from arrival to the first chunk that is not reasoning.";
    READER_WAIT_SECONDS = "reader_wait_seconds",
        "How long a reader of the answer had nothing to read, by request.";
    GAP_SECONDS = "gap_seconds", "Every gap between chunks.";
    STAGE_SECONDS = "stage_seconds", "Time in each named stage, by request.";
    REQUEST_INPUT_TOKENS = "request_input_tokens", "Prompt tokens, by request.";
    REQUEST_OUTPUT_TOKENS = "request_output_tokens", "Generated tokens, by request.";
    REQUESTS_IN_FLIGHT = "requests_in_flight", "Requests that are open.";
    LONGEST_SILENCE_SECONDS = "longest_silence_seconds",
        "Longest time that an open request has gone without output.";
    PROGRESS_STATE = "progress_state",
        "Whether output is coming: 0 idle, 1 flowing, 2 stalled, 3 failing.";
    LABEL_PROGRESS_STATE = "label_progress_state",
        "Whether output is coming for one value of a label: 0 idle, 1 flowing, 2 stalled, 3 failing.";
    DEMAND_RATIO = "demand_ratio",
        "Arrivals, refused ones included, over the estimated capacity; NaN when unknown.";
    CAUTIOUS_DEMAND_RATIO = "cautious_demand_ratio",
        "Arrivals over the part of that capacity that is near what has held; NaN when unknown.";
    SLO_TARGET_RATIO = "slo_target_ratio", "Share of requests that must be good.";
    SLO_BUDGET_REMAINING_RATIO = "slo_budget_remaining_ratio",
        "Share of the error budget that is left; NaN when unknown.";
    SLO_LIMIT_SECONDS = "slo_limit_seconds", "Limit on each objective.";
    SLO_ATTAINMENT_RATIO = "slo_attainment_ratio",
        "Share of judged requests that were good; NaN when unknown.";
    SLO_BURN_RATE = "slo_burn_rate",
        "Miss ratio over that which the target allows; NaN when unknown.";
    GOODPUT_REQUESTS_PER_SECOND = "goodput_requests_per_second", "Good requests per second.";
    GOODPUT_TOKENS_PER_SECOND = "goodput_tokens_per_second",
        "Generated tokens of good requests per second.";
    RECENT_PERCENTILE_SECONDS = "recent_percentile_seconds",
        "Percentiles of each histogram of times over the last five minutes; NaN when unknown.";
    RECENT_PERCENTILE_TOKENS = "recent_percentile_tokens",
        "Percentiles of each histogram of tokens over the last five minutes; NaN when unknown.";
}

/// The state of a class's circuit breaker: 0 closed, 1 half open, 2 open. `goodput-tail` sets it.
pub const BREAKER_STATE: &str = "breaker_state";
/// The most streams that admission control now allows, or NaN if it has learnt no limit yet.
/// `goodput-tail` sets it, and the four that follow.
pub const ADMISSION_LIMIT: &str = "admission_limit";
/// The streams that hold an admission permit.
pub const ADMISSION_OPEN_STREAMS: &str = "admission_open_streams";
/// The requests of a class that wait for admission.
pub const ADMISSION_QUEUED_REQUESTS: &str = "admission_queued_requests";
/// The requests of a class that admission refused, by [reason](label::REASON).
pub const ADMISSION_REFUSED_TOTAL: &str = "admission_refused_total";
/// Whether admission is refusing or holding requests: 1 or 0.
pub const ADMISSION_REFUSING: &str = "admission_refusing";

/// The names of the labels.
pub mod label {
    /// The request's class.
    pub const CLASS: &str = "class";
    /// The model's name, `other` or `unknown`. The counters and histograms of requests have it.
    pub const MODEL: &str = "model";
    /// An [`Outcome`](crate::Outcome).
    pub const OUTCOME: &str = "outcome";
    /// `main`, or a further [tier](crate::Class::tier).
    pub const TIER: &str = "tier";
    /// A [`Grade`](crate::Grade).
    pub const VERDICT: &str = "verdict";
    /// An [`Objective`](crate::Objective).
    pub const OBJECTIVE: &str = "objective";
    /// A [`Finish`](crate::Finish), or `unknown`.
    pub const FINISH: &str = "finish";
    /// The stage's name, or `other`.
    pub const STAGE: &str = "stage";
    /// A rolling window, such as `5m` or `28d`.
    pub const WINDOW: &str = "window";
    /// The histogram that a recent percentile stands in for, such as `ttft_seconds`.
    pub const HISTOGRAM: &str = "histogram";
    /// `p50`, `p95` or `p99`.
    pub const PERCENTILE: &str = "percentile";
    /// The name of one of the service's own labels that has windows.
    pub const LABEL: &str = "label";
    /// One value of that label.
    pub const VALUE: &str = "value";
    /// Why admission refused a request: `full`, `expired` or `late`.
    pub const REASON: &str = "reason";
}
