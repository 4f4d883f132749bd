//! One request over plain HTTP/1.1, on a connection of its own.
//!
//! Among hundreds of streams, a token costs mostly cache misses. A general client has two tasks, a
//! channel and a buffer for each stream, and all are cold by its next token. Here one task reads
//! the socket into the stack. HTTPS and proxies go through the general client.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use anyhow::{Context as _, bail, ensure};
use futures_util::future::FusedFuture;
use futures_util::{FutureExt, Stream};
use http::header::HOST;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

use super::framing::Framing;

const MAX_HEAD_BYTES: usize = 256 << 10;
const MAX_HEADERS: usize = 100;
const READ_BYTES: usize = 16 << 10;

/// `usual` are the headers that the request has unless it sets them itself.
pub async fn send(request: reqwest::Request, usual: &HeaderMap) -> anyhow::Result<Response<Body>> {
    let url = request.url();
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let address = (host, url.port_or_known_default().unwrap_or_default());
    let mut socket = (TcpStream::connect(address).await).context("cannot connect")?;
    socket.set_nodelay(true)?;
    let (head, early) = converse(&mut socket, &encode(&request, usual)).await?;
    let framing = Framing::of(head.status(), head.headers())?;
    Ok(head.map(|()| Body {
        socket,
        framing,
        early,
    }))
}

fn encode(request: &reqwest::Request, usual: &HeaderMap) -> Vec<u8> {
    let (url, own) = (request.url(), request.headers());
    let body = request.body().and_then(reqwest::Body::as_bytes);
    let body = body.unwrap_or_default();
    let query = url.query().map(|query| format!("?{query}"));
    let (method, path, query) = (request.method(), url.path(), query.unwrap_or_default());
    let mut head = format!("{method} {path}{query} HTTP/1.1\r\n");
    if !own.contains_key(HOST) {
        head.extend(["host: ", url.authority(), "\r\n"]);
    }
    head += &format!("content-length: {}\r\n", body.len());
    let mut bytes = head.into_bytes();
    let usual = usual.iter().filter(|(name, _)| !own.contains_key(*name));
    for (name, value) in own.iter().chain(usual) {
        for part in [name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"] {
            bytes.extend_from_slice(part);
        }
    }
    bytes.extend_from_slice(b"\r\n");
    bytes.extend_from_slice(body);
    bytes
}

/// The response's head, and what came after it. A server may refuse a request before it has read
/// all of it, so this listens while it writes, and a failure to write shows as a failure to read.
async fn converse(
    socket: &mut TcpStream,
    request: &[u8],
) -> anyhow::Result<(Response<()>, Vec<u8>)> {
    let (mut reader, mut writer) = socket.split();
    let mut writing = pin!(writer.write_all(request).fuse());
    let mut bytes = Vec::with_capacity(1024);
    loop {
        tokio::select! {
            _ = &mut writing => continue,
            read = reader.read_buf(&mut bytes) => if read? == 0 {
                bail!("connection closed before the response began");
            },
        }
        while let Some((head, length)) = parse_head(&bytes).context("the response is not HTTP")? {
            bytes.drain(..length);
            if head.status().is_success() && !writing.is_terminated() {
                writing.as_mut().await?;
            }
            if !head.status().is_informational() {
                return Ok((head, bytes));
            }
        }
        ensure!(
            bytes.len() <= MAX_HEAD_BYTES,
            "the response's headers are longer than 256 KiB"
        );
    }
}

/// The head and its length, once it is whole.
fn parse_head(bytes: &[u8]) -> anyhow::Result<Option<(Response<()>, usize)>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(length) = parsed.parse(bytes)? else {
        return Ok(None);
    };
    let mut head = Response::new(());
    *head.status_mut() = parsed.code.unwrap_or_default().try_into()?;
    for header in parsed.headers {
        let name = HeaderName::try_from(header.name)?;
        (head.headers_mut()).append(name, HeaderValue::from_bytes(header.value)?);
    }
    Ok(Some((head, length)))
}

pub struct Body {
    socket: TcpStream,
    framing: Framing,
    /// What arrived with the head.
    early: Vec<u8>,
}

impl Stream for Body {
    type Item = io::Result<Vec<u8>>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let mut content = Vec::new();
        if !this.early.is_empty() {
            (this.framing).decode(&std::mem::take(&mut this.early), &mut content)?;
        }
        while content.is_empty() {
            if this.framing == Framing::Ended {
                return Poll::Ready(None);
            }
            let mut space = [MaybeUninit::uninit(); READ_BYTES];
            let mut buffer = ReadBuf::uninit(&mut space);
            ready!(Pin::new(&mut this.socket).poll_read(cx, &mut buffer))?;
            if !buffer.filled().is_empty() {
                this.framing.decode(buffer.filled(), &mut content)?;
            } else if std::mem::replace(&mut this.framing, Framing::Ended) != Framing::UntilClosed {
                let cause = "connection closed before the response ended";
                return Poll::Ready(Some(Err(io::Error::new(ErrorKind::UnexpectedEof, cause))));
            }
        }
        Poll::Ready(Some(Ok(content)))
    }
}
