//! A client's connection.

use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use goodput::{Outcome, RequestHandle};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::lanes::Workload;
use super::stall_timer::StallTimer;

/// Finds a peer that has vanished from an upgraded connection, where silence is allowed.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

/// What a connection's requests share.
#[derive(Debug)]
pub struct Client {
    pub address: IpAddr,
    /// The connection was accepted only to be told that there is no room.
    pub is_over_cap: bool,
    pub workload: Arc<Workload>,
    /// Notified when the connection has to make room for another.
    pub eviction: Notify,
    /// `None` while it has a request.
    idle_since: Mutex<Option<Instant>>,
    request: Mutex<Option<RequestHandle>>,
    takes_close_for_end: AtomicBool,
}

impl Client {
    pub fn new(address: IpAddr, is_over_cap: bool) -> Self {
        Self {
            address: address.to_canonical(),
            is_over_cap,
            workload: Arc::default(),
            eviction: Notify::new(),
            idle_since: Mutex::new(Some(Instant::now())),
            request: Mutex::default(),
            takes_close_for_end: AtomicBool::default(),
        }
    }

    pub fn set_idle(&self, is_idle: bool) {
        if let Ok(mut since) = self.idle_since.lock() {
            *since = is_idle.then(Instant::now);
        }
    }

    pub fn has_idled_for(&self, time: Duration) -> bool {
        let since = self.idle_since.lock().ok().and_then(|since| *since);
        since.is_some_and(|since| since.elapsed() >= time)
    }

    /// Names the request that times out if this client stops reading.
    pub fn begin(&self, request: &RequestHandle) {
        if let Ok(mut current) = self.request.lock() {
            *current = Some(request.clone());
        }
    }

    /// HTTP/1.0 has no chunks, so only a reset can show that an answer is not whole.
    pub fn speaks_http_10(&self) {
        self.takes_close_for_end.store(true, Ordering::Relaxed);
    }

    fn awaits_answer(&self) -> bool {
        let request = self.request.lock();
        matches!(request.as_deref(), Ok(Some(request)) if request.settled().is_none())
    }

    fn stopped_reading(&self) {
        if let Ok(Some(request)) = self.request.lock().as_deref() {
            request
                .set_outcome(Outcome::TimedOut)
                .set_attribute("proxy_error", "client_timeout");
        }
    }
}

/// A socket whose writes fail once the client has taken nothing for too long.
///
/// hyper stops polling a body while its buffer is full, so only the socket can notice.
#[derive(Debug)]
pub struct ClientSocket {
    stream: TcpStream,
    client: Arc<Client>,
    stall_timer: StallTimer,
    resets_on_close: bool,
    /// Here, so that an upgraded connection keeps its place under the cap.
    _place: OwnedSemaphorePermit,
}

impl ClientSocket {
    pub fn new(
        stream: TcpStream,
        client: Arc<Client>,
        write_timeout: Duration,
        place: OwnedSemaphorePermit,
    ) -> Self {
        // These fail only on a socket that is dead already, which its first read will show.
        let _ = stream.set_nodelay(true);
        let _ = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE);
        Self {
            stream,
            client,
            stall_timer: StallTimer::new(write_timeout),
            resets_on_close: false,
            _place: place,
        }
    }

    fn reset_on_close(&mut self, resets: bool) {
        if std::mem::replace(&mut self.resets_on_close, resets) != resets {
            let _ = SockRef::from(&self.stream).set_linger(resets.then_some(Duration::ZERO));
        }
    }

    /// hyper watches for this only while it holds nothing unread, such as a CRLF after a body.
    fn has_left(&self, cx: &mut Context<'_>) -> bool {
        let peeked = self.stream.poll_peek(cx, &mut ReadBuf::new(&mut [0]));
        matches!(peeked, Poll::Ready(Ok(0) | Err(_)))
    }

    fn timed<T>(
        &mut self,
        cx: &mut Context<'_>,
        write: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.client.takes_close_for_end.load(Ordering::Relaxed) {
            // Until a proper shutdown, so that it also holds when the process exits.
            self.reset_on_close(true);
        }
        if write.is_ready() {
            self.stall_timer.progress();
            return write;
        }
        ready!(self.stall_timer.poll_expired(cx));
        self.client.stopped_reading();
        // A reset, or the kernel would keep the unsent bytes for minutes more.
        self.reset_on_close(true);
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for ClientSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for ClientSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.timed(cx, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.timed(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes each time that it runs, whether or not it has written.
        if self.has_left(cx) && self.client.awaits_answer() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.reset_on_close(false);
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
