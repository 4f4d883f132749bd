//! OpenAI's chat completions, as far as the model has anything to say about them.

use std::convert::Infallible;
use std::time::SystemTime;

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use serde::Deserialize;
use serde_json::{Value, json};

use super::real_time::Tokens;
use crate::load::{MAX_TOKENS, Shape};

/// The only token that the model knows.
const WORD: &str = " token";

#[derive(Deserialize)]
pub struct Question {
    pub model: Option<String>,
    messages: Vec<Turn>,
    max_tokens: Option<u64>,
    max_completion_tokens: Option<u64>,
    stream: Option<bool>,
    #[serde(default)]
    stream_options: Value,
}

#[derive(Deserialize)]
struct Turn {
    #[serde(default)]
    content: Value,
}

impl Question {
    fn limit(&self) -> Option<u64> {
        self.max_completion_tokens.or(self.max_tokens)
    }

    /// A word of the prompt is one token. The answer is as long as it may be, or else `usual`.
    pub fn shape(&self, usual: u32) -> Result<Shape, String> {
        let texts = self
            .messages
            .iter()
            .flat_map(|turn| crate::load::texts_of(&turn.content));
        let words = texts
            .map(|text| text.split_whitespace().count() as u64)
            .sum::<u64>();
        let within_limit = |what, tokens| match u32::try_from(tokens) {
            Ok(tokens @ 1..=MAX_TOKENS) => Ok(tokens),
            _ => Err(format!("{what} must be from 1 to {MAX_TOKENS} tokens")),
        };
        Ok(Shape {
            prompt: within_limit("the prompt", words.max(1))?,
            output: within_limit("max_tokens", self.limit().unwrap_or(usual.into()))?,
        })
    }

    pub async fn answer(self, id: &str, model: &str, shape: Shape, mut tokens: Tokens) -> Response {
        let created = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let reply = |object: &str, choices: Value| json!({ "id": id, "object": object, "created": created, "model": model, "choices": choices });
        let finish = if self.limit().is_some() {
            "length"
        } else {
            "stop"
        };
        let with_usage = |mut reply: Value| {
            reply["usage"] = json!({
                "prompt_tokens": shape.prompt,
                "completion_tokens": shape.output,
                "total_tokens": shape.prompt + shape.output,
            });
            reply
        };
        if self.stream != Some(true) {
            while tokens.recv().await.is_some() {}
            let message =
                json!({ "role": "assistant", "content": WORD.repeat(shape.output as usize) });
            let choices = json!([{ "index": 0, "message": message, "finish_reason": finish }]);
            return Json(with_usage(reply("chat.completion", choices))).into_response();
        }

        let chunk = |choices| reply("chat.completion.chunk", choices);
        let event = |delta: Value, finish: Option<&str>| {
            format!(
                "data: {}\n\n",
                chunk(json!([{ "index": 0, "delta": delta, "finish_reason": finish }]))
            )
        };
        let opening = Bytes::from(event(json!({ "role": "assistant", "content": "" }), None));
        let token = Bytes::from(event(json!({ "content": WORD }), None));
        let mut closing = event(json!({}), Some(finish));
        if self.stream_options["include_usage"] == true {
            closing += &format!("data: {}\n\n", with_usage(chunk(json!([]))));
        }
        closing += "data: [DONE]\n\n";
        let events = stream::iter([opening])
            .chain(stream::poll_fn(move |cx| tokens.poll_recv(cx)).map(move |()| token.clone()))
            .chain(stream::iter([closing.into()]));
        let headers = [
            (CONTENT_TYPE, "text/event-stream"),
            (CACHE_CONTROL, "no-cache"),
        ];
        (headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response()
    }
}

pub fn refusal(status: StatusCode, message: impl Into<String>) -> Response {
    let error = json!({ "error": { "message": message.into(), "type": "invalid_request_error" } });
    (status, Json(error)).into_response()
}
