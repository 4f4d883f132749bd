//! The second address: metrics, health, and what `goodput top` reads.

use std::cmp::Reverse;
use std::sync::Arc;

use bytes::Bytes;
use goodput::Monitor;
use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use serde::Serialize;
use tokio::sync::watch;

use super::server::Handler;

pub const MOST_CONNECTIONS: u32 = 16;
const TEXT: &str = "text/plain; charset=utf-8";
const PATHS: &str = "the paths are /metrics, /health, /snapshot and /open-requests\n";

type Page = Response<Full<Bytes>>;

pub struct Admin {
    pub monitor: Monitor,
    pub draining: watch::Receiver<bool>,
}

impl Handler for Admin {
    type Body = Full<Bytes>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Page {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut page = page(StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n");
            let allowed = HeaderValue::from_static("GET, HEAD");
            page.headers_mut().insert(ALLOW, allowed);
            return page;
        }
        // These visit every open request, which must not delay the streams.
        let uri = request.uri().clone();
        let rendered = tokio::task::spawn_blocking(move || self.render(&uri)).await;
        rendered.unwrap_or_else(|_| page(StatusCode::INTERNAL_SERVER_ERROR, TEXT, ""))
    }
}

impl Admin {
    fn render(&self, uri: &Uri) -> Page {
        match uri.path() {
            "/metrics" => {
                let metrics = self.monitor.collect().to_string();
                page(StatusCode::OK, goodput::collect::CONTENT_TYPE, metrics)
            }
            "/health" if *self.draining.borrow() => {
                page(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n")
            }
            "/health" => page(StatusCode::OK, TEXT, "ok\n"),
            "/snapshot" => json(&self.monitor.snapshot()),
            "/open-requests" => self.open_requests(uri.query().unwrap_or_default()),
            _ => page(StatusCode::NOT_FOUND, TEXT, PATHS),
        }
    }

    fn open_requests(&self, query: &str) -> Page {
        let limit = query.split('&').find_map(|it| it.strip_prefix("limit="));
        let Ok(limit) = limit.map_or(Ok(usize::MAX), str::parse) else {
            let message = "limit must be a whole number\n";
            return page(StatusCode::BAD_REQUEST, TEXT, message);
        };
        let mut open = self.monitor.open_requests();
        open.sort_by_key(|request| Reverse(request.age));
        open.truncate(limit);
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
