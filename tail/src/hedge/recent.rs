//! The recent p95 TTFT of each class.
//!
//! The monitor sees TTFT after hedging. That does not drag the delay down: a hedge changes only
//! requests that were already later than the delay, and they stay later than it, so the share of
//! requests below the delay is what it would have been without hedging.

use std::time::Duration;

use goodput::{Monitor, Objective, Record, RequestHandle};

/// The p95 of the request's class, or longer if the class allows its prompt more than that.
pub(super) fn delay(monitor: &Monitor, request: &RequestHandle) -> Option<Duration> {
    let p95 = monitor.recent(request.class())?.ttft(0.95)?;
    Some(p95.max(time_for_prompt(request).unwrap_or_default()))
}

/// What a growing limit adds for this prompt. A long prompt is slow on any replica.
fn time_for_prompt(request: &RequestHandle) -> Option<Duration> {
    let slo = request.config().class(request.class())?.slo();
    let limit_with = |input_tokens| {
        let mut record = Record::default();
        record.input_tokens = Some(input_tokens);
        slo.limit_for(Objective::Ttft, &record)
    };
    limit_with(request.progress().input_tokens?)?.checked_sub(limit_with(0)?)
}
