//! Serves the page, on a runtime of its own so that a busy application can still be scraped.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;
use std::{future, io, net, thread};

use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::Exporter;
use crate::collect::Format;

/// The pause after a failed accept, which is mostly for want of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Each connection may hold a whole page that its client does not read, so both are bounded.
const MAX_CONNECTIONS: usize = 16;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn spawn(listener: net::TcpListener, exporter: Exporter) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let listener = {
        let _context = runtime.enter();
        TcpListener::from_std(listener)?
    };
    let run = move || runtime.block_on(accept(listener, exporter));
    thread::Builder::new()
        .name("goodput-metrics".into())
        .spawn(run)
        .map(drop)
}

async fn accept(listener: TcpListener, exporter: Exporter) {
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        // Without it the page is only slower.
        let _ = socket.set_nodelay(true);
        let exporter = exporter.clone();
        let service = service_fn(move |request| {
            future::ready(Ok::<_, Infallible>(respond(&request, &exporter)))
        });
        connections.retain(|connection| !connection.is_finished());
        // The oldest goes, and not the newest, so that stuck clients cannot keep a scrape out.
        if connections.len() == MAX_CONNECTIONS {
            connections.pop_front().inspect(|oldest| oldest.abort());
        }
        let mut server = http1::Builder::new();
        let serving = server
            .keep_alive(false)
            .serve_connection(TokioIo::new(socket), service);
        connections.push_back(tokio::spawn(tokio::time::timeout(
            CONNECTION_TIMEOUT,
            serving,
        )));
        // Lets it be served before a burst of further connections can end it.
        tokio::task::yield_now().await;
    }
}

fn respond<B>(request: &Request<B>, exporter: &Exporter) -> Response<String> {
    let accept = request.headers().get(header::ACCEPT);
    let format = Format::for_accept(accept.and_then(|it| it.to_str().ok()).unwrap_or_default());
    let (status, format, body) = match request.uri().path() {
        "/" | "/metrics" => (StatusCode::OK, format, exporter.render_as(format)),
        _ => (
            StatusCode::NOT_FOUND,
            Format::Text,
            "the metrics are at /metrics\n".to_owned(),
        ),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let content_type = HeaderValue::from_static(format.content_type());
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, content_type);
    response
}
