//! A monitor on the manual clock, which keeps every record.
#![allow(dead_code, reason = "each test binary uses its own part")]

use std::sync::{Arc, Mutex};
use std::time::Duration;

use goodput::snapshot::ClassSnapshot;
use goodput::{Config, ManualClock, Monitor, MonitorBuilder, Outcome, Preset, Settled, Slo};
use goodput::{Tracker, Verdict};

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// TTFT 1 s, TPOT 40 ms, longest gap 5 s.
pub fn chat() -> Slo {
    Slo::preset(Preset::Chat).build().unwrap()
}

pub fn failed(verdict: &Verdict) -> Vec<&'static str> {
    verdict
        .failed()
        .map(|objective| objective.as_str())
        .collect()
}

pub struct Rig {
    pub clock: ManualClock,
    pub monitor: Monitor,
    settled: Arc<Mutex<Vec<Settled>>>,
}

impl Rig {
    pub fn new(config: impl Into<Config>) -> Self {
        Self::build(Monitor::builder(config))
    }

    pub fn toml(text: &str) -> Self {
        Self::new(Config::from_toml(text).unwrap())
    }

    pub fn build(builder: MonitorBuilder) -> Self {
        let (clock, settled) = (ManualClock::new(), Arc::<Mutex<Vec<_>>>::default());
        let kept = Arc::clone(&settled);
        let keep = move |done: &Settled| kept.lock().unwrap().push(done.clone());
        let monitor = builder
            .clock(clock.clone())
            .on_record(keep)
            .build()
            .unwrap();
        Self {
            clock,
            monitor,
            settled,
        }
    }

    pub fn wait(&self, millis: u64) {
        self.clock.advance(ms(millis));
    }

    /// Opens a request and plays `chunks`, each its tokens and its milliseconds from arrival.
    pub fn play(&self, chunks: &[(u64, u64)]) -> Tracker {
        let mut tracker = self.monitor.start();
        let mut now = 0;
        for &(tokens, at) in chunks {
            self.wait(at - now);
            now = at;
            tracker.tokens(tokens);
        }
        tracker
    }

    pub fn complete(&self, chunks: &[(u64, u64)]) -> Settled {
        self.play(chunks).finish(Outcome::Completed)
    }

    /// Completes a request whose first token comes at once, and the others after these gaps.
    pub fn with_gaps(&self, gaps: impl IntoIterator<Item = Duration>) -> Settled {
        let mut tracker = self.play(&[(1, 0)]);
        for gap in gaps {
            self.clock.advance(gap);
            tracker.tokens(1);
        }
        tracker.finish(Outcome::Completed)
    }

    /// Settles requests that take no time.
    pub fn instant(&self, good: u64, miss: u64) {
        (0..good).for_each(|_| drop(self.complete(&[(1, 0)])));
        (0..miss).for_each(|_| drop(self.monitor.start().finish(Outcome::Failed)));
    }

    pub fn settled(&self) -> Vec<Settled> {
        self.settled.lock().unwrap().clone()
    }

    /// The one request that there was, having checked that it was counted once and is not open.
    pub fn only(&self) -> Settled {
        let figures = self.figures();
        assert_eq!(figures.in_flight, 0);
        assert_eq!(figures.outcomes.values().sum::<u64>(), 1);
        assert_eq!(
            figures.main.good + figures.main.miss + figures.main.excluded + figures.main.unjudged,
            1
        );
        let [only] = self.settled().try_into().expect("exactly one record");
        only
    }

    /// The figures of the default class.
    pub fn figures(&self) -> ClassSnapshot {
        self.figures_of(self.monitor.config().default_class())
    }

    pub fn figures_of(&self, class: &str) -> ClassSnapshot {
        self.monitor.snapshot().classes.remove(class).unwrap()
    }
}
