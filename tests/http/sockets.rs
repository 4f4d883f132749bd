//! The layer under a real axum and hyper server, which drop bodies and futures in their own ways.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::{any, post};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use goodput::{Outcome, Record};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tower::Layer;

use crate::reading::{DONE, WHOLE, text};
use crate::rig::Rig;

/// A body that stays open after `bytes`, and never says that it is at its end.
fn lingering(bytes: String) -> Body {
    Body::from_stream(stream::iter([Ok::<_, Infallible>(bytes)]).chain(stream::pending()))
}

async fn serve(rig: &Rig) -> SocketAddr {
    let app = Router::new()
        .route("/done", any(async || lingering(text("a") + DONE)))
        .route("/stall", post(async || lingering(text("a"))))
        .route("/queue", post(std::future::pending::<()>))
        .route(
            "/whole",
            post(async |_: axum::Json<serde_json::Value>| WHOLE),
        )
        .route(
            "/length",
            post(async || ([("content-length", text("a").len())], lingering(text("a")))),
        )
        .route("/panic", post(async || -> &str { panic!("on purpose") }))
        .layer(rig.layer.clone());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(
        axum::serve(listener.tap_io(|io| io.set_nodelay(true).unwrap()), app).into_future(),
    );
    address
}

async fn wait_until(mut condition: impl FnMut() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll)
        .await
        .unwrap();
}

const REQUEST_BODY: &str = r#"{"model":"asked"}"#;

/// Sends `body`, which is all or a part of [`REQUEST_BODY`], reads up to `wanted` and hangs up.
async fn call(rig: &Rig, address: SocketAddr, target: &str, body: &str, wanted: &str) -> Record {
    let mut connection = TcpStream::connect(address).await.unwrap();
    connection.set_nodelay(true).unwrap();
    let request = format!(
        "{target} HTTP/1.1\r\nhost: test\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        REQUEST_BODY.len()
    );
    connection.write_all(request.as_bytes()).await.unwrap();
    wait_until(|| rig.monitor.open_requests().len() + rig.settled().len() > 0).await;
    let mut received = Vec::new();
    while !String::from_utf8_lossy(&received).contains(wanted) {
        assert!(connection.read_buf(&mut received).await.unwrap() > 0);
    }
    drop(connection);
    wait_until(|| !rig.settled().is_empty()).await;
    rig.only_record()
}

#[tokio::test]
async fn every_ending_under_axum() {
    let table = [
        ("POST /done", "[DONE]", Outcome::Completed),
        ("POST /whole", WHOLE, Outcome::Completed),
        ("POST /stall", "content", Outcome::Cancelled),
        ("POST /queue", "", Outcome::Cancelled),
        ("POST /length", "finish_reason", Outcome::CutOff),
        ("POST /panic", "", Outcome::Dropped),
        ("POST /missing", "404", Outcome::Invalid),
        ("HEAD /done", "200", Outcome::Unreadable),
    ];
    for (target, wanted, outcome) in table {
        let rig = Rig::new();
        let record = call(&rig, serve(&rig).await, target, REQUEST_BODY, wanted).await;
        assert_eq!(record.outcome, outcome, "{target}");
        assert_eq!(
            record.model.as_deref(),
            (target == "POST /whole").then_some("asked"),
            "{target}"
        );
    }
}

#[tokio::test]
async fn hanging_up_in_mid_upload_is_a_cancellation_whatever_the_handler_answers() {
    let rig = Rig::new();
    let record = call(
        &rig,
        serve(&rig).await,
        "POST /whole",
        &REQUEST_BODY[..5],
        "",
    )
    .await;
    assert_eq!(record.outcome, Outcome::Cancelled);
}

#[tokio::test]
async fn a_hyper_handler_keeps_its_body_type_and_reqwest_sees_the_same_answer() {
    let (server, client) = (Rig::new(), Rig::new());
    let handler = async |_: http::Request<Incoming>| {
        Ok::<_, Infallible>(http::Response::new(text("a") + &text("b") + DONE))
    };
    let service = server
        .layer
        .clone()
        .without_request_body()
        .layer(tower::service_fn(handler));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let connection = TokioIo::new(listener.accept().await.unwrap().0);
        hyper::server::conn::http1::Builder::new()
            .serve_connection(connection, TowerToHyperService::new(service))
            .await
    });

    #[allow(
        deprecated,
        reason = "ring builds without CMake, unlike the post-quantum provider"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let tracker = client.monitor.start();
    let response = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .post(url)
        .send()
        .await
        .unwrap();
    let (status, headers) = (response.status(), response.headers().clone());
    goodput::http::track_response(tracker, status, &headers, response.bytes_stream())
        .count()
        .await;
    for record in [server.only_record(), client.only_record()] {
        assert_eq!(
            (record.outcome, record.chunks),
            (Outcome::Completed, Some(2))
        );
    }
}
