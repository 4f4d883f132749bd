//! The native formats of three self-hosted servers: Ollama, TGI and llama.cpp.

use crate::wire::answer::Answer;
use crate::wire::json::{Json, Kind};
use crate::wire::output::Counts;
use crate::{Ending, Finish, Outcome};

pub(super) fn is_ollama(json: Json<'_>) -> bool {
    json.get("done").bool().is_some() && json.get("model").is(Kind::String)
}

pub(super) fn read_ollama(json: Json<'_>, answer: &mut Answer) {
    answer.name_model(|| json.get("model"));
    let message = json.get("message");
    answer.reasoning(message.get("thinking"));
    answer.reasoning(json.get("thinking"));
    answer.text(0, message.get("content"));
    answer.text(0, json.get("response"));
    for call in message.get("tool_calls").items() {
        answer.item(true);
        answer.call_name(call.get("function").get("name"));
        answer.arguments(call.get("function").get("arguments"));
    }
    answer.item(message.get("images").has_children() || json.get("image").has_text());
    if json.get("done").bool() == Some(true) {
        answer.report(Counts {
            input: json.get("prompt_eval_count").count(),
            output: json.get("eval_count").count(),
            ..Counts::default()
        });
        let reason = json.get("done_reason");
        match reason.word() {
            // A request with no prompt only moves the model into memory or out of it.
            word @ (b"load" | b"unload") if !answer.has_output() => {
                answer.finish_with(0, word, Some(Ending::Broken(Outcome::Invalid)));
            }
            _ => answer.finish_anyway(0, reason),
        }
        answer.end();
    }
}

pub(super) fn is_tgi(json: Json<'_>) -> bool {
    let text = json.get("generated_text");
    text.is(Kind::String) || (json.get("token").is(Kind::Object) && text.is(Kind::Null))
}

pub(super) fn read_tgi(json: Json<'_>, answer: &mut Answer) {
    let (token, whole_text) = (json.get("token"), json.get("generated_text"));
    if !token.is_set() {
        answer.text(0, whole_text);
    } else if token.get("special").bool() != Some(true) {
        answer.text(0, token.get("text"));
    }
    if whole_text.is_set() {
        let details = json.get("details");
        answer.report(Counts {
            input: details.get("input_length").count(),
            output: details.get("generated_tokens").count(),
            ..Counts::default()
        });
        answer.finish_anyway(0, details.get("finish_reason"));
        answer.end();
    }
}

pub(super) fn is_llama_cpp(json: Json<'_>) -> bool {
    json.get("stop").bool().is_some() && json.get("content").is(Kind::String)
}

pub(super) fn read_llama_cpp(json: Json<'_>, answer: &mut Answer) {
    answer.name_model(|| json.get("model"));
    let index = json.get("index").count().unwrap_or(0);
    answer.text(index, json.get("content"));
    let tokens = json.get("tokens_predicted").count();
    let output = tokens.map(|tokens| answer.choices.total_with(index, tokens));
    answer.report(Counts {
        input: json.get("tokens_evaluated").count(),
        cached: json.get("timings").get("cache_n").count(),
        output,
        ..Counts::default()
    });
    match json.get("stop").bool() {
        None => {}
        Some(false) => answer.choices.open(index),
        Some(true) => {
            if !answer.finish(index, json.get("stop_type")) {
                answer.close(index, older_llama_cpp_finish(json), None);
            }
            answer.mark_document();
            answer.end_if_whole();
        }
    }
}

fn older_llama_cpp_finish(json: Json<'_>) -> Option<Finish> {
    [
        ("stopped_limit", Finish::Length),
        ("stopped_eos", Finish::Stop),
        ("stopped_word", Finish::Stop),
    ]
    .into_iter()
    .find_map(|(flag, finish)| (json.get(flag).bool() == Some(true)).then_some(finish))
}
