//! The JSON that is posted.

use anyhow::{Context, ensure};
use serde_json::{Map, Value, json};

use super::api::Api;
use crate::args::parse;
use crate::load::traffic::{LIMIT_FIELDS, Message, Prompt, PromptFile};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The body of a request")]
pub struct BodyArgs {
    /// The model to ask for [default: the server's, if it lists only one]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,

    /// Ask for each answer in one piece
    #[arg(long)]
    no_stream: bool,

    /// The sampling temperature [default: the server's]
    #[arg(long, value_name = "X", value_parser = number)]
    temperature: Option<serde_json::Number>,

    /// The nucleus sampling threshold [default: the server's]
    #[arg(long, value_name = "X", value_parser = number)]
    top_p: Option<serde_json::Number>,

    /// Have vLLM, SGLang or llama.cpp write each answer to its full length
    #[arg(long)]
    ignore_eos: bool,

    /// A further field of the body, such as top_k=40; the value null removes one
    #[arg(long = "param", value_name = "KEY=JSON", value_parser = parse::pair)]
    params: Vec<(String, String)>,

    /// The field that limits an answer; some OpenAI models need max_completion_tokens
    /// [default: max_tokens]
    #[arg(long, value_name = "KEY")]
    max_tokens_field: Option<String>,
}

fn number(text: &str) -> Result<serde_json::Number, &'static str> {
    text.parse()
        .ok()
        .and_then(serde_json::Number::from_f64)
        .ok_or("expected a number")
}

/// What all of a run's bodies have in common. A prompt's own fields take the place of these.
#[derive(Debug)]
pub struct Template {
    api: Api,
    limit_field: String,
    /// A null stands for a field that the user removed.
    fields: Map<String, Value>,
}

/// A body, and what it asks for.
#[derive(Debug)]
pub struct Body {
    pub bytes: Vec<u8>,
    pub model: Option<String>,
    pub is_streamed: bool,
    pub max_tokens: Option<u64>,
    pub ignores_eos: bool,
}

/// What sets one body apart from the next.
pub struct Ask<'a> {
    pub messages: Vec<Message>,
    pub max_tokens: u32,
    /// If the last message is from a file.
    pub prompt: Option<&'a Prompt>,
    /// If a trace says so.
    pub streamed: Option<bool>,
}

impl Template {
    /// Refuses a field, or a part of a message, that could not be sent.
    pub fn new(args: &BodyArgs, api: Api, file: Option<&PromptFile>) -> anyhow::Result<Self> {
        let usual = [
            ("model", json!(args.model)),
            ("stream", json!(!args.no_stream)),
            ("temperature", json!(args.temperature)),
            ("top_p", json!(args.top_p)),
            ("ignore_eos", json!(args.ignore_eos.then_some(true))),
        ];
        let usual = usual.into_iter().filter(|(_, value)| !value.is_null());
        let mut fields: Map<_, _> = usual.map(|(key, value)| (key.to_owned(), value)).collect();
        for (key, text) in &args.params {
            ensure!(
                key != api.conversation_field(),
                "--param cannot set {key}, which holds each request's prompt: use --prompts"
            );
            let value = serde_json::from_str(text).unwrap_or_else(|_| json!(text));
            fields.insert(key.clone(), value);
        }
        let mut messages =
            (file.into_iter().flat_map(PromptFile::prompts)).flat_map(|prompt| &prompt.messages);
        (messages.try_for_each(|message| api.check(message))).context("--prompts")?;
        let limit_field = args.max_tokens_field.as_deref();
        Ok(Self {
            api,
            limit_field: limit_field.unwrap_or(api.limit_field()).into(),
            fields,
        })
    }

    pub fn has_model(&self) -> bool {
        self.fields.contains_key("model")
    }

    pub fn set_model(&mut self, model: Value) {
        self.fields.insert("model".into(), model);
    }

    /// The fields of a body that has none of its own, apart from its prompt and its limit.
    pub fn common_fields(&self) -> Map<String, Value> {
        self.complete(self.fields.clone())
    }

    pub fn fill(&self, ask: Ask<'_>) -> Body {
        let mut body = self.fields.clone();
        if ask.streamed == Some(false) {
            body.insert("stream".into(), false.into());
        }
        let names = || LIMIT_FIELDS.into_iter().chain([&*self.limit_field]);
        if let Some(prompt) = ask.prompt {
            body.extend(prompt.fields.clone());
            if prompt.max_tokens.is_some() {
                names().for_each(|name| drop(body.remove(name)));
            }
        }
        if names().all(|name| body.get(name).is_none_or(Value::is_null)) {
            let name = ask.prompt.and_then(|prompt| prompt.limit_field);
            (body.entry(name.unwrap_or(&self.limit_field))).or_insert(ask.max_tokens.into());
        }
        let mut body = self.complete(body);
        self.api.put_conversation(&mut body, ask.messages);
        let body = Value::Object(body);
        Body {
            bytes: serde_json::to_vec(&body).unwrap_or_default(),
            model: body["model"].as_str().map(Into::into),
            is_streamed: body["stream"] == true,
            max_tokens: names().find_map(|name| body[name].as_u64()),
            ignores_eos: body["ignore_eos"] == true,
        }
    }

    fn complete(&self, mut body: Map<String, Value>) -> Map<String, Value> {
        if self.api.must_ask_for_usage() && body.get("stream").is_some_and(|on| on == true) {
            (body.entry("stream_options")).or_insert(json!({ "include_usage": true }));
        }
        body.retain(|_, value| !value.is_null());
        body
    }
}
