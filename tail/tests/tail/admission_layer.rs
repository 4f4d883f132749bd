//! Admission as a tower layer.

use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use axum::http::{HeaderName, Request, StatusCode};
use axum::routing::{get, post};
use axum::{Router, response::Response};
use futures_util::{StreamExt, stream};
use goodput::Monitor;
use goodput::http::{Measure, MonitorLayer};
use goodput_tail::{Admission, AdmissionBody, AdmissionLayer};
use tokio::time::sleep;
use tower_service::Service;

use crate::script::{monitor, ms};

use crate::admission::{fill, open, warm_up};

const TENANT: HeaderName = HeaderName::from_static("x-tenant");
const EVENT: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n";

fn app(monitor: &Monitor, admission: &Admission) -> Router {
    let events = |last: Result<&'static str, &'static str>| {
        let body = Body::from_stream(stream::iter([Ok(EVENT), last]));
        Response::builder()
            .header("content-type", "text/event-stream")
            .body(body)
            .unwrap()
    };
    let measured = MonitorLayer::new(monitor.clone()).classify(|head| match head.uri.path() {
        "/health" => Measure::skip(),
        _ => Measure::default(),
    });
    Router::new()
        .route("/whole", post(async move || events(Ok("data: [DONE]\n\n"))))
        .route("/broken", post(async move || events(Err("reset"))))
        .route("/busy", post(StatusCode::SERVICE_UNAVAILABLE))
        .route("/hangs", post(async || sleep(Duration::MAX).await))
        .route(
            "/panics",
            post(async || -> () { std::panic::resume_unwind(Box::new(())) }),
        )
        .route("/health", get("ok"))
        .layer(AdmissionLayer::new(admission.clone()).fair_by(TENANT))
        .layer(measured)
}

async fn send(mut app: Router, path: &str) -> Response {
    let method = if path == "/health" { "GET" } else { "POST" };
    let request = Request::builder().method(method).uri(path);
    app.call(request.body(Body::empty()).unwrap())
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_layer_holds_the_permit_to_the_end_of_the_body_however_that_ends() {
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    let app = app(&monitor, &admission);
    for (path, items_read) in [("/whole", 3), ("/broken", 2)] {
        let mut body = send(app.clone(), path).await.into_body().into_data_stream();
        for _ in 0..items_read {
            assert_eq!(admission.open_streams(), 1, "{path}");
            body.next().await;
        }
        assert_eq!(admission.open_streams(), 0, "{path}");
    }

    drop(send(app.clone(), "/whole").await);
    assert!(
        tokio::time::timeout(ms(10), send(app.clone(), "/hangs"))
            .await
            .is_err()
    );
    assert!(tokio::spawn(send(app, "/panics")).await.is_err());
    assert_eq!(admission.open_streams(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_layer_refuses_with_a_429_and_lets_unmeasured_requests_pass() {
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    let _running = fill(&monitor, &admission).await;
    let app = app(&monitor, &admission);
    assert_eq!(send(app.clone(), "/health").await.status(), StatusCode::OK);

    let response = send(app, "/whole").await;
    assert_eq!(response.status(), StatusCode::TOO_MANY_REQUESTS);
    assert_eq!(response.headers()["retry-after"], "1");
    assert!(!response.body().is_end_stream());
    let length = response.body().size_hint().exact();
    let body = to_bytes(response.into_body(), 1024).await.unwrap();
    assert_eq!(length, Some(body.len() as u64));
    let body: serde_json::Value = serde_json::from_slice(&body).unwrap();
    assert_eq!(body["error"]["code"], "overloaded");
    let page = monitor.collect().to_string();
    let counted = |line: &str| line.contains(r#"outcome="rejected""#) && line.ends_with(" 1");
    assert!(page.lines().any(counted), "{page}");
}

#[tokio::test(start_paused = true)]
async fn the_layer_learns_from_the_services_own_refusals() {
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    warm_up(&monitor, &admission).await;
    let _running = open(&monitor, &admission);
    for _ in 0..2 {
        let response = send(app(&monitor, &admission), "/busy").await;
        assert_eq!(response.status(), StatusCode::SERVICE_UNAVAILABLE);
    }
    assert_eq!((admission.limit(), admission.open_streams()), (Some(1), 1));
}

#[tokio::test(start_paused = true)]
async fn the_layer_serves_another_tenant_first_and_counts_declared_retries() {
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    let mut running = fill(&monitor, &admission).await;
    let mut app = app(&monitor, &admission);
    let earlier = tokio::spawn(send(app.clone(), "/whole"));
    sleep(ms(10)).await;
    let request = Request::post("/whole").header(TENANT, "quiet");
    let request = request.header("x-stainless-retry-count", "2");
    let quiet = tokio::spawn(app.call(request.body(Body::empty()).unwrap()));
    sleep(ms(10)).await;
    running.pop();
    let response = quiet.await.unwrap().unwrap();
    assert_eq!(response.status(), StatusCode::OK);
    assert!(!earlier.is_finished());
    drop(response);
    let page = monitor.collect().to_string();
    let counted = |line: &str| line.starts_with("llm_retries_total") && line.ends_with(" 2");
    assert!(page.lines().any(counted), "{page}");
}

#[test]
fn the_default_body_is_empty() {
    let body = AdmissionBody::<Body>::default();
    assert!(body.is_end_stream());
    assert_eq!(body.size_hint().exact(), Some(0));
}
