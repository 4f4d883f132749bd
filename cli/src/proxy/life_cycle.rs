//! Starting, reloading and draining.

use std::convert::Infallible;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use goodput::Monitor;
use goodput::http::MonitorLayer;
use goodput::log::RecordLog;
use goodput::wire::MemoryBudget;
use http::{Request, Response};
use hyper::body::Incoming;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tower::{Layer, Service};

use super::admin::{self, Admin};
use super::answer::Answer;
use super::client::Client;
use super::forward::Forwarder;
use super::journal::Journal;
use super::lanes::SlowLane;
use super::limits::BODY_BUDGET_BYTES;
use super::options::Options;
use super::origin::Origin;
use super::server::{self, Handler, Server};
use super::signals::{Order, Signals};
use super::upstream::{self, Upstream};
use super::usage_filter::WithoutUsage;
use crate::analysis::describe;
use crate::render::format::{counted, exact_percent};

const DEFAULT_MAX_CONNECTIONS: u32 = 16_384;
/// The standard streams, the runtime's own, the listeners, the log, and files read in passing.
const OTHER_FILES: u32 = 32;
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// The forwarder inside the library's layer.
struct Measured {
    layer: MonitorLayer,
    forwarder: Forwarder,
}

impl Handler for Measured {
    type Body = WithoutUsage<Answer>;

    /// Long enough that a request which is just on its way is not lost.
    const EVICTS_AFTER: Option<Duration> = Some(Duration::from_secs(1));

    fn handle(
        self: Arc<Self>,
        client: Arc<Client>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Response<Self::Body>> + Send + 'static {
        client.set_idle(false);
        let (this, own) = (Arc::clone(&self), Arc::clone(&client));
        let forward = tower::service_fn(move |request| {
            let (this, client) = (Arc::clone(&this), Arc::clone(&own));
            async move { Ok::<_, Infallible>(this.forwarder.respond(request, &client).await) }
        });
        // Now, so that the request is counted even if this future is never polled.
        let response = self.layer.layer(forward).call(request);
        async move {
            let Ok(response) = response.await;
            WithoutUsage::wrap(response.map(|body| Answer::new(body, client)))
        }
    }
}

/// Serves until it is told to stop.
pub fn run(options: &Options) -> anyhow::Result<()> {
    let mut runtime = match options.threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime
        .worker_threads(options.threads.into())
        .enable_all()
        .build()?;
    let (journal, flush_guard) = Journal::start()?;
    let result = runtime.block_on(serve(options, &Arc::new(journal)));
    // Neither a blocked pipe nor a name that is still being looked up may hold up the exit.
    runtime.spawn_blocking(|| drop(flush_guard));
    runtime.shutdown_timeout(EXIT_TIMEOUT);
    result
}

