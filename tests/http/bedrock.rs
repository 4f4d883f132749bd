//! Bedrock's binary framing, and the events in it.

use goodput::Finish::{Length, Stop};
use goodput::Outcome::{Completed, CutOff, Failed, Invalid, Rejected, TimedOut, Unreadable};
use goodput::wire::Content::{Item, Reasoning, Text};
use goodput::wire::{ReadOptions, Reader};

use crate::reading::{
    Read, binary_event, binary_exception, frame, gzip, headers, invoke_chunk, read, with_checksum,
};

const TEXT: &str = r#"{"delta":{"text":"a"}}"#;

fn text() -> Vec<u8> {
    binary_event("contentBlockDelta", TEXT)
}

fn stop() -> Vec<u8> {
    binary_event("messageStop", r#"{"stopReason":"end_turn"}"#)
}

#[test]
fn converse_is_whole_at_its_stop_and_ends_with_its_usage() {
    let deltas = [
        r#"{"reasoningContent":{"text":"a"}}"#,
        r#"{"reasoningContent":{"signature":"a"}}"#,
        r#"{"text":""}"#,
        r#"{"text":"a"}"#,
        r#"{"citation":{"title":"a"}}"#,
        r#"{"toolUse":{"input":"{"}}"#,
        r#"{"toolResult":[{"text":"a"}]}"#,
        r#"{"image":{"source":{"bytes":"AAAA"}}}"#,
    ];
    let event = |delta| binary_event("contentBlockDelta", &format!(r#"{{"delta":{delta}}}"#));
    let output = deltas.map(event).concat();
    assert_eq!(read(&output).outcome, CutOff);
    assert_eq!(read([output.clone(), stop()].concat()).outcome, Completed);

    let usage = r#"{"usage":{"inputTokens":1,"cacheReadInputTokens":20,"cacheReadInputTokenCount":20,"cacheWriteInputTokens":300,"outputTokens":7}}"#;
    let body = [output, stop(), binary_event("metadata", usage)].concat();
    let whole = read(&body);
    assert_eq!(whole.contents(), [Reasoning, Text, Item, Item]);
    assert_eq!(
        (whole.dialect, whole.streamed, whole.tokens()),
        (Some("bedrock-converse"), Some(true), (Some(321), Some(7)))
    );
    assert!(whole.events.last().unwrap().2.end);
    assert_eq!(read(gzip(&body)), whole);
}

#[test]
fn invoke_reads_each_models_own_events() {
    let table = [
        (
            r#"{"type":"content_block_delta","delta":{"text":"a"}}"#,
            r#""type":"message_delta","delta":{"stop_reason":"max_tokens"}"#,
        ),
        (
            r#"{"contentBlockDelta":{"delta":{"text":"a"}}}"#,
            r#""messageStop":{"stopReason":"max_tokens"}"#,
        ),
        (
            r#"{"choices":[{"delta":{"content":"a"}}]}"#,
            r#""choices":[{"delta":{},"finish_reason":"length"}]"#,
        ),
        (
            r#"{"generation":"a","stop_reason":null}"#,
            r#""generation":"","stop_reason":"length""#,
        ),
        (
            r#"{"outputs":[{"text":"a","stop_reason":null}]}"#,
            r#""outputs":[{"text":"","stop_reason":"length"}]"#,
        ),
        (
            r#"{"outputText":"a"}"#,
            r#""outputText":"","completionReason":"LENGTH""#,
        ),
        (
            r#"{"is_finished":false,"text":"a"}"#,
            r#""is_finished":true,"finish_reason":"MAX_TOKENS""#,
        ),
    ];
    let metrics =
        r#""amazon-bedrock-invocationMetrics":{"inputTokenCount":9,"outputTokenCount":2}"#;
    for (token, last) in table {
        let output = invoke_chunk(token).repeat(2);
        assert_eq!(read(&output).outcome, CutOff, "{token}");
        let read = read([output, invoke_chunk(&format!("{{{last},{metrics}}}"))].concat());
        assert_eq!(
            (read.dialect, read.chunks(), read.tokens(), read.finish()),
            (Some("bedrock-invoke"), 2, (Some(9), Some(2)), Some(Length)),
            "{token}"
        );
    }
    assert_eq!(read(invoke_chunk(r#"{"new":"a"}"#)).outcome, Unreadable);
}

#[test]
fn answers_that_are_not_streamed() {
    for body in [
        r#"{"output":{"message":{"content":[{"citationsContent":{"content":[{"text":"a"}]}}]}},"stopReason":"end_turn","usage":{"inputTokens":9,"outputTokens":2}}"#,
        r#"{"generation":"a","prompt_token_count":9,"generation_token_count":2,"stop_reason":"stop"}"#,
        r#"{"inputTextTokenCount":9,"results":[{"tokenCount":2,"outputText":"a","completionReason":"FINISH"}]}"#,
    ] {
        let read = read(body);
        assert_eq!(
            (read.streamed, read.chunks(), read.tokens(), read.finish()),
            (Some(false), 1, (Some(9), Some(2)), Some(Stop)),
            "{body}"
        );
    }
}

#[test]
fn an_exception_ends_the_response_as_its_status_would_unless_output_came_first() {
    for (name, first) in [
        ("internalServerException", Failed),
        ("modelStreamErrorException", Failed),
        ("validationException", Invalid),
        ("throttlingException", Rejected),
        ("serviceUnavailableException", Rejected),
        ("modelTimeoutException", TimedOut),
        ("somethingNew", Failed),
    ] {
        assert_eq!(read(binary_exception(name)).outcome, first, "{name}");
        let read = read([text(), stop(), binary_exception(name)].concat());
        assert_eq!(
            (read.outcome, read.error.as_deref(), read.finish_word()),
            (Failed, Some("boom"), Some(name))
        );
    }
    let error = headers(&[(":message-type", "error"), (":error-message", "boom")]);
    let read = read(frame(&error, b""));
    assert_eq!(
        (read.outcome, read.error.as_deref()),
        (Failed, Some("boom"))
    );
}

#[test]
fn headers_of_every_type_are_passed_over() {
    let mut all = headers(&[(":event-type", "contentBlockDelta")]);
    for (kind, len) in [
        (0, 0),
        (1, 0),
        (2, 1),
        (3, 2),
        (4, 4),
        (5, 8),
        (6, 2),
        (8, 8),
        (9, 16),
    ] {
        all.extend([&[1, b'x', kind][..], &vec![0; len]].concat());
    }
    assert_eq!(read(frame(&all, TEXT.as_bytes())).chunks(), 1);
    for broken in [&[1, b'x', 10][..], &[1, b'x', 7, 0, 9], &[9]] {
        assert_eq!(read(frame(broken, b"")).outcome, Failed);
    }
    assert_eq!(
        read(binary_event("chunk", r#"{"bytes":"*"}"#)).outcome,
        Failed
    );
}

#[test]
fn any_flipped_bit_fails_the_stream_at_that_frame() {
    for bit in 0..text().len() * 8 {
        let mut damaged = text();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let read = read([text(), damaged, stop()].concat());
        assert_eq!((read.chunks(), read.outcome), (1, Failed), "bit {bit}");
    }
}

#[test]
fn a_bad_length_is_refused_from_its_first_twelve_bytes() {
    for (total, headers, outcome) in [
        (0, 0, Failed),
        (15, 0, Failed),
        (100, 85, Failed),
        (100, u32::MAX, Failed),
        ((16 << 20) + 1, 0, Unreadable),
        (u32::MAX, 0, Unreadable),
    ] {
        let prelude = with_checksum(&[total, headers].map(u32::to_be_bytes).concat());
        let mut reader = Reader::new();
        reader.read(&text(), |_, _| {});
        reader.read(&prelude, |_, _| {});
        assert_eq!(reader.outcome(), Some(outcome), "{total} {headers}");
    }
}

#[test]
fn a_frame_has_the_size_limit_of_an_event() {
    let body = [text(), stop()].concat();
    let largest = text().len().max(stop().len());
    for (limit, outcome) in [(largest, Completed), (largest - 1, Unreadable)] {
        for size in [1, 7, body.len()] {
            let reader = Reader::with_options(ReadOptions::new().max_event_size(limit));
            assert_eq!(Read::of(reader, body.chunks(size)).outcome, outcome);
        }
    }
}

#[test]
fn a_declared_length_reserves_no_memory() {
    let prelude = with_checksum(&[16 << 20, 0].map(u32::to_be_bytes).concat());
    let mut reader = Reader::new();
    let memory = allocation_counter::measure(|| reader.read(&prelude, |_, _| {}));
    assert!(memory.bytes_max < 1024, "{memory:?}");
    assert_eq!(reader.end(|_, _| {}), CutOff);
}
