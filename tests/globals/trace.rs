//! The `tracing` events.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

use goodput::{Config, Monitor, Outcome, Usage};

use crate::rig::{Rig, chat};

thread_local!(static WRITTEN: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

struct ThisThread;

impl io::Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        WRITTEN.with_borrow_mut(|written| written.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines that `work` traces on this thread.
pub fn traced(work: impl FnOnce()) -> Vec<String> {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| {
        tracing_subscriber::fmt()
            .without_time()
            .with_ansi(false)
            .with_writer(|| ThisThread)
            .init();
    });
    // Another test may have reached an event while the subscriber was being set.
    tracing::callsite::rebuild_interest_cache();
    work();
    String::from_utf8(WRITTEN.take())
        .unwrap()
        .lines()
        .map(|line| line.trim().to_owned())
        .collect()
}

fn rig(class: &str) -> Rig {
    quiet(Config::builder().class(class, chat()).build().unwrap())
}

/// One that does not warn of a missing recorder, which another test may or may not have installed.
fn quiet(config: Config) -> Rig {
    Rig::build(Monitor::builder(config).without_facade())
}

#[test]
fn a_request_has_one_event_inside_the_span_that_started_it() {
    let rig = rig("traced");
    let lines = traced(|| {
        let started = tracing::info_span!("started", user = 7);
        let mut tracker = started.in_scope(|| rig.play(&[(1, 1200), (1, 1220)]));
        drop(started);
        tracker.handle().set_id("r-1");
        tracing::info_span!("elsewhere").in_scope(|| tracker.end(Outcome::Completed));
    });
    assert_eq!(
        lines,
        [
            "INFO started{user=7}: goodput: miss: ttft 1.2s > 1s id=\"r-1\" class=\"traced\" \
         outcome=\"completed\" verdict=\"miss\" failed=\"ttft\" ttft_ms=1200.0 ttlt_ms=1220.0 \
         e2e_ms=1220.0 tpot_ms=20.0 max_gap_ms=20.0 p99_gap_ms=20.0 output_tokens=2 \
         diagnosis=\"late first token: look at queueing or prefill\""
        ]
    );
}

#[test]
fn an_unknown_class_is_warned_of_once() {
    let tracker = rig("known").monitor.start();
    let lines = traced(|| _ = tracker.handle().set_class("typo").set_class("another"));
    assert!(
        matches!(&lines[..], [line] if line.starts_with("WARN") && line.contains("typo")),
        "{lines:?}"
    );
}

#[test]
fn a_class_that_is_set_too_late_is_warned_of() {
    let rig = Rig::toml("default_class = 'soon'\nclass.soon.ttft = '1s'\nclass.late.ttft = '1m'");
    let tracker = rig.play(&[(1, 10)]);
    let lines = traced(|| _ = tracker.handle().set_class("soon").set_class("late"));
    assert!(
        matches!(&lines[..], [line] if line.contains("from the start") && line.contains("late")),
        "{lines:?}"
    );
}

#[test]
fn a_tracker_that_a_thread_local_drops_after_the_subscribers_own_are_gone_is_counted() {
    thread_local!(static HELD: RefCell<Option<goodput::Tracker>> = const { RefCell::new(None) });
    let rig = rig("thread_local");
    let tracker = rig.monitor.start();
    let hold_and_trace = || {
        // Destructors run in reverse, so the subscriber's buffer goes before the tracker.
        HELD.set(Some(tracker));
        traced(|| tracing::info!("first use of the subscriber's buffer"));
    };
    std::thread::spawn(hold_and_trace).join().unwrap();
    assert_eq!(rig.only().record().outcome, Outcome::Dropped);
}

#[test]
fn a_count_that_is_given_or_that_no_limit_grows_with_is_not_warned_of() {
    for (rate, input) in [("per_1k_input", Some(9)), ("per_output_token", None)] {
        let limit = format!("{{ base = '1s', {rate} = '1s', max = '9s' }}");
        let rig = quiet(Config::from_toml(&format!("class.{rate}.e2e = {limit}")).unwrap());
        let lines = traced(|| {
            let tracker = rig.play(&[(1, 0)]);
            input.inspect(|&input| _ = tracker.handle().set_usage(Usage::new().input(input)));
            tracker.finish(Outcome::Completed);
        });
        let [only] = &lines[..] else {
            panic!("{lines:?}")
        };
        assert!(only.starts_with("INFO goodput: good"), "{only}");
    }
}

#[test]
fn an_undeclared_label_and_a_missing_count_are_each_warned_of_once() {
    let config =
        Config::from_toml("class.grows.ttft = { base = '1s', per_1k_input = '1s', max = '9s' }");
    let rig = quiet(config.unwrap());
    let lines = traced(|| {
        for _ in 0..2 {
            let tracker = rig.play(&[(1, 2000)]);
            tracker.handle().set_label("tenant", "blue");
            tracker.finish(Outcome::Completed);
        }
    });
    let warnings = Vec::from_iter(lines.iter().filter(|line| line.starts_with("WARN")));
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    assert!(warnings[0].contains("label=\"tenant\"") && warnings[1].contains("report its usage"));
}
