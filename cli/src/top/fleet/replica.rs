//! One process, as it was when it last answered.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use goodput::snapshot::{OpenRequest, Snapshot, WindowSnapshot};
use goodput::{Outcome, Progress};

use super::failures::{Failing, Failures};
use super::{HISTORY, RECENT};
use crate::top::admission::Admission;
use crate::top::source::Reading;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// Its release does not tell its progress.
    Unknown,
    Told(Progress),
    Missing,
}

impl State {
    pub fn is_out(self) -> bool {
        self >= Self::Told(Progress::Stalled)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown => "unknown",
            Self::Told(progress) => progress.as_str(),
            Self::Missing => "missing",
        })
    }
}

#[derive(Default)]
pub struct Replica {
    pub address: String,
    /// Why it did not answer in the last round.
    pub problem: Option<String>,
    pub snapshot: Snapshot,
    pub open: Vec<OpenRequest>,
    pub admission: Option<Admission>,
    answered_at: Option<Instant>,
    /// What each round of the last minute added to the failures of each class.
    new_failures: VecDeque<(Instant, String, Failures)>,
}

impl Replica {
    pub fn new(address: String) -> Self {
        Self {
            address,
            ..Self::default()
        }
    }

    pub fn update(&mut self, at: Instant, reading: anyhow::Result<Reading>) {
        self.new_failures.retain(|(then, ..)| at - *then < RECENT);
        match reading {
            Ok(reading) => self.take_in(at, reading),
            Err(error) => {
                self.problem = Some(format!("{error:#}"));
                // By now its requests would have left the charts anyway.
                if self.answered_at.is_some_and(|then| at - then > HISTORY) {
                    self.snapshot.classes.clear();
                    self.open.clear();
                }
            }
        }
    }

    fn take_in(&mut self, at: Instant, reading: Reading) {
        let mut snapshot = reading.snapshot;
        // A process that has restarted counts from zero.
        let before = Some(&self.snapshot).filter(|it| it.uptime <= snapshot.uptime);
        if self.answered_at.is_some() && self.problem.is_none() {
            for (name, class) in &snapshot.classes {
                let old = Failures::of(before.and_then(|it| it.classes.get(name)));
                let new = Failures::of([class]).since(&old);
                self.new_failures.push_back((at, name.clone(), new));
            }
        }
        // A replica that is out says that it is idle whenever it wants to be tried again.
        if let Some(before) = before
            && snapshot.progress == Some(Progress::Idle)
            && before.progress >= Some(Progress::Stalled)
            && completed(before) == completed(&snapshot)
        {
            snapshot.progress = before.progress;
        }
        (self.snapshot, self.open, self.admission) = (snapshot, reading.open, reading.admission);
        (self.answered_at, self.problem) = (Some(at), None);
    }

    pub fn state(&self) -> State {
        match self.problem {
            Some(_) => State::Missing,
            None => self.snapshot.progress.map_or(State::Unknown, State::Told),
        }
    }

    fn windows(&self, name: &str) -> impl Iterator<Item = &WindowSnapshot> {
        let classes = self.snapshot.classes.values();
        classes.filter_map(move |class| class.main.window(name))
    }

    pub fn in_flight(&self) -> u64 {
        let classes = self.snapshot.classes.values();
        classes.fold(0, |sum, class| sum.saturating_add(class.in_flight))
    }

    pub fn longest_silence(&self) -> Option<Duration> {
        let waiting = self.snapshot.classes.values().filter(|it| it.in_flight > 0);
        waiting.map(|class| class.longest_silence).max()
    }

    pub fn goodput(&self) -> f64 {
        self.windows("1m").map(|window| window.goodput_rps).sum()
    }

    /// Over five minutes and all classes, once one has the samples that its SLO asks for.
    pub fn attainment(&self) -> Option<f64> {
        self.windows("5m").find_map(|window| window.attainment)?;
        let good: f64 = self.windows("5m").map(|it| it.good as f64).sum();
        let missed: f64 = self.windows("5m").map(|it| it.miss as f64).sum();
        Some(good / (good + missed))
    }

    /// Whether some class misses more than its target allows.
    pub fn is_burning(&self) -> bool {
        self.windows("5m").any(|it| it.burn_rate > Some(1.0))
    }

    pub fn recent_failures(&self, class: &str) -> impl Iterator<Item = &Failures> {
        let of_class = self.new_failures.iter().filter(move |it| it.1 == class);
        of_class.map(|(.., failures)| failures)
    }

    /// Of all classes.
    pub fn failing(&self) -> Vec<Failing> {
        let recent = self.new_failures.iter().map(|(.., failures)| failures);
        Failures::of(self.snapshot.classes.values()).ranked_by(&recent.sum())
    }
}

fn completed(snapshot: &Snapshot) -> u64 {
    let classes = snapshot.classes.values();
    let counts = classes.filter_map(|class| class.outcomes.get(&Outcome::Completed));
    counts.fold(0, |sum, &count| sum.saturating_add(count))
}
