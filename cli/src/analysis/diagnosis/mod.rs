//! Where the time went, in the misses and in the slowest requests.
//!
//! The report first asks whether a request would have missed on an idle server, and only then blames
//! the load. It learns the idle server from the quickest 1% of the run. With no `prefill` stage, it
//! takes prefill from how their wait grows with the prompt, and says "probably".
//!
//! Without the engine's timings, some causes look alike. If all prompts are equally long, prefill
//! looks like a fixed delay. It is then named only if it takes at most 0.1 ms a token, and requests
//! that arrived together took turns at it. Otherwise the wait is `unexplained`.

mod crowds;
mod driver;
mod miss;
mod reaches;
mod spans;
mod surroundings;
mod typical;
mod unloaded;

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

pub use self::crowds::Crowds;
pub use self::driver::Driver;
use self::miss::Miss;
use self::reaches::Reaches;
use self::surroundings::{Surroundings, overtaken};
use self::typical::{Typical, unaccounted};
use super::incidents::{Incident, list_counts};
use super::names::NameId;
use super::row::Row;
use super::run::Run;
use crate::render::format::{count, percent};

/// A load is put down to answers that are this many times as long as those of good requests.
const LONGER_ANSWERS: f64 = 4.0;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagnosis {
    pub summary: String,
    /// What most of the misses come from.
    pub main_driver: Option<Driver>,
    /// The replicas that have most of the misses, and far more than their share.
    pub replicas: Vec<String>,
    /// Each miss, under the one driver that weighed most in it.
    pub misses: BTreeMap<Driver, u64>,
    /// The misses that pauses drove, under the pause that did, such as an agent's tool.
    pub pauses: BTreeMap<String, u64>,
    /// Each driver's share of the time that the slowest 5% took beyond a typical request.
    pub tail: BTreeMap<Driver, f64>,
    /// No stage tells queueing from prefill, so the quickest requests of the run do.
    pub queueing_estimated: bool,
}

impl Diagnosis {
    pub(super) fn of(
        run: &Run,
        name: &str,
        good: u64,
        incidents: &[Incident],
        crowds: &Crowds,
    ) -> Self {
        let class = &run.classes()[name];
        let (rows, replicas) = (&class.rows, &run.served_by);
        let typical = Typical::of(rows, &crowds.unloaded[name]);
        let surroundings =
            LazyCell::new(|| Surroundings::by_replica(run, crowds, typical.unloaded));
        let overtaken = overtaken(rows, replicas);
        let unstaged = |index: usize| {
            let (row, is_overtaken) = (&rows[index], overtaken[index]);
            let varying = typical.unloaded.wait(row).varying;
            let had_others_ahead = crowds.were_ahead(replicas.of(row), row, varying);
            match (had_others_ahead && !row.kind.has_engine_queue, is_overtaken) {
                (true, false) => Driver::Queueing,
                // It may have been in the queue of one engine among several.
                (true, true) => Driver::Unexplained,
                (false, _) => unaccounted(row),
            }
        };
        let long_pauses = class.stages.long_pauses(good);
        let of_all = Reaches::of(incidents, None, rows.iter());
        let by_replica = replicas.split(rows.iter());
        let own_reaches = by_replica.iter().map(|(&id, rows)| {
            let name = Some(replicas.name(id));
            (id, Reaches::of(incidents, name, rows.iter().copied()))
        });
        let own_reaches: HashMap<_, _> = own_reaches.collect();

        let mut found = Self::default();
        let mut answers_under_load = [0.0; 2];
        let misses = rows.iter().enumerate();
        for (index, row) in misses.filter(|(_, row)| row.is_good() == Some(false)) {
            let replica = replicas.of(row);
            let pause = long_pauses.get(&row.sequence);
            let miss = Miss {
                row,
                slo: class.class.slo(),
                typical: &typical,
                around: &surroundings[&replica],
                pause,
                unstaged: unstaged(index),
            };
            let in_incident =
                (of_all.driver(row)).or_else(|| own_reaches.get(&replica)?.driver(row));
            let driver = in_incident.unwrap_or_else(|| miss.driver());
            *found.misses.entry(driver).or_default() += 1;
            if let (Driver::Pauses, Some(pause)) = (driver, pause) {
                *found.pauses.entry(pause.name.to_owned()).or_default() += 1;
            }
            if let Some(tokens) = row.output_tokens().filter(|_| driver.is_load()) {
                answers_under_load[0] += f64::ln(tokens.max(1) as f64);
                answers_under_load[1] += 1.0;
            }
        }
        let usual_under_load = f64::exp(answers_under_load[0] / answers_under_load[1]);
        found.blame_longer_answers(usual_under_load / typical.output_tokens);
        // The slowest requests of an incident only waited it out.
        if incidents.is_empty() {
            found.tail = typical.tail_shares(rows, unstaged);
        }
        let commonest = found.misses.iter().max_by_key(|&(_, count)| count);
        found.main_driver = commonest.map(|(&driver, _)| driver);
        found.queueing_estimated = rows.iter().all(|row| row.queue.or(row.prefill).is_none());
        let all = [found.misses.values().sum(), good];
        let (ids, theirs) = culprits(&by_replica, all).unwrap_or_default();
        found.replicas = ids.iter().map(|&id| replicas.name(id).to_owned()).collect();
        found.summary = match all {
            [0, 0] => "No request was judged.".to_owned(),
            [0, _] if run.lacks_limits && run.counts.former_misses > 0 => {
                "The causes of the misses cannot be told without the limits.".to_owned()
            }
            [misses, _] => found.whose(theirs, misses) + &found.why(),
        };
        found
    }

