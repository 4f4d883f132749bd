//! Whose wait it was: the consumer's or the source's.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::post;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use goodput::http::{Measure, MonitorLayer, track_response};
use goodput::{Cause, ManualClock, Monitor, Settled, Slo};
use http::{HeaderMap, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::{Notify, mpsc};

use crate::reading::{DONE, text};

const STALL: Duration = Duration::from_secs(10);

fn monitor(clock: &ManualClock) -> (Monitor, mpsc::UnboundedReceiver<Settled>) {
    let slo = Slo::builder().max_gap(Duration::from_secs(5)).build();
    let (sender, settled) = mpsc::unbounded_channel();
    let monitor = Monitor::builder(slo.unwrap())
        .clock(clock.clone())
        .time_consumers()
        .on_record(move |done: &Settled| sender.send(done.clone()).unwrap());
    (monitor.build().unwrap(), settled)
}

/// Asks a real server for `events`, over a connection whose buffers are small.
async fn connect(
    monitor: Monitor,
    events: impl Stream<Item = String> + Send + 'static,
) -> TcpStream {
    let body = Body::from_stream(events.map(Ok::<_, Infallible>));
    let body = Arc::new(std::sync::Mutex::new(Some(body)));
    let app = Router::new()
        .route(
            "/",
            post(async move || body.lock().unwrap().take().unwrap()),
        )
        .layer(MonitorLayer::new(monitor).classify(|_| Measure::default()));
    let (server, client) = (TcpSocket::new_v4().unwrap(), TcpSocket::new_v4().unwrap());
    server.set_send_buffer_size(128 << 10).unwrap();
    client.set_recv_buffer_size(128 << 10).unwrap();
    server.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = server.local_addr().unwrap();
    tokio::spawn(axum::serve(server.listen(1).unwrap(), app).into_future());

    let mut connection = client.connect(address).await.unwrap();
    let request = "POST / HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n";
    connection.write_all(request.as_bytes()).await.unwrap();
    connection
}

async fn read_to_end(mut connection: TcpStream) {
    let read = tokio::io::copy(&mut connection, &mut tokio::io::sink()).await;
    assert!(read.unwrap() > 0);
}

fn cause_and_wait(done: &Settled) -> (Option<Cause>, Option<Duration>) {
    assert_eq!(done.record().max_gap, Some(STALL));
    let cause = done.diagnosis().map(|diagnosis| diagnosis.cause);
    (cause, done.record().consumer_wait)
}

#[tokio::test]
async fn a_client_that_stops_reading_is_a_slow_consumer() {
    const EVENTS: usize = 100;
    let (clock, taken) = (ManualClock::new(), Arc::new(AtomicUsize::new(0)));
    let (monitor, mut settled) = monitor(&clock);
    let count = Arc::clone(&taken);
    let events = stream::repeat(text(&"a".repeat(32 << 10)))
        .take(EVENTS)
        .inspect(move |_| _ = count.fetch_add(1, Ordering::Relaxed));
    let mut connection = connect(monitor, events.chain(stream::iter([DONE.into()]))).await;

    connection.read_u8().await.unwrap();
    // The server goes on until the buffers are full. The source has every chunk ready all along.
    let mut before = 0;
    while std::mem::replace(&mut before, taken.load(Ordering::Relaxed)) != before {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!((1..EVENTS).contains(&before), "no back-pressure: {before}");
    clock.advance(STALL);
    read_to_end(connection).await;

    let done = settled.recv().await.unwrap();
    assert_eq!(
        cause_and_wait(&done),
        (Some(Cause::SlowConsumer), Some(STALL))
    );
    assert!(!done.verdict().is_good());
    assert!(
        done.diagnosis()
            .unwrap()
            .to_string()
            .contains("slow consumer")
    );
}

#[tokio::test]
async fn a_stalled_upstream_is_not() {
    let (clock, resume) = (ManualClock::new(), Arc::new(Notify::new()));
    let (monitor, mut settled) = monitor(&clock);
    let resumed = Arc::clone(&resume).notified_owned();
    let rest = resumed.map(|()| text("b") + DONE).into_stream();
    let mut connection = connect(monitor, stream::iter([text("a")]).chain(rest)).await;

    let mut received = Vec::new();
    while !String::from_utf8_lossy(&received).contains("content\":\"a") {
        assert!(connection.read_buf(&mut received).await.unwrap() > 0);
    }
    clock.advance(STALL);
    resume.notify_one();
    read_to_end(connection).await;

    let done = settled.recv().await.unwrap();
    assert_eq!(
        cause_and_wait(&done),
        (Some(Cause::Stall), Some(Duration::ZERO))
    );
}

#[test]
fn a_clients_own_wait_is_timed_from_the_head_on() {
    let clock = ManualClock::new();
    let (monitor, mut settled) = monitor(&clock);
    let pieces = stream::iter([text("a"), text("b") + DONE]).map(Ok::<_, Infallible>);
    let mut body = track_response(monitor.start(), StatusCode::OK, &HeaderMap::new(), pieces);
    for wait in [STALL / 10, STALL] {
        clock.advance(wait);
        body.next().now_or_never().unwrap();
    }
    let wait = Some(STALL + STALL / 10);
    assert_eq!(
        cause_and_wait(&settled.try_recv().unwrap()),
        (Some(Cause::SlowConsumer), wait)
    );
}
