//! Connections to the upstream.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::failure::Failure;
use super::limits::{BUFFER_BYTES, Limits};
use super::origin::Origin;
use super::stall_timer::StallTimer;
use super::upload::Upload;

/// A request that is sent as the server closes the connection fails, and cannot safely be repeated.
/// So a connection is reused only once an unannounced close would have arrived, as llama-server's
/// after each stream, and before uvicorn's idle timeout of five seconds.
const REUSED_WHEN_IDLE_FOR: std::ops::Range<Duration> =
    Duration::from_millis(100)..Duration::from_secs(4);
pub const MOST_IDLE: u32 = 64;

/// One connection. It has no task: whoever waits for its answer drives it, and dropping it closes it.
pub struct Link {
    sender: SendRequest<Upload>,
    driver: Option<BoxFuture<'static, hyper::Result<()>>>,
}

impl Link {
    async fn over<S>(socket: S) -> io::Result<Self>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let (sender, connection) = http1::Builder::new()
            .max_buf_size(BUFFER_BYTES)
            .handshake(TokioIo::new(socket))
            .await
            .map_err(io::Error::other)?;
        Ok(Self {
            sender,
            driver: Some(Box::pin(connection.with_upgrades())),
        })
    }

    /// Sends a request and waits for the head of its answer.
    pub async fn exchange(
        &mut self,
        request: Request<Upload>,
        first_byte: &mut StallTimer,
    ) -> Result<Response<Incoming>, Failure> {
        let upload = request.body().activity();
        let mut response = pin!(self.sender.send_request(request));
        poll_fn(|cx| {
            self.drive(cx);
            if let Poll::Ready(response) = response.as_mut().poll(cx) {
                return Poll::Ready(response.map_err(Failure::from));
            }
            if upload.take_progress() {
                first_byte.progress();
            }
            if upload.awaits_client() {
                return Poll::Pending;
            }
            (first_byte.poll_expired(cx)).map(|()| Err(Failure::FirstByteTimeout))
        })
        .await
    }

    /// The bare connection, after a 101.
    pub async fn upgraded(mut self, upgrade: OnUpgrade) -> hyper::Result<Upgraded> {
        if let Some(driver) = self.driver.take() {
            driver.await?;
        }
        upgrade.await
    }

    /// Reads and writes what it can. An error comes out of the response or its body.
    pub fn drive(&mut self, cx: &mut Context<'_>) {
        self.driver
            .take_if(|driver| driver.as_mut().poll(cx).is_ready());
    }

    fn is_free(&mut self) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.driver.is_some() && self.sender.is_ready()
    }
}

pub struct Upstream {
    pub origin: Origin,
    pub limits: Limits,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    /// The longest idle first.
    idle: Mutex<VecDeque<(Instant, Link)>>,
}

impl Upstream {
    pub fn new(origin: Origin, limits: Limits) -> anyhow::Result<Self> {
        let tls = origin.is_tls.then(|| tls_to(&origin.host)).transpose();
        Ok(Self {
            tls: tls.context("cannot set up TLS for the upstream")?,
            origin,
            limits,
            idle: Mutex::default(),
        })
    }

    /// Without TLS a new connection costs only a round trip, and can never be stale.
    pub fn reuses_connections(&self) -> bool {
        self.tls.is_some()
    }

    pub async fn link(&self) -> Result<Link, Failure> {
        if let Some(link) = self.take_idle() {
            return Ok(link);
        }
        match tokio::time::timeout(self.limits.connect_timeout, self.connect()).await {
            Ok(link) => link.map_err(Failure::Unreachable),
            Err(_) => Err(Failure::ConnectTimeout),
        }
    }

    /// Takes back a connection whose answer has been read to its end.
    pub fn keep(&self, mut link: Link) {
        if link.is_free()
            && let Ok(mut idle) = self.idle.lock()
        {
            if idle.len() >= MOST_IDLE as usize {
                idle.pop_front();
            }
            idle.push_back((Instant::now(), link));
        }
    }

    fn take_idle(&self) -> Option<Link> {
        let mut idle = self.idle.lock().ok()?;
        while idle.front()?.0.elapsed() >= REUSED_WHEN_IDLE_FOR.start {
            let (since, mut link) = idle.pop_front()?;
            if REUSED_WHEN_IDLE_FOR.contains(&since.elapsed()) && link.is_free() {
                return Some(link);
            }
        }
        None
    }

    async fn connect(&self) -> io::Result<Link> {
        let socket = TcpStream::connect((self.origin.host.as_str(), self.origin.port)).await?;
        socket.set_nodelay(true)?;
        match &self.tls {
            None => Link::over(socket).await,
            // Boxed, since a handshake's state would make every request's future large.
            Some((connector, name)) => {
                Box::pin(async { Link::over(connector.connect(name.clone(), socket).await?).await })
                    .await
            }
        }
    }
}

fn tls_to(host: &str) -> anyhow::Result<(TlsConnector, ServerName<'static>)> {
    #[allow(deprecated, reason = "ring is far lighter to build than its successor")]
    let provider = rustls::crypto::ring::default_provider();
    let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .with_platform_verifier()?
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok((Arc::new(config).into(), host.to_owned().try_into()?))
}
