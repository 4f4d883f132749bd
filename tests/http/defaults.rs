//! A layer with nothing set, under the limits of the README.

use std::convert::Infallible;
use std::future::pending;

use bytes::Bytes;
use futures_util::FutureExt;
use goodput::http::{MonitorLayer, RequestBody};
use goodput::{Config, Objective, Outcome, Settled};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use tower::{Layer, Service, service_fn};

use crate::rig::{Rig, SSE, Source, ms, post};

const CHAT: &str = "/v1/chat/completions";
const WHOLE: &str = r#"{"object":"chat.completion","choices":[{"index":0,"message":{"content":"Hi"},"finish_reason":"stop"}],"usage":{"completion_tokens":101}}"#;

fn rig() -> Rig {
    let limits = "class.chat = { ttft = '1s', tpot = '40ms' }";
    let mut rig = Rig::with(Config::from_toml(limits).unwrap());
    rig.layer = MonitorLayer::new(rig.monitor.clone());
    rig
}

/// Has the handler read the request, and answer with `WHOLE` at this time.
fn call(rig: &Rig, request: Request<&'static str>, status: u16, millis: u64) {
    let mut service = rig
        .layer
        .layer(service_fn(async |request: Request<RequestBody<_>>| {
            request.into_body().collect().await?;
            rig.at(millis);
            rig.monitor.upkeep();
            let head = Response::builder().status(status);
            Ok::<_, Infallible>(head.body(Full::<Bytes>::from(WHOLE)).unwrap())
        }));
    let response = service.call(request.map(Full::<Bytes>::from));
    let body = response.now_or_never().unwrap().unwrap().into_body();
    body.collect().now_or_never().unwrap().unwrap();
}

#[test]
fn only_calls_to_a_model_are_measured() {
    let rig = rig();
    call(&rig, Request::get("/health").body("").unwrap(), 503, 0);
    call(&rig, post("/login", "{}"), 500, 0);
    call(&rig, Request::options(CHAT).body("").unwrap(), 204, 0);
    let named = Request::post(CHAT).header("x-request-id", "r-1");
    call(&rig, named.body("{}").unwrap(), 200, 0);
    assert_eq!(rig.only_record().id.as_deref(), Some("r-1"));
}

#[test]
fn an_id_that_repeats_the_callers_key_is_not_recorded() {
    let key = "sk-0123456789abcdef0123";
    for head in [
        Request::post(CHAT).header("authorization", format!("Bearer {key}")),
        Request::post(CHAT).header("cf-access-jwt-assertion", key),
        Request::post(format!("{CHAT}?apiKey={key}")),
    ] {
        let (rig, request) = (rig(), head.header("x-request-id", key).body("{}"));
        call(&rig, request.unwrap(), 200, 0);
        assert_eq!(rig.only_record().id, None);
    }
}

