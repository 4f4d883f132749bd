//! Permits and the queue, one request at a time.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::{Stream as _, StreamExt, stream};
use goodput::{Config, Growing, ManualClock, Monitor, Objective, Outcome, Slo, Tracker, Usage};
use goodput_tail::{Admission, Permit, Refused};
use tokio::time::sleep;

use crate::script::{monitor, monitor_of, ms};

pub struct Stream {
    tracker: Tracker,
    _permit: Permit,
}

fn try_open(monitor: &Monitor, admission: &Admission) -> Poll<Result<Stream, Refused>> {
    let tracker = monitor.start();
    let answer = admission.admit(tracker.handle()).check();
    answer.map_ok(|_permit| Stream { tracker, _permit })
}

pub fn open(monitor: &Monitor, admission: &Admission) -> Stream {
    match try_open(monitor, admission) {
        Poll::Ready(Ok(stream)) => stream,
        _ => panic!("no room: {admission:?}"),
    }
}

/// Shows `admission` that a lone request is fast.
pub async fn warm_up(monitor: &Monitor, admission: &Admission) {
    for _ in 0..20 {
        let mut lone = open(monitor, admission);
        sleep(ms(50)).await;
        lone.tracker.tokens(1);
        sleep(ms(500)).await;
    }
}

/// Shows `admission` a server with two slots, and leaves both taken.
pub async fn fill(monitor: &Monitor, admission: &Admission) -> Vec<Stream> {
    warm_up(monitor, admission).await;
    let mut running = vec![open(monitor, admission), open(monitor, admission)];
    sleep(ms(50)).await;
    running.iter_mut().for_each(|it| it.tracker.tokens(1));
    let stuck = [(); 4].map(|()| open(monitor, admission));
    sleep(ms(400)).await;
    drop(stuck);
    assert_eq!((admission.limit(), admission.open_streams()), (Some(2), 2));
    running
}

