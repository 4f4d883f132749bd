//! Each format's rules and each provider's quirks, on bodies written for the purpose.

use goodput::Finish::{Filtered, Length, Stop};
use goodput::Outcome::{Completed, CutOff, Failed};
use goodput::wire::Content;

use crate::reading::{DONE, ROLE, STOP, delta, read, sse, text, usage};

#[test]
fn what_is_output_in_an_openai_delta() {
    let output = [
        r#"{"content":" "}"#,
        r#"{"refusal":"No"}"#,
        r#"{"content":"","reasoning":"a","reasoning_details":[{"text":"a"}]}"#,
        r#"{"content":null,"reasoning_content":"a"}"#,
        r#"{"audio":{"transcript":"a"}}"#,
        r#"{"function_call":{"name":"f"}}"#,
        r#"{"tool_calls":[{"function":{"arguments":"{"}}]}"#,
        r#"{"tool_calls":[{"custom":{"input":"a"}}]}"#,
        r#"{"content":[{"type":"thinking","thinking":[{"type":"text","text":"a"}]}]}"#,
        r#"{"content":[{"type":"text","text":"a"}]}"#,
        r#"{"reasoning_text":"a"}"#,
        r#"{"reasoning_details":[{"text":"a"}]}"#,
        r#"{"images":[{"image_url":{"url":"data:"}}]}"#,
        r#"{"content":[{"type":"image_url","image_url":{"url":"data:"}}]}"#,
    ];
    let not_output = [
        "{}",
        "null",
        r#"{"role":"assistant","content":"","refusal":null,"tool_calls":[]}"#,
        r#"{"audio":{"id":"a","data":"AAAA"}}"#,
        r#"{"tool_calls":[{"id":"call_1","type":"function","function":{"arguments":""}}]}"#,
        r#"{"reasoning_details":[{"signature":"a"}]}"#,
        r#"{"content":[{"type":"thinking","thinking":[]}]}"#,
    ];
    for (deltas, chunks) in [(&output[..], 1), (&not_output[..], 0)] {
        for payload in deltas {
            assert_eq!(read(delta(payload)).chunks(), chunks, "{payload}");
        }
    }
}

#[test]
fn text_that_a_server_repeats_is_no_second_chunk() {
    let read = read(sse(&[
        r#"{"choices":[{"text":"a","delta":{"content":"a"}}]}"#,
        r#"{"choices":[{"text":"</s>","message":{"content":"a"},"delta":{"content":""},"finish_reason":"eos"}]}"#,
    ]));
    assert_eq!(
        (read.chunks(), read.dialect, read.finish(), read.outcome),
        (1, Some("openai-chat"), Some(Stop), Completed)
    );
}

