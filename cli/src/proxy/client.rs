//! A client's connection.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use goodput::{Outcome, RequestHandle};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tokio::time::timeout;

use super::lanes::Workload;
use super::limits::BUFFER_BYTES;
use super::stall_timer::{StallTimer, Timeout};
use super::upload::Activity;

/// Finds a peer that has vanished from an upgraded connection, where silence is allowed.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));
/// The longest pause in the rest of a body that was refused.
const LINGER: Duration = Duration::from_secs(2);

/// What a connection's requests share.
#[derive(Debug)]
pub struct Client {
    pub address: IpAddr,
    /// The connection was accepted only to be told that there is no room.
    pub is_over_cap: bool,
    pub workload: Arc<Workload>,
    pub upload: Activity,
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
            upload: Activity::default(),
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

    /// Notes its next request, which has a handle if it is measured.
    pub fn begin(&self, request: Option<&RequestHandle>) {
        if let Ok(mut current) = self.request.lock() {
            *current = request.cloned();
        }
    }

    pub fn request(&self) -> Option<RequestHandle> {
        self.request.lock().ok()?.clone()
    }

    /// HTTP/1.0 has no chunks, so only a reset can show that an answer is not whole.
    pub fn speaks_http_10(&self) {
        self.takes_close_for_end.store(true, Ordering::Relaxed);
    }

    fn awaits_answer(&self) -> bool {
        self.request().is_some_and(|it| it.settled().is_none())
    }

    fn stopped_reading(&self) {
        if let Some(request) = self.request() {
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
        write_timeout: Timeout,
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

    /// Reads what the client still sends of a body that was refused, until it stops. A close would
    /// reset the connection, and the client would see that rather than its answer.
    pub async fn linger(&mut self) {
        let mut ignored = vec![0; BUFFER_BYTES];
        while let Ok(Ok(1..)) = timeout(LINGER, self.stream.read(&mut ignored)).await {}
    }

    fn poll_send(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, bytes);
        if write.is_ready() {
            return write;
        }
        // The kernel wakes a writer only once megabytes are free, which takes a slow reader minutes.
        match SockRef::from(&self.stream).send(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
            write => Poll::Ready(write),
        }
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
        let request = self.client.request();
        ready!(self.stall_timer.poll_expired(cx, request.as_ref()));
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
    // Not vectored: hyper then copies each token and lets go of the upstream's buffer, which can be
    // used again rather than made anew.
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = self.poll_send(cx, bytes);
        self.timed(cx, write)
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
