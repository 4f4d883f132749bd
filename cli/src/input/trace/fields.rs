//! One row of a trace, from the names that the published traces and our own logs use.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use goodput::Outcome;
use goodput::parse::bounded;
use serde_json::value::RawValue;

use crate::analysis::{PHASE, WARM_UP};
use crate::input::text::header::{Content, Meaning};
use crate::input::text::table::Row;
use crate::input::text::values::{self, Notation};
use crate::input::text::{date_time, json};

/// A larger `timestamp` is a Unix time, from 2017 on, whatever the format's own unit is.
const LEAST_UNIX_TIME: f64 = 1.5e9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Time(Option<Unit>),
    /// Its name tells the format, and with that the unit of a bare `timestamp`.
    Input(Option<Unit>),
    Output,
    Target,
    PrefixIds,
    Class,
    Outcome,
    Generates,
    Streamed,
    Attributes,
    Phase,
}

/// What a time that is a number counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Seconds,
    Milliseconds,
    /// A spreadsheet keeps a date as the days since 1900.
    SpreadsheetDays,
}

impl Meaning for Field {
    fn named(name: &str) -> Option<Self> {
        Some(match &*values::plain_name(name) {
            "timestamp" | "started_at" => Self::Time(None),
            "timestamp_s" => Self::Time(Some(Unit::Seconds)),
            "timestamp_ms" => Self::Time(Some(Unit::Milliseconds)),
            "input_tokens" => Self::Input(None),
            // Azure, Mooncake and BurstGPT, in that order.
            "context_tokens" | "contexttokens" => Self::Input(Some(Unit::SpreadsheetDays)),
            "input_length" => Self::Input(Some(Unit::Milliseconds)),
            "request_tokens" => Self::Input(Some(Unit::Seconds)),
            "output_tokens" | "generated_tokens" | "generatedtokens" | "output_length"
            | "response_tokens" => Self::Output,
            "target_tokens" => Self::Target,
            "hash_ids" => Self::PrefixIds,
            "class" => Self::Class,
            "outcome" => Self::Outcome,
            "streamed" => Self::Streamed,
            "generates" => Self::Generates,
            "attributes" => Self::Attributes,
            "attributes_phase" => Self::Phase,
            _ => return None,
        })
    }

    fn content(&self) -> Content {
        match self {
            Self::Time(_) => Content::DateTime,
            Self::Input(_) | Self::Output | Self::Target => Content::Count,
            Self::Class => Content::Name,
            Self::PrefixIds
            | Self::Outcome
            | Self::Generates
            | Self::Streamed
            | Self::Attributes
            | Self::Phase => Content::Other,
        }
    }

    fn are_enough(fields: &[&Self]) -> bool {
        fields.iter().any(|field| matches!(field, Self::Time(_)))
            && fields.iter().any(|field| matches!(field, Self::Input(_)))
            && fields.contains(&&Self::Output)
    }
}

/// A row as its file has it.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// Microseconds from the zero of the file's clock.
    pub time: u64,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub target_tokens: Option<u64>,
    pub prefix_ids: Vec<u64>,
    pub class: Option<Arc<str>>,
    /// Only a record has one.
    pub outcome: Option<Outcome>,
    pub streamed: Option<bool>,
    pub generates_nothing: bool,
    pub is_warm_up: bool,
}

impl Entry {
    pub fn of_row(row: &Row<'_, Field>) -> Result<Self, String> {
        let mut draft = Draft::default();
        for (name, field, text) in row.cells() {
            draft.set(name, *field, text, row.notation)?;
        }
        draft.finish()
    }

    pub fn of_object(object: &str) -> Result<Self, String> {
        let mut draft = Draft::default();
        let set = |key: &str, value: &RawValue| match Field::named(key) {
            Some(field) => draft.set(key, field, &json::as_cell(value), Notation::JSON),
            None => Ok(()),
        };
        json::for_each_entry(object, set).map_err(|error| json::describe(&error))?;
        draft.finish()
    }
}

#[derive(Default)]
struct Draft {
    entry: Entry,
    date: Option<Duration>,
    number: Option<f64>,
    unit: Option<Unit>,
    unit_of_format: Option<Unit>,
    names_a_length: bool,
}

