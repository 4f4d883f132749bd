//! The gate on a log whose requests are still open, as that of a live or a killed service.

use std::fs;
use std::path::Path;
use std::time::Duration;

use goodput::log::{NOTE_INTERVAL, RecordLog};
use goodput::{ManualClock, Monitor, Outcome, Slo, Tracker, Usage};

use crate::support::{Folder, assert_has};

const PASS: i32 = 0;
const FAIL: i32 = 1;
const INCONCLUSIVE: i32 = 3;
const CHAT: &str = "ttft=1s,tpot=40ms";

/// Each gap follows a chunk of four bytes.
struct Answer {
    gaps_ms: &'static [u64],
    tokens: u64,
    is_streamed: bool,
}

const PLAIN: Answer = Answer {
    gaps_ms: &[20; 20],
    tokens: 20,
    is_streamed: true,
};

/// It takes 40 s.
const LONG: Answer = Answer {
    gaps_ms: &[20; 2000],
    tokens: 2000,
    is_streamed: true,
};

/// It has served 100 good requests, and has ten open.
struct Canary {
    folder: Folder,
    clock: ManualClock,
    monitor: Monitor,
    open: [Tracker; 10],
}

impl Canary {
    fn new(slo: Slo, usual: &Answer) -> Self {
        let (folder, clock) = (Folder::new(), ManualClock::new());
        let monitor = Monitor::builder(slo).clock(clock.clone());
        let monitor = monitor.log(RecordLog::open(folder.path("log")).unwrap());
        let monitor = monitor.without_facade().build().unwrap();
        let mut served = [(); 100].map(|()| monitor.start());
        for &gap_ms in usual.gaps_ms {
            served.iter_mut().for_each(|it| it.text("word"));
            clock.advance(Duration::from_millis(gap_ms));
        }
        for mut tracker in served {
            let request = tracker.handle().set_streamed(usual.is_streamed);
            request.set_usage(Usage::new().output(usual.tokens));
            tracker.end(Outcome::Completed);
        }
        monitor.flush().unwrap();
        let open = [(); 10].map(|()| monitor.start());
        for call in &open {
            call.handle().set_streamed(usual.is_streamed);
        }
        Self {
            folder,
            clock,
            monitor,
            open,
        }
    }

    fn for_chat(usual: &Answer) -> Self {
        let slo = Slo::builder().ttft(Duration::from_secs(1));
        Self::new(slo.tpot(Duration::from_millis(40)).build().unwrap(), usual)
    }

    fn wait(&self, time: Duration) {
        self.clock.advance(time);
        self.monitor.upkeep();
    }

    fn stream(&mut self, chunks: u32, text: &str, gap_ms: u64) {
        for _ in 0..chunks {
            self.open.iter_mut().for_each(|it| it.text(text));
            self.wait(Duration::from_millis(gap_ms));
        }
    }

    fn gate(&self, limits: &str) -> i32 {
        self.monitor.flush().unwrap();
        self.folder.run(&format!("gate log --slo {limits}")).status
    }

    fn notes(&self) -> usize {
        self.monitor.flush().unwrap();
        self.folder.read("log").matches("open_slow").count()
    }
}

#[test]
fn a_hang_that_the_canarys_own_limits_allow_counts_under_stricter_ones() {
    let canary = Canary::new(Slo::builder().completion_only().build().unwrap(), &PLAIN);
    canary.wait(Duration::from_secs(31));
    assert_eq!(
        ["ttft=1s", "ttft=1m"].map(|it| canary.gate(it)),
        [FAIL, PASS]
    );

    // Nothing shows how long a whole answer of unknown length may take, but for a limit on that.
    for call in &canary.open {
        call.handle().set_streamed(false);
    }
    canary.wait(NOTE_INTERVAL);
    let statuses = ["ttft=1s", "e2e=5m"].map(|it| canary.gate(it));
    assert_eq!(statuses, [INCONCLUSIVE, PASS]);
}

