//! What ends an answer well, and what only looks as if it did.

use goodput::Finish::{Filtered, Length, Other, Stop};
use goodput::Outcome::{
    Cancelled, Completed, CutOff, Failed, Invalid, Rejected, TimedOut, Unreadable,
};
use goodput::wire::Reader;
use goodput::{Ending, Outcome, Vocabulary};

use crate::reading::{DONE, Read, STOP, read, sse, text};

const OPENAI: &str = r#"{"choices":[{"delta":{},"finish_reason":§}]}"#;
const RESPONSES: &str =
    r#"{"type":"response.incomplete","response":{"incomplete_details":{"reason":§}}}"#;
const STATUS: &str = r#"{"type":"response.completed","response":{"status":§}}"#;
const ANTHROPIC: &str = r#"{"type":"message","content":[],"stop_reason":§}"#;
const GEMINI: &str = r#"{"candidates":[{"finishReason":§}]}"#;
const OLLAMA: &str = r#"{"model":"m","done":true,"done_reason":§}"#;
const TGI: &str = r#"{"token":{},"generated_text":"","details":{"finish_reason":§}}"#;
const LLAMA: &str = r#"{"content":"","stop":true,"stop_type":§}"#;
const COHERE: &str = r#"{"type":"message-end","delta":{"finish_reason":§}}"#;
const CONVERSE: &str = r#"{"messageStop":{"stopReason":§}}"#;
const INTERACTION: &str = r#"{"event_type":"interaction.completed","interaction":{"status":§}}"#;
const SGLANG: &str = r#"{"text":"a","meta_info":{"finish_reason":{"type":§}}}"#;

fn ended_with(shape: &str, word: &str) -> String {
    let value = word
        .parse()
        .map_or(format!("{word:?}"), |n: u8| n.to_string());
    sse(&[&shape.replace('§', &value)])
}

#[track_caller]
fn check(shape: &str, words: &str, ending: impl Into<Ending>) {
    let expected = match ending.into() {
        Ending::Finished(finish) => (Completed, Some(finish)),
        Ending::Broken(outcome) => (outcome, None),
        other => panic!("{other:?}"),
    };
    for word in words.split_whitespace() {
        let read = read(ended_with(shape, word) + DONE);
        assert_eq!((read.outcome, read.finish()), expected, "{word} in {shape}");
        assert_eq!(read.finish_word(), Some(word));
    }
}

#[test]
fn the_words_of_openai_and_its_imitators() {
    check(OPENAI, "stop tool_calls function_call eos", Stop);
    check(OPENAI, "length model_length", Length);
    check(OPENAI, "content_filter sensitive", Filtered);
    check(OPENAI, "repetition", Other);
    check(OPENAI, "abort error network_error", Failed);
    check(OPENAI, "insufficient_system_resource", Rejected);
    check(RESPONSES, "max_output_tokens max_messages", Length);
    check(RESPONSES, "content_filter", Filtered);
    check(RESPONSES, "steered", Other);
    check(RESPONSES, "reasoning_deadline_exceeded", TimedOut);
    check(STATUS, "completed", Stop);
    check(STATUS, "incomplete", Other);
    check(STATUS, "cancelled failed", Failed);
    check(STATUS, "in_progress queued", CutOff);
}

#[test]
fn the_words_of_google() {
    check(GEMINI, "STOP 1", Stop);
    check(GEMINI, "MAX_TOKENS CONTINUATION 2", Length);
    let filters = "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR \
                   ESCALATION IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION 3 4 6 7 8";
    check(GEMINI, filters, Filtered);
    check(GEMINI, "OTHER IMAGE_OTHER 5", Other);
    let failures = "MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL NO_IMAGE \
                    TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE PUP_LIMITED_DISABLED 9 10";
    check(GEMINI, failures, Failed);
    check(INTERACTION, "completed requires_action", Stop);
    check(
        INTERACTION,
        "budget_exceeded requires_continuation incomplete",
        Length,
    );
    check(INTERACTION, "failed cancelled", Failed);
    check(INTERACTION, "in_progress", CutOff);
}

#[test]
fn the_words_of_the_others() {
    check(
        ANTHROPIC,
        "end_turn stop_sequence tool_use pause_turn",
        Stop,
    );
    check(
        ANTHROPIC,
        "max_tokens model_context_window_exceeded",
        Length,
    );
    check(ANTHROPIC, "refusal", Filtered);
    check(ANTHROPIC, "schema_enforcement_failed", Failed);
    check(CONVERSE, "guardrail_intervened content_filtered", Filtered);
    check(
        CONVERSE,
        "malformed_model_output malformed_tool_use",
        Failed,
    );
    check(COHERE, "COMPLETE STOP_SEQUENCE TOOL_CALL", Stop);
    check(COHERE, "ERROR ERROR_LIMIT USER_CANCEL", Failed);
    check(COHERE, "TIMEOUT", TimedOut);
    check(OLLAMA, "load unload", Invalid);
    check(TGI, "eos_token stop_sequence", Stop);
    check(LLAMA, "eos word", Stop);
    check(LLAMA, "limit", Length);
}

