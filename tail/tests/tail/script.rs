//! Scripted upstreams, and a consumer that notes what it got.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use goodput::{Clock, Config, Monitor, Record, RequestHandle, Slo, TrackExt, Tracker};
use goodput_tail::{Call, Error, Hedge};
use tokio::time::{Instant, sleep, sleep_until};

pub type Scripted = Call<'static, String, String>;

pub fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

pub fn monitor_of(config: impl Into<Config>) -> Monitor {
    let clock = Clock::from_fn(|| Instant::now().into_std());
    Monitor::builder(config.into())
        .clock(clock)
        .build()
        .unwrap()
}

/// TTFT 1 s, no gap over 2 s, and the default 20 samples.
pub fn monitor() -> Monitor {
    let slo = Slo::builder().ttft(ms(1000)).max_gap(ms(2000));
    monitor_of(slo.build().unwrap())
}

/// A hedge whose budget never refuses.
pub fn hedge_after(delay: u64) -> Hedge {
    Hedge::after(ms(delay)).budget(1.0).unwrap()
}

/// One request: its attempts, what happened to them, and its tracker.
///
/// A script is words like `a@100`, timed in ms from the attempt's start. `_a` is not output, `!a`
/// is an error, `~a` is reasoning, `.` is only a wait, `tool` is a wait in a pause, and the stream
/// ends after the last word.
pub struct Request {
    tracker: Tracker,
    log: Log,
}

#[derive(Clone)]
struct Log {
    request: RequestHandle,
    arrival: Instant,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Log {
    fn note(&self, what: &str) {
        let at = self.arrival.elapsed().as_millis();
        self.lines.lock().unwrap().push(format!("{what}@{at}"));
    }

    fn open(&self, name: &str, script: &str) -> BoxStream<'static, Result<String, String>> {
        self.note(&format!("+{name}"));
        let alive = Alive(self.clone(), format!("-{name}"));
        let (start, request) = (Instant::now(), self.request.clone());
        let words: Vec<_> = script.split_whitespace().map(str::to_owned).collect();
        let items = stream::iter(words).filter_map(move |word| {
            let _alive = &alive;
            let (text, at) = word.split_once('@').unwrap();
            let item = match text.strip_prefix('!') {
                Some(error) => Some(Err(error.to_owned())),
                None => (text != "." && text != "tool").then(|| Ok(text.to_owned())),
            };
            let pause = (text == "tool").then(|| request.pause(text));
            sleep_until(start + ms(at.parse().unwrap())).map(|()| {
                drop(pause);
                item
            })
        });
        items.boxed()
    }
}

struct Alive(Log, String);

impl Drop for Alive {
    fn drop(&mut self) {
        self.0.note(&self.1);
    }
}

pub struct Seen {
    /// What the consumer got and when, in the words of a script.
    pub items: String,
    /// `+0@0 -0@100`: attempt 0 started at 0 and was dropped at 100. `f` is the fallback.
    pub attempts: String,
    pub record: Record,
}

impl Request {
    pub fn arrive(monitor: &Monitor) -> Self {
        let tracker = monitor.start();
        Self {
            log: Log {
                request: tracker.handle().clone(),
                arrival: Instant::now(),
                lines: Arc::default(),
            },
            tracker,
        }
    }

    pub fn handle(&self) -> &RequestHandle {
        self.tracker.handle()
    }

    /// A call with one script for each attempt on the primary.
    pub fn call(&self, scripts: &[&str]) -> Scripted {
        let scripts: Vec<_> = scripts.iter().map(|&script| script.to_owned()).collect();
        let log = self.log.clone();
        Call::new(self.handle(), move |attempt| {
            log.open(&attempt.to_string(), &scripts[attempt])
        })
        .output_if(|item| !item.starts_with('_'))
        .invalid_if(|error| error == "invalid")
    }

    pub fn call_or(&self, scripts: &[&str], fallback: &str) -> Scripted {
        let (log, fallback) = (self.log.clone(), fallback.to_owned());
        self.call(scripts)
            .fallback(move || log.open("f", &fallback))
    }

    pub async fn read(self, call: Scripted) -> Seen {
        self.read_as(call, Duration::ZERO, Duration::MAX).await
    }

    /// Reads as a consumer that spends `pause` on each item, and leaves after `patience`.
    ///
    /// The tracker counts a token for each letter of an item, and takes `_error` for an error.
    pub async fn read_as(self, call: Scripted, pause: Duration, patience: Duration) -> Seen {
        let request = self.handle().clone();
        let got = Log {
            lines: Arc::default(),
            ..self.log.clone()
        };
        let tracked = call.track_with(self.tracker, |item, tracker| match item {
            Ok(text) if text == "_error" => tracker.end(goodput::Outcome::Failed),
            Ok(text) if text.starts_with('_') => {}
            Ok(text) if text.starts_with('~') => tracker.reasoning(1),
            Ok(text) => tracker.tokens(text.len().try_into().unwrap()),
            Err(_) => tracker.end(goodput::Outcome::Failed),
        });
        let reading = tracked.without_end_marker().for_each(async |item| {
            got.note(&match item {
                Ok(text) => text,
                Err(Error::Upstream(error)) => format!("!{error}"),
                Err(other) => format!("!{other:?}"),
            });
            if !pause.is_zero() {
                sleep(pause).await;
            }
        });
        let _ = tokio::time::timeout(patience, reading).await;
        let join = |log: &Log| log.lines.lock().unwrap().join(" ");
        Seen {
            items: join(&got),
            attempts: join(&self.log),
            record: request.settled().unwrap().record().clone(),
        }
    }
}

/// Plays one request to its end.
pub async fn play(monitor: &Monitor, call: impl FnOnce(&Request) -> Scripted) -> Seen {
    let request = Request::arrive(monitor);
    let call = call(&request);
    request.read(call).await
}

/// Plays `count` requests that arrive together.
pub async fn play_together(
    monitor: &Monitor,
    count: usize,
    call: impl Fn(&Request, usize) -> Scripted,
) -> Vec<Seen> {
    let call = &call;
    let requests = (0..count).map(|number| play(monitor, move |request| call(request, number)));
    futures_util::future::join_all(requests).await
}
