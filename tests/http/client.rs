//! The reader around a client's stream of bytes.

use futures_util::stream::FusedStream;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use goodput::Outcome;
use goodput::http::{ResponseStream, track_response};
use goodput::wire::ReadOptions;
use http::{HeaderMap, StatusCode};

use crate::reading::{DONE, sse, text};
use crate::rig::{Rig, ms};

type Item = Result<String, &'static str>;

fn track(
    rig: &Rig,
    status: u16,
    items: &[Item],
) -> ResponseStream<impl FusedStream<Item = Item> + use<>> {
    let status = StatusCode::from_u16(status).unwrap();
    track_response(
        rig.monitor.start(),
        status,
        &HeaderMap::new(),
        stream::iter(items.to_vec()).fuse(),
    )
}

#[test]
fn items_pass_unchanged_and_the_servers_message_is_kept() {
    let error = r#"{"error":{"message":"no \"room\""}}"#;
    let table = [
        (
            200,
            vec![Ok(text("a")), Ok(DONE.into())],
            Outcome::Completed,
            None,
        ),
        (200, vec![Ok(text("a"))], Outcome::CutOff, None),
        (
            200,
            vec![Ok(text("a")), Err("reset")],
            Outcome::Failed,
            None,
        ),
        (
            200,
            vec![Ok(text("a")), Ok(sse(&[error]))],
            Outcome::Failed,
            Some("no \"room\""),
        ),
        (
            429,
            vec![Ok(error[..9].into()), Ok(error[9..].into())],
            Outcome::Rejected,
            Some("no \"room\""),
        ),
        (502, vec![Ok("<html>".into())], Outcome::Failed, None),
        (
            200,
            vec![Ok("<answer>".into())],
            Outcome::Unreadable,
            Some("the body is neither server-sent events nor JSON objects"),
        ),
    ];
    for (status, items, outcome, message) in table {
        let rig = Rig::new();
        let mut body = track(&rig, status, &items);
        assert_eq!(body.size_hint(), (items.len(), Some(items.len())));
        assert_eq!(
            body.by_ref().collect::<Vec<_>>().now_or_never().unwrap(),
            items
        );
        assert!(body.is_terminated());
        assert_eq!(
            (rig.only_record().outcome, body.error()),
            (outcome, message)
        );
    }
}

#[test]
fn the_caller_can_leave_or_time_out() {
    for outcome in [Outcome::Cancelled, Outcome::TimedOut] {
        let rig = Rig::new();
        let mut body = track(&rig, 200, &[Ok(text("a")), Ok(DONE.into())]);
        rig.at(70);
        body.next().now_or_never().unwrap();
        if outcome == Outcome::TimedOut {
            body.tracker_mut().end(outcome);
        }
        drop(body);
        let record = rig.only_record();
        assert_eq!((record.outcome, record.ttft), (outcome, ms(70)));
    }
}

#[test]
fn the_size_limit_can_be_set() {
    let rig = Rig::new();
    let body = track(&rig, 200, &[Ok(text("a") + DONE)])
        .read_options(ReadOptions::new().max_event_size(20));
    body.count().now_or_never().unwrap();
    assert_eq!(rig.only_record().outcome, Outcome::Unreadable);
}

#[test]
fn a_length_from_before_decompression_does_not_end_the_body() {
    let rig = Rig::new();
    let headers = HeaderMap::from_iter([(http::header::CONTENT_LENGTH, 10.into())]);
    let items = stream::iter([Item::Ok(text("a")), Ok(DONE.into())]);
    track_response(rig.monitor.start(), StatusCode::OK, &headers, items)
        .count()
        .now_or_never()
        .unwrap();
    assert_eq!(rig.only_record().outcome, Outcome::Completed);
}
