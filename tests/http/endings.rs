//! One test for each way in which a measured response can end.

use std::convert::Infallible;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use goodput::{Finish, Outcome};
use http::{HeaderMap, Request, Response};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, Empty, Full, StreamBody};
use tower::{Layer, Service, service_fn};

use crate::reading::{DONE, STOP, WHOLE, gzip, sse, text};
use crate::rig::{Rig, SSE, ms, post};

#[test]
fn statuses_map_to_outcomes_and_their_bodies_pass() {
    let table: [(&[u16], Outcome); 5] = [
        (&[400, 401, 404, 413, 422], Outcome::Invalid),
        (&[408, 504], Outcome::TimedOut),
        (&[429, 503, 529], Outcome::Rejected),
        (&[301, 302, 500, 502, 599], Outcome::Failed),
        (&[101, 204, 307, 308], Outcome::Unreadable),
    ];
    for (statuses, outcome) in table {
        for &status in statuses {
            let rig = Rig::new();
            rig.respond(status, SSE).pass(text("a") + DONE);
            let record = rig.only_record();
            assert_eq!(
                (record.outcome, record.status, record.chunks),
                (outcome, Some(status), Some(0))
            );
        }
    }
}

#[test]
fn a_service_error_fails_and_passes() {
    let rig = Rig::new();
    let mut service = rig.layer.layer(service_fn(async |_| {
        Err::<Response<Empty<Bytes>>, _>("broken")
    }));
    assert_eq!(
        service
            .call(post("/", ()))
            .now_or_never()
            .unwrap()
            .unwrap_err(),
        "broken"
    );
    assert_eq!(rig.only_record().outcome, Outcome::Failed);
}

#[test]
fn a_body_error_fails_and_passes_even_after_the_finish_reason() {
    for before in [text("a"), text("a") + STOP] {
        let rig = Rig::new();
        let mut response = rig.respond(200, SSE);
        response.pass(before);
        let polled = response.poll(Some(Err(io::ErrorKind::ConnectionReset.into())));
        assert_eq!(
            polled.unwrap().unwrap_err().kind(),
            io::ErrorKind::ConnectionReset
        );
        assert_eq!(rig.only_record().outcome, Outcome::Failed);
    }
}

#[test]
fn nothing_after_the_end_marker_counts() {
    let rig = Rig::new();
    let mut response = rig.respond(200, SSE);
    response.pass(text("a") + DONE + &text("b"));
    rig.at(500);
    response.poll(Some(Err(io::ErrorKind::ConnectionReset.into())));
    let record = rig.only_record();
    assert_eq!(
        (record.outcome, record.chunks, record.e2e),
        (Outcome::Completed, Some(1), ms(0))
    );
}

#[test]
fn trailers_pass_and_end_the_body() {
    let rig = Rig::new();
    let mut response = rig.respond(200, SSE);
    response.pass(text("a"));
    let trailers = HeaderMap::from_iter([(http::header::ETAG, "x".parse().unwrap())]);
    let polled = response.poll(Some(Ok(Frame::trailers(trailers.clone()))));
    assert_eq!(polled.unwrap().unwrap().into_trailers().unwrap(), trailers);
    assert_eq!(rig.only_record().outcome, Outcome::CutOff);
}

#[test]
fn reaching_the_content_length_ends_the_body() {
    let (rig, body) = (Rig::new(), text("a"));
    let mut response = rig.respond(200, &[("content-length", &body.len().to_string())]);
    response.pass(&body[..9]);
    assert!(rig.settled().is_empty());
    response.pass(&body[9..]);
    assert_eq!(rig.only_record().outcome, Outcome::CutOff);
}

#[test]
fn the_size_hint_and_the_end_of_stream_pass_and_the_last_frame_ends_the_body() {
    let rig = Rig::new();
    let mut body = rig.respond_with(200, &[], Full::new(Bytes::from(WHOLE)));
    assert_eq!(
        (body.size_hint().exact(), body.is_end_stream()),
        (Some(WHOLE.len() as u64), false)
    );
    body.frame().now_or_never().unwrap();
    assert_eq!(
        (body.size_hint().exact(), body.is_end_stream()),
        (Some(0), true)
    );
    assert_eq!(rig.only_record().outcome, Outcome::Completed);
}

