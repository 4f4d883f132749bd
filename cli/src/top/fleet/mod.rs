//! Adds up the snapshots of several replicas, and remembers the last few minutes.

mod failures;
mod replica;

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use goodput::snapshot::{ClassSnapshot, OpenRequest, Snapshot, WindowSnapshot};
use goodput::{Grade, Objective, Outcome};

pub use self::replica::{Replica, State};

use self::failures::{Failing, Failures};
use super::source::Round;

pub const HISTORY: Duration = Duration::from_secs(300);
const RECENT: Duration = Duration::from_secs(60);
/// With a larger share of requests that say nothing, a row is in doubt.
const MAX_UNJUDGED: f64 = 0.2;

pub struct Fleet {
    /// In the order of their sources.
    pub replicas: Vec<Replica>,
    pub classes: BTreeMap<String, Class>,
    pub log_dropped: u64,
}

#[derive(Default)]
pub struct Class {
    /// The sum of the replicas that answered.
    pub present: Option<ClassSnapshot>,
    /// The same with the last answer of each missing replica, whose trouble must not vanish with it.
    pub known: ClassSnapshot,
    /// What failed most in the last minute of watching comes first.
    pub failing: Vec<Failing>,
    /// The latest round first.
    history: VecDeque<(Instant, BTreeMap<Objective, Latency>)>,
}

/// Percentiles cannot be added up, so these are the worst of any replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Latency {
    pub p50: Option<Duration>,
    pub p99: Option<Duration>,
    /// The longest wait that is over the limit and goes on. No percentile has it yet.
    pub hanging: Option<Duration>,
}

impl Fleet {
    pub fn new(addresses: Vec<String>) -> Self {
        Self {
            replicas: addresses.into_iter().map(Replica::new).collect(),
            classes: BTreeMap::new(),
            log_dropped: 0,
        }
    }

    pub fn update(&mut self, round: Round) {
        for (replica, reading) in self.replicas.iter_mut().zip(round.readings) {
            replica.update(round.at, reading);
        }
        let (mut present, known) = (sum(self.present()), sum(self.replicas.iter()));
        self.log_dropped = known.log_dropped;
        self.classes
            .retain(|name, _| known.classes.contains_key(name));
        for (name, known) in known.classes {
            let replicas = self.replicas.iter();
            let recent = replicas.clone().flat_map(|it| it.recent_failures(&name));
            let open = replicas.flat_map(|it| &it.open);
            let open: Vec<_> = open.filter(|request| request.class == name).collect();
            let timed = Objective::TIMED.iter();
            let latencies = timed.map(|&it| (it, Latency::of(it, &known, &open)));

            let class = self.classes.entry(name.clone()).or_default();
            class.history.retain(|(at, _)| round.at - *at <= HISTORY);
            class.history.push_front((round.at, latencies.collect()));
            class.failing = Failures::of([&known]).ranked_by(&recent.sum());
            (class.present, class.known) = (present.classes.remove(&name), known);
        }
    }

    /// The replicas that answered in the last round.
    pub fn present(&self) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(|it| it.problem.is_none())
    }

    /// Whether no replica is missing. The attainment of the rest may be far better than the fleet's.
    pub fn is_whole(&self) -> bool {
        self.present().count() == self.replicas.len()
    }

    /// The name that a replica gives itself, or its address if that name does not tell it apart.
    pub fn name_of<'a>(&self, replica: &'a Replica) -> &'a str {
        let own = &replica.snapshot.replica;
        let alike = self
            .replicas
            .iter()
            .filter(|it| it.snapshot.replica == *own);
        let unique = own.as_ref().filter(|_| alike.count() == 1);
        unique.unwrap_or(&replica.address)
    }

    /// Replicas that are well keep their places.
    pub fn worst_first(&self) -> Vec<&Replica> {
        let out = |it: &Replica| Some(it.state()).filter(|state| state.is_out());
        let attained = |it: &Replica| it.attainment().filter(|_| it.is_burning()).unwrap_or(1.0);
        let mut replicas: Vec<_> = self.replicas.iter().collect();
        replicas.sort_by(|a, b| {
            out(b)
                .cmp(&out(a))
                .then(attained(a).total_cmp(&attained(b)))
        });
        replicas
    }

    /// The place of the class with the most judged requests.
    pub fn busiest_class(&self) -> usize {
        let classes = self.classes.values().enumerate();
        let busiest = classes.min_by_key(|(_, class)| Reverse(class.judged()));
        busiest.map_or(0, |(place, _)| place)
    }
}

