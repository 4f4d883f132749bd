//! Where the time went, in the misses and in the slowest requests.

mod typical;

use std::borrow::Borrow;
use std::collections::BTreeMap;

use goodput::Grade;
use serde::Serialize;

use self::typical::Typical;
use super::incidents::{Incident, IncidentKind, list_counts};
use super::names::NameId;
use super::replicas::Replicas;
use super::row::Row;
use super::run::ClassRun;
use crate::render::format::{count, percent};

/// A freeze leaves a backlog, which is taken to last at most this many times as long.
const BACKLOG_LASTS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    Queueing,
    Prefill,
    OtherStages,
    OutputLength,
    SlowDecode,
    Errors,
    Unexplained,
    Reasoning,
    Pauses,
    SlowConsumer,
    Freeze,
    Outage,
}

impl Driver {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queueing => "queueing",
            Self::Prefill => "prefill",
            Self::OtherStages => "other stages",
            Self::OutputLength => "output length",
            Self::SlowDecode => "slow decode",
            Self::Errors => "errors and other endings",
            Self::Unexplained => "time that the records do not explain",
            Self::Reasoning => "reasoning",
            Self::Pauses => "pauses",
            Self::SlowConsumer => "a slow consumer",
            Self::Freeze => "a freeze",
            Self::Outage => "an outage",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Queueing => "Add replicas, admit more requests at once, or shed load.",
            Self::Prefill => "Shorten the prompts or cache their prefixes.",
            Self::OtherStages => "See the table of stages.",
            Self::OutputLength => "Cap the answers, or judge long ones by TPOT.",
            Self::SlowDecode => "Admit fewer requests at once, or prefill in smaller chunks.",
            Self::Errors => "See the outcomes.",
            Self::Unexplained => "Log TTFT and token counts too.",
            Self::Reasoning => "Lower the reasoning effort, or show the reasoning to the user.",
            Self::Pauses => "Speed those tools up, or give them timeouts.",
            Self::SlowConsumer => {
                "Output was ready before the client asked for it: look at the client and its network."
            }
            Self::Freeze => "More replicas would not cure it: find out what stopped the server.",
            Self::Outage => "See the statuses, and the server's own log from that time.",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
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
        class: &ClassRun,
        good: u64,
        incidents: &[Incident],
        replicas: &Replicas,
    ) -> Self {
        let rows = &class.rows;
        let typical = Typical::of(rows);
        let long_pauses = class.stages.long_pauses(good);
        let reaches = Reaches::of(incidents, None, rows);
        let by_replica = replicas.split(rows.iter());
        let own_reaches: BTreeMap<_, _> = by_replica
            .iter()
            .map(|(&id, rows)| (id, Reaches::of(incidents, Some(replicas.name(id)), rows)))
            .collect();
        let (mut misses, mut pauses) = (BTreeMap::new(), BTreeMap::new());
        for row in rows.iter().filter(|row| row.is_good() == Some(false)) {
            let pause = long_pauses.get(&row.sequence);
            let driver = reaches
                .driver(row)
                .or_else(|| own_reaches.get(&replicas.of(row))?.driver(row))
                .unwrap_or_else(|| typical.driver_of_miss(row, pause));
            *misses.entry(driver).or_default() += 1;
            if let (Driver::Pauses, Some(pause)) = (driver, pause) {
                *pauses.entry(pause.name.to_owned()).or_default() += 1;
            }
        }
        // The slowest requests of an incident only waited it out.
        let tail = if incidents.is_empty() {
            typical.tail_shares(rows)
        } else {
            BTreeMap::new()
        };
        let main_driver = misses
            .iter()
            .max_by_key(|&(_, count)| count)
            .map(|(&driver, _)| driver);
        let is_staged = |row: &Row| row.queue.or(row.prefill).is_some();
        let queueing_estimated = !rows.iter().any(is_staged);
        let all = [misses.values().sum(), good];
        let (ids, theirs) = culprits(&by_replica, all).unwrap_or_default();
        let names: Vec<_> = ids.iter().map(|&id| replicas.name(id).to_owned()).collect();
        let whose = match names.as_slice() {
            [] => None,
            [name] => Some(format!("Replica {name} has")),
            few @ ([_, _] | [_, _, _]) => Some(format!("Replicas {} have", few.join(", "))),
            many => Some(format!(
                "{} replicas, such as {}, have",
                many.len(),
                many[0]
            )),
        };
        let blame =
            whose.map(|it| format!("{it} {} of the {} misses. ", count(theirs), count(all[0])));
        Self {
            replicas: names,
            summary: if good == 0 && misses.is_empty() {
                "No request was judged.".to_owned()
            } else {
                blame.unwrap_or_default()
                    + &summary(main_driver, queueing_estimated, &misses, &pauses, &tail)
            },
            main_driver,
            misses,
            pauses,
            tail,
            queueing_estimated,
        }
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

/// The times in which incidents made requests miss, in order.
struct Reaches {
    freezes: Vec<[u64; 2]>,
    outages: Vec<[u64; 2]>,
}

impl Reaches {
    /// Of the incidents of one replica and its rows, or of those that struck all.
    fn of<R: Borrow<Row>>(incidents: &[Incident], replica: Option<&str>, rows: &[R]) -> Self {
        let spans = |kind| {
            let incidents = incidents
                .iter()
                .filter(move |it| it.kind == kind && it.replica.as_deref() == replica);
            incidents.map(|incident| incident.span.micros)
        };
        // The backlog is gone once a request that arrives breaks no limit.
        let mut rest = rows;
        let with_backlog = |[from, to]: [u64; 2]| {
            let latest = to.saturating_add((to - from).saturating_mul(BACKLOG_LASTS));
            rest = &rest[rest.partition_point(|row| row.borrow().start() < Some(to))..];
            let is_over = |row: &R| {
                let row = row.borrow();
                matches!(row.kind.grade, Grade::Good | Grade::Unjudged)
                    || row.start() >= Some(latest)
            };
            rest = &rest[rest.iter().position(is_over).unwrap_or(rest.len())..];
            [
                from,
                rest.first()
                    .and_then(|row| row.borrow().start())
                    .unwrap_or(latest)
                    .min(latest),
            ]
        };
        Self {
            freezes: spans(IncidentKind::Freeze).map(with_backlog).collect(),
            outages: spans(IncidentKind::Outage).collect(),
        }
    }

    fn driver(&self, row: &Row) -> Option<Driver> {
        let (start, end) = (row.start()?, row.end()?);
        let touches = |spans: &[[u64; 2]], start: u64| {
            let begun = &spans[..spans.partition_point(|&[from, _]| from <= end)];
            begun.last().is_some_and(|&[_, to]| start <= to)
        };
        if row.kind.is_error() && touches(&self.outages, end) {
            return Some(Driver::Outage);
        }
        touches(&self.freezes, start).then_some(Driver::Freeze)
    }
}

fn summary(
    main: Option<Driver>,
    queueing_estimated: bool,
    misses: &BTreeMap<Driver, u64>,
    pauses: &BTreeMap<String, u64>,
    tail: &BTreeMap<Driver, f64>,
) -> String {
    if let Some(driver) = main {
        let is_estimate =
            queueing_estimated && matches!(driver, Driver::Queueing | Driver::Prefill);
        return format!(
            "The main cause of misses is {}{} ({} of {}{}). {}",
            if is_estimate { "probably " } else { "" },
            driver.name(),
            count(misses[&driver]),
            count(misses.values().sum()),
            if driver == Driver::Pauses {
                format!(": {}", list_counts(pauses))
            } else {
                String::new()
            },
            driver.advice()
        );
    }
    match tail.iter().max_by(|a, b| a.1.total_cmp(b.1)) {
        Some((driver, &share)) => format!(
            "No request missed. The slowest owe {} of their extra time to {}.",
            percent(share),
            driver.name()
        ),
        None => "No request missed.".to_owned(),
    }
}
