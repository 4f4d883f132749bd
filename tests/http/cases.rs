//! Inputs that other tools got wrong. Times are milliseconds from arrival.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use goodput::{Outcome, Slo};
use http::Response;
use http_body_util::Empty;
use tower::{Layer, Service, service_fn};

use crate::reading::{DONE, ROLE, STOP, WHOLE, delta, sse, text, usage};
use crate::rig::{Rig, SSE, ms, post};

#[test]
fn role_usage_and_done_are_not_chunks() {
    let record = Rig::new().play(&[
        (5, ROLE),
        (100, &text("a")),
        (120, &text("b")),
        (300, &usage(7, 2)),
        (310, DONE),
    ]);
    assert_eq!(
        [
            record.ttft,
            record.ttlt,
            record.tpot,
            record.p99_gap,
            record.e2e
        ],
        [100, 120, 20, 20, 310].map(ms)
    );
    assert_eq!(
        (record.chunks, record.outcome),
        (Some(2), Outcome::Completed)
    );
}

#[test]
fn reasoning_ends_the_wait_for_the_first_token() {
    let thought = delta(r#"{"reasoning_content":"Hm"}"#);
    let record = Rig::new().play(&[(100, &thought), (120, &thought), (900, &text("Yes"))]);
    assert_eq!(record.ttft, ms(100));
}

#[test]
fn a_tool_call_alone_is_output() {
    let name = delta(r#"{"tool_calls":[{"index":0,"function":{"name":"add","arguments":""}}]}"#);
    let arguments = delta(r#"{"tool_calls":[{"index":0,"function":{"arguments":"{}"}}]}"#);
    let record = Rig::new().play(&[
        (100, name),
        (120, arguments.clone()),
        (140, arguments + DONE),
    ]);
    assert_eq!(
        (record.ttft, record.chunks, record.outcome),
        (ms(100), Some(3), Outcome::Completed)
    );
}

const MESSAGE_START: &str =
    r#"{"type":"message_start","message":{"usage":{"input_tokens":50,"output_tokens":1}}}"#;
const TEXT_DELTA: &str =
    r#"{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"a"}}"#;
const MESSAGE_STOP: &str = r#"{"type":"message_stop"}"#;

#[test]
fn message_start_and_stop_are_not_chunks() {
    let events = [
        (10, MESSAGE_START),
        (200, TEXT_DELTA),
        (2000, TEXT_DELTA),
        (2005, MESSAGE_STOP),
    ];
    let record = Rig::new().play(&events.map(|(at, payload)| (at, sse(&[payload]))));
    assert_eq!(
        [record.ttft, record.ttlt, record.e2e],
        [200, 2000, 2005].map(ms)
    );
}

#[test]
fn the_clock_runs_from_arrival_to_the_end_not_to_the_headers() {
    let rig = Rig::new();
    let source = crate::rig::Source::default();
    let mut service = rig.layer.layer(service_fn(async |_| {
        Ok::<_, Infallible>(Response::new(source.clone()))
    }));
    let future = service.call(post("/", ()));
    rig.at(20);
    let mut body = future.now_or_never().unwrap().unwrap().into_body();
    for (at, piece) in [(100, text("a")), (3000, text("b") + DONE)] {
        rig.at(at);
        source.pass_through(&mut body, piece);
    }
    let record = rig.only_record();
    assert_eq!((record.ttft, record.e2e), (ms(100), ms(3000)));
}

#[test]
fn running_totals_are_not_added_up() {
    let mut pieces: Vec<_> = (0..11).map(|n| (100 + 20 * n, text("a"))).collect();
    pieces[4].1 += &usage(3, 5);
    pieces[10].1 += &(usage(3, 11) + DONE);
    let record = Rig::new().play(&pieces);
    assert_eq!((record.output_tokens, record.tpot), (Some(11), ms(20)));
}

#[test]
fn a_later_usage_keeps_the_fields_that_it_leaves_out() {
    let last = r#"{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":300}}"#;
    let record = Rig::new().play(&[(1, sse(&[MESSAGE_START, TEXT_DELTA, last, MESSAGE_STOP]))]);
    assert_eq!(
        (record.input_tokens, record.output_tokens),
        (Some(50), Some(300))
    );
}

#[test]
fn an_early_usage_does_not_stand_for_the_chunks_after_it() {
    let rig = Rig::new();
    let mut response = rig.respond(200, SSE);
    response.pass(sse(&[MESSAGE_START]));
    for n in 1..=200 {
        rig.at(10 * n);
        response.pass(sse(&[TEXT_DELTA]));
    }
    drop(response);
    let record = rig.only_record();
    assert_eq!(
        (record.outcome, record.output_tokens, record.tpot),
        (Outcome::Cancelled, Some(200), ms(10))
    );
}

#[test]
fn an_event_split_inside_a_character_is_one_chunk_at_its_last_piece() {
    let event = text("€");
    let (first, second) = event.as_bytes().split_at(event.find('€').unwrap() + 1);
    let record = Rig::new().play(&[(100, first), (101, second)]);
    assert_eq!((record.chunks, record.ttft), (Some(1), ms(101)));
}

#[test]
fn an_error_inside_a_200_fails_even_before_done() {
    let record = Rig::new().play(&[
        (100, text("a")),
        (110, sse(&[r#"{"error":{"message":"oom"}}"#])),
        (120, DONE.into()),
    ]);
    assert_eq!(
        (record.outcome, record.status, record.e2e),
        (Outcome::Failed, Some(200), ms(110))
    );
}

#[test]
fn a_clean_end_with_no_finish_is_cut_off() {
    assert_eq!(
        Rig::new()
            .play(&[(100, text("a")), (120, text("b"))])
            .outcome,
        Outcome::CutOff
    );
}

#[test]
fn closing_on_done_or_after_the_finish_reason_is_no_cancellation() {
    for last in [DONE, "data: [DONE]\n", STOP] {
        let rig = Rig::new();
        let mut response = rig.respond(200, SSE);
        response.pass(text("a") + last);
        drop(response);
        assert_eq!(rig.only_record().outcome, Outcome::Completed);
    }
}

#[test]
fn closing_before_the_headers_is_one_cancellation() {
    let rig = Rig::new();
    let never = |_| std::future::pending::<Result<Response<Empty<Bytes>>, Infallible>>();
    assert!(
        rig.layer
            .layer(service_fn(never))
            .call(post("/", ()))
            .now_or_never()
            .is_none()
    );
    assert_eq!(rig.only_record().outcome, Outcome::Cancelled);
}

#[test]
fn text_that_looks_like_framing_is_ordinary_output() {
    let texts = [
        "[DONE]",
        "\n\ndata: [DONE]\n\n",
        r#""error":{"message":"x"}"#,
        r#""},"finish_reason":"stop"#,
        "data:",
        "error",
    ];
    let record = Rig::new().play(&texts.map(|words| (1, text(words))));
    assert_eq!(
        (record.chunks, record.outcome, record.finish),
        (Some(6), Outcome::CutOff, None)
    );
}

#[test]
fn a_callers_mistake_is_excluded_and_a_hang_up_is_not() {
    let rig = Rig::new();
    rig.respond(200, SSE).pass(text("a") + DONE);
    rig.respond(400, &[]).close();
    rig.respond(200, SSE).pass(text("a"));
    rig.respond(500, &[]).close();
    let outcomes: Vec<_> = rig
        .settled()
        .iter()
        .map(|done| done.record().outcome)
        .collect();
    assert_eq!(
        outcomes,
        [
            Outcome::Completed,
            Outcome::Invalid,
            Outcome::Cancelled,
            Outcome::Failed
        ]
    );
    assert_eq!(
        rig.monitor.snapshot().classes["default"].main.attainment,
        Some(1.0 / 3.0)
    );
}

#[test]
fn a_reply_that_is_not_streamed_is_one_chunk_at_its_end() {
    let rig = Rig::with(
        Slo::builder()
            .ttft(Duration::from_millis(200))
            .build()
            .unwrap(),
    );
    let mut response = rig.respond(200, &[("content-type", "application/json")]);
    response.pass(&WHOLE[..90]);
    rig.at(5000);
    response.pass(&WHOLE[90..]);
    response.close();
    let record = rig.only_record();
    assert_eq!(
        (record.ttft, record.chunks, record.output_tokens),
        (ms(5000), Some(1), Some(9))
    );
    assert_eq!((record.streamed, record.tpot), (Some(false), None));
    assert_eq!(rig.settled()[0].verdict().to_string(), "unjudged: e2e");
}

#[test]
fn events_of_one_read_share_one_time() {
    use std::sync::atomic::{AtomicU32, Ordering};
    let (start, reads) = (std::time::Instant::now(), AtomicU32::new(0));
    let restless = goodput::Clock::from_fn(move || {
        start + Duration::from_millis(1) * reads.fetch_add(1, Ordering::Relaxed)
    });
    let monitor = goodput::Monitor::builder(Slo::builder().completion_only().build().unwrap())
        .clock(restless)
        .build()
        .unwrap();
    let bytes = futures_util::stream::iter([Ok::<_, Infallible>(text("a").repeat(5) + DONE)]);
    let mut body = goodput::http::track_response(
        monitor.start(),
        http::StatusCode::OK,
        &http::HeaderMap::new(),
        bytes,
    );
    futures_util::StreamExt::next(&mut body)
        .now_or_never()
        .unwrap();
    let record = body.tracker().handle().settled().unwrap().record();
    assert_eq!((record.chunks, record.ttlt), (Some(5), record.ttft));
}

#[test]
fn tpot_divides_by_the_tokens_that_came_after_the_first_chunk() {
    let gemini = |count: u64, finish: &str| {
        sse(&[&format!(
            r#"{{"candidates":[{{"content":{{"parts":[{{"text":"a"}}]}}{finish}}}],"usageMetadata":{{"candidatesTokenCount":{count},"thoughtsTokenCount":500}}}}"#
        )])
    };
    let record = Rig::new().play(&[
        (100, gemini(10, "")),
        (300, gemini(20, r#","finishReason":"STOP""#)),
    ]);
    assert_eq!((record.output_tokens, record.tpot), (Some(520), ms(20)));

    let both = sse(&[
        r#"{"choices":[{"index":0,"delta":{"content":"a"}}]}"#,
        r#"{"choices":[{"index":1,"delta":{"content":"a"}}]}"#,
    ]);
    let record = Rig::new().play(&[
        (100, both.clone()),
        (130, both.clone()),
        (160, both + &usage(1, 6) + DONE),
    ]);
    assert_eq!((record.output_tokens, record.tpot), (Some(6), ms(30)));
}

#[test]
fn the_silence_after_the_last_chunk_ends_with_the_finish_reason() {
    let record = Rig::new().play(&[
        (100, text("a")),
        (150, STOP.into()),
        (9000, usage(1, 1) + DONE),
    ]);
    assert_eq!((record.max_gap, record.e2e), (ms(50), ms(9000)));
}
