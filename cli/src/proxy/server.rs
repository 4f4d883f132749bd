//! Accepts connections up to a cap, serves HTTP/1 on them, and drains them.
//!
//! At the cap, it closes a connection that has been idle for a second, to make room.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{future, io};

use bytes::Bytes;
use http::{Request, Response, Version};
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tower::BoxError;

use super::client::{Client, ClientSocket};
use super::failure::UpstreamIsDown;
use super::headers;
use super::lanes::SlowLane;
use super::limits::{BUFFER_BYTES, Limits};
use super::stall_timer::Timeout;
use super::wake_filter::WakeFilter;

/// Connections over the cap that are being refused at once. Further ones wait in the backlog.
pub const REFUSING: u32 = 16;
/// For those, so that a few silent ones cannot keep the rest from being told.
pub const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// How many connections are looked at for one that can make room, and how long that may take to close.
const EVICTION_CANDIDATES: usize = 256;
const EVICTION_TIMEOUT: Duration = Duration::from_millis(100);
/// The pause after a failed accept, which is mostly for want of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);
const HEADERS_TIMED_OUT: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// What answers a server's requests.
pub trait Handler: Send + Sync + 'static {
    type Body: Body<Data = Bytes, Error: Into<BoxError>> + Send;

    /// At the cap, a connection that has been idle for this long makes room for a new one. With
    /// `None` the oldest does, whatever it is doing.
    const EVICTS_AFTER: Option<Duration>;

    /// If the client leaves at once, the future is dropped without a poll.
    fn handle(
        self: Arc<Self>,
        client: Arc<Client>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Response<Self::Body>> + Send + 'static;
}

#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
    limits: Limits,
    cap: u32,
}

impl Server {
    pub fn bind(address: SocketAddr, limits: Limits, cap: u32) -> io::Result<Self> {
        Ok(Self {
            listener: crate::load::listen(address)?,
            limits,
            cap,
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `draining` is set, and then until the last connection has closed.
    pub async fn serve<H: Handler>(
        self,
        handler: H,
        slow_lane: SlowLane,
        mut draining: watch::Receiver<bool>,
    ) {
        let handler = Arc::new(handler);
        let places = Arc::new(Semaphore::new(self.cap as usize));
        let refusals = Arc::new(Semaphore::new(REFUSING as usize));
        let for_connections = draining.clone();
        let accepting = async {
            let mut clients = VecDeque::new();
            loop {
                let (stream, address) = self.accept().await;
                if places.available_permits() == 0 && evict(&mut clients, H::EVICTS_AFTER) {
                    let _ = tokio::time::timeout(EVICTION_TIMEOUT, places.acquire()).await;
                }
                let (place, is_over_cap) = tokio::select! {
                    biased;
                    Ok(place) = Arc::clone(&places).acquire_owned() => (place, false),
                    Ok(place) = Arc::clone(&refusals).acquire_owned() => (place, true),
                    else => return,
                };
                let client = Arc::new(Client::new(address.ip(), is_over_cap));
                if clients.len() > 2 * self.cap as usize {
                    clients.retain(|client: &Weak<Client>| client.strong_count() > 0);
                }
                clients.extend((!is_over_cap).then(|| Arc::downgrade(&client)));
                let (handler, draining) = (Arc::clone(&handler), for_connections.clone());
                let workload = Arc::clone(&client.workload);
                let conversation = self.converse(stream, client, place, handler, draining);
                tokio::spawn(slow_lane.clone().run(Box::pin(conversation), workload));
            }
        };
        tokio::select! {
            biased;
            () = accepting => {}
            _ = draining.wait_for(|&is_draining| is_draining) => {}
        }
        drop(self.listener);
        let _ = places.acquire_many(self.cap).await;
        let _ = refusals.acquire_many(REFUSING).await;
    }

    async fn accept(&self) -> (TcpStream, SocketAddr) {
        loop {
            match self.listener.accept().await {
                Ok(accepted) => return accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(_) => tokio::time::sleep(ACCEPT_BACKOFF).await,
            }
        }
    }

    fn converse<H: Handler>(
        &self,
        stream: TcpStream,
        client: Arc<Client>,
        place: OwnedSemaphorePermit,
        handler: Arc<H>,
        mut draining: watch::Receiver<bool>,
    ) -> impl Future<Output = ()> + Send + use<H> {
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(self.limits.header_timeout)
            .max_buf_size(BUFFER_BYTES);
        let mut client_timeout = self.limits.client_timeout();
        if client.is_over_cap {
            client_timeout = Timeout::Chosen(REFUSAL_TIMEOUT);
            builder
                .keep_alive(false)
                .header_read_timeout(self.limits.header_timeout.min(REFUSAL_TIMEOUT));
        }
        let port = stream.local_addr().map_or(0, |address| address.port());
        let socket = ClientSocket::new(stream, Arc::clone(&client), client_timeout, place);
        let own = Arc::clone(&client);
        let service = service_fn(move |request: Request<Incoming>| {
            if request.version() == Version::HTTP_10 {
                client.speaks_http_10();
            }
            let was_forwarded = headers::was_forwarded(request.headers(), port);
            let response = Arc::clone(&handler).handle(Arc::clone(&client), request);
            // Boxed, or hyper would keep room for this future as long as the answer streams.
            Box::pin(async move {
                let response = response.await;
                // A balancer takes a 502 for an answer, and would go on sending its share here.
                match was_forwarded && response.extensions().get::<UpstreamIsDown>().is_some() {
                    true => Err(io::Error::from(io::ErrorKind::ConnectionRefused)),
                    false => Ok(response),
                }
            })
        });
        let mut connection = builder
            .serve_connection(TokioIo::new(socket), service)
            .with_upgrades();

        async move {
            // Says whether what the connection has begun may be finished.
            let mut closing = std::pin::pin!(async {
                tokio::select! {
                    _ = draining.wait_for(|&is| is) => true,
                    () = own.eviction.notified() => H::EVICTS_AFTER.is_some(),
                }
            });
            // Its lock is shared by all connections, and is not to be taken for every token.
            let mut filter = WakeFilter::new();
            let result = tokio::select! {
                biased;
                result = &mut connection => result,
                may_finish = future::poll_fn(|cx| filter.poll(cx, |cx| closing.as_mut().poll(cx))) => {
                    if !may_finish {
                        return;
                    }
                    std::pin::Pin::new(&mut connection).graceful_shutdown();
                    (&mut connection).await
                }
            };
            let Some(parts) = connection.into_parts() else {
                // It is a tunnel now, which cannot be asked to close.
                own.set_idle(false);
                return;
            };
            let mut socket = parts.io.into_inner();
            match result {
                Ok(()) if own.upload.is_unfinished() => {
                    let _ = tokio::time::timeout(client_timeout.time(), socket.linger()).await;
                }
                // An idle client gets no answer, which it could take for that of its next request.
                Err(error) if error.is_timeout() && !parts.read_buf.is_empty() => {
                    let _ = socket.write_all(HEADERS_TIMED_OUT).await;
                }
                _ => {}
            }
        }
    }
}

/// Asks one connection to close, the oldest first, and says whether there was one to ask.
fn evict(clients: &mut VecDeque<Weak<Client>>, idle_for: Option<Duration>) -> bool {
    for _ in 0..clients.len().min(EVICTION_CANDIDATES) {
        let Some(client) = clients.pop_front().as_ref().and_then(Weak::upgrade) else {
            continue;
        };
        if idle_for.is_none_or(|time| client.has_idled_for(time)) {
            client.eviction.notify_one();
            return true;
        }
        clients.push_back(Arc::downgrade(&client));
    }
    false
}
