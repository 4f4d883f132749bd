//! Cohere's chat, version 2.

use crate::wire::answer::Answer;
use crate::wire::errors::{describe, holds_error};
use crate::wire::json::{Json, Kind};
use crate::wire::output::Counts;

pub(super) fn recognises(json: Json<'_>) -> bool {
    match json.get("type").word() {
        b"message-start" | b"content-start" | b"content-delta" | b"message-end" => {
            json.get("delta").is(Kind::Object)
        }
        _ => is_whole_answer(json),
    }
}

fn is_whole_answer(json: Json<'_>) -> bool {
    json.get("message").is(Kind::Object) && json.get("finish_reason").has_text()
}

pub(super) fn read(json: Json<'_>, answer: &mut Answer) {
    let delta = json.get("delta");
    match json.get("type").word() {
        b"content-start" | b"content-delta" | b"tool-plan-delta" | b"tool-call-start"
        | b"tool-call-delta" => read_message(delta.get("message"), answer),
        b"message-end" => close(delta, answer),
        b"" if is_whole_answer(json) => {
            read_message(json.get("message"), answer);
            close(json, answer);
        }
        _ => {}
    }
}

fn read_message(message: Json<'_>, answer: &mut Answer) {
    answer.reasoning(message.get("tool_plan"));
    for block in one_or_many(message.get("content")) {
        answer.reasoning(block.get("thinking"));
        answer.text(0, block.get("text"));
    }
    for call in one_or_many(message.get("tool_calls")) {
        let function = call.get("function");
        answer.call_name(function.get("name"));
        answer.arguments(function.get("arguments"));
    }
}

/// What is a list in a whole answer is one object in a delta.
fn one_or_many(json: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    json.items().chain(json.is(Kind::Object).then_some(json))
}

fn close(ending: Json<'_>, answer: &mut Answer) {
    let usage = ending.get("usage");
    // What is billed leaves out the prompt's template, so it only stands in for the true counts.
    let count = |key| {
        let of = |group| usage.get(group).get(key).count();
        of("tokens").or_else(|| of("billed_units"))
    };
    answer.report(Counts {
        input: count("input_tokens"),
        cached: usage.get("cached_tokens").count(),
        output: count("output_tokens"),
        ..Counts::default()
    });
    if holds_error(ending.get("error")) {
        answer.fail(describe(ending.get("error")));
    }
    answer.finish_anyway(0, ending.get("finish_reason"));
    answer.end();
}
