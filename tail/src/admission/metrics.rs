//! Admission's series, which are kept in the monitor so that every export has them.

use goodput::Monitor;
use goodput::metric;
use goodput::metric::label::{CLASS, REASON};
use goodput::{Counter, Gauge};

use super::control::Reason;

pub(super) struct ServerMetrics {
    limit: Gauge,
    open: Gauge,
    refusing: Gauge,
}

impl ServerMetrics {
    pub(super) fn new(monitor: &Monitor) -> Self {
        let limit =
            "The most streams that admission now allows; NaN until the server shows a limit.";
        let open = "The streams that hold an admission permit.";
        let refusing = "1 while admission refuses or holds requests, and 0 otherwise.";
        let metrics = Self {
            limit: monitor.gauge(metric::ADMISSION_LIMIT, limit, &[]),
            open: monitor.gauge(metric::ADMISSION_OPEN_STREAMS, open, &[]),
            refusing: monitor.gauge(metric::ADMISSION_REFUSING, refusing, &[]),
        };
        metrics.show(None, 0, false);
        metrics
    }

    pub(super) fn show(&self, limit: Option<usize>, open: usize, is_refusing: bool) {
        (self.limit).set(limit.map_or(f64::NAN, |limit| limit as f64));
        self.open.set(open as f64);
        self.refusing.set(u8::from(is_refusing).into());
    }
}

pub(super) struct ClassMetrics {
    queued: Gauge,
    refused: [(Reason, Counter); 3],
}

impl ClassMetrics {
    pub(super) fn new(monitor: &Monitor, class: &str) -> Self {
        let help = "The requests that wait for admission.";
        let queued = monitor.gauge(metric::ADMISSION_QUEUED_REQUESTS, help, &[(CLASS, class)]);
        let refused = Reason::ALL.map(|reason| {
            let help = "The requests that admission refused.";
            let labels = [(CLASS, class), (REASON, reason.label())];
            (
                reason,
                monitor.counter(metric::ADMISSION_REFUSED_TOTAL, help, &labels),
            )
        });
        Self { queued, refused }
    }

    pub(super) fn show(&self, queued: usize) {
        self.queued.set(queued as f64);
    }

    pub(super) fn count(&self, reason: Reason) {
        if let Some((_, counter)) = self.refused.iter().find(|(other, _)| *other == reason) {
            counter.add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use goodput::{Preset, Slo};

    use super::*;

    #[test]
    fn every_series_has_its_name_kind_and_labels() {
        let monitor = Monitor::new(Slo::preset(Preset::Chat).build().unwrap()).unwrap();
        let server = ServerMetrics::new(&monitor);
        server.show(Some(8), 3, true);
        let class = ClassMetrics::new(&monitor, "default");
        class.show(2);
        class.count(Reason::Late);

        let page = monitor.collect().to_string();
        let is_ours = |line: &&str| line.contains("llm_admission") && !line.starts_with("# HELP");
        let mut lines: Vec<_> = page.lines().filter(is_ours).collect();
        lines.sort_unstable();
        let expected = [
            "# TYPE llm_admission_limit gauge",
            "# TYPE llm_admission_open_streams gauge",
            "# TYPE llm_admission_queued_requests gauge",
            "# TYPE llm_admission_refused_total counter",
            "# TYPE llm_admission_refusing gauge",
            "llm_admission_limit 8",
            "llm_admission_open_streams 3",
            r#"llm_admission_queued_requests{class="default"} 2"#,
            r#"llm_admission_refused_total{class="default",reason="expired"} 0"#,
            r#"llm_admission_refused_total{class="default",reason="full"} 0"#,
            r#"llm_admission_refused_total{class="default",reason="late"} 1"#,
            "llm_admission_refusing 1",
        ];
        assert_eq!(lines, expected);
    }
}
