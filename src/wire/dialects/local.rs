//! The native formats of three self-hosted servers: Ollama, TGI and llama.cpp.

use crate::Finish;
use crate::wire::Reading;
use crate::wire::answer::{Answer, Counts};
use crate::wire::json::{Json, Kind};

pub(super) fn is_ollama(json: Json<'_>) -> bool {
    json.get("done").bool().is_some() && json.get("model").is(Kind::String)
}

pub(super) fn read_ollama(json: Json<'_>, answer: &mut Answer, reading: &mut Reading) {
    answer.name_model(reading, || json.get("model"));
    let message = json.get("message");
    let has_output = answer.reasoning(message.get("thinking"))
        || answer.reasoning(json.get("thinking"))
        || message.get("content").has_text()
        || message.get("tool_calls").has_children()
        || json.get("response").has_text();
    reading.tokens = has_output.into();
    if json.get("done").bool() == Some(true) {
        reading.usage = answer.usage(Counts {
            input: json.get("prompt_eval_count").count(),
            output: json.get("eval_count").count(),
            ..Counts::default()
        });
        answer.finish_choice(0, finish(json.get("done_reason")));
        reading.end = true;
    }
}

pub(super) fn is_tgi(json: Json<'_>) -> bool {
    let text = json.get("generated_text");
    text.is(Kind::String) || (json.get("token").is(Kind::Object) && text.is(Kind::Null))
}

pub(super) fn read_tgi(json: Json<'_>, answer: &mut Answer, reading: &mut Reading) {
    let (token, whole_text) = (json.get("token"), json.get("generated_text"));
    let has_output = if token.is_set() {
        token.get("text").has_text() && token.get("special").bool() != Some(true)
    } else {
        whole_text.has_text()
    };
    reading.tokens = has_output.into();
    if whole_text.is_set() {
        let details = json.get("details");
        reading.usage = answer.usage(Counts {
            input: details.get("input_length").count(),
            output: details.get("generated_tokens").count(),
            ..Counts::default()
        });
        answer.finish_choice(0, finish(details.get("finish_reason")));
        reading.end = true;
    }
}

pub(super) fn is_llama_cpp(json: Json<'_>) -> bool {
    json.get("stop").bool().is_some() && json.get("content").is(Kind::String)
}

pub(super) fn read_llama_cpp(json: Json<'_>, answer: &mut Answer, reading: &mut Reading) {
    answer.name_model(reading, || json.get("model"));
    reading.tokens = json.get("content").has_text().into();
    reading.usage = answer.usage(Counts {
        input: json.get("tokens_evaluated").count(),
        cached: json.get("timings").get("cache_n").count(),
        output: json.get("tokens_predicted").count(),
        reasoning: None,
    });
    let index = json.get("index").count().unwrap_or(0);
    match json.get("stop").bool() {
        None => {}
        Some(false) => answer.open_choice(index),
        Some(true) => {
            answer.finish_choice(
                index,
                finish(json.get("stop_type")).or_else(|| older_llama_cpp_finish(json)),
            );
            answer.mark_document_unless_sse();
            reading.end = answer.is_whole();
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

fn finish(reason: Json<'_>) -> Option<Finish> {
    Some(match reason.word() {
        b"" => return None,
        b"stop" | b"eos_token" | b"stop_sequence" | b"eos" | b"word" => Finish::Stop,
        b"length" | b"limit" => Finish::Length,
        _ => Finish::Other,
    })
}
