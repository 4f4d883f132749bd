//! Which requests of a file are looked at, and by what they are split.

use std::borrow::Cow;
use std::fmt;

use goodput::Record;
use goodput::log::NOTE_INTERVAL;

use super::clock::{DAY, WallTime};
use super::names::UNKNOWN;
use super::replicas::{self, REPLICA};
use super::row::{attribute, entry, micros, start_of};
use super::run::Origin;

/// How many names `--by` takes.
pub const MAX_BREAKDOWNS: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub since: Option<Bound>,
    pub until: Option<Bound>,
    pub conditions: Vec<Condition>,
    pub by: Vec<String>,
}

/// One end of a window of arrivals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    At(WallTime),
    /// Microseconds after midnight UTC, on any day.
    TimeOfDay(u64),
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub key: String,
    pub value: String,
    pub is_negated: bool,
}

impl Selection {
    /// `class` is the class that the request is judged in. It is `None` if that depends on a start
    /// which the record lacks.
    pub fn keeps(&self, record: &Record, class: &str, origin: Origin<'_>) -> Option<bool> {
        self.keeps_by(|_| true, record, class, origin)
    }

    /// Whether it loaded a chosen replica at a chosen time, even if it is left out.
    pub fn is_load(&self, record: &Record, class: &str, origin: Origin<'_>) -> bool {
        self.keeps_by(|key| key == REPLICA, record, class, origin) == Some(true)
    }

    fn keeps_by(
        &self,
        counts: fn(&str) -> bool,
        record: &Record,
        class: &str,
        origin: Origin<'_>,
    ) -> Option<bool> {
        let has = |condition: &Condition| {
            let value = value_of(record, class, origin.file, &condition.key);
            value.as_deref().unwrap_or(UNKNOWN) == condition.value
        };
        // Values that are asked of one key are alternatives.
        let holds = |condition: &Condition| match condition.is_negated {
            true => !has(condition),
            false => self
                .conditions
                .iter()
                .any(|other| other.key == condition.key && !other.is_negated && has(other)),
        };
        match (self.conditions.iter().filter(|it| counts(&it.key))).all(holds) {
            true => self.is_in_window(record, origin.is_open),
            false => Some(false),
        }
    }

    fn is_in_window(&self, record: &Record, is_open: bool) -> Option<bool> {
        if self.since.or(self.until).is_none() {
            return Some(true);
        }
        let start = start_of(record)?;
        let is_from = |at: u64, bound| match bound {
            Bound::At(moment) => at >= moment.0,
            Bound::TimeOfDay(time) => at % DAY >= time,
        };
        // A request that has missed and still hangs counts for as long as its log says so.
        let hangs_for = record
            .e2e
            .filter(|_| is_open)
            .map(|age| age + NOTE_INTERVAL);
        let last = start.saturating_add(hangs_for.map_or(0, micros));
        let after = (self.since).is_none_or(|since| is_from(start, since) || is_from(last, since));
        let before = !self.until.is_some_and(|until| is_from(start, until));
        Some(match (self.since, self.until) {
            // The window spans midnight.
            (Some(Bound::TimeOfDay(since)), Some(Bound::TimeOfDay(until))) if until < since => {
                after || before
            }
            _ => after && before,
        })
    }

    /// Whether the window has not begun yet at that moment.
    pub fn begins_after(&self, at: WallTime) -> bool {
        match (self.since, self.until) {
            (Some(Bound::At(since)), _) => at < since,
            (Some(Bound::TimeOfDay(since)), Some(Bound::TimeOfDay(until))) if until < since => {
                (until..since).contains(&(at.0 % DAY))
            }
            (Some(Bound::TimeOfDay(since)), _) => at.0 % DAY < since,
            (None, _) => false,
        }
    }

    /// Whether it picks requests by how they fared. What is left then looks like an outage.
    pub fn picks_by_result(&self) -> bool {
        let mut keys = self.conditions.iter().map(|condition| &*condition.key);
        keys.any(|key| matches!(key, "outcome" | "status"))
    }
}

/// A field of the record, or else a label, or else an attribute.
pub fn value_of<'a>(
    record: &'a Record,
    class: &'a str,
    file: &'a str,
    key: &str,
) -> Option<Cow<'a, str>> {
    let text = match key {
        "class" => Some(record.class.as_deref().unwrap_or(class)),
        "model" => record.model.as_deref(),
        "trace_id" => record.trace_id.as_deref(),
        "route" => record.route.as_deref(),
        REPLICA => replicas::named_in(record).or(Some(file).filter(|it| !it.is_empty())),
        "outcome" => Some(record.outcome.as_str()),
        "status" => return record.status.map(|status| status.to_string().into()),
        _ => match key.split_once('.') {
            Some(("attributes", name)) => attribute(record, name),
            Some(("labels", name)) => entry(&record.labels, name),
            _ => entry(&record.labels, key).or_else(|| attribute(record, key)),
        },
    };
    text.map(Cow::from)
}

/// As the options that chose the requests.
impl fmt::Display for Selection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = |(flag, bound)| match bound? {
            Bound::At(moment) => Some(format!("{flag} {moment}")),
            Bound::TimeOfDay(time) => Some(format!("{flag} {}", WallTime(time).time_of_day())),
        };
        let condition = |condition: &Condition| {
            let sign = if condition.is_negated { "!=" } else { "=" };
            format!("--where {}{sign}{}", condition.key, condition.value)
        };
        let bounds = [("--since", self.since), ("--until", self.until)].map(bound);
        let conditions = self.conditions.iter().map(condition);
        let options: Vec<_> = bounds.into_iter().flatten().chain(conditions).collect();
        formatter.write_str(&options.join(" "))
    }
}
