//! A layer around a service whose every step the test takes itself, on a manual clock.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use goodput::http::{Measure, MonitorLayer, ResponseBody};
use goodput::{Config, ManualClock, Monitor, Record, Settled, Slo};
use http::{Request, Response};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, Empty};
use tower::{Layer, Service, service_fn};

pub const SSE: &[(&str, &str)] = &[("content-type", "text/event-stream")];

pub fn ms(millis: u64) -> Option<Duration> {
    Some(Duration::from_millis(millis))
}

pub struct Rig {
    pub monitor: Monitor,
    pub layer: MonitorLayer,
    clock: ManualClock,
    start: Instant,
    settled: Arc<Mutex<Vec<Settled>>>,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(
            Slo::builder()
                .completion_only()
                .min_samples(1)
                .build()
                .unwrap(),
        )
    }

    pub fn with(config: impl Into<Config>) -> Self {
        let clock = ManualClock::new();
        let settled = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&settled);
        let monitor = Monitor::builder(config.into())
            .clock(clock.clone())
            .on_record(move |done: &Settled| sink.lock().unwrap().push(done.clone()))
            .build()
            .unwrap();
        Self {
            layer: MonitorLayer::new(monitor.clone()).classify(|_| Measure::default()),
            monitor,
            start: clock.now(),
            clock,
            settled,
        }
    }

    /// Moves the clock to this many milliseconds after its start.
    pub fn at(&self, millis: u64) {
        self.clock
            .advance(self.start + Duration::from_millis(millis) - self.clock.now());
    }

    pub fn settled(&self) -> Vec<Settled> {
        self.settled.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn only_record(&self) -> Record {
        let settled = self.settled();
        assert_eq!(
            (settled.len(), self.monitor.open_requests().len()),
            (1, 0),
            "settled and open"
        );
        settled[0].record().clone()
    }

    /// Sends a request that is answered at once with this head and body.
    pub fn respond_with<B: Body>(
        &self,
        status: u16,
        headers: &[(&str, &str)],
        body: B,
    ) -> ResponseBody<B> {
        let head = headers
            .iter()
            .fold(Response::builder().status(status), |head, (name, value)| {
                head.header(*name, *value)
            });
        let response = std::cell::Cell::new(head.body(body).ok());
        let mut service = self.layer.layer(service_fn(|_| {
            std::future::ready(Ok::<_, Infallible>(response.take().unwrap()))
        }));
        service
            .call(post("/v1/chat/completions", Empty::<Bytes>::new()))
            .now_or_never()
            .unwrap()
            .unwrap()
            .into_body()
    }

    pub fn respond(&self, status: u16, headers: &[(&str, &str)]) -> Answering {
        let source = Source::default();
        Answering {
            body: self.respond_with(status, headers, source.clone()),
            source,
        }
    }

    /// The record of a stream whose pieces come at these times, and which ends with the last.
    pub fn play<P: AsRef<[u8]>>(&self, pieces: &[(u64, P)]) -> Record {
        let mut response = self.respond(200, SSE);
        for (millis, piece) in pieces {
            self.at(*millis);
            response.pass(piece);
        }
        response.close();
        self.only_record()
    }
}

pub fn post<B>(path: &str, body: B) -> Request<B> {
    Request::post(path).body(body).unwrap()
}

type Polled = Option<io::Result<Frame<Bytes>>>;

/// A body that is pending until it is given its next result.
#[derive(Clone, Default)]
pub struct Source(Arc<Mutex<Option<Polled>>>);

impl Source {
    pub fn give(&self, next: Polled) {
        *self.0.lock().unwrap() = Some(next);
    }

    /// Gives `bytes`, and checks that the same come out of `wrapper` in the very next poll.
    #[track_caller]
    pub fn pass_through(
        &self,
        wrapper: &mut (impl Body<Data = Bytes, Error = io::Error> + Unpin),
        bytes: impl AsRef<[u8]>,
    ) {
        let bytes = Bytes::copy_from_slice(bytes.as_ref());
        assert!(wrapper.frame().now_or_never().is_none());
        self.give(Some(Ok(Frame::data(bytes.clone()))));
        let frame = wrapper
            .frame()
            .now_or_never()
            .expect("held back")
            .unwrap()
            .unwrap();
        assert_eq!(
            frame.data_ref().map(|data| (data.as_ptr(), data.len())),
            Some((bytes.as_ptr(), bytes.len()))
        );
    }
}

impl Body for Source {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Polled> {
        self.0
            .lock()
            .unwrap()
            .take()
            .map_or(Poll::Pending, Poll::Ready)
    }
}

/// A response under way, with both of its ends.
pub struct Answering {
    pub source: Source,
    pub body: ResponseBody<Source>,
}

impl Answering {
    #[track_caller]
    pub fn pass(&mut self, bytes: impl AsRef<[u8]>) {
        self.source.pass_through(&mut self.body, bytes);
    }

    pub fn poll(&mut self, next: Polled) -> Polled {
        self.source.give(next);
        self.body.frame().now_or_never().expect("held back")
    }

    pub fn close(mut self) {
        assert!(self.poll(None).is_none());
    }
}
