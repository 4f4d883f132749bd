//! What differs between the APIs: where a conversation goes in a body, and where the answer's text
//! is in a response.

use anyhow::ensure;
use serde_json::{Map, Value, json};

use crate::load::traffic::{Message, texts_of};

// The variants have no documentation, since clap would spread the whole help page out to show it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Api {
    // OpenAI's chat completions.
    Openai,
    // OpenAI's plain text completions.
    Completions,
    Responses,
    Anthropic,
}

impl Api {
    /// In the order in which paths are matched, since one ends with another.
    pub const ALL: [Self; 4] = [
        Self::Openai,
        Self::Completions,
        Self::Responses,
        Self::Anthropic,
    ];

    pub fn path(self) -> &'static str {
        match self {
            Self::Openai => "/chat/completions",
            Self::Completions => "/completions",
            Self::Responses => "/responses",
            Self::Anthropic => "/messages",
        }
    }

    pub fn limit_field(self) -> &'static str {
        match self {
            Self::Responses => "max_output_tokens",
            _ => "max_tokens",
        }
    }

    pub fn conversation_field(self) -> &'static str {
        match self {
            Self::Openai | Self::Anthropic => "messages",
            Self::Completions => "prompt",
            Self::Responses => "input",
        }
    }

    /// Whether a stream has token counts only if it is asked for them.
    pub fn must_ask_for_usage(self) -> bool {
        matches!(self, Self::Openai | Self::Completions)
    }

    /// Refuses a message of which this API has no place for a part.
    pub fn check(self, message: &Message) -> anyhow::Result<()> {
        let keeps_only_content =
            self == Self::Completions || (self == Self::Anthropic && message.role() == "system");
        let lost = (message.0.keys()).find(|&key| key != "role" && key != "content");
        if let Some(key) = lost.filter(|_| keeps_only_content) {
            anyhow::bail!("{} has no place for a message's {key:?}", self.path());
        }
        let mut parts = message.content().as_array().into_iter().flatten();
        ensure!(
            self != Self::Completions || parts.all(|part| part["text"].is_string()),
            "{} takes only text, and a message has another kind of part",
            self.path()
        );
        Ok(())
    }

    pub fn put_conversation(self, body: &mut Map<String, Value>, mut messages: Vec<Message>) {
        if self == Self::Anthropic {
            let system = messages.extract_if(.., |message| message.role() == "system");
            let system = system.map(|message| message.content().clone());
            let system: Vec<_> = body.remove("system").into_iter().chain(system).collect();
            if !system.is_empty() {
                body.insert("system".into(), anthropic_system(system));
            }
            // An answer may be all reasoning, and an empty message is refused.
            messages.retain(|message| message.role() != "assistant" || message.content() != "");
        }
        let conversation = match self {
            Self::Completions => joined(messages.iter().map(Message::content)),
            Self::Responses => messages.into_iter().map(responses_item).collect(),
            Self::Openai | Self::Anthropic => messages.into_iter().map(|each| each.0).collect(),
        };
        body.insert(self.conversation_field().into(), conversation);
    }

    /// The answer's text in one event of a stream, or in a whole document. Reasoning is left out.
    pub fn answer_in(self, event: &Value) -> String {
        let items = |value: &Value, key: &str| value[key].as_array().cloned().unwrap_or_default();
        match (self, event["type"].as_str()) {
            (Self::Openai | Self::Completions, _) => {
                let choices = items(event, "choices");
                let first = (choices.iter()).filter(|choice| choice["index"].as_u64() < Some(1));
                first
                    .flat_map(|c| [&c["delta"]["content"], &c["message"]["content"], &c["text"]])
                    .flat_map(texts_of)
                    .collect()
            }
            (Self::Anthropic, _) => (texts_of(&event["delta"]["text"]))
                .chain(texts_of(&event["content"]))
                .collect(),
            (Self::Responses, Some("response.output_text.delta")) => {
                texts_of(&event["delta"]).collect()
            }
            (Self::Responses, _) => (items(event, "output").iter())
                .filter(|item| item["type"] == "message")
                .flat_map(|item| texts_of(&item["content"]))
                .collect(),
        }
    }
}

fn joined<'a>(contents: impl Iterator<Item = &'a Value>) -> Value {
    Vec::from_iter(contents.flat_map(texts_of))
        .join("\n\n")
        .into()
}

/// One text, unless a content is a list of blocks, which may ask for caching.
fn anthropic_system(contents: Vec<Value>) -> Value {
    if contents.iter().all(Value::is_string) {
        return joined(contents.iter());
    }
    let blocks = contents.into_iter().flat_map(|content| match content {
        Value::Array(blocks) => blocks,
        text => vec![json!({ "type": "text", "text": text })],
    });
    blocks.collect()
}

/// The Responses API names a text part for its direction.
fn responses_item(message: Message) -> Value {
    let kind = match message.role() {
        "assistant" => "output_text",
        _ => "input_text",
    };
    let mut item = message.0;
    item.entry("type").or_insert("message".into());
    let parts = item.get_mut("content").and_then(Value::as_array_mut);
    for part in parts.into_iter().flatten() {
        if part["type"] == "text" {
            part["type"] = kind.into();
        }
    }
    item.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_is_taken_from_streams_and_documents_without_its_reasoning() {
        let cases = [
            (
                Api::Openai,
                json!([
                    { "choices": [{ "index": 0, "delta": { "reasoning_content": "Hm" } }] },
                    { "choices": [{ "index": 1, "delta": { "content": "other" } }] },
                    { "choices": [{ "delta": { "content": "a" } }] },
                    { "choices": [{ "index": 0, "message": { "content": "b" } }] },
                ]),
            ),
            (
                Api::Completions,
                json!([{ "choices": [{ "text": "ab" }] }, { "choices": [] }]),
            ),
            (
                Api::Anthropic,
                json!([
                    { "type": "content_block_delta", "delta": { "thinking": "Hm" } },
                    { "type": "content_block_delta", "delta": { "text": "a" } },
                    { "type": "message", "content": [{ "thinking": "Hm" }, { "text": "b" }] },
                ]),
            ),
            (
                Api::Responses,
                json!([
                    { "type": "response.reasoning_text.delta", "delta": "Hm" },
                    { "type": "response.output_text.delta", "delta": "a" },
                    { "type": "response.output_text.done", "text": "a" },
                    { "output": [
                        { "type": "reasoning", "content": [{ "text": "Hm" }] },
                        { "type": "message", "content": [{ "text": "b" }] },
                    ] },
                ]),
            ),
        ];
        for (api, events) in cases {
            let events = events.as_array().unwrap().iter();
            let answer: String = events.map(|event| api.answer_in(event)).collect();
            assert_eq!(answer, "ab", "{api:?}");
        }
    }
}
