//! The JSON that is posted.

use serde_json::{Map, Value, json};

use super::endpoint::Api;
use super::prompt_file::Message;
use crate::args::parse;
use crate::load::texts_of;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Requests")]
pub struct BodyArgs {
    /// The model to ask for [default: the server's, if it lists only one]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,

    /// Ask for each answer in one piece
    #[arg(long)]
    pub no_stream: bool,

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
    #[arg(long, value_name = "KEY", default_value = "max_tokens")]
    max_tokens_field: String,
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
    max_tokens_field: String,
    pub fields: Map<String, Value>,
}

impl Template {
    pub fn new(args: &BodyArgs, api: Api, model: &str) -> Self {
        let wants_usage = !args.no_stream && api != Api::Anthropic;
        let usual = [
            ("model", json!(model)),
            ("stream", json!(!args.no_stream)),
            (
                "stream_options",
                json!(wants_usage.then(|| json!({ "include_usage": true }))),
            ),
            ("temperature", json!(args.temperature)),
            ("top_p", json!(args.top_p)),
            ("ignore_eos", json!(args.ignore_eos.then_some(true))),
        ];
        let mut fields: Map<_, _> = usual.into_iter().map(|(k, v)| (k.to_owned(), v)).collect();
        for (key, text) in &args.params {
            let value = serde_json::from_str(text).unwrap_or_else(|_| json!(text));
            fields.insert(key.clone(), value);
        }
        fields.retain(|_, value| !value.is_null());
        Self {
            api,
            max_tokens_field: args.max_tokens_field.clone(),
            fields,
        }
    }

    pub fn fill(&self, messages: Vec<Message>, max_tokens: u32) -> Vec<u8> {
        let mut body = self.fields.clone();
        body.entry(&self.max_tokens_field)
            .or_insert(max_tokens.into());
        let mut messages: Vec<_> = messages
            .into_iter()
            .map(|turn| Value::Object(turn.0))
            .collect();
        if self.api == Api::Anthropic {
            let system: Vec<_> = messages
                .extract_if(.., |turn| turn["role"] == "system")
                .collect();
            if !system.is_empty() {
                body.insert("system".into(), text_of(&system).into());
            }
        }
        match self.api {
            Api::Completions => body.insert("prompt".into(), text_of(&messages).into()),
            Api::Openai | Api::Anthropic => body.insert("messages".into(), messages.into()),
        };
        Value::Object(body).to_string().into_bytes()
    }
}

fn text_of(messages: &[Value]) -> String {
    let texts = messages.iter().flat_map(|turn| texts_of(&turn["content"]));
    texts.collect::<Vec<_>>().join("\n\n")
}