impl Draft {
    fn set(
        &mut self,
        name: &str,
        field: Field,
        text: &str,
        notation: Notation,
    ) -> Result<(), String> {
        let text = text.trim();
        self.names_a_length |= matches!(field, Field::Input(_) | Field::Output);
        if let Field::Input(unit) = field {
            self.unit_of_format = unit;
        }
        if text.is_empty() || (field != Field::Class && values::is_missing(text)) {
            return Ok(());
        }
        let not = |expected: &str| format!("{name} is {:?}, not {expected}", bounded(text));
        let tokens = || {
            let count = notation
                .decimal
                .parse_count(text)
                .filter(|&count| count <= u64::from(u32::MAX));
            count.ok_or_else(|| not("a number of tokens"))
        };
        let entry = &mut self.entry;
        match field {
            // By default a spreadsheet saves a time without its seconds, or without its date.
            Field::Time(_) if text.contains(':') => {
                let date =
                    date_time::parse(text, notation).filter(|_| text.matches(':').count() > 1);
                let date = date.and_then(|date| date.duration_since(UNIX_EPOCH).ok());
                self.date = Some(date.ok_or_else(|| {
                    not("a date and a time with its seconds, such as 2026-01-05 09:30:00.125")
                })?);
            }
            Field::Time(unit) => {
                self.number = Some(notation.decimal.parse(text).ok_or_else(|| not("a time"))?);
                self.unit = unit;
            }
            Field::Input(_) => entry.input_tokens = Some(tokens()?),
            Field::Output => entry.output_tokens = Some(tokens()?),
            // Some callers ask for more than any model could give.
            Field::Target => entry.target_tokens = tokens().ok(),
            Field::PrefixIds => {
                let ids = values::list(text)
                    .flat_map(str::split_whitespace)
                    .map(prefix_id);
                entry.prefix_ids = ids
                    .collect::<Option<_>>()
                    .ok_or_else(|| not("a list of whole numbers"))?;
            }
            Field::Class => entry.class = Some(bounded(text).into()),
            Field::Outcome => entry.outcome = Some(text.parse().map_err(|_| not("an outcome"))?),
            Field::Generates => entry.generates_nothing = values::flag(text) == Some(false),
            Field::Streamed => entry.streamed = values::flag(text),
            Field::Phase => entry.is_warm_up = text == WARM_UP,
            Field::Attributes if text.contains(WARM_UP) => {
                let attributes = serde_json::from_str::<serde_json::Value>(text);
                entry.is_warm_up = attributes.is_ok_and(|attributes| attributes[PHASE] == WARM_UP);
            }
            Field::Attributes => {}
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Entry, String> {
        let time = match (self.date, self.number) {
            (Some(date), _) => date,
            (None, Some(number)) => {
                let unit_of_format = self.unit_of_format.filter(|_| number < LEAST_UNIX_TIME);
                time_of(number, self.unit.or(unit_of_format))?
            }
            (None, None) => {
                return Err("it has no time of arrival, such as timestamp or started_at".to_owned());
            }
        };
        let entry = &mut self.entry;
        entry.time = u64::try_from(time.as_micros()).map_err(|_| "its time is out of range")?;
        // A record of a request that failed, or of a server that reports no usage, lacks them.
        if entry.outcome.is_none() && !self.names_a_length {
            return Err("it lacks a length, such as input_tokens or output_tokens".to_owned());
        }
        Ok(self.entry)
    }
}

/// Hashes may be written with a sign, and whole numbers with a point.
fn prefix_id(text: &str) -> Option<u64> {
    let text = text.strip_suffix(".0").unwrap_or(text);
    text.parse()
        .ok()
        .or_else(|| text.parse().ok().map(i64::cast_unsigned))
}

fn time_of(number: f64, unit: Option<Unit>) -> Result<Duration, String> {
    const DAYS_1970_TO_2100: std::ops::Range<f64> = 25_569.0..73_051.0;
    let seconds = match unit {
        Some(Unit::Seconds) => number,
        Some(Unit::Milliseconds) => number / 1e3,
        Some(Unit::SpreadsheetDays) if DAYS_1970_TO_2100.contains(&number) => {
            (number - DAYS_1970_TO_2100.start) * 86_400.0
        }
        Some(Unit::SpreadsheetDays) | None => {
            let since_1970 =
                date_time::unix_time(number).and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            return since_1970.ok_or_else(|| {
                format!(
                    "the time {number} has no unit; name its column timestamp_s or timestamp_ms"
                )
            });
        }
    };
    if !(0.0..1e12).contains(&seconds) {
        return Err(format!("{number} is not a possible time of arrival"));
    }
    Ok(Duration::from_micros((seconds * 1e6).round() as u64))
}