#[test]
fn what_the_caller_asked_for_decides_how_one_piece_is_judged() {
    for (body, millis, verdict) in [
        (r#"{"model":"m"}"#, 4000, "good"),
        (r#"{"stream":false}"#, 6000, "miss: e2e 6s > 5s"),
        (r#"{"stream":true}"#, 900, "good"),
        (r#"{"stream":true}"#, 4000, "miss: ttft 4s > 1s"),
    ] {
        let rig = rig();
        call(&rig, post(CHAT, body), 200, millis);
        assert_eq!(rig.settled()[0].verdict().to_string(), verdict, "{body}");
    }
}

#[test]
fn no_first_token_is_late_until_a_slow_upload_has_asked_for_a_stream() {
    let (rig, upload) = (rig(), Source::default());
    let mut service = rig
        .layer
        .layer(service_fn(async |request: Request<RequestBody<_>>| {
            let _ = request.into_body().collect().await;
            pending::<Result<Response<Full<Bytes>>, Infallible>>().await
        }));
    let mut call = Box::pin(service.call(post(CHAT, upload.clone())));
    for (piece, misses) in [(r#"{"prompt":"a"#, 0), (r#"b","stream":true}"#, 1)] {
        upload.give(Some(Ok(http_body::Frame::data(piece.into()))));
        assert!(call.as_mut().now_or_never().is_none());
        rig.at(3000);
        assert_eq!(rig.monitor.snapshot().classes["chat"].main.miss, misses);
    }
}

fn chunk(text: &str) -> String {
    let delta = format!(r#"{{"index":0,"delta":{{"content":"{text}"}}}}"#);
    format!("data: {{\"object\":\"chat.completion.chunk\",\"choices\":[{delta}]}}\n\n")
}

const STOP: &str =
    "data: {\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n";

#[test]
fn long_chunks_with_no_usage_leave_a_slow_pace_unjudged() {
    for (text, verdict) in [
        ("four more words!", "unjudged: tpot"),
        (" word", "miss: tpot 60ms > 40ms"),
        // Twelve bytes on the wire, and half as many in the text.
        (r"\n\n\n\n\n\n", "miss: tpot 60ms > 40ms"),
        (r"\u4f60\u597d", "unjudged: tpot"),
        (r#"\":\"a"#, "unjudged: tpot"),
    ] {
        let rig = rig();
        let mut response = rig.respond(200, SSE);
        for step in 0..10 {
            rig.at(step * 60);
            response.pass(chunk(text));
        }
        response.pass(STOP);
        response.close();
        assert_eq!(rig.settled()[0].verdict().to_string(), verdict, "{text}");
    }
}

#[test]
fn the_servers_count_is_shared_out_by_the_length_of_the_chunks() {
    let half = chunk(&" word".repeat(50));
    let usage = "data: {\"choices\":[],\"usage\":{\"completion_tokens\":100}}\n\n";
    let record = rig().play(&[(0, &*half), (3500, &half), (3500, STOP), (3500, usage)]);
    assert_eq!(record.tpot, ms(70));
}

fn tool_call(function: &str) -> String {
    let delta = format!(r#"{{"tool_calls":[{{"index":0,"function":{{{function}}}}}]}}"#);
    format!("data: {{\"choices\":[{{\"index\":0,\"delta\":{delta}}}]}}\n\n")
}

/// Plays chunks that the server counts as this many tokens.
fn counted(mut pieces: Vec<(u64, String)>, tokens: u64) -> Settled {
    let usage = format!(r#"{{"choices":[],"usage":{{"completion_tokens":{tokens}}}}}"#);
    let (end, _) = pieces[pieces.len() - 1];
    pieces.push((end, format!("{STOP}data: {usage}\n\n")));
    let rig = rig();
    rig.play(&pieces);
    rig.settled().remove(0)
}

#[test]
fn tokens_that_no_chunk_showed_never_turn_a_verdict_round() {
    let name = tool_call(r#""name":"get_weather","arguments":"""#);
    let arguments = |tokens| tool_call(&format!(r#""arguments":"{}""#, "abc".repeat(tokens)));
    // The first chunk, a later one, its tokens, and the tokens that are never streamed.
    let shapes = [
        (name.clone(), arguments(1), 1, [3, 8, 25, 70]),
        (name, arguments(4), 4, [3, 8, 25, 70]),
        (chunk("word"), chunk("word"), 1, [0, 3, 12, 500]),
        (chunk("word"), chunk(&"word".repeat(5)), 5, [0, 8, 300, 900]),
    ];
    for (first, later, size, hidden) in shapes {
        for (hidden, chunks) in hidden.into_iter().flat_map(|it| [(it, 2), (it, 12)]) {
            let grade = |pace: u64| {
                let later = (1..=chunks).map(|index| (pace * size * index, later.clone()));
                let pieces = std::iter::once((0, first.clone())).chain(later);
                let pieces = pieces.map(|(at, piece)| (at + pace * hidden, piece));
                let settled = counted(pieces.collect(), 1 + hidden + size * chunks);
                let verdict = settled.verdict();
                let has = |tpot| tpot == Objective::Tpot;
                (verdict.failed().any(has), verdict.unjudged().any(has))
            };
            let case = format!("{chunks} chunks of {size}, and {hidden} hidden: {first}");
            assert_eq!(grade(20), (false, false), "{case}");
            assert!(!grade(39).0, "{case}");
            assert_ne!(grade(45), (false, false), "{case}");
        }
    }
}

#[test]
fn hidden_reasoning_in_the_middle_of_an_answer_is_no_slow_pace() {
    let counts = r#"{"completion_tokens":84,"completion_tokens_details":{"reasoning_tokens":64}}"#;
    for (pace, thinking, verdict) in [
        (20, 1280, "unjudged: tpot"),
        (60, 0, "miss: tpot 60ms > 40ms"),
    ] {
        let at = |index: u64| pace * index + thinking * (index / 10);
        let mut pieces = Vec::from_iter((0..20).map(|index| (at(index), chunk("word"))));
        pieces.push((
            at(19),
            format!("{STOP}data: {{\"choices\":[],\"usage\":{counts}}}\n\n"),
        ));
        let rig = rig();
        rig.play(&pieces);
        assert_eq!(rig.settled()[0].verdict().to_string(), verdict);
    }
}

#[test]
fn a_count_that_the_text_cannot_hold_does_not_speed_up_its_pace() {
    let words = (0..20).map(|index| (100 * index, chunk("word")));
    let settled = counted(words.collect(), 520);
    assert_eq!(settled.record().tpot, ms(100));
    assert_eq!(settled.verdict().to_string(), "unjudged: tpot");
}

#[test]
fn a_tool_call_has_the_pace_at_which_it_was_generated() {
    let tpot = |pieces, tokens| counted(pieces, tokens).record().tpot;
    let ten_tokens = tool_call(&format!(r#""arguments":"{}""#, "word".repeat(10)));
    let in_two = vec![(0, ten_tokens.clone()), (200, ten_tokens.clone())];
    assert_eq!(tpot(in_two, 20), ms(20));

    // Fifteen tokens of the name and the framing come before the first chunk or after the last.
    let name = (0, tool_call(r#""name":"get_weather","arguments":"""#));
    let singly = (1..=10).map(|index| (20 * index, tool_call(r#""arguments":"abc""#)));
    let short = std::iter::once(name.clone()).chain(singly).collect();
    assert_eq!(tpot(short, 25), ms(20));
    assert_eq!(tpot(vec![name, (200, ten_tokens)], 24), ms(20));

    // With no count, the framing before a second call must not pass for one slow token.
    let piece = |at, text| (at, tool_call(text));
    let (name, argument) = (r#""name":"f""#, r#""arguments":"abc""#);
    let mut two_calls = Vec::new();
    for start in [0, 500] {
        two_calls.push(piece(start, name));
        two_calls.extend((1..=10).map(|index| piece(start + 20 * index, argument)));
    }
    two_calls.push((700, STOP.to_owned()));
    assert_eq!(rig().play(&two_calls).tpot, ms(20));

    // In Responses, the arguments may come whole with the name.
    let added = |bytes: usize| {
        let arguments = "a".repeat(bytes);
        let item = format!(r#"{{"type":"function_call","name":"fn","arguments":"{arguments}"}}"#);
        format!("data: {{\"type\":\"response.output_item.added\",\"item\":{item}}}\n\n")
    };
    let completed = r#"{"type":"response.completed","response":{"usage":{"output_tokens":275}}}"#;
    let end = format!("data: {completed}\n\n");
    let pieces = [(0, added(950)), (1500, added(50)), (1500, end)];
    assert_eq!(rig().play(&pieces).tpot, ms(60));

    // An image has no length, so the text before it must not be given its tokens.
    let image = r#"data: {"choices":[{"index":0,"delta":{"images":[{"type":"image_url"}]}}]}"#;
    let with_image = vec![(0, chunk("Here")), (2000, format!("{image}\n\n"))];
    assert_eq!(tpot(with_image, 101), ms(20));
}

#[test]
fn a_page_is_known_however_its_bytes_are_split() {
    for (body, outcome) in [
        ("\n\n<HTML>", Outcome::Failed),
        ("<!-- Back soon -->", Outcome::Failed),
        ("<hint>", Outcome::Unreadable),
    ] {
        let pieces = Vec::from_iter(body.bytes().map(|byte| (0, [byte])));
        assert_eq!(rig().play(&pieces).outcome, outcome, "{body}");
    }
}

#[test]
fn a_page_or_a_redirect_in_the_place_of_an_answer_has_failed() {
    let html = ("content-type", "text/html; charset=utf-8");
    let quota = (
        "x-amzn-errortype",
        "ServiceQuotaExceededException:http://internal",
    );
    let stream = chunk("Hi") + STOP;
    for (status, header, body, outcome) in [
        (200, html, "<html>Back soon</html>", Outcome::Failed),
        (200, ("server", "any"), "\n<!DOCTYPE html>", Outcome::Failed),
        (200, ("server", "any"), "<html lang=en>", Outcome::Failed),
        (200, ("server", "any"), "Plain text", Outcome::Unreadable),
        (200, html, &stream, Outcome::Completed),
        (302, html, "", Outcome::Failed),
        (307, html, "", Outcome::Unreadable),
        (400, quota, "", Outcome::Rejected),
        (400, (quota.0, "ValidationException"), "", Outcome::Invalid),
    ] {
        let rig = rig();
        let body = rig.respond_with(status, &[header], Full::<Bytes>::from(body.to_owned()));
        body.collect().now_or_never().unwrap().unwrap();
        assert_eq!(rig.only_record().outcome, outcome, "{status} {header:?}");
    }
}

#[test]
fn an_error_event_has_the_outcome_of_its_status_only_before_any_output() {
    for (error, outcome) in [
        (r#"{"code":400}"#, Outcome::Invalid),
        (r#"{"type":"invalid_request_error"}"#, Outcome::Invalid),
        (
            r#"{"type":"invalid_request_error","code":429}"#,
            Outcome::Rejected,
        ),
        (
            r#"{"type":"invalid_request_error","code":"rate_limit_exceeded"}"#,
            Outcome::Rejected,
        ),
        (
            r#"{"type":"invalid_request_error","code":"invalid_prompt"}"#,
            Outcome::Invalid,
        ),
        (r#"{"code":1002}"#, Outcome::Failed),
    ] {
        let error = format!("data: {{\"error\":{error}}}\n\n");
        assert_eq!(rig().play(&[(1, &error)]).outcome, outcome, "{error}");
        let late = rig().play(&[(1, &chunk("Hi")), (2, &error)]);
        assert_eq!(late.outcome, Outcome::Failed, "{error}");
    }
}

#[test]
fn data_that_is_not_understood_needs_a_finish_reason_and_broken_json_fails_anyway() {
    let (strange, broken) = ("data: {\"ret\":5}\n\n", "data: {\"choices\":[{\n\n");
    let (text, done) = (&*chunk("Hi"), "data: [DONE]\n\n");
    for (events, outcome) in [
        ([text, strange, text, done], Outcome::Failed),
        ([text, strange, STOP, done], Outcome::Completed),
        ([text, STOP, strange, done], Outcome::Completed),
        ([text, broken, STOP, done], Outcome::Failed),
    ] {
        let record = rig().play(&[(1, events.concat())]);
        assert_eq!(record.outcome, outcome, "{events:?}");
    }
}

#[test]
fn a_message_with_no_stop_reason_is_cut_off() {
    let delta = r#"{"type":"content_block_delta","delta":{"text":"Hi"}}"#;
    let stream = format!("data: {delta}\n\ndata: {{\"type\":\"message_stop\"}}\n\n");
    let whole = r#"{"type":"message","content":[{"text":"Hi"}],"stop_reason":null}"#;
    for body in [&stream, whole] {
        assert_eq!(rig().play(&[(1, body)]).outcome, Outcome::CutOff, "{body}");
    }
}

#[test]
fn hidden_tokens_cannot_outnumber_those_that_no_chunk_held() {
    let usage = r#"{"completion_tokens":11,"completion_tokens_details":{"reasoning_tokens":8}}"#;
    let mut pieces: Vec<_> = (0..11).map(|step| (step * 20, chunk("a"))).collect();
    pieces.push((
        200,
        format!("{STOP}data: {{\"choices\":[],\"usage\":{usage}}}\n\n"),
    ));
    assert_eq!(rig().play(&pieces).tpot, ms(20));
}