#[test]
fn streams_that_hang_are_unknown_before_they_have_missed() {
    for chunks in [1, 5, 1000] {
        let mut canary = Canary::for_chat(&LONG);
        canary.stream(chunks, "word", 10);
        canary.wait(Duration::from_secs(1));
        assert_eq!(canary.gate(CHAT), PASS);
        canary.wait(Duration::from_secs(2));
        assert_eq!(canary.gate(CHAT), INCONCLUSIVE, "{chunks}");
        let gate = canary.folder.run(&format!("gate log --slo {CHAT}"));
        assert_has(gate.stdout, "10 still open and slow");
        canary.wait(Duration::from_secs(30));
        assert_eq!(canary.gate(CHAT), FAIL, "{chunks}");
    }
}

#[test]
fn streams_that_crawl_are_unknown_only_under_a_limit_that_they_are_behind() {
    for token in ["word", "слово"] {
        let mut canary = Canary::for_chat(&LONG);
        canary.stream(500, token, 60);
        let statuses = [CHAT, "ttft=1s,tpot=100ms", "ttft=1s"].map(|it| canary.gate(it));
        assert_eq!(statuses, [INCONCLUSIVE, PASS, PASS]);
    }
}

#[test]
fn a_stream_that_has_caught_up_is_no_longer_unknown() {
    let mut canary = Canary::for_chat(&LONG);
    canary.stream(100, "word", 100);
    assert_eq!(canary.gate(CHAT), INCONCLUSIVE);
    canary.stream(1000, "word", 20);
    assert_eq!(canary.gate(CHAT), PASS);
}

#[test]
fn packed_chunks_a_pause_and_a_whole_answer_are_not_behind() {
    let mut canary = Canary::for_chat(&Answer {
        tokens: 6000,
        ..LONG
    });
    canary.stream(200, "[12,", 100);
    let pauses = canary.open.each_ref().map(|it| it.handle().pause("tool"));
    canary.wait(Duration::from_secs(20));
    drop(pauses);
    canary.stream(10, "word", 20);
    for tracker in &mut canary.open {
        tracker.finish_reason(goodput::Finish::Stop);
    }
    canary.wait(Duration::from_secs(20));
    assert_eq!(canary.notes(), 0);
}

#[test]
fn a_log_that_was_renamed_or_emptied_is_told_again_of_open_misses() {
    let rotations: [fn(&Path); 2] = [
        |log| fs::rename(log, log.with_extension("1")).unwrap(),
        |log| fs::write(log, "").unwrap(),
    ];
    for rotate in rotations {
        let canary = Canary::for_chat(&PLAIN);
        canary.wait(Duration::from_secs(2));
        assert_eq!(canary.gate("ttft=1s"), 1);
        rotate(&canary.folder.path("log"));
        for _ in 0..100 {
            let mut tracker = canary.monitor.start();
            tracker.text("word");
            tracker.end(Outcome::Completed);
        }
        canary.monitor.flush().unwrap();
        canary.wait(Duration::from_secs(1));
        assert_eq!(canary.gate("ttft=1s"), 1);
    }
}

#[test]
fn streams_that_never_end_after_their_finish_reason_are_unknown() {
    let mut canary = Canary::for_chat(&PLAIN);
    canary.stream(20, "word", 20);
    for tracker in &mut canary.open {
        tracker.finish_reason(goodput::Finish::Stop);
    }
    canary.wait(Duration::from_secs(1));
    assert_eq!(canary.gate("ttft=1s,tpot=40ms"), 0);
    canary.wait(Duration::from_secs(4));
    assert_eq!(canary.gate("ttft=1s,tpot=40ms"), 3);
}

#[test]
fn a_silence_is_a_hang_only_if_good_requests_have_none_as_long() {
    const WITH_STALL: [u64; 301] = {
        let mut gaps = [10; 301];
        gaps[20] = 5000;
        gaps
    };
    let whole = Answer {
        gaps_ms: &[5000],
        tokens: 300,
        is_streamed: false,
    };
    let streamed = Answer {
        gaps_ms: &WITH_STALL,
        tokens: 301,
        is_streamed: true,
    };
    for usual in [whole, streamed] {
        let mut canary = Canary::for_chat(&usual);
        canary.stream(20 * u32::from(usual.is_streamed), "word", 10);
        canary.wait(Duration::from_secs(8));
        assert_eq!(canary.notes(), 0);
        canary.wait(Duration::from_secs(1));
        assert_eq!(canary.gate(CHAT), INCONCLUSIVE);
    }
}

