//! A Prometheus page in one call, for a service that has no `metrics` recorder yet.
//!
//! A service that already has a recorder keeps it, and configures it with [`Monitor::buckets`].

#[cfg(feature = "metrics-0_24")]
mod bridge;
mod server;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{fmt, thread};

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::collect::Format;
use crate::live::monitor::registry;
use crate::push::{IS_PULLED, facade};
use crate::support::error::Kind;
use crate::{Error, Monitor};

/// The `Content-Type` of what [`Exporter::render`] gives.
pub const CONTENT_TYPE: &str = crate::collect::CONTENT_TYPE;

/// How often the application's own histogram samples are folded into their summaries.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Installs `metrics-exporter-prometheus` as the global recorder of `metrics` 0.25, and of 0.24 if
/// that feature is on.
///
/// The one page has every monitor's metrics, with the right buckets, and the application's own.
/// Upkeep is included, so memory stays flat when nobody scrapes. Call it before the first request.
///
/// ```
/// use goodput::{Monitor, Outcome, Preset, Slo};
///
/// let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
/// let exporter = goodput::prometheus::install(&monitor)?;
///
/// monitor.start().finish(Outcome::Rejected);
/// let line = r#"llm_requests_total{class="default",model="unknown",outcome="rejected"} 1"#;
/// assert!(exporter.render().contains(line));
/// # Ok::<(), goodput::Error>(())
/// ```
///
/// # Errors
///
/// If a recorder is already installed, the monitor was built
/// [`without_facade`](crate::MonitorBuilder::without_facade), or the upkeep thread cannot start.
/// Nothing has then changed.
pub fn install(monitor: &Monitor) -> Result<Exporter, Error> {
    if !registry::is_enlisted(monitor.core()) {
        return Err(Kind::NoFacade.into());
    }
    // A recorder cannot be taken back, so both places must be free before either is taken.
    #[cfg(feature = "metrics-0_24")]
    if facade::v0_24::has_recorder() {
        return Err(Kind::RecorderInstalled("0.24").into());
    }
    if facade::v0_25::has_recorder() {
        return Err(Kind::RecorderInstalled("0.25").into());
    }
    let recorder = Arc::new(PrometheusBuilder::new().build_recorder());
    let handle = recorder.handle();
    let upkeep = handle.clone();
    let run = move || loop {
        thread::sleep(UPKEEP_INTERVAL);
        upkeep.run_upkeep();
    };
    let spawned = thread::Builder::new()
        .name("goodput-export".into())
        .spawn(run);
    spawned.map_err(|cause| Error::io("start the exporter's upkeep thread", cause))?;

    // Before the recorders, so that no count on its way to the facade can reach them.
    IS_PULLED.store(true, Ordering::SeqCst);
    metrics_0_25::set_global_recorder(Arc::clone(&recorder))
        .map_err(|_| Kind::RecorderInstalled("0.25"))?;
    #[cfg(feature = "metrics-0_24")]
    metrics_0_24::set_global_recorder(bridge::Bridge(recorder))
        .map_err(|_| Kind::RecorderInstalled("0.24"))?;
    registry::keep_counts();
    Ok(Exporter { handle })
}

/// The installed exporter. Dropping it stops neither the recording nor a page being served.
#[derive(Clone)]
pub struct Exporter {
    handle: PrometheusHandle,
}

impl Exporter {
    /// The page, in Prometheus's text format, with each monitor's gauges as of now.
    pub fn render(&self) -> String {
        self.render_as(Format::Text)
    }

    /// The page in the format that [a scraper asks for](Format::for_accept).
    pub fn render_as(&self, format: Format) -> String {
        registry::collect_all().render_after(&self.handle.render(), format)
    }

    /// Serves the page at `/metrics` from a thread of its own, and gives the address that it bound.
    /// A scraper that asks for OpenMetrics gets that, with the exemplars.
    ///
    /// There is no default address: `"127.0.0.1:9464"` keeps the page to this host, and
    /// `"0.0.0.0:9464"` shows it to anyone who can reach the port. A connection is closed after one
    /// page or 30 seconds. If 16 connections are open, a new connection closes the oldest.
    ///
    /// # Errors
    ///
    /// If the address cannot be bound, or the thread cannot start.
    pub fn serve(&self, address: impl ToSocketAddrs) -> Result<SocketAddr, Error> {
        let serve = || {
            let listener = TcpListener::bind(address)?;
            let bound = listener.local_addr()?;
            server::spawn(listener, self.clone()).map(|()| bound)
        };
        serve().map_err(|cause| Error::io("serve the metrics page", cause))
    }
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exporter").finish_non_exhaustive()
    }
}
