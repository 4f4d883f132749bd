//! Sends requests to the upstream, on connections that it keeps.
//!
//! Connections to the upstream are kept for four seconds. If a kept one closes or answers 408 within
//! a second, the request goes once more to a new connection. So only idempotent requests and calls
//! to a model use kept connections.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use http::header::{CONNECTION, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::client::Client;
use super::failure::Failure;
use super::limits::Limits;
use super::link::{Link, UpstreamSocket};
use super::origin::Origin;
use super::stall_timer::StallTimer;
use super::upload::Upload;

/// Under uvicorn's idle timeout of five seconds, and far under that of any firewall.
const KEPT_FOR: Duration = Duration::from_secs(4);
pub const MOST_IDLE: u32 = 64;
/// A connection that the server had closed shows that within this time. One that breaks later may
/// have been working on its request.
const STALE_WITHIN: Duration = Duration::from_secs(1);

/// The head of an answer, with what its body needs.
pub struct Answered {
    pub response: Response<Incoming>,
    pub link: Link,
    /// The wait that began with the request, and goes on past the head.
    pub first_byte: StallTimer,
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

    /// A server may close a kept connection just as a request is sent. So only a request that can be
    /// sent again gets one, and if it is lost there, it goes to a new connection.
    pub async fn send(
        &self,
        mut head: Parts,
        upload: Upload,
        client: &Client,
    ) -> Result<Answered, Failure> {
        let Some(copy) = upload.copy().filter(|_| may_repeat(&head, client)) else {
            // A server may tie a worker to each connection, and have no other to spare.
            drop(self.take_idle());
            if !head.headers.contains_key(UPGRADE) {
                // The upstream then closes first, so this side does not run out of ports.
                (head.headers).append(CONNECTION, HeaderValue::from_static("close"));
            }
            return self.send_on_new_link(head, upload, client).await;
        };
        if let Some(link) = self.take_idle() {
            let request = Request::from_parts(head.clone(), upload);
            let mut exchange = pin!(self.exchange(link, request, client));
            match tokio::time::timeout(STALE_WITHIN, &mut exchange).await {
                Ok(result) if was_stale(&result) => {}
                Ok(result) => return result,
                Err(_) => {
                    drop(copy);
                    return exchange.await;
                }
            }
        } else {
            drop(upload);
        }
        self.send_on_new_link(head, copy, client).await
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

    /// Runs for ever.
    pub async fn close_old_links(self: Arc<Self>) {
        loop {
            tokio::time::sleep(KEPT_FOR / 6).await;
            if let Ok(mut idle) = self.idle.lock() {
                idle.retain(|(since, _)| since.elapsed() < KEPT_FOR);
            }
        }
    }

    fn take_idle(&self) -> Option<Link> {
        let mut idle = self.idle.lock().ok()?;
        let mut newest_first = std::iter::from_fn(|| idle.pop_back());
        newest_first.find_map(|(_, mut link)| link.is_free().then_some(link))
    }

    async fn exchange(
        &self,
        mut link: Link,
        request: Request<Upload>,
        client: &Client,
    ) -> Result<Answered, Failure> {
        let mut first_byte = StallTimer::new(self.limits.first_byte_timeout());
        Ok(Answered {
            response: link.exchange(request, client, &mut first_byte).await?,
            link,
            first_byte,
        })
    }

    async fn send_on_new_link(
        &self,
        head: Parts,
        upload: Upload,
        client: &Client,
    ) -> Result<Answered, Failure> {
        // Boxed, since a handshake's state would make every request's future large.
        let mut connecting = Box::pin(self.connect());
        let (mut timer, request) = (
            StallTimer::new(self.limits.connect_timeout()),
            client.request(),
        );
        let connected = poll_fn(|cx| match connecting.as_mut().poll(cx) {
            Poll::Ready(link) => Poll::Ready(link.map_err(Failure::Unreachable)),
            Poll::Pending => {
                (timer.poll_expired(cx, request.as_ref())).map(|()| Err(Failure::ConnectTimeout))
            }
        });
        let link = connected.await?;
        let request = Request::from_parts(head, upload);
        self.exchange(link, request, client).await
    }

    async fn connect(&self) -> io::Result<Link> {
        let socket = TcpStream::connect((self.origin.host.as_str(), self.origin.port)).await?;
        socket.set_nodelay(true)?;
        let socket = UpstreamSocket(socket);
        match &self.tls {
            None => Link::over(socket).await,
            Some((tls, name)) => Link::over(tls.connect(name.clone(), socket).await?).await,
        }
    }
}

/// To generate twice costs only time, but any other POST may change something.
pub fn may_repeat(head: &Parts, client: &Client) -> bool {
    // Anthropic's route is measured under any prefix, and many other APIs post messages too.
    let path = head.uri.path().trim_end_matches('/');
    let may_post_message = path.ends_with("/messages") && !path.ends_with("/v1/messages");
    head.method.is_idempotent() || (client.request().is_some() && !may_post_message)
}

fn was_stale(result: &Result<Answered, Failure>) -> bool {
    match result {
        // Some servers say this to an idle connection as they close it.
        Ok(answered) => answered.response.status() == StatusCode::REQUEST_TIMEOUT,
        // An answer that cannot be parsed is still an answer.
        Err(failure) => matches!(failure, Failure::UpstreamBroke(error) if !error.is_parse()),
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
