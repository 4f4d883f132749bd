//! What the layer and the client's reader pass on from a body: its own words, and its reasoning.

use std::convert::Infallible;

use futures_util::{FutureExt, StreamExt, stream};
use goodput::http::track_response;
use goodput::wire::ReadOptions;
use goodput::{Config, Finish, Outcome, Record};
use http::{HeaderMap, StatusCode};

use crate::reading::{DONE, STOP, delta, gzip, sse, text};
use crate::rig::{Rig, SSE, ms};

const PLAIN: &str = "class.chat.completion_only = true\n";
const OWN_WORDS: &str = r#"
    class.chat.completion_only = true
    statuses = { 402 = "rejected", 307 = "failed" }
    finish_words = { drained = "cut_off", spent = "length" }
"#;

fn finish(word: &str) -> String {
    sse(&[&format!(
        r#"{{"choices":[{{"index":0,"delta":{{}},"finish_reason":"{word}"}}]}}"#
    )])
}

/// The record of one response, which must be the same through the layer and the client's reader.
fn record_of(config: &str, options: ReadOptions, status: u16, pieces: &[(u64, Vec<u8>)]) -> Record {
    let [mut server, client] = [(); 2].map(|()| Rig::with(Config::from_toml(config).unwrap()));
    server.layer = server.layer.read_options(options.clone());
    let mut response = server.respond(status, &[]);
    for (millis, piece) in pieces {
        server.at(*millis);
        response.pass(piece);
    }
    response.close();

    let body = stream::iter(pieces).map(|(millis, piece)| {
        client.at(*millis);
        Ok::<_, Infallible>(piece)
    });
    let status = StatusCode::from_u16(status).unwrap();
    let body = track_response(client.monitor.start(), status, &HeaderMap::new(), body);
    body.read_options(options).count().now_or_never().unwrap();

    let (mut at_server, at_client) = (server.only_record(), client.only_record());
    (at_server.started_at, at_server.route) = (at_client.started_at, None);
    assert_eq!(at_server, at_client);
    at_client
}

#[test]
fn a_config_gives_statuses_their_outcomes() {
    for (status, built_in, own) in [
        (402, Outcome::Invalid, Outcome::Rejected),
        (307, Outcome::Unreadable, Outcome::Failed),
        (503, Outcome::Rejected, Outcome::Rejected),
    ] {
        let outcome = |config| record_of(config, ReadOptions::new(), status, &[]).outcome;
        assert_eq!([PLAIN, OWN_WORDS].map(outcome), [built_in, own]);
    }
}

#[test]
fn a_finish_word_that_could_be_an_echo_has_its_meaning_but_is_not_kept() {
    for (word, outcome) in [
        ("sk-abcdef", Outcome::Completed),
        ("hunter", Outcome::Completed),
        ("error in: my prompt", Outcome::Failed),
    ] {
        let body = text("a") + &finish(word) + DONE;
        let record = record_of(PLAIN, ReadOptions::new(), 200, &[(0, body.into())]);
        assert_eq!((record.outcome, record.finish_word), (outcome, None));
    }
}

#[test]
fn the_finish_word_is_kept_and_a_config_gives_it_its_meaning() {
    for (config, word, outcome, meaning) in [
        (PLAIN, "tool_calls", Outcome::Completed, Some(Finish::Stop)),
        (PLAIN, "repetition", Outcome::Completed, Some(Finish::Other)),
        (PLAIN, "EngineCrashed", Outcome::Failed, None),
        (PLAIN, "error", Outcome::Failed, None),
        (OWN_WORDS, "spent", Outcome::Completed, Some(Finish::Length)),
        (OWN_WORDS, "drained", Outcome::CutOff, None),
    ] {
        let body = text("a") + &finish(word) + DONE;
        let record = record_of(config, ReadOptions::new(), 200, &[(0, body.into())]);
        assert_eq!(
            (record.outcome, record.finish, record.finish_word.as_deref()),
            (outcome, meaning, Some(word))
        );
    }
}

#[test]
fn a_request_keeps_the_words_of_the_config_that_it_began_with() {
    let rig = Rig::with(Config::from_toml(OWN_WORDS).unwrap());
    let tracker = rig.monitor.start();
    let mut response = rig.respond(200, SSE);
    rig.monitor
        .reload(Config::from_toml(PLAIN).unwrap())
        .unwrap();

    response.pass(text("a") + &finish("drained") + DONE);
    drop(response);
    let nothing = stream::empty::<Result<&[u8], Infallible>>();
    drop(track_response(
        tracker,
        StatusCode::PAYMENT_REQUIRED,
        &HeaderMap::new(),
        nothing,
    ));
    drop(rig.respond(402, &[]));
    let outcomes: Vec<_> = rig
        .settled()
        .iter()
        .map(|done| done.record().outcome)
        .collect();
    assert_eq!(
        outcomes,
        [Outcome::CutOff, Outcome::Rejected, Outcome::Invalid]
    );
}

#[test]
fn a_body_that_breaks_after_output_is_a_miss() {
    let line = "{\"model\":\"m\",\"response\":\"a\",\"done\":false}\n";
    for (output, breakage, outcome) in [
        (gzip(text("a").as_bytes()), "no more gzip", Outcome::CutOff),
        (line.into(), "<html>Bad Gateway</html>", Outcome::Failed),
    ] {
        let pieces = [(0, output), (10, breakage.into())];
        let record = record_of(PLAIN, ReadOptions::new(), 200, &pieces);
        assert_eq!((record.outcome, record.chunks), (outcome, Some(1)));
    }
}

#[test]
fn the_answer_begins_after_the_reasoning() {
    let thought = delta(r#"{"reasoning_content":"hm"}"#);
    let table = [
        ([thought.clone(), thought], false, 900, 1),
        ([text("<think>hm"), text("hm</think>")], false, 900, 1),
        ([text("hm"), text("hm</think>")], true, 900, 1),
        ([text("hm"), text("hm</think>")], false, 900, 1),
        ([text("hm"), text("hm")], false, 100, 3),
    ];
    for ([first, second], starts_in_reasoning, ttfa, answer_chunks) in table {
        let pieces = [(100, first), (120, second), (900, text("a") + STOP + DONE)];
        let options = ReadOptions::new().starts_in_reasoning(starts_in_reasoning);
        let record = record_of(
            PLAIN,
            options,
            200,
            &pieces.map(|(at, piece)| (at, piece.into())),
        );
        assert_eq!(
            (
                record.ttft,
                record.chunks,
                record.ttfa,
                record.answer_chunks
            ),
            (ms(100), Some(3), ms(ttfa), Some(answer_chunks))
        );
    }
}

#[test]
fn a_finish_reason_before_a_tool_does_not_end_the_turn() {
    for (rest, stays, outcome) in [
        ("", false, Outcome::Cancelled),
        ("", true, Outcome::CutOff),
        (STOP, false, Outcome::Completed),
        (DONE, true, Outcome::Completed),
    ] {
        let rig = Rig::new();
        let tracker = rig.monitor.start();
        let request = tracker.handle().clone();
        let pieces = stream::iter([text("a") + STOP, rest.into()]).map(Ok::<_, Infallible>);
        let mut body = track_response(tracker, StatusCode::OK, &HeaderMap::new(), pieces);
        body.next().now_or_never().unwrap();
        drop(request.pause("tool"));
        for _ in 0..=usize::from(stays) {
            body.next().now_or_never().unwrap();
        }
        drop(body);
        assert_eq!(rig.only_record().outcome, outcome, "{rest}");
    }
}
