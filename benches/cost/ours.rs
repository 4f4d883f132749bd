//! The sides on which `goodput` measures the requests.

use std::hint::black_box;

use cpu_time::ThreadTime;
use goodput::internal::delayed;
use goodput::{Monitor, Outcome, Tracker};

use crate::gaps::Gaps;
use crate::peers::stock_exporter;
use crate::workload::{BATCH, Done, EXPORTER_UPKEEP, MODEL, Shape, Workload};

const CHAT: &str = "class.c.preset = 'chat'";

pub fn plain(shape: Shape) -> Workload {
    installed(CHAT, shape)
}

pub fn labelled(shape: Shape) -> Workload {
    let config = format!("label = {{ tenant = {{}}, backend = {{}} }}\n{CHAT}");
    installed(&config, shape)
}

pub fn with_reader(shape: Shape) -> Workload {
    installed("class.c = { preset = 'chat', reader_wait = '1s' }", shape)
}

pub fn on_stock_exporter(shape: Shape) -> Workload {
    let monitor = Monitor::from_toml(CHAT).unwrap();
    let exporter = stock_exporter(Some(&monitor), EXPORTER_UPKEEP);
    one_at_a_time(monitor, shape, move || exporter.render())
}

pub fn batched(shape: Shape) -> Workload {
    let monitor = Monitor::from_toml(CHAT).unwrap();
    let exporter = goodput::prometheus::install(&monitor).unwrap();
    let gaps = Gaps::log_normal(shape.tokens);
    let serve = move || {
        let mut batch = Vec::from_iter((0..BATCH).map(|_| start(&monitor)));
        for delay in gaps.delays() {
            let now = delayed(monitor.now(), delay * u64::from(shape.has_real_gaps));
            for tracker in black_box(&mut batch) {
                tracker.tokens_at(now, 1);
            }
        }
        batch.into_iter().for_each(finish);
    };
    Workload::new(BATCH * shape.tokens, serve, move || exporter.render())
}

/// Only the tokens, with the growth of their buffer.
pub fn token_path(shape: Shape) -> Workload {
    let monitor = Monitor::from_toml(CHAT).unwrap();
    let gaps = Gaps::log_normal(shape.tokens);
    let count = 100_000_usize.div_ceil(shape.tokens).min(1_000);
    let run = move || {
        let started = ThreadTime::now();
        let mut trackers = Vec::from_iter((0..count).map(|_| monitor.start()));
        let streaming = ThreadTime::now();
        for tracker in &mut trackers {
            stream(&monitor, tracker, shape, &gaps);
        }
        let streamed = streaming.elapsed();
        drop(trackers);
        Done {
            tokens: count * shape.tokens,
            untimed: started.elapsed() - streamed,
        }
    };
    Workload {
        run: Box::new(run),
        scrape: Box::new(|| ()),
    }
}

fn installed(config: &str, shape: Shape) -> Workload {
    let monitor = Monitor::from_toml(config).unwrap();
    let exporter = goodput::prometheus::install(&monitor).unwrap();
    one_at_a_time(monitor, shape, move || exporter.render())
}

fn one_at_a_time(
    monitor: Monitor,
    shape: Shape,
    scrape: impl Fn() -> String + 'static,
) -> Workload {
    let gaps = Gaps::log_normal(shape.tokens);
    check_gaps(&monitor, shape, &gaps);
    let has_labels = monitor.config().labels().next().is_some();
    let serve = move || {
        let mut tracker = start(&monitor);
        if has_labels {
            let request = tracker.handle();
            request.set_label("tenant", "blue");
            request.set_label("backend", "gpu-1");
        }
        stream(&monitor, &mut tracker, shape, &gaps);
        finish(tracker);
    };
    Workload::new(shape.tokens, serve, scrape)
}

/// The delays are in the counter's ticks, which a monitor on another clock would misread.
fn check_gaps(monitor: &Monitor, shape: Shape, gaps: &Gaps) {
    let mut tracker = start(monitor);
    stream(monitor, &mut tracker, shape, gaps);
    let tpot = tracker.finish(Outcome::Completed).record().tpot;
    if let Some(tpot) = tpot.filter(|_| shape.has_real_gaps) {
        assert!((30..38).contains(&tpot.as_millis()), "TPOT is {tpot:?}");
    }
}

fn start(monitor: &Monitor) -> Tracker {
    let tracker = monitor.start();
    tracker.handle().set_model(MODEL);
    tracker
}

/// As in a real loop, the tracker is in memory between tokens, and not in registers.
#[inline]
fn stream(monitor: &Monitor, tracker: &mut Tracker, shape: Shape, gaps: &Gaps) {
    if shape.has_real_gaps {
        for delay in gaps.delays() {
            black_box(&mut *tracker).tokens_at(delayed(monitor.now(), delay), 1);
        }
    } else {
        (0..shape.tokens).for_each(|_| black_box(&mut *tracker).tokens(1));
    }
}

fn finish(tracker: Tracker) {
    black_box(&tracker.finish(Outcome::Completed));
}
