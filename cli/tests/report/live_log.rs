//! The gate on a log whose requests are still open, as that of a live or a killed service.

use std::time::Duration;

use goodput::log::{NOTE_INTERVAL, RecordLog};
use goodput::{ManualClock, Monitor, Outcome, Slo, Tracker};

use crate::support::{Folder, assert_has};

const PASS: i32 = 0;
const FAIL: i32 = 1;
const INCONCLUSIVE: i32 = 3;
const CHAT: &str = "ttft=1s,tpot=40ms";

/// It has served 100 good requests, and has ten open.
struct Canary {
    folder: Folder,
    clock: ManualClock,
    monitor: Monitor,
    open: [Tracker; 10],
}

impl Canary {
    fn new(slo: Slo) -> Self {
        let (folder, clock) = (Folder::new(), ManualClock::new());
        let monitor = Monitor::builder(slo).clock(clock.clone());
        let monitor = monitor.log(RecordLog::open(folder.path("log")).unwrap());
        let monitor = monitor.without_facade().build().unwrap();
        for _ in 0..100 {
            let mut tracker = monitor.start();
            tracker.tokens(1);
            tracker.end(Outcome::Completed);
        }
        let open = [(); 10].map(|()| monitor.start());
        Self {
            folder,
            clock,
            monitor,
            open,
        }
    }

    fn for_chat() -> Self {
        let slo = Slo::builder().ttft(Duration::from_secs(1));
        Self::new(slo.tpot(Duration::from_millis(40)).build().unwrap())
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
    let canary = Canary::new(Slo::builder().completion_only().build().unwrap());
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
        let mut canary = Canary::for_chat();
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
    let mut canary = Canary::for_chat();
    canary.stream(500, "word", 60);
    let statuses = [CHAT, "ttft=1s,tpot=100ms", "ttft=1s"].map(|it| canary.gate(it));
    assert_eq!(statuses, [INCONCLUSIVE, PASS, PASS]);
}

#[test]
fn a_stream_that_has_caught_up_is_no_longer_unknown() {
    let mut canary = Canary::for_chat();
    canary.stream(1, "word", 3000);
    canary.stream(500, "word", 20);
    assert_eq!(canary.gate(CHAT), PASS);
}

#[test]
fn packed_chunks_a_pause_and_a_whole_answer_are_not_behind() {
    let mut canary = Canary::for_chat();
    canary.stream(200, "four more words ", 100);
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
