//! AWS Bedrock: Converse, and the models' own formats that Invoke passes on.

use super::Builtin;
use crate::wire::Event;
use crate::wire::answer::Answer;
use crate::wire::errors::error_message;
use crate::wire::json::{Json, Kind};
use crate::wire::output::{Counts, sum};

/// The dialect of an event in the binary framing.
pub(super) fn recognise_framed(event: Event<'_>, json: Json<'_>) -> Option<Builtin> {
    if event.name != b"chunk" {
        return is_converse_event(event.name).then_some(Builtin::Converse);
    }
    // Command R has `is_finished`, which is too common a key to go by outside this framing.
    let is_plain = is_completion(json)
        || json.get("is_finished").is_set()
        || error_message(event, json).is_some();
    let known = Builtin::of_payload(json).map(|dialect| Invoke::Known(Box::new(dialect)));
    let invoke = known.or(is_plain.then_some(Invoke::Completion));
    invoke.map(Builtin::Invoke)
}

fn is_converse_event(name: &[u8]) -> bool {
    matches!(
        name,
        b"messageStart" | b"contentBlockStart" | b"contentBlockDelta" | b"messageStop"
    )
}

/// A whole answer, or an event under its name, as Nova writes it.
pub(super) fn is_converse(json: Json<'_>) -> bool {
    (json.get("output").is(Kind::Object) && json.get("stopReason").is_set())
        || json.members().any(|(key, _)| is_converse_event(key))
}

pub(super) fn read_converse(event: Event<'_>, json: Json<'_>, answer: &mut Answer) {
    if read_converse_event(event.name, json, answer) {
        return;
    }
    for (key, value) in json.members() {
        read_converse_event(key, value, answer);
    }
    if json.get("output").is_set() {
        for block in json.get("output").get("message").get("content").items() {
            read_block(block, answer);
        }
        answer.finish_anyway(0, json.get("stopReason"));
        answer.report(converse_counts(json.get("usage")));
        answer.end();
    }
}

/// Says whether `name` is that of an event with something to read.
fn read_converse_event(name: &[u8], json: Json<'_>, answer: &mut Answer) -> bool {
    match name {
        b"contentBlockStart" => {
            answer.call_name(json.get("start").get("toolUse").get("name"));
        }
        b"contentBlockDelta" => read_block(json.get("delta"), answer),
        b"messageStop" => answer.finish_anyway(0, json.get("stopReason")),
        b"metadata" => {
            answer.report(converse_counts(json.get("usage")));
            answer.end_if_whole();
        }
        _ => return false,
    }
    true
}

/// Reads a block or a delta of one. Signatures, citations and tools' results are not output.
fn read_block(block: Json<'_>, answer: &mut Answer) {
    for (key, value) in block.members() {
        match key {
            b"text" => answer.text(0, value),
            b"reasoningContent" => {
                answer.reasoning(value.get("text"));
                answer.reasoning(value.get("reasoningText").get("text"));
            }
            b"toolUse" => {
                answer.call_name(value.get("name"));
                answer.arguments(value.get("input"));
            }
            b"image" | b"video" | b"audio" => answer.item(value.get("source").is_filled()),
            b"citationsContent" => {
                for part in value.get("content").items() {
                    answer.text(0, part.get("text"));
                }
            }
            _ => {}
        }
    }
}

fn converse_counts(usage: Json<'_>) -> Counts {
    // A cache count may come under either name, or under both.
    let either = |name, other| usage.get(name).count().or_else(|| usage.get(other).count());
    let cached = either("cacheReadInputTokens", "cacheReadInputTokenCount");
    let written = either("cacheWriteInputTokens", "cacheWriteInputTokenCount");
    Counts {
        input: sum([usage.get("inputTokens").count(), cached, written]),
        cached,
        output: usage.get("outputTokens").count(),
        ..Counts::default()
    }
}

/// The format of the model behind Invoke.
#[derive(Debug)]
pub(in crate::wire) enum Invoke {
    Known(Box<Builtin>),
    /// Plain text with a stop reason, under the keys of Llama, Mistral, Titan, Command R or Claude 2.
    Completion,
}

impl Invoke {
    pub(super) fn read(&mut self, event: Event<'_>, json: Json<'_>, answer: &mut Answer) {
        match self {
            Self::Known(dialect) => dialect.read(event, json, answer),
            Self::Completion => read_completion(json, answer),
        }
        if json.get("amazon-bedrock-guardrailAction").word() == b"INTERVENED" {
            answer.finish_with(0, b"guardrail_intervened", None);
        }
        // Bedrock adds these to the last event. Unlike a model's own counts, they leave out the cache.
        let metrics = json.get("amazon-bedrock-invocationMetrics");
        if metrics.is_set() {
            if !answer.has_usage() {
                answer.report(Counts {
                    input: metrics.get("inputTokenCount").count(),
                    output: metrics.get("outputTokenCount").count(),
                    ..Counts::default()
                });
            }
            answer.end_if_whole();
        }
    }
}

/// The object that has the text: Mistral's and Titan's is the first of a list.
fn completion_of(json: Json<'_>) -> Json<'_> {
    let first_of = |key| json.get(key).items().next();
    first_of("outputs").or(first_of("results")).unwrap_or(json)
}

pub(super) fn is_completion(json: Json<'_>) -> bool {
    let completion = completion_of(json);
    let has = |key| completion.get(key).kind().is_some();
    let has_text = has("generation") || has("completion") || json.get("outputs").is_set();
    let is_command_r = has("generation_id") && has("text") && has("finish_reason");
    (has_text && has("stop_reason")) || has("outputText") || is_command_r
}

fn read_completion(json: Json<'_>, answer: &mut Answer) {
    answer.mark_document();
    let completion = completion_of(json);
    for (key, value) in completion.members() {
        match key {
            b"generation" | b"completion" | b"text" | b"outputText" => answer.text(0, value),
            b"tool_calls" | b"tool_call_delta" => answer.item(value.has_children()),
            b"stop_reason" | b"completionReason" | b"finish_reason" => {
                answer.finish(0, value);
            }
            _ => {}
        }
    }
    if !answer.is_streamed() {
        let count = |holder: Json<'_>, key| holder.get(key).count();
        answer.report(Counts {
            input: count(json, "prompt_token_count").or(count(json, "inputTextTokenCount")),
            output: count(json, "generation_token_count").or(count(completion, "tokenCount")),
            ..Counts::default()
        });
    }
}
