//! Cohere, Gemini Interactions, SGLang, embeddings and rerankings, on bodies written for the purpose.

use goodput::Finish::{Length, Stop};
use goodput::Outcome::{Completed, CutOff, Failed, Unreadable};
use goodput::wire::Content::{Item, Reasoning, Text};
use serde_json::{Value, json};

use crate::reading::{DONE, read, sse};

#[test]
fn cohere_counts_what_the_model_read_and_not_what_is_billed() {
    let output = sse(&[
        r#"{"type":"message-start","delta":{"message":{"content":[],"tool_plan":"","tool_calls":[]}}}"#,
        r#"{"type":"tool-plan-delta","delta":{"message":{"tool_plan":"a"}}}"#,
        r#"{"type":"tool-call-start","delta":{"message":{"tool_calls":{"function":{"name":"f"}}}}}"#,
        r#"{"type":"tool-call-delta","delta":{"message":{"tool_calls":{"function":{"arguments":"{"}}}}}"#,
        r#"{"type":"citation-start","delta":{"message":{"citations":{"text":"a"}}}}"#,
    ]);
    assert_eq!(read(output.clone() + DONE).outcome, CutOff);
    let end = r#"{"type":"message-end","delta":{"finish_reason":"TOOL_CALL","usage":{"billed_units":{"input_tokens":1},"tokens":{"input_tokens":9.0,"output_tokens":3.0}}}}"#;
    let read = read(output + &sse(&[end]));
    assert_eq!(read.contents(), [Reasoning, Item, Item]);
    assert_eq!(
        (read.dialect, read.tokens(), read.finish()),
        (Some("cohere"), (Some(9), Some(3)), Some(Stop))
    );
}

#[test]
fn an_interactions_output_is_neither_its_input_nor_the_servers_searches() {
    let step = |step: Value| json!({"event_type": "step.start", "step": step}).to_string();
    let delta = |delta: Value| json!({"event_type": "step.delta", "delta": delta}).to_string();
    let output = sse(&[
        &step(json!({"type": "user_input", "content": [{"type": "text", "text": "a"}]})),
        &delta(json!({"type": "thought_signature", "signature": "a"})),
        &step(json!({"type": "google_search_call", "arguments": {"queries": ["a"]}})),
        &step(json!({"type": "function_call", "name": "f"})),
        &delta(json!({"type": "arguments_delta", "arguments": "{"})),
        &delta(json!({"type": "image", "data": "AAAA"})),
    ]);
    assert_eq!(read(&output).contents(), [Item; 3]);
    for (last, outcome) in [
        (
            r#"{"event_type":"interaction.status_update","status":"in_progress"}"#,
            CutOff,
        ),
        (
            r#"{"event_type":"interaction.status_update","status":"cancelled"}"#,
            Failed,
        ),
        (
            r#"{"event_type":"error","error":{"message":"boom"}}"#,
            Failed,
        ),
        (
            r#"{"event_type":"interaction.completed","interaction":{"status":"completed"}}"#,
            Completed,
        ),
    ] {
        assert_eq!(read(output.clone() + &sse(&[last]) + DONE).outcome, outcome);
    }
}

/// SGLang's payloads for these tokens, the last with `finish`.
fn sglang(tokens: &[&str], is_cumulative: bool, finish: Value) -> Vec<Value> {
    let payload = |count: usize| {
        let from = if is_cumulative { 0 } else { count - 1 };
        let finish = (count == tokens.len()).then_some(&finish);
        json!({
            "text": tokens[from..count].concat(),
            "output_ids": (from..count).collect::<Vec<_>>(),
            "meta_info": {"prompt_tokens": 9, "completion_tokens": count, "finish_reason": finish},
        })
    };
    (1..=tokens.len()).map(payload).collect()
}

fn stream(payloads: &[Value]) -> String {
    let events = payloads.iter().map(|payload| sse(&[&payload.to_string()]));
    events.collect::<String>() + DONE
}

#[test]
fn sglang_reads_alike_whether_or_not_its_text_is_cumulative() {
    let table = [
        (&["a", "a", "a", "b", ""][..], &[Text; 4][..]),
        (&["a", "", "b\n", "\"", ""], &[Text; 3]),
        (
            &["<think>", "a", "</", "think>", "b"],
            &[Reasoning, Reasoning, Reasoning, Reasoning, Text],
        ),
    ];
    for (tokens, contents) in table {
        for is_cumulative in [true, false] {
            let read = read(stream(&sglang(
                tokens,
                is_cumulative,
                json!({"type": "length"}),
            )));
            assert_eq!(read.contents(), contents, "{tokens:?} {is_cumulative}");
            assert_eq!(
                (read.dialect, read.tokens(), read.finish(), read.outcome),
                (Some("sglang"), (Some(9), Some(5)), Some(Length), Completed)
            );
        }
    }
}