#[test]
fn errors_in_every_spelling_fail_with_the_servers_message() {
    let table = [
        (sse(&[r#"{"error":{"message":"boom"}}"#]), "openai-chat"),
        (
            sse(&[r#"{"object":"error","message":"boom","code":500}"#]),
            "openai-chat",
        ),
        (text("a") + "event: error\ndata: boom\n\n", "openai-chat"),
        (
            text("a") + &sse(&[r#"{"choices":[],"x_groq":{"error":"boom"}}"#]),
            "openai-chat",
        ),
        (
            sse(&[
                r#"{"choices":[{"delta":{},"finish_reason":"error","error":{"message":"boom"}}]}"#,
            ]),
            "openai-chat",
        ),
        (
            text("a") + STOP + &sse(&[r#"{"error":"boom"}"#]) + &text("b"),
            "openai-chat",
        ),
        (
            sse(&[r#"{"type":"error","code":"x","message":"boom"}"#]),
            "openai-responses",
        ),
        (
            sse(&[r#"{"type":"response.failed","response":{"error":{"message":"boom"}}}"#]),
            "openai-responses",
        ),
        (
            r#"{"object":"response","status":"failed","error":{"message":"boom"}}"#.into(),
            "openai-responses",
        ),
        (
            sse(&[r#"{"type":"error","error":{"type":"overloaded_error","message":"boom"}}"#]),
            "anthropic",
        ),
        (
            r#"[{"error":{"code":500,"message":"boom","status":"INTERNAL"}}]"#.into(),
            "gemini",
        ),
        (
            sse(&[r#"{"candidates":[{"finishReason":"STOP"}]}"#])
                + "{\n  \"error\": {\n    \"message\": \"boom\"\n  }\n}\n",
            "gemini",
        ),
        (
            "{\"model\":\"m\",\"response\":\"a\",\"done\":false}\n{\"error\":\"boom\"}\n".into(),
            "ollama",
        ),
        (
            sse(&[r#"{"error":"boom","error_type":"generation"}"#]),
            "tgi",
        ),
        (
            "error: {\"code\":500,\"message\":\"boom\"}\n\n".into(),
            "llamacpp",
        ),
    ];
    let rarer = [
        r#"{"errors":[{"message":"boom"}]}"#,
        r#"{"error":["boom"]}"#,
        r#"{"detail":"boom"}"#,
        r#"{"code":503,"message":"boom"}"#,
        r#"{"success":false,"message":"boom"}"#,
        r#"{"status":"error","message":"boom"}"#,
        r#"{"type":"response.error","message":"boom"}"#,
        r#"{"type":"server_error","message":"boom"}"#,
    ];
    let rarer = rarer.map(|error| (text("a") + &sse(&[error]), "openai-chat"));
    for (body, dialect) in table.into_iter().chain(rarer) {
        let read = read(body.clone() + "\n" + DONE);
        assert_eq!(
            (read.outcome, read.error.as_deref(), read.dialect),
            (Failed, Some("boom"), Some(dialect)),
            "{body}"
        );
    }
    for no_error in [
        "null",
        "\"\"",
        "{}",
        "[]",
        "0",
        "false",
        r#"{"message":null}"#,
    ] {
        assert_eq!(
            read(sse(&[&format!(r#"{{"choices":[],"error":{no_error}}}"#)]) + DONE).outcome,
            Completed
        );
    }
}

#[test]
fn usage_is_found_wherever_a_server_puts_it() {
    let table = [
        (
            r#""usage":{"prompt_tokens":9,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":4}}"#,
            [Some(9), Some(5), Some(4), None],
        ),
        (
            r#""usage":{"prompt_tokens":9,"completion_tokens":5.0,"prompt_cache_hit_tokens":4}"#,
            [Some(9), Some(5), Some(4), None],
        ),
        (
            r#""usage":null,"x_groq":{"usage":{"prompt_tokens":9,"completion_tokens":5}}"#,
            [Some(9), Some(5), None, None],
        ),
        (
            r#""timings":{"cache_n":4,"prompt_n":5,"predicted_n":5}"#,
            [Some(9), Some(5), Some(4), None],
        ),
        (
            r#""timings":{"prompt_n":1,"predicted_n":1},"usage":{"prompt_tokens":9,"completion_tokens":5}"#,
            [Some(9), Some(5), None, None],
        ),
        (
            r#""usage":{"completion_tokens":111,"completion_tokens_details":{"rejected_prediction_tokens":100}}"#,
            [None, Some(111), None, Some(100)],
        ),
        (
            r#""usage":{"prompt_tokens":0,"completion_tokens":0}"#,
            [None; 4],
        ),
        (
            r#""usage":{"prompt_tokens":9,"completion_tokens":5,"total_tokens":14,"completion_tokens_details":{"reasoning_tokens":3}}"#,
            [Some(9), Some(5), None, Some(3)],
        ),
        (
            r#""usage":{"prompt_tokens":9,"completion_tokens":5,"total_tokens":17,"completion_tokens_details":{"reasoning_tokens":3}}"#,
            [Some(9), Some(8), None, Some(3)],
        ),
    ];
    for (members, expected) in table {
        let read =
            read(text("a") + STOP + &sse(&[&format!(r#"{{"choices":[],{members}}}"#)]) + DONE);
        let found = [
            read.tokens().0,
            read.tokens().1,
            read.reported(|u| u.cached_tokens),
            read.reported(|u| u.unstreamed_tokens),
        ];
        assert_eq!(found, expected, "{members}");
    }
}

#[test]
fn reasoning_that_was_streamed_stays_in_tpot() {
    let usage = sse(&[
        r#"{"choices":[],"usage":{"completion_tokens":5,"completion_tokens_details":{"reasoning_tokens":3}}}"#,
    ]);
    assert_eq!(
        read(delta(r#"{"reasoning":"a"}"#) + &usage).reported(|usage| usage.unstreamed_tokens),
        Some(0)
    );
}

fn choice(index: u32, finish: &str, more: &str) -> String {
    sse(&[&format!(
        r#"{{"choices":[{{"index":{index},"delta":{{"content":"a"}},"finish_reason":{finish}}}]{more}}}"#
    )])
}

#[test]
fn several_choices_are_whole_when_all_have_finished_and_the_worst_finish_stands() {
    let body = choice(0, "null", "") + &choice(1, "\"length\"", "");
    assert_eq!((read(&body).outcome, read(&body).finish()), (CutOff, None));
    let read = read(body + &choice(0, "\"stop\"", ""));
    assert_eq!(
        (
            read.outcome,
            read.finish(),
            read.reported(|usage| usage.choices)
        ),
        (Completed, Some(Length), Some(2))
    );
}

#[test]
fn llama_servers_tallies_are_added_and_vllms_running_usage_is_not() {
    let llama = choice(1, "null", "")
        + &choice(0, "\"stop\"", "")
        + &usage(9, 4)
        + &choice(1, "\"stop\"", "")
        + &usage(9, 6);
    assert_eq!(read(llama + DONE).tokens(), (Some(9), Some(10)));

    let timed = r#","usage":{"prompt_tokens":9,"completion_tokens":4},"timings":{"predicted_n":4}"#;
    let completions = choice(0, "\"stop\"", timed) + &choice(1, "\"stop\"", timed);
    assert_eq!(read(completions + DONE).tokens(), (Some(9), Some(8)));

    let running =
        |tokens: u32| format!(r#","usage":{{"prompt_tokens":9,"completion_tokens":{tokens}}}"#);
    let vllm =
        choice(0, "\"stop\"", &running(4)) + &choice(1, "\"stop\"", &running(6)) + &usage(9, 10);
    assert_eq!(read(vllm + DONE).tokens(), (Some(9), Some(10)));
    assert_eq!(
        read(text("a") + STOP + &usage(9, 4) + STOP + &usage(9, 4) + DONE).tokens(),
        (Some(9), Some(4))
    );
}

#[test]
fn either_end_marker_is_enough_for_openai_but_done_completes_no_other_dialect() {
    assert_eq!(read(text("a") + DONE).outcome, Completed);
    assert_eq!(read(text("a") + STOP).outcome, Completed);
    assert_eq!(
        read(sse(&[r#"{"type":"response.output_text.delta","delta":"a"}"#]) + DONE).outcome,
        CutOff
    );
}

#[test]
fn responses_counts_deltas_and_call_names_but_no_repeats() {
    let kinds = "output_text refusal reasoning_text reasoning_summary_text audio.transcript function_call_arguments \
                 custom_tool_call_input mcp_call_arguments code_interpreter_call_code shell_call_command";
    for kind in kinds.split_whitespace() {
        let event = |suffix| format!(r#"{{"type":"response.{kind}.{suffix}","delta":"a"}}"#);
        assert_eq!(
            read(sse(&[&event("delta"), &event("done")])).chunks(),
            1,
            "{kind}"
        );
    }
    let read = read(sse(&[
        r#"{"type":"response.created","response":{"model":"m","error":null}}"#,
        r#"{"type":"response.audio.delta","delta":"AAAA"}"#,
        r#"{"type":"response.output_item.added","item":{"name":"f"}}"#,
        r#"{"type":"response.output_item.done","item":{"name":"f"}}"#,
        r#"{"type":"response.completed","response":{"usage":{"input_tokens":9,"output_tokens":5}}}"#,
    ]));
    assert_eq!(
        (read.chunks(), read.tokens(), read.model(), read.finish()),
        (1, (Some(9), Some(5)), Some("m"), Some(Stop))
    );
}

#[test]
fn images_and_calls_for_the_client_are_output_and_the_servers_own_work_is_not() {
    let table = [
        (r#"{"type":"local_shell_call"}"#, 1),
        (r#"{"type":"shell_call"}"#, 1),
        (r#"{"type":"apply_patch_call"}"#, 1),
        (r#"{"type":"computer_call"}"#, 1),
        (r#"{"type":"mcp_approval_request","name":"f"}"#, 1),
        (r#"{"type":"tool_search_call","execution":"client"}"#, 1),
        (r#"{"type":"image_generation_call","result":"AAAA"}"#, 1),
        (r#"{"type":"message","content":[{"text":"a"}]}"#, 1),
        (r#"{"type":"image_generation_call","result":null}"#, 0),
        (r#"{"type":"tool_search_call","execution":"server"}"#, 0),
        (r#"{"type":"web_search_call","action":{"query":"a"}}"#, 0),
        (r#"{"type":"reasoning","encrypted_content":"a"}"#, 0),
    ];
    for (item, chunks) in table {
        let event = |kind| format!(r#"{{"type":"response.output_item.{kind}","item":{item}}}"#);
        let whole = format!(r#"{{"object":"response","status":"completed","output":[{item}]}}"#);
        let last = format!(r#"{{"type":"response.completed","response":{whole}}}"#);
        let streamed = sse(&[&event("added"), &event("done"), &last]);
        for body in [streamed, sse(&[&last]), whole] {
            let read = read(&body);
            assert_eq!((read.chunks(), read.outcome), (chunks, Completed), "{body}");
        }
    }
    let image = r#"{"candidates":[{"content":{"parts":[{"inlineData":{"data":"AAAA"}}]}}]}"#;
    assert_eq!(read(image).contents(), [Content::Item]);
    let only_audio = delta(r#"{"audio":{"data":"AAAA"}}"#).repeat(3) + STOP + DONE;
    assert_eq!(read(only_audio).contents(), [Content::Item]);
}

#[test]
fn token_ids_are_output_and_usage_may_be_in_the_choice() {
    let read = read(sse(&[
        r#"{"choices":[{"token_ids":[5]}]}"#,
        r#"{"choices":[{"token_ids":[6,7]}]}"#,
        r#"{"choices":[{"token_ids":[],"finish_reason":"stop","usage":{"prompt_tokens":9,"completion_tokens":3}}]}"#,
    ]));
    assert_eq!((read.chunks(), read.tokens()), (2, (Some(9), Some(3))));
}

#[test]
fn anthropic_usage_is_overwritten_field_by_field() {
    let start = r#"{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_read_input_tokens":20,"cache_creation_input_tokens":300,"output_tokens":1}}}"#;
    for (usage, input) in [
        (r#""input_tokens":null"#, 321),
        (r#""input_tokens":5"#, 325),
        (r#""cache_read_input_tokens":0"#, 301),
    ] {
        let last = format!(
            r#"{{"type":"message_delta","delta":{{"stop_reason":"end_turn"}},"usage":{{{usage},"output_tokens":7}}}}"#
        );
        let read = read(sse(&[start, &last]));
        assert_eq!(
            (read.tokens(), read.outcome),
            ((Some(input), Some(7)), Completed)
        );
    }
}

#[test]
fn gemini_is_read_past_stop_and_keeps_counts_that_an_event_leaves_out() {
    let events = [
        r#"{"candidates":[{"content":{"parts":[{"executableCode":{}}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":9,"thoughtsTokenCount":30}}"#,
        r#"{"candidates":[{"content":{"parts":[{"codeExecutionResult":{},"thoughtSignature":"a"}]}}]}"#,
        r#"{"candidates":[{"content":{"parts":[{"text":"a]}"}]},"finishReason":"MAX_TOKENS"}],"usageMetadata":{"candidatesTokenCount":5}}"#,
    ];
    for body in [sse(&events), format!("[{}\r\n]", events.join("\n,\r\n"))] {
        let read = read(body);
        assert_eq!(
            (read.chunks(), read.tokens(), read.finish(), read.streamed),
            (2, (Some(9), Some(35)), Some(Length), Some(true))
        );
    }
    assert_eq!(
        read(r#"{"promptFeedback":{"blockReason":"OTHER"}}"#).finish(),
        Some(Filtered)
    );
}

#[test]
fn llama_cpps_own_counts_are_for_one_choice() {
    let event = |index: u32, tokens: &str| {
        format!(r#"{{"index":{index},"content":"a","stop":false,"tokens_predicted":{tokens}}}"#)
    };
    let read = read(sse(&[&event(0, "1"), &event(1, "1"), &event(0, r#""2""#)]));
    assert_eq!(read.tokens().1, Some(3));
}

#[test]
fn tgi_skips_special_tokens_and_the_repeated_text() {
    let read = read(sse(&[
        r#"{"token":{"text":"a","special":false},"generated_text":null}"#,
        r#"{"token":{"text":"</s>","special":true},"generated_text":"a","details":{"generated_tokens":2,"input_length":9}}"#,
    ]));
    assert_eq!(
        (read.chunks(), read.tokens(), read.outcome),
        (1, (Some(9), Some(2)), Completed)
    );
}

#[test]
fn a_document_is_one_chunk_and_whole_only_when_it_closes() {
    let table = [
        (
            r#"{"choices":[{"message":{"content":"a"},"delta":{"content":""}}]}"#,
            "openai-chat",
        ),
        (
            r#"{"choices":[{"message":{"content":"a"}},{"message":{"tool_calls":[{"function":{"name":"f"}}]}}]}"#,
            "openai-chat",
        ),
        (
            r#"{"choices":[{"text":"a","finish_reason":"stop"}]}"#,
            "openai-completions",
        ),
        (
            r#"{"object":"response","status":"completed","output":[{"type":"function_call","name":"f"}]}"#,
            "openai-responses",
        ),
        (
            r#"{"type":"message","content":[{"type":"tool_use","name":"f"}],"stop_reason":"tool_use"}"#,
            "anthropic",
        ),
        (
            r#"{"candidates":[{"content":{"parts":[{"text":"a"}]}}]}"#,
            "gemini",
        ),
        (r#"{"model":"m","response":"a","done":true}"#, "ollama"),
        (r#"{"generated_text":"a"}"#, "tgi"),
        (
            r#"{"content":"a","stop":true,"stopped_eos":true}"#,
            "llamacpp",
        ),
    ];
    for (body, dialect) in table {
        let whole = read(body);
        assert_eq!(
            (whole.dialect, whole.chunks(), whole.streamed, whole.outcome),
            (Some(dialect), 1, Some(false), Completed)
        );
        assert_eq!(read(&body[..body.len() - 1]).outcome, CutOff);
    }
}

#[test]
fn the_model_is_the_first_that_is_not_empty() {
    assert_eq!(
        read(sse(&[r#"{"model":"","choices":[]}"#]) + ROLE).model(),
        Some("served")
    );
}
