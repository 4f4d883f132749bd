//! `POST /v1/chat/completions`: where requests are measured.

use std::convert::Infallible;
use std::num::NonZeroU16;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response, Sse, sse};
use futures_util::{StreamExt, stream};
use goodput::{Monitor, Outcome, RequestHandle, ThinkSplitter, TrackExt, Usage};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc::error::TrySendError;

use crate::engine::{Engine, Event, Task};
use crate::model::{Message, Model};

const DEFAULT_MAX_TOKENS: u16 = 128;

pub struct Service {
    pub monitor: Monitor,
    pub engine: Engine,
    pub model: Arc<Model>,
    pub model_name: String,
}

#[derive(Debug, Deserialize)]
pub struct Chat {
    messages: Vec<Message>,
    #[serde(default)]
    stream: bool,
    #[serde(alias = "max_completion_tokens")]
    max_tokens: Option<NonZeroU16>,
    #[serde(default)]
    ignore_eos: bool,
}

pub async fn answer(
    State(service): State<Arc<Service>>,
    chat: Result<Json<Chat>, JsonRejection>,
) -> Response {
    // The clock starts before the queue, because the user's does.
    let tracker = service.monitor.start();
    let request = tracker.handle();
    request.set_model(&service.model_name);

    let task = match plan(&service.model, chat) {
        Ok(task) => task,
        Err(error) => return refuse(request, StatusCode::BAD_REQUEST, error),
    };
    let input_tokens = task.prompt.len() as u64;
    let events = match service.engine.submit(task, request) {
        Ok(events) => events,
        Err(TrySendError::Full(())) => {
            return refuse(
                request,
                StatusCode::SERVICE_UNAVAILABLE,
                "the queue is full",
            );
        }
        Err(TrySendError::Closed(())) => {
            return refuse(
                request,
                StatusCode::INTERNAL_SERVER_ERROR,
                "the engine has died",
            );
        }
    };
    request.set_usage(Usage::new().input(input_tokens));

    let mut think = ThinkSplitter::new().starts_in_reasoning(service.model.opens_think);
    // A client that hangs up drops this stream, which makes the request `cancelled`. If the engine
    // dies, the stream ends with no finish reason, which makes it `cut_off`.
    let events = events.track_with(tracker, move |event, tracker| match event {
        Event::Text { text, tokens } if think.is_reasoning(text) => tracker.reasoning(*tokens),
        Event::Text { tokens, .. } => tracker.tokens(*tokens),
        Event::Done { finish, tokens } => {
            tracker.handle().set_usage(Usage::new().output(*tokens));
            tracker.finish_reason(*finish);
        }
        Event::Error(_) => tracker.end(Outcome::Failed),
    });

    let lines = events.flat_map(move |event| stream::iter(encode(event, input_tokens)));
    Sse::new(lines.map(|data| Ok::<_, Infallible>(sse::Event::default().data(data))))
        .into_response()
}

fn plan(model: &Model, chat: Result<Json<Chat>, JsonRejection>) -> Result<Task> {
    let Json(chat) = chat?;
    ensure!(
        chat.stream,
        "this server only streams: set `stream` to true"
    );
    let prompt = model.prompt(&chat.messages)?;
    let max_tokens = chat.max_tokens.map_or(DEFAULT_MAX_TOKENS, NonZeroU16::get);
    let (needed, context) = (prompt.len() + usize::from(max_tokens), model.context_length);
    ensure!(
        needed <= context,
        "the prompt and `max_tokens` come to {needed} tokens, and the context holds {context}"
    );
    Ok(Task {
        prompt,
        max_tokens: max_tokens.into(),
        ignore_eos: chat.ignore_eos,
    })
}

/// The status decides the outcome: `invalid` for 400, `rejected` for 503 and `failed` for 500.
fn refuse(request: &RequestHandle, status: StatusCode, why: impl ToString) -> Response {
    request.set_status(status.as_u16());
    let body = json!({"error": {"message": why.to_string()}});
    (status, Json(body)).into_response()
}

/// The data of the server-sent events for one engine event, in OpenAI's chat format.
fn encode(event: Event, input_tokens: u64) -> Vec<String> {
    let object = "chat.completion.chunk";
    match event {
        Event::Text { text, .. } => {
            let choice = json!({"index": 0, "delta": {"content": text}});
            vec![json!({"object": object, "choices": [choice]}).to_string()]
        }
        Event::Done { finish, tokens } => {
            let choice = json!({"index": 0, "delta": {}, "finish_reason": finish});
            let usage = json!({"prompt_tokens": input_tokens, "completion_tokens": tokens});
            let last = json!({"object": object, "choices": [choice], "usage": usage});
            vec![last.to_string(), "[DONE]".to_owned()]
        }
        Event::Error(message) => vec![json!({"error": {"message": message}}).to_string()],
    }
}