#[test]
fn an_unlisted_word_is_read_by_its_parts_in_every_dialect() {
    for shape in [
        OPENAI,
        RESPONSES,
        STATUS,
        ANTHROPIC,
        GEMINI,
        OLLAMA,
        TGI,
        LLAMA,
        COHERE,
        CONVERSE,
        INTERACTION,
        SGLANG,
    ] {
        check(shape, "EngineError aborted user-interrupt", Failed);
        check(shape, "server_timeout Timed-Out", TimedOut);
        check(shape, "overloaded", Rejected);
        check(shape, "pii_filter", Filtered);
        check(shape, "max_length", Length);
        check(shape, "banana default", Other);
    }
}

#[test]
fn the_manual_gives_each_word_its_true_meaning() {
    let tables = include_str!("../../src/model/vocabulary/finish_words.md");
    let rows: Vec<_> = tables
        .lines()
        .filter(|line| line.starts_with("| `"))
        .collect();
    assert_eq!(rows.len(), 12);
    for row in rows {
        let mut words = row.split('`').skip(1).step_by(2);
        let meaning = words.next().unwrap();
        let ending = match meaning.parse() {
            Ok(finish) => Ending::Finished(finish),
            Err(_) => Ending::Broken(meaning.parse().unwrap()),
        };
        for word in words {
            assert_eq!(Vocabulary::new().ending_of(word), ending, "{word}");
        }
    }
}

#[test]
fn a_services_own_words_come_first() {
    let vocabulary = Vocabulary::new()
        .finish_word("Abort", Cancelled)
        .finish_word("repetition", Failed)
        .finish_word("soft_timeout", Length)
        .finish_word("9", Filtered);
    for (shape, word, expected) in [
        (OPENAI, "abort", (Cancelled, None)),
        (OPENAI, "REPETITION", (Failed, None)),
        (ANTHROPIC, "soft_timeout", (Completed, Some(Length))),
        (GEMINI, "9", (Completed, Some(Filtered))),
        (OPENAI, "stop", (Completed, Some(Stop))),
    ] {
        let reader =
            Reader::with_options(goodput::wire::ReadOptions::new().vocabulary(&vocabulary));
        let read = Read::of(reader, [ended_with(shape, word).as_bytes()]);
        assert_eq!((read.outcome, read.finish()), expected, "{word}");
    }
}

#[test]
fn statuses_that_are_not_the_callers_mistake() {
    for (statuses, outcome) in [
        (&[0, 424, 444, 500, 502][..], Some(Failed)),
        (&[429, 498, 503, 529], Some(Rejected)),
        (&[408, 504, 524], Some(TimedOut)),
        (&[460, 499], Some(Cancelled)),
        (&[400, 401, 404, 413, 422], Some(Invalid)),
        (&[200, 302], None),
    ] {
        for &status in statuses {
            assert_eq!(Outcome::from_status(status), outcome, "{status}");
        }
    }
}

#[test]
fn a_placeholder_is_no_finish_reason() {
    for (shape, word) in [
        (OPENAI, ""),
        (OPENAI, "null"),
        (GEMINI, "0"),
        (GEMINI, "FINISH_REASON_UNSPECIFIED"),
    ] {
        assert_eq!(read(ended_with(shape, word)).outcome, CutOff, "{word}");
    }
}

#[test]
fn a_long_word_is_cut() {
    let read = read(ended_with(OPENAI, &"é".repeat(500)));
    assert_eq!(read.finish_word().map(str::len), Some(128));
}

