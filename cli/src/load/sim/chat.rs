//! OpenAI's chat completions, as far as the model has anything to say about them.

use std::convert::Infallible;
use std::iter::{repeat, repeat_n};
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

use super::engine::Job;
use super::real_time::Generation;
use super::{Shape, id_of};
use crate::load::traffic::texts_of;

/// The only token that the model knows.
const WORD: &str = " token";
const REASONING: &str = "reasoning_content";
const CHUNK: &str = "chat.completion.chunk";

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
    pub fn limit(&self) -> Option<u64> {
        self.max_completion_tokens.or(self.max_tokens)
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        let turns = self.messages.iter();
        let texts = turns.flat_map(|turn| texts_of(&turn.content));
        texts.flat_map(str::split_whitespace)
    }

    pub fn job(&self, shape: Shape, is_cached: bool) -> Job {
        let mut job = Job::new(shape.prompt, shape.output());
        if is_cached {
            let answer = repeat_n(WORD.trim(), shape.cached_answer() as usize);
            for word in self.words().chain(answer) {
                job.text.push(id_of(word), 1);
            }
        }
        job
    }

    pub async fn answer(
        self,
        id: &str,
        model: &str,
        shape: Shape,
        generation: Generation,
    ) -> Response {
        let created = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let reply = Reply {
            head: json!({ "id": id, "created": created.as_secs(), "model": model }),
            shape,
            finish: self.limit().map_or("stop", |_| "length"),
        };
        match self.stream {
            Some(true) => reply.stream(generation, self.stream_options["include_usage"] == true),
            _ => reply.document(generation).await,
        }
    }
}

struct Reply {
    /// What every object of the reply begins with.
    head: Value,
    shape: Shape,
    finish: &'static str,
}

impl Reply {
    async fn document(self, mut generation: Generation) -> Response {
        while generation.tokens.recv().await.is_some() {}
        let words = |tokens: u32| WORD.repeat(tokens as usize);
        let mut message = json!({ "role": "assistant", "content": words(self.shape.answer) });
        if self.shape.reasoning > 0 {
            message[REASONING] = words(self.shape.reasoning).into();
        }
        let choices = json!([{ "index": 0, "message": message, "finish_reason": self.finish }]);
        let mut document = self.object("chat.completion", choices);
        document["usage"] = self.usage(generation.cached.get());
        Json(document).into_response()
    }

    fn stream(self, generation: Generation, wants_usage: bool) -> Response {
        let Generation { mut tokens, cached } = generation;
        let [opening, thought, word] = [
            json!({ "role": "assistant", "content": "" }),
            json!({ REASONING: WORD }),
            json!({ "content": WORD }),
        ]
        .map(|delta| Bytes::from(self.event(delta, None)));
        let written = repeat_n(thought, self.shape.reasoning as usize).chain(repeat(word));
        let closing = async move {
            let mut closing = self.event(json!({}), Some(self.finish));
            if wants_usage {
                let mut chunk = self.object(CHUNK, json!([]));
                chunk["usage"] = self.usage(cached.get());
                closing += &format!("data: {chunk}\n\n");
            }
            Bytes::from(closing + "data: [DONE]\n\n")
        };
        let tokens = stream::poll_fn(move |cx| tokens.poll_recv(cx));
        let events = stream::iter([opening])
            .chain(tokens.zip(stream::iter(written)).map(|((), event)| event))
            .chain(stream::once(closing));
        let headers = [
            (CONTENT_TYPE, "text/event-stream"),
            (CACHE_CONTROL, "no-cache"),
        ];
        (headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response()
    }

    fn event(&self, delta: Value, finish: Option<&str>) -> String {
        let choices = json!([{ "index": 0, "delta": delta, "finish_reason": finish }]);
        format!("data: {}\n\n", self.object(CHUNK, choices))
    }

    fn object(&self, kind: &str, choices: Value) -> Value {
        let mut object = self.head.clone();
        object["object"] = kind.into();
        object["choices"] = choices;
        object
    }

    fn usage(&self, cached: Option<&u32>) -> Value {
        let shape = self.shape;
        let mut usage = json!({
            "prompt_tokens": shape.prompt,
            "completion_tokens": shape.output(),
            "total_tokens": shape.prompt + shape.output(),
        });
        if let Some(cached) = cached {
            usage["prompt_tokens_details"] = json!({ "cached_tokens": cached });
        }
        if shape.reasoning > 0 {
            usage["completion_tokens_details"] = json!({ "reasoning_tokens": shape.reasoning });
        }
        usage
    }
}

pub fn refusal(status: StatusCode, message: impl Into<String>) -> Response {
    let error = json!({ "error": { "message": message.into(), "type": "invalid_request_error" } });
    (status, Json(error)).into_response()
}
