//! Admission's series, which are kept in the monitor so that every export has them.

use goodput::Monitor;
use goodput::internal::{Counter, Gauge, counter, gauge};
use goodput::metric::label::CLASS;

use super::refused::Cause;

pub(super) struct ServerMetrics {
    limit: Gauge,
    open: Gauge,
}

impl ServerMetrics {
    pub(super) fn new(monitor: &Monitor) -> Self {
        let limit =
            "The most streams that admission now allows; NaN until the server shows a limit.";
        let open = "The streams that hold an admission permit.";
        let metrics = Self {
            limit: gauge(monitor, "admission_limit", limit, &[]),
            open: gauge(monitor, "admission_open_streams", open, &[]),
        };
        metrics.show(None, 0);
        metrics
    }

    pub(super) fn show(&self, limit: Option<usize>, open: usize) {
        (self.limit).set(limit.map_or(f64::NAN, |limit| limit as f64));
        self.open.set(open as f64);
    }
}

pub(super) struct ClassMetrics {
    queued: Gauge,
    refused: [(Cause, Counter); 3],
}

impl ClassMetrics {
    pub(super) fn new(monitor: &Monitor, class: &str) -> Self {
        let help = "The requests that wait for admission.";
        let queued = gauge(
            monitor,
            "admission_queued_requests",
            help,
            &[(CLASS, class)],
        );
        let refused = Cause::ALL.map(|cause| {
            let help = "The requests that admission refused.";
            let labels = [(CLASS, class), ("reason", cause.label())];
            (
                cause,
                counter(monitor, "admission_refused_total", help, &labels),
            )
        });
        Self { queued, refused }
    }

    pub(super) fn show(&self, queued: usize) {
        self.queued.set(queued as f64);
    }

    pub(super) fn count(&self, cause: Cause) {
        if let Some((_, counter)) = self.refused.iter().find(|(other, _)| *other == cause) {
            counter.add(1);
        }
    }
}