#[test]
fn a_failure_is_found_under_another_name_and_in_any_choice() {
    for choices in [
        r#"{"delta":{},"finish_reason":"stop","native_finish_reason":"MALFORMED_FUNCTION_CALL"}"#,
        r#"{"delta":{},"finish_reason":{"type":"abort"}}"#,
        r#"{"delta":{},"finish_reason":"stop"},{"delta":{},"finish_reason":"abort"}"#,
    ] {
        let body = text("a") + &sse(&[&format!(r#"{{"choices":[{choices}]}}"#)]) + DONE;
        assert_eq!(read(body).outcome, Failed, "{choices}");
    }
}

#[test]
fn done_leaves_the_finish_unknown_if_a_choice_has_none() {
    let second = sse(&[r#"{"choices":[{"index":1,"delta":{"content":"a"}}]}"#]);
    let read = read(second + STOP + DONE);
    assert_eq!((read.outcome, read.finish()), (Completed, None));
}

#[test]
fn done_does_not_mend_a_stream_that_broke_before_it() {
    for damage in ["data: {\"choices\":[{\"de\n\n", "upstream reset\n\n"] {
        let start = text("a") + &text("b") + damage;
        assert_eq!(read(start.clone() + DONE).outcome, Failed);
        assert_eq!(read(start + &text("c") + DONE).outcome, Failed);
    }
}

#[test]
fn a_stream_that_breaks_in_its_first_event_is_not_excluded() {
    let broken = sse(&[r#"{"id":"a","cho"#]);
    assert_eq!(read(&broken).outcome, CutOff);
    assert_eq!(read(broken + DONE).outcome, Failed);
}

/// Otherwise a client that leaves on reading it would count as having cancelled.
#[test]
fn done_before_the_formats_own_end_settles_at_once() {
    let mut reader = Reader::new();
    let body = sse(&[r#"{"type":"response.output_text.delta","delta":"a"}"#]) + DONE;
    reader.read(body.as_bytes(), |_, _| {});
    assert_eq!(reader.outcome(), Some(CutOff));
}

#[test]
fn a_document_with_no_output_and_no_reason_is_not_an_answer() {
    for body in [
        r#"{"object":"chat.completion","choices":[]}"#,
        r#"{"choices":[{"message":{"content":null},"finish_reason":null}]}"#,
        r#"{"type":"message","content":[],"stop_reason":null}"#,
        r#"{"usageMetadata":{"promptTokenCount":9}}"#,
        r#"{"object":"response","output":[]}"#,
        r#"{"object":"response","status":"in_progress","output":[]}"#,
        r#"{"object":"interaction","steps":[]}"#,
    ] {
        assert_eq!(read(body).outcome, CutOff, "{body}");
    }
}

#[test]
fn gemini_needs_a_reason_after_its_last_output() {
    let more = r#"{"candidates":[{"content":{"parts":[{"text":"a"}]}}]}"#;
    let stop = GEMINI.replace('§', "1");
    assert_eq!(read(sse(&[more, &stop, more])).outcome, CutOff);
    assert_eq!(read(sse(&[more, &stop, more, &stop])).outcome, Completed);
    assert_eq!(read([more, more].join("\n")).outcome, CutOff);
    assert_eq!(read([more, more, &stop].join("\n")).chunks(), 2);
}

#[test]
fn a_request_for_no_answer_is_excluded_only_while_there_is_no_output() {
    let token = r#"{"token":{"text":"a"},"generated_text":null}"#;
    let refusal = r#"{"error":"too long","error_type":"validation"}"#;
    assert_eq!(read(sse(&[refusal])).outcome, Invalid);
    assert_eq!(read(sse(&[token, refusal])).outcome, Failed);
    let loaded = r#"{"model":"m","response":"a","done":true,"done_reason":"load"}"#;
    assert_eq!(read(loaded).finish(), Some(Other));
    let failed_job = r#"{"object":"response","status":"queued","error":{"message":"boom"}}"#;
    assert_eq!(read(failed_job).outcome, Failed);
    for job in [
        r#"{"object":"response","status":"queued","output":[]}"#,
        r#"{"object":"response","status":"in_progress","background":true,"output":[]}"#,
        r#"{"object":"interaction","status":"in_progress"}"#,
    ] {
        assert_eq!(read(job).outcome, Unreadable, "{job}");
    }
}

#[test]
fn capitals_divide_a_word_as_underscores_do() {
    check(OPENAI, "EndTurn toolCalls sToP", Stop);
    check(OPENAI, "MaxTokens maxOutputTokens TokenLimit", Length);
    check(OPENAI, "OutOfMemory TooManyToolCalls", Failed);
    check(OPENAI, "CutOff", CutOff);
    check(OPENAI, "OverLoaded", Rejected);
    check(OPENAI, "SomethingElse", Other);
}

#[test]
fn output_after_a_finish_reason_needs_an_ending_of_its_own() {
    let call = text("a").repeat(3);
    let turn = [&call, STOP, &call].concat();
    assert_eq!(read(&turn).outcome, CutOff);
    for ending in [STOP, DONE] {
        assert_eq!(read(turn.clone() + ending).outcome, Completed);
    }
    assert_eq!(read(call + STOP + &text("")).outcome, Completed);
}

#[test]
fn a_stream_of_objects_that_is_torn_in_its_second_is_cut_off() {
    for line in [
        r#"{"candidates":[{"content":{"parts":[{"text":"a"}]}}]}"#,
        r#"{"text":"a","meta_info":{"finish_reason":null}}"#,
        r#"{"generation":"a","stop_reason":null}"#,
        r#"{"choices":[{"text":"a","finish_reason":null}]}"#,
    ] {
        let torn = format!("{line}\n{}", &line[..9]);
        assert_eq!(read(torn).outcome, CutOff, "{line}");
    }
}
