//! Gemini's Interactions API.

use crate::wire::answer::Answer;
use crate::wire::errors::{describe, holds_error};
use crate::wire::json::Json;
use crate::wire::output::{Counts, Output, sum};
use crate::{Ending, Finish, Outcome};

pub(super) fn recognises(json: Json<'_>) -> bool {
    matches!(
        json.get("event_type").word(),
        b"interaction.created" | b"step.start" | b"step.delta" | b"interaction.completed"
    ) || json.get("object").word() == b"interaction"
}

pub(super) fn read(json: Json<'_>, answer: &mut Answer) {
    answer.name_model(|| json.get("interaction").get("model"));
    match json.get("event_type").word() {
        b"step.start" => read_step(json.get("step"), answer),
        b"step.delta" => read_content(json.get("delta"), answer),
        b"interaction.status_update" => {
            let status = json.get("status").word();
            if answer.is_failure(status) {
                answer.finish_with(0, status, None);
            }
        }
        b"interaction.completed" => close(json.get("interaction"), answer),
        b"" if json.get("object").word() == b"interaction" => {
            answer.name_model(|| json.get("model"));
            answer.mark_document();
            for step in json.get("steps").items() {
                read_step(step, answer);
            }
            close(json, answer);
        }
        _ => {}
    }
}

/// The user's input, and the searches that the server runs for itself, are steps too.
fn read_step(step: Json<'_>, answer: &mut Answer) {
    match step.get("type").word() {
        b"model_output" => {
            for content in step.get("content").items() {
                read_content(content, answer);
            }
            if holds_error(step.get("error")) {
                answer.fail(describe(step.get("error")));
            }
        }
        b"thought" => {
            for content in step.get("summary").items() {
                read_summary(content, answer);
            }
        }
        _ if step.get("result").is_set() => {}
        _ if step.get("name").has_text() => {
            answer.call_name(step.get("name"));
            answer.arguments(step.get("arguments"));
        }
        _ => {}
    }
}

fn read_content(content: Json<'_>, answer: &mut Answer) {
    match content.get("type").word() {
        b"text" => answer.text(0, content.get("text")),
        b"arguments_delta" => answer.arguments(content.get("arguments")),
        b"image" | b"audio" | b"video" | b"document" => answer.item(has_media(content)),
        b"thought_summary" => read_summary(content.get("content"), answer),
        _ => {}
    }
}

fn read_summary(content: Json<'_>, answer: &mut Answer) {
    answer.packed_summary(content.get("text"));
    answer.found(Output::Summary, has_media(content));
}

fn has_media(content: Json<'_>) -> bool {
    content.get("data").has_text() || content.get("uri").has_text()
}

fn close(interaction: Json<'_>, answer: &mut Answer) {
    let count = |key| interaction.get("usage").get(key).count();
    let reasoning = count("total_thought_tokens");
    answer.report(Counts {
        input: count("total_input_tokens"),
        cached: count("total_cached_tokens"),
        output: sum([count("total_output_tokens"), reasoning]),
        reasoning,
        discarded: None,
    });
    let status = interaction.get("status");
    match status.word() {
        word @ (b"queued" | b"in_progress") => {
            // Only a background job is answered in one piece before it is done.
            let outcome = if answer.is_streamed() {
                Outcome::CutOff
            } else {
                Outcome::Unreadable
            };
            answer.finish_with(0, word, Some(Ending::Broken(outcome)));
        }
        word @ b"incomplete" => answer.finish_with(0, word, Some(Finish::Length.into())),
        b"" if !answer.has_output() => return,
        _ => answer.finish_anyway(0, status),
    }
    answer.end();
}
