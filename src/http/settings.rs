//! What a server's layer and a client's layer are both set up with.

use std::fmt;
use std::sync::Arc;

use http::request::Parts;

use super::intent::Intent;
use super::keys::Keys;
use super::warnings::Warnings;
use super::{HttpHandle, Measure};
use crate::Monitor;
use crate::wire::ReadOptions;

type Classify = dyn Fn(&Parts) -> Measure + Send + Sync;

#[derive(Clone)]
pub(super) struct Settings {
    monitor: Monitor,
    pub(super) classify: Arc<Classify>,
    pub(super) read_options: ReadOptions,
    pub(super) warnings: Arc<Warnings>,
}

impl Settings {
    pub(super) fn new(monitor: Monitor) -> Self {
        Self {
            monitor,
            classify: Arc::new(Measure::by_route),
            read_options: ReadOptions::new(),
            warnings: Arc::default(),
        }
    }

    /// Opens a request with all that its head tells, unless it is skipped.
    pub(super) fn open(&self, head: &Parts) -> Option<HttpHandle> {
        let measure = (self.classify)(head);
        if measure.skip {
            return None;
        }
        let tracker = self.monitor.start();
        let request = tracker.handle();
        // Never the query, which may hold an API key.
        request.set_route(head.uri.path());
        let (keys, id) = (Keys::of(head), head.headers.get("x-request-id"));
        let id = id.map(|id| String::from_utf8_lossy(id.as_bytes()));
        if let Some(id) = id.filter(|id| !id.is_empty() && !keys.are_in(id)) {
            request.set_id(&id);
        }
        request.suggest_trace(head.headers.get_all("traceparent"));
        if let Some(class) = &measure.class {
            request.set_class(class);
        }
        for (label, value) in &measure.labels {
            request.set_label(label, value);
        }
        let intent = Intent::new(request, head.uri.path(), measure.rules);
        Some(HttpHandle::new(tracker, intent, keys))
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("monitor", &self.monitor)
            .field("read_options", &self.read_options)
            .finish_non_exhaustive()
    }
}
