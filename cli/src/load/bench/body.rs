//! The JSON that is posted.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use serde_json::{Map, Value, json};

use super::api::Api;
use super::fields::{is_setting, is_taken_by_a_server};
use crate::args::parse;
use crate::load::traffic::{LIMIT_FIELDS, Message, Prompt, PromptFile, texts_of};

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

    /// Also send this field of --prompts, though no known server takes it; may be repeated
    #[arg(long = "send-field", value_name = "KEY", requires = "prompts")]
    further_fields: Vec<String>,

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

/// What all of a run's bodies have in common.
#[derive(Debug)]
pub struct Template {
    api: Api,
    limit_field: Option<String>,
    /// What the options set, which outranks a prompt's own fields. A null removes a field.
    options: Map<String, Value>,
    /// What holds where neither an option nor a prompt says otherwise.
    defaults: Map<String, Value>,
    /// The fields of the prompts that are sent, and those that no server is known to take.
    sent_fields: BTreeSet<String>,
    pub unsent_fields: BTreeSet<String>,
}

/// A body, and what it asks for.
#[derive(Debug)]
pub struct Body {
    pub bytes: Vec<u8>,
    pub model: Option<String>,
    pub is_streamed: bool,
    pub max_tokens: Option<u64>,
    pub ignores_eos: bool,
    /// In all its messages. A word is at least one token.
    pub words: u64,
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
            ("stream", json!(args.no_stream.then_some(false))),
            ("temperature", json!(args.temperature)),
            ("top_p", json!(args.top_p)),
            ("ignore_eos", json!(args.ignore_eos.then_some(true))),
        ];
        let usual = usual.into_iter().filter(|(_, value)| !value.is_null());
        let mut options: Map<_, _> = usual.map(|(key, value)| (key.to_owned(), value)).collect();
        for (key, text) in &args.params {
            ensure!(
                key != api.conversation_field(),
                "--param cannot set {key}, which holds each request's prompt: use --prompts"
            );
            let value = serde_json::from_str(text).unwrap_or_else(|_| json!(text));
            options.insert(key.clone(), value);
        }
        let prompts = || file.into_iter().flat_map(PromptFile::prompts);
        let mut messages = prompts().flat_map(|prompt| &prompt.messages);
        (messages.try_for_each(|message| api.check(message))).context("--prompts")?;
        let is_asked_for = |name: &str| {
            let mut further = args.further_fields.iter();
            further.any(|asked| asked.eq_ignore_ascii_case(name))
        };
        let (sent_fields, unsent_fields) = prompts()
            .flat_map(|prompt| prompt.fields.keys())
            .filter(|name| !options.contains_key(*name))
            .cloned()
            .partition(|name| is_taken_by_a_server(name) || is_asked_for(name));
        Ok(Self {
            api,
            limit_field: args.max_tokens_field.clone(),
            options,
            defaults: Map::from_iter([("stream".into(), true.into())]),
            sent_fields,
            unsent_fields,
        })
    }

    pub fn has_model(&self) -> bool {
        self.options.contains_key("model")
    }

    pub fn set_default_model(&mut self, model: Value) {
        self.defaults.insert("model".into(), model);
    }

    /// The texts that the options put in every body, any of which may be a secret.
    pub fn private_texts(&self) -> impl Iterator<Item = &str> {
        let private = self.options.iter().filter(|(name, _)| !is_setting(name));
        private.filter_map(|(_, value)| value.as_str())
    }

    /// The fields of the bodies as they may be saved: without any value that could be a key or a
    /// part of a prompt.
    pub fn facts(&self) -> Map<String, Value> {
        let mut fields = self.defaults.clone();
        fields.extend(self.options.clone());
        let mut fields = self.complete(fields);
        for (_, value) in fields.iter_mut().filter(|(name, _)| !is_setting(name)) {
            hide_all_but_switches(value);
        }
        let from_file = self.sent_fields.iter().cloned();
        fields.extend(from_file.map(|name| (name, "as in the file".into())));
        fields
    }

    pub fn fill(&self, ask: Ask<'_>) -> Body {
        let mut body = self.defaults.clone();
        if ask.streamed == Some(false) {
            body.insert("stream".into(), false.into());
        }
        let own = ask.prompt.into_iter().flat_map(|prompt| &prompt.fields);
        let own = own.filter(|(name, _)| self.sent_fields.contains(*name));
        body.extend(own.map(|(name, value)| (name.clone(), value.clone())));
        body.extend(self.options.clone());

        let limit_field = (self.limit_field.as_deref())
            .or(ask.prompt.and_then(|prompt| prompt.limit_field))
            .unwrap_or(self.api.limit_field());
        let names = || LIMIT_FIELDS.into_iter().chain([limit_field]);
        if names().all(|name| body.get(name).is_none_or(Value::is_null)) {
            body.entry(limit_field).or_insert(ask.max_tokens.into());
        }
        let mut body = self.complete(body);
        let texts = ask
            .messages
            .iter()
            .filter_map(|message| message.0.get("content"))
            .flat_map(texts_of);
        let words = texts.flat_map(str::split_ascii_whitespace).count() as u64;
        self.api.put_conversation(&mut body, ask.messages);
        let body = Value::Object(body);
        Body {
            bytes: serde_json::to_vec(&body).unwrap_or_default(),
            model: body["model"].as_str().map(Into::into),
            is_streamed: body["stream"] == true,
            max_tokens: names().find_map(|name| body[name].as_u64()),
            ignores_eos: body["ignore_eos"] == true,
            words,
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

/// A switch, such as `enable_thinking` in `chat_template_kwargs`, can be neither a key nor a prompt.
fn hide_all_but_switches(value: &mut Value) {
    let is_switch = |value: &Value| value.is_boolean();
    let switches = value.as_object().map(|all| all.values().all(is_switch));
    if !switches.unwrap_or(is_switch(value)) {
        *value = "***".into();
    }
}