fn line(monitor: &Monitor, series: &str) -> String {
    let page = monitor.collect().to_string().replace("{}", "");
    let value = page
        .lines()
        .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value
        .unwrap_or_else(|| panic!("no {series} in {page}"))
        .to_owned()
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_for_a_slot_and_the_wait_is_its_queue_stage() {
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    assert_eq!(line(&monitor, "llm_admission_limit"), "NaN");
    let mut running = fill(&monitor, &admission).await;

    let tracker = monitor.start();
    let waiting = tokio::spawn(admission.admit(tracker.handle()));
    sleep(ms(303)).await;
    assert_eq!(
        line(
            &monitor,
            r#"llm_admission_queued_requests{class="default"}"#
        ),
        "1"
    );
    assert_eq!(line(&monitor, "llm_admission_limit"), "2");
    running.pop();
    let _permit = waiting.await.unwrap().unwrap();

    assert_eq!(line(&monitor, "llm_admission_open_streams"), "2");
    let settled = tracker.finish(Outcome::Completed);
    assert_eq!(settled.record().stages, [("queue".into(), ms(303))]);
}

#[tokio::test(start_paused = true)]
async fn a_request_is_refused_before_it_would_be_late_and_is_a_miss() {
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    let _running = fill(&monitor, &admission).await;

    let tracker = monitor.start();
    let request = tracker.handle().clone();
    let refused = admission.admit(&request).await.unwrap_err();
    assert_eq!(refused.retry_after(), ms(1000));
    assert!((ms(900)..ms(1000)).contains(&request.elapsed()));
    drop(tracker);
    let settled = request.settled().unwrap();
    assert_eq!(settled.record().outcome, Outcome::Rejected);
    assert!(settled.verdict().is_miss());
    let series = r#"llm_admission_refused_total{class="default",reason="expired"}"#;
    assert_eq!(line(&monitor, series), "1");
}

#[tokio::test(start_paused = true)]
async fn once_the_queues_speed_is_known_a_hopeless_request_is_refused_at_once() {
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    let mut running = fill(&monitor, &admission).await;
    let tracker = monitor.start();
    let first = admission.admit(tracker.handle());
    sleep(ms(500)).await;
    running.pop();
    let _permit = first.await.unwrap();

    let later: Vec<_> = (0..30).map(|_| monitor.start()).collect();
    let mut places: Vec<_> = later
        .iter()
        .map(|it| admission.admit(it.handle()))
        .collect();
    let refused = places
        .iter_mut()
        .map(|place| matches!(place.check(), Poll::Ready(Err(_))));
    // Two leave in a second, so about that many can hope to be on time.
    assert_eq!(refused.filter(|&refused| !refused).count(), 4);
    let series = r#"llm_admission_refused_total{class="default",reason="full"}"#;
    assert_eq!(line(&monitor, series), "26");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_already_late_is_refused_only_by_a_full_server() {
    let monitor = monitor();
    let (admission, tracker) = (Admission::new(&monitor), monitor.start());
    sleep(ms(1001)).await;
    assert!(admission.admit(tracker.handle()).await.is_ok());
    let _running = fill(&monitor, &admission).await;
    let refused = admission.admit(tracker.handle()).await;
    assert!(refused.unwrap_err().to_string().contains("already late"));
    let series = r#"llm_admission_refused_total{class="default",reason="late"}"#;
    assert_eq!(line(&monitor, series), "1");
}

#[tokio::test(start_paused = true)]
async fn under_a_limit_that_grows_a_longer_prompt_may_wait_longer() {
    let ttft = Growing::new(ms(500), ms(8000)).per_1k_input(ms(100));
    let slo = Slo::builder()
        .growing(Objective::Ttft, ttft)
        .build()
        .unwrap();
    // A prompt of unknown length is taken to be like the earlier one.
    for (input, limit) in [(None, 1000), (Some(25_000), 3000), (Some(900_000), 8000)] {
        let monitor = monitor_of(slo.clone());
        let admission = Admission::new(&monitor);
        let mut earlier = monitor.start();
        let request = earlier.handle().set_usage(Usage::new().input(5000));
        let permit = admission.admit(request).await.unwrap();
        sleep(ms(50)).await;
        earlier.tokens(1);
        earlier.end(Outcome::Completed);
        drop(permit);
        sleep(ms(500)).await;
        let _running = fill(&monitor, &admission).await;

        let tracker = monitor.start();
        let request = tracker.handle();
        input.inspect(|&input| _ = request.set_usage(Usage::new().input(input)));
        let refused = admission.admit(request).await.unwrap_err();
        assert_eq!(refused.retry_after(), ms(limit));
        assert!((ms(limit * 9 / 10)..ms(limit)).contains(&request.elapsed()));
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_request_is_woken_as_soon_as_a_permit_is_given_back() {
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    let mut running = fill(&monitor, &admission).await;
    let (tracker, woken) = (monitor.start(), Arc::<Woken>::default());
    let mut place = admission.admit(tracker.handle());
    let waker = Waker::from(Arc::clone(&woken));
    let answer = Pin::new(&mut place).poll(&mut Context::from_waker(&waker));
    assert!(answer.is_pending() && !woken.0.load(Ordering::Relaxed));
    running.pop();
    assert!(woken.0.load(Ordering::Relaxed));
}

#[tokio::test(start_paused = true)]
async fn a_place_that_is_dropped_is_given_back_even_if_it_was_admitted_meanwhile() {
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    let mut running = fill(&monitor, &admission).await;
    let trackers = [monitor.start(), monitor.start(), monitor.start()];
    let [gone, unread, mut last] = trackers.each_ref().map(|it| admission.admit(it.handle()));
    drop(gone);
    running.pop();
    assert!(last.check().is_pending());
    drop(unread);
    assert!(matches!(last.check(), Poll::Ready(Ok(_))));
    assert_eq!(admission.open_streams(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_held_stream_gives_its_permit_back_at_its_end() {
    let monitor = monitor();
    let (admission, tracker) = (Admission::new(&monitor), monitor.start());
    let permit = admission.admit(tracker.handle()).await.unwrap();
    let mut held = permit.hold(stream::iter([1]));
    assert_eq!(held.size_hint(), (1, Some(1)));
    assert_eq!((held.next().await, admission.open_streams()), (Some(1), 1));
    assert_eq!(held.size_hint(), (0, Some(0)));
    assert_eq!((held.next().await, admission.open_streams()), (None, 0));
}

#[test]
fn a_thread_can_wait_without_a_runtime() {
    let clock = ManualClock::new();
    let slo = Slo::builder().ttft(ms(1000)).build().unwrap();
    let monitor = Monitor::builder(slo).clock(clock).build().unwrap();
    let admission = Admission::new(&monitor);
    let (tracker, running) = (monitor.start(), open(&monitor, &admission));
    let permit = admission.admit(tracker.handle()).wait().unwrap();
    let mut place = permit.turned_away();
    assert!(place.check().is_pending());
    let waiting = std::thread::spawn(|| place.wait());
    drop(running);
    assert!(waiting.join().unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn streams_that_hang_for_good_do_not_keep_a_recovered_server_idle() {
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    warm_up(&monitor, &admission).await;
    let mut hung = Vec::new();
    for _ in 0..600 {
        if let Poll::Ready(Ok(stream)) = try_open(&monitor, &admission) {
            hung.push(stream);
        }
        sleep(ms(100)).await;
    }
    // For half a minute, they could all be requests that start late by themselves.
    assert!(
        hung.len() < 320,
        "{} were sent to a dead server",
        hung.len()
    );

    let mut running = std::collections::VecDeque::new();
    let mut admitted = Vec::new();
    for step in 0..300 {
        if let Poll::Ready(Ok(stream)) = try_open(&monitor, &admission) {
            running.push_back((step, stream));
            admitted.push(step);
        }
        sleep(ms(100)).await;
        running.iter_mut().for_each(|(_, it)| it.tracker.tokens(1));
        running.retain(|(since, _)| step - since < 20);
    }
    assert!(
        admitted.ends_with(&Vec::from_iter(150..300)),
        "{admitted:?}"
    );
}

/// For 5 s, one request arrives and each stream gets a chunk of `tokens` every `gap`, which may
/// depend on the number of streams. Returns the limit then.
async fn limit_at_pace(
    monitor: &Monitor,
    admission: &Admission,
    gap: fn(u64) -> u64,
    tokens: u64,
) -> Option<usize> {
    let mut running = std::collections::VecDeque::new();
    let end = monitor.uptime() + ms(5000);
    while monitor.uptime() < end {
        if let Poll::Ready(Ok(stream)) = try_open(monitor, admission) {
            running.push_back((0, stream));
        }
        sleep(ms(gap(running.len() as u64))).await;
        running.retain_mut(|(chunks, it): &mut (u64, Stream)| {
            it.tracker.tokens(1);
            *chunks += 1;
            if *chunks == 20 {
                it.tracker
                    .handle()
                    .set_usage(Usage::new().output(20 * tokens));
                it.tracker.end(Outcome::Completed);
            }
            *chunks < 20
        });
    }
    admission.limit()
}

fn paced(tpot: u64) -> Slo {
    Slo::builder()
        .ttft(ms(1000))
        .tpot(ms(tpot))
        .build()
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_limit_follows_a_reload() {
    let monitor = monitor_of(paced(100));
    let admission = Admission::new(&monitor);
    let gap = |streams| 10 + 2 * streams;
    assert_eq!(limit_at_pace(&monitor, &admission, gap, 1).await, None);
    monitor.reload(paced(30)).unwrap();
    assert!(limit_at_pace(&monitor, &admission, gap, 1).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn chunks_of_several_tokens_are_not_taken_for_a_slow_server() {
    let monitor = monitor_of(paced(30));
    let admission = Admission::new(&monitor);
    assert_eq!(limit_at_pace(&monitor, &admission, |_| 10, 4).await, None);
    assert_eq!(
        limit_at_pace(&monitor, &admission, |n| 10 + 2 * n, 4).await,
        None
    );
}

#[tokio::test(start_paused = true)]
async fn answers_that_are_not_streamed_are_limited_by_their_whole_time() {
    let monitor = monitor_of(Slo::builder().e2e(ms(5000)).build().unwrap());
    let admission = Admission::new(&monitor);
    // One answer every 200 ms, in order, for twice as many requests.
    let (mut line, mut good) = (std::collections::VecDeque::new(), 0);
    for step in 0..1200 {
        if let Poll::Ready(Ok(stream)) = try_open(&monitor, &admission) {
            stream.tracker.handle().set_streamed(false);
            line.push_back(stream);
        }
        sleep(ms(100)).await;
        if let Some(mut stream) = (step % 2 == 1).then(|| line.pop_front()).flatten() {
            stream.tracker.tokens(1);
            let is_good = stream
                .tracker
                .finish(Outcome::Completed)
                .verdict()
                .is_good();
            good += u32::from(is_good && step >= 600);
        }
    }
    assert!(good >= 290, "{good} of 300");
}

#[test]
fn an_order_of_priority_names_real_classes_once() {
    let config = Config::builder().class("chat", paced(40)).build().unwrap();
    let monitor = Monitor::new(config).unwrap();
    let error = |order: &[&str]| {
        Admission::new(&monitor)
            .priority(order)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        error(&["caht"]),
        r#"the monitor has no class "caht"; it has ["chat"]"#
    );
    assert!(error(&["chat", "chat"]).contains("named twice"));
}

#[tokio::test(start_paused = true)]
async fn the_log_says_once_that_refusals_have_started_and_why_and_then_that_they_have_stopped() {
    // While there is only one subscriber, another test's thread would switch the event off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
    let _default = tracing::subscriber::set_default(subscriber.with_ansi(false).finish());
    let monitor = monitor();
    let admission = Admission::new(&monitor);
    let late = monitor.start();
    let mut running = fill(&monitor, &admission).await;
    for _ in 0..3 {
        assert!(admission.admit(late.handle()).await.is_err());
    }
    assert_eq!(line(&monitor, "llm_admission_refusing"), "1");
    sleep(ms(10_001)).await;
    running.pop();
    assert_eq!(line(&monitor, "llm_admission_refusing"), "0");

    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    let lines = text
        .lines()
        .filter_map(|it| it.split_once("admission has "));
    let expected = [
        "started to refuse requests: with more open streams, requests wait for a slot in the server limit=2",
        "stopped refusing requests: none was held or refused for 10 s refused=3 seconds=0",
    ];
    assert_eq!(lines.map(|(_, it)| it).collect::<Vec<_>>(), expected);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
