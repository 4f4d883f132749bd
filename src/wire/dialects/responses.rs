//! OpenAI Responses.

use super::describe;
use crate::Finish;
use crate::wire::Reading;
use crate::wire::answer::{Answer, Counts};
use crate::wire::json::Json;

pub(super) fn recognises(json: Json<'_>) -> bool {
    json.get("type").word().starts_with(b"response.") || json.get("object").word() == b"response"
}

pub(super) fn read(json: Json<'_>, answer: &mut Answer, reading: &mut Reading) {
    let Some(kind) = json.get("type").word().strip_prefix(b"response.") else {
        if json.get("object").word() == b"response" {
            answer.name_model(reading, || json.get("model"));
            reading.tokens = json
                .get("output")
                .items()
                .any(|item| item_has_output(item, answer))
                .into();
            close(json.get("status").word(), json, answer, reading);
        }
        return;
    };
    answer.name_model(reading, || json.get("response").get("model"));
    let has_output = match kind {
        b"output_text.delta"
        | b"refusal.delta"
        | b"audio.transcript.delta"
        | b"function_call_arguments.delta"
        | b"custom_tool_call_input.delta"
        | b"mcp_call_arguments.delta"
        | b"code_interpreter_call_code.delta"
        | b"shell_call_command.delta" => json.get("delta").has_text(),
        b"reasoning_text.delta" | b"reasoning_summary_text.delta" | b"reasoning.delta" => {
            answer.reasoning(json.get("delta"))
        }
        b"output_item.added" => json.get("item").get("name").has_text(),
        b"completed" | b"incomplete" | b"failed" => {
            close(kind, json.get("response"), answer, reading);
            false
        }
        _ => false,
    };
    reading.tokens = has_output.into();
}

fn item_has_output(item: Json<'_>, answer: &mut Answer) -> bool {
    item.get("summary")
        .items()
        .any(|part| answer.reasoning(part.get("text")))
        || item
            .get("content")
            .items()
            .any(|part| part.get("text").has_text() || part.get("refusal").has_text())
        || item.get("name").has_text()
        || item.get("code").has_text()
}

fn close(status: &[u8], response: Json<'_>, answer: &mut Answer, reading: &mut Reading) {
    let usage = response.get("usage");
    reading.usage = answer.usage(Counts {
        input: usage.get("input_tokens").count(),
        cached: usage
            .get("input_tokens_details")
            .get("cached_tokens")
            .count(),
        output: usage.get("output_tokens").count(),
        reasoning: usage
            .get("output_tokens_details")
            .get("reasoning_tokens")
            .count(),
    });
    if status == b"failed" {
        reading.error = Some(describe(response.get("error")));
        return;
    }
    let finish = match response.get("incomplete_details").get("reason").word() {
        b"max_output_tokens" | b"max_tokens" => Finish::Length,
        b"content_filter" => Finish::Filtered,
        _ if status == b"completed" => Finish::Stop,
        _ => Finish::Other,
    };
    answer.finish_choice(0, Some(finish));
    reading.end = true;
}
