//! A request's spans and events. Their fields are named as the record's keys are.
//!
//! All of this runs the user's subscriber, so no caller holds a lock, even to drop a [`Trace`].

use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{Dispatch, Id, Span, dispatcher};

use crate::model::snapshot::OpenRequest;
use crate::support::lock::lock;
use crate::support::micros::to_millis;
use crate::support::text::bounded;
use crate::support::users_code::contained;
use crate::{Objective, Settled};

/// The spans of an open request, which close when this is dropped.
///
/// None of them is ever entered: tracing-opentelemetry would end it at its last exit.
pub(super) struct Trace {
    /// The subscriber that knows the spans. Upkeep's thread may have another.
    subscriber: Dispatch,
    /// The span that was current at the start.
    pub(super) parent: Span,
    pub(super) request: Span,
    /// Here and not in their guards, which may outlive the request.
    running_stages: Mutex<Vec<Span>>,
}

/// Lists the fields of a request's span once, to declare them at its start and fill them at its end.
macro_rules! request_span {
    (|$settled:ident, $record:ident| $($field:ident = $value:expr,)+) => {
        fn request_span() -> Span {
            tracing::info_span!(target: "goodput", "llm_request", $($field = Empty),+)
        }

        fn fill(span: &Span, $settled: &Settled) {
            let $record = $settled.record();
            $(span.record(stringify!($field), $value);)+
        }
    };
}

request_span! {
    |settled, record|
    id = record.id.as_deref(),
    trace_id = record.trace_id.as_deref(),
    class = record.class.as_deref(),
    model = record.model.as_deref(),
    route = record.route.as_deref(),
    replica = record.replica.as_deref(),
    outcome = record.outcome.as_str(),
    finish = record.finish.map(|finish| finish.as_str()),
    status = record.status.map(i64::from),
    verdict = settled.verdict().grade().as_str(),
    failed = settled.verdict().is_miss().then(|| listed(settled.verdict().failed())),
    cause = settled.diagnosis().map(|diagnosis| diagnosis.cause.as_str()),
    diagnosis = settled.diagnosis().map(ToString::to_string),
    ttft_ms = record.ttft.map(to_millis),
    ttfa_ms = record.ttfa.map(to_millis),
    ttlt_ms = record.ttlt.map(to_millis),
    e2e_ms = record.e2e.map(to_millis),
    tpot_ms = record.tpot.map(to_millis),
    max_gap_ms = record.max_gap.map(to_millis),
    p99_gap_ms = record.p99_gap.map(to_millis),
    reader_wait_ms = record.reader_wait.map(to_millis),
    consumer_wait_ms = record.consumer_wait.map(to_millis),
    shared_stall_ms = record.shared_stall.map(to_millis),
    input_tokens = signed(record.input_tokens),
    cached_tokens = signed(record.cached_tokens),
    output_tokens = signed(record.output_tokens),
    nearby_prompt_tokens = signed(record.nearby_prompt_tokens),
    chunks = signed(record.chunks),
    retries = i64::from(record.retries),
}

impl Trace {
    /// `None` if no subscriber wants the request's span, and no span is current.
    #[inline]
    pub(super) fn start() -> Option<Arc<Self>> {
        // With no subscriber, `tracing` may write a line for each span to the `log` crate.
        if LevelFilter::current() == LevelFilter::OFF {
            return None;
        }
        let mut trace = None;
        contained(|| {
            let (parent, request) = (Span::current(), request_span());
            if !(parent.is_disabled() && request.is_disabled()) {
                trace = Some(Arc::new(Self {
                    subscriber: dispatcher::get_default(Dispatch::clone),
                    parent,
                    request,
                    running_stages: Mutex::default(),
                }));
            }
        });
        trace
    }

    /// The request's span, or its parent if a filter has turned that off.
    pub(super) fn span(&self) -> &Span {
        match self.request.is_disabled() {
            true => &self.parent,
            false => &self.request,
        }
    }

