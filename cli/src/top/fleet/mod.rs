//! Adds up the snapshots of several processes, and remembers the last few minutes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use goodput::snapshot::{ClassSnapshot, OpenRequest, WindowSnapshot};
use goodput::{Grade, Objective, Outcome};

use super::source::{OLDEST_REQUESTS, Reading, Round};

pub const HISTORY: Duration = Duration::from_secs(300);
const RECENT: Duration = Duration::from_secs(60);
/// With a larger share of requests that say nothing, a row is in doubt.
const MAX_UNJUDGED: f64 = 0.2;

/// Counts by what went wrong: an objective that was missed, an outcome other than `completed`, or
/// the verdict `unjudged`.
type Failures = BTreeMap<&'static str, u64>;

pub struct Fleet {
    processes: Vec<Process>,
    pub classes: BTreeMap<String, Class>,
    /// The oldest first.
    pub open: Vec<OpenRequest>,
    pub log_dropped: u64,
}

struct Process {
    name: String,
    problem: Option<String>,
    /// Its uptime, and the failures of each class, in the round before.
    before: Option<(Duration, BTreeMap<String, Failures>)>,
}

#[derive(Default)]
pub struct Class {
    /// One for each process that has the class and answered.
    parts: Vec<ClassSnapshot>,
    history: VecDeque<Sample>,
}

/// What one round of polling showed of a class.
struct Sample {
    at: Instant,
    latency: BTreeMap<Objective, Latency>,
    new_failures: Failures,
}

/// Percentiles cannot be added up, so these are the worst of any process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Latency {
    pub p50: Duration,
    pub p99: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Failing {
    pub what: &'static str,
    pub recently: u64,
    pub ever: u64,
}

impl Fleet {
    pub fn new(names: Vec<String>) -> Self {
        let process = |name| Process {
            name,
            problem: None,
            before: None,
        };
        Self {
            processes: names.into_iter().map(process).collect(),
            classes: BTreeMap::new(),
            open: Vec::new(),
            log_dropped: 0,
        }
    }

    /// A process that did not answer is left out, rather than shown as it last was.
    pub fn update(&mut self, round: Round) {
        self.classes.values_mut().for_each(|it| it.parts.clear());
        (self.open, self.log_dropped) = (Vec::new(), 0);
        let mut new_failures = BTreeMap::<String, Failures>::new();
        for (process, reading) in self.processes.iter_mut().zip(round.readings) {
            process.problem = reading.as_ref().err().map(|error| format!("{error:#}"));
            let before = process.before.take();
            let Ok(Reading { snapshot, open }) = reading else {
                continue;
            };
            let mut now = BTreeMap::new();
            for (name, part) in snapshot.classes {
                let failures = failures_of(&part);
                if let Some((uptime, before)) = &before {
                    // A process that has restarted counts from zero.
                    let before = before.get(&name).filter(|_| *uptime <= snapshot.uptime);
                    let new = new_failures.entry(name.clone()).or_default();
                    for (&what, &count) in &failures {
                        let old = before.and_then(|it| it.get(what)).unwrap_or(&0);
                        add(new, what, count.saturating_sub(*old));
                    }
                }
                now.insert(name.clone(), failures);
                self.classes.entry(name).or_default().parts.push(part);
            }
            process.before = Some((snapshot.uptime, now));
            self.open.extend(open);
            self.log_dropped = self.log_dropped.saturating_add(snapshot.log_dropped);
        }
        self.open.sort_by_key(|request| Reverse(request.age));
        self.open.truncate(OLDEST_REQUESTS);

        let is_anyone_down = self.problems().next().is_some();
        self.classes.retain(|name, class| {
            class.remember(round.at, new_failures.remove(name).unwrap_or_default());
            is_anyone_down || !class.parts.is_empty()
        });
    }

    pub fn source_count(&self) -> usize {
        self.processes.len()
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        (self.processes.iter())
            .filter_map(|it| Some(format!("{}: {}", it.name, it.problem.as_ref()?)))
    }

    /// The place of the class with the most judged requests.
    pub fn busiest_class(&self) -> usize {
        let classes = self.classes.values().enumerate();
        (classes.min_by_key(|(_, class)| Reverse(class.judged()))).map_or(0, |(place, _)| place)
    }
}

fn add(failures: &mut Failures, what: &'static str, count: u64) {
    let sum = failures.entry(what).or_default();
    *sum = sum.saturating_add(count);
}

fn failures_of(class: &ClassSnapshot) -> Failures {
    // The outcomes say more than `completion`, which each of them fails.
    let missed = (class.main.failed.iter())
        .filter(|(objective, _)| **objective != Objective::Completion)
        .map(|(objective, &count)| (objective.as_str(), count));
    let ended = (class.outcomes.iter())
        .filter(|(outcome, _)| **outcome != Outcome::Completed)
        .map(|(outcome, &count)| (outcome.as_str(), count));
    missed
        .chain(ended)
        .chain([(Grade::Unjudged.as_str(), class.main.unjudged)])
        .filter(|(_, count)| *count > 0)
        .collect()
}