#[test]
fn sglang_without_a_tokenizer_has_only_ids() {
    let mut payloads = sglang(&["a", "b"], true, json!({"type": "stop"}));
    for payload in &mut payloads {
        payload.as_object_mut().unwrap().remove("text");
    }
    assert_eq!(read(stream(&payloads)).chunks(), 2);
}

#[test]
fn sglang_sends_done_after_a_failure_too() {
    let abort = json!({"type": "abort", "message": "boom", "status_code": 500});
    let aborted = read(stream(&sglang(&["a", "b"], true, abort)));
    assert_eq!(
        (aborted.outcome, aborted.error.as_deref()),
        (Failed, Some("boom"))
    );
    let unfinished = sglang(&["a", "b"], true, Value::Null);
    assert_eq!(read(stream(&unfinished)).outcome, CutOff);
}

#[test]
fn sglang_adds_up_a_batch_and_waits_for_all_of_it() {
    let one = sglang(&["a", "b"], true, json!({"type": "stop"}));
    let mut both = [0, 0, 1, 1].map(|step| one[step].clone());
    for (position, payload) in both.iter_mut().enumerate() {
        payload["index"] = json!(position % 2);
    }
    assert_eq!(read(stream(&both[..3])).outcome, CutOff);
    let whole = read(stream(&both));
    assert_eq!(
        (whole.chunks(), whole.tokens().1, whole.outcome),
        (4, Some(4), Completed)
    );

    let list = json!([one[1], one[1]]).to_string();
    let whole = read(&list);
    assert_eq!(
        (
            whole.streamed,
            whole.chunks(),
            whole.tokens().1,
            whole.outcome
        ),
        (Some(false), 1, Some(4), Completed)
    );
    assert_eq!(read(&list[..list.len() / 2 + 1]).outcome, CutOff);
}

#[test]
fn embeddings_and_rerankings_complete_with_no_chunk_and_only_when_they_close() {
    let table = [
        (
            r#"{"object":"list","data":[{"embedding":[0.1,2e-3]}],"usage":{"prompt_tokens":7}}"#,
            "openai-embeddings",
            Some(7),
        ),
        (
            r#"{"data":[{"embedding":"AAAA"}],"usage":{"total_tokens":7}}"#,
            "openai-embeddings",
            Some(7),
        ),
        (
            r#"{"embeddings":{"float":[[0.1]]},"meta":{"billed_units":{"input_tokens":7}}}"#,
            "embeddings",
            Some(7),
        ),
        (
            r#"{"model":"m","embeddings":[[0.1]],"prompt_eval_count":7}"#,
            "embeddings",
            Some(7),
        ),
        (
            r#"{"embedding":{"values":[0.1]},"usageMetadata":{"promptTokenCount":7}}"#,
            "embeddings",
            Some(7),
        ),
        (
            r#"{"embedding":[0.1],"inputTextTokenCount":7}"#,
            "embeddings",
            Some(7),
        ),
        (
            r#"{"predictions":[{"embeddings":{"values":[0.1]}}]}"#,
            "embeddings",
            None,
        ),
        (
            r#"[{"index":0,"embedding":[[0.1]]},{"index":1,"embedding":[[0.2]]}]"#,
            "embeddings",
            None,
        ),
        ("[[0.1,0.2], [0.3,0.4]]", "embeddings", None),
        (r#"[[{"index":5,"value":0.5}]]"#, "embeddings", None),
        (
            r#"{"results":[{"index":1,"relevance_score":0.9}],"usage":{"total_tokens":7}}"#,
            "rerank",
            Some(7),
        ),
        (
            r#"{"object":"list","data":[{"index":1,"relevance_score":0.9}]}"#,
            "rerank",
            None,
        ),
        (
            r#"[{"index":1,"score":0.9},{"index":0,"score":0.1}]"#,
            "rerank",
            None,
        ),
    ];
    for (body, dialect, input) in table {
        let whole = read(body);
        assert_eq!(
            (whole.dialect, whole.outcome, whole.streamed, whole.tokens()),
            (Some(dialect), Completed, Some(false), (input, None)),
            "{body}"
        );
        assert!(whole.generates_nothing() && whole.chunks() == 0 && whole.finish().is_none());
        for cut in 0..body.len() {
            assert_eq!(read(&body[..cut]).outcome, CutOff, "{}", &body[..cut]);
        }
    }
}

#[test]
fn a_list_with_no_vector_is_no_embedding() {
    for body in [
        r#"{"object":"list","data":[{"id":"m","object":"model"}]}"#,
        r#"{"data":[{"embedding":null}]}"#,
        r#"{"embedding":[]}"#,
        r#"{"results":[{"flagged":false}]}"#,
        "[[]]",
    ] {
        assert_eq!(read(body).outcome, Unreadable, "{body}");
    }
}
