//! A Prometheus page in one call, for a service that has no `metrics` recorder yet.
//!
//! A service that already has a recorder keeps it, and configures it with [`Monitor::buckets`].

mod recorder;
mod server;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, thread};

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::export::installed;
use crate::live::monitor::Shards;
use crate::support::error::Kind;
use crate::{Error, Monitor};

/// The `Content-Type` of what [`Exporter::render`] gives.
pub const CONTENT_TYPE: &str = crate::collect::CONTENT_TYPE;

/// How often the application's own histogram samples are folded into their summaries.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Installs `metrics-exporter-prometheus` as the global recorder of every enabled `metrics` version.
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
pub fn install(monitor: &Monitor) -> Result<Exporter, Error> {
    let shards = monitor.installable().ok_or(Kind::NoFacade)?;
    let vacant = recorder::claim_globals()?;
    let recorder = PrometheusBuilder::new().build_recorder();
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

    installed::install();
    vacant.fill(recorder);
    monitor.upkeep();
    shards.leave_gauges_to_scrapes();
    Ok(Exporter {
        handle,
        shards: Arc::downgrade(shards),
    })
}

/// The installed exporter. Dropping it stops neither the recording nor a page being served.
#[derive(Clone)]
pub struct Exporter {
    handle: PrometheusHandle,
    shards: Weak<Shards>,
}

impl Exporter {
    /// The page, in Prometheus's text format, with the monitor's gauges as of now.
    pub fn render(&self) -> String {
        if let Some(shards) = self.shards.upgrade() {
            shards.upkeep();
        }
        format!("{}{}", self.handle.render(), installed::collect())
    }

    /// Serves the page at `/metrics` from a thread of its own, and gives the address that it bound.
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
