//! An OpenAI server whose behaviour the request's `model` picks.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use goodput::ManualClock;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use crate::pass_the_deadline;
use crate::rig::ms;

pub struct Upstream {
    pub address: SocketAddr,
    /// Lets the model `reset` break its connection.
    pub reset: Arc<Notify>,
}

fn event(choices: Value, usage: Value) -> String {
    let chunk = json!({
        "id": "1", "object": "chat.completion.chunk", "created": 1, "model": "served",
        "choices": choices, "usage": usage,
    });
    format!("data: {chunk}\n\n")
}

fn text() -> String {
    event(
        json!([{"index": 0, "delta": {"content": "a"}}]),
        Value::Null,
    )
}

fn usage() -> Value {
    json!({"prompt_tokens": 5, "completion_tokens": 3, "total_tokens": 8})
}

pub fn streamed_answer() -> String {
    let stop = json!([{"index": 0, "delta": {}, "finish_reason": "stop"}]);
    text() + &text() + &event(stop, usage()) + "data: [DONE]\n\n"
}

pub fn whole_answer() -> String {
    let message = json!({"role": "assistant", "content": "aa"});
    let answer = json!({
        "id": "1", "object": "chat.completion", "created": 1, "model": "served",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage(),
    });
    answer.to_string()
}

fn refusal(status: StatusCode) -> Response {
    let error = Json(json!({"error": {"message": "no"}}));
    (status, [("retry-after", "0")], error).into_response()
}

/// Every answer begins 100 ms after its request, by `clock`.
pub async fn serve(clock: &ManualClock) -> Upstream {
    let (clock, reset) = (clock.clone(), Arc::new(Notify::new()));
    let (has_failed, may_reset) = (Arc::new(AtomicBool::new(false)), Arc::clone(&reset));
    let chat = move |Json(request): Json<Value>| async move {
        clock.advance(ms(100));
        let first = stream::iter([io::Result::Ok(text())]);
        let body = match request["model"].as_str().unwrap() {
            "flaky" if !has_failed.swap(true, Ordering::Relaxed) => {
                clock.advance(ms(700));
                return refusal(StatusCode::SERVICE_UNAVAILABLE);
            }
            "busy" => return refusal(StatusCode::TOO_MANY_REQUESTS),
            "wrong" => return refusal(StatusCode::BAD_REQUEST),
            "hang" => {
                pass_the_deadline().await;
                std::future::pending().await
            }
            "cut" => Body::from(text()),
            "stall" => Body::from_stream(first.chain(stream::pending())),
            "reset" => Body::from_stream(first.chain(stream::once(async move {
                may_reset.notified().await;
                Err(io::ErrorKind::ConnectionReset.into())
            }))),
            _ if request["stream"] == true => Body::from(streamed_answer()),
            _ => return ([("content-type", "application/json")], whole_answer()).into_response(),
        };
        ([("content-type", "text/event-stream")], body).into_response()
    };
    let app = Router::new()
        .route("/v1/chat/completions", post(chat))
        .route("/v1/models", get(async || "[]"));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let listener = listener.tap_io(|io| io.set_nodelay(true).unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    Upstream { address, reset }
}