fn sum<'a>(replicas: impl Iterator<Item = &'a Replica>) -> Snapshot {
    let mut sum = Snapshot::default();
    replicas.for_each(|replica| sum.merge(&replica.snapshot));
    sum
}

impl Latency {
    fn of(objective: Objective, class: &ClassSnapshot, open: &[&OpenRequest]) -> Self {
        let late = open.iter().filter(|it| it.failed.contains(&objective));
        let waits = late.filter_map(|request| match objective {
            Objective::Ttft | Objective::Ttfa => (request.chunks == 0).then_some(request.silence),
            Objective::MaxGap => Some(request.silence),
            Objective::Ttlt | Objective::E2e => Some(request.age),
            _ => None,
        });
        let limit = class.main.limits.get(&objective);
        let ended = class.recent_latency.get(&objective);
        Self {
            p50: ended.map(|it| it.p50),
            p99: ended.map(|it| it.p99),
            hanging: waits.max().filter(|wait| Some(wait) > limit),
        }
    }
}

impl Class {
    fn judged(&self) -> u64 {
        self.known.main.good.saturating_add(self.known.main.miss)
    }

    pub fn window(&self, name: &str) -> Option<&WindowSnapshot> {
        self.present.as_ref()?.main.window(name)
    }

    /// The time that its recent failures cover.
    pub fn watched(&self) -> Duration {
        let longest = self.rounds().map(|(age, _)| age).max();
        longest.unwrap_or_default().min(RECENT)
    }

    /// Whether so many requests were invalid, unreadable or unjudged that attainment says little.
    /// The windows do not count those, so until a minute has been watched, the counts since the
    /// start decide.
    pub fn has_too_many_unjudged(&self) -> bool {
        let has_watched = self.watched() == RECENT;
        let judged = match self.window("1m") {
            Some(minute) if has_watched => minute.good.saturating_add(minute.miss),
            _ => self.judged(),
        };
        let kinds = [
            Outcome::Invalid.as_str(),
            Outcome::Unreadable.as_str(),
            Grade::Unjudged.as_str(),
        ];
        let left_out = self.failing.iter().filter(|it| kinds.contains(&it.what));
        let unjudged: f64 = left_out
            .map(|it| if has_watched { it.recently } else { it.ever } as f64)
            .sum();
        unjudged > MAX_UNJUDGED * (judged as f64 + unjudged)
    }

    /// The one of `choices` that fails most, or else the first that the class limits.
    pub fn most_telling(&self, choices: &[Objective]) -> Objective {
        let named = |failing: &Failing| choices.iter().find(|it| it.as_str() == failing.what);
        let limits = &self.known.main.limits;
        let limited = choices.iter().find(|it| limits.contains_key(it));
        let failing = self.failing.iter().find_map(named);
        *failing.or(limited).unwrap_or(&choices[0])
    }

    /// Each round by its age, the latest first.
    fn rounds(&self) -> impl Iterator<Item = (Duration, &BTreeMap<Objective, Latency>)> {
        let now = self.history.front().map(|(at, _)| *at);
        let rounds = self.history.iter();
        rounds.filter_map(move |(at, latencies)| Some((now? - *at, latencies)))
    }

    /// By age, the latest first.
    pub fn latency_history(&self, objective: Objective) -> Vec<(Duration, Latency)> {
        self.rounds()
            .filter_map(|(age, latencies)| Some((age, *latencies.get(&objective)?)))
            .collect()
    }
}

#[cfg(test)]
pub(super) mod tests;
