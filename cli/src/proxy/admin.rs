//! The second address: metrics, health, and what `goodput top` reads.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use goodput::Monitor;
use goodput::collect::Format;
use http::header::{ACCEPT, ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use serde::Serialize;
use tokio::sync::{Semaphore, watch};

use super::client::Client;
use super::server::Handler;

pub const MOST_CONNECTIONS: u32 = 16;
const TEXT: &str = "text/plain; charset=utf-8";
const PATHS: &str = "the paths are /metrics, /health, /ready, /snapshot and /open-requests\n";

/// Pages are made one at a time, however many clients ask and leave.
static RENDERING: Semaphore = Semaphore::const_new(1);

type Page = Response<Full<Bytes>>;

pub struct Admin {
    pub monitor: Monitor,
    pub draining: watch::Receiver<bool>,
    /// Whether peers other than loopback are shown the ids and labels of open requests.
    pub shares_ids: bool,
}

impl Handler for Admin {
    type Body = Full<Bytes>;

    /// Or a few silent connections would fail every health check.
    const EVICTS_AFTER: Option<Duration> = None;

    async fn handle(self: Arc<Self>, client: Arc<Client>, request: Request<Incoming>) -> Page {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut page = page(StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n");
            let allowed = HeaderValue::from_static("GET, HEAD");
            page.headers_mut().insert(ALLOW, allowed);
            return page;
        }
        let uri = request.uri().clone();
        match uri.path() {
            "/health" | "/ready" if *self.draining.borrow() => {
                return page(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n");
            }
            "/health" => return page(StatusCode::OK, TEXT, "ok\n"),
            _ => {}
        }
        let accept = request.headers().get(ACCEPT);
        let format = Format::for_accept(accept.and_then(|it| it.to_str().ok()).unwrap_or_default());
        // The others visit every open request, which must not delay the streams.
        let turn = RENDERING.acquire().await;
        let rendered =
            tokio::task::spawn_blocking(move || (self.render(&uri, format, client.address), turn));
        let rendered = rendered.await.map(|(page, _turn)| page);
        rendered.unwrap_or_else(|_| page(StatusCode::INTERNAL_SERVER_ERROR, TEXT, ""))
    }
}

impl Admin {
    fn render(&self, uri: &Uri, format: Format, peer: IpAddr) -> Page {
        match uri.path() {
            "/metrics" => {
                let metrics = self.monitor.collect().render(format);
                page(StatusCode::OK, format.content_type(), metrics)
            }
            "/ready" => {
                // So that the answer is of this moment.
                self.monitor.upkeep();
                let progress = self.monitor.progress();
                let status = match progress.is_ready() {
                    true => StatusCode::OK,
                    false => StatusCode::SERVICE_UNAVAILABLE,
                };
                page(status, TEXT, format!("{progress}\n"))
            }
            "/snapshot" => json(&self.monitor.snapshot()),
            "/open-requests" => self.open_requests(uri.query().unwrap_or_default(), peer),
            _ => page(StatusCode::NOT_FOUND, TEXT, PATHS),
        }
    }

    fn open_requests(&self, query: &str, peer: IpAddr) -> Page {
        let limit = query.split('&').find_map(|it| it.strip_prefix("limit="));
        let Ok(limit) = limit.map_or(Ok(usize::MAX), str::parse) else {
            let message = "limit must be a whole number\n";
            return page(StatusCode::BAD_REQUEST, TEXT, message);
        };
        let mut open = self.monitor.open_requests();
        open.sort_by_key(|request| Reverse(request.age));
        open.truncate(limit);
        let shows_ids = self.shares_ids || peer.is_loopback();
        // An id may be enough to fetch or cancel another caller's answer, and a label may name them.
        for request in open.iter_mut().filter(|_| !shows_ids) {
            (request.id, request.trace_id) = (None, None);
            request.labels.clear();
        }
        json(&open)
    }
}

fn json(value: &impl Serialize) -> Page {
    match serde_json::to_vec(value) {
        Ok(body) => page(StatusCode::OK, "application/json", body),
        Err(error) => page(StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
    }
}

fn page(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Page {
    let mut page = Response::new(Full::new(body.into()));
    *page.status_mut() = status;
    let content_type = HeaderValue::from_static(content_type);
    page.headers_mut().insert(CONTENT_TYPE, content_type);
    page
}

#[cfg(test)]
mod tests {
    use goodput::Slo;
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn ids_are_shown_only_to_loopback_unless_they_are_shared() {
        let slo = Slo::builder().completion_only().build().unwrap();
        let monitor = Monitor::builder(slo).manual_upkeep().build().unwrap();
        let tracker = monitor.start();
        tracker.handle().set_id("r-17");
        for (peer, shares_ids, is_shown) in [
            ("127.0.0.1", false, true),
            ("192.0.2.1", false, false),
            ("192.0.2.1", true, true),
        ] {
            let admin = Admin {
                monitor: monitor.clone(),
                draining: watch::channel(false).1,
                shares_ids,
            };
            let uri = Uri::from_static("/open-requests");
            let page = admin.render(&uri, Format::Text, peer.parse().unwrap());
            let body = page.into_body().collect().await.unwrap().to_bytes();
            let open: Vec<serde_json::Value> = serde_json::from_slice(&body).unwrap();
            assert_eq!(open[0]["id"] == "r-17", is_shown, "{peer}");
        }
    }
}