impl Class {
    fn remember(&mut self, at: Instant, new_failures: Failures) {
        let timed = Objective::TIMED.iter();
        let latency = (timed.filter_map(|&it| Some((it, self.latency(it)?)))).collect();
        self.history.retain(|sample| at - sample.at <= HISTORY);
        self.history.push_back(Sample {
            at,
            latency,
            new_failures,
        });
    }

    fn total(&self, count: impl Fn(&ClassSnapshot) -> u64) -> Option<u64> {
        self.parts.iter().map(count).reduce(u64::saturating_add)
    }

    fn judged(&self) -> Option<u64> {
        self.total(|it| it.main.good.saturating_add(it.main.miss))
    }

    pub fn in_flight(&self) -> Option<u64> {
        self.total(|part| part.in_flight)
    }

    fn windows(&self, name: &str) -> impl Iterator<Item = (f64, &WindowSnapshot)> {
        (self.parts.iter()).filter_map(move |it| Some((it.main.target, it.main.window(name)?)))
    }

    /// Good requests, and their tokens, a second.
    pub fn goodput(&self, window: &str) -> Option<(f64, f64)> {
        let rates = (self.windows(window)).map(|(_, it)| (it.goodput_rps, it.goodput_tps));
        rates.reduce(|sum, rates| (sum.0 + rates.0, sum.1 + rates.1))
    }

    /// Attainment and burn rate over all processes, once one has the samples that its SLO asks for.
    pub fn attainment_and_burn(&self, window: &str) -> Option<(f64, f64)> {
        self.windows(window)
            .find(|(_, it)| it.attainment.is_some())?;
        let (mut judged, mut missed, mut allowed) = (0.0, 0.0, 0.0);
        for (target, window) in self.windows(window) {
            let count = window.good as f64 + window.miss as f64;
            judged += count;
            missed += window.miss as f64;
            allowed += count * (1.0 - target);
        }
        Some((1.0 - missed / judged, missed / allowed))
    }

    /// Whether so many requests were invalid, unreadable or unjudged that attainment says little.
    /// The windows do not count those, so until a minute has been watched, the counts since the
    /// start decide.
    pub fn has_too_many_unjudged(&self) -> bool {
        let has_watched = self.samples().any(|(age, _)| age >= RECENT);
        let judged: f64 = if has_watched {
            let windows = self.windows("1m");
            windows.map(|(_, it)| it.good as f64 + it.miss as f64).sum()
        } else {
            self.judged().unwrap_or(0) as f64
        };
        let kinds = [
            Outcome::Invalid.as_str(),
            Outcome::Unreadable.as_str(),
            Grade::Unjudged.as_str(),
        ];
        let unjudged: f64 = (self.failing().iter())
            .filter(|it| kinds.contains(&it.what))
            .map(|it| if has_watched { it.recently } else { it.ever } as f64)
            .sum();
        unjudged > MAX_UNJUDGED * (judged + unjudged)
    }

    /// The strictest, should the processes' configs differ.
    pub fn target(&self) -> Option<f64> {
        self.parts.iter().map(|it| it.main.target).reduce(f64::max)
    }

    /// The strictest, likewise.
    pub fn limit(&self, objective: Objective) -> Option<Duration> {
        let limits = self.parts.iter().map(|it| it.main.limits.get(&objective));
        limits.flatten().min().copied()
    }

    pub fn latency(&self, objective: Objective) -> Option<Latency> {
        let parts = || (self.parts.iter()).filter_map(|it| it.recent_latency.get(&objective));
        Some(Latency {
            p50: parts().map(|it| it.p50).max()?,
            p99: parts().map(|it| it.p99).max()?,
        })
    }

    /// Each round's age, the latest first.
    fn samples(&self) -> impl Iterator<Item = (Duration, &Sample)> {
        let now = self.history.back().map(|sample| sample.at);
        (self.history.iter().rev()).filter_map(move |sample| Some((now? - sample.at, sample)))
    }

    /// By age, the latest first.
    pub fn latency_history(&self, objective: Objective) -> Vec<(Duration, Latency)> {
        (self.samples())
            .filter_map(|(age, sample)| Some((age, *sample.latency.get(&objective)?)))
            .collect()
    }

    /// What failed most in the last minute of watching comes first.
    pub fn failing(&self) -> Vec<Failing> {
        let mut ever = Failures::new();
        for (what, count) in self.parts.iter().flat_map(failures_of) {
            add(&mut ever, what, count);
        }
        let recently = |what| {
            let samples = self.samples().take_while(|(age, _)| *age < RECENT);
            let counts = samples.filter_map(|(_, sample)| sample.new_failures.get(what));
            counts.fold(0, |sum: u64, &count| sum.saturating_add(count))
        };
        let mut failing: Vec<_> = (ever.into_iter())
            .map(|(what, ever)| Failing {
                what,
                recently: recently(what),
                ever,
            })
            .collect();
        failing.sort_by_key(|it| Reverse((it.recently, it.ever)));
        failing
    }
}

#[cfg(test)]
pub(super) mod tests;
