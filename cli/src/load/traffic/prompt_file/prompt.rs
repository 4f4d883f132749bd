//! One request as a prompt file gives it.

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::load::traffic::MAX_TOKENS;

/// The names that APIs have for the most tokens of an answer.
pub const LIMIT_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// One message of a conversation, passed on as the file has it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Message(pub Map<String, Value>);

impl Message {
    pub fn new(role: &str, text: impl Into<String>) -> Self {
        Self(Map::from_iter([
            ("role".into(), role.into()),
            ("content".into(), text.into().into()),
        ]))
    }

    pub fn role(&self) -> &str {
        self.0.get("role").and_then(Value::as_str).unwrap_or("")
    }

    pub fn content(&self) -> &Value {
        self.0.get("content").unwrap_or(&Value::Null)
    }
}

/// The text of a chat message's `content`, which is a string or a list of parts.
pub fn texts_of(content: &Value) -> impl Iterator<Item = &str> {
    let parts = content.as_array().into_iter().flatten();
    content
        .as_str()
        .into_iter()
        .chain(parts.filter_map(|part| part["text"].as_str()))
}

/// It serialises for the hash that names a set of prompts.
#[derive(Debug, PartialEq, Serialize)]
pub struct Prompt {
    pub messages: Vec<Message>,
    pub max_tokens: Option<u32>,
    /// The name under which the file gave `max_tokens`, if it was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_field: Option<&'static str>,
    /// Everything else that the file gave.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
    /// About how long the answer was that the file recorded.
    #[serde(skip)]
    pub recorded_answer_tokens: Option<u32>,
}

impl Prompt {
    pub fn of(messages: Vec<Message>) -> Self {
        Self {
            messages,
            max_tokens: None,
            limit_field: None,
            fields: Map::new(),
            recorded_answer_tokens: None,
        }
    }

    pub(super) fn from_fields(mut fields: Map<String, Value>) -> anyhow::Result<Self> {
        let texts = ["messages", "prompt", "input"].map(|key| fields.remove(key));
        let messages = match texts {
            [Some(Value::Array(list)), None, None] | [None, None, Some(Value::Array(list))]
                if !list.is_empty() =>
            {
                (list.into_iter().map(message)).collect::<anyhow::Result<_>>()?
            }
            [None, Some(Value::String(text)), None] | [None, None, Some(Value::String(text))]
                if !text.trim().is_empty() =>
            {
                vec![Message::new("user", text)]
            }
            _ => bail!("expected either \"prompt\" with a text or \"messages\" with a list"),
        };
        Self::of(messages).with_fields(fields)
    }

    pub(super) fn with_fields(mut self, mut fields: Map<String, Value>) -> anyhow::Result<Self> {
        for name in LIMIT_FIELDS {
            let Some(tokens) = fields.remove(name) else {
                continue;
            };
            ensure!(
                self.max_tokens.is_none(),
                "give only one of {}",
                LIMIT_FIELDS.join(", ")
            );
            self.max_tokens = Some(whole_tokens(&tokens).with_context(|| {
                format!("\"{name}\" is not a whole number from 1 to {MAX_TOKENS}")
            })?);
            self.limit_field = Some(name).filter(|&name| name != "max_tokens");
        }
        ensure!(
            fields.get("stream").is_none_or(Value::is_boolean),
            "\"stream\" must be true or false"
        );
        Ok(Self { fields, ..self })
    }
}

fn whole_tokens(tokens: &Value) -> Option<u32> {
    let number = (tokens.as_f64()).or_else(|| tokens.as_str()?.trim().parse().ok());
    number
        .filter(|n| n.fract() == 0.0 && (1.0..=f64::from(MAX_TOKENS)).contains(n))
        .map(|n| n as u32)
}

/// The Responses API also has items with a type and no role, such as a tool's result.
fn message(item: Value) -> anyhow::Result<Message> {
    match item {
        Value::Object(fields) if fields.contains_key("role") || fields.contains_key("type") => {
            Ok(Message(fields))
        }
        _ => bail!("each of the \"messages\" must be an object with a \"role\""),
    }
}
