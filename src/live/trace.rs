use crate::support::micros;
use crate::{Objective, Settled};

/// Emits a settled request's one event, inside the span that started it. Its fields are named as
/// the record's keys are.
#[inline]
pub(crate) fn trace(settled: &Settled, span: &tracing::Span) {
    let (record, verdict) = (settled.record(), settled.verdict());
    let failed = || {
        verdict
            .failed()
            .map(Objective::as_str)
            .collect::<Vec<_>>()
            .join(",")
    };
    tracing::info!(
        target: "goodput",
        parent: span,
        id = record.id.as_deref(),
        class = record.class.as_deref(),
        model = record.model.as_deref(),
        outcome = record.outcome.as_str(),
        verdict = verdict.grade().as_str(),
        failed = verdict.is_miss().then(failed),
        ttft_ms = record.ttft.map(micros::to_millis),
        ttlt_ms = record.ttlt.map(micros::to_millis),
        e2e_ms = record.e2e.map(micros::to_millis),
        tpot_ms = record.tpot.map(micros::to_millis),
        max_gap_ms = record.max_gap.map(micros::to_millis),
        p99_gap_ms = record.p99_gap.map(micros::to_millis),
        input_tokens = record.input_tokens,
        output_tokens = record.output_tokens,
        diagnosis = settled.diagnosis().map(ToString::to_string),
        "{verdict}",
    );
}