    pub(super) fn enter_stage(&self, name: &str, is_pause: bool) -> Option<Id> {
        let (stage, mut span) = (bounded(name), Span::none());
        self.with_subscriber(|| {
            span = tracing::info_span!(
                target: "goodput",
                parent: self.span(),
                "stage",
                otel.name = stage,
                stage,
                pause = is_pause,
            );
        });
        let id = span.id()?;
        lock(&self.running_stages).push(span);
        Some(id)
    }

    pub(super) fn leave_stage(&self, id: &Id) {
        let mut running = lock(&self.running_stages);
        let place = running.iter().position(|it| it.id().as_ref() == Some(id));
        let span = place.map(|place| running.swap_remove(place));
        drop(running);
        self.with_subscriber(|| drop(span));
    }

    /// Nobody knows when such a stage ran, so its span has no length and stands where it was reported.
    pub(super) fn report_stage(&self, name: &str, took: Duration) {
        let stage = bounded(name);
        self.with_subscriber(|| {
            tracing::info_span!(
                target: "goodput",
                parent: self.span(),
                "reported_stage",
                otel.name = format!("{stage} (reported)"),
                stage,
                duration_ms = to_millis(took),
            );
        });
    }

    /// Fills the request's span, and emits its event beside it, so that a log shows no field twice.
    pub(super) fn end(&self, settled: &Settled) {
        self.with_subscriber(|| {
            if !self.request.is_disabled() {
                fill(&self.request, settled);
            }
            emit_settled(settled, &self.parent);
        });
    }

    pub(super) fn with_subscriber(&self, work: impl FnOnce()) {
        contained(|| dispatcher::with_default(&self.subscriber, work));
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        let stages = mem::take(&mut *lock(&self.running_stages));
        let spans = [&mut self.request, &mut self.parent].map(|it| mem::replace(it, Span::none()));
        self.with_subscriber(|| drop((stages, spans)));
    }
}

/// Emits a settled request's one event. A filter sees only which fields an event declares, so only
/// that of a miss declares `failed`.
#[inline]
pub(super) fn emit_settled(settled: &Settled, parent: &Span) {
    let (record, verdict) = (settled.record(), settled.verdict());
    macro_rules! emit {
        ($($field:ident = $value:expr),*) => {
            tracing::info!(
                target: "goodput",
                parent: parent,
                id = record.id.as_deref(),
                trace_id = record.trace_id.as_deref(),
                class = record.class.as_deref(),
                model = record.model.as_deref(),
                outcome = record.outcome.as_str(),
                verdict = verdict.grade().as_str(),
                $($field = $value,)*
                ttft_ms = record.ttft.map(to_millis),
                ttlt_ms = record.ttlt.map(to_millis),
                e2e_ms = record.e2e.map(to_millis),
                tpot_ms = record.tpot.map(to_millis),
                max_gap_ms = record.max_gap.map(to_millis),
                p99_gap_ms = record.p99_gap.map(to_millis),
                input_tokens = record.input_tokens,
                output_tokens = record.output_tokens,
                diagnosis = settled.diagnosis().map(ToString::to_string),
                "{verdict}",
            )
        };
    }
    match verdict.is_miss() {
        true => emit!(failed = listed(verdict.failed())),
        false => emit!(),
    }
}

/// It has a target of its own, so that `goodput` still has one event for each request.
pub(super) fn emit_open_miss(miss: &OpenRequest, parent: &Span) {
    tracing::info!(
        target: "goodput::open",
        parent: parent,
        id = miss.id,
        trace_id = miss.trace_id,
        class = miss.class,
        model = miss.model,
        failed = listed(miss.failed.iter().copied()),
        age_ms = to_millis(miss.age),
        silence_ms = to_millis(miss.silence),
        chunks = signed(Some(miss.chunks)),
        "miss while open",
    );
}

fn listed(objectives: impl Iterator<Item = Objective>) -> String {
    let names: Vec<_> = objectives.map(Objective::as_str).collect();
    names.join(",")
}

/// OpenTelemetry has no unsigned numbers, and would be given text.
fn signed(count: Option<u64>) -> Option<i64> {
    count?.try_into().ok()
}
