//! Who hears of a request, beside the metrics: the trace, the callbacks and the record log.
//!
//! All of these run the user's code, so no caller holds a lock.

use std::sync::Arc;

use tracing::Span;

use super::trace::{Trace, emit_open_miss, emit_settled};
use crate::Settled;
#[cfg(feature = "log")]
use crate::log::RecordLog;
use crate::model::record::TraceId;
use crate::model::snapshot::OpenRequest;
use crate::support::users_code::contained;

type Callback<T> = Box<dyn Fn(&T) + Send + Sync>;
type TraceIdOfSpan = Box<dyn Fn(&Span) -> Option<String> + Send + Sync>;

#[derive(Default)]
pub(super) struct Listeners {
    pub(super) on_record: Vec<Callback<Settled>>,
    pub(super) on_miss: Vec<Callback<OpenRequest>>,
    pub(super) trace_id_from: Option<TraceIdOfSpan>,
    #[cfg(feature = "log")]
    pub(super) log: Option<RecordLog>,
}

/// An open request that has just become certain to miss tier `main`.
pub(super) struct NewMiss {
    pub(super) request: OpenRequest,
    pub(super) trace: Option<Arc<Trace>>,
}

impl Listeners {
    pub(super) fn has_log(&self) -> bool {
        #[cfg(feature = "log")]
        return self.log.is_some();
        #[cfg(not(feature = "log"))]
        false
    }

    /// Opens a request's span, and asks for the id of its trace.
    #[inline]
    pub(super) fn tell_of_start(&self) -> (Option<Arc<Trace>>, Option<TraceId>) {
        let (trace, mut id) = (Trace::start(), None);
        if let Some(id_of) = &self.trace_id_from {
            // A filter may hide the request's own span from the layer that has the ids.
            let mut spans = trace.iter().flat_map(|it| [&it.request, &it.parent]);
            contained(|| id = spans.find_map(|span| TraceId::new(&id_of(span)?)));
        }
        (trace, id)
    }

    /// The spans close first, so that no callback's time is in them.
    pub(super) fn tell_of_record(&self, settled: &Settled, trace: Option<Arc<Trace>>) {
        match trace {
            Some(trace) => trace.end(settled),
            None => contained(|| emit_settled(settled, &Span::none())),
        }
        self.call_back(settled);
    }

    /// A record that was timed elsewhere has no span of its own.
    pub(super) fn tell_of_submitted(&self, settled: &Settled) {
        contained(|| emit_settled(settled, &Span::current()));
        self.call_back(settled);
    }

    fn call_back(&self, settled: &Settled) {
        for callback in &self.on_record {
            contained(|| callback(settled));
        }
        #[cfg(feature = "log")]
        self.log.iter().for_each(RecordLog::flush_if_orphaned);
    }

    pub(super) fn tell_of_miss(&self, miss: NewMiss) {
        let request = &miss.request;
        match miss.trace {
            Some(trace) => trace.with_subscriber(|| emit_open_miss(request, trace.span())),
            None => contained(|| emit_open_miss(request, &Span::none())),
        }
        for callback in &self.on_miss {
            contained(|| callback(request));
        }
    }
}
