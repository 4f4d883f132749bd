//! The sides on which `goodput` measures the requests.

use std::hint::black_box;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use goodput::{Moment, Monitor, Outcome, Tracker};

use crate::gaps::Gaps;
use crate::peers::stock_exporter;
use crate::workload::{BATCH, Done, EXPORTER_UPKEEP, MODEL, Shape, Workload};

/// The limit on gaps allows for the silence between the last token and the present.
const CHAT: &str = "class.c = { preset = 'chat', max_gap = '1h' }";

pub fn plain(shape: Shape) -> Workload {
    installed(CHAT, shape)
}

pub fn labelled(shape: Shape) -> Workload {
    let config = format!("label = {{ tenant = {{}}, backend = {{}} }}\n{CHAT}");
    installed(&config, shape)
}

pub fn with_reader(shape: Shape) -> Workload {
    installed(&CHAT.replace('}', ", reader_wait = '1h' }"), shape)
}

pub fn on_stock_exporter(shape: Shape) -> Workload {
    let monitor = Monitor::from_toml(CHAT).unwrap();
    let exporter = stock_exporter(Some(&monitor), EXPORTER_UPKEEP);
    one_at_a_time(monitor, shape, move || exporter.render())
}

pub fn batched(shape: Shape) -> Workload {
    let monitor = Monitor::from_toml(CHAT).unwrap();
    let exporter = goodput::prometheus::install(&monitor).unwrap();
    let gaps = Gaps::in_ticks_of(1e-9, shape.tokens);
    let serve = move || {
        let mut batch = Vec::from_iter((0..BATCH).map(|_| start(&monitor, shape)));
        for delay in gaps.delays() {
            let now = match shape.has_real_gaps {
                true => after(&monitor, shape, delay),
                false => monitor.now(),
            };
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
    let gaps = Gaps::in_ticks_of(1e-9, shape.tokens);
    let count = 100_000_usize.div_ceil(shape.tokens).min(1_000);
    let run = move || {
        let started = ThreadTime::now();
        let mut trackers = Vec::from_iter((0..count).map(|_| start(&monitor, shape)));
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
    let gaps = Gaps::in_ticks_of(1e-9, shape.tokens);
    check_gaps(&monitor, shape, &gaps);
    let has_labels = monitor.config().labels().next().is_some();
    let serve = move || {
        let mut tracker = start(&monitor, shape);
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

/// Tokens whose moments were not taken would have no gaps, and cost less.
fn check_gaps(monitor: &Monitor, shape: Shape, gaps: &Gaps) {
    let mut tracker = start(monitor, shape);
    stream(monitor, &mut tracker, shape, gaps);
    let tpot = tracker.finish(Outcome::Completed).record().tpot;
    if let Some(tpot) = tpot.filter(|_| shape.has_real_gaps) {
        assert!((30..38).contains(&tpot.as_millis()), "TPOT is {tpot:?}");
    }
}

/// A request with real gaps arrived this long ago, so that all of its tokens lie in the past.
fn age_in_nanos(shape: Shape) -> u64 {
    shape.tokens as u64 * 50_000_000 + 500_000_000
}

#[inline]
fn after(monitor: &Monitor, shape: Shape, nanos: u64) -> Moment {
    let ago = Duration::from_nanos(age_in_nanos(shape).saturating_sub(nanos));
    monitor.now().earlier(ago)
}

fn start(monitor: &Monitor, shape: Shape) -> Tracker {
    let tracker = match shape.has_real_gaps {
        true => monitor.start_at(Instant::now() - Duration::from_nanos(age_in_nanos(shape))),
        false => monitor.start(),
    };
    tracker.handle().set_model(MODEL);
    tracker
}

/// As in a real loop, the tracker is in memory between tokens, and not in registers.
#[inline]
fn stream(monitor: &Monitor, tracker: &mut Tracker, shape: Shape, gaps: &Gaps) {
    if shape.has_real_gaps {
        for delay in gaps.delays() {
            black_box(&mut *tracker).tokens_at(after(monitor, shape, delay), 1);
        }
    } else {
        (0..shape.tokens).for_each(|_| black_box(&mut *tracker).tokens(1));
    }
}

fn finish(tracker: Tracker) {
    black_box(&tracker.finish(Outcome::Completed));
}