async fn serve(options: &Options, journal: &Arc<Journal>) -> anyhow::Result<()> {
    let mut signals = Signals::new()?;
    let origin = Origin::parse(&options.upstream).context("--upstream")?;
    let upstream = Upstream::new(origin, options.limits)?;
    let config = options.read_config()?;
    let bind = |option: &str, address: SocketAddr, cap| {
        Server::bind(address, options.limits, cap)
            .with_context(|| format!("{option}: cannot listen on {address}"))
    };
    let cap = connection_cap(options)?;
    let front = bind("--listen", options.listen, cap)?;
    let back = bind(
        "--admin-listen",
        options.admin_listen,
        admin::MOST_CONNECTIONS,
    )?;
    ensure!(
        !upstream.origin.is_at(front.address()?),
        "--upstream is the proxy's own address"
    );

    let replica = (options.replica.clone()).unwrap_or_else(|| upstream.origin.replica());
    let mut monitor = Monitor::builder(config).without_facade().replica(replica);
    if options.time_consumers {
        monitor = monitor.time_consumers();
    }
    if let Some(path) = &options.records {
        monitor = monitor.log(RecordLog::open(path)?);
        tokio::spawn(crate::load::mark_in_use(path)?);
    }
    let monitor = monitor.build()?;
    let gate = options.gate(&monitor)?;

    let (ours, admins) = (front.address()?, back.address()?);
    // A supervisor may have closed standard output, which is no reason to stop.
    let _ = writeln!(
        std::io::stdout(),
        "listening on http://{ours}\nadmin on http://{admins}"
    );
    if upstream.origin.ends_in_v1() {
        tracing::warn!("--upstream ends in /v1, so a client must leave /v1 out of its paths");
    }
    let url = upstream.origin.name();
    journal.info(format!(
        "forwarding to {url}, for up to {}",
        counted(cap.into(), "client")
    ));
    tell_limits(options, &monitor, journal);

    let (drain, draining) = watch::channel(false);
    let (_never, not_draining) = watch::channel(false);
    let slow_lane = SlowLane::start()?;
    let budget = MemoryBudget::new(BODY_BUDGET_BYTES);
    let measured = Measured {
        layer: options.measuring.clone().layer(&monitor, budget.clone()),
        forwarder: Forwarder::new(
            upstream,
            Arc::clone(journal),
            options.include_usage,
            gate,
            budget,
        ),
    };
    let serving = tokio::spawn(front.serve(measured, slow_lane.clone(), draining.clone()));
    let admin = Admin {
        monitor: monitor.clone(),
        draining,
        shares_ids: options.share_request_ids,
    };
    tokio::spawn(back.serve(admin, slow_lane, not_draining));

    while signals.next().await == Order::Reload {
        match reload(options, &monitor) {
            Ok(()) => {
                journal.info("reloaded the config");
                tell_limits(options, &monitor, journal);
            }
            Err(error) => tracing::error!("the old config stays: {error:#}"),
        }
    }
    drain.send_replace(true);
    let open = |monitor: &Monitor| counted(monitor.open_requests().len() as u64, "open request");
    journal.info(format!("draining {}", open(&monitor)));
    if !has_drained(serving, options, &mut signals).await {
        tracing::warn!("cutting off {}", open(&monitor));
    }
    // Before the connections go, or their requests would count as cancelled by their clients.
    monitor.shutdown().context("cannot write out the records")?;
    journal.info("stopped");
    Ok(())
}

fn tell_limits(options: &Options, monitor: &Monitor, journal: &Journal) {
    for (name, class) in monitor.config().classes() {
        let (limits, target) = (describe(class.slo()), exact_percent(class.slo().target()));
        journal.info(format!("{target} of class {name} must meet {limits}"));
    }
    if !options.slo.is_given() {
        journal.info("those are the limits of the chat preset; --slo or --config sets your own");
    }
}

fn reload(options: &Options, monitor: &Monitor) -> anyhow::Result<()> {
    ensure!(options.slo.file().is_some(), "there is no --config to read");
    Ok(monitor.reload(options.read_config()?)?)
}

/// Waits for the last connection, the deadline, or a second order to stop.
async fn has_drained(serving: JoinHandle<()>, options: &Options, signals: &mut Signals) -> bool {
    let stopped_again = async { while signals.next().await != Order::Stop {} };
    tokio::select! {
        biased;
        _ = serving => true,
        () = tokio::time::sleep(options.limits.drain_timeout) => false,
        () = stopped_again => false,
    }
}

/// Each client needs two files. Running out would turn a clear refusal into failures of all kinds.
fn connection_cap(options: &Options) -> anyhow::Result<u32> {
    let idle = upstream::MOST_IDLE;
    let reserved = u64::from(OTHER_FILES + admin::MOST_CONNECTIONS + 2 * server::REFUSING + idle);
    let wanted = (options.limits.max_connections).unwrap_or(DEFAULT_MAX_CONNECTIONS);
    let files = crate::load::allow_files(reserved + 2 * u64::from(wanted));
    let cap = (files.saturating_sub(reserved) / 2).min(wanted.into()) as u32;
    ensure!(
        cap > 0,
        "the limit of {files} open files is too low; raise it with `ulimit -n`"
    );
    if cap < wanted && options.limits.max_connections.is_some() {
        tracing::warn!("the limit of {files} open files allows only {cap} connections");
    }
    Ok(cap)
}
