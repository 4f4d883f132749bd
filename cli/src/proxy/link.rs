//! One connection to the upstream.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::client::Client;
use super::failure::Failure;
use super::limits::BUFFER_BYTES;
use super::stall_timer::StallTimer;
use super::upload::Upload;

/// It has no task: whoever waits for its answer drives it, and dropping it closes it.
pub struct Link {
    sender: SendRequest<Upload>,
    driver: Option<BoxFuture<'static, hyper::Result<()>>>,
}

impl Link {
    pub async fn over<S>(socket: S) -> io::Result<Self>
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
        client: &Client,
        first_byte: &mut StallTimer,
    ) -> Result<Response<Incoming>, Failure> {
        let (upload, handle) = (&client.upload, client.request());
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
            (first_byte.poll_expired(cx, handle.as_ref())).map(|()| Err(Failure::FirstByteTimeout))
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

    pub fn is_free(&mut self) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.driver.is_some() && self.sender.is_ready()
    }
}

/// A socket whose failure shows only to its reader.
///
/// A server that refuses a request may close before it has read the body. A write then fails, and
/// hyper would give up without reading the refusal.
pub struct UpstreamSocket(pub TcpStream);

impl AsyncRead for UpstreamSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for UpstreamSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match Pin::new(&mut self.0).poll_write_vectored(cx, slices) {
            // The bytes go nowhere, as if the server had closed a moment later.
            Poll::Ready(Err(_)) => Poll::Ready(Ok(slices.iter().map(|it| it.len()).sum())),
            write => write,
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
