//! How many requests each replica was running, in all classes. Times are in microseconds.
//!
//! A wait with no stage to show why may be a queue, or a gateway that is slow. Behind a cap, the
//! requests that waited all start beside about as many streams, and beside more than those did that
//! began at once. Behind other prompts, the server was reading nearly throughout.

use std::collections::{BTreeMap, HashMap};

use goodput::Objective;
use statrs::statistics::Statistics;

use super::spans::phases;
use super::unloaded::Unloaded;
use crate::analysis::names::NameId;
use crate::analysis::row::Row;
use crate::analysis::run::Run;
use crate::analysis::stats::quantile;

/// A request began at once if it waited no longer than its prompt takes, or this many steps.
const STEPS_TO_BEGIN: f64 = 3.0;
/// The running streams up to this quantile of what those found are known to leave room.
const LEAVES_ROOM: f64 = 0.8;
/// A count that chance decides has a variance as large as its mean. One at a cap has under this share.
const AT_A_CAP: f64 = 0.35;
const THROUGHOUT: f64 = 0.9;
/// A cap is near if it lies within this many deviations above the mean of that count.
const NEAR: f64 = 2.0;

#[derive(Debug, Default)]
pub struct Crowds {
    /// By the name of each class.
    pub(super) unloaded: BTreeMap<String, Unloaded>,
    by_replica: HashMap<NameId, Crowd>,
}

#[derive(Debug, Default)]
struct Crowd {
    /// When each request began to run, and the time of all prompts up to it. Both ascend.
    starts: Vec<[u64; 2]>,
    ends: Vec<u64>,
    /// If it has a cap: the streams that leave room under it.
    with_room: Option<f64>,
    is_near_cap: bool,
}

impl Crowds {
    pub fn of(run: &Run) -> Self {
        let (mut crowds, mut firsts) = (Self::default(), HashMap::<_, [Vec<_>; 2]>::new());
        for (name, class) in run.classes() {
            let unloaded = Unloaded::of(&class.rows);
            for (row, [[arrival, first], [_, end]]) in
                class.rows.iter().filter_map(|it| Some((it, phases(it)?)))
            {
                let (replica, wait) = (run.served_by.of(row), unloaded.wait(row));
                let start = match row.sample(Objective::Ttft) {
                    Some(_) => [first, unloaded.prefill(row).min(wait.prefill) as u64],
                    None if row.is_completed() => [arrival, 0],
                    None => continue,
                };
                let crowd = crowds.by_replica.entry(replica).or_default();
                crowd.starts.push(start);
                crowd.ends.push(end);
                let at_once = wait.prefill.max(STEPS_TO_BEGIN * unloaded.tpot);
                if start[0] > arrival {
                    let has_waited = wait.queue + wait.varying > at_once;
                    firsts.entry(replica).or_default()[usize::from(has_waited)].push(first);
                }
            }
            crowds.unloaded.insert(name.clone(), unloaded);
        }
        for (replica, crowd) in &mut crowds.by_replica {
            crowd.finish(firsts.remove(replica).unwrap_or_default());
        }
        crowds
    }

    /// Whether requests waited at a replica's cap, which its usual crowd is near to.
    pub fn is_nearly_full(&self) -> bool {
        self.by_replica.values().any(|crowd| crowd.is_near_cap)
    }

    /// Whether other requests can account for the time that this one `lost` before its first token.
    pub(super) fn were_ahead(&self, replica: NameId, row: &Row, lost: f64) -> bool {
        let Some((crowd, [[from, to], _])) = self.by_replica.get(&replica).zip(phases(row)) else {
            return false;
        };
        let at = |quarter| crowd.running(from + (to - from) / 4 * quarter) as f64;
        let reading = crowd
            .read_before(to)
            .saturating_sub(crowd.read_before(from));
        let running = (at(1) + at(2) + at(3)) / 3.0;
        crowd.with_room.is_some_and(|it| running > it + 0.5) || reading as f64 > THROUGHOUT * lost
    }
}

impl Crowd {
    /// Takes the first tokens of the requests that began at once, and of those that waited.
    fn finish(&mut self, mut firsts: [Vec<u64>; 2]) {
        self.starts.sort_unstable();
        self.ends.sort_unstable();
        let mut sum = 0_u64;
        for [_, prompt] in &mut self.starts {
            sum = sum.saturating_add(*prompt);
            *prompt = sum;
        }
        (firsts.iter_mut().flatten()).for_each(|it| *it = self.running(*it) as u64);
        let [mut at_once, mut waited] = firsts;
        // By quantiles, since a server that is filling or draining is far from its cap.
        let [low, usual, high] =
            [0.16, 0.5, 0.84].map(|it| quantile(&mut waited, it).unwrap_or(0.0));
        let has_cap = ((high - low) / 2.0).powi(2) <= AT_A_CAP * (usual + 1.0);
        self.with_room = has_cap.then(|| quantile(&mut at_once, LEAVES_ROOM).unwrap_or(0.0));
        let found = at_once.iter().chain(&waited).map(|&it| it as f64);
        let (mean, most) = (found.clone().mean(), found.fold(0.0, f64::max));
        let waits_in_crowds = Some(usual) > quantile(&mut at_once, 0.5);
        self.is_near_cap =
            waits_in_crowds && high + 1.0 >= most && most < mean + NEAR * mean.sqrt();
    }

    fn running(&self, at: u64) -> usize {
        let ended = self.ends.partition_point(|&it| it < at);
        self.started_before(at).saturating_sub(ended)
    }

    fn read_before(&self, at: u64) -> u64 {
        let last = self.started_before(at).checked_sub(1);
        last.map_or(0, |last| self.starts[last][1])
    }

    fn started_before(&self, at: u64) -> usize {
        self.starts.partition_point(|it| it[0] < at)
    }
}
