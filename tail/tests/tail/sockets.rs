//! The `failover` gateway over loopback, in real time. A deadline is only ever set against a server
//! that hangs for good, so no result depends on speed.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use goodput::{Monitor, Outcome, Record, Slo};
use goodput_tail::{Breaker, BreakerState, Deadline, Hedge, Timeouts};
use reqwest::Url;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::failover::gateway::Gateway;
use crate::failover::upstream::Upstream;
use crate::script::{hedge_after, ms};

const PATIENCE: Duration = Duration::from_secs(60);
const ERROR: &str = "data: {\"error\":{\"message\":\"out of memory\"}}\n\n";

fn chunk(id: &str, choice: &str) -> String {
    let head = format!(r#""id":"{id}","object":"chat.completion.chunk""#);
    format!("data: {{{head},\"choices\":[{{\"index\":0,{choice}}}]}}\n\n")
}

fn role(id: &str) -> String {
    chunk(id, r#""delta":{"role":"assistant"}"#)
}

fn partial(id: &str) -> String {
    role(id) + &chunk(id, r#""delta":{"content":"Hi"}"#)
}

fn whole(id: &str) -> String {
    partial(id) + &chunk(id, r#""delta":{},"finish_reason":"stop""#) + "data: [DONE]\n\n"
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let polling = async {
        while !holds() {
            tokio::time::sleep(ms(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.expect(what);
}

async fn listen(app: Router) -> Url {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url.parse().unwrap()
}

async fn serve(status: u16, body: String) -> Url {
    let reply = (StatusCode::from_u16(status).unwrap(), body);
    listen(Router::new().fallback(move || std::future::ready(reply.clone()))).await
}

/// Sends `start` and then hangs. Each response that is still open holds a clone of `open`.
async fn serve_hanging(start: String, open: &Arc<()>) -> Url {
    let open = Arc::downgrade(open);
    listen(Router::new().fallback(move || {
        let held = open.upgrade();
        let pieces = stream::iter([start.clone()]).chain(stream::pending());
        std::future::ready(Body::from_stream(pieces.map(move |piece| {
            let _held = &held;
            Ok::<_, Infallible>(piece)
        })))
    }))
    .await
}

struct Running {
    url: Url,
    client: reqwest::Client,
    breaker: Breaker,
    records: mpsc::UnboundedReceiver<Record>,
}

impl Running {
    async fn start([first, second, fallback]: [&Url; 3], timeouts: Timeouts) -> Self {
        Self::with_hedge([first, second, fallback], timeouts, Hedge::after(PATIENCE)).await
    }

    async fn with_hedge(servers: [&Url; 3], timeouts: Timeouts, hedge: Hedge) -> Self {
        let (sender, records) = mpsc::unbounded_channel();
        let slo = Slo::builder()
            .ttft(PATIENCE)
            .min_samples(4)
            .build()
            .unwrap();
        let monitor = Monitor::builder(slo)
            .on_record(move |settled| drop(sender.send(settled.record().clone())))
            .build()
            .unwrap();
        let client = crate::play::socket::client().unwrap();
        let breaker = Breaker::new(&monitor, "default").unwrap();
        let [first, second, fallback] = servers.map(|url| Upstream::new(&client, url));
        let gateway = Gateway {
            primaries: [first, second],
            fallback,
            fallback_model: Some("small".to_owned()),
            hedge,
            timeouts,
            breaker: breaker.clone().cooldown(Duration::ZERO),
            turn: AtomicUsize::new(0),
        };
        Self {
            url: listen(gateway.into_router(&monitor)).await,
            client,
            breaker,
            records,
        }
    }

    async fn ask(&mut self) -> (u16, String, Record) {
        let request = self
            .client
            .post(self.url.join("/v1/chat/completions").unwrap());
        let request = request.header("idempotency-key", "1").timeout(PATIENCE);
        let body = json!({ "model": "large", "stream": true });
        let response = request.json(&body).send().await.unwrap();
        let status = response.status().as_u16();
        let text = response.text().await.unwrap();
        let record = tokio::time::timeout(PATIENCE, self.records.recv()).await;
        (status, text, record.unwrap().unwrap())
    }
}

#[tokio::test]
async fn a_hedge_beats_early_headers_and_the_losers_connection_is_closed() {
    let open = Arc::new(());
    let stalled = serve_hanging(role("a"), &open).await;
    let watched = Arc::downgrade(&open);
    let quick = listen(Router::new().fallback(async move || {
        until("attempt 0 arrives", || watched.strong_count() == 2).await;
        whole("b")
    }))
    .await;
    let servers = [&stalled, &quick, &stalled];
    let mut gateway = Running::with_hedge(servers, Timeouts::new(), hedge_after(20)).await;

    let (status, text, record) = gateway.ask().await;
    assert_eq!((status, text), (200, whole("b")));
    assert_eq!(record.outcome, Outcome::Completed);
    assert_eq!((record.hedges, record.hedge_won), (1, true));
    until("the loser is closed", || Arc::strong_count(&open) == 1).await;
    assert!(gateway.records.is_empty());
}

#[tokio::test]
async fn every_kind_of_early_failure_falls_back() {
    let fallback = serve(200, whole("f")).await;
    for (status, body) in [
        (500, String::new()),
        (429, String::new()),
        (200, role("a") + ERROR),
        (200, role("a")),
        (200, "<html>".to_owned()),
    ] {
        let broken = serve(status, body).await;
        let mut gateway = Running::start([&broken, &broken, &fallback], Timeouts::new()).await;
        let (status, text, record) = gateway.ask().await;
        assert_eq!((status, text), (200, whole("f")));
        assert_eq!(
            (record.outcome, record.fallback),
            (Outcome::Completed, true)
        );
        assert_eq!(record.model.as_deref(), Some("small"));
    }
}

#[tokio::test]
async fn the_clients_mistake_goes_back_to_the_client() {
    let (strict, fallback) = (serve(400, "{}".into()).await, serve(200, whole("f")).await);
    let mut gateway = Running::start([&strict, &strict, &fallback], Timeouts::new()).await;
    let (status, text, record) = gateway.ask().await;
    assert_eq!(
        (status, &*text, record.outcome),
        (400, "{}", Outcome::Invalid)
    );
}

#[tokio::test]
async fn a_soft_end_is_well_formed_and_still_timed_out() {
    let torn = serve_hanging(partial("a") + "data: {\"id", &Arc::new(())).await;
    let timeouts = Timeouts::new().soft(Deadline::MaxGap, ms(20));
    let (status, text, record) = Running::start([&torn; 3], timeouts).await.ask().await;
    let end = text.strip_prefix(&partial("a")).unwrap();
    assert!(end.starts_with("data: {\"object\""), "{end}");
    assert!(end.ends_with("\"length\"}]}\n\ndata: [DONE]\n\n"), "{end}");
    assert_eq!((status, record.outcome), (200, Outcome::TimedOut));
}

#[tokio::test]
async fn a_hard_deadline_before_any_output_is_a_504() {
    let stalled = serve_hanging(role("a"), &Arc::new(())).await;
    let timeouts = Timeouts::new().hard(Deadline::Ttft, ms(20));
    let (status, text, record) = Running::start([&stalled; 3], timeouts).await.ask().await;
    assert!(text.contains("the first-token deadline passed"), "{text}");
    assert_eq!((status, record.outcome), (504, Outcome::TimedOut));
}

#[tokio::test]
async fn the_breaker_opens_and_closes_under_the_http_layer() {
    let well = Arc::new(AtomicBool::new(false));
    let is_well = Arc::clone(&well);
    let reply = async move || match is_well.load(SeqCst) {
        true => whole("a"),
        false => ERROR.to_owned(),
    };
    let primary = listen(Router::new().fallback(reply)).await;
    let fallback = serve(200, whole("f")).await;
    let mut gateway = Running::start([&primary, &primary, &fallback], Timeouts::new()).await;

    for _ in 0..4 {
        assert_eq!(gateway.ask().await.1, whole("f"));
    }
    assert_eq!(gateway.breaker.state(), BreakerState::Open);
    well.store(true, SeqCst);
    for _ in 0..3 {
        assert_eq!(gateway.ask().await.1, whole("a"));
    }
    until("it closes", || {
        gateway.breaker.state() == BreakerState::Closed
    })
    .await;
}
