//! The handler: one `Call` for each request, under goodput's HTTP layer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use futures_util::{StreamExt, TryStreamExt, stream};
use goodput::http::{HttpHandle, MonitorLayer};
use goodput::{Monitor, RequestHandle};
use goodput_tail::{Breaker, Call, Error, Hedge, Timeouts};
use serde_json::{Value, json};

use super::upstream::{Event, Failure, Upstream};

pub struct Gateway {
    pub primaries: [Upstream; 2],
    pub fallback: Upstream,
    pub fallback_model: Option<String>,
    pub hedge: Hedge,
    pub timeouts: Timeouts,
    pub breaker: Breaker,
    pub turn: AtomicUsize,
}

impl Gateway {
    pub fn into_router(self, monitor: &Monitor) -> Router {
        Router::new()
            .route("/v1/chat/completions", post(chat))
            .route_layer(MonitorLayer::new(monitor.clone()))
            .with_state(Arc::new(self))
    }

    fn call(
        self: Arc<Self>,
        request: RequestHandle,
        headers: &HeaderMap,
        body: Value,
    ) -> Call<'static, Event, Failure> {
        // Requests take turns, and a second attempt goes to the other server.
        let turn = self.turn.fetch_add(1, Relaxed) % 2;
        let primary = {
            let (primaries, body) = (self.primaries.clone(), body.clone());
            let key = headers.get(header::AUTHORIZATION).cloned();
            let key = HeaderMap::from_iter(key.map(|key| (header::AUTHORIZATION, key)));
            move |attempt: usize| primaries[(turn + attempt) % 2].chat(key.clone(), &body)
        };
        let call = Call::new(&request, primary)
            .output_if(|event| event.is_output)
            .invalid_if(Failure::is_the_clients)
            .soft_end(|_| Event::cut_short())
            .timeouts(self.timeouts)
            .breaker(&self.breaker);
        let call = if headers.contains_key("idempotency-key") {
            call.hedge(&self.hedge)
        } else {
            call
        };
        call.fallback(move || {
            let mut body = body;
            if let Some(model) = &self.fallback_model {
                request.set_model(model);
                body["model"] = json!(model);
            }
            // The primaries' key is not the fallback's to see.
            self.fallback.chat(HeaderMap::new(), &body)
        })
    }
}

async fn chat(
    State(gateway): State<Arc<Gateway>>,
    Extension(request): Extension<HttpHandle>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    if body["stream"] != true {
        let why = r#"this gateway serves only requests with "stream": true"#;
        return refuse(StatusCode::BAD_REQUEST, why);
    }
    let mut call = gateway.call(RequestHandle::clone(&request), &headers, body);

    // The status waits for the first item, since until then it could still be an error.
    let first = match call.try_next().await {
        Ok(first) => first,
        Err(Error::Upstream(Failure::Status(status, body))) => {
            return (status, [(header::CONTENT_TYPE, "application/json")], body).into_response();
        }
        Err(late @ Error::TimedOut(_)) => return refuse(StatusCode::GATEWAY_TIMEOUT, late),
        Err(other) => return refuse(StatusCode::BAD_GATEWAY, other),
    };
    let events = stream::iter(first.map(Ok)).chain(call);
    let body = Body::from_stream(events.map_ok(|event| event.bytes));
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn refuse(status: StatusCode, why: impl ToString) -> Response {
    let error = json!({ "error": { "message": why.to_string() } });
    (status, Json(error)).into_response()
}