    /// The same traffic with far longer answers is a far greater load.
    fn blame_longer_answers(&mut self, times_as_long: f64) {
        if times_as_long.is_finite() && times_as_long >= LONGER_ANSWERS {
            let under_load = self.misses.iter().filter(|(driver, _)| driver.is_load());
            let under_load: u64 = under_load.map(|(_, misses)| misses).sum();
            *self.misses.entry(Driver::OutputLength).or_default() += under_load;
            self.misses.retain(|driver, _| !driver.is_load());
        }
    }

    fn whose(&self, theirs: u64, all: u64) -> String {
        let who = match self.replicas.as_slice() {
            [] => return String::new(),
            [name] => format!("Replica {name} has"),
            few @ ([_, _] | [_, _, _]) => format!("Replicas {} have", few.join(", ")),
            many => format!("{} replicas, such as {}, have", many.len(), many[0]),
        };
        format!("{who} {} of the {} misses. ", count(theirs), count(all))
    }

    fn why(&self) -> String {
        let Some(driver) = self.main_driver else {
            return match self.tail.iter().max_by(|a, b| a.1.total_cmp(b.1)) {
                Some((driver, &share)) => format!(
                    "No request missed. The slowest owe {:.0}% of their extra time to {}.",
                    100.0 * share,
                    driver.name()
                ),
                None => "No request missed.".to_owned(),
            };
        };
        let all: u64 = self.misses.values().sum();
        let share = percent(self.misses[&driver] as f64 / all as f64);
        let (doubt, which) = match driver {
            Driver::Unexplained => {
                return format!("The records cannot tell what caused {share} of the misses.");
            }
            Driver::Queueing | Driver::Prefill if self.queueing_estimated => {
                ("probably ", String::new())
            }
            Driver::LongPromptNearby => ("probably ", String::new()),
            Driver::Pauses => ("", format!(": {}", list_counts(&self.pauses))),
            _ => ("", String::new()),
        };
        let (name, advice) = (driver.name(), driver.advice());
        format!("The main cause of misses is {doubt}{name} ({share} of them{which}). {advice}")
    }
}

/// The replicas that have more misses than their shares of the traffic and chance explain, with the
/// sum of those misses. They must be most of all, and twice as frequent as on the other replicas.
fn culprits(
    by_replica: &BTreeMap<NameId, Vec<&Row>>,
    [misses, good]: [u64; 2],
) -> Option<(Vec<NameId>, u64)> {
    const STANDARD_ERRORS: f64 = 3.0;
    let (all, judged) = (misses as f64, (misses + good) as f64);
    let (mut ids, mut theirs, mut their_share) = (Vec::new(), 0.0, 0.0);
    for (&id, rows) in by_replica {
        let own = |is_good| {
            rows.iter()
                .filter(|row| row.is_good() == Some(is_good))
                .count() as f64
        };
        let share = (own(false) + own(true)) / judged;
        if own(false) > all * share + STANDARD_ERRORS * (all * share * (1.0 - share)).sqrt() {
            ids.push(id);
            (theirs, their_share) = (theirs + own(false), their_share + share);
        }
    }
    let is_twice_as_bad = theirs * (1.0 - their_share) >= 2.0 * (all - theirs) * their_share;
    (2.0 * theirs > all && is_twice_as_bad).then_some((ids, theirs as u64))
}