#[test]
fn an_empty_body_is_cut_off_only_if_an_answer_was_promised() {
    for (headers, outcome) in [(SSE, Outcome::CutOff), (&[], Outcome::Unreadable)] {
        let rig = Rig::new();
        let _never_polled = rig.respond_with(200, headers, Empty::<Bytes>::new());
        assert_eq!(rig.only_record().outcome, outcome);
    }
}

#[test]
fn a_body_that_the_method_forbids_is_no_cancellation() {
    for method in ["HEAD", "CONNECT"] {
        let rig = Rig::new();
        let handler = async |_| Ok::<_, Infallible>(Response::new(WHOLE.to_owned()));
        let request = Request::builder().method(method).body(()).unwrap();
        drop(
            rig.layer
                .layer(service_fn(handler))
                .call(request)
                .now_or_never(),
        );
        assert_eq!(rig.only_record().outcome, Outcome::Unreadable);
    }
}

#[test]
fn leaving_while_a_second_choice_is_open_is_a_cancellation() {
    let rig = Rig::new();
    rig.respond(200, SSE)
        .pass(text("a") + STOP + &sse(&[r#"{"choices":[{"index":1,"delta":{"content":"b"}}]}"#]));
    assert_eq!(rig.only_record().outcome, Outcome::Cancelled);
}

#[test]
fn a_caught_panic_in_the_handler_or_the_body_is_dropped_not_cancelled() {
    let rig = Rig::new();
    // Not an async closure, which crashes incremental builds of Rust 1.95 here.
    async fn handler<R>(_: R) -> Result<Response<Empty<Bytes>>, Infallible> {
        panic!("on purpose")
    }
    let mut future = Box::pin(rig.layer.layer(service_fn(handler)).call(post("/", ())));
    assert!(catch_unwind(AssertUnwindSafe(|| future.as_mut().now_or_never())).is_err());
    drop(future);
    assert_eq!(rig.only_record().outcome, Outcome::Dropped);

    let rig = Rig::new();
    let frames = stream::repeat_with(|| -> io::Result<Frame<Bytes>> { panic!("on purpose") });
    let mut body = rig.respond_with(200, SSE, StreamBody::new(frames));
    assert!(catch_unwind(AssertUnwindSafe(|| body.frame().now_or_never())).is_err());
    drop(body);
    assert_eq!(rig.only_record().outcome, Outcome::Dropped);
}

#[test]
fn gzip_is_read_and_passes_compressed() {
    let rig = Rig::new();
    let mut response = rig.respond(200, &[("content-encoding", "GZIP")]);
    response.pass(gzip((text("a") + STOP + DONE).as_bytes()));
    let record = rig.only_record();
    assert_eq!(
        (record.outcome, record.chunks, record.finish),
        (Outcome::Completed, Some(1), Some(Finish::Stop))
    );
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn unreadable_bodies_are_settled_at_once_and_flow_on_with_one_warning() {
    let log = Log::default();
    let writer = log.clone();
    // Global: a subscriber for one thread can miss a call site that another thread is registering.
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(move || writer.clone())
        .init();

    let rig = Rig::new();
    for (settled, headers) in (1..).zip([
        &[("content-encoding", "zstd")],
        &[("content-encoding", "zstd")],
        SSE,
    ]) {
        let mut response = rig.respond(200, headers);
        response.pass("<answer>");
        assert_eq!(rig.settled().len(), settled);
        response.pass("</answer>");
        response.close();
    }
    assert!(
        rig.settled()
            .iter()
            .all(|done| done.record().outcome == Outcome::Unreadable)
    );
    assert_eq!(rig.monitor.snapshot().classes["default"].main.excluded, 3);
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert_eq!(
        log.matches("the content encoding is zstd").count(),
        1,
        "{log}"
    );
}
