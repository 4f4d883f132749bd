//! OpenAI Responses.

use crate::wire::answer::Answer;
use crate::wire::errors::{describe, holds_error};
use crate::wire::json::Json;
use crate::wire::output::Counts;
use crate::{Ending, Outcome};

pub(super) fn recognises(json: Json<'_>) -> bool {
    json.get("type").word().starts_with(b"response.") || json.get("object").word() == b"response"
}

/// These types of event only repeat earlier ones, some of them at great length.
pub(super) fn says_nothing(kind: &[u8]) -> bool {
    matches!(
        kind,
        b"response.in_progress"
            | b"response.content_part.added"
            | b"response.content_part.done"
            | b"response.output_text.done"
            | b"response.function_call_arguments.done"
            | b"response.reasoning_summary_part.done"
            | b"response.reasoning_summary_text.done"
    )
}

#[derive(Debug, Default)]
pub(in crate::wire) struct Responses {
    /// How many chunks had come when the latest item began.
    chunks_before_item: u64,
}

impl Responses {
    pub(super) fn read(&mut self, json: Json<'_>, answer: &mut Answer) {
        let Some(kind) = json.get("type").word().strip_prefix(b"response.") else {
            if json.get("object").word() == b"response" {
                answer.name_model(|| json.get("model"));
                answer.mark_document();
                close(json.get("status").word(), json, answer);
            }
            return;
        };
        answer.name_model(|| json.get("response").get("model"));
        match kind {
            b"output_text.delta" => answer.text(0, json.get("delta")),
            b"refusal.delta" | b"audio.transcript.delta" => answer.plain_text(json.get("delta")),
            b"function_call_arguments.delta"
            | b"custom_tool_call_input.delta"
            | b"mcp_call_arguments.delta"
            | b"code_interpreter_call_code.delta"
            | b"shell_call_command.delta"
            | b"apply_patch_call_operation_diff.delta" => answer.arguments(json.get("delta")),
            b"reasoning_text.delta" | b"reasoning.delta" => answer.reasoning(json.get("delta")),
            b"reasoning_summary_text.delta" => answer.summary(json.get("delta")),
            b"audio.delta" => answer.silent_item(json.get("delta").has_text()),
            b"image_generation_call.partial_image" => {
                answer.item(json.get("partial_image_b64").has_text());
            }
            b"output_item.added" => {
                self.chunks_before_item = answer.tally.chunks();
                read_call(json.get("item"), answer);
            }
            b"output_item.done" => {
                // An item that was streamed is only repeated here, except for a finished image.
                let item = json.get("item");
                if answer.tally.chunks() == self.chunks_before_item || is_image(item) {
                    read_item(item, answer);
                }
            }
            b"completed" | b"incomplete" | b"failed" | b"cancelled" => {
                // vLLM calls the last event `completed` whatever has become of the response.
                let response = json.get("response");
                let status = match (kind, response.get("status").word()) {
                    (b"failed" | b"cancelled", _) | (_, b"" | b"completed") => kind,
                    (_, status) => status,
                };
                close(status, response, answer);
            }
            _ => {}
        }
    }
}

fn read_item(item: Json<'_>, answer: &mut Answer) {
    let kind = item.get("type").word();
    for part in item.get("summary").items() {
        answer.summary(part.get("text"));
    }
    for part in item.get("content").items() {
        if kind == b"reasoning" {
            answer.reasoning(part.get("text"));
        } else {
            answer.text(0, part.get("text"));
            answer.plain_text(part.get("refusal"));
        }
    }
    let is_for_the_client = match kind {
        b"shell_call" | b"local_shell_call" | b"apply_patch_call" | b"computer_call" => true,
        b"tool_search_call" => item.get("execution").word() == b"client",
        _ => item.get("code").has_text(),
    };
    answer.item(is_for_the_client || is_image(item));
    read_call(item, answer);
}

fn read_call(item: Json<'_>, answer: &mut Answer) {
    if item.get("name").has_text() {
        answer.call_name(item.get("name"));
        answer.arguments(item.get("arguments"));
        answer.arguments(item.get("input"));
    }
}

fn is_image(item: Json<'_>) -> bool {
    item.get("type").word() == b"image_generation_call" && item.get("result").has_text()
}

fn close(status: &[u8], response: Json<'_>, answer: &mut Answer) {
    // An answer that no event has carried is one chunk, here. Reasoning is never read twice.
    if answer.tally.reasoning_chunks().is_none() && answer.choices.place(0).is_none() {
        let has_reasoned = answer.has_output();
        for item in response.get("output").items() {
            if !has_reasoned || item.get("type").word() != b"reasoning" {
                read_item(item, answer);
            }
        }
    }
    let usage = response.get("usage");
    let detail = |group, key| usage.get(group).get(key).count();
    answer.report(Counts {
        input: usage.get("input_tokens").count(),
        cached: detail("input_tokens_details", "cached_tokens"),
        output: usage.get("output_tokens").count(),
        reasoning: detail("output_tokens_details", "reasoning_tokens"),
        discarded: None,
    });
    let error = response.get("error");
    if status == b"failed" || holds_error(error) {
        answer.fail(describe(error));
    }
    let reason = response.get("incomplete_details").get("reason");
    match status {
        b"" | b"completed" | b"incomplete" if answer.finish(0, reason) => {}
        b"" if !answer.has_output() => return,
        b"" => answer.close(0, None, None),
        b"queued" | b"in_progress" => {
            let is_job = !answer.is_streamed()
                && (status == b"queued" || response.get("background").bool() == Some(true));
            let outcome = if is_job {
                Outcome::Unreadable
            } else {
                Outcome::CutOff
            };
            answer.finish_with(0, status, Some(Ending::Broken(outcome)));
        }
        _ => answer.finish_with(0, status, None),
    }
    answer.end();
}