#[test]
fn one_odd_request_sets_no_standard() {
    let mut canary = Canary::for_chat(&LONG);
    let mut odd = canary.monitor.start();
    canary.stream(2, "word", 10);
    odd.text("word");
    canary.clock.advance(Duration::from_secs(20));
    odd.text(&"word".repeat(999));
    odd.handle().set_usage(Usage::new().output(1000));
    assert!(odd.finish(Outcome::Completed).verdict().is_good());
    canary.monitor.flush().unwrap();
    canary.wait(Duration::ZERO);
    assert_eq!(canary.gate(CHAT), INCONCLUSIVE);
}

#[test]
fn streams_that_outlast_the_good_ones_are_unknown_whatever_their_pace() {
    let mut canary = Canary::for_chat(&PLAIN);
    canary.stream(200, "word", 20);
    assert_eq!(canary.gate(CHAT), INCONCLUSIVE);
}

#[test]
fn a_few_long_requests_excuse_as_few_open_ones() {
    let mut canary = Canary::for_chat(&Answer {
        is_streamed: false,
        ..PLAIN
    });
    (canary.open.iter_mut()).for_each(|it| it.end(Outcome::Cancelled));
    let start = || {
        let call = canary.monitor.start();
        call.handle().set_streamed(false);
        call
    };
    let long = [start(), start()];
    let is_noted = |calls: usize| {
        let before = canary.notes();
        let open = Vec::from_iter((0..calls).map(|_| start()));
        (0..8).for_each(|_| canary.wait(Duration::from_secs(1)));
        let is_noted = canary.notes() > before;
        open.into_iter()
            .for_each(|mut it| it.end(Outcome::Cancelled));
        is_noted
    };
    canary.clock.advance(Duration::from_secs(20));
    for mut call in long {
        call.handle().set_usage(Usage::new().output(1000));
        call.end(Outcome::Completed);
    }
    assert_eq!([2, 40].map(is_noted), [false, true]);
}

#[test]
fn chunks_that_shrink_as_their_server_slows_down_do_not_hide_that() {
    let mut canary = Canary::for_chat(&Answer {
        tokens: 8000,
        ..LONG
    });
    canary.stream(200, "a", 100);
    assert_eq!(canary.gate(CHAT), INCONCLUSIVE);
}

#[test]
fn a_wait_that_no_limit_ends_is_unknown_once_it_is_unusual() {
    let canary = Canary::new(Slo::builder().completion_only().build().unwrap(), &PLAIN);
    canary.wait(Duration::from_secs(3));
    let statuses = ["tpot=40ms", "ttft=5s"].map(|it| canary.gate(it));
    assert_eq!(statuses, [INCONCLUSIVE, PASS]);

    let canary = Canary::for_chat(&PLAIN);
    for call in &canary.open {
        call.handle().set_generates_nothing(None);
    }
    canary.wait(Duration::from_secs(3));
    assert_eq!(canary.gate(CHAT), INCONCLUSIVE);
}

#[test]
fn an_open_request_is_no_error_and_a_hang_is_its_own_cause() {
    let mut canary = Canary::for_chat(&LONG);
    canary.stream(20, "word", 10);
    canary.wait(Duration::from_secs(6));
    assert_eq!(canary.notes(), 10);
    let report = |limits: &str| canary.folder.json(&format!("report log --slo {limits}"));
    let unknown = report(CHAT);
    assert_eq!(unknown["classes"]["default"]["requests"], 100);
    assert_eq!(
        unknown["warnings"].to_string().matches("no data").count(),
        0
    );
    assert!(unknown["classes"]["default"]["suggestion"].is_null());
    let missed = &report("max_gap=5s")["classes"]["default"];
    assert_eq!([&missed["miss"], &missed["error_rate"]], [10.0, 0.0]);
    assert_eq!(missed["diagnosis"]["main_driver"], "freeze");
}
