//! Reasoning and the answer, told apart in every dialect.

use goodput::wire::Content::{Item, Reasoning, Text};
use goodput::wire::{ReadOptions, Reader};
use serde_json::json;

use crate::reading::{DONE, Read, STOP, delta, read, sse, text, usage};
use crate::rig::{Rig, ms};

/// An event of reasoning, and one of text, in each dialect that streams JSON. `§` is the string.
const DIALECTS: [(Option<&str>, &str); 11] = [
    (
        Some(r#"{"choices":[{"delta":{"reasoning_content":§}}]}"#),
        r#"{"choices":[{"delta":{"content":§}}]}"#,
    ),
    (None, r#"{"choices":[{"text":§}]}"#),
    (
        Some(r#"{"type":"response.reasoning_text.delta","delta":§}"#),
        r#"{"type":"response.output_text.delta","delta":§}"#,
    ),
    (
        Some(r#"{"type":"content_block_delta","delta":{"thinking":§}}"#),
        r#"{"type":"content_block_delta","delta":{"text":§}}"#,
    ),
    (
        Some(r#"{"candidates":[{"content":{"parts":[{"text":§,"thought":true}]}}]}"#),
        r#"{"candidates":[{"content":{"parts":[{"text":§}]}}]}"#,
    ),
    (
        Some(r#"{"model":"m","done":false,"message":{"thinking":§}}"#),
        r#"{"model":"m","done":false,"message":{"content":§}}"#,
    ),
    (None, r#"{"token":{"text":§},"generated_text":null}"#),
    (None, r#"{"content":§,"stop":false}"#),
    (
        Some(r#"{"type":"content-delta","delta":{"message":{"content":{"thinking":§}}}}"#),
        r#"{"type":"content-delta","delta":{"message":{"content":{"text":§}}}}"#,
    ),
    (
        Some(
            r#"{"event_type":"step.delta","delta":{"type":"thought_summary","content":{"text":§}}}"#,
        ),
        r#"{"event_type":"step.delta","delta":{"type":"text","text":§}}"#,
    ),
    (
        Some(r#"{"contentBlockDelta":{"delta":{"reasoningContent":{"text":§}}}}"#),
        r#"{"contentBlockDelta":{"delta":{"text":§}}}"#,
    ),
];

fn events(shape: &str, pieces: &[&str]) -> String {
    let event = |piece| sse(&[&shape.replace('§', &json!(piece).to_string())]);
    pieces.iter().map(event).collect()
}

#[test]
fn a_field_of_its_own_marks_reasoning() {
    for (reasoning, answer) in DIALECTS {
        let Some(reasoning) = reasoning else { continue };
        let read = read(events(reasoning, &["a", "b", "c"]) + &events(answer, &["\n", "d"]));
        let expected = [Reasoning, Reasoning, Reasoning, Text, Text];
        assert_eq!(read.contents(), expected, "{reasoning}");
        assert_eq!(read.reasoning_chunks, Some(3));
    }
}

#[test]
fn think_tags_are_found_however_they_are_split_or_escaped() {
    let thinking = [
        "\n<th", "ink>", "a", "b <", "c", "d", "</", "think", ">\n", " ",
    ];
    for (_, shape) in DIALECTS {
        let plain = events(shape, &thinking) + &events(shape, &["e", "<think>", "f"]);
        for body in [plain.replace('<', "\\u003c").replace('/', "\\/"), plain] {
            let read = read(&body);
            let expected = [&[Reasoning; 10][..], &[Text; 3]].concat();
            assert_eq!(read.contents(), expected, "{body}");
            assert_eq!(read.reasoning_chunks, Some(10));
        }
    }
}

#[test]
fn the_answer_has_the_same_bytes_however_it_is_split_or_marked() {
    let bytes = |body: String| Rig::new().play(&[(1, body)]).answer_bytes;
    for (reasoning, shape) in DIALECTS {
        let answer = "é \"b\"\n";
        let wanted = Some(answer.len() as u64);
        let whole = format!("<think>abc</think>\n{answer}");
        assert_eq!(bytes(events(shape, &[&whole])), wanted, "{shape}");
        let escaped = events(shape, &[&whole]).replace('é', "\\u00e9");
        assert_eq!(bytes(escaped), wanted, "{shape}");
        let pieces = ["<think>a", "bc</th", "ink>\né", " \"b\"", "\n"];
        assert_eq!(bytes(events(shape, &pieces)), wanted, "{shape}");
        let unopened = ["abc", "</think>", answer];
        assert_eq!(bytes(events(shape, &unopened)), wanted, "{shape}");
        let unopened = format!("abc</think>{answer}");
        assert_eq!(bytes(events(shape, &[&unopened])), wanted, "{shape}");
        assert_eq!(bytes(events(shape, &["<think>abc"])), None, "{shape}");
        if let Some(reasoning) = reasoning {
            let body = events(reasoning, &["abc"]) + &events(shape, &[answer]);
            assert_eq!(bytes(body), wanted, "{shape}");
        }
    }
}

#[test]
fn a_whole_tool_call_has_the_bytes_of_its_name_and_arguments() {
    for shape in [
        r#"{"choices":[{"message":{"reasoning":"abc","tool_calls":[{"function":{"name":"f","arguments":"\"a\":1"}}]}}]}"#,
        r#"{"type":"message","content":[{"type":"tool_use","name":"f","input":{"a":1}}]}"#,
        r#"{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f","args":{"a":1}}}]}}]}"#,
        r#"{"object":"interaction","steps":[{"type":"function_call","name":"f","arguments":{"a":1}}]}"#,
    ] {
        let record = Rig::new().play(&[(1, shape)]);
        assert_eq!(record.answer_bytes, Some(1 + 5), "{shape}");
        assert_eq!(record.item_chunks, Some(1), "{shape}");
    }
}

#[test]
fn each_word_may_have_been_one_token_if_hidden_ones_had_time() {
    // There are 50 chunks, 48 ms apart, and 70 tokens are counted.
    let escaped = |chunk: &str| {
        let units = chunk.encode_utf16().map(|unit| format!("\\u{unit:04x}"));
        text("?").replace('?', &units.collect::<String>())
    };
    for (chunk, first, most) in [
        (text("три"), 1000, 48),
        (text("три"), 100, 35),
        (text(" три"), 100, 48),
        (text("नमस्ते"), 1000, 48),
        (text(" Unfortunately"), 1000, 48),
        (text("----------------  "), 1000, 48),
        (text("一心一意"), 1000, 48),
        (escaped("ПоздравляюВас"), 1000, 48),
        (text(" of a"), 1000, 34),
        (text("他说的话很多"), 1000, 34),
        (escaped("他说的话很多"), 1000, 34),
    ] {
        let mut pieces: Vec<_> = (0..50).map(|n| (first + 48 * n, chunk.clone())).collect();
        pieces.push((first + 48 * 49, format!("{STOP}{}{DONE}", usage(5, 70))));
        let record = Rig::new().play(&pieces);
        assert_eq!(
            record.tpot_most.or(record.tpot).unwrap().as_millis(),
            most,
            "{chunk}"
        );
    }
}

#[test]
fn a_count_for_which_the_text_has_no_room_does_not_vouch_for_the_pace() {
    for (chunk, tokens, most) in [
        ("好人", 150, 16),
        ("好人", 300, 8),
        ("id", 70, 48),
        ("it is", 120, 20),
        ("it is", 140, 24),
    ] {
        let mut pieces: Vec<_> = (0..50).map(|n| (100 + 48 * n, text(chunk))).collect();
        pieces.push((100 + 48 * 49, format!("{STOP}{}{DONE}", usage(5, tokens))));
        let record = Rig::new().play(&pieces);
        assert_eq!(
            record.tpot_most.unwrap().as_millis(),
            most,
            "{chunk} {tokens}"
        );
    }
}

#[test]
fn arguments_of_digits_may_have_had_a_token_each() {
    let call = |function: &str| delta(&format!(r#"{{"tool_calls":[{{"function":{function}}}]}}"#));
    let mut pieces = vec![(400, call(r#"{"name":"f"}"#))];
    pieces.extend((1..=8).map(|n| (400 + 90 * n, call(r#"{"arguments":"314"}"#))));
    pieces.push((1120, format!("{STOP}{}{DONE}", usage(5, 36))));
    let record = Rig::new().play(&pieces);
    assert_eq!(record.tpot_least, ms(30));
}

#[test]
fn each_choice_has_its_own_tags() {
    let of = |index: u32, text: &str| {
        sse(&[&json!({"choices": [{"index": index, "delta": {"content": text}}]}).to_string()])
    };
    let body =
        of(0, "<think>") + &of(1, "<think>") + &of(0, "</think>") + &of(1, "a") + &of(0, "b");
    assert_eq!(read(body).reasoning_chunks, Some(4));
}

#[test]
fn what_proves_to_be_no_tag_was_no_reasoning() {
    for start in ["\n\n", "<"] {
        assert_eq!(read(text(start) + &text("a")).reasoning_chunks, Some(0));
    }
    assert_eq!(read(text("<think>a") + STOP).reasoning_chunks, None);
}

#[test]
fn a_tool_call_begins_the_answer() {
    let read = read(text("<think>a") + &delta(r#"{"tool_calls":[{"function":{"name":"f"}}]}"#));
    assert_eq!(read.contents(), [Reasoning, Item]);
}

#[test]
fn a_document_is_the_answer_if_it_holds_any() {
    for (content, chunks) in [("<think>a</think> b", Some(0)), ("<think>a", None)] {
        let body = json!({"choices": [{"message": {"content": content}}]}).to_string();
        assert_eq!(read(body).reasoning_chunks, chunks);
    }
}

#[test]
fn a_closing_tag_alone_shows_that_the_template_opened_it() {
    let play = |pieces: [&str; 4]| {
        let mut timed: Vec<_> = (1..).map(|n| n * 100).zip(pieces.map(text)).collect();
        timed.push((400, format!("{STOP}{DONE}")));
        let record = Rig::new().play(&timed);
        (record.ttfa, record.answer_chunks)
    };
    assert_eq!(play(["a", "b", "\n</think>\n", "c"]), (ms(400), Some(1)));
    assert_eq!(
        play(["Use", " <think>", "</think>", "."]),
        (ms(100), Some(4))
    );
    assert_eq!(
        play(["<think>a</think>", "b", "</think>", "c"]),
        (ms(200), Some(3))
    );
}

#[test]
fn an_option_says_that_only_the_closing_tag_is_streamed() {
    let chunks = |starts_in_reasoning, body: &str| {
        let options = ReadOptions::new().starts_in_reasoning(starts_in_reasoning);
        Read::of(Reader::with_options(options), [body.as_bytes()]).reasoning_chunks
    };
    let body = ["a", "b</th", "ink>", "c"].map(text).concat();
    assert_eq!(
        (chunks(false, &body), chunks(true, &body)),
        (Some(0), Some(3))
    );
    let parsed_by_the_server = delta(r#"{"reasoning":"a"}"#) + &text("b");
    assert_eq!(chunks(true, &parsed_by_the_server), Some(1));
}

#[test]
fn a_summary_does_not_stand_for_the_tokens_of_the_reasoning() {
    let responses = [
        r#"{"type":"response.reasoning_summary_text.delta","delta":"Weighing the options"}"#,
        r#"{"type":"response.output_text.delta","delta":"a"}"#,
        r#"{"type":"response.completed","response":{"usage":{"output_tokens":404,"output_tokens_details":{"reasoning_tokens":400}}}}"#,
    ];
    let gemini = [
        r#"{"candidates":[{"content":{"parts":[{"text":"Weighing the options","thought":true}]}}],"usageMetadata":{"thoughtsTokenCount":400}}"#,
        r#"{"candidates":[{"content":{"parts":[{"text":"a"}]}}]}"#,
        r#"{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"candidatesTokenCount":4}}"#,
    ];
    let anthropic = [
        r#"{"type":"content_block_delta","delta":{"thinking":"Weighing the options"}}"#,
        r#"{"type":"content_block_delta","delta":{"text":"a"}}"#,
        r#"{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":404,"output_tokens_details":{"thinking_tokens":400}}}"#,
    ];
    let openrouter = [
        r#"{"choices":[{"delta":{"reasoning":"So","reasoning_details":[{"summary":"So"}]}}]}"#,
        r#"{"choices":[{"delta":{"content":"a"}}]}"#,
        r#"{"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"completion_tokens":404,"completion_tokens_details":{"reasoning_tokens":400}}}"#,
    ];
    for [summary, token, end] in [responses, gemini, anthropic, openrouter] {
        let tokens = [1400, 2000, 2600, 3200].map(|at| (at, token));
        let events = [&[(800, summary)], &tokens[..], &[(3200, end)]].concat();
        let pieces: Vec<_> = events.iter().map(|&(at, it)| (at, sse(&[it]))).collect();
        assert_eq!(Rig::new().play(&pieces).tpot, ms(600), "{summary}");
    }
}

#[test]
fn a_summary_in_long_chunks_counts_by_its_length() {
    let thinking = r#"{"type":"content_block_delta","delta":{"thinking":§}}"#;
    let (ten_tokens, twenty) = ("abc ".repeat(10), "abc ".repeat(20));
    let body = events(thinking, &["So", &ten_tokens, &ten_tokens, &twenty]);
    for (reasoning, hidden) in [(100, 59), (30, 0)] {
        let usage =
            json!({"output_tokens": 100, "output_tokens_details": {"thinking_tokens": reasoning}});
        let end = json!({"type": "message_delta", "usage": usage}).to_string();
        let read = read(body.clone() + &sse(&[&end]));
        assert_eq!(read.reported(|usage| usage.unstreamed_tokens), Some(hidden));
        assert_eq!(
            read.reported(|usage| usage.reasoning_tokens),
            Some(reasoning)
        );
    }
}

#[test]
fn reasoning_in_tags_is_not_hidden() {
    let usage = r#"{"choices":[],"usage":{"completion_tokens":5,"completion_tokens_details":{"reasoning_tokens":3}}}"#;
    let read = read(text("<think>a</think>") + &text("b") + &sse(&[usage]) + DONE);
    assert_eq!(read.reported(|usage| usage.unstreamed_tokens), Some(0));
}

#[test]
fn a_reader_waits_only_for_an_answer_that_has_text() {
    let thought = delta(r#"{"reasoning_content":"a"}"#);
    let image = delta(r#"{"images":[{"image_url":{"url":"data:"}}]}"#);
    let words = text("a");
    for (events, wait) in [
        ([&thought, &thought, &thought], None),
        ([&thought, &image, &image], None),
        ([&image, &image, &image], None),
        ([&thought, &image, &words], ms(300 - 50)),
    ] {
        let slo = goodput::Slo::builder().reader_wait(ms(100).unwrap());
        let [first, second, third] = events.map(String::as_str);
        let pieces = [
            (0, first),
            (300, second),
            (600, third),
            (600, STOP),
            (600, DONE),
        ];
        let record = Rig::with(slo.build().unwrap()).play(&pieces);
        assert_eq!(record.reader_wait, wait, "{events:?}");
    }
}
